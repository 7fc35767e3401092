"""Telling the owner what went wrong with the host: in their direct chat, and once for each cause."""

import re

from bridge.basics.ids import folder_name
from bridge.basics.text import one_line, plain_lines
from bridge.hosts.process import HostFailed
from bridge.rules.values import Chat
from bridge.runtime import Runtime

DETAIL_LIMIT = 700
MOST_CAUSES = 10  # a guest who can vary the error must not be able to flood the owner

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SERIALS = re.compile(r"[\w-]{8,}(?<=\d)[\w-]*|\d+")  # ids, times and pids make no new cause


class GuestsRefused(HostFailed):
    pass


def place(runtime: Runtime, chat: Chat) -> str:
    if chat.is_group:
        return f'the group "{one_line(chat.title, 60) or chat.id}"'
    peer = runtime.chats.person(chat.peer_id or "")
    return (
        "this chat"
        if chat.id == runtime.owner_chat
        else f'the chat with "{one_line(peer.name if peer else chat.id, 60)}"'
    )


def report(runtime: Runtime, chat: Chat, failure: HostFailed) -> None:
    """Call it inside a commit."""
    lines = plain_lines(_COLOURS.sub("", failure.detail).strip()[-DETAIL_LIMIT:].replace("```", "'''"))
    if isinstance(failure, GuestsRefused):  # runs in the owner's chat succeed meanwhile, and prove nothing
        topic, cause = "told_guests_refused", runtime.settings.preset
    else:
        last_words = next((line for line in reversed(lines) if re.search(r"[^\W\d]", line)), "")
        topic, cause = "told_failures", folder_name(f"{failure} {_SERIALS.sub('', last_words)}")
    told = runtime.records.fact(topic, [])
    if cause in told or len(told) >= MOST_CAUSES:
        return
    runtime.records.put_fact(topic, [*told, cause])
    paragraphs = [f"The host did not answer in {place(runtime, chat)}: {failure}."]
    paragraphs += ["\n".join(["```", *lines, "```"])] if lines else []
    paragraphs.append("The turn is kept in inbox/failed/. Send /retry to run it again.")
    # It can quote a guest, so it must never become context in the one chat that has tools.
    runtime.tell_owner("\n".join(paragraphs), is_context=False)


def report_refusals(runtime: Runtime, tools: tuple[str, ...], how_to_allow: str) -> None:
    """Once for each tool, and again after the owner has changed what is allowed. Call it inside a commit."""
    settings = runtime.settings
    allowed = [settings.preset, settings.preset_access, *settings.preset_args]
    told_under, told = runtime.records.fact("told_refusals", [allowed, []])
    told = told if told_under == allowed else []
    if news := sorted({one_line(tool, 40) for tool in tools} - set(told)):
        runtime.records.put_fact("told_refusals", [allowed, told + news])
        edits = "CLAW_PRESET_ACCESS=edit allows edits. " * (settings.preset_access == "read")
        runtime.tell_owner(
            f"This was refused: {', '.join(news)}. {edits}To allow more, {how_to_allow}, then restart the bridge."
        )


def forget(runtime: Runtime) -> None:
    """After a run that worked, the next failure is news again. Call it inside a commit."""
    runtime.records.put_fact("told_failures", None)
