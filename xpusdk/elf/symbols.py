"""The dynamic symbol table, read in bulk: real libraries have 200,000 entries.

Names stay bytes until they are shown.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image, open_image
from xpusdk.text import raw

# Name offset, info and section index of each symbol.
_SYMBOL = {32: "I8xBxH", 64: "IBxH16x"}


class Import(NamedTuple):
    """A symbol that a binary leaves undefined."""

    name: bytes
    weak: bool = False
    # The version that is asked for, and the library that it is asked of.
    version: str | None = None
    library: str | None = None


class Exports(NamedTuple):
    """The symbols that the loader can find in a binary."""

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
    """A binary's symbols. It reads the file when first asked, so that must still exist then."""

    def __init__(
        self,
        path: str,
        label: str,
        defined_versions: Mapping[int, str],
        needed_versions: Mapping[int, str],
        needed_libraries: Mapping[int, str],
    ) -> None:
        """The maps are keyed by version index."""
        self.path = path
        self.label = label
        self.defined_versions = defined_versions
        self._versions = needed_versions
        self._libraries = needed_libraries

    @cached_property
    def imports(self) -> tuple[Import, ...]:
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if not (count := _count(image, tags)):
                return ()
            strings, versions = image.offset_of(tags[elf.DT_STRTAB]), _versions(image, tags, count)
            table = image.rows(
                _SYMBOL[image.target.bits], image.offset_of(tags[elf.DT_SYMTAB]), count
            )
            return tuple(
                Import(
                    name=raw(image.text_at(strings + name)),
                    weak=info >> 4 == elf.STB_WEAK,
                    version=self._versions.get(versions[index] & ~elf.VERSYM_HIDDEN),
                    library=self._libraries.get(versions[index] & ~elf.VERSYM_HIDDEN),
                )
                for index, (name, info, section) in enumerate(table)
                if section == elf.SHN_UNDEF and name
            )

    @cached_property
    def exports(self) -> Exports:
        by_number: dict[int, list[bytes]] = {}
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if (count := _count(image, tags)) and not _finds_nothing(image, tags):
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
            if (version := self.defined_versions.get(index)) is None:
                plain += names
                continue
            # The linker adds a symbol named after each version; it is no part of the interface.
            found = frozenset(names) - {raw(version)}
            versioned[version] = versioned.get(version, frozenset()) | found
            # glibc lets a reference without a version reach a hidden symbol of the first one.
            if number == index or index == 2:
                visible += found
        unversioned = frozenset(plain)
        names_found = unversioned.union(visible) if visible else unversioned
        return Exports(names=names_found, versioned=versioned, unversioned=unversioned)

    @property
    def uses_dlopen(self) -> bool:
        return any(symbol.name in (b"dlopen", b"dlmopen") for symbol in self.imports)

    def renaming(self, names: Mapping[str, str]) -> Symbols:
        """The same symbols, once these NEEDED entries are replaced."""
        libraries = {index: names.get(name, name) for index, name in self._libraries.items()}
        if libraries == self._libraries:
            return self
        return Symbols(self.path, self.label, self.defined_versions, self._versions, libraries)

    def may_export(self, name: bytes) -> bool:
        """Ask the Bloom filter, which spares reading a large table. It never denies an export."""
        if self._bloom is None:
            return True
        words, shift, bits = self._bloom
        code = gnu_hash(name)
        mask = 1 << code % bits | 1 << (code >> shift) % bits
        return words[code // bits % len(words)] & mask == mask

    def offer(self, symbol: Import) -> bool:
        return self.may_export(symbol.name) and self.exports.offer(symbol.name, symbol.version)

    @cached_property
    def _bloom(self) -> tuple[tuple[int, ...], int, int] | None:
        with open_image(self.path, self.label) as image:
            words, shift = _bloom_filter(image, dict(image.dynamic()))
            return (words, shift, image.target.bits) if words else None


class Definition(NamedTuple):
    """A row of a 64-bit symbol table, as a linker sees it."""

    name: bytes
    info: int
    other: int
    section: int
    value: int
    size: int
    version_index: int


def definitions(image: Image) -> Iterator[Definition]:
    tags = dict(image.dynamic())
    if not (count := _count(image, tags)):
        return
    strings = image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
    table = image.rows("IBBHQQ", image.offset_of(tags[elf.DT_SYMTAB]), count)
    for row, index in zip(table, _versions(image, tags, count), strict=True):
        name, info, other, section, value, size = row
        if section != elf.SHN_UNDEF and info >> 4 != elf.STB_LOCAL:
            yield Definition(
                name=strings[name : strings.index(0, name)],
                info=info,
                other=other,
                section=section,
                value=value,
                size=size,
                version_index=index,
            )


@lru_cache(maxsize=1 << 16)
def gnu_hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def demangled(symbol: bytes) -> str:
    """The C++ spelling of a symbol, or the symbol itself where that fails."""
    if symbol.startswith(b"_Z"):
        import cxxfilt  # Slow to import: it searches for libstdc++.

        with suppress(cxxfilt.Error):
            symbol = cxxfilt.demangleb(symbol)
    return symbol.decode("utf-8", "backslashreplace")


def _bloom_filter(image: Image, tags: Mapping[int, int]) -> tuple[tuple[int, ...], int]:
    if elf.DT_GNU_HASH not in tags:
        return (), 0
    start = image.offset_of(tags[elf.DT_GNU_HASH])
    _, _, count, shift = image.unpack("IIII", start)
    word = "Q" if image.target.bits == 64 else "I"
    return image.unpack(f"{count}{word}", start + 16) if count else (), shift


def _finds_nothing(image: Image, tags: Mapping[int, int]) -> bool:
    words, _ = _bloom_filter(image, tags)
    return bool(words) and not any(words)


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
