"""Writes the JSON schemas of `run.json`, the ledger and rule files from their structs."""

import json
from pathlib import Path

import msgspec

from harness.run.ledger import Ledger
from harness.run.record import RunRecord

KINDS = {"run": RunRecord, "ledger": Ledger}


def schema_of(kind: type) -> str:
    schema = msgspec.json.schema(kind)
    top = schema["$defs"][kind.__name__]
    top["properties"] = {"format": {"const": 1}, **top["properties"]}
    top["required"].insert(0, "format")
    return json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}, indent=2) + "\n"


if __name__ == "__main__":
    from rule_schema import rule_schema

    (Path(__file__).resolve().parents[1] / "rules/schema.json").write_text(rule_schema())
    for name, kind in KINDS.items():
        Path(__file__).with_name(f"{name}.schema.json").write_text(schema_of(kind))
