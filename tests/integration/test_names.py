"""Names of libraries and folders reach the linker as they are, or are refused by character."""

import shlex
from pathlib import Path

import pytest

from support.commands import cli, fails, need, run
from support.vendor import V, compiled

LISTS = (
    "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfind_package(xpusdk REQUIRED)\n"
    "add_executable(main main.c)\ntarget_link_libraries(main xpusdk::sdk)\n"
)


def fetched(vendor, library, folder):
    compiled(vendor.lib / library, V, "-Xlinker", f"-soname={library}")
    vendor.lock('link = ["lib*"]')
    cli("fetch", "--out", folder)
    Path("main.c").write_text("int v(void); int main(void) { return v() + 6; }")
    Path("CMakeLists.txt").write_text(LISTS)
    return Path(folder).absolute()


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("route", ["cmake", "pkg-config"])
@pytest.mark.parametrize(
    ("library", "folder"),
    [("lib a,b.so", "sdk [1], 2"), ("lib[a]#b.so.1", "a,b"), ("lib${x}.so", "a (b)")],
)
def test_an_awkward_name_links(vendor, route, library, folder):
    need(route, "ninja")
    tree = fetched(vendor, library, folder)
    if route == "cmake":
        run("cmake", "-G", "Ninja", f"-Dxpusdk_DIR={tree}/cmake", ".")
        run("ninja")
    else:
        env = {"PKG_CONFIG_PATH": str(tree / "pkgconfig")}
        flags = shlex.split(run("pkg-config", "--libs", "xpusdk", env=env).stdout)
        run("cc", "main.c", "-o", "main", *flags)
    run("./main", code=7, env={"LD_LIBRARY_PATH": str(tree / "lib")})


@pytest.mark.parametrize(
    ("library", "folder", "character"),
    [("liba$<1:x>.so", "t", "$<"), ("liba[.so", "t", "["), ("liba.so", "t]", "]")],
)
def test_cmake_names_the_character_that_it_cannot_carry(vendor, library, folder, character):
    need("cmake", "ninja")
    tree = fetched(vendor, library, folder)
    said = run("cmake", "-G", "Ninja", f"-Dxpusdk_DIR={tree}/cmake", ".", code=1).stderr
    assert f"because it holds `{character}`" in " ".join(said.split())


@pytest.mark.parametrize("character", [":", ";", "$LIB"])
def test_run_names_the_character_that_a_search_path_cannot_carry(vendor, character):
    fetched(vendor, "liba.so", "t")
    assert f"`{character}`" in fails("run", "--out", f"a{character}", "true")
