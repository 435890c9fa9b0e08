"""The benchmark SDK: the stand-in, padded with real machine code from Paddle 2.6.2."""

from __future__ import annotations

import zipfile
from pathlib import Path

from benchmarks.timing import Bench
from standin.mirror import build_mirror
from standin.real import CACHE, PADDLE_2, real_wheel
from standin.sources import Build

_FOLDER = CACHE / "bench"
_FILLER = {
    "xpuapi": "paddle/base/libpaddle.so",
    "xpu_blas": "paddle/libs/libmklml_intel.so",
    "xpu_flash_attention": "paddle/libs/libdnnl.so.3",
    "bkcl": "paddle/libs/liblapack.so.3",
}


def paddle_wheel() -> Path:
    return real_wheel(PADDLE_2, "3.11")


def filler() -> dict[str, Path]:
    if not (done := _FOLDER / "paddle" / "done").exists():
        with zipfile.ZipFile(paddle_wheel()) as wheel:
            wheel.extractall(_FOLDER, _FILLER.values())
        done.touch()
    return {library: _FOLDER / member for library, member in _FILLER.items()}


def mirror(name: str, *layers: dict) -> Path:
    """The benchmark SDK, with archives added or replaced by each of `layers`. Built once."""
    folder = _FOLDER / name
    if not (folder / "done").exists():
        for layer in ({}, *layers):
            build_mirror(folder, distros=["ubuntu"], **{"build": Build(filler=filler()), **layer})
        (folder / "done").touch()
    return folder


def lock(bench: Bench, folder: Path, lockfile: str = "sdk.lock.toml") -> None:
    bench.shell(
        f"xpusdk init --lockfile {lockfile}\n"
        f"xpusdk lock --lockfile {lockfile} --distro ubuntu --mirror '{folder}'"
    )
