"""Small phrases that several commands print."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from xpusdk.lockfile.plan import Selection


def size(count: int) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return f"{count} B"


def selection(distro: str, features: Sequence[str]) -> str:
    return str(Selection(distro, frozenset(features)))


def short(path: Path) -> str:
    relative = os.path.relpath(path)
    return str(path) if relative.startswith("..") else relative
