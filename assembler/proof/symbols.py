"""The part of the proof that finds a definition for each symbol and symbol version."""

from __future__ import annotations

import json
import re
from bisect import bisect
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from os.path import commonprefix
from posixpath import basename

from xpusdk.assembler.proof.loading import Finding, Graph, Missing
from xpusdk.assembler.proof.tag import Floor
from xpusdk.elf.symbols import Import, demangled
from xpusdk.errors import Kind, XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.install_paths import layout_of
from xpusdk.sdk.libraries import Library, library_stem
from xpusdk.sdk.manylinux import GLIBC_PARTS, OLD_ZLIB, glibc_symbols, is_loader
from xpusdk.sdk.python_api import PYTHON_API
from xpusdk.sdk.tree import matches
from xpusdk.text import abridged, from_raw, raw

_CXX_RUNTIME = re.compile(
    rb"_Z(T[A-Z]|GV)?N?K?(S[tsaoidb]|\d+__(gnu|cxx))|_Z(n[wa]|d[la]|TI\w?\w$)|__(cxa|gxx|dynamic_cast|once)|_Unwind_"
)
# What these system libraries can supply. Of any other, nothing is known.
_SUPPLIES = {
    "libstdc++.so": _CXX_RUNTIME,
    "libgcc_s.so": re.compile(rb"_Unwind_|__\w+[sdtx][ifc]\d?$"),
    "libatomic.so": re.compile(rb"_*atomic_"),
    "libz.so": re.compile(rb"adler32|crc32|(un)?compress|deflate|inflate|gz|z(lib|Error)|get_crc"),
}
_NAMESPACE = re.compile(rb"_ZNK?(\d{1,9})")
# A shorter likeness says nothing about where a symbol belongs.
_SHORTEST_LIKENESS = 4
_SHOWN_IN_A_WARNING = 3


