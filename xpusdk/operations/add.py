"""`xpusdk add`"""

from __future__ import annotations

import platform
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qs

from xpusdk import formats
from xpusdk.draft.project_files import ProjectFiles
from xpusdk.errors import Kind, UsageError, XpusdkError, explained_os_errors
from xpusdk.events import Note
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.pinning import Pinned, published_hash
from xpusdk.lockfile import rules
from xpusdk.lockfile.model import (
    DEFAULT_GLIBC,
    FILE_NAME,
    PYTHON,
    TOOLCHAIN,
    Lockfile,
    SourceOptions,
)
from xpusdk.lockfile.plan import Archive
from xpusdk.lockfile.read import BOM, nearest_lockfile, parse, read_text
from xpusdk.lockfile.sections import sections_of
from xpusdk.lockfile.selection import select
from xpusdk.lockfile.sources.pypi import direct_url
from xpusdk.operations.addition import Addition, first_revision
from xpusdk.operations.compiler import fitting_gcc
from xpusdk.operations.drafting import completed
from xpusdk.operations.transaction import Revision, Transaction, transact
from xpusdk.operations.validation import recipe_problems
from xpusdk.sdk.resolved import Memo
from xpusdk.settings import DEFAULTS, Config, Settings
from xpusdk.text import dotted
from xpusdk.urls import without_login

_NEW_DISTRO = "linux"
# It stands in the draft until the version that fits is known.
_ANY_GCC = "gcc:14"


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
    depend: bool = False,
    tool: bool = False,
    glibc: str | None = None,
    sha256: str | None = None,
    channel: str | Sequence[str] | None = None,
    index_url: str | None = None,
) -> AddResult:
    """Pin a new component, draft its steps and uses, and return them. It does all, or nothing.

    `url` is a URL, a path, `conda:SPEC`, `pypi:SPEC`, `gcc:VERSION` or `cpython:VERSIONS`.
    """
    url = direct_url(url) or url
    hashes = {published_hash(each) for each in (sha256, *_hashes_in(url)) if each is not None}
    if len(hashes) > 1:
        raise UsageError("--sha256 differs from the hash at the end of the URL")
    channels = [channel] if isinstance(channel, str) else list(channel or ())
    logins = _logins_among([url, index_url or ""], channels)
    config = Config(replace(settings, logins=[*settings.logins, *logins]))
    options = SourceOptions(version, format, channels, index_url, depend, tool)
    addition = _addition(name, _ANY_GCC if url == "gcc" else url, options, glibc, config)
    if url == "gcc":
        addition = _with_fitting_gcc(addition, config)
    edited, memo = first_revision(addition), Memo()

    def complete(revision: Revision) -> Revision:
        nonlocal addition
        addition, revision = completed(client, addition, revision, transaction, memo)
        return revision

    def trial(revision: Revision) -> list[XpusdkError]:
        plan = addition.plan_in(revision.lockfile)
        return recipe_problems(client, [plan], [each.url for each in revision.pins], memo=memo)

    transaction = Transaction(
        config=config,
        old_text=addition.old_text,
        distros=list(dict.fromkeys([addition.distro, *edited.lockfile.distros])),
        archives=lambda lockfile: _own_archive(lockfile, addition),
        trial=trial,
        failure=f"{name} cannot be added",
        open_versions=[name] if _has_open_version(addition, edited.lockfile) else [],
        sha256={name: hashes.pop()} if hashes else {},
        selection=addition.plan_in(edited.lockfile).selection,
        complete=complete,
        dry_run=dry_run,
    )
    try:
        with open_client(config) as client, transact(client, edited, transaction) as revision:
            guesses = (*addition.draft.guesses, *addition.guesses)
    except XpusdkError as error:
        if error.kind is Kind.NEEDS_FORMAT:
            error.hint = "name that format with --format"
        raise
    if logins:
        text = "the lockfile does not have the login. For later downloads, put its URL into"
        config.report(Note(f"{text} XPUSDK_LOGINS"))
    tables = addition.tables
    if addition.draft.table:
        # Solving has filled in the rest of that table.
        own = (
            each.body
            for each in sections_of(revision.text.removeprefix(BOM))
            if each.path == (name,)
        )
        tables = "".join(own).replace("\r\n", "\n") + addition.later_tables
    return AddResult(addition.path, not dry_run, revision.pins, tables, guesses)


