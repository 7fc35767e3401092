"""The owner's /stop, /new, /retry and /status. Each is stored like a message, so none is lost in a crash."""

from functools import partial

from bridge.hosts import failures
from bridge.hosts.answering import session_fact
from bridge.hosts.runner import Runner
from bridge.rules.reasons import Reason
from bridge.rules.values import Stored
from bridge.runtime import Runtime, log_decisions


async def keep_obeying(runtime: Runtime, runner: Runner) -> None:
    while True:
        runtime.command_due.clear()
        while due := runtime.history.commands_due():
            reply = await _obey(runtime, runner, due[0])
            await runtime.save(partial(_conclude, runtime, due[0], reply))
        await runtime.command_due.wait()


async def _obey(runtime: Runtime, runner: Runner, stored: Stored) -> str:
    chat = runtime.chats.known(stored.message.chat_id)
    place, words = failures.place(runtime, chat), stored.message.text.lower()
    if "/stop" in words:
        dropped = await runtime.save(partial(runtime.history.drop_batch, chat.id, Reason.STOPPED, stored.n))
        log_decisions((message_id, chat.id, Reason.STOPPED) for message_id in dropped)
        stopped = await runner.discard(chat.id, stored.n) or dropped
        return f"Stopped the work in {place}." if stopped else f"Nothing was running in {place}."
    if "/new" in words:
        if run := runner.runs.get(chat.id):
            run.keeps_session = False
        await runtime.save(partial(runtime.records.put_fact, session_fact(runtime, chat.id), None))
        return f"The next turn in {place} starts a new session."
    failed = runtime.inbox.failed()
    if "/retry" in words:
        return await _retry(
            runtime, [turn_id for turn_id in failed if runner.can_answer(turn_id)], len(failed)
        )
    waiting = set(runtime.inbox.waiting()) - runtime.inbox.in_a_run
    return " ".join(
        [
            f"Connected, with {runtime.settings.host_name}. Groups are {'on' if runtime.settings.groups else 'off'}.",
            f"Runs: {len(runner.runs)}. Turns waiting: {len(waiting)}. Turns failed: {len(failed)}.",
            *runtime.status.problems.values(),
        ]
    )


async def _retry(runtime: Runtime, turn_ids: list[str], failed: int) -> str:
    if not failed:
        return "No turn has failed."
    await runtime.save(partial(runtime.turns.mark, turn_ids, Reason.WOKE))
    for turn_id in turn_ids:
        await runtime.disk.insist(partial(runtime.inbox.retry, turn_id))
    reply = f"Running {len(turn_ids)} failed turn(s) again. /status shows how it went."
    kept = failed - len(turn_ids)
    return reply + f" {kept} stay in inbox/failed/, as their groups are off, muted or left." * bool(kept)


def _conclude(runtime: Runtime, stored: Stored, reply: str) -> None:
    runtime.history.mark([(stored.n, Reason.COMMAND)])
    runtime.tell_owner(reply, is_context=False)
