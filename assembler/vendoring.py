"""Which of the SDK's binaries a wheel gets, where, and under which names. Pure."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from functools import cached_property
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.proof.policy import is_system
from xpusdk.elf.loader import with_origin
from xpusdk.sdk.libraries import Library, library_stem, with_hash, without_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import is_glob, join, matches


class Vendored(NamedTuple):
    """A library's one real file in the wheel, and its other names. These are install paths."""

    library: Library
    path: str
    stubs: tuple[str, ...]
    is_private: bool


class Catalog:
    """The SDK's binaries, and what each needs of the others. A library's key is its content."""

    def __init__(self, sdk: ResolvedSdk) -> None:
        self.sdk = sdk
        self.served_by = dict(sdk.plan.usage.served_by)
        self._outer = {library.entry.value: library for library in sdk.libraries.values()}
        self._names_inside: dict[str, set[str]] = {}

    @cached_property
    def extras(self) -> dict[str, Library]:
        """The programs and libraries among `wheel-files`, by install path."""
        found = {}
        for place, entry in self.sdk.wheel_files.items():
            path = self.sdk.tree.resolve(self.sdk.wheel_sources[place])
            if (binary := self.sdk.libraries.binary_of(entry, path)) and binary.target.is_cpu:
                library = Library(path, entry, binary, name=basename(binary.soname or place))
                found[place] = self._canonical(library)
        return found

    def named(self, name: str) -> Library | None:
        """The library that a NEEDED entry means, unless it is to come from elsewhere."""
        for each in dict.fromkeys([basename(name), without_hash(basename(name))]):
            if self._is_left_out(each):
                return None
            if library := self.sdk.libraries.needed_as(each) or self._inner.get(each):
                return library
        return None

    def namesakes(self, name: str) -> list[Library]:
        """Every library that a file of this name could be a copy of."""
        found = [
            self.sdk.libraries.get(name),
            self.sdk.libraries.needed_as(name),
            self._inner.get(name),
        ]
        return (
            [] if self._is_left_out(name) and name not in self.served_by else [*filter(None, found)]
        )

    def needs_of(self, library: Library) -> dict[str, Library]:
        """By NEEDED entry. The library's own search path has the first word, as in the tree."""
        found = (
            (name, self._on_path(library, name, self._folders(library)) or self.named(name))
            for name in library.binary.needed
        )
        return {name: needed for name, needed in found if needed}

    def names_inside(self, library: Library) -> set[str]:
        """The SDK's libraries that this one probably dlopens."""
        if library.entry.value not in self._names_inside:
            names = self.sdk.names_inside(library) if library.binary.symbols.uses_dlopen else set()
            self._names_inside[library.entry.value] = names
        return self._names_inside[library.entry.value]

    def is_known(self, library: Library) -> bool:
        """Whether it is in a library folder, as opposed to only in `wheel-files`."""
        return library.entry.value in self._outer

    @cached_property
    def declared(self) -> dict[str, Vendored]:
        """What every wheel gets."""
        return self.closure(())

    def closure(self, wanted: Iterable[Library]) -> dict[str, Vendored]:
        """The declared and the `wanted` libraries, and all that they need."""
        aliases: dict[str, set[str]] = {}
        pending = [self._canonical(self.sdk.libraries[name]) for name in self.sdk.declared]
        for library, name in zip(pending, self.sdk.declared, strict=True):
            aliases.setdefault(library.entry.value, set()).add(name)
        declared, taken = set(aliases), {}
        pending += [*self.extras.values(), *map(self._canonical, wanted)]
        for library in pending:
            if library.entry.value not in taken:
                taken[library.entry.value] = library
                for name, needed in self.needs_of(library).items():
                    aliases.setdefault(needed.entry.value, set()).add(basename(name))
                    pending.append(needed)
        return {
            key: self._placed(library, aliases.get(key, set()), is_declared=key in declared)
            for key, library in taken.items()
            if not library.binary.is_program
        }

    def is_unselected(self, name: str) -> bool:
        """Whether only other features put a library of this name into a wheel."""
        name = without_hash(basename(name))
        stem, others = library_stem(name), self.sdk.plan.unselected_libraries
        is_others = stem in map(library_stem, others) or matches(name, filter(is_glob, others))
        return is_others and stem not in self._declared_stems

    @cached_property
    def _declared_stems(self) -> set[str]:
        paths = (path for each in self.declared.values() for path in (each.path, *each.stubs))
        return {library_stem(without_hash(basename(path))) for path in paths}

    def _placed(self, library: Library, aliases: set[str], *, is_declared: bool) -> Vendored:
        key, folder, name = library.entry.value, self._folder_for(library), library.name
        places = [place for place, each in self.extras.items() if each.entry.value == key]
        if places and not is_declared:
            place = min(places, key=lambda each: (basename(each) != name, each))
            folder, name, aliases = dirname(place), basename(place), set()
        elif self.sdk.libraries.needed_as(library_stem(name)) == library:
            aliases = aliases | {library_stem(name)}
        if is_private := self._is_private(library):
            # Any further name would be one that another package can have too.
            aliases = (aliases | {name}).intersection(dict(self.sdk.usage.dlopen))
            name = with_hash(name, self._private_hash(library))
        path = join(folder, name)
        stubs = {*places, *(join(folder, alias) for alias in aliases)} - {path}
        return Vendored(library=library, path=path, stubs=(*sorted(stubs),), is_private=is_private)

    def _folder_for(self, library: Library) -> str:
        """An inner library keeps its place below the others, where their search paths lead."""
        top = self.sdk.plan.layout.library_dir
        for folder in () if self.is_known(library) else self.sdk.plan.library_dirs:
            if library.path.startswith(f"{folder}/"):
                return join(top, dirname(library.path.removeprefix(f"{folder}/")))
        return top

    def _is_private(self, library: Library) -> bool:
        names = {library.name, library_stem(library.name), basename(library.path)}
        return any(matches(name, self.sdk.plan.usage.private) for name in names)

    def _private_hash(self, library: Library) -> str:
        """It covers the private libraries below, whose names end up in this one."""
        below = [library]
        for each in below:
            below += [
                n for n in self.needs_of(each).values() if n not in below and self._is_private(n)
            ]
        return hashlib.sha256(" ".join(each.entry.value for each in below).encode()).hexdigest()

    def _is_left_out(self, name: str) -> bool:
        is_hosts = self.sdk.is_host_library(name) or is_system(name, self.sdk.plan.arch)
        if is_hosts and (library := self.sdk.libraries.needed_as(name)):
            is_hosts = all(
                self.sdk.libraries[each].name != library.name for each in self.sdk.declared
            )
        return is_hosts or name in self.served_by

    def _canonical(self, library: Library) -> Library:
        outer = self._outer.get(library.entry.value)
        return self.sdk.libraries.distinct[outer.name] if outer else library

    @cached_property
    def _inner(self) -> dict[str, Library]:
        """By name, the libraries outside the library folders that search paths lead to."""
        inner = {basename(p): each for p, each in self.extras.items() if not each.binary.is_program}
        pending = [*self.sdk.libraries.distinct.values(), *self.extras.values()]
        inherited = [folder for each in pending for folder in self._rpath(each)]
        seen = {each.entry.value for each in pending}
        for library in pending:
            for name in library.binary.needed:
                found = self._on_path(library, name, [*self._folders(library), *inherited])
                if found and not self.is_known(found):
                    inner.setdefault(basename(name), found)
                    inner.setdefault(found.name, found)
                    if found.entry.value not in seen:
                        seen.add(found.entry.value)
                        pending.append(found)
                        inherited += self._rpath(found)
        return inner

    def _rpath(self, library: Library) -> list[str]:
        return list(self._folders(library)) if library.binary.path_kind == "RPATH" else []

    def _folders(self, library: Library) -> Iterator[str]:
        places = (with_origin(library.path, entry) for entry in library.binary.search_path)
        return (place for place in places if place is not None)

    def _on_path(self, library: Library, name: str, folders: Iterable[str]) -> Library | None:
        if self._is_left_out(basename(name)):
            return None
        paths = (
            [with_origin(library.path, name) or ""]
            if "/" in name
            else [join(f, name) for f in folders]
        )
        found = (self.sdk.libraries.at(path) for path in paths)
        native = (
            each for each in found if each and each.binary.target.arch == library.binary.target.arch
        )
        return next(map(self._canonical, native), None)
