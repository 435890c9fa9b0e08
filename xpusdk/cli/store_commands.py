"""mirror and store."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import xpusdk
from xpusdk.cli.console import Console
from xpusdk.cli.options import PATH, shared
from xpusdk.cli.wording import short, size
from xpusdk.settings import Settings, store_location

if TYPE_CHECKING:
    from xpusdk.operations.store import StoreResult


@click.command(epilog="Example: xpusdk mirror /srv/sdk-mirror")
@click.argument("folder", type=PATH, metavar="DIR")
@shared("lockfile", "distro", "sources")
def mirror(settings: Settings, console: Console, folder: Path) -> None:
    """Add every pinned archive to a static mirror. It never deletes."""
    result = xpusdk.mirror(folder, settings)
    total = (
        f"{short(result.folder)}: {len(result.added)} added, {len(result.present)} there already"
    )
    console.finish(result, lambda: [*(f"added {url}" for url in result.added), total])


@click.group(epilog="Example: xpusdk store gc --dry-run")
def store() -> None:
    """Look after the store of downloaded archives."""


@store.command(epilog='Example: du -sh "$(xpusdk store path)"')
@shared()
def path(settings: Settings, console: Console) -> None:
    """Print the store's folder."""
    location = store_location(settings)
    console.finish({"store": location}, lambda: [str(location)], data=True)


@store.command("list", epilog="Example: xpusdk store list --json")
@shared()
def list_items(settings: Settings, console: Console) -> None:
    """List what the store holds."""
    result = xpusdk.list_store(settings)
    console.finish(result, lambda: [*_item_lines(result), f"{_total(result)} in all"], data=True)


@store.command(epilog="Example: xpusdk store verify")
@shared()
def verify(settings: Settings, console: Console) -> None:
    """Hash every archive and tree, and fail if any is damaged."""
    result = xpusdk.verify_store(settings)
    console.finish(result, lambda: [f"verified {len(result.items)} entries, {_total(result)}"])


@store.command(epilog="Example: xpusdk store gc --archives --dry-run")
@click.option("--dry-run", is_flag=True, help="Only say what would be freed.")
@click.option("--archives", is_flag=True, help="Also archives that the lockfile doesn't pin.")
@click.option("--all-archives", is_flag=True, help="Also every archive.")
@shared("lockfile")
def gc(
    settings: Settings, console: Console, dry_run: bool, archives: bool, all_archives: bool
) -> None:
    """Remove what can be derived again. Archives stay: each may be the last copy."""
    result = xpusdk.clean_store(
        settings,
        archives="all" if all_archives else "unpinned" if archives else "none",
        dry_run=dry_run,
    )
    outcome = f"{'would free' if dry_run else 'freed'} {_total(result)}"
    console.finish(result, lambda: [*_item_lines(result), outcome])


def _item_lines(result: StoreResult) -> Iterator[str]:
    unnamed: dict[str, list[int]] = {}
    for item in result.items:
        if item.kind in ("archive", "tree"):
            name = f"{item.path.name[:12]}  {item.url or ''}".rstrip()
            yield f"{item.kind:<8} {size(item.size):>9}  {name}"
        else:
            unnamed.setdefault(item.kind, []).append(item.size)
    for kind, sizes in unnamed.items():
        yield f"{kind:<8} {size(sum(sizes)):>9}  {len(sizes)} in all"


def _total(result: StoreResult) -> str:
    return size(sum(item.size for item in result.items))
