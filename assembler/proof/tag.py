"""The best platform tag that a set of binaries earns, and what sets it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from xpusdk.assembler.proof.loading import Graph
from xpusdk.elf.binary import JOINS_RELOCATIONS_UNTIL, Binary
from xpusdk.elf.loader import Need
from xpusdk.elf.symbols import demangled
from xpusdk.errors import UsageError, XpusdkError
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.plan import Plan
from xpusdk.sdk.gcc import gcc_for_the_hosts_runtime
from xpusdk.sdk.manylinux import Policy, Version, glibc_of, is_loader, moved_symbols, policies
from xpusdk.text import abridged, dotted

_PYFPE = (b"PyFPE_jbuf", b"PyFPE_dummy", b"PyFPE_counter")


class Earned(NamedTuple):
    """A platform tag."""

    tag: str
    aliases: tuple[str, ...]
    # Why it is not a better one; None for the best there is.
    reason: str | None
    # The needed libraries that are neither in the wheel nor on any policy's list.
    unlisted: tuple[str, ...] = ()


class Floor(NamedTuple):
    """The oldest glibc that loads something, where no symbol version says so."""

    glibc: Version
    reason: str


def earned_tag(graph: Graph, floors: Sequence[Floor], isa_level: int, *, is_whole: bool) -> Earned:
    """What one part of a split wheel needs from outside may be in the other."""
    arch = graph.arch
    outside = [need for need in _outside_needs(graph) if is_whole or graph.is_the_hosts(need.name)]
    floors = [*floors, *_floors_of_files(graph), *_floors_of_moved_symbols(graph)]
    reason = None if policies(arch) else f"manylinux has no policy for {arch}"
    for policy in policies(arch):
        too_new = (floor.reason for floor in floors if floor.glibc > policy.glibc)
        if not (
            obstacle := next(_obstacles(policy, graph, outside, isa_level), next(too_new, None))
        ):
            return Earned(tag=policy.name, aliases=policy.aliases, reason=reason)
        reason = obstacle
    unlisted = dict.fromkeys(need.name for need in outside if not graph.is_the_hosts(need.name))
    return Earned(tag=f"linux_{arch}", aliases=(), reason=reason, unlisted=tuple(unlisted))


def isa_level(name: str | None) -> int:
    """Return the number of an x86-64 level, or 1 for none."""
    if name is not None and not re.fullmatch("x86[-_]64[-_]v[1-4]", name):
        raise UsageError("--allow-isa takes x86-64-v2, x86-64-v3 or x86-64-v4", found=name)
    return int(name[-1]) if name else 1


def require_earned(platform: str, earned: Earned, arch: str) -> None:
    """Fail unless a wheel that has earned one tag may carry this platform tag."""
    if platform == f"linux_{arch}":
        return
    if (claimed := glibc_of(platform, arch)) is None:
        raise XpusdkError(
            f"{platform} is not a platform tag for this SDK",
            expected=f"linux_{arch} or manylinux_X_Y_{arch}",
        )
    floor = glibc_of(earned.tag, arch)
    if floor is None or claimed < floor:
        raise XpusdkError(
            f"the wheel does not earn {platform}, only {earned.tag}", found=earned.reason
        )


def platform_for(earned: Earned, plan: Plan, asked: str | None) -> str:
    """Return the platform part of the wheel's name. Fail unless `asked` and `glibc` are earned."""
    promised = [manylinux_tag(plan.glibc, plan.arch)] if plan.glibc else []
    wanted = asked.split(".") if asked else []
    for platform in (*promised, *wanted):
        try:
            require_earned(platform, earned, plan.arch)
        except XpusdkError as error:
            if platform in promised:
                error.hint = _promise_hint(earned, plan)
            raise
    return ".".join(sorted(set(wanted or [earned.tag, *earned.aliases, *promised])))


def _promise_hint(earned: Earned, plan: Plan) -> str:
    reason = "`glibc` under [distros] asks for that tag. "
    if earned.unlisted:
        return (
            f"{reason}Pin {abridged(earned.unlisted, 3)} with `xpusdk add`, or build without it. "
            "If the user's machine supplies it, list it under `host-libraries`"
        )
    if not plan.toolchain:
        return f"{reason}`xpusdk add toolchain gcc` pins a compiler that builds for it"
    if plan.requirements and plan.glibc:
        reason += "A wheel that calls a provider's C++ code must share the host's libstdc++, so "
        gcc = gcc_for_the_hosts_runtime(plan.glibc)
        if gcc and int(plan.toolchain[0].version.partition(".")[0]) > gcc:
            return f"{reason}run `xpusdk bump toolchain={gcc}`, or raise `glibc`"
        return f"{reason}raise `glibc`"
    return f"{reason}Raise it, or build that file with the toolchain"


