"""Each collector from the probe to the verdict, against a fake of its executable on a simulated machine."""

import json
import shlex
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
from counter_figures import ARCHS, figures

from harness import pipeline, ruleset
from harness.errors import UsageError
from harness.launch import collectors
from harness.launch.machine import probe
from harness.launch.topology import SYSFS
from harness.options import Options
from harness.profiler.tool import Request
from harness.simulate import root

TOOLS = {"rocprof-sys": "rocprof-sys-run", "rocprofv3": "rocprofv3", "rocprof": "rocprof", "perf": "perf"}
EVERY_COLLECTOR = pytest.mark.parametrize("collector", TOOLS)


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Bench:
    def __init__(self, folder, machine, monkeypatch):
        self.folder, self.root = folder, root.create(folder / "root", machine, None, None).path
        (self.root / "bin/amd-smi").unlink()
        fake = shlex.join([sys.executable, str(Path(__file__).with_name("fake_collector.py"))])
        for tool in TOOLS.values():
            script(self.root / "bin" / tool, f'exec {fake} {tool} "$@"')
        monkeypatch.setattr("harness.launch.simulation.machine_root", lambda _: nullcontext(self.root))

    def add_pmu(self, *events, name="amdgpu_pmu"):
        (folder := self.root / "sys/bus/event_source/devices" / name / "events").mkdir(parents=True)
        for event in events:
            (folder / event).write_text("config=0x1\n")

    def make_into(self, version, nodes=slice(None)):
        for node in probe(self.root, {}).topology.nodes[nodes]:
            properties = self.root / SYSFS / f"nodes/{node.number}/properties"
            properties.write_text(f"{properties.read_text()}gfx_target_version {version}\n")

    def validate(self, workload, collector, *extras, fault="", **options):
        script(self.folder / "programs" / workload, "echo Result: PASSED")
        env = {"FAKE_ARCH": probe(self.root, {}).visible[0].arch, "FAKE_FAULT": fault}
        options = {"out": self.folder / "out", "bin_dir": self.folder / "programs", "env": env, **options}
        rules = ruleset.load([f"counters/{workload}", *extras])
        return pipeline.launch_and_check(rules, Options(collector=collector, **options))

    def collection(self, rules, **options):
        [loaded] = ruleset.load([rules])
        return collectors.choose(loaded.preset, Options(**options), probe(self.root, {}), {})


@pytest.fixture
def bench(tmp_path, monkeypatch):
    return lambda machine="mi300x": Bench(tmp_path, machine, monkeypatch)


def not_passed(result):
    return [(str(check.reason), check.message) for check in result.checks if check.status != "pass"]


@EVERY_COLLECTOR
@pytest.mark.parametrize(
    ("workload", "skips"), [("cache_hit", 0), pytest.param("wave_modes", 2, marks=pytest.mark.slow)]
)
def test_a_collector_passes_and_fails_with_kernel_and_control_swapped(bench, collector, workload, skips):
    (machine := bench()).add_pmu("tcc_hit", "tcc_miss", "sq_waves", "sq_wave_cycles", "sq_busy_cycles")
    result = machine.validate(workload, collector, "integrity")
    assert (result.exit_code, [reason for reason, _ in not_passed(result)]) == (0, ["unsupported"] * skips)
    assert json.loads((Path(result.runs[0].path) / "run.json").read_text())["collector"] == collector
    result = machine.validate(workload, collector, fault="swapped")
    reasons = {str(check.reason) for check in result.checks if check.status == "fail"}
    assert result.exit_code == 1 and reasons <= {"out-of-range", "mismatch"}


@EVERY_COLLECTOR
def test_a_collector_that_writes_nothing_fails(bench, collector):
    (machine := bench()).add_pmu("sq_insts_smem")
    result = machine.validate("smem", collector, fault="silent")
    assert (result.exit_code, not_passed(result)[0][0]) == (1, "missing")


@EVERY_COLLECTOR
def test_a_collector_that_is_not_installed_skips(bench, collector):
    (machine := bench()).add_pmu("sq_insts_smem")
    (machine.root / "bin" / TOOLS[collector]).unlink()
    result = machine.validate("smem", collector)
    [(reason, message)] = not_passed(result)
    assert (result.exit_code, reason, message.split()[0]) == (77, "no-profiler", TOOLS[collector])


def test_launcher_names_the_collector(bench):
    machine = bench()
    moved = (machine.root / "bin/rocprofv3").rename(machine.folder / "elsewhere")
    assert machine.validate("smem", "rocprofv3", launcher=moved).exit_code == 0


