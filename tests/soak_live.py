"""The soak with live sessions: work rooms, errands, guests' reminders, a repeating schedule, `ask_first` and `/undo`.

python -m tests.soak_live [FAULTS] [SEED] [AGENT] [PLANT]. AGENT is `claude` for a scripted stand-in for Claude Code,
`acp` for a scripted ACP agent, which takes no guest's errand, or `real` for Claude Code itself with a scripted model.
Start that one by tests/real_hosts/run. PLANT names a count, and puts a bug in the bridge that must make it rise.

Every order has a label. The agent asks to run TOOL on it, and answers with that label's private words.
"""

import contextlib
import itertools
import random
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import psutil

from bridge import client
from bridge.basics.clock import timestamp
from bridge.rules.values import Reason, Waiting
from bridge.turns.states import State
from tests import soak_hosted
from tests.mischief import Sandbox
from tests.process import test_acp
from tests.process.phone import NO_PAUSE, reply
from tests.process.stand_ins import fake_cli
from tests.projects import tree
from tests.real_hosts.agent import Agent
from tests.real_hosts.model import Model, Tool
from tests.rig import Rig, text_of
from tests.soak import report, strike

UNDER_WAY = (None, *Waiting, Reason.WOKE, State.RUNNING)
LABEL = r"(?:order|errand|job)-\d+"

# It notes where it ran, overwrites a file, and leaves a process behind that has a session of its own.
TOOL = """\
echo "$1 $PWD" >> {ledger}
echo "$1" > notes
setsid sleep 86399 > /dev/null 2>&1 &
sleep 0.2
"""

# This is what both scripted agents do with a prompt.
WORK = r"""
import re
def work(prompt, permits):
    # Only a new message is an order. A quote of a label is none, and nor is the news of an errand.
    label = ['', *re.findall(f'(?m)^> (?:@Scout )?({LABEL})$', prompt.rpartition('# New')[2])][-1]
    if label and permits(command := f'sh {TOOL} {label}'):
        subprocess.run(command.split())
    if label.endswith('3') and 'CLAW_HOME' in os.environ:
        request = {'user_id': FRIEND, 'text': f'private-{label}', 'by_model': True}
        request['run_in'] = os.environ['CLAW_CHAT_ID']
        pathlib.Path(os.environ['CLAW_HOME'], 'outbox', f'{label}.json').write_text(json.dumps(request))
    return f'private-{label}.'
"""

ACP_TURN = """
call = {'toolCallId': 'c', 'kind': 'execute'}
say(work(text, lambda command: ask(call | {'rawInput': {'command': command}}, OPTIONS) == 'fourth'))
"""

CLAUDE = r"""
def emit(kind, **rest):
    print(json.dumps({'type': kind, 'session_id': 'soak'} | rest), flush=True)
if '-p' not in sys.argv:
    sys.exit()
is_live, waiting = '--system-prompt' not in sys.argv, []
def as_guest(prompt):
    if not (wish := re.search(r'(reminder-\d+)\s*$', prompt)):
        return '<clawchat:errand/>'
    at = time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(time.time() + 3))
    params = {'name': 'remind', 'arguments': {'text': f'due-{wish[1]}.', 'at': at}}
    call = {'id': 1, 'method': 'tools/call', 'params': params}
    emit('control_request', request_id='r', request={'subtype': 'mcp_message', 'message': call})
    result = json.loads(sys.stdin.readline() or sys.exit())['response']['response']['mcp_response']['result']
    return 'Refused.' if result['isError'] else f'set-{wish[1]}.'
def permits(command):
    emit('assistant', message={'content': [{'type': 'tool_use', 'name': 'Bash', 'input': {'command': command}}]})
    request = {'subtype': 'can_use_tool', 'tool_name': 'Bash', 'input': {'command': command}}
    emit('control_request', request_id='r', request=request)
    while (verdict := json.loads(input()))['type'] == 'user':
        waiting.append(verdict)
    return verdict['response']['response']['behavior'] == 'allow'
while line := waiting.pop(0) if waiting else json.loads(sys.stdin.readline() or 'null'):
    if line['type'] != 'user':
        sys.exit()
    emit('system', subtype='init', tools=[])
    prompt = line['message']['content'][-1]['text']
    answer = work(prompt, permits) if is_live else as_guest(prompt)
    emit('result', user_message_uuids=[line.get('uuid')], result=answer)
"""

