"""The `cpu/*` rule sets, on recordings of the real profiler. traces/README.md says what each is."""

import re

import pytest
from support import edit_database, edit_json, findings, run, said, writable_copy

from harness import ruleset, validate
from harness.checks.policy import Policy
from harness.options import Options
from harness.simulate.faults import TOPICS
from harness.simulate.faults.database_editor import DatabaseEditor
from harness.simulate.faults.spans import dropped, renamed, shifted
from harness.simulate.faults.trace_editor import TraceEditor
from harness.simulate.mutation import mutate

RECURSION = "recursion-stored-once"
FAILING_DEFECTS = {
    "causal": set(),
    "fork": {"children-unrecorded"},
    "functions": {RECURSION},
    "functions-legacy": {RECURSION},
    "mpi": set(),
    "mpi-legacy": set(),
    "python": {RECURSION},
    "python-legacy": {RECURSION},
    "resources": {"cpu-counters-mislabelled"},
    "resources-legacy": {"cpu-counters-mislabelled", "cpu-counters-whole"},
    "sampling": set(),
    "sampling-legacy": set(),
    "threads": {RECURSION, "threads-on-one-track", "ended-thread-named"},
    "threads-legacy": {RECURSION, "ended-thread-named"},
    "volume": set(),
    "volume-legacy": set(),
    "window": set(),
    "window-legacy": set(),
}


@pytest.fixture
def copy(cpu, tmp_path):
    return lambda name: writable_copy(cpu / name, tmp_path / name)


def judged(folder):
    return validate(f"cpu/{folder.name}", folder, allow_known_defects=True, strict=True)


def failing_files(folder, check):
    failures = [one for one in judged(folder).checks if (one.id, one.status) == (check, "fail")]
    return {file.split("-")[0] for one in failures for file in (one.artifact, *one.also_in)}


def editors(folder, files="*"):
    kinds = {".proto": TraceEditor, ".db": DatabaseEditor}
    return [kinds[path.suffix](path) for path in folder.glob(files) if path.suffix in kinds]


def change_spans(folder, names, change, files="*"):
    for editor in editors(folder, files):
        editor.spans = [
            new for span in editor.spans for new in (change(span) if re.match(names, span.name) else [span])
        ]
        editor.save()


def edit_ledgers(folder, change):
    for path in folder.glob("ledger-*.json"):
        edit_json(path, change)


def test_every_rule_set_has_a_recording():
    elsewhere = "cpu/(openmp|kokkos|shmem|ucx|roctx)"  # in test_cpu_domains.py and test_gpu_domains.py
    names = {name for name in ruleset.built_in() if name.startswith("cpu/") and not re.match(elsewhere, name)}
    assert names == {f"cpu/{name}" for name in FAILING_DEFECTS}


@pytest.mark.parametrize(("name", "defects"), FAILING_DEFECTS.items())
def test_a_real_run_fails_for_known_defects_alone(cpu, name, defects):
    result = validate(f"cpu/{name}", cpu / name, strict=True)
    assert {check.defect for check in result.checks if check.status == "fail"} == defects, said(result)
    assert judged(cpu / name).verdict == "pass"


def test_runtime_instrumentation_gives_the_call_tree(cpu):
    result = validate("cpu/functions", cpu / "functions-instrument", allow_known_defects=True, strict=True)
    assert result, said(result)
    assert "all 96 regions of 1 thread" in said(result, "pass")  # 3 * (1 + 5 * (1 + 4) + 3 * 2)


def test_the_fork_defect_is_named_on_the_command_line(cpu):
    done = run("validate", "--rules=cpu/fork", cpu / "fork")
    assert (done.returncode, "Known defect children-unrecorded" in done.stdout) == (1, True)


def test_a_known_crash_is_told_once_and_hides_no_fault_in_the_trace(copy):
    folder = copy("resources-no-driver")
    [failure] = (check for check in validate("cpu/resources", folder).checks if check.status == "fail")
    assert (failure.reason, failure.defect) == ("crashed", "no-cpu-agent")
    change_spans(folder, "touch", dropped, "perfetto*")
    result = validate("cpu/resources", folder, allow_known_defects=True)
    assert findings(result, "fail") == {("regions-match-ledger", "missing")}


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(FAILING_DEFECTS.keys() - {"causal"}))
def test_a_fault_that_all_files_share_is_caught(cpu, name):
    faults, policy = [fault.name for fault in TOPICS["regions"]], Policy(Options(allow_known_defects=True))
    score = mutate(ruleset.load([f"cpu/{name}"]), cpu / name, faults, None, policy, lambda _: None)
    catchers = {trial.fault: {check.id for check in trial.caught_by} for trial in score.trials}
    assert all(ids & {"regions-match-ledger", "window-matches-ledger"} for ids in catchers.values()), score.trials


