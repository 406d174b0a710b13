"""An answer's type from a JSON Schema. `type`, `properties`, `required`, `items`, `enum` and `anyOf` are enforced."""

from typing import Any

import msgspec

from rienda import ToolError

_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
}
_HOLDS = {"properties": dict, "required": list, "enum": list, "anyOf": list}


def answer_type(schema: dict[str, Any]) -> type[Any]:
    """What `Agent.run(output=…)` takes; its value is the answer as compact JSON. Raises ToolError for a bad schema."""
    _require_usable(schema, "schema")

    class Answer:
        @staticmethod
        def model_json_schema() -> dict[str, Any]:
            return schema

        @staticmethod
        def model_validate(value: object) -> str:
            if fault := _fault(value, schema, "$"):
                raise ValueError(fault)
            return msgspec.json.encode(value).decode()

    return Answer


def _require_usable(schema: object, at: str) -> None:
    if not isinstance(schema, dict):
        raise ToolError(f"{at} must be an object.")
    if "$ref" in schema:
        raise ToolError(f"{at} has a $ref; write out what it refers to.")
    for key, kind in _HOLDS.items():
        if not isinstance(schema.get(key, kind()), kind):
            raise ToolError(f"{at}.{key} must be {'an object' if kind is dict else 'a list'}.")
    if not all(isinstance(name, str) and name in _TYPES for name in _type_names(schema)):
        raise ToolError(f"{at}.type must be among: {', '.join(_TYPES)}.")
    inner = {**schema.get("properties", {}), **dict(enumerate(schema.get("anyOf", ())))}
    for name, part in (*inner.items(), *([("items", schema["items"])] if "items" in schema else ())):
        _require_usable(part, f"{at}.{name}")


def _type_names(schema: dict[str, Any]) -> list[Any]:
    names = schema.get("type", [])
    return names if isinstance(names, list) else [names]


def _fault(value: Any, schema: dict[str, Any], at: str) -> str | None:
    if (names := _type_names(schema)) and not any(type(value) in _TYPES[name] for name in names):
        return f"{at} must be of type {' or '.join(names)}"
    if "enum" in schema and value not in schema["enum"]:
        return f"{at} must be one of {msgspec.json.encode(schema['enum']).decode()}"
    if (faults := [_fault(value, choice, at) for choice in schema.get("anyOf", ())]) and all(faults):
        return ", or ".join(filter(None, faults))
    parts = []
    if isinstance(value, dict):
        if missing := [name for name in map(str, schema.get("required", ())) if name not in value]:
            return f"{at} lacks {missing[0]}"
        parts = [
            (value[name], part, f"{at}.{name}") for name, part in schema.get("properties", {}).items() if name in value
        ]
    elif isinstance(value, list):
        parts = [(item, schema.get("items", {}), f"{at}[{index}]") for index, item in enumerate(value)]
    return next(filter(None, (_fault(*part) for part in parts)), None)
