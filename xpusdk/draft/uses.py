"""Guess how programs use a new component: what they link, and what wheels get."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from glob import escape
from posixpath import basename
from typing import NamedTuple

from xpusdk.draft.layout import is_linkable, is_python_module
from xpusdk.draft.pkg_config import Module, modules_of, unmet_requirements
from xpusdk.lockfile.model import Usage, grouped
from xpusdk.lockfile.names import package_name
from xpusdk.sdk import manylinux
from xpusdk.sdk.libraries import Library, is_library_name, library_stem
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import join
from xpusdk.text import abridged

# With more, linking them all is unlikely to be what anyone wants.
_LINKED_AT_MOST = 3
_NAMED = 4
# So many plugins with one prefix come and go between releases.
_FAMILY = 4
_OTHER_BUILD = re.compile(r"([_-](debug|dbg|static|asan|tsan|pic|d|g|p)|d)(?=\.(so|a)$)")
_PLUGIN = re.compile(r"[_-]plugin[_-]")
# Nearly every conda package depends on some of these.
_COMPILER_RUNTIME = re.compile(r"lib(gcc|stdcxx|gomp|gfortran)|_openmp_mutex")


class Uses(NamedTuple):
    """How programs would use a new component."""

    usage: Usage
    # The link names that it lacks, with their targets.
    symlinks: tuple[tuple[str, str], ...]
    # The members of a family of plugins that are not vendored, so that one glob names the rest.
    removed: tuple[str, ...]
    remarks: list[str]


def uses_of(sdk: ResolvedSdk, component: str) -> Uses:
    """Return the guess. `sdk` has the component's files, and does not use them yet."""
    draft = _Draft(sdk, component)
    link = draft.linked()
    plugins, unloadable = draft.plugins(link)
    shipped = draft.shipped([*link, *plugins])
    plugins = list(dict.fromkeys([*plugins, *draft.opened_among(shipped)]))
    names, removed = draft.plugin_names(plugins, shipped)
    usage = Usage(
        include_dirs=draft.include_dirs(link),
        link=(*(library_stem(each.name) for each in link), *draft.static_libraries()),
        plugins=names,
        private=draft.private_names(plugins),
    )
    remarks = list(draft.gaps(link, unloadable))
    if unmet := unmet_requirements(sdk.tree, component):
        remarks.append(
            f"its pkg-config files require {', '.join(f'{each}.pc' for each in unmet)}, which the "
            "SDK tree lacks. If your build fails without them, add the packages that have their "
            "headers"
        )
    if removed:
        remarks.append(f"a step removes {len(removed)} more that the glob in `plugins` would bring")
    return Uses(usage, symlinks=draft.link_names(link), removed=removed, remarks=remarks)


