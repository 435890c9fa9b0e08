"""The part of the proof that finds each library: what is loaded, from where, and what cannot be."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from functools import cache, cached_property
from posixpath import basename, dirname
from typing import Any, NamedTuple

from xpusdk.assembler.inventory import File, Inventory, loader_of, provided_files
from xpusdk.elf.binary import Binary
from xpusdk.elf.image import DamagedElfError
from xpusdk.elf.loader import Need
from xpusdk.elf.soundness import require_sound, static_tls_size
from xpusdk.elf.symbols import Import
from xpusdk.errors import Kind, XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.python_api import is_extension
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

Finding = XpusdkError | Note
_LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
# glibc's surplus, with its defaults. Every library of a process draws on it.
_SPARE_STATIC_TLS = 1664
_LITTLE_STATIC_TLS = 1024
_LIST_THE_FOLDER = "add that folder to `library-dirs` at the top of the lockfile"
_MODULE_NAME = re.compile(r"\.(cpython-[^./]+|pypy[^./]+|abi3t?)\.so$")


class Missing(NamedTuple):
    """A library or a symbol that a file needs, and that loading the wheel does not bring."""

    path: str
    library: str | None = None
    symbol: Import | None = None


class Graph:
    """A wheel's binaries as the loader sees them."""

    def __init__(self, files: Inventory, sdk: ResolvedSdk, gone: Collection[str] = ()) -> None:
        """`gone` holds the files of an earlier SDK that were taken out."""
        provided = provided_files(sdk)
        self.files = {**provided, **files}
        self.sdk = sdk
        self.resolver = sdk.resolver
        self.arch = sdk.plan.arch
        self.loader = loader_of(self.files)
        self.provided = provided.keys() - files.keys()
        binaries = {p: each for p, each in self.loader.binaries.items() if p not in self.provided}
        self.native = {p: each for p, each in binaries.items() if system_of(p, each) == self.arch}
        self.loads = {path: self.loader.load(path) for path in self.native}
        own = {path for path in binaries if files[path].role == "own"}
        # The SDK's binaries, in this wheel or in a provider.
        self.from_sdk = self.loader.binaries.keys() - own
        # The wheel's own binaries that load the SDK.
        self.users = [
            path
            for path, load in self.loads.items()
            if path in own and not self.from_sdk.isdisjoint(load.scope)
        ]
        self._sdk_stems = {*map(_stem, (*sdk.libraries, *gone))} - {*map(_stem, own)}
        # The proof asks this for each symbol that it does not find.
        self.is_fatal = cache(self._is_fatal)
        self._by_name = {
            basename(path): path for path in reversed([*self.native, *sorted(self.provided)])
        }

    @cached_property
    def roots(self) -> list[str]:
        """The files that a process may load first."""
        loaded = {path for load in self.loads.values() for path in load.scope[1:]}
        roots = [path for path in self.native if path not in loaded or self.is_module(path)]
        reached = {path for root in roots for path in self.loads[root].scope}
        # What is left are libraries that need each other.
        return roots + [path for path in self.native if path not in reached]

    def is_module(self, path: str) -> bool:
        """Return whether Python can import the file."""
        return is_extension(self.loader.binaries[path], path)

    def binds_at_once(self, root: str) -> bool:
        """Whether a missing symbol is sure to stop it. Others may be dlopen'ed lazily, or late."""
        role = self.files[root].role
        is_started = root in self.users or self.native[root].is_program or self.is_module(root)
        return role == "extra" or (role == "own" and is_started)

    def is_the_hosts(self, name: str) -> bool:
        """Return whether the host can be counted on to have the library."""
        return self.resolver.may_come_from_host(name)

    def is_the_sdks(self, name: str) -> bool:
        """Return whether the name is of a library that this SDK, or another selection, has."""
        is_named = _stem(name) in self._sdk_stems or self.resolver.is_unselected(name)
        return bool(is_named or self.sdk.damage_of(name)) and not self.is_the_hosts(name)

    def _is_fatal(self, need: Need) -> bool:
        """Return whether an unfound library stops the wheel. Any other only costs the tag."""
        if need.path in self.provided:
            # What it gets from the host, or from a wheel that is not pinned, is its own affair.
            return bool(self.held(need.name) or self.other_generation(need))
        # Without $ORIGIN, the loader takes such a name as a path from the current folder.
        is_misnamed = "/" in need.name and (not need.name.startswith("/") or self.held(need.name))
        is_demanding = need.path in self.from_sdk or self.is_the_sdks(need.name) or is_misnamed
        return bool(is_demanding) and not self.is_the_hosts(need.name)

    def other_generation(self, need: Need) -> str | None:
        """Return the library that a provider finds in another provider, under another SONAME."""
        folders, stem = self.loader.search_folders(need.path), _stem(need.name)
        alike = (p for p in sorted(self.provided) if dirname(p) in folders and _stem(p) == stem)
        return next((path for path in alike if not self.is_same_provider(path, need.path)), None)

    def is_same_provider(self, path: str, other: str) -> bool:
        """Return whether one provider installs both files."""
        first, second = self.files[path].origin, self.files[other].origin
        is_provided = path in self.provided and other in self.provided
        return bool(is_provided and first and second and first.component == second.component)

    @cached_property
    def outside(self) -> list[Need]:
        """What is needed, is not found, and is not one that every host has."""
        needs = (need for root in self.roots for need in self.loads[root].outside)
        return [need for need in dict.fromkeys(needs) if not self.is_the_hosts(need.name)]

    def held(self, name: str) -> str | None:
        """Return a file of this name, whether or not a search path leads to it."""
        return self._by_name.get(basename(name))


