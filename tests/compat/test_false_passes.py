"""Bad input that upstream's validators accept, and good input that they refuse.

P is Perfetto counters, S slices, D the gpu-connect database rules and R the rule engine.
"""

import json

import pytest
from compat.samples import (
    ALL_ONES,
    CACHED_NAME,
    START,
    Slice,
    growing,
    query,
    validate_rocpd,
    validate_trace,
    write_database,
    write_rules,
    write_trace,
    xgmi_tracks,
)
from support import DATA, needs_shared

import harness

XGMI = ("--counter-names", "XGMI Read Data", "XGMI Write Data")
COPY = Slice("hipMemcpyAsync", 10, 20, "rocm_hip_api")
UPSTREAM = DATA / "upstream-rules"
UPSTREAM_GPU_CONNECT = (UPSTREAM / "gpu-connect/validation-rules.json", UPSTREAM / "gpu-connect/amd-smi-rules.json")


@pytest.fixture
def trace(tmp_path):
    return lambda *slices, **more: write_trace(tmp_path / "perfetto-trace.proto", slices, **more)


def test_a_healthy_trace_passes(trace):
    assert validate_trace(trace(counters=xgmi_tracks()), *XGMI).code == 0


@pytest.mark.parametrize(
    ("counters", "said"),
    [
        pytest.param(xgmi_tracks(lambda *_: 0), "stayed flat", id="all-zero"),
        pytest.param(xgmi_tracks(lambda *_: 1_000_000), "stayed flat", id="P1"),
        pytest.param(xgmi_tracks(lambda gpu, *at: 0 if gpu else growing(gpu, *at)), "Fail: GPU 1", id="P2"),
        pytest.param(
            {f"GPU [0] XGMI {way} Data [00] (S)": [1] for way in ("Read", "Write")}, "at least 2 samples", id="P3"
        ),
        pytest.param(xgmi_tracks(lambda *_: ALL_ONES), "not supported", id="P4"),
        pytest.param(xgmi_tracks(lambda gpu, link, poll: growing(gpu, link, -poll)), "fell from", id="P5"),
    ],
)
def test_accumulators_that_show_no_traffic_fail(trace, counters, said):
    outcome = validate_trace(trace(counters=counters), *XGMI)
    assert outcome.code == 1
    assert said in outcome.text


def test_p6_a_gauge_that_is_not_supported_fails(trace):
    outcome = validate_trace(trace(counters={"GPU Current Power [0] (S)": [65535] * 9}), "--counter-names", "Power")
    assert outcome.code == 1
    assert '65,535, which means "not supported"' in outcome.text


@needs_shared
def test_p6_on_the_real_w7800_trace():
    real = DATA / "real/w7800-transpose/perfetto-trace-3638851.proto"
    assert validate_trace(real, "--counter-names", "Temperature").code == 0
    outcome = validate_trace(real, "--counter-names", "Current Power")
    assert outcome.code == 1
    assert "not supported" in outcome.text


def test_p7_a_cut_trace_fails_with_the_offset(trace):
    whole = trace(counters=xgmi_tracks()).read_bytes()
    offset = len(trace(counters=dict(list(xgmi_tracks().items())[:27])).read_bytes())
    (path := trace()).write_bytes(whole[: offset + 5])
    outcome = validate_trace(path, *XGMI)
    assert outcome.code == 1
    assert f"Fail: the trace is cut off 5 bytes into the packet at byte {offset:,}" in outcome.text


@pytest.mark.parametrize("name", ["", " ", "%"])
def test_p8_a_counter_name_that_matches_anything_is_a_usage_error(trace, name):
    assert validate_trace(trace(counters={"CPU Frequency [0] (S)": [9]}), "--counter-names", name).code == 2


def test_p9_an_underscore_is_no_wildcard_and_the_near_tracks_are_named(trace):
    outcome = validate_trace(trace(counters=xgmi_tracks()), "--counter-names", "xgmi_read_data")
    assert outcome.code == 1
    assert "use % to match GPU [0] XGMI Read Data [00] (S)" in outcome.text


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        pytest.param("-l hipMemcpyAsync -c 1 -d 0", 0, "validated", id="control"),
        pytest.param("-l hipMemcpyAsync -c 2 -d 0", 1, "2 times", id="wrong-count"),
        pytest.param("-l hipMemcpyAsync missing -c 1 5 -d 0 0", 1, 'to be "missing"', id="S1"),
        pytest.param("-l hipMemcpy -c 1 -d 0", 1, "-s in place of -l", id="S2"),
        pytest.param("-l hipMemcpy", 1, 'did you mean "hipMemcpyAsync"', id="S2-unordered"),
        pytest.param("--key-names absent", 2, "--key-counts", id="S3"),
        pytest.param("-m rocm_hip_apu", 1, "categories are rocm_hip_api", id="S5-category"),
        pytest.param("-c 5", 2, "need labels", id="S6"),
    ],
)
def test_slices(trace, flags, code, said):
    outcome = validate_trace(trace(COPY), *flags.split())
    assert outcome.code == code
    assert said in outcome.text


