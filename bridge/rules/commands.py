"""Recognises the owner's commands to the bridge, as people type them."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

from bridge.basics.language import local, phrase, tr
from bridge.rules import mentions
from bridge.rules.values import EVERYONE, Agent, Message

LONGEST = 1000
DROPPED = "(and more)"  # This is stored in place of the words that a command drops, so no model gets them.
CHANGED = phrase("The bridge's settings changed before it could carry out that command. Send it again.")
COURTESIES = (
    *("please", "thanks", "thank you", "por favor", "gracias"),
    *("请", "請", "吧", "谢谢", "謝謝", "嗯", "啊", "呀"),
)
STOP_WORDS = (
    "stop",
    "停止",
    "停下",
    "停",
    "止めて",
    "やめて",
    "ストップ",
    "중지",
    "멈춰",
    "그만",
    "para",
    "detente",
)
SECOND_NAMES = {
    "帮助": "help",
    "幫助": "help",
    "状态": "status",
    "狀態": "status",
    "停止": "stop",
    "撤销": "undo",
    "撤銷": "undo",
}
# A catalog shows a command's second name by translating its first into both.
_SHOWN_NAMES: dict[str, str] = {
    it: it for it in (phrase("/help"), phrase("/status"), phrase("/stop"), phrase("/undo"))
}

_SIGNS = "#%&@"  # Unicode counts these as punctuation, but they change what a word means.
_NAME = re.compile(rf"[/／]([A-Za-z\uff21-\uff3a\uff41-\uff5a]+|{'|'.join(SECOND_NAMES)})")
_FOR_CLI = re.compile(r"[/／](\w[\w:.-]{0,99}?)[.!。！]*(?:\s+(.+))?", re.DOTALL)
_COURTESY = "|".join(COURTESIES).replace(" ", "")
_BARE_STOP = re.compile(f"(?:{_COURTESY})*(?:{'|'.join(STOP_WORDS)})+(?:{_COURTESY})*")
_QUESTION_MARK = re.compile("[?\uff1f\ufe56\ufe16¿؟‽⸮⁇⁈⁉❓❔\u037e\u055e]")


class Usage(NamedTuple):
    """What a command does, and what may follow its name."""

    summary: str
    argument: str = ""
    drops_words: bool = False  # It counts whatever follows it.


COMMANDS = {
    "/stop": Usage(phrase("End this chat's run, and drop what waits"), drops_words=True),
    "/new": Usage(phrase("Start a new session in this chat")),
    "/retry": Usage(phrase("Try the failed messages again")),
    "/status": Usage(phrase("Show what is running and waiting")),
    "/detach": Usage(phrase("Let go of the attached terminal")),
}
WITH_PRESET = COMMANDS | {
    "/project": Usage(
        phrase("List the projects, or move to one; in a group of us two, open a work room"), phrase("[NAME]")
    ),
    "/close": Usage(phrase("End this work room")),
    "/do": Usage(phrase("Run a guest's errand, or list them"), "[N]"),
    "/sessions": Usage(phrase("List this project's recent sessions")),
    "/resume": Usage(phrase("Go on with one of them"), "N"),
    "/handoff": Usage(phrase("Give this session back to a terminal")),
    "/model": Usage(phrase("Show or set the model; default undoes that"), phrase("[NAME]")),
    "/diff": Usage(phrase("Show what the last run changed"), phrase("[PATH]")),
    "/undo": Usage(phrase("Put those files back; again goes further"), phrase("[all|edits|PATH]")),
    "/redo": Usage(phrase("Take the last /undo back")),
    "/allowed": Usage(phrase("List this project's answers of always")),
    "/revoke": Usage(phrase("Forget one of them, or all in every project"), "[N]"),
    "/schedules": Usage(phrase("List the schedules and reminders")),
    "/cancel": Usage(phrase("Cancel one of them"), "N"),
    "/usage": Usage(phrase("Show runs, tokens and cost")),
    "/why": Usage(phrase("Explain what became of the latest messages in other chats")),
    "/help": Usage(phrase("List these commands")),
}


FOR_SESSION = ("/status", "/stop", "/detach", "/help")
# These would act on the bridge's own agent, while the owner is talking to an attached one.
NOT_FOR_SESSION = (
    "/new",
    "/retry",
    "/project",
    "/sessions",
    "/resume",
    "/handoff",
    "/model",
    "/diff",
    "/undo",
    "/redo",
)


def known_commands(*, has_preset: bool, runs_a_host: bool, is_attached: bool) -> Mapping[str, Usage]:
    """Returns the commands that the bridge obeys in a chat. Any other is a message for whoever reads it."""
    of_host = WITH_PRESET if has_preset else COMMANDS if runs_a_host else {}
    return (
        of_host | {name: WITH_PRESET[name] for name in FOR_SESSION + NOT_FOR_SESSION}
        if is_attached
        else of_host
    )


class Command(NamedTuple):
    """One command. `str` of it gives the line that `parse` reads back."""

    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.argument}".strip()

    @property
    def is_stop(self) -> bool:
        return self.name == "/stop"

    @property
    def is_compact(self) -> bool:
        return self.name.lower() == "/compact"


def help_row(name: str, summary: str = "") -> str:
    """Returns a command's line in `/help`, in the owner's language."""
    usage = WITH_PRESET[name]
    command = Command(local(_SHOWN_NAMES.get(name, name)), local(usage.argument))
    return tr("{command}: {summary}", command=command, summary=summary or usage.summary)


def command_in(
    message: Message, words: str, agent: Agent, known: Mapping[str, Usage] = COMMANDS, is_live: bool = False
) -> Command | None:
    """Returns the command that the owner's message gives, after any mention of us.

    `words` is the message's text without its real mentions. During a live run a bare "stop" counts too, since
    it would otherwise wait for the model's next step.
    """
    if not set(message.mentions) <= {agent.id, EVERYONE}:
        return None
    line = without_name(words[: LONGEST + 1], agent)
    command = parse(line, known)
    if is_live and _is_bare_stop(line):
        command = Command("/stop")
    if command and message.attachments:
        return command._replace(argument=DROPPED) if known[command.name].drops_words else None
    return command


def _is_bare_stop(line: str) -> bool:
    letters = "".join(it for it in line.casefold() if not is_filler(it))
    return bool(_BARE_STOP.fullmatch(letters)) and not has_question_mark(line)  # "¿para?" asks "what for?".


def has_question_mark(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text))


def parse(line: str, known: Mapping[str, Usage]) -> Command | None:
    """Reads a command. Its name may have a full-width slash and closing punctuation, and an argument keeps its own."""
    if not (found := _NAME.match(line := line.strip())):
        return None
    name = "/" + SECOND_NAMES.get(found[1], unicodedata.normalize("NFKC", found[1]).lower())
    rest = line[found.end() :]
    attached = rest.split(maxsplit=1)[0] if rest[:1].strip() else ""
    if (usage := known.get(name)) is None or re.match(r"[-./_]?[A-Za-z0-9]", attached):
        return None  # It is a longer word or a path, such as /stop-server.
    has_more = not all(map(is_filler, rest))
    if usage.drops_words:
        return Command(name, DROPPED if has_more else "")
    argument = rest[len(attached) :].strip() if has_more or usage.argument else ""
    is_clean = all(map(is_filler, attached)) and "\n" not in argument and len(line) <= LONGEST
    return Command(name, argument) if is_clean and (usage.argument or not argument) else None


def for_cli(text: str) -> Command | None:
    """Reads a line that may be one of the CLI's own commands. Only the CLI knows whether it has that name."""
    found = _FOR_CLI.fullmatch(text.strip())
    return Command(f"/{found[1]}", found[2] or "") if found else None


def without_name(words: str, agent: Agent) -> str:
    """Returns the words without any `@Name` of ours that was only typed."""
    for start, end, _ in reversed(list(mentions.find(words, mentions.as_typed(agent.name)))):
        words = words[:start] + words[end:]
    return words.strip()


def is_filler(letter: str) -> bool:
    """Returns whether a character is white space or plain punctuation."""
    is_punctuation = unicodedata.category(letter).startswith("P") and letter not in _SIGNS
    return is_punctuation or letter.isspace() or letter in "~～"
