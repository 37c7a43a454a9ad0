"""A loopback server that speaks the Messages protocol, and plays the replies that a test gives it."""

import contextlib
import itertools
import json
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

KEY = "made-up-key"
USAGE = {"input_tokens": 100, "cache_creation_input_tokens": 2000, "cache_read_input_tokens": 30, "output_tokens": 1}
OUTPUT_TOKENS = 50
THOUGHT = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}

_IDS = itertools.count()


@dataclass
class Status:
    code: int
    kind: str
    retry_after: str = "0.001"


@dataclass
class Stream:
    events: list
    then: str = "close"  # or "drop", which leaves the HTTP body unfinished, or "ping", for ever


def _block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


def reply(*calls, stop=None):
    """A thought, a sentence, and calls of tools, each as its name and its input."""
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "any", "content": [], "usage": USAGE}
    events = [{"type": "message_start", "message": message | {"stop_reason": None, "stop_sequence": None}}]
    thought = {"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": "signed"}
    events += _block(0, {"type": "thinking", "thinking": "", "signature": ""}, *thought)
    events += _block(1, {"type": "text", "text": ""}, {"type": "text_delta", "text": "Let me see."})
    for index, (name, arguments) in enumerate(calls, 2):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        parts = ({"type": "input_json_delta", "partial_json": part} for part in (text[:9], text[9:]))
        events += _block(index, {"type": "tool_use", "id": f"toolu_{next(_IDS)}", "name": name, "input": {}}, *parts)
    delta = {"stop_reason": stop or ("tool_use" if calls else "end_turn"), "stop_sequence": None}
    events.append({"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}})
    return Stream([*events, {"type": "message_stop"}])


def edit(*pairs, summary="another way"):
    return "propose_edit", {"summary": summary, "edits": [{"old": old, "new": new} for old, new in pairs]}


def error(kind):
    return {"type": "error", "error": {"type": kind, "message": f"a made-up {kind}"}}


def _breach(body):
    """Of the protocol's rules for a conversation."""
    messages = body["messages"]
    if [x["role"] for x in messages] != ["user", "assistant"] * (len(messages) // 2) + ["user"]:
        return "roles must alternate"
    for asked, answered in zip(messages[1::2], messages[2::2], strict=True):
        calls = [block["id"] for block in asked["content"] if block["type"] == "tool_use"]
        if calls != [block.get("tool_use_id") for block in answered["content"]]:
            return "each tool_use needs its tool_result"
        if asked["content"][:2] != [THOUGHT, {"type": "text", "text": "Let me see."}]:
            return "blocks must come back unchanged"
    return "" if body["stream"] else "only streams are served"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(body)
        server.breaches += filter(None, [_breach(body), "no key" * (KEY not in str(self.headers))])
        answer = server.replies.pop(0) if server.replies else reply()
        self.close_connection = True
        with contextlib.suppress(ConnectionError):
            (self._status if isinstance(answer, Status) else self._stream)(answer)

    def _start(self, code, headers):
        self.send_response(code)
        for name, value in (headers | {"transfer-encoding": "chunked", "connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def _chunk(self, text):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(text), text.encode()))

    def _status(self, status):
        self._start(status.code, {"content-type": "application/json", "retry-after": status.retry_after})
        self._chunk(json.dumps(error(status.kind)))
        self._chunk("")

    def _stream(self, stream):
        self._start(200, {"content-type": "text/event-stream"})
        for event in stream.events:
            self._chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n")
        while stream.then == "ping" and not self.server.closing.wait(0.02):
            self._chunk('event: ping\ndata: {"type": "ping"}\n\n')
        if stream.then == "close":
            self._chunk("")

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(home):
    """Meanwhile the SDK finds this server, a made-up key, and nothing of the person who runs the tests."""
    home.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.replies, server.requests, server.breaches, server.closing = [], [], [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        theirs = ("ANTHROPIC_", "OTEL_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
        variables = {name: value for name, value in os.environ.items() if not name.upper().startswith(theirs)}
        url = f"http://127.0.0.1:{server.server_port}"
        variables |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "HOME": str(home), "NO_PROXY": "*"}
        try:
            with mock.patch.dict(os.environ, variables, clear=True):
                yield server
        finally:
            server.closing.set()
            server.shutdown()
    assert not server.breaches
