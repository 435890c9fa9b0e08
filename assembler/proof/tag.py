"""The best platform tag that a set of binaries earns, and what sets it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xpusdk.assembler.proof.loading import Graph
from xpusdk.assembler.proof.policy import Policy, Version, is_loader, policies
from xpusdk.elf.loader import Need
from xpusdk.elf.symbols import demangled
from xpusdk.errors import UsageError, XpusdkError

_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_PYFPE = (b"PyFPE_jbuf", b"PyFPE_dummy", b"PyFPE_counter")


class Earned(NamedTuple):
    """A platform tag."""

    tag: str
    aliases: tuple[str, ...]
    # Why it is not a better one; None for the best there is.
    reason: str | None

    @property
    def platform(self) -> str:
        return ".".join(sorted([self.tag, *self.aliases]))


class Floor(NamedTuple):
    """The oldest glibc that loads something, where no symbol version says so."""

    glibc: Version
    reason: str


def earned_tag(graph: Graph, floors: Sequence[Floor], isa_level: int, *, is_whole: bool) -> Earned:
    """What one part of a split wheel needs from outside may be in the other."""
    arch = graph.arch
    outside = [need for need in _outside_needs(graph) if is_whole or graph.is_the_hosts(need.name)]
    floors = [*floors, *_misaligned(graph)]
    reason = None if policies(arch) else f"manylinux has no policy for {arch}"
    for policy in policies(arch):
        glibc = _glibc_of(policy.name, arch) or ()
        too_new = (floor.reason for floor in floors if floor.glibc > glibc)
        if not (
            obstacle := next(_obstacles(policy, graph, outside, isa_level), next(too_new, None))
        ):
            return Earned(tag=policy.name, aliases=policy.aliases, reason=reason)
        reason = obstacle
    return Earned(tag=f"linux_{arch}", aliases=(), reason=reason)


def isa_level(name: str | None) -> int:
    if name is not None and not re.fullmatch("x86[-_]64[-_]v[1-4]", name):
        raise UsageError("--allow-isa takes x86-64-v2, x86-64-v3 or x86-64-v4", found=name)
    return int(name[-1]) if name else 1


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


def _misaligned(graph: Graph) -> Iterator[Floor]:
    for path, binary in graph.native.items():
        if not binary.is_aligned and not binary.is_program:
            yield Floor((2, 35), f"{path} is not aligned as it claims, which older glibc refuses")


def _outside_needs(graph: Graph) -> Iterator[Need]:
    """As strict as auditwheel: that another file has loaded a name already does not count."""
    inherited: dict[str, list[str]] = {path: [] for path in graph.loader.binaries}
    for path, load in graph.loads.items():
        if graph.native[path].path_kind == "RPATH":
            folders = graph.loader.search_folders(path)
            for below in load.scope[1:]:
                inherited[below] += folders
    unfound = set(graph.outside)
    for path, binary in graph.native.items():
        folders = graph.loader.search_folders(path)
        folders += inherited[path] if binary.path_kind != "RUNPATH" else []
        for name in binary.needed:
            is_outside = Need(path, name) in unfound or not graph.loader.find(path, name, folders)
            if is_outside and not is_loader(name) and not graph.sdk.is_host_library(name):
                yield Need(path, name)


def _obstacles(policy: Policy, graph: Graph, outside: list[Need], isa_level: int) -> Iterator[str]:
    from_host = set(outside)
    for path, binary in graph.native.items():
        for need in binary.needed_versions:
            family, _, number = need.version.partition("_")
            allowed = policy.symbol_versions.get(family)
            if allowed is None or number in allowed or need.weak:
                continue
            if Need(path, need.library) in from_host:
                users = (
                    item.name for item in binary.symbols.imports if item.version == need.version
                )
                used = f"{demangled(min(users, default=b''))}@{need.version}".lstrip("@")
                yield f"{path} uses {used} of {need.library}"
    for each in outside:
        if each.name not in policy.libraries:
            yield f"{each.path} needs {each.name}, which it does not find in the wheel"
    for path, binary in graph.native.items():
        if binary.isa_level > isa_level:
            yield f"{path} needs x86-64-v{binary.isa_level} (--allow-isa accepts that)"
        if binary.is_program and not re.match(r"/lib(64)?/ld", binary.interpreter or "/lib/ld"):
            yield f"{path} needs the loader {binary.interpreter}"
        listed = (policy.forbidden_symbols.get(name, ()) for name in binary.needed)
        forbidden = {*_PYFPE, *(symbol.encode() for symbols in listed for symbol in symbols)}
        for item in binary.symbols.imports:
            if not item.weak and (
                item.name in forbidden or item.name.startswith(b"PyUnicodeUCS2_")
            ):
                yield f"{path} uses {demangled(item.name)}, which {policy.name} forbids"
