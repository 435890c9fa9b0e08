"""How the headers, and all else that is no library, of two SDKs differ."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from pathlib import Path

from xpusdk.review.findings import Observation, counted
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry

_MAX_DIFFED_BYTES = 1 << 20
# difflib is quadratic in the worst case.
_MAX_DIFFED_LINES = 5000
_CONTEXT = 1


def file_changes(old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Observation]:
    before, after = _files(old), _files(new)
    for kind, verb, paths in (
        ("files-removed", "removed", before.keys() - after.keys()),
        ("files-added", "added", after.keys() - before.keys()),
    ):
        if paths:
            yield Observation(kind, "files", f"{len(paths):,} {verb}", tuple(sorted(paths)))
    for path in before.keys() & after.keys():
        was, now = before[path], after[path]
        is_library = _is_library(old, path) and _is_library(new, path)
        if was[:2] != now[:2] and not is_library:
            yield Observation("file-changed", path, *_difference(was, now))


def _files(sdk: ResolvedSdk) -> dict[str, Entry]:
    return {path: entry for path, entry in sdk.tree.entries.items() if entry.kind != "folder"}


def _is_library(sdk: ResolvedSdk, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return folder in sdk.plan.library_dirs and name in sdk.libraries


def _difference(old: Entry, new: Entry) -> tuple[str, tuple[str, ...]]:
    if not (old.is_file and new.is_file) or old.value == new.value:
        return f"{_described(old)} -> {_described(new)}", ()
    before, after = _lines(old), _lines(new)
    if before is None or after is None:
        return f"changed: {old.size:,} -> {new.size:,} bytes", ()
    if before == after:
        return "changed only in its line ends", ()
    head = max(_shared(before, after) - _CONTEXT, 0)
    tail = max(_shared(before[head:][::-1], after[head:][::-1]) - _CONTEXT, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if max(len(before), len(after)) > _MAX_DIFFED_LINES:
        return f"changed throughout: {old.size:,} -> {new.size:,} bytes", ()
    diff = list(difflib.unified_diff(before, after, n=_CONTEXT, lineterm=""))[3:]
    lines = tuple("..." if line.startswith("@@") else line for line in diff)
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return f"{counted(added, 'line')} added, {removed:,} removed", lines


def _described(entry: Entry) -> str:
    return f"link to {entry.value}" if entry.kind == "link" else entry.kind


def _lines(entry: Entry) -> list[str] | None:
    if entry.size > _MAX_DIFFED_BYTES or b"\0" in (data := Path(entry.source).read_bytes()):
        return None
    return [line.decode("utf-8", "backslashreplace") for line in data.splitlines()]


def _shared(left: list[str], right: list[str]) -> int:
    differing = (
        index for index, pair in enumerate(zip(left, right, strict=False)) if pair[0] != pair[1]
    )
    return next(differing, min(len(left), len(right)))
