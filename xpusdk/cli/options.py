"""The options that commands share, turned into `Settings` and a `Console`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from xpusdk.cli.console import Console
from xpusdk.errors import UsageError, XpusdkError
from xpusdk.settings import Settings, listed, switches

PATH = click.Path(path_type=Path, readable=False)
Command = Callable[..., None]


def _repeatable(*names: str, metavar: str, help: str) -> Callable[[Command], Command]:
    return click.option(*names, multiple=True, metavar=metavar, help=help)


_SHARED: dict[str, list[Callable[[Command], Command]]] = {
    "lockfile": [
        click.option("--lockfile", type=PATH, help="Default: the nearest sdk.lock.toml upward.")
    ],
    "distro": [click.option("--distro", metavar="NAME", help="A distro of the lockfile.")],
    "features": [
        _repeatable("--with", "on", metavar="FEATURE", help="Turn a feature on."),
        _repeatable("--without", "off", metavar="FEATURE", help="Turn a feature off."),
    ],
    "override": [
        _repeatable(
            "--override", metavar="COMPONENT=PATH", help="Use an unpinned folder or archive."
        )
    ],
    "sources": [
        _repeatable("--mirror", metavar="BASE", help="A URL or folder to use, or `direct`."),
        click.option("--offline", is_flag=True, help="Use only the store and folders."),
    ],
    "output": [
        click.option(
            "--json", "as_json", is_flag=True, help="Print the result as one JSON object."
        ),
        click.option("-q", "--quiet", is_flag=True, help="Print only warnings and errors."),
        click.option("-v", "--verbose", is_flag=True, help="Print every detail."),
    ],
}
SELECTION = ("lockfile", "distro", "features", "sources")


def shared(*groups: str) -> Callable[[Command], Command]:
    """Add options. The command gets `settings` and `console` in their place."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            console = Console(**{name: given.pop(name) for name in ("as_json", "quiet", "verbose")})
            try:
                command(_settings(given, console), console, **given)
            except XpusdkError as error:
                console.fail(error)
                raise SystemExit(2 if isinstance(error, UsageError) else 1) from None
            finally:
                console.close()

        decorated: Command = run
        for option in reversed([each for group in (*groups, "output") for each in _SHARED[group]]):
            decorated = option(decorated)
        return decorated

    return decorate


def assignments(texts: Iterable[str], form: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for text in texts:
        name, _, value = text.partition("=")
        if not name or not value:
            raise UsageError(f"`{text}` is not of the form {form}")
        if values.setdefault(name, value) != value:
            raise UsageError(f"{name} is given twice")
    return values


def _settings(given: dict[str, Any], console: Console) -> Settings:
    on, off = (listed(",".join(given.pop(name, ()))) for name in ("on", "off"))
    return Settings(
        lockfile=given.pop("lockfile", None),
        distro=given.pop("distro", None),
        features=switches(on, off),
        overrides=assignments(given.pop("override", ()), "COMPONENT=PATH"),
        mirrors=given.pop("mirror", ()),
        offline=given.pop("offline", False),
        report=console.report,
    )
