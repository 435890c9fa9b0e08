"""A library with no code that stands for another one, where a symlink would but cannot.

Linkers read its sections, and see the real library's SONAME and symbols. The loader reads its
segments, finds no symbol behind an empty Bloom filter, and loads the real library. That takes two
dynamic tables: with the SONAME in the loader's, the stub would satisfy its own NEEDED.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.binary import Binary
from xpusdk.elf.image import open_image
from xpusdk.elf.symbols import Definition, definitions, sysv_hash
from xpusdk.text import raw

# Large enough for aarch64 kernels with 64K pages.
_PAGE = 0x10000
_HEADERS_SIZE = 64 + 3 * 56
_DYNSYM, _DYNSTR = 1, 2
_WRITABLE = elf.SHF_ALLOC | elf.SHF_WRITE
# The sections that symbols claim to be in. A linker takes a copy relocation's alignment from the
# section and the symbol's value, so both are aligned for any vector type.
_HOMES = (".text", ".bss", ".tbss")
_MAX_ALIGN = 64
# Data that is aligned more than that claims to be in a section of its own.
_WIDE_HOME = ".bss.aligned"
LOADER_SECTION = ".loader"


class _Section(NamedTuple):
    """A section to be written."""

    name: str
    kind: int
    data: bytes = b""
    link: int = 0
    info: int = 0
    entry_size: int = 0
    flags: int = elf.SHF_ALLOC
    # If set, it is its address too.
    align: int = 0


class _Strings:
    """A string table."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        self.offsets: dict[bytes, int] = {}
        size = 1
        for text in dict.fromkeys(texts):
            self.offsets[text] = size
            size += len(text) + 1
        self.data = b"\0".join([b"", *self.offsets, b""])

    def __getitem__(self, text: str) -> int:
        return self.offsets[raw(text)]


def make_stub(
    real: Binary, name: str, search_path: str = "$ORIGIN", *, is_namesake: bool = False
) -> bytes:
    """Return a stub for the 64-bit library `real`, which is found as `name` on `search_path`.

    A stub that has that name too needs the library by its path, or it would serve itself.
    """
    needed = f"{search_path}/{name}" if is_namesake else name
    order, versions = real.target.order, real.symbols.defined_versions
    with open_image(real.symbols.path, real.symbols.label) as image:
        # Sorted, since patchelf and strip may reorder the real table and renumber its sections.
        symbols = sorted(definitions(image), key=lambda each: (each.name, each.version_index))
        wide = _wide_data(symbols, image.sections())
    texts = [name, needed, search_path, *versions.values()]
    strings = _Strings([*map(raw, texts), *(symbol.name for symbol in symbols)])
    first_home = 8 if versions else 6
    sections = [
        _Section(
            ".dynsym",
            elf.SHT_DYNSYM,
            _symbol_table(order, symbols, strings, first_home, wide),
            link=_DYNSTR,
            info=1,
            entry_size=24,
        ),
        _Section(".dynstr", elf.SHT_STRTAB, strings.data),
        _Section(
            ".gnu.hash",
            elf.SHT_GNU_HASH,
            struct.pack(f"{order}IIIIQI", 1, len(symbols) + 1, 1, 6, 0, 0),
            link=_DYNSYM,
        ),
    ]
    tags = [elf.DT_SYMTAB, elf.DT_STRTAB, elf.DT_GNU_HASH]
    shared = [(elf.DT_STRSZ, len(strings.data)), (elf.DT_SYMENT, 24)]
    if versions:
        indexes = struct.pack(f"{order}{len(symbols) + 1}H", 0, *(s.version_index for s in symbols))
        table = _version_definitions(order, {1: name, **versions}, strings)
        count = len(versions) + 1
        sections += [
            _Section(".gnu.version", elf.SHT_GNU_VERSYM, indexes, link=_DYNSYM, entry_size=2),
            _Section(".gnu.version_d", elf.SHT_GNU_VERDEF, table, link=_DYNSTR, info=count),
        ]
        tags += [elf.DT_VERSYM, elf.DT_VERDEF]
        shared.append((elf.DT_VERDEFNUM, count))
    shared += [*zip(tags, _offsets(sections), strict=False), (elf.DT_NULL, 0)]

    def dynamic(*entries: tuple[int, int]) -> bytes:
        return b"".join(struct.pack(order + elf.DYNAMIC[64], *each) for each in (*entries, *shared))

    for_linkers = dynamic((elf.DT_SONAME, strings[name]))
    for_loader = dynamic((elf.DT_NEEDED, strings[needed]), (elf.DT_RPATH, strings[search_path]))
    sections += [
        _Section(LOADER_SECTION, elf.SHT_PROGBITS, for_loader, flags=_WRITABLE),
        _Section(
            ".dynamic", elf.SHT_DYNAMIC, for_linkers, link=_DYNSTR, entry_size=16, flags=_WRITABLE
        ),
        _Section(".text", elf.SHT_NOBITS, flags=elf.SHF_ALLOC | elf.SHF_EXECINSTR),
        _Section(".bss", elf.SHT_NOBITS, flags=_WRITABLE),
        _Section(".tbss", elf.SHT_NOBITS, flags=_WRITABLE | elf.SHF_TLS),
    ]
    if wide:
        align = max(wide.values())
        sections.append(_Section(_WIDE_HOME, elf.SHT_NOBITS, flags=_WRITABLE, align=align))
    return _file(real.target, sections)


