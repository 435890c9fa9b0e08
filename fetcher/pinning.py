"""Pin archives, and try the recipe on them: what `lock`, `bump` and `add` share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client, Fetched
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import Lockfile, Pin, Step
from xpusdk.lockfile.plan import Archive, Plan, archives_by_url, covering_plans
from xpusdk.lockfile.read import parse
from xpusdk.sdk.resolved import Memo, ResolvedSdk, contradictions
from xpusdk.sdk.steps import require_fit
from xpusdk.sdk.tree import Tree


@dataclass(frozen=True)
class Pinned:
    """An archive and its pin."""

    component: str
    version: str
    url: str
    sha256: str
    size: int
    tree: str
    # Where the bytes came from, if they were just read.
    source: str | None = None

    @property
    def pin(self) -> Pin:
        return Pin(sha256=self.sha256, size=self.size, tree=self.tree)


def pinned(archive: Archive, pin: Pin, source: str | None = None) -> Pinned:
    return Pinned(
        component=archive.component,
        version=archive.version,
        url=archive.url,
        source=source,
        **pin._asdict(),
    )


def pin_archives(
    client: Client, lockfile: Lockfile, archives: Iterable[Archive]
) -> tuple[list[Pinned], list[XpusdkError]]:
    """The pins of the archives that arrive and fit their steps, and the others' problems."""
    trials: dict[str, dict[tuple[Archive, tuple[Step, ...]], None]] = {}
    for plan in covering_plans(lockfile, lockfile.distros):
        for name, archive in plan.archives.items():
            steps = tuple(step for step in plan.steps if step.component == name)
            trials.setdefault(archive.url, {})[archive, steps] = None

    def look(wanted: Archive) -> Fetched:
        fetched = client.first_look(wanted)
        for archive, steps in trials[wanted.url]:
            require_fit(archive, steps, fetched.tree)
        return fetched

    pins, problems = [], []
    for archive, result in client.each(look, archives):
        if isinstance(result, XpusdkError):
            problems.append(result)
        else:
            pins.append(pinned(archive, result.pin, result.source))
    return pins, problems


def wrong_pins(client: Client, archives: Iterable[Archive]) -> dict[Archive, Pin]:
    """The true pins of the stored archives whose size or tree hash is written wrongly."""
    answers = client.each(client.true_pin, filter(client.is_stored, archives))
    return {each: pin for each, pin in answers if isinstance(pin, Pin) and pin != each.pin}


def recipe_problems(
    client: Client | None, plans: Sequence[Plan], new_urls: Collection[str] = ()
) -> list[XpusdkError]:
    """What `fetch` or `wheel` would refuse, as far as the store has the archives.

    For each of `new_urls`, the rest of the first plan that uses it is downloaded.
    """
    problems = [problem for plan in plans for problem in contradictions(plan.usage)]
    trees = _trees(client, plans, new_urls) if client else {}
    memo = Memo()
    distinct: dict[object, Plan] = {}
    for plan in plans:
        # A define cannot be wrong.
        key = (*plan.archives.values(), *plan.steps, plan.usage._replace(defines=()))
        distinct.setdefault(key, plan)
    for plan in distinct.values():
        contents = {name: trees[a.url] for name, a in plan.archives.items() if a.url in trees}
        if len(contents) == len(plan.archives):
            try:
                ResolvedSdk(plan, contents, memo).require_usable()
            except XpusdkError as error:
                for problem in error.problems or [error]:
                    problem.where = problem.where or f"the SDK for {plan.selection}"
                    problems.append(problem)
    return list({(each.what, each.expected): each for each in reversed(problems)}.values())[::-1]


def _trees(client: Client, plans: Sequence[Plan], new_urls: Collection[str]) -> dict[str, Tree]:
    archives = {each.url: each for plan in plans for each in plan.archives.values() if each.pin}
    at_hand = {url for url, archive in archives.items() if client.is_stored(archive)}
    wanted: set[str] = set()
    for plan in plans:
        urls = {archive.url for archive in plan.archives.values()}
        if urls <= archives.keys() and (urls <= at_hand or urls.intersection(new_urls) - wanted):
            wanted |= urls
    answers = client.each(client.contents, (archives[url] for url in sorted(wanted)))
    return {archive.url: tree for archive, tree in answers if isinstance(tree, Tree)}


def leftover_pins(lockfile: Lockfile) -> list[str]:
    return sorted(lockfile.pins.keys() - archives_by_url(lockfile, lockfile.distros).keys())


def repinned(text: str, new: Iterable[Pinned], successors: Mapping[str, str]) -> str:
    """The lockfile with these pins added and the leftover ones dropped."""
    lockfile = parse(text, "the lockfile")
    pins = {**lockfile.pins, **{each.url: each.pin for each in new}}
    for url in leftover_pins(lockfile._replace(pins=pins)):
        del pins[url]
    if pins == lockfile.pins:
        return text
    edited = edit.with_pins(text, pins, successors)
    if parse(edited, "the edited lockfile") != lockfile._replace(pins=pins):
        raise XpusdkError(
            "the pins cannot be written without changing the recipe",
            hint='write each pin as a [pins."URL"] table at the end of the file',
        )
    return edited
