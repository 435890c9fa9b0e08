"""Remember the downloads that have no pin yet, so that a command which failed repeats none."""

from __future__ import annotations

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xpusdk.fetcher.store.entries import Store
from xpusdk.files import read_sealed, share, write_sealed
from xpusdk.settings import Network

_MENDING_SECONDS = 24 * 60 * 60


class Receipt(NamedTuple):
    """What a server has sent for a URL. The archive is in the store."""

    sha256: str
    # What the server said about the file: its size, its ETag and its date.
    identity: str
    # The hash of the recipe that it was last tried with.
    recipe: str
    time: float


class Receipts:
    """A receipt counts only for the same sources, trusted in the same way."""

    def __init__(self, store: Store, network: Network, recipe: str) -> None:
        self._folder = store.cache
        self._sources = [*network.mirrors], sorted(network.trusted_hosts)
        self._recipe = hashlib.sha256(recipe.encode()).hexdigest()

    def of(self, url: str) -> Receipt | None:
        """Return the receipt of an earlier run."""
        fields = read_sealed(self._file(url))
        return Receipt(*fields) if fields else None

    def is_being_mended(self, receipt: Receipt) -> bool:
        """Return whether the user has just edited the recipe, and so means the same file."""
        return receipt.recipe != self._recipe and time.time() - receipt.time < _MENDING_SECONDS

    def add(self, url: str, sha256: str, identity: str) -> None:
        """Note a download that has just arrived."""
        self.keep(url, Receipt(sha256, identity, self._recipe, time.time()))

    def keep(self, url: str, receipt: Receipt) -> None:
        """Note that the download is tried with this recipe."""
        with suppress(OSError):
            write_sealed(self._file(url), receipt._replace(recipe=self._recipe))
            share(self._file(url), self._folder)

    def drop(self, urls: Iterable[str]) -> None:
        """Forget the downloads that have their pins now."""
        for url in urls:
            with suppress(OSError):
                self._file(url).unlink()

    def _file(self, url: str) -> Path:
        digest = hashlib.sha256(json.dumps(["receipt", url, self._sources]).encode())
        return self._folder / f"{digest.hexdigest()}.json"
