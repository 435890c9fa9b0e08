"""A wheel that would load and then do wrong is refused, and the hint's line is a way out."""

import re
import tarfile
from pathlib import Path

import pytest

from standin.archive import write_archive
from standin.compiler import shared_library
from support.commands import cli, fails, replace_in
from support.vendor import compiled
from support.wheels import libraries, make_wheel
from xpusdk.elf.binary import read_binary

WORKS = "int getpid(void), hal(void); int v(void) { return hal() + !getpid(); }"


def added(vendor, name):
    """Draft a lockfile for a folder, as an archive."""
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    with tarfile.open(f"{name}.tar", "w") as archive:
        archive.add(vendor.top / name, name)
    cli("add", name, f"{name}.tar")


def follow(message, key):
    line = re.search(rf"{key} = \[.*?\]", message)[0]
    replace_in("sdk.lock.toml", "[wheel]\n", f"[[uses]]\n{line}\n\n[wheel]\n")


@pytest.mark.parametrize("folder", ["devlib", "for-linking"])
def test_a_drivers_stub_is_not_shipped(vendor, loaders, folder):
    stubs = vendor.top / "sdk" / folder
    compiled(stubs / "libv.so", "int v(void) { return 0; }", soname="libv.so.1")
    stub = compiled(stubs / "libhal.so", "int hal(void) { return 0; }", soname="libhal.so")
    vendor.library("libv.so.1", WORKS, stub)
    vendor.extension()
    added(vendor, "sdk")
    message = fails("wheel", vendor.wheel())
    assert "libhal.so is only a stub for the linker" in message
    follow(message, "host-libraries")
    driver = compiled(Path("driver/libhal.so"), "int hal(void) { return 9; }", soname="libhal.so")
    env = {"LD_LIBRARY_PATH": str(driver.parent)}
    assert loaders[0].call(vendor.installed() / "ext.so", env=env).stdout == "9 "


@pytest.mark.parametrize("second", [1, 2])
def test_two_vendors_libraries_of_one_name_must_be_the_same(vendor, second):
    users = []
    for name, result in (("a", 1), ("b", second)):
        folder = vendor.top / name / "lib"
        source = f"int help(void) {{ return {result}; }}"
        bundled = compiled(folder / "libhelp.so.1", source, soname="libhelp.so.1")
        source = f"int help(void); int {name}(void) {{ return help(); }}"
        users.append(compiled(folder / f"lib{name}.so", source, bundled, soname=f"lib{name}.so"))
        added(vendor, name)
    vendor.extension("int a(void), b(void); int entry(void) { return a() + b(); }", *users)
    if second == 2:
        message = fails("wheel", vendor.wheel())
        assert "each bring their own libhelp.so.1" in message
        follow(message, "vendor")
    vendor.installed()
    assert len(list(Path().glob("tmp*/site/paddle/**/libhelp*"))) == 1


def test_a_plugin_that_cannot_load_is_not_left_out_in_silence(vendor):
    driver = compiled(Path("libdriver.so"), "int driver;", soname="libdriver.so")
    vendor.library("libplug.so.1", "int plug;", driver)
    vendor.library(source='void *dlopen(); int v(void) { return !dlopen("libplug.so.1", 2); }')
    vendor.extension()
    vendor.lock()
    message = fails("wheel", vendor.wheel())
    assert "opens libplug.so.1 by name, which needs libdriver.so" in message
    follow(message, "host-libraries")
    vendor.installed()
    assert "libplug.so.1" in libraries(vendor.output)


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_library_that_runs_code_on_its_stack_is_refused(vendor, loaders, level):
    source = """int (*volatile kept)(void);
    int v(void) { volatile int n = 1; int f(void) { return n; } kept = f; return kept(); }"""
    vendor.library("libv.so.1", source, level)
    vendor.extension()
    vendor.lock()
    message = fails("wheel", vendor.wheel())
    assert "libv.so.1 runs code on its stack" in message
    follow(message, "executable-stack")
    extension = vendor.installed() / "ext.so"
    cli("check", "--strict", vendor.output)
    # This machine's glibc may be one that refuses it.
    assert [loader.call(extension).stdout for loader in loaders[1:]] == ["1 "] * len(loaders[1:])
    assert read_binary(str(extension.parent / "libs/libv.so.1"), "libv").wants_executable_stack


def test_a_small_library_beside_a_build_for_another_machine_is_no_stub():
    source, options = "int v(void) { return 1; }", {"soname": "libv.so", "flags": ["-nostdlib"]}
    files = {
        f"lib/{arch}/libv.so": shared_library(source + more, arch=arch, **options)
        for arch, more in (("x86_64", ""), ("aarch64", "int w(void); int x(void) { return w(); }"))
    }
    write_archive(Path("v-1.tar.gz"), "v", files)
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "v-1.tar.gz")
    cli("wheel", make_wheel())


@pytest.mark.parametrize("user", ["Python code", "paddle/ext.so"])
def test_a_library_that_own_code_opens_is_not_left_out_in_silence(vendor, tmp_path, user):
    driver = compiled(tmp_path / "libdriver.so", "int driver;", soname="libdriver.so")
    vendor.library("libplug.so.1", "int plug;", driver)
    vendor.library()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    if user == "Python code":
        vendor.extension()
        (vendor.package / "more.py").write_text("import ctypes\nctypes.CDLL('libplug.so.1')")
    else:
        vendor.extension('int dlopen(), v(); int entry() { return v(dlopen("libplug.so.1")); }')
    message = fails("wheel", vendor.wheel())
    assert f"{user} opens libplug.so.1 by name, which needs libdriver.so" in message
    follow(message, "host-libraries")
    vendor.installed()
    assert any(name.startswith("libplug") for name in libraries(vendor.output))


def test_a_module_with_its_own_python_is_refused(vendor):
    vendor.library()
    vendor.lock()
    vendor.extension("int v(); int Py_Initialize() {} int PyInit_ext() { return v(); }")
    assert "ext.so has a whole Python compiled in" in fails("wheel", vendor.wheel())
