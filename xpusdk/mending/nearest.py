"""Guess where a vendor has moved a file or a folder, or what it is now called."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from difflib import SequenceMatcher
from fnmatch import fnmatchcase
from glob import escape
from posixpath import basename, dirname, splitext

from xpusdk.sdk.libraries import is_library_name
from xpusdk.sdk.tree import Tree, is_glob, join

# With less, libfoo_dnn.so would pass for a new name of libfoo_blas.so.
_SAME_NAME = 0.75
_DEEPEST_ROOT = 4
_HEADERS = (".h", ".hpp", ".hh", ".cuh")


def has_match(tree: Tree, pattern: str, root: str = "") -> bool:
    """Return whether a glob matches anything."""
    return any(tree.glob(pattern, root))


def names_a_file(pattern: str) -> bool:
    """Return False for a glob such as `lib/*`, which takes whatever a folder holds."""
    return not basename(pattern).startswith("*")


def best_root(tree: Tree, patterns: Collection[str]) -> str | None:
    """Return the folder from which the most globs match, if any does."""
    folders = ["", *(p for p in tree.entries if tree.is_folder(p) and p.count("/") < _DEEPEST_ROOT)]
    scores = {each: sum(has_match(tree, p, each) for p in patterns) for each in folders}
    best = min(scores, key=lambda each: (-scores[each], len(each), each))
    return best if scores[best] else None


def similar_names(name: str, names: Iterable[str], rivals: Collection[str]) -> list[str]:
    """Return the names that may be new ones for this file, and are no nearer to a rival's."""
    core, kind = _core(name), _kind(name)
    others = {_core(each) for each in rivals if _kind(each) == kind} - {core}
    alike = {
        each: likeness
        for each in names
        if _kind(each) == kind
        and (likeness := _likeness(_core(each), core)) >= _SAME_NAME
        and _is_nearest(_core(each), core, others)
    }
    return sorted(alike, key=lambda each: (-alike[each], len(each), each))


