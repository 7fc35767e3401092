"""The files in `.claw/attached/`, through which the bridge and an open session deal with each other.

A command leaves a *wish* to attach or to detach, and the bridge makes it true in `session.json`. A waiting `listen`
names itself as the *listener*. The bridge then makes it an *offer* of one turn, which it takes by renaming that turn's
file from `inbox/` into `handed/`. A rename happens once, whoever is killed when.
"""

import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from bridge.basics.language import phrase
from bridge.basics.untrusted import Json, object_at, one_line, text_in
from bridge.config.claude_files import has_our_hooks
from bridge.config.home import Home, default_home, json_names
from bridge.store import files, locks

LOCK_RETRY_SECONDS = 0.005

# The two ways to give `listen` a text, in neither of which a shell acts on it. The first does not end with EOF,
# since an answer that shows a script may have that line, and the shell would run the rest.
HERE_DOCUMENT = "<<'END_OF_ANSWER'\nyour answer\nEND_OF_ANSWER"
ONE_ARGUMENT = "'your answer'"

KNOCK = ".knock"  # This name passes through `outbox/` when there is a new wish.


class OpenSession(NamedTuple):
    """An agent that was already open when it attached. Its fields are stored by name."""

    id: str
    cli: str  # a preset's name, or else the program's
    title: str  # what people call it
    folder: str
    terminal_id: str  # the program that it is
    text_as: str = ""  # how it must give `listen` a text
    run_listen: str = ""  # how it must run `listen`
    hooks_file: str = ""  # where `desk on` puts its hooks, if it takes any
    socket: str = ""  # If it has one, the bridge hands it turns there, and it needs no `listen`.
    thread: str = ""
    # The bridge adds the rest.
    after_n: int = 0  # the number of the last message from before
    ended: str = ""  # why it is no longer attached
    left: tuple[str, ...] | None = None  # once it has ended, the turns that are yet to go to `failed/`

    @property
    def name(self) -> str:
        return phrase(
            '{cli} in "{folder}"', cli=self.title, folder=one_line(os.path.basename(self.folder), 60) or "/"
        )

    def has_desk(self, home: Home) -> bool:
        """Returns whether its prompts come to the phone."""
        return bool(self.hooks_file) and has_our_hooks(Path(self.hooks_file), home)


class Offer(NamedTuple):
    listener: str
    turn_id: str
    prompt: str


def sentence_to_attach(home: Home) -> str:
    """Returns what the owner says at the desk. The agent's authority comes from that, and from nothing relayed."""
    where = "" if home.root == default_home().root else f" --home {shlex.quote(str(home.root))}"
    return phrase(
        "Run claw-bridge attach{home}, follow what it prints, and do what I send from my phone.", home=where
    )


class Hatch:
    """Reads and writes those files, from either side."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._folder = folder = home.attached
        self._session = folder / "session.json"
        self._wish = folder / "wish.json"
        self._offer = folder / "offer.json"
        self._listener = folder / "listener.json"
        self._handing = folder / "handing.lock"
        # A terminal's hooks go by these two marks.
        self.answered = folder / "answered"  # `listen` has sent an answer since the agent last stopped.
        self.resting = folder / "resting"  # The agent has stopped, and has done nothing since.

    def _publish(self, path: Path, document: Json) -> None:
        self._folder.mkdir(exist_ok=True)
        files.publish(path, files.encode({"format": 1} | document), self._folder)

    # Attaching

    def last_session(self) -> OpenSession | None:
        """Returns the session that is attached, or else the one that was."""
        return _session_in(object_at(self._session))

    def session(self) -> OpenSession | None:
        found = self.last_session()
        return found if found and not found.ended and self.wish() != found.id else None

    def put_session(self, session: OpenSession) -> None:
        self._publish(self._session, session._asdict())

    def wish(self) -> OpenSession | str | None:
        """Returns a session that wants to attach, or the id of one that is to be detached."""
        wish = object_at(self._wish)
        return text_in(wish, "detach") or _session_in(wish)

    def put_wish(self, wish: OpenSession | str) -> None:
        """Leaves a wish, and knocks in `outbox/`, which the bridge watches. Unheard, it is found a second later."""
        self._publish(self._wish, {"detach": wish} if isinstance(wish, str) else wish._asdict())
        with contextlib.suppress(OSError):
            (knock := self._home.outbox / KNOCK).touch()
            knock.unlink()

    def drop_wish(self, wish: OpenSession | str) -> None:
        if self.wish() == wish:
            self._wish.unlink(missing_ok=True)

    # Listening

    @contextlib.contextmanager
    def listening(self, listener: str) -> Iterator[None]:
        """Names a listener, in the place of any other, and shows by a lock that it is alive."""
        with contextlib.ExitStack() as alive:
            with locks.holding(self._handing):  # Two that start together could delete each other's lock.
                for lock in self._folder.glob("*.listening"):
                    lock.unlink(missing_ok=True)
                alive.enter_context(locks.holding(self._folder / f"{listener}.listening"))
                self._publish(self._listener, {"id": listener})
            yield

    def newest_listener(self) -> str:
        return text_in(object_at(self._listener), "id")

    def live_listener(self) -> str:
        listener = self.newest_listener()
        return (
            listener if listener.isalnum() and locks.is_held(self._folder / f"{listener}.listening") else ""
        )

    # Handing over

    def has_offer(self) -> bool:
        return os.path.exists(self._offer)

    def offer(self) -> Offer | None:
        stored = object_at(self._offer)
        return Offer(*(text_in(stored, key) for key in Offer._fields)) if stored else None

    def put_offer(self, offer: Offer) -> None:
        self._home.handed.mkdir(exist_ok=True)
        self._publish(self._offer, offer._asdict())

    def take_offer(self, listener: str) -> Offer | None:
        """Returns the offer to that listener, once its turn is the session's."""
        with locks.holding(self._handing), contextlib.suppress(FileNotFoundError):
            if (offer := self.offer()) and offer.listener == listener:
                self._offer.unlink()
                self.hand_over(offer.turn_id)
                return offer
        return None

    async def withdraw_offer(self) -> None:
        """Returns once no turn can be handed over, until the next offer."""
        import asyncio  # Only the bridge calls this, and commands that run in loops must not pay for the import.

        while True:
            with contextlib.suppress(FileNotFoundError):
                self._offer.unlink()
            if not locks.is_held(self._handing):  # A listener that has read the offer holds this.
                return
            await asyncio.sleep(LOCK_RETRY_SECONDS)

    def hand_over(self, turn_id: str) -> None:
        self._home.handed.mkdir(exist_ok=True)
        files.move(self._home.inbox / f"{turn_id}.json", self._home.handed / f"{turn_id}.json")

    def handed(self) -> str | None:
        """Returns the turn that the session has, and has not answered."""
        return next((name[:-5] for name in json_names(self._home.handed)), None)


def _session_in(stored: Json) -> OpenSession | None:
    with contextlib.suppress(TypeError):
        session = OpenSession(**{key: stored[key] for key in OpenSession._fields if key in stored})
        return session if session.left is None else session._replace(left=tuple(session.left))
    return None
