"""`xpusdk bump`"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, raise_together
from xpusdk.events import Note
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.pinning import Pinned, leftover_pins, pin_archives, recipe_problems, repinned
from xpusdk.lockfile import edit
from xpusdk.lockfile.bumps import changes_for
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Archive, archives_by_url, covering_plans
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.selection import select
from xpusdk.project import open_project
from xpusdk.review.compare import compare
from xpusdk.review.findings import Review
from xpusdk.review.pairing import archive_pairs
from xpusdk.settings import DEFAULTS, Config, Settings

_FAILED = "the bump failed, and the lockfile is untouched"


@dataclass(frozen=True)
class BumpResult:
    """The new pins, and what they change."""

    lockfile: Path
    written: bool
    pinned: tuple[Pinned, ...]
    review: Review


@explained_os_errors()
def bump(
    versions: Mapping[str, str],
    settings: Settings = DEFAULTS,
    *,
    dry_run: bool = False,
    urls: Mapping[str, str] | None = None,
) -> BumpResult:
    """Give components new versions or URLs, and pin what replaces a pinned archive. All or nothing.

    With `settings.distro`, only that distro moves.
    """
    if not versions and not urls:
        raise UsageError("name a COMPONENT=VERSION, or a --url")
    config = Config(settings)
    project = open_project(config)
    old = project.lockfile
    selection = select(old, settings.distro, settings.features)
    changes = [
        *changes_for(old, versions, urls or {}, selection, only_its_distro=bool(settings.distro))
    ]
    edited = edit.with_changes(project.text, changes)
    new = parse(edited, f"{project.path}, with the new versions")
    for name, version in versions.items():
        kept = {each for v in new.components[name].variants for each in v.versions.values()} - {
            version
        }
        if kept and not settings.distro:
            text = f"{name} stays at {', '.join(sorted(kept))} for other distros or features"
            config.report(Note(f"{text}, which --distro and --with select"))
    # After a hand edit of a URL, its pin is left over, and the archive has none.
    hand_edited = _pinned_distros(old) if leftover_pins(old) else ()
    successors = _successors(old, new, hand_edited)
    wanted = {after.url: after for _, after in sorted(successors.items()) if not after.pin}
    with open_client(config) as client:
        pins, problems = pin_archives(client, new, wanted.values())
        raise_together(_FAILED, problems)
        if changes:
            edited = repinned(edited, pins, {url: after.url for url, after in successors.items()})
        new = parse(edited, str(project.path))
        if changes:
            _require_no_pin_lost(new, hand_edited)
        plans = covering_plans(new, new.distros)
        affected = [
            plan for plan in plans if any(each.url in wanted for each in plan.archives.values())
        ]
        raise_together(_FAILED, recipe_problems(client, affected, wanted))
        review = compare(old, new, new.distros, client.all_contents)
    if written := not dry_run and edited != project.text:
        conflict = XpusdkError("the lockfile was edited during the bump", hint="run it again")
        edit.replace(project.path, project.text, edited, conflict)
    return BumpResult(lockfile=project.path, written=written, pinned=tuple(pins), review=review)


def _successors(old: Lockfile, new: Lockfile, hand_edited: Collection[str]) -> dict[str, Archive]:
    """By old URL."""
    return {
        before.url: after
        for distro in reversed([*old.distros])
        for before, after in archive_pairs(old, new, distro)
        if before.url != after.url and (before.pin or distro in hand_edited)
    }


def _pinned_distros(lockfile: Lockfile) -> Collection[str]:
    """Those whose other archives are pinned. One that several distros share says nothing."""
    urls = {distro: archives_by_url(lockfile, [distro]).keys() for distro in lockfile.distros}
    shared = set.intersection(*map(set, urls.values())) if len(urls) > 1 else set()
    found = [distro for distro in urls if (urls[distro] - shared) & lockfile.pins.keys()]
    return found or [lockfile.default_distro]


def _require_no_pin_lost(new: Lockfile, hand_edited: Collection[str]) -> None:
    for archive in archives_by_url(new, hand_edited).values():
        if not archive.pin:
            raise XpusdkError(
                f"{_FAILED}: it has a leftover pin, and {archive.label} has none",
                hint="run `xpusdk lock` first",
            )
