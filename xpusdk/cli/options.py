"""The options that commands share, and the `Settings` that they make."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from typer import Option

from xpusdk.cli.console import console
from xpusdk.errors import UsageError
from xpusdk.settings import Settings, listed, switches

Texts = list[str] | None
Lockfile = Annotated[
    Path | None,
    Option(
        "--lockfile",
        metavar="FILE",
        readable=False,
        help="Use this lockfile, and not the nearest sdk.lock.toml.",
    ),
]
Distro = Annotated[
    str | None, Option("--distro", metavar="NAME", help="Use this distro of the lockfile.")
]
With = Annotated[Texts, Option("--with", metavar="FEATURE", help="Turn a feature on.")]
Without = Annotated[Texts, Option("--without", metavar="FEATURE", help="Turn a feature off.")]
Overrides = Annotated[
    Texts, Option("--override", metavar="COMPONENT=PATH", help="Use an unpinned folder or archive.")
]
Mirrors = Annotated[
    Texts,
    Option(
        "--mirror",
        metavar="BASE",
        help="Download from this URL or folder. `direct` means the vendor.",
    ),
]
Offline = Annotated[bool, Option("--offline", help="Use only the store and folders.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Quiet = Annotated[bool, Option("-q", "--quiet", help="Print only warnings and errors.")]
Verbose = Annotated[bool, Option("-v", "--verbose", help="Print every detail.")]


def settings_of(
    lockfile: Path | None = None,
    *,
    distro: str | None = None,
    on: Texts = None,
    off: Texts = None,
    overrides: Texts = None,
    mirrors: Texts = None,
    offline: bool = False,
) -> Settings:
    """Return the settings that the shared options give."""
    return Settings(
        lockfile=lockfile,
        distro=distro,
        features=switches(listed(*on or ()), listed(*off or ())),
        overrides=assignments(overrides or (), "COMPONENT=PATH"),
        mirrors=mirrors or (),
        offline=offline,
        report=console.report,
    )


def assignments(texts: Iterable[str], form: str) -> dict[str, str]:
    """Return the values of words such as NAME=VALUE, by name."""
    values: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not name or not value:
            raise UsageError(f"`{text}` is not of the form {form}")
        if values.setdefault(name, value) != value:
            raise UsageError(f"{name} is given twice")
    return values
