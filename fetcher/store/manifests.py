"""An unpacked archive in the store: a folder of files named by hash, and their manifest."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from xpusdk.files import fingerprint_of, read_sealed, signature, write_sealed
from xpusdk.sdk.tree import Entry, Tree

NAME = "manifest"


def rows_of(tree: Tree) -> list[list[Any]]:
    """Return a tree's entries as a manifest lists them."""
    return [[path, entry.kind, entry.value, entry.size] for path, entry in tree.entries.items()]


def save(folder: Path, tree: Tree) -> None:
    """Declare `folder` complete."""
    hashes = {entry.value for entry in tree.entries.values() if entry.is_file}
    signatures = {name: signature(os.stat(f"{folder}/{name}")) for name in hashes}
    write_sealed(folder / NAME, {"entries": rows_of(tree), "signatures": signatures})


def load(folder: Path, *, rehash: bool) -> Tree | None:
    """None if anything is missing or damaged.

    A file is hashed only if it was touched since it was last seen whole, as happens to all of
    them when a CI cache is restored, or if `rehash` is set.
    """
    if (manifest := read_sealed(folder / NAME)) is None:
        return None
    known, current = manifest["signatures"], {}
    for name, old in known.items():
        try:
            current[name] = signature(os.stat(f"{folder}/{name}"))
        except (FileNotFoundError, PermissionError):
            return None
        if not os.access(f"{folder}/{name}", os.R_OK):
            return None
        if (rehash or current[name] != old) and fingerprint_of(f"{folder}/{name}") != name:
            with suppress(OSError):
                # Others trust the signatures, and this damage may not show in them.
                write_sealed(folder / NAME, {**manifest, "signatures": {**known, name: None}})
            return None
    if current != known:
        with suppress(OSError):
            write_sealed(folder / NAME, {**manifest, "signatures": current})
    return located(folder, manifest["entries"])


def located(folder: Path, rows: list[list[Any]]) -> Tree:
    """The tree, with its files found in `folder`."""
    tree = Tree()
    for path, kind, value, size in rows:
        source = f"{folder}/{value}" if kind in ("file", "executable") else ""
        tree.put(path, Entry(kind=kind, value=value, size=size, source=source))
    return tree
