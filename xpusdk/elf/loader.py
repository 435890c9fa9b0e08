"""How glibc's loader would resolve a binary among a set of files, without running anything."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from xpusdk.elf.binary import Binary

_ORIGIN = re.compile(r"\$(ORIGIN(?!\w)|\{ORIGIN\})")


class Load(NamedTuple):
    """The outcome of loading one file."""

    # The file and all that it loads, in the order that symbols are looked up.
    scope: tuple[str, ...]
    # The file that each needed name led to.
    found: Mapping[str, str]
    # (file, name) for each name that must come from outside.
    outside: tuple[tuple[str, str], ...]


def is_relative_to_origin(entry: str) -> bool:
    return _ORIGIN.match(entry) is not None


def search_folders(path: str, binary: Binary) -> list[str]:
    """The folders that the binary at `path` searches, apart from absolute ones."""
    origin = posixpath.dirname(path) or "."
    return [
        posixpath.normpath(origin + entry[found.end() :])
        for entry in binary.search_path
        if (found := _ORIGIN.match(entry))
    ]


def find_in(folders: list[str], name: str, files: Mapping[str, Binary]) -> str | None:
    candidates = (posixpath.normpath(f"{folder}/{name}") for folder in folders)
    return next((path for path in candidates if path in files), None)


def load(root: str, files: Mapping[str, Binary]) -> Load:
    """Load `root` into a fresh process. Paths are relative, with forward slashes."""
    scope = [root]
    found = {soname: root} if (soname := files[root].soname) else {}
    outside = []
    inherited: dict[str, list[str]] = {root: []}
    for path in scope:
        binary = files[path]
        own = search_folders(path, binary)
        passed_on = own + inherited[path] if binary.uses_rpath else inherited[path]
        folders = own if binary.search_path and not binary.uses_rpath else passed_on
        for name in binary.needed:
            if name in found:
                continue
            if origin := _ORIGIN.match(name):
                dependency = find_in([posixpath.dirname(path) or "."], name[origin.end() :], files)
            else:
                dependency = find_in(folders, name, files)
            if dependency is None:
                outside.append((path, name))
                continue
            found[name] = dependency
            if dependency not in inherited:
                inherited[dependency] = passed_on
                scope.append(dependency)
                if soname := files[dependency].soname:
                    found.setdefault(soname, dependency)
    return Load(tuple(scope), found, tuple(outside))
