"""Who serves a needed name. Drafting, patching, the proof, the tag and the review all ask here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from posixpath import basename, dirname
from typing import Literal, NamedTuple

from xpusdk.elf.binary import Binary
from xpusdk.elf.loader import route
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.plan import Plan
from xpusdk.sdk import manylinux
from xpusdk.sdk.catalog import Catalog
from xpusdk.sdk.install_paths import installs_outside_site, layout_of
from xpusdk.sdk.libraries import Library, library_stem, without_hash
from xpusdk.sdk.manylinux import CXX_RUNTIME
from xpusdk.sdk.providers import Providers
from xpusdk.sdk.runtimes import GNU_OPENMP, OPENMP, kind_of, openmp_below
from xpusdk.sdk.tree import is_glob, join, matches


class Resolution(NamedTuple):
    """Who serves a name."""

    server: Literal["own", "vendored", "provided", "host", "missing"]
    # The SDK's library of that name. It is set even if the host's is used, or a provider lacks it.
    library: Library | None = None
    # The install path of an own or a provided file.
    path: str | None = None


class WheelPackage(NamedTuple):
    """The binaries that a wheel has before it gets the SDK, by install path."""

    own: Mapping[str, Binary] = {}
    # Those that are builds of the SDK's libraries.
    copies: Mapping[str, Library] = {}
    # Where each needed name of each file leads now.
    found: Mapping[tuple[str, str], str] = {}
    # The toolchain's runtimes that it got earlier and keeps, by their public names.
    runtimes: Mapping[str, str] = {}
    # The libraries that its Python code asks for.
    asked: Sequence[Library] = ()


class Resolver:
    """The answers for one SDK and one package."""

    def __init__(
        self,
        plan: Plan,
        catalog: Catalog,
        providers: Providers,
        declared: Sequence[str],
        assumed: Sequence[str],
        package: WheelPackage,
    ) -> None:
        self.catalog = catalog
        self.served_by = {name: own for name, own in plan.usage.served_by if name not in assumed}
        self._plan = plan
        self._providers = providers
        self._package = package
        self._host_libraries = (*plan.usage.host_libraries, *assumed)
        self._library_dir = layout_of(plan).library_dir
        self._declared = {name: catalog.canonical(catalog.libraries[name]) for name in declared}
        self._declared_names = {library.name for library in self._declared.values()}
        in_site = (path for path in package.own if not installs_outside_site(path))
        self._own_by_name = grouped((basename(path), path) for path in in_site)
        # The libraries that manylinux lists, and that the SDK's copy must serve all the same.
        self._replaced = {
            each.name for each in package.copies.values() if self.is_system(each.name)
        }
        while outgrown := self._outgrown():
            self._replaced |= outgrown

    def resolve(self, file: str | Library | None, name: str) -> Resolution:
        """Return who serves a name for a file of the package, a library of the SDK, or anyone."""
        if isinstance(file, str) and (own := self._own_library(file, name)):
            return Resolution("own", path=own)
        if server := self.served_by.get(basename(name)):
            return Resolution("own", path=self._nearest(self._library_dir, server))
        if shared := self._providers_openmp(name):
            return shared
        if runtime := self._package.runtimes.get(name):
            return Resolution("own", path=runtime)
        library = self._in_sdk(file, name)
        if self._is_left_to_the_host(name, library):
            return Resolution("host", library)
        if library:
            return self.serving(library)
        if own := self._nearest(self._library_dir, basename(name)):
            return Resolution("own", path=own) if own != file else Resolution("missing")
        return Resolution("missing")

    def serving(self, library: Library) -> Resolution:
        """Return whether a library of the SDK is vendored, or where its provider has it."""
        if self._plan.archives[library.entry.component].role.is_shipped:
            return Resolution("vendored", library)
        path = self._providers.path_of(library)
        return Resolution("provided" if path else "missing", library, path)

    def may_come_from_host(self, name: str) -> bool:
        """Return whether a wheel that lacks this library can count on the host to have it."""
        return self.is_system(name) or self.is_host_library(basename(name))

    def is_host_library(self, name: str) -> bool:
        """Return whether the name is left to the host, although manylinux may not list it."""
        return matches(name, self._host_libraries)

    def is_system(self, name: str) -> bool:
        """Return whether manylinux lists the name."""
        return manylinux.is_system(name, self._plan.arch)

    def replaces_the_hosts(self, library: Library) -> bool:
        """Return whether it is vendored only because the host's own may be too old, or absent."""
        is_outgrown = library.name in self._replaced and library.name not in self._declared_names
        return is_outgrown or not self._plan.archives[library.entry.component].role.is_copied

    def _shares_cxx_with_the_outside(self) -> bool:
        """Whether the wheel calls the C++ code of a provider or a host library."""
        users: list[tuple[str | Library, Binary]] = [*self._package.own.items()]
        users += [(each, each.binary) for each in self.vendored()]
        return any(self.cxx_from_outside(*user) for user in users)

    def cxx_from_outside(self, file: str | Library, binary: Binary) -> str | None:
        """Return a library outside the wheel with which a file must share its C++ runtime."""
        for name in binary.needed:
            server, library, _ = self.resolve(file, name)
            is_outside = server == "provided" or (server == "host" and self.is_host_library(name))
            if library and is_outside and CXX_RUNTIME in library.binary.needed:
                mangled = (each for each in binary.symbols.imports if each.name.startswith(b"_Z"))
                if any(map(library.binary.symbols.offer, mangled)):
                    return name
        return None

    def _providers_openmp(self, name: str) -> Resolution | None:
        """A thread of one OpenMP runtime is thread 0 of 1 to another."""
        if (kind := kind_of(name)) not in OPENMP:
            return None
        runtimes = self._openmp
        if kind in runtimes and runtimes[kind] is None:
            return Resolution("host" if self.may_come_from_host(name) else "missing")
        path = runtimes.get(kind)
        if path is None and kind == GNU_OPENMP:
            path = next(filter(None, runtimes.values()), None)
        return Resolution("provided", path=path) if path else None

    @cached_property
    def _openmp(self) -> dict[str, str | None]:
        paths = (self.serving(library).path for library in self._declared.values())
        return openmp_below(self._providers, filter(None, paths))

    def needs_of(self, library: Library) -> dict[str, Library]:
        """Return the vendored libraries that this one needs, by needed name."""
        answers = ((name, self.resolve(library, name)) for name in library.binary.needed)
        return {
            n: each.library for n, each in answers if each.library and each.server == "vendored"
        }

    def closure(self, libraries: Iterable[Library]) -> list[Library]:
        """Return these libraries, and then all the vendored ones that they need."""
        found = {library.fingerprint: library for library in libraries}
        for library in (pending := list(found.values())):
            for needed in self.needs_of(library).values():
                if needed.fingerprint not in found:
                    found[needed.fingerprint] = needed
                    pending.append(needed)
        return pending

    def vendored(self) -> list[Library]:
        """Return the SDK's binaries that the wheel gets: declared, held, needed or opened."""
        wanted = [*self._declared.values(), *self.catalog.extras.values()]
        for path, library in self._package.copies.items():
            is_vendored = self.resolve(None, library.name).server == "vendored"
            if is_vendored and not self.is_unselected(path):
                wanted.append(self.catalog.canonical(library))
        for path, binary in self._package.own.items():
            answers = (self.resolve(path, name) for name in binary.needed)
            wanted += [a.library for a in answers if a.library and a.server == "vendored"]
            opened = self._plugins_of(binary).items()
            wanted += [each for name, each in opened if name not in self._own_by_name]
        asked = {each.name: each for each in self._package.asked}
        opened = self._loadable(self.only_ours(asked)).items()
        wanted += [each for name, each in opened if name not in self._own_by_name]
        found = self.closure(each for each in wanted if self.serving(each).server == "vendored")
        while True:
            plugins = (each for user in found for each in self._plugins_of(user.binary).values())
            if len(more := self.closure([*found, *plugins])) == len(found):
                return found
            found = more

    def opened_by(self, binary: Binary) -> dict[str, Library]:
        """Return the libraries that a binary names, and that only this wheel can bring."""
        return self.only_ours(self.catalog.opened_by(binary))

    def only_ours(self, libraries: Mapping[str, Library]) -> dict[str, Library]:
        """Return those that neither the host, a provider nor another feature brings."""
        return {
            name: library
            for name, library in libraries.items()
            if self.resolve(None, library.name).server == "vendored"
            and not (self.is_unselected(name) or self.is_host_library(name))
        }

    def unmet_needs(self, library: Library) -> list[str]:
        """Return the names that nothing serves, of a library and of those that it needs."""
        needs = ((each, name) for each in self.closure([library]) for name in each.binary.needed)
        unmet = (name for each, name in needs if self.resolve(each, name).server == "missing")
        return list(dict.fromkeys(unmet))

    def _plugins_of(self, binary: Binary) -> dict[str, Library]:
        return self._loadable(self.opened_by(binary))

    def _loadable(self, libraries: Mapping[str, Library]) -> dict[str, Library]:
        return {name: each for name, each in libraries.items() if not self.unmet_needs(each)}

    def is_unselected(self, name: str) -> bool:
        """Return whether only other features put a library of this name into a wheel."""
        name, (stems, globs) = without_hash(basename(name)), self._unselected
        stem = library_stem(name)
        return (stem in stems or matches(name, globs)) and stem not in self._selected_stems

    @cached_property
    def _unselected(self) -> tuple[set[str], tuple[str, ...]]:
        others = self._plan.unselected_libraries
        return set(map(library_stem, others)), tuple(filter(is_glob, others))

    @cached_property
    def _selected_stems(self) -> set[str]:
        libraries = self.closure([*self._declared.values(), *self.catalog.extras.values()])
        needed = (basename(name) for each in libraries for name in self.needs_of(each))
        names = (*self._declared, *needed, *(each.name for each in libraries))
        return {library_stem(without_hash(name)) for name in names}

    def _own_library(self, path: str, name: str) -> str | None:
        if (found := self._package.found.get((path, name))) in self._package.own:
            return found
        if path in self._package.own:
            return self._nearest(dirname(path), basename(name), but=path)
        return None

    def _nearest(self, folder: str, name: str, but: str | None = None) -> str | None:
        """The nearest of the package's own libraries that has this name."""
        others = (other for other in self._own_by_name.get(name, ()) if other != but)
        start = join(folder, name)
        return min(others, key=lambda other: route(start, dirname(other)).count("/"), default=None)

    def _in_sdk(self, file: str | Library | None, name: str) -> Library | None:
        copies, catalog = self._package.copies, self.catalog
        user = copies.get(file) if isinstance(file, str) else file
        library = catalog.find(user, name) or catalog.find(user, without_hash(basename(name)))
        if library is None and isinstance(file, str):
            # The package may hold a copy under a name of its own.
            copy = copies.get(self._package.found.get((file, name), ""))
            return copy and catalog.canonical(copy)
        return library

    def _is_left_to_the_host(self, name: str, library: Library | None) -> bool:
        if library is None:
            return self.may_come_from_host(name)
        if library.name in self._declared_names:
            return False
        plain = without_hash(basename(name))
        is_system = self.is_system(plain) and library.name not in self._replaced
        return is_system or self.is_host_library(plain)

    def _outgrown(self) -> set[str]:
        """Listed libraries of which a file needs more than every host is sure to have.

        The choice holds for the whole wheel, so that all its files share one C++ runtime.
        """
        policy = manylinux.policy_for(self._plan.arch, self._plan.baseline)
        if policy is None or not self._replaceable:
            return set()
        outgrown = set()
        for user in (*self._package.own.values(), *(each.binary for each in self.vendored())):
            for name in map(without_hash, user.needed):
                copy = self._replaceable.get(name)
                if copy and not manylinux.host_suffices(policy, name, user, copy.binary):
                    outgrown.add(copy.name)
        if CXX_RUNTIME in outgrown and self._shares_cxx_with_the_outside():
            outgrown.remove(CXX_RUNTIME)
        return outgrown - self._replaced

    @cached_property
    def _replaceable(self) -> dict[str, Library]:
        listed = manylinux.policies(self._plan.arch)[-1].libraries
        names = (name for name in listed if not manylinux.is_tied_to_the_host(name))
        return {name: each for name in names if (each := self.catalog.find(None, name))}
