"""python -m benchmarks [PART ...]"""

import sys

from benchmarks import (
    attached,
    bounds,
    checkpoints,
    cost,
    features,
    growth,
    hostile,
    latency,
    live,
    plans,
    questions,
    rooms,
    search,
    sessions,
    transfers,
    unheard,
)

PARTS = {
    "latency": latency,
    "live": live,
    "attached": attached,
    "sessions": sessions,
    "questions": questions,
    "checkpoints": checkpoints,
    "features": features,
    "rooms": rooms,
    "search": search,
    "transfers": transfers,
    "growth": growth,
    "unheard": unheard,
    "bounds": bounds,
    "hostile": hostile,
    "plans": plans,
    "cost": cost,
}

for name in sys.argv[1:] or PARTS:
    if name not in PARTS:
        sys.exit(f"The parts are: {', '.join(PARTS)}")
    print(f"\n{name}: {PARTS[name].__doc__.splitlines()[0]}")
    for figure, value in PARTS[name].measure():
        print(f"  {figure:62}{value}", flush=True)
