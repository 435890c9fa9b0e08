"""A plan together with the tree that it makes: what the assembler and the review are handed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from xpusdk.elf.binary import Binary, library_names_in
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.model import Usage
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.sdk.libraries import Libraries, Library
from xpusdk.sdk.steps import root_of, run_steps
from xpusdk.sdk.tree import Entry, Tree, is_glob, join, matches
from xpusdk.text import abridged

_LICENCE = re.compile(
    r"(^|/)(LICEN[CS]ES?|COPYING|COPYRIGHT|NOTICES?|EULA)([._-](?!(h|hpp|c|cc|cpp|py)$)[^/]*)?$"
    r"|(^|/)(share|info)/licenses/",
    re.IGNORECASE,
)
_CONDA_SOURCES = ("info/recipe/", "info/test/")
_STATIC_MAGIC = b"!<arch>\n"
_LISTED_NAMES = 20


def payload(contents: Tree) -> list[str]:
    """An archive's paths, less conda's recipe and tests, with their own headers and licence."""
    return [path for path in contents.entries if not path.startswith(_CONDA_SOURCES)]


@dataclass(frozen=True)
class Memo:
    """Work that many plans share, as long as no archive's contents and no tree is changed."""

    # What each distinct set of archives and steps makes.
    trees: dict[object, tuple[Tree, list[str]]] = field(default_factory=dict)
    binaries: dict[str, Binary | None] = field(default_factory=dict)


