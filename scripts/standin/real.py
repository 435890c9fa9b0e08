"""REAL packages from PyPI, Debian and conda-forge, downloaded once into .cache."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from pypi_simple import PyPISimple

from xpusdk.files import flocked

CACHE = Path(__file__).parents[2] / ".cache"
PADDLE_2 = "paddlepaddle==2.6.2"
PADDLE_3 = "paddlepaddle==3.3.1"


def real_wheel(requirement: str, python: str = "{}.{}".format(*sys.version_info)) -> Path:
    def download(folder: Path) -> None:
        pip = [sys.executable, "-m", "pip", "download", "-qq", "--disable-pip-version-check"]
        options = ["--no-deps", "--only-binary", ":all:", "--python-version", python]
        subprocess.run([*pip, *options, "--dest", folder, requirement], check=True)

    return _once(f"wheels/{requirement.replace('==', '-')}-{python}", "*.whl", download)


def real_sdist(name: str, version: str) -> Path:
    """pip would run the project's build to read its metadata."""

    def download(folder: Path) -> None:
        with PyPISimple() as index:
            files = index.get_project_page(name).packages
            (sdist,) = (f for f in files if (f.version, f.package_type) == (version, "sdist"))
            index.download_package(sdist, folder / sdist.filename)

    return _once(f"sdists/{name}-{version}", "*.tar.gz", download)


def real_deb(package: str) -> Path:
    def download(folder: Path) -> None:
        subprocess.run(["apt-get", "download", "-qq", package], cwd=folder, check=True)

    return _once(f"debs/{package}", "*.deb", download)


def real_conda(spec: str) -> Path:
    def download(folder: Path) -> None:
        create = [
            "micromamba",
            "create",
            "-qy",
            "--no-deps",
            "--download-only",
            "-p",
            folder / "env",
        ]
        variables = {**os.environ, "CONDA_PKGS_DIRS": str(folder)}
        subprocess.run([*create, "-c", "conda-forge", spec], env=variables, check=True)

    return _once(f"conda/{spec.replace('=', '-')}", "**/*.conda", download)


def _once(name: str, pattern: str, download: Callable[[Path], None]) -> Path:
    folder = CACHE / name
    folder.mkdir(parents=True, exist_ok=True)
    with flocked(folder / "lock"):
        if not (folder / "done").exists():
            download(folder)
            (folder / "done").touch()
    return next(folder.glob(pattern))
