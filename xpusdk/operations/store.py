"""`xpusdk store`"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.fetcher import upkeep
from xpusdk.project import open_project
from xpusdk.settings import DEFAULTS, Settings, store_location

_WAY_OUT = "the next fetch rebuilds a tree from its archive, and downloads an archive it needs"


@dataclass(frozen=True)
class StoreResult:
    store: Path
    # What is there, what was verified, or what gc removes.
    items: tuple[upkeep.Item, ...]
    error: XpusdkError | None = None


@explained_os_errors()
def list_store(settings: Settings = DEFAULTS) -> StoreResult:
    root = store_location(settings)
    return StoreResult(root, tuple(upkeep.items(root)))


@explained_os_errors()
def verify_store(settings: Settings = DEFAULTS) -> StoreResult:
    """Hash every archive and tree. The damaged ones are in `error`."""
    root = store_location(settings)
    checked, damaged = upkeep.damage(root)
    problems = [
        XpusdkError(f"the {item.kind} of {item.url or 'an unknown URL'}", where=item.path)
        for item in damaged
    ]
    error = XpusdkError("the store has damaged entries", problems=problems, hint=_WAY_OUT)
    return StoreResult(root, tuple(checked), error if problems else None)


@explained_os_errors()
def clean_store(
    settings: Settings = DEFAULTS,
    *,
    archives: Literal["none", "unpinned", "all"] = "none",
    dry_run: bool = False,
) -> StoreResult:
    """Remove what can be derived again, and those `archives`: they may be the last copies."""
    root = store_location(settings)
    pins = open_project(settings).lockfile.pins if archives == "unpinned" else {}
    kept = {pin.sha256 for pin in pins.values()}

    def drops(sha256: str) -> bool:
        return archives in ("unpinned", "all") and sha256 not in kept

    return StoreResult(
        root, (*upkeep.collect_garbage(root, drops, settings.report, dry_run=dry_run),)
    )
