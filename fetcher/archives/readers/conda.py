"""conda's `.conda` packages."""

from __future__ import annotations

from collections.abc import Iterator

from xpusdk.fetcher.archives.members import ArchiveMember
from xpusdk.fetcher.archives.readers.tar import inner_members
from xpusdk.fetcher.archives.readers.zip import members as zip_members
from xpusdk.fetcher.archives.stream import ArchiveStream
from xpusdk.fetcher.errors import BadArchiveError


def members(stream: ArchiveStream, name: str) -> Iterator[ArchiveMember]:
    """Yield the members of its two tars, the files and info/, which conda unpacks together."""
    has_files = False
    for member in zip_members(stream, name):
        if member.name.startswith(("pkg-", "info-")) and member.name.endswith(".tar.zst"):
            has_files |= member.name.startswith("pkg-")
            yield from inner_members(member.data)
    if not has_files:
        raise BadArchiveError("it is not a .conda package: it has no pkg-*.tar.zst")
