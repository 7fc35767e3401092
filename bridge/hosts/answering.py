"""One run of the host: from the turns that it covers to a request in `outbox/`, or a failure."""

import asyncio
import json
import logging
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.basics.loose import Json
from bridge.basics.text import one_line, storable
from bridge.formats import prompt
from bridge.formats.turn import Turn
from bridge.hosts import failures
from bridge.hosts.failures import GuestsRefused
from bridge.hosts.presets import PRESETS, Preset
from bridge.hosts.process import HostFailed
from bridge.hosts.visit import ANSWER_LIMIT, Answer, StaleSession, Visit, answer_by_command
from bridge.inbound.composer import Composer
from bridge.outbound.dispatcher import Dispatcher
from bridge.outbound.job import Desk
from bridge.outbound.outbox import Outbox
from bridge.rules import mentions, splitting
from bridge.rules.reasons import Reason
from bridge.rules.silence import spoken_part
from bridge.rules.values import Chat
from bridge.runtime import Runtime
from bridge.store import files
from bridge.store.turns import TurnRecord

log = logging.getLogger(__name__)

HEAD_START = 0.02
OWN_SENDS_WAIT = 900


class Workshop(NamedTuple):
    desk: Desk
    composer: Composer
    dispatcher: Dispatcher
    outbox: Outbox


def answer_file(runtime: Runtime, turn_id: str) -> Path:
    return runtime.home.outbox / f"answer-{turn_id}.json"


def session_fact(runtime: Runtime, chat_id: str) -> str:
    return f"session {runtime.settings.preset} {chat_id}"


async def finish(runtime: Runtime, turn_ids: list[str], reason: Reason) -> None:
    """The files go first. A turn that is marked as running and has no file is known to be over."""
    for turn_id in turn_ids:
        await runtime.disk.insist(partial(runtime.inbox.finish, turn_id))
    await runtime.save(partial(runtime.turns.mark, turn_ids, reason))
    log.info("Turn %s: %s", ", ".join(turn_ids), reason.outcome)


async def fail(runtime: Runtime, chat: Chat, turn_ids: list[str], failure: HostFailed) -> None:
    for turn_id in turn_ids:
        await runtime.disk.insist(partial(runtime.inbox.fail, turn_id))

    def record() -> None:
        runtime.turns.mark(turn_ids, Reason.HOST_FAILED)
        failures.report(runtime, chat, failure)

    await runtime.save(record)
    log.warning("Turn %s: host_failed, since %s.", ", ".join(turn_ids), one_line(str(failure)))


