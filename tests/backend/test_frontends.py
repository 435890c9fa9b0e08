"""The oldest supported and the newest pip, uv and build, around the newest backends."""

import zipfile
from pathlib import Path

import pytest

from support.commands import cli, run
from support.projects import (
    COMPILING,
    FLIT,
    HATCHLING,
    PROBE,
    SETUPTOOLS,
    environment,
    from_pypi,
    project,
    two_versions,
)

pytestmark = pytest.mark.pypi
FRONTENDS = {"oldest": ("pip==22.3", "uv==0.5.0", "build==1.2.1"), "newest": ("pip", "uv", "build")}
BACKENDS = ("setuptools", "meson-python", "scikit-build-core", "hatchling", "flit_core")


def tools(age):
    frontends = from_pypi(age, *FRONTENDS[age])
    return environment(frontends, from_pypi("backends", *BACKENDS)), frontends / "bin/uv"


@pytest.mark.parametrize("backend", [*COMPILING, HATCHLING, FLIT])
@pytest.mark.parametrize("frontend", ["pip", "uv", "build"])
@pytest.mark.parametrize("age", FRONTENDS)
def test_what_is_installed_holds_the_sdk(vendor, age, frontend, backend):
    two_versions(vendor)
    (python, uv), folder = tools(age), project(backend)
    if frontend == "build":
        run(python, "-m", "build", "-nx", "-o", "built", folder)
        (folder,) = Path("built").glob("*.whl")
        cli("check", folder)
    installer = [python, "-m", "pip", "install"]
    if frontend == "uv":
        installer = [uv, "pip", "install", "--no-cache", "-p", python]
    run(*installer, "--no-index", "--no-build-isolation", folder)
    assert list(Path("venv").glob("lib/*/site-packages/paddle/libs/libv.so.1"))
    assert run(python, "-c", PROBE, cwd="/").stdout == "11\n"


@pytest.mark.parametrize("backend", [*COMPILING, HATCHLING, FLIT])
def test_the_wheel_has_the_metadata_that_the_hook_promised(vendor, backend):
    two_versions(vendor)
    calls = (
        "import os, xpusdk.backend as b; os.mkdir('../meta')\n"
        "info = b.prepare_metadata_for_build_wheel('../meta')\n"
        "b.build_wheel('../built', None, os.path.abspath(f'../meta/{info}'))"
    )
    run(tools("newest")[0], "-c", calls, cwd=project(backend))
    (wheel,) = Path("built").glob("*manylinux*.whl")
    promised = Path("meta/paddle-1.0.dist-info/METADATA").read_bytes()
    assert zipfile.Path(wheel, "paddle-1.0.dist-info/METADATA").read_bytes() == promised


def test_uv_sync_notices_a_bump_through_its_cache_keys(vendor):
    two_versions(vendor)
    keys = '[tool.uv]\ncache-keys = [{ file = "pyproject.toml" }, { file = "../sdk.lock.toml" }]\n'
    (python, uv), folder = tools("newest"), project(SETUPTOOLS, more=keys)
    env = {"UV_PROJECT_ENVIRONMENT": str(python.parents[1]), "UV_CACHE_DIR": str(Path.cwd() / "uv")}
    for answer in ("11\n", "22\n"):
        run(uv, "sync", "--offline", "--no-build-isolation", "-p", python, cwd=folder, env=env)
        assert run(python, "-c", PROBE, cwd="/").stdout == answer
        cli("bump", "sdk=2")
