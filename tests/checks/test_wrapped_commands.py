"""Only a program that a wrapper did start is said to be unrecorded."""

import pytest
from msgspec.structs import replace
from support import said, writable_copy

from harness import validate
from harness.profiler.wrappers import started_program
from harness.run.record import Child, Ending
from harness.run.run import open_run


@pytest.mark.parametrize(
    ("command", "program"),
    [
        ("timeout -s KILL 60 ./solver data", "./solver"),
        ("mpirun -n 2 --wdir=work ./solver", "./solver"),
        ("env -- A=1 solver", "solver"),
        ("flock /tmp ./solver", "./solver"),
        ("make -C build", None),
        ("make all", None),
        ("strace -o traces ./solver", None),
        ("mpirun --wdir work ./solver", None),
    ],
)
def test_a_folder_or_a_target_is_not_taken_for_the_program(command, program):
    assert started_program(command.split()) == program


@pytest.mark.parametrize(
    ("ending", "children", "named"),
    [
        (Ending("exited", 2), [], None),
        (Ending("exited", 0), [], "the program"),
        (Ending("signalled", 11), [Child(26961, 26960, "cc1", 1.0)], "cc1"),
    ],
)
def test_what_make_is_said_to_have_started(live_runs, tmp_path, ending, children, named):
    folder = writable_copy(live_runs / "make-crashes", tmp_path / "run")
    replace(open_run(folder).record, ending=ending, children=children).save(folder)
    failures = said(validate("integrity", folder))
    assert f"{named}, which did the work" in failures if named else "Expected a recording of" not in failures
