"""A download in progress: a file that fills block by block, and a ledger of how far each is.

The ledger is written after the bytes that it counts, so a killed run can be resumed. It is only
a claim; the archive's hash has the last word.
"""

from __future__ import annotations

import os
import struct
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from xpusdk.fetcher.errors import CancelledError, ChangedError, OverLimitError

BLOCK = 4 << 20
# The total size plus one, or 0 while it is unknown. Then the bytes that each block has.
_SLOT = struct.Struct("<Q")


def ledger_of(path: Path) -> Path:
    """Return the file that records how much of a download is there."""
    return path.with_suffix(".ledger")


def discard(path: Path) -> None:
    """Remove a partial download and its ledger."""
    ledger_of(path).unlink(missing_ok=True)
    path.unlink(missing_ok=True)


class PartialFile:
    """A file that several threads fill, while another reads its finished start."""

    def __init__(
        self,
        path: Path,
        limit: int,
        cancelled: threading.Event,
        on_progress: Callable[[int, int | None], None],
    ) -> None:
        self.path = path
        self._limit = limit
        self._cancelled = cancelled
        self._on_progress = on_progress
        self._data = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        self._ledger = os.open(ledger_of(path), os.O_RDWR | os.O_CREAT, 0o666)
        self._changed = threading.Condition()
        self._error: BaseException | None = None
        self._awaited = 0
        self.closed = threading.Event()
        self.total: int | None = None
        self._filled: dict[int, int] = {}
        self._read_ledger()
        self.received = sum(self._filled.values())
        self.resumed = self.received > 0 or self.total is not None
        self._contiguous = 0
        self._advance()

    def _read_ledger(self) -> None:
        ledger = os.pread(self._ledger, _SLOT.size * (2 + self._limit // BLOCK), 0)
        slots = [slot for (slot,) in _SLOT.iter_unpack(ledger[: len(ledger) // 8 * 8])]
        size = os.fstat(self._data).st_size
        if slots and 0 < slots[0] <= self._limit + 1:
            self.total = slots[0] - 1
            size = min(size, self.total)
        for block, count in enumerate(slots[1:]):
            self._filled[block] = max(0, min(count, BLOCK, size - block * BLOCK))
        # Drop what the ledger and the data don't agree on, before new writes make it look real.
        claims = [0 if self.total is None else self.total + 1, *self._filled.values()]
        os.pwrite(self._ledger, b"".join(map(_SLOT.pack, claims)), 0)

    @property
    def complete(self) -> bool:
        """Whether every byte is there."""
        return self.total is not None and self._contiguous >= self.total

    def gap(self, block: int) -> range:
        """The offsets that a block still lacks."""
        end = (block + 1) * BLOCK
        start = block * BLOCK + self._filled.get(block, 0)
        return range(start, end if self.total is None else min(end, self.total))

    def open_blocks(self) -> Iterator[int]:
        """Yield the numbers of the blocks that still lack bytes."""
        first = self._contiguous // BLOCK
        last = first if self.total is None else self.total // BLOCK
        return (block for block in range(first, last + 1) if self.gap(block))

    def set_total(self, total: int) -> None:
        """Record the file's size. It fails if that is not the size known so far."""
        with self._changed:
            self._require_room(total)
            if self.total not in (None, total) or self._contiguous > total:
                raise ChangedError("the file changed while it was being downloaded")
            self.total = total
            os.pwrite(self._ledger, _SLOT.pack(total + 1), 0)
            self._changed.notify_all()

    def write(self, offset: int, data: bytes) -> None:
        """Keep the part of `data` that continues a block. Bytes that are here never change."""
        end = offset + len(data)
        with self._changed:
            self._require_room(end)
            for block in range(offset // BLOCK, -(-end // BLOCK)):
                gap = self.gap(block)
                position, stop = gap.start, min(gap.stop, end)
                if not offset <= position < stop:
                    continue
                while position < stop:
                    piece = memoryview(data)[position - offset : stop - offset]
                    position += os.pwrite(self._data, piece, position)
                self._filled[block] = stop - block * BLOCK
                self.received += stop - gap.start
                os.pwrite(self._ledger, _SLOT.pack(self._filled[block]), _SLOT.size * (block + 1))
            self._advance()
            if self._contiguous >= self._awaited or self.complete:
                self._changed.notify_all()
            self._on_progress(self.received, self.total)

    def _require_room(self, size: int) -> None:
        if self.closed.is_set():
            raise CancelledError
        if size > self._limit:
            raise OverLimitError(f"it is larger than {self._limit:,} bytes")

    def _advance(self) -> None:
        while (start := self.gap(self._contiguous // BLOCK).start) > self._contiguous:
            self._contiguous = start

    def fill_in_background(self, fill: Callable[[], None]) -> None:
        """Its error goes to the reader. A daemon, so Ctrl-C need not wait for a stalled socket."""

        def run() -> None:
            try:
                fill()
            except Exception as error:
                with self._changed:
                    self._error = self._error or error
                    self._changed.notify_all()

        threading.Thread(target=run, daemon=True).start()

    def arrival(self, position: int) -> int:
        """Wait until the bytes before `position` are there, and return it or the file's end."""
        with self._changed:
            self._awaited = position
            while not self._cancelled.is_set() and not self.closed.is_set():
                if self._contiguous >= position or self.complete:
                    return min(position, self._contiguous)
                if self._error:
                    raise self._error
                self._changed.wait(0.2)
            raise CancelledError

    def seal(self) -> None:
        """Cut off anything that an earlier run left beyond the end."""
        os.ftruncate(self._data, self._contiguous)

    def close(self) -> None:
        """Close the files, and wake all who wait."""
        with self._changed:
            self.closed.set()
            self._changed.notify_all()
            os.close(self._data)
            os.close(self._ledger)
