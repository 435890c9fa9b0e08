"""A tool's one folder in the store. With nothing to do, this opens no store."""

from __future__ import annotations

import atexit
import hashlib
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from xpusdk import __version__
from xpusdk.builder.places import package_folder, tool_folder
from xpusdk.errors import XpusdkError, raise_together
from xpusdk.events import Note
from xpusdk.fetcher.tree.stamp import OWN, STAMP
from xpusdk.files import read_sealed, share, write_sealed
from xpusdk.lockfile.plan import Archive, missing_pins
from xpusdk.scratch import temporary_folder
from xpusdk.settings import Config
from xpusdk.text import raw

if TYPE_CHECKING:
    from xpusdk.fetcher.client import Client

# It adds xpusdk's own files, given the folder as it is being made and where it will be.
Finish = Callable[[Path, Path], None]


class Folder(NamedTuple):
    """A tool that is ready to run."""

    root: Path
    # The folders for PATH, and the one for Python packages.
    programs: tuple[Path, ...]
    site: Path


class Additions(NamedTuple):
    """xpusdk's own files in a tool's folder."""

    finish: Finish = lambda staged, root: None
    # What they are made from, so that a new text gets a new folder.
    texts: tuple[str, ...] = ()


_NO_ADDITIONS = Additions()


def ready_folder(
    archives: Sequence[Archive], what: str, config: Config, additions: Additions = _NO_ADDITIONS
) -> Folder:
    """Return the folder of archives that are installed together. It is made or mended if needed."""
    raise_together(f"{what} is not pinned", missing_pins(archives))
    parts = [(a.component, a.require_pin().sha256, a.root, a.format, a.inner) for a in archives]
    is_a_tool = not all(each.role.provider for each in archives)
    place = tool_folder if is_a_tool else package_folder
    root = place(config.store, [__version__, parts, additions.texts])
    if folder := _whole(root):
        return folder
    from xpusdk.fetcher.client import open_client

    with (
        open_client(config) as client,
        client.store.turn(root.name, threading.Event(), config.report),
    ):
        if not client.store.is_lasting:
            root = _elsewhere(root, what, is_a_tool=is_a_tool)
        return _whole(root) or _unpacked(root, archives, what, client, additions.finish)


def _elsewhere(root: Path, what: str, *, is_a_tool: bool) -> Path:
    """With a read-only store, providers last for this run. A build folder remembers a tool."""
    if is_a_tool:
        hint = "name a store that you can write to with XPUSDK_STORE"
        raise XpusdkError(f"the store is read-only, and does not have {what}", hint=hint)
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(temporary_folder()) / root.name


def _whole(root: Path) -> Folder | None:
    """The folder, if every file looks as it did when it was made."""
    stamp = read_sealed(root / STAMP)
    if stamp is None or stamp["look"] != _look(root, root):
        return None
    return Folder(root, tuple(root / each for each in stamp["programs"]), root / stamp["site"])


def _look(folder: Path, root: Path) -> str:
    """No ctime: the files are hard links, and each further link to one changes that."""
    facts, pending = [os.fspath(root)], [(os.fspath(folder), "")]
    for place, inner in pending:
        needed_mode = 0o500 if "/bin" in inner or "/libexec" in inner else 0o400
        with os.scandir(place) as listing:
            for item in listing:
                path = f"{inner}/{item.name}"
                if item.name == "__pycache__" or path == f"/{STAMP}":
                    continue
                if item.is_dir(follow_symlinks=False):
                    pending.append((item.path, path))
                else:
                    status = item.stat(follow_symlinks=False)
                    mode = status.st_mode & needed_mode
                    facts.append(f"{path} {status.st_size} {status.st_mtime_ns} {mode}")
    return hashlib.sha256(raw("\n".join(sorted(facts)))).hexdigest()


def _unpacked(
    root: Path, archives: Sequence[Archive], what: str, client: Client, finish: Finish
) -> Folder:
    from xpusdk.builder.tools.files import write_files
    from xpusdk.builder.tools.layout import layout_of

    if root.exists():
        client.report(Note(f"{what} in the store was damaged, and is unpacked again", "warning"))
    contents, staged = client.contents_of(archives, what), client.store.new_folder()
    layout = layout_of(archives, contents)
    write_files(staged, root, layout, contents.values())
    (staged / OWN).mkdir()
    (staged / OWN / "users").touch()
    finish(staged, root)
    _share_all(staged, root.parent)
    stamp = {"look": _look(staged, root), "programs": layout.program_folders, "site": layout.site}
    write_sealed(staged / STAMP, stamp)
    share(staged / STAMP, root.parent)
    if os.path.lexists(root):
        root.rename(client.store.new_folder() / "damaged")
    staged.rename(root)
    return Folder(root, tuple(root / each for each in layout.program_folders), root / layout.site)


def _share_all(folder: Path, model: Path) -> None:
    for parent, _, names in os.walk(folder):
        for made in (Path(parent), *(Path(parent, name) for name in names)):
            if not made.is_symlink():
                share(made, model)
