"""init, lock, bump and diff."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import xpusdk
from xpusdk.cli.console import Console
from xpusdk.cli.options import PATH, SELECTION, assignments, shared
from xpusdk.cli.wording import short, size
from xpusdk.lockfile.presets import DEFAULT_PRESET, preset_names
from xpusdk.settings import Settings

if TYPE_CHECKING:
    from xpusdk.operations.lock import LockCheckResult, LockResult
    from xpusdk.fetcher.pinning import Pinned
    from xpusdk.review.findings import Review

_markdown = click.option("--markdown", is_flag=True, help="Print Markdown for a GitHub comment.")


@click.command(epilog="Example: xpusdk init --preset paddle-2025.04")
@click.option(
    "--preset", type=click.Choice(preset_names()), default=DEFAULT_PRESET, show_default=True
)
@shared("lockfile")
def init(settings: Settings, console: Console, preset: str) -> None:
    """Write an unpinned sdk.lock.toml here."""
    result = xpusdk.init(settings, preset=preset)
    console.finish(result, lambda: [f"wrote {short(result.lockfile)}; `xpusdk lock` pins it"])


@click.command(epilog="Example: xpusdk lock --distro ubuntu")
@click.argument("components", nargs=-1, metavar="[COMPONENT]...")
@click.option("--distro", "distros", multiple=True, metavar="NAME", help="Only these distros.")
@click.option("--check", is_flag=True, help="Write nothing; fail on a missing or leftover pin.")
@click.option("--online", is_flag=True, help="With --check: ask each pinned URL for its size.")
@click.option("--refresh", is_flag=True, help="Hash the COMPONENTs' URLs again; by default, all.")
@shared("lockfile", "features", "sources")
def lock(
    settings: Settings,
    console: Console,
    components: tuple[str, ...],
    distros: tuple[str, ...],
    check: bool,
    online: bool,
    refresh: bool,
) -> None:
    """Pin every archive that has no pin, for all features."""
    for wrong, message in (
        (check and refresh, "--check and --refresh exclude each other"),
        (online and not check, "--online needs --check"),
        (components and not refresh, "components can be named only with --refresh"),
    ):
        if wrong:
            raise xpusdk.UsageError(message)
    if check:
        checked = xpusdk.check_lock(settings, distros=distros, online=online)
        console.finish(checked, lambda: _check_lines(checked))
    else:
        result = xpusdk.lock(settings, distros=distros, refresh=components if refresh else None)
        console.finish(result, lambda: _lock_lines(result))


@click.command(epilog="Example: xpusdk bump xhpc=20231215")
@click.argument("versions", nargs=-1, required=True, metavar="COMPONENT=VERSION...")
@click.option("--dry-run", is_flag=True, help="Show the review, and leave the lockfile alone.")
@_markdown
@shared("lockfile", "sources")
def bump(
    settings: Settings, console: Console, versions: tuple[str, ...], dry_run: bool, markdown: bool
) -> None:
    """Pin new versions of components, and review the change."""
    _require_one_format(console, markdown)
    result = xpusdk.bump(assignments(versions, "COMPONENT=VERSION"), settings, dry_run=dry_run)
    outcome = f"{short(result.lockfile)} is {'updated' if result.written else 'untouched'}"
    for line in (*_pin_lines(result.pinned), outcome):
        console.report(xpusdk.Note(line))
    console.finish(result, lambda: [_rendered(result.review, console, markdown)], data=True)


@click.command(epilog="Example: xpusdk diff origin/main --against wheelhouse/pkg.whl --markdown")
@click.argument("old")
@click.argument("new", required=False)
@click.option("--against", type=PATH, metavar="WHEEL", help="Fail if this wheel would break.")
@_markdown
@shared(*SELECTION)
def diff(
    settings: Settings,
    console: Console,
    old: str,
    new: str | None,
    against: Path | None,
    markdown: bool,
) -> None:
    """Show what changes inside the SDK between two lockfiles.

    OLD and NEW are files or git revisions. NEW is the working file by default.
    """
    _require_one_format(console, markdown)
    review = xpusdk.diff(old, new, settings, against=against)
    console.finish(review, lambda: [_rendered(review, console, markdown)], data=True)


def _require_one_format(console: Console, markdown: bool) -> None:
    if markdown and console.as_json:
        raise xpusdk.UsageError("--markdown and --json exclude each other")


def _rendered(review: Review, console: Console, markdown: bool) -> str:
    from xpusdk.review.markdown import as_markdown
    from xpusdk.review.text import as_text

    return as_markdown(review) if markdown else as_text(review, in_full=console.verbose)


def _pin_lines(pins: Iterable[Pinned]) -> Iterator[str]:
    for pin in pins:
        yield f"pinned {pin.component} {pin.version} ({size(pin.size)}) from {pin.source}"


def _lock_lines(result: LockResult) -> Iterator[str]:
    yield from _pin_lines(result.pinned)
    yield from (f"dropped the pin of {url}" for url in result.dropped)
    if not (result.pinned or result.dropped or result.error):
        yield f"{short(result.lockfile)} is up to date"


def _check_lines(result: LockCheckResult) -> Iterator[str]:
    for pin in result.pinned:
        yield f"{pin.sha256[:12]}  {size(pin.size):>9}  {pin.url}"
    for each in result.distros:
        yield f"{each.distro}: {each.pinned} of {each.archives} archives pinned"
