"""Figures in the history, in the terminal and on the page."""

import random
import re
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import pytest
from support import run

from harness.report import history, trends
from harness.report.page.history import as_html
from harness.report.steps import Step, last_step
from harness.result import DataStatus, DataSummary, Finding, KernelTime, Measured, Reason, Result, RunInfo, Status


def link(value, source=2, **labels):
    ends = {"source": f"0000:0{source}:00.0", "destination": "0000:09:00.0"}
    return Measured("link_bandwidth", value, "GB/s", {"executor": "DMA", **ends, **labels}, gpu=source, peer=9)


def night(day, *figures, host="a", rules="set", profiler="1.4", rocm="7.1", status="pass", **facts):
    """Day 0 is 2026-03-01."""
    check = Finding("grows", Status(status), "seen", None if status == "pass" else Reason.FLAT, rules=rules)
    started = f"{date(2026, 3, 1) + timedelta(day)}T01:00:00Z"
    return Result((check,), (RunInfo("absent", host, started, profiler, rocm, **facts),), measurements=figures)


@pytest.fixture
def database(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture
def show(database):
    def add_and_show(nights):
        with history.opened(database, writing=True) as past:
            past.add(Result.join(nights))
            return " ".join("\n".join(trends.lines(past)).split())

    return add_and_show


def page(database):
    with history.opened(database) as past:
        return as_html(past)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([48] * 5 + [12] * 2, Step(4, 5, 48, 12)),
        ([48] * 4 + [12] * 2, None),
        ([48] * 20 + [12], None),
        ([48] * 20 + [12] * 3 + [48] * 9, None),
        ([100] * 9 + [96] * 9, None),
        ([100] * 9 + [94] * 9, Step(8, 9, 100, 94)),
        ([100] * 30 + [80] * 20 + [40] * 3, Step(49, 50, 80, 40)),
        ([48] * 20 + [12] * 20 + [48] * 2, Step(39, 40, 12, 48)),
        ([48] * 9 + [12] * 5 + [48] + [12] * 5, Step(8, 9, 48, 12)),
        ([48] * 9 + [5] + [60] * 9, Step(8, 10, 48, 60)),
        ([100, 110, 90] * 5 + [80, 85], None),
        (([100] * 4 + [80] * 3) * 6, None),
        ([0] * 9 + [3] * 2, Step(8, 9, 0, 3)),
    ],
)
def test_steps(values, step):
    assert last_step(values) == step


def test_noise_is_no_step_and_a_fifth_less_is_one():
    chance = random.Random(1)
    for _ in range(200):
        assert last_step([chance.gauss(100, 10) for _ in range(40)]) is None
        assert last_step([chance.gauss(100 if n < 30 else 80, 1) for n in range(40)]).first_after == 30


def test_a_slow_link_is_named_with_its_host_and_its_first_day(show):
    text = show(
        night(day, link(12 if host == "b" and day >= 6 else 48), link(48, source=3), host=host)
        for day in range(8)
        for host in "ab"
    )
    assert text.endswith(
        "set link_bandwidth (DMA) b GPU 2 to GPU 9 worse 48 to 12 GB/s (-75%) 2026-03-07 01:00 no change of version"
    )


def test_an_upgrade_that_reaches_hosts_on_different_days_is_one_row(show):
    text = show(
        night(day, Measured("work_time", 3 if day >= upgrade else 2, "s"), host=host, rocm=f"7.{1 + (day >= upgrade)}")
        for day in range(10)
        for host, upgrade in (("a", 6), ("b", 8))
    )
    assert text.endswith("with set work_time a, b - worse 2 to 3 s (+50%) 2026-03-07 01:00 ROCm 7.1 to 7.2")


@pytest.mark.parametrize("other", [{"simulated": True}, {"host": "b"}, {"rules": "other"}, {"mode": "instrument"}])
def test_unlike_runs_are_not_compared(show, other):
    text = show([*(night(day, link(48)) for day in range(6)), *(night(day, link(12), **other) for day in (6, 7))])
    assert "No lasting change" in text and "worse" not in text


def test_settings_that_take_turns_are_both_followed(show):
    nights = [
        night(day, link(48 if day < 10 else 12, bytes="1") if day % 2 else link(9, bytes="2")) for day in range(15)
    ]
    assert "48 to 12 GB/s (-75%) 2026-03-12" in show(nights)


def test_a_resting_figure_is_stored_and_raises_no_alarm(show, database):
    assert "No lasting change" in show(night(day, link(48 if day < 6 else 12, load="resting")) for day in range(8))
    with closing(sqlite3.connect(database)) as connection:
        query = "select name, sum(value), gpu, peer from measurements join figures on figure = id"
        assert connection.execute(query).fetchall() == [("link_bandwidth", 6 * 48 + 2 * 12, 2, 9)]


@pytest.mark.parametrize("value", [0, -1, 1e308, 5e-324])
def test_any_number_can_be_shown(show, database, value):
    show(night(day, link(value if day < 6 else -value)) for day in range(8))
    assert not re.search(r'="[^"]*\b(nan|inf)\b', page(database))


def test_the_page_draws_the_fall_where_the_version_changed(show, database):
    show(
        night(day, link(48), status="pass") if day < 6 else night(day, link(12), profiler="1.5", status="warn")
        for day in range(9)
    )
    html = page(database)
    assert "<h1>Measurements got worse on a; 1 check warns</h1>" in html and "<script" not in html
    path = re.search(r'class="line [^>]* d="([^"]+)', html)[1].replace("h0", "")
    numbers = list(map(int, re.findall(r"\d+", path)))
    across, down = numbers[::2], numbers[1::2]
    mark = re.search(r'profiler 1.4 to 1.5, 2026-03-07 01:00</title><path[^>]*d="M(\S+) ', html)[1]
    zero = float(re.search(r' y="([\d.]+)"[^>]*>0</text>', html)[1])
    assert float(mark) == pytest.approx(across[6], abs=1)
    assert (zero - down[6]) / (zero - down[5]) == pytest.approx(12 / 48, abs=0.01)


