"""The server's errors, as the codes that receipts use."""

from bridge.clawchat.http import Outage, Refusal
from bridge.formats.receipt import Failure

KNOWN = {
    19012: ("not_friend", "That user is not the agent's friend. list_friends shows who is."),
    21003: ("denied", "The owner has forbidden this. They can change the agent's permissions in the app."),
    21007: ("owner_turn_only", "The server allows this only at the owner's word."),
}


def as_failure(error: Failure | Outage | Refusal) -> Failure:
    if isinstance(error, Failure):
        return error
    if isinstance(error, Outage):
        return Failure("server_error", f"ClawChat did not answer: {error}. Try again later.")
    return Failure(
        *KNOWN.get(error.code, ("server_error", f"ClawChat refused it: {error}. Check the request."))
    )
