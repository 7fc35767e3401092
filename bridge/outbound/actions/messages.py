"""The actions that speak, which are send, react and typing, and the files that a `send` may take with it."""

import contextlib
import hashlib
import io
import os
import re
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from bridge.basics.clock import Clock
from bridge.basics.ids import message_id
from bridge.basics.running import Part, T, in_own_thread
from bridge.basics.untrusted import one_line
from bridge.clawchat import frames, media
from bridge.clawchat.frames import Quoted
from bridge.clawchat.http import Outage, Refusal
from bridge.clawchat.media import SIZE_LIMIT
from bridge.clawchat.rest import Rest, with_retries
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.directory import STALE_WAIT, Directory
from bridge.formats.keys import shown
from bridge.formats.receipt import Failure, Progress, Receipt, done, invalid
from bridge.formats.requests import React, Send, Typing
from bridge.outbound.delivery import Delivery, Saying, TypingSignal
from bridge.outbound.job import Destinations, Job, as_failure
from bridge.rules import mentions, splitting
from bridge.rules.showing import code_block, in_quotes
from bridge.rules.silence import spoken_part
from bridge.rules.values import EVERYONE, Attachment, Chat, Person, is_scheduled
from bridge.store.disk import Store
from bridge.turns.states import Move
from bridge.turns.turns import Turns

_ENV_FILE = re.compile(r"(?i)\.env(\..+)?(?<!example)(?<!sample)(?<!template)(?<!dist)")
LONG_TEXT = 50_000
LATE_ANSWER = 600  # An answer this long after its turn quotes the turn's last message.
TYPING_SECONDS = 60
# The room left for each mention is fixed, because a name can change between two tries and the parts must not.
MENTION_ROOM = 64

FAILED_REPLY = {
    "muted": Move.REPLY_MUTED,
    "groups_off": Move.REPLY_GROUPS_OFF,
    "not_member": Move.REPLY_LEFT_GROUP,
}

UNREACHABLE = (*FAILED_REPLY, "agent_muted", "chat_not_found")


class Inspected(NamedTuple):
    """A file as it is now: where it really is, its size and its SHA-256."""

    path: str
    size: int
    checksum: str


class Uploader(Part):
    """Uploads a request's files. It checks them all first, so that a refused one leaves nothing half sent."""

    _home: Home
    _settings: LiveSettings
    _rest: Rest

    async def inspect(self, request: Send, chat_id: str | None) -> list[Inspected]:
        def of(name: str) -> Inspected:
            with self._open(name, request, chat_id) as file:
                path = os.path.realpath(self._home.root / os.path.expanduser(name))
                return Inspected(path, os.fstat(file.fileno()).st_size, _checksum(file))

        return await in_own_thread(lambda: list(map(of, request.files))) if request.files else []

    async def upload(self, request: Send, chat_id: str, approved: Sequence[str] | None) -> list[Attachment]:
        """Uploads the files. If the owner has approved them, each must have the checksum that it had then."""
        for name in request.files:
            self._open(name, request, chat_id).close()
        if approved is not None:
            for number, found in enumerate(await self.inspect(request, chat_id)):
                _require_same(request.files[number], [found.checksum], approved[number : number + 1])
        uploaded = []
        for number, name in enumerate(request.files):  # One is open at a time, to spare file descriptors.
            file = self._open(name, request, chat_id)
            if approved is not None:
                file = await in_own_thread(self._frozen, name, file, approved[number])
            with file:
                place = (self._rest, self._settings.now.media_url)
                uploaded.append(await with_retries(media.upload, *place, file, Path(name).name))
        return uploaded

    def _open(self, name: str, request: Send, chat_id: str | None) -> BinaryIO:
        """Opens a file. A model often leaves its work in the temporary folder, and may show that to its own chat."""
        roots = self._settings.now.file_roots
        if request.by_model and request.run_in == chat_id:
            roots += tuple(Path(folder).resolve() for folder in (tempfile.gettempdir(), "/tmp"))
        return open_sendable(name, self._home, roots)

    def _frozen(self, name: str, file: BinaryIO, checksum: str) -> BinaryIO:
        """Returns a checked copy of the file, since the agent could still write to it during the upload."""
        try:
            with file:
                copy = tempfile.TemporaryFile(dir=self._home.scratch)  # noqa: SIM115
                shutil.copyfileobj(file, copy)
            copy.seek(0)
            _require_same(name, [_checksum(copy)], [checksum])
        except OSError as error:
            raise _refused(name, f"cannot be copied: {error.strerror}.") from None
        return copy


