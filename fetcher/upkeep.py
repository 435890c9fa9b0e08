"""List, verify and clean the store."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.fetcher import manifest, store
from xpusdk.files import flocked, sha256_of


@dataclass(frozen=True)
class Item:
    kind: str
    path: Path
    size: int
    # Where an archive, or the archive of a tree, came from.
    url: str | None


def items(root: Path) -> list[Item]:
    def item(kind: str, path: Path) -> Item:
        note = root / store.ARCHIVES / f"{path.stem}.url"
        url = note.read_text("utf-8", "replace").strip() if note.is_file() else None
        return Item(kind, path, _size(path), url)

    current = {(root / folder).parent for folder in (store.TREES, store.CACHE)}
    return [
        *(item("archive", path) for path in _by_hash(root / store.ARCHIVES)),
        *(item("tree", path) for path in _by_hash(root / store.TREES)),
        *(item("library", path) for path in _children(root / store.CACHE)),
        *(item("partial", path) for path in _children(root / store.PARTIAL)),
        *(item("scratch", path) for path in _children(root / store.WORKSPACES)),
        # Derived by another release of xpusdk.
        *(item("derived", path) for path in _children(root / store.DERIVED) if path not in current),
    ]


def damage(root: Path) -> tuple[list[Item], list[Item]]:
    """Hash every archive and tree. Returns them all, and the damaged ones."""
    checked = [item for item in items(root) if item.kind in ("archive", "tree")]
    return checked, [item for item in checked if not _is_sound(item)]


def collect_garbage(
    root: Path, drop_archive: Callable[[str], bool], report: Report, *, dry_run: bool
) -> list[Item]:
    """Remove what can be derived again, and the archives whose hash `drop_archive` accepts."""
    if not (root / store.LOCKS).is_dir():
        return []
    with ExitStack() as stack:
        if not dry_run:
            _take_over(root, stack, report)
        everything = items(root)
        archives = {item.path.name: item for item in everything if item.kind == "archive"}

        def goes(item: Item) -> bool:
            name = item.path.name
            if item.kind not in ("archive", "tree") or drop_archive(name):
                return True
            # Without a sound archive, the tree is the last copy.
            return item.kind == "tree" and name in archives and _is_sound(archives[name])

        garbage = [item for item in everything if goes(item)]
        for item in [] if dry_run else garbage:
            if item.path.is_dir():
                shutil.rmtree(item.path)
            else:
                item.path.unlink()
            if item.kind == "archive":
                item.path.with_suffix(".url").unlink(missing_ok=True)
        return garbage


def _take_over(root: Path, stack: ExitStack, report: Report) -> None:
    lock = root / store.LOCKS / "store"
    try:
        has_locks = stack.enter_context(flocked(lock, wait=False))
    except BlockingIOError:
        report(Note("waiting until no other xpusdk uses the store"))
        has_locks = stack.enter_context(flocked(lock))
    if not has_locks:
        raise XpusdkError(
            "the store's file system has no locks, so gc cannot tell what is in use",
            where=root,
            hint=f"when no build is running, remove its `{store.DERIVED}` and `tmp` folders",
        )


def _is_sound(item: Item) -> bool:
    if item.kind == "archive":
        return sha256_of(item.path) == item.path.name
    return manifest.load(item.path, rehash=True) is not None


def _children(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []


def _by_hash(folder: Path) -> Iterator[Path]:
    return (path for path in _children(folder) if re.fullmatch("[0-9a-f]{64}", path.name))


def _size(path: Path) -> int:
    """Other processes may be removing files as they are counted."""
    try:
        return sum(map(_size, path.iterdir())) if path.is_dir() else os.lstat(path).st_size
    except FileNotFoundError:
        return 0
