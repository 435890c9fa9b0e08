"""Pin archives: what `lock`, `bump` and `add` share."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from xpusdk.errors import UsageError, XpusdkError
from xpusdk.fetcher.client import Client, Fetched
from xpusdk.fetcher.store.receipts import Receipts
from xpusdk.lockfile import edit, rules
from xpusdk.lockfile.model import Lockfile, Pin, Step
from xpusdk.lockfile.plan import Archive, archives_by_url, covering_plans
from xpusdk.lockfile.read import parse
from xpusdk.sdk.steps import require_fit
from xpusdk.sdk.tree import Tree

Trial = tuple[Archive, tuple[Step, ...]]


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
    # A provider's own recipe, which only the lockfile shows.
    _recipe: str = ""

    @property
    def pin(self) -> Pin:
        """The pin as the lockfile has it."""
        return Pin(sha256=self.sha256, size=self.size, tree=self.tree, recipe=self._recipe)


def pinned(archive: Archive, pin: Pin, source: str | None = None) -> Pinned:
    """Return an archive with its pin, as results show it."""
    return Pinned(
        component=archive.component,
        version=archive.version,
        url=archive.url,
        source=source,
        sha256=pin.sha256,
        size=pin.size,
        tree=pin.tree,
        _recipe=pin.recipe,
    )


class Pinning(NamedTuple):
    """What became of the archives that were to be pinned."""

    pins: list[Pinned]
    # Those that have arrived and do not fit their steps, each with why.
    unfit: dict[Pinned, XpusdkError]
    # Why the others have not arrived.
    problems: list[XpusdkError]


def pin_archives(
    client: Client,
    lockfile: Lockfile,
    archives: Iterable[Archive],
    published: Mapping[str, str],
    receipts: Receipts,
) -> Pinning:
    """Download the archives, and try each on its steps.

    `published` has the SHA-256 that a vendor or an index states, by URL.
    """
    trials = step_trials(lockfile)

    def look(wanted: Archive) -> Fetched:
        return first_look(client, wanted, published.get(wanted.url), receipts)

    outcome = Pinning([], {}, [])
    for archive, result in client.each(look, archives):
        if isinstance(result, XpusdkError):
            outcome.problems.append(result)
        elif problem := misfit_of(trials.get(archive.url, ()), result.tree):
            outcome.unfit[pinned(archive, result.pin, result.source)] = problem
        else:
            outcome.pins.append(pinned(archive, result.pin, result.source))
    return outcome


def step_trials(lockfile: Lockfile) -> dict[str, dict[Trial, None]]:
    """Return, by URL, each list of steps that some selection runs on the archive."""
    trials: dict[str, dict[Trial, None]] = {}
    for plan in covering_plans(lockfile, lockfile.distros):
        for name, archive in plan.archives.items():
            steps = tuple(step for step in plan.steps if step.component == name)
            trials.setdefault(archive.url, {})[archive, steps] = None
    return trials


def misfit_of(trials: Iterable[Trial], tree: Tree) -> XpusdkError | None:
    """Return why the first trial that fails on an archive's files does so."""
    try:
        for archive, steps in trials:
            require_fit(archive, steps, tree)
    except XpusdkError as error:
        return error
    return None


def first_look(
    client: Client, archive: Archive, published: str | None, receipts: Receipts | None = None
) -> Fetched:
    """Return what the URL holds now. It fails unless that has the `published` SHA-256."""
    known = published or (receipts and _downloaded_before(client, archive, receipts))
    if known and (stored := client.stored_look(archive, known)):
        return stored
    fetched = client.first_look(archive, has_published_hash=bool(published))
    if published not in (None, fetched.pin.sha256):
        raise XpusdkError(
            f"{archive.label} does not have its published hash, so it is not pinned",
            where=fetched.source,
            expected=f"sha256 {published}",
            found=f"sha256 {fetched.pin.sha256}",
        )
    if receipts and fetched.identity and not published:
        receipts.add(archive.url, fetched.pin.sha256, fetched.identity)
    return fetched._replace(tree=client.opened(archive, fetched.tree))


def _downloaded_before(client: Client, archive: Archive, receipts: Receipts) -> str | None:
    """Who tries again with no edit hopes that the file has changed, so the server is asked."""
    if (receipt := receipts.of(archive.url)) is None:
        return None
    is_settled = client.network.offline or receipts.is_being_mended(receipt)
    if not is_settled and not client.still_serves(archive, receipt.identity):
        return None
    receipts.keep(archive.url, receipt)
    return receipt.sha256


def published_hash(text: str) -> str:
    """Return the value of --sha256 as pins have it."""
    if wanted := rules.sha256(digest := text.strip().lower().removeprefix("sha256:")):
        raise UsageError("the value of --sha256 is not valid", expected=wanted, found=text)
    return digest


def wrong_pins(client: Client, archives: Iterable[Archive]) -> dict[Archive, Pin]:
    """The true pins of the stored archives whose size or tree hash is written wrongly."""
    answers = client.each(
        client.true_pin, (a for a in archives if not a.is_foreign and client.is_stored(a))
    )
    return {each: pin for each, pin in answers if isinstance(pin, Pin) and pin != each.pin}


def leftover_pins(lockfile: Lockfile) -> list[str]:
    """Return the URLs that are pinned, and that nothing uses."""
    return sorted(lockfile.pins.keys() - archives_by_url(lockfile, lockfile.distros).keys())


def repinned(text: str, new: Iterable[Pinned], successors: Mapping[str, str]) -> str:
    """The lockfile with these pins added and the leftover ones dropped."""
    lockfile = parse(text, "the lockfile")
    pins = {**lockfile.pins, **{each.url: each.pin for each in new}}
    for url in leftover_pins(lockfile._replace(pins=pins)):
        del pins[url]
    if pins == lockfile.pins:
        return text
    edited = edit.with_pins(text, pins, lockfile.solved, successors)
    if parse(edited, "the edited lockfile") != lockfile._replace(pins=pins):
        raise XpusdkError(
            "the pins cannot be written without changing the recipe",
            hint='write each pin as a [pins."URL"] table at the end of the file',
        )
    return edited
