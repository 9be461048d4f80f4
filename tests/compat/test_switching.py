"""The commands on the migration page, in mock checkouts that start their validators as upstream's two layers do."""

import os
import re
import shutil
import subprocess

import pytest
from compat.samples import query, write_rules
from support import BIN, ROOT, TRACES

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/reference/migrating.md").read_text(encoding="utf-8")
TESTS = "build/share/rocprofiler-systems/tests/pytest"

CMAKE_LAYER = """
cmake_minimum_required(VERSION 3.21)
project(outer NONE)
project(inner NONE)
enable_testing()
set(scripts "${CMAKE_CURRENT_LIST_DIR}")
foreach(case legacy one-gpu-silent)
    add_test(NAME ${case}-perfetto COMMAND no-such-python "${scripts}/validate-perfetto-proto.py" -m ""
        --counter-names "XGMI Read Data" "XGMI Write Data" -p -i "${scripts}/output/${case}/perfetto-trace.proto")
    add_test(NAME ${case}-rocpd COMMAND "${scripts}/validate-rocpd.py"
        -db "${scripts}/output/${case}/rocpd.db" --validation-rules "${scripts}/rules.json")
    set_tests_properties(${case}-perfetto ${case}-rocpd PROPERTIES
        PASS_REGULAR_EXPRESSION "output/${case}/(perfetto-trace.proto|rocpd.db) validated")
endforeach()
add_test(NAME other COMMAND sh -c [[test "$1,$2" = ',a;"b']] sh "" [[a;"b]])
"""

VALIDATORS = """
import subprocess, sys

def _run_validation_script(script_name, args, tests_dir, timeout=60):
    return subprocess.run([sys.executable, tests_dir / script_name, *args], capture_output=True, text=True)

def validate(script, *args):
    from pathlib import Path
    return _run_validation_script(script, list(args), Path.cwd())
"""

PYTEST_LAYER = """
import pytest
from rocprofsys.validators import validate

@pytest.mark.parametrize("case", ["legacy", "one-gpu-silent"])
def test_trace(case):
    trace = f"output/{case}/perfetto-trace.proto"
    assert validate("validate-perfetto-proto.py", "-i", trace, "--counter-names", "XGMI Read Data").returncode == 0

def test_unknown_script():
    assert validate("validate-more.py").returncode == 0

@pytest.mark.validation_usm
def test_their_script():
    assert validate("validate-unified-memory.py").stdout == "theirs\\n"
"""


@pytest.fixture
def checkout(tmp_path):
    """Its own validators pass everything."""
    folder = tmp_path / "a checkout"
    for case in ("legacy", "one-gpu-silent"):
        shutil.copytree(TRACES / f"gpu-connect-{case}", folder / "output" / case)
    write_rules(folder / "rules.json", query("SELECT COUNT(*) FROM regions WHERE category = 'rocm_hip_api'", 180))
    for name in ("perfetto-proto", "rocpd", "unified-memory", "more"):
        (folder / f"validate-{name}.py").write_text("print('theirs')")
    (folder / "CMakeLists.txt").write_text(CMAKE_LAYER)
    (folder / TESTS / "rocprofsys").mkdir(parents=True)
    (folder / TESTS / "conftest.py").write_text("")
    (folder / TESTS / "rocprofsys/validators.py").write_text(VALIDATORS)
    (folder / TESTS / "test_layer.py").write_text(PYTEST_LAYER)
    return folder


def sources(checkout):
    files = (path for path in checkout.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if path.relative_to(checkout).parts[0] != "build"}


def shell(command, checkout):
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "PYTEST_ADDOPTS": "-v -p no:cacheprovider"}
    return subprocess.run(command, shell=True, cwd=checkout, env=env, capture_output=True, text=True)


def from_the_page(program):
    [command] = re.findall(rf"^{program} -.*", PAGE, re.MULTILINE)
    return command


def outcomes(done):
    return dict(re.findall(r"::test_(\S+) ([A-Z]+)", done.stdout))


def test_the_cmake_layer_starts_our_validators_and_no_source_changes(checkout):
    before = sources(checkout)
    done = shell(f"{from_the_page('cmake')} && ctest --test-dir build", checkout)
    assert dict(re.findall(r"Test #\d: (\S+) \.+\W*(\w+)", done.stdout)) == {
        "legacy-perfetto": "Passed",
        "legacy-rocpd": "Passed",
        "one-gpu-silent-perfetto": "Failed",
        "one-gpu-silent-rocpd": "Passed",
        "other": "Passed",
    }, done.stderr
    assert sources(checkout) == before


def test_the_pytest_layer_starts_our_validators_and_no_source_changes(checkout):
    before = sources(checkout)
    done = shell(from_the_page("pytest"), checkout)
    assert outcomes(done) == {
        "trace[legacy]": "PASSED",
        "trace[one-gpu-silent]": "FAILED",
        "unknown_script": "FAILED",
        "their_script": "PASSED",
    }
    assert "cannot replace validate-more.py" in done.stdout
    assert sources(checkout) == before


def test_the_layer_keeps_its_own_validators_without_the_option(checkout):
    assert list(outcomes(shell(f"pytest {TESTS}", checkout)).values()) == ["PASSED"] * 4


def test_a_layer_that_cannot_be_switched_does_not_run(checkout):
    (checkout / TESTS / "rocprofsys/validators.py").write_text(VALIDATORS.replace("_run_validation_script", "_run"))
    done = shell(from_the_page("pytest"), checkout)
    assert (done.returncode, outcomes(done)) == (pytest.ExitCode.USAGE_ERROR, {})
    assert "did not load that function" in done.stderr
