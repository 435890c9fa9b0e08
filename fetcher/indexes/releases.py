"""Find the versions of a component that are newer than the pinned one."""

from __future__ import annotations

import datetime
import html
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.indexes.question import question_for
from xpusdk.fetcher.indexes.solving import ask, wanted_solutions
from xpusdk.lockfile import rules
from xpusdk.lockfile.components import url_for
from xpusdk.lockfile.model import Lockfile, Releases
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.requests import package_name
from xpusdk.lockfile.table import printable

# Each costs one request for one byte, and one more for each further archive that exists.
MAX_CANDIDATES = 400
MAX_LISTED = 10
_MAX_VERSION_LENGTH = 100


class PinnedArchive(NamedTuple):
    """An archive that a new version would replace."""

    archive: Archive
    url_template: str

    def at(self, version: str) -> Archive:
        """Return the archive that another version would have."""
        url = url_for(self.url_template, version)
        return self.archive._replace(version=version, url=url, pin=None)


class Newer(NamedTuple):
    """Newer versions, the newest first."""

    complete: tuple[str, ...] = ()
    # Those that only some of the pinned distros have.
    partial: tuple[str, ...] = ()


def newer_in_index(client: Client, lockfile: Lockfile, name: str, current: str) -> Newer:
    """Return the newest version that the request allows, if all its architectures have it."""
    arches = dict.fromkeys(
        lockfile.distros[d] for n, d in wanted_solutions(lockfile, lockfile.distros) if n == name
    )
    questions = [
        question_for(lockfile, name, arch) for arch in arches if (name, arch) in lockfile.solved
    ]
    answers = [ask(client, each._replace(version="", newer_than=current)) for each in questions]
    versions = [package_name(next(iter(each.hashes))).version for each in answers if each.is_newer]
    if not versions:
        return Newer()
    if len(versions) < len(answers):
        return Newer(partial=tuple(dict.fromkeys(versions)))
    # Where architectures differ, the others have most likely had the oldest one's version too.
    return Newer(complete=(min(versions, key=_natural),))


def newer_at_urls(
    client: Client, releases: Releases, current: str, pinned: Sequence[PinnedArchive]
) -> Newer:
    """Return the newer versions whose archives exist. It raises if that could not be told."""
    candidates = (
        _dates(releases.dates, current)
        if releases.dates
        else _listed(client, releases, current, pinned[0])
    )
    complete, partial = list[str](), list[str]()
    for version in candidates[:MAX_CANDIDATES]:
        first, *others = (each.at(version) for each in pinned)
        # One at a time, to be polite.
        if not rules.url(first.url) and client.exists(first):
            (complete if all(map(client.exists, others)) else partial).append(version)
        if len(complete) == MAX_LISTED:
            break
    if not complete:
        _require_conclusive(client, pinned[0], len(candidates), has_found_any=bool(partial))
    return Newer(tuple(complete), tuple(partial[:MAX_LISTED]))


def _require_conclusive(
    client: Client, pinned: PinnedArchive, count: int, *, has_found_any: bool
) -> None:
    if count > MAX_CANDIDATES:
        raise XpusdkError(
            f"the newest {MAX_CANDIDATES} possible versions are absent, and no older one was tried",
            hint="bump it once by hand, to a version that you know",
        )
    # A server that refuses us answers as if it had nothing.
    if count and not has_found_any and not client.exists(pinned.archive):
        raise XpusdkError(
            "no source has even the pinned version, so xpusdk cannot tell if a newer one exists",
            where=pinned.archive.url,
            hint="check the URL and the mirrors; `--mirror direct` asks the vendor",
        )


def _dates(form: str, current: str) -> list[str]:
    try:
        pinned = datetime.datetime.strptime(current, form).date()
    except ValueError:
        raise XpusdkError(f"the version {current} is not a date of the form {form}") from None
    # In the vendor's time zone it may be tomorrow.
    last = datetime.datetime.now(datetime.timezone.utc).date() + datetime.timedelta(1)
    if pinned > last:
        hint = "bump it once by hand, to a version that you know"
        raise XpusdkError(f"the version {current} is a date in the future", hint=hint)
    days = range(min((last - pinned).days, MAX_CANDIDATES + 1))
    return [(last - datetime.timedelta(ago)).strftime(form) for ago in days]


def _listed(client: Client, releases: Releases, current: str, pinned: PinnedArchive) -> list[str]:
    page = client.listing(
        pinned.archive._replace(url=releases.page or "", pin=None, version="page")
    )
    found = set(_versions_on(html.unescape(page.text), releases.pattern))
    if not found:
        raise XpusdkError(
            "the pattern of `releases` matches nothing on its page",
            where=releases.page,
            expected=releases.pattern,
        )
    newer = (version for version in found if _natural(version) > _natural(current))
    return sorted(newer, key=_natural, reverse=True)


def _versions_on(text: str, pattern: str) -> Iterator[str]:
    for version in re.findall(pattern, text):
        if len(version) <= _MAX_VERSION_LENGTH and not printable(version):
            yield version


def _natural(version: str) -> list[tuple[int, int | str]]:
    """Numbers compare as numbers, and a pre-release comes before its release."""
    parts = itertools.chain(re.findall(r"[0-9]+|[^\W\d_]+", version), [""])
    return [
        (3, int(part))
        if part.isascii() and part.isdigit()
        else (0 if re.fullmatch("(?i)a|b|rc|alpha|beta|pre|dev", part) else 1 + bool(part), part)
        for part in parts
    ]
