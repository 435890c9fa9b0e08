"""How the headers, and all else that is no library, of two SDKs differ."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from xpusdk.review import headers
from xpusdk.review.findings import Observation
from xpusdk.review.headers import Harm
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry
from xpusdk.text import abridged, counted

# difflib is quadratic in the worst case.
_MAX_DIFFED_LINES = 5000


class _Difference(NamedTuple):
    """How one file changed."""

    # None if only comments and spacing did.
    observation: Observation | None
    comments: tuple[str, ...] = ()


class _Hunk(NamedTuple):
    """Lines that are replaced by others."""

    old: range
    new: range


def file_changes(old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Observation]:
    before, after = _files(old), _files(new)
    for kind, verb, sdk, other, paths in (
        ("files-removed", "removed", old, new, before.keys() - after.keys()),
        ("files-added", "added", new, old, after.keys() - before.keys()),
    ):
        if listed := sorted(path for path in paths if not _follows_its_library(path, sdk, other)):
            yield Observation(
                kind, "files", f"{len(listed):,} {verb}", (*listed,), minor=sdk is new
            )
    harmless, comments = 0, []
    for path in sorted(before.keys() & after.keys()):
        is_library = _is_library(old, path) and _is_library(new, path)
        if before[path].content != after[path].content and not is_library:
            difference = _difference(path, before[path], after[path])
            harmless += difference.observation is None
            if difference.observation:
                yield difference.observation
            if difference.comments or not difference.observation:
                comments += [f" {path}", *difference.comments]
    if comments:
        summary = (
            f"{harmless:,} changed only in comments and spacing"
            if harmless
            else "comments changed too"
        )
        yield Observation("comments-changed", "files", summary, (*comments,), minor=True)


def _files(sdk: ResolvedSdk) -> dict[str, Entry]:
    return {path: entry for path, entry in sdk.tree.entries.items() if entry.kind != "folder"}


def _is_library(sdk: ResolvedSdk, path: str) -> bool:
    folder, _, name = path.rpartition("/")
    return folder in sdk.plan.library_dirs and name in sdk.libraries


def _follows_its_library(path: str, sdk: ResolvedSdk, other: ResolvedSdk) -> bool:
    """A name comes and goes with its library or its version, which have findings of their own."""
    name = basename(path)
    has_heir = name in map(library_stem, other.libraries)
    return _is_library(sdk, path) and not has_heir


@lru_cache(maxsize=4096)
def _difference(path: str, old: Entry, new: Entry) -> _Difference:
    def changed(summary: str, harm: Harm, details: Sequence[str] = ()) -> Observation:
        is_minor = harm >= Harm.ADDITION
        return Observation(
            "file-changed", path, summary, (*details,), minor=is_minor, order=(harm,)
        )

    if not (old.is_file and new.is_file) or old.value == new.value:
        return _Difference(changed(f"{_described(old)} -> {_described(new)}", Harm.MACRO))
    before, after = _text(path, old), _text(path, new)
    if before is None or after is None:
        return _Difference(changed(f"changed: {old.size:,} -> {new.size:,} bytes", Harm.ADDITION))
    hunks = _hunks(before.comments, after.comments)
    comments = tuple(
        line for hunk in hunks for line in _changed_lines(hunk, before.comments, after.comments)
    )
    if before.code == after.code:
        return _Difference(None, comments)
    is_c = bool(headers.C_LIKE.search(path))
    # Elsewhere, as in Python and fixed-form Fortran, spacing may be code.
    hunks = _hunks(
        *(
            [headers.spelling(line) if is_c else line for line in text.code]
            for text in (before, after)
        )
    )
    harms = headers.harms(before.code, after.code) if is_c and hunks else headers.Harms({}, {})
    if not hunks or harms is None:
        return _Difference(None, comments)

    def worst(hunk: _Hunk) -> tuple[Harm, str]:
        found = [*map(harms.old.get, hunk.old), *map(harms.new.get, hunk.new)]
        return min(filter(None, found), default=(Harm.ADDITION, ""))

    hunks.sort(key=lambda hunk: worst(hunk)[0])
    added, removed = sum(len(hunk.new) for hunk in hunks), sum(len(hunk.old) for hunk in hunks)
    summary = f"{counted(added, 'line')} added, {removed:,} removed"
    if types := [
        *dict.fromkeys(
            scope.partition("<")[0] for harm, scope in map(worst, hunks) if harm == Harm.LAYOUT
        )
    ]:
        summary = f"changes {abridged(types, 2)}; {summary}"
    details = [
        line
        for hunk in hunks
        for line in ("...", *_in_context(hunk, before.code, after.code, len(hunks)))
    ]
    return _Difference(changed(summary, worst(hunks[0])[0], details[1:]), comments)


def _described(entry: Entry) -> str:
    return f"link to {entry.value}" if entry.kind == "link" else entry.kind


def _text(path: str, entry: Entry) -> headers.Text | None:
    if entry.size > headers.MAX_BYTES or b"\0" in (data := Path(entry.source).read_bytes()):
        return None
    return headers.split_comments(path, data.decode("utf-8-sig", "backslashreplace"))


def _hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[_Hunk]:
    """Long files are first cut at lines that occur once on each side, in the same order."""
    cuts = [(-1, -1)]
    if max(len(old), len(new)) > _MAX_DIFFED_LINES:
        counts, places = Counter([*old, *new]), {line: index for index, line in enumerate(new)}
        for index, line in enumerate(old):
            if (
                counts[line] == 2
                and cuts[-1][1] < places.get(line, -1) < cuts[-1][1] + _MAX_DIFFED_LINES
            ):
                cuts.append((index, places[line]))
    hunks = []
    for (a, b), (c, d) in pairwise([*cuts, (len(old), len(new))]):
        left, right = old[a + 1 : c], new[b + 1 : d]
        if max(len(left), len(right)) > _MAX_DIFFED_LINES and left != right:
            hunks.append(_Hunk(range(a + 1, c), range(b + 1, d)))
        elif left != right:
            codes = difflib.SequenceMatcher(None, left, right).get_opcodes()
            hunks += [
                _Hunk(range(a + 1 + i, a + 1 + j), range(b + 1 + k, b + 1 + m))
                for code, i, j, k, m in codes
                if code != "equal"
            ]
    return hunks


def _changed_lines(hunk: _Hunk, old: Sequence[str], new: Sequence[str]) -> list[str]:
    return [*(f"-{old[index]}" for index in hunk.old), *(f"+{new[index]}" for index in hunk.new)]


def _in_context(hunk: _Hunk, old: Sequence[str], new: Sequence[str], count: int) -> list[str]:
    """Only a lone change gets a line on each side: among several, the room is better spent."""
    above = new[max(hunk.new.start - 1, 0) : hunk.new.start] if count == 1 else []
    below = new[hunk.new.stop : hunk.new.stop + 1] if count == 1 else []
    return [
        *(f" {line}" for line in above),
        *_changed_lines(hunk, old, new),
        *(f" {line}" for line in below),
    ]
