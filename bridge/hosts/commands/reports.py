"""/status, /help, /usage and /why."""

from datetime import datetime, timedelta

from bridge.basics.text import one_line
from bridge.config.home import Home
from bridge.config.live import LiveSettings
from bridge.directory.directory import Directory
from bridge.hosts.commands import Given, Handler
from bridge.hosts.meter import Meter
from bridge.hosts.projects import Choices
from bridge.hosts.runner import Runner
from bridge.rules.commands import WITH_PRESET
from bridge.store.questions import Questions
from bridge.store.status import Status
from bridge.store.usage import in_words
from bridge.turns import outcomes
from bridge.turns.states import State
from bridge.turns.turns import Turns

MOST_ROWS = 10


class Reports:
    """Carries out the commands that change nothing. Without a preset there is only /status."""

    def __init__(
        self,
        home: Home,
        owner_chat: str,
        settings: LiveSettings,
        runner: Runner,
        turns: Turns,
        choices: Choices,
        meter: Meter,
        questions: Questions,
        directory: Directory,
        status: Status,
    ) -> None:
        self._home = home
        self._owner_chat = owner_chat
        self._settings = settings
        self._runner = runner
        self._turns = turns
        self._choices = choices
        self._meter = meter
        self._questions = questions
        self._directory = directory
        self._status = status
        self.handlers: dict[str, Handler] = {"/status": self.status}
        if settings.now.preset:
            self.handlers |= {"/help": self.help, "/usage": self.usage, "/why": self.why}

    async def status(self, given: Given) -> str:
        settings, turns, runs = self._settings.now, self._turns, self._runner.runs.values()
        waiting = sum(turns.state(turn_id) is not State.RUNNING for turn_id in turns.in_inbox())
        lines = [
            f"Connected, with {settings.host_name}. Groups are {'on' if settings.groups else 'off'}.",
            f"Runs: {len(runs)}. Turns waiting: {waiting}. Turns failed: {len(turns.in_failed())}.",
        ]
        if settings.preset:
            lines.append(
                f"Project: {self._choices.project.name}. Model: {self._choices.model_in_use or 'default'}."
            )
            lines += (f"Running in {self._directory.place(run.chat)}: {run.activity}" for run in runs)
        if (count := self._questions.waiting()) and (first := self._questions.first()):
            behind = f" ({count - 1} more behind it)" if count > 1 else ""
            lines.append(f"Waiting for your answer{behind}: {first.question.brief}")
        return "\n".join([*lines, *self._status.problems.values()])

    async def help(self, given: Given) -> str:
        rows = (
            f"{f'{name} {usage.argument}'.strip()}: {usage.summary}" for name, usage in WITH_PRESET.items()
        )
        return "\n".join(["Write to the agent as usual, even while it works. These go to the bridge:", *rows])

    async def usage(self, given: Given) -> str:
        lines, today = [], self._meter.today
        for heading, first_day in (("Today:", today), ("In 30 days:", today - timedelta(days=29))):
            totals = list(self._meter.since(first_day).items())
            rows = [f"- {self._place(chat_id)}: {in_words(used)}" for chat_id, used in totals[:MOST_ROWS]]
            lines += [heading, *(rows or ["- nothing"])]
            if totals[MOST_ROWS:]:
                lines.append(f"- and {len(totals) - MOST_ROWS} more chats; see `claw-bridge usage`")
        return "\n".join(lines)

    async def why(self, given: Given) -> str:
        rows = []
        for outcome in outcomes.recent(self._home, MOST_ROWS, except_chat=self._owner_chat):
            sent = datetime.fromtimestamp(outcome.sent_at, self._settings.now.timezone)
            who = one_line(outcome.sender_name, 30) or "someone"
            name, sentence = outcomes.explain(outcome.fate)
            rows.append(f"- {sent:%b %d %H:%M}, {who} in {self._place(outcome.chat_id)}: {name}. {sentence}")
        return (
            "\n".join(["The latest messages in other chats:", *rows])
            if rows
            else "No other chat has had a message."
        )

    def _place(self, chat_id: str) -> str:
        chat = self._directory.chat_if_known(chat_id)
        return self._directory.place(chat) if chat else "an unknown chat"
