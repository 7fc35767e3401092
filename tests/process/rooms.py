"""Opening work rooms, and getting into one."""

from tests.process.phone import say
from tests.rig import until

NAMES = ("site", "shop", "blog", "game", "wiki")


def start(rig, **settings):
    for name in NAMES:
        (rig.folder / name).mkdir(exist_ok=True)
    projects = ":".join(str(rig.folder / name) for name in NAMES)
    rig.start(**{"preset": "claude", "groups": "on", "projects": projects} | settings)


def open_room(rig, name="site", room=None):
    room = room or rig.world.add_group(name.title(), rig.world.owner, rig.world.me)
    before = len(rig.said(room))
    say(rig, room, f"/project {name}")
    assert "now a work room" in until(lambda: rig.said(room)[before:])[0]
    return room


def slip_in(world, room):
    """Adds a member with no signal, as when that is still on its way."""
    world.rooms[room].members.append(world.friend)
