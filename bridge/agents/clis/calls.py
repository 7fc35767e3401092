"""Reading a tool call, under whichever keys its CLI gives it."""

import json
import re
from collections.abc import Iterable, Sequence

from bridge.agents.owner import Owner
from bridge.basics.untrusted import Json, list_in, text_in

# The bridge's own MCP server has a name that no owner is told to use, since some CLIs merge namesakes.
SERVER = "clawchat"
TYPED_TOOLS = ("send", "react", "ask", "history", "receipt", "do")
PATH_KEYS = ("file_path", "filePath", "notebook_path")
SUBJECT_KEYS = ("command", *PATH_KEYS, "url", "pattern", "path", "query", "description")


def first_text(arguments: Json, keys: Sequence[str]) -> str:
    return next(filter(None, (text_in(arguments, key) for key in keys)), "")


def step_for(tool: str, arguments: Json) -> str:
    """Names a tool with its command or path, under whichever key its CLI gives that."""
    subject = first_text(arguments, SUBJECT_KEYS)
    return f"{tool}: {subject}" if subject else tool


def has_command(line: str, start: str) -> bool:
    """Returns whether a command in a line may start with these words. It errs towards yes."""
    plain = " ".join(re.sub(r"""["']""", "", line).split())
    return bool(re.search(rf"(?:^|[ ;&|]){re.escape(start.strip())}", plain))


def question_with_options(question: Json) -> tuple[str, dict[str, str]]:
    """Returns a CLI's question and what it says about each option, by the option's label."""
    options = {text_in(it, "label"): text_in(it, "description") for it in list_in(question, "options")}
    return text_in(question, "question"), options


async def ask_each(owner: Owner, questions: Iterable[Json], key: str) -> dict[str, str]:
    """Asks a CLI's questions until one gets no answer. Returns the answers by each question's `key`."""
    answers = {}
    for question in questions:
        text, options = question_with_options(question)
        if (answer := await owner.chooses(text, options, several=bool(question.get("multiSelect")))) is None:
            break
        answers[text_in(question, key)] = answer
    return answers


def as_json(arguments: object) -> str:
    return json.dumps(arguments, ensure_ascii=False, indent=1, sort_keys=True)
