"""The `history` action on a long history, from the request to its receipt."""

import statistics
import time

from benchmarks.bench import fresh_rig
from bridge.rules.values import Message, Reason
from bridge.store.database import Database
from bridge.store.history import History

LINES = {
    "English": "an ordinary line of chat, about as long as most of them are",
    "Chinese": "这是一句很普通的聊天内容。长度和大多数消息差不多",
    "Russian": "Это обычная строка чата, примерно такой же длины, как все",
}
WORDS = {"English": "needle", "Chinese": "密码", "Russian": "пароль"}
SEARCHES = 7


def fill(rig, line, word, count, chat_id):
    """Stores that many lines. Only the oldest has the word that is searched for, so all must be read."""
    database = Database(rig.home.database)
    history, world, now = History(database.sql), rig.world, time.time()
    lines = (
        Message(f"msg-0{n:025}", chat_id, world.owner, now, line if n else word.title()) for n in range(count)
    )
    database.commit(lambda: [history.add(said, Reason.WOKE, now) for said in lines])
    database.close()


def measure():
    for language, line in LINES.items():
        for count in (100_000, 400_000):
            with fresh_rig() as rig:
                fill(rig, line, WORDS[language], count, rig.world.direct)
                rig.start()
                time.sleep(3)  # The first pass of retention is over by then.
                seconds = []
                for _ in range(SEARCHES):
                    began = time.perf_counter()
                    assert len(rig.ask(action="history", query=WORDS[language])["result"]) == 1
                    seconds.append(time.perf_counter() - began)
            yield f"{count:,} lines of {language}", f"median {statistics.median(seconds) * 1000:.0f} ms"
