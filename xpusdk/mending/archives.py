"""Mend what a recipe says about each archive alone: its root, its expected files and its steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from glob import escape

from xpusdk.errors import XpusdkError
from xpusdk.lockfile import write
from xpusdk.lockfile.model import Change, Variant, holds
from xpusdk.lockfile.plan import Archive, Plan
from xpusdk.lockfile.selection import Selection
from xpusdk.mending.nearest import Vicinity, best_root, has_match, names_a_file
from xpusdk.mending.tables import Mention, tables_of
from xpusdk.mending.workpiece import Workpiece
from xpusdk.sdk.steps import EscapingLinkError, lacks, require_fit, root_of
from xpusdk.sdk.tree import Tree
from xpusdk.text import abridged

_NEAREST = 3


def mend_archives(piece: Workpiece) -> None:
    """Make each archive that is at hand fit its steps."""
    for name in piece.lockfile.copied:
        _mend_root(piece, name)
        component = _Component(piece, name)
        component.give_up_on_strangers()
        component.mend_expected_files()
        component.mend_copy_rules()
        _remove_escaping_links(piece, name)


def _patterns(plan: Plan, archive: Archive) -> list[str]:
    """All that a selection needs to find in an archive."""
    steps = (s for s in plan.steps if s.component == archive.component and not s.optional)
    return [*map(escape, archive.expect), *(glob for step in steps for glob, _ in step.copy)]


def _mend_root(piece: Workpiece, name: str) -> None:
    component = piece.lockfile.components[name]
    moves: dict[tuple[int, str], str] = {}
    tried = set()
    for plan, archive, files in piece.archives(name):
        variant = component.variants.index(component.variant_for(plan.selection.active))
        if (variant, archive.distro) in tried:
            continue
        tried.add((variant, archive.distro))
        if (root := _better_root(archive, files, _patterns(plan, archive))) is not None:
            value = root.replace(archive.version, "{version}") if archive.version else root
            moves[variant, archive.distro] = value or "."
            piece.mismatches.append(_moved_root(archive, files, root, value or "."))
    if moves:
        piece.change(list(_root_changes(component.role.table(name), component.variants, moves)))


def _better_root(archive: Archive, files: Tree, patterns: Sequence[str]) -> str | None:
    """A root is wrong if it is not there, or if nothing is found from it."""
    anchored = [each for each in patterns if not each.startswith("*")]
    try:
        root = root_of(archive, files)
    except XpusdkError:
        best = best_root(files, anchored)
        return root_of(archive._replace(root=None), files) if best is None else best
    return (
        None
        if any(has_match(files, each, root) for each in anchored)
        else best_root(files, anchored)
    )


def _moved_root(archive: Archive, files: Tree, root: str, value: str) -> XpusdkError:
    return XpusdkError(
        f"{archive.label} has its files in another `root` folder",
        where=archive.url,
        expected=(root_of(archive, files) if archive.root is None else archive.root) or "the top",
        found=root or "the top",
        hint=f"give {archive.component} the `root` {write.value(value)} for {archive.distro}",
    )


def _root_changes(
    table: tuple[str, ...], variants: Sequence[Variant], moves: Mapping[tuple[int, str], str]
) -> Iterator[Change]:
    """A variant inherits its component's root, so it may need one of its own to stay as it is."""
    base = len(variants) - 1
    moved = {number for number, _ in moves}
    for number, variant in enumerate(variants):
        if number in moved or (base in moved and "root" not in variant.own_keys):
            stated = {
                d: e.root_template or "."
                for d, e in variant.locations.items()
                if e.root is not None
            }
            roots = stated | {distro: root for (n, distro), root in moves.items() if n == number}
            values = set(roots.values())
            is_common = len(values) == 1 and roots.keys() == variant.locations.keys()
            yield Change(
                _table_of(table, variants, number), "root", values.pop() if is_common else roots
            )


def _table_of(
    table: tuple[str, ...], variants: Sequence[Variant], number: int
) -> tuple[str | int, ...]:
    """The last variant is the component's own table."""
    return table if number == len(variants) - 1 else (*table, "variants", number)


