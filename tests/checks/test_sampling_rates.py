"""Sampling rates against the settings, on runs of the real profiler with one thing changed."""

import re
from itertools import accumulate, cycle, islice

import pytest
from msgspec.structs import replace
from support import edit_json, findings, rule_file, said, writable_copy

from harness import validate
from harness.run.run import open_run
from harness.simulate.faults.database_editor import DatabaseEditor
from harness.simulate.faults.trace_editor import TraceEditor

MS = 1_000_000
BOTH = {"perfetto", "rocpd"}


@pytest.fixture
def copy(tmp_path):
    return lambda folder: writable_copy(folder, tmp_path / "run")


@pytest.fixture
def judged(tmp_path):
    """The statuses of one check of rates, for the trace and the database."""

    def judge(folder, rate, **limits):
        result = validate(rule_file(tmp_path, {"rate": rate, **limits}), folder)
        own = [one for one in result.checks if one.id == "c0"]
        return {"rocpd" if one.artifact.endswith(".db") else "perfetto": one.status.value for one in own}

    return judge


def both(status):
    return dict.fromkeys(BOTH, status)


def editors(folder, formats=BOTH):
    kinds = {"perfetto": ("*.proto", TraceEditor), "rocpd": ("*.db", DatabaseEditor)}
    for pattern, kind in map(kinds.get, formats):
        editor = kind(next(folder.glob(pattern)))
        yield editor
        editor.save()


def poll_every(folder, steps_ms, per_gpu_ms=0.2, formats=BOTH):
    for editor in editors(folder, formats):
        start = min(series.samples[0].time for series in editor.series)
        for series in editor.series:
            times = accumulate(cycle(steps_ms), initial=(series.gpu or 0) * per_gpu_ms)
            series.samples = [one._replace(time=start + int(next(times) * MS)) for one in series.samples]


def sample_every(folder, steps_ms, formats=BOTH):
    """Gives the one thread's stacks new times, and drops those that no longer fit into its life."""
    for editor in editors(folder, formats):
        main = [span for span in editor.spans if span.name == "__libc_start_main"]
        ends = sorted({span.end for span in main})
        times = [ends[0] + int(time * MS) for time in islice(accumulate(cycle(steps_ms), initial=0), len(ends))]
        moved = dict(zip(ends, times, strict=True))
        editor.spans = [
            span._replace(start=moved.get(span.start, span.start), end=moved.get(span.end, span.end))
            for span in editor.spans
            if moved.get(span.end, 0) <= ends[-1]
        ]


def set_variables(folder, **settings):
    variables = {f"ROCPROFSYS_{name}": value for name, value in settings.items()}
    edit_json(folder / "run.json", lambda record: record["environment"].update(variables))


def edit_log(folder, pattern, replacement=""):
    log = folder / "console.log"
    log.write_text(re.sub(pattern, replacement, log.read_text()))


NO_TIMERS, NO_CPU_TIME = r".*will be triggered.*", r".*thread_cpu_clock.*"


def test_a_program_that_ends_by_exit_passes_and_names_the_defect(live_runs):
    result = validate("integrity", live_runs / "ends-by-exit", strict=True)
    assert result, said(result)
    assert any(one.defect for one in result.checks) and ("stack-rate", None) in findings(result, "pass")


def test_make_fails_for_its_crash_alone(live_runs):
    result = validate("integrity", live_runs / "make-crashes")
    assert "launch" in dict(findings(result, "fail")) and "SIGSEGV" in said(result)
    assert not re.search(r"\bmk\b|unrecorded", said(result) + said(result, "warn"))


def test_a_doubled_poll_period_is_no_clean_pass(live_runs):
    result = validate("gpu-connect", live_runs / "poll-period-doubled")
    assert ("poll-rate", "out-of-range") in findings(result, "warn")
    assert "Expected polls at 50 Hz, found 23.7 Hz" in said(result, "warn")
    assert not validate("gpu-connect", live_runs / "poll-period-doubled", strict=True)


def test_a_halved_stack_rate_fails(live_runs):
    result = validate("cpu/sampling", live_runs / "stack-rate-halved")
    assert set(dict(findings(result, "fail"))) == {"stack-rate", "shares-match-ledger"}
    assert "Expected about 411 call stacks for 2.057 s of CPU time at 200 Hz" in said(result)