def test_samples_that_go_to_the_wrong_function(copy):
    folder = copy("sampling")
    for path in (*folder.glob("*.json"), *folder.glob("*.proto"), *folder.glob("*.db")):
        if not path.name.startswith("ledger"):
            path.write_bytes(path.read_bytes().replace(b"thirty_percent", b"thirty_unknown"))
    assert failing_files(folder, "shares-match-ledger") == {"perfetto", "rocpd", "sampling_cpu_clock"}


@pytest.mark.parametrize("name", ["resources", "resources-legacy"])
@pytest.mark.parametrize("counter", ["memory", "page_faults"])
def test_a_counter_that_is_not_the_kernels(copy, name, counter):
    folder = copy(name)
    edit_ledgers(folder, lambda ledger: [usage.update({counter: usage[counter] * 2}) for usage in ledger["rests"][1]])
    assert failing_files(folder, "counters-match-ledger") == {"perfetto", "rocpd"}


@pytest.mark.parametrize(
    ("name", "spans", "change", "check", "reason"),
    [
        ("sampling", r"\w+_percent", shifted(800 * 10**6), "shares-match-ledger", "out-of-range"),
        ("fork", "fork$", dropped, "regions-match-ledger", "missing"),
        ("fork", "fork$", shifted(5 * 10**6), "regions-match-ledger", "out-of-range"),
        ("window", "tick_13", dropped, "window-matches-ledger", "missing"),
        ("window", "tick_12", renamed("tock"), "window-matches-ledger", "mismatch"),
    ],
)
def test_spans_that_are_wrong_in_trace_and_database(copy, name, spans, change, check, reason):
    change_spans(folder := copy(name), spans, change)
    assert (check, reason) in findings(judged(folder), "fail")


@pytest.mark.parametrize("factor", [0.5, 4])
def test_samples_at_another_rate(copy, factor):
    folder = copy("sampling")
    edit_ledgers(folder, lambda ledger: ledger.update(cpu_ns={n: int(t * factor) for n, t in ledger["cpu_ns"].items()}))
    assert failing_files(folder, "shares-match-ledger") == {"perfetto", "rocpd", "sampling_cpu_clock"}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda samples: samples[::10], "no-samples"),
        (lambda samples: [one._replace(value=0) if n % 3 else one for n, one in enumerate(samples)], "mismatch"),
        (lambda samples: [one._replace(time=one.time + 300 * 10**6) for one in samples], "mismatch"),
    ],
)
def test_polls_that_are_wrong_in_trace_and_database(copy, change, reason):
    for editor in editors(folder := copy("resources")):
        for series in editor.series:
            series.samples = change(series.samples)
        editor.save()
    assert ("counters-match-ledger", reason) in findings(judged(folder), "fail")


def test_a_legacy_trace_has_no_excuse_for_lost_recursion(cpu, copy):
    kept = {
        span.start for span in editors(cpu / "python-legacy", "perfetto*")[0].spans if span.name == "known_recursion"
    }
    innermost = sorted(kept)[2::3]
    folder = copy("python-legacy")
    change_spans(folder, "known_recursion", lambda span: [span] * (span.start in innermost), "perfetto*")
    assert failing_files(folder, "regions-match-ledger") == {"perfetto"}


def profile_rows(document):
    return document["timemory"]["wall_clock"]["ranks"][0]["graph"]


def test_a_profile_with_another_window(copy):
    def shorten(document):
        del profile_rows(document)[-3:]
        document["timemory"]["wall_clock"]["ranks"][0].pop("graph_size")

    edit_json(next((folder := copy("window")).glob("wall_clock*")), shorten)
    assert "the same regions in the trace and the profile, found" in said(judged(folder))


def test_a_profile_with_a_wrong_longest_call(copy):
    edit_json(
        next((folder := copy("fork")).glob("wall_clock*")), lambda one: profile_rows(one)[1]["stats"].update(max=9.0)
    )
    assert failing_files(folder, "regions-match-ledger") == {"wall_clock"}


