"""Start other programs so that none of them outlasts a command that is stopped or killed."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from xpusdk.files import uninterrupted

# Its descendants inherit this variable, also those whose parent has ended.
_MARK = "XPUSDK_STARTED_BY"
# Compilers remove their half-written files when they are asked to end.
_SECONDS_TO_END = 2.0


def exit_on_signals() -> None:
    """Make SIGTERM and SIGHUP raise, as Ctrl-C does, so that each block cleans up."""
    if threading.current_thread() is not threading.main_thread():
        return
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda caught, frame: sys.exit(128 + caught))


@contextmanager
def started(
    command: Sequence[str | Path], environment: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen[str]]:
    """Yield the running command, and wait for it. An exception ends it, with all that it started.

    It stays in our process group, so the terminal's keys and prompts work as usual. A group of its
    own would not be enough either, since ninja gives each compiler another.
    """
    with _marked(command, environment, options) as (process, mark):
        try:
            yield process
            process.wait()
        except BaseException:
            _end_all(process, mark)
            raise


def exit_code_of(
    command: Sequence[str | Path], environment: Mapping[str, str], **options: Any
) -> int:
    """Run the command to its end."""
    with started(command, environment, **options) as process:
        return process.wait()


def exit_code_within(
    seconds: float, command: Sequence[str | Path], environment: Mapping[str, str], **options: Any
) -> int | None:
    """Return None if the command takes longer. Either way, all that it has started is ended."""
    with _marked(command, environment, options) as (process, mark):
        try:
            return process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            _end_all(process, mark)


@contextmanager
def _marked(
    command: Sequence[str | Path], environment: Mapping[str, str], options: Mapping[str, Any]
) -> Iterator[tuple[subprocess.Popen[str], str]]:
    mark = os.urandom(8).hex()
    marks = f"{environment.get(_MARK, '')} {mark}".strip()
    with (
        _watchdog(mark),
        subprocess.Popen(command, env={**environment, _MARK: marks}, **options) as process,
    ):
        yield process, mark


@contextmanager
def _watchdog(mark: str) -> Iterator[None]:
    """After SIGKILL, a build would go on in the folder that the next build uses.

    So a shell waits on a pipe, which closes when we die, and then starts Python to end the family.
    """
    code = f"import sys; sys.path[:] = {sys.path!a}; import {__name__} as m; m.end_family({mark!r})"
    command = ["/bin/sh", "-c", 'read -r line; exec "$@"', "sh", sys.executable, "-c", code]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as shell:
        try:
            yield
        finally:
            shell.kill()


def _end_all(process: subprocess.Popen[str], mark: str) -> None:
    with uninterrupted():
        end_family(mark, [process.pid] if process.poll() is None else [])
        process.kill()


def end_family(mark: str, known: Iterable[int] = ()) -> None:
    """End the processes with this mark, the known ones, and the descendants of both."""
    deadline = time.monotonic() + _SECONDS_TO_END
    family = set(known)
    asked: set[int] = set()
    while family := _living_family(family, mark):
        if time.monotonic() > deadline:
            _send(signal.SIGKILL, family)
        else:
            _send(signal.SIGTERM, family - asked)
            asked |= family
        if time.monotonic() > deadline + _SECONDS_TO_END:
            # What is left waits in the kernel, or is another user's.
            break
        time.sleep(0.02)


def _send(number: int, pids: Iterable[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _living_family(known: set[int], mark: str) -> set[int]:
    children: dict[int, list[int]] = {}
    family = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, parent, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].split()
            if state == b"Z":
                continue
            children.setdefault(int(parent), []).append(pid := int(folder.name))
            if pid in known or mark.encode() in (folder / "environ").read_bytes():
                family.append(pid)
    for pid in family:
        family += children.pop(pid, ())
    return set(family)
