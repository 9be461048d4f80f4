"""Every counter rule, on output in every collector's format."""

import json
import re
from collections import Counter

import pytest
from counter_figures import ARCHS, launches_of, write_ledger
from counter_output import WRITERS, write_both, write_database, write_perf, write_rocprofv3, write_trace
from support import DATA, ROOT, needs_shared, validate_json

import harness
from harness import ruleset
from harness.checks.kinds.counter import CounterCheck
from harness.errors import UsageError
from harness.profiler.families import events

WORKLOADS = sorted(folder.name for folder in (ROOT / "apps/counters").iterdir() if folder.is_dir())
EVERY_COLLECTOR = pytest.mark.parametrize("collector", WRITERS)
BY_LAUNCH = pytest.mark.parametrize("collector", [name for name in WRITERS if name != "perf"])
NOT_ON = {
    "stall-share": ("gfx1100", "gfx1201"),
    "memory-requests": ("gfx1201",),
    **dict.fromkeys(["wave32-instructions", "wave64-instructions"], ("gfx90a", "gfx942")),
    **dict.fromkeys(["32b-bytes", "64b-bytes", "128b-bytes"], ("gfx1201",)),
    "memory-stalls": ("gfx1100", "gfx1201"),
}
# These are about other kernels or wide bounds, and fail in test_sizes_and_waves.py.
PAST_A_SWAP = {
    "stall-share",
    "sparse-waves",
    "occupancy-possible",
    "32b-bytes",
    "64b-bytes",
    "wave64-waves",
    "wave32-instructions",
    "wave64-instructions",
}


def judge(folder, workload):
    """The exit code, and what the counter checks found."""
    result = harness.validate(f"counters/{workload}", folder)
    [rules] = ruleset.load([f"counters/{workload}"])
    ids = {check.id for check in rules.checks if isinstance(check, CounterCheck)}
    found = [check for check in result.checks if check.id in ids]
    assert {check.id for check in found} == ids
    return result.exit_code, found


def collected(folder, collector, workload, launches, arch="gfx942"):
    folder.mkdir(exist_ok=True)
    write_ledger(folder, workload, launches)
    WRITERS[collector](folder, launches, arch)
    return judge(folder, workload)


def failure(outcome):
    code, found = outcome
    assert code == 1
    return next(f"{check.reason}: {check.message}" for check in found if check.status == "fail")


def changed(launches, value, *places):
    return [(k, dict.fromkeys(v, value) if at in places else v) for at, (k, v) in enumerate(launches)]


@EVERY_COLLECTOR
@pytest.mark.parametrize("workload", WORKLOADS)
@pytest.mark.parametrize("arch", [a if a == "gfx942" else pytest.param(a, marks=pytest.mark.slow) for a in ARCHS])
def test_a_rule_passes_and_fails_with_kernel_and_control_swapped(tmp_path, workload, collector, arch):
    code, found = collected(tmp_path / "a", collector, workload, launches_of(workload, arch), arch)
    lacking = {check for check, archs in NOT_ON.items() if arch in archs}
    assert code == 0 and all(check.status == ("skip" if check.id in lacking else "pass") for check in found), found
    code, found = collected(tmp_path / "b", collector, workload, launches_of(workload, arch, swapped=True), arch)
    assert code == 1 and all(check.status == "fail" for check in found if check.id not in lacking | PAST_A_SWAP), found


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_rule_fails_where_the_control_counts_as_much_as_the_kernel(tmp_path, workload):
    launches = launches_of(workload, "gfx942")
    assert failure(collected(tmp_path, "rocprofv3", workload, [(kernel, launches[0][1]) for kernel, _ in launches]))


@EVERY_COLLECTOR
def test_counters_that_are_all_zero_fail_with_the_known_causes(tmp_path, collector):
    launches = changed(launches_of("lds_conflicts", "gfx1100"), 0, *range(8))
    code, [found] = collected(tmp_path, collector, "lds_conflicts", launches, "gfx1100")
    assert (code, found.reason) == (1, "flat")
    assert "SQC_LDS_BANK_CONFLICT to be more than 0" in found.message and "profile_standard" in found.hint


@EVERY_COLLECTOR
def test_a_counter_that_is_absent_fails(tmp_path, collector):
    launches = [(kernel, {"GRBM_COUNT": 9}) for kernel, _ in launches_of("smem", "gfx942")]
    assert (
        failure(collected(tmp_path, collector, "smem", launches))
        == "missing: Expected values of SQ_INSTS_SMEM, found none"
    )


@EVERY_COLLECTOR
def test_a_collector_that_stops_counting_before_the_control_fails(tmp_path, collector):
    launches = changed(launches_of("valu_heavy", "gfx942"), 0, 4, 5, 6, 7)
    assert re.match("flat: .*valu_heavy_control", failure(collected(tmp_path, collector, "valu_heavy", launches)))


