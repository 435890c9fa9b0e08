"""Find an SDK's libraries, by name and along search paths. It decides nothing about a wheel."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from posixpath import basename

from xpusdk.elf.binary import Binary
from xpusdk.elf.loader import with_origin
from xpusdk.elf.opened_names import library_names_in, separators_in, spelled_by_formats
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Usage, grouped
from xpusdk.sdk.libraries import Libraries, Library
from xpusdk.sdk.prefix import prefix_files
from xpusdk.sdk.tree import Tree, is_glob, join

_LIBRARY_NAME = re.compile(rb"(?<![\w.+-])lib[\w.+-]{1,100}?\.so(?:\.\d+)*")
# A larger file is a database or a font.
_MAX_DATA_BYTES = 2 << 20


class Catalog:
    """The SDK's binaries. Two files with the same content are one library."""

    def __init__(
        self,
        tree: Tree,
        usage: Usage,
        libraries: Libraries,
        runtimes: Libraries,
        provided: Mapping[str, Library],
        prefix: str | None,
        data_paths: Callable[[Binary], Iterable[str]],
    ) -> None:
        """`data_paths` gives the paths below the prefix that a binary names."""
        self._tree = tree
        self._usage = usage
        self.libraries = libraries
        self._runtimes = runtimes
        self._provided = provided
        self._prefix = prefix
        self._data_paths = data_paths
        self._outer = {library.fingerprint: library for library in libraries.values()}
        self._found: dict[tuple[str | None, str], Library | None] = {}
        self._opened: dict[str, dict[str, Library]] = {}

    @cached_property
    def below_prefix(self) -> dict[str, str]:
        """The tree's real path of each file that `prefix-files` adds, by where it installs."""
        files = prefix_files(self._tree, self._usage) if self._prefix else {}
        return {f"{self._prefix}/{place}": path for place, path in files.items()}

    @cached_property
    def wheel_sources(self) -> dict[str, str]:
        """The tree's real path of those, and of each file that `wheel-files` adds."""
        excluded = {
            inner
            for pattern in self._usage.wheel_files_except
            for _, path in self._tree.glob(pattern)
            for inner in self._tree.walk(path)
        }
        files = dict(self.below_prefix)
        for pattern, destination in self._usage.wheel_files:
            parts = pattern.split("/")
            fixed = next((i for i, part in enumerate(parts) if is_glob(part)), len(parts) - 1)
            matched = [each for each in self._tree.glob(pattern) if self._tree.file_at(each[1])]
            if not matched:
                raise XpusdkError(f"`{pattern}` in `wheel-files` matches no file of the SDK tree")
            for spelled, path in matched:
                if path not in excluded:
                    files[join(destination, spelled.split("/", fixed)[fixed])] = self._tree.resolve(
                        path
                    )
        return files

    @cached_property
    def extras(self) -> dict[str, Library]:
        """The programs and libraries among `wheel-files`, by install path."""
        found = {}
        for place, path in self.wheel_sources.items():
            entry = self._tree.entries[path]
            if (binary := self.libraries.binary_of(entry, path)) and binary.target.is_cpu:
                library = Library(path, entry, binary, name=basename(binary.soname or place))
                found[place] = self.canonical(library)
        return found

    def find(self, user: Library | None, name: str) -> Library | None:
        """Return the library of a needed name. Its user's own search path comes first."""
        if (key := (user and user.path, name)) not in self._found:
            on_path, base = user and self._on_path(user, name, self._folders(user)), basename(name)
            found = on_path or self.libraries.needed_as(base) or self._inner.get(base)
            # The newer of two C++ runtimes serves the users of both.
            both = filter(None, (found, self._runtimes.needed_as(base)))
            self._found[key] = max(
                both,
                key=lambda each: len(each.binary.defined_versions),
                default=self._provided.get(base),
            )
        return self._found[key]

    def namesakes(self, name: str) -> list[Library]:
        """Return every library that a file of this name could be a copy of."""
        found = (self.libraries.get(name), self.libraries.needed_as(name), self._inner.get(name))
        return [*filter(None, (*found, self._runtimes.needed_as(name)))]

    def opened_by(self, binary: Binary) -> Mapping[str, Library]:
        """Return the libraries that a binary names in its data, and so probably dlopens."""
        symbols = binary.symbols
        if symbols.path not in self._opened:
            if symbols.uses_dlopen:
                plain = dict(binary.plain_texts)
                texts = [plain.get(t, t) for t in library_names_in(binary)]
                texts += self._named_after(binary)
            else:
                # Another library may open them. As that is less sure, only whole strings count.
                texts = [*self.libraries.name_places(binary).values()]
            texts += self._named_by_formats(binary)
            linked = map(self.libraries.needed_as, (binary.soname or "", *binary.needed))
            loaded = {each.name for each in linked if each}
            self._opened[symbols.path] = {
                name: library
                for name, library in sorted(self.named_by(texts).items())
                if library.name not in loaded and library.entry.source != symbols.path
            } | self.named_by(sorted(self._named_in_data(binary)))
        return self._opened[symbols.path]

    def named_by(self, texts: Iterable[str]) -> dict[str, Library]:
        """Return the libraries of these names. A format such as libfoo_%s.so names many."""
        names = (name for text in texts for name in self.libraries.names_for(text))
        return {name: self.canonical(self.libraries[name]) for name in names}

    def _named_in_data(self, binary: Binary) -> Iterator[str]:
        """A library may read what to open from its data, as from a typelib or a manifest."""
        if not (self.below_prefix and self.libraries.leads_to_dlopen(binary)):
            return
        named = tuple(f"{self._prefix}/{path}/" for path in self._data_paths(binary))
        for place, path in self.below_prefix.items():
            entry = self._tree.entries[path]
            is_small_data = place not in self.extras and entry.size <= _MAX_DATA_BYTES
            if is_small_data and f"{place}/".startswith(named):
                data = Path(entry.source).read_bytes()
                if b".so" in data:
                    yield from (name.decode() for name in _LIBRARY_NAME.findall(data))

    def _named_after(self, binary: Binary) -> list[str]:
        """Plugins such as libv-ssl.so, whose names a library puts together from its own."""
        stem = basename(binary.soname or "").partition(".so")[0]
        users = [
            name
            for name in self._users.get(binary.soname or "", ())
            if name.startswith((f"{stem}-", f"{stem}_"))
        ]
        separators = separators_in(binary, stem) if users else []
        return [name for name in users if name[len(stem)] in separators]

    def _named_by_formats(self, binary: Binary) -> set[str]:
        """Plugins that link a library, which has their names without lib and .so."""
        users = self._users.get(binary.soname or "", [])
        may_open = users and self.libraries.leads_to_dlopen(binary)
        return spelled_by_formats(binary, users) if may_open else set()

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        """The libraries that have each NEEDED entry, by their names with no version."""
        libraries = ((name, each) for name, each in self.libraries.items() if name.endswith(".so"))
        return grouped((needed, name) for name, each in libraries for needed in each.binary.needed)

    def is_in_library_folder(self, library: Library) -> bool:
        """Return False for one that is in a folder below, or only in `wheel-files`."""
        return library.fingerprint in self._outer

    def canonical(self, library: Library) -> Library:
        """Return the one library that stands for all the files with its name."""
        outer = self._outer.get(library.fingerprint)
        return self.libraries.distinct[outer.name] if outer else library

    @cached_property
    def _inner(self) -> dict[str, Library]:
        """By name, the libraries outside the library folders that search paths lead to."""
        inner = {basename(p): each for p, each in self.extras.items() if not each.binary.is_program}
        pending = [*self.libraries.distinct.values(), *self.extras.values()]
        inherited = dict.fromkeys(folder for each in pending for folder in self._rpath(each))
        seen = {each.fingerprint for each in pending}
        for library in pending:
            for name in library.binary.needed:
                found = self._on_path(library, name, [*self._folders(library), *inherited])
                if found and not self.is_in_library_folder(found):
                    inner.setdefault(basename(name), found)
                    inner.setdefault(found.name, found)
                    if found.fingerprint not in seen:
                        seen.add(found.fingerprint)
                        pending.append(found)
                        inherited |= dict.fromkeys(self._rpath(found))
        return inner

    def _rpath(self, library: Library) -> list[str]:
        return list(self._folders(library)) if library.binary.path_kind == "RPATH" else []

    def _folders(self, library: Library) -> Iterator[str]:
        places = (with_origin(library.path, entry) for entry in library.binary.search_path)
        return (place for place in places if place is not None)

    def _on_path(self, user: Library, name: str, folders: Iterable[str]) -> Library | None:
        # Any other name with a slash is patched down to its last part.
        direct = with_origin(user.path, name)
        paths = [direct] if direct else (join(folder, basename(name)) for folder in folders)
        for library in map(self.libraries.at, paths):
            if library and library.binary.target.arch == user.binary.target.arch:
                return self.canonical(library)
        return None
