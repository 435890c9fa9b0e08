"""xpusdk installed outside its checkout. TEST_PYTHONS lists more interpreters, as PATH does."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from support.commands import ROOT, git, run
from support.paddle import built_wheel
from support.wheels import assemble

PYTHONS = [*filter(None, os.environ.get("TEST_PYTHONS", "").split(":"))] or [sys.executable]


@pytest.mark.pypi
@pytest.mark.parametrize("python", PYTHONS)
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_xpusdk_makes_the_same_wheel(xre4, python, origin):
    wheel = built_wheel().absolute()
    expected = assemble(wheel).read_bytes()
    for name in git("ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0")[:-1]:
        Path("source", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("source", name), follow_symlinks=False)
    if origin == "git":
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            git(*step, cwd="source")
        requirement = f"git+{Path('source').absolute().as_uri()}"
    else:
        # By way of the sdist.
        run(sys.executable, "-m", "build", "--no-isolation", "-o", "built", "source")
        (requirement,) = Path("built").glob("*.whl")
    run(python, "-m", "venv", "venv")
    # The second leaves patchelf where its own record does not look for it.
    target = ["--target", "venv/target"] if origin == "git" else []
    run("venv/bin/pip", "install", "-q", "--no-compile", *target, requirement)
    shutil.rmtree("source")
    Path("user").mkdir()
    env = {
        "PATH": "/nonexistent",
        "XPUSDK_STORE": "store",
        "PYTHONPATH": str(Path("venv/target").absolute()),
    }
    program = Path("venv/target" if target else "venv", "bin/xpusdk").absolute()
    for command in (["init"], ["lock"], ["fetch"], ["wheel", wheel], ["bump", "xhpc=20231215"]):
        run(program, *command, cwd="user", env=env)
    assert next(Path("user/wheelhouse").iterdir()).read_bytes() == expected
    assert list(Path("venv").glob("**/xpusdk/py.typed"))
