"""What must change in a binary so that it finds the SDK through $ORIGIN. Pure."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Sequence
from typing import NamedTuple

from xpusdk.assembler.wheel import installs_outside_site
from xpusdk.elf.binary import Binary
from xpusdk.elf.loader import is_relative_to_origin, search_folders
from xpusdk.errors import XpusdkError


class Patch(NamedTuple):
    search_path: tuple[str, ...]
    added: tuple[str, ...]
    # NEEDED entries that held a build machine's path, and the bare names that replace them.
    renamed: tuple[tuple[str, str], ...]

    def applied_to(self, binary: Binary) -> Binary:
        renamed = dict(self.renamed)
        # patchelf sorts the new names, and puts them first.
        needed = (*sorted(self.added), *(renamed.get(name, name) for name in binary.needed))
        return binary._replace(search_path=self.search_path, needed=needed)


def plan_patch(
    path: str,
    binary: Binary,
    library_dir: str,
    shipped: Collection[str],
    *,
    add: Sequence[str] = (),
    dlopens_there: bool = False,
) -> Patch | None:
    """None if the file at `path` already finds the names in `shipped` that it needs."""
    needs = [name for name in binary.needed if posixpath.basename(name) in shipped]
    if not (needs or add or dlopens_there):
        return None
    if installs_outside_site(path):
        raise XpusdkError(
            f"{path} needs the SDK, but installs outside site-packages",
            hint="$ORIGIN cannot lead from there to the libraries: move it into the package",
        )
    renamed = tuple((name, posixpath.basename(name)) for name in needs if "/" in name)
    reaches = library_dir in search_folders(path, binary)
    if reaches and not add and not renamed:
        return None
    kept = [entry for entry in binary.search_path if is_relative_to_origin(entry)]
    route = posixpath.relpath(f"/{library_dir}", posixpath.dirname(f"/{path}"))
    new = [] if reaches else ["$ORIGIN" if route == "." else f"$ORIGIN/{route}"]
    return Patch(tuple(dict.fromkeys([*new, *kept])), tuple(add), renamed)
