"""Where the vendored libraries go in a wheel, and under which names. Pure."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.plan.aliases import Aliases, Opened, aliases_for, bare_opens
from xpusdk.assembler.plan.private_symbols import (
    Claim,
    embedded_runtime,
    merged,
    statics_of,
    tagged,
)
from xpusdk.assembler.read.wheel import require_nameable
from xpusdk.elf.binary import Binary
from xpusdk.elf.opened_names import (
    TextPlace,
    finds_files_itself,
    glob_of,
    is_plugin_loader,
)
from xpusdk.elf.versions import spelled_version
from xpusdk.lockfile.model import grouped
from xpusdk.sdk import manylinux
from xpusdk.sdk.install_paths import installs_outside_site, layout_of
from xpusdk.sdk.libraries import Library, library_stem, with_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.resolver import Resolver
from xpusdk.sdk.runtimes import CXX, LINKED_BY_PYTHON, UNWINDER, kind_of
from xpusdk.sdk.tree import join, matches
from xpusdk.text import raw

# Older linkers export these from every library.
_OF_LINKERS = (b"_init", b"_fini", b"_end", b"_edata", b"__bss_start")


class VendoredLibrary(NamedTuple):
    """A library's one real file in the wheel, and its other names. These are install paths."""

    library: Library
    path: str
    stubs: tuple[str, ...]
    is_private: bool