@pytest.mark.parametrize(
    ("steps_ms", "per_gpu_ms", "status"),
    [
        pytest.param([20.5], 0.2, "pass", id="healthy"),
        pytest.param([20.5, 24, 33, 21, 40], 0.2, "pass", id="busy machine"),
        pytest.param([45.5], 12.7, "pass", id="22 Hz, and the timestamps show slow polls"),
        pytest.param([45.5], 0, "warn", id="22 Hz, with one timestamp for all GPUs"),
        pytest.param([30.5], 0.2, "warn", id="period half as long again"),
        pytest.param([20.5, 61.5], 0.2, "warn", id="half of the polls lost in pairs"),
        pytest.param([60.5], 0.2, "fail", id="period tripled"),
        pytest.param([10.5], 0.2, "fail", id="period halved"),
        pytest.param([16.5], 0.2, "fail", id="a fifth too fast"),
    ],
)
def test_polls_of_two_gpus_at_50_hz(virtual, copy, judged, steps_ms, per_gpu_ms, status):
    poll_every(folder := copy(virtual / "stress"), steps_ms, per_gpu_ms)
    assert judged(folder, "polls") == both(status)


@pytest.mark.parametrize("format", sorted(BOTH))
def test_one_format_with_a_wrong_period(virtual, copy, judged, format):
    poll_every(folder := copy(virtual / "stress"), [80.5], formats=[format])
    assert judged(folder, "polls") == both("pass") | {format: "fail"}


def test_a_rule_can_allow_for_slow_polls(live_runs, judged):
    assert judged(live_runs / "poll-period-doubled", "polls", max_poll_ms=25) == both("pass")


@pytest.mark.parametrize(("hertz", "status"), [("50", "pass"), ("100", "warn"), ("25", "fail"), ("0", "warn")])
def test_polls_of_the_cpus_at_49_hz(cpu, copy, judged, hertz, status):
    set_variables(folder := copy(cpu / "resources"), PROCESS_SAMPLING_FREQ=hertz)  # 0 stands for 100
    assert judged(folder, "polls") == both(status)


def test_a_launchers_flag_overrides_the_environment(live_runs, copy, judged):
    folder = copy(live_runs / "ends-by-exit")
    set_variables(folder, SAMPLING_FREQ="20")
    assert judged(folder, "stacks") == both("fail")
    record = open_run(folder).record
    replace(record, command=[record.command[0], "-f", "300", *record.command[1:]]).save(folder)
    edit_log(folder, "ROCPROFSYS_USE_SAMPLING=true", "ROCPROFSYS_SAMPLING_FREQ=300.000000")
    assert judged(folder, "stacks") == both("pass")


def test_healthy_stacks_pass_on_idle_and_busy_machines(live_runs, launches, cpu, modes, judged):
    for folder in (live_runs / "ends-by-exit", launches / "legacy-sampling", cpu / "sampling", modes / "fork-rewrite"):
        assert judged(folder, "stacks") == both("pass"), folder


@pytest.mark.parametrize(("silenced", "status"), [("^$", "fail"), (NO_TIMERS, "fail"), (NO_CPU_TIME, "warn")])
def test_a_halved_rate_shows_though_the_log_does_not_admit_it(live_runs, copy, judged, silenced, status):
    folder = copy(live_runs / "stack-rate-halved")
    edit_log(folder, r"triggered 100\.0x", "triggered 200.0x")
    edit_log(folder, silenced)
    assert judged(folder, "stacks") == both(status)
    assert ("shares-match-ledger", "out-of-range") in findings(validate("cpu/sampling", folder), "fail")


@pytest.mark.parametrize(
    ("steps_ms", "status"),
    [
        pytest.param([4, 4, 4, 8], "pass", id="healthy"),
        pytest.param([8, 12], "fail", id="halved"),
        pytest.param([4, 8, 8, 8, 8, 8], "warn", id="two thirds"),
        pytest.param([10], "warn", id="a kernel that ticks at 100 Hz"),
        pytest.param([20], "fail", id="halved on such a kernel"),
        pytest.param([4, 4, 4, 8] * 10 + [200], "warn", id="held up for half of the time"),
        pytest.param([2.5], "fail", id="doubled"),
    ],
)
def test_stacks_of_a_busy_thread_at_200_hz(cpu, copy, judged, steps_ms, status):
    sample_every(folder := copy(cpu / "sampling"), steps_ms, ["rocpd"])
    assert judged(folder, "stacks") == {"perfetto": "pass", "rocpd": status}


@pytest.mark.parametrize(
    ("steps_ms", "status"),
    [([5], "pass"), ([5, 5, 12, 3], "pass"), ([10], "fail"), ([7.5], "fail"), ([2.5], "fail"), ([5, 15], "warn")],
)
def test_a_real_time_timer_at_200_hz(cpu, copy, judged, steps_ms, status):
    sample_every(folder := copy(cpu / "sampling"), steps_ms)
    set_variables(folder, SAMPLING_CPUTIME="OFF", SAMPLING_REALTIME="ON", SAMPLING_REALTIME_FREQ="200")
    edit_log(folder, "of CPU-time", "of wall-time")
    assert judged(folder, "stacks") == both(status)
