"""Profiles, causal experiments, coverage and unified-memory reports, under rules and under the drop-ins."""

import json

import pytest
from support import TRACES, edit_json, findings, rule_file, run, said, writable_copy

from harness import validate
from harness.compat import causal, timemory, unified_memory


@pytest.fixture
def python_run(launches, tmp_path):
    return writable_copy(launches / "python-source", tmp_path / "run")


def rows(document):
    return document["timemory"]["wall_clock"]["ranks"][0]["graph"]


def exit_code(command, *arguments):
    with pytest.raises(SystemExit) as ending:
        command.main([str(argument) for argument in arguments])
    return ending.value.code


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        ({"span": {"name": "fib"}, "count": 45}, "pass"),  # three times fib(5), which makes 15 calls
        ({"span": {"name": "fib"}, "count": 44}, "fail"),
        ({"span": {"name": "fib", "depth": 2, "category": "trip_count"}, "count": 3}, "pass"),
        ({"span": {"name": "fib"}, "count": 45, "processes": "total"}, "pass"),
        ({"span": {"name": "fib", "category": "peak_rss"}}, "fail"),
        ({"span": {"name": "_sum"}}, "pass"),
        ({"span": {"name": "run"}, "duration_ns": {"min": 18e6, "max": 30e6}}, "pass"),
        ({"span": {"name": "run"}, "duration_ns": {"max": 25e6}}, "fail"),
        ({"span": {}, "outline": [{"name": "main_loop", "count": 5, "depth": 0}], "order": ["run", "fib"]}, "pass"),
        ({"span": {}, "order": ["fib", "run"]}, "fail"),
    ],
)
def test_span_checks_on_a_profile(launches, tmp_path, check, verdict):
    rules = rule_file(tmp_path, {"format": "timemory", **check})
    assert validate(rules, launches / "python-source").verdict == verdict


def test_a_run_with_no_profile_fails_a_check_of_one(tmp_path):
    rules = rule_file(tmp_path, {"format": "timemory", "span": {"name": "fib"}, "count": 0})
    assert "Expected a timemory profile in the folder" in said(validate(rules, TRACES / "gpu-connect-legacy"))


@pytest.mark.parametrize(
    ("change", "check", "reason"),
    [
        (lambda document: rows(document)[1]["entry"].update(laps=2), "profile-agrees", "mismatch"),
        (
            lambda document: rows(document)[0]["entry"].update(accum=212_260_000, repr_data=0.21226),
            "profile-agrees",
            "mismatch",
        ),
        (lambda document: rows(document)[0]["entry"].update(repr_data=106.13), "sound", "corrupt"),
        (
            lambda document: document["timemory"]["wall_clock"]["ranks"].append({"graph": rows(document)}),
            "profile-agrees",
            "mismatch",
        ),
        (lambda document: rows(document)[-1].update(prefix="|0>>>     |_other"), "profile-agrees", "mismatch"),
        (lambda document: rows(document)[0]["entry"].update(accum=-1), "sound", "corrupt"),
        (lambda document: rows(document).pop(), "sound", "corrupt"),
        (lambda document: rows(document).clear(), "sound", "missing"),
        (lambda document: document.clear(), "sound", "corrupt"),
    ],
)
def test_a_wrong_profile_fails(python_run, change, check, reason):
    edit_json(python_run / "wall_clock.json", change)
    assert (check, reason) in findings(validate("integrity", python_run), "fail")


@pytest.mark.parametrize("kept", [0, 700])
@pytest.mark.parametrize(
    ("folder", "file"), [("python-source", "wall_clock.json"), ("causal", "causal/experiments.json")]
)
def test_a_cut_report_fails(launches, tmp_path, folder, file, kept):
    path = writable_copy(launches / folder, tmp_path / "run") / file
    path.write_bytes(path.read_bytes()[:kept])
    assert findings(validate("integrity", tmp_path / "run"), "fail") == {("complete", "truncated")}


def test_a_profile_does_not_stand_for_a_lost_trace(python_run):
    for name in ("perfetto-trace.proto", "rocpd.db"):
        (python_run / name).unlink()
    assert findings(validate("integrity", python_run), "fail") == {("every-process", "missing")}


def test_another_tools_coverage_is_left_alone(python_run):
    (python_run / "coverage.json").write_text('{"meta": {"format": 3}, "files": {}}')
    assert validate("integrity", python_run)


def test_inspect_shows_reports(launches):
    assert "3 experiments on cpu_slow_func" in run("rocprof-harness", "inspect", launches / "causal").stdout
    assert "fib (45)" in run("rocprof-harness", "inspect", launches / "python-source/wall_clock.json").stdout


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("-l main_loop run fib -c 5 3 3 -d 0 1 2", 0),
        ("-l main_loop run fib -c 5 3 4 -d 0 1 2", 1),
        ("-l main_loop run -c 5 -d 0 1", 1),
        (
            "-l main_loop run fib fib fib fib fib inefficient _sum x -c 5 3 3 6 12 18 6 3 3 1 -d 0 1 2 3 4 5 6 2 3 0",
            1,
        ),
        ("-m other", 1),
        ("-c many", 2),
    ],
)
def test_validate_timemory_json(launches, flags, code):
    assert (
        exit_code(timemory, "-i", launches / "python-source/wall_clock.json", "-m", "wall_clock", *flags.split())
        == code
    )


