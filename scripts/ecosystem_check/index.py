"""A project's sdist and its official wheel, from the index that pip is set to use."""

from __future__ import annotations

import ast
import subprocess
import sys
from pathlib import Path

from pypi_simple import PYPI_SIMPLE_ENDPOINT, PyPISimple

_PIP = (sys.executable, "-m", "pip")


def sdist(name: str, version: str, downloads: Path) -> Path:
    """`pip download` would run the project's build, which needs the library."""
    kept = downloads / f"{name}-{version}.tar.gz"
    if not kept.exists():
        with PyPISimple(_index_url()) as index:
            files = index.get_project_page(name).packages
            file = next(f for f in files if f.version == version and f.filename.endswith(".tar.gz"))
            index.download_package(file, partial := kept.with_suffix(".partial"))
        partial.rename(kept)
    return kept


def official_wheel(name: str, version: str, downloads: Path) -> Path | None:
    """Return the wheel that pip would install on this machine, if the project has one."""
    folder = downloads / f"{name}-{version}"
    if not any(folder.glob("*.whl")):
        options = ("--no-deps", "--only-binary", ":all:", "--dest", folder)
        subprocess.run([*_PIP, "download", *options, f"{name}=={version}"], capture_output=True)
    return next(folder.glob("*.whl"), None)


def _index_url() -> str:
    listing = subprocess.check_output([*_PIP, "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listing.splitlines())
    for section in (":env:", "download", "global"):
        if url := settings.get(f"{section}.index-url"):
            return str(ast.literal_eval(url))
    return PYPI_SIMPLE_ENDPOINT
