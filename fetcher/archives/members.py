"""The members of an archive in one form, whatever its format."""

from __future__ import annotations

import posixpath
from collections.abc import Generator, Iterable, Iterator
from importlib import import_module
from typing import Any, Literal, NamedTuple

from xpusdk import errors, formats
from xpusdk.fetcher.archives.stream import ArchiveStream
from xpusdk.fetcher.errors import BadArchiveError, CutShortError
from xpusdk.files import CHUNK
from xpusdk.sdk.tree import Kind


class ArchiveMember(NamedTuple):
    """One file, link or folder of an archive."""

    name: str
    kind: Kind | Literal["hard link"]
    target: str = ""
    size: int = 0
    # Good only until the next member is asked for.
    data: Iterable[bytes | memoryview] = ()


def members_of(
    stream: ArchiveStream, format: str | None, name: str
) -> Generator[ArchiveMember, None, None]:
    """Yield the members. Without the lockfile's `format`, the first bytes decide."""
    if format is None:
        found = formats.by_content(stream.head())
        if found.must_be_named:
            what = f'it is not a tar or zip archive, and needs format = "{found.name}"'
            raise BadArchiveError(what, kind=errors.Kind.NEEDS_FORMAT)
        format = found.name
    yield from import_module(f"{__package__}.readers.{format}").members(stream, name)


def exactly(file: Any, size: int) -> Iterator[bytes]:
    """Yield the next `size` bytes of a file, in pieces."""
    while size:
        if not (piece := file.read(min(size, CHUNK))):
            raise CutShortError("it is cut short")
        size -= len(piece)
        yield piece


def inside_the_package(member: ArchiveMember) -> ArchiveMember:
    """Return it with a relative target. A package installs at /, so such a link stays inside."""
    if member.kind != "link" or not member.target.startswith("/"):
        return member
    folder = posixpath.dirname(posixpath.normpath(f"/{member.name.lstrip('/')}"))
    return member._replace(target=posixpath.relpath(member.target, folder))
