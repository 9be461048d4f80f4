"""One change at a time to a database of the real profiler: 4 GPUs, 46 polls at 50 Hz, links 1 to 7 in use."""

import pytest
from support import edit_database, findings, recorded_copy, rule_file, said

from harness import validate

START = 4382665374989
MS = 1_000_000


def of(name, gpu="type_index"):
    return (
        "pmc_id IN (SELECT p.id FROM {info_pmc} p JOIN {info_agent} a ON a.id = p.agent_id"
        f" WHERE p.name GLOB 'device_{name}' AND a.type_index = {gpu})"
    )


def between(first_ms, last_ms):
    first, last = START + first_ms * MS, START + last_ms * MS
    return f"event_id IN (SELECT event_id FROM {{sample}} WHERE timestamp BETWEEN {first} AND {last})"


def setting(value, where):
    return f"UPDATE {{pmc_event}} SET value = {value} WHERE {where};"


def dropping(where):
    """Values and their samples were written in step, so they share their ids."""
    return (
        f"CREATE TEMP TABLE gone AS SELECT id FROM {{pmc_event}} WHERE {where};"
        "DELETE FROM {pmc_event} WHERE id IN gone; DELETE FROM {sample} WHERE id IN gone; DROP TABLE gone;"
    )


ONCE = between(400, 419)
READ_3 = of("xgmi_read_data_1", 3)
IDLE_3 = setting(0, of("busy_gfx", 3)) + setting(7e8, of("xgmi_*_data_*", 3))
NEVER_CHOOSE_3 = "UPDATE {arg} SET value = '0' WHERE name = 'deviceId' AND value = '3';"
NO_XGMI = dropping(of("xgmi_*_data_*"))


@pytest.fixture
def check(tmp_path):
    def edited(script, rules="gpu-connect", **options):
        return validate(rules, edit_database(recorded_copy(tmp_path) / "rocpd.db", script), **options)

    return edited


