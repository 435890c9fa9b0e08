"""The contents of an `--override`: a local folder or archive, which has no pin."""

from __future__ import annotations

import os
import stat
import threading
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.archives.limits import MAX_MEMBERS, MAX_PATH_DEPTH
from xpusdk.fetcher.archives.stream import whole_file
from xpusdk.fetcher.archives.unpack import is_apple_double, unpack, verified
from xpusdk.files import fingerprint_of
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import FOLDER, Entry, Tree, file_kind, join
from xpusdk.text import from_raw


def local_contents(archive: Archive, path: Path, staged: Path, cancelled: threading.Event) -> Tree:
    """Return the files of a folder, or of an archive that is unpacked into `staged`."""
    try:
        if not path.is_dir():
            return verified(unpack(whole_file(path, cancelled), staged, archive), None, str(path))
        tree = Tree()
        _scan(os.fsencode(path.absolute()), "", tree)
        return tree
    except XpusdkError as error:
        raise XpusdkError(f"the override cannot be used: {error.what}", where=path) from None


def _scan(folder: bytes, inner: str, tree: Tree) -> None:
    if len(tree.entries) > MAX_MEMBERS or inner.count("/") > MAX_PATH_DEPTH:
        raise XpusdkError(
            f"it is over the limit of {MAX_MEMBERS:,} files or {MAX_PATH_DEPTH} levels"
        )
    with os.scandir(folder) as listing:
        items = sorted(listing, key=lambda item: item.name)
    for item in items:
        path, status = join(inner, from_raw(item.name)), item.stat(follow_symlinks=False)
        if is_apple_double(path) or item.name == b".git":
            continue
        if stat.S_ISDIR(status.st_mode):
            tree.put(path, FOLDER)
            _scan(item.path, path, tree)
        elif stat.S_ISLNK(status.st_mode):
            tree.put(path, Entry("link", from_raw(os.readlink(item.path))))
        elif stat.S_ISREG(status.st_mode):
            kind, source = file_kind(status.st_mode), os.fsdecode(item.path)
            tree.put(path, Entry(kind, fingerprint_of(source), status.st_size, source))
        else:
            tree.put(path, Entry("special"))
