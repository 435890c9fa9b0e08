"""Call a project's build backend (PEP 517), in a process of its own."""

from __future__ import annotations

import re
import subprocess
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from xpusdk.builder.build_system import BuildSystem
from xpusdk.builder.environment import prepended
from xpusdk.builder.missing import is_clue
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.processes import started

# It runs a command with these variables in this folder, and raises if that fails.
Runner = Callable[[Sequence[str], Mapping[str, str], Path], None]
# A parallel build goes on after an error, so the end of its log may not show the cause.
_CAUSE = re.compile(r"(?i): (fatal )?error: |cannot find (-l|/)|undefined reference to")
# A build may go on after these, so the last ones count: of Python, Meson and CMake.
_SETBACK = re.compile(r"^[\w.]+Error: |Found \S+ but need: |^ +Could NOT find ")
_QUOTED_CAUSES, _QUOTED_LAST_LINES, _QUOTED_WIDTH = 3, 12, 240
# The loader has read the variable by now, so this gives the backend's children the old value.
_WITH_LIBRARIES = """\
import os, runpy, sys
others = os.environ.pop("LD_LIBRARY_PATH").partition(":")[2]
if others:
    os.environ["LD_LIBRARY_PATH"] = others
sys.path[:] = filter(None, sys.path)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
_PADDING = re.compile(r"(?<=/[0-9a-f]{16})_+")


@contextmanager
def hooks_of(
    system: BuildSystem, source: Path, python: Path, variables: Mapping[str, str], run: Runner
) -> Iterator[BuildBackendHookCaller]:
    """Yield the backend of the project in `source`.

    Its own process loads libraries from the folder in XPUSDK_LIBRARIES, if that is set.
    """

    def runner(
        cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
    ) -> None:
        command, environment = list(cmd), {**variables, **(extra_environ or {})}
        if libraries := environment.pop("XPUSDK_LIBRARIES", None):
            command[1:1] = ["-c", _WITH_LIBRARIES]
            environment = prepended(environment, "LD_LIBRARY_PATH", [Path(libraries)])
        run(command, environment, source)

    try:
        with warnings.catch_warnings():
            # pyproject-hooks would repeat the backend's warnings here, past our console.
            warnings.simplefilter("ignore", UserWarning)
            yield BuildBackendHookCaller(
                str(source), system.backend, system.path, runner, str(python)
            )
    except BackendUnavailable:
        hint = "add its package to `requires` under [build-system]"
        raise XpusdkError(f"the backend {system.backend} cannot be imported", hint=hint) from None
    except HookMissing as error:
        raise XpusdkError(f"the backend {system.backend} has no {error.hook_name}") from None


def logged(
    report: Report, what: str, where: Path, advice: Callable[[list[str]], str] | None = None
) -> Runner:
    """Return a runner that reports each line of output, and quotes a few in the error `what`.

    `advice` gives the error's hint, from the lines that may explain the failure.
    """

    def run(command: Sequence[str], variables: Mapping[str, str], folder: Path) -> None:
        last_lines: deque[str] = deque(maxlen=_QUOTED_LAST_LINES)
        causes: list[str] = []
        setbacks: deque[str] = deque(maxlen=_QUOTED_CAUSES)
        clues: list[str] = []
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with started(command, variables, cwd=folder, errors="backslashreplace", **pipes) as process:
            for line in process.stdout or ():
                last_lines.append(line.rstrip())
                report(Note(last_lines[-1], "output"))
                if is_clue(line):
                    clues.append(line)
                if len(causes) < _QUOTED_CAUSES and _CAUSE.search(line):
                    causes.append(last_lines[-1])
                elif _SETBACK.search(line):
                    setbacks.append(last_lines[-1])
        if process.returncode:
            hint = advice(clues) if advice else None
            quoted = _quoted([*setbacks, *causes], last_lines)
            raise XpusdkError(what, where=where, found=quoted, hint=hint)

    return run


def _quoted(causes: Sequence[str], last_lines: Sequence[str]) -> list[str]:
    lines = [line for line in causes if line not in last_lines]
    if lines:
        lines.append("...")
    short = (_PADDING.sub("_...", line) for line in (*lines, *last_lines) if line)
    return [line if len(line) <= _QUOTED_WIDTH else f"{line[:_QUOTED_WIDTH]} ..." for line in short]
