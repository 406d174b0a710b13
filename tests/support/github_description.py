"""GitHub's OpenAPI description, as the judge of requests and replies. It is downloaded, and never committed."""

import json
import os
import re
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import msgspec
import pytest

PATH = Path(__file__).parents[2] / ".downloads/api.github.com.json"
# What any operation may answer, though few list it.
_ANYWHERE = {401, 403, 429, 502}
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_FORMATS = {"uri": "https://example.com/", "date-time": "2020-01-01T00:00:00Z"}


class _Document(msgspec.Struct):
    """Of its 13 MB, only what is used gets parsed."""

    paths: dict[str, msgspec.Raw]
    components: dict[str, dict[str, msgspec.Raw]]


def require_description():
    if not PATH.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"run `make {PATH.parent.name}/{PATH.name}`")


class Operation:
    def __init__(self, method, template):
        self.name = f"{method} {template}"
        self._own = json.loads(bytes(_document().paths[template]))[method.lower()]
        self._parameters = {each["name"]: each for each in _resolved(self._own.get("parameters", []))}
        self._replies = {}

    def check_request(self, parameters, body):
        """Stricter than GitHub, which ignores a name that it does not know."""
        for name, text in parameters.items():
            assert name in self._parameters, f"{self.name} has no parameter {name}"
            schema = self._parameters[name]["schema"]
            _validate(int(text) if schema.get("type") == "integer" else text, schema)
        assert int(parameters.get("per_page", 0)) <= 100
        assert all(name in parameters for name, each in self._parameters.items() if each.get("required"))
        if body is None:
            assert not self._own.get("requestBody", {}).get("required"), f"{self.name} needs a body"
            return
        schema = _resolved(self._own["requestBody"]["content"]["application/json"]["schema"])
        assert any(set(body) <= set(option.get("properties", ())) for option in _options(schema)), f"unknown: {body}"
        _validate(body, schema)

    def reply(self, status, value):
        """`value` as JSON, with a blank for each required field that it lacks. It may have none that is unknown."""
        if (given := (status, json.dumps(value))) not in self._replies:
            schema = self._schema(status)
            _validate(whole := _completed(value, schema), schema)
            self._replies[given] = json.dumps(whole).encode()
        return self._replies[given]

    def _schema(self, status):
        if listed := self._own["responses"].get(str(status)):
            return _resolved(listed)["content"]["application/json"]["schema"]
        assert status in _ANYWHERE, f"{self.name} never answers {status}"
        return _component("#/components/schemas/basic-error")


operation = cache(Operation)


def path_parameters(template, path):
    """None if the path is not of that template."""
    pattern = re.sub(r"\{(\w+)}", lambda name: f"(?P<{name[1]}>{'.+' if name[1] == 'ref' else '[^/]+'})", template)
    found = re.fullmatch(pattern, path)
    return found and {name: unquote(text) for name, text in found.groupdict().items()}


@cache
def _document():
    return msgspec.json.decode(PATH.read_bytes(), type=_Document)


@cache
def _component(reference):
    *_, kind, name = reference.split("/")
    return _resolved(json.loads(bytes(_document().components[kind][name])))


def _resolved(node):
    """As plain JSON Schema: without references, and with OpenAPI's `nullable` spelt out."""
    if isinstance(node, list):
        return [_resolved(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _component(node["$ref"])
    node = {key: _resolved(value) for key, value in node.items() if key not in ("example", "examples")}
    return {"anyOf": [{"type": "null"}, node]} if node.pop("nullable", None) is True else node


def _options(schema):
    alternatives = () if "properties" in schema else schema.get("anyOf") or schema.get("oneOf")
    return [option for each in alternatives for option in _options(each)] if alternatives else [schema]


def _completed(value, schema):
    options = _options(schema)
    if isinstance(value, list):
        return [_completed(item, next(each["items"] for each in options if "items" in each)) for item in value]
    if not isinstance(value, dict):
        return value
    objects = (each for each in options if each.get("type") == "object")
    fitting = next((each for each in objects if set(value) <= set(each.get("properties", ()))), None)
    assert fitting, f"the description has no object with the fields {list(value)}"
    fields = fitting.get("properties", {})
    blanks = {name: _blank(fields.get(name, {})) for name in fitting.get("required", ()) if name not in value}
    return blanks | {name: _completed(item, fields[name]) for name, item in value.items()}


def _blank(schema):
    first = _options(schema)[0]
    if first.get("type", "null") == "null":
        return None
    if first.get("type") == "object":
        return _completed({}, first)
    return first["enum"][0] if "enum" in first else _FORMATS.get(first.get("format"), _BLANKS[first["type"]])


def _validate(value, schema):
    from jsonschema import Draft4Validator

    Draft4Validator(schema).validate(value)
