"""The manual's examples print what it says that they print."""

import re
import shlex

import pytest
from support import ROOT, run


def blocks(page, pattern):
    found = re.findall(pattern, (ROOT / "docs/reference" / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize(
    ("code", "printed"), blocks("python-api.md", r"```python\n(.*?)```\n\n```text\n(.*?)```"), ids=["read", "check"]
)
def test_python_examples(code, printed):
    assert run("python", "-c", code, cwd=ROOT).stdout == printed


@pytest.mark.parametrize(
    ("command", "printed"),
    blocks("inspecting.md", r"```console\n\$ (.*?[^\\])\n(.*?)```"),
    ids=["inspect", "query", "compare"],
)
def test_commands(command, printed, monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    assert run(*shlex.split(command.replace("\\\n", "")), cwd=ROOT).stdout == printed
