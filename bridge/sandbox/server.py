"""Serves REST and the socket on one loopback port, as the real service does on one address."""

import contextlib
import email
import email.policy
import json
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from websockets.datastructures import Headers
from websockets.frames import CloseCode
from websockets.http11 import Request as Upgrade
from websockets.server import ServerProtocol

from bridge.sandbox import routes
from bridge.sandbox.connection import ServerConnection
from bridge.sandbox.world import ErrorAnswer, Json, World


class Sandbox(socketserver.ThreadingTCPServer):
    """Runs the server in background threads for the length of a `with` block.

    Point a client at `url`, and act as the other people through `world`.
    """

    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.world = World()
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"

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


class Handler(BaseHTTPRequestHandler):
    """Handles one HTTP request, which is a REST call, a download or an upgrade to a WebSocket."""

    server: Sandbox
    disable_nagle_algorithm = True

    def handle_any(self) -> None:
        world, url = self.server.world, urlsplit(self.path)
        if url.path == "/ws":
            return self._upgrade()
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = {"method": self.command, "path": url.path, "headers": headers}
        if self.command == "GET" and url.path.startswith("/media/"):
            world.calls.append(call)
            self._stall(url.path)
            content = world.media.get(url.path.removeprefix("/media/"))
            return self._reply(404 if content is None else 200, content or b"")
        body = self._body() or dict(parse_qsl(url.query))
        world.calls.append(call | {"body": body})
        if any(map(url.path.endswith, tuple(world.mischief.rest_down))):
            return self._reply(502, b"<html>Bad Gateway</html>")
        request = routes.Request(
            self.command, [unquote(part) for part in url.path.split("/")[1:]], headers, body
        )
        with world.changed:
            envelope = json.dumps(self._envelope(request)).encode()
            lost = set(filter(url.path.endswith, world.mischief.loses_answers))
            world.mischief.loses_answers -= lost
        # The stall comes after the answer is made, so that a slow answer is also out of date.
        self._stall(url.path)
        return None if lost else self._reply(200, envelope)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def _envelope(self, request: routes.Request) -> Json:
        try:
            return {
                "code": 0,
                "msg": "ok",
                "data": routes.answer(self.server.world, request, self.server.url),
            }
        except ErrorAnswer as error:
            return {"code": error.code, "msg": str(error), "data": error.data}
        except (KeyError, TypeError, ValueError):
            return {"code": routes.BAD_REQUEST, "msg": "bad request", "data": None}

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

    def _stall(self, path: str) -> None:
        for ending, release in tuple(self.server.world.mischief.rest_stalls.items()):
            if path.endswith(ending):
                release.wait(120)

    def _reply(self, status: int, content: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _upgrade(self) -> None:
        response = ServerProtocol().accept(Upgrade(self.path, Headers(self.headers.items())))
        self.wfile.write(response.serialize())
        if response.status_code == 101:
            ServerConnection(self.server.world, self.connection).serve()

    def log_message(self, format: str, *args: Any) -> None:
        pass
