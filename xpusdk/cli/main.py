"""The `xpusdk` command."""

from __future__ import annotations

import io
import itertools
import sys

import click

from xpusdk import __version__
from xpusdk.cli.build_commands import check, fetch, run, wheel
from xpusdk.cli.console import Console
from xpusdk.cli.lockfile_commands import bump, diff, init, lock
from xpusdk.cli.store_commands import mirror, store
from xpusdk.errors import UsageError


@click.group(
    commands=[init, lock, fetch, wheel, check, bump, diff, mirror, run, store],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Example: xpusdk init && xpusdk lock && xpusdk wheel dist/*.whl",
)
@click.version_option(__version__, message="xpusdk %(version)s")
def cli() -> None:
    """Pin a vendor's binary SDK by hash and put it into Python wheels, reproducibly."""


@cli.command(epilog='Example: eval "$(xpusdk completion bash)"')
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print a shell's completion script."""
    from click.shell_completion import shell_complete

    shell_complete(cli, {}, "xpusdk", "_XPUSDK_COMPLETE", f"{shell}_source")


def main() -> None:
    # httpx would import its own command line, and rich with it: 80 ms of every cold fetch.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="xpusdk", standalone_mode=False)
    except click.ClickException as error:
        if "--json" in itertools.takewhile(lambda word: word != "--", sys.argv):
            Console().print_json({}, UsageError(error.format_message()))
        error.show()
        raise SystemExit(error.exit_code) from None
    except click.Abort:
        click.echo("interrupted", err=True)
        raise SystemExit(130) from None
