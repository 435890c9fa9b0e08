"""Progress bars on a terminal. The only module that knows rich."""

from __future__ import annotations

from rich import progress
from rich.console import Console
from rich.text import Text

from xpusdk.events import Progress
from xpusdk.text import visible


class Bars:
    """One bar for each running task."""

    def __init__(self) -> None:
        self._tasks: dict[str, progress.TaskID] = {}
        self._display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._display.start()

    def update(self, event: Progress) -> None:
        """Add, move or remove the task's bar."""
        if event.task not in self._tasks:
            self._tasks[event.task] = self._display.add_task(visible(event.task), total=event.total)
        if event.finished:
            self._display.remove_task(self._tasks.pop(event.task))
        else:
            self._display.update(self._tasks[event.task], completed=event.done, total=event.total)

    def print(self, line: str) -> None:
        """Write a line above the bars."""
        self._display.console.print(Text.from_ansi(line), soft_wrap=True)

    def close(self) -> None:
        """Remove all bars."""
        self._display.stop()
