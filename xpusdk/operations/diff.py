"""`xpusdk diff`"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.fetcher.client import Client
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import make_plan, require_known
from xpusdk.operations.comparison import changed_pairs, resolve_pairs, review
from xpusdk.project import open_project
from xpusdk.project import lockfile_at
from xpusdk.settings import DEFAULTS, AnyPath, Settings
from xpusdk.operations.supply import open_client
from xpusdk.review.findings import Review
from xpusdk.review.impact import breaks
from xpusdk.review.pairing import counterpart


@explained_os_errors()
def diff(
    old: AnyPath,
    new: AnyPath | None = None,
    settings: Settings = DEFAULTS,
    *,
    against: AnyPath | None = None,
) -> Review:
    """Compare two files or git revisions. `error` is set if the wheel `against` may break."""
    before = lockfile_at(old, settings)
    after = open_project(settings).lockfile if new is None else lockfile_at(new, settings)
    known = {**before.distros, **after.distros}
    distros = [settings.distro] if settings.distro else list(known)
    require_known("distro", distros, known)
    with open_client(settings) as client:
        result = review(before, after, distros, changed_pairs(client, before, after, distros))
        if against is None:
            return result
        return _with_impact(result, Path(against), before, after, client, settings)


def _with_impact(
    result: Review, path: Path, old: Lockfile, new: Lockfile, client: Client, settings: Settings
) -> Review:
    from xpusdk.assembler.copies import find_copies
    from xpusdk.assembler.wheel_reader import read_wheel
    from xpusdk.operations.check import plan_for_wheel

    wheel = read_wheel(path, client.store.new_folder())
    wheel.require_whole()
    before = plan_for_wheel(wheel, old, settings)
    after = make_plan(new, counterpart(new, old, before.selection))
    (pair,) = resolve_pairs(client, [(before, after)])
    # The wheel's copies of the SDK would be replaced along with it.
    copies = find_copies(wheel, pair.old)
    own = {name: each.binary for name, each in wheel.binaries.items() if name not in copies}
    broken = tuple(breaks(own, pair.old, pair.new))
    error = None
    if broken:
        error = XpusdkError("the new SDK lacks what the wheel uses", where=path)
    elif pair.gaps:
        error = XpusdkError("without both SDKs, the wheel cannot be shown to be safe", where=path)
    gaps = tuple(dict.fromkeys([*result.gaps, *pair.gaps]))
    return replace(result, gaps=gaps, against=path.name, breaks=broken, error=error)
