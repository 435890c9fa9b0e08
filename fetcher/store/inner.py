"""An archive inside an archive. It has the limits of any other, and a tree of its own."""

from __future__ import annotations

import hashlib
import threading
from pathlib import Path
from posixpath import basename

from xpusdk import formats
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.archives.stream import whole_file
from xpusdk.fetcher.archives.unpack import unpack, verified
from xpusdk.fetcher.store.entries import Store
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import Tree
from xpusdk.text import abridged, raw

_NAMED = 6


def inner_contents(
    archive: Archive, outer: Tree, glob: str, store: Store, cancelled: threading.Event
) -> Tree:
    """Return the files of the one archive in `outer` that the glob matches."""
    found = {path: entry for _, path in outer.glob(glob) if (entry := outer.file_at(path))}
    if len(found) != 1:
        present = [*found] or [path for path in outer.entries if formats.by_name(path)]
        raise XpusdkError(
            f"`inner` must match one file of {archive.label}, and `{glob}` matches {len(found)}",
            where=archive.url,
            found=abridged(present, _NAMED) or None,
        )
    ((path, entry),) = found.items()
    key = f"{hashlib.sha256(raw(f'{entry.value} {basename(path)}')).hexdigest()}.inner"
    if tree := store.tree(key):
        return tree
    inner = archive._replace(url=f"file:///{basename(path)}", format=formats.key_for(path))
    try:
        unpacked = unpack(whole_file(Path(entry.source), cancelled), store.new_folder(), inner)
        return store.add_tree(key, unpacked.staged, verified(unpacked, None, path))
    except XpusdkError as error:
        what = f"{path} inside {archive.label} cannot be unpacked: {error.what}"
        raise XpusdkError(what, where=archive.url) from None
