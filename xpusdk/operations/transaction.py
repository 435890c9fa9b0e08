"""The one way in which a lockfile changes: edit, solve, pin, try, and commit."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from xpusdk.errors import UsageError, XpusdkError, together
from xpusdk.events import Note
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.pinning import Pinned, pin_archives, published_hash, repinned
from xpusdk.fetcher.solving import open_requests, solve, with_solutions
from xpusdk.fetcher.sources.finder import Packages
from xpusdk.fetcher.store.receipts import Receipts
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import Change, Lockfile, Request, Solution
from xpusdk.lockfile.names import package_name
from xpusdk.lockfile.plan import Archive, archives_by_url
from xpusdk.lockfile.read import BOM, parse
from xpusdk.lockfile.sections import sections_of
from xpusdk.lockfile.selection import Selection, require_known, select
from xpusdk.operations.build_requirements import asked_changes, stated_changes
from xpusdk.project import Project
from xpusdk.settings import Config


class Revision(NamedTuple):
    """The lockfile after some steps of a transaction."""

    path: Path
    text: str
    lockfile: Lockfile
    # What is new in it.
    solutions: Mapping[tuple[str, str], Solution] = {}
    pins: tuple[Pinned, ...] = ()
    # The versions that solving has decided, by component.
    moved: Mapping[str, str] = {}
    # The edits of [python] that follow from the project.
    stated: tuple[Change, ...] = ()
    # By URL: the SHA-256 that a vendor or an index states.
    published: Mapping[str, str] = {}
    # What could not be solved or pinned, and what the trial has found.
    problems: tuple[XpusdkError, ...] = ()
    misfits: tuple[XpusdkError, ...] = ()
    # The archives that have arrived and do not fit their steps, each with why. They get no pin.
    unfit: Mapping[Pinned, XpusdkError] = {}

    @property
    def faults(self) -> tuple[XpusdkError, ...]:
        """All that has gone wrong."""
        return (*self.problems, *self.unfit.values(), *self.misfits)

    def with_text(self, text: str) -> Revision:
        """Return the next revision."""
        return self._replace(text=text, lockfile=parse(text, f"{self.path}, with this change"))

    def with_changes(self, changes: Sequence[Change]) -> Revision:
        """Return the next revision, with these keys changed."""
        return self.with_text(edit.with_changes(self.text, changes)) if changes else self

    def with_versions(self, versions: Mapping[str, str]) -> Revision:
        """Return the next revision, with versions that solving has decided."""
        components = self.lockfile.components
        changes = [
            components[name].source.with_version(components[name].role.table(name), version)
            for name, version in versions.items()
        ]
        return self.with_changes(changes)._replace(moved={**self.moved, **versions})


class Transaction(NamedTuple):
    """What one command asks for, beside its edit."""

    config: Config
    # The file as it is on disk, or None if it is new.
    old_text: str | None
    # Those whose requests are solved. The first one decides a version that is left open.
    distros: Sequence[str]
    # The archives to pin, beside those of new solutions.
    archives: Callable[[Lockfile], Iterable[Archive]]
    trial: Callable[[Revision], Sequence[XpusdkError]]
    # The heading of an error. With none, what has succeeded is kept, and nothing is raised.
    failure: str | None
    # The components that get the version which is solved as their `version`.
    open_versions: Collection[str] = ()
    # Those that keep theirs, even if they are movable.
    fixed: Collection[str] = ()
    # Published hashes by component, and the selection whose archives they are of.
    sha256: Mapping[str, str] = {}
    selection: Selection | None = None
    # By the URL of a pin that goes: the one that takes over its comments.
    successors: Callable[[Lockfile], Mapping[str, str]] = lambda lockfile: {}
    # What can be written only once the archives are at hand.
    complete: Callable[[Revision], Revision] = lambda revision: revision
    # A fuller error for a revision that has faults, if there is one.
    explain: Callable[[Revision], XpusdkError | None] = lambda revision: None
    # Whether to download even what a command that failed has left in the store.
    downloads_anew: bool = False
    dry_run: bool = False


@contextmanager
def transact(client: Client, edited: Revision, transaction: Transaction) -> Iterator[Revision]:
    """Yield the lockfile as it will be, and write it unless the block raises."""
    revision = transaction.complete(solved_and_pinned(client, edited, transaction))
    revision = _with_build_requirements(client, revision, transaction)
    if transaction.failure is None:
        # Downloads take long, and the file may have been edited meanwhile.
        edit.update(edited.path, lambda now: _rebased(revision, now or ""))
    revision = revision._replace(misfits=tuple(transaction.trial(revision)))
    yield _required(revision, transaction)
    if transaction.failure and not transaction.dry_run:
        conflict = XpusdkError(
            "the lockfile was edited while this command ran", hint="run it again"
        )
        edit.replace(edited.path, transaction.old_text, revision.text, conflict)
    if not transaction.dry_run:
        _receipts(client, revision).drop(revision.lockfile.pins)
    if revision.text != transaction.old_text and not transaction.dry_run:
        _outdate_cached_builds(edited.path.parent)


def solved_and_pinned(client: Client, edited: Revision, transaction: Transaction) -> Revision:
    """Return the revision with the solutions and the pins that its edit calls for."""
    revision = _required(_solved(client, edited, transaction), transaction)
    return _required(_pinned(client, revision, transaction), transaction)


def _with_build_requirements(
    client: Client, revision: Revision, transaction: Transaction
) -> Revision:
    """Pin what the project requires of each Python, and then what its backend asks for there."""
    if revision.lockfile.build is None or revision.faults:
        return revision
    lockfile = revision.lockfile
    arches = {arch for name, arch in lockfile.solved if lockfile.is_python(name)}
    again = transaction._replace(
        distros=[name for name, each in lockfile.distros.items() if each.arch in arches],
        archives=lambda lockfile: (),
        open_versions=(),
        fixed=list(lockfile.components),
        sha256={},
    )

    def settled(old: Revision, changes: Sequence[Change]) -> Revision:
        new = old.with_changes(changes)._replace(stated=(*old.stated, *changes))
        return solved_and_pinned(client, new, again) if changes else old

    new = settled(revision, list(stated_changes(lockfile, revision.path.parent)))
    is_asked = new.lockfile.build and new.lockfile.build.backend_requires is not None
    has_moved = any(new.lockfile.is_python(name) for name, _ in new.solutions)
    if not new.faults and (has_moved or not is_asked):
        project = Project(new.path, new.text, new.lockfile)
        new = settled(new, list(asked_changes(project, client, transaction.config)))
    if new.faults:
        return revision._replace(problems=new.faults)
    return new._replace(pins=tuple(each for each in new.pins if each.url in new.lockfile.pins))


def _outdate_cached_builds(folder: Path) -> None:
    """uv reuses its last build of a project until the time of pyproject.toml changes."""
    with suppress(OSError):
        if b"xpusdk.backend" in (file := folder / "pyproject.toml").read_bytes():
            os.utime(file)


def _required(revision: Revision, transaction: Transaction) -> Revision:
    if transaction.failure and (error := together(transaction.failure, revision.faults)):
        raise transaction.explain(revision) or error
    return revision


def _solved(client: Client, revision: Revision, transaction: Transaction) -> Revision:
    """One group of requests that fails does not stop the others."""
    components = revision.lockfile.components
    # A version is decided once, and then holds for the other architectures too.
    undecided = {n for n, each in components.items() if each.is_movable} - {*transaction.fixed}
    undecided.update(transaction.open_versions)
    tried: set[tuple[Request, ...]] = set()
    while requests := _next_group(revision, transaction, tried):
        tried.add(requests)
        try:
            found = solve(client, revision.lockfile, requests, undecided)
        except XpusdkError as problem:
            revision = revision._replace(problems=(*revision.problems, problem))
            continue
        moves = dict(_moves(client, requests, found, undecided))
        undecided -= moves.keys()
        revision = _with_packages(revision.with_versions(moves), requests[0].host.arch, found)
    return revision


def _next_group(
    revision: Revision, transaction: Transaction, tried: Collection[tuple[Request, ...]]
) -> tuple[Request, ...] | None:
    lockfile = revision.lockfile
    # A version that has moved is solved anew wherever it had a solution.
    arches = {arch for name, arch in lockfile.solved if name in revision.moved}
    others = [name for name, each in lockfile.distros.items() if each.arch in arches]
    groups = open_requests(
        lockfile, [*transaction.distros, *others], with_rivals=transaction.failure is None
    )
    return next((each for each in groups if each not in tried), None)


def _moves(
    client: Client,
    requests: Sequence[Request],
    found: Mapping[str, Packages],
    names: Collection[str],
) -> Iterator[tuple[str, str]]:
    """Each of these components whose version is not the one that its table states."""
    for request in requests:
        name, version = (
            request.component,
            package_name(next(iter(found[request.component]))).version,
        )
        if name in names and version != request.version:
            if request.version:
                text = f"{name} moves from {request.version} to {version}"
                client.report(Note(f"{text}, because another component needs that"))
            yield name, version


def _with_packages(revision: Revision, arch: str, found: Mapping[str, Packages]) -> Revision:
    components = revision.lockfile.components
    solutions = {
        (name, arch): Solution(components[name].requests[arch].text, tuple(packages))
        for name, packages in found.items()
    }
    hashes = {url: digest for each in found.values() for url, digest in each.items() if digest}
    return revision.with_text(with_solutions(revision.text, solutions))._replace(
        solutions={**revision.solutions, **solutions}, published={**revision.published, **hashes}
    )


def _pinned(client: Client, revision: Revision, transaction: Transaction) -> Revision:
    lockfile = revision.lockfile
    solved = {url for solution in revision.solutions.values() for url in solution.urls}
    archives = archives_by_url(lockfile, lockfile.distros).items()
    wanted = {url: archive for url, archive in archives if url in solved and not archive.pin}
    wanted |= {archive.url: archive for archive in transaction.archives(lockfile)}
    published = {**revision.published, **dict(_given_hashes(lockfile, transaction, wanted))}
    receipts = _receipts(client, revision)
    if transaction.downloads_anew:
        receipts.drop(wanted)
    pins, unfit, problems = pin_archives(client, lockfile, wanted.values(), published, receipts)
    revision = revision._replace(
        pins=(*revision.pins, *pins),
        unfit={**revision.unfit, **unfit},
        problems=(*revision.problems, *problems),
    )
    if not pins and revision.text == transaction.old_text:
        return revision
    successors = transaction.successors(lockfile)
    return revision.with_text(_with_new_tables(revision.text, revision, successors))


def _receipts(client: Client, revision: Revision) -> Receipts:
    sections = sections_of(revision.text.removeprefix(BOM))
    recipe = "".join(each.body for each in sections if not edit.is_generated(each))
    return Receipts(client.store, client.network, recipe.rstrip())


def _given_hashes(
    lockfile: Lockfile, transaction: Transaction, wanted: Collection[str]
) -> Iterator[tuple[str, str]]:
    """A published hash is of one file: the archive that the selection has."""
    require_known("component", transaction.sha256, lockfile.components)
    for name, text in transaction.sha256.items():
        selection = transaction.selection or select(lockfile)
        variant = lockfile.components[name].variant_for(selection.active)
        location, digest = variant.locations.get(selection.distro), published_hash(text)
        if location and location.url in wanted:
            yield location.url, digest
        elif not (pin := location and lockfile.pins.get(location.url)) or pin.sha256 != digest:
            raise UsageError(f"--sha256 names {name}, which gets no new pin for {selection}")


def _rebased(revision: Revision, text: str) -> str:
    """Another text of the lockfile, with what is new in the revision."""
    if revision.stated and revision.with_text(text).lockfile.build:
        text = edit.with_changes(text, revision.stated)
    if revision.moved:
        now = revision.with_text(text)
        moved = {n: each for n, each in revision.moved.items() if n in now.lockfile.components}
        text = now.with_versions(moved).text
    return _with_new_tables(text, revision, {})


def _with_new_tables(text: str, revision: Revision, successors: Mapping[str, str]) -> str:
    return repinned(with_solutions(text, revision.solutions), revision.pins, successors)
