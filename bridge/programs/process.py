"""Running a host's program so that nothing it does can harm the bridge, or outlive it."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bridge.basics.language import phrase
from bridge.basics.running import until
from bridge.programs import MARK
from bridge.store.status import try_lock

STDERR_KEPT = 16_384
LEAVE_SECONDS = 1
GRACE_SECONDS = 2
DRAIN_SECONDS = 0.5

# The watchdog leads the host's process group and holds the chat's lock. If the bridge dies, even by kill -9, its
# input closes and it ends the group. So no pid is ever stored, and no stale one is ever signalled.
WATCHDOG = (
    "/bin/sh",
    "-c",
    'trap "" TERM HUP INT; read _; "$0" -P -m bridge.programs.descendants "$1"; kill -KILL 0',
    sys.executable,
)

# Takes what the program prints, piece by piece. It ends the program by raising HostFailed.
OnOutput = Callable[[bytes], None]


class HostFailed(Exception):
    """The program gave no answer. The message completes "The agent did not answer: …", and may be logged.

    `cause` is that message as a phrase, for a chat.
    `detail` is what the program itself printed. It can quote a chat, so only the owner is shown it.
    """

    def __init__(self, cause: str, detail: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.detail = detail


class TimedOut(HostFailed):
    """The program ran out of time."""

    def __init__(self, seconds: float, detail: str = "", *, of_silence: bool = False) -> None:
        if of_silence:
            cause = phrase(
                "it timed out after {seconds} s of silence (CLAW_HOST_TIMEOUT)", seconds=round(seconds)
            )
        else:
            cause = phrase("it timed out after {seconds} s (CLAW_HOST_TIMEOUT)", seconds=round(seconds))
        super().__init__(cause, detail)


class ProviderRefused(HostFailed):
    """The provider is overloaded, or refuses the account. Neither the prompt nor the session is to blame."""


class UsageLimit(ProviderRefused):
    """The account has used up its allowance until a known time."""

    def __init__(self, ends_at: float, detail: str = "") -> None:
        super().__init__(phrase("its usage limit is reached"), detail)
        self.ends_at = ends_at


class Startup(NamedTuple):
    """A program to start. Only one that names the same `lock` runs at a time, even across a restart."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    lock: Path
    leaves_nothing: bool = False  # What it has started ends with it, even if that has left its group.


class Ended(NamedTuple):
    """How a program ended. `stdout` is empty unless it was collected."""

    status: int
    stderr: str
    stdout: str = ""

    def failure(self, reported: str = "") -> HostFailed:
        """Describes an end without an answer. `reported` is any error that the program printed as an event."""
        if self.status < 0:
            cause = phrase("it was killed by signal {signal}", signal=-self.status)
        elif self.status:
            cause = phrase("it exited with status {status}", status=self.status)
        else:
            cause = phrase("it gave no answer")
        return HostFailed(cause, f"{self.stderr.strip()}\n{reported}")