class Vicinity:
    """The files below one folder, and all the globs that a recipe has for them."""

    def __init__(self, tree: Tree, root: str, patterns: Collection[str]) -> None:
        self._tree = tree
        self._root = root
        self._patterns = patterns
        self._paths = [p.removeprefix(f"{root}/") for p in tree.walk(root) if p != root]
        self._folders: dict[str, list[str]] = {}
        for path in sorted(self._paths):
            self._folders.setdefault(basename(path), []).append(dirname(path))

    def has(self, pattern: str) -> bool:
        """Return whether a glob matches anything."""
        return has_match(self._tree, pattern, self._root)

    def instead_of(self, pattern: str, *, wants_libraries: bool = False) -> list[str]:
        """Return the globs that could take the place of one that matches nothing, best first."""
        if names_a_file(pattern):
            found = self.moved(pattern) or self._renamed(pattern)
        else:
            found = self._folders_like(pattern, wants_libraries)
        return [each for each in dict.fromkeys(found) if self.has(each)]

    def moved(self, pattern: str) -> list[str]:
        """Return a glob for each folder that has a file of this name, but for linkers' stubs."""
        folder, name = dirname(pattern), basename(pattern)
        homes = {h for each, hs in self._folders.items() if fnmatchcase(each, name) for h in hs}
        rivals = [dirname(each) for each in self._patterns if basename(each) == name]
        ours = (h for h in homes if _is_nearest(h, folder, rivals) and not _has_stubs(h))
        return [join(escape(home), name) for home in _ranked(ours, folder)]

    def _renamed(self, pattern: str) -> list[str]:
        rivals = [basename(each).rstrip("*") for each in self._patterns]
        names = similar_names(basename(pattern).rstrip("*"), self._folders, rivals)
        return [
            escape(join(home, name)) + ("*" if pattern.endswith("*") else "")
            for name in names
            for home in _ranked(self._folders[name], dirname(pattern))
            if not _has_stubs(home)
        ]

    def _folders_like(self, pattern: str, wants_libraries: bool) -> list[str]:
        parts = pattern.split("/")
        fixed = next(number for number, part in enumerate(parts) if is_glob(part))
        folder, rest = "/".join(parts[:fixed]), "/".join(parts[fixed:])
        with_libraries = {dirname(each) for each in self._paths if is_library_name(each)}
        homes = with_libraries if wants_libraries else self._with_files_like(folder)
        ours = self._unclaimed(homes, pattern, folder, wants_libraries)
        found = []
        for home in (*self._followed(folder), *_ranked(ours, folder)):
            is_mixed = not wants_libraries and any(_is_below(e, home) for e in with_libraries)
            found.append(join(escape(home), "*.h" if is_mixed and rest == "*" else rest))
        return found

    def _unclaimed(
        self, homes: Iterable[str], pattern: str, folder: str, wants_libraries: bool
    ) -> list[str]:
        """The folders that no other glob copies from, and that suit no other lost one better."""
        taken, rivals = [], []
        for other in (each for each in self._patterns if each != pattern):
            if names_a_file(other) and not (wants_libraries and is_library_name(other)):
                continue
            if self.has(other):
                taken.append(dirname(other))
            elif _is_for_headers(dirname(other)) == _is_for_headers(folder):
                rivals.append(dirname(other))
        free = (each for each in homes if not any(_takes(other, each, folder) for other in taken))
        return [each for each in free if _is_nearest(each, folder, rivals) and not _has_stubs(each)]

    def _with_files_like(self, folder: str) -> set[str]:
        """The folders of this name, and those that hold headers, however deep."""
        homes = {join(each, basename(folder)) for each in self._folders.get(basename(folder), ())}
        if _is_for_headers(folder):
            for path in (each for each in self._paths if each.endswith(_HEADERS)):
                while path := dirname(path):
                    homes.add(path)
        names = similar_names(basename(folder), self._folders, ())
        return homes | {join(home, name) for name in names for home in self._folders[name]}

    def _followed(self, folder: str) -> list[str]:
        """Where the files have gone that the recipe names inside a folder."""
        homes = []
        for pattern in self._patterns:
            if folder and _is_below(pattern, folder) and not is_glob(pattern):
                tail = pattern.removeprefix(folder)
                moves = (f"/{each}" for each in self.moved(pattern)[:1])
                homes += [each.removesuffix(tail)[1:] for each in moves if each.endswith(tail)]
        return homes


def _has_stubs(folder: str) -> bool:
    return "stubs" in folder.split("/")


def _is_for_headers(folder: str) -> bool:
    return any(word in folder.lower() for word in ("inc", "header"))


def _takes(other: str, found: str, wanted: str) -> bool:
    """Whether another glob's folder overlaps the found one in a way that it did not the wanted."""
    is_inside = _is_below(found, other) and not _is_below(wanted, other)
    is_around = _is_below(other, found) and not _is_below(wanted, found)
    return found == other or is_inside or is_around


def _is_below(path: str, folder: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _ranked(folders: Iterable[str], wanted: str) -> Sequence[str]:
    """Of two that are equally alike, the outer one comes first."""
    return sorted(folders, key=lambda each: (_distance(each, wanted), each.count("/"), each))


def _is_nearest(found: str, wanted: str, rivals: Iterable[str]) -> bool:
    distance = _distance(found, wanted)
    return all(_distance(found, rival) >= distance for rival in rivals)


def _distance(one: str, other: str) -> tuple[bool, float]:
    """The first folder names the product, and so counts most."""
    return one.partition("/")[0] != other.partition("/")[0], -_likeness(one, other)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.lower(), other.lower()).ratio()


def _kind(name: str) -> str:
    return ".so" if is_library_name(name) else splitext(name)[1]


def _core(name: str) -> str:
    """`foo` for `libfoo.so.1`, since the rest is common to all libraries."""
    return (
        name.partition(".so")[0].removeprefix("lib") if _kind(name) == ".so" else splitext(name)[0]
    )
