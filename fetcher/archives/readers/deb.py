"""Debian packages, as deb(5) describes them. Their scripts are never run."""

from __future__ import annotations

from collections.abc import Iterator

from xpusdk import formats
from xpusdk.fetcher.archives.members import ArchiveMember, exactly, inside_the_package
from xpusdk.fetcher.archives.readers.tar import inner_members
from xpusdk.fetcher.archives.stream import ArchiveStream
from xpusdk.fetcher.errors import BadArchiveError


def members(stream: ArchiveStream, name: str) -> Iterator[ArchiveMember]:
    """Yield the members of data.tar, which is one file of an ar archive."""
    if formats.by_content(stream.head()).name != "deb":
        raise BadArchiveError("it is not a Debian package")
    b"".join(exactly(stream, len(b"!<arch>\n")))
    while True:
        header = b"".join(exactly(stream, 60))
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise BadArchiveError("it is damaged: bad ar header")
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            break
        for _ in exactly(stream, size + size % 2):
            pass
    yield from map(inside_the_package, inner_members(exactly(stream, size)))
