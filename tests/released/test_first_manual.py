"""What the manual of 0.1.0 showed still works. Its examples and names are in 0.1.0.json, which never changes.

`mutate` is cut down to one fault. The examples that launch are the same in today's manual, whose tests run them.
"""

import json
import subprocess
from pathlib import Path

import pytest
from support import ROOT, TRACES, run, validate_json

from harness import ruleset, validate
from harness.cli.main import COMMANDS

pytestmark = pytest.mark.slow

MANUAL = json.loads(Path(__file__).with_name("0.1.0.json").read_bytes())


def test_commands_in_order(tmp_path):
    (tmp_path / "traces").symlink_to(TRACES)
    for line in MANUAL["commands"]:
        done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (int("one-gpu-silent" in line), ""), line


def test_flags():
    commands = [["rocprof-harness", name] for name in COMMANDS]
    commands += [[name] for name in ("rocprof-harness", "validate-rocpd", "validate-perfetto-proto", "pytest")]
    words = " ".join(run(*command, "--help").stdout for command in commands).replace("=", " ").replace(",", " ").split()
    assert set(MANUAL["flags"]) - set(words) == set()


@pytest.mark.parametrize("rules", MANUAL["rule_files"])
def test_rule_files(tmp_path, rules):
    (path := tmp_path / "rules.json").write_text(json.dumps(rules))
    assert {check.status for check in validate(path, TRACES / "gpu-connect-legacy").checks} == {"pass"}


@pytest.mark.parametrize(("code", "printed"), MANUAL["python"], ids=["read", "check"])
def test_python_examples(code, printed):
    assert run("python", "-c", code, cwd=ROOT).stdout == printed


def test_check_ids():
    for name, ids in MANUAL["check_ids"].items():
        assert set(ids) <= {check.id for check in ruleset.load([name])[0].checks}


def test_json_keys_and_the_site_profile(tmp_path):
    (site := tmp_path / "site.json").write_text(json.dumps(MANUAL["site"]))
    code, now = validate_json("--rules=gpu-connect", "--site", site, TRACES / "gpu-connect-one-gpu-silent")
    then = json.loads((ROOT / "tests/formats/1/result.json").read_bytes())
    assert code == 1
    for new, old in ((now, then), (now["runs"][0], then["runs"][0]), (now["checks"][0], then["checks"][0])):
        assert old.keys() <= new.keys()
