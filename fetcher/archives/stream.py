"""Read an archive while it is still arriving, with hashing and inflating on their own threads."""

from __future__ import annotations

import hashlib
import io
import os
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.archives.limits import MAX_HEADER_BYTES
from xpusdk.fetcher.errors import BadArchiveError, CancelledError, CutShortError, OverLimitError
from xpusdk.files import CHUNK

# Waits until the bytes before a position are there, and returns it, or the file's end if lower.
Arrival = Callable[[int], int]


class ArchiveStream(io.RawIOBase):
    """A file that may still be growing, hashed as it is read."""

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
        """Return True, as `io` asks of a file that can be read."""
        return True

    def head(self) -> bytes:
        """Return the first bytes, without consuming them."""
        return os.pread(self._file.fileno(), self._arrival(512), 0)

    def readinto(self, buffer: Any) -> int:
        """Wait for the next bytes, and return how many were put into the buffer."""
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
        """Close the file, and stop hashing."""
        self._file.close()
        self._hasher.shutdown(wait=False)
        super().close()


def whole_file(path: Path, cancelled: threading.Event) -> ArchiveStream:
    """Return a stream over a file that is complete already."""
    size = path.stat().st_size

    def arrival(position: int) -> int:
        if cancelled.is_set():
            raise CancelledError
        return min(position, size)

    return ArchiveStream(path, arrival)


class ReadAhead:
    """A forward-only file that is filled by a thread, so inflating overlaps with writing."""

    def __init__(self, file: Any) -> None:
        self._blocks: queue.Queue[bytes | BaseException] = queue.Queue(4)
        self._rest = memoryview(b"")
        self._position = 0
        self._ended = self._closed = False
        self.last_read = b""
        self._thread = threading.Thread(target=self._fill, args=(file,), daemon=True)
        self._thread.start()

    def _fill(self, file: Any) -> None:
        try:
            while not self._closed and (block := file.read(CHUNK)):
                self._blocks.put(block)
            self._blocks.put(b"")
        except Exception as error:
            self._blocks.put(as_archive_fault(error))

    def pieces(self, size: int) -> Iterator[memoryview]:
        """The next `size` bytes, or all that are left, without copying them."""
        while size > 0 and (self._rest or self._refill()):
            piece, self._rest = self._rest[:size], self._rest[size:]
            self._position += len(piece)
            size -= len(piece)
            yield piece

    def _refill(self) -> bool:
        block = b"" if self._ended else self._blocks.get()
        if isinstance(block, BaseException):
            raise block
        self._rest, self._ended = memoryview(block), not block
        return bool(block)

    def read(self, size: int) -> bytes:
        """Return the next bytes of a header, or fewer at the end."""
        if size > MAX_HEADER_BYTES:
            raise OverLimitError(f"it has a header over the limit of {MAX_HEADER_BYTES:,} bytes")
        self.last_read = b"".join(self.pieces(size))
        return self.last_read

    def tell(self) -> int:
        """Return how many bytes have been consumed."""
        return self._position

    def seek(self, position: int) -> int:
        """Skip forward, and return the new position."""
        if position < self._position:
            raise BadArchiveError("it is damaged: a member overlaps the one before it")
        for _ in self.pieces(position - self._position):
            pass
        return self._position

    def close(self) -> None:
        """Tell the thread to stop after the block that it is on."""
        self._closed = True
        while not self._blocks.empty():
            self._blocks.get()


def as_archive_fault(error: BaseException) -> BaseException:
    """Each decompressor has its own exceptions. Ours and the system's pass unchanged."""
    if isinstance(error, XpusdkError | CancelledError | MemoryError) or getattr(
        error, "errno", None
    ):
        return error
    if isinstance(error, EOFError):
        return CutShortError("it is cut short")
    return BadArchiveError(f"it is damaged: {error}")