def _checksum(file: BinaryIO) -> str:
    return hashlib.file_digest(cast(io.BufferedReader, file), "sha256").hexdigest()


def _require_same(name: str, now: Sequence[str], approved: Sequence[str]) -> None:
    if now != approved:
        raise _refused(name, "has changed since the owner was asked. Ask again.")


def _refused(name: str, why: str) -> Failure:
    return Failure("file_refused", f"The file {shown(name)} {why}")


def open_sendable(name: str, home: Home, roots: Sequence[Path]) -> BinaryIO:
    """Checks a file by where it really is, whatever links lead there, and opens it.

    The upload reads this descriptor, so a later swap of the path does nothing.
    """

    refused = partial(_refused, name)

    try:
        # Without `strict`, a loop of links would end the resolving, and hide the links after it.
        path = Path(os.path.realpath(home.root / os.path.expanduser(name), strict=True))
        within = [path.relative_to(root) for root in roots if path.is_relative_to(root)]
        if not within:
            raise refused(
                f"is outside CLAW_FILE_ROOTS. Copy it into {roots[0]}, or set that to every folder that may be sent."
            )
        found = path.lstat()
        if not stat.S_ISREG(found.st_mode):
            raise refused("is not a plain file. Send a folder as an archive.")
        if all(map(_is_named_private, within)) or _is_private(path, found, home):
            raise refused("is private: .env files, .claw/ and turn files are never sent.")
        if found.st_size > SIZE_LIMIT:
            raise Failure("too_large", f"The file {shown(name)} is over 100 MiB. Split or compress it.")
        if not found.st_size:
            raise refused("is empty, and the server refuses an empty file.")
        file = open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")  # noqa: SIM115
    except UnicodeError:
        raise refused("has a name that this locale cannot spell. Run the bridge in a UTF-8 locale.") from None
    except OSError as error:
        raise refused(f"cannot be read: {error.strerror}. A relative path starts at the home.") from None
    if not os.path.samestat(found, os.fstat(file.fileno())):
        file.close()
        raise refused("changed while it was being checked. Send it again.")
    return file


def _is_named_private(path: Path) -> bool:
    """Judges by name alone, which covers another agent's home too."""
    return bool(_ENV_FILE.fullmatch(path.name)) or ".claw" in (part.lower() for part in path.parts)


def _is_private(path: Path, found: os.stat_result, home: Home) -> bool:
    turn_folders = (home.inbox, home.quiet, home.failed_turns)
    if _is_one_of(found, [home.env_file]) or _is_one_of(path.parent.stat(), turn_folders):
        return True
    if any(_is_one_of(folder.stat(), [home.private]) for folder in path.parents):
        return True
    ours = chain(home.private.rglob("*"), *(folder.glob("*.json") for folder in turn_folders))
    return found.st_nlink > 1 and _is_one_of(found, ours)


def _is_one_of(found: os.stat_result, paths: Iterable[Path]) -> bool:
    return any(path.exists() and os.path.samestat(found, path.stat()) for path in paths)


