"""Temporary folders. A later run removes those that a killed one has left."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from xpusdk.files import flocked, uninterrupted

# The process that uses a folder holds a lock on this file in it.
_LOCK = "alive"
# A folder is locked a moment after it is made.
_GRACE_SECONDS = 60


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a new folder in TMPDIR, by its real path."""
    parent = Path(tempfile.gettempdir()).resolve()
    remove_abandoned(filter(_is_our_users, scratch_folders(parent)))
    with scratch_folder(parent) as folder:
        yield folder


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield a new, private folder in `parent`. It holds nothing but its lock file."""
    folder = parent / f"xpusdk-{os.urandom(8).hex()}"
    try:
        folder.mkdir(0o700)
        with flocked(folder / _LOCK):
            yield folder
    finally:
        with suppress(OSError):
            remove_folder(folder)


def scratch_folders(parent: Path) -> list[Path]:
    """Return the folders that xpusdk has made there, in use or not."""
    named = parent.glob("xpusdk-" + "[0-9a-f]" * 16)
    return sorted(path for path in named if path.is_dir() and not path.is_symlink())


def remove_abandoned(folders: Iterable[Path]) -> None:
    """Remove those whose process has ended. Without locks, none can be told from the others."""
    for folder in folders:
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _GRACE_SECONDS:
                with flocked(folder / _LOCK, wait=False) as is_locked:
                    if is_locked:
                        remove_folder(folder)


def remove_folder(folder: Path) -> None:
    """Remove it, if it exists, even if a build has made parts of it read-only."""
    # When Ctrl-C hits `rmtree` as it closes a folder, it raises an OSError in its place.
    with uninterrupted():
        shutil.rmtree(folder, ignore_errors=True)
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                if not path.is_symlink():
                    path.chmod(0o700)
        if folder.exists():
            shutil.rmtree(folder)


def _is_our_users(folder: Path) -> bool:
    with suppress(OSError):
        return folder.lstat().st_uid == os.geteuid()
    return False
