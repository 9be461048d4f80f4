"""The README and the guides show real output, their figures are current, and the manual's links lead somewhere.

A `console` block is run, and `...` in its output stands for any text. An `sh` block is only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest
from support import DATA, ROOT, TRACES, needs_shared

from harness import ruleset, validate
from harness.cli.loading import load
from harness.profiler.known_defects import DEFECTS, EMULATOR
from harness.result import Reason

README = ROOT / "README.md"
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
INDEX = ROOT / "docs/reference/README.md"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def first_missing(shown, printed):
    """Returns the first line of `shown` that `printed` does not have in that order, or None."""
    remaining = iter(printed.splitlines())
    for line in shown:
        pattern = ".*".join(map(re.escape, line.split("...")))
        if line.strip() != "..." and not any(re.fullmatch(pattern, one) for one in remaining):
            return line
    return None


def links(page):
    """Returns the file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text())
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def name(value):
    return str(value.relative_to(ROOT))


def test_shown_output_must_match_in_order():
    assert first_missing(["a ... c", "...", "e"], "a b c\nd\ne") is None
    assert first_missing(["e", "d"], "d\ne") == "d"
    assert first_missing(["a b"], "a b c") == "a b"


@pytest.mark.parametrize(
    "page",
    [README, *(pytest.param(page, marks=pytest.mark.slow) for page in [*GUIDES, INDEX.with_name("gpu-connect.md")])],
    ids=name,
)
def test_the_output_shown_is_real(tmp_path, page):
    for folder in ("traces", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    _, *steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)
    assert steps
    for command, *shown in map(str.splitlines, steps):
        done = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
        account = f"$ {command}\n{done.stdout}{done.stderr}"
        assert done.returncode == bool(re.search("^FAIL", done.stdout, re.MULTILINE)), account
        assert first_missing(shown, done.stdout) is None, account


@pytest.mark.parametrize("page", GUIDES, ids=name)
def test_commands_for_a_real_machine_name_real_options_and_rule_sets(page):
    lines = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    calls = [words[words[0] != "validate" :] for words in lines if words[0] in ("validate", "rocprof-harness")]
    assert calls
    for subcommand, *words in calls:
        words = words[: words.index("--")] if "--" in words else words
        options = {option for parameter in load(f"cli.{subcommand}", "command").params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options
        for option, value in pairwise(words):
            assert option != "--rules" or value.endswith(".json") or ruleset.load([value])


def test_the_readme_and_the_guides_stay_short():
    assert len(GUIDES) == 3
    assert sum(len(page.read_text().split()) for page in [README, *GUIDES]) < 4000


def test_the_readmes_defects_were_seen_in_runs():
    seen = {
        one.id: one.evidence
        for one in DEFECTS.values()
        if one.evidence.startswith("The defect was seen") and one.tool != EMULATOR
    }
    text = README.read_text()
    assert int(re.search(r"more than (\d+) profiler defects", text)[1]) < len(seen) < len(DEFECTS)
    rows = re.findall(r"^\| `(.+?)` \| (.+?) \|", text, re.MULTILINE)
    assert rows
    for defect, versions in rows:
        assert all(version in seen[defect] for version in re.findall(r"\d[\d.]+", versions)), defect


def test_the_readmes_scores_are_those_of_the_reference():
    total, ours, upstream = re.search(r"Of (\d+) faults.*? catches (\d+).*? catch (\d+)", README.read_text()).groups()
    scores = re.findall(r"\| `gpu-connect-legacy` \| (\d+) of (\d+) \|", INDEX.with_name("simulation.md").read_text())
    assert scores == [(ours, total), (upstream, total)]


@needs_shared
def test_upstreams_rule_files_pass_the_readmes_frozen_gpu():
    assert validate(DATA / "upstream-rules/gpu-connect", TRACES / "gpu-connect-one-gpu-silent")


@pytest.mark.slow
def test_make_demo_in_a_clone_at_a_path_with_a_space(tmp_path):
    if not os.environ.get("HARNESS_TEST_INSTALL"):
        pytest.skip("needs a package index; set HARNESS_TEST_INSTALL=1")
    clone = tmp_path / "a clone"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns(".*", "build", "harness-runs", "__pycache__"))
    done = subprocess.run(["make", "demo", f"PYTHON={sys.executable}"], cwd=clone, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"^PASS: \d+ passed(.*)", done.stdout, re.MULTILINE) == ["", " (simulated)"]


@pytest.mark.parametrize("page", [README, *sorted((ROOT / "docs").rglob("*.md"))], ids=name)
def test_pages_are_listed_and_their_links_lead_somewhere(page):
    assert page in {README, *(linked for index in (README, INDEX) for linked, _ in links(index))}
    for linked, anchor in links(page):
        assert linked.exists(), linked
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_reason_is_documented():
    page = (ROOT / "docs/reference/verdicts.md").read_text()
    assert [reason for reason in Reason if f"| `{reason}` |" not in page] == []


def test_the_architecture_pages_examples_are_the_real_code():
    source = "".join(path.read_text() for path in (ROOT / "harness").rglob("*.py"))
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/reference/architecture.md").read_text(), re.DOTALL):
        assert [line for line in block.splitlines() if line.strip(" .") not in source] == []
