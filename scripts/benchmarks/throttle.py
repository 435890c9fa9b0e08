"""A relay that limits each connection's speed.

nginx's limit_rate starts afresh with each request, which would flatter a client that uses ranges.
"""

from __future__ import annotations

import socket
import socketserver
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

# A connection that has been idle or late may catch up by this many seconds, and no more.
_BURST = 0.01


def _relay(source: socket.socket, target: socket.socket, rate: float) -> None:
    due = time.monotonic()
    with suppress(OSError):
        while data := source.recv(1 << 17):
            due = max(due, time.monotonic() - _BURST) + len(data) / rate
            time.sleep(max(due - time.monotonic(), 0))
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)


@contextmanager
def throttled(url: str, bytes_per_second: float) -> Iterator[str]:
    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as origin:
                requests = (self.request, origin, bytes_per_second)
                threading.Thread(target=_relay, args=requests, daemon=True).start()
                _relay(origin, self.request, bytes_per_second)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
