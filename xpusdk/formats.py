"""The archive formats. Each has a reader of its name in `fetcher/archives/readers/`."""

from __future__ import annotations

import re
from typing import NamedTuple


class Format(NamedTuple):
    """How one kind of download is recognised and laid out."""

    name: str
    # What its file names end in, and what its bytes start with.
    suffix: str
    start: bytes | None = None
    # Such a format is read only if the lockfile names it, and has no folder around its files.
    must_be_named: bool = True


TAR = Format("tar", r"(\.tar)?\.(gz|bz2|xz|zst)|\.(tar|tgz|tbz2|txz)", must_be_named=False)
FILE = Format("file", r"\.(so(\.\d+)*|a|h|hh|hpp|hxx|cuh)", rb"\x7fELF")
FORMATS = (
    TAR,
    Format("zip", r"\.(zip|whl)", rb"PK(\x03\x04|\x05\x06)", must_be_named=False),
    Format("deb", r"\.deb", rb"!<arch>\ndebian-binary"),
    Format("rpm", r"\.rpm", rb"\xed\xab\xee\xdb"),
    # It is a zip too, so only its name tells.
    Format("conda", r"\.conda"),
    Format("run", r"\.run", rb"(?s)#!.*[Mm]akeself"),
    FILE,
)
NAMED = tuple(each.name for each in FORMATS if each.must_be_named)


def by_content(head: bytes) -> Format:
    """Return the format that a file's first bytes show. Anything else may be a tar."""
    return next((each for each in FORMATS if each.start and re.match(each.start, head)), TAR)


def by_name(file_name: str) -> Format | None:
    """Return the format that a file's name suggests."""
    return next((each for each in FORMATS if re.search(f"({each.suffix})$", file_name)), None)


def key_for(file_name: str) -> str | None:
    """Return the lockfile's `format` for a file of this name, or None if it needs none."""
    found = by_name(file_name)
    return found.name if found and found.must_be_named else None


def stem_of(file_name: str) -> str:
    """Return an archive's name without its suffix."""
    found = by_name(file_name)
    return re.sub(f"({found.suffix})$", "", file_name) if found else file_name
