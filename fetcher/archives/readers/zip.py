"""ZIP archives, such as wheels."""

from __future__ import annotations

import stat
import zipfile
from collections.abc import Iterator

from xpusdk.fetcher.archives.limits import MAX_HEADER_BYTES, MAX_MEMBERS
from xpusdk.fetcher.archives.members import ArchiveMember
from xpusdk.fetcher.archives.stream import ArchiveStream, as_archive_fault
from xpusdk.fetcher.errors import CutShortError, OverLimitError
from xpusdk.files import CHUNK
from xpusdk.sdk.tree import file_kind
from xpusdk.text import from_raw

_UTF8_NAME_FLAG = 0x800


def members(stream: ArchiveStream, name: str) -> Iterator[ArchiveMember]:
    """Yield the members once all has arrived, because the index is at the end."""
    stream.finish()

    def data(header: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(header) as file:
                while chunk := file.read(CHUNK):
                    yield chunk
        except Exception as error:
            raise as_archive_fault(error) from None

    try:
        archive = zipfile.ZipFile(stream.path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise CutShortError(f"it is cut short or damaged: {error}") from None
    with archive:
        if len(archive.infolist()) > MAX_MEMBERS:
            raise OverLimitError(f"it has more than the limit of {MAX_MEMBERS:,} members")
        for header in archive.infolist():
            name, mode = header.orig_filename, header.external_attr >> 16
            if not header.flag_bits & _UTF8_NAME_FLAG:
                name = from_raw(name.encode("cp437"))
            if name.endswith("/"):
                yield ArchiveMember(name, "folder")
            elif stat.S_ISLNK(mode) and header.file_size <= MAX_HEADER_BYTES:
                yield ArchiveMember(name, "link", from_raw(b"".join(data(header))))
            else:
                yield ArchiveMember(name, file_kind(mode), size=header.file_size, data=data(header))
