"""The steps that set a library's search path in the SDK tree. The store keeps the results."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from posixpath import dirname

from xpusdk.elf.loader import Loader, route
from xpusdk.fetcher.store.entries import Store
from xpusdk.files import fingerprint_of
from xpusdk.sdk.libraries import Library
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry, Tree


def set_search_paths(sdk: ResolvedSdk, store: Store) -> None:
    wanted = {
        library.path: (library, tuple(value.split(":")))
        for step in sdk.plan.steps
        for pattern, value in step.search_path
        for _, path in sdk.tree.glob(pattern)
        if (library := sdk.libraries.at(path))
    }
    _apply(sdk, store, wanted)
    if sdk.plan.self_contained:
        _apply(sdk, store, {each.path: (each, entries) for each, entries in _routes(sdk)})


def _apply(
    sdk: ResolvedSdk, store: Store, wanted: dict[str, tuple[Library, tuple[str, ...]]]
) -> None:
    for path, (library, entries) in wanted.items():
        if entries != library.binary.search_path:
            sdk.replace_file(path, _patched(library, entries, store))


def _routes(sdk: ResolvedSdk) -> Iterator[tuple[Library, tuple[str, ...]]]:
    """The libraries that don't find all their siblings, with search paths that do."""
    libraries = sdk.libraries.distinct.values()
    loader = Loader({library.path: library.binary for library in libraries})
    for library in libraries:
        names = (name for name in library.binary.needed if not sdk.is_host_library(name))
        folders = {
            dirname(other.path) for name in names if (other := sdk.libraries.needed_as(name))
        }
        if lacking := sorted(folders.difference(loader.search_folders(library.path))):
            routes = (route(library.path, folder) for folder in lacking)
            yield library, (*routes, *library.binary.search_path)


def _patched(library: Library, entries: tuple[str, ...], store: Store) -> Entry:
    from xpusdk.elf.patchelf import Patch, patch_file, patchelf_version

    # As `patchelf --set-rpath` does, which is what vendors' scripts run.
    patch = Patch(search_path=entries, path_kind="RUNPATH")
    facts = json.dumps([library.entry.value, patch, patchelf_version()])
    key = f"{hashlib.sha256(facts.encode()).hexdigest()}.patched"
    if not (tree := store.tree(key)):
        staged, tree = store.new_folder(), Tree()
        patch_file(library.entry.source, staged / "new", library.binary, patch, library.path)
        file = (staged / "new").rename(staged / fingerprint_of(staged / "new"))
        tree.put("library", Entry("file", file.name, file.stat().st_size, str(file)))
        tree = store.add_tree(key, staged, tree)
    return tree.entries["library"]._replace(
        kind=library.entry.kind, component=library.entry.component
    )
