"""`xpusdk lock`"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note
from xpusdk.lockfile import edit
from xpusdk.lockfile.plan import archives_by_url, require_known
from xpusdk.lockfile.read import read_text
from xpusdk.fetcher.pinning import Pinned, leftover_pins, pin_archives, pinned, repinned
from xpusdk.project import chosen_distro, open_project, selected_plan
from xpusdk.settings import DEFAULTS, Settings, is_offline
from xpusdk.operations.supply import missing_pins, open_client


@dataclass(frozen=True)
class LockResult:
    lockfile: Path
    # New or changed.
    pinned: tuple[Pinned, ...]
    dropped: tuple[str, ...]
    error: XpusdkError | None


@dataclass(frozen=True)
class Coverage:
    distro: str
    pinned: int
    archives: int


@dataclass(frozen=True)
class LockCheckResult:
    lockfile: Path
    pinned: tuple[Pinned, ...]
    distros: tuple[Coverage, ...]
    # All that the lockfile declares.
    features: tuple[str, ...]
    error: XpusdkError | None


@explained_os_errors()
def lock(
    settings: Settings = DEFAULTS,
    *,
    distros: Sequence[str] = (),
    refresh: Sequence[str] | None = None,
) -> LockResult:
    """Pin what has no pin, for all features. What fails is in `error`; the rest is kept.

    `refresh` names the components whose pins are replaced: all of them if it is empty.
    """
    path, _, lockfile = open_project(settings)
    named = distros or [*filter(None, [chosen_distro(settings)])]
    require_known("distro", named, lockfile.distros)
    require_known("component", refresh or (), lockfile.components)
    refreshed = () if refresh is None else refresh or lockfile.components
    # A refresh alone must not pin distros that were left unpinned on purpose.
    fills_gaps = refresh is None or bool(named)
    wanted = [
        archive
        for archive in archives_by_url(lockfile, named or lockfile.distros).values()
        if (archive.component in refreshed if archive.pin else fills_gaps)
    ]
    with open_client(settings) as client:
        pins, problems = pin_archives(client, lockfile, wanted)
    changed = tuple(each for each in pins if lockfile.pins.get(each.url) != each.pin)
    for each in changed:
        if each.url in lockfile.pins:
            text = f"{each.url} has new bytes: review them with `xpusdk diff HEAD`"
            settings.report(Note(text, "warning"))
    # Downloads take long, and the file may have been edited meanwhile.
    text = read_text(path)
    if (edited := repinned(text, changed, {})) != text:
        edit.save(path, edited)
    error = together(f"{len(problems)} archives could not be pinned", problems)
    return LockResult(path, changed, tuple(leftover_pins(lockfile)), error)


@explained_os_errors()
def check_lock(
    settings: Settings = DEFAULTS, *, distros: Sequence[str] = (), online: bool = False
) -> LockCheckResult:
    """Look for leftover pins and the selection's missing ones, and if `online`, for dead links."""
    if online and is_offline(settings):
        raise UsageError("--online cannot be used while offline")
    path, _, lockfile = open_project(settings)
    problems = [
        XpusdkError("a pin is left over", where=url, hint="run `xpusdk lock` to drop it")
        for url in leftover_pins(lockfile)
    ]
    for distro in distros or [chosen_distro(settings) or lockfile.default_distro]:
        problems += missing_pins(selected_plan(lockfile, replace(settings, distro=distro)))
    everything = archives_by_url(lockfile, lockfile.distros).values()
    if online:
        asked = archives_by_url(lockfile, distros or lockfile.distros).values()
        with open_client(settings) as client:
            for _, answer in client.each(client.confirm_size, (a for a in asked if a.pin)):
                if isinstance(answer, XpusdkError):
                    problems.append(answer)
                else:
                    settings.report(Note(f"{answer} answers", "detail"))
    coverage = []
    for distro in lockfile.distros:
        urls = archives_by_url(lockfile, [distro]).keys()
        coverage.append(Coverage(distro, len(urls & lockfile.pins.keys()), len(urls)))
    return LockCheckResult(
        lockfile=path,
        pinned=tuple(pinned(archive, archive.pin) for archive in everything if archive.pin),
        distros=tuple(coverage),
        features=tuple(lockfile.features),
        error=together("the lockfile does not pass", problems),
    )
