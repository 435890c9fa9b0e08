"""The options of a build. They are known before anything that runs one is imported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class BuildOptions(NamedTuple):
    """What the user asks of a build."""

    # A pinned version, or a program.
    python: str | None = None
    # Each is KEY=VALUE.
    config_settings: Sequence[str] = ()
    is_isolated: bool = True
