"""`wheel --split`: one wheel with the SDK, for the wheels of every Python."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from standin.sources import LOADED_LINE
from support.archives import snapshot
from support.commands import as_json, cli, fails, replace_in, run
from support.paddle import KERNELS, built_wheel, call_all_four, fetched, kernels, setup_py_files
from support.vendor import CALLS_V, compiled, search_path
from support.wheels import assemble, contents, libraries, make_wheel, unpacked
from xpusdk.assembler.read.reader import WheelReader


def split(*wheels, out="wheelhouse"):
    return [
        Path(each["path"])
        for each in as_json("wheel", *wheels, "--split", "Paddle-SDK", "-w", out)["wheels"]
    ]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_pair_installs_runs_and_uninstalls(xre4, installer):
    main, shared = split(built_wheel())
    assert shared.name == "paddle_sdk-1.0-py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl"
    assert all(name.startswith("paddle_sdk") for name in contents(shared))
    assert libraries(main) == libraries(assemble(built_wheel(), out="whole"))
    run("twine", "check", "--strict", main, shared)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    tool = {
        "pip": [sys.executable, "-m", "pip", "--python", "venv"],
        "uv": ["uv", "--no-cache", "pip"],
    }[installer]
    env = {"VIRTUAL_ENV": str(Path("venv").absolute())}
    run(*tool, "install", "--no-index", "--find-links", "wheelhouse", "paddle", env=env)
    (site,) = Path("venv").absolute().glob("lib/*/site-packages")
    assert call_all_four(site) == [LOADED_LINE]
    run(*tool, "uninstall", *["-y"] * (installer == "pip"), "paddle", "paddle-sdk", env=env)
    assert [path for path in site.rglob("*") if path.is_file()] == []


def test_the_shared_wheel_is_the_same_whatever_came_with_it(xre4):
    tree = fetched()
    plain = make_wheel({KERNELS: kernels(tree)}, "cp310-cp310-linux_x86_64")
    run("strip", *tree.glob("lib/*"))
    newer = shared_library(
        "int getrandom(); int f(void) { return getrandom(); }", flags=[search_path("RPATH", "/x")]
    )
    other = make_wheel(
        {**setup_py_files(tree), "paddle/newer.so": newer}, "cp311-cp311-linux_x86_64"
    )
    *mains, shared = split(plain, other)
    assert len(mains) == 2
    assert {split(wheel, out=wheel.name)[1].read_bytes() for wheel in (plain, other)} == {
        shared.read_bytes()
    }
    assert split(mains[0], out="again")[0].read_bytes() == mains[0].read_bytes()
    cli("check", *mains, shared)


@pytest.mark.slow
def test_check_proves_the_two_together(xre4):
    wheel = built_wheel()
    main, shared = split(wheel)
    cli("check", main)
    cli("check", shared)
    joined = assemble(main, out="joined")
    assert contents(joined).keys() == contents(assemble(wheel, out="whole")).keys()
    assert call_all_four(unpacked(joined)) == [LOADED_LINE]
    shared.unlink()
    assert "was not found" in fails("check", main)
    cli("wheel", wheel, "--split", "paddle_sdk", "--with", "xft", "-w", "other")
    assert "not made with the same SDK" in fails("check", main, *Path("other").glob("paddle_sdk*"))


@pytest.mark.parametrize("step", [1, -1], ids=["shared last", "shared first"])
def test_check_reads_each_half_once(xre4, monkeypatch, step):
    halves, seen, read = split(built_wheel())[::step], [], WheelReader.read

    def counted(reader, *arguments):
        seen.append(reader.path)
        return read(reader, *arguments)

    monkeypatch.setattr(WheelReader, "read", counted)
    assert xpusdk.check(halves).error is None
    assert seen == halves
    assert os.listdir("store/tmp") == []


def test_an_assembled_wheel_can_be_split_afterwards(xre4):
    wheel = built_wheel()
    direct, later = split(wheel), split(assemble(wheel, out="whole"), out="later")
    assert contents(later[1]) == contents(direct[1])
    assert contents(later[0]).keys() == contents(direct[0]).keys()
    unpacked(later[0])
    assert call_all_four(unpacked(later[1])) == [LOADED_LINE]


def test_either_half_gives_the_sdk_tree(xre4):
    wanted = (fetched() / "lib/libxpuapi.so").read_bytes()
    halves = split(built_wheel())
    xre4.unlink()
    for number, half in enumerate(halves):
        cli("fetch", "--from-wheel", half, "--out", number)
        assert Path(f"{number}/lib/libxpuapi.so").read_bytes() == wanted


def test_the_name_must_be_another_projects(xre4):
    assert "another name" in fails("wheel", make_wheel(), "--split", "Paddle")
    assert "name of a project" in cli("wheel", make_wheel(), "--split", "a/b", code=2).stderr


def release(vendor, major, version, *flags, build="", out="index", tag="py3", code=0, uses="link"):
    """Assemble a release whose extension needs libv.so.MAJOR, and returns MAJOR."""
    vendor.library(f"libv.so.{major}", f"int v(void) {{ return {major}; }}")
    vendor.lock(f'{uses} = ["libv.so"]', version=str(major))
    if "--in-place" in flags:
        replace_in("sdk.lock.toml", "paddle/libs", "paddle_sdk/libs")
    files = {"paddle/ext.so": vendor.extension().read_bytes()}
    wheel = make_wheel(files, f"{tag}-none-linux_x86_64", version=version, build=build)
    splitting = [] if "--whole" in flags else ["--split", "paddle-sdk"]
    return cli("wheel", wheel, "-w", out, *splitting, code=code).stderr


def install(installer, *what):
    tool = {"pip": [sys.executable, "-m", "pip", "--python", "venv"], "uv": ["uv", "-n", "pip"]}
    env = {"VIRTUAL_ENV": str(Path("venv").absolute())}
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*tool[installer], "install", "--no-index", "-f", "index", *what, env=env)
    return next(Path("venv").absolute().glob("lib/*/site-packages")) / "paddle/ext.so"


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_each_release_gets_the_shared_wheel_it_was_proven_with(vendor, loaders, installer):
    releases = [("1.0", ""), ("1.0+gen2", ""), ("1.0", "1"), ("1.0", "2")]
    for major, (version, build) in enumerate(releases, 1):
        release(vendor, major, version, build=build)
    cli("check", "--lockfile", "sdk.lock.toml", *Path("index").glob("paddle-1.0-2-*"))
    for major, (version, build) in enumerate(releases, 1):
        (wheel,) = Path("index").glob(f"paddle-{version}-{build and f'{build}-'}py3-*")
        assert loaders[0].call(install(installer, wheel)).stdout == f"{major} "
        shutil.rmtree("venv")


def test_a_second_split_leaves_the_earlier_wheels_whole(vendor):
    release(vendor, 1, "1.0", tag="py310")
    before = snapshot("index")
    assert "another SDK" in release(vendor, 2, "1.0", tag="py311", code=1)
    assert snapshot("index") == before
    release(vendor, 2, "1.0", tag="py310")
    cli("check", *Path("index").iterdir())


@pytest.mark.slow
def test_an_upgrade_into_a_split_keeps_the_libraries(vendor, loaders):
    release(vendor, 1, "1.0", "--whole")
    assert "warning" not in release(vendor, 1, "2.0")
    cli("check", "--strict", *Path("index").glob("*-2.0-*"))
    install("pip", "paddle==1.0")
    assert loaders[0].call(install("pip", "-U", "paddle")).stdout == "1 "


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_upgrade_keeps_all_that_code_finds_by_its_place(vendor, loaders, installer):
    """The library reads a file beside itself, and the package opens both by their paths."""
    finds_data = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <string.h>
        #include <unistd.h>
        int v(void) { return 1; }
        int has_data(void) {
          Dl_info own; char path[4096]; dladdr(has_data, &own); strcpy(path, own.dli_fname);
          strcpy(strrchr(path, '/'), "/../share/table.dat");
          return !access(path, R_OK);
        }"""
    vendor.library(source=finds_data, version="V_1")
    (vendor.lib / "table.dat").write_text("table")
    vendor.lock('vendor = ["libv.so"]\nwheel-files = { "lib/*.dat" = "paddle/share" }')
    files = {"paddle/ext.so": vendor.extension().read_bytes()}
    cli("wheel", make_wheel(files), "-w", "index")
    pair = split(make_wheel(files, version="2.0"), out="index")
    cli("check", "--strict", *pair)
    install(installer, "paddle==1.0")
    package = install(installer, "-U", "paddle").parent
    assert next(package.parent.glob("paddle-*")).name == "paddle-2.0.dist-info"
    assert (package / "share/table.dat").read_text() == "table"
    assert loaders[0].call(package / "ext.so").stdout == "1 "
    for name in (package / "libs/libv.so", package / "libs/libv.so.1", "libv.so.1"):
        code = f"import ctypes; print(ctypes.CDLL('{name}').has_data())"
        assert (
            run(sys.executable, "-c", code, env={"LD_LIBRARY_PATH": f"{package}/libs"}).stdout
            == "1\n"
        )
    libs = package / "libs"
    operator = compiled(Path("op.so").absolute(), CALLS_V, f"-L{libs}", "-lv", f"-Wl,-rpath,{libs}")
    assert loaders[0].call(operator).stdout == "1 "


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["xre4", "sdk2026"])
def test_paddle_upgrades_into_a_split(request, sdk):
    request.getfixturevalue(sdk)
    tree = fetched()
    runtime = shared_library("int omp_get_thread_num(void) { return 0; }", soname="libiomp5.so")
    files = {KERNELS: kernels(tree), "paddle/libs/libiomp5.so": runtime}
    (whole,) = xpusdk.wheel([make_wheel(files)], wheel_dir="index").wheels
    cli("check", *split(make_wheel(files, version="2.0"), out="index"))
    for what in (["paddle==1.0"], ["-U", "paddle"]):
        site = install("pip", *what).parents[1]
    assert all(
        (site / name).exists() for name in contents(whole.path) if name.startswith("paddle/")
    )
    assert call_all_four(site) == [LOADED_LINE]


