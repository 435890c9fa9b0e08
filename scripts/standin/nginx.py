"""Serve a folder with real nginx, on loopback."""

from __future__ import annotations

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(command: list[str], port: int) -> Iterator[None]:
    """Run a server until the block ends, and wait until it listens."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            deadline = time.monotonic() + 30
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.02)
            yield
        finally:
            server.terminate()


@contextmanager
def nginx(
    root: Path, work: Path, directives: str = "", *, tls: Path | None = None
) -> Iterator[str]:
    """Yields the base URL. `work/access.log` gets each request's status, path and range."""
    port = free_port()
    work.mkdir(parents=True, exist_ok=True)
    secure = f'ssl; ssl_certificate "{tls}"; ssl_certificate_key "{tls}"' if tls else ""
    temporary = " ".join(
        f"{name}_temp_path temp;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (work / "nginx.conf").write_text(
        f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
          {temporary} sendfile on; default_type application/octet-stream;
          log_format short '$status $request_uri $http_range'; access_log access.log short;
          server {{ listen 127.0.0.1:{port} {secure}; root "{root}"; {directives} }}
        }}
        """
    )
    with serving(["nginx", "-p", str(work), "-c", "nginx.conf", "-e", "error.log"], port):
        yield f"{'https' if tls else 'http'}://127.0.0.1:{port}"
