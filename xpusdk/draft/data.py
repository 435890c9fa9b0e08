"""Guess which of the paths that conda's files name a wheel needs, and which it does without."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from glob import escape
from pathlib import Path
from posixpath import dirname
from typing import NamedTuple

from xpusdk.lockfile import write
from xpusdk.sdk.install_paths import usual_prefix
from xpusdk.sdk.libraries import Library
from xpusdk.sdk.prefix import is_covered
from xpusdk.sdk.python_paths import data_folders, expectations, project_sources
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry, Tree
from xpusdk.text import byte_size

_REASONS = {
    r"(s?bin|libexec)(/.*)?": "a wheel gets no programs",
    r"share/(doc|man|info|locale|licenses|gtk-doc)(/.*)?": "it is text for people",
    r"(lib|share)/(cmake|pkgconfig|python[\d.]+)(/.*)?|.*\.(a|la)": "it is for builds",
    r"etc/conda(/.*)?": "it is for conda's environments",
    r"share/(gir-[\d.]+|aclocal|vala|gettext|gdb)(/.*)?": "it is for developers' tools",
    r"share/(icons|themes|applications|thumbnailers|\w+-completion)(/.*)?": "it is for a desktop",
    r"var(/.*)?": "it is written at run time",
}
_NO_LIBRARY = "the file that names it cannot be told the new path"


class Data(NamedTuple):
    """The guesses so far."""

    shipped: tuple[str, ...] = ()
    # Each with its reason.
    unused: tuple[tuple[str, str], ...] = ()


def more_data(
    sdk: ResolvedSdk,
    component: str,
    linkable: Sequence[Library],
    data: Data,
    unloadable: Iterable[str],
) -> Data:
    """Return the next guesses. `sdk` has those so far, whose plugins may name further paths."""
    shipped, unused = list(data.shipped), dict(data.unused)
    unused |= dict.fromkeys(unloadable, "it could not be loaded")
    usage, drafted = sdk.plan.usage, set(map(escape, unused))
    stated = [glob for glob in usage.unused_paths if glob not in drafted]
    for entry, can_be_told in _users(sdk, linkable):
        for path in sdk.prefix.paths_named_by(entry):
            refused = (escape(each) for each, why in unused.items() if why != _NO_LIBRARY)
            if is_covered(path, (*stated, *refused)):
                continue
            reason = next((why for kind, why in _REASONS.items() if re.fullmatch(kind, path)), None)
            if reason:
                unused[path] = reason
            elif not can_be_told:
                unused[path] = _NO_LIBRARY
            elif not is_covered(path, map(escape, shipped)) and _is_lacking(path, sdk, component):
                shipped = [each for each in shipped if not is_covered(each, [escape(path)])]
                shipped.append(path)
    decided = (*stated, *usage.prefix_files, *map(escape, (*shipped, *unused)))
    plugins = _guess_unnamed_plugins(sdk, linkable, decided)
    shipped += plugins.shipped
    unused |= plugins.unused
    # What a library may need stays, although another file will not find it.
    needed = (*usage.prefix_files, *map(escape, shipped))
    shipped += (
        path for path, why in unused.items() if why == _NO_LIBRARY and is_covered(path, needed)
    )
    return Data(tuple(sorted({*shipped})), tuple(sorted(unused.items())))


def _is_lacking(path: str, sdk: ResolvedSdk, component: str) -> bool:
    """An earlier component may have listed the path, and its step copies only its own files."""
    if not is_covered(path, sdk.plan.usage.prefix_files):
        return True
    packages = sdk.prefix.packages
    inner = (
        (each, packages.file_at(each)) for each in packages.walk(packages.locate(path) or path)
    )
    return any(
        file and sdk.plan.archives[file.component].owner == component and not sdk.tree.file_at(each)
        for each, file in inner
    )


def _guess_unnamed_plugins(
    sdk: ResolvedSdk, linkable: Sequence[Library], decided: Sequence[str]
) -> Data:
    """A library that calls dladdr can look beside its own file."""
    shipped, unused = [], []
    for folder, library in _plugin_folders(sdk, linkable):
        if is_covered(folder, decided):
            continue
        if any(each.name == b"dladdr" for each in library.binary.symbols.imports):
            shipped.append(folder)
        elif not _is_near(library, sdk, linkable):
            unused.append((folder, f"{library.name} cannot be told where these plugins are"))
    return Data(tuple(shipped), tuple(unused))


def _plugin_folders(sdk: ResolvedSdk, linkable: Sequence[Library]) -> Iterator[tuple[str, Library]]:
    """Those that a library has no path for, and of which a wheel gets nothing so far."""
    libraries = sdk.resolver.closure([*sdk.resolver.vendored(), *linkable])
    taken = {each.fingerprint for each in libraries}
    for each in libraries:
        folders = sdk.prefix.unnamed_plugins(each.entry).items()
        yield from ((folder, each) for folder, plugins in folders if taken.isdisjoint(plugins))


def _is_near(library: Library, sdk: ResolvedSdk, linkable: Sequence[Library]) -> bool:
    """Whether the project's library calls it directly. Then only the user can do without."""
    needs = (each for user in linkable for each in sdk.resolver.needs_of(user).values())
    return library.fingerprint in {each.fingerprint for each in (*linkable, *needs)}


