"""The options that all operations share, and the environment variables behind them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from xpusdk.errors import UsageError
from xpusdk.events import Report, ignore

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is left out comes from the XPUSDK_* variables, then from the lockfile."""

    lockfile: AnyPath | None = None
    distro: str | None = None
    # Features to turn on (True) or off (False).
    features: Mapping[str, bool] = field(default_factory=dict)
    # By component: a local folder or archive.
    overrides: Mapping[str, AnyPath] = field(default_factory=dict)
    mirrors: Sequence[str] = ()
    offline: bool = False
    store: AnyPath | None = None
    report: Report = ignore


DEFAULTS = Settings()


def switches(on: Sequence[str], off: Sequence[str]) -> dict[str, bool]:
    if both := sorted(set(on) & set(off)):
        raise UsageError(f"the feature {both[0]} is turned both on and off")
    return dict.fromkeys(on, True) | dict.fromkeys(off, False)


def listed(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


def variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def number_variable(name: str, default: float) -> float:
    text = variable(name)
    if text and not (text.isascii() and text.replace(".", "", 1).isdigit()):
        raise UsageError(f"{name} must be a number, 0 or more", found=text)
    return float(text) if text else default


def is_offline(settings: Settings) -> bool:
    text = variable("XPUSDK_OFFLINE").lower()
    on, off = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")
    if text not in on + off:
        raise UsageError("XPUSDK_OFFLINE must be 1 or 0", found=text)
    return settings.offline or text in on


def store_location(settings: Settings) -> Path:
    if named := settings.store or variable("XPUSDK_STORE"):
        return Path(named).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("xpusdk")
