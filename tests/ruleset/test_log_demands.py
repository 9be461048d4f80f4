"""No included file erases what another one demands of the log."""

import json

import pytest

from harness import ruleset


def preset_of(folder, top, **files):
    for name, document in {**files, "top": top}.items():
        (folder / f"{name}.json").write_text(json.dumps({"include": ["integrity"], **document}))
    return ruleset.load([folder / "top.json"])[0].preset


@pytest.mark.parametrize("key", ["fail_on", "must_print"])
def test_siblings_add_up_and_the_including_file_replaces_them(tmp_path, key):
    files = {name: {"run": {key: [name]}} for name in "ab"}
    top = {"include": ["a.json", "b.json"]}
    assert getattr(preset_of(tmp_path, top, **files), key) == ("a", "b")
    assert getattr(preset_of(tmp_path, {**top, "run": {key: ["own"]}}, **files), key) == ("own",)


def test_a_program_that_a_sibling_replaces_need_not_print(tmp_path):
    files = {name: {"run": {"command": [name], "must_print": [name]}} for name in "ab"}
    assert preset_of(tmp_path, {"include": ["a.json", "b.json"]}, **files).must_print == ("b",)
