"""The part of the proof that finds a definition for each symbol."""

from __future__ import annotations

import json
import re
from bisect import bisect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from os.path import commonprefix
from posixpath import basename

from xpusdk.assembler.policy import is_loader, is_system
from xpusdk.elf.binary import Binary, library_stem
from xpusdk.elf.symbols import demangled
from xpusdk.elf.loader import Load
from xpusdk.elf.symbols import Import
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged, from_raw, raw

_IN_EVERY_PYTHON = re.compile(rb"_?Py[A-Z_]\w*|dl(m?open|v?sym|close|error|addr1?|info)")
# A reference into one of these always has a version, so they can't explain a bare one.
_FULLY_VERSIONED = {
    f"lib{name}.so"
    for name in (
        *("c", "m", "mvec", "dl", "rt", "pthread", "util", "nsl", "anl", "resolv"),
        *("stdc++", "gcc_s", "atomic"),
    )
}
_ZLIB = re.compile(rb"(adler32|crc32|(un)?compress|deflate|inflate|gz|z(lib|Error)|get_crc).*")
# A shorter likeness says nothing about where a symbol belongs.
_TELLING_PREFIX = 4
_SHOWN_IN_A_WARNING = 3


class SymbolProof:
    def __init__(
        self,
        files: Mapping[str, Binary],
        loads: Mapping[str, Load],
        vendored: Collection[str],
        users: Sequence[str],
        sdk: ResolvedSdk,
    ) -> None:
        self._files = files
        self._loads = loads
        self._vendored = [path for path in files if path in vendored]
        self._users = users
        self._sdk = sdk

    def findings(self) -> Iterator[XpusdkError | Note]:
        yield from self._for_dlsym()
        for path in self._users:
            yield from self._for_own(path)
        for path in self._vendored:
            yield from self._for_vendors(path)

    def _for_dlsym(self) -> Iterator[XpusdkError]:
        by_name = {basename(path): path for path in self._vendored}
        for name, symbols in self._sdk.plan.usage.dlopen:
            for symbol in symbols if name in by_name else ():
                wanted = Import(raw(symbol), False, None, None)
                if not self._definer(wanted, self._loads[by_name[name]].scope):
                    archive = self._sdk.archive_of(self._sdk.libraries[name])
                    yield XpusdkError(
                        f"{by_name[name]} lacks {demangled(wanted.name)}, declared for dlsym",
                        expected=f"in {archive.label}",
                        hint=f"if it is optional, take {json.dumps(symbol)} out of `dlopen`",
                    )

    def _for_own(self, path: str) -> Iterator[XpusdkError | Note]:
        for library, version in self._files[path].needed_versions:
            target = self._loads[path].found.get(library, "")
            offered = self._files[target].defined_versions if target in self._vendored else ()
            if offered and version not in offered:
                yield XpusdkError(
                    f"{path} needs the version {version} of {library}",
                    found=", ".join(offered),
                    hint="build it again with this SDK",
                )
        from_system, from_sibling = [], []
        for symbol in self._unresolved(path):
            if definer := self._definer(symbol, self._vendored):
                yield XpusdkError(
                    f"{path} uses {demangled(symbol.name)} from {definer}, but does not link it",
                    hint=f"link it with that library, or pass --link {path}",
                )
            elif self._definer(symbol, (other for other in self._files if other != path)):
                from_sibling.append(symbol)
            elif self._system_may_supply(symbol, path):
                from_system.append(symbol)
            else:
                yield self._undefined(path, symbol)
        yield from _warning(path, from_sibling, "from a file of the wheel that it does not link")
        yield from _warning(path, from_system, "which only a system library could supply")

    def _for_vendors(self, path: str) -> Iterator[Note]:
        missing = self._unresolved(path)
        if not self._loaders(path):
            # Whoever links the SDK links all of it.
            missing = [item for item in missing if not self._definer(item, self._vendored)]
        yield from _warning(path, missing, "which nothing that is loaded with it defines")

    def _unresolved(self, path: str) -> list[Import]:
        """An under-linked library is fine if all that load it bring the rest."""
        own = self._loads[path]
        missing = [
            symbol
            for symbol in self._files[path].symbols.imports
            if not symbol.weak
            and (symbol.library is None or basename(symbol.library) in own.found)
            and not _IN_EVERY_PYTHON.fullmatch(symbol.name)
            and not self._definer(symbol, own.scope[1:])
            and not self._is_hosts(symbol)
        ]
        scopes = [self._loads[loader].scope for loader in self._loaders(path)]
        return [
            symbol
            for symbol in missing
            if not scopes or not all(self._definer(symbol, scope) for scope in scopes)
        ]

    def _loaders(self, path: str) -> list[str]:
        return [top for top in self._tops if top != path and path in self._loads[top].scope]

    @cached_property
    def _tops(self) -> list[str]:
        loaded = {path for user in self._users for path in self._loads[user].scope[1:]}
        return [user for user in self._users if user not in loaded]

    def _definer(self, symbol: Import, paths: Iterable[str]) -> str | None:
        for path in paths:
            if self._files[path].symbols.exports.offer(symbol.name, symbol.version):
                return path
        return None

    def _is_hosts(self, symbol: Import) -> bool:
        name = from_raw(symbol.name)
        return any(fnmatchcase(name, pattern) for pattern in self._sdk.plan.usage.host_symbols)

    def _system_may_supply(self, symbol: Import, path: str) -> bool:
        if symbol.name.startswith(b"_Z") or symbol.version:
            return False
        stems = {
            library_stem(name)
            for _, name in self._loads[path].outside
            if is_system(name, self._sdk.plan.arch) and not is_loader(name)
        } - _FULLY_VERSIONED
        return bool(stems - {"libz.so"} or (stems and _ZLIB.fullmatch(symbol.name)))

    def _undefined(self, path: str, symbol: Import) -> XpusdkError:
        version = f"@{symbol.version}" if symbol.version else ""
        line = f"host-symbols = [{json.dumps(from_raw(symbol.name))}]"
        return XpusdkError(
            f"{path} uses {demangled(symbol.name)}{version}, which nothing in the wheel defines",
            expected=self._likely_home(symbol),
            hint=f"if the host provides it, add to [[uses]]: {line}",
        )

    def _likely_home(self, symbol: Import) -> str | None:
        """The library with the most similar name, such as another instance of the template."""
        best, home = _TELLING_PREFIX - 1 + (3 if symbol.name.startswith(b"_Z") else 0), None
        for place, names in self._sorted_exports.items():
            position = bisect(names, symbol.name)
            for name in names[max(position - 1, 0) : position + 1]:
                if (length := len(commonprefix([name, symbol.name]))) > best:  # noqa: RUF071
                    best, home = length, place
        return home

    @cached_property
    def _sorted_exports(self) -> dict[str, list[bytes]]:
        declared = self._sdk.plan.usage.libraries
        libraries = sorted(self._sdk.libraries.items(), key=lambda item: item[0] not in declared)
        distinct = {library.path: (name, library) for name, library in reversed(libraries)}
        return {
            f"in {name} of {self._sdk.archive_of(library).label}": sorted(
                library.binary.symbols.exports.names
            )
            for name, library in sorted(distinct.values(), key=lambda item: item[0] not in declared)
        }


def _warning(path: str, symbols: Sequence[Import], explanation: str) -> Iterator[Note]:
    if symbols:
        shown = abridged(symbols, _SHOWN_IN_A_WARNING, lambda symbol: demangled(symbol.name))
        yield Note(f"{path} uses {shown}, {explanation}", "warning")
