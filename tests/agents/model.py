"""A model that follows a script, served on loopback in the three makers' streaming protocols.

A script is a function from the `Request` to the next move: `Run`, `Say` or `Refuse`.
"""

import contextlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

# Every reply uses the same tokens, so that a test knows what a turn must cost.
FRESH, CACHED, OUTPUT = 2000, 6000, 100
_SERIAL = itertools.count(1)


class Request(NamedTuple):
    """`step` counts the tools that have returned; `text` is the whole request, brief included."""

    step: int
    text: str


class Run(NamedTuple):
    command: str
    remark: str = "I will run it."


class Say(NamedTuple):
    text: str


class Refuse(NamedTuple):
    status: int
    code: str
    message: str
    headers: tuple = ()


def steps(*moves):
    """A script of these moves, whose last is repeated."""
    return lambda request: moves[min(request.step, len(moves) - 1)]


class Anthropic:
    def __init__(self, body):
        self.model = body["model"]
        self.has_shell = [t["name"] for t in body.get("tools", ()) if t["name"].lower() == "bash"]
        blocks = [b for m in body["messages"] for b in m["content"] if isinstance(b, dict)]
        self.step = sum(block["type"] == "tool_result" for block in blocks)

    def stream(self, words, command):
        serial = next(_SERIAL)
        usage = {"input_tokens": FRESH, "cache_read_input_tokens": CACHED, "output_tokens": 1}
        head = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "content": []}
        events = [("message_start", {"message": head | {"model": self.model, "usage": usage}})]
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": words})]
        if command:
            call = {"type": "tool_use", "id": f"toolu_{serial}", "name": self.has_shell[0]}
            given = json.dumps({"command": command, "description": "The next step"})
            blocks += [(call | {"input": {}}, {"type": "input_json_delta", "partial_json": given})]
        for index, (block, delta) in enumerate(blocks):
            events += [
                ("content_block_start", {"index": index, "content_block": block}),
                ("content_block_delta", {"index": index, "delta": delta}),
                ("content_block_stop", {"index": index}),
            ]
        stop = {"stop_reason": "tool_use" if command else "end_turn"}
        events += [("message_delta", {"delta": stop, "usage": {"output_tokens": OUTPUT}})]
        return _named([*events, ("message_stop", {})])

    @staticmethod
    def error(refusal):
        return {"type": "error", "error": {"type": refusal.code, "message": refusal.message}}


class OpenAI:
    def __init__(self, body):
        self.model = body["model"]
        # Newer models get no shell, but a tool that runs JavaScript, from which to call it.
        offered = json.dumps([body.get("tools"), body["input"]])
        self.has_shell = [n for n in ("exec_command", "exec") if f'"name": "{n}"' in offered]
        self.step = sum(item.get("type", "").endswith("call_output") for item in body["input"])

    def stream(self, words, command):
        serial = next(_SERIAL)
        text = {"type": "output_text", "text": words}
        items = [{"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": [text]}]
        if command:
            call = {"call_id": f"call_{serial}", "name": self.has_shell[0]}
            given = json.dumps({"cmd": command, "yield_time_ms": 30_000})
            if call["name"] == "exec":
                program = f"text(await tools.exec_command({given}))"
                items += [call | {"type": "custom_tool_call", "input": program}]
            else:
                items += [call | {"type": "function_call", "arguments": given}]
        usage = {
            "input_tokens": FRESH + CACHED,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
            "total_tokens": FRESH + CACHED + OUTPUT,
        }
        done = ("response.completed", {"response": {"id": f"resp_{serial}", "usage": usage}})
        return _named([*(("response.output_item.done", {"item": item}) for item in items), done])

    @staticmethod
    def error(refusal):
        return {"error": {"type": refusal.code, "code": refusal.code, "message": refusal.message}}


class Google:
    def __init__(self, body):
        self.model = ""
        self.has_shell = "run_shell_command" in json.dumps(body.get("tools"))
        parts = [part for content in body["contents"] for part in content["parts"]]
        self.step = sum("functionResponse" in part for part in parts)

    def reply(self, words, command):
        parts = [{"text": words}]
        if command:
            parts += [{"functionCall": {"name": "run_shell_command", "args": {"command": command}}}]
        usage = {
            "promptTokenCount": FRESH + CACHED,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - 40,
            "thoughtsTokenCount": 40,
            "totalTokenCount": FRESH + CACHED + OUTPUT,
        }
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return json.dumps({"candidates": [candidate], "usageMetadata": usage})

    def stream(self, words, command):
        return f"data: {self.reply(words, command)}\n\n"

    @staticmethod
    def error(refusal):
        return {
            "error": {"code": refusal.status, "status": refusal.code, "message": refusal.message}
        }


def _named(events):
    return "".join(
        f"event: {name}\ndata: {json.dumps({'type': name} | fields)}\n\n" for name, fields in events
    )


_PROTOCOLS = {"messages": Anthropic, "responses": OpenAI, "streamGenerateContent": Google}


class Model:
    """`script` may be changed at any time. `answers` counts the replies that it has steered."""

    def __init__(self, script=None):
        self.script, self.answers, self.headers = script, 0, {}
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, method, text):
        """The status, the headers and the body."""
        plain = {"Content-Type": "application/json"}
        if method not in _PROTOCOLS:
            return 404, plain, "{}"
        talk = _PROTOCOLS[method](json.loads(text))
        move = self.script(Request(talk.step, text))
        if isinstance(move, Refuse):
            return move.status, plain | dict(move.headers), json.dumps(talk.error(move))
        if not talk.has_shell:  # an errand on the side, such as naming the session
            body = talk.stream("A title", None)
        else:
            self.answers += 1
            is_run = isinstance(move, Run)
            body = (
                talk.stream(move.remark, move.command) if is_run else talk.stream(move.text, None)
            )
        return 200, {"Content-Type": "text/event-stream"} | self.headers, body


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        method = self.path.partition("?")[0].replace(":", "/").rpartition("/")[2]
        status, headers, body = self.server.owner.answer(method, text)
        with contextlib.suppress(OSError):  # the agent may have been ended
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": len(body.encode())}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
