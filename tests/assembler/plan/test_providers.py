"""Libraries that another wheel serves, and the module that finds them."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from standin.compiler import shared_library
from standin.real import real_wheel
from support.commands import cli, fails, need, python, replace_in, run
from support.indexes import index_wheel
from support.paddle import built_wheel
from support.projects import MODULE, PROBE, SETUPTOOLS, environment, project
from support.wheels import INFO, assemble, contents, make_wheel, pip_install, unpacked

PLATFORM = "manylinux2014_x86_64"
CALL = "import ctypes, paddle; print(ctypes.CDLL(paddle.__path__[0] + '/ext.so').entry())"

FUSED_OPERATOR = {
    "kernel.c": "#include <cublasLt.h>\n#include <xpu/xdnn.h>\n"
    "int multiply_add(int a, int b, int c) { return xpu_add(xblas_gemm(a, b), c); }\n",
    "fused_op/__init__.py": "import ctypes, importlib.util as u\n"
    "multiply_add = ctypes.CDLL(u.find_spec('fused_op.kernel').origin).multiply_add\n",
    "setup.py": "from setuptools import *\n"
    "kernel = Extension('fused_op.kernel', ['kernel.c'], libraries=['xpuapi', 'xpu_blas'])\n"
    "setup(packages=['fused_op'], ext_modules=[kernel])\n",
    "pyproject.toml": '[project]\nname = "fused-op"\nversion = "1.0"\n',
}


@pytest.fixture(autouse=True)
def named_project():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')


def compiled_input(source="int v(void); int entry(void) { return v(); }", *flags, file="ext.c"):
    Path(file).write_text(source)
    cli(
        "run",
        "--",
        "sh",
        "-c",
        f"cc -shared -fPIC {file} {' '.join(flags)} $(pkg-config --libs xpusdk) -o ext.so",
    )
    return make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()})


def depend(version="1.0"):
    need("pkg-config")
    provider = index_wheel(version, PLATFORM)
    cli("add", "v", "pypi:vlib", "--index-url", "index", "--depend")
    return provider


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("flags", [[], ["--split", "paddle-sdk"]], ids=["whole", "split"])
def test_the_output_requires_the_provider_and_holds_none_of_it(flags):
    depend()
    cli("wheel", compiled_input(), *flags)
    wheels = list(Path("wheelhouse").iterdir())
    cli("check", "--strict", *wheels)
    assert not [name for wheel in wheels for name in contents(wheel) if "libv" in name]
    shutil.rmtree("xpu")
    site = pip_install("paddle", "--no-index", "-f", "wheelhouse", "-f", "index/vlib")
    assert python(CALL, site=site).stdout == "1\n"


@pytest.mark.parametrize("file", ["paddle/ext.so", "alone.so"])
def test_a_provider_is_found_in_another_folder(file):
    provider = depend()
    compiled_input("int v(void); int entry(void) { return v(); } long PyInit_alone() { return 0; }")
    start = '"""Text."""\nfrom __future__ import annotations\n'
    output = assemble(make_wheel({file: Path("ext.so").read_bytes(), "paddle/__init__.py": start}))
    assert assemble(output, out="again").read_bytes() == output.read_bytes()
    site = f"{unpacked(output)}:{unpacked(provider, 'elsewhere')}"
    if file == "alone.so":
        # It has been loaded with its libraries by the time that this function fails.
        assert "initialization of alone" in python("import alone", site=site, code=1).stderr
    else:
        assert python(f"{CALL}; print(paddle.__doc__)", site=site).stdout == "1\nText.\n"


def test_the_library_module_finds_a_provider_in_another_folder():
    provider = depend()
    replace_in("sdk.lock.toml", "[wheel]\n", '[wheel]\nlibrary-module = "paddle._libs"\n')
    site = f"{unpacked(assemble(compiled_input()))}:{unpacked(provider, 'elsewhere')}"
    assert python(f"import paddle._libs; {CALL}", site=site).stdout == "1\n"
    assert "vlib" in python("import paddle._libs", site=Path("site").absolute(), code=1).stderr


def test_the_library_module_gives_a_private_library_by_its_plain_name(vendor):
    vendor.library()
    vendor.lock('vendor = ["libv.so"]\nprivate = ["libv.so*"]', 'library-module = "paddle._libs"')
    code = "from paddle._libs import *; print(load('libv.so').v(), path('libv.so.1'))"
    answer, file = python(code, site=vendor.installed().parent).stdout.split()
    assert (answer, Path(file).name[:5]) == ("1", "libv-")


@pytest.mark.parametrize(
    ("files", "platform", "message"),
    [({}, "any", "no shared library"), (None, "manylinux2014_aarch64", "aarch64")],
)
def test_an_unfit_provider_is_refused(files, platform, message):
    depend()
    before = Path("sdk.lock.toml").read_bytes()
    assert message in fails("add", "w", index_wheel("1.0", platform, files, "wlib"), "--depend")
    assert Path("sdk.lock.toml").read_bytes() == before


def test_a_provider_that_lacks_a_symbol_or_the_library_is_named():
    depend()
    assert "uses newer" in fails(
        "wheel",
        compiled_input(
            "int newer(void); int entry(void) { return newer(); }", "-Wl,--no-as-needed"
        ),
    )
    other = shared_library("int w;", soname="libw.so.1")
    index_wheel("2.0", PLATFORM, {"vlib/lib/libw.so.1": other, "vlib/include/v.h": ""})
    assert "libv.so" in fails("bump", "v=2.0")


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-e"]], ids=["wheel", "editable"])
def test_pip_learns_of_the_provider_from_the_backend(flags):
    depend()
    folder = project(SETUPTOOLS, module=MODULE.replace("10 * HEADER + ", ""))
    interpreter = environment()
    run(
        interpreter,
        "-m",
        "pip",
        "install",
        "--no-build-isolation",
        "--no-index",
        "-f",
        "index/vlib",
        *flags,
        folder,
    )
    assert run(interpreter, "-c", f"import vlib; {PROBE}", cwd="/").stdout == "1\n"


@pytest.mark.slow
def test_two_editable_installs_with_providers_live_together():
    depend()
    interpreter = environment()
    for name in ("paddle", "second"):
        folder = project(SETUPTOOLS, f"project-{name}", module=MODULE.replace("10 * HEADER + ", ""))
        (folder / "paddle").rename(folder / name)
        for file in ("setup.py", "pyproject.toml"):
            replace_in(folder / file, "paddle", name)
        pip = [interpreter, "-m", "pip", "install", "--no-build-isolation", "--no-index"]
        run(*pip, "-f", "index/vlib", "-e", folder)
    code = f"import decimal, second.ext; print(second.ext.answer); {PROBE}"
    assert run(interpreter, "-c", code, cwd="/").stdout == "1\n1\n"


@pytest.mark.slow
def test_a_custom_operator_on_paddle_in_three_commands(xre4):
    paddle = assemble(built_wheel(), out="release").absolute()
    Path("operator/fused_op").mkdir(parents=True)
    for name, text in FUSED_OPERATOR.items():
        Path("operator", name).write_text(text)
    cli("add", "paddle", paddle, "--depend", "--lockfile", "sdk.lock.toml", cwd="operator")
    cli("wheel", ".", "--no-build-isolation", cwd="operator")
    (wheel,) = Path("operator/wheelhouse").absolute().iterdir()
    cli("check", wheel, "--strict", "--beside", paddle, cwd="operator")
    assert not [name for name in contents(wheel) if "libxpu" in name or name.startswith("paddle/")]
    site = pip_install(wheel, "--no-index", "-f", "release")
    done = python("import fused_op; print(fused_op.multiply_add(6, 7, 1))", site=site)
    assert (done.stdout, done.stderr.count("\n")) == ("43\n", 1)
    assert "does not own" in fails("wheel", make_wheel(name="fused_op"))


def installed_by(tool, wheel, *provided):
    links = [word for each in provided for word in ("-f", each.parent)]
    command = (
        ["uv", "pip", "install", "--python", sys.executable]
        if tool == "uv"
        else [sys.executable, "-m", "pip", "install"]
    )
    run(*command, "--no-index", *links, "--target", tool, wheel)
    return Path(tool).absolute()


@pytest.mark.pypi
def test_nvidias_nvjitlink_as_a_provider():
    provider = real_wheel("nvidia-nvjitlink-cu12==12.9.86")
    cli("add", "nvjitlink", provider, "--depend")
    source = "#include <nvJitLink.h>\n"
    source += "int entry(void) { unsigned a, b; nvJitLinkVersion(&a, &b); return b; }"
    wheel = assemble(compiled_input(source))
    assert wheel.stat().st_size < 20_000
    assert b"Requires-Dist: nvidia-nvjitlink-cu12" in contents(wheel)[f"{INFO}/METADATA"]
    shutil.rmtree("xpu")
    for tool in ("pip", "uv"):
        assert python(CALL, site=installed_by(tool, wheel, provider)).stdout == "9\n"


@pytest.mark.pypi
def test_an_extension_on_pyarrow():
    need("c++")
    provider = real_wheel("pyarrow==22.0.0")
    cli("add", "arrow", provider, "--depend")
    source = '#include <arrow/api.h>\nextern "C" int entry()'
    source += "{ arrow::Int64Builder b; (void)b.AppendNulls(7); return b.length(); }"
    wheel = assemble(
        compiled_input(source, "-std=c++17", "-Wl,--no-as-needed", "-lstdc++", file="ext.cc")
    )
    assert not [name for name in contents(wheel) if "libarrow" in name]
    shutil.rmtree("xpu")
    for tool in ("pip", "uv"):
        site = installed_by(tool, wheel, provider)
        for code in (f"import pyarrow; {CALL}", f"{CALL}; import pyarrow"):
            assert python(code, site=site).stdout == "7\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder", ["vlib/other/deep", "vlib-1.0.data/data/lib", "vlib-1.0.data/platlib/vlib"]
)
def test_a_provider_serves_a_library_from_any_of_its_folders(folder):
    served = shared_library("int w(void) { return 7; }", soname="libw.so.1")
    files = {"vlib/lib/libv.so.1": shared_library("int v;", soname="libv.so.1")}
    provider = index_wheel("1.0", PLATFORM, {**files, f"{folder}/libw.so.1": served})
    cli("add", "v", provider, "--depend")
    lockfile = Path("sdk.lock.toml")
    lockfile.write_text(re.sub(r"(?m)^(copy|link|root|symlink) = .*\n", "", lockfile.read_text()))
    replace_in(lockfile, "[[steps]]\n", '[[steps]]\ncopy = { "vlib/lib/*" = "lib" }\n')
    replace_in(lockfile, "[components.v]\n", '[components.v]\nroot = "."\n')
    source = "int w(void); int entry(void) { return w(); }"
    extension = shared_library(source, needs={"libw.so.1": served})
    wheel = assemble(make_wheel({"paddle/__init__.py": b"", "paddle/ext.so": extension}))
    cli("check", "--strict", wheel)
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "venv/bin/python",
        "install",
        "--no-index",
        wheel,
        provider,
    )
    assert run("venv/bin/python", "-c", CALL).stdout == "7\n"
