"""Find the parts of a patched member that can keep their compressed bytes.

A patch changes little of a large library. Deflate blocks can be taken over as they are, if the
bytes that they stand for and the window before those are unchanged. Only joints between blocks
that fall on a byte boundary are used, which is about one in eight.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from itertools import groupby, islice
from operator import eq
from pathlib import Path
from typing import Any, NamedTuple

from zlib_ng import zlib_ng

from xpusdk.assembler.read.member import WINDOW, Reused, Span
from xpusdk.files import CHUNK, chunks_of

_SHORTEST_RUN = 4 * CHUNK
# How far before the end of a run its last joint is looked for. The first place is the fallback.
_MARGINS = (16 * CHUNK, 2 * CHUNK)
_STRIDE = 1 << 14
# A block's header is longer than two steps, so one step inside it gives no output.
_STEP = 16
# The search for one joint gives up after this many compressed bytes, or headers.
_REACH, _HEADERS = 1 << 20, 256
_PROBE = b"a joint?"
_LAST_BLOCK = struct.pack("<BHh", 1, len(_PROBE), ~len(_PROBE)) + _PROBE


class _Joint(NamedTuple):
    """A place between two blocks, in the file and in its compressed stream."""

    plain: int
    packed: int


def reusable_parts(packed: Span, old: str, new: Path) -> list[Reused]:
    """Return the parts of `packed`, which is `old` deflated, that `new` can use too."""
    parts = []
    with packed.opened() as descriptor:
        stream = _Stream(descriptor, packed)
        for start, end in _equal_runs(old, new):
            marks = [start + WINDOW, *(end - each for each in _MARGINS if end - each > start)]
            joints = [each for each in map(stream.joint_after, marks) if each and each.plain <= end]
            if joints and joints[0] != joints[-1]:
                first, last = joints[0], joints[-1]
                span = Span(packed.file, packed.offset + first.packed, last.packed - first.packed)
                parts.append(Reused(first.plain, last.plain, span))
    return parts


def _equal_runs(old: str, new: Path) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each long range in which the two files agree."""
    position = 0
    for is_equal, chunks in groupby(map(eq, chunks_of(old), chunks_of(new))):
        size = CHUNK * len(list(chunks))
        if is_equal and size >= _SHORTEST_RUN:
            yield position, position + size
        position += size


class _Stream:
    """A sound deflate stream, which is read forwards only."""

    def __init__(self, descriptor: int, span: Span) -> None:
        self._descriptor = descriptor
        self._span = span
        # Its type stubs lack `copy`.
        self._inflater: Any = zlib_ng.decompressobj(wbits=-15)
        self._plain = self._packed = 0

    def joint_after(self, mark: int) -> _Joint | None:
        """Return the first joint that is found from this offset of the file on."""
        while self._plain < mark and self._packed < self._span.size:
            self._advance_to(self._packed + _STRIDE)
        for quiet in islice(self._quiet_steps(), _HEADERS):
            # The code that ends a block may reach two bytes into the step.
            for place in range(max(quiet - _STEP, self._packed), quiet + 3):
                self._advance_to(place)
                if self._is_at_a_joint():
                    return _Joint(self._plain, self._packed)
        return None

    def _quiet_steps(self) -> Iterator[int]:
        """Yield each place ahead at which the output pauses, as it does for a block's header."""
        scout, start = self._inflater.copy(), self._packed
        ahead, was_quiet = self._read(_REACH), False
        for offset in range(0, len(ahead), _STEP):
            is_quiet = not scout.decompress(ahead[offset : offset + _STEP])
            if is_quiet and not was_quiet:
                yield start + offset
            was_quiet = is_quiet

    def _is_at_a_joint(self) -> bool:
        """Only there can the stream be ended with a block of our own."""
        trial = self._inflater.copy()
        try:
            return trial.decompress(_LAST_BLOCK) == _PROBE and trial.eof and not trial.unused_data
        except zlib_ng.error:  # type: ignore[misc]
            return False

    def _advance_to(self, place: int) -> None:
        while (size := min(place - self._packed, _STRIDE)) > 0:
            self._plain += len(self._inflater.decompress(self._read(size)))
            self._packed += size

    def _read(self, size: int) -> bytes:
        size = max(min(size, self._span.size - self._packed), 0)
        return os.pread(self._descriptor, size, self._span.offset + self._packed)
