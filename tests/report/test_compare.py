import pytest
from support import DATA, TRACES, needs_shared, recorded_copy, run

from harness import open_run, ruleset
from harness.baseline.compare import compare
from harness.report.outputs import as_json

LEGACY, CACHED, SILENT = (TRACES / f"gpu-connect-{name}" for name in ("legacy", "cached", "one-gpu-silent"))
DATABASE = LEGACY / "rocpd.db"


def compared(old, new, *rules):
    """Whether it objects, and what it prints."""
    comparison = compare(open_run(old), open_run(new), ruleset.load(rules))
    return bool(comparison.failure_reasons), " ".join("\n".join(comparison.report().lines()).split())


def test_a_run_equals_itself():
    done = run("rocprof-harness", "compare", LEGACY, LEGACY)
    assert done.returncode == 0 and done.stdout.endswith("PASS: no difference\n")


@needs_shared
def test_a_cpu_only_run_has_lost_the_xgmi_metrics():
    done = run("rocprof-harness", "compare", LEGACY, DATA / "recorded/clean-legacy")
    lost = done.stdout.partition("\nLost\n")[2]
    assert done.returncode == 1 and all(
        name in lost for name in ("xgmi.read", "xgmi.write", "rocm_hip_api", "0, 1, 2, 3")
    )


@pytest.mark.parametrize("new", [CACHED, CACHED / "perfetto-trace.proto", CACHED / "rocpd.db"])
@pytest.mark.parametrize("old", [LEGACY, DATABASE])
def test_renamed_tracks_and_the_other_format_lose_nothing(old, new):
    objects, text = compared(old, new)
    assert not objects and "Appeared" not in text


@pytest.mark.parametrize(
    ("script", "counter", "gpu", "said"),
    [
        ("delete from {pmc_event} where {of}", "device_xgmi_read%", "%", "metric xgmi.read FAIL: 1 item lost"),
        ("delete from {pmc_event} where {of}", "device_temp", 2, "metric gpu.temperature on GPU 2 FAIL"),
        ("delete from {pmc_event} where {of}", "device_xgmi_write%5", 1, "xgmi.write on GPU 1 (link 5) FAIL"),
        ("update {pmc_event} set value = 65535 where {of}", "device_power", "%", "metric gpu.power FAIL"),
        (
            "update {pmc_event} set value = 0 where {of}",
            "device_power",
            0,
            "gpu.power on GPU 0 (all readings are 0 in NEW)",
        ),
        (
            "delete from {arg}; delete from {region} where end - start < 5e8",
            "%",
            "%",
            "category rocm_hip_api 180 spans",
        ),
    ],
)
def test_what_is_lost_one_way_appears_the_other(edited, script, counter, gpu, said):
    new = edited(script, counter, gpu)
    objects, text = compared(DATABASE, new)
    assert objects and said in text.partition("Lost")[2]
    objects, text = compared(new, DATABASE)
    assert not objects and "Appeared" in text


@pytest.mark.parametrize(
    ("script", "counter", "said"),
    [
        ("update {info_pmc} set units = 'mW' where name = 'device_power'", "%", 'gpu.power unit "W" to "mW"'),
        ("update {pmc_event} set value = value * 10 where {of}", "device_xgmi_link_speed", "peak 32 to 320 Gb/s"),
        ("update {pmc_event} set value = 160 where {of}", "device_pcie_link_speed", "peak 32 to 16 GT/s on GPU 0, 1"),
        ("update {pmc_event} set value = 8 where {of}", "device_pcie_link_width", "peak 16 to 8 lanes"),
        ("update {pmc_event} set value = 5e9 where {of}", "device_xgmi_read%", "no longer grows on GPU 0, 1, 2, 3"),
        (
            "delete from {pmc_event} where id in (select id from (select id, row_number() over (partition by pmc_id)"
            " as poll from rocpd_pmc_event where {of}) where poll % 5 != 1)",
            "device_temp",
            "gpu.temperature rate 49 Hz to 10 Hz",
        ),
        ("update {pmc_event} set value = 65535 where {of} and id < 30", "device_temp", "or NaN samples on GPU 0"),
        ("update {string} set string = 'hipFree' where string = 'hipSetDevice'", "%", "hipSetDevice count 60 to 0"),
        ("update {string} set string = 'hip_api' where string = 'rocm_hip_api'", "%", "PASS: no difference"),
    ],
)
def test_changes_are_told_and_are_no_loss(edited, script, counter, said):
    objects, text = compared(DATABASE, edited(script, counter))
    assert not objects and said in text


def test_a_loss_in_one_file_is_not_made_up_for_by_the_other(edited):
    objects, text = compared(LEGACY, edited("delete from {pmc_event} where {of}", "device_temp").parent)
    assert objects and "Lost metric gpu.temperature (in the database)" in text


def test_a_folder_that_lacks_a_format_has_lost_it(tmp_path):
    ((folder := recorded_copy(tmp_path)) / "rocpd.db").unlink()
    assert compared(LEGACY, folder)[1].endswith("Lost file rocpd database FAIL: 1 item lost")


@pytest.mark.parametrize(("name", "kept"), [("perfetto-trace.proto", -1000), ("rocpd.db", 0)])
def test_a_damaged_side_never_passes(tmp_path, name, kept):
    (path := (folder := recorded_copy(tmp_path)) / name).write_bytes((LEGACY / name).read_bytes()[:kept])
    for old, new, side in ((LEGACY, folder, "NEW"), (folder, LEGACY, "OLD"), (path, path, "OLD")):
        objects, text = compared(old, new)
        assert objects and f"Damaged {side} {name} [truncated]" in text


def test_two_empty_folders_are_not_alike(tmp_path):
    objects, text = compared(tmp_path, tmp_path)
    assert objects and "no Perfetto trace and no rocpd database" in text


def test_verdicts_from_rules():
    objects, text = compared(LEGACY, SILENT, "gpu-connect")
    assert objects and "xgmi-read-grows pass to fail GPU 2" in text and text.endswith("2 checks newly failing")
    objects, text = compared(SILENT, LEGACY, "gpu-connect")
    assert not objects and "xgmi-read-grows fail to pass" in text


def test_verdicts_from_stored_results(tmp_path, healthy, silent):
    old, new = recorded_copy(tmp_path), recorded_copy(tmp_path, SILENT.name)
    (old / "result.json").write_text(as_json(healthy))
    assert "verdicts are not compared" in compared(old, new)[1]
    (new / "result.json").write_text(as_json(silent))
    assert "xgmi-write-grows pass to fail" in compared(old, new)[1]
    for broken in (as_json(silent)[:100], "[]", "{}"):
        (new / "result.json").write_text(broken)
        objects, text = compared(old, new)
        assert objects and "Damaged NEW result.json [corrupt]" in text


def test_a_path_that_is_not_there_is_a_wrong_call(tmp_path):
    done = run("rocprof-harness", "compare", LEGACY, tmp_path / "absent")
    assert done.returncode == 2 and "absent: no such file" in done.stderr
