"""One project, from its sdist to the real work."""

from __future__ import annotations

import platform
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import tomlkit

WORKS, REFUSED, FAILS = "works with no edit", "refused", "exit 0, then FAILS its work"
_NO_SDK = f"""\
lock-version = 1
default-distro = "linux"
distros.linux.arch = "{platform.machine()}"
components = {{}}
"""


class Project(NamedTuple):
    """A table of projects.toml."""

    name: str
    version: str
    commands: list[str]
    work: str
    requires: tuple[str, ...] = ()


class Outcome(NamedTuple):
    verdict: str
    cause: str = ""
    wheel: Path | None = None


def built_and_used(project: Project, sdist: Path, folder: Path) -> Outcome:
    """Run the commands in a fresh copy of the sdist. The copy stays unless the wheel works."""
    _empty(folder)
    with tarfile.open(sdist) as archive:
        archive.extractall(folder / "source", filter="data")
    (source,) = (folder / "source").iterdir()
    for command in project.commands:
        if cause := _run(shlex.split(command), source, folder):
            return Outcome(REFUSED, cause)
    (wheel,) = source.glob("wheelhouse/*.whl")
    wheel = wheel.rename(folder / wheel.name)
    lockfile = Path(shutil.copy(source / "sdk.lock.toml", folder))
    if cause := _work(project, wheel, lockfile.read_text(), folder):
        return Outcome(FAILS, cause, wheel)
    shutil.rmtree(folder / "source")
    return Outcome(WORKS, wheel=wheel)


def used(project: Project, wheel: Path, folder: Path) -> Outcome:
    """Run the work in a wheel that xpusdk did not build. That tests the work itself."""
    _empty(folder)
    cause = _work(project, wheel, _NO_SDK, folder)
    return Outcome(FAILS if cause else WORKS, cause, wheel)


def _work(project: Project, wheel: Path, lockfile: str, folder: Path) -> str:
    # `[test] requires` has no option, so a copy of the lockfile carries it.
    test = {"command": "python {project}/work.py", "requires": project.requires}
    (place := folder / "work").mkdir()
    (place / "sdk.lock.toml").write_text(f"{lockfile}\n{tomlkit.dumps({'test': test})}")
    (place / "work.py").write_text(f"{project.work}\nprint('the work is', 'done')\n")
    if cause := _run(["xpusdk", "test", "--verbose", str(wheel)], place, folder):
        return cause
    # An untested wheel exits with 0 too.
    return "" if "the work is done" in (folder / "log").read_text() else "the work did not run"


def _run(command: list[str], cwd: Path, folder: Path) -> str:
    """Return the start of the command's error, or nothing if it succeeds."""
    done = subprocess.run(
        command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    )
    with (folder / "log").open("a") as log:
        log.write(f"$ {shlex.join(command)}\n{done.stdout}\n")
    if done.returncode == 0:
        return ""
    error = re.split(r"(?m)^error: ", done.stdout)[-1]
    return f"`{command[1]}`: {' '.join(error.split())[:200]}"


def _empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
