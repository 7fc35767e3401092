"""The one door from `agents/` into the running core. Beside it, they use only stored values and their own tables.

It has a side for each folder. `Port` gives what has come in: turns, chats, prompts and the owner's commands.
`Voice` takes what goes out: requests, typing, questions and notices. It masks the last two, and the dispatcher
masks a request.
The types that those methods take and give are exported here too.
"""

from bridge.attached.thread import OpenThread, ThreadReport, ThreadState, Went
from bridge.inbound.composer import Seen
from bridge.port.incoming import Port
from bridge.port.outgoing import Voice
from bridge.turns import outcomes
from bridge.turns.states import SKIPPED, Move, State
from bridge.turns.turns import TurnRecord, Turns, last_answer_name

__all__ = [
    "SKIPPED",
    "Move",
    "OpenThread",
    "Port",
    "Seen",
    "State",
    "ThreadReport",
    "ThreadState",
    "TurnRecord",
    "Turns",
    "Voice",
    "Went",
    "last_answer_name",
    "outcomes",
]
