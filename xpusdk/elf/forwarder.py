"""A library with no code, which only loads another one: the wheel's stand-in for a symlink.

The loader checks a program's version needs against the file that has the needed name, so a
forwarder repeats the real file's version definitions. Symbols are then found in the real file.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.text import raw

# Large enough for aarch64 kernels with 64K pages.
_PAGE = 0x10000
_HEADERS_SIZE = 64 + 3 * 56
_DYNSYM, _DYNSTR = 1, 2


class _Section(NamedTuple):
    name: str
    kind: int
    data: bytes
    link: int = 0
    info: int = 0
    entry_size: int = 0
    flags: int = elf.SHF_ALLOC


class _Strings:
    def __init__(self, texts: Sequence[str]) -> None:
        self.data = b"\0"
        self.offsets = {}
        for text in dict.fromkeys(texts):
            self.offsets[text] = len(self.data)
            self.data += raw(text) + b"\0"


def forwarder(name: str, real_name: str, target: elf.Target, versions: Sequence[str]) -> bytes:
    """The 64-bit library `name`, which loads `real_name` from its own folder."""
    order = target.order
    strings = _Strings([real_name, "$ORIGIN", name, *versions])
    sections = [
        _Section(".dynsym", elf.SHT_DYNSYM, _symbols(order, versions, strings), _DYNSTR, 1, 24),
        _Section(".dynstr", elf.SHT_STRTAB, strings.data),
        _Section(".gnu.hash", elf.SHT_GNU_HASH, _hash_table(order, versions), _DYNSYM),
    ]
    tags = [elf.DT_SYMTAB, elf.DT_STRTAB, elf.DT_GNU_HASH]
    dynamic = [
        (elf.DT_NEEDED, strings.offsets[real_name]),
        (elf.DT_RUNPATH, strings.offsets["$ORIGIN"]),
        (elf.DT_STRSZ, len(strings.data)),
        (elf.DT_SYMENT, 24),
    ]
    if versions:
        count = len(versions) + 1
        indexes = struct.pack(f"{order}{count}H", 0, *range(2, count + 1))
        definitions = _definitions(order, [name, *versions], strings)
        sections += [
            _Section(".gnu.version", elf.SHT_GNU_VERSYM, indexes, _DYNSYM, 0, 2),
            _Section(".gnu.version_d", elf.SHT_GNU_VERDEF, definitions, _DYNSTR, count),
        ]
        tags += [elf.DT_VERSYM, elf.DT_VERDEF]
        dynamic.append((elf.DT_VERDEFNUM, count))
    dynamic += [*zip(tags, _offsets(sections), strict=False), (elf.DT_NULL, 0)]
    entries = b"".join(struct.pack(order + elf.DYNAMIC[64], *entry) for entry in dynamic)
    writable = elf.SHF_ALLOC | elf.SHF_WRITE
    sections.append(_Section(".dynamic", elf.SHT_DYNAMIC, entries, _DYNSTR, 0, 16, writable))
    return _file(target, sections)


def _file(target: elf.Target, loaded: list[_Section]) -> bytes:
    """Lay out sections, the last of which is .dynamic, with each address equal to its offset."""
    names = _Strings([*(section.name for section in loaded), ".shstrtab"])
    sections = [*loaded, _Section(".shstrtab", elf.SHT_STRTAB, names.data, flags=0)]
    *offsets, table = _offsets(sections)
    dynamic, size, end = offsets[-2], len(loaded[-1].data), offsets[-1]
    read_write = elf.PF_R | elf.PF_W

    def pack(layout: str, *values: int) -> bytes:
        return struct.pack(target.order + layout, *values)

    parts = [
        (elf.MAGIC + bytes([2, 1 if target.order == "<" else 2, 1])).ljust(16, b"\0"),
        pack(
            elf.HEADER[64],
            *(elf.ET_DYN, target.machine, 1, 0, 64, table, target.flags),
            *(64, 56, 3, 64, len(sections) + 1, len(sections)),
        ),
        pack(elf.SEGMENT[64], elf.PT_LOAD, read_write, 0, 0, 0, end, end, _PAGE),
        pack(elf.SEGMENT[64], elf.PT_DYNAMIC, read_write, dynamic, dynamic, dynamic, size, size, 8),
        pack(elf.SEGMENT[64], elf.PT_GNU_STACK, read_write, 0, 0, 0, 0, 0, 16),
        *(_padded(section.data) for section in sections),
        bytes(64),
    ]
    for section, offset in zip(sections, offsets, strict=True):
        address = offset if section.flags else 0
        parts.append(
            pack(
                elf.SECTION[64],
                *(names.offsets[section.name], section.kind, section.flags, address, offset),
                *(len(section.data), section.link, section.info, 8, section.entry_size),
            )
        )
    return b"".join(parts)


def _offsets(sections: Sequence[_Section]) -> list[int]:
    """Where each section starts, and where the last ends."""
    offsets = [_HEADERS_SIZE]
    for section in sections:
        offsets.append(offsets[-1] + len(_padded(section.data)))
    return offsets


def _symbols(order: str, versions: Sequence[str], strings: _Strings) -> bytes:
    info = elf.STB_GLOBAL << 4 | elf.STT_OBJECT
    return bytes(24) + b"".join(
        struct.pack(order + "IBBHQQ", strings.offsets[version], info, 0, elf.SHN_ABS, 0, 0)
        for version in versions
    )


def _definitions(order: str, names: Sequence[str], strings: _Strings) -> bytes:
    return b"".join(
        struct.pack(
            order + elf.VERDEF + elf.VERDAUX,
            *(1, elf.VER_FLG_BASE if index == 1 else 0, index, 1, _sysv_hash(name)),
            *(20, 0 if index == len(names) else 28, strings.offsets[name], 0),
        )
        for index, name in enumerate(names, 1)
    )


def _hash_table(order: str, names: Sequence[str]) -> bytes:
    """One bucket, behind a filter that passes everything. Its last entry has the low bit set."""
    chain = [_gnu_hash(name) & ~1 | (name == names[-1]) for name in names]
    bloom, bucket = ((1 << 64) - 1, 1) if names else (0, 0)
    return struct.pack(f"{order}IIIIQI{len(chain)}I", 1, 1, 1, 6, bloom, bucket, *chain)


def _gnu_hash(name: str) -> int:
    value = 5381
    for byte in raw(name):
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def _sysv_hash(name: str) -> int:
    value = 0
    for byte in raw(name):
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)
