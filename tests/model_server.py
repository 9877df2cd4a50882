"""A server that speaks the Messages, Chat Completions and Responses APIs, checks their rules and plays a script.

    with ModelServer() as server:
        server.play(calls("what_if", setpoints={"FIC101.SP": 90}), says("It is safe."))

A step is a `Turn`, or a function of the request that returns one. After the script, `server.otherwise` plays.
On Chat Completions, the start of the model's name chooses whose habits it has: gpt-5.6, deepseek, gemini or magistral.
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
from itertools import accumulate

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


def _thought(messages):
    """Stands for reasoning or a signature that the client cannot make up."""
    return hashlib.sha256(json.dumps(messages, sort_keys=True).encode()).hexdigest()


def _check_handed_back(model, message, earlier):
    made = message.get("tool_calls")
    if model.startswith("deepseek"):
        whole = "reasoning_content" in message and (not made or message["reasoning_content"] == _thought(earlier))
        need(whole, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    if model.startswith("gemini") and made:
        signed = made[0].get("extra_content") == {"google": {"thought_signature": _thought(earlier)}}
        need(signed, "Function call is missing a thought_signature in functionCall parts.")


def check_responses_request(request):
    fields = {"model", "instructions", "input", "tools", "store", "include", "max_output_tokens"}
    need(not request.keys() - fields, f"unknown parameters {request.keys() - fields}")
    for tool in request.get("tools", []):
        need(tool["type"] == "function" and "name" in tool, "Missing required parameter: 'tools[0].name'.")
    items, open_calls, reasoned = request["input"], set(), False
    for position, item in enumerate(items):
        if item.get("type") == "reasoning":
            kept = request.get("store", True) or item.get("encrypted_content") == _thought(items[:position])
            need(reasoned := kept, "Items are not persisted when `store` is set to false.")
        elif item.get("type") == "function_call":
            need(reasoned, "a function_call was provided without its required 'reasoning' item")
            open_calls.add(item["call_id"])
        elif item.get("type") == "function_call_output":
            need(item["call_id"] in open_calls, "No tool call found for function call output")
            open_calls, reasoned = open_calls - {item["call_id"]}, False
    need(not open_calls, "No tool output found for function call")


def check_chat_request(request):
    open_calls = set()
    need(request.get("model") and request["messages"], "model and messages are required")
    for position, message in enumerate(request["messages"]):
        if message["role"] == "assistant":
            _check_handed_back(request["model"], message, request["messages"][:position])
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
        self.paths = set(_APIS)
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
        # The cache holds what led up to each breakpoint, and serves the longest of those that a request begins with.
        parts = [*request.get("tools", ()), *_blocks(request.get("system", []))]
        parts += [block for message in request["messages"] for block in _blocks(message["content"])]
        prefixes = [*accumulate(json.dumps(part | {"cache_control": None}, sort_keys=True) for part in parts)]
        marked = [prefix for prefix, part in zip(prefixes, parts, strict=True) if "cache_control" in part]
        read, kept = (max(map(len, each), default=0) // 4 for each in (self.cached.intersection(prefixes), marked))
        usage = {
            "input_tokens": len(prefixes[-1]) // 4 - max(kept, read) + 3,
            "output_tokens": turn.output_tokens,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": max(kept - read, 0),
        }
        self.cached.update(marked)
        stop = turn.stop or ("tool_use" if turn.calls else "end_turn")
        head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        return head | {"content": content, "stop_reason": stop, "usage": usage}

    def completion(self, request, turn):
        made = [
            {"name": name, "arguments": given if isinstance(given, str) else json.dumps(given)}
            for name, given in turn.calls
        ]
        tool_calls = [{"id": f"call_{at}", "type": "function", "function": call} for at, call in enumerate(made)]
        ending = "tool_calls" if made else "stop"
        stop = {"max_tokens": "length", "refusal": "content_filter", "end_turn": "stop"}.get(turn.stop, turn.stop)
        message = {"role": "assistant", "content": turn.text or None, "tool_calls": tool_calls or None}
        model, thought = request["model"], _thought(request["messages"])
        if model.startswith("deepseek"):
            message |= {"content": turn.text, "reasoning_content": thought}
        elif model.startswith("gemini") and made:
            tool_calls[0]["extra_content"] = {"google": {"thought_signature": thought}}
        elif model.startswith("magistral"):
            thinking = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
            message["content"] = [thinking, *[{"type": "text", "text": turn.text}] * bool(turn.text)]
        usage = {"prompt_tokens": len(json.dumps(request)) // 4, "completion_tokens": turn.output_tokens}
        choice = {"index": 0, "message": message, "finish_reason": stop or ending}
        return {"id": "1", "object": "chat.completion", "model": model, "choices": [choice], "usage": usage}

    def response(self, request, turn):
        at, done = len(request["input"]), {"status": "completed"}
        output = [{"type": "reasoning", "id": f"rs_{at}", "summary": []}]
        if "reasoning.encrypted_content" in request.get("include", ()):
            output[0]["encrypted_content"] = _thought(request["input"])
        if turn.text:
            part = {"type": "output_text", "text": turn.text, "annotations": []}
            message = {"type": "message", "id": f"msg_{at}", "role": "assistant", "content": [part]}
            output.append(message | done | {"phase": "commentary" if turn.calls else "final_answer"})
        for position, (name, given) in enumerate(turn.calls):
            ids = {"id": f"fc_{at}_{position}", "call_id": f"call_{at}_{position}"}
            output.append({"type": "function_call", "name": name, "arguments": json.dumps(given)} | ids | done)
        reason = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(turn.stop)
        ending = {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else done
        usage = {"input_tokens": len(json.dumps(request)) // 4, "output_tokens": turn.output_tokens}
        return {"id": "resp_1", "object": "response", "output": output, "usage": usage} | ending


_APIS = {
    "/v1/messages": (check_messages_request, ModelServer.message),
    "/v1/chat/completions": (check_chat_request, ModelServer.completion),
    "/v1/responses": (check_responses_request, ModelServer.response),
}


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
        if path in _APIS and path not in server.paths:
            return self._error(404, "Not Found")
        reasons_with_tools = "tools" in request and request.get("reasoning_effort") != "none"
        if path == "/v1/chat/completions" and "gpt-5.6" in request["model"] and reasons_with_tools:
            advice = "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
            return self._error(400, f"Function tools with reasoning_effort are not supported in {path}. {advice}")
        try:
            need(path in _APIS, f"no such path {path}")
            need(path != "/v1/messages" or self.headers["anthropic-version"], "anthropic-version is required")
            _APIS[path][0](request)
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
        body = _APIS[path][1](server, request, turn)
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
