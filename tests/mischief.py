"""The sandbox for the tests. It records what the client does, and misbehaves on request."""

import json
import threading
from dataclasses import dataclass, field
from types import SimpleNamespace

from bridge.sandbox import server
from bridge.sandbox.world import World, frame

NOT_OFFERED = {"dseq": (), "seq": ("reliable_delivery_v2",), "legacy": ("reliable_delivery",)}


@dataclass
class Mischief:
    """Lists the faults that a test can switch on. With the defaults, the server behaves well."""

    ack_mode: str = "dseq"  # This is the best mode that the server offers: dseq, seq or legacy.
    hello_failure: str = ""
    drops_after_hello: bool = False
    omits_replay_done: bool = False
    withholds_acks: bool = False
    deaf: bool = False  # The socket stays open and answers nothing, not even a ping.
    skips_frames: int = 0  # This many of the next frames get a number but are not sent.
    send_errors: list[dict] = field(default_factory=list)
    # The next three apply to each REST call whose path ends with one of their strings.
    rest_down: set[str] = field(default_factory=set)
    rest_stalls: dict[str, threading.Event] = field(default_factory=dict)
    loses_answers: set[str] = field(default_factory=set)  # The next such call is done but not answered.


class WatchedWorld(World):
    """Also holds the mischief, and the client's `dials`, `uplinks` and `calls`."""

    def __init__(self):
        super().__init__()
        self.mischief = Mischief()
        self.dials = 0
        self.uplinks = []
        self.calls = []


class Connection(server.ServerConnection):
    @staticmethod
    def _encode(entry):
        return entry if isinstance(entry, str) else json.dumps(entry)

    def __init__(self, world, peer):
        def recv(size):
            while (data := peer.recv(size)) and world.mischief.deaf:
                pass
            return data

        super().__init__(world, SimpleNamespace(recv=recv, sendall=peer.sendall))
        world.dials += 1

    def _welcome(self, hello, nonce):
        mischief = self._world.mischief
        if mischief.hello_failure:
            self._send(frame("hello-fail", {"reason": mischief.hello_failure}))
            return False
        if mischief.drops_after_hello:
            self._send(frame("hello-ok", {"device_id": hello["device_id"]}))
            return False
        offered = hello.get("capabilities", {}) | dict.fromkeys(NOT_OFFERED[mischief.ack_mode], False)
        return super()._welcome(hello | {"capabilities": offered}, nonce)

    def _numbered(self, entry, position):
        """A string in the log stands for a frame that is too broken to show its number, so it is sent as it is."""
        mischief = self._world.mischief
        given = {"event": "broken"} if isinstance(entry, str) else entry
        if mischief.omits_replay_done and given.get("event") == "replay.done":
            return None
        numbered = super()._numbered(given, position)
        if mischief.skips_frames and numbered is not given:
            mischief.skips_frames -= 1
            return None
        return entry if isinstance(entry, str) else numbered

    def _receive(self, uplink):
        self._world.uplinks.append(uplink)
        reply = super()._receive(uplink)
        is_withheld = reply and reply["event"] == "message.ack" and self._world.mischief.withholds_acks
        return None if is_withheld else reply

    def _send_error(self, uplink):
        errors = self._world.mischief.send_errors
        return errors.pop(0) if errors else super()._send_error(uplink)

    def _send(self, *frames):
        return super()._send(*(() if self._world.mischief.deaf else filter(None, frames)))


class Handler(server.HttpHandler):
    connection_class = Connection

    def _answer(self, path, request):
        world, mischief = self.server.world, self.server.world.mischief
        call = {"method": request.method, "path": path, "headers": request.headers}
        is_download = request.method == "GET" and path.startswith("/media/")
        world.calls.append(call if is_download else call | {"body": request.body})
        if not is_download and any(map(path.endswith, tuple(mischief.rest_down))):
            return 502, b"<html>Bad Gateway</html>"
        with world.changed:
            answer = super()._answer(path, request)
            lost = set(filter(path.endswith, mischief.loses_answers))
            mischief.loses_answers -= lost
        # The stall comes after the answer is made, so that a slow answer is also out of date.
        for ending, release in tuple(mischief.rest_stalls.items()):
            if path.endswith(ending):
                release.wait(120)
        if lost:
            raise ConnectionResetError
        return answer


class Sandbox(server.Sandbox):
    def __init__(self, tls=None):
        super().__init__()
        self.RequestHandlerClass, self.world = Handler, WatchedWorld()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
            self.url = self.url.replace("http:", "https:")
