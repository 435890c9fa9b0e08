"""Deflate on all cores, to bytes that don't depend on how many there are."""

from __future__ import annotations

import hashlib
import os
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from zlib_ng import zlib_ng

from xpusdk.assembler.member import DEFLATED, Member, Span

# These shape the output. isal is faster, but its bytes differ from one CPU to the next.
LEVEL = 4
_CHUNK = 1 << 20
_WINDOW = 1 << 15
# Each thread holds a few chunks, so this bounds memory.
_MAX_THREADS = 16


def threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MAX_THREADS)


def deflate_bytes(data: bytes) -> Member:
    packed = _deflated(data, b"", last=True)
    return Member(
        packed, DEFLATED, zlib_ng.crc32(data), len(data), hashlib.sha256(data).hexdigest()
    )


def deflate_file(source: str | Path, target: Path) -> Member:
    digest, crc, window = hashlib.sha256(), 0, b""
    pending: deque[Future[bytes]] = deque()
    count = threads()
    with open(source, "rb") as old, target.open("wb") as new, ThreadPoolExecutor(count) as pool:
        last = False
        while not last:
            chunk = old.read(_CHUNK)
            last = len(chunk) < _CHUNK
            pending.append(pool.submit(_deflated, chunk, window, last=last))
            window = chunk[-_WINDOW:]
            digest.update(chunk)
            crc = zlib_ng.crc32(chunk, crc)
            while len(pending) > (0 if last else 3 * count):
                new.write(pending.popleft().result())
        return Member(Span(target, 0, new.tell()), DEFLATED, crc, old.tell(), digest.hexdigest())


def _deflated(chunk: bytes, window: bytes, *, last: bool) -> bytes:
    """Each chunk may refer back into the one before it, and ends on a byte boundary."""
    deflater = zlib_ng.compressobj(LEVEL, wbits=-15, zdict=window)
    flush = zlib_ng.Z_FINISH if last else zlib_ng.Z_SYNC_FLUSH
    return deflater.compress(chunk) + deflater.flush(flush)
