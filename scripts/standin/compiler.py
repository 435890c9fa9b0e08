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
# x86-64's relocation types, and aarch64's for the same purpose.
_ARM_TYPES = {1: 257, 6: 1025, 7: 1026, 8: 1027}
_SHT_RELA = 4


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
    """The same code, with the machine's number and its relocation types."""
    data, is_arm = bytearray(library), machine == _MACHINES["aarch64"]
    types = _ARM_TYPES if is_arm else {arm: x86 for x86, arm in _ARM_TYPES.items()}
    struct.pack_into("<H", data, 18, machine)
    (sections,), (count,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    for header in range(sections, sections + 64 * count, 64):
        kind, start, size = struct.unpack_from("<4xI16xQQ", data, header)
        for info in range(start + 8, start + size, 24) if kind == _SHT_RELA else ():
            (old,) = struct.unpack_from("<I", data, info)
            struct.pack_into("<I", data, info, types.get(old, old))
    return bytes(data)