def _hashes_in(url: str) -> list[str]:
    """An index ends a link with `#sha256=HEX`."""
    return parse_qs(url.partition("#")[2]).get("sha256", []) if "://" in url else []


def _logins_among(urls: Sequence[str], channels: Sequence[str]) -> list[str]:
    remote = (each for each in (*urls, *channels) if each.startswith(("http://", "https://")))
    return [each for each in remote if without_login(each, is_channel=each in channels) != each]


def _addition(
    name: str, argument: str, options: SourceOptions, glibc: str | None, config: Config
) -> Addition:
    """The arguments, once they are known to be valid, and the lockfile that they concern."""
    _require_valid(name, options, glibc)
    path = Path(config.settings.lockfile or nearest_lockfile(Path.cwd()) or FILE_NAME).absolute()
    text = read_text(path) if path.exists() else None
    old = None if text is None else parse(text, str(path))
    if old and name in old.components:
        hint = "`xpusdk bump` gives it another version or URL"
        raise XpusdkError(f"the lockfile has a component {name} already", hint=hint)
    distro, arch = config.distro or _NEW_DISTRO, platform.machine()
    if old:
        distro = select(old, config.distro).distro
        arch = old.distros[distro].arch
        if len(old.distros) > 1 and config.settings.distro:
            options = options._replace(distro=distro)
    project = ProjectFiles(path.parent)
    addition = Addition(
        name, argument, options, path, text, old, distro, arch, glibc, config.features, project
    )
    if (table := addition.draft.table) and name != table:
        raise UsageError(f"{argument} is added under the name `{table}`")
    if table == PYTHON and old and old.build:
        hint = "change `versions` under [python], and run `xpusdk lock`"
        raise XpusdkError("the lockfile pins Pythons already", hint=hint)
    return _as_compiler(addition) if table == TOOLCHAIN else addition


def _has_open_version(addition: Addition, lockfile: Lockfile) -> bool:
    if addition.draft.table:
        return False
    source = lockfile.components[addition.name].source
    return "version" in source.keys and not addition.options.version


def _require_valid(name: str, options: SourceOptions, glibc: str | None) -> None:
    if wanted := rules.name(name):
        raise UsageError("the component's name is not valid", expected=wanted)
    if glibc and (wanted := rules.glibc(glibc)):
        raise UsageError("--glibc is not valid", expected=wanted)
    if options.tool and options.depend:
        raise UsageError("--tool and --depend exclude each other")
    if options.format not in (None, *formats.NAMED):
        raise UsageError(f"--format takes one of {', '.join(formats.NAMED)}")


def _as_compiler(addition: Addition) -> Addition:
    """A compiler comes with the headers of one glibc, which the wheels then promise."""
    if addition.glibc or (addition.old and addition.old.distros[addition.distro].glibc):
        return addition
    guess = f"wheels are for glibc {dotted(DEFAULT_GLIBC)} and later; --glibc chooses another"
    return addition._replace(glibc=dotted(DEFAULT_GLIBC), guesses=(*addition.guesses, guess))


def _with_fitting_gcc(addition: Addition, config: Config) -> Addition:
    lockfile = first_revision(addition).lockfile
    with open_client(config) as client:
        version, reason = fitting_gcc(client, lockfile, addition.plan_in(lockfile))
    return addition._replace(argument=f"gcc:{version}").with_more("", [reason])


def _own_archive(lockfile: Lockfile, addition: Addition) -> Iterator[Archive]:
    plan = addition.plan_in(lockfile)
    archive = {**plan.archives, **plan.tools}.get(addition.name)
    if archive and not archive.pin:
        yield archive
