"""Get archives and their contents: from the store if they are there, else from the sources."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from xpusdk import formats
from xpusdk.errors import Kind, XpusdkError, explained_os_errors, raise_together
from xpusdk.events import Note, Report
from xpusdk.fetcher.archives.overrides import local_contents
from xpusdk.fetcher.archives.stream import whole_file
from xpusdk.fetcher.archives.unpack import unpack, verified, with_slashes
from xpusdk.fetcher.download.partial import discard
from xpusdk.fetcher.download.places import DIRECT, Place, from_first_place, require_usable
from xpusdk.fetcher.errors import AbsentError, OverLimitError, SourceError
from xpusdk.fetcher.store.editor import StoreEditor
from xpusdk.fetcher.store.entries import Store, open_store
from xpusdk.fetcher.store.inner import inner_contents
from xpusdk.files import sha256_of
from xpusdk.lockfile.model import Pin
from xpusdk.lockfile.plan import Archive, Plan, missing_pins
from xpusdk.sdk.providers import recipe_in
from xpusdk.sdk.resolved import ResolvedSdk, resolve_sdk
from xpusdk.sdk.tree import Tree
from xpusdk.settings import Config, Network
from xpusdk.text import raw
from xpusdk.urls import printable_url

# What only a download needs is imported where it is used, to keep warm runs quick.
if TYPE_CHECKING:
    from xpusdk.fetcher.download.http import Http
    from xpusdk.fetcher.download.pages import Document, Page

T = TypeVar("T")
_PARALLEL_ARCHIVES = 4


class Fetched(NamedTuple):
    """An archive that has just arrived."""

    pin: Pin
    tree: Tree
    source: str
    # What a server said about the file, if it came from one.
    identity: str = ""


class Client:
    """The store and the sources, behind one door."""

    def __init__(self, store: Store, network: Network, report: Report) -> None:
        require_usable(network.mirrors)
        self.store = store
        self.network = network
        self.editor = StoreEditor(store)
        self.report = report
        self._cancelled = threading.Event()
        self._connecting = threading.Lock()
        self._connections: Http | None = None
        self._answers: dict[object, Any] = {}

    def close(self) -> None:
        """Close the connections, if any were made."""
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

    def resolve(self, plan: Plan, *, runtimes: bool = False) -> ResolvedSdk:
        """Return the plan's SDK, and on request the toolchain's `runtimes` beside it."""
        contents = self.contents_of(
            (plan.archives if runtimes else plan.copied).values(), f"the SDK for {plan.selection}"
        )
        sdk = resolve_sdk(plan, contents, self.editor)
        sdk.require_declared()
        return sdk

    def contents_of(self, archives: Collection[Archive], what: str) -> dict[str, Tree]:
        """Return each archive's files by its name. It downloads nothing unless all are pinned."""
        raise_together(f"{what} is not pinned", missing_pins(archives))
        contents, problems = {}, []
        for archive, result in self.each(self._sized_contents, archives):
            if isinstance(result, XpusdkError):
                problems.append(result)
            else:
                contents[archive.component] = result
        raise_together(f"{what} cannot be fetched", problems)
        return contents

    def stored_sdk(self, plan: Plan) -> ResolvedSdk | None:
        """Return the SDK if all its archives are in the store. It downloads nothing."""
        return self.resolve(plan) if all(map(self.is_stored, plan.copied.values())) else None

    def rehash(self, sdk: ResolvedSdk) -> None:
        """Find damage that left sizes and times alone, so that the next `resolve` mends it."""
        trees = (sdk.tree, *sdk.contents.values())
        files = (entry.source for tree in trees for entry in tree.entries.values() if entry.is_file)
        for key in {Path(file).parent.name for file in files}:
            self.store.tree(key, rehash=True)

    def contents(self, archive: Archive) -> Tree:
        """Return an archive's files, or those of the archive inside it that the lockfile names."""
        if not archive.override:
            return self.opened(archive, self._stored_or_fetched(archive))
        tree = local_contents(archive, archive.override, self.store.new_folder(), self._cancelled)
        return with_slashes(tree) if archive.override.is_dir() else self.opened(archive, tree)

    def opened(self, archive: Archive, tree: Tree) -> Tree:
        """Return the files that steps copy from, given those of the outer archive."""
        tree = with_slashes(tree)
        for glob in archive.inner:
            tree = with_slashes(inner_contents(archive, tree, glob, self.store, self._cancelled))
        return tree

    def is_stored(self, archive: Archive) -> bool:
        """Return whether the store has the archive, or its files."""
        pin = archive.pin
        return bool(
            pin and (self.store.archive(pin.sha256) or self.store.tree(_key(archive, pin.sha256)))
        )

    def all_contents(self, archives: Iterable[Archive]) -> dict[Archive, Tree | XpusdkError]:
        """Return each archive's files, or why they could not be downloaded."""
        return dict(self.each(self.contents, archives))

    def true_pin(self, archive: Archive) -> Pin:
        """The size and tree hash that really go with the pin's sha256."""
        pin, tree = archive.require_pin(), self._stored_or_fetched(archive)
        file = self.store.archive(pin.sha256)
        if file and file.stat().st_size != pin.size and sha256_of(file) == pin.sha256:
            pin = pin._replace(size=file.stat().st_size)
        pin = pin._replace(recipe=recipe_in(archive, tree)) if archive.role.requirement else pin
        return pin._replace(tree=self.store.tree_hash(_key(archive, pin.sha256), tree))

    def archive_file(self, archive: Archive) -> Path:
        """Return the verified archive in the store. It is downloaded if it is not there."""
        sha256 = archive.require_pin().sha256
        with self.store.turn(sha256, self._cancelled, self.report):
            while not (path := self.store.archive(sha256)) or sha256_of(path) != sha256:
                self._fetch(archive)
            return path

    def first_look(self, archive: Archive, *, has_published_hash: bool) -> Fetched:
        """Whatever the archive's URL holds now, not yet `opened`, and the pin that it would get."""
        return self._fetch(archive._replace(pin=None), is_verified=has_published_hash)

    def stored_look(self, archive: Archive, sha256: str) -> Fetched | None:
        """Return an archive whose hash is known, if the store has it already."""
        file = self.store.archive(sha256)
        if file is None or sha256_of(file) != sha256:
            return None
        pin = self.true_pin(archive._replace(pin=Pin(sha256, file.stat().st_size, "")))
        return Fetched(pin, self.contents(archive._replace(pin=pin)), "the store")

    def confirm_size(self, archive: Archive) -> str:
        """Ask whether the URL still answers with the pinned size; return the source that did."""

        def ask(place: Place) -> str:
            if (size := self._size_at(place)) is None:
                self.report(Note(f"{place} answers, but does not tell its size", "warning"))
            elif size != (pinned := archive.require_pin().size):
                raise SourceError(
                    "its size has changed", expected=f"{pinned:,} bytes", found=f"{size:,} bytes"
                )
            return str(place)

        return from_first_place(archive, ask, self.network, self.report, by_url_only=True)

    def size_of(self, archive: Archive) -> int | None:
        """Return the size at the URL, if the first source that has it tells."""
        return from_first_place(archive, self._size_at, self.network, self.report, by_url_only=True)

    def still_serves(self, archive: Archive, identity: str) -> bool:
        """Return whether the first source that has the URL says the same about it as before."""
        from xpusdk.fetcher.download.ranges import remote_identity

        def ask(place: Place) -> bool:
            if isinstance(url := place.location, Path):
                self._size_at(place)
                return False
            return self._retried(url, lambda: remote_identity(self._http(), url)) == identity

        return from_first_place(archive, ask, self.network, self.report, by_url_only=True)

    def exists(self, archive: Archive) -> bool:
        """Return whether a source has the URL. It raises if one of them could not be asked."""
        try:
            self.size_of(archive)
        except XpusdkError as error:
            if error.kind is Kind.ABSENT:
                return False
            raise
        return True

    def once(self, question: object, ask: Callable[[], T]) -> T:
        """Return an answer, or raise the error, that one command need not get twice."""
        if question not in self._answers:
            try:
                self._answers[question] = ask()
            except XpusdkError as error:
                self._answers[question] = error
        answer: T | XpusdkError = self._answers[question]
        if isinstance(answer, XpusdkError):
            raise answer
        return answer

    def page(self, url: str, accept: str = "*/*", *, is_for_pins: bool = True) -> Page:
        """Return a small document. A folder gives a list of its files."""
        from xpusdk.fetcher.download.pages import as_page

        return self.read(url, as_page, accept, is_for_pins=is_for_pins)

    def read(
        self,
        url: str,
        read: Callable[[Document], T],
        accept: str = "*/*",
        *,
        is_for_pins: bool = True,
    ) -> T:
        """Return what `read` makes of a document, from the first source that has it."""
        from xpusdk.fetcher.download.pages import local_document, remote_document

        def attempt(place: Place) -> T:
            if isinstance(place.location, Path):
                opened = local_document(place.location)
            else:
                opened = remote_document(self._http(), place.location, accept, pinning=is_for_pins)
            with opened as document:
                # A pin never names a mirror.
                return read(document if place.mirror == DIRECT else document._replace(url=url))

        def ask(place: Place) -> T:
            return self._retried(str(place), lambda: attempt(place))

        page = Archive("the page", "", "", url)
        return from_first_place(page, ask, self.network, self.report, by_url_only=True)

    def _size_at(self, place: Place) -> int | None:
        from xpusdk.fetcher.download.ranges import remote_size

        location = place.location
        if isinstance(location, str):
            return self._retried(location, lambda: remote_size(self._http(), location))
        if not location.is_file():
            raise AbsentError("there is no such file")
        return location.stat().st_size

    def _retried(self, url: str, attempt: Callable[[], T]) -> T:
        from xpusdk.fetcher.download.retries import with_retries

        def on_retry(error: XpusdkError) -> None:
            self.report(Note(f"{printable_url(url)}: {error.what}; trying again"))

        return with_retries(attempt, self.network.retries, self._cancelled, on_retry)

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
            if unpacked.sha256 == pin.sha256 and isinstance(unpacked.tree, XpusdkError):
                raise XpusdkError(f"{archive.label} cannot be unpacked: {unpacked.tree.what}")
            tree = verified(unpacked, pin, "")
        except (SourceError, OverLimitError):
            self.report(Note(f"the stored archive of {archive.label} is damaged", "warning"))
            return None
        return self.store.add_tree(_key(archive, pin.sha256), unpacked.staged, tree)

    def _fetch(self, archive: Archive, *, is_verified: bool = True) -> Fetched:
        from xpusdk.fetcher.download.transfer import Context, transfer

        context = Context(
            store=self.store,
            http=self._http,
            pinning=not is_verified,
            retries=self.network.retries,
            report=self.report,
            cancelled=self._cancelled,
        )

        def bring(place: Place) -> Fetched:
            unpacked, tree, identity = transfer(context, archive, place)
            sha256, key = unpacked.sha256, _key(archive, unpacked.sha256)
            self.store.add_archive(sha256, unpacked.file, printable_url(archive.url))
            if archive.pin:
                discard(self.store.partial(sha256))
            tree = self.store.add_tree(key, unpacked.staged, tree)
            self.report(Note(f"fetched {archive.label} from {place}", "detail"))
            pin = archive.pin or Pin(
                sha256=sha256,
                size=unpacked.size,
                tree=self.store.tree_hash(key, tree),
                recipe=recipe_in(archive, tree),
            )
            return Fetched(pin=pin, tree=tree, source=str(place), identity=identity)

        return from_first_place(archive, bring, self.network, self.report, by_url_only=False)

    def _http(self) -> Http:
        with self._connecting:
            if self._connections is None:
                from xpusdk.fetcher.download.http import Http

                self._connections = Http(self.network, self.report)
            return self._connections


@contextmanager
def open_client(config: Config) -> Iterator[Client]:
    """Yield a client with an open store."""
    network = config.network
    with (
        explained_os_errors(config.store),
        open_store(config.store, config.report) as store,
        closing(Client(store, network, config.report)) as client,
    ):
        yield client


def wrong_pin(archive: Archive, true: Pin) -> XpusdkError:
    """Return the error for a pin that has the right sha256, and differs from `true`."""
    pin = archive.require_pin()
    field = next(name for name in Pin._fields if getattr(pin, name) != getattr(true, name))
    return XpusdkError(
        f"the pin of {archive.label} has the right sha256, and a wrong {field}",
        where=archive.url,
        expected=None if field == "recipe" else str(getattr(true, field)),
        found=None if field == "recipe" else str(getattr(pin, field)),
        hint="run `xpusdk lock` to correct it",
    )


def _key(archive: Archive, sha256: str) -> str:
    """One file has a tree for each way of reading it."""
    if archive.format == formats.FILE.name:
        return f"{sha256}.file-{hashlib.sha256(raw(archive.file_name)).hexdigest()[:16]}"
    return f"{sha256}.{archive.format}" if archive.format else sha256
