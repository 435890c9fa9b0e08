"""A wheel whose code has no way to its private libraries would run without them."""

import shutil
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails, python, replace_in
from support.indexes import conda_package
from support.vendor import compiled
from support.wheels import assemble, make_wheel, unpacked

USES = 'link = ["libv.so"]\nprivate = ["*"]'
OPENS_LATER = "import ctypes\nNAME = %r\ndef v(): return ctypes.CDLL(NAME).v()"


def pure(source=""):
    return make_wheel({"paddle/__init__.py": source}, "py3-none-any")


def test_a_build_that_skipped_its_extension_is_refused_until_the_lockfile_says_why(vendor):
    vendor.library()
    vendor.lock(USES)
    Path("paddle").mkdir()
    Path("paddle/__init__.py").touch()
    Path("setup.py").write_text(
        "from setuptools import *\nsetup(name='paddle', packages=['paddle'])"
    )
    build = ("wheel", ".", "--no-build-isolation", "--no-test")
    message = fails(*build)
    assert "nothing in the wheel links or opens libv.so.1" in message
    assert "skipped an optional extension" in message
    assert not list(Path().glob("wheelhouse/*.whl"))
    line = 'dlopen = { "libv.so.1" = [] }'
    assert line in message
    vendor.lock(f"{USES}\n{line}")
    cli(*build)
    cli("check", "--strict", *Path("wheelhouse").iterdir())


def test_an_extension_with_its_own_copy_is_refused(vendor):
    vendor.library()
    vendor.lock(USES)
    compiled(vendor.package / "ext.so", "int v(void) { return 9; }")
    message = fails("wheel", vendor.wheel())
    assert "has taken another copy" in message
    assert "only the headers, remove `link`" in message
    vendor.lock('private = ["*"]')
    cli("check", "--strict", assemble(vendor.wheel()))


def test_a_library_with_a_public_name_may_serve_another_package(vendor):
    vendor.library()
    vendor.lock()
    compiled(vendor.package / "ext.so", "int other;")
    assert "warning: nothing in the wheel links the SDK" in cli("wheel", vendor.wheel()).stderr


def test_a_given_wheel_with_no_binary_may_only_carry_the_library(vendor):
    vendor.library()
    vendor.lock(USES)
    assert "links or opens libv.so.1" in fails("check", "--strict", assemble(pure()))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["libv-17.so", "libv.so.2", "libv2.so.0"])
def test_a_name_with_another_version_is_refused_until_a_link_answers_it(vendor, name):
    vendor.library()
    vendor.lock(USES)
    wheel = pure(OPENS_LATER % name)
    message = fails("wheel", wheel)
    assert f"paddle/__init__.py asks for {name}, and the SDK has only libv.so.1" in message
    line = f'symlink = {{ "lib/{name}" = "libv.so.1" }}'
    assert line in message
    vendor.lock(USES, step=line)
    assert (
        python("import paddle; print(paddle.v())", site=unpacked(assemble(wheel))).stdout == "1\n"
    )


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "more",
    [
        {"paddle/names.py": "OTHERS = ['libv.so.1']"},
        {
            "paddle/names.py": "SHORT = 'v'",
            "paddle/find.py": "from ctypes.util import find_library",
        },
    ],
)
def test_another_version_may_be_one_choice_among_several(vendor, more):
    vendor.library()
    vendor.lock(USES)
    cli("wheel", make_wheel({"paddle/__init__.py": OPENS_LATER % "libv.so.0", **more}))


def test_a_computed_name_finds_a_library_whose_file_is_in_a_dependency():
    library = shared_library("int v(void) { return 3; }", soname="libv.so.13")
    conda_package("libv13", "1", {"lib/libv.so.13": library})
    conda_package("libv", "1", {"lib/libv.so": "INPUT(libv.so.13)"}, "libv13")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:libv", "--channel", "channel")
    wheel = assemble(pure("import ctypes\ndef v(): return ctypes.CDLL('lib%s.so' % chr(118)).v()"))
    assert python("import paddle; print(paddle.v())", site=unpacked(wheel)).stdout == "3\n"


