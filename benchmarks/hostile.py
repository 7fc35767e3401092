"""What a rude guest, or a host at its limits, costs: memory, the longest stall, and the owner's round trip."""

import contextlib
import queue
import sqlite3
import threading
import time
from functools import partial

from benchmarks.bench import cpu_seconds, fresh_rig, peak_mib
from bridge.sandbox.routes import store_file
from tests.rig import until

# This runs in the bridge, and logs each time that its event loop is late by more than ever since the mark.
STALL_METER = """
import asyncio, os, resource, sys, time
from bridge.daemon import lifetime
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
async def measure():
    worst = 0
    while True:
        began = time.perf_counter()
        await asyncio.sleep(0.005)
        if (late := time.perf_counter() - began - 0.005) > worst and os.path.exists("mark"):
            print("stall", worst := late, file=sys.stderr, flush=True)
async def start(bridge, start=lifetime.Bridge.start):
    bridge.tasks.spawn(measure())
    await start(bridge)
lifetime.Bridge.start = start
"""


class Owner:
    """Writes to the agent again and again, answers as an instant host would, and keeps the slowest round trip."""

    def __init__(self, rig, answers_itself):
        self.rig, self.answers_itself, self.arrived = rig, answers_itself, queue.Queue()
        rig.world.announce = lambda frame: (
            frame.get("chat_id") == rig.world.direct and self.arrived.put(frame)
        )
        self.worst, self.done = 0, threading.Event()

    def round_trip(self):
        rig, began = self.rig, time.perf_counter()
        with rig.log_file.open() as log:
            log.seek(0, 2)
            said, news = rig.tell("ping"), ""
            while not self.answers_itself and "\n" not in (line := news.partition(said)[2]):
                time.sleep(0.001)
                news += log.read()
        if not self.answers_itself:
            rig.drop({"turn": line.partition("\n")[0][-26:], "text": "pong"})
        self.arrived.get(timeout=120)
        return time.perf_counter() - began

    def keep_asking(self):
        while not self.done.wait(0.05):
            self.worst = max(self.worst, self.round_trip())


def measured(attack, **settings):
    with fresh_rig() as rig:
        rig.patch(STALL_METER)
        rig.start(groups="on", group_sends_per_minute=0, **settings)
        owner = Owner(rig, "answer_cmd" in settings)
        owner.round_trip()
        strike = attack(rig, rig.world)
        before = peak_mib(rig)
        (rig.folder / "mark").touch()
        asking = threading.Thread(target=owner.keep_asking)
        asking.start()
        try:
            strike()
            time.sleep(0.3)
        finally:
            owner.done.set()
            asking.join()
            for release in rig.world.mischief.rest_stalls.values():
                release.set()
        stall = max(float(line.split()[1]) for line in rig.log.splitlines() if line.startswith("stall"))
        return f"+{peak_mib(rig) - before:.0f} MiB, stall {stall * 1000:.0f} ms, owner {owner.worst * 1000:.0f} ms"


def pushing(rig, frames):
    """Returns a function that delivers these frames and a last mention, and waits for that mention's turn."""
    world = rig.world
    last = world.message(world.group, world.friend, world.mention(world.me), "well?")

    def strike():
        for frame in (*frames, last):
            world.push(frame)
            time.sleep(0.002)  # The sandbox shares the machine, and must be free to serve the owner too.
        until(lambda: f"{last['payload']['message_id']} in {world.group}: woke" in rig.log, 300, 0.2)

    return strike


def replies_to_a_paste(rig, world):
    paste = world.message(world.group, world.friend, "log line 😀 of a build\n" * 30_000)
    quote = paste["payload"]["message_id"]
    return pushing(
        rig, [paste, *(world.message(world.group, world.friend, "+1", reply_to=quote) for _ in range(198))]
    )


def messages(count, *pieces):
    return lambda rig, world: pushing(
        rig, [world.message(world.group, world.friend, *pieces) for _ in range(count)]
    )


