"""What must change in a binary so that each name it needs leads to the right file. Pure."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.plan.search_path import relative_folders, safe_folders, search_path
from xpusdk.elf import format as elf
from xpusdk.elf.binary import Binary
from xpusdk.elf.debug_data import has_debug_data
from xpusdk.elf.image import open_image
from xpusdk.elf.loader import Loader
from xpusdk.elf.opened_names import TextPlace, texts_at
from xpusdk.elf.patchelf import Patch
from xpusdk.elf.trampolines import makes_trampolines
from xpusdk.elf.versions import public_version, spelled_version
from xpusdk.errors import XpusdkError
from xpusdk.sdk.install_paths import installs_outside_site
from xpusdk.sdk.libraries import without_hash
from xpusdk.sdk.runtimes import UNWINDER
from xpusdk.sdk.tree import join
from xpusdk.text import from_raw


class Wiring(NamedTuple):
    """What a binary must find in the finished wheel. Values are install paths."""

    # By NEEDED entry: what its own search path must lead to.
    targets: Mapping[str, str]
    added: Mapping[str, str] = {}
    # The targets that have nothing to do with the SDK. A RUNPATH that finds them may stay.
    unpinned: Collection[str] = ()
    # What it loads for a provider, whose own search path comes after LD_LIBRARY_PATH.
    preloaded: Mapping[str, str] = {}
    # What each name for dlopen among its constants must be.
    texts: Mapping[TextPlace, str] = {}
    # Where it may dlopen by a bare name.
    folders: Sequence[str] = ()
    soname: str | None = None
    # Whether a stub may serve it, which spares patching a vendor's large file.
    accepts_stubs: bool = False
    # The tag of each symbol that has a private name.
    tags: Mapping[bytes, bytes] = {}
    is_symbolic: bool = False
    is_stripped: bool = False
    keeps_executable_stack: bool = False


def plan_patch(
    path: str,
    wiring: Wiring,
    loader: Loader,
    *,
    privacy: Mapping[str, bool],
    needs_the_host: Callable[[str], bool],
    suits_old_glibc: bool,
) -> Patch | None:
    """Return None if the file is right.

    `privacy` says of each vendored library whether it is private. A file that `needs_the_host`
    keeps its absolute entries, after all others. `suits_old_glibc` asks for a file that
    glibc before 2.23 can load.
    """
    binary = loader.binaries[path]
    wiring, hosts = _with_the_hosts_unwinder(binary, wiring)
    patch = Patch(
        search_path=(),
        path_kind=None,
        added=(*wiring.added, *hosts),
        appended=tuple(wiring.preloaded),
        texts=_texts(binary, wiring.texts),
        soname=wiring.soname if wiring.soname != binary.soname else None,
        symbols=_symbols(binary, wiring.tags),
        is_symbolic=wiring.is_symbolic and not _is_symbolic(binary),
        versions=_changed(sorted(set(_versions(path, wiring, loader, privacy)))),
        drops_debug_data=wiring.is_stripped and has_debug_data(binary),
        clears_executable_stack=not wiring.keeps_executable_stack
        and _has_needless_executable_stack(binary),
    )
    if not _finds_all(path, wiring, loader) or any(patch._replace(clears_executable_stack=False)):
        return _rewired(patch, path, wiring, loader, keeps_absolute=needs_the_host)
    if patch.clears_executable_stack or (suits_old_glibc and _is_parted(binary)):
        return patch._replace(search_path=binary.search_path, path_kind=binary.path_kind)
    return None


def _rewired(
    patch: Patch, path: str, wiring: Wiring, loader: Loader, keeps_absolute: Callable[[str], bool]
) -> Patch:
    if installs_outside_site(path):
        raise XpusdkError(
            f"{path} needs the SDK, but installs outside site-packages",
            hint="$ORIGIN cannot lead from there to the libraries: move it into the package",
        )
    binary, targets = (
        loader.binaries[path],
        [*{**wiring.targets, **wiring.added, **wiring.preloaded}.values()],
    )
    entries = search_path(path, targets, wiring.folders, loader)
    absolute = [entry for entry in binary.search_path if entry.startswith("/")]
    if absolute and keeps_absolute(path):
        entries += tuple(absolute)
    return patch._replace(
        search_path=entries,
        path_kind="RPATH" if entries or binary.path_kind else None,
        renamed=_changed((name, basename(target)) for name, target in wiring.targets.items()),
    )


def _with_the_hosts_unwinder(binary: Binary, wiring: Wiring) -> tuple[Wiring, tuple[str, ...]]:
    """glibc ends a thread with the host's libgcc_s, so that must come before a private one."""
    copies = [name for name, target in wiring.targets.items() if _is_private_unwinder(target)]
    if not copies:
        return wiring, ()
    if UNWINDER in binary.needed and copies != [UNWINDER]:
        targets = {name: target for name, target in wiring.targets.items() if name != UNWINDER}
        return wiring._replace(targets=targets), ()
    return wiring, (UNWINDER,)


