"""The manual's `curl` line, against a server on loopback."""

import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from returns.result import Success

from fleetrules_shim.adapters.notifier import CommandNotifier
from fleetrules_shim.checkout import config
from tests.support.programs import need

PAGE = (Path(__file__).parents[2] / "docs/morning.md").read_text("utf-8")


def test_curl_posts_the_text_and_the_link(checkout):
    curl, posted = need("curl"), []

    class Topic(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response_only(204)
            self.end_headers()

    _, *flags, _ = json.loads(re.search(r'notify-command = (\["curl".*)', PAGE)[1])
    with HTTPServer(("127.0.0.1", 0), Topic) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        command = [curl, *flags, f"http://127.0.0.1:{server.server_port}/fleet"]
        environ = os.environ | {"EDDA_MANAGER_NOTIFY_COMMAND": json.dumps(command), "no_proxy": "*"}
        notifier = CommandNotifier(config.open_config(checkout, environ))
        assert notifier.notify("@file 需要金鑰\nremedy", 7) == Success(None)
    assert posted == ["@file 需要金鑰\nremedy\nhttps://github.localhost/fagemx/edda/issues/7\n"]
