"""Where an archive is looked for, and in which order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

from xpusdk.errors import UsageError
from xpusdk.lockfile.plan import Archive

DIRECT = "direct"


class Source(NamedTuple):
    # The mirror as it was given, or DIRECT.
    mirror: str
    # A URL, which may hold credentials, or a file.
    location: str | Path

    def __str__(self) -> str:
        return (
            printable_url(self.location) if isinstance(self.location, str) else str(self.location)
        )


def printable_url(url: str) -> str:
    """Without the user, the password and the query, where signed links keep their token."""
    return re.sub(r"(?<=//).*@", "", url, count=1).partition("?")[0]


def path_in_mirror(url: str) -> str:
    """`host/path`, as a file is named in a mirror's folder."""
    parts = urlsplit(url)
    query = "?" + parts.query.replace("/", "%2F") if parts.query else ""
    return (parts.netloc or "localhost") + unquote(parts.path) + query


def sources_of(archive: Archive, mirrors: Sequence[str], *, by_url_only: bool) -> Iterator[Source]:
    """With `by_url_only`, no name is tried that could hold the bytes of another URL."""
    pin = None if by_url_only else archive.pin
    for mirror in mirrors or [DIRECT]:
        if mirror == DIRECT:
            yield Source(mirror, _located(archive.url))
            continue
        base = _located(mirror)
        names = [*([f"sha256/{pin.sha256}"] if pin else []), path_in_mirror(archive.url)]
        if isinstance(base, Path):
            names += [archive.file_name] if pin else []
            yield from (Source(mirror, base / name) for name in names)
        else:
            yield from (Source(mirror, f"{base.rstrip('/')}/{quote(name)}") for name in names)


def _located(text: str) -> str | Path:
    if text.startswith("file://"):
        return Path(unquote(urlsplit(text).path))
    if "://" not in text:
        return Path(text).expanduser()
    return text


def require_usable(mirrors: Sequence[str]) -> None:
    for mirror in mirrors:
        if "://" in mirror and not mirror.startswith(("http://", "https://", "file://")):
            raise UsageError(
                "a mirror must be an HTTP(S) URL or a folder",
                found=printable_url(mirror),
                hint="for a bucket, give its HTTPS address",
            )
