"""Run a plan's steps as `rm -rf` and `cp -r --remove-destination` would, on trees in memory."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.model import Step
from xpusdk.lockfile.plan import Archive
from xpusdk.sdk.tree import FOLDER, Entry, LeavesTreeError, Tree, is_glob, join

_ARCHIVE_SUFFIX = re.compile(r"(\.tar)?\.(gz|bz2|xz|zst)$|\.(tar|tgz|tbz2|txz|zip|whl|deb|conda)$")
_LISTED_NAMES = 12


class _Source(NamedTuple):
    """What a step copies from."""

    archive: Archive
    contents: Tree
    root: str
    follow_symlinks: bool


def root_of(archive: Archive, contents: Tree) -> str:
    """The folder of an archive that its copy steps start from."""
    if archive.root is not None:
        place = contents.locate(archive.root)
        if place is not None and contents.is_folder(place):
            return place
        if not archive.override:
            raise _lacks(archive, contents, "", archive.root, "its `root` folder")
    if archive.format:
        # A package holds the paths that it installs, with no folder around them.
        return ""
    namesake = _ARCHIVE_SUFFIX.sub("", archive.file_name)
    if contents.is_folder(namesake):
        return namesake
    # macOS keeps `._*` files under __MACOSX, and those are already left out.
    names = [name for name in contents.names_in("") if name[0] != "." and name != "__MACOSX"]
    return names[0] if len(names) == 1 and contents.is_folder(names[0]) else ""


def run_steps(
    steps: Iterable[Step], archives: Mapping[str, Archive], contents: Mapping[str, Tree]
) -> tuple[Tree, list[str]]:
    """The SDK tree made of the components in `contents`, and a note for each overwritten file."""
    tree = Tree()
    notes: list[str] = []
    roots = {name: root_of(archives[name], files) for name, files in contents.items()}
    problems = [
        _lacks(archives[name], files, roots[name], path, "an expected file")
        for name, files in contents.items()
        for path in archives[name].expect
        if files.locate(join(roots[name], path)) is None
    ]
    for step in steps:
        if step.component is not None and step.component not in contents:
            continue
        for pattern in step.remove:
            for _, path in list(tree.glob(pattern)):
                if path in tree.entries:
                    tree.remove(path)
        for pattern, destination in step.copy:
            name = step.component or ""
            try:
                source = _Source(archives[name], contents[name], roots[name], step.follow_symlinks)
                notes += _copy(source, pattern, destination, tree)
            except XpusdkError as problem:
                problems.append(problem)
        # These may concern any component's files.
        for path, target in step.symlink if len(contents) == len(archives) else ():
            try:
                _symlink(tree, path, target)
            except XpusdkError as problem:
                problems.append(problem)
    for path, entry in tree.entries.items():
        if entry.kind == "link":
            try:
                tree.resolve(path)
            except LeavesTreeError:
                reason = f"the link `{path}` -> `{entry.value}` leaves the SDK tree"
                owner = archives.get(entry.component)
                problems.append(_misfit(owner, reason) if owner else XpusdkError(reason))
    raise_together("the archives do not fit the lockfile's steps", problems)
    return tree, notes


def require_fit(archive: Archive, steps: Iterable[Step], contents: Tree) -> None:
    """Try the steps on one archive alone, less the symlinks, which may lead to another's files."""
    alone = (step._replace(symlink=()) for step in steps)
    run_steps(alone, {archive.component: archive}, {archive.component: contents})


def _copy(source: _Source, pattern: str, destination: str, tree: Tree) -> list[str]:
    archive, contents = source.archive, source.contents
    matches = [path for _, path in contents.glob(pattern, source.root)]
    if not matches:
        raise _lacks(archive, contents, source.root, pattern, "a match for a copy step")
    notes = []
    try:
        folder = tree.resolve(destination)
        _place(tree, folder, FOLDER)
        for match in matches:
            for target, entry in _walk(source, match, join(folder, posixpath.basename(match))):
                old = _place(tree, target, entry._replace(component=archive.component))
                if old and old.value != entry.value:
                    notes.append(f"{target} from {archive.component} replaces {old.component}'s")
    except XpusdkError as problem:
        raise _misfit(archive, problem.what) from None
    return notes


def _walk(
    source: _Source, path: str, target: str, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, Entry]]:
    """What a copy of `path` to `target` makes, parents first."""
    if source.follow_symlinks:
        place = source.contents.locate(path)
        if not place or place in above:
            raise XpusdkError(f"the link `{path}` leads to nothing in the archive, or in a circle")
        path = place
    yield target, source.contents.entries[path]
    for name in source.contents.names_in(path):
        yield from _walk(source, join(path, name), join(target, name), (*above, path))


def _symlink(tree: Tree, path: str, target: str) -> None:
    """A glob as the target follows a SONAME from version to version: the shortest match wins."""
    folder, name = posixpath.split(path)
    folder = tree.resolve(folder)
    path = join(folder, name)
    if is_glob(target):
        found = (spelled for spelled, match in tree.glob(target, folder) if match != path)
        target = min(found, key=len, default=target)
    place = tree.locate(join(folder, target)) if not target.startswith("/") else None
    if not place or place == path:
        raise XpusdkError(f"the link `{path}` -> `{target}` would lead to nothing in the SDK tree")
    _place(tree, path, Entry("link", target, component=tree.entries[place].component))


def _place(tree: Tree, path: str, entry: Entry) -> Entry | None:
    """Put an entry in the tree, and return the one that it replaces."""
    old = tree.entries.get(path)
    if entry.kind == "special":
        raise XpusdkError(f"`{path}` would be a device or a pipe")
    if old and (old.kind == "folder") != (entry.kind == "folder"):
        raise XpusdkError(f"a {entry.kind} cannot replace the {old.kind} `{path}`")
    tree.put(path, entry)
    return old


def _misfit(archive: Archive, reason: str) -> XpusdkError:
    return XpusdkError(
        f"{archive.label} cannot be copied: {reason}", where=archive.override or archive.url
    )


def _lacks(archive: Archive, contents: Tree, root: str, path: str, role: str) -> XpusdkError:
    """Show what the deepest folder that does exist holds instead."""
    folder = root
    for part in path.split("/")[:-1]:
        inner = contents.locate(join(folder, part))
        if inner is None or not contents.is_folder(inner):
            break
        folder = inner
    names = contents.names_in(folder)
    shown = ", ".join(names[:_LISTED_NAMES]) + (", ..." if len(names) > _LISTED_NAMES else "")
    return XpusdkError(
        f"{archive.label} lacks {role}",
        where=archive.override or archive.url,
        expected=join(root, path),
        found=f"{folder or 'the top folder'} holds {shown or 'nothing'}",
    )
