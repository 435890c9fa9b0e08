"""Lockfile + selection -> the archives, steps and usage of one SDK. Pure."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from glob import escape
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from xpusdk import formats
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import (
    DEFAULT_GLIBC,
    TOOLCHAIN,
    Component,
    Lockfile,
    Pin,
    Role,
    Source,
    Step,
    Usage,
    Variant,
    WheelLayout,
    holds,
)
from xpusdk.lockfile.names import BY_HASH, file_name_of, package_name
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.roles import Provided, Vendored
from xpusdk.lockfile.selection import Selection, covering_selections, require_known, select
from xpusdk.lockfile.sources.url import Url
from xpusdk.text import raw
from xpusdk.urls import without_login

FIELD_OFF = "False"
LOCAL_SUFFIX = "+local"


class Archive(NamedTuple):
    """One download for one selection. An archive within a component is named `component/part`."""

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
    inner: tuple[str, ...] = ()
    source: Source = Url()
    role: Role = Vendored()

    @property
    def owner(self) -> str:
        """The lockfile's component that it is, or is a part of."""
        return self.component.partition("/")[0]

    @property
    def label(self) -> str:
        """What messages call it."""
        name = f"{self.component} {self.version}".strip()
        return f"{name} for {self.distro}" if self.distro else name

    @property
    def file_name(self) -> str:
        """The last part of its URL."""
        return file_name_of(self.url)

    @property
    def public_url(self) -> str:
        """Its URL as a wheel may show it: with no token, no query and no path of this machine."""
        if self.url.startswith("file:") or urlsplit(self.url).query:
            return (
                f"{BY_HASH}{self.pin.sha256 if self.pin else 'none'}/{quote(raw(self.file_name))}"
            )
        return without_login(self.url)

    def require_pin(self) -> Pin:
        """Return its pin, or fail with the way to get one."""
        if self.pin is None:
            raise XpusdkError(
                f"{self.label} has no pin",
                where=self.url or None,
                hint=f"run `xpusdk lock --distro {self.distro}` and commit the lockfile",
            )
        return self.pin


class Plan(NamedTuple):
    """All that a lockfile says about one selection."""

    selection: Selection
    arch: str
    # By name: those that steps copy, or that a wheel may hold files of.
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
    # Whether the libraries themselves follow `served-by`, as they must for a build folder.
    is_served: bool = False
    glibc: tuple[int, ...] | None = None
    # The plan as the lockfile states it, if the recipes of providers have added to it.
    stated: Plan | None = None
    # By name: the archives of the programs that a build runs.
    tools: Mapping[str, Archive] = {}
    # Libraries that a build links only with a feature that is off, and that has a version field.
    linked_with_features: frozenset[str] = frozenset()

    @property
    def toolchain(self) -> list[Archive]:
        """The compiler's packages, if one is pinned."""
        return parts_of(TOOLCHAIN, self.tools)

    @property
    def components(self) -> dict[str, Archive]:
        """The archives that the lockfile names, without their parts."""
        return {name: each for name, each in self.copied.items() if name == each.owner}

    @property
    def copied(self) -> dict[str, Archive]:
        """The archives that the SDK tree is made of."""
        return {name: each for name, each in self.archives.items() if each.role.is_copied}

    @property
    def has_packages(self) -> bool:
        """Whether the tree holds a conda prefix, with libraries that the host's tools use too."""
        return any(each.source.is_prefix for each in self.copied.values())

    @property
    def baseline(self) -> tuple[int, ...] | None:
        """The glibc of the oldest host whose own libraries the SDK must get by with."""
        return self.glibc or (DEFAULT_GLIBC if self.has_packages or self.toolchain else None)

    @property
    def requirements(self) -> list[str]:
        """What a wheel must require, to get its providers."""
        return list(filter(None, (each.role.requirement for each in self.archives.values())))

    @property
    def layout(self) -> WheelLayout:
        """The [wheel] table, which must exist."""
        return self.require_layout()

    def require_layout(self) -> WheelLayout:
        """Return the [wheel] table, or fail if the lockfile has none."""
        if self.wheel is None:
            raise XpusdkError(
                "the lockfile does not say where a wheel's libraries go",
                hint='add a [wheel] table with library-dir = "PACKAGE/libs"',
            )
        return self.wheel


