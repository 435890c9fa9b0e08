"""Run one process of a test. Nothing that it starts outlives it."""

from __future__ import annotations

import re
import signal
import subprocess
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xpusdk.events import Note, Report
from xpusdk.processes import exit_code_within
from xpusdk.tester.environment import LOGS

_KEPT_LINES, _QUOTED_LINES, _QUOTED_WIDTH = 2000, 14, 300
_LONGEST_LINE = 4096
# The heading of a traceback, and the frames of our own program in it.
_NOISE = re.compile(
    r'(?m)^Traceback \(most recent call last\):\n(  File ".*/import_each\.py".*\n.*\n)*'
)


class Ending(NamedTuple):
    """How a process ended."""

    # Negative for a signal, and None if it was stopped after `seconds`.
    code: int | None
    seconds: float
    # The end of its stdout and stderr.
    output: str

    @property
    def last_lines(self) -> list[str]:
        """What an error quotes."""
        lines = [line for line in _NOISE.sub("", self.output).splitlines() if line.strip(" ^~")]
        return [line[:_QUOTED_WIDTH] for line in lines[-_QUOTED_LINES:]]

    def __str__(self) -> str:
        if self.code is None:
            return f"did not end in {self.seconds:g} s, and was stopped"
        # A shell adds 128 to the signal that ended its command.
        with suppress(ValueError):
            number = -self.code if self.code < 0 else self.code - 128
            return f"crashed with {signal.Signals(number).name}"
        return f"failed with exit code {self.code}"


def run_to_end(
    command: Sequence[str | Path],
    variables: Mapping[str, str],
    top: Path,
    seconds: float,
    report: Report,
    *,
    folder: Path | None = None,
    restrict: Callable[[], None] | None = None,
) -> Ending:
    """Run the command in `folder`, or else in ours. `restrict` is called in the new process."""
    log = top / LOGS / "output"
    # A file, because a process that stays behind would keep a pipe open.
    with log.open("wb") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        code = exit_code_within(
            seconds, command, variables, cwd=folder, preexec_fn=restrict, **streams
        )
    kept: deque[str] = deque(maxlen=_KEPT_LINES)
    with log.open(encoding="utf-8", errors="backslashreplace") as file:
        while line := file.readline(_LONGEST_LINE):
            kept.append(line)
            report(Note(line.rstrip(), "output"))
    return Ending(code, seconds, "".join(kept))