def unusable_files(graph: Graph) -> Iterator[Finding]:
    """Yield the files that no loader of this system takes. One that can be data is only noted."""
    for path, file in graph.files.items():
        if path in graph.provided:
            continue
        if damage := file.damage or _unsoundness(graph, path):
            yield _damaged(path, file, damage)
        elif file.binary:
            yield from _misfits(graph, path, file.binary)
        elif _MODULE_NAME.search(path) and "/.debug/" not in path:
            yield unusable(path, f"{path} is named as an extension module, and is not a library")


def unusable(
    path: str, what: str, found: str | None = None, hint: str | None = None
) -> XpusdkError:
    """Return the problem of a file that cannot be loaded, whatever else the wheel holds."""
    return XpusdkError(what, kind=Kind.UNUSABLE_FILE, subject=(path,), found=found, hint=hint)


def _unsoundness(graph: Graph, path: str) -> XpusdkError | None:
    try:
        if path in graph.native and (binary := graph.files[path].binary):
            require_sound(binary)
    except DamagedElfError as error:
        return error
    return None


def _damaged(path: str, file: File, damage: XpusdkError) -> Finding:
    text = f"{path} is a damaged ELF file"
    if (
        _LIBRARY_NAME.search(path)
        or getattr(file.source, "executable", False)
        or file.role != "own"
    ):
        return unusable(path, text, found=damage.found)
    return Note(f"{text} ({damage.found}), and is treated as data")


def _misfits(graph: Graph, path: str, binary: Binary) -> Iterator[Finding]:
    if graph.sdk.is_host_library(basename(path)):
        yield unusable(
            path,
            f"the wheel holds {path}, which the lockfile leaves to the host",
            hint="leave it out of the build, or out of `host-libraries`",
        )
    if path not in graph.native:
        text = f"{path} is for {system_of(path, binary)}, and the wheel for {graph.arch}"
        yield unusable(path, text) if _must_be_native(graph, path, binary) else Note(text)
        return
    if binary.wants_executable_stack and not binary.is_program:
        text = f"{path} wants an executable stack, so glibc 2.41 and later will not dlopen it"
        yield Note(text, "note" if graph.sdk.keeps_executable_stack(path) else "warning")
    if _has_unmarked_packed_relocations(binary):
        yield unusable(
            path,
            f"{path} has packed relocations (DT_RELR) in a form that no glibc accepts",
            hint="link it with `-z pack-relative-relocs` in place of `--pack-dyn-relocs`",
        )


