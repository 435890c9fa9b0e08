"""Results go to stdout; notes, progress and errors to stderr."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import click

from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Progress
from xpusdk.text import visible

if TYPE_CHECKING:
    from xpusdk.cli.progress import Bars

JSON_SCHEMA = 1
_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_ERROR_LINES = 200


class Console:
    def __init__(
        self, *, as_json: bool = False, quiet: bool = False, verbose: bool = False
    ) -> None:
        self.as_json = as_json
        self.quiet = quiet
        self.verbose = verbose
        self._lock = threading.RLock()
        self._bars: Bars | None = None
        self._wants_bars = not quiet and sys.stderr.isatty()

    def report(self, event: Note | Progress) -> None:
        if isinstance(event, Progress):
            if self._wants_bars:
                self._show_progress(event)
        elif event.level == "warning" or (event.level == "note" and not self.quiet):
            self._say(event.text, event.level)
        elif self.verbose:
            self._say(event.text)

    def finish(
        self, result: object, lines: Callable[[], Iterable[str]], *, data: bool = False
    ) -> None:
        """Print a result, and exit with 1 if it holds an error. `-q` hides all but `data`."""
        self.close()
        error: XpusdkError | None = getattr(result, "error", None)
        if self.as_json:
            self.print_json(_plain(result), error)
        elif data or not self.quiet:
            for line in lines():
                click.echo(visible(line))
        if error:
            self._print_error(error)
            raise SystemExit(1)

    def fail(self, error: XpusdkError) -> None:
        self.close()
        if self.as_json:
            self.print_json({}, error)
        self._print_error(error)

    def close(self) -> None:
        with self._lock:
            self._wants_bars = False
            if self._bars:
                self._bars.close()
                self._bars = None

    def print_json(self, fields: object, error: XpusdkError | None) -> None:
        assert isinstance(fields, dict)
        outcome = {"schema": JSON_SCHEMA, "ok": error is None}
        click.echo(json.dumps({**outcome, **fields, "error": _plain(error)}, indent=2))

    def _print_error(self, error: XpusdkError) -> None:
        lines = str(error).split("\n")
        if len(lines) > _ERROR_LINES and not self.verbose:
            cut = f"  ... and {len(lines) - _ERROR_LINES:,} more lines (-v shows all)"
            lines = [*lines[: _ERROR_LINES - 1], cut, lines[-1]]
        self._say("\n".join(lines), "error")

    def _say(self, text: str, label: str | None = None) -> None:
        prefix = f"{label}: " if label else ""
        if label and not os.environ.get("NO_COLOR"):
            prefix = click.style(prefix, fg=_COLOURS[label], bold=True)
        with self._lock:
            if self._bars:
                self._bars.print(prefix + visible(text))
            else:
                click.echo(prefix + visible(text), err=True)

    def _show_progress(self, event: Progress) -> None:
        with self._lock:
            if self._bars is None and self._wants_bars:
                from xpusdk.cli.progress import Bars

                self._bars = Bars()
            if self._bars:
                self._bars.update(event)


def _plain(value: object) -> object:
    if isinstance(value, XpusdkError):
        return value.to_json()
    if dataclasses.is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        # Only symbols are bytes.
        from xpusdk.review.findings import readable

        return {"mangled": value.decode("utf-8", "backslashreplace"), "name": readable(value)}
    return os.fspath(value) if isinstance(value, os.PathLike) else value
