"""Judge the libraries that a test loaded: a user's machine must have each of them."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from xpusdk.elf.binary import read_binary
from xpusdk.errors import Kind, XpusdkError
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.manylinux import is_system
from xpusdk.sdk.tree import matches
from xpusdk.tester.conditions import Conditions
from xpusdk.tester.edits import edit_for
from xpusdk.tester.scene import Scene, is_declared, is_from_python, stem_of
from xpusdk.tester.trace import LibraryRequest
from xpusdk.tester.unrun_code import never_reached


def library_problems(traces: Sequence[Sequence[LibraryRequest]], scene: Scene) -> list[XpusdkError]:
    """Return a problem for each library that came from the wrong place, or was not found."""
    loads = [load for trace in traces for load in _with_shared_needs(trace, scene)]
    problems: dict[str, XpusdkError] = {}
    for name, problem in (
        *_from_outside(loads, scene),
        *_not_found_by_python(loads, scene),
        *never_reached(loads, scene),
    ):
        problems.setdefault(stem_of(name), problem)
    return list(problems.values())


def opened_on_the_host(traces: Sequence[Sequence[LibraryRequest]], scene: Scene) -> set[Path]:
    """Return the files that the wheel's binaries took with dlopen, and that no user must have."""
    loads = (load for trace in traces for load in trace if load.how == "opened")
    return {
        load.path
        for load in loads
        if load.path and load.by in scene.installation.own and not is_from_python(load, scene)
        if _is_outside(load.path, scene) and not scene.is_closed(load.path)
        if not is_host_library(load, scene.conditions) and not scene.shipped(load.name)
    }


def absent_libraries(
    traces: Sequence[Sequence[LibraryRequest]], output: str
) -> list[LibraryRequest]:
    """Return the requests that found nothing, as far as a failure's output speaks of them."""
    loads = [load for trace in traces for load in trace]
    found = {stem_of(load.name) for load in loads if load.path}
    absent = []
    for load in loads:
        word = stem_of(load.name).removesuffix(".so")
        if load.how == "searched":
            word = word.removeprefix("lib")
        is_named = re.search(rf"(?i)\b(lib)?{re.escape(word)}(?![a-z])", output)
        if is_named and stem_of(load.name) not in found:
            absent.append(load)
    return absent


def is_host_library(load: LibraryRequest, conditions: Conditions) -> bool:
    """Return whether manylinux or the lockfile says that a user's machine has it."""
    name, globs = os.path.basename(load.name), conditions.host_libraries
    if load.how == "searched":
        globs = [library_stem(each) for each in globs]
    return is_system(name, platform.machine()) or matches(name, globs)


def _with_shared_needs(trace: Sequence[LibraryRequest], scene: Scene) -> Iterator[LibraryRequest]:
    """The loader is silent on a NEEDED library that is loaded already, as Python's may be."""
    known = {load.name: load for load in trace if load.path}
    loaded = {load.path for load in trace if load.path}
    for load in trace:
        if load.how != "reopened" or _was_loaded_for_python(load, trace, scene):
            yield load
    for path in sorted(loaded & scene.installation.own):
        binary = read_binary(os.fspath(path), path.name)
        if binary:
            shared = (known[name] for name in binary.needed if name in known)
            yield from (LibraryRequest(each.name, "needed", path, each.path) for each in shared)


def _was_loaded_for_python(
    load: LibraryRequest, trace: Sequence[LibraryRequest], scene: Scene
) -> bool:
    """Nobody is named for a second dlopen. A driver may open its own parts again; Python won't."""
    first = next((each for each in trace if each.path == load.path), load)
    if load.path in scene.installation.own:
        return True
    if first.how != "needed" or first.by is None or first.name.startswith("libpython"):
        return False
    return _is_standard_module(first.by) or first.by == scene.environment.python.resolve()


def _from_outside(
    loads: Sequence[LibraryRequest], scene: Scene
) -> Iterator[tuple[str, XpusdkError]]:
    for load in loads:
        path, name = load.path, os.path.basename(load.name)
        if path is None or not _is_outside(path, scene):
            continue
        is_ours = load.by in scene.installation.own or is_from_python(load, scene)
        if scene.is_closed(path):
            place = "a folder of the build"
        elif is_ours and (not is_host_library(load, scene.conditions) or _is_rival(load, scene)):
            place = "this machine"
        else:
            continue
        what = f"{_asker(load, scene)} loads {name} from {place}, and a user may not have it"
        yield name, XpusdkError(what, found=os.fspath(path), hint=edit_for(load, scene))


def _is_rival(load: LibraryRequest, scene: Scene) -> bool:
    """Every host has GLib. But a binary that opens it must get the copy that the wheel links."""
    is_opened = load.how == "opened" and not is_from_python(load, scene)
    return is_opened and not scene.conditions.is_foreign and bool(scene.shipped(load.name))


def _not_found_by_python(
    loads: Sequence[LibraryRequest], scene: Scene
) -> Iterator[tuple[str, XpusdkError]]:
    """A package may catch the error, or take the system's copy, and never use the pinned one."""
    installed = [
        each for each in loads if each.path and each.path.is_relative_to(scene.environment.top)
    ]
    loaded = {stem_of(each.name) for each in installed}
    opened = {stem_of(each.name) for each in installed if each.how != "needed"}
    for load in loads:
        name = os.path.basename(load.name)
        if not is_from_python(load, scene) or stem_of(name) in (loaded if load.path else opened):
            continue
        is_pinned = scene.shipped(name) or is_declared(name, scene)
        if is_pinned and not matches(name, scene.conditions.host_libraries):
            result = "gets this machine's" if load.path else "finds nothing"
            what = f"Python code asks for {name} and {result}, although the lockfile pins it"
            yield name, XpusdkError(what, kind=Kind.MISSING_LIBRARY, hint=edit_for(load, scene))


def _is_outside(path: Path, scene: Scene) -> bool:
    return not path.is_relative_to(scene.environment.top) and not _is_standard_module(path)


def _is_standard_module(path: Path) -> bool:
    return path.parent.name == "lib-dynload"


def _asker(load: LibraryRequest, scene: Scene) -> str:
    if load.by is None or is_from_python(load, scene):
        return "Python code"
    return scene.shown(load.by)
