"""Claude Code, over its `stream-json` input and output."""

import asyncio
import json
import uuid
from collections.abc import Sequence

from bridge.basics.loose import Json, list_in, object_in, text_in
from bridge.hosts.host import Events, HostFailed, Prompt, StaleSession
from bridge.hosts.live.channel import Channel, Launch, Spawn
from bridge.hosts.presets import claude, recipe
from bridge.hosts.workplace import Workplace
from bridge.rules.permissions import Permission

LIVE = ("--input-format", "stream-json", "--permission-prompt-tool", "stdio", "--permission-mode", "manual")
# The model can enter plan mode unasked. Without this, a classifier would then judge commands in the owner's place.
SETTINGS = ("--settings", '{"useAutoModeDuringPlan":false}')
# A request for permission does not say where the shell stands, so every command starts in the project.
ENV = {**claude.OWNER_ENV, "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1"}
# A budget would count the whole process, and the others replace or defeat flags of ours.
NOT_LIVE = (
    *("--max-budget-usd", "--settings", "--input-format", "--output-format", "--permission-prompt-tool"),
    *("--no-session-persistence", "--resume", "-r", "--continue", "-c", "--session-id", "--fork-session"),
)
WRITES = ("Write", "Edit", "MultiEdit", "NotebookEdit")
REFUSED = "The owner did not allow this. Do not try another way to do the same."
OVERTAKEN = "This was not run, because the owner has written to you since. Read their message first."


class ClaudeChannel(Channel):
    """Sends user messages, and matches each `result` to those that it covers."""

    def __init__(self, place: Workplace, events: Events, spawn: Spawn) -> None:
        super().__init__(place, events, spawn)
        self._stream = claude.Stream(reports_refusals=False)
        self._unanswered: dict[str, asyncio.Future[HostFailed | None]] = {}
        self._background: set[str] = set()
        self._is_thinking = False
        self._calls: set[str] = set()  # the ids of the tool calls in this turn
        self._overtaken: set[str] = set()  # those that the model made before the owner corrected it

    @staticmethod
    def cannot_honour(arguments: Sequence[str]) -> str | None:
        return recipe.first_flag_among(arguments, NOT_LIVE)

    async def launch(self, prompt: Prompt) -> Launch:
        return [
            *claude.BOTH,
            *LIVE,
            *SETTINGS,
            *claude.chosen(self.place, prompt),
            *claude.owner_flags(self.place),
        ], ENV

    async def open(self, prompt: Prompt) -> None:
        self.session = prompt.session  # There is no handshake. A new session is named in the first events.

    async def send(self, prompt: Prompt) -> None:
        message_id = str(uuid.uuid4())
        self._unanswered[message_id] = asyncio.get_running_loop().create_future()
        self.write(claude.user_line(prompt) | {"uuid": message_id})
        try:
            failure = await self._unanswered[message_id]
        finally:
            del self._unanswered[message_id]
        if failure:
            raise failure

    def read(self, message: Json) -> None:
        self._stream.read(message, self.events)
        self.session = self._stream.session or self.session
        match message.get("type"), message.get("subtype"):
            case "control_request", _:
                request_id = text_in(message.get("request_id"))
                self.serve(request_id, self._respond(request_id, object_in(message.get("request"))))
            case "control_cancel_request", _:
                self.drop_request(text_in(message.get("request_id")))
            case "assistant", _:
                blocks = map(object_in, list_in(object_in(message.get("message")).get("content")))
                self._calls.update(filter(None, (text_in(block.get("id")) for block in blocks)))
            case "system", "task_started":
                self._background.add(text_in(message.get("task_id")))
            case "system", "task_notification":
                self._background.discard(text_in(message.get("task_id")))
            case "system", "init":
                self._is_thinking = True
            case "result", _:
                self._is_thinking = False
                self._calls, self._overtaken = set(), set()
                self._conclude(message)

    async def interrupt(self) -> None:
        request = {"subtype": "interrupt", "cancel_queued": True}
        self.write({"type": "control_request", "request_id": str(uuid.uuid4()), "request": request})

    async def has_background_work(self) -> bool:
        return bool(self._background) or self._is_thinking

    def is_stale(self, stderr: str) -> bool:
        return claude.STALE in stderr

    def _conclude(self, result: Json) -> None:
        """Ends the messages that this result covers. One that names none, and has no other cause, ends them all."""
        error, failure = self._stream.error, None
        if error is not None:
            is_stale = claude.STALE in error
            failure = (
                StaleSession("it lost the session") if is_stale else HostFailed("it reported an error", error)
            )
        covered = [text_in(it) for it in list_in(result.get("user_message_uuids"))]
        ends_all = not covered and not result.get("origin")
        for message_id, answered in self._unanswered.items():
            if (ends_all or message_id in covered) and not answered.done():
                answered.set_result(failure)

    async def _respond(self, request_id: str, request: Json) -> None:
        response: Json = {"subtype": "error", "error": "The bridge does not support this request."}
        if request.get("subtype") == "can_use_tool":
            response = {"subtype": "success", "response": await self._decide_unless_overtaken(request)}
        self.write({"type": "control_response", "response": response | {"request_id": request_id}})

    async def _decide_unless_overtaken(self, request: Json) -> Json:
        """Lets a refusal in the owner's own words cover the rest of that step, which the model planned without them."""
        if text_in(request.get("tool_use_id")) in self._overtaken:
            return {"behavior": "deny", "message": OVERTAKEN}
        heard = set(self._unanswered)
        decision = await self._decide(text_in(request.get("tool_name")), object_in(request.get("input")))
        if decision["behavior"] == "deny" and self._unanswered.keys() - heard:
            self._overtaken |= self._calls
        return decision

    async def _decide(self, tool: str, arguments: Json) -> Json:
        """Asks the owner. The CLI's suggestions for lasting rules are never taken up."""
        owner, refusal = self.events.owner, REFUSED
        if tool == "AskUserQuestion":
            answers = await self._ask_each(list_in(arguments.get("questions")))
            arguments = arguments | {"answers": answers}
            is_allowed, refusal = bool(answers), "The owner did not answer."
        elif tool == "ExitPlanMode":
            plan = (
                text_in(arguments.get("plan"))
                or "I have finished planning, and have no written plan to show."
            )
            is_allowed = await owner.approves(f"{plan}\n\nShall I go ahead?")
        else:
            is_allowed = await owner.permits(self._permission(tool, arguments))
        return (
            {"behavior": "allow", "updatedInput": arguments}
            if is_allowed
            else {"behavior": "deny", "message": refusal}
        )

    async def _ask_each(self, questions: list[object]) -> dict[str, str]:
        answers = {}
        for question in map(object_in, questions):
            text, labels = recipe.question_with_options(
                text_in(question.get("question")), question.get("options")
            )
            if question.get("multiSelect"):
                text += "\nYou can name several."
            if (answer := await self.events.owner.answers(text, labels)) is None:
                break
            answers[text_in(question.get("question"))] = answer
        return answers

    def _permission(self, tool: str, arguments: Json) -> Permission:
        path = text_in(arguments.get("file_path") or arguments.get("notebook_path"))
        if tool == "Bash" and (command := text_in(arguments.get("command"))):
            unboxed = "running outside the sandbox" if arguments.get("dangerouslyDisableSandbox") else ""
            return Permission("run", tool, command, note=unboxed)
        if path and tool in (*WRITES, "Read"):
            return Permission("read" if tool == "Read" else "write", tool, self.real_paths([path]))
        return Permission("use", tool, json.dumps(arguments, ensure_ascii=False, indent=1, sort_keys=True))