@EVERY_COLLECTOR
def test_one_dead_counter_of_a_ratio_fails(tmp_path, collector):
    launches = [(kernel, {**values, "TCC_HIT_sum": 0}) for kernel, values in launches_of("cache_miss", "gfx942")]
    assert failure(collected(tmp_path, collector, "cache_miss", launches)).startswith(
        "flat: Expected TCC_HIT_sum to be more than 0"
    )


@EVERY_COLLECTOR
def test_a_control_that_never_ran_fails(tmp_path, collector):
    outcome = collected(tmp_path, collector, "lds_conflicts", launches_of("lds_conflicts", "gfx942")[:4])
    assert failure(outcome).startswith("missing: Expected a launch of lds_conflicts_control")


@BY_LAUNCH
@pytest.mark.parametrize(
    ("value", "reason"),
    [(0, "flat"), (40_960, "mismatch"), (2.0**64, "sentinel"), (2**32 - 1, "sentinel"), (-5, "out-of-range")],
)
def test_one_bad_launch_among_good_ones_fails(tmp_path, collector, value, reason):
    launches = changed(launches_of("valu_heavy", "gfx942"), value, 3)
    assert failure(collected(tmp_path, collector, "valu_heavy", launches)).startswith(reason)


@BY_LAUNCH
def test_one_launch_without_its_value_fails(tmp_path, collector):
    launches = launches_of("buffer_read", "gfx942")
    del launches[1][1]["TA_BUSY_avr"]
    assert "4 launches of buffer_read_kernel, found 3" in failure(
        collected(tmp_path, collector, "buffer_read", launches)
    )


@BY_LAUNCH
def test_one_wave_too_many_fails(tmp_path, collector):
    launches = changed(launches_of("wave_modes", "gfx942"), 4097, 2)
    assert "found 4,097 in 1 of 4" in failure(collected(tmp_path, collector, "wave_modes", launches))


@pytest.mark.parametrize("collector", ["database", "rocprofv3"])
def test_the_recorded_architecture_decides_the_wave_size(tmp_path, collector):
    outcome = collected(tmp_path, collector, "wave_modes", launches_of("wave_modes", "gfx1100"), "gfx942")
    assert "to be 4,096, found" in failure(outcome)


@pytest.mark.parametrize(("extra", "code"), [(-1, 1), (1600, 0), (1700, 1)])
def test_a_whole_process_may_add_a_tenth_to_an_exact_figure(tmp_path, extra, code):
    launches = changed(launches_of("wave_modes", "gfx942"), 4096 + extra, 0)
    assert collected(tmp_path, "perf", "wave_modes", launches)[0] == code


def test_an_exact_figure_from_perf_needs_the_ledger(tmp_path):
    write_perf(tmp_path, launches_of("wave_modes", "gfx942"), "gfx942")
    assert "Expected a ledger" in failure(judge(tmp_path, "wave_modes"))


@pytest.mark.parametrize("collector", ["database", "rocprofv3"])
def test_a_counter_that_the_family_lacks_skips_and_the_rest_is_checked(tmp_path, collector):
    launches = [(k, {"GRBM_GUI_ACTIVE": v["GRBM_GUI_ACTIVE"]}) for k, v in launches_of("waits_stalls", "gfx908")]
    code, found = collected(tmp_path / "a", collector, "waits_stalls", launches, "gfx908")
    assert (code, [check.status for check in found]) == (0, ["skip", "pass", "skip", "skip"])
    assert found[0].message == "gfx908 has no SQ_WAIT_ANY counter"
    assert failure(collected(tmp_path / "b", collector, "waits_stalls", launches, "gfx90a")).startswith("missing")


def test_sound_files_do_not_pass_when_no_counter_could_be_checked(tmp_path):
    launches = [(kernel, {}) for kernel, _ in launches_of("cache_hit", "gfx942")]
    code, [found] = collected(tmp_path, "database", "cache_hit", launches, "gfx1310")
    assert (code, found.message) == (77, "the name of L2_HIT on gfx1310 is not known")


def test_a_trace_and_a_database_must_hold_the_same_values(tmp_path):
    launches = launches_of("smem", "gfx942")
    write_trace(tmp_path, launches, "gfx942")
    write_database(tmp_path, changed(launches, 999_999, 1), "gfx942")
    assert failure(judge(tmp_path, "smem")).endswith("1,060,864 in the trace and 999,999 in the database")


def test_counter_files_alone_pass_no_other_rule_set(tmp_path):
    write_rocprofv3(tmp_path, launches_of("smem", "gfx942"), "gfx942")
    (tmp_path / "console.log").write_text("Result: PASSED\n")
    assert [harness.validate(rules, tmp_path).exit_code for rules in ("gpu-connect", "integrity")] == [1, 1]


