"""Does for a workflow, which asks through stagehand.mjs, what no user of the API can."""

import contextlib
import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.brokers import LOOPBACK, Warren


def run_on_host(broker, line):
    """In a shell of the node's user that has none of the node's own variables."""
    variables = {"PATH": str(Warren.program().parent),
                 "XDG_RUNTIME_DIR": broker.environment["XDG_RUNTIME_DIR"]}
    done = subprocess.run(line, shell=True, env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@contextlib.contextmanager
def stagehand(**orders):
    """Yields the URL at which it takes these orders."""
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            name, *arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                orders[name](*arguments)
            except AssertionError as failure:
                self.answer(500, str(failure))
            else:
                self.answer(200, "")

        def answer(self, status, text):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer((LOOPBACK, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://{LOOPBACK}:{server.server_port}"
        finally:
            server.shutdown()
