"""A known defect explains only its own effects, so a second fault in the same recording still fails."""

import pytest
from support import edit_database, edit_json, said, writable_copy
from trace_edits import END, edited_trace

from harness import validate

pytestmark = pytest.mark.slow

EMPTY, NESTED = "1.8-empty-name-ends-another", "1.8-empty-name-ends-another@nested"
USER_OVERLAP, BOTH_OVERLAP = "1.8-user-overlap-on-one-track", "1.8-user-overlap-on-one-track@with-roctx"
ROCTX_OVERLAP, HANDOVER = "1.8-roctx-stop-ignores-id", "1.8-roctx-stop-ignores-id@handover"
FORK = "rocprofv3-fork-repeats-parent"


def checked(case):
    return validate(case / "rules.json", case / "run", allow_known_defects=True)


def named(name):
    return f"name_id IN (SELECT id FROM {{string}} WHERE string = '{name}')"


def in_database(script):
    """Edits the database of the process with the highest id, which is the child's if the program forks."""
    return lambda run: edit_database(max(run.rglob("*.db")), script)


def in_trace(name, change):
    """Calls `change` with the trace and its first slice of this name."""

    def edit(run):
        with edited_trace(next(run.glob("*.proto"))) as (trace, slices):
            change(trace, next(one for one in slices if one.name == name))

    return edit


def in_profile(old, new):
    def edit(run):
        path = next(run.glob("wall_clock*.json"))
        path.write_text(path.read_text().replace(old, new))

    return edit


def doubles_the_ledgers_last_range(run):
    def edit(ledger):
        [after] = (one for thread in ledger["threads"] for one in thread["regions"] if one["name"] == "after")
        after.update(dict.fromkeys(("inner_ns", "outer_ns", "shortest_ns", "longest_ns"), 2 * after["outer_ns"]))

    edit_json(next(run.glob("ledger-*.json")), edit)


def cut_short(trace, one):
    one.move(one.begin.timestamp, one.begin.timestamp + 1)


def removed(trace, one):
    one.remove()


def begins_early(trace, one):
    one.begin.timestamp -= 10_000_000


def with_a_later_end(trace, one):
    last = max((packet for packet in trace.packet if packet.track_event.type == END), key=lambda end: end.timestamp)
    extra = type(last)()
    extra.CopyFrom(last)
    extra.timestamp += 1
    trace.packet.insert(list(trace.packet).index(last) + 1, extra)


def starts_a_second_earlier(run):
    edit_json(next(run.glob("ledger-*.json")), lambda ledger: ledger.update(started=ledger["started"] - 10**9))


CUT = 'UPDATE {region} SET "end" = start + 1 WHERE '
FAULTS = {
    "a user region ends before either end": (USER_OVERLAP, in_trace("region_next", cut_short), "overlap-times"),
    "a range ends before either end": (ROCTX_OVERLAP, in_database(CUT + named("region_next")), "overlap-times"),
    "one of several overlaps is cut": (BOTH_OVERLAP, in_trace("pair_next", cut_short), "overlap-times"),
    "the database cuts a user region": (BOTH_OVERLAP, in_database(CUT + named("pair_next")), "overlap-times"),
    "another range is lost": (HANDOVER, in_database("DELETE FROM {region} WHERE " + named("after")), "call-tree"),
    "a range in the lost range is cut": (HANDOVER, in_database(CUT + named("inner")), "call-tree"),
    "the profile has another extra range": (HANDOVER, in_profile("_after", "_other"), "profile-counts"),
    "a named region is lost": (NESTED, in_database("DELETE FROM {region} WHERE " + named("later")), "call-tree"),
    "a named region is cut": (NESTED, in_database(CUT + named("later")), "region-times"),
    "the profile renames a region": (NESTED, in_profile("_later", "_other"), "call-tree"),
    "the legacy trace loses a region": (NESTED, in_trace("later", removed), "call-tree"),
    "the program's region is cut": (NESTED, in_trace("plan", cut_short), "program-region"),
    "the enclosing region begins early": (EMPTY, in_trace("outer", begins_early), "region-times"),
    "another end has no begin": (EMPTY, in_trace("outer", with_a_later_end), "file-linked"),
    "the program's region begins late": (EMPTY, starts_a_second_earlier, "program-region"),
    "the child's region is invented": (
        FORK, in_database("UPDATE {event} SET extdata = replace(extdata, 'child', 'other')"), "region-in-ledger"
    ),
    "the child's region is cut": (FORK, in_database(CUT + "id = 2"), "region-in-ledger"),
    "the child's region is on a third thread": (
        FORK,
        in_database(
            "INSERT INTO {info_thread} (id, nid, pid, tid) SELECT 7, nid, pid, 7 FROM {info_thread};"
            "UPDATE {region} SET tid = 7 WHERE id = 2"
        ),
        "marker-thread-equal",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", sorted({name for name, _, _ in FAULTS.values()}))
def test_a_recording_with_only_known_defects_passes(fuzz_cases, name):
    result = checked(fuzz_cases / name)
    assert result, said(result)


@pytest.mark.parametrize(("name", "edit", "invariant"), FAULTS.values(), ids=FAULTS)
def test_a_second_fault_fails(fuzz_cases, tmp_path, name, edit, invariant):
    case = writable_copy(fuzz_cases / name, tmp_path / name)
    edit(case / "run")
    result = checked(case)
    assert invariant in {check.invariant for check in result.checks if check.status == "fail"}, said(result)


def test_a_range_that_never_stops_hides_no_other_wrong_time_in_the_profile(fuzz_cases, tmp_path):
    case = writable_copy(fuzz_cases / HANDOVER, tmp_path / HANDOVER)
    doubles_the_ledgers_last_range(case / "run")
    failures = [one for one in checked(case).checks if (one.status, one.invariant) == ("fail", "region-times")]
    assert any(file.startswith("wall_clock") for one in failures for file in (one.artifact, *one.also_in))
