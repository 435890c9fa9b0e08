"""Which libraries the processes of a test asked for, and which they got.

glibc's loader writes that down itself, in every release and for each process: see LD_DEBUG in
ld.so(8).
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from xpusdk.lockfile.model import grouped
from xpusdk.tester.environment import INSIDE, LOGS, WORK, VirtualEnvironment

_ASKED = re.compile(r"file=(.*) \[\d+\];  (needed|dynamically loaded) by (.*) \[\d+\]")
_TRIED = re.compile(r" *trying file=(.*)")
_MAPPED = re.compile(r"file=.* \[\d+\];  generating link map")
_OPENED = re.compile(r"opening file=(.+) \[\d+\]; direct_opencount=\d+")
_WATCHER = "_xpusdk_watch_searches"


class LibraryRequest(NamedTuple):
    """One request for a library."""

    # As it was asked for: a name or a path.
    name: str
    # "reopened" is a dlopen of what is loaded already, and "searched" is ctypes' `find_library`.
    how: Literal["needed", "opened", "reopened", "searched"]
    # The binary that asked, where the loader tells.
    by: Path | None = None
    # None if it was not found.
    path: Path | None = None


def start_tracing(environment: VirtualEnvironment) -> dict[str, str]:
    """Return the variables that make a process leave a trace."""
    logs = environment.top / LOGS
    shutil.copy(INSIDE / "watch_searches.py", environment.site / f"{_WATCHER}.py")
    line = f"import {_WATCHER}; {_WATCHER}.watch({os.fspath(logs / 'searches')!a})\n"
    (environment.site / f"{_WATCHER}.pth").write_text(line)
    return {"LD_DEBUG": "files,libs", "LD_DEBUG_OUTPUT": os.fspath(logs / "loader")}


def take_traces(environment: VirtualEnvironment) -> list[Sequence[LibraryRequest]]:
    """Return the requests of each process that has run since the last call."""
    logs, traces = environment.top / LOGS, list[Sequence[LibraryRequest]]()
    for log in sorted(logs.glob("loader.*")):
        # Each line starts with a process id. Forks write to their parent's file, at the same time.
        by_process = grouped(line.partition("\t")[::2] for line in _take_lines(log))
        lines = [line for each in by_process.values() for line in each]
        loads = _loads_in(lines, environment)
        # A program that never started has used nothing. `ldd` leaves such a trace.
        if not any(line.startswith("transferring control") for line in lines):
            loads = [each for each in loads if each.path is None]
        traces.append(loads)
    if (logs / "searches").exists():
        names = _take_lines(logs / "searches")
        traces.append([LibraryRequest(_file_name(name), "searched") for name in names])
    return traces


def _file_name(searched: str) -> str:
    return searched if ".so" in searched else f"lib{searched.removeprefix('lib')}.so"


def _take_lines(log: Path) -> list[str]:
    lines = os.fsdecode(log.read_bytes()).split("\n")
    log.unlink()
    return list(filter(None, lines))


def _loads_in(lines: Iterable[str], environment: VirtualEnvironment) -> list[LibraryRequest]:
    def real(name: str) -> Path:
        # Only a program has a bare name: the one that it was started by.
        folder = environment.top / WORK if "/" in name else environment.prefix / "bin"
        return Path(os.path.realpath(folder / name))

    loads: list[LibraryRequest] = []
    # The loader also says "opening" at the end of a first dlopen.
    opening: set[Path] = set()
    tried = ""
    for line in lines:
        if found := _ASKED.fullmatch(line):
            tried, by = found[1], real(found[3])
            loads.append(LibraryRequest(tried, "needed" if found[2] == "needed" else "opened", by))
        elif found := _TRIED.fullmatch(line):
            tried = found[1]
        elif loads and _MAPPED.fullmatch(line):
            loads[-1] = loads[-1]._replace(path=real(tried))
            if loads[-1].how == "opened":
                opening.add(real(tried))
        elif found := _OPENED.fullmatch(line):
            path = real(found[1])
            if loads and loads[-1].path is None and real(tried) == path:
                # It was loaded already, under another name.
                loads[-1] = loads[-1]._replace(path=path)
            elif path not in opening:
                loads.append(LibraryRequest(found[1], "reopened", path=path))
            opening.discard(path)
    return loads
