"""Decides each call of a tool in a guest's run. Such a run gains tools, and no power.

The model's arguments never choose a chat, a file or whom to notify. A call that is allowed becomes a request for the
run's own chat, built from the few values that were checked here.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from bridge.basics.clock import DAY, parse_timestamp, timestamp
from bridge.basics.ids import folder_name
from bridge.basics.untrusted import Json, storable
from bridge.rules import mentions
from bridge.rules.silence import answer_text
from bridge.rules.values import Person

HISTORY = "history"
REMIND = "remind"
WEB_SEARCH = "web_search"  # The CLI has its own name for this one, and carries it out itself.

CALLS_PER_RUN = 10
SEARCHES_PER_DAY = 50
REMINDERS_PER_CHAT = 10
LONGEST_REMINDER = 500
FURTHEST_AHEAD = 366 * DAY
LONGEST_QUERY = 1000
MOST_FOUND = 50
FOUND_CHARACTERS = 20_000
REMINDER_PREFIX = "guest-reminder-"


class GuestRun(NamedTuple):
    """What a run brings to each of its calls."""

    chat_id: str
    offered: Collection[str]
    has_human: bool  # A human wrote one of its messages.
    calls: int  # before this one, including those that were refused


class GuestChat(NamedTuple):
    """How the run's chat stands at the time of a call."""

    is_owners: bool  # It has become a work room since the run began.
    fresh_from: int  # the number of its last `/new`, or of its wall
    members: Sequence[Person]
    waiting: Collection[str]  # the ids of its reminders that can still be cancelled
    reminders: int  # those not yet posted, and those posted in the last day
    searches: int  # by all guests, in the last day
    now: float


class ReadHistory(NamedTuple):
    chat_id: str
    after: int
    query: str
    before: str  # a message's id, or empty


class SetReminder(NamedTuple):
    chat_id: str
    text: str
    at: float
    mentions: Sequence[str]


class CancelReminder(NamedTuple):
    chat_id: str
    id: str


class ListReminders(NamedTuple):
    chat_id: str


class SearchWeb(NamedTuple):
    chat_id: str


class CallRefused(NamedTuple):
    why: str  # for the model


GuestRequest = ReadHistory | SetReminder | CancelReminder | ListReminders | SearchWeb


def scope_call(tool: str, arguments: Json, run: GuestRun, chat: GuestChat) -> GuestRequest | CallRefused:
    """Returns the request that a call may make, or why it may make none. A key that it does not know is ignored."""
    if tool not in run.offered or chat.is_owners:
        return CallRefused("There is no such tool here. Answer in words.")
    if not run.has_human:
        return CallRefused("Only a human can have your tools used. Answer in words.")
    if run.calls >= CALLS_PER_RUN:
        return CallRefused(f"You have made the {CALLS_PER_RUN} calls that one answer may take. Answer now.")
    given = {key: value for key, value in arguments.items() if value not in (None, "")}
    if tool == HISTORY:
        return _history(given, run.chat_id, chat)
    if tool == REMIND:
        return _remind(given, run.chat_id, chat)
    if chat.searches >= SEARCHES_PER_DAY:
        return CallRefused(f"The {SEARCHES_PER_DAY} web searches for 24 hours are used up. Say so.")
    return SearchWeb(run.chat_id)


def _history(given: Json, chat_id: str, chat: GuestChat) -> ReadHistory | CallRefused:
    query, before = given.get("query", ""), given.get("before", "")
    if not (isinstance(query, str) and isinstance(before, str)) or len(query + before) > LONGEST_QUERY:
        return CallRefused(f'"query" and "before" must be text, of {LONGEST_QUERY:,} characters at most.')
    return ReadHistory(chat_id, chat.fresh_from, storable(query), storable(before).strip())


def _remind(given: Json, chat_id: str, chat: GuestChat) -> GuestRequest | CallRefused:
    is_new = "text" in given or "at" in given
    if "cancel" not in given:
        return _new_reminder(given, chat_id, chat) if is_new else ListReminders(chat_id)
    if is_new:
        return CallRefused('Give either "cancel", or "text" and "at". Moving a reminder takes two calls.')
    if isinstance(wanted := given["cancel"], str) and wanted in chat.waiting:
        return CancelReminder(chat_id, wanted)
    return CallRefused("No reminder waits here under that id. Call remind with no keys to list them.")


def _new_reminder(given: Json, chat_id: str, chat: GuestChat) -> SetReminder | CallRefused:
    words, when = given.get("text"), given.get("at")
    text = answer_text(words) if isinstance(words, str) and len(words) <= LONGEST_REMINDER else ""
    if not 0 < len(text) <= LONGEST_REMINDER:
        return CallRefused(f'"text" must be the words to post, in {LONGEST_REMINDER} characters at most.')
    at = parse_timestamp(when) if isinstance(when, str) else None
    if at is None or not chat.now <= at <= chat.now + FURTHEST_AHEAD:
        wanted = "an ISO 8601 time with an offset, from now to a year ahead"
        return CallRefused(f'"at" must be {wanted}. It is now {timestamp(chat.now)}.')
    if chat.reminders >= REMINDERS_PER_CHAT:
        return CallRefused(
            f"This chat has its {REMINDERS_PER_CHAT} reminders, counting those posted in the last day. "
            "Cancel one, or wait."
        )
    named = mentions.named_in(text, chat.members)
    humans = [it.id for it in named if it.kind == "human" and it.id.startswith("usr_")]
    return SetReminder(chat_id, text, at, humans)


def reminder_name(chat_id: str, reminder_id: str) -> str:
    """Returns a reminder's name in `outbox/`. It holds the chat, so that no id can reach another chat's."""
    return f"{REMINDER_PREFIX}{folder_name(chat_id)}-{reminder_id}.json"


def reminder_id_in(name: str) -> str:
    return name.removesuffix(".json").rpartition("-")[2]


def is_guests_reminder(name: str) -> bool:
    return name.startswith(REMINDER_PREFIX)


def as_found(newest_first: Iterable[Json]) -> Json:
    """Returns the result of `history`: the newest of these messages that fit, oldest first."""
    kept: list[Json] = []
    room = FOUND_CHARACTERS - 100  # The rest is for the object around them.
    for message in newest_first:
        room -= len(json.dumps(message, ensure_ascii=False)) + 2
        if room < 0 or len(kept) == MOST_FOUND:
            return {"messages": kept[::-1], "has_older": True}
        kept.append(message)
    return {"messages": kept[::-1], "has_older": False}
