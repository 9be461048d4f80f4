"""rocprofv3's CSV and JSON, against the database and the trace of the same real runs."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from support import DATA, assert_healthy, edit_json, failed_ids, findings, needs_shared, rule_file, run, said

from harness import UsageError, open_run, validate

ENDINGS = {"csv": "*.csv", "json": "*_results.json", "rocpd": "*.db", "perfetto": "*.pftrace"}
LISTED = ["csv", "json"]


@pytest.fixture
def only(formats, tmp_path):
    """A copy of a recording, with some of its formats."""

    def copy(name, *kept):
        others = (ending for format, ending in ENDINGS.items() if format not in kept)
        folder = shutil.copytree(
            formats / name, tmp_path / "-".join((name, *kept)), ignore=shutil.ignore_patterns(*others)
        )
        if (folder / "run.json").exists():
            edit_json(folder / "run.json", lambda record: record.update(formats=list(kept)))
        return folder

    return copy


def by_format(folder):
    return {recording.format: recording for recording in open_run(folder).recordings()}


def edit_text(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count
    path.write_text(text)


def edit_records(folder, name, change):
    [path] = folder.rglob("*_results.json")
    edit_json(path, lambda document: change(document["rocprofiler-sdk-tool"][0]["buffer_records"][name]))


def resave(path, change=str, **dialect):
    """As a spreadsheet saves it."""
    rows = list(csv.reader(path.read_text().splitlines()))
    with path.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows([list(map(change, row)) for row in rows])


@pytest.mark.parametrize("name", ["mixed", "renamed", "sdma"])
def test_the_four_formats_of_a_run_are_one_healthy_process(formats, name):
    [process] = open_run(formats / name).processes
    assert [artifact.format for artifact in process] == ["perfetto", "rocpd", "csv", "json"]
    agreed = [one.text for one in assert_healthy(formats / name).checks if one.id == "kernels-agree"]
    assert all(any(noun in text for text in agreed) for noun in ("trace", "CSV", "JSON"))


@pytest.mark.parametrize("format", LISTED)
@pytest.mark.parametrize("name", ["mixed", "renamed"])
def test_columns_equal_the_databases(formats, name, format):
    recordings = by_format(formats / name)
    ours, database = recordings[format], recordings["rocpd"]
    in_both = {
        "hip_calls": ["correlation", "thread", "process"],
        "kernels": [
            "correlation",
            "thread",
            "agent",
            "gpu",
            "stream",
            "dispatch",
            "kernel",
            "scratch",
            "vgprs",
            "sgprs",
        ],
        "copies": ["correlation", "source", "destination", "gpu", "stream"],
        "allocations": ["correlation", "bytes", "address"],
    }
    only_in_json = {
        "hip_calls": ["parent"],
        "kernels": ["lds"],
        "copies": ["bytes", "thread"],
        "allocations": ["thread"],
    }
    for kind, columns in in_both.items():
        one, other = getattr(ours, kind), getattr(database, kind)
        assert len(one) and np.array_equal(one.start, other.start) and np.array_equal(one.end, other.end)
        if (name, format, kind) != ("renamed", "csv", "kernels"):
            assert one.count_by("name") == other.count_by("name")
        for column in columns + only_in_json[kind] * (format == "json"):
            assert one.column(column).tolist() == other.column(column).tolist(), (kind, column)
    assert ours.agents == database.agents
    assert ours.kernels.grid.tolist() == database.kernels.grid.tolist()
    markers = ours.spans[ours.spans.having("category", "MARKER_CORE_RANGE_API".__eq__)]
    assert markers.count_by("name") == {"whole": 1, "first": 1, 'second, "quoted"': 1, "halfway": 2}


def test_the_json_has_the_databases_arguments(formats):
    recordings = by_format(formats / "mixed")
    arguments = recordings["json"].hip_calls.arguments()
    assert {"deviceId": "1"} in arguments
    assert arguments == recordings["rocpd"].hip_calls.arguments()


@pytest.mark.parametrize("format", LISTED)
def test_one_format_alone_is_checked_against_its_calls_and_the_ledger(only, format):
    passed = {check_id for check_id, _ in findings(validate("integrity", only("transferbench", format)), "pass")}
    assert {"work-has-call", "work-in-order", "launches-have-kernels"} <= passed
    assert {"calls-match-ledger", "kernels-match-ledger", "copies-match-ledger"} <= passed
    assert_healthy(only("sdma", format))
    assert_healthy(only("mixed", format))
    assert_healthy(only("renamed", format))


@pytest.mark.parametrize("format", LISTED)
def test_a_lost_kernel_fails_without_another_format(only, format):
    folder = only("transferbench", format)
    assert not failed_ids(folder)
    if format == "csv":
        edit_text(next(folder.rglob("*kernel_trace.csv")), r'"KERNEL_DISPATCH"(?!.*__amd_rocclr).*\n', "")
    else:
        edit_records(folder, "kernel_dispatch", lambda records: records.pop(0))
    assert {"launches-have-kernels", "kernels-match-ledger"} <= failed_ids(folder)


def test_the_csv_alone_shows_kernels_that_overlap_on_a_stream(emulated, tmp_path):
    for path in (emulated / "rocprofv3-early-starts").glob("*.csv"):
        shutil.copy(path, tmp_path)
    assert failed_ids(tmp_path) == {"work-in-order"}


def test_a_wrong_field_is_found_by_the_database(only):
    folder = only("mixed", "rocpd", "csv", "json")
    edit_text(folder / "out_memory_allocation_trace.csv", ",4194304,", ",4194305,")
    edit_text(folder / "out_kernel_trace.csv", r"spill\(", "spell(")
    edit_records(folder, "memory_copy", lambda records: records[0].update(bytes=1))
    assert {"regions-agree", "kernels-agree", "copies-agree"} <= failed_ids(folder)


def test_a_lost_file_of_the_set_is_found_by_the_database(only):
    folder = only("mixed", "rocpd", "csv")
    (folder / "out_memory_copy_trace.csv").unlink()
    assert "copies-agree" in failed_ids(folder)


@pytest.mark.parametrize(
    ("damage", "reason", "cause"),
    [
        (lambda text: "", "truncated", "is empty"),
        (lambda text: text[:-3], "truncated", "is cut off: line 8"),
        (lambda text: text[:300].ljust(len(text), "\0"), "truncated", "is cut off"),
        (lambda text: text[: text.index("\n") + 1], "truncated", "ends after its header"),
        (lambda text: text.replace("Grid_Size_Y", "Grid"), "corrupt", "has no column Grid_Size_Y"),
        (lambda text: text.replace(",176,4,", ",176,"), "corrupt", "21 fields in line 5, and 22 in its header"),
        (lambda text: text.replace(",176,4,", ",,4,"), "corrupt", "'' as Scratch_Size in line 5"),
        (lambda text: text.replace(",1,1\n", ",1,1", 1), "corrupt", "fields in line 2"),
        (lambda text: re.sub(r"\(int\*, int\).*", "", text), "corrupt", "fields in line"),
        (lambda text: text.replace("Agent 2", "Agent 7"), "orphan", "'Agent 7', which agent_info.csv does not list"),
    ],
)
def test_a_damaged_csv_fails_with_its_cause(only, damage, reason, cause):
    path = only("mixed", "csv") / "out_kernel_trace.csv"
    path.write_text(damage(path.read_text()))
    result = validate("integrity", path.parent)
    assert {found for _, found in findings(result, "fail")} == {reason}
    assert "out_kernel_trace.csv" in said(result) and cause in said(result)


def test_statistics_show_a_cut_between_rows(only):
    folder = only("renamed", "csv")
    edit_text(folder / "out_marker_api_trace.csv", r'.*"whole".*\n', "")
    assert "Expected 5 rows in out_marker_api_trace.csv" in said(validate("integrity", folder))


@pytest.mark.parametrize(
    ("damage", "reason", "cause"),
    [
        (lambda text: "", "truncated", "an empty file"),
        (lambda text: text[:10], "truncated", "cut off at byte 10"),
        (lambda text: text[:-1], "truncated", "cut off at byte"),
        (lambda text: text[:9000].ljust(len(text), "\0"), "truncated", "cut off at byte 9,000"),
        (lambda text: text.replace('"bytes":', '"bytes"', 1), "corrupt", "malformed"),
        (
            lambda text: text.replace(',"bytes":', ',"size":', 1),
            "corrupt",
            "memory_copy: Object missing required field",
        ),
        (lambda text: text.replace('"kernel_id":16,"dis', '"kernel_id":99,"dis'), "orphan", "refers to kernel 99"),
    ],
)
def test_a_damaged_json_fails_with_its_cause(only, damage, reason, cause):
    path = only("mixed", "json") / "out_results.json"
    path.write_text(damage(path.read_text()))
    result = validate("integrity", path.parent)
    assert {found for _, found in findings(result, "fail")} == {reason}
    assert cause in said(result)


def test_what_the_writer_leaves_unescaped_is_read(only):
    folder = only("mixed", "csv", "json")
    message = b'caf\xe9 {"a": "", "b": 1,\n"c": 2}'
    for name, spelt in (
        ("marker_api_trace.csv", message),
        ("results.json", message.replace(b'"', b'\\"').replace(b"\n", b"\\n")),
    ):
        path = folder / f"out_{name}"
        path.write_bytes(path.read_bytes().replace(b'"whole"', b'"' + spelt + b'"').replace(b'"hash":0', b'"hash":NaN'))
    for recording in by_format(folder).values():
        assert recording.spans.count_by("name")[message.decode(errors="replace")] == 1


def test_a_csv_that_a_spreadsheet_saved(only):
    folder = only("mixed", "rocpd", "csv")
    path = folder / "out_kernel_trace.csv"
    resave(path)
    assert_healthy(folder)
    resave(path, lambda cell: f"{int(cell):.5E}" if cell.isdecimal() and len(cell) > 11 else cell.strip("\ufeff"))
    assert "as Start_Timestamp in line 2. Expected a whole number; a spreadsheet" in said(validate("integrity", folder))
    resave(path, delimiter=";")
    assert "Expected a header with commas" in said(validate("integrity", folder))


def test_other_programs_files_are_left_alone(only):
    folder = only("mixed", "rocpd")
    (folder / "test_results.json").write_text(json.dumps({"passed": 3}))
    (folder / "rocpd-output-data").mkdir()
    (converted := folder / "rocpd-output-data/out_kernel_trace.csv").write_text(
        '"Guid","Kind"\n"1","KERNEL_DISPATCH"\n'
    )
    assert open_run(folder).formats == {"rocpd"}
    with pytest.raises(UsageError, match="`rocpd convert` made from a database"):
        open_run(converted)


def test_each_process_has_its_own_set(formats, tmp_path):
    for name, prefix in (("mixed", "24156"), ("renamed", "24200")):
        for path in (formats / name).iterdir():
            shutil.copy(path, tmp_path / path.name.replace("out", prefix, 1))
    assert [[one.number for one in process] for process in open_run(tmp_path).processes] == [[24156] * 4, [24200] * 4]
    assert_healthy(tmp_path)
    for path in tmp_path.glob("24200*.csv"):
        path.unlink()
    assert "CSV files from each of 2 processes, but 1 wrote only" in said(validate("integrity", tmp_path))


def test_a_users_rule_reads_these_formats_if_it_names_them_or_there_is_no_other(only, formats, tmp_path):
    def checked(folder, **format):
        rules = rule_file(tmp_path, {"span": {"kind": "kernel"}, "count": 8, **format})
        return {one.artifact for one in validate(rules, folder).checks if one.status == "fail"}

    assert checked(formats / "mixed") == {"out_results.pftrace", "out_results.db"}
    assert checked(formats / "mixed", format="csv") == {"out_*.csv"}
    assert checked(only("mixed", "json")) == {"out_results.json"}


@pytest.mark.slow
@pytest.mark.parametrize("format", LISTED)
def test_inspect_and_compare(only, formats, format):
    folder = only("mixed", format)
    assert re.search(r"KERNEL_DISPATCH +7 ", run("rocprof-harness", "inspect", folder).stdout)
    assert run("rocprof-harness", "compare", folder, folder).returncode == 0
    done = run("rocprof-harness", "compare", folder, only("sdma", format))
    assert done.returncode == 1 and "spill" in done.stdout


@needs_shared
def test_an_older_layout_from_real_hardware():
    folder = DATA / "real/rocprofv3-gfx1035"
    recording = by_format(folder)["csv"]
    counts = len(recording.hip_calls), len(recording.kernels), len(recording.copies), len(recording.allocations)
    assert (counts, len(recording.spans)) == ((48, 1, 3, 18), 733)
    assert (recording.kernels.grid.tolist(), recording.kernels.gpu.tolist()) == ([[1032, 520, 1]], [0])
    assert validate("integrity", folder)


def test_the_layouts_of_rocm_6_2(tmp_path):
    """It names no thread or stream for a kernel, and no size for scratch memory."""
    sizes = ",".join(f'"{name}_Size_{axis}"' for name in ("Workgroup", "Grid") for axis in "XYZ")
    (tmp_path / "kernel_trace.csv").write_text(
        '"Kind","Agent_Id","Queue_Id","Kernel_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp",'
        f'"Private_Segment_Size","Group_Segment_Size",{sizes}\n'
        '"KERNEL_DISPATCH",2,1,16,"add(int*, int)",5,2000,2900,48,256,64,1,1,640,2,1\n'
    )
    (tmp_path / "scratch_memory_trace.csv").write_text(
        '"Kind","Operation","Agent_Id","Queue_Id","Thread_Id","Alloc_flags","Start_Timestamp","End_Timestamp"\n'
        '"SCRATCH_MEMORY","SCRATCH_MEMORY_ALLOC",2,1,77,0,1000,1500\n'
    )
    recording = by_format(tmp_path)["csv"]
    columns = {name: int(recording.kernels.column(name)[0]) for name in ("agent", "lds", "scratch", "thread")}
    assert columns == {"agent": 2, "lds": 256, "scratch": 48, "thread": -1}
    assert recording.allocations.count_by("name") == {"SCRATCH_MEMORY_ALLOC": 1}
    assert_healthy(tmp_path)


@pytest.mark.parametrize(
    ("result", "has_kernel", "invariants"),
    [(98, False, set()), (0, False, {"launch-has-kernel"}), (98, True, {"failed-launch-has-no-kernel"})],
)
def test_a_launch_has_a_kernel_only_if_it_succeeded(only, result, has_kernel, invariants):
    folder, ids = only("mixed", "json"), []

    def last_kernel(kernels):
        kernels.sort(key=lambda kernel: kernel["start_timestamp"])
        ids.append((kernels[-1] if has_kernel else kernels.pop())["correlation_id"]["internal"])

    def its_launch(calls):
        [launch] = (call for call in calls if call["correlation_id"]["internal"] in ids)
        launch["retval"]["uint64_t_retval"] = result

    edit_records(folder, "kernel_dispatch", last_kernel)
    edit_records(folder, "hip_api", its_launch)
    assert {one.invariant for one in validate("integrity", folder).checks if one.status != "pass"} == invariants


def test_a_users_own_table_is_not_a_trace(only):
    folder = only("sdma", "csv")
    (folder / "my_slow_kernel_trace.csv").write_text("kernel,milliseconds\naxpy,3.5\n")
    assert validate("integrity", folder)
