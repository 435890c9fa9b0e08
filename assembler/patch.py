"""What must change in a binary so that each name it needs leads to the right file. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.wheelfile.wheel import installs_outside_site
from xpusdk.elf.loader import Loader, is_relative_to_origin, route
from xpusdk.elf.patchelf import Patch
from xpusdk.errors import XpusdkError
from xpusdk.sdk.tree import join, matches


class Wiring(NamedTuple):
    """What a binary must find in the finished wheel. Values are install paths."""

    # By NEEDED entry: what its own search path must lead to.
    targets: Mapping[str, str]
    # What it finds through the RPATH of a file that loads it, and must go on finding.
    inherited: Mapping[str, str] = {}
    added: Mapping[str, str] = {}
    # Where it may dlopen by a bare name.
    folders: Sequence[str] = ()
    soname: str | None = None
    # Whether a stub may serve it, which spares patching a vendor's large file.
    accepts_stubs: bool = False


def plan_patch(
    path: str, wiring: Wiring, loader: Loader, *, inherits_rpath: bool, keep: Sequence[str]
) -> Patch | None:
    """None if the file is right as it is. `keep` matches the absolute entries that may stay."""
    binary = loader.binaries[path]
    versioned = {need.library for need in binary.needed_versions}

    def is_right(name: str, target: str) -> bool:
        hit = loader.find(path, name)
        # glibc before 2.30 looks for a versioned symbol only in the file that is named.
        may_be_stub = wiring.accepts_stubs and name not in versioned
        return hit == target or (may_be_stub and hit == join(dirname(target), name))

    reached = loader.search_folders(path)
    unreached = [folder for folder in wiring.folders if folder not in reached]
    new_soname = wiring.soname if wiring.soname != binary.soname else None
    if not (wiring.added or unreached or new_soname) and all(
        is_right(name, target) for name, target in wiring.targets.items()
    ):
        return None
    if installs_outside_site(path):
        raise XpusdkError(
            f"{path} needs the SDK, but installs outside site-packages",
            hint="$ORIGIN cannot lead from there to the libraries: move it into the package",
        )
    targets = [*wiring.targets.values(), *wiring.added.values()]
    unreached += [dirname(each) for each in targets if loader.find(path, basename(each)) != each]
    # A new folder must not hide a library that was found in another.
    hidden = [
        dirname(target)
        for target in (*targets, *wiring.inherited.values())
        if loader.find(path, basename(target), unreached) not in (None, target)
    ]
    kept = (
        each for each in binary.search_path if is_relative_to_origin(each) or matches(each, keep)
    )
    entries = (*dict.fromkeys([*(route(path, each) for each in (*hidden, *unreached)), *kept]),)
    return Patch(
        search_path=entries,
        # A RUNPATH would shut out the RPATHs of the files that load it.
        path_kind=binary.path_kind
        or (("RPATH" if inherits_rpath else "RUNPATH") if entries else None),
        added=tuple(wiring.added),
        renamed=tuple(
            (name, basename(target))
            for name, target in wiring.targets.items()
            if name != basename(target)
        ),
        soname=new_soname,
    )
