"""A new component while `add` works on it, and the text of the lockfile that has it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from xpusdk.draft.project_files import ProjectFiles
from xpusdk.errors import UsageError, XpusdkError
from xpusdk.lockfile import edit, write
from xpusdk.lockfile.model import (
    DEFAULT_LIBRARY_DIRS,
    LOCK_VERSION,
    TOOLS,
    Change,
    Draft,
    Lockfile,
    SourceOptions,
)
from xpusdk.lockfile.plan import Plan, make_plan
from xpusdk.lockfile.read import parse
from xpusdk.lockfile.selection import select
from xpusdk.lockfile.sources import draft_source
from xpusdk.operations.transaction import Revision


class Addition(NamedTuple):
    """A new component, and all that the recipe gains with it so far."""

    name: str
    argument: str
    options: SourceOptions
    path: Path
    old_text: str | None
    old: Lockfile | None
    distro: str
    arch: str
    glibc: str | None
    features: Mapping[str, bool]
    project: ProjectFiles
    # What is known only from its archives.
    keys: Mapping[str, Any] = {}
    library_dirs: tuple[str, ...] = ()
    prefix: str | None = None
    later_tables: str = ""
    guesses: tuple[str, ...] = ()

    @property
    def draft(self) -> Draft:
        """What its arguments say."""
        return draft_source(self.argument, self.options)

    @property
    def tables(self) -> str:
        """The TOML that the recipe gains."""
        draft = self.draft
        path = (
            (draft.table,)
            if draft.table
            else (TOOLS if self.options.tool else "components", self.name)
        )
        return write.table(write.header(path), **{**draft.keys, **self.keys}) + self.later_tables

    @property
    def old_library_dirs(self) -> tuple[str, ...]:
        """Those that the lockfile has so far."""
        return self.old.library_dirs if self.old else DEFAULT_LIBRARY_DIRS

    def with_more(self, tables: str, guesses: Sequence[str]) -> Addition:
        """Return it with further tables, and a sentence for each guess."""
        return self._replace(
            later_tables=self.later_tables + tables, guesses=(*self.guesses, *guesses)
        )

    def plan_in(self, lockfile: Lockfile) -> Plan:
        """Return the plan of the selection that it is added for."""
        return make_plan(lockfile, select(lockfile, self.distro, self.features))


def first_revision(addition: Addition) -> Revision:
    """Return the lockfile with what the arguments alone say."""
    try:
        return Revision(addition.path, text := _text(addition), parse(text, str(addition.path)))
    except XpusdkError as error:
        what = f"the arguments for {addition.name} are not valid"
        raise UsageError(what, problems=error.problems or [error]) from None


def _text(addition: Addition) -> str:
    """The old lockfile with the new tables."""
    old, only = addition.old, addition.options.distro
    changes = []
    if addition.glibc:
        distros = old.distros if old and not only else [addition.distro]
        changes += [Change(("distros", name), "glibc", addition.glibc) for name in distros]
    folders = list(dict.fromkeys([*addition.old_library_dirs, *addition.library_dirs]))
    if len(folders) > len(addition.old_library_dirs):
        changes.append(Change((), "library-dirs", folders))
    if addition.prefix and old and old.wheel and not old.wheel.prefix:
        changes.append(Change(("wheel",), "prefix", addition.prefix))
    recipe = edit.with_changes(addition.old_text or _empty_recipe(addition), changes)
    return edit.with_tables(recipe, addition.tables)


def _empty_recipe(addition: Addition) -> str:
    top = write.table("", lock_version=LOCK_VERSION, default_distro=addition.distro)
    distro = write.value({"arch": addition.arch})
    return f"{top}\n[distros]\n{write.key(addition.distro)} = {distro}\n"


def rewritten(revision: Revision, addition: Addition) -> Revision:
    """The addition's recipe, with the revision's solutions and pins."""
    text = edit.with_pins(_text(addition), revision.lockfile.pins, revision.lockfile.solved, {})
    return revision.with_text(text).with_versions(revision.moved)
