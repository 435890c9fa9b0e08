"""Compile small shared libraries."""

from __future__ import annotations

import shutil
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

CROSS_COMPILER = "aarch64-linux-gnu-gcc"
_MACHINES = {"aarch64": 183, "sw_64": 0x9916}


def shared_library(
    source: str,
    *,
    soname: str | None = None,
    needs: dict[str, bytes] | None = None,
    flags: Sequence[str] = (),
    version_script: str | None = None,
    arch: str = "x86_64",
) -> bytes:
    """`needs` holds the libraries to link, by file name.

    With no compiler for `arch`, the result is native code under that machine's number.
    """
    cross = arch == "aarch64" and shutil.which(CROSS_COMPILER)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "library.c").write_text(source, encoding="utf-8")
        command = [cross or "cc", "-shared", "-fPIC", "-O1", "-o", "out", "library.c", *flags]
        command += [f"-Wl,-soname,{soname}"] if soname else []
        if version_script:
            (folder / "versions").write_text(version_script, encoding="utf-8")
            command.append("-Wl,--version-script,versions")
        for library, data in (needs or {}).items():
            (folder / library).write_bytes(data if cross else _labelled(data, _native_machine()))
            command += ["-L.", "-Wl,--no-as-needed", f"-l:{library}"]
        subprocess.run(command, cwd=folder, check=True)
        data = (folder / "out").read_bytes()
    return data if cross or arch not in _MACHINES else _labelled(data, _MACHINES[arch])


def _native_machine() -> int:
    with open("/proc/self/exe", "rb") as program:
        return struct.unpack("<H", program.read(20)[18:])[0]


def _labelled(library: bytes, machine: int) -> bytes:
    return library[:18] + struct.pack("<H", machine) + library[20:]
