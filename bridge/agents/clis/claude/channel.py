"""Claude Code's `stream-json` input and output."""

import asyncio
import os
import re
import uuid

from bridge.agents import forms, privacy
from bridge.agents.clis.calls import ask_each, step_for
from bridge.agents.clis.channel import Channel, Launch, Subagent
from bridge.agents.clis.claude.launching import (
    ERRAND,
    LIVE,
    LIVE_ENV,
    OWNER_ENV,
    PROGRAM,
    SEARCH_TOOL,
    begins_with_a_plan,
    default_model,
    guest_env,
    guest_flags,
    guest_tool_names,
    owner_flags,
)
from bridge.agents.clis.claude.tools import (
    WRITES,
    is_for_a_person,
    looks_further,
    permission_for,
    plan_question,
    tool_use_in,
)
from bridge.agents.clis.errors import failure_at_exit, trouble_from
from bridge.agents.clis.flags import flag_with
from bridge.agents.clis.guests import inert_prompt
from bridge.agents.clis.sessions import plain_id
from bridge.agents.deeds import Ending
from bridge.agents.events import (
    Accepted,
    Active,
    Answered,
    Compacted,
    FollowUpFailed,
    Listener,
    Prompt,
    Retrying,
    StaleSession,
    StepBegun,
    ToolEnded,
    ToolRefused,
)
from bridge.agents.guest_tools import GuestTools
from bridge.agents.permissions import Permission
from bridge.agents.usage import Used
from bridge.agents.workplace import Workplace
from bridge.basics import untrusted
from bridge.basics.language import phrase
from bridge.basics.running import in_own_thread
from bridge.basics.untrusted import Json, count_in, list_in, object_in, objects_in, text_in
from bridge.programs.process import Ended, HostFailed, ProviderRefused, UsageLimit
from bridge.rules.trust import Access

MOST_EXCLUSIONS = 500
TELLING_REASONS = ("safetyCheck", "classifier", "hook")  # These say more than that it has to ask.
REFUSED = "The owner did not allow this. Do not try another way to do the same."
ANSWERED_IN_WORDS = (
    "The owner answered in words, so this was not done. Read their message. You may ask again."
)
OVERTAKEN = "This was not run, because the owner has written to you since. Read their message first."
HAS_TOOLS = phrase("Claude Code did not confirm that a guest gets none of your tools, so I did not go on")
STALE = "No conversation found"
OUTPUT_LIMIT_HIT = "output token maximum"

NO_LOGIN = phrase("the provider refuses its login. Run `claude auth login` on the computer")
READ_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
LOGIN_TRIES = 3  # It may renew a token on the first. Left alone, it would go on for three minutes.
STARTING_SECONDS = 30


