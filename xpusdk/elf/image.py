"""Bounds-checked access to the parts of an ELF file, without holding it in memory."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from xpusdk.elf import format as elf
from xpusdk.errors import XpusdkError
from xpusdk.text import from_raw


class DamagedElfError(XpusdkError):
    """A file starts as ELF, and no loader could use it."""


class _Header(NamedTuple):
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

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.size = os.fstat(descriptor).st_size
        identity = self.read(0, 16)
        bits, self._order = {1: 32, 2: 64}[identity[4]], {1: "<", 2: ">"}[identity[5]]
        header = _Header._make(self.unpack(elf.HEADER[bits], 16))
        self.kind = header.kind
        self.target = elf.Target(
            machine=header.machine, bits=bits, order=self._order, flags=header.flags
        )
        self._header = header
        self.segments = []
        for row in self.rows(elf.SEGMENT[bits], header.segments, header.segment_count):
            if bits == 64:
                kind, flags, offset, address, _, size, _, align = row
            else:
                kind, offset, address, _, size, _, flags, align = row
            self.segments.append(
                elf.Segment(
                    kind=kind, flags=flags, offset=offset, address=address, size=size, align=align
                )
            )

    def read(self, offset: int, size: int) -> bytes:
        if size and offset + size > self.size:
            raise ValueError("it is cut short")
        return os.pread(self._descriptor, size, offset) if size else b""

    def unpack(self, layout: str, offset: int) -> tuple[Any, ...]:
        return next(self.rows(layout, offset, 1))

    def rows(self, layout: str, offset: int, count: int) -> Iterator[tuple[Any, ...]]:
        record = struct.Struct(self._order + layout)
        return record.iter_unpack(self.read(offset, record.size * count))

    def offset_of(self, address: int) -> int:
        for segment in self.segments:
            if segment.kind == elf.PT_LOAD and 0 <= address - segment.address < segment.size:
                return segment.offset + address - segment.address
        raise ValueError(f"address {address:#x} is in no segment")

    def text_at(self, offset: int) -> str:
        data = b""
        while b"\0" not in data:
            if not (more := os.pread(self._descriptor, 256, offset + len(data))):
                raise ValueError("a string runs past its end")
            data += more
        return from_raw(data.partition(b"\0")[0])

    def sections(self) -> list[elf.Section]:
        header = self._header
        rows = self.rows(elf.SECTION[self.target.bits], header.sections, header.section_count)
        return [
            elf.Section(name=name, kind=kind, flags=flags, address=at, offset=offset, size=size)
            for name, kind, flags, at, offset, size, *_ in rows
        ]

    def named_sections(self) -> list[tuple[str, elf.Section]]:
        sections = self.sections()
        return [
            (self.text_at(sections[self._header.section_names].offset + section.name), section)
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


@contextmanager
def open_image(path: str, label: str) -> Iterator[Image]:
    """Open an ELF file. A fault in its structure becomes an error that names `label`."""
    with open(path, "rb", buffering=0) as file:
        try:
            yield Image(file.fileno())
        except (ValueError, LookupError, OverflowError, struct.error) as error:
            reason = str(error) if isinstance(error, ValueError) else "a table is malformed"
            raise DamagedElfError(f"{label} is a damaged ELF file", found=reason) from None
