"""Bring one archive in from one source, unpacking it as it arrives."""

from __future__ import annotations

import errno
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xpusdk.events import Note, Progress, Report
from xpusdk.fetcher.errors import AbsentError, ChangedError, PassingError, SourceError
from xpusdk.fetcher.limits import MAX_ARCHIVE_BYTES
from xpusdk.fetcher.receipt import Receipt, receive, verified
from xpusdk.fetcher.sources import Source
from xpusdk.fetcher.spool import Spool, discard
from xpusdk.fetcher.store import Store
from xpusdk.fetcher.stream import ArchiveStream
from xpusdk.files import chunks_of
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import Tree

if TYPE_CHECKING:
    from xpusdk.fetcher.http import Http

# A wrong file is read on, to explain the mismatch, but only so far past twice the pinned size.
_SLACK = 64 << 20


class Context(NamedTuple):
    store: Store
    http: Callable[[], Http]
    retries: int
    report: Report
    cancelled: threading.Event


class _Attempt(NamedTuple):
    receipt: Receipt
    final_url: str
    # Whether a fault could come from how the pieces were put together.
    suspect: bool


def transfer(context: Context, archive: Archive, source: Source) -> tuple[Receipt, Tree]:
    """A verified archive. If a pieced-together one fails, it is fetched once more in one piece."""
    store, pin = context.store, archive.pin
    if isinstance(source.location, Path) and not source.location.is_file():
        raise AbsentError("there is no such file")
    kept = store.partial(pin.sha256) if pin else store.new_folder() / "archive"
    try:
        first = _attempt(context, archive, source, kept, in_ranges=True)
    except ChangedError:
        # What is partly here may still be right for the next source, so it stays.
        pass
    else:
        try:
            return first.receipt, verified(first.receipt, pin, first.final_url)
        except SourceError:
            first.receipt.discard()
            discard(kept)
            if not first.suspect:
                raise
    context.report(Note(f"{archive.label}: starting again in one piece", "detail"))
    second = _attempt(context, archive, source, store.new_folder() / "archive", in_ranges=False)
    return second.receipt, verified(second.receipt, pin, second.final_url)


def _attempt(
    context: Context, archive: Archive, source: Source, path: Path, *, in_ranges: bool
) -> _Attempt:
    def on_progress(done: int, total: int | None) -> None:
        context.report(Progress(archive.label, done, total))

    def on_retry(error: PassingError) -> None:
        context.report(Note(f"{archive.label}: {error.what}; trying again"))

    size = archive.pin.size if archive.pin else None
    limit = MAX_ARCHIVE_BYTES if size is None else min(2 * size + _SLACK, MAX_ARCHIVE_BYTES)
    location, download = source.location, None
    with closing(Spool(path, limit, context.cancelled, on_progress)) as spool:
        if isinstance(location, Path):
            spool.fill_in_background(lambda: _copy(location, spool))
        else:
            from xpusdk.fetcher.download import Download

            download = Download(
                context.http(),
                location,
                spool,
                pinned_size=size,
                in_ranges=in_ranges,
                retries=context.retries,
                on_retry=on_retry,
            )
            spool.fill_in_background(download.run)
        try:
            receipt = receive(ArchiveStream(path, spool.arrival), context.store.new_folder())
            spool.seal()
        except BaseException:
            if not spool.received:
                discard(path)
            raise
        finally:
            context.report(Progress(archive.label, spool.received, spool.total, finished=True))
    pieced = download is not None and download.responses > 1
    suspect = spool.resumed or (pieced and isinstance(receipt.tree, str) and not receipt.is_html)
    return _Attempt(receipt, (download and download.final_url) or str(source), suspect)


def _copy(file: Path, spool: Spool) -> None:
    offset = 0
    try:
        spool.set_total(file.stat().st_size)
        for chunk in chunks_of(file):
            spool.write(offset, chunk)
            offset += len(chunk)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EIO, errno.ESTALE):
            raise SourceError(f"it cannot be read: {error.strerror}") from None
        raise
    spool.set_total(offset)
