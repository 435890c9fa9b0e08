"""Fill a partial file from one URL: in ranges over several connections where the server allows."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from xpusdk.fetcher.download.partial import BLOCK, PartialFile
from xpusdk.fetcher.download.retries import refusal, with_retries
from xpusdk.fetcher.errors import (
    AbsentError,
    CancelledError,
    ChangedError,
    SourceError,
    TransientError,
)

if TYPE_CHECKING:
    from xpusdk.fetcher.download.http import Http, Reply

CONNECTIONS = 8
_CONTENT_RANGE = re.compile(r"bytes (\d+)-(\d+)/(\d+)")


class Download:
    """One thread leads, and copes with any server. Helpers join once ranges are seen to work,
    and leave their block to the others as soon as the server objects.
    """

    def __init__(
        self,
        http: Http,
        url: str,
        partial_file: PartialFile,
        *,
        pinned_size: int | None,
        pinning: bool,
        in_ranges: bool,
        retries: int,
        on_retry: Callable[[TransientError], None],
    ) -> None:
        self._http = http
        self._url = url
        self._file = partial_file
        self._pinned_size = pinned_size
        self._pinning = pinning
        self._ranges_work = in_ranges
        self._retries = retries
        self._on_retry = on_retry
        self._claimed: set[int] = set()
        self._released = threading.Condition()
        self._helpers_called = False
        self._identity: tuple[str, str] | None = None
        self._unannounced_end: int | None = None
        self.final_url = ""
        self.responses = 0
        self.says_gzip = False

    @property
    def identity(self) -> str:
        """What `remote_identity` gives as long as the file is the same."""
        return repr((self._file.total, self._identity))

    def run(self, *, lead: bool = True) -> None:
        """Download blocks until none is left to claim."""
        while (block := self._claim(wait=lead)) is not None:
            try:
                while self._file.gap(block):
                    with_retries(
                        partial(self._request, block, lead),
                        self._retries,
                        self._file.closed,
                        self._on_retry,
                        progress=lambda: self._file.received,
                    )
            finally:
                with self._released:
                    self._claimed.remove(block)
                    self._released.notify_all()

    def _help(self) -> None:
        with suppress(SourceError, CancelledError):
            self.run(lead=False)

    def _claim(self, *, wait: bool) -> int | None:
        """The lowest free block, so that unpacking can follow close behind."""
        with self._released:
            while not self._file.complete and not self._file.closed.is_set():
                for block in self._file.open_blocks():
                    if block not in self._claimed:
                        self._claimed.add(block)
                        return block
                if not wait:
                    break
                self._released.wait()
            return None

    def _request(self, block: int, lead: bool) -> None:
        if not (gap := self._file.gap(block)):
            return
        headers = self._headers(gap)
        with self._http.get(self._url, headers, pinning=self._pinning) as reply:
            self.final_url = reply.url
            span = _CONTENT_RANGE.fullmatch(reply.headers.get("content-range", ""))
            if reply.status == 206 and span and int(span[1]) <= gap.start <= int(span[2]):
                self._accept(reply, int(span[3]))
                self._call_helpers()
                if self._save(reply, int(span[1])) <= gap.start:
                    raise TransientError("the connection closed early")
            elif lead:
                self._cope_with(reply, gap, asked_for_range=bool(headers))
            else:
                raise SourceError("the server refuses further connections")

    def _headers(self, gap: range) -> dict[str, str]:
        is_small = self._pinned_size is not None and self._pinned_size <= BLOCK
        if not self._ranges_work or (is_small and not gap.start):
            return {}
        headers = {"Range": f"bytes={gap.start}-{gap.stop - 1}"}
        # Baidu BOS documents If-Match, and not If-Range.
        if self._identity and self._identity[0].startswith('"'):
            headers["If-Match"] = self._identity[0]
        return headers

    def _cope_with(self, reply: Reply, gap: range, *, asked_for_range: bool) -> None:
        """Act on a reply that is not the range that was asked for."""
        if reply.status == 200:
            self._save_whole(reply)
        elif reply.status == 412:
            raise ChangedError("the file changed while it was being downloaded")
        elif reply.status == 416 and reply.headers.get("content-range") == f"bytes */{gap.start}":
            self._file.set_total(gap.start)
        elif asked_for_range and reply.status in (206, 400, 416):
            self._ranges_work = False
        else:
            raise refusal(reply)

    def _accept(self, reply: Reply, total: int | None) -> None:
        self.responses += 1
        self.says_gzip |= "gzip" in reply.headers.get("content-encoding", "").lower()
        if self._pinned_size is None:
            # No hash will tell if the pieces come from two versions of the file.
            identity = _validators(reply)
            if self._identity not in (None, identity):
                raise ChangedError("the file changed while it was being downloaded")
            self._identity = identity
        if total is not None:
            self._file.set_total(total)

    def _call_helpers(self) -> None:
        if not self._helpers_called:
            self._helpers_called = True
            for _ in range(min(CONNECTIONS - 1, (self._file.total or 0) // BLOCK)):
                self._file.fill_in_background(self._help)

    def _save(self, reply: Reply, offset: int) -> int:
        for chunk in reply.body:
            self._file.write(offset, chunk)
            offset += len(chunk)
        return offset

    def _save_whole(self, reply: Reply) -> None:
        length = reply.headers.get("content-length", "")
        self._accept(reply, int(length) if length.isdecimal() else None)
        before = self._file.received
        end = self._save(reply, 0)
        # With no length and no chunks, a drop looks like the end. Believe it the second time.
        announced = length or "chunked" in reply.headers.get("transfer-encoding", "").lower()
        if announced or end in (self._pinned_size, self._unannounced_end):
            self._file.set_total(end)
            return
        self._unannounced_end = end
        if self._file.received == before and not self._file.complete:
            raise TransientError("the connection closed early")


def remote_size(http: Http, url: str) -> int | None:
    """Return a file's size, if the server tells it."""
    return _probe(http, url)[0]


def remote_identity(http: Http, url: str) -> str:
    """Return all that the server tells about a file: its size, its ETag and its date."""
    return repr(_probe(http, url))


def _probe(http: Http, url: str) -> tuple[int | None, tuple[str, str]]:
    """Ask for one byte, since not every server or signed link allows HEAD."""
    with http.get(url, {"Range": "bytes=0-0"}, pinning=False) as reply:
        if reply.status not in (400, 416):
            return _announced_size(reply), _validators(reply)
    # An empty file has no first byte. The body of this reply is not read either.
    with http.get(url, {}, pinning=False) as reply:
        return _announced_size(reply), _validators(reply)


def _validators(reply: Reply) -> tuple[str, str]:
    return reply.headers.get("etag", ""), reply.headers.get("last-modified", "")


def _announced_size(reply: Reply) -> int | None:
    if reply.status not in (200, 206):
        raise refusal(reply)
    if "html" in reply.headers.get("content-type", ""):
        raise AbsentError("the server answers with an HTML page", found=reply.url)
    if reply.status == 206:
        size = reply.headers.get("content-range", "").rpartition("/")[2]
    else:
        size = reply.headers.get("content-length", "")
    if re.fullmatch("[0-9]{1,20}", size):
        return int(size)
    return None if any(reply.body) else 0
