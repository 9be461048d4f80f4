"""The README's commands run, and its output and links are true."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT, TRACES, run

from harness.result import Reason

README = (ROOT / "README.md").read_text()
COMMANDS = [
    line
    for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL)
    for line in block.splitlines()
    if not line.startswith("make ")
]


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "traces").symlink_to(TRACES)
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("line", COMMANDS)
def test_command(clone, line):
    done = run(*shlex.split(line, comments=True), cwd=clone)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout


def test_the_output_shown_is_real(clone):
    command, *shown = re.search(r"```console\n\$ (.*?)```", README, re.DOTALL)[1].splitlines()
    printed = iter(run(*shlex.split(command), cwd=clone).stdout.splitlines())
    for line in shown:
        assert line.strip() == "..." or line in printed, line


@pytest.mark.slow
def test_make_demo_in_a_clone_at_a_path_with_a_space(tmp_path):
    if not os.environ.get("HARNESS_TEST_INSTALL"):
        pytest.skip("needs a package index; set HARNESS_TEST_INSTALL=1")
    clone = tmp_path / "a clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "build", "harness-runs", "__pycache__"))
    done = subprocess.run(["make", "demo", f"PYTHON={sys.executable}"], cwd=clone, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"^PASS: \d+ passed(.*)", done.stdout, re.MULTILINE) == ["", " (simulated)"]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_pages_are_listed_and_their_links_lead_somewhere(page):
    assert page.name == "README.md" or f"(docs/{page.name})" in README
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_reason_is_documented():
    page = (ROOT / "docs/reference/verdicts.md").read_text()
    assert [reason for reason in Reason if f"| `{reason}` |" not in page] == []


@pytest.mark.slow
def test_the_guides_failure_is_real(clone):
    command, *shown = re.search(
        r"```console\n\$ (.*?)```", (ROOT / "docs/reference/gpu-connect.md").read_text(), re.DOTALL
    )[1].splitlines()
    printed = run(*shlex.split(command), cwd=clone).stdout.splitlines()
    assert [line for line in shown if line.strip() != "..." and line not in printed] == []


def test_the_architecture_pages_examples_are_the_real_code():
    source = "".join(path.read_text() for path in (ROOT / "harness").rglob("*.py"))
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/architecture.md").read_text(), re.DOTALL):
        assert [line for line in block.splitlines() if line.strip(" .") not in source] == []
