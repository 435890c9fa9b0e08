"""Find and add the store's entries, among other processes and other users."""

from __future__ import annotations

import hashlib
import itertools
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from xpusdk.errors import explained_os_errors
from xpusdk.events import Note, Report
from xpusdk.fetcher.errors import CancelledError
from xpusdk.fetcher.store import manifests
from xpusdk.files import flocked, read_sealed, share, write_sealed
from xpusdk.scratch import (
    remove_abandoned,
    remove_folder,
    scratch_folder,
    scratch_folders,
    temporary_folder,
)
from xpusdk.sdk.tree import Tree

ARCHIVES = "archives/sha256"
TREES = "derived/v1/trees"
CACHE = "derived/v1/libraries"
TOOLS = "derived/v1/toolchains"
SDK_TREES = "derived/v1/sdks"
BUILDS = "derived/v1/builds"
# Of the hex digits that name a folder in those three.
KEY_LENGTH = 16
ROOTS = "roots"
PARTIAL = "partial"
LOCKS = "locks"
WORKSPACES = "tmp"
_FOLDERS = (
    LOCKS,
    "archives",
    ARCHIVES,
    "derived",
    "derived/v1",
    TREES,
    CACHE,
    TOOLS,
    SDK_TREES,
    BUILDS,
    PARTIAL,
    WORKSPACES,
)
_IF_FULL = "free some space there (`xpusdk store gc` may help)"


class Store:
    """An open store. What another user's files keep it from saving lasts for this run only."""

    def __init__(self, root: Path, home: Path, workspace: Path, has_locks: bool) -> None:
        """New entries go to `home`: the root itself, or a temporary folder if that is read-only."""
        self._roots = list(dict.fromkeys([home, root]))
        self._workspace = workspace
        self._has_locks = has_locks
        self._numbers = itertools.count()
        self._unsaved: dict[str, Path] = {}
        self.home = home
        self.cache = home / CACHE
        self.is_lasting = home == root

    def new_folder(self) -> Path:
        """Scratch space on the store's file system, removed when the store is closed."""
        folder = self._workspace / str(next(self._numbers))
        folder.mkdir()
        return folder

    @contextmanager
    def build_folder(self, project: str) -> Iterator[Path]:
        """Yield an empty folder. Its path recurs, as a host's compiler writes that into files."""
        with ExitStack() as stack:
            for number in itertools.count():
                facts = os.fsencode(f"{os.geteuid()} {number} {project}")
                name = hashlib.sha256(facts).hexdigest()[:KEY_LENGTH]
                with suppress(BlockingIOError):
                    is_locked = stack.enter_context(flocked(self.home / LOCKS / name, wait=False))
                    break
            folder = (self.home / BUILDS / name if is_locked else self.new_folder()).resolve()
            # A build that was killed has left its files.
            remove_folder(folder)
            folder.mkdir()
            stack.callback(remove_folder, folder)
            yield folder

    def archive(self, sha256: str) -> Path | None:
        """Return the stored archive, or None. Its hash is not verified here."""
        paths = (root / ARCHIVES / sha256 for root in self._roots)
        return self._unsaved.get(sha256) or next((p for p in paths if os.access(p, os.R_OK)), None)

    def tree(self, key: str, *, rehash: bool = False) -> Tree | None:
        """The unpacked archive, unless it is missing or damaged."""
        trees = (manifests.load(root / TREES / key, rehash=rehash) for root in self._roots)
        return next((tree for tree in trees if tree), None)

    def tree_hash(self, key: str, tree: Tree) -> str:
        """It takes a pass over every file, so it is kept."""
        if known := next(
            filter(None, (read_sealed(r / TREES / key / "t1") for r in self._roots)), ""
        ):
            return str(known)
        value, note = tree.content_hash(), self.home / TREES / key / "t1"
        with suppress(OSError):
            write_sealed(note, value)
            share(note, self.home)
        return value

    def add_archive(self, sha256: str, file: Path, url: str) -> None:
        """Move a verified file into the store."""
        target = self.home / ARCHIVES / sha256
        # First, since the note is what shows that xpusdk made the archive.
        note = self.new_folder() / "url"
        note.write_text(url + "\n", encoding="utf-8")
        try:
            for source, place in ((note, target.with_suffix(".url")), (file, target)):
                share(source, self.home)
                os.replace(source, place)
        except PermissionError:
            self._unsaved[sha256] = file.replace(note.with_name("archive"))

    def add_tree(self, key: str, staged: Path, tree: Tree) -> Tree:
        """Move unpacked files into the store, and return their tree at its new place."""
        folder = self.home / TREES / key
        for path in (staged, *staged.iterdir()):
            share(path, self.home)
        manifests.save(staged, tree)
        share(staged / manifests.NAME, self.home)
        try:
            staged.rename(folder)
        except OSError:
            if not os.access(folder, os.W_OK | os.X_OK) or folder.stat().st_mode & stat.S_ISVTX:
                return tree
            # Mend the entry file by file, since another process may be reading its sound ones.
            for file in staged.iterdir():
                file.replace(folder / file.name)
            manifests.save(folder, tree)
        return manifests.located(folder, manifests.rows_of(tree))

    def partial(self, sha256: str) -> Path:
        """Where a download is kept between runs. Without locks it can't be shared safely."""
        kept = self.home / PARTIAL / sha256
        parts = (path for path in (kept, kept.with_suffix(".ledger")) if path.exists())
        is_ours = all(path.stat().st_uid == os.geteuid() for path in parts)
        can_lock = self._has_locks and os.access(self.home / LOCKS / sha256, os.R_OK)
        return kept if is_ours and can_lock else self._workspace / sha256

    @contextmanager
    def turn(self, sha256: str, cancelled: threading.Event, waiting: Report) -> Iterator[None]:
        """Be the only one who works on an archive."""
        lock = self.home / LOCKS / sha256
        with ExitStack() as stack:
            for attempt in itertools.count():
                with suppress(BlockingIOError):
                    stack.enter_context(flocked(lock, wait=False))
                    break
                if attempt == 20:
                    waiting(Note("waiting for another xpusdk that is fetching the same archive"))
                if cancelled.wait(0.05):
                    raise CancelledError
            share(lock, self.home)
            yield


