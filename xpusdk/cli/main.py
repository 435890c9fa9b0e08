"""The `xpusdk` command, and the one place where a failure becomes a message and an exit code."""

from __future__ import annotations

import gc
import io
import itertools
import os
import sys
import threading
import traceback
from contextlib import suppress
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer, TyperException
from typer.main import get_command

from xpusdk import __version__
from xpusdk.cli import build_commands, init_command, lockfile_commands, store_commands, test_command
from xpusdk.cli.completion import completion_script, prepare_completion
from xpusdk.cli.console import console
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors
from xpusdk.processes import exit_on_signals

app = Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (init_command, lockfile_commands, build_commands, test_command, store_commands):
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        console.print(f"xpusdk {__version__}\n")
        raise Exit


_EXAMPLES = """\b
Example: in Paddle's checkout, xpusdk takes care of the Kunlun SDK
  xpusdk init --from cmake/external/xpu.cmake && xpusdk lock --distro ubuntu && xpusdk fetch
  xpusdk wheel build/python/dist/*.whl       # paddle.version.xpu_xhpc() then gives the XHPC date
  xpusdk bump xhpc=dev/20250417 --markdown   # pin another version, and print its review

\b
Example: in any other project, xpusdk wraps a C library
  xpusdk add proj conda:proj && xpusdk add toolchain gcc && xpusdk wheel ."""


@app.callback(epilog=_EXAMPLES)
def xpusdk(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Pin Paddle's Kunlun XPU SDK or any C library by hash, and put it into Python wheels."""


@app.command(epilog='Example: eval "$(xpusdk completion bash)"')
def completion(shell: Annotated[Literal["bash", "zsh", "fish"], Argument()]) -> None:
    """Print a shell's completion script."""
    console.print(completion_script(shell) + "\n")


def main() -> None:
    """Run the command line, and exit with its code."""
    # httpx would import its own command line, and rich with it: 80 ms of every cold fetch.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    # A command makes many objects and few cycles, so the collector need not run often.
    gc.set_threshold(100_000)
    # After glibc has freed a block this large, it keeps smaller ones for reuse (see mallopt(3)).
    # Otherwise the kernel must clear new pages for most pieces of a large file.
    with suppress(MemoryError):
        bytes(30 << 20)
    _mend_streams()
    exit_on_signals()
    try:
        code = _run()
    except KeyboardInterrupt:
        code = 130
    finally:
        console.close()
    if code == 130:
        console.say(["interrupted"])
    # This spares the last collection, over all that is about to go anyway.
    gc.freeze()
    raise SystemExit(code)


def _run() -> int:
    command = get_command(app)
    prepare_completion()
    try:
        with explained_os_errors():
            return int(command.main(prog_name="xpusdk", standalone_mode=False) or 0)
    except TyperException as error:
        if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
            with suppress(XpusdkError):
                console.print_json({}, UsageError(error.format_message()))
        with suppress(OSError):
            error.show()  # type: ignore[attr-defined]
        return error.exit_code
    except XpusdkError as error:
        return _fail(error)
    except MemoryError:
        return _fail(XpusdkError("there is not enough memory"))
    except RuntimeError as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_code is not threading.Thread.start.__code__:
            raise
        return _fail(XpusdkError("no thread can be started: memory or processes are used up"))


def _fail(error: XpusdkError) -> int:
    console.close()
    if console.as_json:
        with suppress(XpusdkError):
            console.print_json({}, error)
    console.print_error(error)
    return 2 if isinstance(error, UsageError) else 1


def _mend_streams() -> None:
    """A closed stream's number would go to the next file opened, with all that is printed."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or open(1, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(2, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
