"""The dynamic symbol table, read in bulk: real libraries have 200,000 entries.

Names stay bytes until they are shown. A private symbol is given by its plain name.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from struct import Struct
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image, open_image, places_of_word
from xpusdk.elf.private_symbols import MARK, gnu_hash_of, plain_symbol, tag_of
from xpusdk.text import raw

# Name offset, info and section index of each symbol.
_SYMBOL = {32: "I8xBxH", 64: "IBxH16x"}
# Which 16-bit word of a row is its section index.
_SECTION_COLUMN = {32: 7, 64: 3}
# A lookup walks one chain. Linkers make them a few dozen symbols long at most.
_MAX_CHAIN = 1024
# Counting the shorter names too would only slow down large tables.
_SHORT_NAME = 256
_READ_AT_ONCE = 1 << 16
_LOWEST_BIT = bytes(byte & 1 for byte in range(256))

# glibc's functions, and those of libltdl and GModule that pass a name on to them.
_OPENERS = (b"dlopen", b"dlmopen", b"lt_dlopen", b"g_module_open")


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
        """Return whether a reference with this name and version finds a symbol."""
        if version is None:
            return name in self.names
        return name in self.unversioned or name in self.versioned.get(version, ())


class HashTable(NamedTuple):
    """The buckets and chains of DT_GNU_HASH, through which the loader finds a symbol."""

    buckets: Sequence[int]
    # The index of the symbol that the first chain entry stands for.
    first: int
    chains: Sequence[int]

    def candidates(self, name: bytes) -> Iterator[int]:
        """Yield the index of each symbol in the name's bucket that has its hash."""
        code = gnu_hash(name)
        start = self.buckets[code % len(self.buckets)] - self.first if self.buckets else -1
        for index in range(start, len(self.chains) if start >= 0 else start):
            if self.chains[index] | 1 == code | 1:
                yield self.first + index
            if self.chains[index] & 1:
                break

    def finds(self, name: bytes) -> bool:
        """Return whether the name's bucket leads to an entry with its hash."""
        return next(self.candidates(name), None) is not None


class SysvTable(NamedTuple):
    """The buckets and chains of the older DT_HASH."""

    buckets: Sequence[int]
    chains: Sequence[int]

    def candidates(self, name: bytes) -> list[int] | None:
        """Return the index of each symbol in the name's bucket; None if that is no short list."""
        found: list[int] = []
        index = self.buckets[sysv_hash(name) % len(self.buckets)]
        while 0 < index < len(self.chains) and len(found) < _MAX_CHAIN:
            found.append(index)
            index = self.chains[index]
        return None if index else found


