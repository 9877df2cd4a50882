"""A loopback server that speaks the Messages API and Chat Completions, enforces their rules, and plays a script.

    with ModelServer() as server:
        server.play(calls("what_if", setpoints={"FIC101.SP": 90}), says("It is safe."))

A step is a `Turn`, or a function of the request that returns one. After the script, `server.otherwise` plays.
"""

import hashlib
import json
import re
import select
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-dummy-key-for-tests"
_FIELDS = {"model", "max_tokens", "messages", "system", "tools", "tool_choice", "cache_control", "metadata", "stream"}


@dataclass
class Turn:
    text: str = ""
    calls: list = field(default_factory=list)
    stop: str | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    raw: bytes | None = None
    wait_for: threading.Event | None = None
    output_tokens: int = 50


def says(text, **more):
    return Turn(text, **more)


def calls(name, /, **arguments):
    return Turn(calls=[(name, arguments)])


def hangs():
    return Turn("too late", wait_for=threading.Event())


def review(status="normal", analysis="All is well.", recommendations=()):
    return calls("submit", status=status, analysis=analysis, recommendations=list(recommendations))


def last_result(request):
    """The newest tool result in a Messages request, parsed if it is JSON."""
    block = [block for block in request["messages"][-1]["content"] if block["type"] == "tool_result"][-1]
    text = _blocks(block["content"])[0]["text"]
    return text if block.get("is_error") else json.loads(text)


def tool_names(request):
    return [tool["name"] for tool in request.get("tools", [])]


class Broken(Exception):
    pass


def need(condition, rule):
    if not condition:
        raise Broken(rule)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(request, messages):
    """Thinking is bound to all that came before it, cache markers aside."""
    before = [request.get("system"), request.get("tools"), [_blocks(message["content"]) for message in messages]]
    text = json.dumps(before, sort_keys=True).replace('"cache_control": {"type": "ephemeral"}, ', "")
    return hashlib.sha256(text.encode()).hexdigest()


def check_messages_request(request):
    need(not request.keys() - _FIELDS, f"unexpected fields {request.keys() - _FIELDS}")
    need(isinstance(request.get("max_tokens"), int) and request.get("model"), "model and max_tokens are required")
    need(request.get("tool_choice", {}).get("type") not in ("any", "tool"), "tool use cannot be forced")
    need(json.dumps(request).count('"cache_control"') <= 4, "at most 4 cache breakpoints")
    names = tool_names(request)
    need(len(set(names)) == len(names), "tool names must be unique")
    for tool in request.get("tools", []):
        need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", tool["name"]), "bad tool name")
        need(tool["input_schema"].get("type") == "object", "input_schema must be an object")
        need(not (tool.get("strict") and '"minimum"' in json.dumps(tool)), "strict schemas take no minimum")
    messages, open_calls = request["messages"], []
    need(len(messages) % 2, "the conversation must end with the user")
    for position, message in enumerate(messages):
        blocks = _blocks(message["content"])
        need(message["role"] == ("user", "assistant")[position % 2], "roles must alternate")
        need(blocks, "content must not be empty")
        need(all(block["text"].strip() for block in blocks if block["type"] == "text"), "text must not be blank")
        leading = [block.get("tool_use_id") for block in blocks[: len(open_calls)]]
        need(sorted(map(str, leading)) == sorted(open_calls), "each tool_use needs its tool_result, first thing")
        need(sum(block["type"] == "tool_result" for block in blocks) == len(open_calls), "tool_result with no tool_use")
        if open_calls := [block["id"] for block in blocks if block["type"] == "tool_use"]:
            need(all(isinstance(block.get("input", {}), dict) for block in blocks), "tool input must be an object")
            need(blocks[0]["type"] == "thinking", "thinking must come back with its tool_use")
            need(blocks[0]["signature"] == _signature(request, messages[:position]), "history before thinking changed")


def check_chat_request(request):
    open_calls = set()
    need(request.get("model") and request["messages"], "model and messages are required")
    for message in request["messages"]:
        if message["role"] == "tool":
            need(message["tool_call_id"] in open_calls, "a tool message must answer a call")
            open_calls.remove(message["tool_call_id"])
            continue
        need(not open_calls, "each tool call needs its tool message")
        open_calls = {call["id"] for call in message.get("tool_calls", [])}
        for call in message.get("tool_calls", []):
            need(isinstance(json.loads(call["function"]["arguments"]), dict), "arguments must be a JSON object")
    need(not open_calls, "each tool call needs its tool message")


