"""fetch, run, wheel and check."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

import xpusdk
from xpusdk.cli.console import Console
from xpusdk.cli.options import PATH, SELECTION, shared
from xpusdk.cli.wording import selection, short, size
from xpusdk.errors import explained_os_errors
from xpusdk.settings import Settings

if TYPE_CHECKING:
    from xpusdk.operations.check import CheckResult
    from xpusdk.operations.fetch import FetchResult
    from xpusdk.operations.wheel import WheelResult

_out = click.option("--out", type=PATH, metavar="DIR", help="Default: xpu/ beside the lockfile.")


@click.command(epilog="Example: xpusdk fetch --distro bdcentos --with bkcl")
@_out
@shared(*SELECTION, "override")
def fetch(settings: Settings, console: Console, out: Path | None) -> None:
    """Build the SDK tree.

    It holds include/, lib/, and files for CMake and pkg-config.
    """
    result = xpusdk.fetch(settings, out=out)
    console.finish(result, lambda: _fetch_lines(result))


@click.command(
    epilog="Example: xpusdk run -- cmake -B build",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", nargs=-1, required=True, metavar="-- COMMAND...")
@_out
@shared(*SELECTION, "override")
def run(settings: Settings, console: Console, command: tuple[str, ...], out: Path | None) -> None:
    """Run a command with the SDK tree on its search paths."""
    environment = xpusdk.environment(settings, out=out)
    console.close()
    with explained_os_errors():
        if console.as_json:
            import subprocess

            code = subprocess.call(command, env=environment, stdout=sys.stderr)
            error = xpusdk.XpusdkError(f"{command[0]} exited with {code}") if code else None
            console.print_json({"exit_code": code}, error)
            raise SystemExit(code if code >= 0 else 128 - code)
        # Python ignores these, and the command would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        try:
            os.execvpe(command[0], command, environment)
        except (FileNotFoundError, ValueError):
            raise xpusdk.XpusdkError(f"there is no command `{command[0]}`") from None


@click.command(epilog="Example: xpusdk wheel dist/*.whl --plat manylinux_2_28_x86_64")
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="INPUT...")
@click.option(
    "-w", "--wheel-dir", type=PATH, metavar="DIR", default="wheelhouse", show_default=True
)
@click.option("--link", multiple=True, metavar="MEMBER", help="Link this binary to the SDK.")
@click.option("--plat", metavar="TAG", help="Use this platform tag; fail unless it is earned.")
@click.option("--replace-sdk", is_flag=True, help="Accept an input built with another SDK.")
@click.option("--no-build-isolation", is_flag=True, help="Build with the packages installed here.")
@shared(*SELECTION, "override")
def wheel(
    settings: Settings,
    console: Console,
    inputs: tuple[Path, ...],
    wheel_dir: Path,
    link: tuple[str, ...],
    plat: str | None,
    replace_sdk: bool,
    no_build_isolation: bool,
) -> None:
    """Put the SDK into wheels, and prove that they will load.

    Each INPUT is a built wheel, or a project folder that is built first.
    """
    result = xpusdk.wheel(
        inputs,
        settings,
        wheel_dir=wheel_dir,
        link=link,
        plat=plat,
        replace_sdk=replace_sdk,
        build_isolation=not no_build_isolation,
    )
    console.finish(result, lambda: _wheel_lines(result))


@click.command(epilog="Example: xpusdk check wheelhouse/*.whl")
@click.argument("wheels", nargs=-1, required=True, type=PATH, metavar="WHEEL...")
@shared(*SELECTION)
def check(settings: Settings, console: Console, wheels: tuple[Path, ...]) -> None:
    """Prove that wheels are whole, load, and hold the pinned SDK."""
    result = xpusdk.check(wheels, settings)
    console.finish(result, lambda: _check_lines(result))


def _fetch_lines(result: FetchResult) -> Iterator[str]:
    changes = f"{result.written} written, {result.removed} removed"
    state = changes if result.written or result.removed else "up to date"
    yield f"{short(result.tree)}: {selection(result.distro, result.features)}; {state}"
    yield "  " + ", ".join(f"{name} {version}" for name, version in result.versions.items())


def _tag_line(tag: str | None, reason: str | None) -> str:
    return f"  earns      {tag}" + (f", because {reason}" if reason else "")


def _wheel_lines(result: WheelResult) -> Iterator[str]:
    fields = [f"{name} = {value}" for name, value in result.version_fields.items()]
    for each in result.wheels:
        yield f"{each.path} ({size(each.size)})"
        for label, values in (
            ("for", [selection(result.distro, result.features)]),
            ("libraries", [os.path.basename(path) for path in each.libraries]),
            ("forwarders", [os.path.basename(path) for path in each.forwarders]),
            ("patched", each.patched),
            ("versions", fields),
        ):
            if values:
                yield f"  {label:<10} {', '.join(values)}"
        yield _tag_line(each.earned_tag, each.tag_reason)


def _check_lines(result: CheckResult) -> Iterator[str]:
    for each in result.wheels:
        yield f"{each.path}: {'FAILED' if each.problems else 'ok'}"
        if each.distro:
            yield f"  for        {selection(each.distro, each.features)}"
            yield _tag_line(each.earned_tag, each.tag_reason)
