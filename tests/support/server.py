"""A real HTTP server on loopback that misbehaves on request."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with self.server.counting:
            self.server.requests.append((self.path, self.headers))
            self.number = len(self.server.requests)
        with suppress(ConnectionError):
            self.server.answer(self)

    def reply(self, status, body=b"", headers=None, *, cut=None, announce=True):
        """`cut` drops the connection after so many bytes."""
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if announce:
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.close_connection = not announce or (cut is not None and cut < len(body))
        self.server.sizes.append(len(body[:cut]))
        self.wfile.write(body[:cut])

    def serve(self, data, headers=None, *, shift=0, **options):
        """Honour a Range, starting `shift` bytes off."""
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return self.reply(200, data, headers, **options)
        start = max(int(asked[1]) + shift, 0)
        stop = min(int(asked[2] or len(data)) + 1, len(data))
        if start >= stop:
            return self.reply(416, headers={"Content-Range": f"bytes */{len(data)}"})
        span = {"Content-Range": f"bytes {start}-{stop - 1}/{len(data)}"}
        return self.reply(206, data[start:stop], {**(headers or {}), **span}, **options)

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    counting = threading.Lock()

    @property
    def sent(self):
        return sum(self.sizes)

    def handle_error(self, request, address):
        pass


@contextmanager
def scripted_server():
    """Set `answer` to a function of the request."""
    with Server(("127.0.0.1", 0), Request) as server:
        server.requests, server.sizes = [], []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
