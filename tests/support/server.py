"""Serves the stand-in for GitHub on a Unix socket, which the real `gh` can be told to use."""

import contextlib
import json
import socketserver
import threading
from http.server import BaseHTTPRequestHandler
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    method: str
    path: str
    text: str

    @property
    def writes(self):
        return self.method != "GET" and self.path != "/graphql"


class Server:
    """`intercept(request, answer)` gives (status, body) or (status, body, headers)."""

    def __init__(self, github, socket):
        self.requests, self.connections = [], 0
        self.intercept = self.plainly
        self.closing = threading.Event()
        self._github, self._lock = github, threading.Lock()
        self._server = socketserver.ThreadingUnixStreamServer(str(socket), _Handler)
        self._server.daemon_threads, self._server.owner = True, self
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    @staticmethod
    def plainly(request, answer):
        return answer()

    def serve(self, request):
        def answer():
            with self._lock:
                return self._github.answer(
                    request.method, request.path, json.loads(request.text or "{}")
                )

        self.requests.append(request)
        return self.intercept(request, answer)

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        self.server.owner.connections += 1

    def handle_any(self):
        request = Request(self.command, unquote(self.path), self.read_body().decode())
        status, body, *headers = self.server.owner.serve(request)
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        standard = {
            "Date": self.date_time_string(),
            "Content-Type": "application/json",
            "Content-Length": len(data),
        }
        with contextlib.suppress(OSError):  # a test may have killed the client
            self.send_response_only(status)
            for name, value in (standard | dict(*headers)).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while True:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:size]
            if not size:
                return body