class _Table(NamedTuple):
    """A symbol table whose rows are unpacked only when they are asked for."""

    layout: Struct
    rows: bytes
    versions: Sequence[int]
    strings: bytes

    def defines(self, index: int, name: bytes) -> bool:
        """Return whether this row offers the name to other files."""
        offset, info, section = self.layout.unpack_from(self.rows, index * self.layout.size)
        is_offered = section != elf.SHN_UNDEF and info >> 4 != elf.STB_LOCAL
        return is_offered and self.strings.startswith((name + b"\0", name + MARK), offset)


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
        """The symbols that it leaves undefined."""
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if not (count := symbol_count(image, tags)):
                return ()
            strings, versions = image.offset_of(tags[elf.DT_STRTAB]), _versions(image, tags, count)
            table = _undefined_rows(image, image.offset_of(tags[elf.DT_SYMTAB]), count)
            return tuple(
                Import(
                    name=plain_symbol(raw(image.text_at(strings + name))),
                    weak=info >> 4 == elf.STB_WEAK,
                    version=self._versions.get(versions[index] & ~elf.VERSYM_HIDDEN),
                    library=self._libraries.get(versions[index] & ~elf.VERSYM_HIDDEN),
                )
                for index, name, info in table
                if name
            )

    @cached_property
    def exports(self) -> Exports:
        """The symbols that it defines."""
        by_number: dict[int, list[bytes]] = {}
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if (count := symbol_count(image, tags)) and not _finds_nothing(image, tags):
                strings = image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
                table = image.rows(
                    _SYMBOL[image.target.bits], image.offset_of(tags[elf.DT_SYMTAB]), count
                )
                end_of, spend = strings.index, image.spend
                for (name, info, section), number in zip(
                    table, _versions(image, tags, count), strict=True
                ):
                    if section != elf.SHN_UNDEF and info >> 4 != elf.STB_LOCAL:
                        end = end_of(0, name)
                        if end - name > _SHORT_NAME:
                            spend(end - name)
                        by_number.setdefault(number, []).append(strings[name:end])
                if MARK in strings:
                    by_number = {n: list(map(plain_symbol, each)) for n, each in by_number.items()}
        plain: list[bytes] = []
        visible: list[bytes] = []
        parts: dict[str, list[frozenset[bytes]]] = {}
        for number, names in by_number.items():
            index = number & ~elf.VERSYM_HIDDEN
            if (version := self.defined_versions.get(index)) is None:
                plain += names
                continue
            # The linker adds a symbol named after each version; it is no part of the interface.
            found = frozenset(names) - {raw(version)}
            parts.setdefault(version, []).append(found)
            # glibc lets a reference without a version reach a hidden symbol of the first one.
            if number == index or index == 2:
                visible += found
        versioned = {version: first.union(*rest) for version, (first, *rest) in parts.items()}
        unversioned = frozenset(plain)
        names_found = unversioned.union(visible) if visible else unversioned
        return Exports(names=names_found, versioned=versioned, unversioned=unversioned)

    @cached_property
    def unique(self) -> frozenset[bytes]:
        """The STB_GNU_UNIQUE symbols, which the loader joins across all files of a process."""
        with open_image(self.path, self.label) as image:
            return frozenset(name for _, name in unique_symbols(image) if MARK not in name)

    @cached_property
    def tags(self) -> Mapping[bytes, bytes]:
        """The tag of each private symbol that it defines or uses."""
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if elf.DT_STRSZ not in tags:
                return {}
            if not _has_marks(image, image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ]):
                return {}
            return {plain_symbol(n): tag_of(n) for n in symbol_names(image) if MARK in n}

    @property
    def uses_dlopen(self) -> bool:
        """Whether it may open libraries at run time."""
        return any(symbol.name.startswith(_OPENERS) for symbol in self.imports)

    def renaming(self, names: Mapping[str, str], versions: Mapping[str, str]) -> Symbols:
        """Return the same symbols, once these NEEDED entries and versions are replaced."""
        libraries = {index: names.get(name, name) for index, name in self._libraries.items()}
        if libraries == self._libraries and not versions:
            return self
        defined, needed = (
            {index: versions.get(name, name) for index, name in table.items()}
            for table in (self.defined_versions, self._versions)
        )
        return Symbols(self.path, self.label, defined, needed, libraries)

    def may_export(self, name: bytes) -> bool:
        """Ask the Bloom filter, which spares reading a large table. It never denies an export."""
        if self._bloom is None:
            return True
        words, shift, bits = self._bloom
        code = gnu_hash(name)
        mask = 1 << code % bits | 1 << (code >> shift) % bits
        return words[code // bits % len(words)] & mask == mask

    def offer(self, symbol: Import) -> bool:
        """Return whether the loader would find the symbol here."""
        if not self.may_export(name := symbol.name):
            return False
        if (candidates := self._candidates(name)) is None:
            return self.exports.offer(name, symbol.version)
        return any(
            self._table.defines(index, name) and self._fits(self._table.versions[index], symbol)
            for index in candidates
        )

    def _candidates(self, name: bytes) -> Iterable[int] | None:
        """The rows that may define a name, or None if every row must be read."""
        if self._hash_table:
            return self._hash_table.candidates(name)
        # A private name does not have the SysV hash of the plain one.
        return self._sysv_table.candidates(name) if self._sysv_table and not self.tags else None

    @cached_property
    def _sysv_table(self) -> SysvTable | None:
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            if elf.DT_HASH not in tags or sysv_word(image) != "I":
                return None
            start = image.offset_of(tags[elf.DT_HASH])
            bucket_count, chain_count = image.unpack("II", start)
            if not bucket_count or chain_count != symbol_count(image, tags):
                return None
            words = image.words("I", start + 8, 4 * (bucket_count + chain_count))
            return SysvTable(words[:bucket_count], words[bucket_count:])

    def _fits(self, number: int, symbol: Import) -> bool:
        """Whether a definition with this version index serves it, by the rules of `exports`."""
        index = number & ~elf.VERSYM_HIDDEN
        if (version := self.defined_versions.get(index)) is None:
            return True
        if symbol.name == raw(version):
            return False
        return symbol.version == version if symbol.version else index in (number, 2)

    @cached_property
    def _table(self) -> _Table:
        with open_image(self.path, self.label) as image:
            tags = dict(image.dynamic())
            count = symbol_count(image, tags)
            layout = Struct(image.target.order + _SYMBOL[image.target.bits])
            return _Table(
                layout=layout,
                rows=image.read(image.offset_of(tags[elf.DT_SYMTAB]), count * layout.size),
                versions=_versions(image, tags, count),
                strings=image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ]),
            )

    def is_hashed(self, name: bytes) -> bool:
        """Return whether the Bloom filter and the hash table lead to a symbol of this name."""
        return self.may_export(name) and (self._hash_table is None or self._hash_table.finds(name))

    @cached_property
    def _hash_table(self) -> HashTable | None:
        with open_image(self.path, self.label) as image:
            return hash_table(image)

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


