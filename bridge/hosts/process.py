"""Running a host's program so that nothing it does can harm the bridge, or outlive it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bridge.basics.waiting import until
from bridge.hosts.host import HostFailed
from bridge.store.lock import try_lock

STDERR_KEPT = 8192
GRACE_SECONDS = 2
DRAIN_SECONDS = 0.5

# The watchdog leads the host's process group and holds the chat's lock. If the bridge dies, even by kill -9, its
# input closes and it ends the group. So no pid is ever stored, and no stale one is ever signalled.
WATCHDOG = (
    "/bin/sh",
    "-c",
    'trap "" TERM HUP INT; read _; "$0" -P -m bridge.hosts.descendants; kill -KILL 0',
    sys.executable,
)


class Command(NamedTuple):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    stdin: str = ""
    objection: Callable[[bytes], str] | None = None  # sees each line as it is printed, and can end the run


class Ended(NamedTuple):
    status: int
    stdout: str
    stderr: str


class _Output(asyncio.SubprocessProtocol):
    def __init__(self, limit: int, objection: Callable[[bytes], str] | None) -> None:
        self.stdout = bytearray()
        self.stderr = bytearray()
        self.cut_short = ""
        self.over = asyncio.Event()
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()
        self._limit = limit
        self._objection = objection
        self._checked = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr = (self.stderr + data)[-STDERR_KEPT:]
        elif len(self.stdout) + len(data) > self._limit:
            self._cut(f"it printed more than {self._limit >> 10:,} KiB")
        else:
            self.stdout += data
            if self._objection and b"\n" in data:
                start, self._checked = self._checked, self.stdout.rindex(b"\n") + 1
                for cause in filter(
                    None, map(self._objection, bytes(self.stdout[start : self._checked]).splitlines())
                ):
                    self._cut(cause)

    def _cut(self, cause: str) -> None:
        self.cut_short = self.cut_short or cause
        self.over.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run(command: Command, *, lock: Path, seconds: float, output_limit: int | None) -> Ended:
    """Runs a program to its end. With no `output_limit`, output is thrown away, and its children may live on."""
    output = _Output(output_limit or 0, command.objection)
    pipe = subprocess.DEVNULL if output_limit is None else subprocess.PIPE
    try:
        async with _process_group(lock) as group:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: output,
                *command.argv,
                cwd=command.cwd,
                env=command.env,
                stdout=pipe,
                stderr=pipe,
                process_group=group,
            )
            try:
                _feed(transport, command.stdin)
                in_time = await until(output.over, seconds)
            finally:
                await _end(transport, output, group, spare_children=output_limit is None)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise HostFailed(f"{command.argv[0]} could not be started: {cause}") from None
    stderr = output.stderr.decode(errors="replace")
    if output.cut_short:
        raise HostFailed(output.cut_short, stderr)
    if not in_time:
        raise HostFailed(f"it timed out after {seconds:.0f} s (CLAW_HOST_TIMEOUT)", stderr)
    return Ended(transport.get_returncode() or 0, output.stdout.decode("utf-8-sig", "replace"), stderr)


def _feed(transport: asyncio.SubprocessTransport, text: str) -> None:
    stdin = transport.get_pipe_transport(0)
    assert isinstance(stdin, asyncio.WriteTransport)
    if not stdin.is_closing():
        stdin.write(text.encode(errors="replace"))  # buffered, so a program that never reads blocks nothing
        stdin.close()


@contextlib.asynccontextmanager
async def _process_group(lock: Path) -> AsyncIterator[int]:
    lock.parent.mkdir(exist_ok=True)
    with lock.open("ab") as held:
        while not try_lock(held.fileno()):  # a killed bridge's watchdog is still clearing up
            await asyncio.sleep(0.05)
        with subprocess.Popen(
            WATCHDOG, stdin=subprocess.PIPE, stdout=held, stderr=held, process_group=0, cwd="/"
        ) as watchdog:
            try:
                yield watchdog.pid
            except BaseException:
                _signal(watchdog.pid, signal.SIGKILL)
                raise
            finally:
                watchdog.kill()


async def _end(
    transport: asyncio.SubprocessTransport, output: _Output, group: int, spare_children: bool
) -> None:
    if not output.exited.is_set():
        from bridge.hosts import descendants  # only a run that is cut short pays for importing psutil

        outside_group = descendants.outside_group(group)
        try:
            _signal(group, signal.SIGTERM)
            descendants.send(outside_group, signal.SIGTERM)
            await until(output.exited, GRACE_SECONDS)
        finally:
            _signal(group, signal.SIGKILL)
            descendants.send(outside_group, signal.SIGKILL)
    elif not spare_children:
        _signal(group, signal.SIGKILL)
    # A child that left the group may hold the pipes open for ever.
    await until(output.drained, DRAIN_SECONDS)
    transport.close()


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
