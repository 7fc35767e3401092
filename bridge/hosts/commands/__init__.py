"""Carrying out the owner's chat commands, which `rules/commands.py` lists.

`work` has those about runs, `session` those about the owner's project, session and model, `scheduled` those
about schedules, and `reports` those that only say something.
Each class's `handlers` maps a command to a method that returns the reply.
"""

from collections.abc import Awaitable, Callable, Mapping
from typing import NamedTuple

from bridge.directory.directory import Directory
from bridge.inbound.commands import CommandQueue
from bridge.rules import commands
from bridge.rules.values import Chat


class Given(NamedTuple):
    """Where and when a command was given, and what followed its name."""

    chat: Chat
    n: int  # the number of its message
    argument: str


Handler = Callable[[Given], Awaitable[str]]


async def keep_obeying(queue: CommandQueue, handlers: Mapping[str, Handler], directory: Directory) -> None:
    known = {name: commands.WITH_PRESET[name] for name in handlers}
    while True:
        stored = await queue.oldest()
        line = stored.message.text
        # Release 1.0.0 stored the line with its mention, before or after the command.
        without_mention = line.replace(f"@{directory.agent.name}", "").removeprefix("@all")
        command = commands.parse(line, known) or commands.parse(without_mention, known)
        if command:
            reply = await handlers[command.name](
                Given(directory.chat(stored.message.chat_id), stored.n, command.argument)
            )
        else:
            reply = "The bridge's settings changed before it could carry out that command. Send it again."
        await queue.conclude(stored, reply)
