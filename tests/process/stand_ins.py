"""Programs that stand in for a host or a CLI."""

import os

import psutil

from tests.rig import until


class Blocker:
    """A host that starts a child in a session of its own and one in its group, then waits to be let go."""

    def __init__(self, rig):
        self._pids, self._gate = rig.folder / "pids", rig.folder / "gate"
        self._pids.touch()
        self.command = rig.script(
            f"""{LAST}prompt = sys.stdin.read()
if 'block' in last:
    children = [subprocess.Popen(['sleep', '200'], start_new_session=apart) for apart in (False, 'apart' in last)]
    print(os.getpid(), *(child.pid for child in children), file=open({str(self._pids)!r}, 'a'), flush=True)
    while not os.path.exists({str(self._gate)!r}): time.sleep(0.01)
print('saw', *(word for word in ('k1', 'k2', 'k3', 'saw') if word in prompt))"""
        )

    def started(self, runs=1):
        return until(lambda: len(self._pids.read_text().splitlines()) == runs)

    def release(self):
        self._gate.touch()

    def all_ended(self):
        def alive(pid):
            try:
                return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return False

        return not any(map(alive, self._pids.read_text().split()))


def fake_cli(rig, name, source):
    path = rig.folder / "bin" / name
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\nexec {rig.script(source)} "$@"\n')
    path.chmod(0o755)
    rig.env["PATH"] = f"{path.parent}{os.pathsep}{rig.env['PATH']}"


def stand_in(rig, name, script):
    folder = rig.folder / "stand-ins"
    if not folder.exists():
        folder.mkdir()
        rig.env["PATH"] = f"{folder}{os.pathsep}{rig.env['PATH']}"
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


LAST = "last = json.load(open(os.environ['CLAW_TURN']))['messages'][-1]['text']\n"
