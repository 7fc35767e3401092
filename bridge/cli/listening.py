"""`listen`: the attached session gives its last answer, and waits for its next turn."""

import glob
import json
import os
import sys
import time
from argparse import ArgumentParser, Namespace

from bridge import client
from bridge.basics import ancestry
from bridge.basics.faults import BadUsage, Fault, NeedsPerson, StillPending
from bridge.basics.ids import folder_name, new_id
from bridge.cli import briefing, folders, whereabouts
from bridge.config.home import Home
from bridge.store.hatch import Hatch, Offer, OpenSession
from bridge.store.status import is_running

RECEIPT_SECONDS = 30
OFFER_EVERY = 0.05
CHECK_EVERY = 1
DOT_EVERY = 60  # Gemini CLI ends a command that has been silent for five minutes.

locate_listen = whereabouts.locate


def configure_listen(parser: ArgumentParser) -> None:
    parser.add_argument(
        "text", metavar="TEXT", nargs="?", help="the answer; read from standard input if absent"
    )
    parser.add_argument("--turn", metavar="ID", help="answer this turn first")
    parser.add_argument(
        "--file", metavar="PATH", action="append", help="send a file with it; may be repeated"
    )
    parser.add_argument(
        "--timeout", type=folders.seconds, default="inf", metavar="SECONDS", help="then exit with 4"
    )


def listen(home: Home, options: Namespace) -> None:
    hatch = Hatch(home)
    if options.turn:
        _answer(home, hatch, options)
    elif options.text is not None or options.file:
        raise BadUsage("An answer needs the --turn that it answers. Nothing was sent.")
    program = ancestry.who_ran_us()
    session = _own_session(hatch, program.id if program else "")
    if session.socket:
        raise BadUsage(
            f"{session.title} gets each message as a new turn, and needs no listen. End your turn."
        )
    if unfinished := hatch.handed():
        where = f"If you have lost its words, they are in {home.handed / unfinished}.json."
        raise BadUsage(
            f"Your last turn has no answer yet. {where}\n\n{briefing.how_to_answer(session, unfinished)}"
        )
    offer = _await_turn(home, hatch, session, options.timeout)
    print(f"{offer.prompt}\n\n{briefing.how_to_answer(session, offer.turn_id)}")


def _answer(home: Home, hatch: Hatch, options: Namespace) -> None:
    """Sends the answer. Its name follows from its content, so a command that is run again sends nothing twice."""
    turn_id = options.turn.strip().upper()
    request = {"turn": turn_id, "run_in": "owner"} | folders.content_of(options, home)
    name = f"listen-{folder_name(json.dumps(request))}.json"
    is_on_its_way = (home.outbox / name).exists() or any(home.claims.glob(f"*/{glob.escape(name)}"))
    receipt = client.read_receipt(home, name)
    if home.attached.is_dir():  # This comes first, as the Stop hook looks for it once the turn has gone.
        hatch.answered.touch()
    if not is_on_its_way and (receipt is None or receipt["status"] == "failed" or hatch.handed() == turn_id):
        (home.receipts / name).unlink(missing_ok=True)
        client.drop(home, request, name)

    def is_held_up() -> bool:
        return not is_running(home) or client.read_receipt(home, name) is not None

    receipt = client.await_receipt(home, name, RECEIPT_SECONDS, is_held_up)
    if receipt and receipt["status"] == "failed":
        client.mark_reported(home, name, receipt)
        what = (
            "Only a part of your answer was sent."
            if receipt.get("message_ids")
            else "Your answer was not sent."
        )
        raise Fault(
            f"{what} {receipt['error']['message']}\nGive what is missing with the same --turn. "
            f"If that cannot be done, go on with: {briefing.program()} listen"
        )
    if hatch.handed() == turn_id:  # The bridge has not seen the answer yet.
        (home.handed / f"{turn_id}.json").unlink(missing_ok=True)
    fates = {
        "sent": "has been sent",
        "silent": "was to stay silent",
        "pending_answer": "waits for your owner's yes",
    }
    fate = fates.get(receipt["status"] if receipt else "", "is queued, and will be sent")
    print(f"Your answer {fate}. If this command is cut off, run: {briefing.program()} listen\n", flush=True)


def _own_session(hatch: Hatch, terminal_id: str) -> OpenSession:
    session = hatch.session()
    if session and session.terminal_id == terminal_id:
        return session
    last = hatch.last_session()
    because = f"{session.name} is" if session else "it has not run claw-bridge attach"
    if last and last.terminal_id == terminal_id:
        because = last.ended or "it was detached"
    raise NeedsPerson(f"This session is not attached, since {because}. Stop listening, and tell your user.")


def _await_turn(home: Home, hatch: Hatch, session: OpenSession, seconds: float) -> Offer:
    listener = new_id()
    parent = os.getppid()
    checked_at = dotted_at = began = time.monotonic()
    with hatch.listening(listener):
        while (now := time.monotonic()) < began + seconds:
            has_offer = hatch.has_offer()
            if has_offer or now > checked_at + CHECK_EVERY:
                checked_at = now
                _own_session(hatch, session.terminal_id)
                if hatch.newest_listener() != listener:
                    raise NeedsPerson(
                        "A newer listen has taken this one's place. You are still attached, so leave that one running."
                    )
                # Once its shell has gone, nobody would read what it prints.
                reader = ancestry.who_ran_us() if has_offer else None
                if os.getppid() != parent or (
                    has_offer and not (reader and reader.id == session.terminal_id)
                ):
                    raise NeedsPerson("The program that ran listen has gone.")
            if has_offer and (offer := hatch.take_offer(listener)):
                return offer
            if now > dotted_at + DOT_EVERY:
                dotted_at = now
                print(".", end="", file=sys.stderr, flush=True)
            time.sleep(OFFER_EVERY)
    absent = "" if is_running(home) else f" No bridge is running in {home.root}."
    raise StillPending(f"No message came in {seconds:g} s.{absent} Run: {briefing.program()} listen")
