"""The generated module runs first, whichever way Python takes to the wheel's binaries."""

import sysconfig
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails, python
from support.indexes import PREFIX, conda_package
from support.wheels import assemble, contents, make_wheel, unpacked

INIT = "paddle/__init__.py"
READS = f"""void *fopen(char *, char *); int fgetc(void *), sprintf(char *, const char *, ...);
int v(void) {{
    char path[999]; sprintf(path, "{PREFIX}/share/v/%s", "table");
    void *file = fopen(path, "r"); return file ? fgetc(file) - 48 : -1;
}}"""
MODULE = """#include <Python.h>
int v(void);
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "value", VALUE);
    return made;
}"""
OPENS = "import ctypes, os\nvalue = ctypes.CDLL(os.path.dirname(__file__) + '/{}').entry()"


@pytest.fixture
def needs():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    library = shared_library(READS, soname="libv.so")
    conda_package("v", "1", {"lib/libv.so": library, "share/v/table": "1"})
    cli("add", "v", "conda:v", "--channel", "channel")
    return {"libv.so": library}


def plain(needs):
    return shared_library("int v(void); int entry(void) { return v(); }", needs=needs)


def extension(name, needs):
    source = MODULE.replace("NAME", name).replace("VALUE", "v()" if needs else "0")
    return shared_library(source, needs=needs, flags=["-I" + sysconfig.get_path("include")])


def value_of(module, files, folder="site"):
    site = unpacked(assemble(make_wheel(files, "cp310-abi3-linux_x86_64")), folder)
    return python(f"import {module} as module; print(module.value)", site=site).stdout


@pytest.mark.parametrize(
    ("module", "path", "place"),
    [
        ("paddle", INIT, "../paddle.libs/libown.so"),
        ("paddle", INIT, "../libown.so"),
        ("single", "single.py", "libown.so"),
    ],
)
def test_a_library_outside_all_packages_may_be_opened_by_any_module(needs, module, path, place):
    files = {path: OPENS.format(place), place.removeprefix("../"): plain(needs)}
    assert value_of(module, files) == "1\n"
    assert not any("libown/" in name for name in contents(*Path("wheelhouse").iterdir()))


def test_python_prefers_a_compiled_init_to_its_source(needs):
    files = {"paddle/__init__.abi3.so": extension("paddle", {})}
    files["paddle/ext.abi3.so"] = extension("ext", needs)
    assert value_of("paddle.ext", files) == "1\n"


def test_a_compiled_init_that_needs_the_data_is_refused(needs):
    files = {"paddle/__init__.abi3.so": extension("paddle", needs)}
    assert "__init__.abi3.so is compiled" in fails(
        "wheel", make_wheel(files, "cp310-abi3-linux_x86_64")
    )


def test_a_percent_sign_in_the_sites_path_is_no_format(needs):
    files = {"paddle/ext.abi3.so": extension("ext", needs)}
    assert value_of("paddle.ext", files, "topic%2Fsite") == "1\n"


def test_the_package_may_have_the_syntax_of_a_newer_python(needs):
    head = b'("Text."\n "More.")\nfrom __future__ import (\n annotations)\n'
    rest = b"lazy import json\ntype Text[T] = f'{'a'}'\n"
    wheel = assemble(make_wheel({INIT: head + rest, "paddle/ext.so": plain(needs)}))
    hook = b"from . import _sdk_paths  # xpusdk added this line.\n"
    assert contents(wheel)[INIT] == head + hook + rest
