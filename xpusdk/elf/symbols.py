"""The dynamic symbol table, read in bulk: real libraries have 200,000 entries.

Names stay bytes until they are shown.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image, open_image
from xpusdk.text import raw

# Name offset, info and section index of each symbol.
_SYMBOL = {32: "I8xBxH", 64: "IBxH16x"}


class Import(NamedTuple):
    name: bytes
    weak: bool
    # The version that is asked for, and the library that it is asked of.
    version: str | None
    library: str | None


class Exports(NamedTuple):
    # Every name that a reference without a version finds.
    names: frozenset[bytes]
    # The names that were defined with a version, by version.
    versioned: Mapping[str, frozenset[bytes]]
    # The names that have no version, and so satisfy a reference to any.
    unversioned: frozenset[bytes]

    def offer(self, name: bytes, version: str | None) -> bool:
        if version is None:
            return name in self.names
        return name in self.unversioned or name in self.versioned.get(version, ())


class Symbols:
    """Reads the file when first asked, so it must still exist then."""

    def __init__(
        self,
        path: str,
        label: str,
        defined_versions: Mapping[int, str],
        needed_versions: Mapping[int, tuple[str, str]],
    ) -> None:
        self._path = path
        self._label = label
        self._defined = defined_versions
        self._needed = needed_versions

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        with open_image(self._path, self._label) as image:
            tags = dict(image.dynamic())
            if not (count := _count(image, tags)):
                return ()
            strings, versions = image.offset_of(tags[elf.DT_STRTAB]), _versions(image, tags, count)
            table = image.rows(
                _SYMBOL[image.target.bits], image.offset_of(tags[elf.DT_SYMTAB]), count
            )
            imports = []
            for index, (name, info, section) in enumerate(table):
                if section == elf.SHN_UNDEF and name:
                    number = versions[index] & ~elf.VERSYM_HIDDEN
                    library, version = self._needed.get(number, (None, None))
                    text = raw(image.text_at(strings + name))
                    imports.append(Import(text, info >> 4 == elf.STB_WEAK, version, library))
            return tuple(imports)

    @cached_property
    def exports(self) -> Exports:
        by_number: dict[int, list[bytes]] = {}
        with open_image(self._path, self._label) as image:
            tags = dict(image.dynamic())
            if count := _count(image, tags):
                strings = image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
                table = image.rows(
                    _SYMBOL[image.target.bits], image.offset_of(tags[elf.DT_SYMTAB]), count
                )
                end_of = strings.index
                for (name, info, section), number in zip(
                    table, _versions(image, tags, count), strict=True
                ):
                    if section != elf.SHN_UNDEF and info >> 4 != elf.STB_LOCAL:
                        by_number.setdefault(number, []).append(strings[name : end_of(0, name)])
        plain: list[bytes] = []
        visible: list[bytes] = []
        versioned: dict[str, frozenset[bytes]] = {}
        for number, names in by_number.items():
            index = number & ~elf.VERSYM_HIDDEN
            if (version := self._defined.get(index)) is None:
                plain += names
                continue
            # The linker adds a symbol named after each version; it is no part of the interface.
            found = frozenset(names) - {raw(version)}
            versioned[version] = versioned.get(version, frozenset()) | found
            # glibc lets a reference without a version reach a hidden symbol of the first one.
            if number == index or index == 2:
                visible += found
        unversioned = frozenset(plain)
        return Exports(
            unversioned.union(visible) if visible else unversioned, versioned, unversioned
        )


def _versions(image: Image, tags: Mapping[int, int], count: int) -> tuple[int, ...]:
    if elf.DT_VERSYM not in tags:
        return (1,) * count
    return image.unpack(f"{count}H", image.offset_of(tags[elf.DT_VERSYM]))


def _count(image: Image, tags: Mapping[int, int]) -> int:
    """How many symbols there are, which only the section headers or a hash table tell."""
    if elf.DT_SYMTAB not in tags:
        return 0
    for section in image.sections():
        if section.kind == elf.SHT_DYNSYM:
            return section.size // (24 if image.target.bits == 64 else 16)
    if elf.DT_GNU_HASH not in tags:
        return int(image.unpack("II", image.offset_of(tags[elf.DT_HASH]))[1])
    start = image.offset_of(tags[elf.DT_GNU_HASH])
    bucket_count, first, bloom_words, _ = image.unpack("IIII", start)
    buckets = start + 16 + bloom_words * image.target.bits // 8
    last: int = max(image.unpack(f"{bucket_count}I", buckets))
    if last < first:
        return int(first)
    while not image.unpack("I", buckets + 4 * (bucket_count + last - first))[0] & 1:
        last += 1
    return last + 1
