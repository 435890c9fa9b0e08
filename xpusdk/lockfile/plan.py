"""Lockfile + distro + features -> the archives, steps and usage of one SDK. Pure."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Lockfile, Pin, Step, Usage, holds
from xpusdk.lockfile.table import likely_spelling

FIELD_OFF = "False"
LOCAL_SUFFIX = "+local"


class Selection(NamedTuple):
    distro: str
    features: frozenset[str]

    def __str__(self) -> str:
        return f"{self.distro} with {', '.join(sorted(self.features)) or 'no features'}"


class Archive(NamedTuple):
    component: str
    version: str
    distro: str
    url: str
    root: str | None
    expect: tuple[str, ...]
    license_files: tuple[str, ...] | None
    pin: Pin | None
    # A local folder or archive that takes the place of the URL.
    override: Path | None

    @property
    def label(self) -> str:
        return f"{self.component} {self.version} for {self.distro}"

    @property
    def file_name(self) -> str:
        return unquote(urlsplit(self.url).path).rpartition("/")[2]


class Plan(NamedTuple):
    selection: Selection
    arch: str
    # By component.
    archives: Mapping[str, Archive]
    steps: tuple[Step, ...]
    usage: Usage
    library_dirs: tuple[str, ...]
    version_fields: Mapping[str, str]
    # Libraries that the lockfile declares only for other selections.
    unselected_libraries: frozenset[str]


def require_known(kind: str, names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise XpusdkError(
                f"the lockfile has no {kind} `{name}`", hint=likely_spelling(name, known)
            )


def select(
    lockfile: Lockfile, distro: str | None = None, switches: Mapping[str, bool] | None = None
) -> Selection:
    """The distro's default features, with those in `switches` turned on or off."""
    distro = distro or lockfile.default_distro
    switches = switches or {}
    require_known("distro", [distro], lockfile.distros)
    require_known("feature", switches, lockfile.features)
    features = set()
    for name, feature in lockfile.features.items():
        if switches.get(name) and distro not in feature.distros:
            raise XpusdkError(
                f"the feature {name} does not exist for {distro}",
                hint=f"the distros that have it: {', '.join(feature.distros) or 'none'}",
            )
        if switches.get(name, feature.default) and distro in feature.distros:
            features.add(name)
    return Selection(distro, frozenset(features))


def selections(lockfile: Lockfile, distro: str) -> Iterator[Selection]:
    """Every selection of a distro, those nearest to its default first."""
    default = select(lockfile, distro).features
    offered = [name for name, feature in lockfile.features.items() if distro in feature.distros]
    for count in range(len(offered) + 1):
        for flipped in itertools.combinations(offered, count):
            yield Selection(distro, default.symmetric_difference(flipped))


def flags_for(lockfile: Lockfile, selection: Selection) -> list[str]:
    """The flags that turn the lockfile's default into `selection`."""
    default = select(lockfile, selection.distro).features
    return [
        *([f"--distro {selection.distro}"] if selection.distro != lockfile.default_distro else []),
        *(f"--with {name}" for name in sorted(selection.features - default)),
        *(f"--without {name}" for name in sorted(default - selection.features)),
    ]


def make_plan(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path] | None = None
) -> Plan:
    overrides = overrides or {}
    active = selection.features | {selection.distro}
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
        version_fields=_version_fields(lockfile, active, archives, overrides),
        unselected_libraries=frozenset(
            name for _, other in lockfile.uses for name in other.libraries
        ).difference(usage.libraries),
    )


def plans(lockfile: Lockfile, distros: Iterable[str]) -> Iterator[Plan]:
    for distro in distros:
        for selection in selections(lockfile, distro):
            yield make_plan(lockfile, selection)


def archives_by_url(lockfile: Lockfile, distros: Iterable[str]) -> dict[str, Archive]:
    """Every archive that some selection of these distros uses."""
    found: dict[str, Archive] = {}
    for distro in distros:
        for selection in selections(lockfile, distro):
            for archive in _archives(lockfile, selection, {}):
                found.setdefault(archive.url, archive)
    return found


def _archives(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path]
) -> Iterator[Archive]:
    active = selection.features | {selection.distro}
    for name, component in lockfile.components.items():
        variant = next(variant for variant in component.variants if holds(variant.when, active))
        url = variant.urls.get(selection.distro)
        if url and holds(component.when, active):
            yield Archive(
                component=name,
                version=component.version + (LOCAL_SUFFIX if name in overrides else ""),
                distro=selection.distro,
                url=url,
                root=variant.roots.get(selection.distro),
                expect=component.expect,
                license_files=component.license_files,
                pin=None if name in overrides else lockfile.pins.get(url),
                override=overrides.get(name),
            )


def _merged(usages: Iterable[Usage]) -> Usage:
    columns = zip(Usage(), *usages, strict=True)
    return Usage._make(tuple(dict.fromkeys(itertools.chain(*column))) for column in columns)


def _version_fields(
    lockfile: Lockfile, active: frozenset[str], used: Collection[str], overridden: Collection[str]
) -> dict[str, str]:
    # A field speaks for every component that shares its version.
    local = {lockfile.components[name].version_owner for name in overridden}
    values = {}
    for name, field in (lockfile.wheel.version_fields if lockfile.wheel else {}).items():
        component = lockfile.components[field.component]
        value = component.version + (LOCAL_SUFFIX if component.version_owner in local else "")
        values[name] = value if field.component in used and holds(field.when, active) else FIELD_OFF
    return values
