"""The paths that conda's files name below their build prefix, and which of them a wheel has."""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from glob import escape
from pathlib import Path
from posixpath import basename, dirname, normpath
from typing import NamedTuple

from xpusdk.elf.binary import Binary, read_binary
from xpusdk.elf.image import DamagedElfError
from xpusdk.elf.opened_names import places_of
from xpusdk.lockfile.model import Usage
from xpusdk.sdk.conda import Placeholder
from xpusdk.sdk.tree import Entry, Tree, join, matches
from xpusdk.text import from_raw, raw

# A program adds a name to these, so they stand for what its own package has there.
_SHARED_FOLDERS = ("share", "etc")
_STARTS = ("", "/", "/lib", "/lib/")
# No program looks for these by joining a name to one of the starts.
_NEVER_JOINED = re.compile(
    r"(lib|share)/(cmake|pkgconfig)|lib/python.*|etc/conda"
    r"|share/(doc|man|info|locale|licenses|aclocal)"
)
_INNER = re.compile(r"lib/(?!python)[^/]+/.*\.so")
# The modules of a language are loaded only by its interpreter.
_OF_A_LANGUAGE = re.compile(r"lib/(perl|ruby|lua|R/)")
_MAX_INDEX_BYTES = 1 << 20


class Occurrence(NamedTuple):
    """One place where a file has the placeholder."""

    offset: int
    # What follows it, such as "/share/proj".
    rest: str


