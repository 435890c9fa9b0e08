"""Resolve two lockfiles side by side, as far as their archives can be had."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.supplier import Supplier
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.review.findings import Observation, Review, grouped
from xpusdk.review.headers import file_changes
from xpusdk.review.libraries import library_changes
from xpusdk.review.lockfiles import lockfile_changes
from xpusdk.review.pairing import telling_pairs
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Tree


class Pair(NamedTuple):
    old: ResolvedSdk
    new: ResolvedSdk
    # Why components are left out, on both sides.
    gaps: tuple[str, ...]


def resolve_pairs(supplier: Supplier, plans: Sequence[tuple[Plan, Plan]]) -> list[Pair]:
    archives = {
        a.pin: a for pair in plans for plan in pair for a in plan.archives.values() if a.pin
    }
    had = {
        archive.pin: result
        for archive, result in supplier.each(supplier.contents, archives.values())
    }

    def contents(archive: Archive, plan: Plan) -> Tree | str:
        result = had.get(archive.pin)
        if not isinstance(result, Tree):
            return result.what if result else f"{archive.label} has no pin"
        try:
            ResolvedSdk(plan, {archive.component: result})
        except XpusdkError as misfit:
            return (misfit.problems or [misfit])[0].what
        return result

    pairs = []
    for both in plans:
        sides = [{n: contents(a, plan) for n, a in plan.archives.items()} for plan in both]
        gaps = {n: found for side in sides for n, found in side.items() if isinstance(found, str)}
        old, new = (
            ResolvedSdk(
                plan, {n: t for n, t in side.items() if isinstance(t, Tree) and n not in gaps}
            )
            for plan, side in zip(both, sides, strict=True)
        )
        reasons = (f"{reason}, so only the lockfiles speak for {n}" for n, reason in gaps.items())
        pairs.append(Pair(old, new, tuple(reasons)))
    return pairs


def changed_pairs(
    supplier: Supplier, old: Lockfile, new: Lockfile, distros: Iterable[str]
) -> list[Pair]:
    """Distros whose changed archives never had pins have nothing to compare."""
    plans = [
        both
        for distro in distros
        if distro in old.distros and distro in new.distros
        for both in telling_pairs(old, new, distro)
        if _has_pinned_change(*both)
    ]
    return resolve_pairs(supplier, plans)


def review(old: Lockfile, new: Lockfile, distros: Collection[str], pairs: Sequence[Pair]) -> Review:
    findings = grouped([*lockfile_changes(old, new, distros), *_content_changes(pairs)])
    gaps = dict.fromkeys(gap for pair in pairs for gap in pair.gaps)
    if not pairs and any(finding.kind == "version-changed" for finding in findings):
        gaps["the changed archives have no pins, so only the lockfiles speak for them"] = None
    return Review(findings, tuple(gaps))


def _has_pinned_change(old: Plan, new: Plan) -> bool:
    before, after = set(old.archives.values()), set(new.archives.values())
    if (old.steps, old.library_dirs) != (new.steps, new.library_dirs):
        return any(all(archive.pin for archive in side) for side in (before, after))
    return any(archive.pin for archive in before ^ after)


def _content_changes(pairs: Iterable[Pair]) -> Iterator[tuple[str, Observation]]:
    for old, new, _ in pairs:
        for observation in (*library_changes(old, new), *file_changes(old, new)):
            yield new.plan.selection.distro, observation