def parts_of(component: str, archives: Mapping[str, Archive]) -> list[Archive]:
    """Return a component's own archive, and then the packages that came with it."""
    return [each for name, each in archives.items() if f"{name}/".startswith(f"{component}/")]


def make_plan(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path] | None = None
) -> Plan:
    """Return the plan of one selection, with the SDKs of its providers."""
    overrides, active = overrides or {}, selection.active
    used = {archive.component: archive for archive in _archives(lockfile, selection, overrides)}
    archives = {n: each for n, each in used.items() if each.role.is_copied or each.role.is_shipped}
    _require_used(overrides, archives, lockfile, selection)
    usage = _merged(usage for when, usage in lockfile.uses if holds(when, active))
    steps = (step for step in lockfile.steps if holds(step.when, active))
    declared = frozenset(
        name for _, other in lockfile.uses for name in (*other.libraries, *other.plugins)
    )
    plan = Plan(
        selection=selection,
        arch=lockfile.distros[selection.distro].arch,
        archives=archives,
        tools={name: each for name, each in used.items() if not each.role.is_copied},
        steps=tuple(step for step in steps if step.component is None or step.component in archives),
        usage=usage,
        library_dirs=lockfile.library_dirs,
        wheel=lockfile.wheel,
        version_fields=_version_fields(lockfile, selection, archives, overrides),
        unselected_libraries=declared.difference(
            usage.libraries, usage.plugins, dict(usage.served_by)
        ),
        glibc=lockfile.distros[selection.distro].glibc,
        linked_with_features=_linked_with_features(lockfile, active) - {*usage.link},
    )
    return functools.reduce(_with_sdk_of, archives.values(), plan)


def _linked_with_features(lockfile: Lockfile, active: frozenset[str]) -> frozenset[str]:
    fields = lockfile.wheel.version_fields.values() if lockfile.wheel else ()
    features = {term for field in fields for term in field.when if term in lockfile.features}
    return frozenset(
        name
        for feature in features - active
        for when, usage in lockfile.uses
        if holds(when, active | {feature})
        for name in usage.link
    )


@functools.lru_cache(maxsize=16)
def plan_of_recipe(text: str, where: str) -> Plan:
    """Return the one plan of the recipe that a wheel carries. It is a stranger's lockfile."""
    lockfile = parse(text, where)
    plan = make_plan(lockfile, select(lockfile))
    for archive in plan.archives.values():
        if not archive.pin:
            what = f"the wheel was made with an override of {archive.component}, which has no pin"
            raise XpusdkError(what, where=where)
    foreign = {name: each._replace(is_foreign=True) for name, each in plan.archives.items()}
    return plan._replace(archives=foreign)


def _require_used(
    overrides: Collection[str], used: Collection[str], lockfile: Lockfile, selection: Selection
) -> None:
    require_known("component", overrides, lockfile.copied)
    if unused := [name for name in overrides if name not in used]:
        when = ", ".join(lockfile.components[unused[0]].when)
        raise XpusdkError(
            f"{unused[0]} is overridden, but {selection} does not use it",
            hint=f"it is used when [{when}]; see --with and --without" if when else None,
        )


def _sdk_of(provider: Archive) -> Plan | None:
    """The SDK that a provider was assembled with, with its archives named `provider/component`."""
    if not (provider.role.requirement and provider.pin and provider.pin.recipe):
        return None
    plan = plan_of_recipe(provider.pin.recipe, f"the recipe of {provider.label}")

    def inner(name: str | None) -> str | None:
        return name and f"{provider.component}/{name}"

    archives = (
        each._replace(
            component=f"{provider.component}/{name}",
            distro=provider.distro,
            role=Provided(inner(each.role.provider) or provider.component),
        )
        for name, each in plan.copied.items()
    )
    return plan._replace(
        archives={each.component: each for each in archives},
        steps=tuple(step._replace(component=inner(step.component)) for step in plan.steps),
    )


def _with_sdk_of(plan: Plan, provider: Archive) -> Plan:
    """A build gets the provider's SDK as it was. What goes into wheels is left to the provider."""
    if (sdk := _sdk_of(provider)) is None:
        return plan
    served = dict(sdk.usage.served_by)
    usage = Usage(
        defines=sdk.usage.defines,
        include_dirs=sdk.usage.include_dirs,
        link=tuple(name for name in sdk.usage.link if name not in served),
        host_libraries=sdk.usage.host_libraries,
        host_symbols=sdk.usage.host_symbols,
    )
    return plan._replace(
        archives={**plan.archives, **sdk.archives},
        steps=(*plan.steps, *sdk.steps),
        usage=_merged([plan.usage, usage]),
        library_dirs=tuple(dict.fromkeys([*plan.library_dirs, *sdk.library_dirs])),
        stated=plan.stated or plan,
    )


