"""The part of the proof that finds each library: what is loaded, from where, and what cannot be."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import cached_property
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.inventory import Inventory, loader_of
from xpusdk.assembler.proof.policy import is_system
from xpusdk.assembler.vendoring import Catalog
from xpusdk.elf.binary import Binary
from xpusdk.elf.loader import Need
from xpusdk.elf.symbols import Import
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.text import abridged, raw

Finding = XpusdkError | Note
_LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
_MODULE_NAME = re.compile(r"\.(cpython-[^./]+|pypy[^./]+|abi3t?)\.so$")


class Missing(NamedTuple):
    """A library or a symbol that a file needs, and that loading the wheel does not bring."""

    path: str
    library: str | None = None
    symbol: Import | None = None


class Graph:
    """A wheel's binaries as the loader sees them."""

    def __init__(self, files: Inventory, catalog: Catalog, gone: Collection[str] = ()) -> None:
        """`gone` holds the files of an earlier SDK that were taken out."""
        self.files = files
        self.catalog = catalog
        self.sdk = catalog.sdk
        self.arch = catalog.sdk.plan.arch
        self.loader = loader_of(files)
        binaries = self.loader.binaries
        self.native = {p: each for p, each in binaries.items() if _system_of(p, each) == self.arch}
        self.loads = {path: self.loader.load(path) for path in self.native}
        self.vendored = {path for path in binaries if files[path].role != "own"}
        # The wheel's own binaries that load the SDK.
        self.users = [
            path
            for path, load in self.loads.items()
            if path not in self.vendored and not self.vendored.isdisjoint(load.scope)
        ]
        own = (path for path in binaries if path not in self.vendored)
        self._sdk_stems = {*map(_stem, (*self.sdk.libraries, *gone))} - {*map(_stem, own)}

    @cached_property
    def roots(self) -> list[str]:
        """The files that a process may load first."""
        loaded = {path for load in self.loads.values() for path in load.scope[1:]}
        roots = [path for path in self.native if path not in loaded or self.is_module(path)]
        reached = {path for root in roots for path in self.loads[root].scope}
        # What is left are libraries that need each other.
        return roots + [path for path in self.native if path not in reached]

    def is_module(self, path: str) -> bool:
        name = raw(basename(path).partition(".")[0])
        entries = (Import(prefix + name) for prefix in (b"PyInit_", b"PyModExport_"))
        return any(map(self.loader.binaries[path].symbols.offer, entries))

    def binds_at_once(self, root: str) -> bool:
        """Whether a missing symbol is sure to stop it. Others may be dlopen'ed lazily, or late."""
        role = self.files[root].role
        is_started = root in self.users or self.native[root].is_program or self.is_module(root)
        return role == "extra" or (role == "own" and is_started)

    def is_the_hosts(self, name: str) -> bool:
        return is_system(name, self.arch) or self.sdk.is_host_library(basename(name))

    def is_the_sdks(self, name: str) -> bool:
        is_named = _stem(name) in self._sdk_stems or self.catalog.is_unselected(name)
        return is_named and not self.is_the_hosts(name)

    def is_fatal(self, need: Need) -> bool:
        """Any other library from outside only costs the manylinux tag."""
        is_demanding = need.path in self.vendored or self.is_the_sdks(need.name)
        return is_demanding and not self.is_the_hosts(need.name)

    @cached_property
    def outside(self) -> list[Need]:
        """What is needed, is not found, and is not one that every host has."""
        needs = (need for root in self.roots for need in self.loads[root].outside)
        return [need for need in dict.fromkeys(needs) if not self.is_the_hosts(need.name)]

    def held(self, name: str) -> str | None:
        return next((path for path in self.native if basename(path) == basename(name)), None)


