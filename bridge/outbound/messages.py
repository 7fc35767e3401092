"""The actions that speak: send, react and typing."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from bridge.basics.ids import message_id
from bridge.basics.loose import Json
from bridge.basics.text import one_line
from bridge.clawchat import uplink, uploads
from bridge.clawchat.uplink import Quoted
from bridge.directory.directory import STALE_WAIT
from bridge.outbound.job import Job, patiently
from bridge.outbound.request import Failure, invalid, shown
from bridge.outbound.sendable import open_sendable
from bridge.rules import mentions, splitting
from bridge.rules.reasons import Reason
from bridge.rules.silence import spoken_part
from bridge.rules.values import EVERYONE, Attachment, Chat, Person

LATE_ANSWER = 600
TYPING_SECONDS = 60
MENTION_ROOM = 64  # fixed, since a name can change between two tries and the parts must not
REQUEST = "request"  # as the holder of a typing signal


def is_silent(values: Json) -> bool:
    return not values.get("files") and not spoken_part(values.get("text", ""))


def names_in_place_of_ids(values: Json) -> list[str]:
    return [
        who for who in values.get("mentions", ()) if who.lower() != EVERYONE and not who.startswith("usr_")
    ]


async def send(job: Job) -> Json:
    if is_silent(job.values):
        return await _stay_silent(job)
    chat = await job.chat()
    sent: list[str] = []
    try:
        await _send_parts(job, chat, sent)
    except Failure as failure:
        failure.progress = {"chat_id": chat.id, "message_ids": sent} if sent else {}
        raise
    finally:
        job.desk.typing.stop(chat.id, REQUEST)
    return {"status": "sent", "chat_id": chat.id, "message_ids": sent}


async def _stay_silent(job: Job) -> Json:
    if not job.turn and not job.values.get("text", "").strip():
        raise invalid('"text" is empty. Give some text or "files", or name a "turn" to pass on it.')
    if chat_id := job.known_chat_id:
        job.desk.typing.stop(chat_id, REQUEST)
    await job.runtime.save(partial(_settle_turn, job, Reason.SILENT))
    return {"status": "silent"} | ({"chat_id": chat_id} if chat_id else {})


async def _send_parts(job: Job, chat: Chat, sent: list[str]) -> None:
    """The parts and their ids follow from the request alone, so a restart resumes where it stopped."""
    history, courier = job.runtime.history, job.desk.courier
    room = max(splitting.LIMIT // 4, splitting.LIMIT - MENTION_ROOM * len(job.values.get("mentions", ())))
    parts = splitting.split(spoken_part(job.values.get("text", "")), room) or [""]
    ids = [message_id(job.claim.id, n) for n in range(len(parts))]
    sent += (part_id for part_id in ids if history.we_sent(part_id))
    if sent == ids:
        return
    await courier.check_open(chat)
    woven = mentions.weave(parts, await _mentioned(job, chat))
    files = await _upload(job)
    for part_id, pieces in list(zip(ids, woven, strict=True))[len(sent) :]:
        await courier.say(
            chat,
            part_id,
            pieces,
            files if part_id == ids[-1] else (),
            _quoted(job, chat) if part_id == ids[0] else None,
            and_commit=partial(_settle_turn, job, Reason.ANSWERED),
        )
        sent.append(part_id)


async def _mentioned(job: Job, chat: Chat) -> list[Person]:
    directory, chats = job.desk.directory, job.runtime.chats
    if names := names_in_place_of_ids(job.values):
        await directory.members(chat.id).ready(STALE_WAIT)
        wanted = names[0].removeprefix("@").casefold()
        matches = [member for member in chats.members(chat.id) if wanted in member.name.casefold()]
        found = ", ".join(f"{member.id} ({one_line(member.name, 40)})" for member in matches)
        hint = f"Members who match: {found}." if found else "No member matches; list_members shows them all."
        raise invalid(f'"mentions" takes user ids or "all", not a name such as {shown(names[0])}. {hint}')
    people = []
    for user_id in job.values.get("mentions", ()):
        if user_id.lower() == EVERYONE:
            people.append(Person(EVERYONE, EVERYONE, "unknown"))
            continue
        if chat.is_group:
            await directory.members(chat.id).ready(STALE_WAIT)
        if not chats.person(user_id):
            await directory.person(user_id).ready(STALE_WAIT)
        person = directory.who(user_id)
        people.append(person._replace(name=person.name.removeprefix("@")))
    return people


async def _upload(job: Job) -> list[Attachment]:
    """Every file is checked before the first is uploaded, and uploaded before any text is sent."""
    runtime, names = job.runtime, job.values.get("files", ())
    with ExitStack() as stack:
        roots = runtime.settings.file_roots
        opened = [stack.enter_context(open_sendable(name, runtime.home, roots)) for name in names]
        upload = partial(uploads.upload, job.desk.rest, runtime.settings.media_url)
        return [
            await patiently(partial(upload, file, Path(name).name))
            for file, name in zip(opened, names, strict=True)
        ]


def _quoted(job: Job, chat: Chat) -> Quoted | None:
    runtime, target = job.runtime, job.values.get("reply_to")
    is_late = job.turn and runtime.clock.server() - job.turn.made_at > LATE_ANSWER
    if original := runtime.history.find(
        target or (job.turn.last_message_id if job.turn and is_late else ""), chat.id
    ):
        text = original.text or ", ".join(file.name for file in original.attachments)
        return Quoted(original.id, original.sender_id, job.desk.directory.who(original.sender_id).name, text)
    return Quoted(target) if target else None


def _settle_turn(job: Job, reason: Reason) -> None:
    if job.turn:
        job.runtime.turns.mark_reply(job.turn.id, reason)


async def react(job: Job) -> Json:
    chat = await job.chat()
    target = job.values.get("message_id") or (job.turn.last_message_id if job.turn else "")
    frame = uplink.reaction(chat.id, target, job.values["emoji"], job.values.get("removed", False))
    try:
        await job.desk.courier.deliver(chat, frame)
    finally:
        job.desk.typing.stop(chat.id, REQUEST)
    await job.runtime.save(partial(_settle_turn, job, Reason.ANSWERED))
    return {"status": "sent", "chat_id": chat.id, "message_ids": []}


async def typing(job: Job) -> Json:
    chat, on = await job.chat(), job.values.get("on", True)
    if not on:
        job.desk.typing.stop(chat.id, REQUEST)
    await job.desk.courier.check_open(chat)
    if not (chat.is_group or chat.peer_id):
        raise Failure("not_member", "The agent is not in that chat. list_conversations shows the real ones.")
    if on:
        job.desk.typing.start(chat, REQUEST, TYPING_SECONDS)
    return {"status": "done", "chat_id": chat.id, "result": {"on": on}}
