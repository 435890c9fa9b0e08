"""xpusdk installed outside its checkout. TEST_PYTHONS lists more interpreters, as PATH does."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from support.commands import ROOT, git, run
from support.paddle import built_wheel
from support.wheels import assemble, contents

PYTHONS = [*filter(None, os.environ.get("TEST_PYTHONS", "").split(":"))] or [sys.executable]


def copy_of_the_checkout(folder):
    for name in git("ls-files", "-coz", "--exclude-standard", cwd=ROOT).stdout.split("\0")[:-1]:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path(folder, name), follow_symlinks=False)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    folder = tmp_path_factory.mktemp("built")
    copy_of_the_checkout(folder / "source")
    run(sys.executable, "-m", "build", "--no-isolation", "-o", ".", "source", cwd=folder)
    shutil.rmtree(folder / "source")
    return {"sdist": next(folder.glob("*.tar.gz")), "wheel": next(folder.glob("*.whl"))}


@pytest.mark.slow
def test_the_sdist_and_the_wheel_are_fit_to_upload(built):
    run("twine", "check", "--strict", *built.values())
    with tarfile.open(built["sdist"]) as sdist:
        # An installer may refuse a link, or unpack it as text.
        assert all(each.isfile() or each.isdir() for each in sdist)
    tops = (ROOT / each for each in ("xpusdk", "xpusdk/fetcher", "xpusdk/assembler"))
    files = (path for top in tops for path in top.rglob("*") if "__pycache__" not in path.parts)
    sources = {str(path.relative_to(ROOT)) for path in files if path.is_file()}
    assert {name for name in contents(built["wheel"]) if ".dist-info/" not in name} == sources


@pytest.mark.pypi
@pytest.mark.parametrize(
    ("python", "origin"),
    [*((each, "wheel") for each in PYTHONS), (PYTHONS[0], "sdist"), (PYTHONS[-1], "git")],
)
def test_an_installed_xpusdk_makes_the_same_wheel(xre4, built, python, origin):
    wheel = built_wheel().absolute()
    expected = assemble(wheel).read_bytes()
    if origin == "git":
        copy_of_the_checkout("source")
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            git(*step, cwd="source")
        requirement = f"git+{Path('source').absolute().as_uri()}"
    else:
        requirement = built[origin]
    run(python, "-m", "venv", "venv")
    # --target leaves patchelf where its own record does not look for it.
    target = ["--target", "venv/target"] if origin == "git" else []
    run("venv/bin/pip", "install", "-q", "--no-compile", *target, requirement)
    shutil.rmtree("source", ignore_errors=True)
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
