"""What `compare` says of speed, and `--max-slowdown`."""

import json
import shutil
from itertools import count

import numpy as np
import pytest
from click.testing import CliRunner
from compat.samples import Slice, write_trace
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TrackEvent
from support import DATA, TRACES, edit_database, needs_shared

from harness import open_run
from harness.baseline.noise import shifts
from harness.cli.main import main

W7800 = DATA / "real/w7800-transpose"
HERE, THERE = ("0000:05:00.0", "0000:26:00.0"), ("0000:26:00.0", "0001:c1:00.0")
STEADY = [100_000, 101_000, 99_000, 100_000] * 5


def call(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    return done.exit_code, " ".join(done.output.split())


def gate(old, new, percent=10):
    return call("compare", "--max-slowdown", percent, old, new)


@pytest.fixture
def made(tmp_path):
    """A run folder, from kernels' durations by name, copies' sizes and durations, and measurements."""
    numbers = count()

    def make(kernels=None, copies=(), measurements=()):
        (folder := tmp_path / str(next(numbers))).mkdir()
        work = [(name, one, "rocm_kernel_dispatch", {}) for name, lengths in (kernels or {}).items() for one in lengths]
        work += [("MEMORY_COPY_HOST_TO_DEVICE", one, "rocm_memory_copy", {"bytes": size}) for size, one in copies]
        slices = [Slice("main", 0, 10**10)]
        for place, (name, length, category, arguments) in enumerate(work, 1):
            slices.append(Slice(name, place * 10**7, place * 10**7 + int(length), category, arguments, track=2))
        trace = write_trace(folder / "perfetto-trace.proto", slices)
        if measurements:
            ledger = {"format": 1, "workload": "w", "host": folder.name, "pid": 1, "rank": None, "verified": True}
            ledger |= {"gpus": [], "calls": {}, "kernels": {}, "copies": [], "libraries": []}
            (folder / "ledger-a-1.json").write_text(json.dumps({**ledger, "measurements": measurements}))
        return trace

    return make


def links(gpus, there, back, **labels):
    return [
        {"name": "link_bandwidth", "value": value, "unit": "GB/s", "labels": {"source": a, "destination": b, **labels}}
        for value, (a, b) in ((there, gpus), (back, gpus[::-1]))
    ]


@pytest.mark.parametrize("lengths", [STEADY, [100_000], [1000, 1_000_000, 30_000]], ids=["many", "one", "unequal"])
@pytest.mark.parametrize(
    ("factor", "code", "words"),
    [
        (1.2, 1, "Slower kernel k 20% slower"),
        (1.03, 0, "no slowdown over 10% in 1 kernel"),
        (0.5, 0, "2.0 times faster"),
    ],
)
def test_kernels(made, lengths, factor, code, words):
    outcome = gate(made({"k(int)": lengths}), made({"ns::k(long)": [round(one * factor) for one in lengths]}))
    assert outcome[0] == code and words in outcome[1]


def test_with_no_gate_a_slowdown_is_listed_and_passes(made):
    code, text = call("compare", made({"k": STEADY}), made({"k": [3 * one for one in STEADY[1:]]}))
    assert code == 0 and "k 3.0 times slower" in text and "no difference" not in text


def test_a_limit_below_the_drift_holds(made):
    assert gate(made({"k": STEADY}), made({"k": [one * 1.03 for one in STEADY]}), 2)[0] == 1


def test_one_instance_of_a_template_is_not_averaged_away(made):
    old, new = (made({"run<A>()": STEADY * 10, "run<B>()": [one] * 4}) for one in (1000, 2000))
    assert "run<B>() 2.0 times slower" in gate(old, new)[1]


def test_one_stall_is_noise_and_is_noted(made):
    code, text = gate(made({"k": STEADY}), made({"k": [*STEADY[:-1], 1_100_000]}))
    assert code == 0 and "within the timing noise: k (+50%)" in text and "1 kernel, apart from timing noise" in text


@pytest.mark.parametrize("stalls", [3, 8])
def test_several_stalls_are_no_noise(made, stalls):
    steady = STEADY * 50
    code, text = gate(made({"k": steady}), made({"k": [*steady[:-stalls], *[50_000_000] * stalls]}))
    assert code == 1 and "slower" in text


def test_scatter_is_seldom_taken_for_a_change():
    random = np.random.default_rng(1)
    for launches in (4, 20, 200):
        runs = random.lognormal(10, 0.2, (200, 2, launches)).astype(np.int64)
        assert sum(one.beyond_noise for one in shifts(list(runs[:, 0]), list(runs[:, 1]))) <= 6


def test_a_busy_machine_does_not_slow_a_simulated_kernel():
    old = np.array(STEADY)
    for new, changed in ((old * 13 // 10, False), (np.append(old[0], old[1:] * 3), False), (old * 3, True)):
        assert shifts([old], [new], simulated=True)[0].beyond_noise == changed


def test_each_kernel_is_judged_by_its_own_launches():
    pairs = [
        ([100, 101, 102], [100, 101, 102]),
        ([100, 101, 102, 103], [150, 151, 152, 153]),
        ([10, 20], [10, 40, 50, 9000]),
        ([7], [7, 7]),
    ]
    found = shifts([np.array(old) for old, _ in pairs], [np.array(new) for _, new in pairs])
    assert [one[:4] for one in found] == [
        ("mean", 101, 101, False),
        ("mean", 101.5, 151.5, True),
        ("median", 15, 45, True),
        ("mean", 7, 7, False),
    ]


def test_copies_are_compared_with_those_of_their_size(made):
    small, large = (1000, 1000), (10**6, 10**6)
    old = made(copies=[small] * 9 + [large])
    assert gate(old, made(copies=[small] + [large] * 9))[0] == 0
    code, text = gate(old, made(copies=[(1000, 1500)] * 9 + [large]))
    assert code == 1 and "copy host-to-device, 1,000 bytes 50% slower" in text
    code, text = gate(old, made(copies=[small] * 9 + [(2 * 10**6, 10**6)]))
    assert code == 1 and 'no counterpart of "copy host-to-device, 1,000,000 bytes"' in text


@pytest.mark.parametrize("gpus", [HERE, THERE])
def test_measurements_match_on_any_host(made, gpus):
    old = made(measurements=links(HERE, 40, 20, model="a"))
    assert "no slowdown over 10% in 2 measurements" in gate(old, made(measurements=links(gpus, 39, 20, model="b")))[1]
    for value, words in ((10, "4.0 times slower 40 GB/s to 10 GB/s"), (0, "slower 40 GB/s to 0 GB/s")):
        code, text = gate(old, made(measurements=links(gpus, value, 20)))
        assert code == 1 and f"link_bandwidth, {HERE[0]} to {HERE[1]} {words}" in text


def test_figures_that_are_not_peak_are_listed_and_not_gated(made):
    old, new = (made({"k": STEADY}, measurements=links(HERE, value, 20, load="resting")) for value in (40, 10))
    code, text = gate(old, new)
    assert code == 0 and "(not a peak measurement, so --max-slowdown does not apply)" in text


def test_a_measurement_that_is_gone_fails_the_gate(made):
    old, new = made({"k": STEADY}, measurements=links(HERE, 40, 20)), made({"k": STEADY})
    assert "FAIL: 2 items with no counterpart" in gate(old, new)[1]


def test_inspect_shows_measurements(made):
    printed = call("inspect", made(measurements=links(HERE, 40, 20)))[1]
    assert f"link_bandwidth 2 20 GB/s to 40 GB/s {HERE[1]} to {HERE[0]}" in printed


def test_a_gate_with_nothing_to_compare_fails():
    code, text = gate(*[TRACES / "gpu-connect-legacy"] * 2)
    assert code == 1 and "found no kernel, copy or peak measurement" in text


@pytest.mark.parametrize("percent", ["-1", "nan", "inf", "ten"])
def test_a_wrong_limit(percent):
    assert gate(*[TRACES / "gpu-connect-legacy"] * 2, percent)[0] == 2


def slowed_database(path, factor):
    """The whole timeline is stretched, so that calls still wait for their kernels. Copies keep their lengths."""
    origin = int(open_run(path).processes[0][0].read().spans.start[0])

    def stretched(time):
        return f"{time} + CAST(round(({time} - {origin}) * {factor - 1}) AS INTEGER)"

    both = f"start = {stretched('start')}, `end` = {stretched('`end`')}"
    return edit_database(
        path,
        f"UPDATE {{region}} SET {both}; UPDATE {{kernel_dispatch}} SET {both};"
        f"UPDATE {{memory_copy}} SET start = {stretched('start')}, `end` = `end` - start + {stretched('start')};"
        f"UPDATE {{sample}} SET timestamp = {stretched('timestamp')}",
    )


def slowed_trace(path, factor):
    """The same for a trace."""
    trace = Trace.FromString(path.read_bytes())
    events = [packet for packet in trace.packet if packet.HasField("track_event")]
    copies = open_run(path).processes[0][0].read().copies
    starts = dict(zip(copies.end.tolist(), copies.start.tolist(), strict=True))
    origin = min(packet.timestamp for packet in events)
    for packet in events:
        is_end = packet.track_event.type == TrackEvent.TYPE_SLICE_END
        anchor = starts.get(packet.timestamp, packet.timestamp) if is_end else packet.timestamp
        packet.timestamp += round((anchor - origin) * (factor - 1))
    path.write_bytes(trace.SerializeToString())
    return path


@needs_shared
@pytest.mark.parametrize(("pattern", "slowed"), [("*.db", slowed_database), ("*.proto", slowed_trace)])
@pytest.mark.parametrize(("factor", "code"), [(1.2, 1), (1.03, 0)])
def test_the_w7800(tmp_path, pattern, slowed, factor, code):
    old = next(W7800.glob(pattern))
    outcome = gate(old, slowed(shutil.copyfile(old, tmp_path / old.name), factor))
    assert outcome[0] == code, outcome[1]
    assert ("transpose_a 20% slower" in outcome[1]) == ("2 items more than 10% slower" in outcome[1]) == bool(code)
