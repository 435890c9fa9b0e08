"""What a new SDK does to a wheel: the proof of `xpusdk wheel`, run with the old SDK and the new."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from xpusdk.assembler import identify, sbom
from xpusdk.assembler.blueprint import make_blueprint
from xpusdk.assembler.proof.loading import Missing
from xpusdk.assembler.proof.verdict import Verdict, prove
from xpusdk.assembler.vendoring import Catalog
from xpusdk.assembler.wheelfile.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import WheelLayout
from xpusdk.review.compare import Pair
from xpusdk.review.findings import Break, Review
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk


def with_impact(
    review: Review, wheel: Wheel, recorded: sbom.Recorded | None, pair: Pair, scratch: Path
) -> Review:
    review = replace(
        review, against=wheel.path.name, gaps=(*dict.fromkeys([*review.gaps, *pair.gaps]),)
    )
    if pair.gaps:
        what = "without both SDKs, the wheel cannot be shown to be safe"
        return replace(review, error=XpusdkError(what, where=wheel.path))
    old, new = _catalog(pair.old), _catalog(pair.new)
    outdated = {*identify.find_copies(wheel, old)}
    outdated.update(identify.added_before(wheel, recorded, old.sdk.plan) if recorded else ())
    before = _rehearsed(wheel, old, outdated, (), scratch)
    problems: list[XpusdkError] = []
    try:
        new.sdk.require_usable()
    except XpusdkError as error:
        problems += error.problems or [error]
    try:
        after = _rehearsed(wheel, new, outdated, old.sdk.libraries, scratch)
    except XpusdkError as error:
        problems, after = problems or [error], before
    known = {problem.what for problem in before.problems}
    problems += [problem for problem in after.problems if problem.what not in known]
    breaks = tuple(_breaks(before.missing, after.missing))
    failure = XpusdkError(
        "the new SDK lacks what the wheel uses", where=wheel.path, problems=problems
    )
    return replace(review, breaks=breaks, error=failure if breaks or problems else None)


def _catalog(sdk: ResolvedSdk) -> Catalog:
    """Where the libraries would go makes no difference, so a lockfile need not say."""
    if sdk.plan.wheel is None:
        sdk = ResolvedSdk(sdk.plan._replace(wheel=WheelLayout(library_dir=".sdk")), sdk.contents)
    return Catalog(sdk)


def _rehearsed(
    wheel: Wheel,
    catalog: Catalog,
    outdated: Collection[str],
    old_names: Iterable[str],
    scratch: Path,
) -> Verdict:
    """As `wheel --replace-sdk` would, with nothing patched or written."""
    copies = identify.find_copies(wheel, catalog)
    files = make_blueprint(wheel, catalog, scratch, copies=copies, removed=outdated)
    return prove(files, catalog, gone=[*outdated, *old_names])


def _breaks(before: Iterable[Missing], after: Iterable[Missing]) -> Iterator[Break]:
    def lasting(missing: Missing) -> Missing:
        """A vendored file's name may follow its version or its hash."""
        return missing._replace(path=library_stem(without_hash(missing.path)))

    known = set(map(lasting, before))
    by_file: dict[str, list[Missing]] = {}
    for missing in after:
        if lasting(missing) not in known:
            by_file.setdefault(missing.path, []).append(missing)
    for path, found in sorted(by_file.items()):
        yield Break(
            file=path,
            libraries=tuple(each.library for each in found if each.library),
            symbols=tuple(sorted(each.symbol.name for each in found if each.symbol)),
        )