@pytest.mark.parametrize(("order", "verdict"), [((0, 1), "pass"), ((1, 0), "fail"), ((0, 1, 1), "fail")])
def test_one_profile_for_all_ranks(copy, order, verdict):
    folder, ranks = copy("mpi"), []
    for path in sorted(folder.glob("wall_clock*")):
        edit_json(path, lambda document: ranks.extend(document["timemory"]["wall_clock"]["ranks"]))
        path.replace(folder / "wall_clock.json")
    gathered = [ranks[rank] for rank in order]
    edit_json(folder / "wall_clock.json", lambda document: document["timemory"]["wall_clock"].update(ranks=gathered))
    assert judged(folder).verdict == verdict


@pytest.mark.parametrize(
    ("name", "emptied"), [("resources", {"rests": []}), ("window", {"threads": []}), ("sampling", {"cpu_ns": {"f": 0}})]
)
def test_a_ledger_that_says_nothing_fails(copy, name, emptied):
    edit_ledgers(folder := copy(name), lambda ledger: ledger.update(emptied))
    assert "missing" in {reason for _, reason in findings(judged(folder), "fail")}


@pytest.mark.parametrize(("stretched", "agrees"), [(range(5), True), (range(10), False)])
def test_the_files_must_agree_on_the_length_of_most_regions_of_a_name(copy, stretched, agrees):
    editor = editors(folder := copy("volume-legacy"), "*.db")[0]
    own = [span for span in editor.spans if span.name == "one_of_10"]
    longer = {own[number] for number in stretched}
    editor.spans = [span._replace(end=span.end + 10**6) if span in longer else span for span in editor.spans]
    editor.save()
    assert (("regions-agree", "mismatch") not in findings(validate("integrity", folder), "fail")) == agrees


def test_mpi_calls_of_another_size(copy):
    folder = copy("mpi-legacy")
    edit_ledgers(folder, lambda ledger: [one.update(bytes=one["bytes"] * 4) for one in ledger["threads"][0]["regions"]])
    assert failing_files(folder, "bytes-match-ledger") == {"perfetto"}


@pytest.mark.parametrize(("delay", "reason"), [("0.3", "missing"), ("1.7", "mismatch")])
def test_a_window_at_another_time(copy, delay, reason):
    folder = copy("window")
    edit_json(folder / "run.json", lambda record: record["environment"].update(ROCPROFSYS_TRACE_DELAY=delay))
    assert ("window-matches-ledger", reason) in findings(judged(folder), "fail")


def test_a_childs_region_in_its_parents_file(copy):
    folder = copy("fork")
    edit_database(next(folder.glob("*.db")), "UPDATE {string} SET string = 'after_fork' WHERE string = 'before_fork'")
    assert ("children-recorded", "mismatch") in findings(judged(folder), "fail")


def test_a_region_on_another_thread(copy):
    folder = copy("threads-legacy")
    inner = "SELECT id FROM {region} WHERE name_id = (SELECT id FROM {string} WHERE string = 'inner') LIMIT 1"
    main = "SELECT min(id) FROM {info_thread}"
    edit_database(next(folder.glob("*.db")), f"UPDATE {{region}} SET tid = ({main}) WHERE id = ({inner})")
    assert failing_files(folder, "regions-match-ledger") == {"rocpd"}


@pytest.mark.parametrize("factor", [0.4, 1.7])
def test_a_wrong_prediction(copy, factor):
    def stretch(document):
        for experiment in document["rocprofsys"]["causal"]["records"][0]["experiments"]:
            if experiment["virtual_speedup"]:
                experiment["duration"] = int(experiment["duration"] * factor)

    folder = copy("causal")
    edit_json(folder / "causal/experiments.json", stretch)
    assert findings(judged(folder), "fail") == {("speedup-matches-ledger", "mismatch")}


