"""An MCP server's form, as one question for each field."""

import contextlib
import math
from typing import NamedTuple

from bridge.agents.owner import Owner
from bridge.basics.language import phrase, sentences, tr
from bridge.basics.untrusted import Json, list_in, object_in, objects_in, one_line, text_in
from bridge.rules.answers import Form, answer_in
from bridge.rules.showing import code_block, in_quotes

MOST_FIELDS = 20
TRIES = 3
SKIP = ("skip", "跳过", "跳過")
HINTS = {
    "string": "",
    "number": phrase("Give a number."),
    "integer": phrase("Give a whole number."),
    "boolean": phrase("Say yes or no."),
}


class Field(NamedTuple):
    """One thing that a form asks for. `choices` gives each choice's value, by its label."""

    name: str
    schema: Json
    choices: dict[str, object]
    is_required: bool

    @property
    def kind(self) -> str:
        return text_in(self.schema, "type")

    @property
    def question(self) -> str:
        label = in_quotes(text_in(self.schema, "title") or self.name)
        about = text_in(self.schema, "description")
        return sentences(
            tr("What shall {label} be?", label=label),
            in_quotes(about, 300) if about else "",
            "" if self.choices else HINTS[self.kind],
            "" if self.is_required else tr("Or say skip."),
        )

    def value_of(self, answer: str) -> object:
        """Returns the value that an answer gives, or None if it does not fit."""
        if self.choices:
            labels = answer_in(answer, Form(tuple(self.choices), several=self.kind == "array"))
            if self.kind != "array" or labels is None:
                return self.choices.get(labels or "")
            return [value for label, value in self.choices.items() if f", {label}, " in f", {labels}, "]
        if self.kind == "boolean":
            return {"yes": True, "no": False}.get(answer_in(answer, Form()) or "")
        if self.kind == "string":
            return answer if self._within(len(answer), "minLength", "maxLength") else None
        with contextlib.suppress(ValueError, OverflowError):
            number = (int if self.kind == "integer" else float)(answer.rstrip(".。"))
            return number if math.isfinite(number) and self._within(number, "minimum", "maximum") else None
        return None

    def _within(self, amount: float, *keys: str) -> bool:
        least, most = map(self.schema.get, keys)
        is_too_small = isinstance(least, int | float) and amount < least
        return not (is_too_small or (isinstance(most, int | float) and amount > most))


async def verdict(owner: Owner, server: str, message: str, schema: object) -> Json:
    """Returns the answer to a form, as MCP spells it. One that a phone cannot fill in is declined."""
    content = await _filled_in(owner, server, message, schema)
    return {"action": "decline"} if content is None else {"action": "accept", "content": content}


async def _filled_in(owner: Owner, server: str, message: str, schema: object) -> Json | None:
    heading = tr("The MCP server {server} asks:", server=in_quotes(server))
    opening = f"{heading}\n{code_block(message[:2000])}"
    if (fields := _fields(schema)) is None:
        refusal = tr("I declined that, since it cannot be answered in a chat. Try it in a terminal.")
        await owner.tell(f"{opening}\n{refusal}")
        return None
    if not fields:
        return {} if await owner.approves(opening) else None
    content: Json = {}
    for number, field in enumerate(fields):
        text = field.question if number else f"{opening}\n{field.question}"
        for _ in range(TRIES):
            several = field.kind == "array"
            answer = await owner.chooses(text, dict.fromkeys(field.choices, ""), several=several)
            if answer is None:
                return None
            if not field.is_required and answer.casefold().strip(" .!。！") in SKIP:
                break
            if (value := field.value_of(answer)) is not None:
                content[field.name] = value
                break
            text = sentences(tr("That does not fit."), field.question)
        else:
            await owner.tell(tr("That did not fit either, so I declined the form."))
            return None
    return content


def _fields(schema: object) -> list[Field] | None:
    """Returns the fields, or None unless each is text, a number, a switch or a choice."""
    if not isinstance(schema, dict):
        return None
    fields = [
        Field(name, object_in(it), _choices(object_in(it)), name in list_in(schema, "required"))
        for name, it in object_in(schema, "properties").items()
    ]
    can_be_asked = len(fields) <= MOST_FIELDS and all(it.choices or it.kind in HINTS for it in fields)
    return fields if can_be_asked else None


def _choices(schema: Json) -> dict[str, object]:
    """Reads the three ways in which MCP lists a field's choices."""
    listed = object_in(schema, "items") if schema.get("type") == "array" else schema
    values = list_in(listed, "enum")
    names = list_in(listed, "enumNames")
    pairs = list(zip(names if len(names) == len(values) else values, values, strict=True))
    for option in objects_in(listed.get("oneOf") or listed.get("anyOf")):
        pairs.append((option.get("title") or option.get("const"), option.get("const")))
    return {one_line(str(label)): value for label, value in pairs if value is not None}
