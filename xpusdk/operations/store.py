"""`xpusdk store`"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.events import Note
from xpusdk.fetcher.store import gc
from xpusdk.lockfile.plan import archives_by_url
from xpusdk.project import open_project
from xpusdk.settings import DEFAULTS, Config, Settings
from xpusdk.text import byte_size

_WAY_OUT = "the next fetch rebuilds a tree from its archive, and downloads an archive it needs"


@dataclass(frozen=True)
class StoreResult:
    """Entries of the store."""

    store: Path
    # What is there, what was verified, or what gc removes.
    items: tuple[gc.Item, ...]
    error: XpusdkError | None = None


@explained_os_errors()
def list_store(settings: Settings = DEFAULTS) -> StoreResult:
    """Return what the store holds."""
    root = Config(settings).store
    return StoreResult(root, tuple(gc.items(root)))


@explained_os_errors()
def verify_store(settings: Settings = DEFAULTS) -> StoreResult:
    """Hash every archive and tree. The damaged ones are in `error`."""
    root = Config(settings).store
    checked, damaged = gc.damage(root, settings.report)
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
    root = Config(settings).store
    kept = _pinned_hashes(Config(settings)) if archives == "unpinned" else set()

    def drops(sha256: str) -> bool:
        return archives in ("unpinned", "all") and sha256 not in kept

    garbage = gc.collect_garbage(root, drops, settings.report, dry_run=dry_run)
    kept_archives = [
        item for item in gc.items(root) if item.kind == "archive" and item not in garbage
    ]
    if kept_archives and archives != "all":
        size = byte_size(sum(item.size for item in kept_archives))
        flags = "--archives removes the unpinned ones, and " if archives == "none" else ""
        text = f"{size} of archives stay, as they may be the last copies"
        settings.report(Note(f"{text}: {flags}--all-archives removes all"))
    return StoreResult(root, tuple(garbage))


def _pinned_hashes(config: Config) -> set[str]:
    lockfile = open_project(config).lockfile
    used = (each.pin for each in archives_by_url(lockfile, lockfile.distros).values())
    return {pin.sha256 for pin in (*lockfile.pins.values(), *used) if pin}
