"""SDKs that the engine knows nothing about."""

import re
import shutil
from pathlib import Path

import pytest

from standin.archive import write_archive
from standin.compiler import shared_library
from standin.makeself import installer
from standin.real import real_conda, real_deb, real_wheel
from support.commands import ROOT, cli, fails, need, python, replace_in, run
from support.wheels import assemble, contents, libraries, make_wheel, pip_install, unpacked

TO_PTX = r"""
#include <nvrtc.h>
#include <stdio.h>
int to_ptx(void) {
  static char ptx[1 << 16];
  nvrtcProgram program;
  const char *kernel = "extern \"C\" __global__ void twice(float *x) { x[threadIdx.x] *= 2; }";
  return nvrtcCreateProgram(&program, kernel, "k.cu", 0, 0, 0) || nvrtcCompileProgram(program, 0, 0)
      || nvrtcGetPTX(program, ptx) || puts(ptx) < 0;
}
"""


@pytest.mark.pypi
def test_the_real_nvrtc_compiles_a_kernel_from_the_installed_wheel():
    Path("mirror/sdk.example.com").mkdir(parents=True)
    real = real_wheel("nvidia-cuda-nvrtc-cu12==12.9.86")
    Path("mirror/sdk.example.com/nvrtc-12.9.86.whl").symlink_to(real)
    shutil.copy(ROOT / "tests/data/nvrtc.lock.toml", "sdk.lock.toml")
    cli("lock")
    Path("jit.c").write_text(TO_PTX)
    cli("run", "--", "cc", "-shared", "-fPIC", "jit.c", "-o", "jit.so", "-l:libnvrtc.so.12")
    result = assemble(make_wheel({"paddle/jit.so": Path("jit.so").read_bytes()}))
    assert "warning" not in cli("check", result).stderr
    assert libraries(result) == ["libnvrtc-builtins.so.12.9", "libnvrtc.so.12"]
    site = pip_install(result, "--no-index")
    assert list(site.glob("*.dist-info/licenses/xpusdk/nvrtc/**/License.txt"))
    run("rm", "-r", "xpu", "store")
    Path("empty").mkdir()
    code = (
        f"import ctypes, os, paddle.version; os.chdir('{Path('empty').absolute()}')\n"
        f"assert ctypes.CDLL('{site}/paddle/jit.so').to_ptx() == 0; print(paddle.version.nvrtc())"
    )
    output = python(code, site=site).stdout
    assert ".entry twice" in output
    assert "12.9.86" in output.splitlines()


def ascend_shaped(hccl_function):
    driver = shared_library("int halGetCount(void) { return 4; }", soname="libascend_hal.so")
    runtime = shared_library(
        "int halGetCount(void); int rtCount(void) { return halGetCount(); }",
        needs={"libascend_hal.so": driver},
    )
    source = "int rtCount(void); int {}(void) {{ return rtCount(); }}".format
    needs = {"libruntime.so": runtime}
    files = {
        "include/acl.h": "",
        "lib64/libascend_hal.so": driver,
        "lib64/libruntime.so": runtime,
        "lib64/libhccl.so": shared_library(source(hccl_function), needs=needs),
        "lib64/libacl_op_compiler.so": shared_library(
            source("aclrtCtxSetSysParamOpt"), needs=needs
        ),
    }
    write_archive(
        file := Path("mirror/sdk.example.com/toolkit/7.0.0/toolkit-x86_64.run"), "cann", files
    )
    file.write_bytes(installer(file.read_bytes()))
    shutil.copy(ROOT / "examples/ascend/sdk.lock.toml", ".")
    cli("lock")
    return driver


def test_an_ascend_shaped_sdk_leaves_the_driver_to_the_host():
    Path("libascend_hal.so").write_bytes(driver := ascend_shaped("HcclSetConfig"))
    result = assemble(make_wheel({"framework/__init__.py": ""}))
    assert "manylinux" in result.name
    assert sorted(name for name in contents(result) if name.endswith(".so")) == [
        f"framework/lib64/lib{name}.so" for name in ("acl_op_compiler", "hccl", "runtime")
    ]
    site = unpacked(result)
    code = (
        f"import ctypes; ctypes.CDLL('{Path.cwd()}/libascend_hal.so')\n"
        f"print(ctypes.CDLL('{site}/framework/lib64/libhccl.so').HcclSetConfig())"
    )
    assert python(code, site=site).stdout == "4\n"
    bundled = make_wheel({"framework/lib64/libascend_hal.so": driver}, name="framework")
    assert "which the lockfile leaves to the host" in fails("wheel", bundled)


