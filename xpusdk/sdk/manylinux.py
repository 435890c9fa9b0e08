"""What a manylinux host has. The only module that knows auditwheel, whose API is not stable."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from xpusdk.elf.binary import Binary, VersionNeed
from xpusdk.elf.versions import public_version
from xpusdk.sdk.libraries import library_stem, without_hash

Version = tuple[int, ...]
_LEGACY = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
CXX_RUNTIME = "libstdc++.so.6"
GLIBC_PARTS = frozenset(
    f"lib{name}.so"
    for name in ("c", "m", "mvec", "dl", "rt", "pthread", "util", "nsl", "anl", "resolv")
)
# libglvnd, which holds each thread's OpenGL context. A second copy has none, and draws nothing.
_OPENGL = frozenset(
    f"lib{name}.so" for name in ("GL", "OpenGL", "GLX", "EGL", "GLESv1_CM", "GLESv2", "GLdispatch")
)
_LOADED_BY_PYTHON = (
    "bz2 crypt crypto db edit ffi gdbm gdbm_compat lzma mpdec ncurses ncursesw panelw readline "
    "sqlite3 ssl tinfo tinfow uuid zstd"
)
# Intel's and LLVM's OpenMP are not here: a second copy of those stops the process.
_COMMON_RUNTIMES = "c++ c++abi gfortran gomp openblas quadmath"
_OTHER_USERS = {
    f"lib{name}.so": users
    for names, users in (
        (_LOADED_BY_PYTHON, "Python's own modules"),
        (_COMMON_RUNTIMES, "other packages"),
    )
    for name in names.split()
}
# zlib's oldest functions, which have no symbol version.
OLD_ZLIB = re.compile(
    rb"adler32|crc32|(un)?compress|compress2|get_crc_table|zError|zlibVersion"
    rb"|(de|in)flate(End|Init2?_|Reset|SetDictionary)?|deflate(Copy|Params)|inflateSync(Point)?"
    rb"|gz(d?open|close|eof|error|flush|get[cs]|put[cs]|printf|read|write|rewind|seek|tell|setparams)"
)


# The policies list every symbol version of these. Any other is from someone's own build of them.
_FULLY_LISTED = ("libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6", "libz.so.1")


class Policy(NamedTuple):
    """What one manylinux tag allows."""

    name: str
    aliases: tuple[str, ...]
    # Such as GLIBC -> {2.2.5, 2.3}.
    symbol_versions: Mapping[str, frozenset[str]]
    libraries: frozenset[str]
    forbidden_symbols: Mapping[str, frozenset[str]]

    @property
    def glibc(self) -> Version:
        """The oldest glibc that the tag names."""
        return tuple(map(int, self.name.split("_")[1:3]))

    def is_too_new(self, need: VersionNeed) -> bool:
        """Return whether it is a version of a system library that such a host may lack."""
        family, _, number = need.version.partition("_")
        unlisted = () if need.library in _FULLY_LISTED else (number,)
        return not need.weak and number not in self.symbol_versions.get(family, unlisted)


@cache
def policies(arch: str) -> tuple[Policy, ...]:
    """The most widely installable first. Empty for an architecture that manylinux lacks."""
    from auditwheel.architecture import Architecture
    from auditwheel.libc import Libc
    from auditwheel.policy import WheelPolicies

    if arch not in {known.value for known in Architecture}:
        return ()
    _linux, *manylinux = WheelPolicies(libc=Libc.GLIBC, arch=Architecture(arch))
    return tuple(
        Policy(
            name=each.name,
            aliases=each.aliases,
            symbol_versions=each.symbol_versions,
            libraries=each.whitelist,
            forbidden_symbols=each.blacklist,
        )
        for each in reversed(manylinux)
    )


def glibc_of(platform: str, arch: str) -> tuple[int, int] | None:
    """Return the oldest glibc that a platform tag names, or None unless it is manylinux."""
    name = platform.removesuffix(f"_{arch}")
    if numbered := re.fullmatch(r"manylinux_(\d+)_(\d+)_" + arch, platform):
        return int(numbered[1]), int(numbered[2])
    return _LEGACY.get(name) if name != platform else None


def is_loader(library: str) -> bool:
    """Return whether the name is that of glibc's loader."""
    return "ld-linux" in library or library in ("ld64.so.1", "ld64.so.2")


def is_system(library: str, arch: str) -> bool:
    """Whether manylinux counts on every host to have it."""
    if is_loader(library):
        return True
    if policies(arch):
        return library in policies(arch)[-1].libraries
    # The same libraries under other numbers, such as libc.so.6.1.
    return library_stem(library) in map(library_stem, policies("x86_64")[-1].libraries)


def other_users(library: str, arch: str) -> str | None:
    """Return who else is likely to load a library of this name, if anyone."""
    is_listed = is_system(library, arch)
    return "the system's own libraries" if is_listed else _OTHER_USERS.get(library_stem(library))


def is_tied_to_the_host(library: str) -> bool:
    """Return whether no copy can take its place: it is part of glibc, or leads to a GPU driver."""
    return is_loader(library) or library_stem(library) in GLIBC_PARTS | _OPENGL


def policy_for(arch: str, glibc: Version | None) -> Policy | None:
    """Return the most permissive policy that a system with this glibc meets; by default, any."""
    met = [each for each in policies(arch) if glibc is None or each.glibc <= glibc]
    return met[-1] if met else None


def host_suffices(policy: Policy, name: str, user: Binary, copy: Binary) -> bool:
    """Return whether every host's own `name` surely has all that `user` takes from this copy."""
    for need in user.needed_versions:
        family, _, number = public_version(need.version).partition("_")
        is_asked = without_hash(need.library) == name and not need.weak
        if is_asked and number not in policy.symbol_versions.get(family, ()):
            return False
    forbidden = {symbol.encode() for symbol in policy.forbidden_symbols.get(name, ())}
    for symbol in user.symbols.imports:
        is_known = symbol.version or OLD_ZLIB.fullmatch(symbol.name)
        if (
            not symbol.weak
            and (symbol.name in forbidden or not is_known)
            and copy.symbols.offer(symbol)
        ):
            return False
    return name in policy.libraries


@cache
def glibc_symbols() -> dict[bytes, Version]:
    """What every Python has loaded, with the release of glibc that brought each name.

    A table, since this machine's own glibc must have no say in a wheel's tag.
    """
    rows = symbol_table("glibc-symbols.txt")
    return {name: release for release, names in rows for name in names}


@cache
def moved_symbols() -> dict[bytes, tuple[str, Version]]:
    """The names that libc took over, with the library that had them, and the release that did."""
    rows = symbol_table("glibc-moved-symbols.txt")
    return {name: (old.decode(), release) for release, (old, *names) in rows for name in names}


def symbol_table(file: str) -> list[tuple[Version, list[bytes]]]:
    """Return the rows of a table in this folder. Each has a release, and then names."""
    lines = Path(__file__).with_name(file).read_bytes().splitlines()
    rows = (line.split() for line in lines if not line.startswith(b"#"))
    return [((*map(int, release.split(b".")),), names) for release, *names in rows]


def needs_its_name(name: str, arch: str, *, is_plugin: bool) -> bool:
    """Return whether a private name would harm a library. A plugin may be found by no other."""
    # A process that loads two copies of an OpenMP runtime of LLVM's kind stops.
    if library_stem(name) in ("libiomp5.so", "libomp.so") or is_tied_to_the_host(name):
        return True
    return is_plugin and other_users(name, arch) is None