def linkable_of(sdk: ResolvedSdk, component: str, named: Collection[str]) -> list[Library]:
    """Return what a build may link beside `link`. `named` is what its scripts name."""
    return [
        each
        for each in sdk.libraries.distinct.values()
        if sdk.archive_of(each).owner == component
        if each.entry.component == component or re.sub(r"^lib|\.so.*", "", each.name) in named
    ]


def _users(sdk: ResolvedSdk, linkable: Sequence[Library]) -> Iterator[tuple[Entry, bool]]:
    """What a wheel may hold, and whether each can be told the new paths."""
    binaries = sdk.resolver.closure([*sdk.resolver.vendored(), *linkable])
    libraries = [each.entry for each in binaries if not each.binary.is_program]
    told = {each.value for each in (*libraries, *sdk.texts_read_by(libraries).values())}
    for entry in dict.fromkeys([*(each.entry for each in binaries), *sdk.wheel_files.values()]):
        yield entry, entry.value in told


def prefix_for(data: Data, project: Path, library_dir: str) -> str:
    """Return where the project's Python code looks for the data, or else a folder of our own."""
    for module, file in project_sources(project, library_dir):
        site = file.parents[module.count("/")]
        for folder, prefix in expectations(module, file.read_bytes(), data_folders(data.shipped)):
            if not (site / prefix / folder).exists():
                return prefix
    return usual_prefix(library_dir)


def data_tables(data: Data, component: str, distro: str | None) -> str:
    """Return the step that copies the data into the SDK tree, and its use."""
    tables, copy = "", {}
    for path in data.shipped:
        if "/" not in path:
            copy[f"{escape(path)}/*"] = path
        elif not path.startswith("lib/"):
            copy[escape(path)] = dirname(path)
    if copy:
        tables += write.table("\n[[steps]]", component=component, copy=copy, optional=True)
    return tables + write.table(
        "\n[[uses]]",
        when=[distro] if distro else None,
        prefix_files=tuple(map(escape, data.shipped)) or None,
        unused_paths=tuple(escape(path) for path, _ in data.unused) or None,
        wrapped=True,
    )


def data_guesses(data: Data, packages: Tree) -> Iterator[str]:
    """Yield a sentence for each path."""
    for path in data.shipped:
        files = map(packages.file_at, packages.walk(packages.locate(path) or path))
        size = byte_size(sum(each.size for each in files if each))
        yield f"a library names {path} ({size}), so wheels get it"
    for path, reason in data.unused:
        if path in data.shipped:
            yield f"a program names {path} too, and will not find it"
        else:
            yield f"wheels do without {path}, because {reason}"
