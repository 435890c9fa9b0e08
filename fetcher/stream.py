"""Read an archive while it is still arriving, and hash it on the way."""

from __future__ import annotations

import hashlib
import io
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from xpusdk.fetcher.errors import CancelledError
from xpusdk.files import CHUNK

# Waits until the bytes before a position are there, and returns it, or the file's end if lower.
Arrival = Callable[[int], int]


class ArchiveStream(io.RawIOBase):
    def __init__(self, path: Path, arrival: Arrival) -> None:
        self.path = path
        self._arrival = arrival
        self._file = path.open("rb", buffering=0)
        self._digest = hashlib.sha256()
        # The reader is the thread that inflates, which is the slowest step already.
        self._hasher = ThreadPoolExecutor(1)
        self._hashing = self._hasher.submit(self._digest.update, b"")
        # The decompressing thread may be in mid-read when the unpacking one gives up.
        self._reading = threading.Lock()
        self.size = 0

    def readable(self) -> bool:
        return True

    def head(self) -> bytes:
        return os.pread(self._file.fileno(), self._arrival(512), 0)

    def readinto(self, buffer: Any) -> int:
        with self._reading:
            view = memoryview(buffer)
            count = self._file.readinto(view[: self._arrival(self.size + len(view)) - self.size])
            self._hashing.result()
            self._hashing = self._hasher.submit(self._digest.update, bytes(view[:count]))
            self.size += count
            return count

    def finish(self) -> str:
        """Read what is left, and return the whole file's sha256."""
        buffer = bytearray(CHUNK)
        while self.readinto(buffer):
            pass
        with self._reading:
            self._hashing.result()
            return self._digest.hexdigest()

    def close(self) -> None:
        self._file.close()
        self._hasher.shutdown(wait=False)
        super().close()


def whole_file(path: Path, cancelled: threading.Event) -> ArchiveStream:
    size = path.stat().st_size

    def arrival(position: int) -> int:
        if cancelled.is_set():
            raise CancelledError
        return min(position, size)

    return ArchiveStream(path, arrival)
