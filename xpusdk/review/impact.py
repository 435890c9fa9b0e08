"""Which of a wheel's own binaries need something that a new SDK no longer has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from xpusdk.elf.binary import Binary
from xpusdk.elf.symbols import Import
from xpusdk.review.findings import Break
from xpusdk.sdk.resolved import ResolvedSdk


def breaks(own: Mapping[str, Binary], old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Break]:
    needed = [name for binary in own.values() for name in binary.needed]
    before, after = _by_name(old), _by_name(new)
    had, has = _loaded(old, needed), _loaded(new, needed)
    for path, binary in own.items():
        libraries = tuple(name for name in binary.needed if name in before and name not in after)
        symbols = sorted(
            symbol.name
            for symbol in binary.symbols.imports
            if not symbol.weak
            and (symbol.library is None or symbol.library in before)
            and _defined(symbol, had)
            and not _defined(symbol, has)
            and not _defined(symbol, own.values())
        )
        if libraries or symbols:
            yield Break(path, libraries, tuple(symbols))


def _by_name(sdk: ResolvedSdk) -> dict[str, Binary]:
    by_file = {name: library.binary for name, library in sdk.libraries.items()}
    return {binary.soname: binary for binary in by_file.values() if binary.soname} | by_file


def _loaded(sdk: ResolvedSdk, needed: Iterable[str]) -> list[Binary]:
    """A symbol that moves to a library which no wheel gets is as good as gone."""
    libraries, found = _by_name(sdk), {}
    pending = [*sdk.plan.usage.libraries, *needed]
    for name in pending:
        if name in libraries and name not in found:
            found[name] = libraries[name]
            pending += libraries[name].needed
    return list(found.values())


def _defined(symbol: Import, binaries: Iterable[Binary]) -> bool:
    return any(binary.symbols.exports.offer(symbol.name, symbol.version) for binary in binaries)