class Child(asyncio.SubprocessProtocol):
    """A program that is running. `over` is set when it has exited, or its output has been objected to."""

    def __init__(self, on_output: OnOutput | None) -> None:
        self._on_output = on_output
        self._stderr = b""
        self.mark = os.urandom(8).hex()
        self.objection: HostFailed | None = None
        # If this is set, the program is given a moment to save its state before any signal.
        self.leaves_when_input_closes = False
        self.over = asyncio.Event()
        self.exited = asyncio.Event()
        self.drained = asyncio.Event()

    @property
    def ended(self) -> Ended:
        return Ended(self.transport.get_returncode() or 0, self._stderr.decode(errors="replace"))

    def write(self, text: str) -> None:
        """Writes to its input. That is buffered, so a program that never reads blocks nothing."""
        if not self.stdin.is_closing():
            self.stdin.write(text.encode(errors="replace"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.SubprocessTransport)
        stdin = transport.get_pipe_transport(0)
        assert isinstance(stdin, asyncio.WriteTransport)
        self.transport = transport
        self.stdin = stdin

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr = (self._stderr + data)[-STDERR_KEPT:]
        elif self._on_output and not self.objection:
            try:
                self._on_output(data)
            except HostFailed as objection:
                self.objection = objection
                self.over.set()

    def process_exited(self) -> None:
        self.exited.set()
        self.over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


async def run(command: Startup, stdin: str, on_output: OnOutput | None, seconds: float) -> Ended:
    """Runs a program to its end, and raises HostFailed if it cannot start, is objected to or times out."""
    async with started(command, on_output) as program:
        program.write(stdin)
        program.stdin.close()
        in_time = await until(program.over, seconds)
    if objection := program.objection:
        objection.detail = objection.detail or program.ended.stderr
        raise objection
    if not in_time:
        raise TimedOut(seconds, program.ended.stderr)
    return program.ended


async def collect(command: Startup, stdin: str, limit: int, seconds: float) -> Ended:
    """Runs a program as `run` does, and returns its output too."""
    output = bytearray()

    def keep(data: bytes) -> None:
        if len(output) + len(data) > limit:
            raise HostFailed(phrase("it printed more than {size} KiB", size=f"{limit >> 10:,}"))
        output.extend(data)

    try:
        ended = await run(command, stdin, keep, seconds)
    except HostFailed as failure:
        failure.detail = failure.detail.strip() or output[-STDERR_KEPT:].decode(errors="replace")
        raise
    return ended._replace(stdout=output.decode("utf-8-sig", "replace"))


@contextlib.asynccontextmanager
async def started(command: Startup, on_output: OnOutput | None) -> AsyncIterator[Child]:
    """Starts a program, and ends it and its children when the block ends.

    With no `on_output` its output is thrown away, and if it exits by itself its children may live on.
    """
    program = Child(on_output)
    pipe = subprocess.PIPE if on_output else subprocess.DEVNULL
    async with contextlib.AsyncExitStack() as stack:
        try:
            group = await stack.enter_async_context(_process_group(command.lock, program.mark))
            start = partial(asyncio.get_running_loop().subprocess_exec, lambda: program, *command.argv)
            env = {**command.env, MARK: program.mark}
            await start(cwd=command.cwd, env=env, stdout=pipe, stderr=pipe, process_group=group)
        except (OSError, ValueError) as error:
            words = error.strerror if isinstance(error, OSError) else error
            cause = phrase("{program} could not be started: {error}", program=command.argv[0], error=words)
            raise HostFailed(cause) from None
        try:
            yield program
        finally:
            await _end(program, group, command.leaves_nothing, spare_children=on_output is None)


@contextlib.asynccontextmanager
async def _process_group(lock: Path, mark: str) -> AsyncIterator[int]:
    lock.parent.mkdir(exist_ok=True)
    with lock.open("ab") as held:
        while not try_lock(held.fileno()):  # A killed bridge's watchdog is still clearing up.
            await asyncio.sleep(0.05)
        with subprocess.Popen(
            (*WATCHDOG, mark), stdin=subprocess.PIPE, stdout=held, stderr=held, process_group=0, cwd="/"
        ) as watchdog:
            try:
                yield watchdog.pid
            except BaseException:
                _signal(watchdog.pid, signal.SIGKILL)
                raise
            finally:
                watchdog.kill()


async def _end(program: Child, group: int, leaves_nothing: bool, spare_children: bool) -> None:
    if leaves_nothing or not program.exited.is_set():
        from bridge.programs import descendants  # Only such a program pays for importing psutil.

        others = descendants.of(group, program.mark)
        try:
            if program.leaves_when_input_closes:
                program.stdin.close()
                await until(program.exited, LEAVE_SECONDS)
            _signal(group, signal.SIGTERM)
            descendants.send(others, signal.SIGTERM)
            await until(program.exited, GRACE_SECONDS)
        finally:
            _signal(group, signal.SIGKILL)
            descendants.send(others | descendants.of(group, program.mark), signal.SIGKILL)
    elif not spare_children:
        _signal(group, signal.SIGKILL)

    # A child that left the group may hold the pipes open for ever.
    await until(program.drained, DRAIN_SECONDS)
    program.transport.close()


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
