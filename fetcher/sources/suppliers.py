"""Find the conda package that has a file.

A channel lists no files. So the likely packages are chosen by name, and then looked into.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

from xpusdk import formats
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.pinning import first_look
from xpusdk.fetcher.sources.conda import Listed, newest_of, package_names
from xpusdk.lockfile.components import package_url
from xpusdk.lockfile.model import Request
from xpusdk.lockfile.names import file_name_of
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.build_needs import BuildNeed, name_stem
from xpusdk.sdk.tree import Tree

# For one need: the names that are asked about, and the packages that are downloaded.
_ASKED, _OPENED = 60, 3
_CERTAIN = ("module", "soname")
_MAX_BYTES = 50_000_000
# Such a package is an interpreter, or a module for one.
_LANGUAGE = re.compile(r"python(_abi)?|perl|r-base|ruby")
_HOST_BLOCK = re.compile(r"(?m)^( *)host:\n((?:\1[ -].*\n)*)")
_LISTED_PACKAGE = re.compile(r"(?ma)^ *- (?:name: |source: )?([a-z0-9][\w.-]*)(?: |$)")


def companions(
    client: Client, request: Request, needs: Sequence[BuildNeed], pinned: Mapping[str, Tree]
) -> dict[str, BuildNeed]:
    """Return packages that the `pinned` ones point to, each with the first need that it meets."""
    recipes = {name: _built_with(pinned[name]) for name in {need.source for need in needs}}
    spellings = {each for name in pinned for each in _other_parts(name)}
    names = {need: _related(need, recipes[need.source], spellings) for need in needs}
    # pkg-config and the loader fail without these, so the whole channel is searched.
    for need in (need for need in needs if need.kind in _CERTAIN):
        names[need] += _namesakes(need, package_names(client, request))
    return _suppliers(client, request, names, pinned)


def suppliers(
    client: Client, request: Request, needs: Sequence[BuildNeed], pinned: Mapping[str, Tree]
) -> dict[str, BuildNeed]:
    """Return packages of the request's channels, each with the first need that it meets."""
    recipes = {name for files in pinned.values() for name in _built_with(files)}
    channel = package_names(client, request)
    names = {
        each: [
            *_parts_named_like(each, pinned),
            *_lookalikes(each, recipes),
            *_lookalikes(each, channel),
        ]
        for each in needs
    }
    return _suppliers(client, request, names, pinned)


def _suppliers(
    client: Client, request: Request, names: Mapping[BuildNeed, list[str]], pinned: Collection[str]
) -> dict[str, BuildNeed]:
    asked = {
        need: [name for name in dict.fromkeys(likely) if name not in pinned][:_ASKED]
        for need, likely in names.items()
    }
    listed = newest_of(client, request, {name for each in asked.values() for name in each})
    usable = {name: each for name, each in listed.items() if _is_usable(each)}
    found: dict[str, BuildNeed] = {}
    for need, likely in asked.items():
        # One package often meets several needs.
        packages = (usable[name] for name in (*found, *likely) if name in usable)
        for package in islice(
            (p for p in packages if _may_meet(need, p, pinned)), len(found) + _OPENED
        ):
            if need.path_in(_files_of(client, package)):
                found.setdefault(package.name, need)
                break
    return found


def _is_usable(package: Listed) -> bool:
    # A package with headers may need Python for its scripts.
    names = (package.name, *(name for name in package.depends if name != "python"))
    if package.is_pure_python or any(map(_LANGUAGE.fullmatch, names)):
        return False
    return package.size <= _MAX_BYTES and package_url(package.url) is None


def _may_meet(need: BuildNeed, package: Listed, pinned: Collection[str]) -> bool:
    if need.is_optional:
        # It must not make wheels larger. Names with `__` are facts of the machine.
        return all(name in pinned or name.startswith("__") for name in package.depends)
    # A namesake of the library's package may be another project altogether.
    return need.kind != "headers" or need.source in package.depends


def _files_of(client: Client, package: Listed) -> Tree:
    def look() -> Tree:
        kind = formats.key_for(file_name_of(package.url))
        archive = Archive(package.name, "", "", package.url, format=kind)
        try:
            return first_look(client, archive, package.sha256).tree
        except XpusdkError:
            # It was only a guess, and must not fail the command.
            return Tree()

    return client.once(package.url, look)


def _built_with(files: Tree) -> set[str]:
    """The packages that the recipe in a package lists under `host`."""
    recipes = (files.file_at(f"info/recipe/{name}.yaml") for name in ("meta", "rendered_recipe"))
    texts = (Path(each.source).read_text("utf-8", "replace") for each in recipes if each)
    blocks = (found[2] for text in texts for found in _HOST_BLOCK.finditer(text))
    return {name for block in blocks for name in _LISTED_PACKAGE.findall(block)}


def _related(need: BuildNeed, recipe: Collection[str], spellings: Collection[str]) -> list[str]:
    """`recipe` has what the need's source was built with."""
    if need.kind in ("headers", "library"):
        return list(_other_parts(need.source))
    names = _lookalikes(need, {*recipe, *spellings})
    if need.kind in _CERTAIN:
        # The source's own build found it, so it is in one of these.
        return [*names, *_by_likeness(need, recipe)]
    names += _parts_named_like(need, [need.source])
    # A project that is split up names its packages `PROJECT-PART-KIND`.
    if "/" in need.name and (found := re.fullmatch(r"([a-z0-9]+)-[a-z0-9]+(.*)", need.source)):
        names.append(f"{found[1]}-{need.name.partition('/')[0].lower()}{found[2]}")
    return names


def _other_parts(package: str) -> Iterator[str]:
    """What the package with the headers of this one is usually called."""
    for name in dict.fromkeys([package, re.sub(r"-?\d+$", "", package)]):
        for base in dict.fromkeys([name, name.removeprefix("lib")]):
            yield from (f"{base}-devel", f"{base}-dev", base)


def _parts_named_like(need: BuildNeed, packages: Iterable[str]) -> Iterator[str]:
    """Such as glib, for glibconfig.h and the package libglib."""
    for package in packages:
        if need.name.lower().startswith(name_stem(package)):
            yield from _other_parts(package)


def _namesakes(need: BuildNeed, names: Iterable[str]) -> list[str]:
    stems = need.stems
    return _by_likeness(need, (name for name in names if name_stem(name) in stems))


def _lookalikes(need: BuildNeed, names: Iterable[str]) -> list[str]:
    """First the namesakes, then names such as xorg-libx11 for X11, then openldap for ldap."""
    stems = need.stems
    parts = [stem for stem in stems if len(stem) > 2]
    starts = tuple(stem for stem in stems if len(stem) > 1)
    likely = [name for name in names if any(stem in re.sub("[-_.]", "", name) for stem in stems)]
    return [
        *_namesakes(need, likely),
        *_by_likeness(need, (n for n in likely if stems & set(map(name_stem, n.split("-"))))),
        *_by_likeness(
            need, (n for n in likely if n.startswith(starts) or any(p in n for p in parts))
        ),
    ]


def _by_likeness(need: BuildNeed, names: Iterable[str]) -> list[str]:
    def likeness(name: str) -> float:
        return SequenceMatcher(None, need.name.lower(), name).ratio()

    return sorted(names, key=lambda name: (-likeness(name), name))