def _has_marks(image: Image, strings: int, size: int) -> bool:
    """Most pieces of a string table have no dot at all, which is very quick to see."""
    for start in range(0, size, _READ_AT_ONCE):
        piece = image.read(strings + start, min(_READ_AT_ONCE + len(MARK), size - start))
        if (dot := piece.find(MARK[:1])) >= 0 and piece.find(MARK, dot) >= 0:
            return True
    return False


def _undefined_rows(image: Image, table: int, count: int) -> Iterator[tuple[int, int, int]]:
    """The index, name offset and info of each undefined symbol. Nearly all others are defined."""
    layout = Struct(image.target.order + _SYMBOL[image.target.bits])
    rows = image.read(table, count * layout.size)
    sections = array("H", rows)[_SECTION_COLUMN[image.target.bits] :: layout.size // 2]
    for index in places_of_word(sections, elf.SHN_UNDEF):
        name, info, _ = layout.unpack_from(rows, index * layout.size)
        yield index, name, info


def definitions(image: Image) -> Iterator[Definition]:
    """Yield the symbols that a 64-bit file defines for others."""
    tags = dict(image.dynamic())
    if not (count := symbol_count(image, tags)):
        return
    strings = image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
    table = image.rows("IBBHQQ", image.offset_of(tags[elf.DT_SYMTAB]), count)
    for row, index in zip(table, _versions(image, tags, count), strict=True):
        name, info, other, section, value, size = row
        if section != elf.SHN_UNDEF and info >> 4 != elf.STB_LOCAL:
            end = strings.index(0, name)
            image.spend(end - name)
            yield Definition(
                name=strings[name:end],
                info=info,
                other=other,
                section=section,
                value=value,
                size=size,
                version_index=index,
            )


def symbol_names(image: Image) -> list[bytes]:
    """Return the name in each row of the symbol table, as the loader reads it."""
    tags = dict(image.dynamic())
    if not (count := symbol_count(image, tags)):
        return []
    strings = image.read(image.offset_of(tags[elf.DT_STRTAB]), tags[elf.DT_STRSZ])
    names = []
    for start, _, _ in image.rows(
        _SYMBOL[image.target.bits], image.offset_of(tags[elf.DT_SYMTAB]), count
    ):
        names.append(strings[start : strings.index(0, start)])
        image.spend(len(names[-1]))
    return names


def unique_symbols(image: Image) -> Iterator[tuple[int, bytes]]:
    """Yield the index and name of each STB_GNU_UNIQUE symbol of a 64-bit file."""
    tags = dict(image.dynamic())
    if image.target.bits != 64 or not (count := symbol_count(image, tags)):
        return
    table, strings = (image.offset_of(tags[tag]) for tag in (elf.DT_SYMTAB, elf.DT_STRTAB))
    for index, info in enumerate(image.read(table, 24 * count)[4::24]):
        if info >> 4 == elf.STB_GNU_UNIQUE:
            yield index, raw(image.text_at(strings + image.unpack("I", table + 24 * index)[0]))


def hash_table(image: Image) -> HashTable | None:
    """Return None for a file that has only the older DT_HASH."""
    tags = dict(image.dynamic())
    if elf.DT_GNU_HASH not in tags:
        return None
    start = image.offset_of(tags[elf.DT_GNU_HASH])
    bucket_count, first, bloom_words, _ = image.unpack("IIII", start)
    start += 16 + bloom_words * image.target.bits // 8
    buckets = image.words("I", start, 4 * bucket_count)
    hashed = max(symbol_count(image, tags) - first, 0) if any(buckets) else 0
    chains = image.words("I", start + 4 * bucket_count, 4 * hashed)
    _require_short_chains(chains)
    return HashTable(buckets, first, chains)


def _require_short_chains(chains: array[int]) -> None:
    """The lowest bit of an entry marks the end of its chain."""
    lowest = 0 if sys.byteorder == "little" else 3
    if bytes(_MAX_CHAIN) in chains.tobytes()[lowest::4].translate(_LOWEST_BIT):
        raise ValueError(f"a chain of its hash table is over the limit of {_MAX_CHAIN:,} symbols")


def sysv_word(image: Image) -> str:
    """Return the `struct` code of an entry of DT_HASH."""
    return "Q" if image.target.arch in ("s390x", "sw_64") else "I"


@lru_cache(maxsize=1 << 16)
def sysv_hash(name: bytes) -> int:
    """Return the hash that version records carry."""
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


@lru_cache(maxsize=1 << 16)
def gnu_hash(name: bytes) -> int:
    """Return the hash by which DT_GNU_HASH finds a name."""
    return gnu_hash_of(name)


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


def _versions(image: Image, tags: Mapping[int, int], count: int) -> Sequence[int]:
    if elf.DT_VERSYM not in tags:
        return (1,) * count
    return image.words("H", image.offset_of(tags[elf.DT_VERSYM]), 2 * count)


def symbol_count(image: Image, tags: Mapping[int, int]) -> int:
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
