"""Build a project's wheel through pypa/build."""

from __future__ import annotations

import subprocess
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report

_QUOTED_LINES = 15


def build_wheel(
    project: Path, out: Path, environment: Mapping[str, str], report: Report, *, isolated: bool
) -> Path:
    """Build the project into the folder `out`, and return the wheel."""
    if not any((project / name).exists() for name in ("pyproject.toml", "setup.py")):
        raise XpusdkError("this folder has no pyproject.toml or setup.py to build", where=project)
    command = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--outdir",
        str(out),
        str(project.absolute()),
    ]
    last_lines: deque[str] = deque(maxlen=_QUOTED_LINES)
    # From `out`, so that a build.py in the current folder is not taken for the module.
    with subprocess.Popen(
        command if isolated else [*command, "--no-isolation"],
        cwd=out,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="backslashreplace",
    ) as process:
        try:
            for line in process.stdout or ():
                last_lines.append(line.rstrip())
                report(Note(last_lines[-1], "output"))
        except BaseException:
            process.terminate()
            raise
    if process.returncode:
        found = [line for line in last_lines if line]
        hint = (
            "-v shows the whole log. If the build lacks a header or a library, pin the package "
            "that has it with `xpusdk add`"
        )
        raise XpusdkError("the project's build failed", where=project, found=found, hint=hint)
    return next(out.glob("*.whl"))
