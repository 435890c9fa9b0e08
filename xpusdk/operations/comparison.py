"""Resolve two lockfiles side by side, as far as their archives can be had."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.lockfile.model import Lockfile, Pin
from xpusdk.lockfile.plan import Plan
from xpusdk.review.archives import archive_changes
from xpusdk.review.findings import Observation, Review, grouped
from xpusdk.review.headers import file_changes
from xpusdk.review.libraries import library_changes
from xpusdk.review.lockfiles import lockfile_changes
from xpusdk.review.pairing import telling_pairs
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import run_steps
from xpusdk.sdk.tree import Tree


class Pair(NamedTuple):
    old: ResolvedSdk
    new: ResolvedSdk
    # Why components are left out, on both sides.
    gaps: tuple[str, ...]


def resolve_pairs(client: Client, plans: Sequence[tuple[Plan, Plan]]) -> list[Pair]:
    archives = (archive for both in plans for plan in both for archive in plan.archives.values())
    distinct = {archive.pin: archive for archive in archives if archive.pin}.values()
    fetched = {each.pin: result for each, result in client.each(client.contents, distinct)}
    return [_pair(old, new, fetched) for old, new in plans]


def _pair(old: Plan, new: Plan, fetched: Mapping[Pin | None, Tree | XpusdkError]) -> Pair:
    gaps: dict[str, str] = {}

    def usable(plan: Plan) -> dict[str, Tree]:
        trees = {}
        for name, archive in plan.archives.items():
            result = fetched.get(archive.pin) or XpusdkError(f"{archive.label} has no pin")
            try:
                if isinstance(result, XpusdkError):
                    raise result
                run_steps(plan.steps, plan.archives, {name: result})
                trees[name] = result
            except XpusdkError as error:
                reason = error.what if error is result else (error.problems or [error])[0].what
                gaps[name] = f"{reason}, so only the lockfiles speak for {name}"
        return trees

    before, after = usable(old), usable(new)
    for name in gaps:
        before.pop(name, None)
        after.pop(name, None)
    return Pair(ResolvedSdk(old, before), ResolvedSdk(new, after), tuple(gaps.values()))


def changed_pairs(
    client: Client, old: Lockfile, new: Lockfile, distros: Iterable[str]
) -> list[Pair]:
    """Distros whose changed archives never had pins have nothing to compare."""
    plans = [
        both
        for distro in distros
        if distro in old.distros and distro in new.distros
        for both in telling_pairs(old, new, distro)
        if _has_pinned_change(*both)
    ]
    return resolve_pairs(client, plans)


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
        for compare in (archive_changes, library_changes, file_changes):
            for observation in compare(old, new):
                yield new.plan.selection.distro, observation
