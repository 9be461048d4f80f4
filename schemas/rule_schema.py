"""Makes the schema of rule files from the kinds of check and the preset.

A field's description is that of its `about`, or else the docstring under it. `rule-parts.json` has what no type says:
the file's outermost keys, keys that are stored in another shape or a wider type, and conditions between keys.

This walks the types itself, because `msgspec.json.schema` writes unions as `anyOf`, whose errors name no cause.
"""

import ast
import inspect
import json
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

from msgspec import NODEFAULT
from msgspec import inspect as types

from harness.checks.check import Bounds, Check, ProcessCheck, RecordingCheck, kinds
from harness.checks.kinds.sql import Query
from harness.checks.kinds.table import TableCheck
from harness.launch.prerequisites import PREREQUISITES
from harness.launch.smi import _QUERIES
from harness.profiler.plan_step import PlanStep
from harness.profiler.preset import Preset, Setting
from harness.profiler.versions import CAPABILITIES

Schema = dict[str, Any]

PARTS = json.loads(Path(__file__).with_name("rule-parts.json").read_bytes())

_SCALARS = {types.StrType: "string", types.IntType: "integer", types.FloatType: "number", types.BoolType: "boolean"}
_NAMED = {Bounds: "bounds", Query: "query", PlanStep: "step"}
_SHARED = ("id", "description", "severity", "hint", "format", "modes")
_LEFT_OUT = {
    **dict.fromkeys(("agree", "cause", "ledger", "truth"), ("processes",)),  # they must hold for every process
    "counter": ("requires",),
    "sql": ("error_message", "gpu_category_to_skip"),
}
_NO_THRESHOLDS = ("expected_result_max", "virtual_speedup", "min_experiments")
_UNBOUNDED_THRESHOLDS = ("max_rate", "min_ratio")


def rule_schema() -> str:
    checks = {key: _check(key, kind) for key, kind in kinds().items()}
    common = _object(Check)["properties"]
    definitions = {
        **{name: common[name] for name in _SHARED},
        "requires": _capability(),
        "gate": _gate(),
        "bounds": _object(Bounds),
        "thresholds": _thresholds(checks),
        "check": {
            "description": "One check. Its kind is set by a key that it has, such as `span`, `metric` or `sql`.",
            "type": "object",
            "dependentSchemas": checks,
        },
        "query": _query(),
        "table": _of_upstream(TableCheck),
        "run": _object(Preset),
        "setting": _object(Setting),
        "step": _object(PlanStep),
        **PARTS["file"]["$defs"],
    }
    return json.dumps(PARTS["file"] | {"$defs": definitions}, indent=2) + "\n"


def _check(key: str, kind: type[Check]) -> Schema:
    schema = _object(kind)
    keys = schema["properties"] | {name: _ref(name) for name in _SHARED}
    keys["processes"] = _processes(kind)
    if not issubclass(kind, RecordingCheck) or _fields(kind)["format"].default:
        del keys["format"]
    if not issubclass(kind, RecordingCheck | ProcessCheck):
        del keys["processes"]
    if issubclass(kind, Query):
        keys[key] = keys.pop("query") | {
            "description": "One SQL statement. Every row of its result must pass the comparison."
        }
        schema["required"] = ["id", key, "format", "expected_result"]
    if kind.__doc__:
        keys[key] = {"description": kind.__doc__.partition("\n")[0]} | keys[key]
    return schema | {"properties": {name: one for name, one in keys.items() if name not in _LEFT_OUT.get(key, ())}}


def _processes(kind: type[Check]) -> Schema:
    if getattr(kind, "amount", RecordingCheck.amount) is RecordingCheck.amount:
        return {
            "description": "Whether the check must pass for `each` process or for `any` one.",
            "enum": ["each", "any"],
        }
    description = "Whether the check must pass for `each` process, for `any` one, or for the `total` of all processes."
    return {"description": description, "enum": ["each", "any", "total"]}


def _thresholds(checks: dict[str, Schema]) -> Schema:
    """Returns the schema of a `thresholds` entry, which may set any optional numeric key of any kind of check."""
    limits: Schema = {}
    for check in checks.values():
        for name, one in check["properties"].items():
            is_limit = name == "ranges" or (one is not True and one.get("type") in ("number", "integer"))
            if is_limit and name not in (*check["required"], *_NO_THRESHOLDS):
                limits.setdefault(name, one)
    for name in _UNBOUNDED_THRESHOLDS:
        limits[name] = {"description": limits[name]["description"], "type": "number"}
    return {"type": "object", "properties": limits, "additionalProperties": False}


