"""The sandbox as lines for a person to read, and its chat prompt: speak as anyone, and see what the bridge decides."""

import contextlib
import re
import readline
import sqlite3
import sys
import threading
import time
from pathlib import Path

from bridge.basics import media_types
from bridge.basics.faults import Fault
from bridge.basics.terminal import paint
from bridge.basics.untrusted import Json, one_line, plain_text
from bridge.config.home import Home
from bridge.demo.rig import switch_groups
from bridge.rules.commands import WITH_PRESET, parse
from bridge.rules.values import Reason, Waiting
from bridge.sandbox.routes import store_file
from bridge.sandbox.server import Sandbox
from bridge.sandbox.world import World
from bridge.turns import outcomes
from bridge.turns.outcomes import Fate
from bridge.turns.states import State

FOR_THE_CHAT = ("/approve", "/deny", "/compact")

HELP = """\
Type to chat. @Scout, @Friend or @all makes a real mention.
  /as owner|friend|agent  who speaks           /in direct|group   where; or a group's title
  /group TITLE            a group of you two   /join  /leave      the speaker's membership
  /groups on|off          CLAW_GROUPS          /mode all|mention  the agent's reply mode
  /mute  /unmute          the agent            /delay SECONDS     its batch delay
  /describe TEXT          the group's rules    /remove  /add      the agent's membership
  /file PATH              send a file          /recall            take the last message back
  /reply TEXT             quote that message   /approve  /deny    settle an open card
  /?  /quit
Chat commands, such as /status and /stop, go to the chat. So do /approve and /deny with no card open."""


def pieces_of(world: World, typed: str) -> list[str | Json]:
    """As in the app, where picking a name from the @ list makes a real mention."""
    ids = {person["nickname"].lower(): user for user, person in world.people.items()} | {"all": "all"}
    parts = re.split(r"(?<!\S)(@\w+)", typed)
    return [
        world.mention(ids[part[1:].lower()]) if part[:1] == "@" and part[1:].lower() in ids else part
        for part in parts
        if part
    ]


def chat_line(world: World, chat_id: str, speaker: str, text: str) -> str:
    place = one_line(world.rooms[chat_id].title or "direct")
    name = paint(world.people[speaker]["nickname"], "cyan" if speaker == world.me else "bold")
    return f"[{place}] {name}: " + plain_text(text).replace("\n", "\n    ")


def happening(world: World, event: Json) -> str:
    if event["event"] == "card":
        call = one_line(event["call"])
        return paint(f"The owner is asked to allow {call}. Type /approve or /deny.", "yellow")
    payload = event["payload"]
    if event["event"] == "message.reaction":
        text = f"({'takes back' if payload['removed'] else 'reacts with'} {payload['emoji']})"
    else:
        text = "".join(map(_fragment, payload["message"]["body"]["fragments"]))
    return chat_line(world, event["chat_id"], world.me, text)


def decision(fate: Fate) -> str:
    return paint(f"    bridge: {fate.outcome}. {fate.sentence}", "dim")


def _fragment(fragment: Json) -> str:
    if fragment["kind"] in ("text", "mention"):
        return str(fragment.get("text") or f"@{fragment.get('display')}")
    return f" [{fragment['kind']} {fragment['name']}, {fragment['size']} bytes]"


