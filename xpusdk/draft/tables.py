"""The guesses for a new component as tables of the lockfile, each with its reasons."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from glob import escape
from typing import Any

from xpusdk.draft.companions import own_packages
from xpusdk.draft.layout import Layout, layout_of_prefix
from xpusdk.draft.programs import build_programs
from xpusdk.draft.project_files import ProjectFiles
from xpusdk.draft.uses import uses_of
from xpusdk.lockfile import write
from xpusdk.lockfile.model import Usage
from xpusdk.lockfile.names import package_name
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.templates import with_placeholder
from xpusdk.sdk.conda import merged_prefix
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import root_of
from xpusdk.sdk.tree import Tree, join
from xpusdk.text import abridged

_NAMED = 8


def prefix_layout_for(
    archive: Archive, parts: Mapping[str, Tree], library_dir: str, project: ProjectFiles
) -> Layout:
    """Return the layout of a conda component. `parts` has its files, and those of its packages."""
    main = parts[archive.component]
    prefix, named = merged_prefix(parts), {package_name(archive.url).name, *project.words}
    programs = build_programs(own_packages(parts).values(), prefix, named)
    return layout_of_prefix(main, prefix, programs, library_dir)


def archive_keys(archive: Archive, contents: Tree, layout: Layout) -> dict[str, Any]:
    """Return the keys that say which files are meant, where the defaults are not right."""
    inner = [with_placeholder(glob, escape(archive.version)) for glob in archive.inner]
    keys: dict[str, Any] = {"version": archive.version or None}
    if inner:
        keys["inner"] = inner[0] if len(inner) == 1 else inner
    if layout.root != root_of(archive, contents):
        keys["root"] = with_placeholder(layout.root, archive.version) or "."
    return keys


def step_table(component: str, layout: Layout) -> tuple[str, list[str]]:
    """Return the steps that copy the component into the SDK tree."""
    tables = [write.table("\n[[steps]]", component=component, copy=dict(layout.copy))]
    if layout.optional:
        copy = dict(layout.optional)
        tables.append(write.table("\n[[steps]]", component=component, copy=copy, optional=True))
    copies = (*layout.copy, *layout.optional)
    return "".join(tables), [f"{join(layout.root, glob)} goes to {to}" for glob, to in copies]


def uses_tables(sdk: ResolvedSdk, component: str, distro: str | None) -> tuple[str, list[str]]:
    """Return what follows that step. `distro` is the only one that has the component, if any."""
    uses = uses_of(sdk, component)
    tables = write.table("", symlink=dict(uses.symlinks) or None)
    if uses.removed:
        tables += "\n" + write.table(
            "[[steps]]", component=component, remove=uses.removed, wrapped=True
        )
    if values := {key: value for key, value in uses.usage._asdict().items() if value}:
        when = [distro] if distro else None
        tables += "\n" + write.table("[[uses]]", when=when, **values, wrapped=True)
    return tables, [*_explained(uses.usage), *uses.remarks]


def _explained(usage: Usage) -> Iterator[str]:
    if usage.link:
        yield f"your code may link or open {', '.join(usage.link)}"
    if usage.plugins:
        yield f"{abridged(usage.plugins, _NAMED)} may be dlopen'ed, so wheels get them"
    if usage.private:
        yield "libraries get private names, so that they cannot clash with another package's"
