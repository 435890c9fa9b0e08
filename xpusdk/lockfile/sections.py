"""A lockfile's text as a list of its tables, so that an edit touches only the lines of one."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

import tomli

_HEADER = re.compile(r"[ \t]*\[")


class WrittenTable(NamedTuple):
    """One table as it is written. The keys before the first header are a section too."""

    # Such as ("components", "xre").
    path: tuple[str, ...]
    # The comments and blank lines before its header, and then all up to its last key.
    above: str
    body: str


def sections_of(text: str) -> list[WrittenTable]:
    """Return the sections of valid TOML. What follows the last key is one with no body."""
    sections, path, above = [], tuple[str, ...](), ""
    body: list[str] = []
    gap: list[str] = []
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        if not line.strip() or line.lstrip().startswith("#"):
            gap.append(line)
            continue
        if _HEADER.match(line) and (opened := _path_of(line)) and _parses("".join(body)):
            sections.append(WrittenTable(path, above, "".join(body)))
            path, above, body, gap = opened, "".join(gap), [], []
        body += [*gap, line]
        gap = []
    return [*sections, WrittenTable(path, above, "".join(body)), WrittenTable((), "".join(gap), "")]


def text_of(sections: Iterable[WrittenTable]) -> str:
    """Return the text that the sections came from."""
    return "".join(each.above + each.body for each in sections)


def attached_comments(section: WrittenTable) -> tuple[str, str]:
    """Return what stands above a section: first the rest, then the comments that touch it."""
    lines = section.above.splitlines(keepends=True)
    start = next((n for n in range(len(lines), 0, -1) if not lines[n - 1].strip()), 0)
    return "".join(lines[:start]), "".join(lines[start:])


def _path_of(line: str) -> tuple[str, ...]:
    try:
        node: object = tomli.loads(line)
    except tomli.TOMLDecodeError:
        return ()
    path = []
    while isinstance(node, dict) and node:
        ((name, node),) = node.items()
        path.append(name)
    return tuple(path)


def _parses(body: str) -> bool:
    """False inside a text of several lines, where a line that looks like a header is none."""
    return body.count('"""') % 2 == 0 and body.count("'''") % 2 == 0
