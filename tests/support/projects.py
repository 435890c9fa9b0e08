"""A small project for each build backend, on the `vendor` fixture's SDK."""

import datetime
import sys
import sysconfig
from pathlib import Path

from standin.real import CACHE
from support.commands import git, need, run
from xpusdk.files import flocked

SETUPTOOLS, MESON, SCIKIT = "setuptools.build_meta", "mesonpy", "scikit_build_core.build"
HATCHLING, FLIT = "hatchling.build", "flit_core.buildapi"
COMPILING = (SETUPTOOLS, MESON, SCIKIT)
MODULE = """
#include <Python.h>
#include <v.h>
#ifndef EXTRA
#define EXTRA 0
#endif
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext(void) {
  PyObject *made = PyModule_Create(&module);
  PyModule_AddIntConstant(made, "answer", EXTRA + 10 * HEADER + v());
  return made;
}
"""
PROBE = "import paddle.ext; print(paddle.ext.answer)"
_FILES = {
    SETUPTOOLS: {
        "setup.py": "from setuptools import *\nsetup(packages=['paddle'], "
        "ext_modules=[Extension('paddle.ext', ['ext.c'], libraries=['v'])])",
    },
    MESON: {
        "meson.build": "project('paddle', 'c')\n"
        "py = import('python').find_installation(pure: false)\n"
        "py.extension_module('ext', 'ext.c', dependencies: dependency('xpusdk'), "
        "install: true, subdir: 'paddle')\n"
        "py.install_sources('paddle/__init__.py', subdir: 'paddle')\n",
    },
    SCIKIT: {
        "CMakeLists.txt": "cmake_minimum_required(VERSION 3.18)\nproject(paddle C)\n"
        "find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)\n"
        "find_package(xpusdk REQUIRED)\n"
        "Python_add_library(ext MODULE ext.c WITH_SOABI)\n"
        "target_link_libraries(ext PRIVATE xpusdk::sdk)\n"
        "install(TARGETS ext DESTINATION paddle)\n",
    },
}


def two_versions(vendor):
    """Pin version 1, and publish 2 as well. The module's answer is then 11 or 22."""
    for version in ("2", "1"):
        vendor.library(source=f"int v(void) {{ return {version}; }}")
        (vendor.lib / "v.h").write_text(f"#define HEADER {version}\nint v(void);\n")
        vendor.publish(version)
    extra = '[[uses]]\nwhen = ["extra"]\ndefines = ["EXTRA=100"]\n[features]\nextra = {}'
    vendor.lock(f'link = ["libv.so"]\ninclude-dirs = ["lib"]\n{extra}')


def project(backend, folder="project", *, module=MODULE, more=""):
    """Its lockfile is in the folder above. A backend that cannot compile gets a finished module."""
    need(*{MESON: ["ninja", "pkg-config"], SCIKIT: ["cmake", "ninja"]}.get(backend, []))
    files = {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "xpusdk.backend"\n'
        '[project]\nname = "paddle"\nversion = "1.0"\ndescription = "A test"\n'
        f'[tool.xpusdk]\nbackend = "{backend}"\n{more}',
        "ext.c": module,
        "paddle/__init__.py": "",
        **_FILES.get(backend, {}),
    }
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    if backend in (HATCHLING, FLIT):
        flags = ["-shared", "-fPIC", f"-I{sysconfig.get_path('include')}", "-Isdk/lib", "-Lsdk/lib"]
        run("cc", *flags, f"{folder}/ext.c", "-lv", "-o", f"{folder}/paddle/ext.so")
    if backend == MESON:
        # It takes an sdist's files from git.
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
            git(*step, cwd=folder)
    return Path(folder).absolute()


def environment(*tools, folder="venv"):
    """A venv that sees `tools`, and then the packages of this one. Returns its Python."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    (site,) = Path(folder).glob("lib/*/site-packages")
    lines = [*map(str, tools), f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"]
    (site / "tests.pth").write_text("\n".join(lines) + "\n")
    return Path(folder, "bin/python").absolute()


def from_pypi(name, *requirements):
    """A folder with these packages. It is made anew each day, so that new releases are tested."""
    folder = CACHE / "tools" / f"{name}-{datetime.date.today()}-{sys.implementation.cache_tag}"
    folder.mkdir(parents=True, exist_ok=True)
    with flocked(folder / "lock"):
        if not (folder / "done").exists():
            run(sys.executable, "-m", "pip", "install", "-qU", "--target", folder, *requirements)
            (folder / "done").touch()
    return folder
