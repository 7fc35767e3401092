"""The MCP tools, described from the table of actions.

The schemas are flat and plain, because Gemini CLI, opencode and Codex each drop or garble anything richer.
"""

from collections.abc import Mapping, Sequence

from bridge.basics.loose import Json
from bridge.formats import keys
from bridge.formats.keys import KeyType
from bridge.formats.requests import ACTIONS, signature
from bridge.mcp.tools import MOST_SECONDS, OWN_TOOLS


def listing() -> list[Json]:
    others = "\n".join(
        f"- {name}({signature(action)}): {action.summary()}"
        for name, action in ACTIONS.items()
        if name not in OWN_TOOLS
    )
    any_keys = KeyType("the action's keys", {"type": "object"}, dict)
    return [
        _tool(
            "wait",
            f"Wait up to {MOST_SECONDS} s for a message, and get it as a turn. The turn is null if none came.",
            {"timeout": keys.seconds_up_to(MOST_SECONDS)},
        ),
        *(
            _tool(
                name, f"{ACTIONS[name].summary()}. {note}".strip(), ACTIONS[name].keys, ACTIONS[name].required
            )
            for name, note in OWN_TOOLS.items()
        ),
        _tool(
            "receipt", "See what became of a call that was queued or pending.", {"name": keys.TOKEN}, ["name"]
        ),
        _tool(
            "do",
            f"Do any other action. [Keys] are optional, and DESTINATION is turn, chat_id or user_id.\n{others}",
            {"action": KeyType("one of those listed", {"type": "string"}, str), "keys": any_keys},
            ["action"],
        ),
    ]


def _tool(
    name: str, description: str, arguments: Mapping[str, KeyType], required: Sequence[str] = ()
) -> Json:
    properties = {key: _plain(kind.schema) | {"description": kind.wanted} for key, kind in arguments.items()}
    return {
        "name": name,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": list(required)},
        # Claude Code otherwise hides a tool until it is searched for.
        "_meta": {"anthropic/alwaysLoad": True},
    }


def _plain(schema: Json) -> Json:
    first = schema.get("anyOf", [schema])[0]
    return {"type": first.get("type", "string")} | (
        {"items": _plain(first["items"])} if "items" in first else {}
    )
