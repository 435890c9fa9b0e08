"""Write the `when` that tells some selections from others."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from xpusdk.lockfile.model import Condition, Lockfile, holds
from xpusdk.lockfile.selection import Selection


def conditions_for(
    lockfile: Lockfile,
    wanted: Sequence[Selection],
    others: Collection[Selection],
    *,
    is_the_rule: bool,
) -> list[Condition]:
    """Return short conditions, one of which holds for each wanted selection, and none for another.

    The rule names the distros that it is not for, and an exception those that it is for.
    """
    conditions: list[Condition] = []
    for selection in wanted:
        if any(holds(each, selection.active) for each in conditions):
            continue
        features = [n if n in selection.features else f"!{n}" for n in lockfile.features]
        own = [selection.distro]
        rest = [f"!{name}" for name in lockfile.distros if name != selection.distro]
        terms = [*own, *features, *rest] if is_the_rule else [*rest, *features, *own]
        for term in tuple(terms):
            shorter = tuple(each for each in terms if each != term)
            if not any(holds(shorter, each.active) for each in others):
                terms.remove(term)
        conditions.append(tuple(terms))
    return conditions
