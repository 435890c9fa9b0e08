"""The generated module that tells a wheel's libraries where their data and plugins are."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.generate import paths_text as text
from xpusdk.assembler.generate.import_hooks import (
    hooks_for,
    is_compiled_init,
    is_generated,
    package_of,
)
from xpusdk.assembler.inventory import File, Inventory, loader_of
from xpusdk.assembler.plan.python_code import (
    PATHS_MODULE,
    asked_for_across,
    asked_for_in,
    links_public_names,
    opens_libraries,
    python_sources,
)
from xpusdk.assembler.proof.paths import can_be_rewritten
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.elf import format as elf
from xpusdk.elf.image import open_image
from xpusdk.elf.opened_names import is_plugin_loader
from xpusdk.errors import XpusdkError
from xpusdk.sdk.conda import Placeholder
from xpusdk.sdk.install_paths import installs_outside_site, layout_of
from xpusdk.sdk.libraries import Library, library_stem
from xpusdk.sdk.manylinux import is_tied_to_the_host
from xpusdk.sdk.prefix import is_covered, is_from_the_build, mentions
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.runtimes import LINKED_BY_PYTHON, kind_of
from xpusdk.sdk.tree import Entry
from xpusdk.text import raw


class Lookups(NamedTuple):
    """The libraries that Python code asks the system for."""

    # The install paths of the modules that ask.
    modules: Sequence[str] = ()
    # The file for each name.
    files: Mapping[str, str] = {}
    uses_cffi: bool = False


def paths_modules(
    wheel: Wheel, sdk: ResolvedSdk, files: Inventory, generated: Mapping[str, bytes]
) -> dict[str, bytes]:
    """Return the module, and what imports it, for each package. `generated` has other modules."""
    # A wheel of an earlier release is checked without its own files, and has no such module.
    if not any(file.role == "own" for file in files.values()):
        return {}
    libraries = {path: file for path, file in files.items() if _is_sdk_library(file)}
    prefix, lookups = sdk.plan.layout.prefix, lookups_of(wheel, sdk, files)
    common = library_parts(sdk, libraries, prefix)
    # One from an earlier assembly must not keep its old text.
    entries = [*lookups.modules, *hooked_before(wheel)]
    if common:
        entries += [*_ways_in(wheel, files), *generated]
    modules = {}
    for hook in hooks_for(wheel, PATHS_MODULE, entries, generated):
        # One module may have the name, and another one of the package make the call.
        asked = (
            lookups._replace(modules=[hook.start])
            if any(map(hook.serves, lookups.modules))
            else None
        )
        modules[hook.start] = hook.source
        modules[hook.module] = paths_source(common, asked, hook.up).encode()
    if common and not modules:
        raise XpusdkError(
            "the wheel has no package and no extension module, so nothing can tell its "
            "libraries where their data and plugins are",
            hint="make the module a package, with an __init__.py",
        )
    return modules


def _ways_in(wheel: Wheel, files: Inventory) -> list[str]:
    """The files through which Python code may reach the libraries."""
    own = [p for p, file in files.items() if file.role == "own" and not installs_outside_site(p)]
    binaries = [path for path in own if files[path].binary]
    loose = [path for path in binaries if not package_of(wheel, path)]
    if binaries and not loose:
        return binaries
    for path in filter(is_compiled_init, loose):
        if any(_is_sdk_library(files[each]) for each in loader_of(files).load(path).scope):
            raise XpusdkError(
                f"{path} is compiled, so nothing can run before it and tell its libraries where "
                "their data and plugins are",
                hint="leave __init__.py uncompiled, and import the extension module there",
            )
    # Any package may open a binary that is in none. A single module that does so names it.
    plain = (basename(path) for path in loose if not is_compiled_init(path))
    names = [raw(name.partition(".")[0].removeprefix("lib")) for name in plain]
    naming = {path for path, source in python_sources(wheel) if any(n in source for n in names)}
    return [path for path in own if path in naming or package_of(wheel, path)]


def hooked_before(wheel: Wheel) -> list[str]:
    """Return the files to which an earlier assembly has added the module's import."""
    found = map(re.compile(rf"(.*/)?(?:_(\w+))?{PATHS_MODULE}\.py").fullmatch, wheel.installed)
    ours = (each for each in found if each and is_generated(wheel, each[0]))
    return [f"{each[1] or ''}{each[2] or '__init__'}.py" for each in ours]


def lookups_of(wheel: Wheel, sdk: ResolvedSdk, files: Inventory) -> Lookups:
    """Return what the wheel's modules ask for. A public name that a binary has loaded is found."""
    own = [file.result for file in files.values() if file.role == "own" and file.binary]
    if links_public_names(filter(None, own), sdk):
        return Lookups()
    sources = (each for each in python_sources(wheel) if not installs_outside_site(each[0]))
    libraries = {path: each for path, each in files.items() if _is_sdk_library(each)}
    return lookups_in(sources, sdk, libraries, is_pure=not own)


def lookups_in(
    sources: Iterable[tuple[str, bytes]], sdk: ResolvedSdk, libraries: Inventory, *, is_pure: bool
) -> Lookups:
    """Return which of these libraries the modules ask for. A library module takes its place.

    A project that `is_pure` Python has no other way to them, so it may ask for any of a component.
    """
    if layout_of(sdk.plan).library_module:
        return Lookups()
    paths = {file.origin.value: path for path, file in libraries.items() if file.origin}
    texts = dict(sources)
    usual: dict[str, Library] = {}
    if is_pure:
        usual = _by_whole_name(sdk) | asked_for_across(texts.values(), sdk) | _of_components(sdk)
    modules, files, uses_cffi = [], dict[str, str](), False
    for module, source in texts.items():
        asked = usual | asked_for_in(source, sdk) if opens_libraries(source) else {}
        if found := {n: paths[e.fingerprint] for n, e in asked.items() if e.fingerprint in paths}:
            modules.append(module)
            uses_cffi |= b"cffi" in source
            files |= found | {asked[name].name: path for name, path in found.items()}
    return Lookups(modules, files, uses_cffi)


