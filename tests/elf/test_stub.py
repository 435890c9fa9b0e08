"""One library under several names, with real linkers and real loaders."""

import shutil
from pathlib import Path

import pytest

from support.commands import cli, fails, need, run
from support.vendor import CALLS_V, announcing, compiled, search_path
from support.wheels import dynamic_section

RICH = """
int datum = 5; extern int alias __attribute__((alias("datum"))); __thread int local = 2;
int old(void) { return 10; } int new(void) { return 20 + datum; }
static int chosen(void) { return 3; } static void *choose(void) { return chosen; }
int picked(void) __attribute__((ifunc("choose")));
"""
USE = "extern int datum; extern __thread int local; int old(void), new(void), picked(void);"
SUM = "{ datum++; return datum + old() + new() + local + picked(); }"
TOTAL = 6 + 10 + 26 + 2 + 3


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
@pytest.mark.parametrize("version", [None, "V_1"])
@pytest.mark.parametrize("stripped", [False, True])
def test_linkers_take_the_link_name_and_record_the_soname(
    vendor, loaders, linker, version, stripped
):
    need(f"ld.{linker}")
    vendor.library(source=RICH + announcing("v"), version=version)
    vendor.lock()
    libs = vendor.installed() / "libs"
    assert run("readelf", "-aW", libs / "libv.so").stderr == ""
    if stripped:
        run("strip", *libs.iterdir())
    flags = [f"-fuse-ld={linker}", f"-Wl,-rpath,{libs}"]
    for names in ([f"-L{libs}", "-lv"], [libs / "libv.so"]):
        library = compiled(
            Path("user.so").absolute(), f"{USE} int entry(void) {SUM}", *flags, *names
        )
        assert dynamic_section(library.read_bytes())["NEEDED"] == ["libv.so.1"]
        for loader in loaders:
            done = loader.call(library)
            assert (done.stdout, done.stderr) == (f"{TOTAL} ", "v\n")
        for kind in ("-pie", "-no-pie"):
            program = compiled(
                Path("main").absolute(),
                f"{USE} int main(void) {SUM}",
                kind,
                *flags,
                *names,
                program=True,
            )
            assert run(program, code=TOTAL).stderr == "v\n"


@pytest.mark.parametrize("names", [("libv.so", "libv.so.1"), ("libv.so.1", "libv.so")])
@pytest.mark.parametrize("by_path", [False, True])
def test_dlopen_by_any_name_gives_one_copy(vendor, loaders, names, by_path):
    vendor.library(source="int n; int entry(void) { return ++n; }", version="V_1")
    vendor.lock()
    libs = vendor.installed() / "libs"
    for loader in loaders:
        if by_path:
            assert loader.call(*(libs / name for name in names)).stdout == "1 2 "
        else:
            prefix = (*loader.prefix[:-1], f"{loader.prefix[-1]}:{libs}") if loader.prefix else ()
            assert (
                loader._replace(prefix=prefix)
                .call(*names, env={"LD_LIBRARY_PATH": str(libs)})
                .stdout
                == "1 2 "
            )


def test_each_package_gets_its_own_generation(vendor, loaders):
    packages = []
    for major in (1, 2):
        vendor.library(f"libv.so.{major}", f"int v(void) {{ return {major}; }}")
        vendor.extension()
        vendor.lock(version=str(major))
        packages.append(vendor.installed() / "ext.so")
    for loader in loaders:
        assert loader.call(*packages, **vendor.on_library_path()).stdout == "1 2 "
        assert loader.call(*packages[::-1]).stdout == "2 1 "


def test_a_forwarder_of_0_1_0_fails_check_where_it_cannot_load(vendor, loaders):
    real = vendor.library(version="V_1")
    extension = vendor.extension(CALLS_V, real, search_path("RUNPATH", "$ORIGIN/libs"))
    (vendor.package / "libs").mkdir()
    shutil.copy(real, vendor.package / "libs/libv.so")
    unnamed = compiled(Path("unnamed/libv.so"), "")
    compiled(
        vendor.package / "libs/libv.so.1",
        "",
        "-Lunnamed",
        "-lv",
        "-Wl,-rpath,$ORIGIN",
        soname="libv.so.1",
        version="V_1",
    )
    unnamed.unlink()
    assert loaders[0].call(extension).stdout == "1 "
    for oldest in (loader for loader in loaders if "2.17" in loader.name):
        assert "not defined in file libv.so.1" in oldest.call(extension, code=1).stderr
    vendor.lock()
    assert "glibc before 2.30 refuses" in fails(
        "check", vendor.wheel("py3-none-manylinux_2_17_x86_64")
    )
    cli("check", vendor.wheel("py3-none-manylinux_2_31_x86_64"))
    upgraded = vendor.installed() / "ext.so"
    assert {loader.call(upgraded).stdout for loader in loaders} == {"1 "}
