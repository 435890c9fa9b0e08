"""Shell completion. The only module that knows typer's, which is not a stable API."""

from __future__ import annotations

import shlex
from typing import Any

from xpusdk.cli.console import console
from xpusdk.settings import Config

_VARIABLE = "_XPUSDK_COMPLETE"


def completion_script(shell: str) -> str:
    """Return the script that makes a shell complete xpusdk's words."""
    from typer._completion_shared import get_completion_script

    return get_completion_script(prog_name="xpusdk", complete_var=_VARIABLE, shell=shell)


def answer_completion(command: Any) -> bool:
    """Answer a script that release 0.1.0 printed. typer answers its own, once it is prepared."""
    words = Config().environ
    if not (instruction := words.get(_VARIABLE)):
        return False
    from typer._completion_classes import BashComplete, completion_init

    completion_init()
    shell, _, action = instruction.partition("_")
    if action != "complete":
        return False
    line, position = (
        shlex.split(words.get("COMP_WORDS", "").replace("'", "").replace('"', "")),
        words.get("COMP_CWORD", ""),
    )
    # fish gives the word itself, and the others its index.
    index = int(position) if shell != "fish" else len(line) - bool(position)
    found = BashComplete(command, {}, "xpusdk", _VARIABLE).get_completions(
        line[1:index], "".join(line[index : index + 1])
    )
    form = "plain\n{}\n_\n" if shell == "zsh" else "plain,{}\n"
    console.print("".join(form.format(item.value) for item in found))
    return True
