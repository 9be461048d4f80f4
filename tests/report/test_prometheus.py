"""The textfile for node_exporter."""

import shutil
import subprocess

import pytest
from msgspec.structs import replace

from harness.report.prometheus import as_prometheus
from harness.result import Measured, Result


def samples(result):
    lines = (line.rpartition(" ") for line in as_prometheus(result).splitlines() if not line.startswith("#"))
    pairs = [(series.removeprefix("rocprof_harness_"), float(value)) for series, _, value in lines]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


@pytest.fixture
def hostile(made):
    labels = {"host": "x", "le": "1", "camelCase": "a\\b", "camelcase": "", "9 lives": '"} 1\nup', "__name__": "\udcff"}
    result = made(rules='my "set"', host="a\nb", facts={"started": "never"}, **{'odd\\"id': "fail"})
    return replace(result, measurements=(Measured("requests total", 1e300, "µs", labels),))


def test_each_node_has_its_verdict_and_its_failed_checks(made):
    started = {"started": "1970-01-02T00:00:00+00:00"}
    found = samples(Result.join([made(host="a", grows="pass", facts=started), made(host="b", grows="fail", x="skip")]))
    expected = {
        'exit_code{rules="set"}': 1,
        'node_verdict{host="a",rules="set",verdict="pass"}': 1,
        'node_verdict{host="b",rules="set",verdict="pass"}': 0,
        'rule_set_verdict{host="b",rules="set",verdict="fail"}': 1,
        'findings{host="b",rules="set",status="skip"}': 1,
        'failures{check="grows",host="b",rules="set"}': 1,
        'run_start_timestamp_seconds{host="a",rules="set"}': 86_400,
    }
    assert {series: found.get(series) for series in expected} == expected


def test_repeated_runs_give_one_series_with_the_median(made):
    runs = (replace(made(grows="pass"), measurements=(Measured("gemm", value, "GFLOPS"),)) for value in (1, 2, 9))
    assert samples(Result.join(runs))['measurement{host="node",name="gemm",rules="set",unit="GFLOPS"}'] == 2


def test_an_error_is_no_pass():
    found = samples(Result(errors=("the command did not finish",)))
    assert (found['verdict{verdict="pass"}'], found['verdict{verdict="error"}'], found["exit_code"]) == (0, 1, 3)


def test_users_text_stays_inside_its_label(hostile):
    [series] = [series for series in samples(hostile) if series.startswith("measurement")]
    assert 'label_host="x"' in series and r'label_9_lives="\"} 1\\nup"' in series


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, from Debian's package prometheus")
def test_promtool_accepts_it(silent, hostile):
    for result in (Result.join([silent, hostile]), Result(errors=("failed",))):
        done = subprocess.run(
            ["promtool", "check", "metrics"], input=as_prometheus(result).encode(), capture_output=True
        )
        assert (done.returncode, done.stderr) == (0, b"")
