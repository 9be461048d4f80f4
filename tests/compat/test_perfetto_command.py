import re
import shlex

import pytest
from compat.samples import Slice, growing, validate_trace, write_trace, xgmi_tracks
from support import DATA, TRACES, needs_shared, run, uses_the_oracle

XGMI = ("--counter-names", "XGMI Read Data", "XGMI Write Data")
OUTLINE = """SELECT name, COUNT(*), depth FROM slice JOIN (SELECT name, MIN(id) AS first FROM slice GROUP BY name)
    USING (name) GROUP BY name, depth ORDER BY first, MIN(id)"""
KEYS = "SELECT substr(key, 7), COUNT(*) FROM slice JOIN args USING (arg_set_id) WHERE key GLOB 'debug.*' GROUP BY key"
SLICES = [
    Slice("main", 0, 100),
    Slice("outer", 10, 40, arguments={"cpu": 5, "perf::CLOCK": 1}),
    Slice("inner", 11, 20, "user", {"cpu": 6}),
    Slice("inner", 21, 30, "user"),
    Slice("inner", 50, 60, "user"),
    Slice("outer_too", 70, 80),
]
COUNTERS = {
    "SQ_WAVES": [4, 0, 9, 0],
    "odd": [4, 0, 9],
    "left high": [0, 9],
    "zero": [0, 0],
    "GPU Current Power [0] (S)": [300, 310],
    "GPU Current Power [1] (S)": [65535, 65535],
}


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return write_trace(tmp_path_factory.mktemp("a run") / "trace.pftrace", SLICES, COUNTERS)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("", 0),
        ("-m user -p", 0),
        ("-m user absent", 0),
        ("-l main outer inner inner outer_too -c 1 1 2 1 1 -d 0 1 2 1 1", 0),
        ("-l main outer -c 1 1 -d 0 1", 0),
        ("-l outer main -c 1 1 -d 1 0", 1),
        ("-l main outer -c 1 1 -d 0 2", 1),
        ("-l inner -c 2 -d 2", 1),
        ("-m user -l inner inner -c 2 1 -d 2 1", 0),
        ("-m host -l main outer outer_too -c 1 1 1 -d 0 1 1", 0),
        ("-m '' -m user -l main", 1),
        ("-s ai ute -c 1 1 -d 0 1", 0),
        ("-l inner main", 0),
        ("-l inner main -c 3 1", 0),
        ("-l inner -c 2", 1),
        ("-l absent -c 0", 0),
        ("-l absent -l main", 1),
        ("-s outer -c 2", 0),
        ("-l outer -c 2", 1),
        ("-l main -s main", 1),
        ("-l main outer -c 1", 1),
        ("-l main -d 0", 1),
        ("-l main -c 1 -d 0 1", 1),
        ("--key-names cpu perf::CLOCK absent --key-counts 2 1 0", 0),
        ("-m user --key-names cpu --key-counts 2", 0),
        ("--key-names cpu --key-counts 1", 1),
        ("--key-names cpu absent --key-counts 2", 1),
        ("--counter-names sq_waves SQ%VES odd", 0),
        ("--counter-names", 0),
        ("--counter-name odd --lab main", 2),
        ("--counter-name odd --cat user", 0),
        ("-m absent --counter-names odd", 0),
        ("--counter-names zero", 1),
        ("--counter-names absent --counter-names odd", 1),
        ("--counter-names zero --counter-names-presence-only", 0),
        ("--counter-names absent --counter-names-presence-only", 1),
        ("--counter-names SQ_WAVES --check-counter-pairing", 0),
        ("--counter-names odd --check-counter-pairing", 1),
        ("--counter-names 'left high' --check-counter-pairing", 1),
        ("--counter-names Power", 0),
        ("--counter-names 'Power [1]'", 1),
        ("--check-counter-pairing", 2),
        ("-s ''", 2),
        ("-l main -c one", 2),
        ("--unknown", 2),
    ],
)
def test_flags(trace, flags, code):
    outcome = validate_trace(trace, *shlex.split(flags))
    assert outcome.code == code, outcome.text
    assert outcome.last == [f"{trace} validated", f"Failure validating {trace}", outcome.last][code]
    assert code == 0 or " validated" not in outcome.text


def test_cmakes_own_call_on_a_real_recording():
    path, processor = "./gpu-connect-legacy/perfetto-trace.proto", "/opt/trace_processor/bin/trace_processor_shell"
    done = run("validate-perfetto-proto", "-m", "", *XGMI, "-p", "-i", path, "-t", processor, cwd=TRACES)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.endswith(f"\n{path} validated\n")


def test_print(trace):
    lines = validate_trace(trace, "-p", "--key-names", "cpu", "--key-counts", 2, "--counter-names", "odd").text
    assert "| main                                     |      1 |      0 |\n" in lines
    assert "| |_outer                                  |      1 |      1 |\n" in lines
    assert "|   |_inner                                |      2 |      2 |\n" in lines
    assert "Number of entries with cpu = 2\n" in lines
    assert lines.count("key :: debug.cpu, int_value :: ") == 2
    assert "Total value of odd is 13.0\n" in lines


