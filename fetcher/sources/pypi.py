"""Find one wheel on a package index, and for a tool all that it needs."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Sequence

from packaging.requirements import Requirement
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.sources.finder import NARROWING_HINT, Newer, Packages, Scope
from xpusdk.fetcher.sources.index import ListedWheel, allows_yanked, warn_if_yanked, wheels_of
from xpusdk.fetcher.sources.versions import newest_in_common
from xpusdk.lockfile.model import Lockfile, Request
from xpusdk.lockfile.plan import version_of
from xpusdk.lockfile.sources.pypi import PyPI
from xpusdk.text import abridged, dotted

_SHOWN = 8
_PYTHON = dotted(sys.version_info[:3])
_PYTHONS = {(tag.interpreter, tag.abi) for tag in sys_tags()}


def solve(
    client: Client, lockfile: Lockfile, requests: Sequence[Request], movable: Collection[str]
) -> dict[str, Packages]:
    """Return each component's wheels."""
    return {each.component: _packages(client, lockfile, each) for each in requests}


def _packages(client: Client, lockfile: Lockfile, request: Request) -> Packages:
    assert isinstance(request.source, PyPI)
    best, source = _best(client, request), request.source
    warn_if_yanked(client, best)
    if lockfile.components[request.component].role.is_copied:
        return {best.url: best.sha256}
    from xpusdk.fetcher.sources.dependencies import Problem, resolve

    def offers(name: str) -> list[ListedWheel]:
        is_main = name == canonicalize_name(Requirement(source.spec).name)
        # The spec alone may not show that the version was named.
        return (
            [best._replace(is_yanked=False)] if is_main else wheels_of(client, source.indexes, name)
        )

    return resolve(client, Problem([source.spec], _PYTHON, request.host, offers))


def newer(client: Client, lockfile: Lockfile, name: str, scope: Scope) -> Newer | None:
    """Return the newest version that the request allows."""
    if not (current := _version(version_of(lockfile, name, scope.selection) or "")):
        return None
    wheels = (_best(client, each._replace(version="")) for each in lockfile.solved_requests(name))
    return newest_in_common(
        [str(each.version) if each.version > current else None for each in wheels]
    )


def _best(client: Client, request: Request) -> ListedWheel:
    """The wheel of the newest version that suits the architecture and the glibc."""
    assert isinstance(request.source, PyPI)
    wanted = Requirement(request.source.spec)
    wheels = wheels_of(client, request.source.indexes, canonicalize_name(wanted.name))
    exact = _version(request.version)
    is_exact = exact or allows_yanked(wanted.specifier)
    offered = (each for each in wheels if is_exact or not each.is_yanked)
    ranks = {each: rank for each in offered if (rank := _rank(each, request))}
    versions = {each.version for each in ranks if exact in (None, each.version)}
    if not (allowed := set(wanted.specifier.filter(versions))):
        raise _no_wheel(request, wheels)
    return max((each for each in ranks if each.version in allowed), key=ranks.__getitem__)


def _version(text: str) -> Version | None:
    try:
        return Version(text) if text else None
    except InvalidVersion:
        raise XpusdkError(f"{text} is not the version of a Python package") from None


def _rank(wheel: ListedWheel, request: Request) -> tuple[object, ...] | None:
    """Higher is better. None is for a wheel that the distro cannot load."""
    if (floor := wheel.floor(request.host)) is None:
        return None
    # A release that this Python cannot install could not be required either.
    has_the_tag = not _PYTHONS.isdisjoint((tag.interpreter, tag.abi) for tag in wheel.tags)
    is_installable = has_the_tag and wheel.pythons.contains(_PYTHON, prereleases=True)
    return not wheel.is_yanked, is_installable, wheel.version, floor, wheel.build, wheel.url


def _no_wheel(request: Request, wheels: list[ListedWheel]) -> XpusdkError:
    newest = sorted(wheels, key=lambda each: each.version, reverse=True)
    offers = (
        f"{each.version} for {platform}"
        for each in newest
        for platform in sorted({tag.platform for tag in each.tags})
        if re.match("any|(many)?linux", platform)
    )
    return XpusdkError(
        f"the index has no wheel of {request} for this system",
        found=abridged(list(dict.fromkeys(offers)), _SHOWN) or "no wheels for Linux",
        hint=f"choose another version, or a newer glibc with --glibc; or {NARROWING_HINT}",
    )