def _of_upstream(kind: type[Check], *common: str) -> Schema:
    """Returns the schema of a table or query in upstream's rule format, which lacks most of our common keys."""
    schema, absent = _object(kind), _fields(Check).keys() - set(common)
    schema["properties"] = {name: one for name, one in schema["properties"].items() if name not in absent}
    schema["properties"]["commit"] = True
    schema["required"].remove("id")
    return schema


def _query() -> Schema:
    schema = _of_upstream(Query, "description", "requires")
    schema["properties"]["comparison"]["enum"].append("less_then_or_equal")  # an early upstream spelling
    return schema


def _capability() -> Schema:
    names = {*CAPABILITIES, *_QUERIES, *PREREQUISITES} - {"sampled_metrics"}  # metric checks imply it
    description = "A capability or a prerequisite. The check is skipped if the run is known to have lacked it."
    return {"description": description, "enum": sorted(names)}


def _gate() -> Schema:
    names = ", ".join(PREREQUISITES)
    return {
        "type": "string",
        "pattern": rf"^({'|'.join(PREREQUISITES)}|program:.+|(profiler|rocm)>=\d+(\.\d+)*)$",
        "errorMessage": f"no such prerequisite; there are {names}, program:NAME, profiler>=VERSION and rocm>=VERSION",
    }


def _object(struct: type) -> Schema:
    keys: Schema = {}
    for name, field in _fields(struct).items():
        one = dict(PARTS["fields"].get(f"{struct.__name__}.{name}") or _of_type(field.type))
        if one.pop("internal", False):
            continue
        of_its_type = one.pop("description", None)
        if description := _docstrings(struct).get(name) or of_its_type:
            one = {"description": description, **one}
        has_a_default = field.default not in (None, NODEFAULT)
        if has_a_default and one.get("type") in ("number", "integer") and "exclusiveMinimum" not in one:
            one.setdefault("minimum", 0)  # it is a limit or a count
        keys[name] = one
    schema = {"type": "object", "properties": keys if struct is Bounds else keys | {"_comment": True}}
    schema["additionalProperties"] = False
    for base in struct.__mro__:
        schema |= PARTS["conditions"].get(base.__name__, {})
    return schema | {"required": [name for name in keys if _fields(struct)[name].required]}


def _of_type(info: types.Type) -> Schema:
    match info:
        case types.Metadata():
            own = json.loads(json.dumps(info.extra_json_schema or {}))
            if "ref" in own:
                return _ref(own.pop("ref")) | own
            return own if "enum" in own else _of_type(info.type) | own
        case types.UnionType():
            return _either([_of_type(one) for one in info.types if not isinstance(one, types.NoneType)])
        case types.LiteralType():
            return {"enum": list(info.values)}
        case types.VarTupleType():
            return {"type": "array", "items": _of_type(info.item_type)}
        case types.TupleType(item_types=items) if len(set(map(repr, items))) == 1:
            return {"type": "array", "items": _of_type(items[0]), "minItems": len(items), "maxItems": len(items)}
        case types.DictType():
            return {"type": "object", "additionalProperties": _of_type(info.value_type)}
        case types.StructType():
            return _ref(_NAMED[info.cls]) if info.cls in _NAMED else _object(info.cls)
    return {"type": _SCALARS[type(info)]}


def _either(choices: list[Schema]) -> Schema:
    """Returns the schema of a union. The value's JSON type selects one alternative, so errors are about that one."""
    if len(choices) == 1:
        return choices[0]
    for one in choices:
        shape = "object" if "$ref" in one else "string" if "enum" in one else one["type"]
        if shape in ("object", "array") or "enum" in one:
            return {"if": {"type": shape}, "then": one, "else": _either([own for own in choices if own is not one])}
    names = [one["type"] for one in choices]
    names = [name for name in names if name != "integer" or "number" not in names]
    return {"type": names if names[1:] else names[0]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


@cache
def _fields(struct: type) -> dict[str, types.Field]:
    info = types.type_info(struct)
    assert isinstance(info, types.StructType)
    return {field.name: field for field in info.fields}


@cache
def _docstrings(struct: type) -> dict[str, str]:
    """Returns the docstring of each field of a struct. Python discards them, so they are read from the source."""
    found = {}
    for base in reversed(struct.__mro__):
        if base.__module__.startswith("harness."):
            [definition] = ast.parse(inspect.getsource(base)).body
            assert isinstance(definition, ast.ClassDef)
            for pair in pairwise(definition.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = " ".join(text.split())
    return found
