"""The operators of examples/, on the REAL paddlepaddle from PyPI. XTDK and XVLLM are stand-ins."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from standin.mirror import build_mirror
from standin.real import CACHE, PADDLE_3, real_wheel
from standin.sources import LOADED_LINE, Build
from support.commands import ROOT, cli, run, said
from support.paddle import KERNELS, built_wheel
from support.wheels import assemble, contents

STORE = CACHE / "toolchain-store"


@pytest.fixture
def paddle(monkeypatch):
    """Paddle's own wheel. The stand-in's archives are in the mirror, and GCC is kept in .cache."""
    if sys.version_info >= (3, 14):
        pytest.skip("Paddle has no wheel for this Python")
    monkeypatch.setenv("XPUSDK_STORE", str(STORE))
    monkeypatch.setenv("XPUSDK_MIRRORS", f"{Path('mirror').absolute()},direct")
    return real_wheel(PADDLE_3)


def example(name):
    return Path(shutil.copytree(ROOT / "examples" / name, name)).absolute()


def released(folder, paddle, *flags):
    """The guide's commands. Returns the wheel, and removes the project."""
    log = said("add", "paddle", paddle, "--depend", "--lockfile", "sdk.lock.toml", cwd=folder)
    log += said("add", "toolchain", "gcc", cwd=folder)
    log += said("wheel", ".", "-w", "../operator", *flags, cwd=folder)
    (wheel,) = Path("operator").absolute().iterdir()
    log += said("check", wheel, "--strict", "--beside", paddle, cwd=folder)
    assert 'gcc = "8"' in log
    assert "hint:" not in log
    assert "manylinux_2_28" in wheel.name
    for name, data in contents(wheel).items():
        assert "/" in name, "a loose file would collide with another operator's"
        for path in (Path.cwd(), CACHE, STORE.resolve(), Path(sys.base_prefix, "include/python")):
            assert os.fsencode(path) not in data, (name, path)
    shutil.rmtree(folder)
    return wheel


def libraries_in(wheel):
    return sorted(Path(name).name for name in contents(wheel) if name.endswith(".so"))


def output_of(code, *wheels):
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    python = Path("venv/bin/python").absolute()
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    run(*pip, *wheels, "setuptools")
    return run(python, "-c", code, env={"HOME": str(Path.cwd())})


@pytest.mark.pypi
def test_an_operator_on_paddles_own_wheel(paddle):
    wheel = released(example("paddle-operator"), paddle)
    assert libraries_in(wheel) == ["relu_op_pd_.so"]
    code = (
        "import relu_op, paddle as p; print(relu_op.custom_relu(p.to_tensor([-1., 2.])).tolist())"
    )
    assert output_of(code, wheel, paddle).stdout == "[0.0, 2.0]\n"


@pytest.mark.pypi
def test_an_operator_with_a_kernel_on_an_assembled_paddle(xre5, paddle):
    paddle = assemble(paddle, "--link", KERNELS).absolute()
    build_mirror(Path("mirror"), "xpu-operator")
    folder = example("xpu-operator")
    cli("lock", "--mirror", Path("mirror").absolute(), cwd=folder)
    # It is installed and run below, and Paddle is slow to install.
    wheel = released(folder, paddle, "--no-test")
    assert libraries_in(wheel) == ["libapiinfer.so", "libxft_blocks.so", "xpu_ops_pd_.so"]
    code = (
        "import xpu_ops, paddle; x = paddle.arange(10, dtype='int32')\n"
        "print(xpu_ops.scale_by(x, 3).tolist(), xpu_ops.block(x[:3]).tolist())"
    )
    done = output_of(code, wheel, paddle)
    assert done.stdout == f"{list(range(0, 30, 3))} [1, 10, 19]\n"
    assert done.stderr.count(LOADED_LINE) == 1


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("name", "version", "changed", "is_breaking"),
    [("xtdk", "3.5.0.1", "xtdk.h", False), ("xvllm", "20251101", "infer_rope_bfloat16", True)],
)
def test_a_bump_of_the_compiler_or_the_library_is_reviewed(
    xre5, name, version, changed, is_breaking
):
    paddle = assemble(built_wheel()).absolute()
    build_mirror(Path("mirror"), "xpu-operator")
    build_mirror(Path("mirror"), "xpu-operator", only={name: version}, build=Build(False))
    folder = example("xpu-operator")
    cli("lock", cwd=folder)
    cli("add", "paddle", paddle, "--depend", cwd=folder)
    before = Path(shutil.copy(folder / "sdk.lock.toml", "before.toml")).absolute()
    assert f"-> {version}" in said("bump", f"{name}={version}", cwd=folder)
    assert changed in said("diff", before, "--fail-on", "breaking", code=is_breaking, cwd=folder)
