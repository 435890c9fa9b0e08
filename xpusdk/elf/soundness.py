"""Validate the records of a 64-bit binary that glibc's loader trusts without looking.

Damage in them ends in a crash or a failed assertion. Damage to code or data cannot be seen.
"""

from __future__ import annotations

import sys
from array import array
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, compress, pairwise
from typing import NamedTuple

from xpusdk.elf import format as elf
from xpusdk.elf.binary import Binary
from xpusdk.elf.image import Image, open_image, places_of_word
from xpusdk.elf.stub import LOADER_SECTION
from xpusdk.elf.symbols import symbol_count, sysv_hash
from xpusdk.text import raw

_MAX_SPAN = 1 << 40
# What a lookup accepts: global, weak and unique; untyped, data, code, common, TLS and IFUNC.
_BINDINGS, _SYMBOL_TYPES = (1, 2, 10), (0, 1, 2, 5, 6, 10)
# Hashing names is slow in Python, so a large library is sampled.
_LOOKED_UP_AT_MOST = 2000


class _Relocations(NamedTuple):
    """The relocation types of one machine."""

    known: frozenset[int]
    relative: int
    # It gives a variable a fixed place in the thread's static TLS block.
    static_tls: int
    # These are all that the loader accepts in DT_JMPREL.
    lazy: frozenset[int]


class _Table(NamedTuple):
    """A table of relocations, by column. Real libraries have 300,000 rows."""

    targets: array[int]
    kinds: array[int]
    symbols: array[int]
    addends: array[int]


_TYPES = {
    "x86_64": _Relocations(
        frozenset({0, 1, 2, 5, 6, 7, 8, 10, 16, 17, 18, 32, 33, 36, 37, 38}),
        8,
        18,
        frozenset({0, 7, 36, 37}),
    ),
    "aarch64": _Relocations(
        frozenset({0, 257, 258, *range(1024, 1033)}), 1027, 1030, frozenset({0, 1026, 1031, 1032})
    ),
}
_ARRAYS = ((elf.DT_INIT_ARRAY, elf.DT_INIT_ARRAYSZ), (elf.DT_FINI_ARRAY, elf.DT_FINI_ARRAYSZ))


def require_sound(binary: Binary) -> None:
    """Raise DamagedElfError unless the loader can map, relocate and start the file."""
    if binary.target.bits != 64 or (binary.is_program and not binary.interpreter):
        return
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        file = _File(image, binary)
        file.check_header()
        file.check_segments()
        file.check_dynamic_table()
        file.check_versions()
        file.check_symbols()
        file.check_relocations()


def static_tls_size(binary: Binary) -> int:
    """Return how many bytes of the static TLS block the file takes for its own variables."""
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        size = sum(segment.memory_size for segment in image.segments_of(elf.PT_TLS))
        if not size or not (types := _TYPES.get(binary.target.arch)):
            return 0
        file = _File(image, binary)
        indexes = (
            file.eager.symbols[n] for n in places_of_word(file.eager.kinds, types.static_tls)
        )
        return size if any(not index or file.symbol(index)[2] for index in indexes) else 0


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise ValueError(reason)


