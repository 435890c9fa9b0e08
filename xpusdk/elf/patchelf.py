"""Change a binary's names and search path with patchelf, and read the result to see that it did."""

from __future__ import annotations

import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from xpusdk.elf.binary import Binary, read_binary
from xpusdk.errors import XpusdkError
from xpusdk.text import raw

_LARGEST_PAGE = {"x86_64": 0x1000, "s390x": 0x1000, "riscv64": 0x1000}


class Patch(NamedTuple):
    """A change to a binary's dynamic table."""

    search_path: tuple[str, ...]
    path_kind: Literal["RPATH", "RUNPATH"] | None
    added: tuple[str, ...] = ()
    # NEEDED entries, and the names that replace them.
    renamed: tuple[tuple[str, str], ...] = ()
    soname: str | None = None

    def applied_to(self, binary: Binary) -> Binary:
        renamed = dict(self.renamed)
        return binary._replace(
            search_path=self.search_path,
            path_kind=self.path_kind,
            soname=self.soname or binary.soname,
            # patchelf sorts the new names, and puts them first.
            needed=(*sorted(self.added), *(renamed.get(name, name) for name in binary.needed)),
            needed_versions=tuple(
                need._replace(library=renamed.get(need.library, need.library))
                for need in binary.needed_versions
            ),
            symbols=binary.symbols.renaming(renamed),
        )


def patch_file(source: str | Path, target: Path, binary: Binary, patch: Patch, label: str) -> None:
    if binary.target.arch == "sw_64":
        raise XpusdkError(
            f"{label} needs a patch, and patchelf does not work on sw_64",
            expected=_facts(patch.applied_to(binary)),
            found=_facts(binary),
            hint="link it with that -rpath, and against those names",
        )
    arguments = ["--force-rpath"] if patch.path_kind == "RPATH" else []
    arguments += ["--set-rpath", ":".join(patch.search_path)] if patch.path_kind else []
    arguments += ["--set-soname", patch.soname] if patch.soname else []
    for name in patch.added:
        arguments += ["--add-needed", name]
    for old, new in patch.renamed:
        arguments += ["--replace-needed", old, new]
    if any(argument.startswith("@") for argument in arguments):
        raise XpusdkError(f"{label} cannot be patched: patchelf takes a leading @ for a file")
    # As bytes, so that the locale has no say.
    encoded = map(raw, arguments)
    command: list[str | bytes | Path] = [_program(), *encoded, "--output", target, source]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        reason = done.stderr.strip() or f"exit code {done.returncode}"
        raise XpusdkError(f"patchelf cannot patch {label}", where=target.parent, found=reason)
    result = read_binary(str(target), f"the patched {label}")
    expected, found = _facts(patch.applied_to(binary)), result and _facts(result)
    if found != expected:
        raise XpusdkError(f"patchelf spoiled {label}", expected=expected, found=found)


@cache
def patchelf_version() -> str:
    return metadata.version("patchelf")


@cache
def _program() -> Path:
    """The pinned one that was installed with us; never another from PATH."""
    distribution = metadata.distribution("patchelf")
    # `pip install --target` moves it to bin/, and leaves the old place in RECORD.
    listed = [str(file) for file in distribution.files or () if file.name == "patchelf"]
    for place in ("bin/patchelf", *listed):
        if (program := Path(str(distribution.locate_file(place)))).is_file():
            return program
    raise XpusdkError("the package patchelf lacks its program", hint="install xpusdk again")


def _facts(binary: Binary) -> str:
    page = min(binary.page_size, _LARGEST_PAGE.get(binary.target.arch, 0x10000))
    versioned = sorted({need.library for need in binary.needed_versions})
    return (
        f"SONAME {binary.soname}, NEEDED {' '.join(binary.needed)}, "
        f"versions from {' '.join(versioned) or 'none'}, "
        f"{binary.path_kind or 'no search path'} {':'.join(binary.search_path)}, "
        f"pages of {page} bytes"
    )
