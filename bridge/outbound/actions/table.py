"""Each action, and the methods that carry it out and preview it."""

from bridge.outbound.actions.conversations import ChatActions
from bridge.outbound.actions.messages import Messages
from bridge.outbound.actions.orchestration import ROUTES, Orchestration
from bridge.outbound.actions.plans import Planner
from bridge.outbound.actions.questions import Asking
from bridge.outbound.actions.scheduling import Scheduling
from bridge.outbound.actions.searching import Searching
from bridge.outbound.job import Handler


def handlers_for(
    *,
    messages: Messages,
    chats: ChatActions,
    orchestration: Orchestration,
    planner: Planner,
    asking: Asking,
    scheduling: Scheduling,
    searching: Searching,
) -> dict[str, Handler]:
    one_call = Handler(orchestration.orchestrate, orchestration.preview_orchestrate)
    return {
        "send": Handler(messages.send, messages.preview_send),
        "react": Handler(messages.react, messages.preview_react),
        "typing": Handler(messages.typing),
        "ask": Handler(asking.ask),
        "withdraw": Handler(asking.withdraw),
        "history": Handler(searching.history),
        "schedule": Handler(scheduling.schedule),
        "retry": Handler(scheduling.retry),
        "list_scheduled": Handler(scheduling.list_scheduled),
        "cancel_scheduled": Handler(scheduling.cancel_scheduled),
        "list_conversations": Handler(chats.list_conversations),
        "list_friends": Handler(chats.list_friends),
        "get_conversation": Handler(chats.get_conversation),
        "list_members": Handler(chats.list_members),
        "open_direct": Handler(chats.open_direct),
        "create_group": Handler(chats.create_group, chats.preview_members),
        "add_member": Handler(chats.add_member, chats.preview_members),
        "leave_group": Handler(chats.leave_group),
        **{request.action: one_call for request in ROUTES},
        "orchestrate.team": Handler(planner.orchestrate_team),
        "orchestrate.stage": Handler(planner.orchestrate_stage),
        "orchestrate.apply": Handler(planner.orchestrate_apply, planner.preview_orchestrate_apply),
    }
