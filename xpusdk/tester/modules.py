"""The modules that a test imports: the top-level packages, and each extension module."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from xpusdk.elf.binary import read_binary
from xpusdk.elf.image import DamagedElfError
from xpusdk.sdk.python_api import is_extension

_MODULE_FILE = re.compile(r"(\w+)(\.py|(?:\.[^.]+)?\.so)")
# Some wheels have these by mistake. They are programs, and nobody imports them.
_PROGRAMS = ("__main__", "setup", "conftest")


def modules_of(files: Iterable[Path], site: Path) -> list[str]:
    """Return their dotted names. A package comes before the modules in it."""
    packages: set[tuple[str, ...]] = set()
    others: set[tuple[str, ...]] = set()
    for path in files:
        found = _MODULE_FILE.fullmatch(path.name)
        if not found or not path.is_relative_to(site):
            continue
        folders, stem = path.relative_to(site).parts[:-1], found[1]
        if not all(name.isidentifier() for name in folders):
            continue
        if stem == "__init__":
            packages.add(folders)
        elif found[2] == ".py":
            if not folders and stem not in _PROGRAMS:
                others.add((stem,))
        elif _is_extension(path):
            others.add((*folders, stem))
    # In a namespace package, the outermost regular packages are the top-level ones.
    tops = {each for each in packages if not any(each[:n] in packages for n in range(1, len(each)))}
    return [".".join(parts) for parts in sorted(tops | others) if parts]


def _is_extension(path: Path) -> bool:
    try:
        binary = read_binary(os.fspath(path), path.name)
        return binary is not None and is_extension(binary, os.fspath(path))
    except DamagedElfError:
        # The import will say what is wrong with it.
        return not path.name.startswith("lib")
