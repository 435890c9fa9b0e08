"""Mend what a recipe says about the SDK tree: its libraries, its headers and its search paths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from glob import escape
from posixpath import dirname

from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import holds
from xpusdk.lockfile.selection import Selection
from xpusdk.mending.nearest import Vicinity, similar_names
from xpusdk.mending.tables import Mention, tables_of
from xpusdk.mending.workpiece import Workpiece
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.resolved import Memo, ResolvedSdk, lacks_include_folder, lacks_library, resolve_sdk
from xpusdk.sdk.steps import root_of
from xpusdk.sdk.tree import Tree, is_glob, join, matches
from xpusdk.text import abridged

_NEAREST = 3
_LISTED_NAMES = 40
_LIBRARY_KEYS = ("link", "vendor", "dlopen")


class TreeMender:
    """It judges only the selections whose archives are all at hand, and fit their steps."""

    def __init__(self, piece: Workpiece) -> None:
        self._piece = piece
        self._memo = Memo()
        self._made: tuple[str, dict[Selection, ResolvedSdk]] = "", {}

    @property
    def sdks(self) -> dict[Selection, ResolvedSdk]:
        """The SDKs that the lockfile now makes."""
        piece = self._piece
        if self._made[0] != piece.text:
            self._made = piece.text, {}
            for selection, plan in piece.plans.items():
                trees = {name: piece.files_of(archive) for name, archive in plan.copied.items()}
                contents = {name: files for name, files in trees.items() if files}
                try:
                    if len(contents) == len(trees):
                        self._made[1][selection] = resolve_sdk(plan, contents, None, self._memo)
                except XpusdkError:
                    # The trial of the mended lockfile reports it.
                    continue
        return self._made[1]

    def mend(self) -> None:
        """Make each such SDK have what the lockfile uses."""
        for name in dict.fromkeys(n for _, use in self._piece.lockfile.uses for n in use.libraries):
            users = [s for s, sdk in self.sdks.items() if name in sdk.plan.usage.libraries]
            self.supply(name, XpusdkError(f"the lockfile uses {name}, which no step copies"), users)
        self._mend_items("uses", _LIBRARY_KEYS, _library_like)
        self._mend_items("uses", ("include-dirs",), _folder_like)
        self._mend_items("uses", ("wheel-files",), _files_like)
        self._mend_items("steps", ("search-path",), _files_like)

    def supply(self, name: str, problem: XpusdkError, users: Iterable[Selection]) -> bool:
        """Copy a library that an SDK lacks and its archives have. Return whether there is one."""
        homes: dict[tuple[str, str], list[Selection]] = {}
        known: dict[object, str | None] = {}
        for selection in users:
            sdk = self.sdks[selection]
            if _would_keep(sdk, name) and (home := _home_of(name, sdk, known)):
                homes.setdefault(home, []).append(selection)
        for (component, pattern), selections in homes.items():
            action = {"copy": {pattern: self._piece.lockfile.library_dirs[0]}}
            self._piece.mismatches.append(
                XpusdkError(
                    problem.what,
                    where=_sdks_of(selections),
                    found=f"{component} has {pattern}",
                    hint=self._piece.add_step(component, action, selections),
                )
            )
        return bool(homes)

    def _mend_items(
        self, array: str, keys: Collection[str], like: Callable[[ResolvedSdk, str], list[str]]
    ) -> None:
        """It starts at the end, because an edit moves the tables below it."""
        piece, start = self._piece, len(self._piece.mismatches)
        for number, table in reversed(list(enumerate(tables_of(piece.text, array)))):
            for key in (each for each in table if each in keys):
                for text in reversed(table[key]):
                    active = [
                        selection
                        for selection, plan in piece.plans.items()
                        if holds(table.get("when", ()), selection.active)
                        and table.get("component") in (None, *plan.archives)
                    ]
                    self._mend_item(Mention(array, number, key, text), active, like)
        piece.mismatches[start:] = reversed(piece.mismatches[start:])

    def _mend_item(
        self, item: Mention, active: list[Selection], like: Callable[[ResolvedSdk, str], list[str]]
    ) -> None:
        sdks = {each: self.sdks[each] for each in active if each in self.sdks}
        guesses = {selection: like(sdk, item.text) for selection, sdk in sdks.items()}
        for group, hint in self._piece.take_guesses(item, guesses, active):
            nearest = abridged(guesses[group[0]], _NEAREST) or "nothing like it"
            self._piece.mismatches.append(
                XpusdkError(
                    _what_is_lacking(item, sdks[group[0]]),
                    where=_sdks_of(group),
                    found=[_holdings(item, sdks[group[0]]), f"nearest: {nearest}"],
                    hint=hint,
                )
            )


def _sdks_of(selections: Iterable[Selection]) -> str:
    return f"the SDK for {', '.join(dict.fromkeys(each.distro for each in selections))}"


def _what_is_lacking(item: Mention, sdk: ResolvedSdk) -> str:
    if item.key in _LIBRARY_KEYS:
        return lacks_library(item.text, sdk.plan)
    if item.key == "include-dirs":
        return lacks_include_folder(item.text)
    return f"`{item.text}` in `{item.key}` matches no file of the SDK tree"


def _holdings(item: Mention, sdk: ResolvedSdk) -> str:
    if item.key in _LIBRARY_KEYS:
        return abridged(list(sdk.libraries), _LISTED_NAMES) or "no libraries"
    folder = dirname(item.text)
    while not sdk.tree.is_folder(folder):
        folder = dirname(folder)
    names = abridged(sdk.tree.names_in(folder), _LISTED_NAMES)
    return f"{folder or 'the top folder'} holds {names or 'nothing'}"


def _has_library(sdk: ResolvedSdk, name: str) -> bool:
    """A file of that name which is no library is another fault, which no new name would mend."""
    return any(matches(each, [name]) for each in sdk.file_names)


def _would_keep(sdk: ResolvedSdk, name: str) -> bool:
    """Whether an SDK lacks a library, has no other generation of it, and removes it in no step."""
    removed = [pattern for step in sdk.plan.steps for pattern in step.remove]
    is_removed = any(matches(join(folder, name), removed) for folder in sdk.plan.library_dirs)
    is_outdated = name != library_stem(name) and library_stem(name) in sdk.libraries.stems
    return not (_has_library(sdk, name) or is_removed or is_outdated)


def _home_of(
    name: str, sdk: ResolvedSdk, known: dict[object, str | None]
) -> tuple[str, str] | None:
    """The component that has a library, and a glob for it and its other names."""
    for component, archive in sdk.plan.components.items():
        if archive not in known and not archive.source.is_prefix:
            files = sdk.contents[component]
            found = Vicinity(files, root_of(archive, files), ()).moved(name)
            known[archive] = next(iter(found), None)
        if path := known.get(archive):
            glob = name if is_glob(name) else f"{library_stem(name)}*"
            return component, join(dirname(path), glob)
    return None


def _library_like(sdk: ResolvedSdk, name: str) -> list[str]:
    if _has_library(sdk, name):
        return [name]
    return similar_names(name.rstrip("*"), sdk.file_names, sdk.plan.usage.libraries)


def _folder_like(sdk: ResolvedSdk, folder: str) -> list[str]:
    if sdk.tree.locate(folder) is not None:
        return [folder]
    taken = sdk.plan.usage.include_dirs
    found = _vicinity(sdk.tree, map(escape, taken)).instead_of(escape(folder))
    return [each for each in found if sdk.tree.is_folder(each) and each not in taken]


def _files_like(sdk: ResolvedSdk, pattern: str) -> list[str]:
    if any(sdk.tree.file_at(path) for _, path in sdk.tree.glob(pattern)):
        return [pattern]
    rivals = (join(dirname(pattern), name) for name in sdk.plan.usage.libraries)
    found = _vicinity(sdk.tree, rivals).instead_of(pattern)
    return [each for each in found if each != pattern]


def _vicinity(tree: Tree, patterns: Iterable[str]) -> Vicinity:
    return Vicinity(tree, "", list(patterns))
