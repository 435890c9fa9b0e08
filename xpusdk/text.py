"""Text from archives, wheels and servers: as its own bytes, and in a form fit to show."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def raw(text: str) -> bytes:
    """The text's own bytes, whatever the locale."""
    return text.encode("utf-8", "surrogateescape")


def from_raw(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def abridged(items: Sequence[T], shown: int, describe: Callable[[T], str] = str) -> str:
    """The first few items, and how many more there are."""
    more = len(items) - shown
    return ", ".join(map(describe, items[:shown])) + (f" and {more:,} more" if more > 0 else "")


def visible(text: str) -> str:
    """Spell out what a terminal would act on, or could not show. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in "\n\t" else ascii(character)[1:-1]
        for character in text
    )
