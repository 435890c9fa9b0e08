"""Components that name a package instead of a URL, and the [solved] tables that answer them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from xpusdk import formats
from xpusdk.lockfile import rules
from xpusdk.lockfile.model import Component, Location, Request, Solution, Variant, oldest_glibc
from xpusdk.lockfile.table import Table

_MAX_PACKAGES = 500


class PackageName(NamedTuple):
    """What the file name of a conda package or a wheel says."""

    name: str
    version: str


class Answers(NamedTuple):
    """The solutions of a lockfile, and the distros that they are for."""

    solved: Mapping[tuple[str, str], Solution]
    arches: Mapping[str, str]
    glibcs: Mapping[str, tuple[int, ...]]

    def urls(self, name: str, request: Request, version: str, arch: str) -> tuple[str, ...]:
        """Return the solution's URLs, or none if it is absent or answers another question."""
        question = request.question(version, oldest_glibc(arch, self.arches, self.glibcs))
        solution = self.solved.get((name, arch))
        return solution.urls if solution and solution.question == question else ()

    def variant(self, name: str, request: Request, version: str, root: str | None) -> Variant:
        """Return the one variant of a request, with each distro's archives."""
        versions, locations = {}, {}
        for distro, arch in self.arches.items():
            main, *others = self.urls(name, request, version, arch) or [""]
            versions[distro] = version or package_name(main).version
            locations[distro] = Location(
                url=main,
                root=root and rules.normal_path(root.replace("{version}", versions[distro])),
                url_template=" ".join(filter(None, [str(request), request.location])),
                root_template=root or "",
                dependencies=tuple(others),
            )
        return Variant((), versions, locations, expect=(), own_keys=frozenset())


def file_name_of(url: str) -> str:
    """Return the last part of a URL's path."""
    return unquote(urlsplit(url).path).rpartition("/")[2]


def package_name(url: str) -> PackageName:
    """Return the name and version of the package at a URL. They are empty if it is none."""
    file = file_name_of(url)
    pattern = r"([^-]+)-([^-]+)-.+" if file.endswith(".whl") else r"([\w.+-]+)-([^-]+)-[^-]+"
    found = re.fullmatch(pattern, formats.stem_of(file), re.ASCII)
    return PackageName(found[1], found[2]) if found else PackageName("", "")


def read_request(table: Table) -> Request | None:
    """Return what a component's table asks of an index, if anything."""
    if "conda" in table:
        return Request("conda", table.text("conda"), table.optional_text("channel", rules.index))
    if "pypi" in table:
        spec = table.text("pypi", rules.requirement)
        return Request("pypi", spec, table.optional_text("index-url", rules.index))
    return None


def read_toolchain(table: Table, answers: Answers, name: str) -> Component:
    """Return [toolchain] in the form of a component that no step copies."""
    table.allow("gcc", "channel")
    version = table.text("gcc", rules.gcc_version)
    request = Request("gcc", version, table.optional_text("channel", rules.index))
    variant = answers.variant(name, request, "", None)
    return Component(name, (), (variant,), format=None, license_files=None, request=request)


def read_solved(top: Table) -> dict[tuple[str, str], Solution]:
    """Return the [solved.NAME.ARCH] tables."""
    solved = {}
    for name, section in top.table("solved").tables(rules.name):
        for arch, table in section.tables(rules.architecture):
            table.allow("for", "urls")
            urls = table.texts("urls", _package_url)
            if not 0 < len(urls) <= _MAX_PACKAGES:
                table.complain("urls", f"must have from 1 to {_MAX_PACKAGES} items")
            is_sound = not any(map(_package_url, urls))
            solved[name, arch] = Solution(table.text("for"), urls if is_sound else ())
    return solved


def _package_url(value: str) -> str | None:
    return rules.url(value) or (None if package_name(value).name else "the URL of a package")