def test_validate_timemory_json_looks_at_every_rank(python_run):
    def with_a_second_rank(document):
        ranks = document["timemory"]["wall_clock"]["ranks"]
        ranks.append(json.loads(json.dumps(ranks[0])))
        ranks[1]["graph"][0]["entry"]["laps"] = 4

    path = edit_json(python_run / "wall_clock.json", with_a_second_rank)
    assert exit_code(timemory, "-i", path, "-m", "wall_clock", "-l", "main_loop", "-c", 5, "-d", 0) == 1


@pytest.fixture
def experiments(tmp_path):
    """A visit takes 10 ms. With `slow` 20% faster it takes 8, and with `fast` 20% faster still 10."""

    def experiment(function, virtual, visits):
        selection = {"symbol_address": 1, "info": {"dfunc": function, "file": "a.cpp", "line": 1}}
        points = [{"name": "step", "delta": visits, "arrival": 0, "departure": 0}]
        return {"virtual_speedup": virtual, "duration": 10**9, "selection": selection, "progress_points": points}

    made = [experiment(*one) for one in (("slow", 0, 100), ("slow", 20, 125), ("fast", 0, 100), ("fast", 20, 100))]
    (path := tmp_path / "run/causal/experiments.json").parent.mkdir(parents=True)
    path.write_text(json.dumps({"rocprofsys": {"causal": {"records": [{"experiments": made * 2, "samples": []}]}}}))
    return path


@pytest.mark.parametrize(
    ("experiment", "virtual", "low", "reason"),
    [("slow", 20, 19, None), ("fast", 20, -1, None), ("fast", 20, 19, "out-of-range"), ("slow", 30, 19, "missing")],
)
def test_causal_checks(experiments, tmp_path, experiment, virtual, low, reason):
    check = {"causal": {"experiment": experiment, "point": "step"}, "virtual_speedup": virtual}
    result = validate(rule_file(tmp_path, check | {"speedup": {"min": low, "max": low + 2}}), tmp_path / "run")
    assert [check.reason for check in result.checks] == [reason]


def test_the_real_causal_launch_passes(launches):
    assert validate("integrity", launches / "causal", strict=True)


@pytest.mark.parametrize(
    ("expectations", "code"),
    [
        ("slow step 20 20 1 fast step 20 0 1", 0),
        ("slow step 20 10 1", 255),
        ("slow step 30 20 1", 255),
        (". step 20 20 1", 255),  # upstream passes: one of its two matches holds
        (". step 0 0 1 absent step 20 20 1", 255),  # upstream passes: the first has two matches
        ("slow step 20 20", 1),
    ],
)
def test_validate_causal_json(experiments, expectations, code):
    assert exit_code(causal, "-i", experiments, "-v", *expectations.split()) == code


@pytest.fixture
def migrations(tmp_path):
    def way(count):
        sizes = {f"{which}_size_bytes": 4096 * bool(count) for which in ("min", "max", "avg")}
        return {"count": count, "total_size_bytes": 4096 * count, "total_time_ns": 1000 * count, **sizes} | {
            "migration_throughput_gbps": 4.1 * bool(count)
        }

    ways = {"host_to_device": way(5), "device_to_host": way(0), "device_to_device": way(0)}
    triggers = {"gpu_page_fault": 5, "cpu_page_fault": 0, "prefetch": 0, "ttm_eviction": 0, "unknown": 0}
    summary = {"total_page_faults": 7, "xnack_enabled": True, "migration_triggers": triggers}
    (folder := tmp_path / "run").mkdir()
    report = {"devices": [{"device_id": 2, "device_name": "gfx942", "migrations": ways}], "summary": summary}
    (folder / "unified_memory-9.json").write_text(json.dumps(report))
    (folder / "unified_memory-9.txt").write_text(
        '==9== Unified Memory profiling result:\n Device "gfx942 (2)"\n'
        "  Count  Avg Size  Total Size  Migration Throughput  Name\n"
        "      5  4.0000KB   20.0000KB  4.10 GB/s  Host To Device\n\n Total Page Faults: 7\n"
    )
    return folder


@pytest.mark.parametrize(
    ("what", "count", "verdict"),
    [("page_faults", 7, "pass"), ("host_to_device", 5, "pass"), ("device_to_host", {"min": 1}, "fail")],
)
def test_unified_memory_checks(migrations, tmp_path, what, count, verdict):
    assert validate(rule_file(tmp_path, {"unified_memory": what, "count": count}), migrations).verdict == verdict


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda report: None, 0),
        (lambda report: report["summary"].update(total_page_faults=8), 65),
        (lambda report: report["summary"]["migration_triggers"].pop("prefetch"), 65),
        (lambda report: report["devices"][0]["migrations"]["host_to_device"].update(total_size_bytes=1), 65),
        (lambda report: report["devices"].clear(), 65),
    ],
)
def test_validate_unified_memory(migrations, change, code):
    edit_json(migrations / "unified_memory-9.json", change)
    assert exit_code(unified_memory, "--output-dir", migrations) == code


def test_validate_unified_memory_without_input(tmp_path):
    assert (exit_code(unified_memory), exit_code(unified_memory, "--output-dir", tmp_path)) == (64, 66)
