"""Bounds-checked access to the parts of an ELF file, without holding it in memory."""

from __future__ import annotations

import os
import struct
import sys
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from xpusdk.elf import format as elf
from xpusdk.errors import Kind, XpusdkError
from xpusdk.text import from_raw

# Sound tables and strings hardly overlap, so one use of a file reads each byte a few times at most.
_MAX_PASSES, _SPARE_BYTES = 8, 1 << 18


class DamagedElfError(XpusdkError):
    """A file starts as ELF, and no loader could use it."""

    kind = Kind.UNUSABLE_FILE


class Header(NamedTuple):
    """The ELF header after its identity, in the file's order."""

    kind: int
    machine: int
    version: int
    entry: int
    segments: int
    sections: int
    flags: int
    size: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    section_names: int


class Image:
    """An open ELF file."""

    def __init__(self, descriptor: int, *, with_segments: bool = True) -> None:
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size
        self._allowance = _MAX_PASSES * self.size + _SPARE_BYTES
        identity = self.read(0, 16)
        bits, self._order = {1: 32, 2: 64}[identity[4]], {1: "<", 2: ">"}[identity[5]]
        header = Header._make(self.unpack(elf.HEADER[bits], 16))
        self.kind = header.kind
        self.target = elf.Target(
            machine=header.machine, bits=bits, order=self._order, flags=header.flags
        )
        self.header = header
        self.segments = []
        for row in self.rows(
            elf.SEGMENT[bits], header.segments, header.segment_count * with_segments
        ):
            if bits == 64:
                kind, flags, offset, address, _, size, memory_size, align = row
            else:
                kind, offset, address, _, size, memory_size, flags, align = row
            self.segments.append(
                elf.Segment(kind, flags, offset, address, size, align, memory_size)
            )

    def segments_of(self, kind: int) -> list[elf.Segment]:
        """Return the segments of one kind, in the file's order."""
        return [segment for segment in self.segments if segment.kind == kind]

    def write(self, layout: str, offset: int, *values: int | bytes) -> None:
        """Overwrite one record. The image must have been opened for writing."""
        os.pwrite(self._descriptor, struct.pack(self._order + layout, *values), offset)

    def words(self, code: str, offset: int, size: int) -> array[int]:
        """Return a table as an array of numbers, which is much faster to search than rows."""
        table = array(code, self.read(offset, size))
        if (self._order == "<") != (sys.byteorder == "little"):
            table.byteswap()
        return table

    def spend(self, size: int) -> None:
        """Count bytes as read. This bounds every walk, however the records refer to each other."""
        self._allowance -= size
        if self._allowance < 0:
            raise ValueError("its tables or names overlap or repeat too often")

    def read(self, offset: int, size: int) -> bytes:
        """Return bytes of the file. It raises ValueError past the end."""
        if size and offset + size > self.size:
            raise ValueError("it is cut short")
        self.spend(size)
        return os.pread(self._descriptor, size, offset) if size else b""

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        """Return one record of a `struct` layout."""
        layout = self._order + layout
        return struct.unpack(layout, self.read(offset, struct.calcsize(layout)))

    def rows(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        """Yield `count` records of a `struct` layout."""
        record = struct.Struct(self._order + layout)
        return record.iter_unpack(self.read(offset, record.size * count))

    def offset_of(self, address: int) -> int:
        """Return where in the file an address is loaded from."""
        for segment in self.segments:
            if segment.kind == elf.PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise ValueError(f"address {address:#x} is in no segment")

    def text_at(self, offset: int) -> str:
        """Return the string that starts at an offset."""
        size = 256
        while (end := (data := os.pread(self._descriptor, size, offset)).find(0)) < 0:
            if len(data) < size:
                raise ValueError("a string runs past its end")
            size *= 4
        self.spend(end + 1)
        return from_raw(data[:end])

    def sections(self) -> list[elf.Section]:
        """Return the section headers."""
        header = self.header
        rows = self.rows(elf.SECTION[self.target.bits], header.sections, header.section_count)
        return [
            elf.Section(name, kind, flags, address, offset, size, align)
            for name, kind, flags, address, offset, size, _, _, align, _ in rows
        ]

    def named_sections(self) -> list[tuple[str, elf.Section]]:
        """Return each section header with its name."""
        sections = self.sections()
        return [
            (self.text_at(sections[self.header.section_names].offset + section.name), section)
            for section in sections
        ]

    def dynamic(self) -> list[tuple[int, int]]:
        """The (tag, value) entries of the dynamic segment; empty if there is none."""
        entries: list[tuple[int, int]] = []
        for segment in self.segments:
            if segment.kind == elf.PT_DYNAMIC:
                count = segment.size // (self.target.bits // 4)
                for tag, value in self.rows(elf.DYNAMIC[self.target.bits], segment.offset, count):
                    if tag == elf.DT_NULL:
                        break
                    entries.append((tag, value))
        return entries


def places_of_word(table: array[int], value: int) -> Iterator[int]:
    """Yield each index of a rare value. Searching bytes is much faster than comparing numbers."""
    data, word, place = table.tobytes(), array(table.typecode, [value]).tobytes(), -1
    while (place := data.find(word, place + 1)) >= 0:
        if place % len(word) == 0:
            yield place // len(word)


@contextmanager
def open_image(path: str, label: str, *, writable: bool = False) -> Iterator[Image]:
    """Open an ELF file. A fault in its structure becomes an error that names `label`."""
    with open(path, "r+b" if writable else "rb", buffering=0) as file:
        try:
            yield Image(file.fileno())
        except (ValueError, LookupError, OverflowError, struct.error) as error:
            reason = str(error) if isinstance(error, ValueError) else "a table is malformed"
            raise DamagedElfError(f"{label} is a damaged ELF file", found=reason) from None
