"""Import a wheel's modules, and run its command."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from xpusdk.events import Report
from xpusdk.tester import landlock
from xpusdk.tester.environment import (
    INSIDE,
    LOGS,
    WORK,
    VirtualEnvironment,
    clean_variables,
    empty_users_folders,
)
from xpusdk.tester.run import Ending, run_to_end
from xpusdk.tester.scene import Scene
from xpusdk.tester.trace import LibraryRequest, start_tracing, take_traces

IMPORT_SECONDS, COMMAND_SECONDS = 120, 1800


class Exercise(NamedTuple):
    """One process of the test."""

    # Such as "the import of numpy".
    subject: str
    ending: Ending
    traces: Sequence[Sequence[LibraryRequest]]
    has_failed: bool
    # The one whose import did not return.
    module: str | None = None


_Runner = Callable[[str, Sequence[str | Path], float], Exercise]


def exercise(modules: Sequence[str], scene: Scene, report: Report) -> list[Exercise]:
    """Import the modules, and then run the command unless an import has failed."""
    environment, command = scene.environment, scene.conditions.table.command
    top = environment.top
    empty_users_folders(top)
    variables = clean_variables(top) | start_tracing(environment)
    rules = landlock.closing_off(scene.closed, scene.opened) if scene.is_isolated else nullcontext()
    with rules as restrict:

        def run(subject: str, words: Sequence[str | Path], seconds: float) -> Exercise:
            seconds = scene.conditions.timeout or seconds
            ending = run_to_end(
                words, variables, top, seconds, report, folder=top / WORK, restrict=restrict
            )
            return Exercise(subject, ending, take_traces(environment), ending.code != 0)

        if scene.conditions.table.imports is None:
            (top / LOGS / "skipped").write_text("")
        runs = list(_import_all(modules, environment, run))
        if command and not any(each.has_failed for each in runs):
            command = command.replace("{project}", _project_word(scene))
            runs.append(run("the test's command", ["/bin/sh", "-c", command], COMMAND_SECONDS))
    return runs


def skipped_modules(environment: VirtualEnvironment) -> list[str]:
    """Return the modules that the last `exercise` left out, because their package is optional."""
    file = environment.top / LOGS / "skipped"
    return file.read_text("utf-8").splitlines() if file.exists() else []


def output_of_failures(runs: Sequence[Exercise]) -> str:
    """Return what those that have failed printed."""
    return "".join(each.ending.output for each in runs if each.has_failed)


def traces_of(runs: Sequence[Exercise]) -> list[Sequence[LibraryRequest]]:
    """Return the trace of each process that they started."""
    return [trace for each in runs for trace in each.traces]


def _import_all(
    modules: Sequence[str], environment: VirtualEnvironment, run: _Runner
) -> Iterator[Exercise]:
    """A package's modules share a process, because a large one takes seconds to import."""
    for _, group in groupby(modules, lambda name: name.partition(".")[0]):
        pending = list(group)
        while pending:
            done = _import(pending, environment, run)
            culprit = done.module
            if done.has_failed and culprit is None and len(pending) > 1:
                # It failed as it ended, so each module is tried alone.
                yield from (_import([each], environment, run) for each in pending)
                break
            if not done.has_failed or culprit is None:
                yield done
                break
            if culprit != pending[0]:
                # Two modules may exclude each other, so it gets another try as the first.
                yield done._replace(has_failed=False)
                pending = pending[pending.index(culprit) :]
                continue
            yield done
            if done.ending.code is None:
                break
            pending = [each for each in pending[1:] if not each.startswith(f"{culprit}.")]


def _import(modules: Sequence[str], environment: VirtualEnvironment, run: _Runner) -> Exercise:
    listing, progress = environment.top / LOGS / "modules", environment.top / LOGS / "progress"
    listing.write_text("\n".join(modules), "utf-8")
    progress.write_text(modules[0], "utf-8")
    program = [environment.python, INSIDE / "import_each.py", listing.parent]
    done = run("", program, IMPORT_SECONDS)
    culprit = progress.read_text("utf-8") or None
    subject = f"the import of {culprit}" if culprit else f"Python, after importing {modules[0]},"
    has_failed = done.has_failed or bool(culprit)
    return done._replace(subject=subject, has_failed=has_failed, module=culprit)


def _project_word(scene: Scene) -> str:
    """A path that needs no quotes, so that `{project}` works inside quotes and outside."""
    project = scene.conditions.project.absolute()
    if shlex.quote(os.fspath(project)) == os.fspath(project):
        return os.fspath(project)
    link = scene.environment.top / "project"
    link.unlink(missing_ok=True)
    link.symlink_to(project)
    return shlex.quote(os.fspath(link))