@pytest.mark.parametrize("flags", ["-c 1 -d 0", "-c 1", ""])
def test_s4_an_expected_slice_that_never_ends_fails(trace, flags):
    outcome = validate_trace(trace(COPY._replace(end=None)), "-l", COPY.name, *flags.split())
    assert outcome.code == 1
    assert 'Fail: Expected each span to end, but "hipMemcpyAsync" at 0.000000 s begins and never ends' in outcome.text


def test_s5_an_empty_file_fails(trace):
    outcome = validate_trace(trace())
    assert outcome.code == 1
    assert "the file is empty" in outcome.text


def test_the_cached_names_of_1_4_are_found(trace):
    assert validate_trace(trace(counters=xgmi_tracks(name=CACHED_NAME)), *XGMI).code == 0


def test_a_counter_name_may_hold_a_quote(trace):
    path = trace(counters={"Bob's queue": [3]})
    assert validate_trace(path, "--counter-names", "Bob's").code == 0
    assert "is not found in the traces" in validate_trace(path, "--counter-names", "x' OR ''='").text


def test_the_empty_category_is_no_filter(trace):
    assert validate_trace(trace(COPY), "-m", "", "-l", COPY.name, "-c", 1, "-d", 0).code == 0


def test_an_ordering_on_null_is_a_failed_check(ask):
    outcome = ask(query("SELECT NULL", comparison="greater_than"), query("SELECT 0"))
    assert outcome.code == 65
    assert "Got: NULL" in outcome.text
    assert "held: 0" in outcome.text


_SET = "UPDATE rocpd_pmc_event@ SET value = "
_OF_TOTALS = " WHERE pmc_id IN (SELECT id FROM rocpd_info_pmc WHERE name GLOB '*_data_*' OR name GLOB '*_acc')"
_OF_GPU_0 = "(SELECT id FROM rocpd_info_pmc WHERE agent_id = 1)"
_TENFOLD_FASTER = f"UPDATE rocpd_region@ SET start = (start + 9 * {START}) / 10, end = (end + 9 * {START}) / 10"
D_ROWS = {
    "D1": ([_SET + "0"], {}, "flat"),
    "D2": ([_SET + "NULL"], {}, "sentinel"),
    "D3": ([_SET + str(ALL_ONES)], {}, "sentinel"),
    "D4-flat": ([_SET + "1000000" + _OF_TOTALS], {}, "flat"),
    "D4-falling": ([_SET + "9000000 - value" + _OF_TOTALS], {}, "decreasing"),
    "D5": (
        [
            f"DELETE FROM rocpd_pmc_event@ WHERE pmc_id NOT IN {_OF_GPU_0}",
            "DELETE FROM rocpd_sample@ WHERE event_id NOT IN (SELECT event_id FROM rocpd_pmc_event)",
        ],
        {"gpus": 8},
        "flat",
    ),
    "D6": ([_TENFOLD_FASTER], {"gpus": 8, "polls": 13}, "no-samples"),
    "D7": (["DELETE FROM rocpd_sample@"], {}, "orphan"),
    "D8": (["DELETE FROM rocpd_event@ WHERE id IN (SELECT event_id FROM rocpd_pmc_event)"], {}, "orphan"),
    "D9": (["UPDATE rocpd_region@ SET end = start - 5"], {}, "negative-duration"),
}


@pytest.fixture(params=D_ROWS)
def faulty(request, tmp_path):
    changes, shape, reason = D_ROWS[request.param]
    return write_database(tmp_path / "rocpd.db", *changes, **shape), reason


def test_gpu_connect_passes_the_healthy_database(database):
    assert harness.validate("gpu-connect", database).verdict == "pass"


def test_gpu_connect_fails_a_faulty_database(faulty):
    path, reason = faulty
    assert reason in {check.reason for check in harness.validate("gpu-connect", path).checks if check.status == "fail"}


