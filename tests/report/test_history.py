import multiprocessing
import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest
from support import TRACES, run

from harness.errors import HarnessError
from harness.report import history, trends
from harness.report.outputs import Outputs, write_reports
from harness.result import Result


@pytest.fixture
def database(tmp_path):
    return tmp_path / "night ly?#%.db"


@pytest.fixture
def add(database, made):
    def add_run(day, version="1.4", simulated=False, **options):
        facts = {"started": f"2026-03-{day:02}T02:00:00+01:00", "profiler_version": version, "simulated": simulated}
        assert write_reports(made(facts=facts, **options), Outputs(history=database)) == []

    return add_run


def shown(database):
    with history.opened(database) as past:
        return " ".join("\n".join(trends.lines(past)).split())


def ask(database, sql):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql).fetchone()[0]


def test_since_when_on_which_host_and_version(database, add):
    for day, version, status in ((4, "1.5", "fail"), (1, "1.4", "pass"), (2, "1.5", "fail"), (3, "1.5", "skip")):
        add(day, version, grows=status, host="a")
        add(day, version, grows="pass", host="b")
    assert shown(database).endswith("Reason set grows a 2026-03-02 01:00 1.5 2 2026-03-01 01:00 (profiler 1.4) flat")


def test_a_check_that_flips(database, add):
    for day, status in enumerate(("pass", "fail", "warn", "skip", "fail", "pass"), 1):
        add(day, shaky=status, steady="pass")
    text = shown(database)
    assert "Now set shaky node 2026-03-02 01:00 1.4 2 passing" in text and text.endswith("set shaky node 4 5 .FwsF.")
    assert "steady" not in text and "Failing" not in text


def test_hosts_that_warn_alike_share_a_row_which_says_since_when(database, add):
    for day, version, status in ((1, "1.4", "warn"), (2, "1.4", "pass"), (3, "1.5", "warn"), (4, "1.5", "skip")):
        add(day, version, odd=status, mended="warn" if day == 1 else "pass", host="a")
    add(5, "1.5", odd="warn", host="a")
    add(5, "1.5", odd="warn", host="b")
    assert shown(database).endswith("Hosts Since Profiler Runs Reason set odd a, b 2026-03-03 01:00 1.5 3 flat")


def test_one_host_can_be_chosen(database, add):
    add(1, grows="fail", host="first")
    add(1, grows="fail", host="second")
    with history.opened(database) as past:
        text = "".join(trends.lines(past, ["second"]))
        assert "second" in text and "first" not in text
        with pytest.raises(HarnessError, match="no run on third; it has first, second"):
            list(trends.lines(past, ["third"]))


def test_checks_that_have_only_ever_skipped(database, add):
    add(1, never="skip", once="skip", elsewhere="skip", message="no links")
    add(2, never="skip", once="pass", elsewhere="skip", message="no links")
    add(3, never="skip", elsewhere="pass", host="other", message="no links")
    assert shown(database).endswith("Last message set never 3 unsupported no links")


def test_a_simulated_pass_does_not_mend_a_real_failure(database, add):
    add(1, grows="fail", counted="skip")
    add(2, grows="pass", counted="pass", simulated=True)
    real, simulated = shown(database).split("Simulated runs")
    assert "Failing" in real and "Only ever skipped" in real and "No check has ever failed" in simulated


def test_a_node_that_starts_again_is_no_longer_failing_and_one_that_crashes_mends_nothing(database, add):
    add(1, **{"slurm-job": "fail"})
    add(2, grows="fail", sound="pass")
    add(3, launch="fail")
    failing, mended = shown(database).split("Failed, then passed")
    assert "grows" in failing and "launch" in failing and "slurm-job" not in failing and "slurm-job" in mended


def test_the_page_and_the_summary_say_since_when(tmp_path, database, add, made, monkeypatch):
    add(1, grows="pass")
    add(2, "1.5", grows="fail")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    result = made(grows="fail", facts={"started": "2026-03-03T01:00:00Z"})
    write_reports(result, Outputs(html=tmp_path / "page", history=database))
    sentence = "Failing since 2026-03-02 01:00 (profiler 1.5), 2 runs; last passed 2026-03-01 01:00 (profiler 1.4)"
    assert all(sentence in (tmp_path / name).read_text() for name in ("page", "summary"))


def test_an_error_is_kept(database):
    write_reports(Result(errors=("the build failed",)), Outputs(history=database))
    assert "Errors: 1" in shown(database) and "the build failed" in shown(database)


def test_16_writers_at_once_lose_nothing(database, made):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(16)

    def write(host):
        start.wait()
        results = (made(a="fail", b="pass", host=host) for _ in range(3))
        os._exit(any(write_reports(result, Outputs(history=database)) for result in results))

    import sqlite_utils  # noqa: F401 (once, and not in each writer)

    writers = [context.Process(target=write, args=(f"node{n}",)) for n in range(16)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 16
    assert [
        ask(database, f"select count(*) from {table}") for table in ("results", "runs", "checks where id != 'launch'")
    ] == [48, 48, 96]
    assert ask(database, "select count(distinct host) from runs") == 16
    assert ask(database, "pragma journal_mode") == "delete" and ask(database, "pragma user_version") == 3


@pytest.mark.parametrize("earlier", [0, 1])
def test_a_writer_that_is_killed_leaves_no_part_of_its_result(database, add, made, earlier):
    for _ in range(earlier):
        add(1, grows="pass")

    def die():
        import resource

        # The kernel kills it in the middle of the commit, when the file grows past this.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        write_reports(made(**{f"c{n}": "fail" for n in range(300)}, message="x" * 1000), Outputs(history=database))

    writer = multiprocessing.get_context("fork").Process(target=die)
    writer.start()
    writer.join()
    assert writer.exitcode == -signal.SIGXFSZ and database.stat().st_size == 100_000
    assert "Failing" not in shown(database)
    add(2, grows="pass")
    assert (
        ask(database, "select count(*) from checks") == earlier + 1 and ask(database, "pragma integrity_check") == "ok"
    )


def test_a_later_format_is_left_alone(database, add, made):
    add(1, grows="pass")
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("pragma user_version = 4")
    [message] = write_reports(made(grows="pass"), Outputs(history=database))
    assert "format 4 is too new" in message and ask(database, "select count(*) from results") == 1


def test_a_damaged_history_is_named(database, add):
    add(1, grows="pass")
    database.write_bytes(database.read_bytes()[:5000])
    with pytest.raises(HarnessError, match="cannot read the history: database disk image is malformed"):
        shown(database)


@pytest.mark.slow
def test_the_command(database):
    for name in ("gpu-connect-legacy", "gpu-connect-one-gpu-silent"):
        run("validate", "--rules", "gpu-connect", TRACES / name, "--history", database)
    done = run("rocprof-harness", "history", database)
    assert done.returncode == 0 and re.search(r"gpu-connect +xgmi-read-grows \(grows\) +node01", done.stdout)


@pytest.mark.parametrize(("path", "cause"), [("absent.db", "no such file"), ("rocpd.db", "not a history file")])
def test_the_command_refuses_what_is_no_history(path, cause):
    done = run("rocprof-harness", "history", TRACES / "gpu-connect-legacy" / path)
    assert done.returncode == 2 and cause in done.stderr