def stuck_guests(count, files):
    def attack(rig, world):
        frames, stuck = [], threading.Event()
        for n in range(count):
            guest = world.add_person(f"Guest {n}")
            album = [store_file(world, rig.sandbox.url, "a.png", "image/png", b"x") for _ in range(files)]
            world.mischief.rest_stalls |= dict.fromkeys(
                [file["url"][-26:] for file in album] or [guest], stuck
            )
            frames.append(world.message(world.direct_with(guest), guest, "hi", *album))
        return lambda: (world.push(*frames), time.sleep(4))

    return attack


def downloads(count, size):
    def attack(rig, world):
        file = store_file(world, rig.sandbox.url, "a.bin", "application/octet-stream", b"x" * size)
        return pushing(rig, [world.message(world.group, world.friend, *[file] * count)])

    return attack


def request(text):
    return lambda rig, world: (
        lambda: until(
            (rig.home.receipts / rig.drop({"chat_id": world.group, "text": text})).exists, 300, 0.05
        )
    )


def answer_in_a_big_group(rig, world):
    world.rooms[world.group].members += [world.add_person(f"Member {n}") for n in range(196)]
    return lambda: (rig.call_out(world.friend, "who?"), until(lambda: rig.said(world.group), 60, 0.2))


def recall_beside_a_reader(rig, world):
    def strike():
        with contextlib.closing(sqlite3.connect(rig.home.database)) as reader:
            reader.executescript("BEGIN; SELECT * FROM messages")
            world.recall(world.group, world.say(world.group, world.friend, "oops"))
            time.sleep(1)

    return strike


def in_groups(printed):
    return f"""sh -c 'if [ $CLAW_TRUST = owner ]; then echo pong; else {printed}; fi'"""


def cost_of_an_answer(reminders):
    with fresh_rig() as rig:
        for _ in range(reminders):
            rig.drop({"chat_id": "owner", "text": "later", "at": "2999-01-01T00:00Z"})
        rig.start()
        owner = Owner(rig, answers_itself=False)
        owner.round_trip()
        before = cpu_seconds(rig)
        for _ in range(100):
            time.sleep(0.02)
            owner.round_trip()
        return (cpu_seconds(rig) - before) * 10


def measure():
    yield "199 replies to a 0.7 MB paste", measured(replies_to_a_paste)
    yield "Stuck downloads, 9 in each of 16 chats", measured(stuck_guests(16, files=9))
    yield "Stuck lookups for 300 strangers", measured(stuck_guests(300, files=0))
    yield (
        "An @ in an answer to 200 members",
        measured(answer_in_a_big_group, answer_cmd=in_groups("echo a@b @Friend")),
    )
    yield "30 KB of fence lines", measured(request("~~~x\n" * 6000))
    yield "A recall while another program reads the database", measured(recall_beside_a_reader)
    yield (
        "CPU for an answer, with 0 and 5,000 reminders",
        f"{cost_of_an_answer(0):.1f} ms, {cost_of_an_answer(5000):.1f} ms",
    )
    for name, part in (("A tenth of", 10), ("Just under", 1)):
        at = partial("{} the limit: {}".format, name)
        yield at("a frame, 8 MiB"), measured(messages(1, "x" * (8_380_000 // part)))
        yield at("a turn, 200 messages and 2 M characters"), measured(messages(199 // part, "x\n" * 4900))
        yield at("a message's files, 100"), measured(messages(50, *[{"kind": "file"}] * (100 // part)))
        mentions = [{"kind": "mention", "user_id": f"usr_{n}"} for n in range(1000 // part)]
        yield at("a message's mentions, 1,000"), measured(messages(9, *mentions))
        yield at("a turn's downloads, 20"), measured(downloads(20 // part, 1 << 20))
        yield at("a file, 100 MiB"), measured(downloads(1, (100 << 20) // part))
        yield at("a request, 2 MiB"), measured(request("👍" * (174_000 // part)))
        printed = f"yes @Member 1 | head -c {262_000 // part}"
        yield at("an answer, 256 KiB"), measured(answer_in_a_big_group, answer_cmd=in_groups(printed))
