"""Putting a terminal's prompt, or its last words, on the phone with an ordinary `ask` or `send`."""

import os
from collections.abc import Callable
from pathlib import Path

from bridge import client
from bridge.agents import edits
from bridge.agents.clis import claude
from bridge.agents.clis.calls import question_with_options
from bridge.agents.clis.claude.channel import REFUSED
from bridge.agents.clis.claude.tools import permission_for, plan_question
from bridge.agents.owner import with_options
from bridge.agents.permissions import diff_to_show, question_for
from bridge.basics import ancestry
from bridge.basics.ids import folder_name, new_id
from bridge.basics.language import local, tr
from bridge.basics.untrusted import Json, objects_in, one_line, text_in
from bridge.config import settings
from bridge.config.home import Home
from bridge.desk.event import HookEvent
from bridge.outbound.secrets import Secrets
from bridge.rules.showing import in_quotes
from bridge.rules.silence import without_markers
from bridge.store import locks
from bridge.store import pairing as pairings

LONGEST = 19_000  # This leaves room for a heading in the longest text that `ask` takes.
QUESTION_ROOM = 500  # for the words around a diff


class NoAnswer(Exception):
    """The phone has not settled the prompt, so it is left to the terminal."""


class Relay:
    """Speaks for one event. All that it sends is masked, and is marked as its terminal's."""

    def __init__(self, home: Home, event: HookEvent) -> None:
        self._home = home
        self._event = event
        self._project = Path(os.environ.get("CLAUDE_PROJECT_DIR") or event.folder)
        self._origin = {
            "run_in": "owner",  # This has the bridge mask the secrets that only it knows.
            "terminal": one_line(self._project.name, 80) or "/",
            "terminal_id": program.id if (program := ancestry.who_ran_us()) else folder_name(event.session),
        }
        current = settings.load(home)[0]
        current = current._replace(projects=(*current.projects, self._project, Path(event.folder)))
        self._secrets = Secrets(home, settings.LiveSettings(current), lambda: pairings.load(home))
        self._secrets.watch(claude.CLI.env_files())
        self._secrets.watch_every_project()

    @property
    def _heading(self) -> str:
        return tr("In the terminal, in {project}:", project=in_quotes(self._project.name or "/")) + "\n"

    def tell_last_words(self) -> None:
        words = without_markers(self._secrets.in_words(self._event.last_words)).strip()
        rest = "\n\n" + tr("The rest is in the terminal.") if len(words) > LONGEST else ""
        self._tell(words[:LONGEST] + rest or tr("The agent has finished."))

    def _tell(self, text: str) -> None:
        client.drop(self._home, {"chat_id": "owner", "text": self._heading + text} | self._origin)

    def decision(self, is_open: Callable[[], bool]) -> Json | None:
        """Returns the owner's decision for Claude Code, or None if they make none on the phone."""
        arguments = self._event.arguments
        try:
            if self._event.tool == "AskUserQuestion":
                questions = objects_in(arguments, "questions")
                answers = {text_in(it, "question"): self._choose(it, is_open) for it in questions}
                decision = {"behavior": "allow", "updatedInput": arguments | {"answers": answers}}
                return decision if answers else None
            if self._ask(self._wording(), {}, is_open) == "yes":
                plan = {"updatedInput": arguments} if self._event.tool == "ExitPlanMode" else {}
                return {"behavior": "allow", **plan}
        except NoAnswer:
            return None
        return {"behavior": "deny", "message": REFUSED}

    def _wording(self) -> str:
        tool = self._event.tool
        arguments = self._event.arguments
        if tool == "ExitPlanMode":
            return self._secrets.in_question(local(plan_question(arguments)))
        permission = permission_for(tool, arguments, Path(self._event.folder))
        if permission.does == "run" and Path(self._event.folder) != self._project:
            permission = permission._replace(folder=self._event.folder)
        paths = [edit.path for edit in permission.edits]
        extent = edits.extent_for(paths, self._project.resolve(), self._home.own_files)
        permission = permission._replace(extent=extent)
        diff = edits.diff_of(permission.edits, extent)
        shown = diff_to_show(permission, diff, self._secrets.in_diff, room=LONGEST - QUESTION_ROOM)
        mask = self._secrets.in_command if permission.shows_code else self._secrets.in_question
        return mask(question_for(permission, *shown))

    def _choose(self, question: Json, is_open: Callable[[], bool]) -> str:
        text, options = question_with_options(question)
        masked = self._secrets.in_question
        shown = {one_line(masked(label), 200): label for label in options if label.strip()}
        descriptions = [masked(options[label]) for label in shown.values()]
        keys: Json = {"free_text": True}
        if 2 <= len(shown) <= 9:
            keys |= {"choices": list(shown), "descriptions": descriptions}
            keys["several"] = bool(question.get("multiSelect"))
        else:
            text = with_options(text, options)
        answer = self._ask(masked(local(text)), keys, is_open)
        return shown.get(answer, answer)

    def _ask(self, text: str, keys: Json, is_open: Callable[[], bool]) -> str:
        if len(text) > LONGEST:
            self._tell(tr("A prompt waits there, and is too long to show you."))
            raise NoAnswer
        lock = new_id()
        request = {"text": self._heading + text, "lock": lock} | keys | self._origin
        with locks.holding(path := self._home.asking_lock(lock)):
            try:
                _, receipt = client.ask(self._home, request, is_open)
            finally:
                path.unlink(missing_ok=True)
        if not (receipt and receipt["status"] == "done"):
            raise NoAnswer
        return text_in(receipt["result"], "answer")
