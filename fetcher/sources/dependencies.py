"""Choose wheels for requirements, with all that they need. The only module that knows resolvelib.

The Python and the architecture need not be this machine's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import resolvelib
from packaging.metadata import RawMetadata, parse_email
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.pinning import first_look
from xpusdk.fetcher.sources.finder import Packages
from xpusdk.fetcher.sources.index import ListedWheel, allows_yanked, linked_wheel, warn_if_yanked
from xpusdk.lockfile.model import Host
from xpusdk.lockfile.names import abi_of, canonical, file_name_of
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.pythons import allowed_pythons, marker_values, suits
from xpusdk.sdk.providers import dist_info_of
from xpusdk.text import abridged, dotted

_MAX_ROUNDS = 2000
_SHOWN = 6


class Problem(NamedTuple):
    """What is to be resolved."""

    requirements: Sequence[str]
    # Such as "3.14.1t".
    python: str
    host: Host
    # All the wheels of a project, given its normal name.
    offers: Callable[[str], Sequence[ListedWheel]]


class _Candidate(NamedTuple):
    """A project's wheel, with the extras that are asked of it."""

    name: str
    extras: frozenset[str]
    wheel: ListedWheel


def resolve(client: Client, problem: Problem) -> Packages:
    """Return the newest wheels that fit together. That of the first requirement comes first."""
    provider: Any = _Provider(client, problem)
    requirements = provider.in_force(problem.requirements, [""])
    try:
        resolver = resolvelib.Resolver(provider, resolvelib.BaseReporter())
        chosen = resolver.resolve(requirements, max_rounds=_MAX_ROUNDS).mapping.values()
    except resolvelib.ResolutionImpossible as error:
        raise provider.failure(error.causes) from None
    except resolvelib.ResolutionTooDeep:
        what = f"the requirements for Python {abi_of(problem.python)} take too long to resolve"
        raise XpusdkError(what, hint="give them narrower versions") from None
    first = [canonical(each.name) for each in requirements[:1]]
    ordered = sorted(chosen, key=lambda each: (each.name not in first, each.name))
    for wheel in dict.fromkeys(each.wheel for each in ordered):
        warn_if_yanked(client, wheel)
    return {each.wheel.url: each.wheel.sha256 for each in ordered}


