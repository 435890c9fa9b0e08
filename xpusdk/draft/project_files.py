"""What a project's own files say about its build."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from posixpath import basename

from xpusdk.draft.library_names import libraries_named

_BUILD_SCRIPTS = (
    *("*.py", "*build*/*.py", "*setup*/*.py", "*.toml", "setup.cfg", "Makefile"),
    *("meson.build", "*/meson.build", "subprojects/*/meson.build"),
    *("CMakeLists.txt", "*/CMakeLists.txt", "cmake/*.cmake"),
)
_INCLUDE = re.compile(rb'(?m)^[ \t]*#[ \t]*include[ \t]*[<"](\w[\w./+-]{0,200}\.\w+)[>"]')
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp")
# The folder may be a home folder, and no project at all.
_MAX_FILES = 5000


@dataclass(frozen=True)
class ProjectFiles:
    """What a project may ask of its libraries. Its files are read when first asked about."""

    folder: Path

    @cached_property
    def words(self) -> set[str]:
        """All that its build scripts could mean as a program."""
        return {word for _, text in self._scripts for word in re.findall(r"\w[\w.+-]*", text)}

    @cached_property
    def libraries(self) -> set[str]:
        """The libraries that its build scripts name, such as `z` for libz.so."""
        return {name for script in self._scripts for name in libraries_named(*script)}

    @cached_property
    def _scripts(self) -> list[tuple[str, str]]:
        files = (file for glob in _BUILD_SCRIPTS for file in self.folder.glob(glob))
        return [(f.name, f.read_text("utf-8-sig", "replace")) for f in filter(_is_readable, files)]

    @cached_property
    def headers(self) -> list[str]:
        """The headers that its sources include, and that it does not have."""
        files = [f for f in islice(_files_in(self.folder), _MAX_FILES) if f.suffix in _SOURCES]
        included = {name for file in filter(_is_readable, files) for name in included_by(file)}
        own = {file.name for file in files}
        return sorted(name for name in included if basename(name) not in own)


def included_by(file: Path) -> Iterator[str]:
    """Yield the names in a source's `#include` lines, whatever conditions they stand under."""
    return (name.decode() for name in _INCLUDE.findall(file.read_bytes()))


def _files_in(project: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(project):
        # SDK trees and virtual environments hold other people's sources.
        if parent != str(project) and (".xpusdk" in folders or "pyvenv.cfg" in names):
            folders.clear()
        else:
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            yield from (Path(parent, name) for name in sorted(names))


def _is_readable(file: Path) -> bool:
    return os.path.isfile(file) and os.access(file, os.R_OK)