def manylinux_tag(glibc: Version, arch: str) -> str:
    """Return the platform tag for systems with this glibc or a later one."""
    return f"manylinux_{glibc[0]}_{glibc[1]}_{arch}"


def _floors_of_files(graph: Graph) -> Iterator[Floor]:
    for path, binary in graph.native.items():
        if not binary.is_aligned and not binary.is_program:
            yield Floor((2, 35), f"{path} is not aligned as it claims, which older glibc refuses")
        if binary.has_parted_relocations and not binary.is_program:
            reason = f"{path} has its relocation tables apart, which older glibc misreads"
            yield Floor(JOINS_RELOCATIONS_UNTIL, reason)
        if binary.has_packed_relocations and (binary.interpreter or not binary.is_program):
            yield Floor((2, 36), f"{path} has packed relocations, which older glibc ignores")


def _floors_of_moved_symbols(graph: Graph) -> Iterator[Floor]:
    """An older libc lacks what it has taken over from librt and libanl."""
    moved = moved_symbols()
    uses = {
        path: [each for each in binary.symbols.imports if each.name in moved and not each.weak]
        for path, binary in graph.native.items()
    }
    for root in graph.roots:
        load = graph.loads[root]
        linked, scope = {need.name for need in load.outside}, load.scope
        for path, symbol in ((user, each) for user in scope for each in uses.get(user, ())):
            home, release = moved[symbol.name]
            used = f"{path} uses {demangled(symbol.name)}"
            if symbol.library not in (None, "libc.so.6"):
                continue
            if any(graph.loader.binaries[each].symbols.offer(symbol) for each in scope):
                continue
            if home not in linked:
                yield Floor(
                    release, f"{used} without {home}, which had it before {dotted(release)}"
                )
            elif symbol.library:
                yield Floor(
                    min(release, (2, 30)), f"{used} of libc, and older glibc has it in {home}"
                )


def _outside_needs(graph: Graph) -> Iterator[Need]:
    """What some root leaves to the host. A name that is loaded already is not looked for."""
    needs = (need for root in graph.roots for need in graph.loads[root].outside)
    for path, name in dict.fromkeys(needs):
        if path in graph.native and not is_loader(name) and not graph.sdk.is_host_library(name):
            yield Need(path, name)


def _obstacles(policy: Policy, graph: Graph, outside: list[Need], isa_level: int) -> Iterator[str]:
    """Each reason why the wheel does not meet a policy."""
    from_host = grouped(outside)
    for path, binary in graph.native.items():
        yield from _newer_versions(policy, path, binary, from_host.get(path, ()))
    for each in outside:
        if each.name not in policy.libraries:
            yield f"{each.path} needs {each.name}, which it does not find in the wheel"
    for path, binary in graph.native.items():
        if binary.isa_level > isa_level:
            yield f"{path} needs x86-64-v{binary.isa_level} (--allow-isa accepts that)"
        if binary.has_small_pages:
            yield (
                f"{path} is aligned for pages of {binary.page_size // 1024} KiB, so kernels with "
                "larger pages cannot load it (link it with -z max-page-size=65536)"
            )
        if binary.is_program and not re.match(r"/lib(64)?/ld", binary.interpreter or "/lib/ld"):
            yield f"{path} needs the loader {binary.interpreter}"
        yield from _forbidden_symbols(policy, path, binary)


def _newer_versions(
    policy: Policy, path: str, binary: Binary, from_host: Collection[str]
) -> Iterator[str]:
    for need in binary.needed_versions:
        if need.library in from_host and policy.is_too_new(need):
            users = (item.name for item in binary.symbols.imports if item.version == need.version)
            used = f"{demangled(min(users, default=b''))}@{need.version}".lstrip("@")
            yield f"{path} uses {used} of {need.library}"


def _forbidden_symbols(policy: Policy, path: str, binary: Binary) -> Iterator[str]:
    listed = (policy.forbidden_symbols.get(name, ()) for name in binary.needed)
    forbidden = {*_PYFPE, *(symbol.encode() for symbols in listed for symbol in symbols)}
    for item in binary.symbols.imports:
        if not item.weak and (item.name in forbidden or item.name.startswith(b"PyUnicodeUCS2_")):
            yield f"{path} uses {demangled(item.name)}, which {policy.name} forbids"
