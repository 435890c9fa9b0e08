"""The members of a tar or zip archive, in one form."""

from __future__ import annotations

import stat
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from xpusdk.fetcher.decompress import ReadAhead, as_archive_fault
from xpusdk.fetcher.errors import BadArchiveError, OverLimitError
from xpusdk.fetcher.limits import MAX_HEADER_BYTES, MAX_MEMBERS, MAX_PADDING_BYTES
from xpusdk.files import CHUNK
from xpusdk.sdk.tree import Kind, file_kind
from xpusdk.text import from_raw

_UTF8_NAME_FLAG = 0x800


class Member(NamedTuple):
    name: str
    kind: Kind | Literal["hard link"]
    target: str = ""
    size: int = 0
    # Good only until the next member is asked for.
    data: Iterable[bytes | memoryview] = ()


def tar_members(file: Any) -> Iterator[Member]:
    with closing(ReadAhead(file)) as stream:
        try:
            archive = tarfile.TarFile(fileobj=stream, encoding="utf-8")  # type: ignore[arg-type]
        except tarfile.TarError:
            raise BadArchiveError("it is not a tar or zip archive") from None
        try:
            while (header := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                yield _tar_member(archive, header, stream)
        except (tarfile.TarError, ValueError, RecursionError) as error:
            raise BadArchiveError(f"it is cut short or damaged: {error}") from None
        _require_clean_end(stream)


def _tar_member(archive: tarfile.TarFile, header: tarfile.TarInfo, stream: ReadAhead) -> Member:
    if header.isdir():
        return Member(header.name, "folder")
    if header.issym() or header.islnk():
        return Member(header.name, "link" if header.issym() else "hard link", header.linkname)
    if header.isdev():
        return Member(header.name, "special")
    data = _sparse_data(archive, header) if header.issparse() else stream.pieces(header.size)
    # tarfile prefers a sparse file's placeholder path where the header has both.
    name = header.pax_headers.get("GNU.sparse.name", header.name)
    return Member(name, file_kind(header.mode), size=header.size, data=data)


def _sparse_data(archive: tarfile.TarFile, header: tarfile.TarInfo) -> Iterator[bytes]:
    try:
        file = archive.extractfile(header)
        while file and (chunk := file.read(CHUNK // 2)):
            yield chunk
    except tarfile.TarError as error:
        raise BadArchiveError(f"it is cut short or damaged: {error}") from None


def _require_clean_end(stream: ReadAhead) -> None:
    """tarfile takes a cut or damaged header for the end, and never reads as far as the CRC."""
    if len(stream.last_read) < tarfile.BLOCKSIZE:
        raise BadArchiveError("it is cut short: the tar has no closing block")
    if any(stream.last_read):
        raise BadArchiveError(f"it is damaged: bad tar header before byte {stream.tell():,}")
    for piece in stream.pieces(MAX_PADDING_BYTES):
        if bytes(piece).strip(b"\0"):
            raise BadArchiveError("it is damaged: data follows the tar's closing block")
    if stream.read(1):
        raise OverLimitError(f"its padding is over the limit of {MAX_PADDING_BYTES:,} bytes")


def zip_members(path: Path) -> Iterator[Member]:
    import zipfile

    def data(header: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(header) as file:
                while chunk := file.read(CHUNK):
                    yield chunk
        except Exception as error:
            raise as_archive_fault(error) from None

    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise BadArchiveError(f"it is cut short or damaged: {error}") from None
    with archive:
        if len(archive.infolist()) > MAX_MEMBERS:
            raise OverLimitError(f"it has more than the limit of {MAX_MEMBERS:,} members")
        for header in archive.infolist():
            name, mode = header.orig_filename, header.external_attr >> 16
            if not header.flag_bits & _UTF8_NAME_FLAG:
                name = from_raw(name.encode("cp437"))
            if name.endswith("/"):
                yield Member(name, "folder")
            elif stat.S_ISLNK(mode) and header.file_size <= MAX_HEADER_BYTES:
                yield Member(name, "link", from_raw(b"".join(data(header))))
            else:
                yield Member(name, file_kind(mode), size=header.file_size, data=data(header))
