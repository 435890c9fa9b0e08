"""The private names that take the place of those which a binary gives to dlopen. Pure.

The loader answers a bare name with any library that it has loaded under it, also another
package's. So the name in the binary's constants must itself become private.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xpusdk.elf.binary import Binary
from xpusdk.elf.opened_names import alias_of, fixed_start
from xpusdk.sdk.libraries import Libraries, Library


class Opened(NamedTuple):
    """A library that a binary gives to dlopen."""

    # The constant in the binary: the name, or a format for it.
    text: str
    name: str
    library: Library


class Aliases(NamedTuple):
    """One binary's private constants, and the file names that they need."""

    # By the constant that each replaces.
    texts: Mapping[str, str]
    names: Sequence[tuple[str, Library]]


def bare_opens(
    binary: Binary, libraries: Libraries, renamable: Mapping[str, Library]
) -> list[Opened]:
    """Return what it opens through those constants that stand only for `renamable` names."""
    if not renamable:
        return []
    opens = []
    for text in sorted({*libraries.name_places(binary).values()}):
        if (names := set(libraries.names_for(text))) <= renamable.keys():
            opens += [Opened(text, name, renamable[name]) for name in sorted(names)]
    return opens


def aliases_for(
    opens: Sequence[Opened], hash_of: Callable[[Library], str], common_hash: str
) -> Aliases:
    """All the names of a format must start alike, so they have `common_hash` and not their own."""

    def private(name: str, opened: Opened) -> str:
        if start := fixed_start(opened.text):
            return alias_of(start, common_hash) + name.removeprefix(start)
        return alias_of(name, hash_of(opened.library))

    return Aliases(
        texts={each.text: private(each.text, each) for each in opens},
        names=[(private(each.name, each), each.library) for each in opens],
    )