class _Draft:
    """One component among the libraries of an SDK."""

    def __init__(self, sdk: ResolvedSdk, component: str) -> None:
        self._sdk = sdk
        self._component = component
        self._archive = sdk.plan.archives[component]
        self._closure = sdk.resolver.closure
        self._folder = sdk.plan.library_dirs[0]
        libraries = self.own(sdk.libraries.distinct.values())
        is_provided = not self._archive.role.is_shipped
        usable = [each for each in libraries if is_linkable(each, is_provided=is_provided)]
        stems = {library_stem(each.name) for each in usable}
        self._new = [each for each in usable if not _is_other_build(library_stem(each.name), stems)]

    def own(self, libraries: Iterable[Library]) -> list[Library]:
        """Return those that the component brings."""
        return [each for each in libraries if self._sdk.archive_of(each).owner == self._component]

    def shipped(self, libraries: Iterable[Library]) -> list[Library]:
        """Return all that a wheel gets, if it gets these."""
        return self._closure(
            [*(self._sdk.libraries[name] for name in self._sdk.declared), *libraries]
        )

    def linked(self) -> list[Library]:
        """Return what programs link: nothing, if the component only serves an earlier one."""
        earlier = self.shipped(())
        is_dependency = self.own([*earlier, *self._opened(earlier)])
        if is_dependency and not self._archive.source.is_prefix:
            return []
        # Of a conda prefix, the package that was asked for counts, unless it only needs others.
        main = [each for each in self._new if each.entry.component == self._component]
        main = main or self._behind_link_names()
        if namesakes := self._namesakes(main or self._new):
            return namesakes
        # A framework's own module loads the rest, and is what its operators link.
        modules = list(filter(is_python_module, main))
        main = [each for each in main if not _PLUGIN.search(each.name)] or main
        return self._central(modules or main or self._stood_for())

    def _behind_link_names(self) -> list[Library]:
        """conda's zlib has only the name libz.so, and the file comes from another package."""
        names = self._sdk.contents[self._component].names_in("lib")
        named = set(map(self._sdk.libraries.get, names))
        return [each for each in self._new if each in named]

    def _stood_for(self) -> list[Library]:
        """What a conda package with no library means. One with plugins means those."""
        contents = self._sdk.contents[self._component]
        if any(map(is_library_name, contents.entries)):
            return []
        packages = ((each, package_name(self._sdk.archive_of(each).url).name) for each in self._new)
        if contents.is_folder("include"):
            # Its headers may be those of its own parts, as brotli's are libbrotlienc's.
            whole = _plain(package_name(self._archive.url).name)
            return [each for each, package in packages if _plain(package).startswith(whole)]
        return [each for each, package in packages if not _COMPILER_RUNTIME.match(package)]

    def plugins(self, link: Sequence[Library]) -> tuple[list[Library], list[Library]]:
        """Return what may be dlopen'ed: the libraries that can load, and those that cannot."""
        if not self._archive.role.is_shipped:
            return [], []
        shipped, linked = set(self.shipped(link)), set(link)
        # A conda prefix has many packages that need the linked one, and are no plugins.
        candidates = () if self._archive.source.is_prefix else self._new
        pending = self._opened(self.shipped(link)) + [
            c for c in candidates if linked & {*self._closure([c])[1:]}
        ]
        plugins, unloadable = list[Library](), dict[Library, None]()
        for library in pending:
            if library in shipped or library in unloadable:
                continue
            if self._unmet(library):
                unloadable[library] = None
            else:
                plugins.append(library)
                shipped.update(closure := self._closure([library]))
                pending += self._opened(closure[:1])
        return plugins, list(unloadable)

    def plugin_names(
        self, plugins: Sequence[Library], shipped: Sequence[Library]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return `plugins`, and what must be removed so that its globs bring nothing more."""
        counts = Counter(
            each.name.partition("_")[0] + "_" for each in self.own(plugins) if "_" in each.name
        )
        families = tuple(prefix for prefix, count in counts.items() if count >= _FAMILY)
        names = {self._lasting_name(each) for each in plugins if not each.name.startswith(families)}
        left_out = set(self.own(self._sdk.libraries.distinct.values())).difference(shipped)
        removed = (each for each in left_out if each.name.startswith(families))
        return (
            tuple(sorted(names | {f"{escape(prefix)}*" for prefix in families})),
            tuple(
                sorted(
                    join(self._folder, f"{escape(library_stem(each.name))}*") for each in removed
                )
            ),
        )

    def opened_among(self, shipped: Sequence[Library]) -> list[Library]:
        """Return the libraries that wheels get anyway, and that one of them opens by name."""
        known = {self._sdk.libraries[name] for name in self._sdk.usage.plugins}
        opened = set(self._opened(shipped)) - known if self._archive.role.is_shipped else ()
        return [each for each in shipped if each in opened and not self._is_contested(each)]

    def private_names(self, plugins: Sequence[Library]) -> tuple[str, ...]:
        """Return `private`: all, unless that would rename the libraries of an earlier component."""
        if not self._archive.role.is_shipped or "*" in self._sdk.usage.private:
            return ()
        archives = self._sdk.plan.copied.values()
        if all(each.owner == self._component for each in archives if each.role.is_shipped):
            # This also covers what a later component, or a later solution, brings.
            return ("*",)
        opened = set(plugins)
        private = (each for each in self._new if not self._keeps_its_name(each, each in opened))
        return tuple(sorted({f"{escape(library_stem(each.name))}*" for each in private}))

    def include_dirs(self, link: Sequence[Library]) -> tuple[str, ...]:
        """Return the folders with its headers. Debian keeps some in a folder for each machine."""
        owners = {
            e.component.partition("/")[0]
            for p, e in self._sdk.tree.entries.items()
            if p.startswith("include/")
        }
        folders = (
            ("include", f"include/{self._sdk.plan.arch}-linux-gnu")
            if self._component in owners
            else ()
        )
        stated = (
            folder for each in self._modules_of(link).values() for folder in each.include_dirs
        )
        known = self._sdk.usage.include_dirs
        new = (each for each in dict.fromkeys([*folders, *stated]) if each not in known)
        return tuple(filter(self._sdk.tree.is_folder, new))

    def static_libraries(self) -> list[str]:
        """Return the static libraries to link, if the component has no shared ones."""
        tree = self._sdk.tree
        names = [] if self._new else tree.names_in(self._folder)
        own = [n for n in names if tree.entries[join(self._folder, n)].component == self._component]
        static = [name for name in own if self._sdk.is_static(name)]
        # An earlier component may have the shared build, as with Debian's -dev packages.
        unique = (
            name
            for name in static
            if f"{name.removesuffix('.a')}.so" not in self._sdk.libraries.stems
        )
        return [name for name in unique if not _is_other_build(name, set(static))][:_LINKED_AT_MOST]

    def link_names(self, link: Sequence[Library]) -> tuple[tuple[str, str], ...]:
        """Return the link names that the tree lacks, with their targets."""
        modules = self._modules_of(link)
        named = {f"lib{name}.so" for each in modules.values() for name in each.libraries}
        wanted = [*link, *(each for each in self._new if library_stem(each.name) in named)]
        links = {library_stem(each.name): each for each in wanted}
        # Where v.pc says -lv-1.7, distributions also offer -lv.
        for name, module in modules.items():
            if re.fullmatch(rf"{re.escape(name)}-[\d.]+", module.libraries[0]):
                links[f"lib{name}.so"] = links[f"lib{module.libraries[0]}.so"]
        return tuple(
            (join(self._folder, name), self._lasting_name(library))
            for name, library in links.items()
            if name not in self._sdk.libraries
        )

    def gaps(self, link: Sequence[Library], unloadable: Sequence[Library]) -> Iterator[str]:
        """Yield a remark for each library that needs what the SDK does not have."""
        libraries = self._sdk.libraries
        for each in (
            *link,
            *(libraries[name] for name in self._sdk.usage.link if name in libraries),
        ):
            if unmet := self._unmet(each):
                yield (
                    f"{each.name} needs {abridged(unmet, _NAMED)}: add the package that has it, or "
                    "list it under `host-libraries`"
                )
        for each in self.own(unloadable):
            names = abridged(self._unmet(each), _NAMED)
            yield f"{each.name} may be dlopen'ed, and is left out since it needs {names}"

    def _modules_of(self, link: Sequence[Library]) -> dict[str, Module]:
        """The pkg-config files that are about these libraries, which they name first."""
        stems = {library_stem(each.name) for each in link}
        return {
            name: each
            for name, each in modules_of(self._sdk.tree).items()
            if each.libraries and f"lib{each.libraries[0]}.so" in stems
        }

    def _keeps_its_name(self, library: Library, is_plugin: bool) -> bool:
        is_spared = manylinux.needs_its_name(library.name, self._sdk.plan.arch, is_plugin=is_plugin)
        return is_spared or self._sdk.is_host_library(library.name)

    def _unmet(self, library: Library) -> list[str]:
        needs = ((each, name) for each in self._closure([library]) for name in each.binary.needed)
        unmet = (
            name
            for each, name in needs
            if self._sdk.resolver.resolve(each, name).server == "missing"
        )
        return [] if not self._archive.role.is_shipped else list(dict.fromkeys(unmet))

    def _opened(self, libraries: Iterable[Library]) -> list[Library]:
        found = (
            each for user in libraries for each in self._sdk.catalog.opened_by(user.binary).values()
        )
        return [
            each
            for each in found
            if self._sdk.resolver.resolve(None, each.name).server == "vendored"
        ]

    def _is_contested(self, library: Library) -> bool:
        return manylinux.other_users(library.name, self._sdk.plan.arch) is not None

    def _namesakes(self, libraries: Sequence[Library]) -> list[Library]:
        names = filter(None, (package_name(self._archive.url).name, self._component))
        words = "|".join(re.escape(_plain(re.sub("-dev(el)?$", "", name))) for name in names)
        return [
            each
            for each in libraries
            if re.fullmatch(rf"({words})(rt|c|\d*)", _plain(basename(each.name).partition(".")[0]))
        ]

    def _central(self, libraries: Sequence[Library]) -> list[Library]:
        """The few that nothing loads; else the one that most others load, or that opens most."""
        opened = {each: self._opened([each]) for each in libraries}
        loaded = Counter(o for each in libraries for o in (*self._needs(each), *opened[each]))
        if 0 < len(tops := [each for each in libraries if each not in loaded]) <= _LINKED_AT_MOST:
            return tops
        return sorted(libraries, key=lambda each: -loaded[each] - len(opened[each]))[:1]

    def _needs(self, library: Library) -> list[Library]:
        direct = (
            self._sdk.resolver.resolve(library, name).library for name in library.binary.needed
        )
        return self._closure(filter(None, direct))

    def _lasting_name(self, library: Library) -> str:
        """A name that survives a new SONAME."""
        stem, libraries = library_stem(library.name), self._sdk.libraries
        if libraries.get(stem) == library:
            return stem
        names = self._names_by_stem.get(stem, [])
        if names and stem not in names and all(libraries[name] == library for name in names):
            return f"{escape(stem)}.*"
        return next(name for name in (*names, *libraries) if libraries[name] == library)

    @cached_property
    def _names_by_stem(self) -> dict[str, list[str]]:
        return grouped((library_stem(name), name) for name in self._sdk.libraries)


def _plain(name: str) -> str:
    return re.sub(r"^lib|[^a-z0-9+]", "", name.lower())


def _is_other_build(name: str, names: set[str]) -> bool:
    """Such as libv_debug.so beside libv.so."""
    return (plain := _OTHER_BUILD.sub("", name)) != name and plain in names