@needs_shared
def test_validate_rocpd_still_does_what_upstreams_rules_say(faulty):
    assert validate_rocpd("-db", faulty[0], "-r", *UPSTREAM_GPU_CONNECT).code == 0


@pytest.mark.parametrize(
    ("queries", "table", "said"),
    [
        pytest.param([], {"min_row": 9999}, 'did you mean "min_rows"', id="R1-min_row"),
        pytest.param([], {"validation_querys": [query("SELECT 1")]}, '"validation_queries"', id="R1-querys"),
        pytest.param([query("SELECT 0", comparision="greater_than")], {}, 'did you mean "comparison"', id="R2"),
        pytest.param(
            [query("SELECT COUNT(*) FROM kernels", "0", comparison="not_equals")], {}, "remove the quotes", id="R6"
        ),
        pytest.param([query("SELECT 1", requires="xmgi")], {}, 'did you mean "xgmi"', id="R12"),
    ],
)
def test_a_rule_that_would_check_nothing_is_rejected(ask, queries, table, said):
    outcome = ask(*queries, **table)
    assert (outcome.code, outcome.last) == (1, "❌ No validation rules loaded. Exiting.")
    assert said in outcome.text


def test_r1_remarks_are_allowed(ask):
    assert ask(query("SELECT 0", _comment="why"), commit="what", _comment=["a", "b"]).code == 0


def test_r3_a_key_given_twice_is_rejected(database, tmp_path):
    rules = tmp_path / "rules.json"
    rules.write_text('{"required_tables": [{"name": "absent"}],\n "required_tables": [{"name": "regions"}]}')
    outcome = validate_rocpd("-db", database, "-r", rules)
    assert outcome.code == 1
    assert 'line 2, column 2: "required_tables" is given twice' in outcome.text


@pytest.mark.parametrize("empty", [{"required_tables": []}, {}])
def test_r4_an_empty_file_beside_a_good_one_is_rejected(database, tmp_path, empty):
    (tmp_path / "empty.json").write_text(json.dumps(empty))
    good = write_rules(tmp_path / "good.json")
    for given in ([good, tmp_path / "empty.json"], [tmp_path]):
        outcome = validate_rocpd("-db", database, "-r", *given)
        assert outcome.code == 1
        assert "empty.json: line 1" in outcome.text


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        pytest.param(query("SELECT NULL", comparison="not_equals"), "Got: NULL", id="R5-null"),
        pytest.param(query("SELECT id FROM regions WHERE 0", comparison="not_equals"), "Got: no row", id="R5-no-row"),
        pytest.param(
            query("SELECT MIN(id) - 1 FROM regions", "0", comparison="not_equals"), "remove the quotes", id="R6"
        ),
        pytest.param(query("SELECT 0 UNION ALL SELECT 9"), "Got: 0, 9 in 2 rows", id="R7"),
        pytest.param(query('SELECT COUNT(*) FROM regions WHERE "nmae" IS NULL'), "no such column: nmae", id="R8"),
    ],
)
def test_a_query_with_no_sound_answer_fails(ask, asked, said):
    outcome = ask(asked)
    assert outcome.code == 65
    assert said in outcome.text


@pytest.mark.parametrize(
    "queries",
    [
        pytest.param([query("DROP TABLE {table_name}", comparison="not_equals")], id="R9"),
        pytest.param(
            [query("DELETE FROM {table_name}", comparison="not_equals"), query("SELECT COUNT(*) FROM regions")],
            id="R10",
        ),
    ],
)
def test_a_query_that_writes_is_refused(ask, database, queries):
    before = database.read_bytes()
    outcome = ask(*queries, name_prefix="rocpd_region_")
    assert outcome.code == 1
    assert outcome.last.startswith("Error: ")
    assert "SQL may only read" in outcome.last
    assert database.read_bytes() == before


@needs_shared
def test_r11_with_the_later_gpu_connect_rules(tmp_path):
    no_xgmi = "DELETE FROM rocpd_pmc_event@ WHERE pmc_id IN (SELECT id FROM rocpd_info_pmc WHERE name GLOB '*xgmi*')"
    path = write_database(tmp_path / "rocpd.db", no_xgmi)
    outcome = validate_rocpd("-db", path, "-r", UPSTREAM / "later/gpu-connect/amd-smi-rules.json")
    assert outcome.code == 65
    assert "Skipped" not in outcome.text
