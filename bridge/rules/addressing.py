"""Decides whether a message addresses the agent."""

from collections.abc import Callable, Container

from bridge.rules import names
from bridge.rules.values import EVERYONE, AddressedBy, Agent, Message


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
    if "name" in ways and not message.mentions and any(names.find(message.text, names.as_typed(agent.name))):
        return "name"
    return None
