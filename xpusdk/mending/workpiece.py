"""A lockfile while it is being mended, with the mismatches that have been found so far."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import edit, write
from xpusdk.lockfile.model import Change, Condition
from xpusdk.lockfile.plan import Archive, Plan, make_plan
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.selection import Selection, covering_selections
from xpusdk.mending.conditions import conditions_for
from xpusdk.mending.tables import Keys, Mention, alone, tables_of, with_item, with_tables_after
from xpusdk.sdk.tree import Tree

# What each selection needs in an item's place. None is nothing. An absent selection cannot tell.
Needs = Mapping[Selection, str | None]


class Workpiece:
    """Each edit is tried at once, so a mismatch that another one hides is found in the same run."""

    def __init__(
        self, text: str, files_of: Callable[[Archive], Tree | None], new_urls: Collection[str]
    ) -> None:
        """`files_of` gives None for an archive that is not at hand."""
        self._files_of = files_of
        self._new_urls = new_urls
        self._edits: list[Callable[[str], str]] = []
        self.mismatches: list[XpusdkError] = []
        # The URLs of the archives for which no edit makes sense.
        self.given_up: set[str] = set()
        self._take(text)

    def _take(self, text: str) -> None:
        self.lockfile = lockfile = parse(text, "the mended lockfile")
        self.text = text
        selections = (
            s for distro in lockfile.distros for s in covering_selections(lockfile, distro)
        )
        self.plans = {selection: make_plan(lockfile, selection) for selection in selections}

    def files_of(self, archive: Archive) -> Tree | None:
        """Return an archive's files, if they are at hand."""
        return None if archive.url in self.given_up else self._files_of(archive)

    def archives(self, component: str) -> Iterator[tuple[Plan, Archive, Tree]]:
        """Yield each plan whose archive of a component is at hand. Packages are not a vendor's."""
        for plan in self.plans.values():
            archive = plan.copied.get(component)
            if archive and not archive.source.is_prefix and (files := self.files_of(archive)):
                yield plan, archive, files

    def edited(self, text: str) -> str:
        """Return another text of the lockfile, such as the one on disk, with the same edits."""
        for each in self._edits:
            text = each(text)
        return text

    def change(self, changes: Sequence[Change]) -> None:
        """Give keys new values."""
        self._apply(partial(edit.with_changes, changes=changes))

    def take_guesses(
        self,
        item: Mention,
        guesses: Mapping[Selection, Sequence[str]],
        active: Collection[Selection],
    ) -> list[tuple[list[Selection], str]]:
        """Give each selection its first guess. Return those that change alike, and their edit.

        `active` holds all the selections for which the item's table is in force.
        """
        needs = {selection: next(iter(each), None) for selection, each in guesses.items()}
        if set(needs.values()) <= {item.text}:
            return []
        return [
            ([each for each in needs if needs[each] == value], sentence)
            for value, sentence in reversed(self._replace(item, needs, active).items())
            if value != item.text
        ]

    def _replace(
        self, item: Mention, needs: Needs, active: Collection[Selection]
    ) -> dict[str | None, str]:
        """Give each selection what it needs, and return a sentence for each such edit."""
        needs = self._completed(item, needs, active)
        values = list(dict.fromkeys(needs.values()))
        table = tables_of(self.text, item.array)[item.number]
        if len(values) == 1:
            self._apply(partial(with_item, item=item, new=values[0]))
            return {values[0]: _sentence(table, item, values[0], ())}
        tables, sentences = [], {}
        for value in values:
            conditions = self._conditions(needs, value, is_the_rule=value == item.text)
            sentences[value] = _sentence(table, item, value, conditions)
            if value:
                tables += [alone(table, item, value, each) for each in conditions]
        self._apply(partial(with_tables_after, array=item.array, number=item.number, tables=tables))
        self._apply(partial(with_item, item=item, new=None))
        return sentences

    def add_step(self, component: str, action: Keys, selections: Collection[Selection]) -> str:
        """Add a step after the component's last one, and return a sentence for that edit."""
        needs = {p.selection: p.selection in selections for p, _, _ in self.archives(component)}
        tables = [
            {"component": component, **({"when": list(when)} if when else {}), **action}
            for when in self._conditions(needs, True, is_the_rule=False)
        ]
        steps = self.lockfile.steps
        own = [number for number, step in enumerate(steps) if step.component == component]
        last = max(own, default=len(steps) - 1)
        self._apply(partial(with_tables_after, array="steps", number=last, tables=tables))
        return f"add to [[steps]]: {' and '.join(map(write.value, tables))}"

    def _apply(self, change: Callable[[str], str]) -> None:
        self._take(change(self.text))
        self._edits.append(change)

    def _completed(self, item: Mention, needs: Needs, active: Collection[Selection]) -> Needs:
        """What was pinned earlier must keep working. A distro with no pins follows the others."""
        unknown = [each for each in active if each not in needs]
        needs = {**needs, **{each: item.text for each in unknown if self._is_settled(each)}}
        if len(set(needs.values())) == 1:
            return needs
        distros = {each.distro for each in needs}
        return {**needs, **{each: item.text for each in unknown if each.distro not in distros}}

    def _is_settled(self, selection: Selection) -> bool:
        archives = self.plans[selection].copied.values()
        return all(each.pin and each.url not in self._new_urls for each in archives)

    def _conditions(
        self, needs: Mapping[Selection, object], value: object, *, is_the_rule: bool
    ) -> list[Condition]:
        wanted = [selection for selection, each in needs.items() if each == value]
        others = [selection for selection, each in needs.items() if each != value]
        return conditions_for(self.lockfile, wanted, others, is_the_rule=is_the_rule)


def _sentence(table: Keys, item: Mention, new: str | None, conditions: Sequence[Condition]) -> str:
    old = write.value(item.text)
    text = f"change {old} to {write.value(new)}" if new else f"take {old} out"
    only = f", but only when {' or '.join(map(write.value, conditions))}" if conditions else ""
    owner = f" for {table['component']}" if "component" in table else ""
    return f"in `{item.key}` of [[{item.array}]]{owner}, {text}{only}"
