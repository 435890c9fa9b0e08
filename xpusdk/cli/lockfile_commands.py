"""add, lock, outdated, bump and diff."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import xpusdk
from xpusdk.cli.console import console, short
from xpusdk.cli.options import (
    DISTRO,
    FEATURES,
    LOCKFILE,
    NETWORK,
    SELECTION,
    Texts,
    Urls,
    assignments,
    shared,
)
from xpusdk.formats import NAMED
from xpusdk.settings import Settings
from xpusdk.text import byte_size, counted

if TYPE_CHECKING:
    from xpusdk.fetcher.pinning import Pinned
    from xpusdk.operations.add import AddResult
    from xpusdk.operations.lock import LockCheckResult, LockResult
    from xpusdk.operations.outdated import ComponentReleases
    from xpusdk.review.findings import Review

app = Typer()
Markdown = Annotated[bool, Option("--markdown", help="Print Markdown for a GitHub comment.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the outcome, and leave the lockfile alone.")
]


@app.command(epilog="Example: xpusdk add proj conda:proj")
@shared(LOCKFILE, DISTRO, NETWORK)
def add(
    settings: Settings,
    name: Annotated[str, Argument(metavar="NAME", help="What to call the component.")],
    url: Annotated[
        str,
        Argument(
            metavar="SOURCE",
            help="An archive's URL or path, conda:SPEC, pypi:SPEC, gcc:VERSION or "
            "cpython:VERSIONS.",
        ),
    ],
    version: Annotated[
        str | None,
        Option(
            "--version", metavar="TEXT", help="The version. By default it is read from the URL."
        ),
    ] = None,
    format: Annotated[
        str | None,
        Option("--format", metavar="NAME", help=f"Read the archive as one of: {', '.join(NAMED)}."),
    ] = None,
    depend: Annotated[
        bool, Option("--depend", help="Require this wheel, and do not copy its libraries.")
    ] = False,
    tool: Annotated[
        bool, Option("--tool", help="Pin a program that the build runs, such as cmake.")
    ] = False,
    glibc: Annotated[
        str | None,
        Option("--glibc", metavar="VERSION", help="The oldest glibc that wheels must support."),
    ] = None,
    sha256: Annotated[
        str | None,
        Option("--sha256", metavar="HEX", help="Pin the archive only if it has this hash."),
    ] = None,
    channel: Annotated[
        Texts,
        Option(
            "--channel",
            metavar="CHANNEL",
            help="A conda channel's name, URL or folder. Repeat it for several.",
        ),
    ] = None,
    index_url: Annotated[
        str | None,
        Option("--index-url", metavar="URL", help="A package index to use in place of PyPI."),
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Pin a library, an SDK, a tool or Pythons, and draft its use.

    It writes a lockfile if there is none.
    """
    result = xpusdk.add(
        name,
        url,
        settings,
        version=version,
        format=format,
        dry_run=dry_run,
        depend=depend,
        tool=tool,
        glibc=glibc,
        sha256=sha256,
        channel=channel,
        index_url=index_url,
    )
    console.finish(result, lambda: _add_lines(result))


@app.command(epilog="Example: xpusdk lock --distro ubuntu")
@shared(LOCKFILE, FEATURES, NETWORK)
def lock(
    settings: Settings,
    components: Annotated[
        Texts,
        Argument(metavar="[COMPONENT]...", help="The components that --refresh hashes again."),
    ] = None,
    distros: Annotated[
        Texts, Option("--distro", metavar="NAME", help="Work only on these distros.")
    ] = None,
    check: Annotated[
        bool, Option("--check", help="Write nothing, and fail if a pin is missing or wrong.")
    ] = False,
    online: Annotated[
        bool, Option("--online", help="Make --check ask each pinned URL for its size.")
    ] = False,
    refresh: Annotated[
        bool, Option("--refresh", help="Download and hash pinned URLs again.")
    ] = False,
) -> None:
    """Pin every archive that has no pin, for all features."""
    if check and refresh:
        raise xpusdk.UsageError("--check and --refresh exclude each other")
    if online and not check:
        raise xpusdk.UsageError("--online needs --check")
    if components and not refresh:
        raise xpusdk.UsageError("components can be named only with --refresh")
    if check:
        checked = xpusdk.check_lock(settings, distros=distros or (), online=online)
        console.finish(checked, lambda: _check_lines(checked))
    else:
        result = xpusdk.lock(
            settings, distros=distros or (), refresh=(components or ()) if refresh else None
        )
        console.finish(result, lambda: _lock_lines(result))
        if result.warning:
            console.say(str(result.warning).split("\n"), "warning")


@app.command(epilog="Example: xpusdk outdated xhpc --json")
@shared(SELECTION, NETWORK)
def outdated(
    settings: Settings,
    components: Annotated[
        Texts,
        Argument(metavar="[COMPONENT]...", help="The components to ask about. By default, all."),
    ] = None,
) -> None:
    """List the newer versions of components. The lockfile is not changed."""
    result = xpusdk.outdated(components or (), settings)
    console.finish(result, lambda: map(_release_line, result.components), data=True)


