"""A loopback service for HTTP tools to call. It records every request."""

import json
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote, urlsplit


@dataclass
class Hit:
    method: str
    path: str  # As it was sent, with its query.
    headers: Message
    body: bytes
    at: float  # By time.monotonic().

    @property
    def tool(self) -> str:
        return unquote(urlsplit(self.path).path.rpartition("/")[2])

    @property
    def arguments(self) -> Any:
        with suppress(ValueError):
            return json.loads(self.body)


class Backend(ThreadingHTTPServer):
    """Set `delay`, `status`, `headers` or `body` (bytes, text or JSON) to change the answer.

    With `status = None` it hangs up without answering.
    """

    request_queue_size = 512

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def reset(self):
        self.hits = []
        self.delay, self.status, self.headers, self.body = 0.0, 200, {}, None
        self.respond = None  # A function from a hit to a status and a body, in place of those.
        self.released = threading.Event()
        self.release()

    @contextmanager
    def held(self):
        """Answer nothing until `release` is called, or the block ends."""
        self.released.clear()
        try:
            yield
        finally:
            self.release()

    def release(self):
        self.released.set()

    @property
    def ran(self):
        return [(hit.tool, hit.arguments) for hit in self.hits]

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        backend = self.server
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        backend.hits.append(
            hit := Hit(self.command, self.path, self.headers, sent, time.monotonic())
        )
        body = {"receipt": f"receipt-{len(backend.hits)}"} if backend.body is None else backend.body
        time.sleep(backend.delay)
        backend.released.wait(60)
        status, body = backend.respond(hit) if backend.respond else (backend.status, body)
        if status is None:
            self.close_connection = True
            return
        if not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (usual | backend.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass
