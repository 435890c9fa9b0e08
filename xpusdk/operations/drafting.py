"""Complete a new component with the guesses that its archives suggest."""

from __future__ import annotations

from collections.abc import Sequence
from glob import escape

from xpusdk.assembler.plan.python_code import wanted_by
from xpusdk.assembler.proof.sdk_alone import unloadable_plugins
from xpusdk.builder.tools import layout as tools
from xpusdk.draft.data import Data, data_guesses, data_tables, linkable_of, more_data, prefix_for
from xpusdk.draft.layout import Layout, inner_archive, layout_of
from xpusdk.draft.names import library_dir_for
from xpusdk.draft.tables import archive_keys, prefix_layout_for, step_table, uses_tables
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import Client
from xpusdk.lockfile import write
from xpusdk.lockfile.model import (
    MAX_NESTING,
    Lockfile,
)
from xpusdk.lockfile.plan import Archive, parts_of
from xpusdk.operations.addition import Addition, rewritten
from xpusdk.operations.companions import with_companions
from xpusdk.operations.transaction import Revision, Transaction
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.manylinux import is_tied_to_the_host
from xpusdk.sdk.python_paths import project_sources
from xpusdk.sdk.resolved import Memo, ResolvedSdk, resolve_sdk
from xpusdk.sdk.tree import Tree


def completed(
    client: Client, addition: Addition, revision: Revision, transaction: Transaction, memo: Memo
) -> tuple[Addition, Revision]:
    """Return the addition with all that its archives suggest, and the lockfile that has it."""
    addition, revision = with_companions(client, addition, revision, transaction)
    addition = _with_opened(client, _drafted(client, addition, revision, memo), revision, memo)
    addition = _with_data(client, addition, revision, memo)
    return addition, rewritten(revision, addition)


def _sdk_with(client: Client, addition: Addition, revision: Revision, memo: Memo) -> ResolvedSdk:
    """The SDK that the lockfile would make with the guesses so far."""
    plan = addition.plan_in(rewritten(revision, addition).lockfile)
    contents = client.contents_of(plan.copied.values(), f"the SDK for {plan.selection}")
    return resolve_sdk(plan, contents, client.editor, memo)


def _drafted(client: Client, addition: Addition, revision: Revision, memo: Memo) -> Addition:
    """The addition with what its archives suggest: further keys, its steps, and its uses."""
    plan = addition.plan_in(revision.lockfile)
    if addition.options.tool and addition.name in plan.tools and not addition.draft.table:
        return _as_tool(client, addition, parts_of(addition.name, plan.tools))
    if (archive := plan.copied.get(addition.name)) is None:
        return addition
    parts = parts_of(archive.component, plan.archives) if archive.source.is_prefix else [archive]
    contents = client.contents_of(parts, addition.name)
    archive, contents[archive.component], guesses = _innermost(
        client, archive, contents[archive.component]
    )
    folder = addition.old_library_dirs[0]
    if archive.source.is_prefix:
        layout = prefix_layout_for(archive, contents, folder, addition.project)
    else:
        layout = layout_of(archive, contents[archive.component], folder, addition.arch, memo)
    addition = _fitted(addition, layout, revision.lockfile)._replace(
        keys={**addition.keys, **archive_keys(archive, contents[archive.component], layout)},
        library_dirs=layout.library_dirs,
    )
    step, step_guesses = step_table(addition.name, layout)
    addition = addition.with_more(step, [*guesses, *step_guesses])
    sdk = _sdk_with(client, addition, revision, memo)
    uses, guesses = uses_tables(sdk, addition.name, addition.options.distro)
    return addition.with_more(uses, [*guesses, *layout.remarks])


def _as_tool(client: Client, addition: Addition, parts: Sequence[Archive]) -> Addition:
    folders = tools.layout_of(parts, client.contents_of(parts, addition.name)).program_folders
    guess = "it has no program for PATH; `env` can tell the build where its files are"
    if folders:
        guess = f"these of its folders come first on PATH: {', '.join(f or '.' for f in folders)}"
    keys = {"version": parts[0].version or None}
    return addition._replace(keys=keys).with_more("", [guess])


def _innermost(client: Client, archive: Archive, contents: Tree) -> tuple[Archive, Tree, list[str]]:
    """Vendors wrap an archive in another, beside a note."""
    guesses = []
    may_nest = "inner" in archive.source.keys and archive.role.is_shipped
    while may_nest and len(archive.inner) < MAX_NESTING and (path := inner_archive(contents)):
        guesses.append(f"the files are in {path}, an archive inside the archive")
        contents = client.opened(archive._replace(inner=(escape(path),)), contents)
        archive = archive._replace(inner=(*archive.inner, escape(path)))
    return archive, contents, guesses


def _fitted(addition: Addition, layout: Layout, lockfile: Lockfile) -> Addition:
    """An archive with code is for one architecture."""
    if layout.arch is None or lockfile.components[addition.name].requests:
        return addition
    if addition.old is None:
        return addition._replace(arch=layout.arch)
    fitting = [name for name, each in addition.old.distros.items() if each.arch == layout.arch]
    if addition.distro not in fitting:
        hint = f"use the archive for {addition.arch}, or add a {layout.arch} distro to [distros]"
        raise XpusdkError(
            f"the archive is for {layout.arch}, and {addition.distro} is {addition.arch}",
            where=addition.argument,
            hint=f"choose --distro {fitting[0]}" if fitting else hint,
        )
    if len(fitting) == len(addition.old.distros):
        return addition
    return addition._replace(options=addition.options._replace(distro=addition.distro))


def _with_opened(client: Client, addition: Addition, revision: Revision, memo: Memo) -> Addition:
    """The further libraries of a conda prefix that the project's Python code opens."""
    archive = addition.plan_in(revision.lockfile).copied.get(addition.name)
    if archive is None or not archive.source.is_prefix:
        return addition
    sdk = _sdk_with(client, _with_wheel_table(addition), revision, memo)
    sources = project_sources(addition.path.parent, sdk.plan.layout.library_dir)
    asked = set(wanted_by([file.read_bytes() for _, file in sources], sdk, is_pure=True))
    names = sorted(
        library_stem(each.name) if library_stem(each.name) in sdk.libraries else each.name
        for each in asked.difference(sdk.resolver.vendored())
        if sdk.resolver.serving(each).server == "vendored" and not sdk.resolver.unmet_needs(each)
        if not is_tied_to_the_host(each.name)
    )
    if not names:
        return addition
    distro = addition.options.distro
    table = write.table("\n[[uses]]", when=[distro] if distro else None, vendor=names)
    return addition.with_more(table, [f"your Python code opens {', '.join(names)} too"])


def _with_data(client: Client, addition: Addition, revision: Revision, memo: Memo) -> Addition:
    """Plugins bring further libraries, which may name further data. So this takes some rounds."""
    data, drafted = Data(), _with_wheel_table(addition)
    archive = addition.plan_in(revision.lockfile).copied.get(addition.name)
    if archive is None or not archive.source.is_prefix:
        return drafted
    named = addition.project.libraries
    while True:
        sdk = _sdk_with(client, drafted, revision, memo)
        unloadable = unloadable_plugins(sdk, client.store.new_folder())
        linkable = linkable_of(sdk, addition.name, named)
        more = more_data(sdk, addition.name, linkable, data, unloadable)
        if more == data:
            return drafted
        data, folder = more, sdk.plan.layout.library_dir
        tables = data_tables(data, addition.name, addition.options.distro)
        drafted = addition.with_more(tables, list(data_guesses(data, sdk.prefix.packages)))
        prefix = sdk.plan.layout.prefix or prefix_for(data, addition.path.parent, folder)
        drafted = _with_wheel_table(drafted._replace(prefix=prefix if data.shipped else None))


def _with_wheel_table(addition: Addition) -> Addition:
    if addition.old and addition.old.wheel:
        return addition
    folder = library_dir_for(addition.path.parent)
    table = write.table("[wheel]", library_dir=folder)
    if addition.prefix:
        folder, table = f"{addition.prefix}/lib", write.table("[wheel]", prefix=addition.prefix)
    return addition.with_more(f"\n{table}", [f"the folder that gets the libraries is {folder}"])
