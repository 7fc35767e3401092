"""Memory that a 100 MiB file adds."""

import os

from benchmarks.bench import fresh_rig, peak_mib
from bridge.sandbox.routes import store_file

SIZE = 100 << 20


def measure():
    content = os.urandom(SIZE)
    for direction in ("Upload", "Download"):
        with fresh_rig() as rig:
            world = rig.world
            rig.start()
            rig.ask(turn=rig.turn_with(rig.tell("warm up"))["id"], text="warm")
            before = peak_mib(rig)
            if direction == "Upload":
                (rig.home.root / "big.bin").write_bytes(content)
                rig.ask(chat_id="owner", files=["big.bin"])
                assert list(world.media.values()) == [content]
            else:
                file = store_file(world, rig.sandbox.url, "big.bin", "application/octet-stream", content)
                turn = rig.turn_with(world.say(world.direct, world.owner, file))
                assert os.path.getsize(turn["messages"][0]["attachments"][0]["path"]) == SIZE
            yield direction, f"{peak_mib(rig) - before:.1f} MiB"
