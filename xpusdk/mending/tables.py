"""Edit one table of [[steps]] or [[uses]] in a lockfile's text, and leave the other lines alone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import tomli

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import write
from xpusdk.lockfile.read import BOM
from xpusdk.lockfile.sections import sections_of, text_of

Keys = dict[str, Any]
# They say how a table acts, and do nothing by themselves.
_SETTINGS = ("component", "when", "follow-symlinks", "optional")


class Mention(NamedTuple):
    """One path or name in a table: a member of a list, or a key of an inner table."""

    array: str
    number: int
    key: str
    text: str


def tables_of(text: str, array: str) -> list[Keys]:
    """Return the keys of each table, as they are written."""
    return list(tomli.loads(text.removeprefix(BOM)).get(array, []))


def alone(table: Keys, item: Mention, new: str, condition: Sequence[str]) -> Keys:
    """Return a table that does only what `new` would do in the item's place, under a condition."""
    settings = {**table, "when": [*table.get("when", ()), *condition]}
    old = table[item.key]
    entry = {new: old[item.text]} if isinstance(old, Mapping) else [new]
    return {**{key: settings[key] for key in _SETTINGS if settings.get(key)}, item.key: entry}


def with_item(text: str, item: Mention, new: str | None) -> str:
    """Return the text with the item replaced, or with None removed. An empty table goes."""
    before, body, after = _around(text, item.array, item.number)
    old = tables_of(body, item.array)[0]
    wanted = _replaced(old, item, new)
    if wanted.keys() <= set(_SETTINGS):
        return before + after.lstrip("\r\n")
    for edited in _line_edits(body, item, old[item.key], new):
        with suppress(tomli.TOMLDecodeError):
            if tables_of(edited, item.array) == [wanted]:
                return before + edited + after
    return before + _written(item.array, wanted, text) + after


def with_tables_after(text: str, array: str, number: int, tables: Sequence[Keys]) -> str:
    """Return the text with more tables, since the order of steps and of libraries counts."""
    before, body, after = _around(text, array, number)
    newline = _newline(text)
    more = "".join(newline + _written(array, each, text) for each in tables)
    return before + body.removesuffix(newline) + newline + more + after


def _around(text: str, array: str, number: int) -> tuple[str, str, str]:
    """The text before a table, the table with those inside it, and the rest."""
    sections = sections_of(text.removeprefix(BOM))
    starts = [index for index, each in enumerate(sections) if each.path == (array,)]
    if number >= len(starts):
        raise XpusdkError(f"`{array}` is not written as [[{array}]] tables")
    start = starts[number]
    stop = start + 1
    while len(sections[stop].path) > 1 and sections[stop].path[0] == array:
        stop += 1
    body = sections[start].body + text_of(sections[start + 1 : stop])
    after = text_of(sections[stop:])
    return text[: len(text) - len(body) - len(after)], body, after


def _replaced(table: Keys, item: Mention, new: str | None) -> Keys:
    old = table[item.key]
    names = {each: new if each == item.text else each for each in old}
    entries: object
    if isinstance(old, Mapping):
        entries = {name: old[each] for each, name in names.items() if name}
    else:
        entries = list(dict.fromkeys(filter(None, names.values())))
    if not entries:
        return {key: value for key, value in table.items() if key != item.key}
    return {**table, item.key: entries}


def _line_edits(body: str, item: Mention, entries: object, new: str | None) -> Iterator[str]:
    """The small edits that may have the wanted effect. They keep comments and the layout."""
    entry = re.escape(write.value(item.text))
    if new:
        patterns, replacement = [entry], write.value(new)
    else:
        if isinstance(entries, Mapping):
            entry += rf" *= *{re.escape(write.value(entries[item.text]))}"
        patterns = [rf"(?m)^.*{entry}.*\n", rf"{entry}, *", rf", *{entry}"]
        replacement = ""
    for pattern in patterns:
        for found in re.finditer(pattern, body):
            yield body[: found.start()] + replacement + body[found.end() :]


def _written(array: str, table: Keys, text: str) -> str:
    return write.table(f"[[{array}]]", **table).replace("\n", _newline(text))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
