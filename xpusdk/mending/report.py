"""One report of all that does not fit, with the facts that a bug report needs, and the edit."""

from __future__ import annotations

import difflib
import platform
from collections.abc import Iterator, Mapping, Sequence
from posixpath import basename, dirname

from xpusdk import __version__
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.presets import preset_summaries
from xpusdk.sdk.libraries import is_library_name
from xpusdk.sdk.tree import Tree
from xpusdk.text import abridged
from xpusdk.urls import without_secrets

_LISTED_FOLDERS = 40
_LISTED_FILES = 8
_LISTED_LIBRARIES = 60


class MisfitReport(XpusdkError):
    """An error, followed by what it was found with and the patch that mends it."""

    may_be_cut = False

    def __init__(
        self, error: XpusdkError, facts: Sequence[str], patch: Sequence[str], advice: Sequence[str]
    ) -> None:
        super().__init__(
            error.what,
            kind=error.kind,
            where=error.where,
            expected=error.expected,
            found=error.found,
            hint=error.hint,
            problems=error.problems,
        )
        self._error = error
        self._facts = facts
        self._patch = patch
        self._advice = advice

    def _lines(self, *, with_hint: bool) -> list[str]:
        parts = (self._facts, self._advice, self._patch)
        rest = (line for part in parts if part for line in ("", *part))
        return [*self._error._lines(with_hint=with_hint), *rest]

    def to_json(self) -> dict[str, object]:
        """Return the error as `--json` prints it."""
        texts = {"facts": self._facts, "patch": self._patch}
        more = {
            key: "".join(f"{without_secrets(e)}\n" for e in text) for key, text in texts.items()
        }
        return {**super().to_json(), **more}


def patch_between(old: str, new: str, file_name: str) -> list[str]:
    """Return the lines of a patch, as `git apply` and `patch -p1` take it."""
    before, after = (
        text.replace("\r\n", "\n").removesuffix("\n").split("\n") for text in (old, new)
    )
    return list(
        difflib.unified_diff(before, after, f"a/{file_name}", f"b/{file_name}", n=1, lineterm="")
    )


def facts_of(
    text: str, archives: Mapping[Archive, Tree], in_full: Sequence[str], *, with_libraries: bool
) -> Iterator[str]:
    """Describe the archives: all folders of those whose URL is `in_full`, and perhaps libraries."""
    system = f"Python {platform.python_version()} on {platform.machine()}"
    yield f"This is xpusdk {__version__}, with {system}. {_origin(text)}"
    if archives:
        yield "These archives have arrived, and are kept in the store:"
    layouts: dict[tuple[str, ...], str] = {}
    for archive, files in archives.items():
        pin = archive.require_pin()
        yield f"  {archive.label}: {archive.url}"
        yield f"    sha256 {pin.sha256}, {pin.size:,} bytes"
        if archive.url in in_full or with_libraries:
            top, lines = _listing(files, only_libraries=archive.url not in in_full)
            start = f"    {top or 'its top folder'} holds"
            if lines in layouts:
                yield f"{start} the same paths as {layouts[lines]}"
            elif lines:
                layouts[lines] = archive.label
                yield start + (":" if archive.url in in_full else " these libraries:")
                yield from (f"      {line}" for line in lines)


def _origin(text: str) -> str:
    """`init` names the preset, or repeats its summary, in the first line."""
    first = text.partition("\n")[0]
    for name, summary in preset_summaries().items():
        if name in first or summary in first:
            return f"The recipe is from the preset {name}."
    return "The recipe names no preset."


def _listing(files: Tree, *, only_libraries: bool) -> tuple[str, tuple[str, ...]]:
    """The one folder that holds everything, and a line for each folder below it that has files."""
    tops = files.names_in("")
    top = tops[0] if len(tops) == 1 and files.is_folder(tops[0]) else ""
    paths = (each for each in files.walk(top) if not files.is_folder(each))
    folders = grouped((dirname(p), p) for p in paths if is_library_name(p) or not only_libraries)

    def described(path: str) -> str:
        entry = files.entries[path]
        return basename(path) + (f" -> {entry.value}" if entry.kind == "link" else "")

    with_libraries = {folder for folder, each in folders.items() if any(map(is_library_name, each))}
    shown = sorted(folders, key=lambda each: (each not in with_libraries, each.count("/"), each))
    lines = []
    for folder in sorted(shown[:_LISTED_FOLDERS]):
        count = _LISTED_LIBRARIES if folder in with_libraries else _LISTED_FILES
        name = folder.removeprefix(top).lstrip("/") or "."
        lines.append(f"{name}/: {abridged(folders[folder], count, described)}")
    if len(shown) > _LISTED_FOLDERS:
        lines.append(f"and {len(shown) - _LISTED_FOLDERS:,} more folders")
    return top, tuple(lines)
