"""`xpusdk lock`"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note
from xpusdk.fetcher.client import open_client, wrong_pin
from xpusdk.fetcher.pinning import (
    Pinned,
    leftover_pins,
    pin_archives,
    pinned,
    recipe_problems,
    repinned,
    wrong_pins,
)
from xpusdk.lockfile import edit
from xpusdk.lockfile.plan import archives_by_url, covering_plans
from xpusdk.lockfile.selection import require_known
from xpusdk.project import open_project, selected_plan
from xpusdk.settings import DEFAULTS, Config, Settings


@dataclass(frozen=True)
class LockResult:
    """What changed in the lockfile."""

    lockfile: Path
    # New or changed.
    pinned: tuple[Pinned, ...]
    dropped: tuple[str, ...]
    error: XpusdkError | None


@dataclass(frozen=True)
class Coverage:
    """How many of a distro's archives are pinned."""

    distro: str
    pinned: int
    archives: int


@dataclass(frozen=True)
class LockCheckResult:
    """What the lockfile pins."""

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
    config = Config(settings)
    project = open_project(config)
    lockfile = project.lockfile
    named = distros or [*filter(None, [config.distro])]
    require_known("distro", named, lockfile.distros)
    require_known("component", refresh or (), lockfile.components)
    refreshed = () if refresh is None else refresh or lockfile.components
    # A refresh alone must not pin distros that were left unpinned on purpose.
    fills_gaps = refresh is None or bool(named)
    archives = archives_by_url(lockfile, named or lockfile.distros).values()
    wanted = [
        each for each in archives if (each.component in refreshed if each.pin else fills_gaps)
    ]
    with open_client(config) as client:
        pins, problems = pin_archives(client, lockfile, wanted)
        for each in pins:
            if each.url in lockfile.pins and lockfile.pins[each.url].sha256 != each.sha256:
                text = f"{each.url} has new bytes: review them with `xpusdk diff HEAD`"
                config.report(Note(text, "warning"))
        for archive, pin in wrong_pins(
            client, (each for each in archives if each not in wanted)
        ).items():
            config.report(
                Note(f"{wrong_pin(archive, pin).what}, which is now corrected", "warning")
            )
            pins.append(pinned(archive, pin, "the store"))
        changed = tuple(each for each in pins if lockfile.pins.get(each.url) != each.pin)
        # Downloads take long, and the file may have been edited meanwhile.
        edit.update(project.path, lambda text: repinned(text or "", changed, {}))
        new = lockfile._replace(pins={**lockfile.pins, **{each.url: each.pin for each in changed}})
        unfit = recipe_problems(
            client, covering_plans(new, named or new.distros), [each.url for each in changed]
        )
    what = (
        "the recipe does not fit its archives"
        if unfit
        else f"{len(problems)} archives could not be pinned"
    )
    return LockResult(
        lockfile=project.path,
        pinned=changed,
        dropped=tuple(leftover_pins(lockfile)),
        error=together(what, problems + unfit),
    )


@explained_os_errors()
def check_lock(
    settings: Settings = DEFAULTS, *, distros: Sequence[str] = (), online: bool = False
) -> LockCheckResult:
    """Look for missing and leftover pins, faults that the store shows, and perhaps dead links."""
    config = Config(settings)
    if online and config.offline:
        raise UsageError("--online cannot be used while offline")
    project = open_project(config)
    lockfile = project.lockfile
    problems = [
        XpusdkError("a pin is left over", where=url, hint="run `xpusdk lock` to drop it")
        for url in leftover_pins(lockfile)
    ]
    for distro in distros or [config.distro or lockfile.default_distro]:
        problems += selected_plan(lockfile, config, distro).missing_pins()
    by_distro = {distro: archives_by_url(lockfile, [distro]) for distro in lockfile.distros}
    asked = [each for each in archives_by_url(lockfile, distros or by_distro).values() if each.pin]
    with open_client(config) if online or config.store.is_dir() else nullcontext() as client:
        problems += recipe_problems(client, covering_plans(lockfile, distros or by_distro))
        if client:
            problems += [
                wrong_pin(archive, pin) for archive, pin in wrong_pins(client, asked).items()
            ]
        for _, answer in client.each(client.confirm_size, asked) if client and online else ():
            if isinstance(answer, XpusdkError):
                problems.append(answer)
            else:
                config.report(Note(f"{answer} answers", "detail"))
    everything = {url: each for found in by_distro.values() for url, each in found.items()}
    return LockCheckResult(
        lockfile=project.path,
        pinned=tuple(pinned(each, each.pin) for each in everything.values() if each.pin),
        distros=tuple(
            Coverage(
                distro=distro, pinned=len(found.keys() & lockfile.pins.keys()), archives=len(found)
            )
            for distro, found in by_distro.items()
        ),
        features=tuple(lockfile.features),
        error=together("the lockfile does not pass", problems),
    )
