"""Make text from archives, wheels and servers safe to show."""

from __future__ import annotations


def visible(text: str) -> str:
    """Spell out what a terminal would act on, or could not show. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() or character in "\n\t" else ascii(character)[1:-1]
        for character in text
    )
