"""`xpusdk bump`"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, raise_together, together
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client
from xpusdk.fetcher.pinning import Pinned, leftover_pins
from xpusdk.lockfile.bumps import changes_for, held_variant
from xpusdk.lockfile.model import Change, Lockfile
from xpusdk.lockfile.plan import Archive, archives_by_url, covering_plans, make_plan, pinned_distros
from xpusdk.lockfile.selection import Selection, is_ruled_out, select
from xpusdk.operations.misfits import misfit_report
from xpusdk.operations.outdated import ComponentReleases, releases_of
from xpusdk.operations.transaction import Revision, Transaction, transact
from xpusdk.operations.validation import recipe_problems
from xpusdk.project import Project, open_project
from xpusdk.review.compare import compare
from xpusdk.review.findings import Review
from xpusdk.review.loading import identity
from xpusdk.review.pairing import archive_pairs
from xpusdk.settings import DEFAULTS, Config, Settings

_FAILED = "the bump failed, and the lockfile is untouched"


@dataclass(frozen=True)
class BumpResult:
    """The new pins, and what they change. `error` names the sources that could not be asked."""

    lockfile: Path
    written: bool
    pinned: tuple[Pinned, ...]
    review: Review
    error: XpusdkError | None = None


@explained_os_errors()
def bump(
    versions: Mapping[str, str],
    settings: Settings = DEFAULTS,
    *,
    dry_run: bool = False,
    urls: Mapping[str, str] | None = None,
    sha256: Mapping[str, str] | None = None,
    latest: Sequence[str] | None = None,
) -> BumpResult:
    """Give components new versions or URLs, and return the review. It does all, or nothing.

    With `settings.distro`, only that distro moves. `sha256` has the vendor's published hashes, and
    `latest` the components that take their newest version: all of them if it is empty. Those
    whose source cannot be asked stay as they are, and are named in `error`.
    """
    if not versions and not urls and latest is None:
        raise UsageError("name a COMPONENT=VERSION, a --url, or --latest")
    config = Config(settings)
    project = open_project(config)
    with open_client(config) as client:
        unasked: list[XpusdkError] = []
        # A version that a person has named must not move again by itself.
        settled = [
            Change(each.role.table(name), "movable", None)
            for name, each in project.lockfile.components.items()
            if each.is_movable and name in versions
        ]
        if latest is not None:
            versions, unasked = _with_newest(client, project.lockfile, versions, latest, settings)
        if not versions and not urls:
            raise_together(_FAILED, unasked)
        edited = _edited(client, project, versions, urls or {}, settings).with_changes(settled)
        transaction = _transaction(client, project, versions, settings)._replace(
            sha256=sha256 or {}, dry_run=dry_run
        )
        with transact(client, edited, transaction) as revision:
            new = revision.lockfile
            review = compare(project.lockfile, new, new.distros, client, is_proven=True)
    written = not dry_run and revision.text != project.text
    error = together("some sources could not be asked", unasked)
    return BumpResult(project.path, written, revision.pins, review, error)


def _with_newest(
    client: Client,
    lockfile: Lockfile,
    versions: Mapping[str, str],
    names: Sequence[str],
    settings: Settings,
) -> tuple[dict[str, str], list[XpusdkError]]:
    """The given versions and the newest of the others, and why some could not be looked for."""
    releases = releases_of(client, lockfile, names, settings)
    found = [each for each in releases if each.component not in versions]
    for each in found:
        if each.status == "untracked" and names:
            hint = 'give it `releases`, such as releases = { dates = "%Y%m%d" }'
            raise XpusdkError(
                f"the lockfile does not say where {each.component} is released", hint=hint
            )
        if each.status == "current":
            client.report(Note(f"{each.component} has no newer version for every pinned distro"))
        if each.status == "not-nightly":
            client.report(Note(_why_it_stays(each)))
    newest = {each.component: each.latest for each in found if each.latest}
    return {**newest, **versions}, [each.error for each in found if each.error]


def _why_it_stays(each: ComponentReleases) -> str:
    text = f"{each.component} stays at {each.version}, which is no nightly and may be ahead of them"
    if each.newest_nightly:
        text += f"; to take the newest, bump {each.component}={each.newest_nightly}"
    return text


def _edited(
    client: Client,
    project: Project,
    versions: Mapping[str, str],
    urls: Mapping[str, str],
    settings: Settings,
) -> Revision:
    old = project.lockfile
    selection = select(old, settings.distro, settings.features)
    changes = changes_for(old, versions, urls, selection, only_its_distro=bool(settings.distro))
    revision = Revision(project.path, project.text, old).with_changes(list(changes))
    revision = revision.with_changes(list(_held_variants(client, old, revision.lockfile, settings)))
    for name, version in versions.items():
        if not old.components[name].requests:
            _require_new_url(old, revision.lockfile, name, version)
            if not settings.distro:
                _say_what_stays(client, revision.lockfile, name, version)
    return revision


def _transaction(
    client: Client, project: Project, names: Collection[str], settings: Settings
) -> Transaction:
    old = project.lockfile
    selection = select(old, settings.distro, settings.features)
    # After a hand edit of a URL, its pin is left over, and the archive has none.
    hand_edited = pinned_distros(old) if leftover_pins(old) else ()
    arches = {arch for name, arch in old.solved if name in names}

    def wanted(new: Lockfile) -> Iterator[Archive]:
        successors = sorted(_successors(old, new, hand_edited).items())
        return (after for _, after in successors if after.url and not after.pin)

    def trial(revision: Revision) -> list[XpusdkError]:
        if revision.text != project.text:
            _require_no_pin_lost(revision.lockfile, hand_edited)
        return _new_problems(client, old, revision, selection)

    def explain(revision: Revision) -> XpusdkError | None:
        def proof(mended: Revision) -> list[XpusdkError]:
            return _new_problems(client, old, mended, selection)

        then = "bump again. `xpusdk diff HEAD` then has the whole review"
        return misfit_report(client, revision, pinned_distros(old), proof, _FAILED, then)

    return Transaction(
        config=Config(settings),
        old_text=project.text,
        distros=[name for name, distro in old.distros.items() if distro.arch in arches],
        archives=wanted,
        trial=trial,
        failure=_FAILED,
        explain=explain,
        fixed=names,
        selection=selection,
        successors=lambda new: {
            url: after.url for url, after in _successors(old, new, hand_edited).items()
        },
    )


def _new_problems(
    client: Client, old: Lockfile, revision: Revision, selection: Selection
) -> list[XpusdkError]:
    """What `fetch` or `wheel` would refuse, unless they did so before as well."""
    urls, new = {each.url for each in revision.pins}, revision.lockfile
    plans = covering_plans(new, new.distros)
    affected = [plan for plan in plans if urls & {each.url for each in plan.archives.values()}]
    if not (problems := recipe_problems(client, affected, urls, loading=[selection])):
        return []
    before = [make_plan(old, each.selection) for each in affected]
    old_urls = [each.url for plan in before for each in plan.archives.values()]
    known = set(map(identity, recipe_problems(client, before, old_urls, loading=[selection])))
    return [each for each in problems if not each.subject or identity(each) not in known]


def _held_variants(
    client: Client, old: Lockfile, new: Lockfile, settings: Settings
) -> Iterator[Change]:
    """A variant that the flags rule out stays where it is, if the new version lacks it."""
    for name, component in old.components.items():
        pairs = zip(component.variants, new.components[name].variants, strict=True)
        for index, (was, now) in enumerate(pairs):
            if was.versions == now.versions or not is_ruled_out(was.when, settings.features):
                continue
            pinned = (distro for distro, each in was.locations.items() if each.url in old.pins)
            archives = (Archive(name, now.versions[d], d, now.locations[d].url) for d in pinned)
            if not all(map(client.exists, archives)):
                yield held_variant(old, name, index)


def _require_new_url(old: Lockfile, new: Lockfile, name: str, version: str) -> None:
    def facts(lockfile: Lockfile) -> tuple[list[object], list[str]]:
        sharing = (c for n, c in lockfile.components.items() if name in (n, c.version_owner))
        variants = [variant for component in sharing for variant in component.variants]
        urls = [each.url for variant in variants for each in variant.locations.values()]
        return [variant.versions for variant in variants], urls

    (old_versions, old_urls), (new_versions, new_urls) = facts(old), facts(new)
    if old_versions != new_versions and old_urls == new_urls:
        raise XpusdkError(
            f"{name} {version} would have the same URL, and so the old files under a new name",
            hint=f"put {{version}} into its `url`, or give the new one with --url {name}=URL",
        )


def _say_what_stays(client: Client, new: Lockfile, name: str, version: str) -> None:
    variants = new.components[name].variants
    if kept := {each for variant in variants for each in variant.versions.values()} - {version}:
        text = f"{name} stays at {', '.join(sorted(kept))} for other distros or features"
        client.report(Note(f"{text}, which --distro and --with select"))


def _successors(old: Lockfile, new: Lockfile, hand_edited: Collection[str]) -> dict[str, Archive]:
    """By old URL."""
    return {
        before.url: after
        for distro in reversed([*old.distros])
        for before, after in archive_pairs(old, new, distro)
        if before.url != after.url and (before.pin or distro in hand_edited)
    }


def _require_no_pin_lost(new: Lockfile, hand_edited: Collection[str]) -> None:
    for archive in archives_by_url(new, hand_edited).values():
        if not archive.pin:
            raise XpusdkError(
                f"{_FAILED}: it has a leftover pin, and {archive.label} has none",
                hint="run `xpusdk lock` first",
            )