def _is_private_unwinder(path: str) -> bool:
    return basename(path) != UNWINDER and without_hash(basename(path)) == UNWINDER


def _has_needless_executable_stack(binary: Binary) -> bool:
    """One assembly file with no note makes a library ask for it, and glibc 2.41 then refuses."""
    is_asking = binary.wants_executable_stack and not binary.is_program
    return is_asking and binary.target.arch != "sw_64" and not makes_trampolines(binary)


def _is_parted(binary: Binary) -> bool:
    """Any patch joins the relocation tables."""
    return binary.has_parted_relocations and not binary.is_program


def _is_symbolic(binary: Binary) -> bool:
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        return elf.DT_SYMBOLIC in dict(image.dynamic())


def _texts(binary: Binary, wanted: Mapping[TextPlace, str]) -> tuple[tuple[TextPlace, str], ...]:
    found = texts_at(binary, wanted) if wanted else {}
    return tuple((place, wanted[place]) for place in sorted(found) if found[place] != wanted[place])


def _symbols(binary: Binary, tags: Mapping[bytes, bytes]) -> tuple[tuple[str, str], ...]:
    changed = (name for name, tag in tags.items() if binary.symbols.tags.get(name, b"") != tag)
    return tuple((from_raw(name), from_raw(tags[name])) for name in sorted(changed))


def _changed(pairs: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    return tuple((old, new) for old, new in pairs if old != new)


def _versions(
    path: str, wiring: Wiring, loader: Loader, privacy: Mapping[str, bool]
) -> Iterator[tuple[str, str]]:
    """Each symbol version of the file, and how the library that defines it will spell it."""
    binary, targets = loader.binaries[path], wiring.targets
    if path in privacy:
        for version in binary.defined_versions:
            yield version, spelled_version(version, is_private=privacy[path])
    for need in binary.needed_versions:
        if (target := targets.get(need.library, "")) in privacy:
            yield need.version, spelled_version(need.version, is_private=privacy[target])
        elif target in loader.binaries:
            for version in loader.binaries[target].defined_versions:
                if public_version(version) == public_version(need.version):
                    yield need.version, version


def _finds_all(path: str, wiring: Wiring, loader: Loader) -> bool:
    binary, folders = loader.binaries[path], safe_folders(path, loader)
    # glibc before 2.30 looks for a versioned symbol only in the file that is named. A filter is
    # searched before anything that a stub would lead to.
    direct = {*(need.library for need in binary.needed_versions), *binary.filters}

    def is_right(name: str, target: str) -> bool:
        if target in wiring.unpinned:
            return loader.find(path, name, relative_folders(path, loader)) == target
        hit, may_be_stub = (
            loader.find(path, name, folders),
            wiring.accepts_stubs and name not in direct,
        )
        return hit == target or (may_be_stub and hit == join(dirname(target), name))

    if any(folder not in folders for folder in wiring.folders):
        return False
    return all(is_right(name, target) for name, target in wiring.targets.items())