@app.command(epilog="Example: xpusdk bump xhpc=20231215")
@shared(SELECTION, NETWORK)
def bump(
    settings: Settings,
    versions: Annotated[
        Texts, Argument(metavar="COMPONENT=VERSION...", help="The new versions.")
    ] = None,
    urls: Urls = None,
    latest: Annotated[
        bool, Option("--latest", help="Take the newest version of each named component, or of all.")
    ] = False,
    sha256: Annotated[
        Texts,
        Option(
            "--sha256", metavar="COMPONENT=HEX", help="Pin the archive only if it has this hash."
        ),
    ] = None,
    dry_run: DryRun = False,
    markdown: Markdown = False,
) -> None:
    """Pin new versions of components, and review the change.

    With --distro, only that distro moves. --with and --without choose a variant.
    """
    _require_one_format(markdown)
    names = [word for word in versions or () if latest and "=" not in word]
    result = xpusdk.bump(
        assignments((word for word in versions or () if word not in names), "COMPONENT=VERSION"),
        settings,
        dry_run=dry_run,
        urls=assignments(urls or (), "COMPONENT=URL"),
        sha256=assignments(sha256 or (), "COMPONENT=HEX"),
        latest=names if latest else None,
    )
    outcome = f"{short(result.lockfile)} is {'updated' if result.written else 'untouched'}"
    for line in (*_pin_lines(result.pinned), outcome):
        console.report(xpusdk.Note(line))
    console.finish(result, lambda: _review_lines(result.review, markdown), data=True)


@app.command(epilog="Example: xpusdk diff origin/main --against wheelhouse/pkg.whl --markdown")
@shared(SELECTION, NETWORK)
def diff(
    settings: Settings,
    old: Annotated[str, Argument(metavar="OLD", help="A file, a git revision, or REVISION:PATH.")],
    new: Annotated[
        str | None,
        Argument(metavar="NEW", help="The newer lockfile. By default it is the working file."),
    ] = None,
    against: Annotated[
        Path | None,
        Option(
            "--against", metavar="WHEEL", readable=False, help="Fail if this wheel would break."
        ),
    ] = None,
    fail_on: Annotated[
        str | None,
        Option(
            "--fail-on", metavar="LEVEL", help="Fail on an `alarm`, or on a `breaking` change too."
        ),
    ] = None,
    markdown: Markdown = False,
) -> None:
    """Show what changes inside the SDK between two lockfiles."""
    _require_one_format(markdown)
    review = xpusdk.diff(old, new, settings, against=against, fail_on=fail_on)
    console.finish(review, lambda: _review_lines(review, markdown), data=True)


def _require_one_format(markdown: bool) -> None:
    if markdown and console.as_json:
        raise xpusdk.UsageError("--markdown and --json cannot be used together")


def _review_lines(review: Review, markdown: bool) -> list[str]:
    from xpusdk.review.markdown import as_markdown
    from xpusdk.review.text import as_text

    return as_markdown(review).split("\n") if markdown else as_text(review, in_full=console.verbose)


def _add_lines(result: AddResult) -> Iterator[str]:
    yield from _pin_lines(result.pinned)
    yield f"{short(result.lockfile)} {'gains' if result.written else 'would gain'}:"
    yield from (f"    {line}".rstrip() for line in ("", *result.tables.split("\n")))
    if result.guesses:
        yield "Please check these guesses:"
        yield from (f"  - {guess}" for guess in result.guesses)


def _release_line(each: ComponentReleases) -> str:
    nightly = f"the newest is {each.newest_nightly}" if each.newest_nightly else "none was found"
    outcome = {
        "outdated": f"the newer versions are {', '.join(each.newer)}",
        "current": "there is nothing newer",
        "unknown": "its source could not be asked",
        "untracked": "it has no `releases`, so nothing was asked",
        "not-nightly": f"it is no nightly; of the nightlies, {nightly}",
    }[each.status]
    if each.incomplete:
        outcome += f" (some archives are missing for {', '.join(each.incomplete)})"
    return f"{each.component} {each.version}".strip() + f": {outcome}"


def _pin_lines(pins: Sequence[Pinned]) -> Iterator[str]:
    """The packages inside a component are only counted, unless all detail is wanted."""
    parts = [pin for pin in pins if "/" in pin.component and not console.verbose]
    for pin in (each for each in pins if each not in parts):
        name = f"{pin.component} {pin.version}".strip()
        yield f"pinned {name} ({byte_size(pin.size)}) from {pin.source}"
    if parts:
        size = byte_size(sum(pin.size for pin in parts))
        yield f"pinned {counted(len(parts), 'further package')} ({size}); -v lists them"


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
