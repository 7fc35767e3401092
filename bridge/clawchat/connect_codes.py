"""Exchanges a connect code for a pairing. A code works only once, so it is checked before it is spent."""

import re
import time

from bridge import __version__
from bridge.basics.faults import BadUsage, Fault
from bridge.basics.ids import new_id
from bridge.basics.untrusted import Json, id_in, object_in, one_line, seconds_in, text_in
from bridge.clawchat.http import TOO_MANY_ATTEMPTS, Call, Outage, Refusal, exchange
from bridge.clawchat.rest import claims_of
from bridge.store.pairing import Device, Pairing

PLATFORM = "claw-bridge"

# These are the error codes of the two pairing routes.
UNKNOWN_USER = 16001  # The agent to pair again does not exist, so the call is repeated without its id.
STATUS_OF_CODE = {16008: "invalid", 16014: "owner_mismatch", 16023: "expired", 16024: "paired"}

# An old server has no check route, and may answer with a page of HTML under one of these HTTP statuses.
NO_CHECK_ROUTE = (200, 404, 405, 501)

NEW_CODE = "Get a new code in the ClawChat app."
OTHER_HOME = "Pair it in a home that has no agent: give another --home, and no other flag."
# Each is a cause and its fix.
COMPLAINTS = {
    "invalid": ("The server does not know that code.", "Check it for a typo, or get a new one in the app."),
    "expired": ("That code has expired: a code lasts 45 minutes.", NEW_CODE),
    "paired": ("That code has been used.", NEW_CODE),
    "owner_mismatch": ("That code is from another owner than this home's agent.", "Use --new-agent."),
}
LONGEST_HINT = 500


def tidy_code(typed: str) -> str:
    code = re.sub(r"[\s-]", "", typed)
    if not re.fullmatch(r"[A-Za-z0-9]{6,10}", code):
        raise BadUsage("A connect code is 6 to 10 letters and digits. Copy it again from the ClawChat app.")
    return code


def check(
    base_url: str,
    device: Device,
    code: str,
    user_id: str | None,
    *,
    is_retry: bool,
    is_new: bool,
    has_agent: bool,
) -> str:
    """Asks whether the code can be used, without spending it.

    Returns the code as the server spells it, which may be in capitals. `is_new` says that it is for a new agent,
    and `has_agent` that the home has one on this server.
    """
    try:
        data = _post(base_url, device, "/v1/agents/connect/check", code, user_id)
    except Refusal as refusal:
        if refusal.code in STATUS_OF_CODE or refusal.code == TOO_MANY_ATTEMPTS:
            raise _fault(refusal) from None
        return code  # An old server lacks this route, so pairing goes on unchecked.
    except Outage as outage:
        if outage.http_status in NO_CHECK_ROUTE:
            return code
        raise Fault(f"Cannot reach {base_url}: {outage}. The code is unspent; try again.") from None
    status = text_in(data, "status")
    agent_status = data.get("user_id_status")
    if status == "invalid" and code != code.upper():
        return check(
            base_url, device, code.upper(), user_id, is_retry=is_retry, is_new=is_new, has_agent=has_agent
        )
    if agent_status == "owner_mismatch":
        raise _complaint("owner_mismatch", data)
    if is_new and data.get("bound_agent"):
        cause = "That is a reconnect code: it belongs to an agent that exists, and cannot make a new one."
        renewing = "Use --same-agent if that is this home's agent, or else pair it with only another --home."
        raise _advised(f"{cause} It is unspent.", renewing if has_agent else OTHER_HOME, data)
    # Two refusals are not final. A code that this device spent without hearing back may work again.
    # And if the server does not know our old agent, the code can still make a new one.
    is_unknown = status == "pending" and agent_status in ("unknown", "invalid")
    may_work = is_unknown or (is_retry and status == "paired")
    if data.get("pairable") is False and not may_work:
        raise _complaint(status, data)
    return code