class SymbolProof:
    """Binds every file under every root that loads it, as RTLD_NOW does."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._sdk = graph.sdk
        self._binaries = graph.loader.binaries
        self._bound: dict[str, dict[str | None, list[Import]]] = {}
        self._problems: dict[tuple[str, Hashable], XpusdkError] = {}
        self._warnings: dict[tuple[str, str], dict[Import, None]] = {}
        self.missing: dict[Missing, None] = {}
        self.floors: list[Floor] = []
        for root in graph.roots:
            for path in graph.loads[root].scope:
                self._bind_versions(root, path)
                if path in graph.provided:
                    self._bind_provided(root, path)
                    continue
                for symbol in self._unresolved(root, path):
                    self._judge(root, path, symbol)
                    if path not in graph.from_sdk or (path, symbol) in self._problems:
                        self.missing[Missing(path, symbol=symbol)] = None
        self._bind_dlsym_names()

    def findings(self) -> Iterator[Finding]:
        """Yield the problems, and then the warnings."""
        for subject, problem in self._problems.items():
            problem.kind, problem.subject = Kind.MISSING_SYMBOL, subject
            yield problem
        for (path, explanation), symbols in self._warnings.items():
            if left := [symbol for symbol in symbols if (path, symbol) not in self._problems]:
                shown = abridged(left, _SHOWN_IN_A_WARNING, lambda each: demangled(each.name))
                yield Note(f"{path} uses {shown}, {explanation}", "warning")

    def _bind_dlsym_names(self) -> None:
        for name, symbols in self._sdk.usage.dlopen:
            path = f"{layout_of(self._sdk.plan).library_dir}/{name}"
            if path not in self._graph.loads or name not in self._sdk.libraries:
                continue
            for symbol in (Import(raw(each)) for each in symbols):
                if not self._definer(symbol, self._graph.loads[path].scope):
                    self.missing[Missing(path, symbol=symbol)] = None
                    self._problems[path, symbol] = XpusdkError(
                        f"{path} lacks {demangled(symbol.name)}, declared for dlsym",
                        expected=f"in {self._sdk.archive_of(self._sdk.libraries[name]).label}",
                        hint=f"if it is optional, take {_quoted(symbol)} out of `dlopen`",
                    )

    def _bind_provided(self, root: str, path: str) -> None:
        """A provider fits itself. It may not fit the other wheel whose libraries it needs."""
        graph, found = self._graph, self._graph.loads[root].found
        needed = (found[name] for name in self._binaries[path].needed if name in found)
        if all(graph.is_same_provider(path, each) for each in needed):
            return
        for symbol in self._unresolved(root, path):
            # The provider's own code may load more before it is used.
            if self._definer(symbol, graph.provided) or self._supplier(root, symbol):
                continue
            if graph.binds_at_once(root) and not any(
                map(graph.is_fatal, graph.loads[root].outside)
            ):
                self._problems[path, symbol] = XpusdkError(
                    f"{path} uses {_spelled(symbol)}, which no library that it needs defines",
                    hint="pin components that were released together; or if the host provides "
                    f"it, add to [[uses]]: host-symbols = [{_quoted(symbol)}]",
                )

    def _bind_versions(self, root: str, path: str) -> None:
        for need in self._binaries[path].needed_versions:
            target = self._binaries.get(self._graph.loads[root].found.get(need.library, ""))
            if target is None or need.weak or need.version in target.defined_versions:
                continue
            # A library with no versions passes, unless it has no table for them at all.
            if target.defined_versions or not target.has_version_table:
                self.missing[Missing(path, library=f"{need.library} ({need.version})")] = None
                self._problems[path, need] = XpusdkError(
                    f"{path} needs the version {need.version} of {need.library}",
                    found=", ".join(target.defined_versions) or "no versions",
                    hint="pin components that were released together"
                    if path in self._graph.from_sdk
                    else "build it again with this SDK",
                )

    def _unresolved(self, root: str, path: str) -> Iterator[Import]:
        """What the first root found is searched again only if this one doesn't load its definer."""
        load = self._graph.loads[root]
        if path not in self._bound:
            self._bound[path] = self._bind(root, path)
        for definer, symbols in self._bound[path].items():
            if definer not in load.scope:
                # One with a version of an outside library is that library's to supply.
                ours = (
                    each for each in symbols if each.library is None or each.library in load.found
                )
                yield from (each for each in ours if not self._definer(each, load.scope))

    def _bind(self, root: str, path: str) -> dict[str | None, list[Import]]:
        """A file's strong imports, by the file that defines them under this root, if any."""
        load = self._graph.loads[root]
        scope = [other for other in load.scope if other != path]
        by_definer: dict[str | None, list[Import]] = {}
        for symbol in self._binaries[path].symbols.imports:
            named = load.found.get(symbol.library or "")
            if symbol.weak or (symbol.library and not named) or PYTHON_API.fullmatch(symbol.name):
                continue
            if definer := self._definer(symbol, scope):
                self._note_detour(path, symbol, named, definer, scope)
            elif self._is_the_hosts(path, symbol):
                continue
            by_definer.setdefault(definer, []).append(symbol)
        return by_definer

    def _is_the_hosts(self, path: str, symbol: Import) -> bool:
        release = None if symbol.version else glibc_symbols().get(symbol.name)
        if release and path not in self._graph.provided:
            self.floors.append(Floor(release, f"{path} uses {demangled(symbol.name)} of glibc"))
        return bool(release) or matches(from_raw(symbol.name), self._sdk.plan.usage.host_symbols)

    def _note_detour(
        self, path: str, symbol: Import, named: str | None, definer: str, scope: list[str]
    ) -> None:
        """Old glibc stops at the library that a version is asked of, if that lacks the symbol."""
        if path in self._graph.provided:
            return
        if named not in scope or basename(definer) in self._binaries[str(named)].filters:
            # A filtee is searched before its filter.
            return
        if scope.index(str(named)) < scope.index(definer):
            reason = f"{path} needs {_spelled(symbol)} of {symbol.library}, and {definer} has it"
            self.floors.append(Floor((2, 30), f"{reason}, which glibc before 2.30 refuses"))

    def _judge(self, root: str, path: str, symbol: Import) -> None:
        """Decide what it means that nothing which `root` loads defines a symbol."""
        graph = self._graph
        if (path, symbol) in self._problems or root in self._without_sdk_library:
            # The absent library is the cause, and is reported.
            return
        if definer := self._definer(symbol, self._sdk_files):
            self._judge_unlinked(root, path, symbol, definer)
        elif self._is_in_pinned_host_library(root, symbol):
            return
        elif excuse := self._excuse(root, path, symbol):
            if root in graph.from_sdk or root in graph.users:
                self._warn(path, symbol, excuse)
        elif excuse is None:
            self._problems[path, symbol] = self._undefined(path, symbol)

    def _judge_unlinked(self, root: str, path: str, symbol: Import, definer: str) -> None:
        is_own_root = root not in self._graph.from_sdk
        if self._graph.binds_at_once(root) and (is_own_root or self._graph.native[root].is_program):
            self._problems[path, symbol] = _not_linked(root, path, symbol, definer)
        elif is_own_root:
            self._warn(path, symbol, "from an SDK library that it does not link")

    def _excuse(self, root: str, path: str, symbol: Import) -> str | None:
        """Why the file may load all the same. It is empty if that is expected, and None if not."""
        graph = self._graph
        others = (other for other in graph.native if other != path)
        if not graph.native[root].is_program and self._definer(symbol, others):
            return "from a file of the wheel that it does not link"
        if supplier := self._supplier(root, symbol):
            is_expected = path in graph.from_sdk and self._sdk.is_host_library(supplier)
            is_expected |= supplier == "libz.so.1" and bool(OLD_ZLIB.fullmatch(symbol.name))
            return "" if is_expected else "which only a system library could supply"
        return None if graph.binds_at_once(root) else "which nothing that is loaded with it defines"

    def _is_in_pinned_host_library(self, root: str, symbol: Import) -> bool:
        """The SDK's copy of a library under `host-libraries` shows what the host's will have."""
        names = filter(self._sdk.is_host_library, (n.name for n in self._graph.loads[root].outside))
        copies = (self._graph.resolver.resolve(None, name).library for name in names)
        return any(each.binary.symbols.offer(symbol) for each in copies if each)

    def _warn(self, path: str, symbol: Import, explanation: str) -> None:
        self._warnings.setdefault((path, explanation), {})[symbol] = None

    @cached_property
    def _without_sdk_library(self) -> set[str]:
        """The roots that do not find one of the SDK's libraries."""
        graph = self._graph
        absent = {each for each in graph.outside if graph.is_the_sdks(each.name)}
        absent = set(filter(graph.is_fatal, absent))
        return {root for root in graph.roots if absent.intersection(graph.loads[root].outside)}

    @cached_property
    def _sdk_files(self) -> list[str]:
        return sorted(self._graph.from_sdk)

    def _definer(self, symbol: Import, paths: Iterable[str]) -> str | None:
        return next((path for path in paths if self._binaries[path].symbols.offer(symbol)), None)

    def _supplier(self, root: str, symbol: Import) -> str | None:
        """A library from outside that may define the symbol."""
        if symbol.version:
            return None
        for need in self._graph.loads[root].outside:
            stem = library_stem(basename(need.name))
            if stem in GLIBC_PARTS or is_loader(stem) or self._graph.is_fatal(need):
                continue
            known = _SUPPLIES.get(stem)
            if known.match(symbol.name) if known else not self._is_the_sdks(symbol):
                return need.name
        return None

    def _is_the_sdks(self, symbol: Import) -> bool:
        """Whether the SDK defines it, or others in its C++ namespace."""
        found = None if _CXX_RUNTIME.match(symbol.name) else _NAMESPACE.match(symbol.name)
        length, _ = self._nearest(symbol) if found else (0, None)
        return bool(found and length >= found.end() + int(found[1])) or bool(self._left_out(symbol))

    def _left_out(self, symbol: Import) -> Library | None:
        libraries = self._sdk.libraries.distinct.values()
        usable = (each for each in libraries if not self._graph.is_the_hosts(each.name))
        return next((each for each in usable if each.binary.symbols.offer(symbol)), None)

    def _undefined(self, path: str, symbol: Import) -> XpusdkError:
        what = f"{path} uses {_spelled(symbol)}, which nothing in the wheel defines"
        if library := self._left_out(symbol):
            return XpusdkError(
                what,
                found=f"in {self._described(library)}",
                hint=f"add {json.dumps(self._link_name(library))} to `link`, and link it",
            )
        length, home = self._nearest(symbol)
        is_similar = length >= _SHORTEST_LIKENESS + 3 * symbol.name.startswith(b"_Z")
        expected = f"in {self._described(home)}" if home and is_similar else None
        is_own, is_the_sdks = path not in self._graph.from_sdk, self._is_the_sdks(symbol)
        rebuild = "build it again with this SDK, or pin the version that it is made for"
        hints = [rebuild] if is_own and (is_the_sdks or expected) else []
        if not (is_own and is_the_sdks):
            line = f"host-symbols = [{_quoted(symbol)}]"
            hints.append(f"if the host provides it, add to [[uses]]: {line}")
        return XpusdkError(what, expected=expected, hint="; or ".join(hints))

    def _nearest(self, symbol: Import) -> tuple[int, Library | None]:
        """The library with the most similar name, such as another instance of the template."""
        best, home = 0, None
        for library, names in self._sorted_exports:
            position = bisect(names, symbol.name)
            for name in names[max(position - 1, 0) : position + 1]:
                if (length := len(commonprefix([name, symbol.name]))) > best:  # noqa: RUF071
                    best, home = length, library
        return best, home

    @cached_property
    def _sorted_exports(self) -> list[tuple[Library, list[bytes]]]:
        libraries = self._sdk.libraries.distinct.values()
        return [(each, sorted(each.binary.symbols.exports.names)) for each in libraries]

    def _link_name(self, library: Library) -> str:
        stem = library_stem(library.name)
        return stem if self._sdk.libraries.needed_as(stem) == library else library.name

    def _described(self, library: Library) -> str:
        return f"{self._link_name(library)} of {self._sdk.archive_of(library).label}"


def _spelled(symbol: Import) -> str:
    return demangled(symbol.name) + (f"@{symbol.version}" if symbol.version else "")


def _quoted(symbol: Import) -> str:
    return json.dumps(from_raw(symbol.name))


def _not_linked(root: str, path: str, symbol: Import, definer: str) -> XpusdkError:
    who = "" if root == path else f"{root}, which loads it, "
    return XpusdkError(
        f"{path} uses {_spelled(symbol)} from {definer}, but {who}does not link it",
        hint=f"link {root} with that library, or add it to `link` and pass --link {root}",
    )
