"""JSON Schemas from Python types, as short as they can be: every byte is paid for on every request."""

from typing import Any

import msgspec

_UNSAID = frozenset({"title", "default", "$defs"})


def json_schema(kind: Any) -> dict[str, Any]:
    """Definitions are inlined, unless they refer to themselves. `kind` may also be a pydantic model."""
    whole = kind.model_json_schema() if hasattr(kind, "model_json_schema") else msgspec.json.schema(kind)
    definitions, recursive = whole.get("$defs", {}), dict[str, None]()

    def shorten(schema: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(schema, list):
            return [shorten(item, inside) for item in schema]
        if not isinstance(schema, dict):
            return schema
        if name := schema.get("$ref", "").rpartition("/")[2]:
            if name in inside:
                recursive[name] = None
                return schema
            own = {key: value for key, value in schema.items() if key != "$ref"}
            return shorten(definitions[name] | own, (*inside, name))
        short = {}
        for key, value in schema.items():
            if key == "properties":
                required = schema.get("required", ())
                short[key] = {n: shorten(s if n in required else _not_null(s), inside) for n, s in value.items()}
            elif key not in _UNSAID and value != [] and (key, value) != ("additionalProperties", False):
                short[key] = value if key in ("enum", "const", "examples") else shorten(value, inside)
        return short

    schema: dict[str, Any] = shorten(whole, ())
    shortened: dict[str, Any] = {}
    while missing := [name for name in recursive if name not in shortened]:
        shortened |= {name: shorten(definitions[name], (name,)) for name in missing}
    return schema | ({"$defs": shortened} if shortened else {})


def _not_null(schema: dict[str, Any]) -> dict[str, Any]:
    """An argument that may be left out need not also offer null."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    return choices[0] | {key: value for key, value in schema.items() if key != "anyOf"} if len(choices) == 1 else schema
