"""`xpusdk diff`"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from xpusdk.errors import UsageError, explained_os_errors
from xpusdk.fetcher.client import open_client
from xpusdk.lockfile.plan import make_plan
from xpusdk.lockfile.selection import require_known
from xpusdk.project import lockfile_at, open_project, recorded_plan
from xpusdk.review.compare import compare, resolve_pairs
from xpusdk.review.findings import FAILING_LEVELS, Review
from xpusdk.review.pairing import counterpart
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings


@explained_os_errors()
def diff(
    old: AnyPath,
    new: AnyPath | None = None,
    settings: Settings = DEFAULTS,
    *,
    against: AnyPath | None = None,
    fail_on: str | None = None,
) -> Review:
    """Return what changes between two files or git revisions.

    `error` is set if the wheel `against` may break, or if a finding reaches the level `fail_on`.
    """
    if fail_on not in (None, *FAILING_LEVELS):
        raise UsageError(f"--fail-on takes {' or '.join(FAILING_LEVELS)}", found=fail_on)
    review = _review(old, new, settings, against)
    return replace(review, error=review.error or review.failure(fail_on)) if fail_on else review


def _review(
    old: AnyPath, new: AnyPath | None, settings: Settings, against: AnyPath | None
) -> Review:
    config = Config(settings)
    before = lockfile_at(old, config)
    after = open_project(config).lockfile if new is None else lockfile_at(new, config)
    known = {**before.distros, **after.distros}
    # Not XPUSDK_DISTRO, which would hide changes in silence.
    distros = [settings.distro] if settings.distro else list(known)
    require_known("distro", distros, known)
    with open_client(config) as client:
        review = compare(before, after, distros, client)
        if against is None:
            return review
        # The assembler is slow to import, and only this needs it.
        from xpusdk.assembler.generate import sbom
        from xpusdk.assembler.read.reader import open_wheel, read_whole
        from xpusdk.review.impact import with_impact

        with open_wheel(Path(against)) as reader:
            wheel, recorded = read_whole(reader, client.store.new_folder()), sbom.of_wheel(reader)
            plan = recorded_plan(before, config, recorded.selection if recorded else None)
            plans = plan, make_plan(after, counterpart(after, before, plan.selection))
            (pair,) = resolve_pairs([plans], client)
            return with_impact(review, wheel, recorded, pair, client.store.new_folder())
