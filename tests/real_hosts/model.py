"""A scripted model on loopback, speaking the four providers' streaming APIs. It also refuses to be a proxy."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

REJECTION = "the scripted model says no"
FOUND_ON_THE_WEB = "found-on-the-web"
READ, WRITTEN = 700, 30  # the tokens that each call reports


class Tool(NamedTuple):
    name: str
    arguments: dict | str


class Cut(NamedTuple):
    """Text that ends at the model's output limit."""

    text: str


class Rejection(NamedTuple):
    message: str = REJECTION
    code: object = 400


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        # A step is a text, a Tool, a list of those, a Cut, a Rejection, or a function from the request to a step.
        self.script = []  # The last step repeats.
        self.requests = []
        self.searches = []  # the requests for the provider's own web search
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def step_for(self, body):
        if "title generator" in (request := json.dumps(body, ensure_ascii=False)):
            return "A title"
        if any(tool.get("type", "").startswith("web_search_") for tool in body.get("tools") or []):
            self.searches.append(body)
            return FOUND_ON_THE_WEB
        self.requests.append(body)
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        return step(request) if callable(step) else step

    def handle_error(self, request, client_address):
        pass  # a CLI that exits drops its connections


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        path = self.path.partition("?")[0]
        dialect = next((speak for ending, speak in DIALECTS.items() if path.endswith(ending)), None)
        if path.endswith(":generateContent") and "googleSearch" in str(body.get("tools")):
            self.server.searches.append(body)
            [answer] = google([("", FOUND_ON_THE_WEB)], "stop")
            return self.reply(200, "application/json", json.dumps(answer))
        if dialect is None:
            return self.do_GET()
        step = self.server.step_for(body | {"path": path})
        if isinstance(step, Rejection):
            error = {"type": "invalid_request_error", "code": step.code, "message": step.message}
            return self.reply(400, "application/json", json.dumps({"type": "error", "error": error}))
        parts = step if isinstance(step, list) else [step.text if isinstance(step, Cut) else step]
        numbered = [(f"{time.time_ns() % 10**12}_{n}", part) for n, part in enumerate(parts)]
        ending = "limit" if isinstance(step, Cut) else "tool" if isinstance(parts[-1], Tool) else "stop"
        events = [
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in dialect(numbered, ending)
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


def anthropic(parts, ending):
    usage = {"input_tokens": READ, "output_tokens": WRITTEN}
    message = {
        "id": f"msg_{parts[0][0]}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [],
    }
    yield {"type": "message_start", "message": message | {"usage": usage}}
    for index, (serial, part) in enumerate(parts):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": part}
        if isinstance(part, Tool):
            block = {"type": "tool_use", "id": f"toolu_{serial}", "name": part.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(part.arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    reason = {"limit": "max_tokens", "tool": "tool_use", "stop": "end_turn"}[ending]
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    yield {"type": "message_stop"}


def responses(parts, ending):
    response = {"id": f"resp_{parts[0][0]}"}
    yield {"type": "response.created", "response": response}
    for serial, part in parts:
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant"}
        item["content"] = [{"type": "output_text", "text": part}]
        if isinstance(part, Tool):
            item = {
                "type": "custom_tool_call",
                "call_id": f"call_{serial}",
                "name": part.name,
                "input": part.arguments,
            }
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": READ, "output_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def google(parts, ending):
    content = [
        {"functionCall": {"name": part.name, "args": part.arguments}}
        if isinstance(part, Tool)
        else {"text": part}
        for _, part in parts
    ]
    reason = "MAX_TOKENS" if ending == "limit" else "STOP"
    yield {
        "candidates": [{"content": {"role": "model", "parts": content}, "finishReason": reason}],
        "usageMetadata": {
            "promptTokenCount": READ,
            "candidatesTokenCount": WRITTEN,
            "totalTokenCount": READ + WRITTEN,
        },
    }


def chat_completions(parts, ending):
    for serial, part in parts:
        delta = {"content": part}
        if isinstance(part, Tool):
            function = {"name": part.name, "arguments": json.dumps(part.arguments)}
            delta = {
                "tool_calls": [{"index": 0, "id": f"call_{serial}", "type": "function", "function": function}]
            }
        yield {"choices": [{"index": 0, "delta": delta}]}
    reason = {"limit": "length", "tool": "tool_calls", "stop": "stop"}[ending]
    usage = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage}


DIALECTS = {
    "/v1/messages": anthropic,
    "/v1/responses": responses,
    ":streamGenerateContent": google,
    "/v1/chat/completions": chat_completions,
}
