"""Solve a new conda component again, with the packages that a build against it needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from xpusdk.draft.companions import unmet_needs
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.sources.suppliers import companions
from xpusdk.lockfile.model import Change
from xpusdk.lockfile.plan import parts_of
from xpusdk.operations.addition import Addition
from xpusdk.operations.transaction import Revision, Transaction, solved_and_pinned
from xpusdk.sdk import manylinux
from xpusdk.sdk.build_needs import BuildNeed, by_package
from xpusdk.sdk.conda import merged_prefix
from xpusdk.sdk.tree import Tree, matches


def with_companions(
    client: Client, addition: Addition, revision: Revision, transaction: Transaction
) -> tuple[Addition, Revision]:
    """Return the addition with its `also`, and the lockfile that pins those packages too."""
    archive = addition.plan_in(revision.lockfile).copied.get(addition.name)
    if archive is None or "also" not in archive.source.keys:
        return addition, revision
    search = _Search(client, addition, revision, transaction)
    # A companion's files may ask for further ones.
    while found := search.next_companions():
        if not search.take(found) and len(found) > 1:
            for name, need in found.items():
                search.take({name: need})
    also, revision = search.taken, search.revision
    guesses = [f"{name} comes with it, because a build needs {n}" for name, n in also.items()]
    pins = tuple(each for each in revision.pins if each.url in revision.lockfile.pins)
    addition = addition._replace(keys={"also": _as_specs(also) or None}).with_more("", guesses)
    return addition, revision._replace(pins=pins)


class _Search:
    """The companions so far, and the lockfile that has them."""

    def __init__(
        self, client: Client, addition: Addition, revision: Revision, transaction: Transaction
    ) -> None:
        self._client = client
        self._addition = addition
        self._component = revision.lockfile.components[addition.name]
        self._host_libraries = addition.plan_in(revision.lockfile).usage.host_libraries
        # A companion must fit the versions that are chosen.
        names = list(revision.lockfile.components)
        self._transaction = transaction._replace(open_versions=(), fixed=names)
        self._asked: set[BuildNeed] = set()
        self.taken: dict[str, BuildNeed] = {}
        self.revision = revision

    def next_companions(self) -> dict[str, BuildNeed]:
        """Return packages for the needs that were not looked up yet."""
        parts = self._parts_in(self.revision)
        unmet = unmet_needs(parts, self._addition.project, self._is_the_hosts)
        needs = [each for each in unmet if each not in self._asked]
        self._asked.update(needs)
        request = self._component.requests[self._addition.arch]
        return companions(self._client, request, needs, by_package(parts))

    def take(self, more: Mapping[str, BuildNeed]) -> bool:
        """Add the packages, if they can be solved in versions that meet their needs."""
        table = self._component.role.table(self._addition.name)
        change = Change(table, "also", _as_specs([*self.taken, *more]))
        with suppress(XpusdkError):
            edited = self.revision.with_changes([change])
            larger = solved_and_pinned(self._client, edited, self._transaction)
            prefix = merged_prefix(self._parts_in(larger))
            if all(need.path_in(prefix) for need in more.values()):
                self.taken.update(more)
                self.revision = larger
                return True
        return False

    def _parts_in(self, revision: Revision) -> dict[str, Tree]:
        name, plan = self._addition.name, self._addition.plan_in(revision.lockfile)
        return self._client.contents_of(parts_of(name, plan.archives), name)

    def _is_the_hosts(self, name: str) -> bool:
        return manylinux.is_system(name, self._addition.arch) or matches(name, self._host_libraries)


def _as_specs(names: Iterable[str]) -> list[str]:
    return [re.sub(r"(?<=_)linux-\w+$", "{subdir}", name) for name in names]
