"""The wheels that would load and then do wrong, and that no patch can mend. Pure."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from posixpath import basename, dirname

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.plan.blueprint import Blueprint
from xpusdk.elf.format import STT_FUNC
from xpusdk.elf.image import open_image
from xpusdk.elf.symbols import Import, definitions
from xpusdk.elf.trampolines import makes_trampolines
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import Usage
from xpusdk.sdk.libraries import Libraries, Library, is_library_name, library_stem, without_hash
from xpusdk.sdk.python_api import is_extension
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.runtimes import embeds_cxx
from xpusdk.sdk.steps import root_of
from xpusdk.sdk.tree import matches
from xpusdk.text import abridged

_STUB_FOLDERS = {"stub", "stubs", "devlib"}
# A function of this many bytes can do little but return a constant.
_EMPTY_FUNCTION = 32
_NAMED = 3


def unmendable(blueprint: Blueprint, sdk: ResolvedSdk) -> list[XpusdkError]:
    """Return each reason not to write the wheel, beside those that the proof finds."""
    libraries = {key: each.library for key, each in blueprint.vendored.items()}
    return [
        *_linker_stubs(libraries.values(), sdk),
        *_displaced_bundles(libraries.values(), sdk),
        *_unloadable_plugins(blueprint, sdk),
        *_code_on_the_stack(blueprint.files, sdk),
        *_second_cxx_runtimes(blueprint.files, sdk),
        *_second_interpreters(blueprint.files),
    ]


def _second_interpreters(files: Inventory) -> Iterator[XpusdkError]:
    """Nothing starts the copy, so a call that stays inside the module finds no interpreter."""
    for path, file in files.items():
        binary = file.binary if file.role == "own" else None
        if binary and binary.symbols.offer(Import(b"Py_Initialize")) and is_extension(binary, path):
            yield XpusdkError(
                f"{path} has a whole Python compiled in",
                hint="link it without libpython, because the interpreter has those symbols",
            )


def _linker_stubs(libraries: Collection[Library], sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    """A toolkit has empty copies of the driver's libraries, so that programs link without it."""
    for component in sorted({each.entry.component for each in libraries}):
        if sdk.plan.archives[component].source.is_prefix:
            continue
        archive = _libraries_in(sdk, component)
        for library in (each for each in libraries if each.entry.component == component):
            places = [p for p, each in archive.items() if each.fingerprint == library.fingerprint]
            if places and all(_is_stub(place, archive) for place in places):
                line = f"host-libraries = [{json.dumps(library.name)}]"
                yield XpusdkError(
                    f"{library.name} is only a stub for the linker, and would hide the real one",
                    found=f"{places[0]} in {sdk.archive_of(library).label}",
                    hint=f"if the host has the real one, add to [[uses]]: {line}. If the archive "
                    "has it, copy that one in a step",
                )


def _libraries_in(sdk: ResolvedSdk, component: str) -> dict[str, Library]:
    """An archive's libraries, by their paths in it."""
    contents = sdk.contents[component]
    reader = Libraries(contents, (), Usage())
    paths = (path for path, entry in contents.entries.items() if entry.is_file)
    return {p: each for p in filter(is_library_name, paths) if (each := reader.at(p))}


def _is_stub(path: str, archive: Mapping[str, Library]) -> bool:
    """By its folder's name; or it is empty, and so is a neighbour that has a real namesake."""
    folder = dirname(path)
    if _STUB_FOLDERS.intersection(folder.split("/")[-3:]):
        return True
    beside = [each for other, each in archive.items() if dirname(other) == folder]
    # A build for another machine is no namesake.
    names = {(each.name, each.binary.target) for each in beside}
    others = (each for other, each in archive.items() if dirname(other) != folder)
    twins = [each for each in others if (each.name, each.binary.target) in names]
    return bool(twins) and all(map(_is_empty, beside)) and not all(map(_is_empty, twins))


def _is_empty(library: Library) -> bool:
    """Whether it needs nothing but libc, and none of its functions does any work."""
    symbols = library.binary.symbols
    if library.binary.target.bits != 64 or any(not each.weak for each in symbols.imports):
        return False
    with open_image(symbols.path, symbols.label) as image:
        sizes = [each.size for each in definitions(image) if each.info & 0xF == STT_FUNC]
    return 0 < max(sizes, default=0) <= _EMPTY_FUNCTION


