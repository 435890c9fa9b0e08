"""What the unpacked archives show that their pins don't."""

from __future__ import annotations

from collections.abc import Iterator

from xpusdk.review.findings import Observation
from xpusdk.review.lockfiles import unchanged_contents
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import root_of


def archive_changes(old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Observation]:
    """A top folder that is named after the version changes the tree hash, whatever it holds."""
    for name in old.contents.keys() & new.contents.keys():
        before, after = old.plan.archives[name], new.plan.archives[name]
        if before.version != after.version and _below_root(old, name) == _below_root(new, name):
            yield unchanged_contents(before, after)


def _below_root(sdk: ResolvedSdk, component: str) -> dict[str, tuple[str, str]]:
    tree = sdk.contents[component]
    root = root_of(sdk.plan.archives[component], tree)
    return {
        path.removeprefix(f"{root}/"): (entry.kind, entry.value)
        for path in tree.walk(root)
        if (entry := tree.entries.get(path)) and entry.kind != "folder"
    }
