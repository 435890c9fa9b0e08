"""The wheels that a package index lists. The only module that knows pypi-simple."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urldefrag, urljoin

from packaging.specifiers import SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pypi_simple import (
    ACCEPT_JSON_PREFERRED,
    PYPI_SIMPLE_ENDPOINT,
    RepositoryPage,
    UnsupportedRepoVersionError,
)

from xpusdk.errors import Kind, XpusdkError
from xpusdk.events import Note
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.download.pages import Page
from xpusdk.fetcher.download.places import located
from xpusdk.fetcher.sources.finder import absence_hint
from xpusdk.lockfile.model import Host
from xpusdk.lockfile.names import file_name_of
from xpusdk.lockfile.pythons import allowed_pythons
from xpusdk.sdk.manylinux import glibc_of


class ListedWheel(NamedTuple):
    """A file that the index lists."""

    project: str
    version: Version
    build: tuple[()] | tuple[int, str]
    tags: frozenset[Tag]
    url: str
    sha256: str | None
    pythons: SpecifierSet
    is_yanked: bool

    def floor(self, host: Host) -> tuple[int, ...] | None:
        """Return the oldest glibc that it is for, or None if the host cannot load it."""
        floors = (_floor(tag.platform, host) for tag in self.tags)
        return min((each for each in floors if each is not None), default=None)


def wheels_of(client: Client, indexes: Sequence[str], name: str) -> list[ListedWheel]:
    """Return a project's wheels on the first of `indexes`, or on the default one."""
    index = next(iter(indexes), PYPI_SIMPLE_ENDPOINT).rstrip("/")
    return client.once((index, name), lambda: _wheels(client, index, name))


def wheel_at(url: str) -> ListedWheel:
    """Return the wheel at a URL. It raises ValueError if that is not the name of one."""
    return _named(file_name_of(url), url)


def linked_wheel(link: str) -> ListedWheel:
    """Return the same for a link, whose fragment may state a hash among other things."""
    url, _, fragment = link.partition("#")
    return wheel_at(url)._replace(sha256=_sha256_in(parse_qsl(fragment)))


def allows_yanked(specifier: SpecifierSet) -> bool:
    """Return whether it names one version. By PEP 592, only that may get a yanked file."""
    return any(each.operator in ("==", "===") and "*" not in each.version for each in specifier)


def warn_if_yanked(client: Client, wheel: ListedWheel) -> None:
    """PEP 592 asks an installer to say so, when it takes such a file."""
    if wheel.is_yanked:
        text = f"{wheel.project} {wheel.version} is yanked from its index"
        client.report(Note(f"{text}, and is taken only because that version is named", "warning"))


def _wheels(client: Client, index: str, name: str) -> list[ListedWheel]:
    url = f"{index}/{name}/"
    if isinstance(place := located(url), Path) and not place.is_dir():
        # A plain folder of wheels.
        url = f"{index}/"
    try:
        page = client.page(url, ACCEPT_JSON_PREFERRED)
        wheels = _of_json(page) if "json" in page.content_type.lower() else _of_html(page)
        return [each for each in wheels if each.project == name]
    except XpusdkError as error:
        if error.kind is Kind.ABSENT:
            raise XpusdkError(
                f"the index has no project {name}",
                where=index,
                hint=absence_hint(client, url),
                kind=Kind.ABSENT,
            ) from None
        raise XpusdkError("the index could not be read", problems=[error]) from None
    except UnsupportedRepoVersionError as error:
        raise XpusdkError(
            "the index uses a later version of the simple repository API",
            where=index,
            expected="version 1",
            found=f"version {error.declared_version}",
        ) from None
    except Exception as error:  # Its parsers raise errors of several libraries.
        raise XpusdkError("the index's page is malformed", where=index, found=str(error)) from None


def _of_html(page: Page) -> Iterator[ListedWheel]:
    """The link names the file. Its text does not, because web servers shorten long names."""
    with warnings.catch_warnings():
        # A later minor version only adds to the API.
        warnings.simplefilter("ignore")
        links = RepositoryPage.from_html(page.text, page.url).links
    for link in links:
        with suppress(ValueError):
            yield linked_wheel(link.url)._replace(
                pythons=allowed_pythons(link.get_str_attrib("data-requires-python")),
                is_yanked="data-yanked" in link.attrs,
            )


def _of_json(page: Page) -> Iterator[ListedWheel]:
    """pypi-simple would refuse the whole page for one odd value, even of a key that is not used."""
    data = json.loads(page.text)
    if Version(version := data["meta"]["api-version"]).major > 1:
        raise UnsupportedRepoVersionError(version, "1")
    for file in data["files"]:
        with suppress(ValueError):
            url, fragment = urldefrag(urljoin(page.url, file["url"]))
            yield _named(file["filename"], url)._replace(
                sha256=_sha256_in([*(file.get("hashes") or {}).items(), *parse_qsl(fragment)]),
                pythons=allowed_pythons(file.get("requires-python")),
                is_yanked=bool(file.get("yanked")),
            )


def _named(file_name: str, url: str) -> ListedWheel:
    return ListedWheel(*parse_wheel_filename(file_name), url, None, SpecifierSet(), is_yanked=False)


def _sha256_in(hashes: Iterable[tuple[str, str]]) -> str | None:
    stated = (each for name, each in hashes if name.lower() == "sha256" and each is not None)
    return next(map(str.lower, stated), None)


def _floor(platform: str, host: Host) -> tuple[int, ...] | None:
    if platform in ("any", f"linux_{host.arch}"):
        return (len(platform) > len("any"),)
    glibc = glibc_of(platform, host.arch)
    return glibc if glibc and glibc <= host.glibc else None
