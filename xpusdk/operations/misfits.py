"""What `lock` and `bump` report when archives are not as the recipe expects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress

from xpusdk.errors import Kind, XpusdkError, together
from xpusdk.fetcher.client import Client
from xpusdk.fetcher.pinning import misfit_of, repinned, step_trials
from xpusdk.lockfile.plan import Archive, archives_by_url, covering_plans
from xpusdk.lockfile.read import read_text
from xpusdk.mending.archives import mend_archives
from xpusdk.mending.report import MisfitReport, facts_of, patch_between
from xpusdk.mending.uses import TreeMender
from xpusdk.mending.workpiece import Workpiece
from xpusdk.operations.transaction import Revision
from xpusdk.operations.validation import tree_key, trees_at_hand
from xpusdk.sdk.tree import Tree


def misfit_report(
    client: Client,
    revision: Revision,
    distros: Collection[str],
    trial: Callable[[Revision], Sequence[XpusdkError]],
    heading: str,
    next_step: str,
) -> XpusdkError | None:
    """Return all that is wrong with a revision for these distros, if anything is.

    `trial` must include the proof. `next_step` tells the user what to do after the edits.
    """
    # In this copy, the archives that do not fit have their pins too.
    whole = revision.with_text(repinned(revision.text, revision.unfit, {}))
    whole = whole._replace(pins=(*revision.pins, *revision.unfit))
    new_urls = {each.url for each in whole.pins}
    trees = trees_at_hand(client, covering_plans(whole.lockfile, distros), new_urls)
    piece = Workpiece(whole.text, lambda archive: trees.get(tree_key(archive)), new_urls)
    left = _mend(piece, lambda: trial(whole.with_text(piece.text)))

    archives = {
        archive: trees[tree_key(archive)]
        for archive in archives_by_url(whole.lockfile, distros).values()
        if tree_key(archive) in trees and not archive.source.is_prefix
    }
    left = _distinct([*_still_unfit(piece, revision, archives), *left])
    found = [*piece.mismatches, *left]
    if (error := together(heading, [*revision.problems, *found])) is None:
        return None
    unfit = [each.url for each in revision.unfit]
    in_tree = any(each.where not in unfit for each in found)
    facts = list(facts_of(revision.text, archives, unfit, with_libraries=in_tree))
    if lacking := revision.problems and _lacking(whole, distros):
        facts += [
            f"[[uses]] and the proof were not tried on an SDK that needs {lacking}.",
            "If the vendor has moved such an archive, correct its `version`, `name` or `url`.",
        ]
    on_disk = read_text(revision.path)
    patch = []
    with suppress(XpusdkError):
        patch = patch_between(on_disk, piece.edited(on_disk), revision.path.name)
    advice = _advice(len(revision.problems) + len(left), next_step) if patch else []
    return MisfitReport(error, facts, patch, advice)


def _mend(piece: Workpiece, trial: Callable[[], Sequence[XpusdkError]]) -> Sequence[XpusdkError]:
    """Edit the recipe as far as it can be done, and return the problems that are left."""
    # Where an edit cannot be written, the trial reports the mismatch as it is.
    with suppress(XpusdkError):
        mend_archives(piece)
        (mender := TreeMender(piece)).mend()
        tried: set[str] = set()
        # A library that is now copied may need a further one.
        while True:
            left = trial()
            needs = {str(e.subject[1]): e for e in left if e.kind is Kind.MISSING_LIBRARY}
            supplied = [
                name
                for name, problem in needs.items()
                if name not in tried and mender.supply(name, problem, list(mender.sdks))
            ]
            if not supplied:
                return left
            tried.update(supplied)
    return trial()


def _still_unfit(
    piece: Workpiece, revision: Revision, archives: dict[Archive, Tree]
) -> Iterable[XpusdkError]:
    trials, trees = step_trials(piece.lockfile), {a.url: tree for a, tree in archives.items()}
    for pinned, problem in revision.unfit.items():
        error = misfit_of(trials[pinned.url], trees[pinned.url]) if pinned.url in trees else problem
        if error:
            yield from error.problems or [error]


def _distinct(problems: Iterable[XpusdkError]) -> list[XpusdkError]:
    return list({(each.what, each.expected): each for each in problems}.values())


def _lacking(whole: Revision, distros: Collection[str]) -> str:
    """The components whose archives have no pin, because they have not arrived."""
    archives = archives_by_url(whole.lockfile, distros).values()
    return ", ".join(dict.fromkeys(a.owner for a in archives if a.role.is_copied and not a.pin))


def _advice(unmended: int, next_step: str) -> list[str]:
    effect = (
        "With it, the recipe fits." if not unmended else "The other problems need your decision."
    )
    return [
        f"This patch has the edits that xpusdk could guess. {effect}",
        f"Check it, apply it with `patch -p1` in the lockfile's folder, and {next_step}.",
    ]