@pytest.mark.parametrize(
    "content", [None, b"some text\n" * 9, (TRACES / "gpu-connect-legacy/rocpd.db").read_bytes()[:999]]
)
def test_what_is_no_trace_fails(tmp_path, content):
    path = tmp_path / "perfetto-trace.proto"
    if content:
        path.write_bytes(content)
    outcome = validate_trace(path, "-p")
    assert (outcome.code, outcome.last) == (1, f"Failure validating {path}")


def test_names_from_the_trace_cannot_drive_the_terminal(tmp_path):
    outcome = validate_trace(write_trace(tmp_path / "t.proto", [Slice("a\x1b[2J\nb", 0, 1)]), "-p")
    assert "| a\\x1b[2J\\nb " in outcome.text


@pytest.mark.parametrize("flags", ["-l main", "-l main -c 1 -d 0", "--counter-names odd"])
def test_an_open_slice_that_was_not_asked_for_is_a_warning(tmp_path, flags):
    path = write_trace(tmp_path / "t.proto", [*SLICES, Slice("late", 200, None)], COUNTERS)
    outcome = validate_trace(path, *flags.split())
    assert outcome.code == 0
    assert 'Warning: Expected each span to end, found 1 violation among 7 spans. The first is "late"' in outcome.text


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("-l main", 0),
        ("--counter-names odd", 0),
        ("-l main -c 1", 1),
        ("-l main -c 1 -d 0", 1),
        ("--key-names cpu --key-counts 2", 1),
        ("--counter-names SQ_WAVES --check-counter-pairing", 1),
    ],
)
def test_recorded_loss_fails_a_count_and_otherwise_warns(tmp_path, flags, code):
    outcome = validate_trace(write_trace(tmp_path / "t.proto", SLICES, COUNTERS, dropped=3), *flags.split())
    assert outcome.code == code
    assert "3 chunks discarded" in outcome.text


def test_a_gpu_that_plainly_rested_need_not_show_traffic(tmp_path):
    counters = xgmi_tracks(lambda gpu, link, poll: growing(gpu, link, poll * (gpu < 2)), gpus=3)
    for resting, code in ((0, 0), (80, 1)):
        busy = {f"GPU GFX Busy [{gpu}] (S)": [80 if gpu < 2 else resting] * 120 for gpu in range(3)}
        outcome = validate_trace(write_trace(tmp_path / "t.proto", (), counters | busy), *XGMI)
        assert outcome.code == code
        assert re.search("Fail: GPU 2: " if code else "Warning: .*idle.*: GPU 2$", outcome.text, re.MULTILINE)


@pytest.mark.parametrize(("case", "code"), [("legacy", 0), ("cached", 0), ("one-gpu-silent", 1)])
def test_the_real_recordings(case, code):
    assert validate_trace(TRACES / f"gpu-connect-{case}/perfetto-trace.proto", *XGMI, "-p").code == code


@needs_shared
@pytest.mark.parametrize(
    ("trace", "flags", "code"),
    [
        ("clean-legacy/perfetto-trace.proto", shlex.join(XGMI), 1),
        ("gpu-connect-idle/perfetto-trace.proto", shlex.join(XGMI), 1),
        ("gpu-connect-unsupported-cached/perfetto-trace.proto", shlex.join(XGMI), 1),
        ("clean-legacy/perfetto-trace.proto", "-m user -l outer inner -c 100 100", 0),
        ("clean-legacy/perfetto-trace.proto", "-m host -l workload -c 1 -d 0 -p", 0),
        ("clean-cached/perfetto-trace.proto", "-m user -l outer inner -c 100 100", 0),
        ("two-processes/merged.proto", "-m user -s er -c 160", 0),
        ("sampling/perfetto-trace.proto", "-m timer_sampling -p", 0),
        ("tiny-buffer-discard/perfetto-trace.proto", "-l outer -c 1000", 1),
        ("tiny-buffer-ring/perfetto-trace.proto", "", 1),
        ("writer-drop/perfetto-trace.proto", "-l absent -c 0", 1),
    ],
)
def test_other_recordings(trace, flags, code):
    outcome = validate_trace(DATA / "recorded" / trace, *shlex.split(flags))
    assert outcome.code == code, outcome.text


@pytest.mark.slow
@pytest.mark.parametrize(
    "trace", ["real/w7800-transpose/perfetto-trace-3638851.proto", "recorded/fork/perfetto-trace.proto"]
)
@uses_the_oracle
def test_labels_and_keys_as_the_trace_processor_counts_them(oracle, trace):
    outline, by_key = oracle(DATA / trace, OUTLINE, KEYS)
    names, counts, depths = zip(*outline, strict=True)
    keys, key_counts = zip(*by_key, strict=True)
    flags = ["-l", *names, "-c", *counts, "-d", *depths, "--key-names", *keys, "--key-counts", *key_counts]
    outcome = validate_trace(DATA / trace, *flags)
    assert outcome.code == 0, outcome.text
