"""What scanners want to know of a component: its package URL, its licence, and whether it ships.

https://github.com/package-url/purl-spec
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from posixpath import basename
from typing import Literal

from xpusdk.assembler.read.wheel import MAX_TEXT_BYTES
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.sources.packages import purl
from xpusdk.sdk.conda import index_of
from xpusdk.sdk.providers import dist_info_of
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Tree
from xpusdk.text import abridged

# METADATA may hold a licence's whole text, which is no name.
_LONGEST_NAME = 200
_HEADER = re.compile(r"(^|/)include/|\.(h|hh|hpp|hxx|cuh)$")

# Its files are in the wheel; its code may be in the wheel's own binaries; another wheel installs
# it; or only the build used it.
Role = Literal["vendored", "compiled-in", "provided", "build"]


def package_url(archive: Archive) -> str:
    """Return its purl. An override is known only by its name."""
    if not archive.pin:
        return purl("generic", archive.component, archive.version)
    name = archive.component.rpartition("/")[2]
    return archive.source.package_url(name, archive.version, archive.public_url, archive.pin.sha256)


def component_roles(
    sdk: ResolvedSdk, with_files: Collection[str], *, is_split: bool
) -> dict[str, Role]:
    """Return each component's role. After a split, both wheels count as one."""
    vendored, compiled_in = set(with_files), _compiled_in(sdk)
    if is_split:
        shared = {each.entry.component for each in sdk.resolver.vendored()}
        shared.update(entry.component for entry in sdk.wheel_files.values())
        # `check` has no toolchain at hand, so it could not tell which runtimes these need.
        if shared - sdk.plan.tools.keys():
            vendored.update(shared, sdk.plan.tools)
    roles: dict[str, Role] = {}
    for name, archive in sdk.plan.archives.items():
        if archive.role.provider:
            roles[name] = "provided"
        elif name in vendored:
            roles[name] = "vendored"
        else:
            roles[name] = "compiled-in" if name in compiled_in else "build"
    return roles


def _compiled_in(sdk: ResolvedSdk) -> set[str]:
    """Those with a static library that is linked, or with headers and no shared library."""
    entries = sdk.tree.entries
    headers = {entry.component for path, entry in entries.items() if _HEADER.search(path)}
    shared = {library.entry.component for library in sdk.libraries.distinct.values()}
    paths = (sdk.library_path(name) or "" for name in sdk.usage.link if sdk.is_static(name))
    static = {entry.component for entry in map(sdk.tree.file_at, paths) if entry}
    return ((headers - shared) | static) - sdk.plan.tools.keys()


def licence_label(contents: Tree, files: Sequence[str]) -> str:
    """Return the licence that a component states, or else the names of its licence files."""
    if name := _licence_name(contents):
        return name
    return f"see {abridged([basename(path) for path in files], 2)}" if files else "unknown"


def _licence_name(contents: Tree) -> str | None:
    text = index_of(contents).get("license") or _wheels_licence(contents)
    is_name = isinstance(text, str) and text.isprintable() and 0 < len(text) <= _LONGEST_NAME
    return str(text) if is_name else None


def stated_licence(contents: Tree) -> dict[str, object] | None:
    """Return the licence that a conda package or a wheel states, in CycloneDX's form."""
    if (text := _licence_name(contents)) is None:
        return None
    # Which names are SPDX's changes with each release of that list, and must not shape the bytes.
    word = r"\(*[\w.+-]+\)*"
    is_expression = re.fullmatch(rf"{word}( (AND|OR|WITH) {word})+", text)
    return {"expression": text} if is_expression else {"license": {"name": text}}


def _wheels_licence(contents: Tree) -> str | None:
    entry = contents.file_at(f"{dist_info_of(contents)}/METADATA")
    if not entry or entry.size > MAX_TEXT_BYTES:
        return None
    from packaging.metadata import parse_email  # Slow to import, and only wheels need it.

    fields, _ = parse_email(Path(entry.source).read_text("utf-8", "replace"))
    stated = [fields.get("license_expression"), fields.get("license")]
    stated += [c.rpartition(":: ")[2] for c in fields.get("classifiers", []) if "License ::" in c]
    return next((each for each in stated if each and "\n" not in each and each != "UNKNOWN"), None)
