"""Guess which programs of a conda prefix a build runs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from xpusdk.sdk.tree import Tree

# With one of these, a build asks where a package is.
_CONFIG = re.compile(r".+[-_]config(-[\d.]+)?")
# A package's namesake would hide these tools of the host, which builds rely on.
_HOST_TOOL = re.compile(
    r"bash|bzip2|cmake|curl|file|git|gzip|make|ninja|openssl|perl|tar|xz|zstd"
    r"|python.*|(.*-)?pkg-config"
)


def build_programs(own: Iterable[Tree], prefix: Tree, named: Collection[str]) -> list[str]:
    """Return names in bin/. `own` has the packages that were asked for, and `named` some words.

    Of the other packages, only a program that says where they are is taken, and only if named.
    """
    mine = {name for package in own for name in package.names_in("bin")}
    chosen = {name for name in mine if "config" in name or name in named}
    chosen.update(n for n in prefix.names_in("bin") if _CONFIG.fullmatch(n) and n in named)
    return sorted(n for n in chosen if not _HOST_TOOL.fullmatch(n) and prefix.file_at(f"bin/{n}"))
