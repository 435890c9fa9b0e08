import os
import shutil
import sys
from pathlib import Path

import pytest

import xpusdk
from standin.mirror import build_mirror
from standin.sources import Build
from support.loaders import build_loaders
from support.paddle import NEXT_XHPC
from support.server import scripted_server
from support.vendor import Vendor
from xpusdk.files import flocked

os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder and store, and a mirror, so that no vendor is ever asked."""
    for name in list(os.environ):
        if name.startswith(("XPUSDK_", "GIT_")) or name in ("LD_LIBRARY_PATH", "SOURCE_DATE_EPOCH"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XPUSDK_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("XPUSDK_MIRRORS", str(tmp_path / "mirror"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    monkeypatch.chdir(tmp_path)


def _pinned_standin(tmp_path_factory, preset):
    """The first worker that needs it makes it for all."""
    top = tmp_path_factory.getbasetemp()
    folder = (top.parent if "PYTEST_XDIST_WORKER" in os.environ else top) / preset
    folder.mkdir(exist_ok=True)
    with flocked(folder / "lock"):
        if not (folder / "done").exists():
            build_mirror(folder / "mirror", preset)
            build_mirror(folder / "mirror", preset, only={"xhpc": NEXT_XHPC}, build=Build(False))
            settings = xpusdk.Settings(
                lockfile=folder / "sdk.lock.toml",
                mirrors=[str(folder / "mirror")],
                store=folder / "store",
            )
            xpusdk.init(settings, preset=preset)
            result = xpusdk.lock(settings)
            assert (result.error, result.warning) == (None, None)
            (folder / "done").touch()
    return folder


@pytest.fixture(scope="session")
def xre4_standin(tmp_path_factory):
    return _pinned_standin(tmp_path_factory, "paddle-2023.12")


@pytest.fixture(scope="session")
def xre5_standin(tmp_path_factory):
    return _pinned_standin(tmp_path_factory, "paddle-2025.04")


def _copied_here(folder):
    shutil.copytree(folder / "mirror", "mirror")
    return Path(shutil.copy(folder / "sdk.lock.toml", "sdk.lock.toml")).absolute()


@pytest.fixture
def xre4(xre4_standin, isolated):
    """The default preset, pinned to the stand-in in ./mirror. The store is empty."""
    return _copied_here(xre4_standin)


@pytest.fixture
def xre5(xre5_standin, isolated):
    return _copied_here(xre5_standin)


@pytest.fixture
def server():
    with scripted_server() as running:
        yield running


@pytest.fixture(scope="session")
def standin_2026(tmp_path_factory):
    return _pinned_standin(tmp_path_factory, "paddle-2026.01")


@pytest.fixture
def sdk2026(standin_2026, isolated):
    return _copied_here(standin_2026)


@pytest.fixture(scope="session")
def loaders(tmp_path_factory):
    return build_loaders(tmp_path_factory.mktemp("loaders"))


@pytest.fixture
def vendor(isolated):
    return Vendor(Path.cwd())