def _has_unmarked_packed_relocations(binary: Binary) -> bool:
    """Old glibc ignores them. From 2.36 on, it refuses them without their symbol version."""
    versions = {need.version for need in binary.needed_versions}
    uses_libc = versions and any(name.startswith("libc.so.") for name in binary.needed)
    return bool(binary.has_packed_relocations and uses_libc and "GLIBC_ABI_DT_RELR" not in versions)


def static_tls(graph: Graph) -> Iterator[Finding]:
    """Yield the libraries that take more static TLS than glibc keeps for what is dlopen'ed."""
    size_of = cache(lambda path: static_tls_size(graph.loader.binaries[path]))
    libraries = (root for root in graph.roots if not graph.native[root].is_program)
    totals = {root: sum(map(size_of, graph.loads[root].scope)) for root in libraries}
    # Only these are ranked, because `binds_at_once` may read a whole symbol table.
    demanding = [root for root, total in totals.items() if total > _LITTLE_STATIC_TLS]
    opened, reported = {_stem(name) for name, _ in graph.sdk.usage.dlopen}, set()
    for root in sorted(demanding, key=graph.binds_at_once, reverse=True):
        total, largest = totals[root], max(graph.loads[root].scope, key=size_of)
        if largest not in reported:
            reported.add(largest)
            text = (
                f"loading {root} takes {total:,} bytes of static TLS, most of it for {largest}. "
                f"glibc keeps about {_SPARE_STATIC_TLS:,} for all that a process dlopens"
            )
            is_loaded = graph.binds_at_once(root) or _stem(root) in opened
            is_fatal = total > _SPARE_STATIC_TLS and is_loaded
            hint = "compile that file without -ftls-model=initial-exec"
            yield unusable(largest, text, hint=hint) if is_fatal else Note(text, "warning")


def unfound_libraries(graph: Graph) -> Iterator[Finding]:
    """Yield each needed library that the loader would not find."""
    needers: dict[str, list[str]] = {}
    for need in graph.outside:
        if graph.is_fatal(need):
            yield _unfound(graph, need)
        elif need.path not in graph.provided:
            needers.setdefault(need.name, []).append(need.path)
    for name, paths in needers.items():
        who = abridged(paths, 1)
        if held := graph.held(name):
            yield Note(
                f"{held} must be loaded first: it is not on the search path of {who} "
                "(`xpusdk wheel` fixes that)"
            )
        elif folder := _folder_in_tree(graph.sdk, name):
            yield _lacks(
                Need(paths[0], name),
                f"{name} is not in the wheel, and is needed by {who}. The SDK tree has it in "
                f"{folder}. To vendor it, {_LIST_THE_FOLDER}",
                hint="if the user's machine supplies it, list it under `host-libraries`",
            )
        else:
            yield Note(f"{name} is not in the wheel, and is needed by {who}")
    blocked = {need: hit for root in graph.roots for need, hit in graph.loads[root].blocked.items()}
    for need, hit in blocked.items():
        yield _lacks(need, f"{need.path} needs {need.name}, and finds {hit}, which is no library")


def _stem(name: str) -> str:
    return library_stem(without_hash(basename(name)))


def system_of(path: str, binary: Binary) -> str:
    """Return a binary's architecture, or `musl` if it is not for glibc."""
    is_musl = binary.is_musl or re.search(r"(ld-|libc\.)musl-|-linux-musl\w*\.so$", basename(path))
    return "musl" if is_musl else binary.target.arch


