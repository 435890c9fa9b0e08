"""Write a tool's files. Most are hard links into the store; those that name a path are edited."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

from xpusdk.builder.tools.layout import ToolLayout
from xpusdk.errors import XpusdkError
from xpusdk.files import clone
from xpusdk.sdk.conda import Placeholder, placeholders
from xpusdk.sdk.tree import Entry, Tree
from xpusdk.text import raw

# Kernels before 5.1 cut a longer first line of a script.
_LONGEST_SHEBANG = 127
_SCRIPT = """\
#!python
import importlib, operator, sys
if {site!a} not in sys.path:
    sys.path.insert(0, {site!a})
if __name__ == "__main__":
    module, _, function = {call!a}.replace(" ", "").partition(":")
    sys.exit(operator.attrgetter(function)(importlib.import_module(module))())
"""


def write_files(staged: Path, root: Path, layout: ToolLayout, contents: Iterable[Tree]) -> None:
    """Fill the folder `staged`, which will then be moved to `root`."""
    prefixes = dict(pair for tree in contents for pair in placeholders(tree))
    python = str(root / "bin/python3") if layout.tree.locate("bin/python3") else "python3"
    for path, entry in layout.tree.entries.items():
        place = staged / path
        if entry.kind == "folder":
            place.mkdir()
        elif entry.kind == "link":
            place.symlink_to(entry.value)
        elif entry.value in prefixes:
            data = _relocated(Path(entry.source).read_bytes(), prefixes[entry.value], root, path)
            _write(place, _startable(data, python), entry)
        elif entry.is_file and path.startswith("bin/") and _starts_with(entry, b"#!python"):
            _write(place, _startable(Path(entry.source).read_bytes(), python), entry)
        elif entry.is_file:
            _link(place, entry)
    for path, call in layout.scripts.items():
        if not (staged / "bin").is_symlink():
            (staged / "bin").mkdir(exist_ok=True)
            text = _SCRIPT.format(site=str(root / layout.site), call=call)
            _write(staged / path, _startable(raw(text), python), Entry("executable"))


def _relocated(data: bytes, placeholder: Placeholder, root: Path, path: str) -> bytes:
    old, new = raw(placeholder.prefix), os.fsencode(root)
    if placeholder.is_text:
        # GCC's specs would give every binary this folder as its search path.
        data = re.sub(rb"-rpath +" + re.escape(old) + rb"[\w/]*", b"", data)
    if not placeholder.has_room_for(new):
        raise XpusdkError(
            f"{path} has no room for the path of its folder in the store",
            expected=f"a prefix of at least {len(new)} bytes",
            found=placeholder.prefix,
            hint="pin a newer build of that package",
        )
    return placeholder.replaced_in(data, new)


def _startable(data: bytes, python: str) -> bytes:
    """Return a script with a first line that every kernel can run."""
    first, _, rest = data.partition(b"\n")
    if re.match(rb"#!(\S*/)?python", first) and (
        b"/" not in first or len(first) > _LONGEST_SHEBANG
    ):
        # To the shell this is a command, and to Python a string.
        start = f"#!/bin/sh\n'''exec' {shlex.quote(python)} \"$0\" \"$@\"\n' '''\n"
        return os.fsencode(start) + rest
    if first.startswith(b"#!") and len(first) > _LONGEST_SHEBANG:
        return b"#!/usr/bin/env " + os.path.basename(first[2:].split()[0]) + b"\n" + rest
    return data


def _starts_with(entry: Entry, start: bytes) -> bool:
    with open(entry.source, "rb") as file:
        return file.read(len(start)) == start


def _write(place: Path, data: bytes, entry: Entry) -> None:
    place.write_bytes(data)
    _set_mode(place, entry)


def _link(place: Path, entry: Entry) -> None:
    try:
        os.link(entry.source, place)
        _set_mode(place, entry)
    except OSError:
        place.unlink(missing_ok=True)
        clone(entry.source, place)
        _set_mode(place, entry)


def _set_mode(file: Path, entry: Entry) -> None:
    if entry.kind == "executable" and not os.access(file, os.X_OK):
        mode = file.stat().st_mode
        file.chmod(mode | (mode & 0o444) >> 2)