def test_perf_skips_with_no_pmu_or_no_such_event(bench):
    machine = bench()
    result = machine.validate("smem", "perf")
    assert result.exit_code == 77 and "neither amdgpu_pmu nor amd_gpu" in not_passed(result)[0][1]
    machine.add_pmu("GRBM_GUI_ACTIVE", name="amd_gpu")
    result = machine.validate("smem", "perf")
    assert result.exit_code == 77 and "amd_gpu lists no event for SQ_INSTS_SMEM" in not_passed(result)[0][1]
    result = machine.validate("waits_stalls", "perf")
    assert (result.exit_code, not_passed(result)) == (
        0,
        [
            ("unsupported", f"the PMU amd_gpu lists no event for {name}")
            for name in ("SQ_WAIT_ANY", *["GRBM_TA_BUSY"] * 2)
        ],
    )


@pytest.mark.parametrize(("further", "skips"), [((), 3), pytest.param(("tcc_bubble",), 0, marks=pytest.mark.slow)])
def test_perf_counts_a_sum_only_where_it_has_every_term(bench, further, skips):
    (machine := bench()).add_pmu("tcc_miss", "tcc_ea0_rdreq", "tcc_ea0_rdreq_32b", *further)
    result = machine.validate("mem_sizes", "perf")
    skip = ("unsupported", "the PMU amdgpu_pmu lists no event for L2_BYTES_READ")
    assert (result.exit_code, not_passed(result)) == (0, [skip] * skips)


def test_perf_hides_a_killed_workload_and_the_ledger_does_not(bench):
    (machine := bench()).add_pmu("sq_insts_smem")
    result = machine.validate("smem", "perf", fault="killed")
    assert result.exit_code == 1 and "Expected a ledger that lists the kernel smem_control" in not_passed(result)[0][1]


def test_perf_is_given_the_gpus_place_among_all_that_the_driver_has(bench):
    (machine := bench("container")).add_pmu("sq_insts_smem")
    chosen, [rules] = machine.collection("counters/smem", collector="perf"), ruleset.load(["counters/smem"])
    request = Request(
        chosen.executable,
        ["smem"],
        rules.preset,
        Path("run"),
        chosen.device,
        chosen.events,
        None,
        Path("rocprof-sys-run"),
        "1.4.0",
    )
    first, second = chosen.tool.steps(request)
    assert shlex.join(first[1:]) == (
        "stat -x , -C 1 -e amdgpu_pmu/sq_insts_smem/ -o run/perf-smem_kernel.csv -- smem --only kernel --launches 100"
    )
    assert second[-4:-2] == ["--only", "control"]


@pytest.mark.parametrize(("arch", "version"), [*zip(ARCHS, (90010, 90402, 100300, 110000, 120001), strict=True)])
def test_each_family_is_asked_for_its_own_names(bench, arch, version):
    (machine := bench()).make_into(version)
    probed = probe(machine.root, {})
    for rules in ruleset.load(["counters/*"]):
        chosen = collectors.choose(rules.preset, Options(), probed, {})
        events = chosen.tool.settings(chosen.events)["ROCPROFSYS_ROCM_EVENTS"]
        assert sorted(events.split(",")) == sorted(figures(rules.preset.workload, arch))


def test_a_counter_that_the_family_lacks_is_not_asked_for(bench):
    (machine := bench()).make_into(90008)
    result = machine.validate("waits_stalls", "rocprof-sys")
    skips = [("unsupported", f"gfx908 has no {name} counter") for name in ("SQ_WAIT_ANY", *["GRBM_TA_BUSY"] * 2)]
    assert (result.exit_code, not_passed(result)) == (0, skips)


def test_a_family_with_none_of_the_counters_skips_before_the_launch(bench):
    (machine := bench()).make_into(130100)
    assert machine.validate("cache_hit", "rocprof-sys").exit_code == 77


def test_among_unlike_gpus_the_events_are_for_the_workloads_alone(bench):
    (machine := bench()).make_into(100306, slice(2, 3))
    assert machine.collection("counters/cache_hit").events == ("TCC_HIT_sum:device=0", "TCC_MISS_sum:device=0")


def test_the_first_rocprof_skips_on_rdna(bench):
    collection = bench("pcie").collection("counters/smem", collector="rocprof", out=Path("/runs"))
    assert "does not support gfx1100" in collection.skip.message


@pytest.mark.parametrize(
    "options", [{"out": Path("my runs")}, {"out": Path("/runs"), "command": ("app", "$HOME")}, {"mpi": "mpirun"}]
)
def test_what_the_first_rocprof_cannot_do_is_a_wrong_call(bench, options):
    with pytest.raises(UsageError):
        bench().collection("counters/smem", collector="rocprof", **options)


@pytest.mark.parametrize("rules", ["gpu-connect", "sdma", "transferbench"])
def test_other_rule_sets_stay_with_rocprof_sys(bench, rules):
    chosen = bench().collection(rules, collector="perf")
    assert (chosen.tool.name, chosen.events, chosen.skip) == ("rocprof-sys", (), None)
