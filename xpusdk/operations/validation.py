"""Try a recipe on its archives: what `add`, `lock` and `bump` share."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from xpusdk import __version__
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.files import read_sealed, share, write_sealed
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.lockfile.selection import Selection
from xpusdk.sdk.resolved import Memo, ResolvedSdk, contradictions, resolve_sdk
from xpusdk.sdk.tree import Tree


def recipe_problems(
    client: Client | None,
    plans: Sequence[Plan],
    new_urls: Collection[str] = (),
    *,
    loading: Collection[Selection] = (),
    memo: Memo | None = None,
) -> list[XpusdkError]:
    """Return what `fetch` or `wheel` would refuse, as far as the store has the archives.

    For each of `new_urls`, the rest of the first plan that uses it is downloaded. If `loading`
    names the selections in use, the libraries must also pass the proof.
    """
    problems = [problem for plan in plans for problem in contradictions(plan.usage)]
    if client:
        problems += _tried(client, list(_distinct(plans)), new_urls, loading, memo or Memo())
    firsts: dict[object, XpusdkError] = {}
    for problem in problems:
        firsts.setdefault((problem.what, problem.expected), problem)
    return list(firsts.values())


def _tried(
    client: Client,
    plans: list[Plan],
    new_urls: Collection[str],
    loading: Collection[Selection],
    memo: Memo,
) -> list[XpusdkError]:
    """A proof takes seconds, so the store remembers the plans that passed it."""
    folder, policies = client.store.cache, metadata.version("auditwheel")

    def verdict(plan: Plan) -> Path:
        """It is named after all that decides the proof. A plan holds its pins."""
        facts = [__version__, policies, plan.selection in loading, plan]
        digest = hashlib.sha256(json.dumps(facts, default=_as_json).encode())
        return folder / f"{digest.hexdigest()}.json"

    if loading:
        plans = [plan for plan in plans if not read_sealed(verdict(plan))]
    trees, proven = _trees(client, plans, new_urls), set[object]()
    plans = [
        plan for plan in plans if all(tree_key(each) in trees for each in plan.copied.values())
    ]
    problems: list[XpusdkError] = []
    for plan in plans:
        contents = {name: trees[tree_key(archive)] for name, archive in plan.copied.items()}
        found: Sequence[XpusdkError] = ()
        try:
            sdk = resolve_sdk(plan, contents, client.editor, memo)
            sdk.require_usable()
            if loading:
                found = _loading_problems(client, sdk, proven, plan.selection in loading)
        except XpusdkError as error:
            found = error.problems or [error]
        for problem in found:
            problem.where = problem.where or f"the SDK for {plan.selection}"
        problems += found
    # Plans share their proofs, so one of them has passed only if all have.
    if loading and not problems:
        with suppress(OSError):
            for file in map(verdict, plans):
                write_sealed(file, "passed")
                share(file, folder)
    return problems


def _loading_problems(
    client: Client, sdk: ResolvedSdk, proven: set[object], is_selected: bool
) -> list[XpusdkError]:
    from xpusdk.assembler.proof.sdk_alone import loading_problems

    libraries = tuple(each.fingerprint for each in sdk.resolver.vendored())
    if (key := (libraries, sdk.usage._replace(defines=(), include_dirs=()))) in proven:
        return []
    proven.add(key)
    return loading_problems(sdk, client.store.new_folder(), is_selected=is_selected)


def _as_json(value: object) -> object:
    """A set's order changes from run to run."""
    if isinstance(value, Set):
        return sorted(value)
    return dict(value) if isinstance(value, Mapping) else repr(value)


def _distinct(plans: Sequence[Plan]) -> Iterable[Plan]:
    distinct: dict[object, Plan] = {}
    for plan in plans:
        # A define cannot be wrong.
        key = (*plan.archives.values(), *plan.steps, plan.usage._replace(defines=()))
        distinct.setdefault(key, plan)
    return distinct.values()


def tree_key(archive: Archive) -> object:
    """Return what two archives with the same files have in common."""
    return archive.url, archive.format, archive.inner


def trees_at_hand(
    client: Client, plans: Sequence[Plan], new_urls: Collection[str]
) -> dict[object, Tree]:
    """Return the files of the archives that the plans are tried on, and of all stored ones."""
    return _trees(client, plans, new_urls, of_any_plan=True)


def _trees(
    client: Client, plans: Sequence[Plan], new_urls: Collection[str], *, of_any_plan: bool = False
) -> dict[object, Tree]:
    archives = {tree_key(each): each for plan in plans for each in plan.copied.values() if each.pin}
    at_hand = {key for key, archive in archives.items() if client.is_stored(archive)}
    new = {key for key, archive in archives.items() if archive.url in new_urls}
    wanted = _worth_unpacking(plans, archives.keys(), at_hand, new)
    if of_any_plan:
        wanted |= at_hand
    answers = client.each(
        client.contents, (each for key, each in archives.items() if key in wanted)
    )
    return {tree_key(archive): tree for archive, tree in answers if isinstance(tree, Tree)}


def _worth_unpacking(
    plans: Sequence[Plan], pinned: Set[object], at_hand: Set[object], new: Set[object]
) -> set[object]:
    wanted: set[object] = set()
    for plan in plans:
        keys = set(map(tree_key, plan.copied.values()))
        if keys <= pinned and (keys <= at_hand or (keys & new) - wanted):
            wanted |= keys
    return wanted
