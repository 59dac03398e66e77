"""A model on loopback that speaks Anthropic's Messages, and OpenAI's Responses and Chat Completions."""

import json
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from texts(item)


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: Json

    @property
    def text(self) -> str:
        return "\n".join(texts(self.body))

    @property
    def results(self) -> list[str]:
        """What the tools have returned so far."""
        items = [*self.body.get("input", [])]
        for message in self.body.get("messages", []):
            items += message["content"] if isinstance(message["content"], list) else []
        kinds = ("tool_result", "custom_tool_call_output")
        return ["\n".join(texts(item)) for item in items if item.get("type") in kinds]


@dataclass
class Call:
    tool: str
    arguments: Json | str


@dataclass
class Plain:
    """A reply that is no model's turn."""

    status: int
    body: Json
    headers: dict[str, str] = field(default_factory=dict)


Reply = str | Call | Plain


def refusal(status: int, kind: str, headers: dict[str, str] | None = None) -> Plain:
    return Plain(status, {"type": "error", "error": {"type": kind, "message": kind}}, headers or {})


def messages(reply: str | Call, name: str) -> list[Json]:
    if isinstance(reply, Call):
        start = {"type": "tool_use", "id": name, "name": reply.tool, "input": {}}
        rest = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        start, rest = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply}
    message = {"id": name, "type": "message", "role": "assistant", "model": "mock", "content": []}
    why = "tool_use" if isinstance(reply, Call) else "end_turn"
    return [
        {"type": "message_start", "message": message | {"usage": {"input_tokens": 900, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": start},
        {"type": "content_block_delta", "index": 0, "delta": rest},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": why}, "usage": {"output_tokens": 100}},
        {"type": "message_stop"},
    ]


def responses(reply: str | Call, name: str) -> list[Json]:
    if isinstance(reply, Call):
        item: Json = {
            "type": "custom_tool_call",
            "call_id": name,
            "name": reply.tool,
            "input": reply.arguments,
        }
    else:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply}]}
    usage = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}
    return [
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": name, "usage": usage}},
    ]


def completions(reply: str | Call, name: str) -> list[Json]:
    choice = {"index": 0, "delta": {"role": "assistant", "content": str(reply)}, "finish_reason": "stop"}
    return [{"id": name, "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}]


APIS = {"messages": messages, "responses": responses, "completions": completions}


class Mock:
    """`brain` answers each request to a model, and `other` any other POST."""

    def __init__(self) -> None:
        self.brain: Callable[[Request], Reply] = lambda _: "ready"
        self.other: Callable[[Request], Plain] = lambda _: Plain(404, {})
        self.seen: list[Request] = []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
                headers = {name.lower(): value for name, value in self.headers.items()}
                status, headers, text = mock.answer(Request(self.path.partition("?")[0], headers, body))
                self.send_response(status)
                for name, value in (headers | {"content-length": str(len(text))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_: Any) -> None:
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, request: Request) -> tuple[int, dict[str, str], str]:
        api = APIS.get(request.path.rpartition("/")[2])
        self.seen += [request] if api else []
        reply = self.brain(request) if api else self.other(request)
        if isinstance(reply, Plain):
            return reply.status, {"content-type": "application/json"} | reply.headers, json.dumps(reply.body)
        assert api
        events = api(reply, f"call_{len(self.seen)}_{len(request.results)}")
        lines = [f"event: {event.get('type', 'message')}\ndata: {json.dumps(event)}\n\n" for event in events]
        return 200, {"content-type": "text/event-stream"}, "".join(lines)
