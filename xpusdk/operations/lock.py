"""`xpusdk lock`"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, together
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client, wrong_pin
from xpusdk.fetcher.pinning import (
    Pinned,
    leftover_pins,
    pinned,
    repinned,
    wrong_pins,
)
from xpusdk.lockfile import edit
from xpusdk.lockfile.merging import settled
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import (
    Archive,
    Plan,
    archives_by_url,
    covering_plans,
    make_plan,
    missing_pins,
    pinned_distros,
)
from xpusdk.lockfile.read import parse, read_text
from xpusdk.lockfile.selection import covering_selections, require_known, select
from xpusdk.operations.build_requirements import drift
from xpusdk.operations.misfits import misfit_report
from xpusdk.operations.transaction import Revision, Transaction, transact
from xpusdk.operations.validation import recipe_problems
from xpusdk.project import lockfile_path, open_project, selected_plan
from xpusdk.settings import DEFAULTS, Config, Settings
from xpusdk.text import counted


@dataclass(frozen=True)
class LockResult:
    """What changed in the lockfile."""

    lockfile: Path
    # New or changed.
    pinned: tuple[Pinned, ...]
    dropped: tuple[str, ...]
    error: XpusdkError | None
    # Why the archives fail the proof, if that is all. A wheel's own files may still mend it.
    warning: XpusdkError | None = None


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
    path = lockfile_path(config)
    text = _without_conflict(path, found := read_text(path), config)
    lockfile = parse(text, str(path))
    named = distros or [*filter(None, [config.distro])]
    require_known("distro", named, lockfile.distros)
    require_known("component", refresh or (), lockfile.components)
    # Neither a refresh nor a merge may pin distros that were left unpinned on purpose.
    fills_gaps = refresh is None or bool(named)
    chosen = named or (list(lockfile.distros) if text == found else pinned_distros(lockfile))

    def wanted(new: Lockfile) -> Iterator[Archive]:
        archives = archives_by_url(new, chosen).values()
        return (each for each in archives if _is_wanted(each, refresh, fills_gaps=fills_gaps))

    def trial(revision: Revision) -> list[XpusdkError]:
        plans = covering_plans(revision.lockfile, chosen)
        return recipe_problems(client, plans, [each.url for each in revision.pins])

    def proof(revision: Revision) -> list[XpusdkError]:
        new, urls = revision.lockfile, [each.url for each in revision.pins]
        selected = [select(new, distro) for distro in chosen]
        plans = list(_with_something_new(covering_plans(new, chosen)))
        return recipe_problems(client, plans, urls, loading=selected)

    def trial_and_proof(revision: Revision) -> list[XpusdkError]:
        return [*trial(revision), *proof(revision)]

    transaction = Transaction(
        config=config,
        old_text=text,
        distros=chosen if fills_gaps else (),
        archives=wanted,
        trial=trial,
        failure=None,
        complete=lambda revision: _with_true_pins(client, revision, lockfile, chosen),
        downloads_anew=refresh is not None,
    )
    with (
        open_client(config) as client,
        transact(client, Revision(path, text, lockfile), transaction) as revision,
    ):
        report = None
        if revision.faults or proof(revision):
            heading, again = _heading(revision), "run this command again"
            report = misfit_report(client, revision, chosen, trial_and_proof, heading, again)
        error = together(_heading(revision), revision.faults)
        dropped = lockfile.pins.keys() - archives_by_url(revision.lockfile, lockfile.distros).keys()
        return LockResult(
            lockfile=path,
            pinned=revision.pins,
            dropped=tuple(sorted(dropped)),
            error=error and (report or error),
            warning=None if error else report,
        )


def _with_something_new(plans: Sequence[Plan]) -> Iterator[Plan]:
    """A proof takes seconds, so the other combinations of features are left to `lock --check`."""
    seen: set[object] = set()
    for plan in plans:
        parts = (*(each.url for each in plan.copied.values()), *plan.usage.libraries)
        if not (own := {(plan.selection.distro, part) for part in parts}) <= seen:
            seen |= own
            yield plan


def _heading(revision: Revision) -> str:
    if revision.unfit or revision.misfits:
        return "the recipe does not fit its archives"
    if revision.problems:
        return f"{counted(len(revision.problems), 'archive')} could not be pinned"
    return "the archives are pinned, but their libraries do not load by themselves"


def _without_conflict(path: Path, found: str, config: Config) -> str:
    if (text := settled(found, str(path))) != found:
        edit.replace(
            path, found, text, XpusdkError("the lockfile was edited while this command ran")
        )
        config.report(Note("settled the merge conflict among the pins"))
    return text


def _is_wanted(archive: Archive, refresh: Sequence[str] | None, *, fills_gaps: bool) -> bool:
    if not archive.pin:
        return fills_gaps
    return (
        refresh is not None
        and not archive.is_foreign
        and archive.owner in (refresh or [archive.owner])
    )


def _with_true_pins(
    client: Client, revision: Revision, old: Lockfile, distros: Collection[str]
) -> Revision:
    """Correct the pins that the store shows to be wrong, and list only those that changed."""
    pins, new = list(revision.pins), {each.url for each in revision.pins}
    archives = archives_by_url(revision.lockfile, distros).values()
    for archive, pin in wrong_pins(client, (a for a in archives if a.url not in new)).items():
        client.report(Note(f"{wrong_pin(archive, pin).what}, which is now corrected", "warning"))
        pins.append(pinned(archive, pin, "the store"))
    changed = tuple(_changed(old, pins, client))
    return revision.with_text(repinned(revision.text, changed, {}))._replace(pins=changed)


def _changed(lockfile: Lockfile, pins: Sequence[Pinned], client: Client) -> Iterator[Pinned]:
    for each in pins:
        if (old := lockfile.pins.get(each.url)) and old.sha256 != each.sha256:
            text = f"{each.url} has new bytes: review them with `xpusdk diff HEAD`"
            client.report(Note(text, "warning"))
        if old != each.pin:
            yield each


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
    selected = [selected_plan(lockfile, config, each) for each in distros or (None,)]
    whole = distros or [*filter(None, [config.distro])] or pinned_distros(lockfile)
    problems = list(_gaps(lockfile, [*selected, *_allowed_plans(lockfile, whole, settings)]))
    problems += drift(lockfile, project.path.parent)
    chosen = distros or lockfile.distros
    asked = _pinned_archives(lockfile, chosen)
    with open_client(config) if online or config.store.is_dir() else nullcontext() as client:
        plans = covering_plans(lockfile, chosen)
        problems += recipe_problems(client, plans, loading=[each.selection for each in selected])
        problems += _wrong_or_dead(client, asked, online=online) if client else ()
    everything = _pinned_archives(lockfile, lockfile.distros)
    return LockCheckResult(
        lockfile=project.path,
        pinned=tuple(pinned(each, each.require_pin()) for each in everything),
        distros=tuple(_coverage(lockfile, distro) for distro in lockfile.distros),
        features=tuple(lockfile.features),
        error=together("the lockfile does not pass", problems),
    )


def _pinned_archives(lockfile: Lockfile, distros: Collection[str]) -> list[Archive]:
    return [each for each in archives_by_url(lockfile, distros).values() if each.pin]


def _allowed_plans(
    lockfile: Lockfile, distros: Sequence[str], settings: Settings
) -> Iterator[Plan]:
    """The plans for all features, but for those that are turned off by name."""
    off = {name for name, is_on in settings.features.items() if not is_on}
    for distro in distros:
        for selection in covering_selections(lockfile, distro):
            yield make_plan(lockfile, selection._replace(features=selection.features - off))


def _gaps(lockfile: Lockfile, plans: Sequence[Plan]) -> Iterator[XpusdkError]:
    for url in leftover_pins(lockfile):
        yield XpusdkError("a pin is left over", where=url, hint="run `xpusdk lock` to drop it")
    needed: dict[object, Archive] = {}
    for plan in plans:
        tools = (each for each in plan.tools.values() if each.source.serves(plan.arch))
        for archive in (*plan.copied.values(), *tools):
            needed.setdefault(archive.url or archive, archive)
    yield from missing_pins(needed.values())


def _wrong_or_dead(
    client: Client, archives: Sequence[Archive], *, online: bool
) -> Iterator[XpusdkError]:
    yield from (wrong_pin(archive, pin) for archive, pin in wrong_pins(client, archives).items())
    for _, answer in client.each(client.confirm_size, archives if online else ()):
        if isinstance(answer, XpusdkError):
            yield answer
        else:
            client.report(Note(f"{answer} answers", "detail"))


def _coverage(lockfile: Lockfile, distro: str) -> Coverage:
    archives = archives_by_url(lockfile, [distro]).values()
    return Coverage(distro, pinned=sum(bool(each.pin) for each in archives), archives=len(archives))