def test_a_missing_dlsym_symbol_fails():
    ascend_shaped("HcclRenamed")
    assert "libhccl.so lacks HcclSetConfig, declared for dlsym" in fails(
        "wheel", make_wheel(name="framework")
    )


def added(name, package):
    """`xpusdk add`, with a real package served from the test's mirror."""
    file = Path("mirror/sdk.example.com", re.sub(r"\d+%3a", "", package.name))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.symlink_to(package)
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    return cli("add", name, f"https://sdk.example.com/{file.name}").stdout


def built(source):
    """The installed extension, with no SDK tree or store left."""
    Path("ext.c").write_text(source)
    cli("run", "--", "sh", "-c", "cc -w -shared -fPIC ext.c $(pkg-config --libs xpusdk) -o ext.so")
    site = unpacked(assemble(make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()})))
    run("rm", "-r", "xpu", "store")
    return site / "paddle/ext.so"


DOT = (
    "double cblas_ddot(); int entry(void) { double x[] = {1, 2, 3}; "
    "return cblas_ddot(3, x, 1, x, 1); }"
)


@pytest.mark.pypi
def test_openblas_from_conda_forge(loaders):
    need("micromamba")
    assert "needs libgfortran.so.5" in added("openblas", real_conda("libopenblas=0.3.30"))
    assert "needs libquadmath.so.0" in added("gfortran", real_conda("libgfortran5=15.2.0"))
    assert "info/recipe" not in added("gcc", real_conda("libgcc=15.2.0"))
    extension = built(DOT)
    assert loaders[0].call(extension).stdout == "14 "
    licences = extension.parents[1].glob("*.dist-info/licenses/xpusdk/gfortran/**/*")
    assert [file.name for file in licences if file.is_file()] == ["RUNTIME.LIBRARY.EXCEPTION"]
    assert "manylinux" in next(Path("wheelhouse").iterdir()).name


@pytest.mark.pypi
def test_libmagic_from_debian(loaders):
    need("apt-get")
    assert "needs liblzma.so.5, libbz2.so.1.0" in added("magic", real_deb("libmagic1"))
    for name, package in (
        ("magic-dev", "libmagic-dev"),
        ("lzma", "liblzma5"),
        ("bz2", "libbz2-1.0"),
    ):
        added(name, real_deb(package))
    source = "#include <magic.h>\nint entry(void) { return magic_version() == MAGIC_VERSION; }"
    assert "will not find etc/magic" in fails("wheel", make_wheel())
    replace_in("sdk.lock.toml", "[wheel]", '[[uses]]\nunused-paths = ["etc/magic"]\n\n[wheel]')
    assert loaders[0].call(built(source)).stdout == "1 "


@pytest.mark.pypi
def test_openvino_finds_its_plugins_and_its_bump_is_short(loaders):
    added("openvino", real_wheel("openvino==2024.6.0", "3.11"))
    extension = built(
        "#include <openvino/c/openvino.h>\n"
        "int entry(void) { ov_core_t *core; ov_core_version_list_t found;"
        "return !ov_core_create(&core) && !ov_core_get_versions_by_device_name(core, "
        '"CPU", &found) && found.size; }'
    )
    assert loaders[0].call(extension).stdout == "1 "
    newer = real_wheel("openvino==2025.2.0", "3.11")
    Path("mirror/sdk.example.com", newer.name).symlink_to(newer)
    review = cli(
        "bump", "openvino=2025.2.0", "--url", f"openvino=https://sdk.example.com/{newer.name}"
    ).stdout
    assert review.count("\n") <= 80
    assert "ov_common.h: changes enum ov_element_type_e" in review
    assert "now needs" not in review


@pytest.mark.pypi
def test_two_private_builds_of_nvjitlink_share_a_process(tmp_path, monkeypatch, loaders):
    source = (
        "#include <nvJitLink.h>\n"
        "int entry(void) { unsigned major, minor; nvJitLinkVersion(&major, &minor); return minor; }"
    )
    extensions = []
    for version in ("12.4.127", "12.9.86"):
        (tmp_path / version).mkdir()
        monkeypatch.chdir(tmp_path / version)
        monkeypatch.setenv("XPUSDK_MIRRORS", "mirror")
        monkeypatch.setenv("XPUSDK_STORE", "store")
        added("nvjitlink", real_wheel(f"nvidia-nvjitlink-cu12=={version}"))

        extensions.append(built(source))
    assert loaders[0].call(*extensions).stdout == "4 9 "
    assert loaders[0].call(*extensions[::-1]).stdout == "9 4 "
