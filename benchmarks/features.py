"""What each feature takes from the phone and from the command line, on a small input and a large one.

The CLI is the tests' stand-in, which answers at once, so the times are the bridge's own.
"""

import base64
import random
import statistics
import time
from functools import partial

from benchmarks.bench import fresh_rig
from benchmarks.search import LINES, fill
from tests.documents import excel, paragraph, word
from tests.process.fake_claude import Claude
from tests.process.open_agent import OpenAgent
from tests.process.phone import pose, reply
from tests.rig import text_of, until

ROUNDS = 5


def seconds_for(act, *arguments, **keys):
    time.sleep(0.1)
    began = time.perf_counter()
    act(*arguments, **keys)
    return time.perf_counter() - began


def until_heard(rig, words, act):
    """Acts, and waits for a message with those words."""
    before = len(rig.world.sent)
    act()
    until(lambda: any(words in text_of(it) for it in list(rig.world.sent.values())[before:]), 20, 0.001)


def exchange(rig, text, words):
    return seconds_for(until_heard, rig, words, lambda: rig.tell(text))


def succeed(run, *words, **keys):
    done = run(*words, **keys)
    assert done.returncode == 0, done.stderr


def prose(characters):
    """Returns lines that are unlike each other, with some that look like a key's."""
    noise = random.Random(1)
    lines = (
        f"Step {n} gave {base64.b64encode(noise.randbytes(33)).decode()}." for n in range(characters // 60)
    )
    return "\n".join(lines)


def undoing(rig, files):
    claude = Claude(rig)
    rig.start(preset="claude")
    for turn in range(ROUNDS):
        claude.cue("sh", f"mkdir -p src; for n in $(seq {files}); do echo {turn} $n > src/$n; done")
        exchange(rig, "do:edit,page,new" + str(turn) + ",sh", "Changed")
        yield {
            "/diff": exchange(rig, "/diff", "src/1"),
            "/undo that is in doubt": exchange(rig, "/undo", "touched nothing"),
            "/undo PATH": exchange(rig, "/undo page", "page"),
            "/undo all": exchange(rig, "/undo all", "src/"),
            "/redo": exchange(rig, "/redo", "src/"),
        }


def masking(rig, folders):
    for n in range(folders):
        (folder := rig.home.work / f"service{n}").mkdir(parents=True)
        (folder / ".env").write_text(f"DB_PASSWORD=hunter-{n}-{n * 7919}\nAPI_KEY=key-{n}-0123456789abcdef\n")
    Claude(rig)
    rig.start(preset="claude", checkpoints="off")
    exchange(rig, "do:say,ready", "ready")
    for _ in range(ROUNDS):
        yield {"An answer with a secret": exchange(rig, "do:say,hunter-0-0", "<$DB_PASSWORD>")}


def attached(rig, characters):
    rig.start(group_sends_per_minute=0)
    agent = OpenAgent(rig)
    text = prose(characters)
    pauses = random.Random(1)
    try:
        for _ in range(ROUNDS):
            time.sleep(pauses.random())
            times = {"attach": seconds_for(until_heard, rig, "now answers here", agent.attach)}
            agent.begin("listen")
            time.sleep(1.5)
            times["A message to a waiting listen"] = seconds_for(lambda: (rig.tell(text), agent.result()))
            answer = ("listen", "--turn", agent.turn, "--timeout", "0")
            times["An answer by listen"] = seconds_for(
                until_heard,
                rig,
                "The end.",
                lambda answer=answer: agent.begin(*answer, stdin=f"{text} The end."),
            )
            agent.result()
            times["/detach"] = exchange(rig, "/detach", "no longer answers")
            yield times
    finally:
        agent.quit()


def history(rig, messages):
    rig.world.configure(rig.world.group, reply_mode="mention")
    fill(rig, LINES["English"], "needle", messages, rig.world.group)
    claude = Claude(rig)
    rig.start(preset="claude", groups="on", context_messages=10)
    time.sleep(3)  # The first pass of retention is over by then.
    soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 3600))
    for _ in range(ROUNDS):
        yield {
            "A guest's run with no tool": seconds_for(claude.guest_calls),
            "The same with history": seconds_for(claude.guest_calls, ["history", {"query": "needle"}]),
            "The same with remind": seconds_for(claude.guest_calls, ["remind", {"text": "Go.", "at": soon}]),
            "/why": exchange(rig, "/why", "Friend"),
            "why": seconds_for(succeed, rig.cli, "why"),
        }


def documents(rig, rows):
    Claude(rig)
    rig.start(preset="claude")
    world = rig.world
    lines = [f"第{n}行:我们明天早上八点在火车站见面" for n in range(rows)]
    files = {
        "A guest's .docx": word("".join(map(paragraph, lines))),
        "A guest's .xlsx": excel(Trip={f"A{n}": line for n, line in enumerate(lines, 1)}),
        "A guest's CSV in GBK": "\r\n".join(lines).encode("gbk"),
    }

    def share(content):
        file = rig.file(content, "shared", "application/octet-stream")
        until_heard(rig, "Hello.", lambda: world.say(world.direct_with(world.friend), world.friend, file))

    for _ in range(ROUNDS):
        yield {name: seconds_for(share, content) for name, content in files.items()}


def answering(rig, waiting):
    claude = Claude(rig)
    rig.start(preset="claude", language="zh")
    names = [pose(rig), *(rig.drop({"action": "ask", "text": f"Step {n}?"}) for n in range(waiting + ROUNDS))]
    for name in names[:ROUNDS]:
        rig.receipt(name, "pending_answer")
        times = {"/status in Chinese": exchange(rig, "/status", "项目")}
        rig.receipt(name, "pending_answer")
        shown = [it for it in rig.frames() if "?" in text_of(it) and "项目" not in text_of(it)][-1]

        def answer(name=name, shown=shown):
            reply(rig, "没问题", reply_to=shown["payload"]["message_id"])
            rig.receipt(name, "done")

        yield times | {"An answer to a question": seconds_for(answer)}
    assert not claude.noted("prompt")


def recalling(rig, files):
    (rig.home.work / "src").mkdir(parents=True)
    for n in range(files):
        (rig.home.work / f"src/{n}").write_text(str(n))
    claude = Claude(rig)
    rig.start(preset="claude")
    for turn in range(ROUNDS):
        order = rig.tell("do:work,build")
        until(lambda turn=turn: claude.noted("child")[turn:])
        recall = partial(rig.world.recall, rig.world.direct, order)
        yield {"A recall that stops a run": seconds_for(until_heard, rig, "recalled", recall)}


SIZES = (
    (undoing, "changed files", 3, 3000),
    (masking, ".env files", 1, 1000),
    (attached, "characters", 60, 50_000),
    (history, "stored messages", 100, 300_000),
    (documents, "rows", 10, 50_000),
    (answering, "waiting questions", 1, 900),
    (recalling, "files in the project", 3, 10_000),
)


def measure():
    for feature, unit, *sizes in SIZES:
        rounds = []
        for size in sizes:
            with fresh_rig() as rig:
                rounds.append(list(feature(rig, size)))
        for name in rounds[0][0]:
            small, large = (statistics.median(times[name] for times in it) * 1000 for it in rounds)
            yield f"{name}, {sizes[0]:,} and {sizes[1]:,} {unit}", f"{small:.0f} and {large:.0f} ms"
