"""fetch, run, wheel, check and cmake-options."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

import xpusdk
from xpusdk.cli.console import console, short
from xpusdk.cli.options import (
    NETWORK,
    OVERRIDES,
    SELECTION,
    Texts,
    shared,
)
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.selection import Selection
from xpusdk.processes import exit_code_of
from xpusdk.settings import Settings
from xpusdk.text import abridged, byte_size

if TYPE_CHECKING:
    from xpusdk.operations.check import CheckResult
    from xpusdk.operations.fetch import FetchResult
    from xpusdk.operations.wheel import WheelResult

app = Typer()
Out = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="DIR",
        readable=False,
        help="The folder for the SDK tree. By default it is xpu/ beside the lockfile.",
    ),
]
Tree = Annotated[
    Path | None,
    Option("--tree", metavar="DIR", readable=False, help="Take the selection from this SDK tree."),
]
Python = Annotated[
    str | None,
    Option(
        "--python", metavar="PYTHON", help="Use this pinned version, such as 3.12, or this program."
    ),
]
AllowIsa = Annotated[
    str | None, Option("--allow-isa", metavar="LEVEL", help="Accept code for x86-64-v2, v3 or v4.")
]
_NAMED_PATCHES = 8


@app.command(epilog="Example: xpusdk fetch --distro bdcentos --with bkcl")
@shared(SELECTION, OVERRIDES, NETWORK)
def fetch(
    settings: Settings,
    out: Out = None,
    from_wheel: Annotated[
        str | None,
        Option(
            "--from-wheel", metavar="WHEEL", help="Use the recipe of a wheel or installed package."
        ),
    ] = None,
) -> None:
    """Build the SDK tree.

    It holds include/, lib/, and files for CMake and pkg-config.
    """
    result = xpusdk.fetch(settings, out=out, from_wheel=from_wheel)
    console.finish(result, lambda: _fetch_lines(result))


@app.command(
    epilog="Example: xpusdk run -- cmake -B build",
    context_settings={"allow_interspersed_args": False},
)
@shared(SELECTION, OVERRIDES, NETWORK)
def run(
    settings: Settings,
    command: Annotated[
        list[str], Argument(metavar="-- COMMAND...", help="The command to run, and its arguments.")
    ],
    out: Out = None,
    python: Python = None,
) -> None:
    """Run a command with the SDK tree on its search paths."""
    from xpusdk.operations.run import running

    with running(settings, out, python) as environment:
        console.close()
        if console.as_json:
            code = exit_code_of(command, environment, stdout=sys.stderr)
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


@app.command(epilog="Example: xpusdk wheel dist/*.whl --plat manylinux_2_28_x86_64")
@shared(SELECTION, OVERRIDES, NETWORK)
def wheel(
    settings: Settings,
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", readable=False, help="Built wheels, or project folders."),
    ],
    wheel_dir: Annotated[Path, Option("-w", "--wheel-dir", metavar="DIR", readable=False)] = Path(
        "wheelhouse"
    ),
    link: Annotated[
        Texts, Option("--link", metavar="MEMBER", help="Link this binary to the SDK.")
    ] = None,
    plat: Annotated[
        str | None, Option("--plat", metavar="TAG", help="Use this platform tag, if it is earned.")
    ] = None,
    split: Annotated[
        str | None, Option("--split", metavar="NAME", help="Give the SDK a wheel of its own.")
    ] = None,
    replace_sdk: Annotated[
        bool, Option("--replace-sdk", help="Accept an input built with another SDK.")
    ] = False,
    no_build_isolation: Annotated[
        bool, Option("--no-build-isolation", help="Build with the packages installed here.")
    ] = False,
    no_test: Annotated[
        bool, Option("--no-test", help="Do not run a folder's wheels first.")
    ] = False,
    python: Python = None,
    config_settings: Annotated[
        Texts,
        Option("-C", "--config-setting", metavar="KEY=VALUE", help="Give this to the backend."),
    ] = None,
    allow_isa: AllowIsa = None,
    tree: Tree = None,
) -> None:
    """Put the SDK into wheels, and prove that they will load."""
    result = xpusdk.wheel(
        inputs,
        settings,
        wheel_dir=wheel_dir,
        link=link or (),
        plat=plat,
        replace_sdk=replace_sdk,
        build_isolation=not no_build_isolation,
        test=not no_test,
        tree=tree,
        split=split,
        python=python,
        config_settings=config_settings or (),
        allow_isa=allow_isa,
    )
    console.finish(result, lambda: _wheel_lines(result))


@app.command(epilog="Example: xpusdk check wheelhouse/*.whl")
@shared(SELECTION, NETWORK)
def check(
    settings: Settings,
    wheels: Annotated[list[Path], Argument(metavar="WHEEL...", readable=False, help="Any wheels.")],
    beside: Annotated[
        list[Path] | None,
        Option(
            "--beside",
            metavar="WHEEL",
            readable=False,
            help="Also fail on a clash with this wheel.",
        ),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
    allow_isa: AllowIsa = None,
    tree: Tree = None,
) -> None:
    """Prove that wheels are whole, load, and hold the pinned SDK."""
    result = xpusdk.check(
        wheels, settings, tree=tree, allow_isa=allow_isa, beside=beside or (), strict=strict
    )
    console.finish(result, lambda: _check_lines(result))


@app.command(epilog="Example: xpusdk cmake-options --distro kylin")
@shared(SELECTION)
def cmake_options(
    settings: Settings,
) -> None:
    """Print the lockfile's options and versions for CMake."""
    from xpusdk.fetcher.tree.cmake_options import cmake_lines
    from xpusdk.operations.cmake_options import cmake_options

    result = cmake_options(settings)
    console.finish(result, lambda: cmake_lines(result), data=True)


