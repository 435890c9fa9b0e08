"""A package that asks ctypes for a library by name gets its own, and no other package does."""

import sysconfig
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from support import projects
from support.commands import cli, fails, python, replace_in, run, said
from support.indexes import conda_package
from support.vendor import compiled
from support.wheels import assemble, contents, make_wheel, unpacked

USES = 'link = ["libv.so"]\nprivate = ["*"]'
BY_NAME = "import ctypes\ndef v(): return ctypes.CDLL('libv.so.1').v()"


@pytest.fixture
def rival(monkeypatch):
    file = compiled(Path("host/libv.so.1"), "int v(void) { return 9; }", soname="libv.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(file.parent.absolute()))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("file", ["paddle/__init__.py", "paddle/inner/api.py", "single.py"])
@pytest.mark.parametrize(
    "source",
    [
        BY_NAME,
        "from ctypes import cdll\nfrom ctypes.util import find_library as find\n"
        "library = cdll.LoadLibrary(next(filter(None, map(find, ['w', 'v']))))\nv = library.v",
    ],
    ids=["by-name", "searched"],
)
def test_it_works_with_no_edit(vendor, rival, file, source):
    vendor.library()
    vendor.lock(USES)
    wheel = assemble(make_wheel({file: source}, "py3-none-any"))
    cli("check", "--strict", wheel)
    assert xpusdk.test([wheel]).error is None
    module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    code = f"import {module} as own; print(own.v())\n{BY_NAME}\nprint(v())"
    assert python(code, site=unpacked(wheel)).stdout == "1\n9\n"
    assert assemble(wheel, out="again").read_bytes() == wheel.read_bytes()


@pytest.mark.parametrize("name", ["'v'", "chr(118)"], ids=["literal", "computed"])
def test_another_module_of_the_package_may_make_the_call(vendor, rival, name):
    vendor.library()
    vendor.lock(USES)
    files = {
        "paddle/__init__.py": f"from .loader import load\nv = load({name}).v",
        "paddle/loader.py": "from ctypes import *\nfrom ctypes.util import *\n"
        "def load(name): return CDLL(find_library(name))",
    }
    site = unpacked(assemble(make_wheel(files, "py3-none-any")))
    assert python("import paddle; print(paddle.v())", site=site).stdout == "1\n"


LOADER = "from ctypes import CDLL, util\ndef load(name): return CDLL(util.find_library(name))\n"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("start", ["from .loader import load\n", LOADER], ids=["apart", "beside"])
def test_a_library_that_only_python_asks_for_ships(vendor, start):
    vendor.library("libvfile.so.3", "int v(); int play(void) { return v() + 2; }", vendor.library())
    vendor.library("libvenc.so.2", "int encode;")
    vendor.lock(USES)
    files = {
        "paddle/__init__.py": start + "def play(): return load('vfile').play()\nid == 'venc'",
        "paddle/loader.py": LOADER,
    }
    wheel = assemble(make_wheel(files, "py3-none-any"))
    assert python("import paddle; print(paddle.play())", site=unpacked(wheel)).stdout == "3\n"
    assert not any("libvenc" in name for name in contents(wheel))
    assert assemble(wheel, out="again").read_bytes() == wheel.read_bytes()


def test_a_dependency_is_answered_for_but_a_common_word_ships_none():
    below = {"libogg.so": shared_library("int ogg(void) { return 4; }", soname="libogg.so")}
    form = shared_library("int form;", soname="libform.so")
    conda_package("below", "1", {"lib/libogg.so": below["libogg.so"], "lib/libform.so": form})
    library = shared_library("int v;", soname="libv.so", needs=below)
    conda_package("v", "1", {"lib/libv.so": library}, "below")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", "conda:v", "--channel", "channel")
    source = "from .loader import load\nstyle = 'form'\ndef ogg(): return load('ogg').ogg()"
    files = {"paddle/__init__.py": source, "paddle/loader.py": LOADER}
    wheel = assemble(make_wheel(files, "py3-none-any"))
    assert python("import paddle; print(paddle.ogg())", site=unpacked(wheel)).stdout == "4\n"
    assert not any("libform" in name for name in contents(wheel))


def test_a_module_that_looks_in_a_folder_of_its_own_fails_the_test_until_it_is_named(vendor):
    vendor.library()
    vendor.lock(USES)
    source = """import ctypes, os
file = os.path.join(os.path.dirname(__file__), "resources", "libv.so")
assert os.path.exists(file), "there is no library"
library = ctypes.CDLL(file)"""
    later = "import absent, ctypes\ndef load(): return ctypes.CDLL('libv.so')"
    wheel = make_wheel({"paddle/backend.py": source, "paddle/later.py": later}, "py3-none-any")
    message = fails("test", assemble(wheel))
    assert "the import of paddle.backend" in message
    assert "make that the `library-dir`" in message
    replace_in("sdk.lock.toml", "paddle/libs", "paddle/resources")
    cli("test", assemble(wheel, out="mended"))


def test_python_2_is_not_offered_a_module_that_it_cannot_read(vendor):
    vendor.library()
    vendor.lock(USES)
    files = {"paddle/__init__.py": BY_NAME}
    wheel = assemble(make_wheel(files, "py2.py3-none-any"))
    assert wheel.name.startswith("paddle-1.0-py3-none-")
    assert b"py2" not in contents(wheel)["paddle-1.0.dist-info/WHEEL"]
    assert "only in Python 3" in fails("wheel", make_wheel(files, "py2-none-any"))


def test_two_packages_each_get_their_own(vendor):
    sites = []
    for name, build in (("paddle", "1"), ("other", "2")):
        vendor.library(source=f"int v(void) {{ return {build}; }}")
        vendor.lock(USES, version=build)
        replace_in("sdk.lock.toml", "paddle/libs", f"{name}/libs")
        wheel = assemble(make_wheel({f"{name}/__init__.py": BY_NAME}, name=name), out=f"to-{name}")
        sites.append(str(unpacked(wheel, f"site-{name}")))
    code = "import paddle, other; print(paddle.v(), other.v())"
    assert python(code, site=":".join(sites)).stdout == "1 2\n"


def test_a_package_that_asks_for_none_of_its_libraries_stays_as_it_is(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock(USES)
    (vendor.package / "__init__.py").write_text(source := "import ctypes; ctypes.CDLL('libm.so.6')")
    assert contents(assemble(vendor.wheel()))["paddle/__init__.py"] == source.encode()


def test_a_module_of_the_project_is_not_replaced(vendor):
    vendor.library()
    vendor.lock(USES)
    wheel = make_wheel({"paddle/__init__.py": BY_NAME, "paddle/_sdk_paths.py": "mine = 1"})
    assert "has a paddle/_sdk_paths.py of its own" in fails("wheel", wheel)


@pytest.mark.slow
def test_an_editable_install_gets_the_pinned_library(vendor, rival):
    vendor.library()
    vendor.lock(USES)
    folder = projects.project(projects.SETUPTOOLS)
    (folder / "setup.py").write_text("from setuptools import *\nsetup(packages=['paddle'])")
    (folder / "paddle/__init__.py").write_text(BY_NAME)
    interpreter = projects.environment()
    run(interpreter, "-m", "pip", "install", "--no-index", "--no-build-isolation", "-e", folder)
    assert run(interpreter, "-c", "import paddle; print(paddle.v())", cwd="/").stdout == "1\n"


def test_cffi_gets_the_wheels_library_before_the_hosts(vendor, rival):
    vendor.library()
    vendor.lock(USES)
    source = (
        "import cffi\nffi = cffi.FFI(); ffi.cdef('int v(void);'); own = ffi.dlopen('libv.so.1')"
    )
    site = unpacked(assemble(make_wheel({"paddle/__init__.py": source}, "py3-none-any")))
    sites = f"{site}:{sysconfig.get_path('platlib')}"
    assert python("import paddle; print(paddle.own.v())", site=sites).stdout == "1\n"


def test_add_drafts_the_further_libraries_that_python_code_opens():
    libraries = {
        f"lib/lib{name}.so": shared_library(
            f"int {name}(void) {{ return 3; }}", soname=f"lib{name}.so"
        )
        for name in ("v", "extra", "other", "EGL")
    }
    conda_package("v", "1", libraries)
    source = "import ctypes.util\nextra = ctypes.CDLL(ctypes.util.find_library('extra')).extra"
    source += "\ndef draw(): ctypes.CDLL(ctypes.util.find_library('EGL'))"
    Path("paddle").mkdir()
    Path("paddle/__init__.py").write_text(source)
    assert 'vendor = ["libextra.so"]' in said("add", "v", "conda:v", "--channel", "channel")
    wheel = assemble(make_wheel({"paddle/__init__.py": source}, "py3-none-any"))
    assert python("import paddle; print(paddle.extra())", site=unpacked(wheel)).stdout == "3\n"
    assert not [name for name in contents(wheel) if "other" in name]
