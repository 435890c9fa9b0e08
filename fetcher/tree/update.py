"""Bring an SDK tree on disk in line with a resolved SDK, touching only what differs."""

from __future__ import annotations

import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3

from xpusdk.events import Note
from xpusdk.fetcher.tree import ownership, stamp, strays
from xpusdk.fetcher.tree.build_files import build_files
from xpusdk.fetcher.tree.leases import unused
from xpusdk.fetcher.tree.strays import Content, on_disk
from xpusdk.files import clone, flocked, read_sealed, write_sealed
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import FOLDER, Entry
from xpusdk.settings import Config
from xpusdk.text import raw

_COPYING_THREADS = 4
_PAUSE = 0.5
_UNKNOWN = ("", "", None)
_PKG_CONFIG = "pkgconfig/xpusdk.pc"


class Changes(NamedTuple):
    """The paths that an update touches."""

    written: list[str]
    removed: list[str]
    # What is now at each path that is written over or removed.
    displaced: dict[str, Content]
    # Those among them that someone else had edited or added.
    tampered: list[str]
    # The folders that have the files which would have been lost.
    set_aside: tuple[Path, ...] = ()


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
    staging, key = out / stamp.OWN / "staging", stamp.plan_key(sdk.plan, out)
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
        originals = strays.with_entries(strays.read_originals(out, old), wanted)
        ownership.claim(out)
        write_sealed(out / ownership.MADE, sorted({*made, *wanted}))
        strays.write_originals(out, originals)
        if changes.written or changes.removed:
            if old is None or old.plan_key is None or old.plan_key != key:
                (out / stamp.OPTIONS).unlink(missing_ok=True)
            changes = _change(out, sdk, changes, staged, originals)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    entries = {
        path: [entry.kind, entry.value, stamp.look_of(os.lstat(on_disk(out, path)))]
        for path, entry in wanted.items()
    }
    write_sealed(out / ownership.MADE, sorted(wanted))
    strays.write_originals(out, strays.with_entries({}, wanted))
    write_sealed(out / stamp.ORIGIN, origin._asdict())
    write_sealed(out / stamp.STAMP, stamp.Stamp(plan_key=key, entries=entries, warnings=warnings))
    return changes


def _change(
    out: Path,
    sdk: ResolvedSdk,
    changes: Changes,
    staged: Mapping[str, bytes],
    originals: strays.Originals,
) -> Changes:
    """Change the files. If this stops halfway, neither CMake nor pkg-config offers the tree."""
    found = {
        path: content
        for path, content in changes.displaced.items()
        if strays.is_stray(on_disk(out, path), content, originals.get(path, {}), sdk.libraries)
    }
    rest = dict(staged)
    (out / stamp.STAMP).unlink(missing_ok=True)
    with _cmake_alerted(out, changes):
        pkg_config = rest.pop(_PKG_CONFIG, None)
        if pkg_config is None:
            pkg_config = on_disk(out, f"{stamp.OWN}/staging/unchanged.pc")
            os.rename(on_disk(out, _PKG_CONFIG), pkg_config)
        elif _PKG_CONFIG in found:
            found = {_PKG_CONFIG: found[_PKG_CONFIG], **found}
        elif _PKG_CONFIG in changes.displaced and _PKG_CONFIG not in changes.removed:
            os.unlink(on_disk(out, _PKG_CONFIG))
        folders = strays.set_aside(out, found)
        _clear(out, changes.removed)
        _apply(out, sdk, rest)
        os.replace(pkg_config, on_disk(out, _PKG_CONFIG))
    return changes._replace(set_aside=tuple(folders))


@contextmanager
def _cmake_alerted(out: Path, changes: Changes) -> Iterator[None]:
    """A new time on the package makes a build folder configure again, and so miss the stamp."""
    package = out / ownership.CMAKE_PACKAGE
    is_new = ownership.CMAKE_PACKAGE in changes.written
    if is_new and ownership.CMAKE_PACKAGE not in changes.displaced:
        yield
        return
    before = package.lstat()
    os.utime(package, follow_symlinks=False)
    yield
    if not is_new:
        os.utime(package, ns=(before.st_atime_ns, before.st_mtime_ns))


def _clear(out: Path, paths: list[str]) -> None:
    for place in (on_disk(out, path) for path in reversed(paths)):
        if os.path.lexists(place):
            (os.rmdir if stat.S_ISDIR(os.lstat(place).st_mode) else os.unlink)(place)


def _own_entries(sdk: ResolvedSdk, out: Path, staging: Path) -> dict[str, Entry]:
    """xpusdk's own files, and the texts and programs in which conda would put the tree's path."""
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
    for path, entry in sdk.tree.entries.items():
        found = sdk.placeholders.get(entry.value)
        if found and entry.is_file and (found.is_text or path.startswith("bin/")):
            place = os.fsencode(os.path.abspath(out))
            # pkg-config splits at a space that is not escaped.
            place = place.replace(b" ", b"\\ ") if path.endswith(".pc") else place
            if found.has_room_for(place):
                add(path, entry, found.replaced_in(Path(entry.source).read_bytes(), place))
    return entries


def _compare(
    out: Path,
    wanted: Mapping[str, Entry],
    present: Mapping[str, os.stat_result],
    old: stamp.Stamp | None,
) -> Changes:
    right, removed, tampered, displaced = set(), [], [], {}
    for path, status in present.items():
        entry = wanted.get(path)
        kind, value, look = old.entries.get(path, _UNKNOWN) if old else _UNKNOWN
        is_untouched = look == stamp.look_of(status)
        found = (kind, value) if is_untouched else strays.content_of(on_disk(out, path), status)
        if entry and found == entry.content:
            right.add(path)
            continue
        displaced[path] = found
        if entry is None or "folder" in (entry.kind, found[0]):
            removed.append(path)
        if old and found != (kind, value):
            tampered.append(path)
    written = sorted(wanted.keys() - right)
    return Changes(written=written, removed=removed, displaced=displaced, tampered=tampered)


def _stage(staging: Path, entries: Mapping[str, Entry]) -> dict[str, bytes]:
    """Copies, never links into the store: builds run patchelf on these files in place."""
    places = {path: on_disk(staging, str(number)) for number, path in enumerate(entries)}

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
        os.replace(staged[path], on_disk(out, path))
    # make and ninja look through a link, so one that now leads elsewhere must lead to new times.
    for link in links:
        if target := sdk.tree.locate(link):
            for path in sdk.tree.walk(target):
                if sdk.tree.entries[path].is_file:
                    os.utime(on_disk(out, path))
        os.replace(staged[link], on_disk(out, link))
