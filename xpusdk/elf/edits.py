"""The changes to a binary that patchelf cannot make. Each overwrites a few bytes in place."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image
from xpusdk.elf.private_symbols import plain_symbol
from xpusdk.elf.symbols import symbol_names, sysv_hash, sysv_word
from xpusdk.text import raw

_WORD = 8


def room_for(names: Mapping[bytes, bytes]) -> str:
    """Return a made-up library name that is as long as all the new symbol names."""
    return "#" * (1 + sum(len(name) + 1 for name in names.values()))


def rename_symbols(image: Image, names: Mapping[bytes, bytes], *, is_symbolic: bool) -> None:
    """Give symbols new names of the same GNU hash, by their plain names.

    patchelf has added `room_for` them as a NEEDED entry, which now goes or becomes DT_SYMBOLIC.
    """
    entries, room = image.dynamic(), room_for(names)
    tags = dict(entries)
    strings, table = (image.offset_of(tags[tag]) for tag in (elf.DT_STRTAB, elf.DT_SYMTAB))
    start = _needed_entry(image, room)
    old, offsets, position = symbol_names(image), {}, start
    for plain, name in names.items():
        image.write(f"{len(name) + 1}s", strings + position, name)
        offsets[plain] = position
        position += len(name) + 1
    for index, name in enumerate(map(plain_symbol, old)):
        if name in offsets:
            image.write("I", table + 24 * index, offsets[name])
    if elf.DT_HASH in tags:
        _rebuild_sysv_hash(image, image.offset_of(tags[elf.DT_HASH]))
    entries.remove((elf.DT_NEEDED, start))
    _write_dynamic(image, [*entries, (elf.DT_SYMBOLIC if is_symbolic else elf.DT_NULL, 0)])


def _rebuild_sysv_hash(image: Image, start: int) -> None:
    word = sysv_word(image)
    bucket_count, chain_count = image.unpack(f"2{word}", start)
    buckets, chains = [0] * bucket_count, [0] * chain_count
    for index, name in enumerate(symbol_names(image)):
        if name and buckets:
            bucket = sysv_hash(name) % bucket_count
            chains[index], buckets[bucket] = buckets[bucket], index
    words = [bucket_count, chain_count, *buckets, *chains]
    image.write(f"{len(words)}{word}", start, *words)


def shorten_to_rpath(image: Image, search_path: str) -> None:
    """Make the search path an RPATH. The old one must end with the new text."""
    entries = image.dynamic()
    strings = image.offset_of(dict(entries)[elf.DT_STRTAB])
    old = dict(entries).get(elf.DT_RUNPATH) or dict(entries)[elf.DT_RPATH]
    start = old + len(raw(image.text_at(strings + old))) - len(raw(search_path))
    for index, (tag, _) in enumerate(entries):
        if tag in (elf.DT_RPATH, elf.DT_RUNPATH):
            entries[index] = elf.DT_RPATH, start
    _write_dynamic(image, entries)


def room_for_relocations(image: Image) -> str:
    """Return a made-up library name in which both relocation tables fit, once they are aligned."""
    tags = dict(image.dynamic())
    return "%" * (_WORD + tags[elf.DT_RELASZ] + tags[elf.DT_PLTRELSZ])


def join_relocations(image: Image) -> None:
    """Copy both relocation tables to one place, and point the dynamic table there.

    patchelf has added `room_for_relocations` as a NEEDED entry, which now goes.
    """
    entries, room = image.dynamic(), room_for_relocations(image)
    tags = dict(entries)
    name = _needed_entry(image, room)
    eager, lazy = (
        image.read(image.offset_of(tags[start]), tags[size])
        for start, size in ((elf.DT_RELA, elf.DT_RELASZ), (elf.DT_JMPREL, elf.DT_PLTRELSZ))
    )
    address = tags[elf.DT_STRTAB] + name
    address += -address % _WORD
    image.write(f"{len(eager + lazy)}s", image.offset_of(address), eager + lazy)
    moved = {elf.DT_RELA: address, elf.DT_JMPREL: address + len(eager)}
    entries.remove((elf.DT_NEEDED, name))
    _write_dynamic(image, [*((tag, moved.get(tag, n)) for tag, n in entries), (elf.DT_NULL, 0)])


def _needed_entry(image: Image, name: str) -> int:
    """The place of a needed name in the string table."""
    entries = image.dynamic()
    strings = image.offset_of(dict(entries)[elf.DT_STRTAB])
    needed = (value for tag, value in entries if tag == elf.DT_NEEDED)
    return next(value for value in needed if image.text_at(strings + value) == name)


def rename_filters(image: Image, names: Mapping[str, str]) -> None:
    """Point filters at new names. patchelf has added those as NEEDED entries, which now go."""
    entries = image.dynamic()
    strings = image.offset_of(dict(entries)[elf.DT_STRTAB])
    added: dict[str, int] = {}
    kept = []
    for tag, value in entries:
        is_name = tag in (elf.DT_NEEDED, elf.DT_FILTER, elf.DT_AUXILIARY)
        name = image.text_at(strings + value) if is_name else ""
        if tag != elf.DT_NEEDED:
            kept.append((tag, added[names[name]] if name in names else value))
        elif name in names.values() and name not in added:
            added[name] = value
        else:
            kept.append((tag, value))
    _write_dynamic(image, [*kept, *[(elf.DT_NULL, 0)] * len(added)])


def move_needs_last(image: Image, names: Sequence[str]) -> None:
    """Put these NEEDED entries, which patchelf has put first, after the others."""
    entries = image.dynamic()
    strings = image.offset_of(dict(entries)[elf.DT_STRTAB])

    def rank(entry: tuple[int, int]) -> tuple[bool, bool]:
        is_needed = entry[0] == elf.DT_NEEDED
        return not is_needed, is_needed and image.text_at(strings + entry[1]) in names

    _write_dynamic(image, sorted(entries, key=rank))


def _write_dynamic(image: Image, entries: Sequence[tuple[int, int]]) -> None:
    layout = elf.DYNAMIC[image.target.bits]
    (segment,) = image.segments_of(elf.PT_DYNAMIC)
    for index, entry in enumerate(entries):
        image.write(layout, segment.offset + index * image.target.bits // 4, *entry)
