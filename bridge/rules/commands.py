"""Recognises the owner's commands to the bridge."""

from collections.abc import Mapping
from typing import NamedTuple

from bridge.rules import names
from bridge.rules.values import EVERYONE, Agent, Message


class Usage(NamedTuple):
    """What a command does, and what may follow its name."""

    summary: str
    argument: str = ""


COMMANDS = {
    "/stop": Usage("End this chat's run, and discard its turns"),
    "/new": Usage("Start a new session in this chat"),
    "/retry": Usage("Run the failed turns again"),
    "/status": Usage("Show what is running and waiting"),
}
WITH_PRESET = COMMANDS | {
    "/project": Usage("List the projects, or move to one", "[NAME]"),
    "/sessions": Usage("List this project's recent sessions"),
    "/resume": Usage("Go on with one of them", "N"),
    "/handoff": Usage("Give this session back to a terminal"),
    "/model": Usage("Show or set the model; default undoes that", "[NAME]"),
    "/revoke": Usage("Forget every answer of always"),
    "/schedules": Usage("List the schedules and reminders"),
    "/cancel": Usage("Cancel one of them", "N"),
    "/usage": Usage("Show runs, tokens and cost"),
    "/why": Usage("Explain what became of the latest messages in other chats"),
    "/help": Usage("List these commands"),
}


class Command(NamedTuple):
    """One command. `str` of it gives the line that `parse` reads back."""

    name: str
    argument: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.argument}".strip()


def command_in(
    message: Message, words: str, agent: Agent, known: Mapping[str, Usage] = COMMANDS
) -> Command | None:
    """Returns the command, if the owner's message is a command and nothing else, after any mention of us.

    `words` is the message's text without its real mentions.
    """
    if message.attachments or not set(message.mentions) <= {agent.id, EVERYONE} or len(words) > 1000:
        return None
    line = words.strip()
    for name in names.as_typed(agent.name):
        if names.key(line).startswith(f"@{names.key(name)}") and (
            found := parse(line[len(name) + 1 :], known)
        ):
            return found
    return parse(line, known)


def parse(line: str, known: Mapping[str, Usage]) -> Command | None:
    name, *rest = line.split(maxsplit=1) or [""]
    command = Command(name.lower(), rest[0].strip() if rest else "")
    usage = known.get(command.name)
    if usage is None or "\n" in command.argument or (command.argument and not usage.argument):
        return None
    return command