class _Component:
    """One component, whose archives have their right roots."""

    def __init__(self, piece: Workpiece, name: str) -> None:
        self._piece = piece
        self._name = name
        component = piece.lockfile.components[name]
        steps = (step for step in piece.lockfile.steps if step.component == name)
        # A file that one of these globs is meant for is offered to no other.
        self._patterns = {
            *(glob for step in steps for glob, _ in step.copy),
            *(escape(path) for variant in component.variants for path in variant.expect),
        }
        self._vicinity: dict[object, Vicinity] = {}
        self._guesses: dict[object, list[str]] = {}

    def _around(self, archive: Archive, files: Tree) -> Vicinity:
        if (key := (archive.url, archive.root)) not in self._vicinity:
            root = root_of(archive, files)
            self._vicinity[key] = Vicinity(files, root, sorted(self._patterns))
        return self._vicinity[key]

    def _matches(self, archive: Archive, files: Tree, pattern: str) -> list[str]:
        """The glob itself if it matches, or else those that could take its place."""
        if (key := (archive.url, archive.root, pattern)) not in self._guesses:
            around, lockfile = self._around(archive, files), self._piece.lockfile
            folders = {to for step in lockfile.steps for glob, to in step.copy if glob == pattern}
            wants_libraries = not folders.isdisjoint(lockfile.library_dirs)
            self._guesses[key] = (
                [pattern]
                if around.has(pattern)
                else around.instead_of(pattern, wants_libraries=wants_libraries)
            )
        return self._guesses[key]

    def give_up_on_strangers(self) -> None:
        """An archive with none of the files that the recipe names is the wrong one."""
        for plan, archive, files in self._piece.archives(self._name):
            patterns = _patterns(plan, archive)
            named = [each for each in patterns if names_a_file(each)]
            is_like = any(self._matches(archive, files, each) for each in named or patterns)
            if (
                patterns
                and not is_like
                and not any(map(self._around(archive, files).has, patterns))
            ):
                self._piece.given_up.add(archive.url)
                self._piece.mismatches.append(
                    XpusdkError(
                        f"{archive.label} has nothing that the recipe looks for",
                        where=archive.url,
                        hint=f"check the `url` of {self._name}, and what the mirror holds",
                    )
                )

    def mend_expected_files(self) -> None:
        """`expect` has no table by distro, so a file on which the archives disagree goes."""
        component = self._piece.lockfile.components[self._name]
        table, base = component.role.table(self._name), component.variants[-1]
        places: dict[tuple[str | int, ...], dict[Archive, Tree]] = {}
        for plan, archive, files in self._piece.archives(self._name):
            variant = component.variant_for(plan.selection.active)
            owner = variant if "expect" in variant.own_keys else base
            place = _table_of(table, component.variants, component.variants.index(owner))
            places.setdefault(place, {})[archive] = files
        for place, archives in places.items():
            old = next(iter(archives)).expect
            new = tuple(filter(None, (self._expected_instead(path, archives) for path in old)))
            if new != old:
                self._piece.change([Change(place, "expect", list(dict.fromkeys(new)) or None)])

    def _expected_instead(self, path: str, archives: Mapping[Archive, Tree]) -> str | None:
        guesses = {a: self._matches(a, files, escape(path)) for a, files in archives.items()}
        firsts = {next(iter(each), None) for each in guesses.values()}
        if firsts == {escape(path)}:
            return path
        glob = firsts.pop() if len(firsts) == 1 else None
        # A name that had to be escaped is no path.
        new = glob if glob and "[" not in glob else None
        edit = (
            f"change {write.value(path)} to {write.value(new)}"
            if new
            else f"take {write.value(path)} out"
        )
        lacking = [each for each in archives if guesses[each] != [escape(path)]]
        hint = f"in `expect` of {self._name}, {edit}"
        self._note(lacking, path, "an expected file", guesses[lacking[0]], hint)
        return new

    def mend_copy_rules(self) -> None:
        """It starts at the end, because an edit moves the tables below it."""
        piece, start = self._piece, len(self._piece.mismatches)
        for number, table in reversed(list(enumerate(tables_of(piece.text, "steps")))):
            if table.get("component") == self._name and not table.get("optional"):
                for pattern in reversed(table.get("copy", {})):
                    self._mend_copy_rule(Mention("steps", number, "copy", pattern))
        piece.mismatches[start:] = reversed(piece.mismatches[start:])

    def _mend_copy_rule(self, item: Mention) -> None:
        piece = self._piece
        when = piece.lockfile.steps[item.number].when
        active = [
            s for s, p in piece.plans.items() if self._name in p.copied and holds(when, s.active)
        ]
        found = {
            p.selection: (a, f) for p, a, f in piece.archives(self._name) if p.selection in active
        }
        guesses = {s: self._matches(*each, item.text) for s, each in found.items()}
        for group, hint in piece.take_guesses(item, guesses, active):
            archives = [found[each][0] for each in group]
            self._note(archives, item.text, "a match for a copy step", guesses[group[0]], hint)

    def _note(
        self, archives: Sequence[Archive], path: str, role: str, guesses: Sequence[str], hint: str
    ) -> None:
        first = archives[0]
        files = self._piece.files_of(first)
        assert files is not None
        plain = lacks(first, files, root_of(first, files), path, role)
        found = [plain.found or "", f"nearest: {abridged(guesses, _NEAREST) or 'nothing like it'}"]
        if others := [*dict.fromkeys(each.label for each in archives if each.label != first.label)]:
            found.append(f"it is also missing from {', '.join(others)}")
        self._piece.mismatches.append(
            XpusdkError(
                plain.what, where=plain.where, expected=plain.expected, found=found, hint=hint
            )
        )


def _remove_escaping_links(piece: Workpiece, name: str) -> None:
    links: dict[str, dict[Selection, XpusdkError]] = {}
    outcomes: dict[object, Sequence[XpusdkError]] = {}
    for plan, archive, files in piece.archives(name):
        steps = tuple(step for step in plan.steps if step.component == name)
        if (archive, steps) not in outcomes:
            try:
                require_fit(archive, steps, files)
                outcomes[archive, steps] = ()
            except XpusdkError as error:
                outcomes[archive, steps] = error.problems or [error]
        for problem in outcomes[archive, steps]:
            if isinstance(problem, EscapingLinkError):
                links.setdefault(str(problem.subject[0]), {})[plan.selection] = problem
    for path, problems in links.items():
        first = next(iter(problems.values()))
        first.hint = piece.add_step(name, {"remove": [escape(path)]}, problems)
        piece.mismatches.append(first)
