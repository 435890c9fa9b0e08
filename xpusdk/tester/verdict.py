"""What the processes of a test say about the wheel."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.tester.conditions import UntestableError
from xpusdk.tester.edits import edit_for
from xpusdk.tester.exercise import Exercise, traces_of
from xpusdk.tester.libraries import absent_libraries, is_host_library, library_problems
from xpusdk.tester.scene import Scene
from xpusdk.tester.trace import LibraryRequest

_NEEDS_NEWER_GLIBC = re.compile(r"version `GLIBC_[\d.]+' not found \(required by (/.*)\)")


def judge(runs: Sequence[Exercise], scene: Scene) -> list[XpusdkError]:
    """Return the wheel's faults. It raises if only this machine is at fault."""
    problems = library_problems(traces_of(runs), scene)
    hints, lacking = {each.hint for each in problems}, []
    for run in runs:
        if not run.has_failed:
            continue
        absent = absent_libraries(run.traces, run.ending.output)
        if names := _lacking_here(absent, run, scene):
            lacking += names
            continue
        hint = _hint(absent, run, scene)
        quoted = [line.replace(f"{scene.environment.site}/", "") for line in run.ending.last_lines]
        what = f"{run.subject} {run.ending}"
        problems.append(XpusdkError(what, found=quoted, hint=None if hint in hints else hint))
    if lacking and not problems:
        raise UntestableError(f"this machine has no usable {', '.join(sorted(set(lacking)))}")
    return problems


def _lacking_here(absent: Sequence[LibraryRequest], run: Exercise, scene: Scene) -> list[str]:
    """The host's libraries that are missing, or that need a newer glibc than the sysroot's."""
    names = [each.name for each in absent if is_host_library(each, scene.conditions)]
    if scene.conditions.sysroot:
        paths = map(Path, _NEEDS_NEWER_GLIBC.findall(run.ending.output))
        names += [each.name for each in paths if not each.is_relative_to(scene.environment.top)]
    return names


def _hint(absent: Sequence[LibraryRequest], run: Exercise, scene: Scene) -> str | None:
    output = run.ending.output
    if absent:
        return edit_for(absent[-1], scene)
    if run.ending.code is None:
        return "if it needs more time, give it that with `xpusdk test --timeout SECONDS`"
    if "Permission denied" in output and any(os.fspath(each) in output for each in scene.closed):
        return (
            "a user's machine does not have that folder. Put the file into the wheel with "
            "`wheel-files` under [[uses]], and find it beside your package"
        )
    if "Permission denied" in output and any(each.is_relative_to("/tmp") for each in scene.closed):
        return (
            "C's tmpfile() cannot work while a folder in /tmp is hidden from the test. If that is "
            "the cause, keep the store and the project outside /tmp"
        )
    if run.ending.code == 127 or "ModuleNotFoundError" in output:
        return (
            "add the missing package to the project's dependencies. If only the test needs it, "
            "add it to `requires` under [test]. `imports` there chooses the modules to import"
        )
    if run.module and run.module.startswith("test"):
        return "if users never import that, list the modules that they do in `imports` under [test]"
    if "librar" in output.lower() and (unused := _shipped_and_not_loaded(run, scene)):
        return (
            f"the wheel has {scene.shown(unused)}, and nothing has loaded it. If your code looks "
            "for it in another folder of the package, make that the `library-dir` under [wheel]"
        )
    return None


def _shipped_and_not_loaded(run: Exercise, scene: Scene) -> Path | None:
    shipped = {path for name in scene.conditions.sdk_libraries for path in scene.shipped(name)}
    loaded = {load.path for trace in run.traces for load in trace}
    return min(shipped, default=None) if shipped.isdisjoint(loaded) else None