def _displaced_bundles(libraries: Collection[Library], sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    """Two archives may each bundle a library of one name, and the tree has only the later one."""
    chosen = {sdk.libraries[name].name for name in sdk.declared}
    for user in libraries:
        for name, served in sdk.resolver.needs_of(user).items():
            if served.name in chosen or sdk.resolver.is_system(served.name):
                continue
            ours, theirs = sdk.archive_of(user), sdk.archive_of(served)
            if ours.owner == theirs.owner or (ours.source.is_prefix and theirs.source.is_prefix):
                continue
            if _is_bundled(served, libraries, sdk) and _had_another(user, name, served, sdk):
                yield XpusdkError(
                    f"{ours.label} and {theirs.label} each bring their own {name}",
                    found=f"{user.name} would run with the one of {theirs.label}",
                    hint="pin versions that have the same one; or if that one suits both, add to "
                    f"[[uses]]: vendor = [{json.dumps(name)}]",
                )


def _is_bundled(library: Library, shipped: Collection[Library], sdk: ResolvedSdk) -> bool:
    """Whether its own component uses it. If not, the component was added to supply it."""
    owner = sdk.archive_of(library).owner
    siblings = (each for each in shipped if sdk.archive_of(each).owner == owner)
    return any(library in sdk.resolver.needs_of(each).values() for each in siblings)


def _had_another(user: Library, name: str, served: Library, sdk: ResolvedSdk) -> bool:
    """Whether steps copied another build of it with the user, and none removed that on purpose."""
    component, steps = user.entry.component, sdk.plan.steps
    contents = sdk.contents[component]
    if any(matches(served.path, step.remove) for step in steps):
        return False
    root, reader = root_of(sdk.archive_of(user), contents), Libraries(contents, (), Usage())
    globs = (glob for step in steps if step.component == component for glob, _ in step.copy)
    found = (match for glob in globs for _, match in contents.glob(glob, root))
    paths = (p for match in found for p in contents.walk(match) if basename(p) == basename(name))
    return any(
        not sdk.libraries.is_build_of(served, other.binary, other.fingerprint)
        for other in filter(None, map(reader.at, paths))
    )


def _unloadable_plugins(blueprint: Blueprint, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    """Any other library that is opened by name is in the wheel."""
    for user, name, library in _opened_by_name(blueprint, sdk):
        is_shipped = library.fingerprint in blueprint.vendored
        if not is_shipped and (unmet := sdk.resolver.unmet_needs(library)):
            pattern = json.dumps(f"{dirname(library.path)}/{library_stem(name)}*")
            yield XpusdkError(
                f"{user} opens {name} by name, which needs {abridged(unmet, _NAMED)}",
                hint="`xpusdk add` the package that has that; or if the host has it, add to "
                f"[[uses]]: host-libraries = {json.dumps(unmet)}; or to do without {name}, add a "
                f"step with remove = [{pattern}]",
            )


def _opened_by_name(blueprint: Blueprint, sdk: ResolvedSdk) -> Iterator[tuple[str, str, Library]]:
    """Yield who opens each library, and under which name."""
    for user in (each.library for each in blueprint.vendored.values()):
        yield from ((user.name, *each) for each in sdk.resolver.opened_by(user.binary).items())
    own = {
        p: file.binary for p, file in blueprint.files.items() if file.role == "own" and file.binary
    }
    opened = {path: sdk.resolver.opened_by(binary) for path, binary in own.items()}
    opened["Python code"] = sdk.resolver.only_ours({each.name: each for each in blueprint.asked})
    own_names = set(map(basename, own))
    for path, libraries in opened.items():
        yield from ((path, name, each) for name, each in libraries.items() if name not in own_names)


def _code_on_the_stack(files: Inventory, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    for path, file in files.items():
        binary = file.result
        if not binary or binary.is_program or not binary.wants_executable_stack:
            continue
        if makes_trampolines(binary) and not sdk.keeps_executable_stack(path):
            line = f"executable-stack = [{json.dumps(without_hash(basename(path)))}]"
            yield XpusdkError(
                f"{path} runs code on its stack, so glibc 2.41 and later will not dlopen it",
                found="GCC's code for the address of a nested function",
                hint="build it with -ftrampoline-impl=heap, or without nested functions; or if "
                f"your users have an older glibc, add to [[uses]]: {line}",
            )


def _second_cxx_runtimes(files: Inventory, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    for path, file in files.items():
        if file.role != "own" or not file.binary or not embeds_cxx(file.binary):
            continue
        if name := sdk.resolver.cxx_from_outside(path, file.binary):
            yield XpusdkError(
                f"{path} has a static libstdc++, and calls C++ code of {name}, which has another",
                hint="link it without -static-libstdc++",
            )
