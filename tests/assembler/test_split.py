"""`wheel --split`: one wheel with the SDK, for the wheels of every Python."""

import os
import sys
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from standin.sources import LOADED_LINE
from support.commands import as_json, cli, fails, run
from support.paddle import KERNELS, built_wheel, call_all_four, fetched, kernels, setup_py_files
from support.vendor import search_path
from support.wheels import assemble, contents, libraries, make_wheel
from xpusdk.assembler.wheelfile.reader import WheelReader


def split(*wheels, out="wheelhouse"):
    return [
        Path(each["path"])
        for each in as_json("wheel", *wheels, "--split", "Paddle-SDK", "-w", out)["wheels"]
    ]


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_the_pair_installs_runs_and_uninstalls(xre4, installer):
    main, shared = split(built_wheel())
    assert shared.name == "paddle_sdk-1.0-py3-none-manylinux1_x86_64.manylinux_2_5_x86_64.whl"
    assert libraries(main) == []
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


def test_check_proves_the_two_together(xre4):
    wheel = built_wheel()
    main, shared = split(wheel)
    cli("check", main)
    cli("check", shared)
    assert contents(assemble(main, out="joined")) == contents(assemble(wheel, out="whole"))
    shared.unlink()
    assert "neither named nor beside it" in fails("check", main)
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
    assert [*map(contents, later)] == [*map(contents, direct)]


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
