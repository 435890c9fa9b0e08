"""Whether two wheels can be installed in one environment, and imported in one process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from posixpath import basename

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from xpusdk.assembler.plan.python_code import asked_for_in, python_sources
from xpusdk.assembler.read.metadata import requirements_in
from xpusdk.assembler.read.wheel import Wheel, glibc_arch
from xpusdk.elf.binary import Binary, code_hash
from xpusdk.elf.symbols import demangled
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.libraries import Library, without_hash
from xpusdk.sdk.manylinux import CXX_RUNTIME, is_system
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

_NAMED = 5
_PRIVATE = "give the library a private name: list it under `private` in [[uses]]"


def clashes(wheel: Wheel, other: Wheel) -> list[XpusdkError]:
    """Return each reason why the two cannot live together, in either order of import."""
    if canonicalize_name(wheel.name.project) == canonicalize_name(other.name.project):
        return [XpusdkError(f"{other.path.name} is the same project, so only one can be installed")]
    found = [
        *_other_machine(wheel, other),
        *_shared_paths(wheel, other),
        *_shared_names(wheel, other),
    ]
    for first, second in ((wheel, other), (other, wheel)):
        found += [
            *_excluded(first, second),
            *_captured(first, second),
            *_joined_runtimes(first, second),
        ]
    return found


def second_copies(halves: Sequence[Wheel], other: Wheel, sdk: ResolvedSdk) -> Iterator[Note]:
    """Warn if `other` builds on the wheel, and gets the wheel's main library from the host.

    It probably takes the wheel's objects, and one copy does not know those of the other.
    """
    wheel = halves[0]
    if not _requirements_on(wheel, other):
        return
    shipped = {name for half in halves for name in _by_soname(half)}
    plain = set(map(without_hash, shipped))
    linked = (sdk.libraries[name].name for name in sdk.usage.link if name in sdk.libraries)
    main = {name for name in linked if name in plain - shipped}
    held = shipped | set(map(without_hash, _by_soname(other)))
    for path, library in _libraries_asked_for(other, sdk):
        copies = main & {library.name, *library.binary.needed}
        if copies and library.name not in held:
            name = min(copies)
            yield Note(
                f"{other.path.name} builds on this wheel, and {path} takes {library.name} from the "
                f"host. The process then has a second {name}, which cannot use this wheel's "
                "objects",
                "warning",
            )


def _libraries_asked_for(wheel: Wheel, sdk: ResolvedSdk) -> Iterator[tuple[str, Library]]:
    for path, source in python_sources(wheel):
        yield from ((path, each) for each in dict.fromkeys(asked_for_in(source, sdk).values()))
    for path, binary in wheel.binaries.items():
        yield from ((path, each) for each in map(sdk.libraries.get, binary.needed) if each)


def _other_machine(wheel: Wheel, other: Wheel) -> Iterator[XpusdkError]:
    ours, theirs = (
        {*filter(None, map(glibc_arch, each.name.platforms))} for each in (wheel, other)
    )
    if ours and theirs and ours.isdisjoint(theirs):
        yield XpusdkError(f"{other.path.name} is for {min(theirs)}, and this wheel for {min(ours)}")


def _shared_paths(wheel: Wheel, other: Wheel) -> Iterator[XpusdkError]:
    def by_place(each: Wheel) -> dict[str, str]:
        # Scripts and data go to one folder, whatever project they are from. Headers do not.
        pairs = (
            (path.partition(".data/"), member.sha256) for path, member in each.installed.items()
        )
        return {
            f"<environment>/{inner}"
            if mark and "/" not in top and not inner.startswith("headers/")
            else top + mark + inner: sha256
            for (top, mark, inner), sha256 in pairs
        }

    ours, theirs = by_place(wheel), by_place(other)
    if paths := sorted(path for path in ours.keys() & theirs.keys() if ours[path] != theirs[path]):
        yield XpusdkError(f"{other.path.name} installs other files at {abridged(paths, _NAMED)}")


def _excluded(wheel: Wheel, other: Wheel) -> Iterator[XpusdkError]:
    for line, wanted in _requirements_on(other, wheel).items():
        # A marker depends on the environment, which is not known.
        if not wanted.marker and not wanted.specifier.contains(other.name.version, True):
            yield XpusdkError(f"{wheel.path.name} requires {line}, and not {other.name.version}")


def _requirements_on(wheel: Wheel, user: Wheel) -> dict[str, Requirement]:
    found = {}
    for line in requirements_in(user.read(f"{user.dist_info}/METADATA") or b""):
        with suppress(InvalidRequirement):
            wanted = Requirement(line)
            if canonicalize_name(wanted.name) == canonicalize_name(wheel.name.project):
                found[line] = wanted
    return found


def _shared_names(wheel: Wheel, other: Wheel) -> Iterator[XpusdkError]:
    """A SONAME matters only if something asks for it. Extension modules are opened by path."""
    ours, theirs, needed = _by_soname(wheel), _by_soname(other), _needed(wheel) | _needed(other)
    for name in sorted(ours.keys() & theirs.keys() & needed):
        if _code(wheel.binaries[ours[name]]) != _code(other.binaries[theirs[name]]):
            yield XpusdkError(
                f"{other.path.name} has other code under the name {name}",
                found=f"{ours[name]} and {theirs[name]}; the one that is loaded first serves both",
                hint=_PRIVATE,
            )


def _captured(holder: Wheel, user: Wheel) -> Iterator[XpusdkError]:
    """What `user` expects of the host, and would get from a copy in `holder` that lacks it."""
    copies, own = _by_soname(holder), _by_soname(user)
    for path, binary in user.binaries.items():
        for name in (copies.keys() & binary.needed) - own.keys():
            copy = holder.binaries[copies[name]].symbols
            wanted = (each for each in binary.symbols.imports if each.library == name)
            lacking = [each for each in wanted if not each.weak and not copy.offer(each)]
            if lacking and is_system(name, binary.target.arch):
                yield XpusdkError(
                    f"{path} needs the host's {name}, and would get {copies[name]}",
                    found=f"it lacks {demangled(lacking[0].name)}@{lacking[0].version}",
                    hint=_PRIVATE,
                )


def _joined_runtimes(holder: Wheel, other: Wheel) -> Iterator[XpusdkError]:
    """A renamed C++ runtime still shares its STB_GNU_UNIQUE symbols with any other."""
    theirs = {name for name in _needed(other) if without_hash(name) == CXX_RUNTIME}
    for name, path in _by_soname(holder).items():
        is_renamed = name != CXX_RUNTIME and without_hash(name) == CXX_RUNTIME
        others = (other.binaries.get(_by_soname(other).get(each, "")) for each in theirs - {name})
        is_joined = any(each is None or each.symbols.unique for each in others)
        if is_renamed and is_joined and holder.binaries[path].symbols.unique:
            yield XpusdkError(
                f"{path} would share its C++ statics with the libstdc++ of {other.path.name}",
                hint="vendor it with `xpusdk wheel`, which keeps a private copy's statics apart",
            )


def _by_soname(wheel: Wheel) -> dict[str, str]:
    """A library with no SONAME is known by the file name that it was needed under."""
    libraries = ((path, binary) for path, binary in wheel.binaries.items() if not binary.is_program)
    return {binary.soname or basename(path): path for path, binary in libraries}


def _needed(wheel: Wheel) -> set[str]:
    return {name for binary in wheel.binaries.values() for name in binary.needed}


def _code(binary: Binary) -> str | None:
    return code_hash(binary.symbols.path, binary.symbols.label)