def unusable_files(graph: Graph) -> Iterator[Finding]:
    """Files that no loader of this system takes. Where one can be data, it is only noted."""
    for path, file in graph.files.items():
        if file.damage:
            is_code = _LIBRARY_NAME.search(path) or getattr(file.source, "executable", False)
            text = f"{path} is a damaged ELF file"
            if is_code or file.role != "own":
                yield XpusdkError(text, found=file.damage.found)
            else:
                yield Note(f"{text} ({file.damage.found}), and is treated as data")
        elif file.binary is None:
            if _MODULE_NAME.search(path) and "/.debug/" not in path:
                yield XpusdkError(f"{path} is named as an extension module, and is not a library")
        elif path not in graph.native:
            text = f"{path} is for {_system_of(path, file.binary)}, and the wheel for {graph.arch}"
            yield XpusdkError(text) if _must_be_native(graph, path, file.binary) else Note(text)
        elif file.binary.wants_executable_stack and (path in graph.vendored or path in graph.users):
            text = f"{path} wants an executable stack, so glibc 2.41 and later will not dlopen it"
            yield from [] if file.binary.is_program else [Note(text, "warning")]
        if file.binary and graph.sdk.is_host_library(basename(path)):
            yield XpusdkError(
                f"the wheel holds {path}, which the lockfile leaves to the host",
                hint="leave it out of the build, or out of `host-libraries`",
            )


def unfound_libraries(graph: Graph) -> Iterator[Finding]:
    needers: dict[str, list[str]] = {}
    for need in graph.outside:
        if graph.is_fatal(need):
            yield _unfound(graph, need)
        else:
            needers.setdefault(need.name, []).append(need.path)
    for name, paths in needers.items():
        who = abridged(paths, 1)
        if held := graph.held(name):
            yield Note(
                f"{held} must be loaded first: it is not on the search path of {who} "
                "(`repair-search-paths = true` under [wheel] mends that)"
            )
        else:
            yield Note(f"{name} is not in the wheel, and is needed by {who}")
    blocked = {need: hit for root in graph.roots for need, hit in graph.loads[root].blocked.items()}
    for need, hit in blocked.items():
        yield XpusdkError(f"{need.path} needs {need.name}, and finds {hit}, which is no library")


def _stem(name: str) -> str:
    return library_stem(without_hash(basename(name)))


def _system_of(path: str, binary: Binary) -> str:
    signs = (binary.interpreter or "", *binary.needed, basename(path))
    is_musl = any(re.search(r"(ld-|libc\.)musl-|-linux-musl\w*\.so$", sign) for sign in signs)
    return "musl" if is_musl or "libc.so" in binary.needed else binary.target.arch


def _must_be_native(graph: Graph, path: str, binary: Binary) -> bool:
    """Packages do carry firmware, and helpers for several machines."""
    if path in graph.vendored:
        return True
    module = dirname(path), basename(path).partition(".")[0]
    if any((dirname(each), basename(each).partition(".")[0]) == module for each in graph.native):
        return False
    is_all_there_is = path.endswith(".so") and graph.native.keys() <= graph.vendored
    is_needed = basename(path) in {need.name for need in graph.outside}
    uses_sdk = any(map(graph.is_the_sdks, binary.needed))
    return binary.target.is_cpu and (
        is_all_there_is or is_needed or uses_sdk or graph.is_module(path)
    )


def _unfound(graph: Graph, need: Need) -> XpusdkError:
    path, name, sdk = need.path, need.name, graph.sdk
    if held := graph.held(name):
        return XpusdkError(
            f"{path} needs {name}, and its search path does not lead to {held}",
            found=":".join(graph.native[path].search_path) or "no search path",
            hint="`xpusdk wheel` gives it one",
        )
    what = f"{path} needs {name}, which is not in the wheel"
    if library := graph.catalog.named(name):
        expected = f"from {sdk.archive_of(library).label}"
        return XpusdkError(what, expected=expected, hint="`xpusdk wheel` vendors it")
    if library := sdk.libraries.get(_stem(name)):
        return XpusdkError(
            what,
            expected=f"from {sdk.archive_of(library).label}",
            found=f"the SDK's SONAME is {library.binary.soname}",
            hint="build it again with this SDK",
        )
    if graph.is_the_sdks(name):
        return XpusdkError(what, hint="select the features that bring it, or build without it")
    for component, contents in sdk.contents.items():
        if inner := next((each for each in contents.entries if basename(each) == name), None):
            found = f"{component} has {inner}, which no step copies to a library folder"
            return XpusdkError(what, found=found, hint="add it to a step's `copy`")
    line = f"host-libraries = [{json.dumps(basename(name))}]"
    return XpusdkError(
        what, hint=f"`xpusdk add` its package; or if the host provides it, add to [[uses]]: {line}"
    )
