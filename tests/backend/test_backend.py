"""`xpusdk.backend` around real backends, driven by pip, uv and build."""

import os
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

from standin.sources import LOADED_LINE
from support import projects
from support.commands import (
    cli,
    python,
    replace_in,
    run,
)
from support.projects import COMPILING, SETUPTOOLS, environment
from support.wheels import (
    unpacked,
)

MODULE = """
#include <Python.h>
#include <xpu/xdnn.h>
#include <flash_api.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext"};
PyMODINIT_FUNC PyInit_ext(void) {
  PyObject *made = PyModule_Create(&module);
  PyModule_AddIntConstant(made, "answer", xfa_attention(xpu_add(2, 3)));
  return made;
}
"""
PROBE = (
    "import paddle.ext, paddle.version as v; print(paddle.ext.answer, v.xpu_xhpc(), v.xpu_xccl())"
)


def project(backend):
    folder = projects.project(backend, module=MODULE)
    if backend == SETUPTOOLS:
        replace_in(folder / "setup.py", "['v']", "['xpu_flash_attention', 'xpuapi']")
    return folder


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("backend", COMPILING)
def test_a_wheel_built_from_the_sdist_holds_the_sdk(xre4, backend):
    options = [
        "--offline",
        "--no-cache",
        "--no-build-isolation",
        "-p",
        sys.executable,
        "-C",
        "with=bkcl",
    ]
    run("uv", "build", *options, "-o", "built", project(backend))
    with tarfile.open("built/paddle-1.0.tar.gz") as sdist:
        assert sdist.extractfile("paddle-1.0/sdk.lock.toml").read() == xre4.read_bytes()
        assert not any("libxpu" in name or ".xpusdk" in name for name in sdist.getnames())
    (wheel,) = Path("built").glob("*manylinux*.whl")
    cli("check", wheel)
    assert python(PROBE, site=unpacked(wheel)).stdout == "1005 20231208 1.1.7.1\n"


@pytest.mark.parametrize("backend", COMPILING)
@pytest.mark.parametrize("flags", [[], ["-e"]], ids=["plain", "editable"])
@pytest.mark.slow
def test_pip_installs_what_imports_with_no_variable_set(xre4, backend, flags):
    interpreter = environment()
    pip = [interpreter, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    run(*pip, *flags, project(backend), env={"XPUSDK_DISTRO": "bdcentos"})
    shutil.rmtree("store")
    done = run("env", "-i", f"PATH={os.environ['PATH']}", interpreter, "-c", PROBE, cwd="/")
    assert (done.stdout, done.stderr) == ("1005 20231208 False\n", f"{LOADED_LINE}\n")


@pytest.mark.slow
def test_wheel_assembles_such_a_project_once(xre4):
    done = cli("wheel", "-v", project(SETUPTOOLS), "--offline", "--with", "xft")
    assert done.stderr.count("dropped /vendor/build/xft") == 1
    assert not Path("project/.xpusdk").exists()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("backend", "setting", "message"),
    [
        ("nothing", "distro=ubuntu", "cannot be imported"),
        ("xpusdk.backend", "distro=ubuntu", "another backend"),
        (SETUPTOOLS, "distro=nope", "has no distro `nope`"),
        (SETUPTOOLS, "xpusdk.wiht=xft", "did you mean `with`?"),
    ],
)
def test_a_mistake_gets_a_message(xre4, backend, setting, message):
    done = run(sys.executable, "-m", "build", "-wnx", f"-C{setting}", project(backend), code=1)
    assert message in done.stdout + done.stderr
    assert "XpusdkError" not in done.stdout + done.stderr
