"""Recognise an archive by its content, and decompress it on a thread of its own."""

from __future__ import annotations

import queue
import threading
from collections.abc import Iterator
from typing import Any

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.errors import BadArchiveError, CancelledError, OverLimitError
from xpusdk.fetcher.limits import MAX_HEADER_BYTES
from xpusdk.files import CHUNK


def decompressor(head: bytes, stream: Any) -> Any:
    """A file that reads `stream` decompressed, through every member or frame."""
    if head.startswith(b"\x1f\x8b"):
        from isal.igzip import IGzipFile

        return IGzipFile(fileobj=stream, mode="rb")  # type: ignore[no-untyped-call]
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        import bz2

        return bz2.BZ2File(stream)
    if head.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.LZMAFile(stream)
    # The second is a skippable frame, which pzstd puts first.
    if head.startswith(b"\x28\xb5\x2f\xfd") or head[1:4] == b"\x2a\x4d\x18":
        import zstandard

        frames = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        return frames.stream_reader(stream, read_across_frames=True, closefd=False)
    return stream


def as_archive_fault(error: BaseException) -> BaseException:
    """Each decompressor has its own exceptions. Ours and the system's pass unchanged."""
    if isinstance(error, XpusdkError | CancelledError) or getattr(error, "errno", None):
        return error
    if isinstance(error, EOFError):
        return BadArchiveError("it is cut short")
    return BadArchiveError(f"it is damaged: {error}")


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
        if size > MAX_HEADER_BYTES:
            raise OverLimitError(f"it has a header over the limit of {MAX_HEADER_BYTES:,} bytes")
        self.last_read = b"".join(self.pieces(size))
        return self.last_read

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> int:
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
