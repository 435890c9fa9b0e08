"""Run a plan's steps as `rm -rf` and `cp -r --remove-destination` would, on trees in memory."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from xpusdk import formats
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.lockfile.model import OWN_FOLDERS, Step
from xpusdk.lockfile.plan import Archive, parts_of
from xpusdk.lockfile.table import MAX_PROBLEMS
from xpusdk.sdk.conda import merged_prefix
from xpusdk.sdk.tree import FOLDER, MAX_ENTRIES, Entry, LeavesTreeError, Tree, is_glob, join

_LISTED_NAMES = 12
_MAX_BYTES = 64 << 30


class EscapingLinkError(XpusdkError):
    """A copied link leaves the SDK tree. Its `subject` is the link's path there."""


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
            raise lacks(archive, contents, "", archive.root, "its `root` folder")
    if formats.key_for(archive.inner[-1]) if archive.inner else archive.format:
        # A package holds the paths that it installs, with no folder around them.
        return ""
    namesake = formats.stem_of(archive.file_name)
    if contents.is_folder(namesake):
        return namesake
    # macOS keeps `._*` files under __MACOSX, and those are already left out.
    names = [name for name in contents.names_in("") if name[0] != "." and name != "__MACOSX"]
    return names[0] if len(names) == 1 and contents.is_folder(names[0]) else ""


def run_steps(
    steps: Iterable[Step], archives: Mapping[str, Archive], contents: Mapping[str, Tree]
) -> tuple[Tree, list[str]]:
    """Return the tree made of the components in `contents`, and a note for each replaced file."""
    run = _Run(archives, contents)
    for step in steps:
        if step.component is None or run.has(step.component):
            run.apply(step)
    run.mend_links()
    problems = [*run.absent_files(), *run.problems, *_escapes(run.tree, archives)]
    raise_together("the archives do not fit the lockfile's steps", problems[:MAX_PROBLEMS])
    return run.tree, run.notes


class _Run:
    """The tree while the steps make it, and what they have to say."""

    def __init__(self, archives: Mapping[str, Archive], contents: Mapping[str, Tree]) -> None:
        self._archives = archives
        self._contents = contents
        self._roots = {name: root_of(archives[name], files) for name, files in contents.items()}
        self._prefixes: dict[str, Tree] = {}
        # By its path in the tree: where each link was copied from.
        self._links: dict[str, tuple[_Source, str]] = {}
        self._copied = self._copied_bytes = 0
        self._removed: set[str] = set()
        self.tree = Tree()
        self.notes: list[str] = []
        self.problems: list[XpusdkError] = []

    def has(self, name: str) -> bool:
        """Return whether all the archives that a component's steps copy from are at hand."""
        return name in self._contents and all(part in self._contents for part in self._parts(name))

    def _parts(self, name: str) -> list[str]:
        if not self._archives[name].source.is_prefix:
            return [name]
        return [each.component for each in parts_of(name, self._archives)]

    def _files_of(self, name: str) -> Tree:
        if not self._archives[name].source.is_prefix:
            return self._contents[name]
        if name not in self._prefixes:
            self._prefixes[name] = merged_prefix({n: self._contents[n] for n in self._parts(name)})
        return self._prefixes[name]

    def absent_files(self) -> Iterator[XpusdkError]:
        """Yield a problem for each expected file that an archive lacks."""
        for name, files in self._contents.items():
            for path in self._archives[name].expect:
                if files.locate(join(self._roots[name], path)) is None:
                    yield lacks(
                        self._archives[name], files, self._roots[name], path, "an expected file"
                    )

    def apply(self, step: Step) -> None:
        """Run one step. What fails goes to `problems`."""
        for pattern in step.remove:
            for _, path in list(self.tree.glob(pattern)):
                if path in self.tree.entries:
                    self._removed.update(self.tree.entries[p].value for p in self.tree.walk(path))
                    self.tree.remove(path)
        for pattern, destination in step.copy:
            name = step.component or ""
            source = _Source(
                self._archives[name], self._files_of(name), self._roots[name], step.follow_symlinks
            )
            if not step.optional or any(source.contents.glob(pattern, source.root)):
                with self._noting_problems():
                    self._copy(source, pattern, destination)
        # These may concern any component's files.
        if not self._archives.keys() <= self._contents.keys():
            return
        for path, target in step.symlink:
            with self._noting_problems():
                _symlink(self.tree, path, target)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except XpusdkError as problem:
            if self._is_over_the_limit():
                raise
            self.problems.append(problem)

    def _is_over_the_limit(self) -> bool:
        return self._copied >= MAX_ENTRIES or self._copied_bytes > _MAX_BYTES

    def _copy(self, source: _Source, pattern: str, destination: str) -> None:
        archive, contents = source.archive, source.contents
        if not (matches := [path for _, path in contents.glob(pattern, source.root)]):
            raise lacks(archive, contents, source.root, pattern, "a match for a copy step")
        try:
            folder = self.tree.resolve(destination)
            _place(self.tree, folder, FOLDER)
            for match in matches:
                self._copy_path(source, match, join(folder, posixpath.basename(match)))
        except XpusdkError as problem:
            raise _misfit(archive, problem.what) from None

    def _copy_path(self, source: _Source, start: str, destination: str) -> None:
        for path, target in _walk(source, start, destination):
            entry = source.contents.entries[path]
            self._put(target, entry._replace(component=entry.component or source.archive.component))
            if entry.kind == "link":
                self._links[target] = source, path

    def mend_links(self) -> None:
        """A link whose file was not copied becomes that file. If there is none, the link goes."""
        if not self._archives.keys() <= self._contents.keys():
            return
        for target, (source, path) in self._links.items():
            file = source.contents.file_at(path) if _dangles(self.tree, target) else None
            # What a step has removed stays removed.
            if file and file.value not in self._removed:
                self.tree.remove(target)
                self._copy_path(source._replace(follow_symlinks=True), path, target)
        for path in [path for path in self.tree.entries if _dangles(self.tree, path)]:
            self.tree.remove(path)

    def _put(self, target: str, entry: Entry) -> None:
        self._copied += 1
        self._copied_bytes += entry.size
        if self._is_over_the_limit():
            raise XpusdkError(
                f"the steps copy more than the limit of {MAX_ENTRIES:,} files or 64 GiB"
            )
        old = _place(self.tree, target, entry)
        # A provider holds its SDK's files, though perhaps patched.
        if (
            old
            and old.value != entry.value
            and old.component != self._archives[entry.component].role.provider
        ):
            self.notes.append(f"{target} from {entry.component} replaces {old.component}'s")


