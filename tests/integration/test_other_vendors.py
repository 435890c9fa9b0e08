"""SDKs that the engine knows nothing about."""

import shutil
from pathlib import Path

import pytest

from standin.archive import write_archive
from standin.compiler import shared_library
from standin.real import real_wheel
from support.commands import ROOT, cli, fails, python, run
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
    write_archive(Path("mirror/sdk.example.com/toolkit/7.0.0/toolkit-x86_64.tar.gz"), "cann", files)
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
    bundled = make_wheel({"framework/lib64/libascend_hal.so": driver})
    assert "which the lockfile leaves to the host" in fails("wheel", bundled)


def test_a_missing_dlsym_symbol_fails():
    ascend_shaped("HcclRenamed")
    assert "libhccl.so lacks HcclSetConfig, declared for dlsym" in fails("wheel", make_wheel())
