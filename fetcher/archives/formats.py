"""The archive formats: how each is recognised, and its members in one form."""

from __future__ import annotations

import io
import posixpath
import stat
import tarfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Literal, NamedTuple

from xpusdk.fetcher.archives.limits import MAX_HEADER_BYTES, MAX_MEMBERS, MAX_PADDING_BYTES
from xpusdk.fetcher.archives.stream import ArchiveStream, ReadAhead, as_archive_fault
from xpusdk.fetcher.errors import BadArchiveError, OverLimitError
from xpusdk.files import CHUNK, chunks_of
from xpusdk.sdk.tree import Kind, file_kind
from xpusdk.text import from_raw

_UTF8_NAME_FLAG = 0x800
_ZIP_MAGIC = (b"PK\3\4", b"PK\5\6")
_DEB_MAGIC = b"!<arch>\ndebian-binary"
_XZ_MAGIC = b"\xfd7zXZ\0"


class Member(NamedTuple):
    """One file, link or folder of an archive."""

    name: str
    kind: Kind | Literal["hard link"]
    target: str = ""
    size: int = 0
    # Good only until the next member is asked for.
    data: Iterable[bytes | memoryview] = ()


def members_of(
    stream: ArchiveStream, format: str | None, name: str
) -> Generator[Member, None, None]:
    """`format` is the lockfile's. Without one, the first bytes decide between zip and tar."""
    head = stream.head()
    if format is None and not head.startswith(_ZIP_MAGIC):
        if head.startswith((_DEB_MAGIC, b"\x7fELF")):
            format = "deb" if head.startswith(_DEB_MAGIC) else "file"
            raise BadArchiveError(f'it is not a tar or zip archive, and needs format = "{format}"')
        yield from tar_members(decompressor(head, stream))
        return
    if format == "deb":
        yield from _deb_members(stream)
        return
    # A zip's index is at its end, and only then is a file's size known.
    stream.finish()
    if format == "file":
        yield Member(name, "file", size=stream.size, data=chunks_of(stream.path))
    elif format == "conda":
        yield from _conda_members(stream.path)
    else:
        yield from zip_members(stream.path)


class _Chunks(io.RawIOBase):
    """Pieces of bytes, as a file."""

    def __init__(self, pieces: Iterable[bytes | memoryview]) -> None:
        self._pieces = iter(pieces)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(filter(None, self._pieces), b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def _inner_tar(pieces: Iterable[bytes | memoryview]) -> Iterator[Member]:
    file = io.BufferedReader(_Chunks(pieces), CHUNK)
    return tar_members(decompressor(file.peek(512), file))


def _deb_members(stream: ArchiveStream) -> Iterator[Member]:
    """deb(5): an ar archive, whose data.tar holds the files."""
    if not stream.head().startswith(_DEB_MAGIC):
        raise BadArchiveError("it is not a Debian package")

    def take(size: int) -> Iterator[bytes]:
        while size:
            if not (piece := stream.read(min(size, CHUNK))):
                raise BadArchiveError("it is cut short")
            size -= len(piece)
            yield piece

    b"".join(take(len(b"!<arch>\n")))
    while True:
        header = b"".join(take(60))
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise BadArchiveError("it is damaged: bad ar header")
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            break
        for _ in take(size + size % 2):
            pass
    for member in _inner_tar(take(size)):
        if member.kind == "link" and member.target.startswith("/"):
            # A package is installed at /, so such a link stays inside it.
            folder = posixpath.dirname(posixpath.normpath(f"/{member.name.lstrip('/')}"))
            member = member._replace(target=posixpath.relpath(member.target, folder))
        yield member


def _conda_members(path: Path) -> Iterator[Member]:
    """A zip of two tars, the files and info/, which conda unpacks into one folder."""
    has_files = False
    for member in zip_members(path):
        if member.name.startswith(("pkg-", "info-")) and member.name.endswith(".tar.zst"):
            has_files |= member.name.startswith("pkg-")
            yield from _inner_tar(member.data)
    if not has_files:
        raise BadArchiveError("it is not a .conda package: it has no pkg-*.tar.zst")


def _xz_streams(file: Any) -> Iterator[bytes]:
    """The format allows NULs between and after streams, where LZMAFile stops or fails."""
    import lzma

    data = b""
    while True:
        stream = lzma.LZMADecompressor(lzma.FORMAT_XZ)
        while not stream.eof:
            if stream.needs_input and not (data := data or file.read(CHUNK)):
                raise EOFError
            yield stream.decompress(data, CHUNK)
            data = b""
        data = stream.unused_data
        # As LZMAFile does, pass over a trailer that is no stream, such as a signature.
        while len(data := data.lstrip(b"\0")) < len(_XZ_MAGIC) and (more := file.read(CHUNK)):
            data += more
        if not data.startswith(_XZ_MAGIC):
            return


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


def decompressor(head: bytes, stream: Any) -> Any:
    """A file that reads `stream` decompressed, through every member or frame."""
    if head.startswith(b"\x1f\x8b"):
        from isal.igzip import IGzipFile

        return IGzipFile(fileobj=stream, mode="rb")  # type: ignore[no-untyped-call]
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        import bz2

        return bz2.BZ2File(stream)
    if head.startswith(_XZ_MAGIC):
        return _Chunks(_xz_streams(stream))
    # The second is a skippable frame, which pzstd puts first.
    if head.startswith(b"\x28\xb5\x2f\xfd") or head[1:4] == b"\x2a\x4d\x18":
        import zstandard

        frames = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        return frames.stream_reader(stream, read_across_frames=True, closefd=False)
    return stream
