"""`xpusdk fetch`, and the environment of `xpusdk run`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import explained_os_errors
from xpusdk.events import Note
from xpusdk.fetcher.install import stamp
from xpusdk.fetcher.install.environment import build_environment
from xpusdk.lockfile.plan import Plan
from xpusdk.project import Project, open_project, selected_plan
from xpusdk.settings import DEFAULTS, AnyPath, Settings
from xpusdk.text import abridged

DEFAULT_FOLDER = "xpu"
_NAMED_IN_A_NOTE = 3


@dataclass(frozen=True)
class FetchResult:
    tree: Path
    distro: str
    features: tuple[str, ...]
    # Each component's version.
    versions: Mapping[str, str]
    written: int
    removed: int


@explained_os_errors()
def fetch(settings: Settings = DEFAULTS, *, out: AnyPath | None = None) -> FetchResult:
    """Make `out` the SDK tree of the selection, touching only what differs."""
    project = open_project(settings)
    return _fetch(project, selected_plan(project.lockfile, settings), settings, out)


@explained_os_errors()
def environment(settings: Settings = DEFAULTS, *, out: AnyPath | None = None) -> dict[str, str]:
    """Fetch, and return this process's environment with the SDK tree on its search paths."""
    project = open_project(settings)
    return environment_for(project, selected_plan(project.lockfile, settings), settings, out)


def environment_for(
    project: Project, plan: Plan, settings: Settings, out: AnyPath | None
) -> dict[str, str]:
    tree = _fetch(project, plan, settings, out).tree
    return {**os.environ, **build_environment(tree, plan, project.lockfile.features, os.environ)}


def _fetch(project: Project, plan: Plan, settings: Settings, out: AnyPath | None) -> FetchResult:
    tree = Path(out or project.path.parent / DEFAULT_FOLDER).absolute()
    if current := stamp.current_stamp(tree, plan):
        written, removed, warnings = 0, 0, current.warnings
    else:
        written, removed, warnings = _update(tree, plan, settings)
    for warning in warnings:
        settings.report(Note(warning, "warning"))
    versions = {name: archive.version for name, archive in plan.archives.items()}
    features = tuple(sorted(plan.selection.features))
    return FetchResult(tree, plan.selection.distro, features, versions, written, removed)


def _update(tree: Path, plan: Plan, settings: Settings) -> tuple[int, int, list[str]]:
    # A fetch with nothing to do must not pay for these imports.
    from xpusdk.fetcher.install.tree import update_tree
    from xpusdk.operations.supply import open_client, resolve

    stamp.require_ownable(tree)
    with open_client(settings) as client:
        sdk = resolve(client, plan)
        foreign = {
            f"{library.path} from {library.entry.component} is for {arch}, "
            f"and {plan.selection.distro} is {plan.arch}"
            for library in sdk.libraries.values()
            if (arch := library.binary.target.arch) != plan.arch
        }
        with explained_os_errors(tree):
            changes = update_tree(tree, sdk, warnings := sorted(foreign))
    for note in sdk.notes:
        settings.report(Note(note))
    if changes.tampered:
        names = abridged(changes.tampered, _NAMED_IN_A_NOTE)
        settings.report(Note(f"undid changes in the SDK tree: {names}"))
    return len(changes.written), len(changes.removed), warnings
