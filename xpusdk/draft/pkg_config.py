"""Read the pkg-config files of conda packages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from posixpath import basename, normpath
from typing import NamedTuple

from xpusdk.sdk.tree import Entry, Tree
from xpusdk.text import from_raw

_MAX_FILE_BYTES = 1 << 16
_VARIABLE = re.compile(r"(?m)^(\w+) *= *([^#\n]*?) *(?:#|$)")
_VERSION_OR_VARIABLE = re.compile(r"[<>!=]+\s*[^\s,]+|(?<![^\s,])[^\s,]*\$\{[^\s,]*")


class Module(NamedTuple):
    """One .pc file."""

    component: str
    # With the private ones, since pkg-config gives no flags unless it finds them too.
    requires: tuple[str, ...]
    # What follows each -l.
    libraries: tuple[str, ...]
    # Those below include/ or lib/, as paths of the tree.
    include_dirs: tuple[str, ...]


def modules_of(tree: Tree) -> dict[str, Module]:
    """Return each module by its name."""
    files = ((path, tree.file_at(path)) for _, path in tree.glob("*/pkgconfig/*.pc"))
    return {basename(path).removesuffix(".pc"): _module(file) for path, file in files if file}


def reached_from(names: Iterable[str], modules: dict[str, Module]) -> list[str]:
    """Return these names, and all that they require. Some of those may have no file."""
    reached = list(names)
    for name in reached:
        if name in modules:
            reached += [each for each in modules[name].requires if each not in reached]
    return reached


def unmet_requirements(tree: Tree, component: str) -> list[str]:
    """Return the modules that a component's own require, and that have no file."""
    modules = modules_of(tree)
    own = (name for name, each in modules.items() if each.component == component)
    return sorted(set(reached_from(own, modules)) - modules.keys())


def _module(file: Entry) -> Module:
    text = from_raw(Path(file.source).read_bytes()) if file.size <= _MAX_FILE_BYTES else ""
    text = re.sub(r"\\\r?\n", "", text)

    def field(name: str) -> str:
        return " ".join(re.findall(rf"(?mi)^{name}:([^#\n]*)", text))

    requires = _VERSION_OR_VARIABLE.sub(" ", field(r"Requires(?:\.private)?"))
    variables: dict[str, str] = {}
    for name, value in _VARIABLE.findall(text):
        variables[name] = _expanded(value, variables)
    folders = re.findall(r"-I\S*/((?:include|lib)/\S+)", _expanded(field("Cflags"), variables))
    return Module(
        component=file.component,
        requires=tuple(dict.fromkeys(requires.replace(",", " ").split())),
        libraries=tuple(re.findall(r"(?<!\S)-l([\w.+-]+)", _expanded(field("Libs"), variables))),
        include_dirs=tuple(map(normpath, folders)),
    )


def _expanded(text: str, variables: dict[str, str]) -> str:
    """The end of a value is all that is read, and a limit stops values that double each other."""
    return re.sub(r"\$\{(\w+)\}", lambda found: variables.get(found[1], "")[-200:], text)