class _Provider:
    """resolvelib's protocol. A project with extras is a further node, which needs the plain one."""

    def __init__(self, client: Client, problem: Problem) -> None:
        self._client = client
        self._problem = problem
        self._markers = marker_values(problem.python, problem.host.arch)
        # A project that is required by URL comes from there, whichever extras are asked of it.
        self._by_url: dict[str, Requirement] = {}

    def in_force(self, texts: Iterable[str], extras: Sequence[str]) -> list[Requirement]:
        """Return the requirements whose markers hold."""
        found = [each for each in map(Requirement, texts) if self._holds(each, extras)]
        self._by_url.update((canonical(each.name), each) for each in found if each.url)
        return found

    def _holds(self, requirement: Requirement, extras: Sequence[str]) -> bool:
        if not (marker := requirement.marker):
            return True
        try:
            return any(marker.evaluate({**self._markers, "extra": extra}) for extra in extras)
        except (ValueError, KeyError):
            what = "the marker of a requirement cannot be evaluated"
            raise XpusdkError(what, found=str(requirement)) from None

    def identify(self, requirement_or_candidate: Requirement | _Candidate) -> tuple[str, ...]:
        item = requirement_or_candidate
        return canonical(item.name), *sorted(map(canonical, item.extras))

    def narrow_requirement_selection(self, identifiers: Iterable[Any], **_: Any) -> Iterable[Any]:
        return identifiers

    def get_preference(
        self, identifier: tuple[str, ...], backtrack_causes: Sequence[Any], **_: Any
    ) -> tuple[bool, tuple[str, ...]]:
        causes = {self.identify(each.requirement) for each in backtrack_causes}
        return identifier not in causes, identifier

    def find_matches(
        self,
        identifier: tuple[str, ...],
        requirements: Mapping[tuple[str, ...], Iterator[Requirement]],
        incompatibilities: Mapping[tuple[str, ...], Iterator[_Candidate]],
    ) -> Callable[[], Iterator[_Candidate]]:
        name, *extras = identifier
        wanted = list(requirements[identifier])
        specifier = SpecifierSet(",".join(str(each.specifier) for each in wanted))
        is_exact = allows_yanked(specifier)
        best = {
            wheel.version: wheel
            for wheel in sorted(self._usable(name, wanted), key=self._rank)
            if is_exact or not wheel.is_yanked
        }
        refused = {each.wheel.version for each in incompatibilities[identifier]}
        versions = sorted(set(specifier.filter(best)) - refused, reverse=True)
        # ==1.0 also matches 1.0+local, which must not win if it is yanked.
        versions.sort(key=lambda each: best[each].is_yanked)
        candidates = [_Candidate(name, frozenset(extras), best[each]) for each in versions]
        # Not every index states Requires-Python, and only a download can tell then.
        return lambda: filter(self._runs, candidates)

    def is_satisfied_by(self, requirement: Requirement, candidate: _Candidate) -> bool:
        if requirement.url and requirement.url.partition("#")[0] != candidate.wheel.url:
            return False
        return requirement.specifier.contains(candidate.wheel.version, prereleases=True)

    def get_dependencies(self, candidate: _Candidate) -> list[Requirement]:
        texts = self._metadata(candidate).get("requires_dist", [])
        if candidate.extras:
            texts = [*texts, f"{candidate.name} =={candidate.wheel.version}"]
        try:
            return self.in_force(texts, ["", *candidate.extras])
        except InvalidRequirement as error:
            what = "a wheel has a requirement that is not valid"
            raise XpusdkError(what, where=candidate.wheel.url, found=str(error)) from None

    def failure(self, causes: Sequence[Any]) -> XpusdkError:
        """Return the error for requirements that no wheel meets."""
        host, name = self._problem.host, canonical(causes[0].requirement.name)
        asked = dict.fromkeys(
            f"{each.requirement}, for {each.parent.name} {each.parent.wheel.version}"
            if each.parent
            else str(each.requirement)
            for each in causes
        )
        versions = sorted({each.version for each in self._usable(name, [])}, reverse=True)
        return XpusdkError(
            f"{name} has no wheel that fits, for Python {abi_of(self._problem.python)} on "
            f"{host.arch} with glibc {dotted(host.glibc)}",
            expected="; ".join(asked),
            found=f"wheels of {abridged(versions, _SHOWN)}" if versions else "no wheel for it",
            hint="only wheels can be pinned. Change the requirement, the Python, or the `glibc`",
        )

    def _usable(self, name: str, wanted: Sequence[Requirement]) -> list[ListedWheel]:
        direct = next((each for each in wanted if each.url), self._by_url.get(name))
        return [
            each
            for each in ([_direct(direct)] if direct else self._problem.offers(name))
            if each.floor(self._problem.host) is not None
            and each.pythons.contains(self._markers["python_full_version"], prereleases=True)
            and suits(file_name_of(each.url), abi_of(self._problem.python))
        ]

    def _rank(self, wheel: ListedWheel) -> tuple[object, ...]:
        return not wheel.is_yanked, wheel.floor(self._problem.host), wheel.build, wheel.url

    def _runs(self, candidate: _Candidate) -> bool:
        pythons = allowed_pythons(self._metadata(candidate).get("requires_python"))
        return pythons.contains(self._markers["python_full_version"], prereleases=True)

    def _metadata(self, candidate: _Candidate) -> RawMetadata:
        wheel = candidate.wheel

        def read() -> RawMetadata:
            archive = Archive(candidate.name, str(wheel.version), "", wheel.url)
            tree = first_look(self._client, archive, wheel.sha256).tree
            if (entry := tree.file_at(f"{dist_info_of(tree)}/METADATA")) is None:
                raise XpusdkError("a wheel has no METADATA", where=wheel.url)
            return parse_email(Path(entry.source).read_bytes())[0]

        return self._client.once(("METADATA", wheel.url), read)


def _direct(requirement: Requirement) -> ListedWheel:
    try:
        return linked_wheel(requirement.url or "")
    except ValueError:
        what = f"{requirement.name} is required by a URL that is not that of a wheel"
        raise XpusdkError(what, hint="only wheels can be pinned") from None