def _selection(distro: str, features: Sequence[str]) -> str:
    return str(Selection(distro, frozenset(features)))


def _fetch_lines(result: FetchResult) -> Iterator[str]:
    changes = f"{result.written} written, {result.removed} removed"
    state = changes if result.written or result.removed else "up to date"
    yield f"{short(result.tree)}: {_selection(result.distro, result.features)}; {state}"
    yield "  " + ", ".join(f"{name} {version}".strip() for name, version in result.versions.items())


def _tag_line(tag: str | None, reason: str | None) -> str:
    return f"  earns      {tag}" + (f", because {reason}" if reason else "")


def _wheel_lines(result: WheelResult) -> Iterator[str]:
    fields = [f"{name} = {value}" for name, value in result.version_fields.items()]
    for each in result.wheels:
        yield f"{each.path} ({byte_size(each.size)})"
        for label, values in (
            ("for", [_selection(result.distro, result.features)]),
            ("libraries", [os.path.basename(path) for path in each.libraries]),
            ("stubs", [os.path.basename(path) for path in each.forwarders]),
            ("patched", [abridged(each.patched, _NAMED_PATCHES)] if each.patched else []),
            ("versions", fields),
            ("test", [each.test.status] if each.test else []),
        ):
            if values:
                yield f"  {label:<10} {', '.join(values)}"
        for licence, names in grouped((text, name) for name, text in each.licences.items()).items():
            packages = ", ".join(dict.fromkeys(name.rpartition("/")[2] for name in names))
            yield f"  {'licence':<10} {packages}: {licence}"
        yield _tag_line(each.earned_tag, each.tag_reason)


def _check_lines(result: CheckResult) -> Iterator[str]:
    for each in result.wheels:
        yield f"{each.path}: {'FAILED' if each.problems else 'ok'}"
        if each.distro:
            yield f"  for        {_selection(each.distro, each.features)}"
        if each.earned_tag:
            yield _tag_line(each.earned_tag, each.tag_reason)
