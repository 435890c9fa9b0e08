"""Bring an SDK tree on disk in line with a resolved SDK, touching only what differs."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from xpusdk.fetcher import stamp
from xpusdk.fetcher.build_files import build_files
from xpusdk.files import clone, fingerprint_of, flocked, read_sealed, write_sealed
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import FOLDER, Entry, file_kind
from xpusdk.text import from_raw, raw

_COPYING_THREADS = 4


class Changes(NamedTuple):
    written: list[str]
    removed: list[str]
    # Those among them that someone else had edited or added.
    tampered: list[str]


def update_tree(out: Path, sdk: ResolvedSdk, warnings: list[str]) -> Changes:
    stamp.require_ownable(out)
    own = out / stamp.OWN
    own.mkdir(parents=True, exist_ok=True)
    with flocked(own / "lock"):
        staging = own / "staging"
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            wanted = {**sdk.tree.entries, **_own_entries(sdk, staging)}
            # Remembered apart from the stamp, which is gone while the tree is in between.
            tops = stamp.top_names(wanted).union(read_sealed(own / "folders") or ())
            changes = _compare(out, wanted, dict(stamp.survey(out, tops)))
            # All that needs space comes first, so that a full disk leaves the old tree whole.
            staged = _stage(staging, {path: wanted[path] for path in changes.written})
            write_sealed(own / "folders", sorted(tops))
            (out / stamp.STAMP).unlink(missing_ok=True)
            _apply(out, sdk, changes, staged)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        entries = {
            path: [entry.kind, entry.value, stamp.look_of(os.lstat(_on_disk(out, path)))]
            for path, entry in wanted.items()
        }
        write_sealed(own / "folders", sorted(stamp.top_names(wanted)))
        write_sealed(out / stamp.STAMP, stamp.Stamp(stamp.plan_key(sdk.plan), entries, warnings))
    return changes


def _on_disk(out: Path, path: str) -> bytes:
    return os.fsencode(out) + b"/" + raw(path)


def _own_entries(sdk: ResolvedSdk, staging: Path) -> dict[str, Entry]:
    entries = {}
    for number, (path, text) in enumerate(build_files(sdk).items()):
        data, source = raw(text), staging / f"own-{number}"
        source.write_bytes(data)
        if folder := path.rpartition("/")[0]:
            entries[folder] = FOLDER
        entries[path] = Entry("file", blake3(data).hexdigest(), len(data), str(source))
    return entries


def _compare(
    out: Path, wanted: Mapping[str, Entry], present: Mapping[str, os.stat_result]
) -> Changes:
    old = stamp.read_stamp(out)
    right, removed, tampered = set(), [], []
    for path, status in present.items():
        entry = wanted.get(path)
        kind, value, look = old.entries.get(path, [None] * 3) if old else [None] * 3
        untouched = look == stamp.look_of(status)
        if entry and (
            (kind, value) == entry[:2] if untouched else _holds(_on_disk(out, path), status, entry)
        ):
            right.add(path)
            continue
        if entry is None or entry.kind == "folder" or stat.S_ISDIR(status.st_mode):
            removed.append(path)
        if old and not untouched:
            tampered.append(path)
    return Changes(sorted(wanted.keys() - right), removed, tampered)


def _holds(path: bytes, status: os.stat_result, entry: Entry) -> bool:
    if stat.S_ISLNK(status.st_mode):
        return entry[:2] == ("link", from_raw(os.readlink(path)))
    if not stat.S_ISREG(status.st_mode):
        return entry.kind == "folder" and stat.S_ISDIR(status.st_mode)
    same_shape = (file_kind(status.st_mode), status.st_size) == (entry.kind, entry.size)
    return same_shape and fingerprint_of(path) == entry.value


def _stage(staging: Path, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    """Copies, never links into the store: builds run patchelf on these files in place."""
    places = {path: _on_disk(staging, str(number)) for number, path in enumerate(entries)}

    def make(path: str) -> None:
        entry = entries[path]
        if entry.kind == "folder":
            os.mkdir(places[path])
        elif entry.kind == "link":
            os.symlink(raw(entry.value), places[path])
        else:
            clone(entry.source, places[path], 0o777 if entry.kind == "executable" else 0o666)

    with ThreadPoolExecutor(_COPYING_THREADS) as pool:
        large = {path: pool.submit(make, path) for path in entries if entries[path].size > 1 << 20}
        for path in entries.keys() - large.keys():
            make(path)
        for copy in large.values():
            copy.result()
    return places


def _apply(out: Path, sdk: ResolvedSdk, changes: Changes, staged: Mapping[str, bytes]) -> None:
    for path in reversed(changes.removed):
        place = _on_disk(out, path)
        (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)
    links = [path for path in staged if sdk.tree.entries.get(path, FOLDER).kind == "link"]
    for path in sorted(staged.keys() - set(links)):
        os.replace(staged[path], _on_disk(out, path))
    # make and ninja look through a link, so one that now leads elsewhere must lead to new times.
    for link in links:
        if target := sdk.tree.locate(link):
            for path in sdk.tree.walk(target):
                if sdk.tree.entries[path].is_file:
                    os.utime(_on_disk(out, path))
        os.replace(staged[link], _on_disk(out, link))
