"""Change a lockfile's versions, URLs and pins, and leave every other byte as it was."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tomli
import tomlkit

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.files import replacing, sole_writer
from xpusdk.lockfile.model import Pin
from xpusdk.lockfile.read import BOM, decode, read_text
from xpusdk.lockfile.write import pin_table

_PIN_HEADER = re.compile(r"[ \t]*\[[ \t]*pins[ \t]*\.")
_PIN_KEY = re.compile(r"""[ \t]*["']?(sha256|size|tree)\b""")
_COMMENT_BLOCK = re.compile(r"(?:^[ \t]*(?:#.*)?\r?\n){8,}", re.MULTILINE)
_FOLDED = re.compile(r"^#folded:(\d+):\r?\n", re.MULTILINE)


class Change(NamedTuple):
    """A new value for a component's `version` or `url`."""

    component: str
    # The variant's index, or None for the component's own table.
    variant: int | None
    key: str
    # One text for all distros, or one for each.
    value: str | Mapping[str, str]


class _Written(NamedTuple):
    """A pin as it stands in the file."""

    comments: str
    table: str
    pin: Pin


def with_changes(text: str, changes: Sequence[Change]) -> str:
    def apply(document: Any) -> None:
        for change in changes:
            table = document["components"][change.component]
            table = table if change.variant is None else table["variants"][change.variant]
            if isinstance(change.value, str):
                table[change.key] = change.value
                continue
            if not isinstance(table.get(change.key), dict):
                table[change.key] = tomlkit.inline_table()
            for distro, value in change.value.items():
                if str(table[change.key].get(distro)) != value:
                    table[change.key][distro] = value

    bom, body = _split_bom(text)
    return bom + _edited(body, apply) if changes else text


def with_tables(text: str, tables: str) -> str:
    """Add tables to the end of the recipe, above the pins."""
    lines, newline = _lines(text), _newline(text)
    end = next((n for n, line in enumerate(lines) if _PIN_HEADER.match(line)), len(lines))
    end = _comments_above(lines, end) if end < len(lines) else end
    parts = ["".join(lines[:end]).rstrip() + newline, tables.replace("\n", newline)]
    return newline.join(filter(None, [*parts, "".join(lines[end:])]))


def with_pins(text: str, pins: Mapping[str, Pin], successors: Mapping[str, str]) -> str:
    """Make `pins` the file's pins, sorted by URL.

    The comments above a dropped pin move to its successor, or else stay in the file. Pins are
    spliced as text because tomlkit counts such a comment as part of the table before it.
    """
    bom, body = _split_bom(text)
    newline = _newline(body)
    head, written, tail = _take_pins(body if body.endswith("\n") else body + newline)
    comments = dict.fromkeys(pins, "")
    for url, old in written.items():
        heir = url if url in pins else successors.get(url, "")
        if heir in pins:
            comments[heir] += old.comments
        elif old.comments:
            head += old.comments + newline
    tables = [
        comments[url]
        + (
            written[url].table
            if url in written and written[url].pin == pin
            else pin_table(url, pin).replace("\n", newline)
        )
        for url, pin in sorted(pins.items())
    ]
    sections = [head.rstrip() + newline, *tables, *([tail.lstrip("\r\n")] if tail.strip() else [])]
    return bom + newline.join(sections)


def update(path: Path, change: Callable[[str | None], str]) -> None:
    """Read, change and save a lockfile while no other xpusdk can. A new one is read as None."""
    path = path.resolve()
    with explained_os_errors(path), sole_writer(path.parent):
        old = read_text(path) if path.exists() else None
        if (new := change(old)) == old:
            return
        try:
            decode(new.encode(), str(path))
        except XpusdkError as error:
            raise XpusdkError(f"it is untouched, since with this change {error.what}") from None
        with replacing(path) as draft, draft.open("wb") as file:
            file.write(new.encode())
            file.flush()
            os.fsync(file)
            if old is not None:
                shutil.copymode(path, draft)


def replace(path: Path, old: str | None, new: str, conflict: XpusdkError) -> None:
    """Save `new`, or raise `conflict` if the file is not `old`."""

    def change(current: str | None) -> str:
        if current != old:
            raise conflict
        return new

    update(path, change)


def _split_bom(text: str) -> tuple[str, str]:
    return (BOM, text[1:]) if text.startswith(BOM) else ("", text)


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _edited(body: str, apply: Callable[[Any], None]) -> str:
    """tomlkit is quadratic in a block of comments, so it sees each long one as a single line."""
    blocks: list[str] = []

    def fold(found: re.Match[str]) -> str:
        blocks.append(found[0])
        return f"#folded:{len(blocks) - 1}:{_newline(found[0])}"

    folded = body if _FOLDED.search(body) else _COMMENT_BLOCK.sub(fold, body)
    apply(document := tomlkit.parse(folded))
    text = tomlkit.dumps(document)
    return _FOLDED.sub(lambda found: blocks[int(found[1])], text) if blocks else text


def _comments_above(lines: Sequence[str], index: int) -> int:
    while index and lines[index - 1].lstrip().startswith("#"):
        index -= 1
    return index


def _pin_spans(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """From each pin's header to its last key."""
    start = end = None
    for number, line in enumerate([*lines, "["]):
        if start is not None and _PIN_KEY.match(line):
            end = number + 1
        elif line.strip() and not line.lstrip().startswith("#"):
            if start is not None and end is not None:
                yield start, end
            start, end = number if _PIN_HEADER.match(line) else None, None


def _take_pins(body: str) -> tuple[str, dict[str, _Written], str]:
    """The text before the pins, the pins by URL, and the text among and after them."""
    lines, written, others, position = _lines(body), {}, [], 0
    for start, end in _pin_spans(lines):
        first, table = _comments_above(lines, start), "".join(lines[start:end])
        ((url, values),) = tomli.loads(table)["pins"].items()
        pin = Pin(sha256=values["sha256"].lower(), size=values["size"], tree=values["tree"].lower())
        written[url] = _Written(comments="".join(lines[first:start]), table=table, pin=pin)
        others.append("".join(lines[position:first]))
        position = end
    head, *between = [*others, "".join(lines[position:])]
    tail = "".join(part for part in between if part.strip())
    if "pins" in tomli.loads(head + tail):
        # Some were written another way, such as inline tables. They get the standard form.
        return _edited(head + tail, lambda document: document.pop("pins")), written, ""
    return head, written, tail
