"""`xpusdk add`"""

from __future__ import annotations

import platform
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

import tomli

from xpusdk.assembler.proof.policy import is_system
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors, raise_together
from xpusdk.fetcher.client import Client, Fetched, open_client
from xpusdk.fetcher.pinning import Pinned, pinned, recipe_problems
from xpusdk.lockfile import edit, rules, write
from xpusdk.lockfile.bumps import with_placeholder
from xpusdk.lockfile.components import in_url
from xpusdk.lockfile.model import FILE_NAME, FORMATS, LOCK_VERSION
from xpusdk.lockfile.plan import Archive, Plan, make_plan
from xpusdk.lockfile.read import nearest_lockfile, parse, read_text
from xpusdk.lockfile.selection import select
from xpusdk.sdk import draft
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.steps import root_of
from xpusdk.sdk.tree import Tree, join
from xpusdk.settings import DEFAULTS, Config, Settings, expanded

_NEW_DISTRO = "linux"


@dataclass(frozen=True)
class AddResult:
    """A new component."""

    lockfile: Path
    written: bool
    pinned: tuple[Pinned, ...]
    # The TOML that the recipe gains, and a sentence for each thing in it that is a guess.
    tables: str
    guesses: tuple[str, ...]


@explained_os_errors()
def add(
    name: str,
    url: str,
    settings: Settings = DEFAULTS,
    *,
    version: str | None = None,
    format: str | None = None,
    dry_run: bool = False,
) -> AddResult:
    """Pin an archive as a new component, and draft its steps and uses. All or nothing."""
    config = Config(settings)
    url = url.partition("#")[0] if "://" in url else expanded(url).absolute().as_uri()
    for what, wanted in (("name", rules.name(name)), ("URL", rules.url(url))):
        if wanted:
            raise UsageError(f"the component's {what} is not valid", expected=wanted)
    if format not in (None, *FORMATS):
        raise UsageError(f"--format takes one of {', '.join(FORMATS)}", found=format)
    path = Path(settings.lockfile or nearest_lockfile(Path.cwd()) or FILE_NAME).absolute()
    text = read_text(path) if path.exists() else None
    old = None if text is None else parse(text, str(path))
    if old and name in old.components:
        hint = "`xpusdk bump` gives it another version or URL"
        raise XpusdkError(f"the lockfile has a component {name} already", hint=hint)
    distro = select(old, config.distro).distro if old else settings.distro or _NEW_DISTRO
    archive = Archive(component=name, version=version or "", distro=distro, url=url, format=format)
    guesses: list[str] = []
    with open_client(config) as client:
        archive, fetched = _first_look(client, archive, guesses)
        layout = draft.layout_of(archive, fetched.tree, old.library_dirs[0] if old else "lib")
        head = (
            text if text is not None else _new_lockfile(distro, layout.arch or platform.machine())
        )
        # An archive with code is for one architecture.
        only = (
            distro if old and layout.arch and set(old.distros.values()) != {layout.arch} else None
        )
        if old and layout.arch not in (None, old.distros[distro]):
            what = f"the archive is for {layout.arch}, and {distro} is {old.distros[distro]}"
            raise XpusdkError(what, where=url, hint="choose another with --distro")

        def completed(tables: str) -> tuple[str, Plan]:
            pins = {**(old.pins if old else {}), url: fetched.pin}
            edited = edit.with_pins(edit.with_tables(head, tables), pins, {})
            lockfile = parse(edited, f"{path}, with {name}")
            return edited, make_plan(lockfile, select(lockfile, distro, config.features))

        tables = _component_tables(archive, fetched.tree, layout, only, guesses)
        tables += _use_tables(client, completed(tables)[1], name, only, guesses)
        tables += "" if old and old.wheel else _wheel_table(path.parent, guesses)
        edited, plan = completed(tables)
        raise_together(
            f"the draft for {name} does not work", recipe_problems(client, [plan], [url])
        )
    if not dry_run:
        conflict = XpusdkError("the lockfile was edited meanwhile", hint="run it again")
        edit.replace(path, text, edited, conflict)
    return AddResult(
        lockfile=path,
        written=not dry_run,
        pinned=(pinned(archive, fetched.pin, fetched.source),),
        tables=tables,
        guesses=tuple(guesses),
    )


def _first_look(client: Client, archive: Archive, guesses: list[str]) -> tuple[Archive, Fetched]:
    if not archive.version:
        version = draft.version_in(archive.file_name, unquote(urlsplit(archive.url).path))
        guesses.append(
            f"the version is {version}, as in the URL" if version else "the URL has no version"
        )
        archive = archive._replace(version=version or "")
    if not archive.format and (format := draft.format_of(archive.file_name)):
        guesses.append(f"the format is {format}, as the file's name suggests")
        archive = archive._replace(format=format)
    try:
        return archive, client.first_look(archive)
    except XpusdkError as error:
        if "needs format" in error.what:
            error.hint = "name that format with --format"
        raise


def _new_lockfile(distro: str, arch: str) -> str:
    top = write.table("", lock_version=LOCK_VERSION, default_distro=distro)
    return f"{top}\n[distros]\n{write.key(distro)} = {write.value({'arch': arch})}\n"


def _component_tables(
    archive: Archive, contents: Tree, layout: draft.Layout, only: str | None, guesses: list[str]
) -> str:
    url = with_placeholder(archive.url, in_url(archive.version))
    root = None
    if layout.root != root_of(archive, contents):
        root = with_placeholder(layout.root, archive.version) or "."
    guesses += [
        f"{join(layout.root, source)} goes to {folder}" for source, folder in layout.step.copy
    ]
    component = write.table(
        f"[components.{write.key(archive.component)}]",
        version=archive.version or None,
        url={only: url} if only else url,
        format=archive.format,
        root=root,
    )
    step = write.table("[[steps]]", component=archive.component, copy=dict(layout.step.copy))
    return f"{component}\n{step}"


def _use_tables(client: Client, plan: Plan, name: str, only: str | None, guesses: list[str]) -> str:
    sdk = ResolvedSdk(
        plan, {each: client.contents(archive) for each, archive in plan.archives.items()}
    )
    uses = draft.uses_of(sdk, name, lambda library: is_system(library, plan.arch))
    usage = uses.usage
    guesses += [f"programs link {', '.join(usage.link)}"] if usage.link else []
    guesses += (
        [f"{', '.join(usage.vendor)} may be dlopen'ed, so wheels get them"] if usage.vendor else []
    )
    guesses += uses.remarks
    tables = write.table("", symlink=dict(uses.symlinks) or None)
    if uses.removed:
        tables += "\n" + write.table("[[steps]]", component=name, remove=uses.removed, wrapped=True)
    if values := {key: value for key, value in usage._asdict().items() if value}:
        tables += "\n" + write.table(
            "[[uses]]", when=[only] if only else None, **values, wrapped=True
        )
    return tables


def _wheel_table(folder: Path, guesses: list[str]) -> str:
    try:
        project = str(
            tomli.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]["name"]
        )
    except (OSError, ValueError, LookupError, TypeError):
        project = folder.name
    packages = sorted(
        {file.parent.name for top in (folder, folder / "src") for file in top.glob("*/__init__.py")}
        - {"tests"}
    )
    package = (
        packages[0] if len(packages) == 1 else re.sub(r"\W", "_", project).lower() or "package"
    )
    guesses.append(f"the package that gets the libraries is {package}")
    return "\n" + write.table("[wheel]", library_dir=f"{package}/libs")
