"""The JSON Schemas of the three file formats, derived from the code that reads and writes them."""

import types
import typing
from typing import Any, Literal

from bridge.basics.untrusted import Json
from bridge.formats.receipt import Receipt
from bridge.formats.requests import ACTIONS, Request
from bridge.formats.turn import Turn

_SIMPLE = {str: "string", int: "integer", bool: "boolean", type(None): "null"}


def schema(name: str) -> Json:
    request = {"type": "object", "oneOf": [_action(*it) for it in ACTIONS.items()]}
    body = {"turn": _of_type(Turn), "request": request, "receipt": _receipt()}[name]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": f"claw-bridge {name}"} | body


def _of_type(kind: Any) -> Json:
    origin = typing.get_origin(kind)
    arguments = typing.get_args(kind)
    if origin is Literal:
        return {"enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": _of_type(arguments[0])}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_of_type(argument) for argument in arguments]}
    if typing.is_typeddict(kind):
        properties = {key: _of_type(value) for key, value in typing.get_type_hints(kind).items()}
        return {"type": "object", "properties": properties, "required": sorted(kind.__required_keys__)}
    return {} if kind is object else {"type": _SIMPLE[kind]}


def _action(name: str, action: type[Request]) -> Json:
    def given(key: str) -> Json:
        return {"required": [key], "properties": {key: {"not": {"type": "null"}}}}

    properties = {
        key: {"description": kind.wanted}
        | (kind.schema if key in action.required else {"anyOf": [kind.schema, {"type": "null"}]})
        for key, kind in action.keys.items()
    }
    choices = [keys for keys in (action.destination_keys, action.at_least_one) if keys]
    return {
        "title": name,
        "description": action.summary(),
        "properties": {"action": {"enum": [name, None] if name == "send" else [name]}} | properties,
        "required": [*action.required, *(["action"] if name != "send" else [])],
        "additionalProperties": {"type": "null"},
    } | ({"allOf": [{"anyOf": [given(key) for key in keys]} for keys in choices]} if choices else {})


def _receipt() -> Json:
    needs = {"sent": ["chat_id", "message_ids"], "done": ["result"], "pending_approval": ["request_id"]}
    needs |= {"failed": ["error"], "silent": [], "pending_answer": []}
    cases = [{"properties": {"status": {"const": it}}, "required": needs[it]} for it in needs]
    shape = _of_type(Receipt)
    shape["properties"]["format"] = {"const": 1}
    return shape | {"required": ["format", "status"], "oneOf": cases}
