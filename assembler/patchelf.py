"""Carry out a patch with patchelf, then read the result to see that it did."""

from __future__ import annotations

import subprocess
from pathlib import Path

from xpusdk.assembler.linking import Patch
from xpusdk.assembler.tools import patchelf_path
from xpusdk.elf.binary import Binary, read_binary
from xpusdk.errors import XpusdkError
from xpusdk.text import raw

_LARGEST_PAGE = {"x86_64": 0x1000, "s390x": 0x1000, "riscv64": 0x1000}


def patch_file(source: str | Path, target: Path, binary: Binary, patch: Patch, label: str) -> None:
    if binary.target.arch == "sw_64":
        raise XpusdkError(
            f"{label} needs a patch, and patchelf does not work on sw_64",
            expected=f"the search path {':'.join(patch.search_path)}",
            found=":".join(binary.search_path) or "no search path",
            hint="link it with that -rpath",
        )
    arguments = ["--force-rpath"] if binary.uses_rpath else []
    arguments += ["--set-rpath", ":".join(patch.search_path)]
    for name in patch.added:
        arguments += ["--add-needed", name]
    for old, new in patch.renamed:
        arguments += ["--replace-needed", old, new]
    if any(argument.startswith("@") for argument in arguments):
        raise XpusdkError(f"{label} cannot be patched: patchelf takes a leading @ for a file")
    # As bytes, so that the locale has no say.
    encoded = map(raw, arguments)
    command: list[str | bytes | Path] = [patchelf_path(), *encoded, "--output", target, source]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise XpusdkError(f"patchelf cannot patch {label}", found=done.stderr.strip())
    result = read_binary(str(target), f"the patched {label}")
    expected, found = _facts(patch.applied_to(binary)), result and _facts(result)
    if found != expected:
        raise XpusdkError(f"patchelf spoiled {label}", expected=expected, found=found)


def _facts(binary: Binary) -> str:
    kind = "RPATH" if binary.uses_rpath else "RUNPATH"
    page = min(binary.page_size, _LARGEST_PAGE.get(binary.target.arch, 0x10000))
    return (
        f"SONAME {binary.soname}, NEEDED {' '.join(binary.needed)}, "
        f"{kind} {':'.join(binary.search_path)}, pages of {page} bytes"
    )
