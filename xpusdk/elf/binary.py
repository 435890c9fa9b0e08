"""What a dynamically linked ELF file needs and offers."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from blake3 import blake3

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image, open_image
from xpusdk.elf.symbols import Symbols
from xpusdk.text import MAX_PATH

_NT_GNU_PROPERTY, _X86_ISA_NEEDED = 5, 0xC0008002
# patchelf rewrites these, so they say nothing about which build a file is.
_REWRITTEN_SECTIONS = (".interp", ".got", ".got.plt")
_CODE_SECTIONS = (
    elf.SHT_PROGBITS,
    elf.SHT_RELA,
    elf.SHT_RELR,
    elf.SHT_INIT_ARRAY,
    elf.SHT_FINI_ARRAY,
)
_PAGE = 0x1000
# Some kernels for these machines have larger pages, as those of RHEL 8 and Kylin for aarch64 do.
_LARGEST_PAGES = {"aarch64": 0x10000, "ppc64le": 0x10000, "loongarch64": 0x4000}
# The first glibc that does not take the two relocation tables for one, and the machines before it.
JOINS_RELOCATIONS_UNTIL = (2, 23)
_WITH_OLD_GLIBC = ("x86_64", "aarch64", "ppc64le", "s390x")
_DF_1_NOOPEN, _DF_1_NODEFLIB = 0x40, 0x800
_READ_AT_ONCE = 1 << 20
# Each address is looked for in every segment, and each needed name in every folder.
_MAX_SEGMENTS, _MAX_NAMES = 512, 4096


class VersionNeed(NamedTuple):
    """A symbol version that a binary demands of one of its libraries."""

    library: str
    version: str
    weak: bool


class Binary(NamedTuple):
    """An executable or a shared library."""

    target: elf.Target
    soname: str | None
    # Its NEEDED entries, and then its filters, which the loader looks for in the same way.
    needed: tuple[str, ...]
    # The libraries that it is a filter for (ld -F and -f), and those of them that may be absent.
    filters: tuple[str, ...]
    optional: tuple[str, ...]
    search_path: tuple[str, ...]
    # An RPATH also serves the libraries that this one loads. A RUNPATH does not, and even an
    # empty one shuts out the RPATHs of those that loaded this one.
    path_kind: Literal["RPATH", "RUNPATH"] | None
    interpreter: str | None
    is_program: bool
    defined_versions: tuple[str, ...]
    needed_versions: tuple[VersionNeed, ...]
    has_version_table: bool
    wants_executable_stack: bool
    # The x86-64 level that it says it needs, from 1 to 4.
    isa_level: int
    # The largest page size under which it loads.
    page_size: int
    # Whether its segments have the alignment that they claim, as glibc before 2.35 demands.
    is_aligned: bool
    has_packed_relocations: bool
    # Whether the PLT's relocations do not follow the others, as patchelf may leave them.
    has_parted_relocations: bool
    # Whether it was linked with `-z nodlopen`, and with `-z nodefaultlib`.
    forbids_dlopen: bool
    ignores_default_folders: bool
    symbols: Symbols
    # After an assembly: each private name for dlopen that it may have, and what that stands for.
    plain_texts: tuple[tuple[str, str], ...] = ()

    @property
    def has_small_pages(self) -> bool:
        """Whether some kernels for its machine have larger pages than it can be mapped with."""
        return 0 < self.page_size < _LARGEST_PAGES.get(self.target.arch, 0)

    @property
    def is_musl(self) -> bool:
        """Whether it was linked against musl, and not glibc."""
        signs = (self.interpreter or "", *self.needed)
        return "libc.so" in self.needed or any(re.search(r"(ld-|libc\.)musl-", s) for s in signs)


class _Dynamic:
    """The dynamic table, with its strings."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._entries = image.dynamic()
        self.tags = dict(self._entries)
        self.strings = image.offset_of(self.tags[elf.DT_STRTAB]) if self._entries else 0

    def texts(self, *tags: int) -> tuple[str, ...]:
        """Return the strings of the entries with these tags, in the file's order."""
        offsets = (self.strings + value for tag, value in self._entries if tag in tags)
        return tuple(map(self._image.text_at, offsets))

    def search_path(self) -> tuple[tuple[str, ...], Literal["RPATH", "RUNPATH"] | None]:
        """Return the entries of the search path, and its kind."""
        texts = self.texts(elf.DT_RUNPATH) or self.texts(elf.DT_RPATH)
        entries = tuple(texts[-1].split(":")) if any(texts) else ()
        return entries, "RUNPATH" if elf.DT_RUNPATH in self.tags else "RPATH" if texts else None


def read_binary(path: str, label: str) -> Binary | None:
    """Return None for a file that is not an ELF program or shared library, such as a debug file."""
    with open(path, "rb") as file:
        if file.read(4) != elf.MAGIC:
            return None
    with open_image(path, label) as image:
        if image.kind not in (elf.ET_EXEC, elf.ET_DYN) or _is_debug_file(image):
            return None
        _require_mappable(image)
        binary = _binary(image, path, label)
        _require_modest_names(binary)
        return binary


def _require_modest_names(binary: Binary) -> None:
    versions = (*binary.defined_versions, *(need.version for need in binary.needed_versions))
    if max(len(binary.needed), len(binary.search_path)) > _MAX_NAMES:
        raise ValueError(f"it is over the limit of {_MAX_NAMES:,} needed libraries or folders")
    names = (binary.soname or "", *binary.needed, *binary.search_path, *versions)
    if max(map(len, names)) > MAX_PATH:
        raise ValueError(f"a name in it is over the limit of {MAX_PATH:,} characters")