def is_spent(base_url: str, device: Device, code: str) -> bool:
    """Returns whether the server says that the code has been used. In any doubt it has not."""
    for spelling in dict.fromkeys([code, code.upper()]):
        try:
            answer = _post(base_url, device, "/v1/agents/connect/check", spelling, None)
            if answer.get("status") == "paired":
                return True
        except Refusal as refusal:
            if STATUS_OF_CODE.get(refusal.code) == "paired":
                return True
        except Outage:
            break
    return False


def redeem(base_url: str, device: Device, code: str, user_id: str | None) -> Pairing:
    """Spends the code and returns the pairing. With a `user_id`, it pairs that existing agent again."""
    client = {"type": "clawbot", "plugin_version": __version__}
    try:
        data = _post(base_url, device, "/v1/agents/connect", code, user_id, **client)
    except Refusal as refusal:
        if refusal.code == UNKNOWN_USER and user_id:
            return redeem(base_url, device, code, None)
        raise _fault(refusal) from None
    except Outage as outage:
        doubt = "may have been spent, but can work again from this home"
        advice = f"The code {doubt if outage.maybe_done else 'is unspent'}; try again."
        raise Fault(f"No answer from {base_url}: {outage}. {advice}") from None
    agent = object_in(data, "agent")
    token = text_in(data, "access_token")
    claims = claims_of(token)
    pairing = Pairing(
        id=new_id(),
        base_url=base_url,
        agent_id=id_in(agent, "id"),
        user_id=id_in(agent, "user_id") or id_in(claims, "sub"),
        owner_id=id_in(agent, "owner_id") or id_in(claims, "oid"),
        owner_chat=id_in(data, "conversation", "id"),
        name=text_in(agent, "nickname"),
        behavior=text_in(agent, "behavior"),
        first_paired_at=seconds_in(claims.get("iat")) or int(time.time()),
        access_token=token,
        refresh_token=text_in(data, "refresh_token"),
        socket_device_id=device.device_id,
    )
    if not (token and pairing.user_id and pairing.owner_id and pairing.owner_chat):
        advice = "Check that CLAW_BASE_URL is a ClawChat server."
        raise Fault(f"{base_url} took the code but sent no agent. {advice}")
    return pairing


def _post(base_url: str, device: Device, path: str, code: str, user_id: str | None, **more: str) -> Json:
    body = {"code": code, "platform": PLATFORM, **more} | ({"user_id": user_id} if user_id else {})
    return object_in(exchange(base_url, Call("POST", path, body), device.device_id))


def _fault(refusal: Refusal) -> Fault:
    if refusal.code == TOO_MANY_ATTEMPTS:
        seconds = refusal.data.get("retry_after_seconds")
        wait = f"Too many attempts. Try the code again in {seconds if type(seconds) is int else 60} s."
        return _advised(wait, "", refusal.data)
    if status := STATUS_OF_CODE.get(refusal.code):
        return _complaint(status, refusal.data)
    return _advised(
        f"The server refused the code: {one_line(str(refusal), LONGEST_HINT)}.", NEW_CODE, refusal.data
    )


def _complaint(status: str, data: Json) -> Fault:
    """Explains a status. A reconnect code of another agent can neither renew this home's nor make a new one."""
    if status == "owner_mismatch" and data.get("bound_agent"):
        return _advised("That is a reconnect code for a different agent than this home's.", OTHER_HOME, data)
    cause, fix = COMPLAINTS.get(status, ("The server will not take that code.", NEW_CODE))
    return _advised(cause, fix, data)


def _advised(cause: str, fix: str, data: Json) -> Fault:
    """Gives the server's hint in place of our own fix, since it knows better what it would take."""
    hint = one_line(text_in(data, "hint"), LONGEST_HINT)
    return Fault(f"{cause} The server says: {hint}" if hint else f"{cause} {fix}".rstrip())
