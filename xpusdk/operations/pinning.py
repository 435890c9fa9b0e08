"""Pin archives, for `lock` and `bump`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from xpusdk.errors import XpusdkError
from xpusdk.fetcher.supplier import Delivery, Supplier
from xpusdk.lockfile import edit
from xpusdk.lockfile.model import Lockfile, Pin, Step
from xpusdk.lockfile.plan import Archive, archives_by_url, plans
from xpusdk.lockfile.read import parse
from xpusdk.sdk.steps import run_steps


@dataclass(frozen=True)
class Pinned:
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
        return Pin(self.sha256, self.size, self.tree)


def pinned(archive: Archive, pin: Pin, source: str | None = None) -> Pinned:
    return Pinned(archive.component, archive.version, archive.url, *pin, source)


def pin_archives(
    supplier: Supplier, lockfile: Lockfile, archives: Iterable[Archive]
) -> tuple[list[Pinned], list[XpusdkError]]:
    """The pins of the archives that arrive and fit their steps, and the others' problems."""
    trials: dict[str, dict[tuple[object, ...], tuple[Archive, list[Step]]]] = {}
    for plan in plans(lockfile, lockfile.distros):
        for name, archive in plan.archives.items():
            steps = [step for step in plan.steps if step.component == name]
            key = (name, archive.root, *steps)
            trials.setdefault(archive.url, {}).setdefault(key, (archive, steps))

    def look(wanted: Archive) -> Delivery:
        delivery = supplier.first_look(wanted)
        for archive, steps in trials[wanted.url].values():
            run_steps(steps, {archive.component: archive}, {archive.component: delivery.tree})
        return delivery

    pins, problems = [], []
    for archive, result in supplier.each(look, archives):
        if isinstance(result, XpusdkError):
            problems.append(result)
        else:
            pins.append(pinned(archive, result.pin, result.source))
    return pins, problems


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