class Messages(Part):
    """Carries out `send`, `react` and `typing`, and records the fate of the turn that a reply names."""

    _turns: Turns
    _directory: Directory
    _destinations: Destinations
    _delivery: Delivery
    _typing: TypingSignal
    _uploader: Uploader
    _clock: Clock
    _store: Store

    @contextlib.asynccontextmanager
    async def _replying(self, job: Job) -> AsyncIterator[None]:
        """Records a failure as the fate of the turn that the reply names."""
        try:
            yield
        except (Failure, Outage, Refusal) as error:
            code = as_failure(error).code
            if job.turn and code != "invalid_request":
                await self._turns.move([job.turn.id], FAILED_REPLY.get(code, Move.REPLY_FAILS))
            raise

    async def preview_send(self, request: Send, job: Job) -> dict[str, str]:
        """Notes each file's checksum too, so that a yes covers these bytes and no others."""
        chat_id = job.chat_id
        if chat_id and not job.request.target.user_id:
            await self._delivery.check_open(chat := await self._destinations.identify(chat_id))
            await self._mentioned(request, chat)
        found = await self._uploader.inspect(request, chat_id)
        await self._store.write(job.claim.note, "shown_files", [it.checksum for it in found])
        text = spoken_part(request.text)
        listing = (f"{it.size:,} bytes: " + it.path.replace("\n", "<U+000A>") for it in found)
        without_text = "" if found else "It is no message: I would stay silent there."
        return {
            "text": code_block(text) if text else without_text,
            "files": "Files:\n" + code_block("\n".join(listing)) if found else "",
            "reply_to": self._about("In reply to", request.reply_to, chat_id),
        }

    async def preview_react(self, request: React, job: Job) -> dict[str, str]:
        target = request.message_id or (job.turn.last_message_id if job.turn else "")
        about = self._about("Taken back from" if request.removed else "To", target, job.chat_id)
        return {"emoji": f"{code_block(request.emoji)}\n{about}", "message_id": "", "removed": ""}

    def _about(self, label: str, message_id: str | None, chat_id: str | None) -> str:
        original = self._store.history.find(message_id or "", chat_id or "")
        return f"{label}: {in_quotes(original.text if original else message_id or '')}"

    async def send(self, request: Send, job: Job) -> Receipt:
        if request.is_silent and not (job.turn or request.text.strip()):
            raise invalid('"text" is empty. Give some text or "files", or name a "turn" to pass on it.')
        if request.is_silent:
            return await self._pass(job)
        sent: list[str] = []
        async with self._replying(job):
            chat = await self._destinations.chat_to_speak_in(job)
            try:
                chat = await self._send_where_it_belongs(request, job, chat, sent)
            except Failure as failure:
                if sent:
                    failure.progress = Progress(chat_id=chat.id, message_ids=sent)
                raise
            finally:
                self._typing.stop(chat.id, "request")
        return Receipt(status="sent", chat_id=chat.id, message_ids=sent)

    async def _send_where_it_belongs(self, request: Send, job: Job, chat: Chat, sent: list[str]) -> Chat:
        """Sends to the direct chat what a work room can no longer take, or what its run says while it is muted."""
        try:
            await self._send_parts(request, job, chat, sent)
        except Failure as failure:
            is_open = self._store.projects.is_work_room(chat.id)
            if not chat.is_work_room or (is_open and not (request.run_in and failure.code in UNREACHABLE)):
                raise
            await self._delivery.rooms.owner_is_told()
            sent.clear()
            direct = self._directory.chat(self._directory.owner_chat)
            await self._send_parts(request, job, direct, sent)
            return direct
        return chat

    async def react(self, request: React, job: Job) -> Receipt:
        target = request.message_id or (job.turn.last_message_id if job.turn else "")
        if not target or is_scheduled(target):
            return await self._pass(job)
        async with self._replying(job):
            chat = await self._destinations.chat_to_speak_in(job)
            frame = frames.reaction(chat.id, target, request.emoji, request.removed)
            try:
                await self._delivery.deliver(chat, frame)
            finally:
                self._typing.stop(chat.id, "request")
        if job.turn:
            await self._turns.move([job.turn.id], Move.REPLY_SENT)
        return Receipt(status="sent", chat_id=chat.id, message_ids=[])

    async def typing(self, request: Typing, job: Job) -> Receipt:
        chat = await self._destinations.chat_to_speak_in(job)
        if not request.on:
            self._typing.stop(chat.id, "request")
        await self._delivery.check_open(chat)
        if not (chat.is_group or chat.peer_id):
            advice = "list_conversations shows the real ones."
            raise Failure("not_member", f"The agent is not in that chat. {advice}")
        if request.on:
            self._typing.start(chat, "request", TYPING_SECONDS)
        return done({"on": request.on}, chat.id)

    async def _pass(self, job: Job) -> Receipt:
        receipt = Receipt(status="silent")
        if chat_id := job.chat_id:
            self._typing.stop(chat_id, "request")
            receipt["chat_id"] = chat_id
        if job.turn:
            await self._turns.move([job.turn.id], Move.REPLY_SILENT)
        return receipt

    async def _send_parts(self, request: Send, job: Job, chat: Chat, sent: list[str]) -> None:
        """Sends the parts not yet sent. Their ids follow from the claim, so a restart goes on where it stopped."""
        room = max(splitting.LIMIT // 4, splitting.LIMIT - MENTION_ROOM * len(request.mentions))
        project = None if request.at else request.project  # A reminder is no part of the work that set it.
        heading = self._store.projects.heading(job.chat_id or chat.id, project)
        text = heading + spoken_part(request.text)
        parts = await _off_the_loop(partial(splitting.split, text, room), request) or [""]
        ids = [message_id(job.claim.seed or job.claim.id, n) for n in range(len(parts))]
        sent += (part_id for part_id in ids if self._store.history.we_sent(part_id))
        if sent == ids:
            return
        await self._delivery.check_open(chat)
        mentioned = await self._mentioned(request, chat)
        woven = await _off_the_loop(partial(mentions.weave, parts, mentioned), request)
        files = await self._uploader.upload(request, chat.id, job.claim.shown_files or request.approved)
        answered = job.turn and partial(self._turns.move_in_commit, job.turn.id, Move.REPLY_SENT)
        turn_id = job.turn.id if job.turn and not request.at else None
        for part_id, pieces in list(zip(ids, woven, strict=True))[len(sent) :]:
            quoted = self._quoted(request, job, chat) if part_id == ids[0] else None
            attached = files if part_id == ids[-1] else ()
            saying = Saying(
                self._is_context(request, chat), True, project, turn_id, answered, attached, quoted
            )
            await self._delivery.say(chat, part_id, pieces, saying)
            sent.append(part_id)

    def _is_context(self, request: Send, chat: Chat) -> bool:
        """Returns False for an aside, and for the words of a guest's run whose group has become a work room."""
        if chat.is_work_room and request.run_in == chat.id and not request.project:
            return False
        return not (request.aside and chat.id == self._store.projects.own_chat(chat.id))

    async def _mentioned(self, request: Send, chat: Chat) -> list[Person]:
        directory = self._directory
        if names := request.mentioned_names:
            await directory.members(chat.id).ready(STALE_WAIT)
            wanted = names[0].removeprefix("@").casefold()
            matches = (it for it in directory.chats.members(chat.id) if wanted in it.name.casefold())
            hint = "No member matches; list_members shows them all."
            if found := ", ".join(f"{member.id} ({one_line(member.name, 40)})" for member in matches):
                hint = f"Members who match: {found}."
            raise invalid(f'"mentions" takes user ids or "all", not a name such as {shown(names[0])}. {hint}')
        people = []
        for user_id in request.mentions:
            if user_id.lower() == EVERYONE:
                people.append(Person(EVERYONE, EVERYONE, "unknown"))
                continue
            if chat.is_group:
                await directory.members(chat.id).ready(STALE_WAIT)
            if directory.who(user_id).name == user_id:  # We have no name for them yet.
                await directory.person(user_id).ready(STALE_WAIT)
            person = directory.who(user_id)
            people.append(person._replace(name=person.name.removeprefix("@")))
        return people

    def _quoted(self, request: Send, job: Job, chat: Chat) -> Quoted | None:
        target = request.reply_to
        if not target and job.turn and self._clock.server() - job.turn.made_at > LATE_ANSWER:
            target = job.turn.last_message_id
        if is_scheduled(target):
            return None
        if target and (original := self._store.history.find(target, chat.id)):
            text = original.text or ", ".join(file.name for file in original.attachments)
            return Quoted(original.id, original.sender_id, self._directory.who(original.sender_id).name, text)
        is_moved = job.chat_id not in (None, chat.id) and chat.id == self._directory.owner_chat
        return Quoted(request.reply_to) if request.reply_to and not is_moved else None


async def _off_the_loop(work: Callable[[], T], request: Send) -> T:
    """Does work on a request's text. A long text gets a thread, since 2 MiB of emoji take seconds to split."""
    return await in_own_thread(work) if len(request.text) > LONG_TEXT else work()