def _wide_data(symbols: Iterable[Definition], sections: Sequence[elf.Section]) -> dict[int, int]:
    """The alignment of each variable that has more than 64 bytes of it, by address."""
    aligns = (
        (each.value, math.gcd(each.value, sections[each.section].align or 1))
        for each in symbols
        if each.info & 0xF == elf.STT_OBJECT and each.section < len(sections)
    )
    return {address: align for address, align in aligns if align > _MAX_ALIGN}


def is_stub(binary: Binary) -> bool:
    """Whether it only leads on to one library, as the stubs of every release do."""
    symbols = binary.symbols
    return len(binary.needed) == 1 and not symbols.imports and not symbols.exports.names


def has_code(binary: Binary) -> bool:
    """Return whether any of it is executable, as no part of a stub is."""
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        return any(load.flags & elf.PF_X for load in image.segments_of(elf.PT_LOAD))


def _symbol_table(
    order: str,
    symbols: Sequence[Definition],
    strings: _Strings,
    first_home: int,
    wide: Mapping[int, int],
) -> bytes:
    rows, row = [bytes(24)], struct.Struct(order + "IBBHQQ")
    # Linkers take symbols with one value for aliases. So equal data stays equal, and apart from
    # the functions.
    places: dict[tuple[str, int], int] = {}
    widest = max(wide.values(), default=0)
    for symbol in symbols:
        kind, info = symbol.info & 0xF, symbol.info
        if kind == elf.STT_GNU_IFUNC:
            kind, info = elf.STT_FUNC, info & 0xF0 | elf.STT_FUNC
        home = ".text" if kind == elf.STT_FUNC else ".tbss" if kind == elf.STT_TLS else ".bss"
        section, value = first_home + _HOMES.index(home), _MAX_ALIGN
        if symbol.section == elf.SHN_ABS:
            section, value = elf.SHN_ABS, symbol.value
        elif home == ".bss" and symbol.value in wide:
            place = places.setdefault((home, symbol.value), len(places) + 2)
            section, value = first_home + len(_HOMES), 2 * widest * place + wide[symbol.value]
        elif kind != elf.STT_FUNC:
            value *= places.setdefault((home, symbol.value), len(places) + 2)
        rows.append(
            row.pack(strings.offsets[symbol.name], info, symbol.other, section, value, symbol.size)
        )
    return b"".join(rows)


def _version_definitions(order: str, names: Mapping[int, str], strings: _Strings) -> bytes:
    last = max(names)
    return b"".join(
        struct.pack(
            order + elf.VERDEF + elf.VERDAUX,
            *(1, elf.VER_FLG_BASE if index == 1 else 0, index, 1, sysv_hash(raw(name))),
            *(20, 0 if index == last else 28, strings[name], 0),
        )
        for index, name in sorted(names.items())
    )


def _file(target: elf.Target, loaded: Sequence[_Section]) -> bytes:
    """Lay out sections, with each address equal to its offset."""
    names = _Strings(raw(name) for name in (*(each.name for each in loaded), ".shstrtab"))
    sections = [*loaded, _Section(".shstrtab", elf.SHT_STRTAB, names.data, flags=0)]
    *offsets, table = _offsets(sections)
    index = [section.name for section in sections].index(LOADER_SECTION)
    dynamic, size, end = offsets[index], len(sections[index].data), offsets[-1]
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
    ]
    for section, start, stop in zip(sections, offsets, [*offsets[1:], table], strict=True):
        parts.append(section.data.ljust(stop - start, b"\0"))
    parts.append(bytes(64))
    for section, offset in zip(sections, offsets, strict=True):
        align = section.align or (_MAX_ALIGN if section.kind == elf.SHT_NOBITS else 8)
        address = section.align or offset * bool(section.flags)
        parts.append(
            pack(
                elf.SECTION[64],
                *(names[section.name], section.kind, section.flags, address),
                *(offset, len(section.data), section.link, section.info, align, section.entry_size),
            )
        )
    return b"".join(parts)


def _offsets(sections: Sequence[_Section]) -> list[int]:
    """Where each section starts, and where the last ends."""
    offsets = [_HEADERS_SIZE]
    for section in sections:
        end = offsets[-1] + len(section.data)
        offsets.append(end + -end % _MAX_ALIGN)
    return offsets
