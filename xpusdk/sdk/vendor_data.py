"""The data that a vendor's binaries name by the absolute path to which its installer copies it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from posixpath import basename, dirname

from xpusdk.elf.binary import Binary
from xpusdk.elf.opened_names import absolute_paths_in
from xpusdk.sdk.prefix import fixed_part
from xpusdk.sdk.tree import Tree, join

# An archive with none of these at its top holds nothing that is installed as data.
_TOP_FOLDERS = {"usr", "opt", "etc", "var", "share"}
# A tarball holds only the part below the folder that it is installed to.
_BELOW_A_PREFIX = re.compile(r".+?/((share|etc)/.+)")
# Many packages have files in these, so they say nothing about this one's.
_COMMON_FOLDER = re.compile(
    r"(usr|usr/local|opt|var)(/(s?bin|share|etc|lib(64|exec)?))?|.*-linux-gnu"
)
_NOT_DATA = re.compile(
    r"(^|/)(include|src|share/(doc|man|info|locale|licenses|lintian)|cmake|pkgconfig|\.build-id)/"
    r"|\.(a|la|h|hpp|debug)$"
)


class VendorData:
    """The files of the archives that are not conda's."""

    def __init__(self, archives: Sequence[tuple[Tree, str]]) -> None:
        """Each archive comes with the folder that its paths start from."""
        self._archives = [
            (tree, top)
            for tree, root in archives
            for top in dict.fromkeys(("", root))
            if not _TOP_FOLDERS.isdisjoint(tree.names_in(top))
        ]

    def paths_named_by(self, binary: Binary, fingerprint: str) -> list[str]:
        """Return those that some archive holds, without their first slash."""
        if not self._archives:
            return []
        paths = {fixed_part(text) for text in absolute_paths_in(binary)}
        specific = (path for path in paths if not _COMMON_FOLDER.fullmatch(path))
        return sorted(path for path in specific if any(self._data_at(path, fingerprint)))

    def _data_at(self, path: str, fingerprint: str) -> Iterator[str]:
        """The libraries beside a binary are not its data: the wheel has them beside it too."""
        # A library puts its own prefix before a path that starts with /share.
        spellings = [] if path.startswith("share/") else [path]
        if below := _BELOW_A_PREFIX.fullmatch(path):
            spellings.append(below[1])
        for tree, top in self._archives:
            for place in filter(None, (tree.locate(join(top, each)) for each in spellings)):
                files = {each: entry for each in tree.walk(place) if (entry := tree.file_at(each))}
                own = {dirname(each) for each, entry in files.items() if entry.value == fingerprint}
                for each in files:
                    is_sibling = dirname(each) in own and ".so" in basename(each)
                    if not is_sibling and not _NOT_DATA.search(each):
                        yield each
