import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def test_regions_go_through_roctx_where_there_is_no_user_api(tmp_path):
    library, program = tmp_path / "librocprofiler-sdk-roctx.so.1", tmp_path / "volume"
    subprocess.run(["c++", "-shared", "-fPIC", Path(__file__).with_name("mock_roctx.cpp"), "-o", library], check=True)
    subprocess.run(["c++", "-std=c++17", ROOT / "apps/cpu/volume.cpp", "-o", program, "-ldl"], check=True)
    env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "HARNESS_LEDGER_DIR": str(tmp_path)}
    printed = subprocess.run([program, "100"], env=env, capture_output=True, text=True, check=True).stdout
    assert Counter(printed.splitlines()) == {
        "push one_of_10": 10,
        "push one_of_100": 100,
        "pop": 110,
        "Result: PASSED": 1,
    }
    [thread] = json.loads(next(tmp_path.glob("ledger-*.json")).read_text())["threads"]
    assert [region["count"] for region in thread["regions"]] == [10, 100]
