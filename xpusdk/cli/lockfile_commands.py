"""init, add, lock, bump and diff."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
    Texts,
    Verbose,
    With,
    Without,
    assignments,
    settings_of,
)
from xpusdk.lockfile.presets import DEFAULT_PRESET, preset_names, preset_summaries
from xpusdk.text import byte_size

if TYPE_CHECKING:
    from xpusdk.fetcher.pinning import Pinned
    from xpusdk.operations.add import AddResult
    from xpusdk.operations.lock import LockCheckResult, LockResult
    from xpusdk.review.findings import Review

app = Typer()
Markdown = Annotated[bool, Option("--markdown", help="Print Markdown for a GitHub comment.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the outcome, and leave the lockfile alone.")
]


def _preset_lines() -> list[str]:
    return [f"  {name}  {summary}" for name, summary in preset_summaries().items()]


@app.command(
    help="\n".join(
        ["Write an unpinned sdk.lock.toml here.", "", "\b", "The presets:", *_preset_lines()]
    ),
    epilog="Example: xpusdk init --preset paddle-2026.01",
)
def init(
    preset: Annotated[
        str, Option("--preset", metavar="NAME", autocompletion=preset_names)
    ] = DEFAULT_PRESET,
    lockfile: Lockfile = None,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    console.start(as_json, quiet, verbose)
    result = xpusdk.init(settings_of(lockfile), preset=preset)
    wrote = f"wrote {short(result.lockfile)} from {preset}; `xpusdk lock` pins it. The presets:"
    console.finish(result, lambda: [wrote, *_preset_lines()])


@app.command(epilog="Example: xpusdk add blas https://example.com/openblas-0.3.30.tar.gz")
def add(
    name: Annotated[str, Argument(metavar="NAME", help="What to call the component.")],
    url: Annotated[str, Argument(metavar="URL", help="A link to the archive, or its path.")],
    version: Annotated[
        str | None, Option("--version", metavar="TEXT", help="Default: as in the URL.")
    ] = None,
    format: Annotated[
        str | None, Option("--format", metavar="NAME", help="deb, conda or file.")
    ] = None,
    dry_run: DryRun = False,
    lockfile: Lockfile = None,
    distro: Distro = None,
    mirrors: Mirrors = None,
    offline: Offline = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Pin an archive, and draft its steps and uses.

    It writes a lockfile if there is none.
    """
    console.start(as_json, quiet, verbose)
    settings = settings_of(lockfile, distro=distro, mirrors=mirrors, offline=offline)
    result = xpusdk.add(name, url, settings, version=version, format=format, dry_run=dry_run)
    console.finish(result, lambda: _add_lines(result))