class _File:
    """One file's tables. Each check raises ValueError with its reason."""

    def __init__(self, image: Image, binary: Binary) -> None:
        self._image = image
        self._binary = binary
        self._tags = dict(image.dynamic())
        self._loads = image.segments_of(elf.PT_LOAD)
        self._count = symbol_count(image, self._tags)
        # These come first, and the loader reads nothing of them but the target and the addend.
        self._relative_count = self._tags.get(elf.DT_RELACOUNT, 0)

    @cached_property
    def eager(self) -> _Table:
        """The relocations that are always applied at load time."""
        return self._relocations(elf.DT_RELA, elf.DT_RELASZ)

    @cached_property
    def lazy(self) -> _Table:
        """The relocations of the PLT."""
        return self._relocations(elf.DT_JMPREL, elf.DT_PLTRELSZ)

    def _relocations(self, start: int, size: int) -> _Table:
        words = self._words(start, size)
        _require(len(words) % 3 == 0, "a relocation is cut short")
        # The low half of r_info is the type, and the high half is the symbol.
        halves, low = array("I", words[1::3].tobytes()), int(sys.byteorder == "big")
        return _Table(words[0::3], halves[low::2], halves[1 - low :: 2], words[2::3])

    def _words(self, start: int, size: int) -> array[int]:
        """Return the 64-bit words of the table that two tags describe."""
        _require((start in self._tags) == (size in self._tags), "a table has no place or no size")
        if not (length := self._tags.get(size)):
            return array("Q")
        _require(self._is_mapped(self._tags[start], length), "a table is in no segment")
        return self._image.words("Q", self._image.offset_of(self._tags[start]), length)

    def symbol(self, index: int) -> tuple[int, ...]:
        """Return a symbol's name offset, info and section."""
        return self._image.unpack("IBxH", self._symbol_table + 24 * index)

    @cached_property
    def _symbol_table(self) -> int:
        return self._image.offset_of(self._tags[elf.DT_SYMTAB])

    def check_header(self) -> None:
        """The kernel is less strict with a program than the loader is with a library."""
        identity, header = self._image.read(0, 16), self._image.header
        _require(header.segment_size == 56, "its program headers have the wrong size")
        if not self._binary.is_program:
            is_known_abi = identity[7:9] == b"\0\0" or (identity[7] == 3 and identity[8] < 4)
            _require(is_known_abi and not any(identity[9:]), "it is for another operating system")
            _require(identity[6] == header.version == 1, "its ELF version is unknown")

    def check_segments(self) -> None:
        """The loader reserves one range, from the first segment to the end of the last."""
        _require(self._loads, "it has no loadable segment")
        ends = [load.address + load.memory_size for load in self._loads]
        in_order = all(a.address <= b.address for a, b in pairwise(self._loads))
        _require(in_order and max(ends) == ends[-1] < _MAX_SPAN, "its segments are out of order")
        for each in (*self._loads, *self._image.segments_of(elf.PT_TLS)):
            _require(each.size <= each.memory_size < _MAX_SPAN, "a segment has an impossible size")
            is_aligned = each.align < _MAX_SPAN and not each.align & (each.align - 1)
            _require(is_aligned, "a segment has an impossible alignment")
        for each in self._image.segments_of(elf.PT_GNU_RELRO):
            is_inside = each.address + each.memory_size <= ends[-1] + 0x10000
            is_data = self._is_mapped(each.address, 1, elf.PF_W) or not each.memory_size
            _require(is_inside and is_data, "its RELRO range is in no writable segment")

    def check_dynamic_table(self) -> None:
        """The loader finds the table by its address, and other tools by its offset."""
        image, tags = self._image, self._tags
        _require(tags, "it has no dynamic table")
        for each in image.segments_of(elf.PT_DYNAMIC):
            _require(image.offset_of(each.address) == each.offset, "its dynamic table is misplaced")
            is_writable = self._is_mapped(each.address, 16, each.flags & elf.PF_W)
            _require(is_writable, "its dynamic table is read-only")
        is_stub = (
            LOADER_SECTION in dict(image.named_sections())
            and not self._binary.symbols.exports.names
        )
        _require(not is_stub or self._binary.needed, "it was a stub, and patchelf has ruined it")
        _require(elf.DT_SYMTAB in tags, "it has no symbol table")
        _require(tags.keys().isdisjoint(elf.DT_ANDROID_PACKED), "its relocations are Android's")
        for tag in tags.keys() & {elf.DT_INIT, elf.DT_FINI}:
            _require(self._is_mapped(tags[tag], 1, elf.PF_X), "its start-up code is not executable")

    def check_versions(self) -> None:
        """The loader compares a version's hash first, and asserts that its library is loaded."""
        for need in self._binary.needed_versions:
            is_known = need.library in self._binary.needed or need.library.startswith(
                ("ld", "libc.")
            )
            _require(is_known, f"it asks for a version of {need.library}, which it does not need")
        offset = self._offset_of_tag(elf.DT_VERNEED)
        while offset:
            version, count, _, position, step = self._image.unpack(elf.VERNEED, offset)
            _require(version == 1, "a version record is unknown")
            for number in range(1, count + 1):
                code, _, _, name, following = self._image.unpack(elf.VERNAUX, offset + position)
                self._check_hash(code, name)
                _require(bool(following) == (number < count), "a version record is miscounted")
                position += following
            offset = step and offset + step
        offset = self._offset_of_tag(elf.DT_VERDEF)
        while offset:
            version, flags, _, _, code, names, step = self._image.unpack(elf.VERDEF, offset)
            _require(version == 1, "a version record is unknown")
            if not flags & elf.VER_FLG_BASE:
                self._check_hash(code, self._image.unpack(elf.VERDAUX, offset + names)[0])
            offset = step and offset + step

    def check_symbols(self) -> None:
        """A file looks up even its own exported symbols by name."""
        if start := self._offset_of_tag(elf.DT_GNU_HASH):
            count, first, words, _ = self._image.unpack("IIII", start)
            _require(words and not words & (words - 1), "its Bloom filter has an impossible size")
            buckets = set(self._image.words("I", start + 16 + 8 * words, 4 * count)) - {0}
            is_inside = not buckets or first <= min(buckets) <= max(buckets) < self._count
            _require(is_inside, "its hash table leads to no symbol")
        strings, symbols = self._offset_of_tag(elf.DT_STRTAB), self._binary.symbols
        used = sorted({*self.eager.symbols[self._relative_count :], *self.lazy.symbols} - {0})
        _require(not used or used[-1] < self._count, "a relocation names no symbol")
        for index in used[:_LOOKED_UP_AT_MOST]:
            offset, info, section = self.symbol(index)
            if section and info >> 4 != elf.STB_LOCAL:
                is_found = not start or symbols.is_hashed(
                    raw(self._image.text_at(strings + offset))
                )
                _require(is_found, "its hash table does not lead to its own symbols")
                is_known = info >> 4 in _BINDINGS and info & 0xF in _SYMBOL_TYPES
                _require(is_known, "one of its own symbols is of an unknown kind")

    def check_relocations(self) -> None:
        """Each must be of a known type, and write inside a writable segment."""
        if not (types := _TYPES.get(self._binary.target.arch)):
            return
        tags, eager, lazy = self._tags, self.eager.kinds, self.lazy.kinds
        _require(not eager or tags.get(elf.DT_RELAENT) == 24, "its relocations have the wrong size")
        _require(not lazy or tags.get(elf.DT_PLTREL) == elf.DT_RELA, "its PLT is of the wrong kind")
        _require(not lazy or self._is_mapped(tags.get(elf.DT_PLTGOT, -1), 8), "it has no GOT")
        for table, known in ((self.eager, types.known), (self.lazy, types.lazy)):
            kinds = set(table.kinds)
            _require(kinds <= known, "a relocation is of an unknown type")
            # One of type 0 does nothing.
            self._check_targets(
                [*compress(table.targets, table.kinds)] if 0 in kinds else table.targets
            )
        count = self._relative_count
        is_relative = count <= len(eager) and eager[:count] == array("I", [types.relative]) * count
        _require(is_relative, "its relative relocations are miscounted")
        self._check_constructors(types)

    def _check_targets(self, targets: Sequence[int]) -> None:
        has_text = elf.DT_TEXTREL in self._tags or self._tags.get(elf.DT_FLAGS, 0) & elf.DF_TEXTREL
        if not targets:
            return
        for target in (min(targets), max(targets)):
            is_writable = self._is_mapped(target, 4, 0 if has_text else elf.PF_W)
            _require(is_writable, "a relocation writes to no writable segment")

    def _check_constructors(self, types: _Relocations) -> None:
        """Each slot of the arrays of constructors and destructors must be relocated to code."""
        arrays = [slots for each in _ARRAYS if (slots := self._slots(*each))]
        if self._image.kind == elf.ET_EXEC or elf.DT_RELR in self._tags or elf.DT_REL in self._tags:
            return
        targets, kinds, _, addends = self.eager
        unrelocated = "a constructor is not relocated"
        # A damaged size may span millions of slots, which must not be put into a set.
        _require(all(len(each) <= len(targets) for each in arrays), unrelocated)
        wanted, rows = set(chain(*arrays)), dict[int, int]()
        # Linkers put these first, so the search ends early.
        matching = compress(range(len(targets)), map(wanted.__contains__, targets))
        while len(rows) < len(wanted):
            row = next(matching, -1)
            _require(row >= 0, unrelocated)
            rows[targets[row]] = row
        for kind, addend in ((kinds[row], addends[row]) for row in rows.values()):
            is_code = kind != types.relative or self._is_mapped(addend, 1, elf.PF_X)
            _require(kind and is_code, "a constructor is not executable")

    def _slots(self, start: int, size: int) -> range:
        """Return the address of each word of the array that two tags describe."""
        first = self._tags.get(start, 0)
        return range(first, first + 8 * len(self._words(start, size)), 8)

    def _check_hash(self, code: int, name: int) -> None:
        text = self._image.text_at(self._offset_of_tag(elf.DT_STRTAB) + name)
        _require(code == sysv_hash(raw(text)), f"the version {text} has the wrong hash")

    def _offset_of_tag(self, tag: int) -> int:
        return self._image.offset_of(self._tags[tag]) if tag in self._tags else 0

    def _is_mapped(self, address: int, size: int, flags: int = 0) -> bool:
        return any(
            load.address <= address <= load.address + load.memory_size - size
            and load.flags & flags == flags
            for load in self._loads
        )
