"""How the libraries of two SDKs differ."""

from __future__ import annotations

import re
from collections.abc import Iterator
from posixpath import basename

from xpusdk.elf.binary import Binary, library_stem
from xpusdk.elf.symbols import Exports
from xpusdk.review.findings import Observation, counted
from xpusdk.sdk.resolved import Library, ResolvedSdk
from xpusdk.text import raw

_SYSTEM_VERSION = re.compile(r"(GLIBC|GLIBCXX|CXXABI|GCC)_(\d+(?:\.\d+)*|PRIVATE|ABI_\w+)")


def library_changes(old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Observation]:
    before, after = _by_link_name(old), _by_link_name(new)
    for name in before.keys() - after.keys():
        yield Observation("library-removed", name, f"is gone from {before[name].entry.component}")
    for name in after.keys() - before.keys():
        yield Observation("library-added", name, f"is new in {after[name].entry.component}")
    rebuilt = []
    for name in sorted(before.keys() & after.keys()):
        was, now = before[name], after[name]
        if was.entry.value != now.entry.value:
            rebuilt.append(f"{name}: {was.entry.size:,} -> {now.entry.size:,} bytes")
            yield from _interface_changes(name, was.binary, now.binary)
    if rebuilt:
        yield Observation("libraries-rebuilt", "libraries", f"{len(rebuilt)} changed", (*rebuilt,))


def _by_link_name(sdk: ResolvedSdk) -> dict[str, Library]:
    """Real files are named after their version, so their names don't pair them."""
    found: dict[str, Library] = {}
    for library in sdk.libraries.values():
        own = library.binary.soname or basename(library.path)
        name = library_stem(own)
        found.setdefault(name, sdk.libraries.get(name) or sdk.libraries.get(own) or library)
    return found


def _interface_changes(name: str, old: Binary, new: Binary) -> Iterator[Observation]:
    if old.soname != new.soname:
        yield Observation("soname-changed", name, f"SONAME {old.soname} -> {new.soname}")
    if old.target.arch != new.target.arch:
        yield Observation("machine-changed", name, f"{old.target.arch} -> {new.target.arch}")
    if added := sorted(set(new.needed) - set(old.needed)):
        yield Observation("needed-added", name, f"now needs {', '.join(added)}")
    floors = _floors(old)
    for family, (rank, version) in _floors(new).items():
        if family not in floors or rank > floors[family][0]:
            was = f", up from {floors[family][1]}" if family in floors else ""
            yield Observation("floor-raised", name, f"needs {version}{was}")
    before, after = old.symbols.exports, new.symbols.exports
    if removed := _lost(before, after):
        summary = f"no longer exports {counted(len(removed), 'symbol')}"
        yield Observation("symbols-removed", name, summary, symbols=removed)
    if gained := tuple(sorted(after.names - before.names)):
        summary = f"exports {counted(len(gained), 'new symbol')}"
        yield Observation("symbols-added", name, summary, symbols=gained)


def _lost(old: Exports, new: Exports) -> tuple[bytes, ...]:
    gone = old.names - new.names
    versions_gone = (
        name + b"@" + raw(version)
        for version, names in old.versioned.items()
        for name in names - gone - new.unversioned - new.versioned.get(version, frozenset())
    )
    return tuple(sorted([*gone, *versions_gone]))


def _floors(binary: Binary) -> dict[str, tuple[tuple[int, ...], str]]:
    """The newest version needed of each family. One with no number is a family of its own."""
    floors: dict[str, tuple[tuple[int, ...], str]] = {}
    for _, version in binary.needed_versions:
        if found := _SYSTEM_VERSION.fullmatch(version):
            numbered = found[2][0].isdigit()
            family = found[1] if numbered else version
            floor = tuple(map(int, found[2].split("."))) if numbered else (), version
            floors[family] = max(floor, floors.get(family, floor))
    return floors
