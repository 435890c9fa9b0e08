"""What a wheel requires, and which of the wheels at hand meet that."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from xpusdk.assembler.read.metadata import requirements_in
from xpusdk.assembler.read.reader import open_wheel
from xpusdk.assembler.read.wheel import parse_name
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.pythons import allowed_pythons
from xpusdk.tester.environment import VirtualEnvironment


def requirements_of(wheel: Path) -> list[Requirement]:
    """Return a wheel's requirements, for all Pythons and extras."""
    with open_wheel(wheel) as reader:
        lines = requirements_in(reader.info("METADATA") or b"")
    try:
        return [Requirement(line) for line in lines]
    except InvalidRequirement as error:
        what = "a requirement of the wheel is not valid"
        raise XpusdkError(what, where=wheel, found=str(error).splitlines()) from None


def requires_python_of(wheel: Path) -> SpecifierSet:
    """Return the Pythons that a wheel allows."""
    with open_wheel(wheel) as reader:
        metadata, _ = parse_email(reader.info("METADATA") or b"")
    return allowed_pythons(metadata.get("requires_python"))


def satisfies(wheel: Path, requirement: Requirement) -> bool:
    """Return whether the wheel has the name and a version that the requirement asks for."""
    name = parse_name(wheel)
    is_named = canonicalize_name(name.project) == canonicalize_name(requirement.name)
    return is_named and requirement.specifier.contains(name.version, prereleases=True)


def fits(wheel: Path, environment: VirtualEnvironment) -> bool:
    """Return whether the environment's Python accepts one of the wheel's tags."""
    pythons, tags = (
        environment.python_tags(),
        (tag.rpartition("-") for tag in parse_name(wheel).tags),
    )
    return any(python in pythons and environment.has_platform(place) for python, _, place in tags)


def resolve(
    wheel: Path, requires: Sequence[str], at_hand: Sequence[Path], environment: VirtualEnvironment
) -> tuple[list[Path], list[Requirement]]:
    """Return the wheels at hand that are needed, and the requirements that none of them meets."""

    def applying(requirements: Sequence[Requirement], extra: str = "") -> Iterator[Requirement]:
        return (each for each in requirements if _applies(each, environment, extra))

    usable = [wheel, *(each for each in at_hand if fits(each, environment))]
    chosen, missing = [(wheel, "")], []
    pending = list(applying([*requirements_of(wheel), *map(Requirement, requires)]))
    for requirement in pending:
        found = next((each for each in usable if satisfies(each, requirement)), None)
        if found is None:
            missing.append(requirement)
            continue
        for extra in ("", *sorted(requirement.extras)):
            if (found, extra) not in chosen:
                chosen.append((found, extra))
                pending += applying(requirements_of(found), extra)
    return list(dict.fromkeys(path for path, _ in chosen)), missing


def _applies(requirement: Requirement, environment: VirtualEnvironment, extra: str) -> bool:
    marker = requirement.marker
    try:
        return not marker or marker.evaluate({**environment.markers, "extra": extra})
    except (ValueError, KeyError):
        what = "the marker of a requirement cannot be evaluated"
        raise XpusdkError(what, found=str(requirement)) from None