FAULTS = {
    "flat": (setting(7e8, of("xgmi_write_data_*", 1)), "xgmi-write-grows", "flat", 1),
    "16-bit all ones": (setting(65535, of("xgmi_read_data_*", 3)), "xgmi-read-grows", "sentinel", 3),
    "16-bit spike": (setting(65535, f"{READ_3} AND {ONCE}"), "xgmi-read-present", "sentinel", 3),
    "32-bit all ones": (setting(2**32 - 1, READ_3), "xgmi-read-present", "sentinel", 3),
    "32-bit to the end": (setting(2**32 - 1, f"{READ_3} AND {between(500, 999)}"), "xgmi-read-present", "sentinel", 3),
    "64-bit all ones": (setting(float(2**64 - 1), READ_3), "xgmi-read-present", "sentinel", 3),
    "64-bit scaled": (setting(2**64 / 1024, READ_3), "xgmi-read-present", "sentinel", 3),
    "NULL": (setting("NULL", f"{of('xgmi_write_data_2', 0)} AND {ONCE}"), "xgmi-write-present", "sentinel", 0),
    "text": (setting("'N/A'", of("temp", 0)), "temperature", "out-of-range", 0),
    "negative": (setting("value - 1e12", READ_3), "xgmi-possible", "out-of-range", 3),
    "in bytes": (setting("value * 1024", READ_3), "xgmi-possible", "out-of-range", 3),
    "reset": (setting("value - 6e8", f"{READ_3} AND {between(500, 999)}"), "xgmi-never-decreases", "decreasing", 3),
    "one direction": (dropping(of("xgmi_write_data_5", 2)), "xgmi-same-links", "missing", 2),
    "unsampled GPU": (dropping(of("*", 2)), "xgmi-read-present", "missing", 2),
    "one sample": (dropping(f"NOT {ONCE} AND {of('*', 2)}"), "xgmi-read-present", "no-samples", 2),
    "stops": (dropping(f"{between(500, 999)} AND {of('*', 1)}"), "sampling-steady", "gap", 1),
    "starts late": (dropping(between(0, 400)), "sampling-steady", "gap", 0),
    "pauses": (dropping(between(300, 600)), "sampling-steady", "gap", 0),
    "slow": (dropping("(id - 1) / 108 % 6 > 0"), "sampling-steady", "gap", 0),
    "busy": (setting(101, f"{of('busy_gfx', 1)} AND {ONCE}"), "busy-in-range", "out-of-range", 1),
    "hot": (setting(45000, of("temp", 1)), "temperature", "out-of-range", 1),
    "power once": (setting(65535, f"{of('power', 1)} AND {ONCE}"), "power", "sentinel", 1),
    "no PCIe beside XGMI": (dropping(of("pcie_*", 1)), "pcie-width", "missing", 1),
    "infinite": (setting("9e999", of("power", 1)), "power", "out-of-range", 1),
    "sensor dies": (setting(0, f"{of('temp', 1)} AND {between(500, 999)}"), "temperature", "out-of-range", 1),
    "32-bit scaled": (setting((2**32 - 1) * 1024, READ_3), "xgmi-read-present", "sentinel", 3),
    "many pauses": (dropping("(id - 1) / 108 % 12 BETWEEN 3 AND 8"), "sampling-steady", "gap", 0),
    "XGMI width": (setting(1000, of("xgmi_link_width", 1)), "xgmi-width", "out-of-range", 1),
    "XGMI link down": (setting(0, f"{of('xgmi_link_speed', 1)} AND {ONCE}"), "xgmi-speed", "out-of-range", 1),
    "PCIe width": (setting(64, of("pcie_link_width", 1)), "pcie-width", "out-of-range", 1),
    "PCIe speed": (setting(-5, of("pcie_link_speed", 1)), "pcie-speed", "out-of-range", 1),
    "PCIe bandwidth": (setting(-5, of("pcie_bandwidth_inst", 1)), "pcie-bandwidth", "out-of-range", 1),
    "PCIe total": (setting(5, f"{of('pcie_bandwidth_acc', 1)} AND {ONCE}"), "pcie-total", "decreasing", 1),
    "idle GPU, impossible": (IDLE_3 + NEVER_CHOOSE_3 + setting(500, of("temp", 3)), "temperature", "out-of-range", 3),
    "chosen and idle": (IDLE_3, "xgmi-read-grows", "flat", 3),
    "no HIP calls": ("DELETE FROM {region} WHERE id <= 180", "hip-calls", "missing", None),
    "instant calls": ("UPDATE {region} SET `end` = start WHERE id = 5", "hip-calls", "out-of-range", None),
    "backwards": ("UPDATE {region} SET `end` = start - 1 WHERE id = 5", "ends-after-starts", "negative-duration", None),
    "nameless": ("UPDATE {string} SET string = '' WHERE string = 'hipSetDevice'", "no-orphans", "missing", None),
    "untimed": ("DELETE FROM {sample}", "no-orphans", "orphan", None),
    "far off": (
        "UPDATE {sample} SET timestamp = timestamp + 6e10 WHERE id = 4968",
        "times-in-run",
        "out-of-range",
        None,
    ),
    "samples twice": (
        "INSERT INTO {sample} (track_id, timestamp, event_id) SELECT track_id, timestamp, event_id FROM {sample}",
        "no-duplicates",
        "duplicate",
        None,
    ),
    "no table": ("DROP TABLE {memory_copy}", "sound", "missing", None),
    "no GPU agents": ("UPDATE {info_agent} SET type = 'CPU'", "validation-rules:rocpd_info_agent*", "missing", None),
    "no arguments": ("DELETE FROM {arg}", "validation-rules:rocpd_arg*", "missing", None),
    "unit label": ("UPDATE {info_pmc} SET units = 'bytes'", "amd-smi-rules:rocpd_info_pmc*", "out-of-range", None),
    "MI300 without XGMI": (NO_XGMI, "xgmi-read-present", "missing", 0),
    "one GPU": (
        dropping(of("*", "type_index AND type_index > 0")) + "UPDATE {arg} SET value = 0",
        "two-gpus",
        "flat",
        None,
    ),
}


@pytest.mark.parametrize(("script", "id", "reason", "gpu"), FAULTS.values(), ids=FAULTS)
def test_fault(check, script, id, reason, gpu):
    result = check(script)
    assert (id, reason, gpu) in {(c.id, c.reason, c.gpu) for c in result.checks if c.status == "fail"}, said(result)


