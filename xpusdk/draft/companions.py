"""Find what a build against a conda package needs, and the package's dependencies lack.

A conda package depends on what it needs to run. Headers, link names and .pc files are often in
other packages, its companions.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from posixpath import dirname, normpath

from xpusdk.draft.pkg_config import Module, modules_of, reached_from
from xpusdk.draft.project_files import ProjectFiles, included_by
from xpusdk.lockfile.model import Usage
from xpusdk.sdk.build_needs import BuildNeed, name_of_package, name_stem
from xpusdk.sdk.conda import merged_prefix
from xpusdk.sdk.libraries import Libraries, Library
from xpusdk.sdk.tree import Tree, join


def own_packages(parts: Mapping[str, Tree]) -> dict[str, Tree]:
    """Return the first package, and those that are further parts of the same project."""
    stems = {name: name_stem(name_of_package(files)) for name, files in parts.items()}
    return {name: parts[name] for name in parts if stems[name] == next(iter(stems.values()))}


def unmet_needs(
    parts: Mapping[str, Tree], project: ProjectFiles, is_served: Callable[[str], bool]
) -> list[BuildNeed]:
    """Return what the project and the first package ask for, and none of the packages has.

    `is_served` says whether the host supplies a library.
    """
    prefix, own, main = merged_prefix(parts), own_packages(parts), next(iter(parts))
    libraries = Libraries(prefix, ("lib",), Usage())
    linked = [each for each in libraries.distinct.values() if each.entry.component in own]
    modules = _modules_behind(prefix, own)
    named = {*project.libraries, *(name for each in modules for name in each.libraries)}
    included = [BuildNeed("header", name, main) for name in project.headers]
    needs = [
        *(BuildNeed("module", name, each.component) for each in modules for name in each.requires),
        *_link_names(libraries, linked, named),
        *(
            BuildNeed("soname", name, each.entry.component)
            for each in linked
            for name in each.binary.needed
            if not is_served(name)
        ),
        *_of_headers(prefix, own, included),
        *included,
    ]
    unmet = [need for need in dict.fromkeys(needs) if not need.path_in(prefix)]
    if linked and not any(files.is_folder("include") for files in own.values()):
        unmet.insert(0, BuildNeed("headers", name_of_package(parts[main]), main))
    return [need._replace(source=name_of_package(parts[need.source])) for need in unmet]


def _modules_behind(prefix: Tree, own: Mapping[str, Tree]) -> list[Module]:
    modules = modules_of(prefix)
    names = reached_from((name for name in modules if modules[name].component in own), modules)
    return [modules[name] for name in names if name in modules]


def _link_names(
    libraries: Libraries, linked: Sequence[Library], named: Collection[str]
) -> Iterator[BuildNeed]:
    """Projects often link what their library links, too."""
    needed = {name for each in linked for name in each.binary.needed}
    for library in libraries.distinct.values():
        if found := re.match(r"lib(.+)\.so\.", library.name):
            is_asked_for = library in linked or found[1] in named
            if is_asked_for or library.name in needed:
                yield BuildNeed("library", found[1], library.entry.component, not is_asked_for)


def _of_headers(
    prefix: Tree, own: Mapping[str, Tree], included: Iterable[BuildNeed]
) -> Iterator[BuildNeed]:
    """The system's headers are among these, and those of other platforms."""
    place_of = cache(lambda name: BuildNeed("header", name).path_in(prefix))
    headers = (path for path in prefix.entries if "/include/" in f"/{path}")
    pending = [path for path in headers if prefix.entries[path].component in own]
    pending += filter(None, (place_of(each.name) for each in included))
    seen = set(pending)
    for path in pending:
        if not (file := prefix.file_at(path)):
            continue
        for name in included_by(Path(file.source)):
            beside = normpath(join(dirname(path), name))
            place = beside if beside in prefix.entries else place_of(name)
            if place is None:
                yield BuildNeed("header", name, file.component)
            elif place not in seen:
                seen.add(place)
                pending.append(place)