def test_users_text_stays_text(show, database):
    name = '<u a="\x1b\udcff">'
    figures = [
        Measured(name, value, name, {name: name, "gpu": name, "executor": name}) for value in [48] * 5 + [12] * 2
    ]
    text = show(
        night(day, one, host=name, rules=name, profiler=f"{name}{day}", rocm=name, mode=name, status="fail")
        for day, one in enumerate(figures)
    )
    html = page(database)
    assert "worse" in text and text.isprintable() and html.replace("\n", "").isprintable()
    assert "<u" not in html and 'a="\\' not in html and "&lt;u a=&#34;\\x1b\\xff&#34;&gt;" in html


def test_the_page_stays_small_and_keeps_the_slow_host(show, database):
    show(night(0, link(12 if host == 333 else 48), host=f"n{host}", status="fail") for host in range(500))
    show(night(day, link(48 + day % 2), host="n333") for day in range(-1000, 0))
    html = page(database)
    assert len(html) < 80_000 and ">n333</text>" in html and "8 of 500 hosts" in html


def test_the_command_writes_the_page_and_never_over_the_history(show, database, tmp_path):
    show([night(0, link(48))])
    before = database.read_bytes()
    (tmp_path / "alias.html").symlink_to(database)
    done = run("rocprof-harness", "history", database, "--html", tmp_path / "alias.html")
    assert done.returncode == 3 and "cannot write a report there" in done.stderr and database.read_bytes() == before
    assert run("rocprof-harness", "history", database, "--html", tmp_path / "page.html").returncode == 0
    assert "link_bandwidth (DMA) in GB/s" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("earlier", [1, 8])
@pytest.mark.parametrize(
    ("last", "row"),
    [
        ([], "GPU 2 to GPU 9 and 1 more missing 48 GB/s to nothing"),
        ([link(48)], "GPU 3 to GPU 9 missing 48 GB/s to nothing"),
        ([link(48), link(48e6, source=3)], "GPU 3 to GPU 9 impossible 48 to 48,000,000 GB/s"),
        ([link(48), link(0, source=3)], "GPU 3 to GPU 9 impossible 48 to 0 GB/s"),
        ([link(48), link(4.8, source=3)], "GPU 3 to GPU 9 worse 48 to 4.8 GB/s"),
    ],
)
def test_one_run_shows_a_measurement_that_vanished_or_jumped(show, database, earlier, last, row):
    text = show([*(night(day, link(48), link(48, source=3)) for day in range(earlier)), night(9, *last)])
    assert row in text and "2026-03-10 01:00" in text and "No lasting change" not in text
    assert "<h1>Measurements got worse on a</h1>" in page(database)


def test_a_resting_measurement_can_jump_too(show):
    assert "impossible" in show(night(day, link(value, load="resting")) for day, value in enumerate([1, 1, 1e6]))


@pytest.mark.parametrize(
    "nights",
    [
        [night(0, link(48, bytes="1")), night(1, link(48, bytes="2"))],
        [night(0, link(48)), night(1, link(48, source=3))],
        [night(0, link(48)), night(1, rules="other"), night(2, host="b")],
        [night(0, link(48)), night(1), night(2, link(48))],
        [night(day, link(48), *([link(48, source=3)] if day % 2 else [])) for day in range(7)],
        [night(day, link(value)) for day, value in enumerate([48, 48, 1, 48])],
    ],
    ids=["another size", "another GPU", "other runs", "came back", "takes turns", "recovered"],
)
def test_these_are_no_change(show, nights):
    assert "No lasting change" in show(nights)


def test_a_kernel_that_got_slower_is_named(database, show):
    def kernels(day):
        launches = 100 + day
        return (KernelTime("void ns::gemm<4>(float*)", launches, launches * (300_000 if day >= 6 else 100_000)),)

    text = show(night(day, kernels=kernels(day), rocm="7.2" if day >= 6 else "7.1") for day in range(8))
    assert text.endswith("set kernel_time (gemm) a - worse 100 to 300 µs (+200%) 2026-03-07 01:00 ROCm 7.1 to 7.2")
    assert "kernel_time (gemm) in µs, set, signature void ns::gemm&lt;4&gt;(float*)" in page(database)


def test_a_kernel_that_leaves_the_longest_has_not_vanished(show):
    steady, brief = KernelTime("steady", 1, 9000), KernelTime("brief", 1, 10)
    text = show(night(day, kernels=(steady, brief) if day < 6 else (steady,)) for day in range(8))
    assert text.endswith("Most changes show only after 7 runs.")


def test_wrong_kernels_and_the_runtimes_own_are_not_followed(database, show):
    wrong = (DataSummary("kernels", 1, DataStatus.WRONG),)
    show(
        [
            night(0, kernels=(KernelTime("k", 2, 8000), KernelTime("__amd_rocclr_copyBuffer", 1, 10))),
            night(1, kernels=(KernelTime("k", 2, 9),), data=wrong),
        ]
    )
    with closing(sqlite3.connect(database)) as connection:
        rows = connection.execute("select labels, value from measurements join figures on id = figure").fetchall()
    assert rows == [('{"kernel": "k"}', 4)]
