"""A review for the terminal."""

from __future__ import annotations

from xpusdk.review.findings import Review
from xpusdk.review.sections import sections

_SHOWN = 20


def as_text(review: Review, *, in_full: bool = False) -> str:
    lines = [review.verdict]
    for heading, items in sections(review).items():
        lines += ["", heading]
        for item in items:
            scope = f"  [{', '.join(item.distros)}]" if item.distros else ""
            lines.append(f"  {item.subject}{': ' if item.subject else ''}{item.summary}{scope}")
            shown = item.lines(None if in_full else _SHOWN)
            lines += [f"      {line}".rstrip() for line in shown]
            if len(shown) < item.length:
                lines.append(f"      ... and {item.length - len(shown):,} more (-v shows all)")
    return "\n".join(lines)