def plan_without_sdk(arch: str) -> Plan:
    """Return a plan that has no archives."""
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


def missing_pins(archives: Iterable[Archive]) -> list[XpusdkError]:
    """Return a problem for each archive that has neither a pin nor an override."""
    problems = []
    for archive in archives:
        try:
            if not archive.override:
                archive.require_pin()
        except XpusdkError as problem:
            problems.append(problem)
    return problems


def covering_plans(lockfile: Lockfile, distros: Iterable[str]) -> list[Plan]:
    """One plan for each distinct SDK among the covering selections."""
    distinct: dict[object, Plan] = {}
    for distro in distros:
        for selection in covering_selections(lockfile, distro):
            plan = make_plan(lockfile, selection)
            distinct.setdefault((*plan.archives.values(), plan.steps, plan.usage), plan)
    return list(distinct.values())


def archives_by_url(lockfile: Lockfile, distros: Iterable[str]) -> dict[str, Archive]:
    """Return every archive that some selection of these distros uses, as far as it is solved."""
    found: dict[str, Archive] = {}
    for distro in distros:
        selections = covering_selections(lockfile, distro)
        own = dict.fromkeys(a for each in selections for a in _archives(lockfile, each, {}))
        inner = (a for sdk in map(_sdk_of, own) if sdk for a in sdk.archives.values())
        for archive in (*own, *inner):
            found.setdefault(archive.url, archive)
    found.pop("", None)
    return found


def pinned_distros(lockfile: Lockfile) -> list[str]:
    """Return the distros that were pinned, even if some pins are missing now, or the default."""
    urls = {distro: set(archives_by_url(lockfile, [distro])) for distro in lockfile.distros}
    whole = [distro for distro in urls if urls[distro] and urls[distro] <= lockfile.pins.keys()]
    # A pin says nothing about a distro if another one explains it.
    shared = set.intersection(*urls.values()) if len(urls) > 1 else set()
    telling = lockfile.pins.keys() - shared.union(*(urls[distro] for distro in whole))
    found = [distro for distro in urls if distro in whole or urls[distro] & telling]
    return found or [lockfile.default_distro]


def version_of(lockfile: Lockfile, component: str, selection: Selection) -> str | None:
    """Whether or not the selection uses the component."""
    variant = lockfile.components[component].variant_for(selection.active)
    return variant.versions.get(selection.distro)


def _archives(
    lockfile: Lockfile, selection: Selection, overrides: Mapping[str, Path]
) -> Iterator[Archive]:
    distro, active = selection.distro, selection.active
    for name, component in lockfile.components.items():
        variant = component.variant_for(active)
        if not holds(component.when, active) or distro not in variant.locations:
            continue
        main, *parts = _archives_of(lockfile, name, component, variant, distro)
        if name in overrides:
            yield main._replace(
                version=main.version + LOCAL_SUFFIX, pin=None, override=overrides[name]
            )
        else:
            yield main
        yield from parts


def _archives_of(
    lockfile: Lockfile, name: str, component: Component, variant: Variant, distro: str
) -> list[Archive]:
    """The component's own archive, and then the packages that it needs."""
    location, version = variant.locations[distro], variant.versions[distro]
    main = Archive(
        component=name,
        version=version,
        distro=distro,
        url=location.url,
        root=location.root,
        format=component.format or location.format,
        expect=variant.expect,
        license_files=component.license_files,
        pin=lockfile.pins.get(location.url),
        inner=tuple(glob.replace("{version}", escape(version)) for glob in component.inner),
        source=component.source,
        role=component.role.of_archive(name, version),
    )
    return [main, *(_package(lockfile, main, url) for url in location.dependencies)]


def _package(lockfile: Lockfile, main: Archive, url: str) -> Archive:
    name, version = package_name(url)
    return main._replace(
        component=f"{main.component}/{name}",
        version=version,
        url=url,
        format=formats.key_for(file_name_of(url)),
        license_files=None,
        pin=lockfile.pins.get(url),
        role=main.role.of_archive(name, version),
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
