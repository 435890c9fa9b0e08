"""The changes to a binary that patchelf cannot make. Each overwrites a few bytes in place."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from xpusdk.elf import format as elf
from xpusdk.elf.image import Image
from xpusdk.elf.symbols import unique_symbols
from xpusdk.text import from_raw


def separate_unique_symbols(image: Image, *, weaken: bool, deferred: Collection[str]) -> None:
    """Keep C++ statics from being joined with those of other packages.

    The `deferred` ones become references to another file's. With `weaken`, the rest become weak.
    """
    tags = dict(image.dynamic())
    for index, name in list(unique_symbols(image)):
        row = image.offset_of(tags[elf.DT_SYMTAB]) + 24 * index
        kind = image.unpack("B", row + 4)[0] & 0xF
        if from_raw(name) in deferred:
            image.write("BBHQQ", row + 4, elf.STB_GLOBAL << 4 | kind, 0, elf.SHN_UNDEF, 0, 0)
            if elf.DT_VERSYM in tags:
                image.write("H", image.offset_of(tags[elf.DT_VERSYM]) + 2 * index, 1)
        elif weaken:
            image.write("B", row + 4, elf.STB_WEAK << 4 | kind)


def rename_filters(image: Image, names: Mapping[str, str]) -> None:
    """Point filters at new names. patchelf has added those as NEEDED entries, which now go."""
    entries, layout = image.dynamic(), elf.DYNAMIC[image.target.bits]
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
    (segment,) = image.segments_of(elf.PT_DYNAMIC)
    for index, entry in enumerate([*kept, *[(elf.DT_NULL, 0)] * len(added)]):
        image.write(layout, segment.offset + index * image.target.bits // 4, *entry)
