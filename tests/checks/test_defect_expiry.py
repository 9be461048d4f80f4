"""A known defect excuses nothing after its last version, and a build that has lost it is told so."""

import pytest
from support import defects, edit_database, edit_json, findings, said, unexplained, writable_copy
from trace_edits import edited_trace

from harness import validate
from harness.profiler.known_defects import DEFECTS


def with_versions(folder, tmp_path, **versions):
    copy = writable_copy(folder, tmp_path / "run")
    edit_json(copy / "run.json", lambda record: record["versions"].update(versions))
    return copy


def name_the_main_thread(path):
    """Mends the defect that 1.8 has and 1.4 does not."""
    with edited_trace(path) as (trace, slices):
        main = next(one.event.track_uuid for one in slices if one.name.startswith("hip"))
        tracks = [packet.track_descriptor for packet in trace.packet]
        pid = max(track.process.pid for track in tracks)
        for track in tracks:
            if track.uuid == main:
                track.thread.pid = track.thread.tid = pid


def seem_fixed(result):
    return {check.subject for check in result.checks if check.reason == "fixed"}


@pytest.mark.parametrize("defect", DEFECTS.values(), ids=DEFECTS)
def test_each_defect_covers_its_last_version_and_no_later_one(defect):
    assert defect.affects(defect.last) and defect.affects(f"{defect.last}.9") and not defect.affects("3.0.0")


@pytest.mark.parametrize("rules", ["gpu-connect-cached", "sdma", "stress"])
def test_an_old_fault_fails_in_a_later_version(virtual, tmp_path, rules):
    assert validate(rules, virtual / rules, strict=True)
    result = validate(rules, with_versions(virtual / rules, tmp_path, profiler="3.0.0"), allow_known_defects=True)
    assert (result.verdict, defects(result)) == ("fail", set())


def test_the_failure_says_that_an_earlier_version_had_it(virtual, tmp_path):
    result = validate("gpu-connect-cached", with_versions(virtual / "gpu-connect-cached", tmp_path, profiler="3.0.0"))
    assert any("had a similar defect up to 1.5, but this is 3.0.0" in (check.hint or "") for check in result.checks)


@pytest.mark.parametrize(
    ("profiler", "versions"), [("1.8", {"rocprofiler-sdk": "1.4.0"}), ("rocprofv3", {"rocprofv3": "1.4.0"})]
)
def test_a_defect_of_the_sdk_goes_by_the_sdks_version(real_stack, tmp_path, profiler, versions):
    result = validate("transferbench", with_versions(real_stack / f"{profiler}-transferbench", tmp_path, **versions))
    assert "work-possible" in {id for id, *_ in unexplained(result)}


def test_a_build_that_has_lost_a_defect_is_told_so_and_passes_strictly(real_stack, tmp_path):
    """The files of 1.8 under the number 1.4 are those of a developer who has fixed two of that version's defects."""
    folder = with_versions(real_stack / "1.8-stress", tmp_path, profiler="1.4.0")
    name_the_main_thread(folder / "perfetto-trace.proto")
    result = validate("stress", folder, strict=True)
    assert (result.verdict, seem_fixed(result)) == ("pass", {"memory-use-scaled", "threads-on-one-track"}), said(result)
    assert not seem_fixed(validate("stress", real_stack / "1.8-stress"))


def test_a_database_with_the_links_in_a_version_that_lacks_them(virtual, tmp_path):
    result = validate("gpu-connect", with_versions(virtual / "gpu-connect", tmp_path, profiler="1.8.0"), strict=True)
    assert (result.verdict, seem_fixed(result)) == ("pass", {"database-lacks-xgmi-links"})


def test_a_run_that_could_not_have_shown_the_defect_says_nothing(real_stack, tmp_path):
    folder = with_versions(real_stack / "1.8-stress", tmp_path, profiler="1.4.0")
    assert not seem_fixed(validate("stress", folder / "perfetto-trace.proto"))
    edit_database(folder / "rocpd.db", "UPDATE {pmc_event} SET value = value + 7")
    result = validate("stress", folder)
    assert ("samples-agree", "mismatch") in findings(result, "fail") and "memory-use-scaled" not in seem_fixed(result)