ONE_WAY = {("xgmi-matches-ledger", "flat")}
HEALTHY = {
    "unused link": (setting(7e8, READ_3), ONE_WAY),
    "fresh boot": (setting(f"value - (SELECT min(value) FROM {{pmc_event}} WHERE {READ_3}) + 65535", READ_3), set()),
    "link at rest on 65535": (setting(65535, READ_3), ONE_WAY),
    "four polls missed": (dropping(between(400, 480)), set()),
    "half the rate": (dropping("(id - 1) / 108 % 2"), {("poll-rate", "out-of-range")}),
    "no power": (setting(65535, of("power", 1)), {("power", "sentinel"), ("no-sentinels", "sentinel")}),
    "scaled sentinel": (setting(65.535, of("temp", 1)), {("temperature", "sentinel"), ("no-sentinels", "sentinel")}),
    "no PCIe width": (setting(0, of("pcie_link_width")), {("pcie-width", "sentinel")}),
    "idle GPU": (IDLE_3 + NEVER_CHOOSE_3, {("two-gpus", "idle")}),
    "power left out": (dropping(of("power")), {("power", "missing")}),
    "later version leaves PCIe out": (
        dropping(of("pcie_*")) + "UPDATE {info_pmc} SET name = replace(name, 'data_', 'data_link')",
        {(f"pcie-{name}", "missing") for name in ("width", "speed", "bandwidth", "total")},
    ),
    "idle GPU, watched and dozing": (
        IDLE_3
        + NEVER_CHOOSE_3
        + setting(1, f"{of('busy_gfx', 3)} AND {ONCE}")
        + setting(0, f"{of('pcie_link_width', 3)} AND {ONCE}"),
        {("two-gpus", "idle")},
    ),
    "a mask hid GPU 0": (
        setting(0, of("busy_gfx", 0)) + setting(7e8, of("xgmi_*_data_*", 0)) + NEVER_CHOOSE_3,
        {("two-gpus", "unmapped")},
    ),
    "all freeze": (
        setting("7e8 + pmc_id + 1e4 * min(event_id, 90)", of("xgmi_read_data_*")),
        {("xgmi-keeps-growing", "flat"), *ONE_WAY},
    ),
    "stops growing": (
        setting("7e8 + pmc_id + 1e4 * min(event_id, 90)", of("xgmi_read_data_*", 3)),
        {("xgmi-keeps-growing", "flat"), *ONE_WAY},
    ),
    "write repeats read": (
        "UPDATE {pmc_event} AS e SET value = 7e8 + event_id WHERE " + of("xgmi_*_data_1", 3),
        {("no-duplicates", "duplicate")},
    ),
}


@pytest.mark.parametrize(("script", "warnings"), HEALTHY.values(), ids=HEALTHY)
def test_no_false_alarm(check, script, warnings):
    result = check(script)
    assert result.verdict == "pass", said(result)
    assert findings(result, "warn") == warnings


def test_gpus_flag_names_those_that_took_part(check):
    assert check(IDLE_3, gpus=[0, 1, 2]).verdict == "pass"


def test_a_gpu_that_was_named_and_never_sampled_fails(check):
    assert "GPU 7: Expected samples of each GPU that was used" in said(check("", gpus=[0, 7]))


@pytest.mark.parametrize(("no_skip", "verdict"), [(False, "pass"), (True, "fail")])
def test_xgmi_skips_on_an_architecture_without_counters(check, no_skip, verdict):
    result = check(NO_XGMI + "UPDATE {info_agent} SET name = 'gfx90a'", no_skip=no_skip)
    assert result.verdict == verdict
    assert ("xgmi-read-grows", "unsupported") in findings(result, "fail" if no_skip else "skip")
    assert ("pcie-width", None) in findings(result, "pass")


def test_readings_are_judged_whatever_the_architecture(check):
    result = check(setting(7e8, of("xgmi_read_data_*")) + "UPDATE {info_agent} SET name = 'gfx90a'")
    assert ("xgmi-read-grows", "flat") in findings(result, "fail")


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"metric": "gpu.busy", "expect": "reaches", "min": 100}, None),
        ({"metric": "gpu.busy", "expect": "reaches", "min": 101}, "out-of-range"),
        ({"metric": "gpu.mm_busy", "expect": "reaches", "min": 1}, "flat"),
        ({"metric": "gpu.power", "expect": "rises", "min": 200}, None),
        ({"metric": "gpu.power", "expect": "rises", "min": 300}, "flat"),
        ({"metric": "xgmi.read", "expect": "grows", "each": "link"}, None),
        ({"metric": "xgmi.read", "expect": "grows", "each": "link", "min": 2 * 15_728_640}, "flat"),
        ({"metric": "xgmi.read", "expect": "grows", "min": 7 * 15_728_640}, None),
        ({"metric": "xgmi.read", "expect": "grows", "min": 8 * 15_728_640}, "flat"),
        ({"metric": "xgmi.read", "expect": "present", "min_samples": 47}, "no-samples"),
        ({"metric": "xgmi.raed", "expect": "present"}, "missing"),
        ({"metric": "xgmi.raed", "expect": "present", "optional": True}, "missing"),
        ({"metric": "cpu.*", "expect": "present"}, "missing"),
        ({"metric": ["gpu.busy", "cpu.*"], "expect": "present"}, "missing"),
        ({"metric": ["gpu.busy", "gpu.bsuy"], "expect": "sampled"}, "missing"),
    ],
)
def test_expectations(check, tmp_path, rule, reason):
    result = check("", rule_file(tmp_path, rule))
    assert findings(result, "fail") == ({("c0", reason)} if reason else set())


@pytest.mark.parametrize(("flat", "verdict"), [("type_index AND type_index > 0", "pass"), ("type_index", "fail")])
def test_any_gpu_will_do(check, tmp_path, flat, verdict):
    rules = rule_file(tmp_path, {"metric": "xgmi.read", "expect": "grows", "each": "any"})
    assert check(setting(7e8, of("xgmi_read_data_*", flat)), rules).verdict == verdict