def test_a_program_runs_from_its_usual_place(vendor):
    real = vendor.library(version="V_1")
    compiled(vendor.lib / "tool", "int v(void); int main() { return v(); }", real, program=True)
    vendor.lock('link = ["libv.so"]\nwheel-files = { "lib/tool" = "paddle/libs" }')
    vendor.extension()
    pair = split(vendor.wheel())
    cli("check", "--strict", *pair)
    cli("check", "--strict", pair[1])
    assert split(pair[0], out="again")[0].read_bytes() == pair[0].read_bytes()
    site, _ = map(unpacked, pair)
    run(site / "paddle/libs/tool", code=1)
    assert run(site / "paddle_sdk/paddle/libs/tool", code=1).stderr == ""


def test_large_files_can_be_kept_in_the_shared_wheel_alone(vendor):
    vendor.library()
    (vendor.lib / "table.dat").write_text("table")
    vendor.lock('link = ["libv.so"]\nwheel-files = { "lib/*.dat" = "paddle_sdk/share" }')
    vendor.extension()
    main, shared = split(vendor.wheel())
    cli("check", "--strict", main, shared)
    tables = [name for each in (main, shared) for name in contents(each) if name.endswith(".dat")]
    assert tables == ["paddle_sdk/share/table.dat"]


def test_an_earlier_release_in_the_shared_folder_is_refused(vendor):
    release(vendor, 1, "1.0", "--whole", "--in-place")
    assert "`pip install -U` would delete" in release(vendor, 1, "2.0", "--in-place", code=1)


def test_a_split_does_not_move_a_library_that_the_code_names(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock()
    (vendor.package / "load.py").write_text('CDLL(f"{HERE}/libs/libv.so.1")')
    assert "paddle/load.py names libv.so" in fails("wheel", vendor.wheel(), "--split", "paddle-sdk")
