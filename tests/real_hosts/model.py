"""A scripted model on loopback, speaking the four providers' streaming APIs. It also refuses to be a proxy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

REJECTION = "the scripted model says no"


class Tool(NamedTuple):
    name: str
    arguments: dict | str


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script = []  # a text, a Tool, or None for an HTTP 400; the last one repeats
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def next_step(self):
        return self.script.pop(0) if len(self.script) > 1 else self.script[0]

    def handle_error(self, request, client_address):
        pass  # a CLI that exits drops its connections


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        dialect = next((speak for ending, speak in DIALECTS.items() if path.endswith(ending)), None)
        if dialect is None:
            return self.do_GET()
        self.server.requests.append(body)
        step = self.server.next_step()
        if step is None:
            error = {
                "type": "error",
                "error": {"type": "invalid_request_error", "code": 400, "message": REJECTION},
            }
            return self.reply(400, "application/json", json.dumps(error))
        serial = f"{len(self.server.requests)}_{threading.get_ident()}"
        events = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in dialect(step, serial)
        ]
        return self.reply(200, "text/event-stream", "".join(events))

    def do_GET(self):
        self.reply(403 if self.command == "CONNECT" else 404, "application/json", "{}")

    do_HEAD = do_CONNECT = do_GET

    def reply(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *arguments):
        pass


def anthropic(step, serial):
    usage = {"input_tokens": 1, "output_tokens": 1}
    block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step}, "end_turn"
    if isinstance(step, Tool):
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": step.name, "input": {}}
        delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}, "tool_use"
    message = {
        "id": f"msg_{serial}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
        "usage": usage,
    }
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def responses(step, serial):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step}]}
    if isinstance(step, Tool):
        item = {
            "type": "custom_tool_call",
            "call_id": f"call_{serial}",
            "name": step.name,
            "input": step.arguments,
        }
    return [
        {"type": "response.created", "response": {"id": f"resp_{serial}"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": f"resp_{serial}"}},
    ]


def google(step, serial):
    part = (
        {"functionCall": {"name": step.name, "args": step.arguments}}
        if isinstance(step, Tool)
        else {"text": step}
    )
    return [{"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}]


def chat_completions(step, serial):
    delta, finish = {"content": step}, "stop"
    if isinstance(step, Tool):
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        delta = {
            "tool_calls": [{"index": 0, "id": f"call_{serial}", "type": "function", "function": function}]
        }
        finish = "tool_calls"
    return [
        {"choices": [{"index": 0, "delta": delta}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]


DIALECTS = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    ":streamGenerateContent": google,
    "/v1/chat/completions": chat_completions,
}
