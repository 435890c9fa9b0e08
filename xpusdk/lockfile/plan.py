"""Lockfile + selection -> the archives, steps and usage of one SDK. Pure."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Lockfile, Pin, Step, Usage, WheelLayout, holds
from xpusdk.lockfile.selection import Selection, covering_selections, require_known

FIELD_OFF = "False"
LOCAL_SUFFIX = "+local"


class Archive(NamedTuple):
    """A component's download for one selection."""

    component: str
    version: str
    distro: str
    url: str
    root: str | None = None
    format: str | None = None
    expect: tuple[str, ...] = ()
    license_files: tuple[str, ...] | None = None
    pin: Pin | None = None
    # A local folder or archive that takes the place of the URL.
    override: Path | None = None
    # From someone else's recipe, whose author must not learn what its URL holds on this machine.
    is_foreign: bool = False

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.component, self.version, "for", self.distro]))

    @property
    def file_name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]

    def require_pin(self) -> Pin:
        if self.pin is None:
            raise XpusdkError(
                f"{self.label} has no pin",
                where=self.url,
                hint=f"run `xpusdk lock --distro {self.distro}` and commit the lockfile",
            )
        return self.pin


class Plan(NamedTuple):
    """All that a lockfile says about one selection."""

    selection: Selection
    arch: str
    # By component.
    archives: Mapping[str, Archive]
    steps: tuple[Step, ...]
    usage: Usage
    library_dirs: tuple[str, ...]
    wheel: WheelLayout | None
    version_fields: Mapping[str, str]
    # Libraries that the lockfile declares only for other selections. They may be globs.
    unselected_libraries: frozenset[str]
    # Whether the tree's libraries must find each other with no variable set.
    self_contained: bool = False

    @property
    def layout(self) -> WheelLayout:
        return self.require_layout()

    def require_layout(self) -> WheelLayout:
        if self.wheel is None:
            raise XpusdkError(
                "the lockfile does not say where a wheel's libraries go",
                hint='add a [wheel] table with library-dir = "PACKAGE/libs"',
            )
        return self.wheel

    def missing_pins(self) -> list[XpusdkError]:
        problems = []
        for archive in self.archives.values():
            try:
                if not archive.override:
                    archive.require_pin()
            except XpusdkError as problem:
                problems.append(problem)
        return problems


def make_plan(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path] | None = None
) -> Plan:
    overrides, active = overrides or {}, selection.active
    archives = {archive.component: archive for archive in _archives(lockfile, selection, overrides)}
    require_known("component", overrides, lockfile.components)
    if unused := [name for name in overrides if name not in archives]:
        when = ", ".join(lockfile.components[unused[0]].when)
        raise XpusdkError(
            f"{unused[0]} is overridden, but {selection} does not use it",
            hint=f"it is used when [{when}]; see --with and --without" if when else None,
        )
    usage = _merged(usage for when, usage in lockfile.uses if holds(when, active))
    return Plan(
        selection=selection,
        arch=lockfile.distros[selection.distro],
        archives=archives,
        steps=tuple(
            step
            for step in lockfile.steps
            if holds(step.when, active) and (step.component is None or step.component in archives)
        ),
        usage=usage,
        library_dirs=lockfile.library_dirs,
        wheel=lockfile.wheel,
        version_fields=_version_fields(lockfile, selection, archives, overrides),
        unselected_libraries=frozenset(
            name for _, other in lockfile.uses for name in other.libraries
        ).difference(usage.libraries, dict(usage.served_by)),
    )


def plan_without_sdk(arch: str) -> Plan:
    return Plan(
        selection=Selection(arch, frozenset()),
        arch=arch,
        archives={},
        steps=(),
        usage=Usage(),
        library_dirs=(),
        wheel=None,
        version_fields={},
        unselected_libraries=frozenset(),
    )


def covering_plans(lockfile: Lockfile, distros: Iterable[str]) -> list[Plan]:
    """One plan for each distinct SDK among the covering selections."""
    distinct: dict[object, Plan] = {}
    for distro in distros:
        for selection in covering_selections(lockfile, distro):
            plan = make_plan(lockfile, selection)
            distinct.setdefault((*plan.archives.values(), plan.steps, plan.usage), plan)
    return list(distinct.values())


def archives_by_url(lockfile: Lockfile, distros: Iterable[str]) -> dict[str, Archive]:
    """Every archive that some selection of these distros uses."""
    found: dict[str, Archive] = {}
    for distro in distros:
        for selection in covering_selections(lockfile, distro):
            for archive in _archives(lockfile, selection, {}):
                found.setdefault(archive.url, archive)
    return found


def version_of(lockfile: Lockfile, component: str, selection: Selection) -> str | None:
    """Whether or not the selection uses the component."""
    variant = lockfile.components[component].variant_for(selection.active)
    return variant.versions.get(selection.distro)


def _archives(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path]
) -> Iterator[Archive]:
    distro, active = selection.distro, selection.active
    for name, component in lockfile.components.items():
        if not holds(component.when, active):
            continue
        variant = component.variant_for(active)
        if location := variant.locations.get(distro):
            yield Archive(
                component=name,
                version=variant.versions[distro] + (LOCAL_SUFFIX if name in overrides else ""),
                distro=distro,
                url=location.url,
                root=location.root,
                format=component.format,
                expect=variant.expect,
                license_files=component.license_files,
                pin=None if name in overrides else lockfile.pins.get(location.url),
                override=overrides.get(name),
            )


def _merged(usages: Iterable[Usage]) -> Usage:
    columns = zip(Usage(), *usages, strict=True)
    return Usage._make(tuple(dict.fromkeys(itertools.chain(*column))) for column in columns)


def _version_fields(
    lockfile: Lockfile, selection: Selection, used: Collection[str], overridden: Collection[str]
) -> dict[str, str]:
    # A field speaks for every component that shares its version.
    local = {lockfile.components[name].version_owner for name in overridden}
    values = {}
    for name, field in (lockfile.wheel.version_fields if lockfile.wheel else {}).items():
        values[name] = FIELD_OFF
        if field.component in used and holds(field.when, selection.active):
            is_local = lockfile.components[field.component].version_owner in local
            version = version_of(lockfile, field.component, selection)
            values[name] = f"{version}{LOCAL_SUFFIX if is_local else ''}"
    return values
