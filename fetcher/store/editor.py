"""Change the files of an SDK tree, and keep the results in the store."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from xpusdk.elf.patchelf import Patch, patch_file, patchelf_version
from xpusdk.fetcher.store.entries import Store
from xpusdk.files import fingerprint_of
from xpusdk.sdk.libraries import Library
from xpusdk.sdk.tree import Entry, Tree


class StoreEditor:
    """The `Editor` whose files are derived entries of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def with_search_path(self, library: Library, entries: tuple[str, ...]) -> Entry:
        """Return the library's file with this RUNPATH, as `patchelf --set-rpath` leaves it."""
        return self._patched(library, Patch(search_path=entries, path_kind="RUNPATH"))

    def with_needs(self, library: Library, renamed: tuple[tuple[str, str], ...]) -> Entry:
        """Return the library's file with these needed names replaced."""
        binary = library.binary
        return self._patched(library, Patch(binary.search_path, binary.path_kind, renamed=renamed))

    def _patched(self, library: Library, patch: Patch) -> Entry:
        entry = library.entry
        return self._derived(
            entry,
            [patch, patchelf_version()],
            lambda target: patch_file(entry.source, target, library.binary, patch, library.path),
        )

    def _derived(self, entry: Entry, facts: list[object], write: Callable[[Path], object]) -> Entry:
        key = f"{hashlib.sha256(json.dumps([entry.value, *facts]).encode()).hexdigest()}.patched"
        if not (tree := self._store.tree(key)):
            staged, tree = self._store.new_folder(), Tree()
            write(staged / "new")
            file = (staged / "new").rename(staged / fingerprint_of(staged / "new"))
            tree.put("library", Entry("file", file.name, file.stat().st_size, str(file)))
            tree = self._store.add_tree(key, staged, tree)
        return tree.entries["library"]._replace(kind=entry.kind, component=entry.component)
