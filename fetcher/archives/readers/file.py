"""A download that is itself the one file."""

from __future__ import annotations

from collections.abc import Iterator

from xpusdk.fetcher.archives.members import ArchiveMember
from xpusdk.fetcher.archives.stream import ArchiveStream
from xpusdk.files import chunks_of


def members(stream: ArchiveStream, name: str) -> Iterator[ArchiveMember]:
    """Yield the file once all has arrived, because only then is its size known."""
    stream.finish()
    yield ArchiveMember(name, "file", size=stream.size, data=chunks_of(stream.path))
