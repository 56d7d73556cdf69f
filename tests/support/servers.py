"""A real HTTP server on loopback, whose responses come from `build_reply`."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: dict
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)


@dataclass
class Reply:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)
    is_truncated: bool = False


class Server(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def build_reply(self, request):
        raise NotImplementedError


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, raw)
        self.server.requests.append(request)
        reply = self.server.build_reply(request)
        is_page, is_stream = isinstance(reply.body, str), isinstance(reply.body, Iterator)
        headers = {"content-type": "text/html" if is_page else "application/json"}
        chunks = reply.body
        if not is_stream:
            data = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
            data = data.encode() if isinstance(data, str) else data
            headers["content-length"] = str(len(data))
            chunks = [data[: len(data) // 2] if reply.is_truncated else data]
        try:
            self.send_response(reply.status)
            for name, value in (headers | reply.headers).items():
                self.send_header(name, value)
            self.end_headers()
            for chunk in chunks:
                self.wfile.write(chunk)
        except ConnectionError:  # the client disconnected
            pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = do_CONNECT = handle_request

    def log_message(self, *_):
        pass