class Vendoring:
    """The libraries of one wheel. A library's key is its fingerprint."""

    def __init__(
        self,
        sdk: ResolvedSdk,
        resolver: Resolver,
        own: Mapping[str, Binary],
        opened: Callable[[], Iterable[tuple[str, Library]]],
        *,
        is_split: bool,
    ) -> None:
        """`own` has the wheel's binaries, and `opened` gives the names that its code opens."""
        self._own = own
        self._resolver = resolver
        self._sdk = sdk
        self._binaries = resolver.vendored()
        declared = {name: sdk.catalog.canonical(sdk.libraries[name]) for name in sdk.declared}
        self._declared = {library.fingerprint for library in declared.values()}
        needed = (pair for each in self._binaries for pair in resolver.needs_of(each).items())
        self._aliases = _names_by_library([*declared.items(), *needed])
        listed = ((name, declared[name]) for name, _ in sdk.usage.dlopen if name in declared)
        self._listed = _names_by_library(listed)
        self._opened_by_the_wheel = opened
        self._is_split = is_split
        self._places = grouped(
            (each.fingerprint, path) for path, each in sdk.catalog.extras.items()
        )

    @cached_property
    def libraries(self) -> dict[str, VendoredLibrary]:
        """Each library's place."""
        shared = (each for each in self._binaries if not each.binary.is_program)
        return {library.fingerprint: self._placed(library) for library in shared}

    @cached_property
    def claims(self) -> list[Claim]:
        """The private symbols of the vendored libraries, in the order in which they hold."""
        runtimes = (
            Claim(self._runtime_tags(each.library), kind_of(each.path), basename(each.path))
            for each in self.libraries.values()
            if each.is_private
        )
        embedded = (embedded_runtime(each.binary) for group in self._groups for each in group)
        claims = (*runtimes, *embedded, Claim(self._statics))
        return [claim for claim in claims if claim and claim.tags]

    def is_symbolic(self, library: Library) -> bool:
        """Return whether it keeps the names that Python has too, and so must prefer its own."""
        return self._has_pythons_symbols(library) and self._is_looked_into(library)

    def is_stripped(self, library: Library) -> bool:
        """Return whether it loses its debug data. A vendor's own archive never does."""
        if library.binary.target.bits != 64 or not self._sdk.archive_of(library).source.is_prefix:
            return False
        return layout_of(self._sdk.plan).strip or self._resolver.replaces_the_hosts(library)

    def opened_names(self, library: Library) -> dict[TextPlace, str]:
        """Return the text that each library name in a library's constants should have."""
        return self._texts(library.binary, self._library_aliases.get(library.fingerprint))

    def own_opened_names(self, path: str) -> dict[TextPlace, str]:
        """Return the same for one of the wheel's own binaries. Few of them need any."""
        binary, aliases = self._own[path], self._own_aliases.get(path)
        return self._texts(binary, aliases) if aliases or binary.plain_texts else {}

    @cached_property
    def plain_texts(self) -> dict[str, str]:
        """What each private constant of the wheel's own binaries stands for."""
        pairs = (pair for each in self._own_aliases.values() for pair in each.texts.items())
        return {private: text for text, private in sorted(pairs)}

    def _texts(self, binary: Binary, aliases: Aliases | None) -> dict[TextPlace, str]:
        private = aliases.texts if aliases else {}
        places = self._sdk.libraries.name_places(binary)
        return {place: private.get(text, text) for place, text in places.items()}

    def _is_free(self, library: Library) -> bool:
        """Whether its names are ours to choose."""
        is_beside = self._folder_for(library) == layout_of(self._sdk.plan).library_dir
        is_movable = is_beside and library.fingerprint not in self._places
        return is_movable and self._is_listed_as_private(library, is_plugin=False)

    @cached_property
    def _openers(self) -> list[Library]:
        """The private libraries that ask for others by name, and do not look into a folder."""
        free = filter(self._is_free, self._binaries)
        return [each for each in free if not finds_files_itself(each.binary)]

    @cached_property
    def _own_openers(self) -> dict[str, Binary]:
        """The wheel's own binaries of that kind."""
        movable = {p: each for p, each in self._own.items() if not installs_outside_site(p)}
        users = {p: each for p, each in movable.items() if self._renamable(each)}
        return {p: each for p, each in users.items() if not finds_files_itself(each)}

    @cached_property
    def _shipped(self) -> set[str]:
        return {each.fingerprint for each in self._binaries}

    def _renamable(self, user: Binary) -> dict[str, Library]:
        """Of the libraries that a binary opens, those whose names are ours to choose."""
        return {
            name: each
            for name, each in self._sdk.catalog.opened_by(user).items()
            if each.fingerprint in self._shipped and self._is_free(each)
            if not self._resolver.is_system(each.name)
        }

    @cached_property
    def _bare_opens(self) -> dict[str, list[Opened]]:
        """The private libraries that each private one gives to dlopen by a bare name."""
        libraries = self._sdk.libraries
        return {
            user.fingerprint: bare_opens(user.binary, libraries, self._renamable(user.binary))
            for user in self._openers
        }

    @cached_property
    def _library_aliases(self) -> dict[str, Aliases]:
        return {
            user.fingerprint: aliases_for(opens, self._private_hash, self._private_hash(user))
            for user in self._openers
            if (opens := self._bare_opens[user.fingerprint])
        }

    @cached_property
    def _own_aliases(self) -> dict[str, Aliases]:
        """By install path. A constant that also stands for an own file stays as it is."""
        aliases, own_names = {}, set(map(basename, self._own))
        for path, user in self._own_openers.items():
            private = {n: e for n, e in self._renamable(user).items() if self._is_private(e)}
            opens = [
                each
                for each in bare_opens(user, self._sdk.libraries, private)
                if not any(matches(name, [glob_of(each.text)]) for name in own_names)
            ]
            if opens:
                hashes = " ".join(self._private_hash(each.library) for each in opens)
                common_hash = hashlib.sha256(raw(hashes)).hexdigest()
                aliases[path] = aliases_for(opens, self._private_hash, common_hash)
        return aliases

    @cached_property
    def _private_aliases(self) -> dict[str, list[str]]:
        users = (*self._library_aliases.values(), *self._own_aliases.values())
        return _names_by_library(pair for each in users for pair in each.names)

    @cached_property
    def _found_by_name(self) -> set[str]:
        """The plugins for which a stub under the public name does as well as the file."""
        # One with a placeholder is loaded at import, and must not take a public name by that.
        early = self._sdk.placeholders if layout_of(self._sdk.plan).prefix else {}
        openers = set(self._openers)
        found = {
            each.fingerprint
            for user in self._binaries
            for each in self._sdk.catalog.opened_by(user.binary).values()
            if self._is_free(each) and (user in openers or each.fingerprint in early)
        }
        # A shared wheel is the same for all the wheels that use it.
        if not self._is_split:
            for user in self._own_openers.values():
                found |= {each.fingerprint for each in self._renamable(user).values()}
        return found

    def _runtime_tags(self, library: Library) -> dict[bytes, bytes]:
        symbols = library.binary.symbols
        if kind_of(library.name) == CXX:
            return tagged(symbols.unique, library.fingerprint)
        if self._has_pythons_symbols(library) and not self._is_looked_into(library):
            names = symbols.exports.names.union(*symbols.exports.versioned.values())
            return tagged((name for name in names if name not in _OF_LINKERS), library.fingerprint)
        return {}

    def _has_pythons_symbols(self, library: Library) -> bool:
        return kind_of(library.name) in LINKED_BY_PYTHON and library.binary.target.bits == 64

    def _is_looked_into(self, library: Library) -> bool:
        """Whether dlsym or ctypes may ask it for a symbol."""
        key = library.fingerprint
        if key in self._listed or key in self._opened_by_the_sdk or key in self._plugins:
            return True
        if key in self._declared and layout_of(self._sdk.plan).library_module:
            return True
        return not self._is_split and key in self._opened

    @cached_property
    def _groups(self) -> list[list[Library]]:
        """What every wheel gets, and then the rest, which must not change a shared wheel."""
        common = {each.fingerprint for each in self._sdk.resolver.vendored()}
        libraries = sorted(self._binaries, key=lambda each: each.fingerprint)
        return [
            [each for each in libraries if each.fingerprint in common],
            [each for each in libraries if each.fingerprint not in common],
        ]

    @cached_property
    def _statics(self) -> dict[bytes, bytes]:
        """The C++ statics of private libraries. Those that others can link to stay plain."""
        claims: list[Claim] = []
        if not any(
            self._is_private(each) and each.binary.symbols.unique for each in self._binaries
        ):
            return {}
        hosts = (e for n, e in self._sdk.libraries.distinct.items() if self._sdk.is_host_library(n))
        outside = [each.binary for each in self._sdk.providers.libraries.values()]
        for binary in (*outside, *(each.binary for each in hosts)):
            claims.append(Claim(tagged(binary.symbols.unique, "")))
        for group in self._groups:
            libraries = (e for e in group if not e.binary.is_program and kind_of(e.name) != CXX)
            for each in sorted(libraries, key=self._is_private):
                digest = each.fingerprint if self._is_private(each) else ""
                claims.append(Claim(tagged(statics_of(each.binary), digest)))
        return merged(claims)

    @cached_property
    def _opened(self) -> dict[str, list[str]]:
        """Reading the wheel's code takes time, and matters only if a name is to be taken away."""
        return _names_by_library(self._opened_by_the_wheel())

    @cached_property
    def _opened_by_the_sdk(self) -> dict[str, list[str]]:
        catalog = self._sdk.catalog
        return _names_by_library(
            p for each in self._binaries for p in catalog.opened_by(each.binary).items()
        )

    @cached_property
    def _unlinked_plugins(self) -> dict[str, list[str]]:
        """The listed libraries that nothing links, and that one below them may look for by name.

        Such a one reads its folder, as PDAL does, so no constant tells which names it takes.
        """
        needs = {each.fingerprint: self._resolver.needs_of(each) for each in self._binaries}
        linked = [library for each in needs.values() for library in each.values()]
        # A shared wheel is the same for all the wheels that use it.
        for path, binary in () if self._is_split else self._own.items():
            linked += filter(None, (self._resolver.resolve(path, n).library for n in binary.needed))
        return {
            key: self._aliases[key]
            for key in self._declared - {each.fingerprint for each in linked}
            if any(each.binary.symbols.uses_dlopen for each in needs.get(key, {}).values())
        }

    def _placed(self, library: Library) -> VendoredLibrary:
        key, folder, name = library.fingerprint, self._folder_for(library), library.name
        places, aliases = self._places.get(key, []), set(self._aliases.get(key, ()))
        if places and key not in self._declared:
            place = min(places, key=lambda each: (basename(each) != name, each))
            folder, name, aliases = dirname(place), basename(place), set()
        elif self._sdk.libraries.needed_as(library_stem(name)) == library:
            aliases.add(library_stem(name))
        if is_private := self._is_private(library):
            # Any further name would be one that another package can have too.
            openers = (self._listed, self._opened, self._opened_by_the_sdk, self._unlinked_plugins)
            aliases = {alias for each in openers for alias in each.get(key, ())} - {UNWINDER}
            aliases |= {*self._private_aliases.get(key, ())}
            name = with_hash(name, self._private_hash(library))
        path = join(folder, name)
        stubs = {*places, *(join(folder, alias) for alias in aliases)} - {path}
        for each in sorted({path, *stubs}):
            require_nameable(each)
        return VendoredLibrary(
            library=library, path=path, stubs=(*sorted(stubs),), is_private=is_private
        )

    def _folder_for(self, library: Library) -> str:
        """An inner library keeps its place below the others, where their search paths lead."""
        top = layout_of(self._sdk.plan).library_dir
        if not self._sdk.catalog.is_in_library_folder(library):
            for folder in self._sdk.plan.library_dirs:
                if library.path.startswith(f"{folder}/"):
                    return join(top, dirname(library.path.removeprefix(f"{folder}/")))
        return top

    def _is_private(self, library: Library) -> bool:
        if self._resolver.replaces_the_hosts(library) or self._would_capture(library):
            return True
        key = library.fingerprint
        return self._is_listed_as_private(
            library, is_plugin=key in self._plugins and key not in self._found_by_name
        )

    def _is_listed_as_private(self, library: Library, *, is_plugin: bool) -> bool:
        names = {library.name, library_stem(library.name), basename(library.path)}
        plan, globs = self._sdk.plan, self._sdk.plan.usage.private
        if manylinux.needs_its_name(library.name, plan.arch, is_plugin=is_plugin):
            globs = tuple(each for each in globs if each != "*")
        return any(matches(name, globs) for name in names)

    def _would_capture(self, library: Library) -> bool:
        """Whether Python or other packages load its name too. The first copy would serve all."""
        name, arch = library.name, self._sdk.plan.arch
        return bool(manylinux.other_users(name, arch)) and not manylinux.is_tied_to_the_host(name)

    @cached_property
    def _plugins(self) -> set[str]:
        libraries = (self._sdk.libraries[name] for name in self._sdk.usage.plugins)
        catalog = self._sdk.catalog
        inner = (
            catalog.extras[path] for path in catalog.below_prefix.keys() & catalog.extras.keys()
        )
        below_prefix = {e.fingerprint for e in inner if not catalog.is_in_library_folder(e)}
        return {catalog.canonical(each).fingerprint for each in libraries} | below_prefix

    @cached_property
    def _private_needs(self) -> dict[str, list[str]]:
        """What each library needs or opens of the private ones, less the host's replacements."""
        return {
            library.fingerprint: [
                each.fingerprint
                for each in (
                    *self._resolver.needs_of(library).values(),
                    *(each.library for each in self._bare_opens.get(library.fingerprint, [])),
                )
                if self._is_private(each) and not self._resolver.replaces_the_hosts(each)
            ]
            for library in self._binaries
        }

    @cached_property
    def _plugin_loaders(self) -> set[str]:
        return {each.fingerprint for each in self._binaries if is_plugin_loader(each.binary)}

    def _private_hash(self, library: Library) -> str:
        """It covers the private libraries below, whose names end up in this one."""
        below = {library.fingerprint}
        for key in (pending := [library.fingerprint]):
            for needed in self._private_needs[key]:
                if needed not in below:
                    below.add(needed)
                    pending.append(needed)
        # Such a library is told where this wheel's data is, so no other wheel may share it.
        layout = layout_of(self._sdk.plan)
        if layout.prefix and not self._sdk.placeholders.keys().isdisjoint(below):
            pending = [*pending, layout.prefix]
        if not self._plugin_loaders.isdisjoint(below):
            pending = [*pending, layout.library_dir]
        # A copy from release 0.2.0 has the public versions, so it must not get the same name.
        versions = library.binary.defined_versions
        respelled = {spelled_version(each, is_private=True) for each in versions} - {*versions}
        tags = {tag for key in below for tag in self._tags[key]}
        return hashlib.sha256(raw(" ".join([*pending, *sorted(respelled | tags)]))).hexdigest()

    @cached_property
    def _tags(self) -> dict[str, set[str]]:
        """The tags of each library's private symbols. Two copies under one name must agree."""
        tags = {}
        for library in filter(self._is_private, self._binaries):
            statics = (self._statics.get(name, b"") for name in library.binary.symbols.unique)
            own = self._runtime_tags(library).values() or statics
            tags[library.fingerprint] = {tag.decode() for tag in own if tag}
        return tags


def _names_by_library(pairs: Iterable[tuple[str, Library]]) -> dict[str, list[str]]:
    return grouped((library.fingerprint, basename(name)) for name, library in pairs)
