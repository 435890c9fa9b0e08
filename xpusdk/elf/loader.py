"""How glibc's loader would resolve a binary among a set of files, without running anything."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from xpusdk.elf.binary import Binary

_ORIGIN = re.compile(r"\$(ORIGIN(?!\w)|\{ORIGIN\})")


class Need(NamedTuple):
    """A NEEDED entry, and the file that has it."""

    path: str
    name: str


class Load(NamedTuple):
    """The outcome of loading one file into a fresh process."""

    # The file and all that it loads, in the order that symbols are looked up.
    scope: tuple[str, ...]
    # The file that each needed name led to.
    found: Mapping[str, str]
    # What must come from outside.
    outside: tuple[Need, ...]
    # What leads to a file that is no library, which ends the search with an error.
    blocked: Mapping[Need, str]


def is_relative_to_origin(entry: str) -> bool:
    """Return whether the entry starts with $ORIGIN."""
    return _ORIGIN.match(entry) is not None


def with_origin(path: str, entry: str) -> str | None:
    """An entry of the file at `path` with its $ORIGIN filled in; None if it has none."""
    origin = _ORIGIN.match(entry)
    return posixpath.dirname(path) + entry[origin.end() :] if origin else None


def route(path: str, folder: str) -> str:
    """The search path entry that leads the file at `path` to `folder`."""
    # The top needs folders above it, since a path may start with `..`.
    top = "/top" * folder.count("..")
    relative = posixpath.relpath(f"{top}/{folder}", posixpath.dirname(f"{top}/{path}"))
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def _parent(folder: str) -> str:
    is_at_the_top = posixpath.basename(folder) in ("", "..")
    return posixpath.join(folder, "..") if is_at_the_top else posixpath.dirname(folder)


class Loader:
    """The loader over one folder tree. Paths are relative to its top, or lead above it."""

    def __init__(self, binaries: Mapping[str, Binary], others: Iterable[str] = ()) -> None:
        """`others` are the files that are not sound binaries."""
        self.binaries = binaries
        self._others = frozenset(others)
        self._folders = {""}
        # A library is met again in the load of each file above it.
        self.search_folders = cache(self._search_folders)
        for folder in {path.rpartition("/")[0] for path in (*binaries, *self._others)}:
            while folder not in self._folders:
                self._folders.add(folder)
                folder = posixpath.dirname(folder)

    def _search_folders(self, path: str) -> list[str]:
        """The folders of the tree that the file's own search path leads to."""
        places = (self.expand(path, entry) for entry in self.binaries[path].search_path)
        return [place for place in places if place is not None and place in self._folders]

    def has_folder(self, path: str) -> bool:
        """Return whether the tree has this folder."""
        return path in self._folders

    def expand(self, path: str, entry: str) -> str | None:
        """Where an entry with $ORIGIN leads. As in the kernel, `..` needs its folder to exist."""
        if (spelled := with_origin(path, entry)) is None:
            return None
        place = ""
        for part in spelled.split("/"):
            if part == "..":
                if place not in self._folders:
                    return None
                place = _parent(place)
                if place not in self._folders:
                    return None
            elif part not in ("", "."):
                place = posixpath.join(place, part)
        return place

    def find(self, path: str, name: str, folders: Iterable[str] | None = None) -> str | None:
        """The file that a needed name leads to: by default, through the file's own path alone."""
        if "/" in name:
            candidates = [self.expand(path, name) or ""]
        else:
            folders = self.search_folders(path) if folders is None else folders
            candidates = [posixpath.join(folder, name) for folder in folders]
        arch = self.binaries[path].target.arch
        for candidate in candidates:
            binary = self.binaries.get(candidate)
            # A library for another machine is passed over.
            if (binary and binary.target.arch == arch) or candidate in self._others:
                return candidate
        return None

    def load(self, root: str) -> Load:
        """Return what a fresh process gets when it loads this file."""
        scope = [root]
        found = {soname: root} if (soname := self.binaries[root].soname) else {}
        outside, blocked = [], {}
        inherited: dict[str, list[str]] = {root: []}
        for path in scope:
            binary, own = self.binaries[path], self.search_folders(path)
            passed_on = inherited[path]
            if binary.path_kind == "RPATH":
                # Without repeats, or a long chain of libraries would search one folder many times.
                passed_on = list(dict.fromkeys([*own, *passed_on]))
            for name in binary.needed:
                if name in found and not is_relative_to_origin(name):
                    continue
                hit = self.find(path, name, own if binary.path_kind == "RUNPATH" else passed_on)
                if hit is None:
                    if name not in binary.optional:
                        outside.append(Need(path, name))
                elif hit not in self.binaries:
                    blocked[Need(path, name)] = hit
                else:
                    found[name] = hit
                    if hit not in inherited:
                        inherited[hit] = passed_on
                        scope.append(hit)
                        found.setdefault(self.binaries[hit].soname or name, hit)
        return Load(scope=tuple(scope), found=found, outside=tuple(outside), blocked=blocked)
