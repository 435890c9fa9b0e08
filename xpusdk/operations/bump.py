"""`xpusdk bump`"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors, raise_together
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import require_known
from xpusdk.lockfile.read import parse, read_text
from xpusdk.operations.comparison import changed_pairs, review
from xpusdk.fetcher.pinning import Pinned, pin_archives, repinned
from xpusdk.project import open_project
from xpusdk.settings import DEFAULTS, Settings
from xpusdk.operations.supply import open_client
from xpusdk.review.findings import Review
from xpusdk.review.pairing import archive_pairs


@dataclass(frozen=True)
class BumpResult:
    lockfile: Path
    written: bool
    pinned: tuple[Pinned, ...]
    review: Review


@explained_os_errors()
def bump(
    versions: Mapping[str, str], settings: Settings = DEFAULTS, *, dry_run: bool = False
) -> BumpResult:
    """Give components new versions, and pin what replaces a pinned archive. All or nothing."""
    path, text, old = open_project(settings)
    changes = _changed_versions(old, versions)
    edited = edit.with_versions(text, changes)
    new = parse(edited, f"{path}, with the new versions")
    successors = {
        before.url: after
        for distro in reversed([*old.distros])
        for before, after in archive_pairs(old, new, distro)
        if before.pin and before.url != after.url
    }
    wanted = {after.url: after for _, after in sorted(successors.items()) if not after.pin}
    with open_client(settings) as client:
        pins, problems = pin_archives(client, new, wanted.values())
        raise_together("the bump failed, and the lockfile is untouched", problems)
        if changes:
            edited = repinned(edited, pins, {url: after.url for url, after in successors.items()})
        new = parse(edited, str(path))
        pairs = changed_pairs(client, old, new, new.distros)
        for pair in pairs:
            if not pair.gaps:
                pair.new.require_declared()
        result = review(old, new, new.distros, pairs)
    written = not dry_run and edited != text
    if written:
        if read_text(path) != text:
            raise XpusdkError("the lockfile was edited during the bump", hint="run it again")
        edit.save(path, edited)
    return BumpResult(path, written, tuple(pins), result)


def _changed_versions(lockfile: Lockfile, versions: Mapping[str, str]) -> dict[str, str]:
    require_known("component", versions, lockfile.components)
    for name, version in versions.items():
        owner = lockfile.components[name].version_owner
        if owner != name and versions.get(owner) != version:
            raise XpusdkError(
                f"{name} has the version of {owner}", hint=f"bump {owner}={version} to move both"
            )
    return {
        name: version
        for name, version in versions.items()
        if (component := lockfile.components[name]).version_owner == name
        and component.version != version
    }
