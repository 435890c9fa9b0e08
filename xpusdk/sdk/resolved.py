"""A plan together with the tree that it makes: what the assembler and the review are handed."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from xpusdk.elf.binary import Binary, read_binary
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.sdk.steps import root_of, run_steps
from xpusdk.sdk.tree import Entry, Tree, is_glob, join

_LICENCE = re.compile(
    r"(^|/)(LICEN[CS]ES?|COPYING|COPYRIGHT|NOTICES?|EULA)([._-](?!(h|hpp|c|cc|cpp|py)$)[^/]*)?$",
    re.IGNORECASE,
)


class Library(NamedTuple):
    # Of the real file, in the SDK tree.
    path: str
    entry: Entry
    binary: Binary


class ResolvedSdk:
    def __init__(self, plan: Plan, contents: Mapping[str, Tree]) -> None:
        """`contents` holds each component's unpacked archive. Those left out are not copied."""
        self.plan = plan
        self.contents = contents
        self.tree, self.notes = run_steps(plan.steps, plan.archives, contents)

    @cached_property
    def libraries(self) -> dict[str, Library]:
        """Every name in the library folders that leads to an ELF binary."""
        by_content: dict[str, Library | None] = {}
        libraries: dict[str, Library] = {}
        for folder in self.plan.library_dirs:
            for name in self.tree.names_in(self.tree.locate(folder) or folder):
                if not (entry := self.tree.file_at(join(folder, name))):
                    continue
                if entry.value not in by_content:
                    path = self.tree.resolve(join(folder, name))
                    binary = read_binary(entry.source, f"{path} from {entry.component}")
                    by_content[entry.value] = Library(path, entry, binary) if binary else None
                if library := by_content[entry.value]:
                    libraries.setdefault(name, library)
        return libraries

    def library_path(self, name: str) -> str | None:
        """The path in the tree that a library is linked by."""
        paths = (join(folder, name) for folder in self.plan.library_dirs)
        return next((path for path in paths if self.tree.file_at(path)), None)

    def archive_of(self, library: Library) -> Archive:
        return self.plan.archives[library.entry.component]

    def is_hosts(self, library: str) -> bool:
        return any(fnmatchcase(library, pattern) for pattern in self.plan.usage.host_libraries)

    def require_declared(self) -> None:
        """Fail unless the tree has the libraries and folders that [[uses]] names."""
        usage, folders = self.plan.usage, ", ".join(self.plan.library_dirs)
        problems = [
            XpusdkError(
                f"the lockfile uses {name}, but its steps put no such library in {folders}",
                found=", ".join(self.libraries) or "no libraries",
            )
            for name in usage.libraries
            if name not in self.libraries
        ]
        problems += [
            XpusdkError(f"the lockfile declares {name} both as vendored and as the host's")
            for name in usage.libraries
            if self.is_hosts(name)
        ]
        problems += [
            XpusdkError(f"the lockfile's steps do not make its include folder {folder}")
            for folder in usage.include_dirs
            if self.tree.locate(folder) is None
        ]
        raise_together(f"the SDK for {self.plan.selection} lacks what the lockfile uses", problems)

    def wheel_files(self) -> dict[str, Entry]:
        """The headers and other files for the wheel, by where they install."""
        files = {}
        for pattern, destination in self.plan.usage.wheel_files:
            parts = pattern.split("/")
            fixed = next((i for i, part in enumerate(parts) if is_glob(part)), len(parts) - 1)
            matched = {
                join(destination, spelled.split("/", fixed)[fixed]): entry
                for spelled, path in self.tree.glob(pattern)
                if (entry := self.tree.file_at(path))
            }
            if not matched:
                raise XpusdkError(f"`{pattern}` in `wheel-files` matches no file of the SDK tree")
            files.update(matched)
        return files

    def licences(self) -> Iterator[tuple[str, Entry]]:
        """Each component's licence files, as `component/path`."""
        for name, contents in self.contents.items():
            archive = self.plan.archives[name]
            root = root_of(archive, contents)
            if archive.license_files is None:
                paths = [path for path in contents.entries if _LICENCE.search(path)]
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
