"""No rank's files and no node's run can go missing, or take another's name, unnoticed."""

import shutil
import tarfile

import pytest
from support import TRACES, edit_json, findings, said, writable_copy

from harness import open_run, validate


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    for name in ("cpu", "launches"):
        with tarfile.open(TRACES / f"{name}.tar.xz") as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def copy(unpacked, tmp_path):
    return lambda name, place="run": writable_copy(unpacked / name, tmp_path / place)


def swap(first, second):
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])


def remove(folder, *patterns):
    for pattern in patterns:
        for file in list(folder.glob(pattern)):
            file.unlink()


@pytest.mark.parametrize("name", ["cpu/mpi", "launches/mpi-cached", "launches/child-process-pid"])
@pytest.mark.parametrize("lost", [(), ("run.json", "console.log"), ("run.json", "ledger*", "wall_clock*")])
def test_healthy_processes_pass(copy, name, lost):
    remove(folder := copy(name), *lost)
    assert validate("integrity", folder).verdict == "pass"


@pytest.mark.parametrize(
    ("name", "pattern", "lost"),
    [
        ("cpu/mpi", "ledger*", ()),
        ("cpu/mpi", "perfetto*", ("console.log", "wall_clock*")),
        ("launches/mpi-cached", "perfetto*", ("wall_clock*",)),
        ("launches/mpi-cached", "rocpd*", ("console.log", "run.json")),
        ("launches/mpi-legacy", "rocpd*", ()),
    ],
)
def test_swapped_names_fail(copy, name, pattern, lost):
    remove(folder := copy(name), *lost)
    swap(*folder.glob(pattern))
    assert ("every-process", "mismatch") in findings(validate("integrity", folder), "fail")


def test_databases_that_are_named_by_rank_must_hold_the_process_of_that_ranks_trace(copy):
    remove(folder := copy("launches/mpi-cached"), "console.log")
    databases = [(folder / f"rocpd-{1663 + rank}.db").rename(folder / f"rocpd-{rank}.db") for rank in (0, 1)]
    assert validate("integrity", folder).verdict == "pass"
    swap(*databases)
    assert "the file names are mixed up" in said(validate("integrity", folder))


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("launch", ["ours", "a user's", "unknown"])
def test_a_lost_ledger_fails(copy, rank, launch):
    remove(folder := copy("cpu/mpi"), f"ledger-vm-{28905 + rank}.json")
    if launch == "a user's":
        edit_json(folder / "run.json", lambda record: record.update(workload=None))
    elif launch == "unknown":
        remove(folder, "run.json")
    assert f"each of 2 ranks, found 1. There is none from rank {rank}" in said(validate("integrity", folder))


def test_a_forked_childs_lost_ledger_fails(copy):
    remove(folder := copy("cpu/fork"), "ledger-vm-28038.json")
    assert "found none from 28038" in said(validate("cpu/fork", folder, allow_known_defects=True))


def test_a_lost_profile_fails_beside_one_of_another_component(copy):
    folder = copy("launches/mpi-cached")
    (folder / "wall_clock-1.json").rename(folder / "cpu_clock-1.json")
    shutil.copyfile(folder / "wall_clock-0.json", folder / "cpu_clock-0.json")
    assert "a wall_clock profile from each of 2 processes, found only wall_clock-0" in said(
        validate("integrity", folder)
    )


def test_one_profile_may_gather_all_ranks(copy):
    remove(folder := copy("launches/mpi-cached"), "wall_clock-1.*")
    assert validate("integrity", folder).verdict == "fail"

    def gather(profile):
        profile["timemory"]["wall_clock"]["ranks"] *= 2

    edit_json(folder / "wall_clock-0.json", gather)
    assert validate("integrity", folder).verdict == "pass"


@pytest.fixture(params=["as --slurm leaves it", "run folders", "the profiler's files alone"])
def fleet(request, copy, tmp_path):
    for node, name in (("gpu01", "mpi-cached"), ("gpu02", "mpi-legacy"))[: 1 if "alone" in request.param else 2]:
        folder = copy(f"launches/{name}", f"fleet/{node}/integrity-1" if "slurm" in request.param else f"fleet/{node}")
        if "slurm" in request.param:
            (folder.parent / "job.log").write_text("PASS\n")
        elif "alone" in request.param:
            remove(folder, "run.json", "console.log")
    return tmp_path / "fleet"


