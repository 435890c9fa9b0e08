"""A review as headed lists, which the text and the Markdown form both print."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xpusdk.review.findings import Break, Review, counted

_HEADINGS = {"alarm": "Alarms", "breaking": "Breaking changes", "change": "Other changes"}
_DIFFS = ("file-changed", "recipe-changed", "bytes-changed")


class Item(NamedTuple):
    subject: str
    summary: str
    distros: tuple[str, ...] = ()
    # How many lines of detail there are, and a function that gives the first so many.
    length: int = 0
    lines: Callable[[int | None], list[str]] = lambda limit: []
    is_diff: bool = False


def sections(review: Review) -> dict[str, list[Item]]:
    found = {
        "Broken in the wheel": [
            Item(each.file, _losses(each), (), each.length, each.lines) for each in review.breaks
        ],
        "Not compared": [Item("", gap) for gap in review.gaps],
    }
    for level, heading in _HEADINGS.items():
        found[heading] = [
            Item(
                each.subject,
                each.summary,
                each.distros,
                each.length,
                each.lines,
                each.kind in _DIFFS,
            )
            for each in review.findings
            if each.level == level
        ]
    return {heading: items for heading, items in found.items() if items}


def _losses(broken: Break) -> str:
    libraries = counted(len(broken.libraries), "removed library", "removed libraries")
    symbols = counted(len(broken.symbols), "removed symbol")
    parts = [libraries] * bool(broken.libraries) + [symbols] * bool(broken.symbols)
    return f"uses {' and '.join(parts)}"
