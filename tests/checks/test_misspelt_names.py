"""A misspelt name fails even where an absent one passes, and a correct name that is absent still passes."""

import pytest
from support import TRACES, edit_database, rule_file, said

from harness import validate
from harness.errors import UsageError
from harness.profiler.categories import SPAN_CATEGORIES
from harness.profiler.spelling import suggest_category
from harness.spelling import meant_name

RUN = TRACES / "gpu-connect-legacy"
IN_RANGE = {"expect": "between", "min": 0, "optional": True}


@pytest.mark.parametrize(
    ("check", "meant"),
    [
        ({"span": {"category": ["rocm_hip_api", "rocm_kernel_dispach"]}}, "rocm_kernel_dispatch"),
        ({"span": {"category": "rocm_hip_apis"}, "count": 0}, "rocm_hip_api"),
        ({"span": {"category": "Host"}, "count": {"min": 0, "max": 9}}, "host"),
        ({"span": {"category": ["host", "rocm_hip_aip"]}, "processes": "total"}, "rocm_hip_api"),
        ({"span": {"name": "hipSetDevise"}, "count": 0}, "hipSetDevice"),
        ({"span": {"contains": "SetDevcie"}, "count": 0}, "SetDevice"),
        ({"span": {"kind": "hip", "argument": "deviceID"}, "count": 0}, "deviceId"),
        ({"span": {"parent": "hipSetDevce"}, "count": 0}, "hipSetDevice"),
        ({"metric": ["gpu.busy", "gpu.temprature"], **IN_RANGE}, "gpu.temperature"),
        ({"metric": ["gpu.*", "xmgi.*"], **IN_RANGE}, "xgmi.*"),
        ({"metric": ["gpu.busy", "gpu.*_bussy"], **IN_RANGE}, "gpu.busy"),
        ({"metric": ["gpu.busy", "*.bandwith"], **IN_RANGE}, "*.bandwidth"),
        ({"metric": ["gpu.busy", "GPU.*"], **IN_RANGE}, "gpu.*"),
    ],
)
def test_a_misspelt_name_fails_with_the_right_one(tmp_path, check, meant):
    assert f'did you mean "{meant}"?' in said(validate(rule_file(tmp_path, check), RUN))


@pytest.mark.parametrize(
    "check",
    [
        {"span": {"category": ["rocm_hip_api", "rocm_hsa_api", "HIP_RUNTIME_API", "my_solver"]}},
        {"span": {"category": "rocm_kernel_dispatch"}, "count": 0},
        {"span": {"category": "checkpointing"}, "count": 0},
        {"span": {"name": "hipGetDevice"}, "count": 0},
        {"span": {"contains": "Free", "category": "rocm_hip_api"}, "count": 0},
        {"metric": ["gpu.busy", "gpu.*_clock", "SQ_*"], **IN_RANGE},
    ],
)
def test_a_correct_name_that_is_absent_passes(tmp_path, check):
    result = validate(rule_file(tmp_path, check), RUN)
    assert result, said(result)


@pytest.mark.parametrize(("kind", "status"), [("hip", "pass"), ("kernel", "skip")])
def test_a_name_can_be_ruled_out_only_if_its_kind_was_traced(tmp_path, kind, status):
    """The run has HIP calls and no kernels."""
    rules = rule_file(tmp_path, {"id": "forbidden", "span": {"kind": kind, "name": "reset"}, "count": 0})
    assert {check.status for check in validate(rules, RUN).checks if check.id == "forbidden"} == {status}


def test_a_users_own_category_may_be_like_the_profilers(tmp_path, folder):
    edit_database(folder / "rocpd.db", "UPDATE {string} SET string = 'hosts' WHERE string = 'host'")
    assert validate(rule_file(tmp_path, {"span": {"category": "hosts"}, "format": "rocpd"}), folder)
    assert suggest_category("my_sovler", SPAN_CATEGORIES, {"my_solver"}) == "my_solver"
    assert suggest_category("phase_b", SPAN_CATEGORIES, {"phase_a"}) is None


@pytest.mark.parametrize(
    "names",
    [
        "sgemm dgemm",
        "gemm_nt gemm_tn",
        "read pread",
        "step1 step2",
        "layer layers",
        "MPI_Send MPI_Isend",
        "MPI_Bsend MPI_Ssend",
        "hipMemcpyDtoD hipMemcpyDtoH",
        "hipFuncGetAttribute hipFuncGetAttributes",
    ],
)
def test_names_that_differ_on_purpose_are_no_slips(names):
    one, other = names.split()
    assert meant_name(one, [other]) is meant_name(other, [one]) is None


def test_a_profiles_component(tmp_path, cpu):
    def failures(*components):
        check = {"span": {"category": components}, "format": "timemory"}
        return said(validate(rule_file(tmp_path, check), cpu / "sampling"))

    assert 'did you mean "trip_count"?' in failures("wall_clock", "trip_cuont")
    assert not failures("wall_clock", "peak_rss")


def test_the_range_of_an_unknown_metric_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r'did you mean "gpu\.power"'):
        validate(rule_file(tmp_path, {"health": "possible", "ranges": {"gpu.powr": [0, 9]}}), RUN)


@pytest.mark.parametrize(
    ("span", "meant"),
    [
        *(({"category": one}, "rocm_hip_api") for one in ("hip_api", "hip", "HIP_RUNTIME_API", "rocm_hip", "hip_aip")),
        *(({"name": f"hipSetDevice{end}"}, "hipSetDevice") for end in ("*", " ", "()", "(int)", ".*")),
        ({"name": "*SetDev*"}, "hipSetDevice"),
        ({"contains": "hipSetDev.*"}, "hipSetDevice"),
        ({"contains": "hipSetDevice()"}, "hipSetDevice"),
        ({"parent": " hipSetDevice"}, "hipSetDevice"),
    ],
)
def test_another_form_of_a_present_name_fails_with_the_files_own(tmp_path, span, meant):
    assert f'did you mean "{meant}"?' in said(validate(rule_file(tmp_path, {"span": span, "count": 0}), RUN))


@pytest.mark.parametrize(
    ("category", "present", "meant"),
    [
        ("kernel", "rocm_kernel_dispatch", "rocm_kernel_dispatch"),
        ("kernel_dispach", "rocm_kernel_dispatch", "rocm_kernel_dispatch"),
        ("rocm_memory_copy", "MEMORY_COPY", "MEMORY_COPY"),
        ("memory_copy", "rocm_memory_allocate", None),
        ("rocm", "rocm_hip_api", None),
        ("rocm_hip_api", "rocm_hip_stream", None),
        ("sampling", "timer_sampling", None),
    ],
)
def test_a_part_of_a_category(category, present, meant):
    assert suggest_category(category, SPAN_CATEGORIES, {present}) == meant


@pytest.mark.parametrize("name", ["scale(float*)", "scale(int)", "operator*", "hipFree*", "hipFree()"])
def test_an_absent_overload_or_pattern_is_no_slip(name):
    assert meant_name(name, ["scale", "scale(float const*)", "operator()", "hipMalloc"]) is None
