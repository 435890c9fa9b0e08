"""A build reuses nothing, sees no SDK among its sources, and reads nothing in the SDK's place."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import cli, fails, git, need, python, replace_in, run
from support.indexes import conda_package, index_wheel
from support.projects import MESON, PROBE, SETUPTOOLS, project, two_versions
from support.wheels import INFO, assemble, contents, unpacked


@pytest.fixture
def folder(vendor):
    two_versions(vendor)
    return project(SETUPTOOLS)


def answer(folder, name="first"):
    return python(PROBE, site=unpacked(assemble(folder, "--offline", out=name), f"{name}-site"))


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def before_setup(folder, code):
    (folder / "setup.py").write_text(f"{code}\n{(folder / 'setup.py').read_text()}")


def with_options(folder, options):
    replace_in(folder / "setup.py", "libraries=['v']", f"libraries=['v'], {options}")


def test_nothing_of_an_earlier_build_is_used_or_touched(folder):
    (folder / "paddle/gone.py").touch()
    (folder / "extra.h").write_text("#define EXTRA 100\n")
    (folder / "ext.c").write_text('#include "extra.h"\n' + (folder / "ext.c").read_text())
    cli("run", "--", sys.executable, "setup.py", "-q", "build", cwd=folder)
    (folder / "paddle/gone.py").unlink()
    (folder / "extra.h").write_text("#define EXTRA 200\n")
    before = snapshot(folder)
    assert answer(folder).stdout == "211\n"
    assert not Path("first-site/paddle/gone.py").exists()
    assert snapshot(folder) == before


@pytest.mark.slow
def test_make_compiles_an_old_object_again(folder):
    need("make")
    (folder / "part.c").write_text("#include <v.h>\nint part(void) { return HEADER; }")
    replace_in(folder / "ext.c", "10 * HEADER", "({ int part(void); 10 * part(); })")
    before_setup(folder, "import os; os.system('make part.o')")
    with_options(folder, "extra_objects=['part.o']")
    cli("run", "make", "part.o", cwd=folder)
    cli("bump", "sdk=2")
    assert answer(folder).stdout == "22\n"


@pytest.mark.slow
def test_two_builds_at_once_both_succeed(folder):
    meeting = Path("meeting").absolute()
    meeting.mkdir()
    before_setup(
        folder,
        f"import os, time\nopen(f'{meeting}/{{os.getpid()}}', 'w')\nfor _ in range(6000):\n"
        f"    if len(os.listdir('{meeting}')) < 2: time.sleep(0.01)",
    )
    command = ["xpusdk", "wheel", "-q", "--offline", folder, "-w"]
    builds = [subprocess.Popen([*command, "a"]), subprocess.Popen([*command, "b", "--with=extra"])]
    assert [each.wait() for each in builds] == [0, 0]
    sites = (unpacked(next(Path(out).glob("*.whl")), f"{out}-site") for out in "ab")
    assert [python(PROBE, site=site).stdout for site in sites] == ["11\n", "111\n"]


@pytest.mark.slow
def test_the_backend_sees_the_repository_and_no_sdk(vendor):
    two_versions(vendor)
    folder = project(SETUPTOOLS, "repository/python")
    Path("repository/include").mkdir()
    Path("repository/include/extra.h").write_text("#define EXTRA 300\n")
    (folder / "ext.c").write_text(
        '#include "../include/extra.h"\n' + (folder / "ext.c").read_text()
    )
    before_setup(
        folder,
        "import os, subprocess\n"
        "assert subprocess.check_output(['git', 'describe', '--dirty', '--tags']) == b'v1\\n'\n"
        "assert not {'xpu', 'wheelhouse', 'old'} & set(os.listdir())",
    )
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"], ["tag", "v1"]):
        git(*step, cwd="repository")
    cli("fetch", "--out", folder / "xpu")
    vendor.extension()
    assemble(vendor.wheel(), out=folder / "wheelhouse")
    (folder / "wheelhouse/NOTES").touch()
    assemble(vendor.wheel(), out=folder / "old/ubuntu")
    assert answer(folder).stdout == "311\n"


@pytest.mark.slow
def test_a_folder_is_built_with_its_own_lockfile(folder):
    shutil.copy("sdk.lock.toml", folder)
    cli("bump", "sdk=2", cwd=folder)
    cli("wheel", folder, "--offline")
    assert python(PROBE, site=unpacked(next(Path("wheelhouse").iterdir()))).stdout == "22\n"
    assert "different lockfiles" in fails("wheel", folder, project(SETUPTOOLS, "other"))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("flags", ["-I{}", "-MMD -isystem/absent -I {}", "@{}/flags"])
def test_a_header_from_outside_may_not_take_the_sdks_place(folder, flags):
    (host := Path("host").absolute()).mkdir()
    (host / "v.h").write_text("#define HEADER 7\nint v(void);\n")
    (host / "flags").write_text(f"-MD -I{host}")
    with_options(folder, f"extra_compile_args={flags.format(host).split()}")
    message = fails("wheel", folder, "--offline")
    assert f"it read {host}/v.h" in message
    assert "lib/v.h" in message


@pytest.mark.slow
def test_the_seal_holds_under_ninja(vendor):
    two_versions(vendor)
    (host := Path("host").absolute()).mkdir()
    (host / "v.h").write_text("#define HEADER 7\nint v(void);\n")
    folder = project(MESON)
    replace_in(folder / "meson.build", "'ext.c',", f"'ext.c', c_args: '-iquote{host}',")
    replace_in(folder / "ext.c", "<v.h>", '"v.h"')
    assert f"it read {host}/v.h" in fails("wheel", folder, "--offline")


@pytest.mark.slow
def test_a_library_from_outside_may_not_take_the_sdks_place(folder):
    Path("host").mkdir()
    run("cc", "-fPIC", "-c", "-xc", "-", "-o", "v.o", input="int v(void) { return 7; }")
    run("ar", "rcs", "host/libv.a", "v.o")
    with_options(folder, f"library_dirs=['{Path('host').absolute()}']")
    assert answer(folder).stdout == "11\n"
    with_options(folder, f"extra_objects=['{Path('host/libv.a').absolute()}']")
    assert "host/libv.a" in fails("wheel", folder, "--offline")


@pytest.mark.slow
def test_code_for_this_very_cpu_earns_no_manylinux_tag(folder):
    if run("cc", "-mneeded", "-E", "-xc", os.devnull, code=None).returncode:
        pytest.skip("this compiler cannot note what a file needs")
    with_options(folder, "extra_compile_args=['-march=native']")
    assert "x86-64-v" in fails("wheel", folder, "--offline", "--plat", "manylinux_2_28_x86_64")


@pytest.mark.slow
def test_an_equal_copy_and_a_namesake_in_a_subfolder_are_no_rivals(vendor):
    (vendor.lib / "types.h").write_text("#error This is not <sys/types.h>\n")
    two_versions(vendor)
    shutil.copytree(vendor.lib, "host")
    folder = project(SETUPTOOLS)
    with_options(folder, f"include_dirs=['{Path('host').absolute()}']")
    assert answer(folder).stdout == "11\n"


@pytest.mark.slow
def test_a_build_step_can_import_the_extension_and_the_wheel_names_no_store(vendor, monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    files = {"lib/libv.so.1": vendor.library().read_bytes(), "lib/libv.so": Path("libv.so.1")}
    conda_package("libv", "1", files | {"include/v.h": "#define HEADER 1\nint v(void);"})
    folder = project(SETUPTOOLS)
    cli("add", "v", "conda:libv", "--channel", Path("channel").absolute(), cwd=folder)
    before_setup(
        folder,
        "import ctypes, os, subprocess, sys\n"
        "from setuptools.command.build_ext import build_ext as b\nrun = b.run\n"
        "load = [sys.executable, '-c', 'import ctypes, sys; ctypes.CDLL(sys.argv[1])']\n"
        "b.run = lambda self: (run(self), subprocess.check_call(load + self.get_outputs()))\n"
        "assert ctypes.CDLL('libv.so').v() == 1 and 'LD_LIBRARY_PATH' not in os.environ",
    )
    cli("wheel", folder, "--offline")
    site = unpacked(next(Path("wheelhouse").iterdir()))
    shutil.rmtree("store")
    assert python(PROBE, site=site).stdout == "11\n"
    assert "store" not in run("readelf", "-d", *site.glob("paddle/ext*.so")).stdout


@pytest.fixture
def provided(monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    newer = unpacked(index_wheel("2.0", "manylinux_2_17_x86_64"), "newer")
    index_wheel("1.0", "manylinux_2_17_x86_64")
    folder = project(SETUPTOOLS, module="int v(void); int entry(void) { return v(); }")
    flags = ["--index-url", Path("index").absolute(), "--version", "1.0", "--depend"]
    cli("add", "vlib", "pypi:vlib", *flags, cwd=folder)
    return folder, newer


@pytest.mark.slow
def test_the_build_imports_the_pinned_provider(provided):
    folder, newer = provided
    before_setup(folder, "from importlib.metadata import version\nassert version('vlib') == '1.0'")
    cli("wheel", folder, "--offline", env={"PYTHONPATH": str(newer)})
    assert b"vlib ==1.0" in contents(next(Path("wheelhouse").iterdir()))[f"{INFO}/METADATA"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("old", "new", "whose"),
    [
        ("requires = []", 'requires = ["VLib >=2"]', "the build"),
        (
            "[project]",
            "[project]\ndependencies = [\"vlib >=2; os_name == 'posix'\"]",
            "the project",
        ),
    ],
)
def test_a_requirement_may_not_exclude_the_provider(provided, old, new, whose):
    replace_in(provided[0] / "pyproject.toml", old, new)
    assert f"{whose} requires" in fails("wheel", provided[0], "--offline")


@pytest.mark.slow
def test_uv_installs_the_provider_from_an_sdist_and_never_leaves_it_out(provided):
    need("uv")
    folder, options = provided[0], ["--offline", "--no-cache", "--no-build-isolation"]
    options += ["-p", sys.executable]
    install = ["uv", "pip", "install", *options, "--no-index", "-f", "index/vlib", "--target=site"]
    assert "uv would not install the provider" in run(*install, folder, code=1).stderr
    run("uv", "build", "--sdist", *options, "-o", "built", folder)
    run(*install, "built/paddle-1.0.tar.gz")
    assert Path("site/vlib-1.0.dist-info").is_dir()
