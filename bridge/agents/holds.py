"""Keeps a project's runs waiting while one of the owner's commands works on its files."""

from dataclasses import dataclass
from pathlib import Path

from bridge.basics.running import Changes


def overlap(one: Path, other: Path) -> bool:
    """Returns whether two projects share files. Two that only lie inside the same third one do not."""
    return one.is_relative_to(other) or other.is_relative_to(one)


@dataclass(eq=False)
class Hold:
    """One command's place in the line for a project."""

    project: Path


class Holds:
    """Gives the commands their turns in order. `changes` hears whenever one has ended."""

    def __init__(self, changes: Changes) -> None:
        self._changes = changes
        self._line: list[Hold] = []

    def covers(self, project: Path) -> bool:
        return any(overlap(hold.project, project) for hold in self._line)

    def take(self, project: Path) -> Hold:
        """Joins the line. From now on no run starts in that project."""
        self._line.append(hold := Hold(project))
        return hold

    async def its_turn(self, hold: Hold) -> None:
        await self._changes.until(
            lambda: next(it for it in self._line if overlap(it.project, hold.project)) is hold
        )

    def release(self, hold: Hold) -> None:
        self._line.remove(hold)
        self._changes.announce()