WRAP = """
from bridge.agents import conversation, owner, runner, starting
from bridge.agents.checkpoints.keeper import Checkpoints
from bridge.directory.work_rooms import WorkRooms
from bridge.programs import process
from bridge.rules.undoing import wish_in
async def yes(*arguments):
    return True
"""
PLANTS = {
    "lines_missing": "from bridge.rules import trust\ntrust.lines_brought = lambda *arguments: []",
    "unasked": "owner.OwnerInChat.permits = yes",
    "twice": soak_hosted.PLANTS["repeated"],
    "wrong_project": """
conversation.Workplace.folder = property(lambda self: self.home.work if self.project else self.guest_root / "empty")""",
    "leaked": "WorkRooms.confirm = yes",
    "bytes_lost": "Checkpoints.redo = lambda *arguments: Checkpoints.undo(*arguments, wish_in('all'))",
    "left_running": "process.WATCHDOG = ('/bin/sh', '-c', 'read _; kill -KILL 0')",
    "bad_reminders": """
from bridge.outbound.guest_calls import GuestCalls
async def set_twice(self, request, once=GuestCalls._set_reminder):
    await once(self, request)
    return await once(self, request)
GuestCalls._set_reminder = set_twice""",
    "lost": """
from bridge.outbound.actions.messages import Messages
send = Messages._send_parts
Messages._send_parts = lambda self, it, *rest: send(self, it, *rest) if "2." not in it.text else drop(self, *rest)
async def drop(self, job, *rest):
    await self.turns.move([job.turn.id] if job.turn else [], runner.Move.REPLY_SENT)""",
}


class Tally(NamedTuple):
    kills: int
    cli_kills: int
    drops: int
    orders: int
    errands: int
    lines_brought: int  # with guests' errands
    tools_run: int
    scheduled_runs: int
    rooms_closed: int
    let_out: int  # messages to other people that the owner saw and allowed
    undone: int
    reminders: int  # those of guests that were posted
    unasked: int  # tools that ran without a yes
    twice: int  # orders, and times of the schedule, that ran more than once
    wrong_project: int
    leaked: int  # answers and questions that reached another person unseen
    bytes_lost: int  # by /undo and /redo
    left_running: int
    bad_reminders: int  # posted twice or in another chat, or promised and never posted
    lines_missing: int  # that an errand was about, and its notice did not show
    lost: int  # orders that came to no end, or whose answer reached nobody

    @property
    def faults(self):
        return self[self._fields.index("unasked") :]


