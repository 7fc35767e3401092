"""Serves REST and the socket on one loopback port, as the real service does on one address.

The socket has the handshake, the replay, acknowledgements and sends.
"""

import contextlib
import email
import email.policy
import json
import re
import secrets
import socket
import socketserver
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from websockets.datastructures import Headers
from websockets.frames import CloseCode, Frame, Opcode
from websockets.http11 import Request as Upgrade
from websockets.protocol import State
from websockets.server import ServerProtocol

from bridge.basics.untrusted import Json
from bridge.sandbox import routes
from bridge.sandbox.world import ErrorAnswer, World, frame

REPLAY_WINDOW = 3500
FRAME_CAP = 1_000_000
SEQ_STRIDE = 3  # `seq` goes up in steps, because the real server skips numbers too.
CONNECTED_ELSEWHERE = 4001  # This close code ends a connection when a newer one replaces it.


class ServerConnection:
    """Serves one client's socket.

    One thread reads the client's frames and answers them, while another delivers the world's log from the
    point that the device has acknowledged.
    """

    _encode = staticmethod(json.dumps)

    def __init__(self, world: World, peer: socket.socket) -> None:
        self._world = world
        self._peer = peer
        self._protocol = ServerProtocol(state=State.OPEN, max_size=8 << 20)
        self._writing = threading.Lock()
        self._device = ""
        self._mode = "legacy"
        self._epoch = secrets.token_hex(8)
        self._positions: list[int] = []  # For each dseq, this holds the position in the log.
        self._acknowledged = 0

    def serve(self) -> None:
        world = self._world
        nonce = secrets.token_hex(8)
        uplinks = self._uplinks()
        try:
            self._send(frame("connect.challenge", {"nonce": nonce}))
            if (hello := next(uplinks, None)) and self._welcome(hello["payload"], nonce):
                threading.Thread(target=self._deliver, daemon=True).start()
                for uplink in uplinks:
                    with world.changed:
                        reply = self._receive(uplink)
                        world.changed.notify_all()
                    if reply:
                        self._send(reply)
        except OSError:
            pass  # The client went away.
        finally:
            with world.changed:
                if world.connection is self:
                    world.connection = None
                world.changed.notify_all()

    def _welcome(self, hello: Json, nonce: str) -> bool:
        world = self._world
        wants = hello.get("capabilities", {})
        if hello.get("nonce") != nonce or not world.accepts(hello.get("token")):
            reason = "authentication failed" if hello.get("nonce") == nonce else "bad nonce"
            self._send(frame("hello-fail", {"reason": reason}))
            return False
        self._device = hello["device_id"]
        if wants.get("reliable_delivery"):
            self._mode = "dseq" if wants.get("reliable_delivery_v2") else "seq"
        counting = {"ack_mode": "dseq", "ack_epoch": self._epoch} if self._mode == "dseq" else {}
        self._send(frame("hello-ok", {"device_id": self._device} | counting))
        with world.changed:
            world.connection = self
            world.close_with = None
            world.live = []
            world.cursors.setdefault(self._device, 0)
            world.changed.notify_all()
        return True

    def _deliver(self) -> None:
        world = self._world
        position = world.cursors[self._device]
        replaying = True
        with contextlib.suppress(OSError):
            while True:
                with world.changed:
                    if closing := world.close_with if world.connection is self else (CONNECTED_ELSEWHERE, ""):
                        break
                    room = min(200, REPLAY_WINDOW - len(self._positions) + self._acknowledged)
                    due = world.log[position : position + max(room, 0)]
                    frames = [*world.live]
                    frames += (self._numbered(entry, position + n) for n, entry in enumerate(due, 1))
                    position = position + len(due)
                    world.live = []
                    if replaying and position == len(world.log):
                        replaying = False
                        frames.append(self._numbered(frame("replay.done", {}), position))
                    if not frames:
                        world.changed.wait()
                if self._send(*frames) and self._mode == "legacy":
                    self._advance(position)  # In legacy delivery, a frame counts once it is written.
            with self._writing:
                if self._protocol.state is State.OPEN:
                    self._protocol.send_close(*closing)
                    self._flush()

    def _numbered(self, entry: Json, position: int) -> Json:
        """Returns the entry with its `dseq` or `seq` added. A recall has neither."""
        if self._mode == "legacy" or entry.get("event") == "message.recall":
            return entry
        if self._mode == "seq":
            return entry | {"seq": position * SEQ_STRIDE}
        self._positions.append(position)
        return entry | {"dseq": len(self._positions)}

    def _receive(self, uplink: Json) -> Json | None:
        payload = uplink["payload"]
        match uplink["event"]:
            case "message.sync_ack" if payload["epoch"] == self._epoch and payload["dseq"]:
                self._acknowledged = max(self._acknowledged, payload["dseq"])
                self._advance(self._positions[self._acknowledged - 1])
            case "message.cursor_ack":
                self._advance(payload["seq"] // SEQ_STRIDE)
            case "message.send" | "message.reply" | "message.reaction" if uplink.get("chat_id"):
                return self._accept(uplink)
        return None

    def _advance(self, position: int) -> None:
        self._world.cursors[self._device] = max(position, self._world.cursors.get(self._device, 0))

    def _accept(self, uplink: Json) -> Json | None:
        world = self._world
        payload = uplink["payload"]
        echo = {"trace_id": uplink["trace_id"], "chat_id": uplink["chat_id"]}
        if error := self._send_error(uplink):
            return frame("message.error", error, **echo)
        message_id = payload.get("message_id") or f"rxn:{payload['target_message_id']}:{world.me}"
        if message_id not in world.sent:
            if uplink["event"] != "message.reaction":
                world.sent[message_id] = uplink
            world.announce(uplink)
        return frame("message.ack", {"message_id": message_id}, **echo)

    def _send_error(self, uplink: Json) -> Json | None:
        world = self._world
        chat_id = uplink["chat_id"]
        well_named = re.fullmatch(r"msg-[0-9A-HJKMNP-TV-Z]{26}", uplink["payload"].get("message_id", ""))
        if not chat_id.startswith("cnv_") or not (well_named or uplink["event"] == "message.reaction"):
            return {"code": "bad_request"}
        if not world.has_us_in(chat_id):
            return {"code": "not_member" if chat_id in world.rooms else "chat_not_found"}
        return {"code": "message_too_large"} if len(json.dumps(uplink)) > FRAME_CAP else None

    def _uplinks(self) -> Iterator[Json]:
        while data := self._peer.recv(1 << 16):
            with self._writing:
                self._protocol.receive_data(data)
                received = [event for event in self._protocol.events_received() if isinstance(event, Frame)]
                self._flush()
            yield from (json.loads(bytes(event.data)) for event in received if event.opcode is Opcode.TEXT)
            if self._protocol.close_rcvd:
                return

    def _send(self, *frames: Json) -> bool:
        """Writes the frames, and returns False if the socket had already closed."""
        with self._writing:
            if self._protocol.state is State.OPEN:
                for entry in frames:
                    self._protocol.send_text(self._encode(entry).encode())
                self._flush()
            return self._protocol.state is State.OPEN

    def _flush(self) -> None:
        if data := b"".join(self._protocol.data_to_send()):
            self._peer.sendall(data)


class Sandbox(socketserver.ThreadingTCPServer):
    """Runs the server in background threads for the length of a `with` block.

    Point a client at `url`, and act as the other people through `world`.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), HttpHandler)
        self.world = World()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *raised: object) -> None:
        self.world.hang_up(CloseCode.GOING_AWAY)
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client that goes away is not an error.
            super().handle_error(request, client_address)


class HttpHandler(BaseHTTPRequestHandler):
    """Handles one HTTP request, which is a REST call, a download or an upgrade to a WebSocket."""

    server: Sandbox
    connection_class = ServerConnection
    disable_nagle_algorithm = True

    def handle_any(self) -> None:
        if (url := urlsplit(self.path)).path == "/ws":
            return self._upgrade()
        headers = {name.lower(): value for name, value in self.headers.items()}
        segments = [unquote(part) for part in url.path.split("/")[1:]]
        request = routes.RestRequest(
            self.command, segments, headers, self._body() or dict(parse_qsl(url.query))
        )
        status, content = self._answer(url.path, request)
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)
        return None

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def _answer(self, path: str, request: routes.RestRequest) -> tuple[int, bytes]:
        """Returns the HTTP status and the content."""
        world = self.server.world
        if request.method == "GET" and path.startswith("/media/"):
            content = world.media.get(path.removeprefix("/media/"))
            return 404 if content is None else 200, content or b""
        with world.changed:
            try:
                envelope = {"code": 0, "msg": "ok", "data": routes.answer(world, request, self.server.url)}
            except ErrorAnswer as error:
                envelope = {"code": error.code, "msg": str(error), "data": error.data}
            except (KeyError, TypeError, ValueError):
                envelope = {"code": routes.BAD_REQUEST, "msg": "bad request", "data": None}
            return 200, json.dumps(envelope).encode()

    def _body(self) -> Json:
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if boundary := self.headers.get_boundary():
            head, _, rest = content.partition(b"\r\n")[2].partition(b"\r\n\r\n")
            part = email.message_from_string(head.decode(), policy=email.policy.HTTP)
            file = rest.rpartition(f"\r\n--{boundary}".encode())[0]
            return {"name": part.get_filename(), "mime": part.get_content_type(), "content": file}
        with contextlib.suppress(ValueError, TypeError):
            return dict(json.loads(content))
        return {}

    def _upgrade(self) -> None:
        response = ServerProtocol().accept(Upgrade(self.path, Headers(self.headers.items())))
        self.wfile.write(response.serialize())
        if response.status_code == 101:
            self.connection_class(self.server.world, self.connection).serve()

    def log_message(self, format: str, *args: Any) -> None:
        pass
