"""A file that a build asks for by name, and the names of packages that may have it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from glob import escape
from posixpath import basename
from typing import Literal, NamedTuple

from xpusdk.sdk.conda import index_of
from xpusdk.sdk.tree import Tree

# `headers` stands for any header of the package of that name, and `module` is pkg-config's word.
NeedKind = Literal["header", "headers", "library", "module", "program", "soname"]
# Where a conda package has each kind, the usual place first.
_PLACES: dict[NeedKind, tuple[str, ...]] = {
    "header": ("include/{}", "targets/*/include/{}", "include/*/{}", "lib/*/include/{}"),
    "headers": ("include/*",),
    "library": ("lib/lib{}.so", "lib/lib{}.a", "lib/*/lib{}.so"),
    "module": ("lib/pkgconfig/{}.pc", "share/pkgconfig/{}.pc"),
    "program": ("bin/{}",),
    "soname": ("lib/{}", "lib/*/{}", "targets/*/lib/{}"),
}
_SPELLINGS: dict[NeedKind, str] = {
    "headers": "the headers of {}",
    "library": "lib{}.so",
    "module": "{}.pc",
}
_DECORATION = re.compile(r"([-_](devel|dev|headers|config))?(_linux-\w+)?$|^lib(?=.)")
_VERSION = re.compile(r"(?<=[a-z+]{2})[-_.\d]+$")


class BuildNeed(NamedTuple):
    """What `#include`, `-l`, pkg-config, a shell or the loader is given."""

    kind: NeedKind
    name: str
    # The package that has the library itself, or whose files ask for this, if that is known.
    source: str = ""
    # Nothing asks for it, but builds often do.
    is_optional: bool = False

    def __str__(self) -> str:
        return _SPELLINGS.get(self.kind, "{}").format(self.name)

    def path_in(self, packages: Tree) -> str | None:
        """Return where these conda packages have it."""
        globs = (place.format(escape(self.name)) for place in _PLACES[self.kind])
        return next((path for glob in globs for path, _ in packages.glob(glob)), None)

    @property
    def stems(self) -> set[str]:
        """What the name of its package probably comes from."""
        names = [self.name]
        if self.kind == "header":
            names = [self.name.partition("/")[0], basename(self.name)]
            names = [re.sub(r"\.\w+$", "", name) for name in names]
        elif self.kind == "soname":
            names = [self.name.partition(".so")[0]]
        return {name_stem(each) for name in names for each in (name, name.partition("-")[0])}


def name_of_package(files: Tree) -> str:
    """Return a conda package's name."""
    return str(index_of(files).get("name"))


def by_package(contents: Mapping[str, Tree]) -> dict[str, Tree]:
    """Return the files of conda packages by their names."""
    return {name_of_package(files): files for files in contents.values()}


def name_stem(name: str) -> str:
    """Return what the names of one project share: "xml" for libxml2-devel and for libxml-2.0."""
    plain = _VERSION.sub("", _DECORATION.sub("", name.lower()))
    return re.sub(r"(?<=.)lib$|[-_.]", "", plain)
