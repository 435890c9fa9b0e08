"""A new virtual environment, with nothing of the caller's in it."""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging import tags

from xpusdk.errors import XpusdkError
from xpusdk.scratch import remove_folder
from xpusdk.sdk.manylinux import glibc_of
from xpusdk.tester.conditions import Sysroot
from xpusdk.tester.old_glibc import move_to_sysroot

INSIDE = Path(__file__).with_name("inside")
# The folders of a test, beside each other.
VENV, HOME, TMP, WORK, LOGS = "venv", "home", "tmp", "work", "logs"
_SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


class VirtualEnvironment(NamedTuple):
    """An environment, and the facts of its Python."""

    # It holds all the folders of the test.
    top: Path
    site: Path
    # The installation that the environment was made from.
    base: Path
    # It has the wheels that `python -m venv` installs: pip, and before 3.12 setuptools.
    seeds: Path
    version: tuple[int, int]
    # Such as cpython-314t-x86_64-linux-gnu.
    soabi: str
    markers: Mapping[str, str]
    glibc: str

    @property
    def prefix(self) -> Path:
        """The environment's own folder."""
        return self.top / VENV

    @property
    def python(self) -> Path:
        """Its interpreter."""
        return self.prefix / "bin/python"

    def has_platform(self, platform: str) -> bool:
        """Return whether pip would take a wheel with this platform tag (PEP 600)."""
        arch = self.markers["platform_machine"]
        if floor := glibc_of(platform, arch):
            return floor <= tuple(map(int, self.glibc.split(".")[:2]))
        return platform in ("any", f"linux_{arch}")

    def python_tags(self) -> set[str]:
        """Return each pair of a Python tag and an ABI tag that it takes (PEP 425), as py3-none."""
        name = self.markers["implementation_name"]
        python = "{}{}{}".format(tags.INTERPRETER_SHORT_NAMES.get(name, name), *self.version)
        abi = re.sub(r"-[^-]+-linux.*", "", self.soabi).replace("cpython-", "cp").replace("-", "_")
        if name == "cpython":
            # A debug build also loads the modules of a normal one.
            own = tags.cpython_tags(self.version, [abi, abi.removesuffix("d")], ["any"])
        else:
            own = tags.generic_tags(python, [abi], ["any"])
        taken = (*own, *tags.compatible_tags(self.version, python, ["any"]))
        return {f"{tag.interpreter}-{tag.abi}" for tag in taken}


def create_environment(top: Path, python: Path, sysroot: Sysroot | None) -> VirtualEnvironment:
    """Make an environment in the empty folder `top`. It has no pip, which would take seconds."""
    (top / LOGS).mkdir()
    empty_users_folders(top)
    _ask(python, ["-m", "venv", "--without-pip", top / VENV], top)
    if sysroot:
        move_to_sysroot(top / VENV / "bin", python, sysroot)
    answer = _ask(top / VENV / "bin/python", [INSIDE / "describe.py"], top)
    try:
        facts = json.loads(answer.rpartition("\n")[2])
    except ValueError:
        raise XpusdkError("this program is not a Python", where=python) from None
    site, base, seeds = (Path(facts.pop(name)).resolve() for name in ("site", "base", "seeds"))
    return VirtualEnvironment(top, site, base, seeds, tuple(facts.pop("version")), **facts)


def empty_users_folders(top: Path) -> None:
    """Give the test new ones, with nothing that an earlier run has written."""
    for name in (HOME, TMP, WORK):
        remove_folder(top / name)
        (top / name).mkdir()


def clean_variables(top: Path) -> dict[str, str]:
    """Return all the variables of a new user who has activated the environment."""
    return {
        "PATH": f"{top / VENV / 'bin'}:{_SYSTEM_PATH}",
        "VIRTUAL_ENV": os.fspath(top / VENV),
        "HOME": os.fspath(top / HOME),
        "TMPDIR": os.fspath(top / TMP),
        "LANG": "C.UTF-8",
    }


def _ask(python: Path, arguments: Sequence[str | Path], top: Path) -> str:
    failure = "this Python cannot make an environment for the test"
    try:
        done = subprocess.run(
            [python, "-I", *arguments],
            env=clean_variables(top),
            cwd=top / WORK,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
        )
    except OSError as error:
        raise XpusdkError(failure, where=python, found=error.strerror) from None
    if done.returncode:
        raise XpusdkError(failure, where=python, found=done.stderr.splitlines()[-3:])
    return done.stdout
