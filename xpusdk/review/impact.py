"""What a new SDK does to a wheel: the proof of `xpusdk wheel`, run with the old SDK and the new."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from xpusdk.assembler.generate import sbom
from xpusdk.assembler.plan import identify
from xpusdk.assembler.plan.blueprint import make_blueprint
from xpusdk.assembler.proof.loading import Missing
from xpusdk.assembler.proof.verdict import Verdict, prove
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.review.compare import Pair
from xpusdk.review.findings import Break, Review
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk


def with_impact(
    review: Review, wheel: Wheel, recorded: sbom.Recorded | None, pair: Pair, scratch: Path
) -> Review:
    """Return the review with what the new SDK breaks in this wheel."""
    review = replace(
        review, against=wheel.path.name, gaps=(*dict.fromkeys([*review.gaps, *pair.gaps]),)
    )
    if pair.gaps:
        what = "without both SDKs, the wheel cannot be shown to be safe"
        return replace(review, error=XpusdkError(what, where=wheel.path))
    old, new, wheel = pair.old, pair.new, sbom.with_plain_texts(wheel, recorded)
    outdated = {*identify.find_copies(wheel, old)}
    if recorded:
        outdated.update(identify.added_before(wheel, recorded, old.plan))
    before = _verdict(wheel, old, outdated, (), scratch)
    problems: list[XpusdkError] = []
    try:
        new.require_usable()
    except XpusdkError as error:
        problems += error.problems or [error]
    try:
        after = _verdict(wheel, new, outdated, old.libraries, scratch)
    except XpusdkError as error:
        problems, after = problems or [error], before
    known = {(each.kind, each.subject) for each in before.problems}
    problems += [each for each in after.problems if (each.kind, each.subject) not in known]
    breaks = tuple(_breaks(before.missing, after.missing))
    failure = XpusdkError(
        "the new SDK lacks what the wheel uses", where=wheel.path, problems=problems
    )
    return replace(review, breaks=breaks, error=failure if breaks or problems else None)


def _verdict(
    wheel: Wheel,
    sdk: ResolvedSdk,
    outdated: Collection[str],
    old_names: Iterable[str],
    scratch: Path,
) -> Verdict:
    """As `wheel --replace-sdk` would, with nothing patched or written."""
    copies = identify.find_copies(wheel, sdk)
    held = make_blueprint(wheel, sdk, scratch, copies=copies, removed=outdated, keeps_runtimes=True)
    return prove(held.files, sdk, gone=[*outdated, *old_names])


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