class Run:
    def __init__(self, workshop: Workshop, chat: Chat, records: list[TurnRecord]) -> None:
        self._workshop = workshop
        self._runtime = workshop.desk.runtime
        self._preset: Preset | None = PRESETS.get(self._runtime.settings.preset)
        self._chat = chat
        self._records = records
        self._host: asyncio.Task[Answer | HostFailed] | None = None
        self._stopped = False
        self.turn_ids = [record.id for record in records]
        self.keeps_session = True

    def stop(self) -> None:
        """The caller settles the turns."""
        self._stopped = True
        if self._host:
            self._host.cancel()

    async def carry_out(self) -> None:
        runtime, typing = self._runtime, self._workshop.desk.typing
        await runtime.save_unsynced(partial(runtime.turns.mark, self.turn_ids, Reason.RUNNING))
        try:
            with self._workshop.dispatcher.overhearing(self._chat.id) as already_sent:
                self._host = runtime.spawn(self._await_answer(already_sent))
                await asyncio.wait([self._host], timeout=HEAD_START)
                if not self._host.done():  # so that not even a power cut repeats the run
                    await runtime.sync()
                    await asyncio.wait([self._host])
        finally:
            typing.stop(self._chat.id, "run")
        if self._stopped:
            return
        outcome = self._host.result()
        if isinstance(outcome, HostFailed):
            await fail(runtime, self._chat, self.turn_ids, outcome)
        else:
            await self._deliver(outcome, set(already_sent.values()))

    async def _await_answer(self, already_sent: dict[str, str]) -> Answer | HostFailed:
        outcome = await self._ask_the_host()
        await self._workshop.outbox.scan()  # what the run dropped there goes before its answer
        # If the run's own copy fails after all, it must not take the answer with it.
        if isinstance(outcome, Answer) and outcome.text and outcome.text.strip() in already_sent.values():
            await self._workshop.dispatcher.drain(self._chat, OWN_SENDS_WAIT)
        return outcome

    async def _ask_the_host(self) -> Answer | HostFailed:
        host = self._preset.answer if self._preset else answer_by_command
        try:
            visit = self._visit()
            if not visit.prompt or self._stopped:  # every message was recalled
                return Answer("")
            try:
                answer = await host(visit)
            except StaleSession:
                log.info("The CLI no longer knows the session of %s. Starting a new one.", self._chat.id)
                await self._runtime.save(partial(self._keep_session, None))
                answer = await host(visit._replace(session=None))
        except HostFailed as failure:
            return failure
        except (OSError, UnicodeError) as error:
            return HostFailed(f"its files could not be prepared: {error}")
        if len(answer.text.encode(errors="replace")) > ANSWER_LIMIT:
            return HostFailed(f"its answer was over {ANSWER_LIMIT >> 10} KiB")
        return answer._replace(text=spoken_part(storable(answer.text)).lstrip("\r\n").rstrip())

    def _visit(self) -> Visit:
        runtime, chat, newest = self._runtime, self._chat, self._records[-1]
        trust = "owner" if all(record.trust == "owner" for record in self._records) else "guest"
        has_tools = chat.id == runtime.owner_chat and trust == "owner"
        if self._preset and not (has_tools or runtime.settings.preset_guests):
            raise GuestsRefused(
                f"the {runtime.settings.preset} preset answers only your direct chat. "
                "CLAW_PRESET_GUESTS=on changes that; read the page on security first"
            )
        tools = prompt.TOOL_RULES if self._preset and has_tools else ""
        try:
            turns: list[Turn] = [
                json.loads(runtime.inbox.path(turn_id).read_bytes()) for turn_id in self.turn_ids
            ]
            text = self._workshop.composer.prompt_now(
                chat, turns, self._records[0].first_n, newest.last_n, tools
            )
            addressed = any(turn["addressed"] for turn in turns)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise HostFailed("a turn file was changed and can no longer be read") from None
        if text and tools:
            text += f"\n\nThis turn's id is {newest.id}."
        if chat.id == runtime.owner_chat and not has_tools:  # the owner's session is the owner's alone
            self.keeps_session = False
        session = runtime.records.fact(session_fact(runtime, chat.id)) if self.keeps_session else None
        visit = Visit(
            runtime.home,
            runtime.settings,
            chat.id,
            has_tools,
            text,
            runtime.inbox.path(newest.id),
            trust,
            session,
        )
        visit.prepare()
        if addressed and text:
            self._workshop.desk.typing.start(chat, "run")
        return visit

    async def _deliver(self, answer: Answer, already_sent: set[str]) -> None:
        runtime, newest = self._runtime, self.turn_ids[-1]
        text = answer.text
        is_news = bool(text) and text.strip() not in already_sent
        if is_news:
            request = files.encode({"turn": newest} | self._as_request(text))
            await runtime.disk.insist(partial(self._drop, newest, request))
        for turn_id in self.turn_ids:
            await runtime.disk.insist(partial(runtime.inbox.finish, turn_id))
        reason = Reason.ANSWERED if is_news or already_sent else Reason.SILENT

        def record() -> None:
            runtime.turns.mark(self.turn_ids, reason)
            if is_news:
                runtime.turns.mark([newest], Reason.WOKE)  # its request settles it, once it is sent
            if answer.session and self.keeps_session:
                self._keep_session(answer.session)
            failures.forget(runtime)
            if self._preset and self._chat.id == runtime.owner_chat:
                failures.report_refusals(runtime, answer.refused_tools, self._preset.how_to_allow)

        # The record of the send, or of the next run, syncs this too.
        await runtime.save_unsynced(record)
        await self._workshop.outbox.scan()
        log.info("Turn %s: %s", ", ".join(self.turn_ids), reason.outcome)

    def _drop(self, turn_id: str, request: bytes) -> None:
        """The folder needs no sync: the claim that follows at once has its own."""
        draft = self._runtime.home.scratch / turn_id
        files.write_synced(draft, request)
        draft.rename(answer_file(self._runtime, turn_id))

    def _as_request(self, text: str) -> Json:
        if not self._chat.is_group:
            return {"text": text}
        if splitting.is_lone_emoji(text.strip()):
            return {"action": "react", "emoji": text.strip()}
        members = self._runtime.chats.members(self._chat.id) if "@" in text else []
        named = [person.id for person in mentions.named_in(text, members) if person.id != self._runtime.me]
        return {"text": text, "mentions": [user_id for user_id in named if user_id.startswith("usr_")]}

    def _keep_session(self, session: str | None) -> None:
        self._runtime.records.put_fact(session_fact(self._runtime, self._chat.id), session)