class ClaudeChannel(Channel):
    """Sends user messages, and matches each `result` to those that it covers.

    One prompt can bring several results, as when a background job ends.
    """

    def __init__(self, place: Workplace, listener: Listener) -> None:
        super().__init__(place, listener)
        self.results = 0
        self.error: str | None = None  # of the latest result
        self._message_id = ""
        self._was_cut = False  # The last message broke off, perhaps in the middle of a word.
        self._saw_init = self._is_thinking = self._plan_is_approved = False
        self._unanswered: dict[str, asyncio.Future[HostFailed | None]] = {}
        self._background: set[str] = set()
        self._calls: set[str] = set()  # the ids of the tool calls in this turn
        self._overtaken: set[str] = set()  # those that the model made before the owner corrected it
        self._guest_tools: GuestTools | None = None

    async def launch(self, prompt: Prompt) -> Launch:
        place = self.place
        model = default_model(place) if prompt.resets_model else prompt.model  # A session keeps its last.
        argv = [*PROGRAM, *flag_with("--resume", prompt.session), *flag_with("--model", model)]
        self._guest_tools = prompt.guest_tools
        asks = place.is_live or bool(prompt.guest_tools)
        mode = "plan" if begins_with_a_plan(place) else "manual" if asks else "dontAsk"
        argv += ["--permission-mode", mode, *(LIVE if asks else ())]
        match place.access:
            case Access.OWNER | Access.OWNERS_ERRAND:
                return [*argv, *owner_flags(place)], OWNER_ENV | (LIVE_ENV if place.is_live else {})
            case Access.ERRAND:
                return [*argv, *ERRAND], OWNER_ENV | LIVE_ENV | await guest_env(place)
            case Access.GUEST | Access.STRAY:
                return [*argv, *guest_flags(prompt)], await guest_env(place)

    async def open_session(self, prompt: Prompt) -> None:
        self.session = prompt.session  # There is no handshake. A new session is named in the first events.

    async def send(self, prompt: Prompt) -> None:
        message_id = str(uuid.uuid4())
        self._unanswered[message_id] = asyncio.get_running_loop().create_future()
        if not self.place.has_tools:
            prompt = prompt._replace(text=inert_prompt(self.place, prompt))
        self.write(user_line(prompt) | {"uuid": message_id})
        try:
            failure = await self._unanswered[message_id]
        finally:
            del self._unanswered[message_id]
        if failure:
            raise failure

    async def commands(self) -> list[str]:
        if self.listed_commands is None:  # Each turn begins with the list, but there has been none.
            self._request("commands", {"subtype": "initialize"})
            await self.changes.until(lambda: self.listed_commands is not None, STARTING_SECONDS)
        return ["compact", *(self.listed_commands or [])]

    async def interrupt(self) -> None:
        self._request(str(uuid.uuid4()), {"subtype": "interrupt", "cancel_queued": True})

    def _request(self, request_id: str, request: Json) -> None:
        self.write({"type": "control_request", "request_id": request_id, "request": request})

    async def has_background_work(self) -> bool:
        return bool(self._background) or self._is_thinking

    def failure(self, ended: Ended) -> HostFailed:
        if self.limit_ends_at and self.error is not None:
            return UsageLimit(self.limit_ends_at, self.error)
        return StaleSession() if STALE in ended.stderr else failure_at_exit(ended, self.error or "")

    # Its events

    def read(self, message: Json) -> None:
        match message.get("type"), message.get("subtype"):
            case "control_request", _:
                request_id = text_in(message, "request_id")
                self.serve(request_id, self._respond(request_id, object_in(message, "request")))
            case "control_response", _ if text_in(message, "response", "request_id") == "commands":
                self.take_commands(list_in(message, "response", "response", "commands"))
            case "control_cancel_request", _:
                self.drop_request(text_in(message, "request_id"))
            case _, "init":
                if not (self.place.has_tools or self._has_only_guest_tools(message)):
                    raise HostFailed(HAS_TOOLS)
                self._saw_init = self._is_thinking = True
                self.listed_commands = [*map(text_in, list_in(message, "slash_commands"))]
                self._name_session(message)
                self.listener.hear(Accepted())
            case "system", "api_retry":
                self._retrying(message)
            case "rate_limit_event", _:
                limit = object_in(message, "rate_limit_info")
                is_reached = limit.get("status") == "rejected"
                self.limit_ends_at = untrusted.seconds_in(limit.get("resetsAt")) if is_reached else None
            case "system", "model_refusal_fallback":
                self.words.withdraw(_ids(message.get("retracted_message_uuids")))
            case "user", _:
                self.listener.hear(Active())
                for block in objects_in(message, "message", "content"):
                    if block.get("type") == "tool_result":
                        ending = Ending.FAILED if block.get("is_error") else Ending.WORKED
                        self.listener.hear(ToolEnded(text_in(block, "tool_use_id"), ending))
            case "system", "task_progress" | "thinking_tokens":
                self.listener.hear(Active())
            case "system", "compact_boundary":
                self.listener.hear(Compacted())
            case "system", "task_started" if not message.get("ambient"):
                self._task_started(message)
            case "system", "task_notification":
                self._background.discard(text_in(message, "task_id"))
                self.subagents.pop(text_in(message, "task_id"), None)
            case "assistant", _:
                self._assistant(message)
            case "result", _:
                self._is_thinking = False
                self._calls = set()
                self._overtaken = set()
                self._result(message)
                self._conclude(message)

    def _has_only_guest_tools(self, init: Json) -> bool:
        """Accepts fewer tools than ours, since the owner's rules or their provider can remove the search."""
        ours = guest_tool_names(self._guest_tools)
        return isinstance(tools := init.get("tools"), list) and all(tool in ours for tool in tools)

    def _retrying(self, event: Json) -> None:
        attempt = count_in(event, "attempt") or 0
        delay = untrusted.seconds_in(event.get("retry_delay_ms"), 1000) or 0
        is_patient = attempt < LOGIN_TRIES and delay < 10
        if event.get("error") == "authentication_failed" and not is_patient:
            raise ProviderRefused(NO_LOGIN)
        self.listener.hear(Retrying(trouble_from(count_in(event, "error_status"), text_in(event, "error"))))

    def _task_started(self, event: Json) -> None:
        self._background.add(task_id := text_in(event, "task_id"))
        if event.get("subagent_type") or event.get("task_type") == "local_agent":
            owner = self.owner_for(event.get("parent_task_id"))
            self.subagents[task_id] = Subagent(text_in(event, "description"), owner)

    def _name_session(self, event: Json) -> None:
        if session := plain_id(event.get("session_id")):
            self.begin_session(session)

    def _assistant(self, event: Json) -> None:
        message = object_in(event, "message")
        # A subagent's words are not for the chat, and neither are the errors that the CLI writes as the model.
        is_ours = not event.get("parent_tool_use_id") and not event.get("error")
        self.words.withdraw(_ids(event.get("supersedes")))
        if not event.get("error"):
            self.listener.hear(Active())
        for block in objects_in(message, "content"):
            if block.get("type") == "tool_use":
                self._calls.update(filter(None, [text_in(block, "id")]))
                if is_ours:
                    self.words.tool_call()
                self.listener.hear(StepBegun(step_for(text_in(block, "name"), object_in(block, "input"))))
                self.listener.hear(tool_use_in(block))
            elif block.get("type") == "text" and is_ours and message.get("model") != "<synthetic>":
                # A new message with no tool call before it goes on from where the output limit cut the last.
                goes_on = text_in(message, "id") != self._message_id
                separator = "" if self._was_cut else " " if goes_on else "\n\n"
                self.words.add_block(text_in(block, "text"), separator, text_in(event, "uuid"))
                self._message_id = text_in(message, "id")
                self._was_cut = bool(event.get("aborted"))

    def _result(self, event: Json) -> None:
        text = text_in(event, "result")
        has_words = bool(self.words)
        answer = self.words.take()
        self.results += 1
        _count(event, self.listener)
        if event.get("is_error") and not (has_words and OUTPUT_LIMIT_HIT in text):
            self.error = text or "\n".join(map(text_in, list_in(event, "errors")))
            return
        if text_in(event, "terminal_reason").startswith("aborted"):
            self.error = phrase("The CLI broke off its work.")
            return
        if not (self.place.has_tools or self._saw_init):
            raise HostFailed(HAS_TOOLS)
        self.error = None
        self._name_session(event)
        # In a live session, it was the owner who refused.
        for denial in () if self.place.is_live else list_in(event, "permission_denials"):
            self.listener.hear(ToolRefused(text_in(denial, "tool_name")))
        self.listener.hear(Answered(answer if has_words else text))

    def _conclude(self, result: Json) -> None:
        """Ends the messages that this result covers. One that names none, and has no other cause, ends them all."""
        error = self.error
        failure = None
        if error is not None:
            failure = StaleSession() if STALE in error else HostFailed(phrase("it reported an error"), error)
            failure = UsageLimit(self.limit_ends_at, error) if self.limit_ends_at else failure
        covered = [text_in(it) for it in list_in(result, "user_message_uuids")]
        ends_all = not covered and not result.get("origin")
        is_awaited = self._unanswered and (ends_all or self._unanswered.keys() & covered)
        if failure and self.place.is_live and not is_awaited:
            self.listener.hear(FollowUpFailed(failure))
        for message_id, answered in self._unanswered.items():
            if (ends_all or message_id in covered) and not answered.done():
                answered.set_result(failure)

    # Its requests

    async def _respond(self, request_id: str, request: Json) -> None:
        response: Json = {"subtype": "error", "error": "The bridge does not support this request."}
        if self._guest_tools:
            if answer := await _answer_for_guest(self._guest_tools, request):
                response = {"subtype": "success", "response": answer}
        elif request.get("subtype") == "can_use_tool":
            response = {"subtype": "success", "response": await self._decide_unless_overtaken(request)}
        elif request.get("subtype") == "elicitation":
            server = text_in(request, "mcp_server_name")
            message = text_in(request, "message")
            verdict = await forms.verdict(
                self.listener.owner, server, message, request.get("requested_schema")
            )
            response = {"subtype": "success", "response": verdict}
        self.write({"type": "control_response", "response": response | {"request_id": request_id}})

    async def _decide_unless_overtaken(self, request: Json) -> Json:
        """Lets a refusal in the owner's own words cover the rest of that step, which the model planned without them."""
        call_id = text_in(request, "tool_use_id")
        heard = set(self._unanswered)
        decision = {"behavior": "deny", "message": OVERTAKEN}
        if call_id not in self._overtaken:
            decision = await self._decide(request)
        if decision["behavior"] == "deny":
            self.listener.hear(ToolEnded(call_id, Ending.REFUSED))
            if self._unanswered.keys() - heard:
                self._overtaken |= self._calls
        return decision

    async def _decide(self, request: Json) -> Json:
        """Asks the owner. The CLI's suggestions for lasting rules are never taken up."""
        tool = text_in(request, "tool_name")
        arguments = object_in(request, "input")
        owner = self.owner_for(request.get("agent_id"))
        refusal = REFUSED
        if tool == "AskUserQuestion":
            answers = await ask_each(self.listener.owner, objects_in(arguments, "questions"), "question")
            arguments = arguments | {"answers": answers}
            is_allowed = bool(answers)
            refusal = "The owner did not answer."
        elif tool == "ExitPlanMode":
            is_allowed = self._plan_is_approved = await owner.approves(plan_question(arguments))
        elif tool == "Grep" and self.place.access is Access.ERRAND:
            arguments, permission = await self._errands_search(arguments)
            is_allowed = await owner.permits(permission)
        elif self._is_planned_edit(request):
            is_allowed = True
        else:
            is_allowed = await owner.permits(self._permission_with_reason(request))
        if is_allowed:
            return {"behavior": "allow", "updatedInput": arguments}
        return {"behavior": "deny", "message": ANSWERED_IN_WORDS if owner.answered_in_words else refusal}

    async def _errands_search(self, arguments: Json) -> tuple[Json, Permission]:
        """Has a search pass over the private files. Where it cannot, its permission says that it is a search."""
        permission = self._permission("Grep", arguments)
        path = os.path.join(self.place.folder, os.path.expanduser(text_in(arguments, "path")))
        if not os.path.isdir(path):
            return arguments, permission
        reached = await in_own_thread(privacy.reached_by_reading, path, ())
        # The CLI splits its patterns at spaces and commas.
        names = {
            re.sub(r"[][\s,{}*?\\]", "*", os.path.basename(it)) for it in reached.paths if not _is_gits(it)
        }
        if not reached.is_complete or len(names) > MOST_EXCLUSIONS:
            return arguments, self.to_read("Grep", [path])._replace(searches=())
        patterns = [text_in(arguments, "glob"), *(f"!{name}" for name in sorted(names)), "!.[gG][iI][tT]"]
        if _is_gits(
            os.path.realpath(path) + "/"
        ):  # A pattern does not see the folder in which a search begins.
            permission = self.to_read("Grep", [path])._replace(searches=())
        return arguments | {"glob": " ".join(filter(None, patterns))}, permission

    def _is_planned_edit(self, request: Json) -> bool:
        """Allows an ordinary edit once the plan is approved. A session that begins with a plan has no rule for that."""
        path = text_in(request, "input", "file_path")
        is_edit = request.get("tool_name") in WRITES and not is_for_a_person(request)
        return self._plan_is_approved and is_edit and self.place.is_free_to_edit([path] if path else [])

    def _permission_with_reason(self, request: Json) -> Permission:
        tool = text_in(request, "tool_name")
        arguments = object_in(request, "input")
        # Our own rules for guarded files look like the owner's, but `always` may answer them.
        is_guarded = tool in WRITES and not self.place.is_free_to_edit([text_in(arguments, "file_path")])
        is_owners_rule = self.place.is_owners and is_for_a_person(request) and not is_guarded
        is_personal = is_owners_rule or bool(request.get("requires_user_interaction"))
        is_telling = is_personal or request.get("decision_reason_type") in TELLING_REASONS
        reason = text_in(request, "decision_reason") if is_telling else ""
        return self._permission(tool, arguments)._replace(reason=reason, needs_a_person=is_personal)

    def _permission(self, tool: str, arguments: Json) -> Permission:
        if (
            tool in ("Glob", "Grep")
            and self.place.access is Access.ERRAND
            and not looks_further(tool, arguments)
        ):
            return self.to_read(tool, [text_in(arguments, "path") or str(self.place.folder)])
        permission = permission_for(tool, arguments, self.place.folder)
        edited = [edit.path for edit in permission.edits]
        return self.to_write(tool, edited, permission.edits, permission.note) if edited else permission


