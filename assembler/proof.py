"""Show that a wheel's binaries will load, without running them. docs/wheels.md has the rules."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.policy import is_system
from xpusdk.assembler.symbol_proof import SymbolProof
from xpusdk.assembler.tag import Earned, earned_tag
from xpusdk.elf.binary import Binary, library_stem
from xpusdk.elf.loader import load
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged


class Verdict(NamedTuple):
    problems: list[XpusdkError]
    notes: list[Note]
    tag: Earned
    # The wheel's own binaries that load the SDK.
    users: list[str]


def prove(files: Mapping[str, Binary], vendored: Collection[str], sdk: ResolvedSdk) -> Verdict:
    """`files` are all the binaries by install path; those in `vendored` are the SDK's."""
    arch = sdk.plan.arch
    stems = {library_stem(name) for name in (*sdk.libraries, *sdk.plan.unselected_libraries)}
    stems -= {library_stem(basename(path)) for path in files if path not in vendored}

    def is_sdks(name: str) -> bool:
        return library_stem(basename(name)) in stems

    findings: list[XpusdkError | Note] = []
    native = {path: binary for path, binary in files.items() if binary.target.arch == arch}
    for path in sorted(files.keys() - native.keys()):
        text = f"{path} is for {files[path].target.arch}, and the wheel for {arch}"
        matters = path in vendored or any(map(is_sdks, files[path].needed))
        findings.append(XpusdkError(text) if matters else Note(text))
    loads = {path: load(path, native) for path in native}
    users = [
        path
        for path in native
        if path not in vendored and any(other in vendored for other in loads[path].scope)
    ]
    unfound: dict[str, list[str]] = {}
    for path, binary in native.items():
        for needer, name in loads[path].outside:
            if needer != path or is_system(name, arch) or sdk.is_hosts(name):
                continue
            if path in vendored or is_sdks(name):
                findings.append(_unfound(path, name, files, sdk))
            elif not any(name in each.found for each in loads.values() if path in each.scope):
                unfound.setdefault(name, []).append(path)
        if binary.wants_executable_stack and (path in vendored or path in users):
            text = f"{path} wants an executable stack, so glibc 2.41 and later will not dlopen it"
            findings.append(Note(text, "warning"))
    findings += [_unfound_by_own(name, needers, native) for name, needers in unfound.items()]
    findings += _bundled_host_libraries(files, sdk)
    findings += SymbolProof(native, loads, vendored, users, sdk).findings()
    return Verdict(
        [finding for finding in findings if isinstance(finding, XpusdkError)],
        [finding for finding in findings if isinstance(finding, Note)],
        earned_tag(native, loads, arch, sdk.is_hosts),
        users,
    )


def _named(name: str, files: Iterable[str]) -> str | None:
    return next((path for path in files if basename(path) == name), None)


def _unfound_by_own(name: str, needers: Sequence[str], files: Iterable[str]) -> Note:
    who = abridged(needers, 1)
    if held := _named(name, files):
        return Note(f"{held} must be loaded first: it is not on the search path of {who}")
    return Note(f"{name} is not in the wheel, and is needed by {who}")


def _unfound(path: str, name: str, files: Mapping[str, Binary], sdk: ResolvedSdk) -> XpusdkError:
    if held := _named(name, files):
        return XpusdkError(
            f"{path} needs {name}, and its search path does not lead to {held}",
            found=":".join(files[path].search_path) or "no search path",
            hint="`xpusdk wheel` gives it one",
        )
    what = f"{path} needs {name}, which is not in the wheel"
    owner = sdk.libraries.get(name) or sdk.libraries.get(library_stem(name))
    expected = owner and f"from {sdk.archive_of(owner).label}"
    if name in sdk.libraries:
        return XpusdkError(what, expected=expected, hint="`xpusdk wheel` vendors it")
    return XpusdkError(
        what,
        expected=expected,
        found=owner and f"the SDK's SONAME is {owner.binary.soname}",
        hint=f"if the host provides it, add to [[uses]]: host-libraries = [{json.dumps(name)}]",
    )


def _bundled_host_libraries(files: Mapping[str, Binary], sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    for path in files:
        if sdk.is_hosts(basename(path)):
            yield XpusdkError(
                f"the wheel holds {path}, which the lockfile leaves to the host",
                hint="leave it out of the build, or out of `host-libraries`",
            )
