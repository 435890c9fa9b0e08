"""Bring one archive in from one source, unpacking it as it arrives."""

from __future__ import annotations

import errno
import gzip
import threading
import zlib
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xpusdk.events import Note, Progress, Report
from xpusdk.fetcher.archives.limits import MAX_ARCHIVE_BYTES
from xpusdk.fetcher.archives.stream import ArchiveStream, whole_file
from xpusdk.fetcher.archives.unpack import Unpacked, unpack, verified
from xpusdk.fetcher.download.partial import PartialFile, discard
from xpusdk.fetcher.download.places import Place
from xpusdk.fetcher.errors import AbsentError, ChangedError, SourceError, TransientError
from xpusdk.fetcher.store.entries import Store
from xpusdk.files import CHUNK, chunks_of
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import Tree

if TYPE_CHECKING:
    from xpusdk.fetcher.download.http import Http

# A wrong file is read on, to explain the mismatch, but only so far past twice the pinned size.
_SLACK = 64 << 20


class Context(NamedTuple):
    """What a transfer works with."""

    store: Store
    http: Callable[[], Http]
    # Whether the bytes will be trusted with no hash to compare them with.
    pinning: bool
    retries: int
    report: Report
    cancelled: threading.Event


class _Attempt(NamedTuple):
    """One download, whole and unpacked."""

    unpacked: Unpacked
    final_url: str
    # Whether a fault could come from how the pieces were put together.
    suspect: bool
    identity: str


class Arrival(NamedTuple):
    """A verified archive."""

    unpacked: Unpacked
    tree: Tree
    # What the server said about the file. It is empty for a file of this machine.
    identity: str


def transfer(context: Context, archive: Archive, place: Place) -> Arrival:
    """A verified archive. If a pieced-together one fails, it is fetched once more in one piece."""
    store, pin = context.store, archive.pin
    if isinstance(place.location, Path) and not place.location.is_file():
        raise AbsentError("there is no such file")
    kept = store.partial(pin.sha256) if pin else store.new_folder() / "archive"
    try:
        first = _attempt(context, archive, place, kept, in_ranges=True)
    except ChangedError:
        # What is partly here may still be right for the next source, so it stays.
        pass
    else:
        try:
            return _arrival(first, archive)
        except SourceError:
            first.unpacked.discard()
            discard(kept)
            if not first.suspect:
                raise
    context.report(Note(f"{archive.label}: starting again with one connection", "detail"))
    second = _attempt(context, archive, place, store.new_folder() / "archive", in_ranges=False)
    return _arrival(second, archive)


def _arrival(attempt: _Attempt, archive: Archive) -> Arrival:
    tree = verified(attempt.unpacked, archive.pin, attempt.final_url)
    return Arrival(attempt.unpacked, tree, attempt.identity)


def _attempt(
    context: Context, archive: Archive, place: Place, path: Path, *, in_ranges: bool
) -> _Attempt:
    def on_progress(done: int, total: int | None) -> None:
        context.report(Progress(archive.label, done, total))

    def on_retry(error: TransientError) -> None:
        context.report(Note(f"{archive.label}: {error.what}; trying again"))

    size = archive.pin.size if archive.pin else None
    limit = MAX_ARCHIVE_BYTES if size is None else min(2 * size + _SLACK, MAX_ARCHIVE_BYTES)
    location, download = place.location, None
    with closing(PartialFile(path, limit, context.cancelled, on_progress)) as partial_file:
        if isinstance(location, Path):
            partial_file.fill_in_background(lambda: _copy(location, partial_file))
        else:
            from xpusdk.fetcher.download.ranges import Download

            download = Download(
                context.http(),
                location,
                partial_file,
                pinned_size=size,
                pinning=context.pinning,
                in_ranges=in_ranges,
                retries=context.retries,
                on_retry=on_retry,
            )
            partial_file.fill_in_background(download.run)
        try:
            unpacked = unpack(
                ArchiveStream(path, partial_file.arrival), context.store.new_folder(), archive
            )
            partial_file.seal()
        except BaseException:
            if not partial_file.received:
                discard(path)
            raise
        finally:
            context.report(
                Progress(archive.label, partial_file.received, partial_file.total, finished=True)
            )
    if download and download.says_gzip:
        unpacked = _file_itself(context, archive, unpacked, limit)
    pieced = download is not None and download.responses > 1
    suspect = partial_file.resumed or (
        pieced and not isinstance(unpacked.tree, Tree) and not unpacked.is_html
    )
    final_url = (download and download.final_url) or str(place)
    identity = download.identity if download else ""
    return _Attempt(unpacked=unpacked, final_url=final_url, suspect=suspect, identity=identity)


def _file_itself(context: Context, archive: Archive, sent: Unpacked, limit: int) -> Unpacked:
    """`Content-Encoding: gzip` may only describe a .tar.gz, or may be a layer on top of the file.

    A pin tells which. Without one, the bytes as sent stand if they are the archive that is named.
    """
    if archive.pin:
        if sent.sha256 == archive.pin.sha256:
            return sent
    elif isinstance(sent.tree, Tree) and archive.file_name.endswith("gz"):
        return sent
    file = context.store.new_folder() / "archive"
    try:
        with gzip.open(sent.file) as layer, file.open("wb") as inner:
            while chunk := layer.read(CHUNK):
                if inner.tell() + inner.write(chunk) > limit:
                    return sent
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return sent
    decoded = unpack(whole_file(file, context.cancelled), context.store.new_folder(), archive)
    fits = decoded.sha256 == archive.pin.sha256 if archive.pin else isinstance(decoded.tree, Tree)
    return decoded if fits else sent


def _copy(file: Path, partial_file: PartialFile) -> None:
    offset = 0
    try:
        partial_file.set_total(file.stat().st_size)
        for chunk in chunks_of(file):
            partial_file.write(offset, chunk)
            offset += len(chunk)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EIO, errno.ESTALE):
            raise SourceError(f"it cannot be read: {error.strerror}") from None
        raise
    partial_file.set_total(offset)
