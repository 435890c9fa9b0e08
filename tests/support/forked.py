"""Run the command in a fork of a process that has imported it, which saves most of a test's time.

It is still a process of its own, with its own streams, folder, environment and exit code.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache
from multiprocessing import forkserver
from pathlib import Path
from unittest import mock

# Python reads these only as it starts.
_START_UP = ("PYTHON", "LANG", "LC_", "TZ", "LD_")


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.warm"])
    # The server does not inherit sys.path.
    with mock.patch.dict(os.environ, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    return context


def can_fork(env):
    return not any(name.startswith(_START_UP) for name in env or {})


def forked(arguments, env=None, cwd="."):
    command = ["xpusdk", *map(str, arguments)]
    variables = {name: str(value) for name, value in {**os.environ, **(env or {})}.items()}
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("out", "err")]
        process = _context().Process(target=_main, args=(command, variables, cwd, streams))
        process.start()
        process.join(900)
        process.kill()
        texts = (path.read_text("utf-8", "surrogateescape") for path in streams)
        return subprocess.CompletedProcess(command, process.exitcode, *texts)


def _main(command, variables, cwd, streams):
    from xpusdk.cli.main import main

    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(streams, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
    sys.argv = command
    main()