@pytest.fixture
def table(tmp_path):
    write_rocprofv3(tmp_path, launches_of("wave_modes", "gfx942"), "gfx942")
    return next(tmp_path.rglob("*_counter_collection.csv"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_named_file_as_people_save_it(table, encoding):
    saved = table.with_name("Waves.CSV")
    saved.write_text(table.read_text(), encoding=encoding, newline="\r\n")
    assert judge(saved, "wave_modes")[0] == 0


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda text: "", "truncated: the counter file is empty"),
        (lambda text: text[:-33], "truncated: row 48 of the counter file has 17 fields"),
        (lambda text: text.splitlines()[0], "missing: Expected kernel launches"),
        (lambda text: text.replace("4096.000000", "many"), "corrupt: the counter file cannot be read"),
        (lambda text: text.replace("4096.000000", "nan"), "sentinel"),
        (lambda text: text.replace("Counter_Value", "V"), "corrupt: the counter file has no column 'Counter_Value'"),
        (lambda text: text + text.splitlines()[1], "mismatch: Expected SQ_WAVES per launch"),
    ],
)
def test_a_damaged_table_fails(tmp_path, table, damage, expected):
    table.write_text(damage(table.read_text()))
    assert failure(judge(tmp_path, "wave_modes")).startswith(expected)


def test_rows_for_each_instance_are_added_up(tmp_path, table):
    header, *rows = table.read_text().replace(",1024.0", ",256.0").replace(",4096.0", ",1024.0").splitlines()
    rows = [row for row in rows for _ in range(4)]
    table.write_text("\n".join([header, *rows]))
    assert judge(tmp_path, "wave_modes")[0] == 0


def test_the_passes_of_a_collector_are_read_together(tmp_path):
    for name in ("TCC_HIT_sum", "TCC_MISS_sum"):
        write_rocprofv3(
            tmp_path / name, [(k, {name: v[name]}) for k, v in launches_of("cache_hit", "gfx942")], "gfx942"
        )
    assert judge(tmp_path, "cache_hit")[0] == 0


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        ("16,818,176", "16,818,176 for"),
        ("16.818.176", "16,818,176 for"),
        ("<not counted>", "of valu_heavy_kernel, found 0"),
    ],
)
def test_perfs_own_table(tmp_path, count, expected):
    for kernel, shown in (("kernel", count), ("control", "40,960")):
        text = f"\n Performance counter stats for 'CPU(s) 0':\n\n{shown:>18}      amd_gpu/SQ_INSTS_VALU/\n\n"
        (tmp_path / f"perf-valu_heavy_{kernel}.txt").write_text(text + "       0.412 seconds time elapsed\n")
    assert expected in judge(tmp_path, "valu_heavy")[1][0].message


def own_rules(folder, **check):
    (path := folder / "own.json").write_text(json.dumps({"checks": [{"id": "own", **check}]}))
    return path


@needs_shared
def test_the_counters_of_a_real_trace_belong_to_its_kernel(tmp_path):
    trace = DATA / "real/mi250x-pmc/perfetto-trace-3527607.proto"
    code, result = validate_json("--rules", own_rules(tmp_path, counter="L2CacheHit", kernel="mat_mult"), trace)
    assert (code, result["checks"][0]["message"]) == (0, "L2CacheHit counts 99.6596 in 1 launch of mat_mult")
    assert harness.validate(own_rules(tmp_path, counter="SQ_WAVES", kernel="mat_mult"), trace).exit_code == 1


@pytest.mark.parametrize(("value", "code"), [(64, 0), (0, 1)])
def test_with_no_kernel_named_every_launch_must_count(tmp_path, value, code):
    write_both(tmp_path, [("one", {"SQ_WAVES": 8}), ("__amd_rocclr_copyBuffer", {"SQ_WAVES": value})], "gfx942")
    assert harness.validate(own_rules(tmp_path, counter="SQ_WAVES"), tmp_path).exit_code == code


@pytest.mark.parametrize(
    "keys",
    [
        {"kernel": "a", "control": "b"},
        {"kernel": "a", "control": "b", "min_ratio": 1},
        {"kernel": "a", "min_ratio": 2},
        {"kernel": "a", "control": "b", "min_ratio": 2, "per_launch": 5},
        {"kernel": "a", "per_launch": {"wave32": 5}},
        {"kernel": "a", "per_launch": {"min": 5}},
        {"kernel": "a", "per_launch": {"min": 5, "max": 4}},
        {"kernel": "a", "per_launch": {"min": 5, "wave32": 6}},
        {"kernel": "../a"},
        {"counter": "A,B"},
    ],
)
def test_a_check_that_could_not_fail_or_be_asked_for_is_refused(tmp_path, keys):
    with pytest.raises(UsageError):
        ruleset.load([own_rules(tmp_path, **{"counter": "SQ_WAVES", **keys})])


@pytest.mark.parametrize("arch", ARCHS)
def test_each_rule_sets_counters_fit_in_one_pass(arch):
    registers = {"SQ": 8, "TA": 2, "GRBM": 2, "TCC": 4, "GL2C": 4}
    for rules in ruleset.load(["counters/*"]):
        names = {name for counter in rules.preset.counters for name in events(counter, arch)}
        blocks = Counter(name.split("_")[0].replace("SQC", "SQ") for name in names)
        assert blocks and all(count <= registers[block] for block, count in blocks.items()), rules.name
