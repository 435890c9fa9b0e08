"""What conda would do when it installs packages: merge them, and rewrite their build prefix."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.sdk.tree import Tree
from xpusdk.text import MAX_PATH, from_raw, raw

_MAX_INFO_BYTES = 64 << 20
_OLDEST_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"
# A word of info/has_prefix, which is in quotes if it holds a space.
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""")


class Placeholder(NamedTuple):
    """The build machine's prefix, as a file of a package holds it."""

    prefix: str
    is_text: bool

    def has_room_for(self, folder: bytes) -> bool:
        """Return whether the folder can take its place. Nothing in a binary may move."""
        return self.is_text or len(folder) <= len(raw(self.prefix))

    def replaced_in(self, data: bytes, folder: bytes) -> bytes:
        """Return a file's bytes with the folder in its place."""
        old = raw(self.prefix)
        if self.is_text:
            return data.replace(old, folder)
        text = re.compile(re.escape(old) + rb"[^\0]*")
        return text.sub(lambda each: each[0].replace(old, folder).ljust(len(each[0]), b"\0"), data)


def is_package(contents: Tree) -> bool:
    """Return whether an archive is a conda package, wherever it came from."""
    return "info/index.json" in contents.entries


def merged_prefix(packages: Mapping[str, Tree]) -> Tree:
    """Return the packages' files in one tree, each with its package's name. The first one wins."""
    tree = Tree()
    for name, contents in reversed(list(packages.items())):
        for path, entry in contents.entries.items():
            if path.partition("/")[0] != "info" and not _is_absolute_link(entry.kind, entry.value):
                # conda too passes over a link that another package has as a folder.
                with suppress(XpusdkError):
                    folder, _, base = path.rpartition("/")
                    tree.put(
                        f"{tree.resolve(folder)}/{base}".lstrip("/"), entry._replace(component=name)
                    )
    return tree


def contested_path(builds: Sequence[Tree], fingerprints: Set[str]) -> str | None:
    """Return a path at which the builds have different files, one of which is among these."""
    for path in sorted({path for tree in builds for path in tree.entries}):
        found = {entry.value for tree in builds if (entry := tree.file_at(path))}
        if len(found) > 1 and found & fingerprints:
            return path
    return None


def placeholders(contents: Tree) -> Iterator[tuple[str, Placeholder]]:
    """Yield the fingerprint of each file that conda would rewrite. Other archives have none."""
    for path, placeholder in _listed_paths(contents) or _prefixed_files(contents):
        entry = contents.entries.get(path)
        if entry and entry.is_file and _is_a_folder(placeholder.prefix):
            yield entry.value, placeholder


def _is_a_folder(prefix: str) -> bool:
    """JSON can spell a lone surrogate, which stands for no bytes that a file could hold."""
    with suppress(UnicodeEncodeError):
        return prefix.startswith("/") and len(raw(prefix)) <= MAX_PATH
    return False


def index_of(contents: Tree) -> dict[str, Any]:
    """Return a package's info/index.json, or nothing if the archive is no conda package."""
    found = _json(contents, "info/index.json")
    return found if isinstance(found, dict) else {}


def _is_absolute_link(kind: str, target: str) -> bool:
    return kind == "link" and target.startswith("/")


def _text(contents: Tree, path: str) -> str:
    entry = contents.file_at(path)
    return (
        from_raw(Path(entry.source).read_bytes()) if entry and entry.size <= _MAX_INFO_BYTES else ""
    )


def _json(contents: Tree, path: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(_text(contents, path))
    return None


def _listed_paths(contents: Tree) -> list[tuple[str, Placeholder]]:
    with suppress(LookupError, TypeError, AttributeError):
        return [
            (
                str(row["_path"]),
                Placeholder(str(row["prefix_placeholder"]), row.get("file_mode") != "binary"),
            )
            for row in _json(contents, "info/paths.json")["paths"]
            if row.get("prefix_placeholder")
        ]
    return []


def _prefixed_files(contents: Tree) -> list[tuple[str, Placeholder]]:
    """The older list. Each line is a path, perhaps after a prefix and a mode."""
    files = []
    for line in _text(contents, "info/has_prefix").splitlines():
        words = [found[found.lastindex or 0] for found in islice(_WORD.finditer(line), 4)]
        if len(words) == 1:
            words = [_OLDEST_PLACEHOLDER, "text", *words]
        if len(words) == 3 and words[2] in contents.entries:
            files.append((words[2], Placeholder(words[0], words[1] == "text")))
    return files
