"""Results go to stdout; notes, progress and errors to stderr. Each line is made harmless here."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Progress
from xpusdk.settings import Config
from xpusdk.text import visible
from xpusdk.urls import without_secrets

if TYPE_CHECKING:
    from xpusdk.cli.progress import Bars

JSON_SCHEMA = 1
_COLOURS = {"error": 31, "warning": 33, "note": 36}
_ERROR_LINES = 200


class Console:
    """The process's two output streams."""

    def __init__(self) -> None:
        self.as_json = self.quiet = self.verbose = False
        self._lock = threading.RLock()
        self._bars: Bars | None = None
        self._wants_bars = False
        self._said: set[Note] = set()

    def start(self, as_json: bool, quiet: bool, verbose: bool) -> None:
        """Take the flags that every command has."""
        self.as_json, self.quiet, self.verbose = as_json, quiet, verbose
        self._wants_bars = not quiet and sys.stderr.isatty()

    def report(self, event: Note | Progress) -> None:
        """Show a note or some progress, as far as the flags allow."""
        if isinstance(event, Progress):
            if self._wants_bars:
                self._show_progress(event)
        elif event.level == "warning" or (event.level == "note" and not self.quiet):
            # The wheels of a matrix mostly have the same notes.
            if event not in self._said:
                self._said.add(event)
                self.say([event.text], event.level)
        elif self.verbose:
            self.say([event.text])

    def finish(
        self, result: object, lines: Callable[[], Iterable[str]], *, data: bool = False
    ) -> None:
        """Print a result, and exit with 1 if it holds an error. `-q` hides all but `data`."""
        self.close()
        error: XpusdkError | None = getattr(result, "error", None)
        if self.as_json:
            self.print_json(_plain(result), error)
        elif data or not self.quiet:
            self.print("".join(f"{_harmless(line)}\n" for line in lines()))
        if error:
            self.print_error(error)
            raise SystemExit(1)

    def close(self) -> None:
        """Take the progress bars off the terminal."""
        with self._lock:
            self._wants_bars = False
            if self._bars:
                self._bars.close()
                self._bars = None

    def print(self, text: str) -> None:
        """Write to stdout."""
        try:
            _write(sys.stdout, text)
        except BrokenPipeError:
            raise SystemExit(1) from None
        except OSError as error:
            raise XpusdkError("the output cannot be written", found=error.strerror) from None

    def print_json(self, fields: object, error: XpusdkError | None) -> None:
        """Write the one JSON object of a command."""
        assert isinstance(fields, dict)
        outcome = {"schema": JSON_SCHEMA, "ok": error is None}
        text = json.dumps({**outcome, **fields, "error": _plain(error)}, indent=2)
        # A CI runner obeys this anywhere in a line.
        self.print(text.replace("##[", "#\\u0023[").replace("##vso[", "#\\u0023vso[") + "\n")

    def print_error(self, error: XpusdkError) -> None:
        """Write an error to stderr. A very long one is cut."""
        lines = str(error).split("\n")
        if len(lines) > _ERROR_LINES and error.may_be_cut and not self.verbose:
            cut = f"  ... and {len(lines) - _ERROR_LINES:,} more lines (-v shows all)"
            lines = [*lines[: _ERROR_LINES - 1], cut, lines[-1]]
        self.say(lines, "error")

    def say(self, lines: Iterable[str], label: str | None = None) -> None:
        """Write lines to stderr, with a label such as `warning` before the first."""
        prefix = f"{label}: " if label else ""
        if label and sys.stderr.isatty() and Config().colour:
            prefix = f"\x1b[1;{_COLOURS[label]}m{prefix}\x1b[0m"
        text = prefix + "\n".join(map(_harmless, lines))
        # With no stderr to write to, the work and the exit code still count.
        with self._lock, suppress(OSError):
            if self._bars:
                self._bars.print(text)
            else:
                _write(sys.stderr, text + "\n")

    def _show_progress(self, event: Progress) -> None:
        with self._lock:
            if self._bars is None and self._wants_bars:
                from xpusdk.cli.progress import Bars

                self._bars = Bars()
            if self._bars:
                self._bars.update(event)


console = Console()


def short(path: Path) -> str:
    """Return a path from the current folder, if it lies below that."""
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative


def _harmless(line: str) -> str:
    return visible(without_secrets(line))


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Or Python would try again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


def _plain(value: object) -> object:
    if isinstance(value, XpusdkError):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        names = (each.name for each in dataclasses.fields(value) if each.name[0] != "_")
        return {name: _plain(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        # Only symbols are bytes.
        from xpusdk.review.findings import readable

        return {"mangled": value.decode("utf-8", "backslashreplace"), "name": readable(value)}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
