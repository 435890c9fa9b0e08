"""Bring an SDK tree on disk in line with a resolved SDK, touching only what differs."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from xpusdk.events import Note
from xpusdk.fetcher.install import ownership, stamp
from xpusdk.fetcher.install.build_files import build_files
from xpusdk.fetcher.install.leases import unused
from xpusdk.files import clone, fingerprint_of, flocked, read_sealed, write_sealed
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import FOLDER, Entry, file_kind
from xpusdk.settings import Config
from xpusdk.text import from_raw, raw

_COPYING_THREADS = 4
_PAUSE = 0.5


class Changes(NamedTuple):
    """The paths that an update touches."""

    written: list[str]
    removed: list[str]
    # Those among them that someone else had edited or added.
    tampered: list[str]
    # Where the files that xpusdk did not make were moved to.
    set_aside: Path | None = None


def update_tree(
    out: Path, sdk: ResolvedSdk, origin: stamp.TreeOrigin, warnings: list[str], config: Config
) -> Changes:
    """Make the folder hold the SDK, and return what changed. It waits for running commands."""
    ownership.require_ownable(out)
    (out / stamp.OWN).mkdir(parents=True, exist_ok=True)
    waited = False
    while True:
        # Never wait with the tree's lock held: the command that we wait for may want it.
        with flocked(out / stamp.OWN / "lock"), unused(out) as is_free:
            may_change = is_free or config.runs_inside(out)
            if changes := _update(out, sdk, origin, warnings, may_change=may_change):
                return changes
        if not waited:
            config.report(Note(f"waiting for the commands that run in {out} to end"))
        waited = True
        time.sleep(_PAUSE)


def _update(
    out: Path, sdk: ResolvedSdk, origin: stamp.TreeOrigin, warnings: list[str], *, may_change: bool
) -> Changes | None:
    own = out / stamp.OWN
    staging = own / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        wanted = {**sdk.tree.entries, **_own_entries(sdk, out, staging)}
        old = stamp.read_stamp(out)
        made = {*(old.entries if old else ()), *(read_sealed(out / ownership.MADE) or ())}
        present = dict(stamp.survey(out, stamp.top_names({*made, *wanted})))
        changes = _compare(out, wanted, present, old)
        if (changes.written or changes.removed) and not may_change:
            return None
        # All that needs space comes first, so that a full disk leaves the old tree whole.
        staged = _stage(staging, {path: wanted[path] for path in changes.written})
        # In a copy of a tree, a file that differs from the record may be someone's own work.
        ours = made if ownership.is_claimed(out) else made.difference(changes.tampered)
        in_the_way = present.keys() & {*changes.written, *changes.removed}
        aside = _set_aside(
            out, [p for p in in_the_way - ours if not stat.S_ISDIR(present[p].st_mode)]
        )
        ownership.claim(out)
        write_sealed(out / ownership.MADE, sorted({*made, *wanted}))
        if changes.written or changes.removed:
            (out / stamp.STAMP).unlink(missing_ok=True)
        _clear(out, changes.removed)
        _apply(out, sdk, staged)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    entries = {
        path: [entry.kind, entry.value, stamp.look_of(os.lstat(_on_disk(out, path)))]
        for path, entry in wanted.items()
    }
    write_sealed(out / ownership.MADE, sorted(wanted))
    write_sealed(out / stamp.ORIGIN, origin._asdict())
    complete = stamp.Stamp(
        plan_key=stamp.plan_key(sdk.plan, out), entries=entries, warnings=warnings
    )
    write_sealed(out / stamp.STAMP, complete)
    return changes._replace(set_aside=aside)


def _set_aside(out: Path, paths: list[str]) -> Path | None:
    """Move files that xpusdk did not make, and return the folder that has them now."""
    if not paths:
        return None
    aside = Path(tempfile.mkdtemp(prefix="strays-", dir=out / stamp.OWN))
    for path in paths:
        os.makedirs(os.path.dirname(_on_disk(aside, path)), exist_ok=True)
        os.rename(_on_disk(out, path), _on_disk(aside, path))
    return aside


def _clear(out: Path, paths: list[str]) -> None:
    for place in (_on_disk(out, path) for path in reversed(paths)):
        if os.path.lexists(place):
            (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)


def _on_disk(out: Path, path: str) -> bytes:
    return os.fsencode(out) + b"/" + raw(path)


def _own_entries(sdk: ResolvedSdk, out: Path, staging: Path) -> dict[str, Entry]:
    """xpusdk's own files, and the text files in which conda would put the tree's path."""
    entries: dict[str, Entry] = {}

    def add(path: str, model: Entry, data: bytes) -> None:
        (source := staging / f"own-{len(entries)}").write_bytes(data)
        entries[path] = model._replace(
            value=blake3(data).hexdigest(), size=len(data), source=str(source)
        )

    for path, text in build_files(sdk, out).items():
        if folder := path.rpartition("/")[0]:
            entries[folder] = FOLDER
        add(path, Entry("file"), raw(text))
    for path, entry in sdk.tree.entries.items() if sdk.placeholders else ():
        if (found := sdk.placeholders.get(entry.value)) and found.is_text and entry.is_file:
            place = os.fsencode(os.path.abspath(out))
            # pkg-config splits at a space that is not escaped.
            place = place.replace(b" ", b"\\ ") if path.endswith(".pc") else place
            add(path, entry, Path(entry.source).read_bytes().replace(raw(found.prefix), place))
    return entries


def _compare(
    out: Path,
    wanted: Mapping[str, Entry],
    present: Mapping[str, os.stat_result],
    old: stamp.Stamp | None,
) -> Changes:
    right, removed, tampered = set(), [], []
    for path, status in present.items():
        entry = wanted.get(path)
        kind, value, look = old.entries.get(path, [None] * 3) if old else [None] * 3
        is_untouched = look == stamp.look_of(status)
        found = (kind, value) if is_untouched else _content_of(_on_disk(out, path), status)
        if entry and found == entry.content:
            right.add(path)
            continue
        if entry is None or "folder" in (entry.kind, found[0]):
            removed.append(path)
        if old and found != (kind, value):
            tampered.append(path)
    return Changes(written=sorted(wanted.keys() - right), removed=removed, tampered=tampered)


def _content_of(path: bytes, status: os.stat_result) -> tuple[str, str]:
    if stat.S_ISLNK(status.st_mode):
        return "link", from_raw(os.readlink(path))
    if stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK):
        return file_kind(status.st_mode), fingerprint_of(path)
    return "folder" if stat.S_ISDIR(status.st_mode) else "special", ""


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


def _apply(out: Path, sdk: ResolvedSdk, staged: Mapping[str, bytes]) -> None:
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
