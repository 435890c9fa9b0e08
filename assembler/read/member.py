"""A file of a wheel, held compressed, so that an unchanged one is never deflated again.

Deflating uses all cores, and gives bytes that don't depend on how many there are.
"""

from __future__ import annotations

import hashlib
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from isal import igzip_lib
from zlib_ng import zlib_ng

from xpusdk.files import CHUNK

STORED, DEFLATED = 0, 8
# These shape the output. isal is faster, but its bytes differ from one CPU to the next.
LEVEL = 4
# The most symbols in a deflate block, so that the fewest Huffman trees are built.
MEMORY_LEVEL = 9
_BLOCK = 1 << 20
WINDOW = 1 << 15
# Each thread holds a few blocks, so this bounds memory.
_MAX_THREADS = 16


class Span(NamedTuple):
    """Part of a file. An input is held by descriptor, since its name may come to mean another."""

    file: Path | int
    offset: int
    size: int

    @contextmanager
    def opened(self) -> Iterator[int]:
        """Yield a descriptor of the whole file."""
        if isinstance(self.file, int):
            yield self.file
        else:
            with self.file.open("rb", buffering=0) as file:
                yield file.fileno()

    def chunks(self) -> Iterator[bytes]:
        """Yield the span's bytes, in pieces."""
        with self.opened() as descriptor:
            position, end = self.offset, self.offset + self.size
            while chunk := os.pread(descriptor, min(end - position, CHUNK), position):
                position += len(chunk)
                yield chunk


class Member(NamedTuple):
    """A file's compressed bytes, and what ZIP and RECORD say of it."""

    packed: Span | bytes
    method: int
    crc: int
    size: int
    sha256: str
    executable: bool = False
    # The fingerprint of `packed`, for a large deflated member of an input.
    stream: str | None = None

    @property
    def packed_size(self) -> int:
        """Its size inside the ZIP."""
        return len(self.packed) if isinstance(self.packed, bytes) else self.packed.size


class Reused(NamedTuple):
    """A range of a file, and whole deflate blocks that give its bytes there."""

    start: int
    end: int
    packed: Span


def threads() -> int:
    """Return how many threads are worth starting."""
    return min(len(os.sched_getaffinity(0)), _MAX_THREADS)


def inflated(span: Span, method: int) -> Iterator[bytes]:
    """Raises ValueError unless the span is exactly one whole stream."""
    if method == STORED:
        yield from span.chunks()
        return
    inflater = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
    try:
        for chunk in span.chunks():
            yield inflater.decompress(chunk, CHUNK)
            while not inflater.eof and not inflater.needs_input:
                yield inflater.decompress(b"", CHUNK)
        # isal may hold back output although it has taken all the input.
        while not inflater.eof and (rest := inflater.decompress(b"", CHUNK)):
            yield rest
    except (igzip_lib.IsalError, EOFError) as error:  # type: ignore[misc]
        raise ValueError(error) from None
    if not inflater.eof or inflater.unused_data:
        raise ValueError("its compressed data has the wrong length")


def deflate_bytes(data: bytes) -> Member:
    """Return a member with this content."""
    return Member(
        packed=_deflated(data, b"", last=True),
        method=DEFLATED,
        crc=zlib_ng.crc32(data),
        size=len(data),
        sha256=hashlib.sha256(data).hexdigest(),
    )


def deflate_file(
    source: str | Path,
    target: Path,
    cancelled: threading.Event | None = None,
    reused: Sequence[Reused] = (),
) -> Member:
    """Compress a file into `target`, and return the member that refers to it."""
    digest, crc, window = hashlib.sha256(), 0, b""
    pending: deque[Future[bytes]] = deque()
    count = threads()
    with open(source, "rb") as old, target.open("wb") as new, ThreadPoolExecutor(count) as pool:
        for block, part, last in _blocks(old, reused):
            if cancelled and cancelled.is_set():
                raise CancelledError
            if part is None:
                pending.append(pool.submit(_deflated, block, window, last=last))
            window = (window + block[-WINDOW:])[-WINDOW:]
            digest.update(block)
            crc = zlib_ng.crc32(block, crc)
            while len(pending) > (0 if last or part else 2 * count):
                new.write(pending.popleft().result())
            if part and old.tell() == part.end:
                new.writelines(part.packed.chunks())
        return Member(
            packed=Span(target, offset=0, size=new.tell()),
            method=DEFLATED,
            crc=crc,
            size=old.tell(),
            sha256=digest.hexdigest(),
        )


def _blocks(
    file: IO[bytes], reused: Sequence[Reused]
) -> Iterator[tuple[bytes, Reused | None, bool]]:
    """Yield each block, the reused part that it lies in, and whether it is the last."""
    for part in reused:
        for end, within in ((part.start, None), (part.end, part)):
            while block := file.read(min(end - file.tell(), _BLOCK)):
                yield block, within, False
    while len(block := file.read(_BLOCK)) == _BLOCK:
        yield block, None, False
    yield block, None, True


def _deflated(block: bytes, window: bytes, *, last: bool) -> bytes:
    """Each block may refer back into the one before it, and ends on a byte boundary."""
    deflater = zlib_ng.compressobj(LEVEL, wbits=-15, memLevel=MEMORY_LEVEL, zdict=window)
    flush = zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    return deflater.compress(block) + deflater.flush(flush)
