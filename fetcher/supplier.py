"""Get archives and their contents: from the store if they are there, else from the sources."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.fetcher.errors import AbsentError, OverLimitError, PassingError, SourceError
from xpusdk.fetcher.sources import DIRECT, Source, require_usable, sources_of
from xpusdk.fetcher.spool import discard
from xpusdk.fetcher.store import Store
from xpusdk.files import sha256_of
from xpusdk.lockfile.model import Pin
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import Tree

# What only a download needs is imported where it is used, to keep warm runs quick.
if TYPE_CHECKING:
    from xpusdk.fetcher.http import Http

T = TypeVar("T")
_PARALLEL_ARCHIVES = 4
_MIRROR_HINT = "if the link is dead or blocked, name a mirror with --mirror or XPUSDK_MIRRORS"


class Network(NamedTuple):
    mirrors: Sequence[str]
    offline: bool
    timeout: float | None
    retries: int


class Delivery(NamedTuple):
    pin: Pin
    tree: Tree
    source: str


def pin_of(archive: Archive) -> Pin:
    if archive.pin is None:
        raise XpusdkError(
            f"{archive.label} has no pin",
            where=archive.url,
            hint=f"run `xpusdk lock --distro {archive.distro}` and commit the lockfile",
        )
    return archive.pin


class Supplier:
    def __init__(self, store: Store, network: Network, report: Report) -> None:
        require_usable(network.mirrors)
        self.store = store
        self._network = network
        self._report = report
        self._cancelled = threading.Event()
        self._connecting = threading.Lock()
        self._connections: Http | None = None

    def close(self) -> None:
        if self._connections:
            self._connections.close()

    def each(
        self, work: Callable[[Archive], T], archives: Iterable[Archive]
    ) -> Iterator[tuple[Archive, T | XpusdkError]]:
        """Work on several archives at once. One that fails doesn't stop the others."""
        with ThreadPoolExecutor(_PARALLEL_ARCHIVES) as pool:
            futures = [(archive, pool.submit(work, archive)) for archive in archives]
            try:
                for archive, future in futures:
                    wait([future])
                    error = future.exception()
                    yield archive, error if isinstance(error, XpusdkError) else future.result()
            except BaseException:
                self._cancelled.set()
                pool.shutdown(cancel_futures=True)
                raise

    def contents(self, archive: Archive) -> Tree:
        if archive.override:
            from xpusdk.fetcher.local import local_contents

            return local_contents(archive.override, self.store.new_folder(), self._cancelled)
        sha256 = pin_of(archive).sha256
        if tree := self.store.tree(sha256):
            return tree
        with self.store.turn(sha256, self._cancelled, self._report):
            return (
                self.store.tree(sha256) or self._unpack_stored(archive) or self._fetch(archive).tree
            )

    def archive_file(self, archive: Archive) -> Path:
        sha256 = pin_of(archive).sha256
        with self.store.turn(sha256, self._cancelled, self._report):
            while not (path := self.store.archive(sha256)) or sha256_of(path) != sha256:
                self._fetch(archive)
            return path

    def first_look(self, archive: Archive) -> Delivery:
        """Whatever the archive's URL holds now, and the pin that it would get."""
        return self._fetch(archive._replace(pin=None))

    def confirm_size(self, archive: Archive) -> str:
        """Ask whether the URL still answers with the pinned size; return the source that did."""
        from xpusdk.fetcher.download import remote_size
        from xpusdk.fetcher.retry import with_retries

        def ask(source: Source) -> str:
            location = source.location
            if isinstance(location, str):
                size = with_retries(
                    lambda: remote_size(self._http(), location),
                    self._network.retries,
                    self._cancelled,
                    lambda error: self._report(Note(f"{source}: {error.what}; trying again")),
                )
            elif location.is_file():
                size = location.stat().st_size
            else:
                raise AbsentError("there is no such file")
            if size is None:
                self._report(Note(f"{source} answers, but does not tell its size", "warning"))
            elif size != (pinned := pin_of(archive).size):
                raise SourceError(
                    "its size has changed", expected=f"{pinned:,} bytes", found=f"{size:,} bytes"
                )
            return str(source)

        return self._from_first_source(archive, ask, by_url_only=True)

    def _unpack_stored(self, archive: Archive) -> Tree | None:
        pin = pin_of(archive)
        if (path := self.store.archive(pin.sha256)) is None:
            return None
        from xpusdk.fetcher.receipt import receive, verified
        from xpusdk.fetcher.stream import whole_file

        self._report(Note(f"unpacking the stored archive of {archive.label}", "detail"))
        try:
            receipt = receive(whole_file(path, self._cancelled), self.store.new_folder())
            return self.store.add_tree(pin.sha256, receipt.staged, verified(receipt, pin, ""))
        except (SourceError, OverLimitError):
            self._report(Note(f"the stored archive of {archive.label} is damaged", "warning"))
            return None

    def _fetch(self, archive: Archive) -> Delivery:
        from xpusdk.fetcher.transfer import Context, transfer

        context = Context(
            self.store, self._http, self._network.retries, self._report, self._cancelled
        )

        def bring(source: Source) -> Delivery:
            receipt, tree = transfer(context, archive, source)
            self.store.add_archive(receipt.sha256, receipt.file, archive.url)
            if archive.pin:
                discard(self.store.partial(receipt.sha256))
            tree = self.store.add_tree(receipt.sha256, receipt.staged, tree)
            self._report(Note(f"fetched {archive.label} from {source}", "detail"))
            pin = archive.pin or Pin(receipt.sha256, receipt.size, tree.content_hash())
            return Delivery(pin, tree, str(source))

        return self._from_first_source(archive, bring, by_url_only=False)

    def _from_first_source(
        self, archive: Archive, ask: Callable[[Source], T], *, by_url_only: bool
    ) -> T:
        failures: list[tuple[Source, XpusdkError]] = []
        given_up: set[str] = set()
        for source in sources_of(archive, self._network.mirrors, by_url_only=by_url_only):
            if source.mirror in given_up:
                continue
            try:
                if self._network.offline and isinstance(source.location, str):
                    given_up.add(source.mirror)
                    raise AbsentError("xpusdk is offline, and the store does not have it")
                result = ask(source)
            except (SourceError, OverLimitError) as error:
                failures.append((source, error))
                if isinstance(error, PassingError):
                    given_up.add(source.mirror)
                continue
            for skipped, failure in failures:
                if not isinstance(failure, AbsentError):
                    reason = ": ".join(filter(None, [failure.what, failure.found]))
                    self._report(Note(f"skipped {skipped}: {reason}", "warning"))
            return result
        raise self._unobtainable(archive, failures)

    def _unobtainable(
        self, archive: Archive, failures: list[tuple[Source, XpusdkError]]
    ) -> XpusdkError:
        from xpusdk.fetcher.receipt import MismatchError

        for source, failure in failures:
            failure.where = str(source)
        telling = [failure for _, failure in failures if not isinstance(failure, AbsentError)]
        hint: str | None = _MIRROR_HINT
        if any(isinstance(error, MismatchError) and error.refreshable for error in telling):
            hint = (
                "if the vendor replaced it on purpose, run "
                f"`xpusdk lock --refresh {archive.component}` and review `xpusdk diff HEAD`"
            )
        elif self._network.offline:
            hint = "fetch it once with a network, or name a folder with --mirror"
        elif self._network.mirrors and DIRECT not in self._network.mirrors:
            hint = f"only mirrors were tried; add `--mirror {DIRECT}` to try the URL itself too"
        if len(telling) != 1 and len(failures) != 1:
            problems = [failure for _, failure in failures]
            what = f"{archive.label} cannot be had from any source"
            return XpusdkError(what, where=archive.url, problems=problems, hint=hint)
        only = (telling or [failures[0][1]])[0]
        joint = " " if isinstance(only, MismatchError) else " cannot be had: "
        only.what, only.hint = archive.label + joint + only.what, only.hint or hint
        return only

    def _http(self) -> Http:
        with self._connecting:
            if self._connections is None:
                from xpusdk.fetcher.http import Http

                self._connections = Http(self._network.timeout)
            return self._connections
