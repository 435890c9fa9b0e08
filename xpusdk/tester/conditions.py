"""What a test is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import WheelTest


class Sysroot(NamedTuple):
    """An old glibc to run on."""

    # The folder that has lib64/libc.so.6.
    root: Path
    # Folders with a libstdc++ and a libgcc_s that run on it.
    runtimes: Sequence[Path] = ()


class Conditions(NamedTuple):
    """The machine that a wheel is to meet, and what it must do there."""

    python: Path
    table: WheelTest = WheelTest()
    # What `{project}` stands for.
    project: Path = Path()
    # Wheels that are installed if they are required: the project's others, and pinned providers.
    companions: Sequence[Path] = ()
    providers: Sequence[Path] = ()
    sysroot: Sysroot | None = None
    # The store's folders that those come from. They must stay until the test has ended.
    borrowed: Sequence[Path] = ()
    # Folders that a user's machine does not have.
    closed: Sequence[Path] = ()
    # Globs.
    host_libraries: Sequence[str] = ()
    # The libraries that the lockfile declares, whether the wheel has them or not.
    sdk_libraries: Sequence[str] = ()
    library_module: str | None = None
    # Whether another tool made the wheel. Its binaries may then open a library of the host that
    # they also work without, because no lockfile could have said so.
    is_foreign: bool = False
    # The caller's variables. Only pip gets them, to reach its index.
    pip_variables: Mapping[str, str] = {}
    offline: bool = False
    # In seconds, for each process.
    timeout: float | None = None


@dataclass(frozen=True)
class TestedWheel:
    """The outcome for one wheel."""

    path: Path
    status: Literal["passed", "failed", "untested"]
    # Why it is untested.
    reason: str | None = None
    problems: tuple[XpusdkError, ...] = ()
    # The versions that it ran on, if it ran.
    python: str | None = None
    glibc: str | None = None
    imported: tuple[str, ...] = ()
    command: str | None = None
    # Whether the kernel kept it from reading the closed folders.
    isolated: bool = False


class UntestableError(XpusdkError):
    """This machine lacks something that the test needs, and the wheel is not at fault."""
