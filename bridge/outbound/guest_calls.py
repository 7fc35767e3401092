"""Carrying out what `rules/guest_tools.py` allows a guest's run, with the search and the `send` that any host has."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime

from bridge.basics.clock import DAY, Clock, timestamp
from bridge.basics.ids import new_id
from bridge.basics.running import in_own_thread, log
from bridge.basics.untrusted import Json, one_line
from bridge.config.home import Home
from bridge.config.settings import LiveSettings
from bridge.formats.receipt import Failure
from bridge.formats.requests import Send
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.actions.searching import AsLines
from bridge.outbound.job import read_request
from bridge.outbound.outbox import Outbox
from bridge.rules import guest_tools as rules
from bridge.rules.guest_tools import GuestChat, GuestRun, reminder_id_in, reminder_name
from bridge.store import files
from bridge.store.chats import Chats
from bridge.store.disk import Disk
from bridge.store.guest_uses import GuestUses
from bridge.store.history import History
from bridge.store.projects import Projects
from bridge.store.search import Search, numbers_of_matches

# Even if JSON must escape every character of a message, it then fits in a result.
LONGEST_TEXT = 2000
MOST_FILES = 5


@dataclass(kw_only=True, repr=False, eq=False)
class GuestCalls:
    """Takes every call of a guest's run, whichever CLI made it. A result with `error` is a refusal."""

    settings: LiveSettings
    scheduling: Scheduling
    outbox: Outbox
    as_lines: AsLines
    fresh_from: Callable[[str], int]  # A search goes no further back than a prompt does.
    clock: Clock
    disk: Disk
    history: History
    projects: Projects
    chats: Chats
    uses: GuestUses
    home: Home

    async def call(self, tool: str, arguments: Json, run: GuestRun) -> Json:
        request = rules.scope_call(tool, arguments, run, self._chat(run.chat_id))
        log.info("A guest's call in %s: %s", run.chat_id, type(request).__name__)
        match request:
            case rules.CallRefused(why):
                return {"error": why}
            case rules.ReadHistory():
                return await self._read_history(request)
            case rules.SetReminder():
                return await self._set_reminder(request)
            case rules.ListReminders(chat_id):
                return {"reminders": list(self._waiting(chat_id))}
            case rules.CancelReminder(chat_id, reminder_id):
                if await self.scheduling.cancel(reminder_name(chat_id, reminder_id)):
                    return {"cancelled": reminder_id}
                return {"error": "That reminder is already being posted."}
            case rules.SearchWeb(chat_id):
                await self.disk.commit(self.uses.add_search, chat_id, self.clock.server())
                return {}

    def _chat(self, chat_id: str) -> GuestChat:
        """Gathers the facts. Reminders are counted by their files, so a crash leaves no count to put right."""
        now = self.clock.server()
        pattern = reminder_name(chat_id, "*")
        waiting = [path.name for path in self.home.outbox.glob(pattern)]
        claimed = [path.name for path in self.home.claims.glob(f"*/{pattern}")]
        return GuestChat(
            is_owners=self.projects.own_chat(chat_id) == chat_id,
            fresh_from=self.fresh_from(chat_id),
            members=self.chats.members(chat_id),
            waiting=[reminder_id_in(name) for name in waiting],
            reminders=len({*waiting, *claimed, *self.uses.reminders_since(chat_id, now - DAY)}),
            searches=self.uses.searches_since(now - DAY),
            now=now,
        )

    async def _read_history(self, request: rules.ReadHistory) -> Json:
        history = self.history
        if request.before and not history.find(request.before, request.chat_id):
            return {"error": '"before" is no message of this chat. Give the oldest "id" of the last result.'}
        before = history.number_of(request.before) if request.before else history.last_n() + 1
        with_groups = self.settings.now.groups
        search = Search(
            request.query, request.chat_id, before, with_groups, rules.MOST_FOUND + 1, request.after
        )
        numbers = await in_own_thread(numbers_of_matches, self.home.database, search)
        return rules.as_found(self._messages(numbers))

    def _messages(self, numbers: list[int]) -> Iterator[Json]:
        """Yields what the model may see of each. A quote is left out, since it can be from behind the wall."""
        for stored in filter(None, map(self.history.numbered, numbers)):
            [line] = self.as_lines([stored], {})
            spoken = (file.get("transcript", "") for file in line["attachments"])
            text = "\n".join(filter(None, [line["text"], *spoken]))
            names = [one_line(file["name"], 80) for file in line["attachments"][:MOST_FILES]]
            yield {
                "id": line["id"],
                "sent_at": self._local(stored.message.sent_at),
                "sender": one_line(line["sender"]["name"], 80),
                "kind": "owner" if line["sender"]["is_owner"] else line["sender"]["kind"],
                "text": text if len(text) <= LONGEST_TEXT else f"{text[:LONGEST_TEXT]}…",
            } | ({"files": names} if names else {})

    async def _set_reminder(self, request: rules.SetReminder) -> Json:
        """Parks a `send`. It is synced before the model is told, since the model then gives its word."""
        name = reminder_name(request.chat_id, reminder_id := new_id())
        keys = {"text": request.text, "mentions": request.mentions, "at": timestamp(request.at)}
        await self.outbox.write(name, {"chat_id": request.chat_id, "run_in": request.chat_id} | keys)
        await self.disk.write(files.sync_folder, self.home.outbox)
        await self.outbox.take([name])
        return {"id": reminder_id, "will_be_posted_here_at": self._local(request.at)}

    def _waiting(self, chat_id: str) -> Iterator[Json]:
        for path in sorted(self.home.outbox.glob(reminder_name(chat_id, "*"))):
            with contextlib.suppress(Failure):
                if isinstance(request := read_request(path), Send) and request.at:
                    yield {
                        "id": reminder_id_in(path.name),
                        "at": self._local(request.at),
                        "text": request.text,
                    }

    def _local(self, moment: float) -> str:
        """Writes a time in the zone that the prompt uses."""
        zone = self.settings.now.timezone
        return datetime.fromtimestamp(moment, zone).astimezone(zone).isoformat(timespec="seconds")
