"""A run's phase, and the facts that it has gathered."""

from dataclasses import dataclass, field

from bridge.agents.prompts import RunPrompt
from bridge.agents.run import phases
from bridge.agents.run.phases import Cue, Duty, Phase
from bridge.basics.running import Changes
from bridge.port import TurnRecord


@dataclass(kw_only=True, repr=False, eq=False)
class SoFar:
    """What has happened in one run. Only `cue` changes its phase."""

    records: list[TurnRecord]  # Steering adds to these.
    phase: Phase = Phase.PREPARING
    changes: Changes = field(default_factory=Changes)  # of the phase, and of what the CLI has been shown
    shown: RunPrompt = field(default_factory=lambda: RunPrompt("", False, [], ""))
    is_accepted: bool = False  # The CLI has put our prompt in its session.
    has_acted: bool = False  # It has called a tool or given an answer, so it must not be repeated.
    was_command: bool = False  # The CLI was given one of its own commands, in place of the prompt.
    refused_tools: list[str] = field(default_factory=list)

    @property
    def turn_ids(self) -> list[str]:
        return [record.id for record in self.records]

    def cue(self, cue: Cue) -> Duty:
        """Moves on by the table, and returns what must be done."""
        before = self.phase
        self.phase, duty = phases.on(before, cue)
        if self.phase is not before:
            self.changes.announce()
        return duty

    def duty_on(self, cue: Cue) -> Duty:
        """Returns what that cue would have done now, without giving it."""
        return phases.on(self.phase, cue)[1]