class Console:
    """Reads lines from the user, acts them out in the sandbox, and prints what the bridge does."""

    def __init__(self, sandbox: Sandbox, home: Home) -> None:
        self._sandbox = sandbox
        self._world = world = sandbox.world
        self._home = home
        self._speakers = {"owner": world.owner, "friend": world.friend, "agent": world.other_agent}
        self._speaker = "owner"
        self._place = "direct"
        self._group = world.group  # the one that was last chosen
        self._last_said: tuple[str, str] | None = None
        self._decisions: dict[str, outcomes.Fate | None] = {}
        self._prompt = ""
        self._printing = threading.Lock()
        world.announce = lambda event: self._print(happening(world, event))

    def run(self) -> None:
        self._print(HELP)
        threading.Thread(target=self._follow_decisions, daemon=True).start()
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            while (line := self._read().strip()) != "/quit":
                try:
                    self._obey(line)
                except (Fault, OSError) as error:
                    self._print(str(error))
        self._prompt = ""

    def _read(self) -> str:
        self._prompt = f"{self._speaker} in {self._place}> " if sys.stdin.isatty() else ""
        line = input(self._prompt)
        self._prompt = ""
        return line

    def _obey(self, line: str) -> None:
        world = self._world
        command, _, rest = line.partition(" ")
        match command.lower(), rest.strip().lower():
            case "", _:
                pass
            case "/as", speaker if speaker in self._speakers:
                self._speaker = speaker
            case "/in", "direct" | "group" as place:
                self._place = place
            case "/in", title if title in self._groups():
                self._place = title
                self._group = self._groups()[title]
            case "/group", title if title and title not in ("direct", "group", *self._groups()):
                self._place = title
                self._group = world.add_group(rest.strip(), world.owner, world.me)
            case "/join" | "/leave" as verb, "":
                world.set_member(self._group, self._speakers[self._speaker], verb == "/join")
            case "/reply", words if words and self._last_said:
                self._say(*pieces_of(world, rest), reply_to=self._last_said[1])
            case "/groups", "on" | "off" as switch:
                switch_groups(self._home, switch == "on")
            case "/mode", "all" | "mention" as mode:
                world.configure(self._group, reply_mode=mode)
            case "/mute" | "/unmute" as verb, "":
                world.configure(self._group, muted=verb == "/mute")
            case "/delay", seconds if seconds.isdecimal() and 1 <= int(seconds) <= 3600:
                world.configure(self._group, batch_delay_seconds=int(seconds))
            case "/describe", _:
                world.describe(self._group, rest)
            case "/remove" | "/add" as verb, "":
                world.set_member(self._group, world.me, verb == "/add")
            case "/approve" | "/deny" as verb, "" if world.cards:
                world.settle(next(iter(world.cards)), "approved" if verb == "/approve" else "denied")
            case "/recall", "" if self._last_said:
                world.recall(*self._last_said)
            case "/file", name if name:
                path = Path(rest.strip()).expanduser()
                mime = media_types.of_name(path.name)
                self._say(store_file(world, self._sandbox.url, path.name, mime, path.read_bytes()))
            case word, _ if word.startswith("/") and not (word in FOR_THE_CHAT or parse(word, WITH_PRESET)):
                self._print(HELP)
            case _:
                self._say(*pieces_of(world, line))

    def _groups(self) -> dict[str, str]:
        return {room.title.lower(): chat_id for chat_id, room in self._world.rooms.items() if room.title}

    def _say(self, *pieces: str | dict[str, object], reply_to: str = "") -> None:
        world = self._world
        speaker = self._speakers[self._speaker]
        chat_id = world.direct_with(speaker) if self._place == "direct" else self._group
        if not world.has_us_in(chat_id):
            raise Fault("The agent is not in the group, so it hears nothing. /add brings it back.")
        if speaker not in world.rooms[chat_id].members:
            raise Fault(f"The {self._speaker} is not in this group. /join adds them.")
        self._last_said = chat_id, world.say(chat_id, speaker, *pieces, reply_to=reply_to)
        self._decisions[self._last_said[1]] = None

    def _follow_decisions(self) -> None:
        while True:
            time.sleep(0.05)
            with contextlib.suppress(Fault, sqlite3.Error):  # the bridge may not have made its database yet
                lines = []
                for outcome in outcomes.recent(self._home, 50) if self._decisions else ():
                    before = self._decisions.get(outcome.message_id, outcome.fate)
                    if before is not outcome.fate and outcome.fate is not Waiting.HELD:
                        self._decisions[outcome.message_id] = outcome.fate
                        # The answer itself shows that the host answered, but not that it was woken.
                        was_woken = before in (Reason.WOKE, State.RUNNING)
                        if not (was_woken and outcome.fate is State.ANSWERED):
                            lines.append(decision(outcome.fate))
                for line in dict.fromkeys(lines):
                    self._print(line)

    def _print(self, text: str) -> None:
        with self._printing:
            if self._prompt:  # write above the line that is being typed
                typed = readline.get_line_buffer()
                text = f"\r\x1b[K{text}\n{self._prompt}" + ("" if typed.endswith("\n") else typed)
            print(text, end="" if self._prompt else "\n", flush=True)