def _require_mappable(image: Image) -> None:
    if len(image.segments) > _MAX_SEGMENTS:
        raise ValueError(f"it is over the limit of {_MAX_SEGMENTS} segments")
    for load in image.segments_of(elf.PT_LOAD):
        if load.size and load.offset + load.size > image.size:
            raise ValueError("it is cut short")
        if image.target.is_cpu and (load.address - load.offset) % _PAGE:
            raise ValueError("a segment is misaligned, as `strip` after an old patchelf leaves it")


def _binary(image: Image, path: str, label: str) -> Binary:
    dynamic, loads = _Dynamic(image), image.segments_of(elf.PT_LOAD)
    defined = dict(_defined_versions(image, dynamic.tags, dynamic.strings))
    needed = dict(_needed_versions(image, dynamic.tags, dynamic.strings))
    soname = next(iter(dynamic.texts(elf.DT_SONAME)), None)
    interpreter = next((image.text_at(s.offset) for s in image.segments_of(elf.PT_INTERP)), None)
    flags = dynamic.tags.get(elf.DT_FLAGS_1, 0)
    is_pie = flags & elf.DF_1_PIE or (interpreter and not soname)
    search_path, path_kind = dynamic.search_path()
    filters = dynamic.texts(elf.DT_FILTER, elf.DT_AUXILIARY)
    return Binary(
        target=image.target,
        soname=soname or None,
        needed=(*dynamic.texts(elf.DT_NEEDED), *filters),
        filters=filters,
        optional=dynamic.texts(elf.DT_AUXILIARY),
        search_path=search_path,
        path_kind=path_kind,
        interpreter=interpreter,
        is_program=image.kind == elf.ET_EXEC or bool(is_pie),
        defined_versions=tuple(defined.values()),
        needed_versions=tuple(needed.values()),
        has_version_table=elf.DT_VERSYM in dynamic.tags,
        wants_executable_stack=_wants_executable_stack(image),
        isa_level=_isa_level(image),
        page_size=math.gcd(*(math.gcd(s.align, s.address - s.offset) for s in loads)),
        is_aligned=not any((s.address - s.offset) % max(s.align, 1) for s in loads),
        has_packed_relocations=elf.DT_RELR in dynamic.tags,
        has_parted_relocations=has_parted_relocations(image),
        forbids_dlopen=bool(flags & _DF_1_NOOPEN),
        ignores_default_folders=bool(flags & _DF_1_NODEFLIB),
        symbols=Symbols(
            path,
            label,
            defined,
            {index: need.version for index, need in needed.items()},
            {index: need.library for index, need in needed.items()},
        ),
    )


def has_parted_relocations(image: Image) -> bool:
    """An old glibc reads the two tables as one when it binds at once, as for Python."""
    tags = dict(image.dynamic())
    size, plt_size = tags.get(elf.DT_RELASZ), tags.get(elf.DT_PLTRELSZ)
    if image.target.arch not in _WITH_OLD_GLIBC or not (size and plt_size):
        return False
    plt = tags.get(elf.DT_JMPREL, 0)
    # Some linkers count the PLT's in with the others.
    return tags.get(elf.DT_RELA, 0) + size not in (plt, plt + plt_size)


def trailing_bytes(binary: Binary) -> int:
    """Return how many bytes at the end of the file belong to none of its parts, less padding."""
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        header = image.header
        sections = [each for each in image.sections() if each.kind != elf.SHT_NOBITS]
        ends = [part.offset + part.size for part in image.segments]
        ends += [part.offset + part.size for part in sections]
        end = max(header.sections + header.section_size * header.section_count, *ends)
        size = max(image.size - end, 0)
        return size if size > _READ_AT_ONCE else len(image.read(end, size).strip(b"\0"))


def _is_debug_file(image: Image) -> bool:
    """It keeps the headers of a binary, and none of its code or dynamic table."""
    kinds = {section.kind for section in image.sections() if section.flags & elf.SHF_ALLOC}
    return elf.SHT_NOBITS in kinds and not kinds & {elf.SHT_PROGBITS, elf.SHT_DYNAMIC}


def code_hash(path: str, label: str) -> str | None:
    """A hash of the code and data that strip and patchelf leave alone; None if there is none."""
    digest = blake3()
    with open_image(path, label) as image:
        sections = [
            (name, section)
            for name, section in image.named_sections()
            if section.kind in _CODE_SECTIONS
            and section.flags & elf.SHF_ALLOC
            and name not in _REWRITTEN_SECTIONS
        ]
        for name, section in sorted(sections):
            digest.update(ascii((name, section.size)).encode())
            end = section.offset + section.size
            for offset in range(section.offset, end, _READ_AT_ONCE):
                digest.update(image.read(offset, min(_READ_AT_ONCE, end - offset)))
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
) -> Iterator[tuple[int, VersionNeed]]:
    offset = image.offset_of(tags[elf.DT_VERNEED]) if elf.DT_VERNEED in tags else 0
    while offset:
        _, count, library, first, step = image.unpack(elf.VERNEED, offset)
        position = offset + first
        for _ in range(count):
            _, flags, index, name, following = image.unpack(elf.VERNAUX, position)
            yield (
                index,
                VersionNeed(
                    library=image.text_at(strings + library),
                    version=image.text_at(strings + name),
                    weak=bool(flags & elf.VER_FLG_WEAK),
                ),
            )
            if not following:
                break
            position += following
        offset = step and offset + step


def _wants_executable_stack(image: Image) -> bool:
    for segment in image.segments:
        if segment.kind == elf.PT_GNU_STACK:
            return bool(segment.flags & elf.PF_X)
    # Where a file doesn't say, x86 assumes that it does.
    return image.target.arch == "x86_64"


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
