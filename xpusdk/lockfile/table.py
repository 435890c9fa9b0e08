"""Typed reading of a TOML table, which gathers every problem instead of stopping at the first."""

from __future__ import annotations

import json
import re
import reprlib
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypeVar

from xpusdk.errors import XpusdkError

T = TypeVar("T")
# More would not be read, and each hint takes time to find.
MAX_PROBLEMS = 200
MAX_ITEMS = 10_000
MAX_TEXT = 4096
# Returns what a right value looks like if this one is wrong, else None.
Rule = Callable[[str], str | None]

_TYPE_NAMES = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list in [ ]",
    dict: "a table",
}


def likely_spelling(word: str, choices: Collection[str]) -> str:
    """Return a hint with the nearest choice, or with all of them."""
    import difflib

    close = difflib.get_close_matches(word.lower().replace("_", "-"), choices, n=1)
    if close:
        return f"did you mean `{close[0]}`?"
    return f"the choices are {', '.join(choices)}" if choices else "none is declared"


def printable(value: str) -> str | None:
    """Return None for text that a person can read and type."""
    if value and value.isprintable() and value == value.strip():
        return None
    return "text that is not empty, with no invisible characters and no spaces around it"


def matching(pattern: str, description: str) -> Rule:
    """Return the rule that a value matches the whole pattern."""
    return lambda value: None if re.fullmatch(pattern, value) else description


def one_of(choices: Collection[str]) -> Rule:
    """Return the rule that a value is among the choices."""
    return lambda value: None if value in choices else f"one of: {', '.join(choices) or '(none)'}"


class Table:
    """One table of a lockfile, and the list that its problems go to."""

    def __init__(self, data: dict[str, Any], name: str, problems: list[XpusdkError]) -> None:
        self.data = data
        self.name = name
        self.problems = problems

    def __contains__(self, key: str) -> bool:
        return key in self.data

    def path(self, key: str) -> str:
        """Return the key's full name, for messages."""
        spelled = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else json.dumps(key)
        return f"{self.name}.{spelled}" if self.name else spelled

    def complain(self, key: str, what: str, **facts: Any) -> None:
        """Note a problem with a key."""
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.append(XpusdkError(f"`{self.path(key)}` {what}", **facts))

    def allow(self, *keys: str) -> None:
        """Note a problem for each key that is not among these."""
        for key in self.data:
            if key not in keys and len(self.problems) < MAX_PROBLEMS:
                self.complain(key, "is not a known key", hint=likely_spelling(key, keys))

    def value(self, key: str, kind: type[T], default: T, *, required: bool = False) -> T:
        """Return a value of this type, or the default."""
        if key not in self.data:
            if required:
                self.complain(key, "is missing")
            return default
        value = self.data[key]
        if type(value) is kind:
            return value
        self.complain(
            key, "has the wrong type", expected=_TYPE_NAMES[kind], found=reprlib.repr(value)
        )
        return default

    def checked(self, key: str, value: object, rule: Rule) -> str:
        """Return the value as text, and note a problem if it breaks the rule."""
        if isinstance(value, str) and len(value) > MAX_TEXT:
            self.complain(key[:80], f"is longer than the limit of {MAX_TEXT:,} characters")
            return value
        wanted = (printable(value) or rule(value)) if isinstance(value, str) else _TYPE_NAMES[str]
        if wanted:
            shown = repr(value) if isinstance(value, str) else reprlib.repr(value)
            self.complain(key, "is not valid", expected=wanted, found=shown)
        return value if isinstance(value, str) else ""

    def text(self, key: str, rule: Rule = printable) -> str:
        """Return a text that must be there."""
        if key not in self.data:
            self.complain(key, "is missing")
            return ""
        return self.checked(key, self.data[key], rule)

    def optional_text(self, key: str, rule: Rule = printable) -> str | None:
        """Return a text, or None if the key is absent."""
        return self.text(key, rule) if key in self.data else None

    def texts(self, key: str, rule: Rule = printable) -> tuple[str, ...]:
        """Return a list of texts, which is empty if the key is absent."""
        if len(items := self.value(key, list, [])) > MAX_ITEMS:
            self.complain(key, f"has more than the limit of {MAX_ITEMS:,} items")
            return ()
        return tuple(self.checked(key, item, rule) for item in items)

    def keys(self, rule: Rule) -> list[str]:
        """Return the table's keys, each of which must keep the rule."""
        return [self.checked(key, key, rule) for key in self.data]

    def table(self, key: str, *, required: bool = False) -> Table:
        """Return an inner table, which is empty if the key is absent."""
        return Table(self.value(key, dict, {}, required=required), self.path(key), self.problems)

    def tables(self, rule: Rule) -> Iterator[tuple[str, Table]]:
        """Yield each key with its inner table."""
        return ((key, self.table(key)) for key in self.keys(rule))

    def array(self, key: str) -> Iterator[Table]:
        """The tables written as [[key]], numbered from 1 in messages."""
        items = self.data.get(key, [])
        if isinstance(items, list) and all(isinstance(item, dict) for item in items):
            for number, item in enumerate(items, 1):
                yield Table(item, f"{self.path(key)}[{number}]", self.problems)
        else:
            self.complain(key, "has the wrong type", expected=f"tables written as [[{key}]]")