@contextmanager
def open_store(root: Path, report: Report) -> Iterator[Store]:
    """Yield the store, which `gc` leaves alone until the block ends."""
    with ExitStack() as stack:
        home = root
        if not root.exists():
            root.mkdir(parents=True, exist_ok=True)
        folders = (path for name in ("", *_FOLDERS) if os.path.exists(path := root / name))
        if closed := [path for path in folders if not os.access(path, os.W_OK | os.X_OK)]:
            # A store that is read-only in part was not meant to be.
            text = f"{closed[0]} is read-only, so nothing new will be kept in the store"
            report(Note(text, "detail" if closed[0] == root else "warning"))
            home = stack.enter_context(temporary_folder())
            stack.enter_context(kept_from_gc(root))
        stack.enter_context(explained_os_errors(home, _IF_FULL))
        for name in _FOLDERS:
            with suppress(FileExistsError):
                (home / name).mkdir()
                share(home / name, home)
        # `gc` takes this lock exclusively.
        has_locks = stack.enter_context(flocked(home / LOCKS / "store", shared=True))
        share(home / LOCKS / "store", home)
        if has_locks:
            remove_abandoned(workspaces(home))
        workspace = stack.enter_context(scratch_folder(home / WORKSPACES))
        share(workspace, home)
        yield Store(root, home, workspace, has_locks)


@contextmanager
def kept_from_gc(root: Path) -> Iterator[None]:
    """For a reader, who may not be able to write."""
    with ExitStack() as stack:
        if os.path.exists(root / LOCKS / "store"):
            stack.enter_context(flocked(root / LOCKS / "store", shared=True))
        yield


def workspaces(root: Path) -> list[Path]:
    """The scratch folders that xpusdk made. The store may be in a folder with a tmp/ of its own."""
    return scratch_folders(root / WORKSPACES)
