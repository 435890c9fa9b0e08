"""The one exception that xpusdk raises."""

from __future__ import annotations

import errno
import os
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto

from xpusdk.text import visible
from xpusdk.urls import without_secrets


class Kind(Enum):
    """The kinds of error that some caller treats differently."""

    OTHER = auto()
    USAGE = auto()
    CUT_SHORT = auto()
    NEEDS_FORMAT = auto()
    MISMATCH = auto()
    # A sound archive that is not the pinned one, which the vendor may have put there on purpose.
    REPLACED = auto()
    # No source has a file of that name, as opposed to a source that could not be asked.
    ABSENT = auto()
    UNUSABLE_FILE = auto()
    MISSING_LIBRARY = auto()
    MISSING_SYMBOL = auto()


class XpusdkError(Exception):
    """What went wrong, where, what was found and expected, and the way out.

    `problems` holds the separate faults when there are several. Only a list in `found` spans lines.
    """

    # What code may act on. No code reads a message's text.
    kind = Kind.OTHER
    # Whether the terminal may show only the start of a very long message.
    may_be_cut = True

    def __init__(
        self,
        what: str,
        *,
        kind: Kind | None = None,
        subject: tuple[Hashable, ...] = (),
        where: str | os.PathLike[str] | None = None,
        expected: str | None = None,
        found: str | list[str] | None = None,
        hint: str | None = None,
        problems: Sequence[XpusdkError] = (),
    ) -> None:
        """`subject` holds the files or names that tell this error from others of its kind."""
        super().__init__(what)
        self.what = what
        self.kind = kind or self.kind
        self.subject = subject
        self.where = None if where is None else os.fspath(where)
        self.expected = expected
        self.found = "\n".join(found) if isinstance(found, list) else found
        self._found_lines = (found if isinstance(found, list) else [found or ""]) or [""]
        self.hint = hint
        self.problems = tuple(problems)

    def __str__(self) -> str:
        lines = self._lines(with_hint=True)
        return "\n".join(visible(without_secrets(line)) for line in lines)

    def _lines(self, *, with_hint: bool) -> list[str]:
        place = "url" if "://" in (self.where or "") else "where"
        facts = ((place, self.where), ("expected", self.expected), ("found", self._found_lines[0]))
        lines = [self.what, *(f"  {label:<9} {value}" for label, value in facts if value)]
        lines += [f"{'':<12}{line}" for line in self._found_lines[1:]]
        # A hint that all the problems share is given once.
        hints = {problem.hint for problem in self.problems}
        shared = hints.pop() if len(hints) == 1 else None
        for problem in self.problems:
            first, *rest = problem._lines(with_hint=not shared)
            lines += [f"  - {first}", *(f"    {line}" for line in rest)]
        own = self.hint if with_hint else None
        return lines + [f"hint: {hint}" for hint in (shared, own) if hint]

    def to_json(self) -> dict[str, object]:
        """Return the error as `--json` prints it."""
        texts = {
            "what": self.what,
            "where": self.where,
            "expected": self.expected,
            "found": self.found,
            "hint": self.hint,
        }
        return {
            "kind": self.kind.name.lower().replace("_", "-"),
            **{key: text and without_secrets(text) for key, text in texts.items()},
            "problems": [problem.to_json() for problem in self.problems],
        }


class UsageError(XpusdkError):
    """The arguments are wrong, whatever the files hold."""

    kind = Kind.USAGE


def together(what: str, problems: Sequence[XpusdkError]) -> XpusdkError | None:
    """A lone problem as it is, and several under the heading `what`."""
    if len(problems) > 1:
        return XpusdkError(what, problems=problems)
    return problems[0] if problems else None


def raise_together(what: str, problems: Sequence[XpusdkError]) -> None:
    """Raise the problems as one error, if there are any."""
    if error := together(what, problems):
        raise error


@contextmanager
def explained_os_errors(
    place: os.PathLike[str] | None = None, if_full: str = "free some space there"
) -> Iterator[None]:
    """`place` is named where the error names no file, as when a write finds the disk full."""
    try:
        yield
    except OSError as error:
        path = error.filename2 or error.filename or place
        if isinstance(error, FileNotFoundError) and not _has_current_folder():
            raise XpusdkError("the current folder has been deleted") from error
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise XpusdkError(
            error.strerror or str(error),
            where=os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else None,
            hint=f"{if_full}, and run it again" if full else None,
        ) from error


def _has_current_folder() -> bool:
    try:
        return bool(os.getcwd())
    except FileNotFoundError:
        return False