def _by_whole_name(sdk: ResolvedSdk) -> dict[str, Library]:
    """Code may get a whole name at run time, as from a typelib. Some lose their symbols' names."""
    libraries = sdk.libraries.distinct.items()
    named = {name: each for name, each in libraries if kind_of(name) not in LINKED_BY_PYTHON}
    return named | sdk.catalog.named_by(name for name, _ in sdk.usage.dlopen)


def _of_components(sdk: ResolvedSdk) -> dict[str, Library]:
    """By link name, the libraries that were asked for, without those of their dependencies."""
    libraries, components = sdk.libraries.distinct.items(), sdk.plan.components
    own = {library_stem(n): e for n, e in libraries if e.entry.component in components}
    # A package may have only the link name, and take the file from one of its dependencies.
    linked = (name for name in sdk.usage.link if name in sdk.libraries)
    return own | {library_stem(n): sdk.catalog.canonical(sdk.libraries[n]) for n in linked}


def library_parts(sdk: ResolvedSdk, libraries: Inventory, prefix: str | None) -> str:
    """Return the text that prepares the libraries. It is the same for each package of a wheel."""
    parts = []
    if prefix and (places := "".join(_places(sdk, libraries))):
        texts = dict(_texts(sdk, libraries, prefix))
        parts.append(text.PLACEHOLDERS.format(prefix=prefix, places=places, texts=ascii(texts)))
        if texts:
            parts.append(text.TEXTS)
        parts.append(text.REWRITE)
    for path, file in libraries.items():
        if file.binary and is_plugin_loader(file.binary):
            parts.append(text.PLUGIN_LOADER.format(file=path))
    return "".join(parts)


def paths_source(common: str, lookups: Lookups | None, up: str = "") -> str:
    """Return the module's text, or nothing. `common` is `library_parts`; `up` leads to the site."""
    parts = [common] if common else []
    if lookups and lookups.modules:
        names = {module_name(path) + "." for path in lookups.modules}
        rows = (f"    {name!a}: {path!a},\n" for name, path in sorted(lookups.files.items()))
        parts.append(text.LOOKUPS.format(askers=tuple(sorted(names)), libraries="".join(rows)))
        if lookups.uses_cffi:
            parts.append(text.CFFI_LOOKUPS)
    return "".join([text.START.format(up=up), *parts]) if parts else ""


def module_name(path: str) -> str:
    """Return the dotted name of the module with this install path."""
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _is_sdk_library(file: File) -> bool:
    return bool(file.origin) and file.role != "stub" and can_be_rewritten(file)


def _names_shipped_data(sdk: ResolvedSdk, library: Entry) -> bool:
    return any(map(sdk.ships_below_prefix, sdk.data_paths_of(library)))


def _places(sdk: ResolvedSdk, libraries: Inventory) -> Iterator[str]:
    """A library that names nothing but its folders for code is left alone."""
    for path, file in libraries.items():
        placeholder = file.origin and sdk.placeholders.get(file.origin.value)
        if not (file.origin and placeholder):
            continue
        # To load such a one now gives its public name to the whole process, so it needs a reason.
        if is_tied_to_the_host(basename(path)) and not _names_shipped_data(sdk, file.origin):
            continue
        if rows := list(_rows(file.origin, placeholder, sdk.prefix.spelled_in(file.origin))):
            yield f"    {path!a}: ({placeholder.prefix!a}, [\n"
            yield from (f"        {row!a},\n" for row in rows)
            yield "    ]),\n"


def _texts(sdk: ResolvedSdk, libraries: Inventory, prefix: str) -> Iterator[tuple[str, str]]:
    """Those that lead to shipped data, or to a cache. An SDK tree's are rewritten already."""
    wanted = ("var", *sdk.plan.usage.prefix_files)
    texts = sdk.texts_read_by(file.origin for file in libraries.values() if file.origin)
    for place, entry in sorted(texts.items()):
        named = (*sdk.prefix.spelled_in(entry), *sdk.prefix.paths_named_by(entry))
        if place.startswith(f"{prefix}/") and any(is_covered(path, wanted) for path in named):
            yield place.removeprefix(prefix), sdk.placeholders[entry.value].prefix


def _rows(
    library: Entry, placeholder: Placeholder, opened: Sequence[str]
) -> Iterator[tuple[int, int, str]]:
    """No patch moves data that code refers to, so the addresses of the SDK's file hold."""
    size = len(raw(placeholder.prefix))
    with open_image(library.source, library.source) as image:
        segments = image.segments_of(elf.PT_LOAD)
        for offset, rest in mentions(library.source, placeholder):
            if is_from_the_build(path := rest.strip("/")) and path not in opened:
                continue
            for each in segments:
                if each.offset <= offset <= each.offset + each.size - size:
                    yield each.address + offset - each.offset, _protection(each.flags), rest


def _protection(flags: int) -> int:
    """ELF counts execute, write and read, and mprotect the other way round."""
    return (flags & 1) << 2 | flags & 2 | (flags & 4) >> 2
