"""A plan's pinned Pythons, and the providers' wheels for each. Pure."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.names import canonical, package_name
from xpusdk.lockfile.plan import Archive, Plan

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


def pinned_pythons(plan: Plan) -> list[str]:
    """Return the ABI of each pinned Python, the oldest first."""
    abis = {each.role.python for each in plan.tools.values() if each.role.python}
    return sorted(abis, key=lambda abi: (_numbers(abi), abi))


def suits(file_name: str, abi: str) -> bool:
    """Return whether a wheel is for this Python, whatever its platform."""
    from packaging.tags import compatible_tags, cpython_tags
    from packaging.utils import parse_wheel_filename

    version, name = _numbers(abi), "cp" + abi.replace(".", "")
    tags = (
        *cpython_tags(version, [name], ["any"]),
        *compatible_tags(version, name.removesuffix("t"), ["any"]),
    )
    with suppress(ValueError):
        offered = {(tag.interpreter, tag.abi) for tag in parse_wheel_filename(file_name)[3]}
        return any((tag.interpreter, tag.abi) in offered for tag in tags)
    return False


def allowed_pythons(requires_python: str | None) -> SpecifierSet:
    """Return what Requires-Python allows. pip too passes over one that is not valid."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    with suppress(InvalidSpecifier):
        return SpecifierSet(requires_python or "")
    return SpecifierSet()


def marker_values(version: str, arch: str) -> dict[str, str]:
    """Return what environment markers say of a Python on Linux, whichever machine asks."""
    full = ".".join([*version.removesuffix("t").split("."), "0"][:3])
    return {
        "implementation_name": "cpython",
        "implementation_version": full,
        "os_name": "posix",
        "platform_machine": arch,
        "platform_python_implementation": "CPython",
        # Older releases of packaging fail on a comparison with a text that is no version.
        "platform_release": "5.10",
        "platform_system": "Linux",
        "platform_version": "",
        "python_full_version": full,
        "python_version": full.rpartition(".")[0],
        "sys_platform": "linux",
        "extra": "",
    }


def for_python(plan: Plan, abi: str) -> Plan:
    """Return the plan in which each provider is its wheel for this Python, if that is pinned."""
    wheels = {_release(each): each for each in plan.tools.values() if each.role.python == abi}
    if not wheels:
        return plan
    archives = dict(plan.archives)
    for name, provider in plan.archives.items():
        if not provider.role.requirement or not provider.pin:
            continue
        own = wheels.get(_release(provider))
        if own and own.url != provider.url:
            archives[name] = provider._replace(url=own.url, pin=own.require_pin())
        elif not suits(provider.file_name, abi):
            hint = "run `xpusdk lock` and commit the lockfile"
            raise XpusdkError(f"{provider.label} is not pinned for Python {abi}", hint=hint)
    if archives == plan.archives:
        return plan
    return plan._replace(archives=archives, stated=plan.stated or plan)


def for_wheel(plan: Plan, file_name: str) -> Plan:
    """Return the plan for the oldest pinned Python that can install a wheel."""
    abi = next((each for each in pinned_pythons(plan) if suits(file_name, each)), None)
    return for_python(plan, abi) if abi else plan


def python_for(file_name: str) -> str:
    """Return a Python that can install a wheel: the one that its tag names, or else this one."""
    named = re.search(r"-cp3(\d+)-[^-]+-[^-]+$", file_name)
    return f"3.{named[1] if named else sys.version_info.minor}"


def _release(archive: Archive) -> tuple[str, str]:
    project, version = package_name(archive.url)
    return canonical(project), version


def _numbers(abi: str) -> tuple[int, ...]:
    return tuple(map(int, abi.removesuffix("t").split(".")))
