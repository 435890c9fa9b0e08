"""A project that is built again, or lies in a folder with an awkward name."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from support.commands import cli, fails, need, python, run
from support.projects import (
    COMPILING,
    MESON,
    PROBE,
    SCIKIT,
    SETUPTOOLS,
    environment,
    project,
    two_versions,
)
from support.wheels import assemble, unpacked


def installed_answer(interpreter, folder, *flags):
    pip = [interpreter, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    run(*pip, "--force-reinstall", *flags, folder)
    return int(
        run("env", "-i", f"PATH={os.environ['PATH']}", interpreter, "-c", PROBE, cwd="/").stdout
    )


def hook(call, folder, *before, **options):
    return run(
        *before,
        sys.executable,
        "-c",
        f"import xpusdk.backend as b; b.{call}",
        cwd=folder,
        **options,
    )


@pytest.mark.parametrize(
    ("backend", "flags"),
    [
        (SETUPTOOLS, []),
        pytest.param(SETUPTOOLS, ["-e"], marks=pytest.mark.slow),
        pytest.param(MESON, ["-Cbuild-dir=build"], marks=pytest.mark.slow),
        pytest.param(MESON, ["-e"], marks=pytest.mark.slow),
        pytest.param(SCIKIT, ["-Cbuild-dir=build"], marks=pytest.mark.slow),
    ],
)
def test_each_install_is_compiled_against_its_own_sdk(vendor, backend, flags):
    two_versions(vendor)
    interpreter, folder = environment(), project(backend)
    (folder / "build").mkdir()
    (folder / "build/mine").write_text("kept")
    assert installed_answer(interpreter, folder, *flags) == 11
    cli("bump", "sdk=2")
    assert installed_answer(interpreter, folder, *flags) == 22
    assert installed_answer(interpreter, folder, "-Cwith=extra", *flags) == 122
    assert installed_answer(interpreter, folder, *flags) == 22
    assert (folder / "build/mine").read_text() == "kept"


@pytest.mark.slow
@pytest.mark.parametrize("config", ["", "[build_ext]\nbuild_lib = build/own\nbuild_temp = tmp\n"])
def test_wheel_compiles_a_folder_again_after_a_bump(vendor, config):
    two_versions(vendor)
    folder = project(SETUPTOOLS)
    (folder / "setup.cfg").write_text(config)
    for answer in ("11", "22"):
        site = unpacked(assemble(folder, "--offline", out=answer), f"site{answer}")
        assert python(PROBE, site=site).stdout == f"{answer}\n"
        cli("bump", "sdk=2")


@pytest.mark.slow
def test_setuptools_under_run_compiles_again_after_a_bump(vendor):
    two_versions(vendor)
    folder, build = project(SETUPTOOLS), ["run", "--", sys.executable, "setup.py", "-q", "build"]
    cli(*build, cwd=folder)
    cli("bump", "sdk=2")
    cli(*build, cwd=folder)
    (site,) = folder.glob("build/lib.*")
    probe = cli("run", "--", sys.executable, "-c", PROBE, env={"PYTHONPATH": str(site)})
    assert probe.stdout == "22\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a b", "a,b", "a[b] (c)"])
@pytest.mark.parametrize("flags", [[], ["-e"]], ids=["plain", "editable"])
@pytest.mark.parametrize("backend", COMPILING)
def test_a_folder_may_have_spaces_commas_and_brackets(vendor, backend, flags, name):
    two_versions(vendor)
    assert installed_answer(environment(), project(backend, name), *flags) == 11


def test_a_built_project_is_not_taken_for_a_tree(vendor):
    two_versions(vendor)
    folder = project(SETUPTOOLS)
    (folder / ".gitignore").write_text("mine")
    hook("get_requires_for_build_editable()", folder)
    assert (folder / ".xpusdk").is_dir()
    assert "will not write there" in fails("fetch", "--out", folder)
    assert (folder / ".gitignore").read_text() == "mine"


def test_an_sdist_holds_the_sdk_in_no_form(vendor):
    two_versions(vendor)
    folder = project(SETUPTOOLS)
    (folder / "MANIFEST.in").write_text("graft .\n")
    cli("fetch", "--out", folder / "third/sdk")
    assemble(vendor.wheel(), out=folder / "wheelhouse")
    shutil.copy("mirror/sdk.example.com/1/sdk.tar.gz", folder)
    (folder / "linked.h").symlink_to("third/sdk/lib/v.h")
    (folder / "third/notes").touch()
    hook("build_sdist('../built')", folder, env={"XPUSDK_STORE": str(folder / "store")})
    with tarfile.open("built/paddle-1.0.tar.gz") as sdist:
        names = {each.name.partition("/")[2] for each in sdist if not each.isdir()}
    assert {name for name in names if "egg-info" not in name} == {
        *("MANIFEST.in", "PKG-INFO", "ext.c", "paddle/__init__.py", "pyproject.toml"),
        *("sdk.lock.toml", "setup.cfg", "setup.py", "third/notes"),
    }


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["build_wheel", "build_sdist", "build_editable"])
def test_a_full_disk_leaves_no_cut_file(vendor, name):
    need("unshare", "mount")
    two_versions(vendor)
    folder = project(SETUPTOOLS)
    Path("full").mkdir()
    script = (
        "mount -t tmpfs -o size=4k none ../full || exit 9; echo >../full/filler; "
        '"$@"; code=$?; ls -A ../full; exit $code'
    )
    done = hook(f"{name}('../full')", folder, "unshare", "-rm", "sh", "-c", script, "-", code=None)
    if done.returncode == 9 or done.stderr.startswith("unshare:"):
        pytest.skip("this user may not mount a file system")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "filler")
    assert ".xpusdk-" not in done.stdout.splitlines()[-2]
    assert "No space left" in done.stderr


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('[tool.xpusdk]\nbackend = "a"\nbackend-path = "."', "backend-path` has the wrong type"),
        ('[tool.xpusdk]\nbackend = "a"\nbackend-path = ["../x"]', "a relative path"),
        ('[tool.xpusdk]\nbackend = "a"\nbackend_path = []', "did you mean `backend-path`?"),
        ('[tool.xpu-sdk]\nbackend = "a"', "rename [tool.xpu-sdk]"),
        ('[tool.xpusdk]\nbackend = "meson-python"', "such as setuptools.build_meta"),
        ("[tool]\nxpusdk = 1", "has the wrong type"),
        ("[tool.xpusdk", "not valid TOML"),
    ],
)
def test_the_table_is_validated(table, message):
    Path("pyproject.toml").write_text(table)
    said = hook("build_wheel('built')", ".", code=1).stderr
    assert message in said
    assert "Traceback" not in said
