"""What a running operation tells its caller. Events may come from any thread."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple


class Note(NamedTuple):
    """`detail` is for `-v`; `output` is a line from a build that xpusdk runs."""

    text: str
    level: Literal["detail", "output", "note", "warning"] = "note"


class Progress(NamedTuple):
    """Bytes done of a task. The last event of a task has `finished` set."""

    task: str
    done: int
    total: int | None
    finished: bool = False


Report = Callable[[Note | Progress], None]


def ignore(event: Note | Progress) -> None:
    """The `Report` of a caller who doesn't want one."""