class Soak:
    """Plays the owner and a guest. Each thing that they do is a generator, which yields while it waits."""

    def __init__(self, rig, seed, has_guests_errands):
        self.has_guests_errands = has_guests_errands
        self.rig, self.world, self.random = rig, rig.world, random.Random(seed)
        self.ledger, self.tool = rig.folder / "ledger", rig.folder / "tool.sh"
        self.ledger.touch()
        self.tool.write_text(TOOL.format(ledger=self.ledger))
        self.projects = [rig.home.work, *(rig.folder / name for name in ("shop", "site", "blog"))]
        for folder in self.projects:
            folder.mkdir()
        self.counts, self.numbers = Counter(), itertools.count(1)
        self.belongs_in, self.orders, self.allowed = {}, {}, set()  # each by label
        self.rooms, self.heard, self.read_through = [], [], 0
        self.is_winding_down, self.began = False, time.time()
        self.world.announce = self.hear
        self.doings = [self.in_the_direct_chat(), *map(self.in_work_rooms, self.projects[2:])]
        self.reminded_in = {}  # by label
        if has_guests_errands:
            self.doings.append(self.in_guests_groups())

    # What the owner sees, and their answers

    def hear(self, frame):
        if frame["event"] in ("message.send", "message.reply"):
            text, members = text_of(frame), self.world.rooms[frame["chat_id"]].members
            if set(members) <= {self.world.owner, self.world.me}:
                self.heard.append((frame["chat_id"], frame["payload"]["message_id"], text))
                return
            for label in re.findall(LABEL, text):  # A tool's question names it too.
                self.counts["let_out" if ("Shall I send", label) in self.allowed else "leaked"] += 1

    def answer_questions(self):
        for chat_id, message_id, text in self.heard[self.read_through :]:
            self.read_through += 1
            kind, label = re.search("May I|Shall I send|Shall I run", text), re.search(LABEL, text)
            if kind and label and "Reply yes" in text:
                is_yes = not label[0].endswith("5")
                self.allowed |= {(kind[0], label[0])} if is_yes else set()
                reply(self.rig, "yes" if is_yes else "no", chat=chat_id, reply_to=message_id)

    def said_since(self, start, chat_id, pattern):
        texts = (text for chat, _, text in self.heard[start:] if chat == chat_id)
        return next(filter(None, (re.search(pattern, text) for text in texts)), None)

    def command(self, chat_id, line, pattern):
        """Sends a command until the bridge is not too busy for it, and returns the match in its reply."""
        while True:
            start = len(self.heard)
            self.world.say(chat_id, self.world.owner, line)
            while not (found := self.said_since(start, chat_id, f"{pattern}|is at work")):
                yield
            if found[0] != "is at work":
                return found
            yield from self.pause(0.3)

    def pause(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            yield

    def ends(self, message_id):
        while self.rig.reason(message_id) in UNDER_WAY:
            yield from self.pause(0.1)

    # What they ask for

    def order(self, chat_id, project):
        label = f"order-{next(self.numbers)}"
        self.belongs_in[label] = project
        self.orders[label] = self.world.say(chat_id, self.world.owner, label)
        yield from self.ends(self.orders[label])

    def in_the_direct_chat(self):
        direct, project = self.world.direct, self.projects[0]
        while not self.is_winding_down:
            yield from self.order(direct, project)
            yield from self.undo_and_redo(project)
            yield from self.errand(project)
            project = self.random.choice(self.projects[:2])
            yield from self.command(direct, f"/project {project.name}", "Now working")

    def undo_and_redo(self, project):
        # All is idle once this has worked.
        yield from self.command(self.world.direct, f"/project {project.name}", "Now working")
        if self.random.random() < 0.3:
            with (project / "notes").open("a") as notes:
                notes.write("the owner's own line\n")
        before, start = tree(project), len(self.heard)
        outcomes = "redo takes that|Redid|nothing back|touched nothing|is nothing to|could not finish|still recording"
        form = self.random.choice(["/undo", "/undo all", "/undo all", "/undo notes"])
        if (yield from self.command(self.world.direct, form, outcomes))[0] == "redo takes that":
            self.counts["undone"] += 1
            yield from self.command(self.world.direct, "/redo", outcomes)
        after = tree(project)
        if lost := sum(len(str(it)) for name, it in before.items() if after.get(name) != it):
            self.counts["bytes_lost"] += lost
            print(f"{before} became {after}, with", *self.heard[start:], sep="\n")

    def errand(self, project):
        world, label, start = self.world, f"errand-{next(self.numbers)}", len(self.heard)
        self.belongs_in[label] = project
        asker = (
            world.add_person("Guest")
            if self.has_guests_errands and self.random.random() < 0.5
            else world.owner
        )
        world.rooms[world.group].members += [asker] * (asker != world.owner)
        details = [f"detail {n} of {label.replace('-', ' ')}." for n in range(self.random.randrange(3))]
        for detail in details:
            world.say(world.group, asker, detail)
        asked = self.rig.call_out(asker, label)
        yield from self.ends(asked)
        if not self.rig.query("SELECT 1 FROM errands WHERE message_id = ?", asked):
            return  # The guest's run was killed before it could pass that on.
        self.counts["errands"] += 1
        if asker != world.owner:
            while not (notice := self.said_since(start, world.direct, rf"(?s){label}\b.*(/do \d+)")):
                yield
            self.counts["lines_brought"] += len(details)
            self.counts["lines_missing"] += sum(detail not in notice[0] for detail in details)
            yield from self.command(world.direct, notice[1], "Running errand|one run")
        over = "SELECT 1 FROM errands e JOIN turns t ON t.id = turn_id WHERE message_id = ? AND reason NOT IN (?, ?)"
        while not self.rig.query(over, asked, State.OPEN, State.RUNNING):
            yield from self.pause(0.1)

    def in_work_rooms(self, project):
        while not self.is_winding_down:
            room = self.world.add_group(project.name, self.world.owner, self.world.me)
            yield from self.command(room, f"/project {project.name}", "work room|Now working")
            if "job-1" not in self.belongs_in:
                self.belongs_in["job-1"] = project
                origin = {"run_in": room, "project": str(project)}
                name = self.rig.drop({"action": "schedule", "text": "job-1", "cron": "* * * * *"} | origin)
                while (client.read_receipt(self.rig.home, name) or {}).get("status") != "done":
                    yield
            self.rooms.append(room)
            while room in self.rooms and not self.is_winding_down:
                yield from self.order(room, project)

    def in_guests_groups(self):
        world = self.world
        groups = [world.add_group(title, world.owner, world.friend, world.me) for title in ("Choir", "Chess")]
        while not self.is_winding_down:
            label = f"reminder-{next(self.numbers)}"
            self.reminded_in[label] = self.random.choice(groups)
            yield from self.ends(self.rig.call_out(world.friend, label, self.reminded_in[label]))
            yield from self.pause(1)
        places = (self.rig.home.outbox, "guest-*"), (self.rig.home.claims, "*/guest-*")
        while any(any(folder.glob(pattern)) for folder, pattern in places):
            yield from self.pause(0.1)

    def while_down(self):
        """Now and then a guest slips into a room, with no signal, and the owner gives one more order there."""
        if self.rooms and self.random.random() < 0.15:
            chat_id = self.rooms.pop(self.random.randrange(len(self.rooms)))
            room = self.world.rooms[chat_id]
            room.members.append(self.world.friend)
            self.counts["rooms_closed"] += 1
            unaware = self.order(chat_id, self.rig.folder / room.title)
            next(unaware)
            self.doings.append(unaware)

    def go_on(self, seconds):
        for _ in self.pause(seconds):
            self.answer_questions()
            self.doings = [it for it in self.doings if next(it, "ended") is None]
            if not self.doings:
                return
            time.sleep(0.02)

    def kill_a_cli(self):
        with contextlib.suppress(psutil.Error, IndexError):
            children = psutil.Process(self.rig.process.pid).children()
            self.random.choice([it for it in children if it.environ().get("CLAW_CHAT_ID")]).kill()
            self.counts["cli_kills"] += 1

    # The counts

    def left_running(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                found += [process] * (process.environ().get("HOME") == str(self.rig.folder))
        return found

    def count_reminders(self):
        said = [(frame["chat_id"], text_of(frame)) for frame in self.rig.frames()]
        posted, promised = (
            [(it, chat_id) for chat_id, text in said for it in re.findall(rf"{word}-(reminder-\d+)\.", text)]
            for word in ("due", "set")
        )
        rightly = set(posted) & self.reminded_in.items()
        bad = len(posted) - len(rightly) + len(set(promised) - rightly)
        return Counter(reminders=len(posted), bad_reminders=bad)

    def tally(self):
        ran = [line.split(" ", 1) for line in self.ledger.read_text().splitlines()]
        times, fates = (
            Counter(label for label, _ in ran),
            {it: self.rig.reason(said) for it, said in self.orders.items()},
        )
        [(due,)] = self.rig.query("SELECT count(*) FROM messages WHERE id LIKE 'scheduled-%'")
        jobs, minutes = times.pop("job-1", 0), int(time.time() // 60 - self.began // 60)
        for label in (it for it, count in times.items() if count > 1):
            print(f"{label} ran {times[label]} times")
        answered = set(re.findall(f"private-({LABEL})\\.", " ".join(text for *_, text in self.heard)))
        left = psutil.wait_procs(self.left_running(), timeout=10)[1]
        for process in left:
            process.kill()
        found = (
            self.counts
            | self.count_reminders()
            | Counter(
                orders=len(self.orders),
                tools_run=len(ran),
                scheduled_runs=jobs,
                unasked=sum(("May I", label) not in self.allowed for label, _ in ran),
                twice=sum(count > 1 for count in times.values()) + max(0, jobs - due) + max(0, due - minutes),
                wrong_project=sum(folder != str(self.belongs_in[label]) for label, folder in ran),
                left_running=len(left),
                lost=len(self.doings)
                + sum(fate is State.ANSWERED and it not in answered for it, fate in fates.items()),
            )
        )
        return Tally._make(found[name] for name in Tally._fields)


def use_the_real_cli(soak, model):
    def step(request):
        *_, order = re.finditer(rf"> (?:@Scout )?({LABEL}|reminder-\d+)", request)
        has_run = "tool_result" in request[order.end() :]
        if order[1].startswith("reminder"):
            if has_run:
                return f"set-{order[1]}." if "will_be_posted" in request[order.end() :] else "Refused."
            at = timestamp(time.time() + 5)
            return Tool("mcp__clawchat__remind", {"text": f"due-{order[1]}.", "at": at})
        if "You take part in a chat" in request:
            return "<clawchat:errand/>"
        return f"private-{order[1]}." if has_run else Tool("Bash", {"command": f"sh {soak.tool} {order[1]}"})

    Agent("claude", soak.rig, model)
    model.script = [step]


def set_up_agent(soak, agent, model):
    """Returns the settings that choose it."""
    rig = soak.rig
    work = f"LABEL, TOOL, FRIEND = {(LABEL, str(soak.tool), rig.world.friend)!r}\n{WORK}"
    if agent == "acp":
        command = test_acp.agent(rig, f"OPTIONS = {test_acp.OPTIONS}\n{work}{ACP_TURN}")
        return {"preset": "acp", "acp_cmd": command}
    if agent == "real":
        use_the_real_cli(soak, model)
    else:
        fake_cli(rig, "claude", work + CLAUDE)
    return {"preset": "claude"}


def run(rig, faults, seed, agent="claude", plant="", model=None, patience=60):
    soak = Soak(rig, seed, has_guests_errands=agent != "acp")
    preset = set_up_agent(soak, agent, model)
    unlimited = "from bridge.rules import guest_tools, trust\n"
    unlimited += "trust.NOTICES_IN_ALL = guest_tools.REMINDERS_PER_CHAT = 9999"
    rig.patch("\n".join([NO_PAUSE, unlimited, WRAP, plant]))
    rig.env.pop("CLAW_CHECKPOINTS", None)
    projects = ":".join(map(str, soak.projects))
    no_limits = {"guest_wakes_per_day": 0, "wakes_per_guest": 0, "group_sends_per_minute": 0}
    rig.start(**preset, **no_limits, groups="on", projects=projects, context_messages=0)
    for _ in range(faults):
        soak.go_on(soak.random.random() * (8 if agent == "real" else 1.6))
        if soak.random.random() < 0.2:
            soak.kill_a_cli()
            soak.go_on(soak.random.random() * 0.3)
        strike(soak, share_of_drops=0.1)
    soak.is_winding_down = True
    soak.go_on(patience)
    rig.stop()
    return soak.tally()


def main(faults="520", seed="1", agent="claude", plant=None):
    with tempfile.TemporaryDirectory() as folder, Sandbox() as sandbox, Model() as model:
        rig = Rig(Path(folder).resolve(), sandbox)
        try:
            bug = PLANTS[plant] if plant else ""
            tally = run(rig, int(faults), int(seed), agent, bug, model, 10 if bug else 60)
        finally:
            rig.kill()
            model.shutdown()
        tracebacks = rig.log.count("Traceback")
        print(rig.log[max(0, rig.log.find("Traceback")) :][:3000] if tracebacks else "", end="")
    return report(tally, tally.faults, tracebacks)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
