import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.forked import can_fork, forked

ROOT = Path(__file__).parents[2]
# Root reads and writes anywhere unless it gives up its capabilities.
AS_PLAIN_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


def need(*tools):
    """Skip the test without an optional tool. With TEST_REQUIRE_TOOLS, as in CI, fail it."""
    for tool in tools:
        if not shutil.which(tool):
            lacking(f"{tool} is not installed")


def lacking(reason):
    (pytest.fail if os.environ.get("TEST_REQUIRE_TOOLS") else pytest.skip)(reason)


def run(*command, code=0, env=None, **options):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={**os.environ, **(env or {})},
        timeout=900,
        **options,
    )
    assert code is None or done.returncode == code, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def cli(*arguments, under=(), code=0, **options):
    if under or options.keys() - {"env", "cwd"} or not can_fork(options.get("env")):
        done = run(*under, "xpusdk", *arguments, code=None, **options)
    else:
        done = forked(arguments, **options)
    assert code is None or done.returncode == code, f"{arguments}\n{done.stdout}\n{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def said(*arguments, **options):
    """All that a command prints."""
    done = cli(*arguments, **options)
    return done.stdout + done.stderr


def fails(*arguments, **options):
    """The message of a command that must exit with 1."""
    return cli(*arguments, code=1, **options).stderr


def as_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def python(source, *, site, **options):
    """Run Python that sees only the standard library and `site`."""
    return run(
        sys.executable, "-S", "-c", source, env={"PYTHONPATH": str(site)}, cwd="/", **options
    )


def git(*arguments, **options):
    need("git")
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    return run("git", *identity, "-c", "commit.gpgsign=false", *arguments, **options)


def commit_lockfile():
    git("init", "-q", "-b", "main")
    git("add", "sdk.lock.toml")
    git("commit", "-qm", "Pin the SDK")


def replace_in(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))
