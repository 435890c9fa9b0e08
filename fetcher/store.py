"""The store: archives by hash, and what is derived from them. docs/architecture.md has the map."""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xpusdk.events import Note, Report
from xpusdk.fetcher import manifest
from xpusdk.fetcher.errors import CancelledError
from xpusdk.files import flocked
from xpusdk.sdk.tree import Tree

ARCHIVES = "archives/sha256"
DERIVED = "derived"
TREES = "derived/v1/trees"
CACHE = "derived/v1/libraries"
PARTIAL = "partial"
LOCKS = "locks"
WORKSPACES = "tmp"
_FOLDERS = (ARCHIVES, TREES, CACHE, PARTIAL, LOCKS, WORKSPACES)
# A workspace is locked a moment after it is made.
_WORKSPACE_GRACE = 60


class Store:
    def __init__(self, root: Path, home: Path, workspace: Path, has_locks: bool) -> None:
        """New entries go to `home`: the root itself, or a temporary folder if that is read-only."""
        self._roots = list(dict.fromkeys([home, root]))
        self._home = home
        self._workspace = workspace
        self._has_locks = has_locks
        self._numbers = itertools.count()
        self.cache = home / CACHE

    def new_folder(self) -> Path:
        """Scratch space on the store's file system, removed when the store is closed."""
        folder = self._workspace / str(next(self._numbers))
        folder.mkdir()
        return folder

    def archive(self, sha256: str) -> Path | None:
        paths = (root / ARCHIVES / sha256 for root in self._roots)
        return next((path for path in paths if path.exists()), None)

    def tree(self, sha256: str, *, rehash: bool = False) -> Tree | None:
        """The unpacked archive, unless it is missing or damaged."""
        trees = (manifest.load(root / TREES / sha256, rehash=rehash) for root in self._roots)
        return next((tree for tree in trees if tree), None)

    def add_archive(self, sha256: str, file: Path, url: str) -> None:
        target = self._home / ARCHIVES / sha256
        os.replace(file, target)
        target.with_suffix(".url").write_text(url + "\n", encoding="utf-8")

    def add_tree(self, sha256: str, staged: Path, tree: Tree) -> Tree:
        folder = self._home / TREES / sha256
        manifest.save(staged, tree)
        try:
            staged.rename(folder)
        except OSError:
            # Mend the entry file by file, since another process may be reading its sound ones.
            for file in staged.iterdir():
                file.replace(folder / file.name)
            manifest.save(folder, tree)
        return manifest.located(folder, manifest.rows_of(tree))

    def partial(self, sha256: str) -> Path:
        """Where a download is kept between runs. Without locks it can't be shared safely."""
        return (self._home / PARTIAL if self._has_locks else self._workspace) / sha256

    @contextmanager
    def turn(self, sha256: str, cancelled: threading.Event, waiting: Report) -> Iterator[None]:
        """Be the only one who works on an archive."""
        with ExitStack() as stack:
            for attempt in itertools.count():
                with suppress(BlockingIOError):
                    stack.enter_context(flocked(self._home / LOCKS / sha256, wait=False))
                    break
                if attempt == 20:
                    waiting(Note("waiting for another xpusdk that is fetching the same archive"))
                if cancelled.wait(0.05):
                    raise CancelledError
            yield


@contextmanager
def open_store(root: Path, report: Report) -> Iterator[Store]:
    with ExitStack() as stack:
        home = root
        if not root.exists():
            root.mkdir(parents=True, exist_ok=True)
        if not all(os.access(path, os.W_OK) for path in (root, *_existing_folders(root))):
            report(Note(f"the store {root} is read-only, so nothing new will be kept", "detail"))
            home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="xpusdk-")))
            if (root / LOCKS / "store").exists():
                stack.enter_context(flocked(root / LOCKS / "store", shared=True))
        (home / LOCKS).mkdir(exist_ok=True)
        # `gc` takes this lock exclusively.
        has_locks = stack.enter_context(flocked(home / LOCKS / "store", shared=True))
        for name in _FOLDERS:
            (home / name).mkdir(parents=True, exist_ok=True)
        if has_locks:
            _remove_dead_workspaces(home / WORKSPACES)
        workspace = home / WORKSPACES / os.urandom(8).hex()
        workspace.mkdir()
        stack.callback(shutil.rmtree, workspace, ignore_errors=True)
        stack.enter_context(flocked(workspace / "alive"))
        yield Store(root, home, workspace, has_locks)


def _existing_folders(root: Path) -> list[Path]:
    return [root / name for name in _FOLDERS if (root / name).exists()]


def _remove_dead_workspaces(folder: Path) -> None:
    for workspace in folder.iterdir():
        with suppress(OSError):
            if time.time() - workspace.stat().st_mtime > _WORKSPACE_GRACE:
                with flocked(workspace / "alive", wait=False):
                    shutil.rmtree(workspace)
