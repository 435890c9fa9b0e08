"""Get archives and their contents: from the store if they are there, else from the sources."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from xpusdk.errors import XpusdkError, explained_os_errors, raise_together
from xpusdk.events import Note, Report
from xpusdk.fetcher.archives.overrides import local_contents
from xpusdk.fetcher.archives.stream import whole_file
from xpusdk.fetcher.archives.unpack import unpack, verified, with_slashes
from xpusdk.fetcher.download.partial import discard
from xpusdk.fetcher.download.sources import Source, from_first_source, require_usable
from xpusdk.fetcher.errors import AbsentError, OverLimitError, SourceError
from xpusdk.fetcher.install.search_paths import set_search_paths
from xpusdk.fetcher.store.entries import Store, open_store
from xpusdk.files import sha256_of
from xpusdk.lockfile.model import Pin
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Tree
from xpusdk.settings import Config, Network
from xpusdk.text import raw

# What only a download needs is imported where it is used, to keep warm runs quick.
if TYPE_CHECKING:
    from xpusdk.fetcher.download.http import Http

T = TypeVar("T")
_PARALLEL_ARCHIVES = 4


class Fetched(NamedTuple):
    """An archive that has just arrived."""

    pin: Pin
    tree: Tree
    source: str


class Client:
    """The store and the sources, behind one door."""

    def __init__(self, store: Store, network: Network, report: Report) -> None:
        require_usable(network.mirrors)
        self.store = store
        self.report = report
        self._network = network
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

    def resolve(self, plan: Plan) -> ResolvedSdk:
        """Download nothing unless all is pinned."""
        raise_together(f"the SDK for {plan.selection} is not pinned", plan.missing_pins())
        contents, problems = {}, []
        for archive, result in self.each(self._sized_contents, plan.archives.values()):
            if isinstance(result, XpusdkError):
                problems.append(result)
            else:
                contents[archive.component] = result
        raise_together(f"the SDK for {plan.selection} cannot be fetched", problems)
        sdk = ResolvedSdk(plan, contents)
        sdk.require_declared()
        set_search_paths(sdk, self.store)
        return sdk

    def rehash(self, sdk: ResolvedSdk) -> None:
        """Find damage that left sizes and times alone, so that the next `resolve` mends it."""
        trees = (sdk.tree, *sdk.contents.values())
        files = (entry.source for tree in trees for entry in tree.entries.values() if entry.is_file)
        for key in {Path(file).parent.name for file in files}:
            self.store.tree(key, rehash=True)

    def contents(self, archive: Archive) -> Tree:
        if archive.override:
            staged = self.store.new_folder()
            return with_slashes(local_contents(archive, archive.override, staged, self._cancelled))
        return with_slashes(self._stored_or_fetched(archive))

    def is_stored(self, archive: Archive) -> bool:
        pin = archive.pin
        return bool(
            pin and (self.store.archive(pin.sha256) or self.store.tree(_key(archive, pin.sha256)))
        )

    def stored_contents(self, archive: Archive) -> Tree | None:
        tree = self.store.tree(_key(archive, archive.pin.sha256)) if archive.pin else None
        return tree and with_slashes(tree)

    def all_contents(self, archives: Iterable[Archive]) -> dict[Archive, Tree | XpusdkError]:
        return dict(self.each(self.contents, archives))

    def true_pin(self, archive: Archive) -> Pin:
        """The size and tree hash that really go with the pin's sha256."""
        pin, tree = archive.require_pin(), self._stored_or_fetched(archive)
        file = self.store.archive(pin.sha256)
        if file and file.stat().st_size != pin.size and sha256_of(file) == pin.sha256:
            pin = pin._replace(size=file.stat().st_size)
        return pin._replace(tree=self.store.tree_hash(_key(archive, pin.sha256), tree))

    def archive_file(self, archive: Archive) -> Path:
        sha256 = archive.require_pin().sha256
        with self.store.turn(sha256, self._cancelled, self.report):
            while not (path := self.store.archive(sha256)) or sha256_of(path) != sha256:
                self._fetch(archive)
            return path

    def first_look(self, archive: Archive) -> Fetched:
        """Whatever the archive's URL holds now, and the pin that it would get."""
        fetched = self._fetch(archive._replace(pin=None))
        return fetched._replace(tree=with_slashes(fetched.tree))

    def confirm_size(self, archive: Archive) -> str:
        """Ask whether the URL still answers with the pinned size; return the source that did."""
        from xpusdk.fetcher.download.ranges import remote_size
        from xpusdk.fetcher.download.retries import with_retries

        def ask(source: Source) -> str:
            location = source.location
            if isinstance(location, str):
                size = with_retries(
                    lambda: remote_size(self._http(), location),
                    self._network.retries,
                    self._cancelled,
                    lambda error: self.report(Note(f"{source}: {error.what}; trying again")),
                )
            elif location.is_file():
                size = location.stat().st_size
            else:
                raise AbsentError("there is no such file")
            if size is None:
                self.report(Note(f"{source} answers, but does not tell its size", "warning"))
            elif size != (pinned := archive.require_pin().size):
                raise SourceError(
                    "its size has changed", expected=f"{pinned:,} bytes", found=f"{size:,} bytes"
                )
            return str(source)

        return from_first_source(archive, ask, self._network, self.report, by_url_only=True)

    def _sized_contents(self, archive: Archive) -> Tree:
        tree, pin = self.contents(archive), archive.pin
        file = pin and self.store.archive(pin.sha256)
        if pin and file and file.stat().st_size != pin.size and sha256_of(file) == pin.sha256:
            raise wrong_pin(archive, pin._replace(size=file.stat().st_size))
        return tree

    def _stored_or_fetched(self, archive: Archive) -> Tree:
        sha256 = archive.require_pin().sha256
        if tree := self.store.tree(key := _key(archive, sha256)):
            return tree
        with self.store.turn(sha256, self._cancelled, self.report):
            return self.store.tree(key) or self._unpack_stored(archive) or self._fetch(archive).tree

    def _unpack_stored(self, archive: Archive) -> Tree | None:
        pin = archive.require_pin()
        if (path := self.store.archive(pin.sha256)) is None:
            return None
        self.report(Note(f"unpacking the stored archive of {archive.label}", "detail"))
        try:
            unpacked = unpack(whole_file(path, self._cancelled), self.store.new_folder(), archive)
            if unpacked.sha256 == pin.sha256 and isinstance(unpacked.tree, str):
                raise XpusdkError(f"{archive.label} cannot be unpacked: {unpacked.tree}")
            tree = verified(unpacked, pin, "")
        except (SourceError, OverLimitError):
            self.report(Note(f"the stored archive of {archive.label} is damaged", "warning"))
            return None
        return self.store.add_tree(_key(archive, pin.sha256), unpacked.staged, tree)

    def _fetch(self, archive: Archive) -> Fetched:
        from xpusdk.fetcher.download.transfer import Context, transfer

        context = Context(
            store=self.store,
            http=self._http,
            retries=self._network.retries,
            report=self.report,
            cancelled=self._cancelled,
        )

        def bring(source: Source) -> Fetched:
            unpacked, tree = transfer(context, archive, source)
            sha256, key = unpacked.sha256, _key(archive, unpacked.sha256)
            self.store.add_archive(sha256, unpacked.file, archive.url)
            if archive.pin:
                discard(self.store.partial(sha256))
            tree = self.store.add_tree(key, unpacked.staged, tree)
            self.report(Note(f"fetched {archive.label} from {source}", "detail"))
            pin = archive.pin or Pin(
                sha256=sha256, size=unpacked.size, tree=self.store.tree_hash(key, tree)
            )
            return Fetched(pin=pin, tree=tree, source=str(source))

        return from_first_source(archive, bring, self._network, self.report, by_url_only=False)

    def _http(self) -> Http:
        with self._connecting:
            if self._connections is None:
                from xpusdk.fetcher.download.http import Http

                self._connections = Http(self._network, self.report)
            return self._connections


@contextmanager
def open_client(config: Config) -> Iterator[Client]:
    network = config.network
    with (
        explained_os_errors(config.store),
        open_store(config.store, config.report) as store,
        closing(Client(store, network, config.report)) as client,
    ):
        yield client


def wrong_pin(archive: Archive, true: Pin) -> XpusdkError:
    pin = archive.require_pin()
    field = "size" if pin.size != true.size else "tree"
    return XpusdkError(
        f"the pin of {archive.label} has the right sha256, and a wrong {field}",
        where=archive.url,
        expected=str(getattr(true, field)),
        found=str(getattr(pin, field)),
        hint="run `xpusdk lock` to correct it",
    )


def _key(archive: Archive, sha256: str) -> str:
    """One file has a tree for each way of reading it."""
    if archive.format == "file":
        return f"{sha256}.file-{hashlib.sha256(raw(archive.file_name)).hexdigest()[:16]}"
    return f"{sha256}.{archive.format}" if archive.format else sha256
