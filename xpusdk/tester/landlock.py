"""Keep a process from reading some folders, with no privilege.

https://docs.kernel.org/userspace-api/landlock.html
"""

from __future__ import annotations

import ctypes
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

# These calls have the same numbers on all architectures that manylinux has.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
_READ_FILE, _MOVE_FILE = 1 << 2, 1 << 13
_libc = ctypes.CDLL(None)


def version() -> int:
    """Return the kernel's version of Landlock, or 0 if it has none."""
    return max(_call(_CREATE_RULESET, 0, 0, _ASK_VERSION), 0)


def may_have_stopped_a_move(output: str) -> bool:
    """Return whether a failure may be Landlock's: version 1 lets no file change its folder."""
    return version() == 1 and "Invalid cross-device link" in output


@contextmanager
def closing_off(closed: Sequence[Path], opened: Sequence[Path]) -> Iterator[Callable[[], None]]:
    """Yield what a new process calls to give up `closed`. The kernel must have Landlock.

    The folders of `opened` stay readable inside a closed one. All paths must be resolved.
    """
    # Any ruleset forbids a move to another folder, unless it allows that by name.
    moves = _MOVE_FILE if version() > 1 else 0
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", _READ_FILE | moves), 8, 0)
    if ruleset < 0:
        raise OSError("Landlock refused to make a ruleset")

    def restrict() -> None:
        _libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        if _call(_RESTRICT_SELF, ruleset, 0):
            raise OSError("Landlock refused the rules")

    try:
        if moves:
            _allow(ruleset, Path("/"), moves)
        for root in (Path("/"), *opened):
            for path in _all_but(closed, root):
                _allow(ruleset, path, _READ_FILE)
        yield restrict
    finally:
        os.close(ruleset)


def _all_but(closed: Sequence[Path], path: Path) -> Iterator[Path]:
    """Landlock can only allow, so this yields all that lies beside the way to a closed folder."""
    if path in closed:
        return
    if not any(each.is_relative_to(path) for each in closed):
        yield path
        return
    with suppress(OSError):
        for child in path.iterdir():
            yield from _all_but(closed, child)


def _allow(ruleset: int, path: Path, access: int) -> None:
    # A link is not followed, because it may lead into a closed folder.
    with suppress(OSError):
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", access, descriptor), 0)
        os.close(descriptor)


def _call(*arguments: int | bytes) -> int:
    words = (each if isinstance(each, bytes) else ctypes.c_long(each) for each in arguments)
    return int(_libc.syscall(*words))
