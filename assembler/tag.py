"""The best platform tag that a set of binaries earns, and what sets it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.policy import Policy, is_loader, policies
from xpusdk.elf.binary import Binary
from xpusdk.elf.symbols import demangled
from xpusdk.elf.loader import Load, find_in, search_folders
from xpusdk.errors import XpusdkError

_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_PYFPE = (b"PyFPE_jbuf", b"PyFPE_dummy", b"PyFPE_counter")


class Earned(NamedTuple):
    tag: str
    aliases: tuple[str, ...]
    # Why it is not a better one; None for the best there is.
    reason: str | None

    @property
    def platform(self) -> str:
        return ".".join(sorted([self.tag, *self.aliases]))


def earned_tag(
    files: Mapping[str, Binary],
    loads: Mapping[str, Load],
    arch: str,
    is_hosts: Callable[[str], bool],
) -> Earned:
    outside = [pair for pair in _outside_needs(files, loads) if not is_hosts(pair[1])]
    reason = None if policies(arch) else f"manylinux has no policy for {arch}"
    for policy in policies(arch):
        if (obstacle := next(_obstacles(policy, files, outside), None)) is None:
            return Earned(policy.name, policy.aliases, reason)
        reason = obstacle
    return Earned(f"linux_{arch}", (), reason)


def require_earned(platform: str, earned: Earned, arch: str) -> None:
    if platform == f"linux_{arch}":
        return
    if (claimed := _glibc_of(platform, arch)) is None:
        raise XpusdkError(
            f"{platform} is not a platform tag for this SDK",
            expected=f"linux_{arch} or manylinux_X_Y_{arch}",
        )
    floor = _glibc_of(earned.tag, arch)
    if floor is None or claimed < floor:
        raise XpusdkError(
            f"the wheel does not earn {platform}, only {earned.tag}", found=earned.reason
        )


def _glibc_of(platform: str, arch: str) -> tuple[int, int] | None:
    name = platform.removesuffix(f"_{arch}")
    if numbered := re.fullmatch(r"manylinux_(\d+)_(\d+)_" + arch, platform):
        return int(numbered[1]), int(numbered[2])
    return _LEGACY.get(name) if name != platform else None


def _outside_needs(
    files: Mapping[str, Binary], loads: Mapping[str, Load]
) -> Iterator[tuple[str, str]]:
    """As strict as auditwheel: a name is inside if the file's or its loader's path leads to it."""
    needed = {name for binary in files.values() for name in binary.needed}
    for path, binary in files.items():
        folders = search_folders(path, binary)
        if not binary.search_path or binary.uses_rpath:
            for root, load in loads.items():
                is_top = basename(root) not in needed
                if is_top and files[root].uses_rpath and path in load.scope:
                    folders += search_folders(root, files[root])
        for name in binary.needed:
            if not is_loader(name) and not find_in(folders, name, files):
                yield path, name


def _obstacles(
    policy: Policy, files: Mapping[str, Binary], outside: list[tuple[str, str]]
) -> Iterator[str]:
    for path, binary in files.items():
        for library, version in binary.needed_versions:
            family, _, number = version.partition("_")
            allowed = policy.symbol_versions.get(family)
            if allowed is not None and number not in allowed and "ld-linux" not in library:
                users = (item.name for item in binary.symbols.imports if item.version == version)
                symbol = demangled(min(users, default=b""))
                yield f"{path} uses {f'{symbol}@' if symbol else ''}{version} of {library}"
    for path, name in outside:
        if name not in policy.libraries:
            yield f"{path} needs {name}, which it does not find in the wheel"
    for path, binary in files.items():
        if binary.isa_level > 1:
            yield f"{path} needs x86-64-v{binary.isa_level}"
        listed = (policy.forbidden_symbols.get(name, ()) for name in binary.needed)
        forbidden = {*_PYFPE, *(symbol.encode() for symbols in listed for symbol in symbols)}
        for item in binary.symbols.imports:
            if item.name in forbidden or item.name.startswith(b"PyUnicodeUCS2_"):
                yield f"{path} uses {demangled(item.name)}, which {policy.name} forbids"
