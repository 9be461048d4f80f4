"""The CMake of docs/migrating.md, in a project that calls the validators as upstream's does."""

import re
import shutil
import sys

from compat.samples import query, write_rules
from support import ROOT, TRACES, run

TESTS = """
enable_testing()
set(scripts "${CMAKE_CURRENT_LIST_DIR}")
foreach(case legacy one-gpu-silent)
    add_test(NAME ${case}-perfetto COMMAND "${PYTHON}" "${scripts}/validate-perfetto-proto.py" -m ""
        --counter-names "XGMI Read Data" "XGMI Write Data" -p -i "${scripts}/output/${case}/perfetto-trace.proto"
        -t /opt/trace_processor/bin/trace_processor_shell)
    add_test(NAME ${case}-rocpd COMMAND "${PYTHON}" "${scripts}/validate-rocpd.py"
        -db "${scripts}/output/${case}/rocpd.db" --validation-rules "${scripts}/rules.json")
    set_tests_properties(${case}-perfetto ${case}-rocpd PROPERTIES
        PASS_REGULAR_EXPRESSION "output/${case}/(perfetto-trace.proto|rocpd.db) validated")
endforeach()
"""


def test_the_snippet_switches_a_project_over(tmp_path):
    [snippet] = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/migrating.md").read_text(encoding="utf-8"), re.DOTALL)
    project = tmp_path / "a checkout"
    for case in ("legacy", "one-gpu-silent"):
        shutil.copytree(TRACES / f"gpu-connect-{case}", project / "output" / case)
    write_rules(project / "rules.json", query("SELECT COUNT(*) FROM regions WHERE category = 'rocm_hip_api'", 180))
    (project / "CMakeLists.txt").write_text(f"cmake_minimum_required(VERSION 3.21)\nproject(p NONE)\n{snippet}{TESTS}")
    run("cmake", "-S", project, "-B", tmp_path / "build", f"-DPYTHON={sys.executable}", check=True)
    report = run("ctest", "--test-dir", tmp_path / "build").stdout
    assert dict(re.findall(r"Test #\d: (\S+) \.+\W*(\w+)", report)) == {
        "legacy-perfetto": "Passed",
        "legacy-rocpd": "Passed",
        "one-gpu-silent-perfetto": "Failed",
        "one-gpu-silent-rocpd": "Passed",
    }