def test_a_wrong_prediction_is_only_a_warning_if_the_workload_lacked_a_core(copy):
    def starve(ledger):
        ledger["cpu_ns"] = {name: spent // 5 for name, spent in ledger["cpu_ns"].items()}

    edit_json(next((folder := copy("causal")).glob("ledger*.json")), starve)
    result = validate("cpu/causal", folder)
    assert (result.verdict, "running on a core for only" in said(result, "warn")) == ("pass", True)


@pytest.mark.parametrize(
    ("delay_ms", "delay_in_ledger_ms", "statuses"),
    [(70, 0, ["warn"]), (300, 0, ["fail"]), (300, 300, []), (300, 100, ["fail"])],
)
def test_one_call_may_wait_for_a_core_outside_the_profiles_timer(copy, delay_ms, delay_in_ledger_ms, statuses):
    def delay_outer_reading(ledger):
        regions = (region for thread in ledger["threads"] for region in thread["regions"])
        next(region for region in regions if region["name"] == "inner")["outer_ns"] += delay_in_ledger_ms * 10**6

    inner = "SELECT MAX(r.id) FROM {region} r JOIN {string} s ON s.id = r.name_id WHERE s.string = 'inner'"
    folder = copy("threads")
    edit_database(
        next(folder.glob("*.db")), f"UPDATE {{region}} SET `end` = `end` + {delay_ms}000000 WHERE id = ({inner})"
    )
    edit_json(next(folder.glob("ledger*.json")), delay_outer_reading)
    totals = [one for one in validate("integrity", folder).checks if one.invariant == "profile-totals"]
    assert [one.status for one in totals] == statuses


@pytest.mark.parametrize(("delayed", "status"), [(("before_fork",), "warn"), (("before_fork", "children"), "fail")])
def test_a_delay_in_the_profile_is_only_a_warning_unless_most_regions_have_one(copy, delayed, status):
    """The program has three regions."""

    def add_50_ms(document):
        for row in document["timemory"]["wall_clock"]["ranks"][0]["graph"]:
            if row["prefix"].endswith(delayed):
                row["entry"]["accum"] += 50_000_000
                row["entry"]["repr_data"] += 0.05
                row["stats"]["max"] += 0.05

    edit_json(next((folder := copy("fork")).glob("wall_clock*.json")), add_50_ms)
    assert [one.status for one in validate("integrity", folder).checks if one.invariant == "profile-totals"] == [status]


def test_a_noisy_prediction_is_only_a_warning(copy):
    def unsteady(document):
        experiments = document["rocprofsys"]["causal"]["records"][0]["experiments"]
        for experiment, factor in zip(
            [one for one in experiments if not one["virtual_speedup"]], (0.7, 1.3), strict=False
        ):
            experiment["duration"] = int(experiment["duration"] * factor)

    edit_json((folder := copy("causal")) / "causal/experiments.json", unsteady)
    result = validate("cpu/causal", folder)
    assert (result.verdict, findings(result, "warn")) == ("pass", {("speedup-matches-ledger", "mismatch")})


def test_a_run_without_its_ledger_fails(copy):
    next((folder := copy("volume")).glob("ledger-*")).unlink()
    assert ("regions-match-ledger", "missing") in findings(judged(folder), "fail")


def test_overhead_is_the_run_against_its_baseline(cpu):
    result = validate("cpu/python", [cpu / "python-baseline", cpu / "python"], allow_known_defects=True)
    figures = {(one.name, one.run): one.value for one in result.measurements}
    assert figures["overhead", 1] == pytest.approx(figures["work_time", 1] / figures["work_time", 0])
    assert figures["region_cost", 1] > figures["region_cost", 0]


def test_the_stand_in_skips_them(tmp_path):
    result = validate("cpu/fork", simulate=True, out=tmp_path / "run")
    assert findings(result, "skip") == {("launch", "closed-gate")}


@pytest.mark.parametrize(
    ("name", "file", "check", "reason"),
    [
        ("causal", "causal/*.coz", "both-reports", "out-of-range"),
        ("sampling", "sampling_cpu_clock*", "samples-are-profiled", "missing"),
    ],
)
def test_a_report_that_is_absent(copy, name, file, check, reason):
    next((folder := copy(name)).glob(file)).unlink()
    assert (check, reason) in findings(judged(folder), "fail")


def test_experiments_at_another_virtual_speedup(copy):
    def halve(document):
        for experiment in document["rocprofsys"]["causal"]["records"][0]["experiments"]:
            experiment["virtual_speedup"] //= 2

    edit_json((folder := copy("causal")) / "causal/experiments.json", halve)
    assert ("speedup-as-asked", "missing") in findings(judged(folder), "fail")


def test_mpi_calls_without_their_sizes(copy):
    for trace in (folder := copy("mpi-legacy")).glob("*.proto"):
        trace.write_bytes(trace.read_bytes().replace(b"arg1-int", b"arg1-xyz"))
    assert ("bytes-match-ledger", "missing") in findings(validate("cpu/mpi-legacy", folder), "warn")
