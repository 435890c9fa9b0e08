"""What keeps a new SDK from loading, and did not keep the old one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from xpusdk.errors import XpusdkError
from xpusdk.review.findings import Observation
from xpusdk.scratch import temporary_folder
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk


def loading_changes(old: ResolvedSdk, new: ResolvedSdk) -> Iterator[Observation]:
    """Yield what `wheel` would refuse with the new SDK alone."""
    if not (problems := _problems(new)):
        return
    known = set(map(identity, _problems(old)))
    for problem in problems:
        if identity(problem) not in known:
            summary, *details = str(problem).split("\n")
            yield Observation("unusable", "SDK", summary, tuple(map(str.strip, details)))


def identity(problem: XpusdkError) -> object:
    """Return what a problem keeps in a bump, where a file's name may follow its version or hash."""
    path, *rest = problem.subject or (problem.what,)
    return problem.kind, library_stem(without_hash(str(path))), *rest


def _problems(sdk: ResolvedSdk) -> Sequence[XpusdkError]:
    from xpusdk.assembler.proof.sdk_alone import loading_problems

    try:
        sdk.require_usable()
        with temporary_folder() as scratch:
            return loading_problems(sdk, scratch, is_selected=False)
    except XpusdkError as error:
        return error.problems or [error]
