"""Where the files of one test are, and whose they are."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from xpusdk.sdk.libraries import is_library_name, library_stem, without_hash
from xpusdk.tester.conditions import Conditions
from xpusdk.tester.environment import VirtualEnvironment
from xpusdk.tester.install import Installation
from xpusdk.tester.trace import LibraryRequest

# The binaries that open a library for Python code.
_FOREIGN_CALLER = re.compile(r"_ctypes\.|_cffi_backend\.|libffi[.-]|libpython3|libpypy")


class Scene(NamedTuple):
    """Where the files of one test are. All paths are resolved."""

    environment: VirtualEnvironment
    installation: Installation
    conditions: Conditions
    closed: Sequence[Path]
    # What the test needs, also if it lies in a closed folder.
    opened: Sequence[Path]
    # Whether the kernel keeps the test out of the closed folders.
    is_isolated: bool

    def is_closed(self, path: Path) -> bool:
        """Return whether the nearest listed place, from the path upwards, is a closed one."""
        listed = (each for each in (path, *path.parents) if each in (*self.closed, *self.opened))
        return next(listed, None) in self.closed

    def shown(self, path: Path) -> str:
        """Return a path as the wheel has it, if it is an installed one."""
        return os.fspath(path).removeprefix(f"{self.environment.site}/")

    def shipped(self, name: str) -> set[Path]:
        """Return the project's files that are this library, under any version or private name."""
        files = (path for path in self.installation.own if is_library_name(path.name))
        return {path for path in files if stem_of(path.name) == stem_of(name)}


def is_from_python(load: LibraryRequest, scene: Scene) -> bool:
    """Return whether ctypes or cffi asked for the library."""
    if load.by is None:
        return True
    is_caller = _FOREIGN_CALLER.match(load.by.name) or load.by == scene.environment.python.resolve()
    return load.how == "opened" and bool(is_caller)


def is_declared(name: str, scene: Scene) -> bool:
    """Return whether the lockfile names the library, in any version."""
    return stem_of(name) in map(stem_of, scene.conditions.sdk_libraries)


def stem_of(name: str) -> str:
    """Return `libfoo.so` for `lib/libfoo-1a2b3c4d.so.1`."""
    return library_stem(without_hash(os.path.basename(name)))
