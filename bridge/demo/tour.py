"""The scripted tour, and its example of a host. All that it prints was read from the real files and server."""

import json
import queue
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bridge import client
from bridge.basics.terminal import paint
from bridge.basics.untrusted import Json
from bridge.config.home import Home, json_names
from bridge.demo import console
from bridge.demo.rig import running_bridge, switch_groups, wait_for
from bridge.rules.routing import READING_TIME
from bridge.rules.values import Reason, Waiting
from bridge.sandbox.server import Sandbox
from bridge.turns import outcomes
from bridge.turns.states import State

UNDECIDED = (Waiting.HELD, Waiting.BATCHED)


def reply_to(turn: Json, home: Home) -> Json:
    last = turn["messages"][-1]
    count = len(turn["messages"])
    if "thank" in last["text"].lower():
        return {"action": "react", "emoji": "👍"}
    if "list" in last["text"].lower():
        (home.root / "packing.txt").write_text("boots\nwater\nmap\n")
        return {"text": "Here is the list.", "files": ["packing.txt"]}
    if count > 1:
        return {"text": f"One answer for all {count} of your messages."}
    if turn["chat"]["type"] == "group" and turn["addressed"]:
        return {"text": "I heard you.", "mentions": [last["sender"]["id"]]}
    return {"text": f"You said: {last['text']}"}


