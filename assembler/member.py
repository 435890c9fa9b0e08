"""A file of a wheel, held compressed, so that an unchanged one is never deflated again."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from isal import igzip_lib

from xpusdk.files import CHUNK

STORED, DEFLATED = 0, 8


class Span(NamedTuple):
    path: Path
    offset: int
    size: int

    def chunks(self) -> Iterator[bytes]:
        with self.path.open("rb", buffering=0) as file:
            file.seek(self.offset)
            left = self.size
            while left and (chunk := file.read(min(left, CHUNK))):
                left -= len(chunk)
                yield chunk


class Member(NamedTuple):
    packed: Span | bytes
    method: int
    crc: int
    size: int
    sha256: str
    executable: bool = False

    @property
    def packed_size(self) -> int:
        return len(self.packed) if isinstance(self.packed, bytes) else self.packed.size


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