def _must_be_native(graph: Graph, path: str, binary: Binary) -> bool:
    """Packages do carry firmware, and helpers for several machines."""
    if path in graph.from_sdk:
        return True
    module = dirname(path), basename(path).partition(".")[0]
    if any((dirname(each), basename(each).partition(".")[0]) == module for each in graph.native):
        return False
    if not graph.is_module(path) and _stem(path) in map(_stem, graph.native):
        return False
    is_all_there_is = path.endswith(".so") and graph.native.keys() <= graph.from_sdk
    is_needed = basename(path) in {need.name for need in graph.outside}
    uses_sdk = any(map(graph.is_the_sdks, binary.needed))
    return binary.target.is_cpu and (
        is_all_there_is or is_needed or uses_sdk or graph.is_module(path)
    )


def _lacks(need: Need, what: str, **facts: Any) -> XpusdkError:
    return XpusdkError(what, kind=Kind.MISSING_LIBRARY, subject=need, **facts)


def _unfound(graph: Graph, need: Need) -> XpusdkError:
    path, name = need
    if held := graph.held(name):
        return _lacks(
            need,
            f"{path} needs {name}, and its search path does not lead to {held}",
            found=":".join(graph.loader.binaries[path].search_path) or "no search path",
            hint="link both libraries" if path in graph.provided else "`xpusdk wheel` fixes that",
        )
    if path in graph.provided:
        return _lacks(
            need,
            f"{path} needs {name}, which the pinned providers do not have",
            found=graph.other_generation(need),
            hint="pin providers that were released together",
        )
    return _lacks(need, f"{path} needs {name}, which is not in the wheel", **_way_out(graph, need))


def _way_out(graph: Graph, need: Need) -> dict[str, str]:
    path, name = need
    sdk, answer = graph.sdk, graph.resolver.resolve(None, name)
    if answer.library:
        hint = "`xpusdk wheel` vendors it"
        if answer.server == "missing":
            hint = "its provider does not hold it: pin a build of the provider that does"
        return {"expected": f"from {sdk.archive_of(answer.library).label}", "hint": hint}
    if library := sdk.libraries.get(_stem(name)):
        hint = "build it again with this SDK"
        if path in graph.from_sdk:
            owner = sdk.archive_of(library).owner
            hint = f"bump {owner} to the version that was released with it, or do without {owner}"
        return {
            "expected": f"from {sdk.archive_of(library).label}",
            "found": f"the SDK's SONAME is {library.binary.soname}",
            "hint": hint,
        }
    if damage := sdk.damage_of(name):
        return {"found": f"the SDK's file is damaged: {damage.found}", "hint": "pin a sound build"}
    if graph.is_the_sdks(name):
        return {"hint": "select the features that bring it, or build without it"}
    if "/" in name:
        return {"hint": "give that library a SONAME, or link it with -l and not by its path"}
    return where_to_get(sdk, name)


def _folder_in_tree(sdk: ResolvedSdk, name: str) -> str | None:
    """A folder that has this library, and is no library folder. Stubs are only for the linker."""
    paths = (path for path in sdk.tree.entries if basename(path) == name and sdk.libraries.at(path))
    folders = (folder for folder in map(dirname, paths) if "stubs" not in folder.split("/"))
    return next((folder for folder in folders if folder not in sdk.plan.library_dirs), None)


def where_to_get(sdk: ResolvedSdk, name: str) -> dict[str, str]:
    """Return the `found` and `hint` of an error about a library that the SDK tree lacks."""
    if folder := _folder_in_tree(sdk, name):
        return {"found": f"the SDK tree has it in {folder}", "hint": _LIST_THE_FOLDER}
    for component, contents in sdk.contents.items():
        if inner := next((each for each in contents.entries if basename(each) == name), None):
            found = f"{component} has {inner}, which no step copies to a library folder"
            return {"found": found, "hint": "add it to a step's `copy`"}
    line = f"host-libraries = [{json.dumps(basename(name))}]"
    return {
        "hint": f"`xpusdk add` its package; or if the host provides it, add to [[uses]]: {line}"
    }
