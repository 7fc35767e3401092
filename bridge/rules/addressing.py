"""Decides whether a message addresses the agent, and whether it is a command to the bridge."""

import re
from collections.abc import Callable, Container

from bridge.rules.values import EVERYONE, AddressedBy, Agent, Message

COMMANDS = ("/stop", "/new", "/retry", "/status")


def addressed_in_group(
    message: Message, agent: Agent, ways: Container[str], we_sent: Callable[[str], bool]
) -> AddressedBy | None:
    """Returns how a group message addresses us, or None if it does not.

    A mention always counts. A reply or a typed name counts only if it is in `ways`.
    """
    if agent.id in message.mentions:
        return "mention"
    if EVERYONE in message.mentions:
        return "all"
    # A quote's preview is the sender's own claim. Only our record says who wrote the original.
    if "reply" in ways and message.reply_to and we_sent(message.reply_to):
        return "reply"
    # A message that really mentions somebody else is for them, whatever names it spells out.
    if "name" in ways and not message.mentions and agent.name and typed_name(agent.name).search(message.text):
        return "name"
    return None


def typed_name(name: str) -> re.Pattern[str]:
    """Returns a pattern for `@Name` where it is not part of a longer name or of an email address."""
    # Chinese, Japanese and Thai put no space after a name, so their letters do not lengthen it.
    letter = r"[^\W\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
    return re.compile(rf"(?<!{letter})@{re.escape(name)}(?!-?{letter})", re.IGNORECASE)


def command_in(message: Message, words: str, agent: Agent) -> str | None:
    """Returns the command, if the owner's message is a command and nothing else.

    `words` is the message's text without its real mentions.
    """
    if message.attachments or not set(message.mentions) <= {agent.id, EVERYONE}:
        return None
    command = words.strip().lower().removeprefix(f"@{agent.name.lower()}").strip()
    return command if command in COMMANDS else None
