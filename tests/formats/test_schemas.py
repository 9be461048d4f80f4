"""The schemas in schemas/ describe what is written, and what was."""

import json
import runpy
import tarfile

import pytest
from jsonschema import ValidationError, validate
from support import ROOT, TRACES

GENERATOR = runpy.run_path(str(ROOT / "schemas/generate.py"))


@pytest.mark.parametrize("name", ["run", "ledger"])
def test_stored_files_fit_and_damaged_ones_do_not(name):
    text = (ROOT / f"schemas/{name}.schema.json").read_text()
    assert text == GENERATOR["schema_of"](GENERATOR["KINDS"][name])
    documents = [json.loads(path.read_bytes()) for path in (ROOT / "tests/formats/1").rglob(f"{name}*.json")]
    with tarfile.open(TRACES / "virtual-gpus.tar.xz") as archive:
        documents += [json.load(archive.extractfile(file)) for file in archive if f"/{name}" in file.name]
    assert len(documents) > 7
    for document in documents:
        validate(document, json.loads(text))
        with pytest.raises(ValidationError):
            validate({**document, "host": 7}, json.loads(text))
