"""Faults from public bug reports, each beside a healthy run that looks like it."""

import json
import subprocess
import sys

import pytest
from support import SHARED, findings, needs_shared, said

from harness import validate

pytestmark = [needs_shared, pytest.mark.slow]


def test_each_case_gets_its_verdict_and_one_of_its_reasons(tmp_path):
    subprocess.run([sys.executable, "-B", SHARED / "tools/witness_cases.py", tmp_path], check=True)
    cases, wrong = json.loads((tmp_path / "cases.json").read_text()), {}
    assert {case["verdict"] for case in cases} == {"pass", "fail"}
    for case in cases:
        result = validate(case["rules"], tmp_path / case["name"])
        reasons = {reason for _, reason in findings(result, "fail")}
        if result.verdict != case["verdict"] or (case["reasons"] and not reasons & set(case["reasons"])):
            wrong[case["name"]] = f"{case['truth']}: {result.verdict} {said(result)}"
    assert not wrong