@contextmanager
def example_host(home: Home, on_answer: Callable[[Json, Json], None]) -> Iterator[None]:
    stop = threading.Event()

    def work() -> None:
        while not stop.wait(0.05):
            for name in json_names(home.inbox):
                turn = json.loads((home.inbox / name).read_bytes())
                request = {"turn": turn["id"]} | reply_to(turn, home)
                on_answer(turn, request)
                (home.outbox / ".draft").write_text(json.dumps(request))
                (home.outbox / ".draft").rename(home.outbox / name)
                (home.inbox / name).unlink(missing_ok=True)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Tour:
    """Plays a fixed conversation through a real bridge, and shows each file and decision."""

    def __init__(self, sandbox: Sandbox, home: Home) -> None:
        self._sandbox = sandbox
        self._world = sandbox.world
        self._home = home
        self._answers: queue.Queue[tuple[Json, Json]] = queue.Queue()
        self._happenings: queue.Queue[Json] = queue.Queue()
        self._scenes = 0
        self._world.announce = self._happenings.put
        self._world.configure(self._world.group, batch_delay_seconds=2)

    def show_the_agent(self) -> None:
        """Plays the scenes that need a running bridge with the scripted agent."""
        world = self._world
        self._scene("The agent asks in the chat before it runs a command")
        print(paint("    This agent is a script. The bridge is real, and the server is a local one.", "dim"))
        has_git = shutil.which("git")
        self._chat(world.direct, world.owner, "Add a lamp to the packing list.", "May I")
        self._chat(world.direct, world.owner, "yes", "Changed" if has_git else "Added")
        if has_git:
            self._scene("You can see what it changed, and take that back")
            self._chat(world.direct, world.owner, "/diff", "+a lamp")
            self._chat(world.direct, world.owner, "/undo", "Put back")
        self._scene("A group gets its reminder with no word from you")
        switch_groups(self._home, True)
        wish = "@Scout remind us in 3 seconds to book the ferry."
        self._chat(world.group, world.friend, wish, "I will remind you", "Reminder: book the ferry")
        self._scene("Anything more that a guest asks runs only on your word, and you see the answer first")
        self._chat(world.group, world.friend, "@Scout what is on the list?", "/do 1", "pass that on")
        self._chat(world.direct, world.owner, "/do 1", "Shall I send")
        self._chat(world.direct, world.owner, "yes", "The list has")

    def _chat(self, chat_id: str, speaker: str, text: str, *awaited: str) -> None:
        """Says a line, and prints the agent's messages until all of those words have come."""
        time.sleep(READING_TIME + 0.1)  # An answer that comes sooner does not count.
        self._world.say(chat_id, speaker, *console.pieces_of(self._world, text))
        print(console.chat_line(self._world, chat_id, speaker, text), flush=True)
        heard = ""
        while not all(words in heard for words in awaited):
            heard += self._show_next(f"the agent to answer {text}")

    def _show_next(self, awaited: str) -> str:
        """Prints the agent's next message or reaction, and returns that line."""
        wait_for(self._happenings.qsize, awaited)
        print(line := console.happening(self._world, self._happenings.get()), flush=True)
        return line

    def show_the_folders(self) -> None:
        world = self._world
        host = example_host(self._home, lambda turn, request: self._answers.put((turn, request)))
        with running_bridge(self._sandbox, self._home, {}), host:
            self._scene("The bridge pairs with a local server and greets its owner")
            self._show_next("the greeting")

            self._scene("A direct message becomes a file, and a file becomes the answer")
            self._say(world.direct, (world.owner, "Are you there?"), whole_turn=True)

            self._scene("Groups are off, so even a mention wakes nobody")
            self._say(world.group, (world.friend, "@Scout will it rain?"))

            self._scene("With CLAW_GROUPS=on in .env, a mention is answered at once")
            switch_groups(self._home, True)
            self._say(world.group, (world.friend, "@Scout will it rain?"))

            self._scene("Chatter waits for the room to go quiet, and costs one wake")
            lines = ("Saturday?", "Sunday is better.", "Sunday it is.")
            self._say(world.group, *zip((world.friend, world.owner, world.friend), lines, strict=True))

            self._scene("Another agent cannot wake the host, so two agents cannot loop")
            self._say(world.group, (world.other_agent, "@Scout shall we talk for ever?"))
            [quiet_turn] = wait_for(lambda: json_names(self._home.quiet), "the quiet turn")
            print(paint(f"    inbox/quiet/{quiet_turn}", "dim"))
            self._show_next("the notice to the owner")

            self._scene("A host can also send a file, or just react")
            self._say(world.group, (world.owner, "@Scout send the packing list"))
            self._say(world.group, (world.friend, "@Scout thanks!"))

            self._scene("Any script can ask the owner, and wait for their word")
            self._ask("Deploy to production?", "yes")

    def _scene(self, title: str) -> None:
        self._scenes += 1
        print(("\n" if self._scenes > 1 else "") + paint(f"{self._scenes}. {title}", "bold"), flush=True)

    def _ask(self, question: str, answer: str) -> None:
        world = self._world
        home = self._home
        request = {"action": "ask", "text": question}
        _show_file(f"outbox/{(name := client.drop(home, request, 'question.json'))}", request, True)
        wait_for(lambda: client.read_receipt(home, name), "the question's receipt")
        self._show_next("the question")
        time.sleep(READING_TIME + 0.1)  # An answer that comes sooner does not count.
        self._say(world.direct, (world.owner, answer))
        receipt = client.await_receipt(home, name, 15, lambda: False)
        _show_file(f"outbox/receipts/{name}", dict(receipt or {}), True)

    def _say(self, chat_id: str, *lines: tuple[str, str], whole_turn: bool = False) -> None:
        world = self._world
        home = self._home
        for speaker, text in lines:
            said = world.say(chat_id, speaker, *console.pieces_of(world, text))
            print(console.chat_line(world, chat_id, speaker, text), flush=True)

        def decided() -> outcomes.Outcome | None:
            recent = outcomes.recent(home, 1)
            return next((it for it in recent if it.message_id == said and it.fate not in UNDECIDED), None)

        outcome = wait_for(decided, "the bridge's decision")
        if outcome.fate not in (Reason.WOKE, State.ANSWERED):
            print(console.decision(outcome.fate))
            return
        print(console.decision(Reason.WOKE))
        name = f"{outcome.turn_id}.json"
        wait_for((home.receipts / name).exists, "the receipt")
        turn, request = self._answers.get()
        in_brief = {"messages": [message["text"] for message in turn["messages"]]}
        _show_file(f"inbox/{name}", turn if whole_turn else in_brief, whole_turn)
        _show_file(f"outbox/{name}", request, True)
        if whole_turn:
            _show_file(f"outbox/receipts/{name}", json.loads((home.receipts / name).read_bytes()), True)
        self._show_next("the answer")


def _show_file(path: str, content: Json, is_whole: bool) -> None:
    print(paint(f"    {path}{'' if is_whole else ' (in brief)'}", "dim"))
    text = json.dumps(content, ensure_ascii=False)
    if len(text) > 200:
        fields = (json.dumps({key: value}, ensure_ascii=False)[1:-1] for key, value in content.items())
        text = "{" + ",\n       ".join(fields) + "}"
    print(f"      {text}")