async def _answer_for_guest(tools: GuestTools, request: Json) -> Json | None:
    """Answers a request in a guest's run. A call of our own tools is decided when it reaches the server."""
    if request.get("subtype") == "mcp_message":
        return {"mcp_response": await tools.answer(object_in(request, "message"))}
    if request.get("subtype") != "can_use_tool":
        return None
    tool = text_in(request, "tool_name")
    refusal = "" if tool in guest_tool_names(tools) else REFUSED
    if tool == SEARCH_TOOL:
        refusal = await tools.why_no_search()
    if refusal:
        return {"behavior": "deny", "message": refusal}
    return {"behavior": "allow", "updatedInput": object_in(request, "input")}


def user_line(prompt: Prompt) -> Json:
    """Returns a prompt in the form that `--input-format stream-json` takes."""
    sources = ({"type": "base64", "media_type": it.mime, "data": it.base64} for it in prompt.pictures)
    images = [{"type": "image", "source": source} for source in sources]
    content = [*images, {"type": "text", "text": prompt.text}]
    return {"type": "user", "message": {"role": "user", "content": content}}


def _count(result: Json, listener: Listener) -> None:
    """Reports this result's own use. `total_cost_usd` is the whole session's, so it is of no use here."""
    by_model = [object_in(it) for it in object_in(result, "model_usage_since_last_result").values()]
    for model in by_model:
        read = sum(count_in(model, key) or 0 for key in READ_TOKENS)
        listener.hear(Used.reported(read, model.get("outputTokens"), model.get("costUSD")))
    if not by_model:
        usage = object_in(result, "usage")
        listener.hear(Used.reported(usage.get("input_tokens"), usage.get("output_tokens")))


def _is_gits(path: str) -> bool:
    return "/.git/" in path.casefold()


def _ids(listed: object) -> set[str]:
    return set(filter(None, map(text_in, list_in(listed))))