@app.command(epilog="Example: xpusdk lock --distro ubuntu")
def lock(
    components: Annotated[
        Texts, Argument(metavar="[COMPONENT]...", help="With --refresh, only these.")
    ] = None,
    distros: Annotated[
        Texts, Option("--distro", metavar="NAME", help="Only these distros.")
    ] = None,
    check: Annotated[bool, Option("--check", help="Write nothing; fail on a wrong pin.")] = False,
    online: Annotated[
        bool, Option("--online", help="With --check: ask each pinned URL for its size.")
    ] = False,
    refresh: Annotated[
        bool, Option("--refresh", help="Hash the COMPONENTs' URLs again; by default, all.")
    ] = False,
    lockfile: Lockfile = None,
    on: With = None,
    off: Without = None,
    mirrors: Mirrors = None,
    offline: Offline = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Pin every archive that has no pin, for all features."""
    console.start(as_json, quiet, verbose)
    settings = settings_of(lockfile, on=on, off=off, mirrors=mirrors, offline=offline)
    for wrong, message in (
        (check and refresh, "--check and --refresh exclude each other"),
        (online and not check, "--online needs --check"),
        (components and not refresh, "components can be named only with --refresh"),
    ):
        if wrong:
            raise xpusdk.UsageError(message)
    if check:
        checked = xpusdk.check_lock(settings, distros=distros or (), online=online)
        console.finish(checked, lambda: _check_lines(checked))
    else:
        result = xpusdk.lock(
            settings, distros=distros or (), refresh=(components or ()) if refresh else None
        )
        console.finish(result, lambda: _lock_lines(result))


@app.command(epilog="Example: xpusdk bump xhpc=20231215")
def bump(
    versions: Annotated[
        Texts, Argument(metavar="COMPONENT=VERSION...", help="The new versions.")
    ] = None,
    urls: Annotated[Texts, Option("--url", metavar="COMPONENT=URL", help="Its new URL.")] = None,
    dry_run: DryRun = False,
    markdown: Markdown = False,
    lockfile: Lockfile = None,
    distro: Distro = None,
    on: With = None,
    off: Without = None,
    mirrors: Mirrors = None,
    offline: Offline = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Pin new versions of components, and review the change.

    With --distro, only that distro moves. --with and --without choose a variant.
    """
    console.start(as_json, quiet, verbose)
    _require_one_format(markdown)
    settings = settings_of(
        lockfile, distro=distro, on=on, off=off, mirrors=mirrors, offline=offline
    )
    result = xpusdk.bump(
        assignments(versions or (), "COMPONENT=VERSION"),
        settings,
        dry_run=dry_run,
        urls=assignments(urls or (), "COMPONENT=URL"),
    )
    outcome = f"{short(result.lockfile)} is {'updated' if result.written else 'untouched'}"
    for line in (*_pin_lines(result.pinned), outcome):
        console.report(xpusdk.Note(line))
    console.finish(result, lambda: _review_lines(result.review, markdown), data=True)


@app.command(epilog="Example: xpusdk diff origin/main --against wheelhouse/pkg.whl --markdown")
def diff(
    old: Annotated[str, Argument(metavar="OLD", help="A file, a git revision, or REVISION:PATH.")],
    new: Annotated[str | None, Argument(metavar="NEW", help="Default: the working file.")] = None,
    against: Annotated[
        Path | None,
        Option(
            "--against", metavar="WHEEL", readable=False, help="Fail if this wheel would break."
        ),
    ] = None,
    markdown: Markdown = False,
    lockfile: Lockfile = None,
    distro: Distro = None,
    on: With = None,
    off: Without = None,
    mirrors: Mirrors = None,
    offline: Offline = False,
    as_json: Json = False,
    quiet: Quiet = False,
    verbose: Verbose = False,
) -> None:
    """Show what changes inside the SDK between two lockfiles."""
    console.start(as_json, quiet, verbose)
    _require_one_format(markdown)
    settings = settings_of(
        lockfile, distro=distro, on=on, off=off, mirrors=mirrors, offline=offline
    )
    review = xpusdk.diff(old, new, settings, against=against)
    console.finish(review, lambda: _review_lines(review, markdown), data=True)


def _require_one_format(markdown: bool) -> None:
    if markdown and console.as_json:
        raise xpusdk.UsageError("--markdown and --json exclude each other")


def _review_lines(review: Review, markdown: bool) -> list[str]:
    from xpusdk.review.markdown import as_markdown
    from xpusdk.review.text import as_text

    return as_markdown(review).split("\n") if markdown else as_text(review, in_full=console.verbose)


def _add_lines(result: AddResult) -> Iterator[str]:
    yield from _pin_lines(result.pinned)
    yield f"{short(result.lockfile)} {'gains' if result.written else 'would gain'}:"
    yield from (f"    {line}".rstrip() for line in ("", *result.tables.split("\n")))
    yield "Guessed, for you to check:"
    yield from (f"  - {guess}" for guess in result.guesses)


def _pin_lines(pins: Iterable[Pinned]) -> Iterator[str]:
    for pin in pins:
        name = f"{pin.component} {pin.version}".strip()
        yield f"pinned {name} ({byte_size(pin.size)}) from {pin.source}"


def _lock_lines(result: LockResult) -> Iterator[str]:
    yield from _pin_lines(result.pinned)
    yield from (f"dropped the pin of {url}" for url in result.dropped)
    if not (result.pinned or result.dropped or result.error):
        yield f"{short(result.lockfile)} is up to date"


def _check_lines(result: LockCheckResult) -> Iterator[str]:
    for pin in result.pinned:
        yield f"{pin.sha256[:12]}  {byte_size(pin.size):>9}  {pin.url}"
    for each in result.distros:
        yield f"{each.distro}: {each.pinned} of {each.archives} archives pinned"