def _dangles(tree: Tree, path: str) -> bool:
    """A link that leaves the tree is an error, and does not count here."""
    if path not in tree.entries or tree.entries[path].kind != "link":
        return False
    try:
        return bool(place := tree.resolve(path)) and place not in tree.entries
    except LeavesTreeError:
        return False


def _escapes(tree: Tree, archives: Mapping[str, Archive]) -> Iterator[XpusdkError]:
    """What leads out of the tree, or was put into xpusdk's own folders through a link."""
    for name in OWN_FOLDERS:
        if name in tree.entries:
            yield XpusdkError(f"a step writes through a link into `{name}`, which is xpusdk's own")
    for path, entry in tree.entries.items():
        if entry.kind == "link":
            try:
                tree.resolve(path)
            except LeavesTreeError:
                reason = f"the link `{path}` -> `{entry.value}` leaves the SDK tree"
                owner = archives.get(entry.component)
                error = _misfit(owner, reason) if owner else XpusdkError(reason)
                yield EscapingLinkError(error.what, where=error.where, subject=(path,))


def require_fit(archive: Archive, steps: Iterable[Step], contents: Tree) -> None:
    """Try the steps on one archive alone, less the symlinks, which may lead to another's files."""
    if archive.source.is_prefix:
        return
    alone = (step._replace(symlink=()) for step in steps)
    run_steps(alone, {archive.component: archive}, {archive.component: contents})


def _walk(
    source: _Source, path: str, target: str, above: tuple[str, ...] = ()
) -> Iterator[tuple[str, str]]:
    """Each path that a copy of `path` to `target` takes, and where it goes. Parents come first."""
    if source.follow_symlinks:
        place = source.contents.locate(path)
        if not place or place in above:
            raise XpusdkError(f"the link `{path}` leads to nothing in the archive, or in a circle")
        path = place
    yield path, target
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


def lacks(archive: Archive, contents: Tree, root: str, path: str, role: str) -> XpusdkError:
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
