"""The lockfile that an operation works on, and the plan that the settings select from it."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.lockfile.model import Lockfile, WheelLayout
from xpusdk.lockfile.plan import Plan, make_plan, select
from xpusdk.lockfile.read import find_lockfile, parse, read_text
from xpusdk.operations.settings import Settings, listed, switches, variable


class Project(NamedTuple):
    path: Path
    text: str
    lockfile: Lockfile


def lockfile_path(settings: Settings, *also_near: Path) -> Path:
    return Path(settings.lockfile or find_lockfile(Path.cwd(), *also_near)).absolute()


def open_project(settings: Settings, *also_near: Path) -> Project:
    path = lockfile_path(settings, *also_near)
    text = read_text(path)
    return Project(path, text, parse(text, str(path)))


def chosen_distro(settings: Settings) -> str | None:
    return settings.distro or variable("XPUSDK_DISTRO") or None


def selected_plan(lockfile: Lockfile, settings: Settings) -> Plan:
    asked = switches(listed(variable("XPUSDK_WITH")), listed(variable("XPUSDK_WITHOUT")))
    asked.update(settings.features)
    selection = select(lockfile, chosen_distro(settings), asked)
    for name, feature in lockfile.features.items():
        if feature.default and name not in asked and name not in selection.features:
            settings.report(Note(f"{name} is off, because {selection.distro} does not have it"))
    overrides = {name: Path(path).expanduser() for name, path in settings.overrides.items()}
    plan = make_plan(lockfile, selection, overrides)
    for name, path in overrides.items():
        if not path.exists():
            raise XpusdkError(f"the override of {name} does not exist", where=path)
        text = f"{name} is OVERRIDDEN by {path}: this is not the pinned SDK, so do not release it"
        settings.report(Note(text, "warning"))
    return plan


def wheel_layout(lockfile: Lockfile) -> WheelLayout:
    if lockfile.wheel is None:
        raise XpusdkError(
            "the lockfile does not say where a wheel's libraries go",
            hint='add a [wheel] table with library-dir = "PACKAGE/libs"',
        )
    return lockfile.wheel