def mentions(file: str, placeholder: Placeholder) -> list[Occurrence]:
    """Return every place, in the order of the file."""
    pattern = re.escape(raw(placeholder.prefix)) + rb"(?=([\w./+@%-]{0,200}))"
    with open(file, "rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return [Occurrence(each.start(), from_raw(each[1])) for each in re.finditer(pattern, data)]


def is_from_the_build(path: str) -> bool:
    """Return whether it is from a search path, recorded compiler flags or a header's assertion."""
    return path == "lib" or path.partition("/")[0] == "include"


def is_covered(path: str, globs: Iterable[str], below: str = "") -> bool:
    """Return whether a glob matches the path, or a folder above it that lies below `below`."""
    globs = tuple(globs)
    while len(path) > len(below) and not matches(path, globs):
        path = dirname(path)
    return len(path) > len(below)


def prefix_files(tree: Tree, usage: Usage) -> dict[str, str]:
    """Return the real path of each file that `prefix-files` ships, by its path in the tree."""
    # A path in both lists is one that the libraries need, and a text file or a program names too.
    files, unused = {}, [glob for glob in usage.unused_paths if glob not in usage.prefix_files]
    for spelled, path in (match for glob in usage.prefix_files for match in tree.glob(glob)):
        top = tree.locate(path) or path
        # A path that is listed by its name also outranks an unused folder above it.
        below = dirname(spelled) if escape(spelled) in usage.prefix_files else ""
        for inner in tree.walk(top):
            place = spelled + inner.removeprefix(top)
            if tree.file_at(inner) and not is_covered(place, unused, below):
                files[place] = tree.resolve(inner)
    return files


class Prefix:
    """The conda packages of an SDK, as conda would install them."""

    def __init__(self, packages: Tree, placeholders: Mapping[str, Placeholder]) -> None:
        self.packages = packages
        self.placeholders = placeholders
        self._spelled: dict[str, list[str]] = {}

    def paths_named_by(self, entry: Entry) -> list[str]:
        """Return those that some package has. A path that none has needs no thought."""
        named = (each for path in self.spelled_in(entry) for each in self._meant_by(path, entry))
        paths = [path for path in named if _has_files(self.packages, path)]
        for path in paths:
            paths += [each for each in self._included_by(path) if each not in paths]
        return paths

    def placed_for(self, entry: Entry, tree: Tree) -> list[str]:
        """Return the paths that a file names, and that only the steps have filled in `tree`."""
        exact = (p for p in self.spelled_in(entry) if p not in ("", "lib", *_SHARED_FOLDERS))
        return [p for p in exact if _has_files(tree, p) and not _has_files(self.packages, p)]

    def spelled_in(self, entry: Entry) -> list[str]:
        """Return the paths below the prefix that a file may open."""
        if entry.value not in self._spelled:
            placeholder = self.placeholders.get(entry.value)
            found = mentions(entry.source, placeholder) if placeholder and entry.size else []
            paths = {fixed_part(each.rest) for each in found if each.rest.startswith("/")}
            specific = {path for path in paths if path and not is_from_the_build(path)}
            if placeholder and any(each.rest in _STARTS for each in found):
                specific |= _starts_of_paths(entry, placeholder)
            self._spelled[entry.value] = sorted(specific)
        return self._spelled[entry.value]

    def unnamed_plugins(self, entry: Entry) -> dict[str, set[str]]:
        """Return a library's plugins in folders whose path it lacks, and so joins at run time.

        The values are fingerprints, by the folder below lib/.
        """
        binary = _binary_of(entry) if self._inner_libraries else None
        if not (binary and binary.symbols.uses_dlopen):
            return {}
        # A library with no SONAME is needed under the name of its file.
        paths = (path for path, each in self.packages.entries.items() if each.value == entry.value)
        name = binary.soname or basename(next(paths, ""))
        # Another package's plugin also links libraries that do not load it.
        candidates = {
            path: file
            for path, file in self._inner_libraries.items()
            if (file.component == entry.component and not _OF_A_LANGUAGE.match(path))
            or _is_named_after(path.split("/")[1], name)
        }
        if not candidates:
            return {}
        named, found = list(map(escape, self.paths_named_by(entry))), dict[str, set[str]]()
        for path, file in candidates.items():
            plugin = None if is_covered(path, named) else _binary_of(file)
            if plugin and name in plugin.needed:
                found.setdefault(f"lib/{path.split('/')[1]}", set()).add(file.value)
        return found

    @cached_property
    def _inner_libraries(self) -> dict[str, Entry]:
        """The files in the folders below lib/ that may be plugins."""
        entries = self.packages.entries.items()
        return {path: each for path, each in entries if each.is_file and _INNER.fullmatch(path)}

    def _meant_by(self, path: str, user: Entry) -> Iterator[str]:
        if path in _SHARED_FOLDERS:
            yield from self._own_below(path, user)
        elif path in ("", "lib"):
            own = list(filter(self.packages.is_folder, self._own_below("lib", user)))
            if not path:
                own += (each for top in _SHARED_FOLDERS for each in self._own_below(top, user))
            yield from (each for each in own if not _NEVER_JOINED.fullmatch(each))
        elif _has_files(self.packages, path):
            yield path
        else:
            # A program may add an ending, as with magic.mgc, or a version, as with enchant-2.
            folder, starts = dirname(path), (f"{basename(path)}.", f"{basename(path)}-")
            names = self.packages.names_in(self.packages.locate(folder) or folder)
            if folder == "lib":
                # lib/libheif is a folder for plugins, and not the start of libheif.so.
                names = [name for name in names if ".so" not in name]
            yield from (join(folder, name) for name in names if name.startswith(starts))

    def _own_below(self, folder: str, user: Entry) -> Iterator[str]:
        """What the file's own package has in a folder that all packages share."""
        for inner in (f"{folder}/{name}" for name in self.packages.names_in(folder)):
            owners = (self.packages.entries[each].component for each in self.packages.walk(inner))
            if package_in(user.component) in map(package_in, owners):
                yield inner

    def _included_by(self, path: str) -> Iterator[str]:
        """A data file may name others of its package beside it, as an index or an import does."""
        file, folder = self.packages.file_at(path), dirname(path)
        if not file or file.size > _MAX_INDEX_BYTES or folder in ("", "lib", "bin"):
            return
        words = set(re.findall(rb"[\w.+@-]+", Path(file.source).read_bytes()))
        place = self.packages.locate(folder) or folder
        for name in self.packages.names_in(place):
            inner = map(self.packages.file_at, self.packages.walk(join(place, name)))
            if raw(name) in words and any(e and e.component == file.component for e in inner):
                yield join(folder, name)


def _has_files(tree: Tree, path: str) -> bool:
    place = tree.locate(path)
    return bool(place) and any(map(tree.file_at, tree.walk(place or "")))


def _is_named_after(folder: str, soname: str) -> bool:
    """As gdk-pixbuf-2.0 is after libgdk_pixbuf-2.0.so.0. Versions and separators do not count."""
    first, second = (re.sub(r"^lib|\.so.*|[\W\d_]", "", each) for each in (folder, soname))
    return first == second


def _binary_of(file: Entry) -> Binary | None:
    """The proof reports a damaged file, if it is used."""
    with suppress(DamagedElfError):
        return read_binary(file.source, file.source)
    return None


def _starts_of_paths(entry: Entry, placeholder: Placeholder) -> set[str]:
    """The prefix or its lib/ as a constant of its own, and not inside compiler flags."""
    binary = None if placeholder.is_text else read_binary(entry.source, entry.source)
    texts = places_of(binary, [placeholder.prefix + each for each in _STARTS]) if binary else {}
    return {text.removeprefix(placeholder.prefix).strip("/") for text in texts.values()}


def fixed_part(rest: str) -> str:
    """Return a path without its outer slashes. A name with a format's `%` stands for its folder."""
    fixed, has_format, _ = rest.partition("%")
    return normpath(dirname(fixed) if has_format else fixed).strip("/")


def package_in(component: str) -> str:
    """Return the conda package in an archive's name, such as zlib in proj/zlib."""
    return component.rpartition("/")[2]
