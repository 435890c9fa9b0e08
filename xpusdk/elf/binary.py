"""What a dynamically linked ELF file needs and offers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from blake3 import blake3

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image, open_image
from xpusdk.elf.symbols import Symbols

_NT_GNU_PROPERTY, _X86_ISA_NEEDED = 5, 0xC0008002
# patchelf rewrites these, so they say nothing about which build a file is.
_REWRITTEN_SECTIONS = (".interp", ".got", ".got.plt")
_HASHED_AT_ONCE = 1 << 20


class Binary(NamedTuple):
    target: elf.Target
    soname: str | None
    needed: tuple[str, ...]
    search_path: tuple[str, ...]
    # An RPATH also serves the libraries that this one loads; a RUNPATH does not.
    uses_rpath: bool
    defined_versions: tuple[str, ...]
    # (library, version) pairs.
    needed_versions: tuple[tuple[str, str], ...]
    wants_executable_stack: bool
    # The x86-64 level that it says it needs, from 1 to 4.
    isa_level: int
    # The largest page size under which it loads.
    page_size: int
    symbols: Symbols


def library_stem(name: str) -> str:
    """`libfoo.so` for `libfoo.so.1.2`."""
    stem, suffix, _ = name.partition(".so.")
    return stem + ".so" if suffix else name


def read_binary(path: str, label: str) -> Binary | None:
    """None for a file that is not an ELF executable or shared library."""
    with open(path, "rb") as file:
        if file.read(4) != elf.MAGIC:
            return None
    with open_image(path, label) as image:
        if image.kind not in (elf.ET_EXEC, elf.ET_DYN):
            return None
        entries = image.dynamic()
        tags = dict(entries)
        strings = image.offset_of(tags[elf.DT_STRTAB]) if entries else 0

        def texts(wanted: int) -> tuple[str, ...]:
            return tuple(image.text_at(strings + value) for tag, value in entries if tag == wanted)

        defined = dict(_defined_versions(image, tags, strings))
        needed = dict(_needed_versions(image, tags, strings))
        search_path = texts(elf.DT_RUNPATH) or texts(elf.DT_RPATH)
        return Binary(
            target=image.target,
            soname=next(iter(texts(elf.DT_SONAME)), None),
            needed=texts(elf.DT_NEEDED),
            search_path=tuple(search_path[0].split(":")) if any(search_path) else (),
            uses_rpath=elf.DT_RPATH in tags and elf.DT_RUNPATH not in tags,
            defined_versions=tuple(defined.values()),
            needed_versions=tuple(needed.values()),
            wants_executable_stack=_wants_executable_stack(image),
            isa_level=_isa_level(image),
            page_size=_page_size(image),
            symbols=Symbols(path, label, defined, needed),
        )


def code_hash(path: str, label: str) -> str | None:
    """A hash of the code and data that strip and patchelf leave alone; None if there is none."""
    digest = blake3()
    with open_image(path, label) as image:
        sections = [
            (name, section)
            for name, section in image.named_sections()
            if section.kind == elf.SHT_PROGBITS
            and section.flags & elf.SHF_ALLOC
            and name not in _REWRITTEN_SECTIONS
        ]
        for name, section in sorted(sections):
            digest.update(ascii((name, section.size)).encode())
            end = section.offset + section.size
            for offset in range(section.offset, end, _HASHED_AT_ONCE):
                digest.update(image.read(offset, min(_HASHED_AT_ONCE, end - offset)))
    return digest.hexdigest() if sections else None


def _defined_versions(
    image: Image, tags: Mapping[int, int], strings: int
) -> Iterator[tuple[int, str]]:
    offset = image.offset_of(tags[elf.DT_VERDEF]) if elf.DT_VERDEF in tags else 0
    while offset:
        _, flags, index, _, _, names, step = image.unpack(elf.VERDEF, offset)
        if not flags & elf.VER_FLG_BASE:
            yield index, image.text_at(strings + image.unpack(elf.VERDAUX, offset + names)[0])
        offset = step and offset + step


def _needed_versions(
    image: Image, tags: Mapping[int, int], strings: int
) -> Iterator[tuple[int, tuple[str, str]]]:
    offset = image.offset_of(tags[elf.DT_VERNEED]) if elf.DT_VERNEED in tags else 0
    while offset:
        _, count, library, first, step = image.unpack(elf.VERNEED, offset)
        position = offset + first
        for _ in range(count):
            _, _, index, name, following = image.unpack(elf.VERNAUX, position)
            yield index, (image.text_at(strings + library), image.text_at(strings + name))
            position += following
        offset = step and offset + step


def _wants_executable_stack(image: Image) -> bool:
    for segment in image.segments:
        if segment.kind == elf.PT_GNU_STACK:
            return bool(segment.flags & elf.PF_X)
    # Where a file doesn't say, x86 assumes that it does.
    return image.target.arch == "x86_64"


def _page_size(image: Image) -> int:
    loads = [segment for segment in image.segments if segment.kind == elf.PT_LOAD]
    return math.gcd(*(math.gcd(load.align, load.address - load.offset) for load in loads))


def _isa_level(image: Image) -> int:
    if image.target.arch != "x86_64":
        return 1
    for segment in image.segments:
        if segment.kind != elf.PT_NOTE:
            continue
        align = max(segment.align, 4)
        note, end = segment.offset, segment.offset + segment.size
        while note + 12 <= end:
            name_size, size, kind = image.unpack("III", note)
            start = note + _rounded(12 + name_size, align)
            position = start
            while kind == _NT_GNU_PROPERTY and position + 12 <= min(start + size, end):
                name, length, value = image.unpack("III", position)
                if name == _X86_ISA_NEEDED:
                    return max(int(value).bit_length(), 1)
                position += 8 + _rounded(length, 8)
            note = start + _rounded(size, align)
    return 1


def _rounded(size: int, align: int) -> int:
    return size + -size % align
