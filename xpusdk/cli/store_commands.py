"""mirror and store."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import xpusdk
from xpusdk.cli.console import console, short
from xpusdk.cli.options import (
    Distro,
    Json,
    Lockfile,
    Mirrors,
    Offline,
    Quiet,
    Verbose,
    settings_of,
)
from xpusdk.settings import Config
from xpusdk.text import byte_size

if TYPE_CHECKING:
    from xpusdk.operations.store import StoreResult

app = Typer()
store = Typer(
    help="Show, verify or clean the store of downloaded archives.",
    epilog="Example: xpusdk store gc --dry-run",
    no_args_is_help=True,
)
app.add_typer(store, name="store")


@app.command(epilog="Example: xpusdk mirror /srv/sdk-mirror")
def mirror(
    folder: Annotated[Path, Argument(metavar="DIR", readable=False, help="The mirror's folder.")],
    lockfile: Lockfile = None,
    distro: Distro = None,
    mirrors: Mirrors = None,
    offline: Offline = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Add every pinned archive to a static mirror. It never deletes."""
    console.start(as_json, quiet, verbose)
    result = xpusdk.mirror(
        folder, settings_of(lockfile, distro=distro, mirrors=mirrors, offline=offline)
    )
    total = (
        f"{short(result.folder)}: {len(result.added)} added, {len(result.present)} there already"
    )
    console.finish(result, lambda: [*(f"added {url}" for url in result.added), total])


@store.command(epilog='Example: du -sh "$(xpusdk store path)"')
def path(
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Print the store's folder."""
    console.start(as_json, quiet, verbose)
    location = Config().store
    console.finish({"store": location}, lambda: [str(location)], data=True)


@store.command("list", epilog="Example: xpusdk store list --json")
def list_items(
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """List what the store holds."""
    console.start(as_json, quiet, verbose)
    result = xpusdk.list_store(settings_of())
    console.finish(result, lambda: [*_item_lines(result), f"{_total(result)} in all"], data=True)


@store.command(epilog="Example: xpusdk store verify")
def verify(
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Hash every archive and tree, and fail if any is damaged."""
    console.start(as_json, quiet, verbose)
    result = xpusdk.verify_store(settings_of())
    console.finish(result, lambda: [f"verified {len(result.items)} entries, {_total(result)}"])


@store.command(epilog="Example: xpusdk store gc --archives --dry-run")
def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be freed.")] = False,
    archives: Annotated[
        bool, Option("--archives", help="Also remove the archives that the lockfile does not pin.")
    ] = False,
    all_archives: Annotated[
        bool, Option("--all-archives", help="Also remove every archive.")
    ] = False,
    lockfile: Lockfile = None,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Remove what can be made again. Archives stay, because each may be the last copy."""
    console.start(as_json, quiet, verbose)
    result = xpusdk.clean_store(
        settings_of(lockfile),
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
            yield f"{item.kind:<8} {byte_size(item.size):>9}  {name}"
        else:
            unnamed.setdefault(item.kind, []).append(item.size)
    for kind, sizes in unnamed.items():
        yield f"{kind:<8} {byte_size(sum(sizes)):>9}  {len(sizes)} in all"


def _total(result: StoreResult) -> str:
    return byte_size(sum(item.size for item in result.items))