def _has_hung_up(connection):
    """The request has been read whole, so nothing but the connection's end is left to read."""
    return bool(select.select([connection], [], [], 0)[0])


class ModelServer(ThreadingHTTPServer):
    """Leaving it fails the test if any request broke a rule."""

    request_queue_size = 128  # past the default of 5, calls made together would wait seconds to connect

    def __init__(self, key=KEY):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.key = f"http://127.0.0.1:{self.server_port}", key
        self.script, self.otherwise = deque(), says("Nothing more is scripted.", status=400)
        self.requests, self.keys_seen, self.broken, self.cached = [], [], [], set()
        self._lock = threading.Lock()

    def play(self, *steps):
        with self._lock:
            self.script, self.requests = deque(steps), []

    def turn_for(self, request, connection):
        """None if the caller has hung up: on a slow machine, that call would take a step of the next test's script."""
        with self._lock:
            if _has_hung_up(connection):
                return None
            step = self.script.popleft() if self.script else self.otherwise
            turn = step(request) if callable(step) else step
            self.requests.append(request)
            return turn

    def settings(self, **more):
        """For the `model` section. It reviews nothing unless asked to."""
        return {"base_url": self.url, "api_key": KEY, "review_interval_s": 0, "review_on_alarm": False} | more

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
        assert not self.broken

    def message(self, request, turn):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": _signature(request, request["messages"])}]
        content += [{"type": "text", "text": turn.text}] * bool(turn.text)
        for position, (name, arguments) in enumerate(turn.calls):
            call_id = f"toolu_{len(request['messages'])}_{position}"
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        prefix = json.dumps([request.get("tools"), request.get("system")])
        cacheable = len(prefix) // 4 if "cache_control" in prefix else 0
        usage = {
            "input_tokens": len(json.dumps(request)) // 4 - cacheable,
            "output_tokens": turn.output_tokens,
            "cache_read_input_tokens" if prefix in self.cached else "cache_creation_input_tokens": cacheable,
        }
        self.cached.add(prefix)
        stop = turn.stop or ("tool_use" if turn.calls else "end_turn")
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        return head | {"content": content, "stop_reason": stop, "usage": usage}

    def completion(self, request, turn):
        made = [
            {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
            for name, given in turn.calls
        ]
        tool_calls = [{"id": f"call_{at}", "type": "function", "function": call} for at, call in enumerate(made)]
        stop = {"max_tokens": "length", "refusal": "content_filter"}.get(turn.stop, "tool_calls" if made else "stop")
        message = {"role": "assistant", "content": turn.text or None, "tool_calls": tool_calls or None}
        usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": turn.output_tokens}
        return {"id": "1", "choices": [{"index": 0, "message": message, "finish_reason": stop}], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    wbufsize = -1

    def log_message(self, *arguments):
        pass

    def do_POST(self):
        server, length = self.server, int(self.headers["Content-Length"])
        if len(content := self.rfile.read(length)) < length:
            return None
        request = json.loads(content)
        key = self.headers.get("X-Api-Key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        server.keys_seen.append(key)
        if server.key not in (None, key):
            return self._error(401, f"invalid key {key}")
        path = self.path.partition("?")[0]
        try:
            need(path in ("/v1/messages", "/v1/chat/completions"), f"no such path {path}")
            need(path != "/v1/messages" or self.headers["anthropic-version"], "anthropic-version is required")
            (check_messages_request if path == "/v1/messages" else check_chat_request)(request)
        except Broken as rule:
            server.broken.append(str(rule))
            return self._error(400, str(rule))
        if (turn := server.turn_for(request, self.connection)) is None:
            return None
        while turn.wait_for and not turn.wait_for.wait(0.1):
            if _has_hung_up(self.connection):
                return None
        if turn.status != 200:
            return self._error(turn.status, turn.text, turn.headers)
        body = (server.message if path == "/v1/messages" else server.completion)(request, turn)
        return self._send(200, json.dumps(body).encode() if turn.raw is None else turn.raw)

    def _error(self, status, message, headers=None):
        error = {"type": "error", "error": {"type": "api_error", "message": message}}
        self._send(status, json.dumps(error).encode(), headers)

    def _send(self, status, body, headers=None):
        with suppress(OSError):  # the client gave up waiting
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(body),
                **(headers or {}),
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
            self.wfile.flush()
