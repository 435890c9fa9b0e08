"""What a source delivered, and how it differs from what was wanted."""

from __future__ import annotations

import re
import shutil
from pathlib import Path
from typing import NamedTuple

from xpusdk.fetcher.errors import BadArchiveError, SourceError
from xpusdk.fetcher.stream import ArchiveStream
from xpusdk.fetcher.unpack import unpack
from xpusdk.lockfile.model import Pin
from xpusdk.sdk.tree import Tree

_HTML = re.compile(
    rb"\s*(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype html|!--|html|head|body|script|meta)", re.I
)


class MismatchError(SourceError):
    """A whole file arrived, and it is not the pinned one."""

    # A sound archive, which the vendor may have put there on purpose.
    refreshable = False


class Receipt(NamedTuple):
    file: Path
    sha256: str
    size: int
    # The unpacked files.
    staged: Path
    # The contents, or why there are none.
    tree: Tree | str
    is_html: bool

    def discard(self) -> None:
        shutil.rmtree(self.staged, ignore_errors=True)


def receive(stream: ArchiveStream, staged: Path) -> Receipt:
    """Unpack and hash in one pass. Nothing is trusted yet."""
    with stream:
        try:
            tree: Tree | str = unpack(stream, staged)
        except BadArchiveError as error:
            tree = error.what
        sha256 = stream.finish()
        is_html = isinstance(tree, str) and _HTML.match(stream.head()) is not None
        return Receipt(stream.path, sha256, stream.size, staged, tree, is_html)


def verified(receipt: Receipt, pin: Pin | None, final_url: str) -> Tree:
    """The contents of an archive that matches its pin, or of any sound one if there is no pin."""
    if pin is not None and receipt.sha256 != pin.sha256:
        error = MismatchError(
            "does not match its pin",
            expected=f"sha256 {pin.sha256}, {pin.size:,} bytes",
            found=f"sha256 {receipt.sha256}, {receipt.size:,} bytes, "
            + _difference(receipt, pin, final_url),
        )
        error.refreshable = isinstance(receipt.tree, Tree)
        raise error
    if receipt.is_html:
        raise SourceError(f"it is {_html_page(final_url)}")
    if isinstance(receipt.tree, str):
        raise SourceError(receipt.tree)
    return receipt.tree


def _difference(receipt: Receipt, pin: Pin, final_url: str) -> str:
    if receipt.is_html:
        return _html_page(final_url)
    if isinstance(receipt.tree, str):
        was_cut = receipt.size < pin.size and "cut short" in receipt.tree
        return "cut short" if was_cut else f"and {receipt.tree}"
    if receipt.tree.content_hash() == pin.tree:
        return "repacked with the same contents"
    return "with different contents"


def _html_page(final_url: str) -> str:
    return f"an HTML page (a login or error page?) from {final_url}"