@pytest.mark.parametrize("name", ["mod_v", "mod_v.so"])
def test_an_extension_that_sqlite_would_take_from_the_host_is_refused(vendor, name):
    vendor.library("mod_v.so.8", "int sqlite3_modv_init;")
    vendor.library()
    vendor.lock(USES)
    loads = "import sqlite3\ndef load(db): db.load_extension(%s)\n" + OPENS_LATER % "libv.so.1"
    message = fails("wheel", pure(loads % repr(name)))
    assert message.count("asks SQLite for") == 1
    assert "whole path of paddle/libs/mod_v.so" in message

    vendor.lock(f'{USES}\ndlopen = {{ "mod_v.so" = [] }}')
    site = unpacked(assemble(pure(loads % f"__path__[0] + '/libs/' + {name!r}")))
    assert (site / "paddle/libs/mod_v.so").exists()

    assert 'remove = ["lib/mod_v.so*"]' in message
    vendor.lock(USES, step='[[steps]]\ncomponent = "sdk"\nremove = ["lib/mod_v.so*"]')
    assemble(pure(loads % repr(name)), out="without")


READS_ITS_FOLDER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
int v(void) {
    Dl_info own; glob_t found; char pattern[999];
    dladdr(v, &own);
    int folder = strrchr(own.dli_fname, '/') - own.dli_fname;
    snprintf(pattern, 999, "%.*s/*reader.s?", folder, own.dli_fname);
    if (glob(pattern, 0, 0, &found)) return 0;
    return ((int (*)())dlsym(dlopen(found.gl_pathv[0], 2), "plug"))();
}
"""


@pytest.mark.parametrize("flags", [(), ("--split", "paddle-sdk")])
def test_a_listed_plugin_that_nothing_links_keeps_a_public_name(vendor, loaders, flags):
    library = vendor.library("libv.so.1", READS_ITS_FOLDER, "-lc")
    vendor.library("libv_reader.so.2", "int plug(void) { return 5; }", library)
    vendor.extension()
    vendor.lock('link = ["libv.so", "libv_reader.so"]\nprivate = ["*"]')
    cli("wheel", vendor.wheel(), *flags)
    wheels = sorted(Path("wheelhouse").iterdir())
    cli("check", "--strict", *wheels)
    for wheel in wheels:
        shutil.unpack_archive(wheel, "site", "zip")
    assert loaders[0].call(Path("site/paddle/ext.so").absolute()).stdout == "5 "


def test_a_package_whose_libraries_are_in_no_library_folder_is_refused():
    library = shared_library("int v(void) { return 1; }", soname="libv.so")
    conda_package("q", "1", {"lib/libq.so": shared_library("int q;", soname="libq.so")})
    conda_package("v", "1", {"v/lib/linux/libv.so": library}, "q")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:v", "--channel", "channel")
    wheel = pure(OPENS_LATER % "libv.so")
    copy = 'copy = { "v/lib/linux/*.so*" = "lib" }'
    assert copy in fails("wheel", wheel)
    replace_in("sdk.lock.toml", "[wheel]", f'[[steps]]\ncomponent = "v"\n{copy}\n[wheel]')
    assert (
        python("import paddle; print(paddle.v())", site=unpacked(assemble(wheel))).stdout == "1\n"
    )


def test_an_extension_finds_a_listed_library_whose_name_it_gets_at_run_time(vendor):
    vendor.library()
    source = "void *dlopen(), *dlsym();"
    source += 'int call(char *n) { return ((int (*)())dlsym(dlopen(n, 2), "v"))(); }'
    compiled(vendor.package / "ext.so", source)
    vendor.lock(f'{USES}\ndlopen = {{ "libv.so" = [] }}')
    site = unpacked(assemble(vendor.wheel()))
    code = f"import ctypes; print(ctypes.CDLL('{site}/paddle/ext.so').call(b'libv.so'))"
    assert python(code, site=site).stdout == "1\n"