class ResolvedSdk:
    """An SDK tree in memory."""

    def __init__(self, plan: Plan, contents: Mapping[str, Tree], memo: Memo | None = None) -> None:
        """`contents` holds each component's unpacked archive. Those left out are not copied."""
        self.plan = plan
        self.contents = contents
        self._memo = memo or Memo()
        if (key := (*plan.archives.values(), *plan.steps)) not in self._memo.trees:
            self._memo.trees[key] = run_steps(plan.steps, plan.archives, contents)
        self.tree, self.notes = self._memo.trees[key]

    def replace_file(self, path: str, entry: Entry) -> None:
        self.tree.put(path, entry)
        for derived in ("libraries", "wheel_files"):
            self.__dict__.pop(derived, None)

    @cached_property
    def libraries(self) -> Libraries:
        return Libraries(self.tree, self.plan.library_dirs, self.plan.usage, self._memo.binaries)

    @cached_property
    def usage(self) -> Usage:
        """The plan's, with each glob replaced by the names that it matches."""
        usage = self.plan.usage
        return usage._replace(
            link=self._expanded(usage.link),
            vendor=self._expanded(usage.vendor),
            dlopen=tuple(
                (name, symbols) for glob, symbols in usage.dlopen for name in self._expanded([glob])
            ),
        )

    @property
    def declared(self) -> list[str]:
        """The names of the shared libraries that every wheel gets."""
        served = dict(self.usage.served_by)
        return [n for n in self.usage.libraries if n in self.libraries and n not in served]

    def library_path(self, name: str) -> str | None:
        """The path in the tree that a library is linked by."""
        paths = (join(folder, name) for folder in self.plan.library_dirs)
        return next((path for path in paths if self.tree.file_at(path)), None)

    def with_needs(self, libraries: Iterable[Library]) -> list[Library]:
        """These libraries, and then all that they need from the library folders."""
        found = list(dict.fromkeys(libraries))
        for library in found:
            needed = dict.fromkeys(map(self.libraries.needed_as, library.binary.needed))
            found += [each for each in needed if each and each not in found]
        return found

    def archive_of(self, library: Library) -> Archive:
        return self.plan.archives[library.entry.component]

    def is_host_library(self, name: str) -> bool:
        return matches(name, self.plan.usage.host_libraries)

    def is_static(self, name: str) -> bool:
        if not (entry := self.tree.file_at(self.library_path(name) or "")):
            return False
        with open(entry.source, "rb") as file:
            return file.read(len(_STATIC_MAGIC)) == _STATIC_MAGIC

    def require_declared(self) -> None:
        """Fail unless the tree has the libraries and folders that the recipe names."""
        problems = [
            self._no_library(name)
            for name in self.usage.libraries
            if name not in self.libraries and not (name in self.usage.link and self.is_static(name))
        ]
        problems += contradictions(self.usage)
        problems += [
            XpusdkError(f"the lockfile's steps do not make its include folder {folder}")
            for folder in self.usage.include_dirs
            if self.tree.locate(folder) is None
        ]
        problems += [
            XpusdkError(f"`{pattern}` in `search-path` matches no library of the SDK tree")
            for step in self.plan.steps
            for pattern, _ in step.search_path
            if not any(self.libraries.at(path) for _, path in self.tree.glob(pattern))
        ]
        what = f"the SDK for {self.plan.selection} lacks what the lockfile uses"
        raise_together(what, problems)

    def require_usable(self) -> None:
        """Fail on all that `fetch` or `wheel` would refuse in the recipe."""
        self.require_declared()
        for path, entry in (*self.wheel_files.items(), *self.licences()):
            if not path.isprintable() or "\\" in path:
                raise XpusdkError(
                    f"{entry.component} has a file whose name a wheel cannot hold",
                    found=path,
                    expected="printable UTF-8 with no backslash",
                    hint="narrow `wheel-files` or `license-files`, or remove the file in a step",
                )

    @cached_property
    def wheel_sources(self) -> dict[str, str]:
        """The tree's path of each file that `wheel-files` adds, by where it installs."""
        excluded = {
            inner
            for pattern in self.plan.usage.wheel_files_except
            for _, path in self.tree.glob(pattern)
            for inner in self.tree.walk(path)
        }
        files = {}
        for pattern, destination in self.plan.usage.wheel_files:
            parts = pattern.split("/")
            fixed = next((i for i, part in enumerate(parts) if is_glob(part)), len(parts) - 1)
            matched = {
                join(destination, spelled.split("/", fixed)[fixed]): path
                for spelled, path in self.tree.glob(pattern)
                if self.tree.file_at(path)
            }
            if not matched:
                raise XpusdkError(f"`{pattern}` in `wheel-files` matches no file of the SDK tree")
            files.update({place: path for place, path in matched.items() if path not in excluded})
        return files

    @cached_property
    def wheel_files(self) -> dict[str, Entry]:
        entries = ((place, self.tree.file_at(path)) for place, path in self.wheel_sources.items())
        return {place: entry for place, entry in entries if entry}

    def licences(self) -> Iterator[tuple[str, Entry]]:
        """Each component's licence files, as `component/path`."""
        for name, contents in self.contents.items():
            archive = self.plan.archives[name]
            root = root_of(archive, contents)
            if archive.license_files is None:
                paths = [path for path in payload(contents) if _LICENCE.search(path)]
            else:
                paths = []
                for pattern in archive.license_files:
                    if not (matched := [path for _, path in contents.glob(pattern, root)]):
                        raise XpusdkError(f"{archive.label} has no licence file `{pattern}`")
                    paths += matched
            for path in sorted(paths):
                if entry := contents.file_at(path):
                    # A second `.dist-info` in a wheel's paths confuses tools that search for it.
                    inner = path.removeprefix(f"{root}/").replace(".dist-info/", "-dist-info/")
                    yield join(name, inner), entry._replace(component=name)

    def names_inside(self, library: Library) -> set[str]:
        """The SDK's other libraries that this one names in its data: it probably dlopens them."""
        named = set()
        for name in library_names_in(library.entry.source, library.path):
            # A format such as libfoo_%s.so stands for each name that it can make.
            glob = re.sub(r"%[sd]", "*", name)
            if not glob.startswith(("*", "lib*")):
                named |= {each.name for n, each in self.libraries.items() if matches(n, [glob])}
        needed = (self.libraries.needed_as(name) for name in library.binary.needed)
        return named - {library.name, *(each.name for each in needed if each)}

    def _expanded(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """A glob gives each library that it matches once, under its shortest matching name."""
        names: list[str] = []
        for pattern in patterns:
            found: dict[str, str] = {}
            if is_glob(pattern) and pattern not in self.libraries:
                for name in sorted(self._file_names(), key=len):
                    if matches(name, [pattern]) and not self.is_host_library(name):
                        if library := self.libraries.get(name):
                            found.setdefault(library.name, name)
                        elif pattern.endswith(".a") and self.is_static(name):
                            found[name] = name
            names += sorted(found.values()) or [pattern]
        return tuple(dict.fromkeys(names))

    def _file_names(self) -> Iterator[str]:
        for folder in self.plan.library_dirs:
            yield from self.tree.names_in(self.tree.locate(folder) or folder)

    def _no_library(self, name: str) -> XpusdkError:
        if entry := self.tree.file_at(self.library_path(name) or ""):
            if damage := self.libraries.damaged.get(entry.value):
                return damage
            if self.is_static(name):
                return XpusdkError(f"{name} is a static library, which only `link` can name")
            return XpusdkError(
                f"{name} from {entry.component} is not a shared library",
                found=f"a file of {entry.size:,} bytes",
                hint="an archive that was packed on Windows may have lost its symlinks: name the "
                "real file, or restore the link with a `symlink` step",
            )
        folders = ", ".join(self.plan.library_dirs)
        return XpusdkError(
            f"the lockfile uses {name}, but its steps put no such library in {folders}",
            found=abridged(list(self.libraries), _LISTED_NAMES) or "no libraries",
        )


def contradictions(usage: Usage) -> list[XpusdkError]:
    """What is wrong with a recipe whatever its archives hold."""
    return [
        XpusdkError(f"the lockfile declares {name} both as vendored and as the host's")
        for name in usage.libraries
        if not is_glob(name) and matches(name, usage.host_libraries)
    ]
