"""A plan together with the tree that it makes: what the assembler and the review are handed."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from posixpath import basename
from types import MappingProxyType

from xpusdk.elf.binary import Binary
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.model import Usage
from xpusdk.lockfile.plan import Archive, Plan, plan_without_sdk
from xpusdk.lockfile.prefixes import rivals
from xpusdk.sdk import conda
from xpusdk.sdk.catalog import Catalog
from xpusdk.sdk.edits import Editor, declared_search_paths, routes_to_siblings, served_needs
from xpusdk.sdk.install_paths import layout_of
from xpusdk.sdk.libraries import Libraries, Library, library_stem, without_hash
from xpusdk.sdk.prefix import Prefix
from xpusdk.sdk.providers import Providers
from xpusdk.sdk.resolver import Resolver, WheelPackage
from xpusdk.sdk.steps import root_of, run_steps
from xpusdk.sdk.tree import Entry, Tree, is_glob, join, matches
from xpusdk.sdk.vendor_data import VendorData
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


def resolve_sdk(
    plan: Plan, contents: Mapping[str, Tree], editor: Editor | None, memo: Memo | None = None
) -> ResolvedSdk:
    """Return the SDK that a plan makes of each archive's `contents`. Nothing else builds one.

    An archive that is left out is not copied. Without an `editor`, no file's bytes are changed.
    """
    memo = memo or Memo()
    copied = plan.copied
    if (key := (*copied.values(), *plan.steps)) not in memo.trees:
        at_hand = {name: contents[name] for name in copied if name in contents}
        memo.trees[key] = run_steps(plan.steps, copied, at_hand)
    tree, notes = memo.trees[key]
    sdk = ResolvedSdk(plan, MappingProxyType(dict(contents)), tree, tuple(notes), memo.binaries)
    if editor:
        sdk = _edited(sdk, declared_search_paths(plan.steps, tree, sdk.libraries, editor))
        if plan.self_contained:
            sdk = _edited(sdk, routes_to_siblings(sdk.resolver, editor))
        if plan.is_served:
            sdk = _edited(sdk, served_needs(plan.usage, sdk.libraries, editor))
    return sdk


def _edited(sdk: ResolvedSdk, files: Iterable[tuple[str, Entry]]) -> ResolvedSdk:
    changed = dict(files)
    return replace(sdk, tree=sdk.tree.with_entries(changed)) if changed else sdk


def empty_sdk(arch: str) -> ResolvedSdk:
    """Return the SDK of a wheel that has none."""
    return resolve_sdk(plan_without_sdk(arch), {}, None)


@dataclass(frozen=True, eq=False)
class ResolvedSdk:
    """An SDK tree in memory. It never changes, so all that is derived from it is kept."""

    plan: Plan
    contents: Mapping[str, Tree]
    tree: Tree
    # One for each file that a later step replaced.
    notes: tuple[str, ...]
    _binaries: dict[str, Binary | None]
    # Libraries that are not at hand, and count as present as the host's do.
    assumed: tuple[str, ...] = ()

    @cached_property
    def libraries(self) -> Libraries:
        """The libraries in the library folders, by every name."""
        return Libraries(self.tree, self.plan.library_dirs, self.plan.usage, self._binaries)

    @cached_property
    def runtimes(self) -> Libraries:
        """The toolchain's libraries, if their packages are at hand. They are not in the tree."""
        packages = {n: tree for n, tree in self.contents.items() if n in self.plan.tools}
        return Libraries(conda.merged_prefix(packages), ("lib",), Usage(), self._binaries)

    @cached_property
    def placeholders(self) -> dict[str, conda.Placeholder]:
        """The build prefix in each file that conda would rewrite, by fingerprint."""
        return dict(pair for tree in self.contents.values() for pair in conda.placeholders(tree))

    @cached_property
    def prefix(self) -> Prefix:
        """Its conda packages, with the files that no step copies too."""
        packages = {n: tree for n, tree in self._copied.items() if conda.is_package(tree)}
        return Prefix(conda.merged_prefix(packages), self.placeholders)

    @cached_property
    def vendor_data(self) -> VendorData:
        """What its other archives would install, with the files that no step copies too."""
        others = {n: tree for n, tree in self._copied.items() if not conda.is_package(tree)}
        return VendorData([(t, root_of(self.plan.archives[n], t)) for n, t in others.items()])

    @cached_property
    def _copied(self) -> dict[str, Tree]:
        copied = self.plan.copied
        return {name: tree for name, tree in self.contents.items() if name in copied}

    @cached_property
    def catalog(self) -> Catalog:
        """All its binaries, also those that only a search path leads to."""
        return Catalog(
            self.tree,
            self.plan.usage,
            self.libraries,
            self.runtimes,
            self.providers.by_name,
            layout_of(self.plan).prefix,
            self._data_paths,
        )

    def _data_paths(self, binary: Binary) -> list[str]:
        libraries = self.libraries.distinct.values()
        own = next((each for each in libraries if each.entry.source == binary.symbols.path), None)
        return self.prefix.paths_named_by(own.entry) if own else []

    @cached_property
    def providers(self) -> Providers:
        """What its providers install."""
        return Providers(self.plan, self.contents, self.libraries)

    @cached_property
    def resolver(self) -> Resolver:
        """Who serves each name, for a package that has no binaries of its own."""
        return self.resolver_for(WheelPackage())

    def resolver_for(self, package: WheelPackage) -> Resolver:
        """Return who serves each name for this package."""
        return Resolver(
            self.plan, self.catalog, self.providers, self.declared, self.assumed, package
        )

    @cached_property
    def usage(self) -> Usage:
        """The plan's, with each glob replaced by the names that it matches."""
        usage = self.plan.usage
        plugins = tuple(name for name in self._expanded(usage.plugins) if name in self.libraries)
        return usage._replace(
            link=self._expanded(usage.link),
            vendor=tuple(dict.fromkeys([*self._expanded(usage.vendor), *plugins])),
            plugins=plugins,
            dlopen=tuple(
                (name, symbols) for glob, symbols in usage.dlopen for name in self._expanded([glob])
            ),
        )

    @cached_property
    def declared(self) -> list[str]:
        """The names of the shared libraries that every wheel gets."""
        served = dict(self.usage.served_by)
        return [n for n in self.usage.libraries if n in self.libraries and n not in served]

    def library_path(self, name: str) -> str | None:
        """The path in the tree that a library is linked by."""
        paths = (join(folder, name) for folder in self.plan.library_dirs)
        return next((path for path in paths if self.tree.file_at(path)), None)

    def archive_of(self, library: Library) -> Archive:
        """Return the archive that a library came from."""
        return self.plan.archives[library.entry.component]

    def damage_of(self, name: str) -> XpusdkError | None:
        """Return what is wrong with the library of this name, if the tree's file is damaged."""
        entry = self.tree.file_at(path := self.library_path(basename(name)) or "")
        if entry is None or self.libraries.binary_of(entry, path):
            return None
        return self.libraries.damaged.get(entry.value)

    def is_host_library(self, name: str) -> bool:
        """Return whether `host-libraries` matches the name."""
        return name in self.assumed or matches(name, self.plan.usage.host_libraries)

    def keeps_executable_stack(self, path: str) -> bool:
        """Return whether `executable-stack` matches a file of the wheel."""
        name = without_hash(basename(path))
        return any(matches(n, self.plan.usage.executable_stack) for n in (name, library_stem(name)))

    def is_static(self, name: str) -> bool:
        """Return whether the tree has a static library of this name."""
        if not (entry := self.tree.file_at(self.library_path(name) or "")):
            return False
        with open(entry.source, "rb") as file:
            return file.read(len(_STATIC_MAGIC)) == _STATIC_MAGIC

    def require_declared(self) -> None:
        """Fail unless the tree has the libraries and folders that the recipe names."""
        raise_together("the providers cannot be used", list(self.providers.problems()))
        problems = [
            self._no_library(name)
            for name in self.usage.libraries
            if name not in self.libraries and not (name in self.usage.link and self.is_static(name))
        ]
        problems += [*contradictions(self.usage), *self._unprovided()]
        problems += [
            XpusdkError(lacks_include_folder(folder))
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

    def _unprovided(self) -> Iterator[XpusdkError]:
        for library in (self.libraries[name] for name in self.declared):
            provider = self.archive_of(library).role.provider
            if provider and not self.providers.path_of(library):
                yield XpusdkError(
                    f"the provider {self.plan.archives[provider].label} lacks {library.name}",
                    hint="if it was made with --split, depend on its shared wheel instead",
                )

    def require_usable(self) -> None:
        """Fail on all that `fetch` or `wheel` would refuse in the recipe."""
        self.require_declared()
        if self._rivals:
            self.require_no_rival_of(each.entry for each in self.resolver.vendored())
        for path, entry in (*self.wheel_files.items(), *self.licences()):
            if not path.isprintable() or "\\" in path:
                raise XpusdkError(
                    f"{entry.component} has a file whose name a wheel cannot hold",
                    found=path,
                    expected="printable UTF-8 with no backslash",
                    hint="narrow `wheel-files` or `license-files`, or remove the file in a step",
                )

    def require_no_rival_of(self, shipped: Iterable[Entry]) -> None:
        """Fail if two builds of a conda package differ in one of these files."""
        fingerprints, problems = {entry.value for entry in shipped}, []
        for name, builds in self._rivals.items():
            if path := conda.contested_path(
                [self.contents[b.component] for b in builds], fingerprints
            ):
                problem = XpusdkError(
                    f"the SDK has two builds of {name}, and only one of them can supply {path}",
                    subject=(name,),
                    found=[f"{each.file_name} for {each.owner}" for each in builds],
                    hint="run `xpusdk lock`, which solves all conda components together",
                )
                problems.append(problem)
        raise_together("the conda components disagree", problems)

    @cached_property
    def _rivals(self) -> dict[str, list[Archive]]:
        packages = {
            each.url: each
            for name, each in self.plan.copied.items()
            if each.source.is_prefix and each.role.is_shipped and name in self.contents
        }
        return {name: [packages[url] for url in urls] for name, urls in rivals(packages).items()}

    @cached_property
    def wheel_files(self) -> dict[str, Entry]:
        """The files that `wheel-files` adds, by where they install."""
        return {at: self.tree.entries[path] for at, path in self.catalog.wheel_sources.items()}

    def data_paths_of(self, entry: Entry) -> list[str]:
        """Return the paths below the prefix that a file names, and a package or a step fills."""
        return self.prefix.paths_named_by(entry) + self.prefix.placed_for(entry, self.tree)

    def ships_below_prefix(self, path: str) -> bool:
        """Return whether `prefix-files` has this file, or any file in this folder."""
        start = f"{layout_of(self.plan).prefix}/{path}/"
        return any(f"{place}/".startswith(start) for place in self.catalog.below_prefix)

    def texts_read_by(self, libraries: Iterable[Entry]) -> dict[str, Entry]:
        """Return the text files of `prefix-files` that have a placeholder, by install path.

        They count only if one of these libraries names them, and so can be led to a rewritten copy.
        """
        top = layout_of(self.plan).prefix
        named = tuple({f"{top}/{p}" for each in libraries for p in self.prefix.spelled_in(each)})
        files = ((place, self.wheel_files[place]) for place in self.catalog.below_prefix)
        return {
            place: entry
            for place, entry in files
            if (placeholder := self.placeholders.get(entry.value)) and placeholder.is_text
            if place.startswith(named)
        }

    def licences(self) -> Iterator[tuple[str, Entry]]:
        """Each component's licence files, as `component/path`."""
        for name, contents in self.contents.items():
            if not (archive := self.plan.archives[name]).role.is_shipped:
                continue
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

    def _expanded(self, patterns: Iterable[str]) -> tuple[str, ...]:
        """A glob gives each library that it matches once, under its shortest matching name."""
        names: list[str] = []
        for pattern in patterns:
            found: dict[str, str] = {}
            if is_glob(pattern) and pattern not in self.libraries:
                for name in sorted(self._names_like(pattern), key=len):
                    if matches(name, [pattern]) and not self.is_host_library(name):
                        if library := self.libraries.get(name):
                            found.setdefault(library.name, name)
                        elif pattern.endswith(".a") and self.is_static(name):
                            found[name] = name
            names += sorted(found.values()) or [pattern]
        return tuple(dict.fromkeys(names))

    def _names_like(self, pattern: str) -> list[str]:
        """The names in the library folders that start as the glob does."""
        start = re.split(r"[*?[]", pattern)[0]
        names = self.file_names
        return names[bisect_left(names, start) : bisect_left(names, f"{start}\U0010ffff")]

    @cached_property
    def file_names(self) -> list[str]:
        """The names in the library folders, sorted."""
        folders = (self.tree.locate(folder) or folder for folder in self.plan.library_dirs)
        return sorted(name for folder in folders for name in self.tree.names_in(folder))

    def _no_library(self, name: str) -> XpusdkError:
        if entry := self.tree.file_at(self.library_path(name) or ""):
            if damage := self.damage_of(name):
                return damage
            if self.is_static(name):
                return XpusdkError(f"{name} is a static library, which only `link` can name")
            return XpusdkError(
                f"{name} from {entry.component} is not a shared library",
                found=f"a file of {entry.size:,} bytes",
                hint="an archive that was packed on Windows may have lost its symlinks: name the "
                "real file, or restore the link with a `symlink` step",
            )
        return XpusdkError(
            lacks_library(name, self.plan),
            found=abridged(list(self.libraries), _LISTED_NAMES) or "no libraries",
        )


def lacks_library(name: str, plan: Plan) -> str:
    """Return the message for a library that the recipe uses, and that the tree does not have."""
    folders = ", ".join(plan.library_dirs)
    return f"the lockfile uses {name}, but its steps put no such library in {folders}"


def lacks_include_folder(folder: str) -> str:
    """Return the message for such an include folder."""
    return f"the lockfile's steps do not make its include folder {folder}"


def contradictions(usage: Usage) -> list[XpusdkError]:
    """What is wrong with a recipe whatever its archives hold."""
    return [
        XpusdkError(f"the lockfile declares {name} both as vendored and as the host's")
        for name in usage.libraries
        if not is_glob(name) and matches(name, usage.host_libraries)
    ]
