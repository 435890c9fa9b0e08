"""[python]. The Pythons and the backend are stand-ins, except in the test that is marked."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from standin.compiler import shared_library
from standin.real import CACHE
from support.commands import as_json, cli, fails, replace_in, said
from support.indexes import conda_package
from support.projects import PROBE, SETUPTOOLS, project, two_versions
from support.wheels import INFO, contents, make_wheel, unpacked

PLATFORM = "manylinux_2_17_x86_64"
INTERPRETER = """#!/bin/sh
export ABI={abi} PYTHONPATH="$PYTHONPATH:$(dirname "$0")/../lib/python{abi}/site-packages"
exec {python} -S "$@"
"""
BACKEND = """
import os, shutil
ABI = "cp" + os.environ["ABI"].replace(".", "")
def get_requires_for_build_wheel(config_settings=None):
    return ["asked"] if ABI == "cp312" else []
def build_wheel(folder, config_settings=None, metadata_directory=None):
    import helper
    if ABI == "cp312":
        import asked
    tag = (config_settings or {}).get("tag", f"{ABI.rstrip('t')}-{ABI}")
    return os.path.basename(shutil.copy(f"ready/paddle-1.0-{tag}-linux_x86_64.whl", folder))
"""
TAGS = ("cp310-cp310", "cp312-cp312", "cp314-cp314t", "cp310-abi3")


def stand_in_python(version, threading="", subdir="linux-64"):
    short = version.rpartition(".")[0]
    abi, build = short + threading, f"0_cp{short.replace('.', '')}{threading}"
    script = INTERPRETER.format(abi=abi, python=sys.executable)
    files = {"bin/python3": script, f"lib/python{abi}/os.py": ""}
    conda_package("python", version, files, "zlib", subdir=subdir)
    conda_package("python_abi", short, {}, build=build, subdir=subdir)
    conda_package("zlib", "1", {"include/zlib.h": ""}, subdir=subdir)


def listed(name, version="1.0", *requires, tag="py3-none-any", files=None):
    lines = "".join(f"Requires-Dist: {each}\n" for each in requires)
    metadata = {
        f"{name}-{version}.dist-info/METADATA": f"Name: {name}\nVersion: {version}\n{lines}"
    }
    return make_wheel({**metadata, **(files or {})}, tag, "index", name, version)


def add(versions="3.10,3.12,3.14t", **options):
    flags = ["--channel", "channel", "--index-url", "index"]
    return cli("add", "python", f"cpython:{versions}", *flags, **options)


def tags(*flags, **options):
    wheels = as_json("wheel", ".", "--no-test", *flags, **options)["wheels"]
    return ["-".join(Path(each["path"]).name.split("-")[2:4]) for each in wheels]


@pytest.fixture
def stand_ins(vendor, monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    for version, threading in (("3.10.1", ""), ("3.12.1", ""), ("3.14.1", "t")):
        stand_in_python(version, threading)
    listed("backend", "1.0", "helper <2", files={"backend/__init__.py": BACKEND})
    listed("helper"), listed("helper", "2.0"), listed("asked")
    Path("pyproject.toml").write_text(
        '[build-system]\nrequires = ["backend"]\nbuild-backend = "backend"\n'
    )
    for tag in TAGS:
        make_wheel({}, f"{tag}-linux_x86_64", "ready")


def test_a_mirror_alone_gives_a_wheel_for_each_python_and_the_recipe_gives_them_again(stand_ins):
    add()
    text = Path("sdk.lock.toml").read_text()
    assert 'asked ; python_version == \\"3.12\\"' in text
    assert "helper-2.0" not in text
    cli("lock", "--check")
    cli("mirror", "export")
    for name in ("store", "channel", "index"):
        shutil.rmtree(name)
    assert tags("--offline", "--mirror", "export") == list(TAGS[:3])
    wheel = next(Path("wheelhouse").glob("*cp312*"))
    cli("check", "--strict", wheel)
    Path("recipe.toml").write_bytes(contents(wheel)[f"{INFO}/xpusdk.lock.toml"])
    tags("--lockfile", "recipe.toml", "--python", "3.12", "--offline", "-w", "again")
    assert Path("again", wheel.name).read_bytes() == wheel.read_bytes()


def test_an_abi3_wheel_is_built_once_and_its_settings_are_recorded(stand_ins):
    add("3.12,3.10")
    assert tags("-C", "tag=cp310-abi3") == ["cp310-abi3"]
    recipe = contents(next(Path("wheelhouse").iterdir()))[f"{INFO}/xpusdk.lock.toml"]
    assert b'config-settings = ["tag=cp310-abi3"]' in recipe


@pytest.mark.slow
def test_run_takes_a_python_without_the_headers_that_came_with_it(stand_ins):
    add("3.10,3.12")
    script = 'python3 -c "import backend; print(backend.ABI)"; command -v python3'
    abi, program = cli("run", "--python", "3.12", "--", "sh", "-c", script).stdout.split()
    assert abi == "cp312"
    assert not (Path(program).parents[1] / "include/zlib.h").exists()
    assert "does not pin Python 3.11" in fails("run", "--python", "3.11", "true")
    assert "not a working Python" in fails("run", "--python", "/bin/true", "true")


@pytest.mark.slow
def test_the_pins_follow_pyproject_toml_only_through_lock(stand_ins):
    add("3.10")
    listed("extra")
    replace_in("pyproject.toml", '["backend"]', '["backend", "extra"]')
    assert "differs from the pinned build requirements" in fails("lock", "--check")
    assert "requires extra, which is not pinned" in fails("wheel", ".", "--no-test")
    cli("lock")
    cli("lock", "--check")
    assert tags() == ["cp310-cp310"]


@pytest.mark.slow
def test_what_cannot_be_pinned_changes_nothing(stand_ins):
    assert "3.99" in add("3.10,3.99", code=1).stderr
    assert '"3.14t"' in add("three", code=2).stderr
    assert not Path("sdk.lock.toml").exists()
    add("3.10,3.12")
    before = Path("sdk.lock.toml").read_text()
    listed("extra", tag=f"cp310-cp310-{PLATFORM}")
    replace_in("pyproject.toml", '["backend"]', '["backend", "extra"]')
    assert "extra has no wheel that fits, for Python 3.12" in fails("lock")
    assert Path("sdk.lock.toml").read_text() == before


@pytest.mark.slow
def test_pythons_and_their_requirements_are_bumped(stand_ins):
    add("3.10,3.12")
    stand_in_python("3.10.2"), stand_in_python("3.12.3")
    listed("backend", "1.1", "helper", files={"backend/__init__.py": BACKEND})
    review = said("bump", "--latest")
    assert "3.12.1 -> 3.12.3" in review
    text = Path("sdk.lock.toml").read_text()
    assert 'versions = ["3.10.2", "3.12.3"]' in text
    assert ("backend-1.1" in text, "backend-1.0" in text) == (True, False)
    cli("lock", "--check")
    assert tags("--python", "3.12") == ["cp312-cp312"]


@pytest.mark.slow
def test_every_architecture_gets_its_python_and_its_wheels(stand_ins):
    stand_in_python("3.10.1", subdir="linux-aarch64")
    listed("helper", "1.5", tag="cp310-cp310-manylinux_2_17_aarch64")
    add("3.10")
    replace_in("sdk.lock.toml", "[distros]\n", '[distros]\narm = { arch = "aarch64" }\n')
    cli("lock")
    text = Path("sdk.lock.toml").read_text()
    assert "linux-aarch64/python-3.10.1" in text
    assert "helper-1.5" in text.partition('[solved."python3.10-build".x86_64]')[0]


@pytest.mark.slow
def test_each_python_is_proven_against_its_own_provider(stand_ins):
    for tag, function in (("cp310-cp310", "v"), ("cp312-cp312", "other")):
        library = shared_library(f"int {function}(void) {{ return 1; }}", soname="libv.so.1")
        listed("vlib", tag=f"{tag}-{PLATFORM}", files={"vlib/lib/libv.so.1": library})
        Path("libv.so").write_bytes(library)
        source = "int v(void); int entry(void) { return v(); }"
        flags = ["-Wl,--no-as-needed", os.path.abspath("libv.so")]
        files = {"paddle/ext.so": shared_library(source, flags=flags)}
        make_wheel(files, f"{tag}-linux_x86_64", "ready")
    add("3.10,3.12")
    cli("add", "vlib", "pypi:vlib", "--index-url", "index", "--depend")
    assert tags("--python", "3.10") == ["cp310-cp310"]
    assert "would not load" in fails("wheel", ".", "--no-test", "--python", "3.12")
    replace_in("sdk.lock.toml", '"3.12"]', '"3.12", "3.14t"]')
    assert "vlib has no wheel that fits, for Python 3.14t" in fails("lock")


def test_a_provider_for_one_architecture_gets_its_marker(stand_ins):
    add("3.10")
    text = Path("sdk.lock.toml").read_text().partition("[python]")[0]
    text = text.replace("[distros]\n", '[distros]\narm = { arch = "aarch64" }\n')
    Path("sdk.lock.toml").write_text(text + '[components]\n[wheel]\nlibrary-dir = "paddle/libs"\n')
    library = shared_library("int v(void) { return 1; }", soname="libv.so.1")
    wheel = listed("vlib", tag=f"py3-none-{PLATFORM}", files={"vlib/lib/libv.so.1": library})
    cli("add", "vlib", wheel, "--depend")
    cli("wheel", next(Path("ready").glob("*abi3*")))
    cli("check", output := next(Path("wheelhouse").iterdir()))
    assert b'vlib ==1.0 ; platform_machine == "x86_64"' in contents(output)[f"{INFO}/METADATA"]


@pytest.mark.pypi
def test_a_real_free_threaded_python_builds_and_imports_its_wheel(vendor, monkeypatch):
    two_versions(vendor)
    monkeypatch.setenv("XPUSDK_MIRRORS", f"{Path('mirror').absolute()},direct")
    monkeypatch.setenv("XPUSDK_STORE", str(CACHE / "toolchain-store"))
    folder = project(SETUPTOOLS)
    replace_in(folder / "pyproject.toml", "requires = []", 'requires = ["xpusdk", "setuptools"]')
    shutil.move("sdk.lock.toml", folder)
    cli("add", "python", "cpython:3.14t", cwd=folder)
    assert tags("--offline", cwd=folder) == ["cp314-cp314t"]
    site = unpacked(next(folder.glob("wheelhouse/*.whl")))
    probe = ["run", "--python", "3.14t", "--", "python", "-c", PROBE]
    assert (
        cli(probe[0], "--lockfile", folder / "sdk.lock.toml", *probe[1:], cwd=site).stdout == "11\n"
    )


def test_a_python_that_the_project_excludes_is_refused_before_the_build(vendor):
    vendor.library()
    vendor.lock()
    Path("setup.py").write_text("raise SystemExit('the build has run')")
    for allowed, expected in ((">=3.99", "add python cpython:"), (">=3.8", "the build has run")):
        Path("pyproject.toml").write_text(f'[project]\nrequires-python = "{allowed}"\n')
        assert expected in fails("wheel", ".", "--no-build-isolation")