def make(top, *entries):
    for entry in entries:
        (top / entry if entry.endswith("/") else (top / entry).parent).mkdir(parents=True, exist_ok=True)
        if not entry.endswith("/"):
            (top / entry).write_text("text\n")


def test_a_node_without_a_run_fails(fleet):
    make(fleet, "gpu03/", "gpu04/job.log", "gpu05/notes.txt", "mi300-7/slurm-12.out", "spare/job.log", "gpu06/tmp/")
    result = validate("integrity", fleet)
    failing = {result.runs[check.run].path for check in result.checks if check.status == "fail"}
    assert failing == {str(fleet / node) for node in ("gpu03", "gpu04", "gpu05", "gpu06", "mi300-7", "spare")}


def test_other_folders_of_a_fleet_are_no_nodes(fleet):
    make(fleet, "plots/", "logs/slurm-12.out", "lost+found/", ".snapshot/", "mine/", "round2/a.png", "gpu01/tmp/")
    (fleet / "latest").symlink_to("gpu01")
    assert validate("integrity", fleet).verdict == "pass"


def test_nodes_need_no_numbers_and_fail_when_named(copy, tmp_path):
    healthy = copy("launches/mpi-cached", "fleet/alpha")
    make(fleet := healthy.parent, "beta/", "gamma/job.log")
    assert len(validate("integrity", fleet).runs) == 3
    for node in ("beta", "gamma"):
        assert findings(validate("integrity", [healthy, fleet / node]), "fail") == {("every-process", "missing")}
    assert open_run(fleet).path == healthy


def test_a_node_that_is_linked_from_elsewhere_is_not_passed_over(copy):
    fleet = copy("launches/mpi-cached", "fleet/gpu01").parent
    (fleet / "gpu02").symlink_to(copy("launches/mpi-legacy"))
    assert "name it on the command line" in said(validate("integrity", fleet))


@pytest.mark.parametrize(
    ("healthy", "entries", "verdict"),
    [
        ("10.0.0.11", ["10.0.0.13/slurm-1.out"], "fail"),
        ("alpha", ["gamma/slurm-1.out", "gamma/core"], "fail"),
        ("alpha", ["gamma/log.txt"], "fail"),
        ("alpha", ["junit/", "test-reports/", "coverage/", "2026.01.02/", "mine/notes.txt"], "pass"),
    ],
)
def test_nodes_that_are_named_by_address_or_word(copy, healthy, entries, verdict):
    make(fleet := copy("launches/mpi-cached", f"fleet/{healthy}").parent, *entries)
    assert validate("integrity", fleet).verdict == verdict


@pytest.mark.parametrize("target", ["gone", "gpu01", "gpu03"])
def test_a_node_that_is_a_link_to_nothing_or_to_another_node_fails(copy, target):
    fleet = copy("launches/mpi-cached", "fleet/gpu01").parent
    (fleet / "latest").symlink_to(target)
    assert validate("integrity", fleet)
    (fleet / "gpu03").symlink_to(target)
    assert f"found a link to {target}" in said(validate("integrity", fleet))


@pytest.mark.parametrize(
    ("name", "host", "passes"), [("gpu03", "gpu01", 0), ("gpu03", "gpu03", 1), ("again", "gpu01", 1)]
)
def test_one_nodes_run_does_not_stand_for_another(copy, name, host, passes):
    first, second = (copy("launches/mpi-cached", f"fleet/{one}/run") for one in ("gpu01", name))
    edit_json(first / "run.json", lambda record: record.update(host="gpu01.site"))
    edit_json(second / "run.json", lambda record: record.update(host=f"{host}.site"))
    result = validate("integrity", first.parent.parent)
    assert result if passes else "expected a run of gpu03, found a run of gpu01.site" in said(result)
