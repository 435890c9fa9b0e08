"""The part of the proof about libraries that Python code asks for, and that no wrapper can give."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from posixpath import basename, dirname

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.plan.python_code import (
    links_public_names,
    opens_libraries,
    python_sources,
    sqlite_extensions_in,
    texts_in,
)
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.lockfile import write
from xpusdk.sdk.libraries import is_library_name, library_stem
from xpusdk.sdk.prefix import is_covered
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

_NAMED = 3


def unanswered(wheel: Wheel, sdk: ResolvedSdk, files: Inventory) -> Iterator[XpusdkError]:
    """Yield each request that would get the host's library, or none."""
    own = [file.result for file in files.values() if file.role == "own" and file.result]
    if links_public_names(own, sdk):
        return
    sources = dict(python_sources(wheel))
    yield from _of_sqlite(sources, sdk)
    if any(map(opens_libraries, sources.values())):
        yield from _components_out_of_reach(sources, sdk, files)


def _of_sqlite(sources: Mapping[str, bytes], sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    """Unlike ctypes, sqlite3 cannot be wrapped, and it searches only the host."""
    for module, source in sources.items():
        for library in dict.fromkeys(sqlite_extensions_in(source, sdk).values()):
            if sdk.resolver.serving(library).server == "vendored":
                name = library_stem(library.name)
                pattern = write.value([f"{dirname(library.path)}/{name}*"])
                yield XpusdkError(
                    f"{module} asks SQLite for {name}, and SQLite searches only the host",
                    hint="list it under `dlopen`, and give `load_extension` the whole path of "
                    f"{sdk.plan.layout.library_dir}/{name}. To do without it, take it out of "
                    f"[[uses]], and add a step with `remove = {pattern}`",
                )


def _components_out_of_reach(
    sources: Mapping[str, bytes], sdk: ResolvedSdk, files: Inventory
) -> Iterator[XpusdkError]:
    """A package may keep all its libraries in a folder that no step makes a library folder."""
    texts = {text for source in sources.values() for text in texts_in(source)}
    stems = {library_stem(text) for text in texts} | {f"lib{text}.so" for text in texts}
    reached = {each.entry.component for each in sdk.libraries.values()}
    reached |= {file.origin.component for file in files.values() if file.origin and file.binary}
    for component, archive in sdk.plan.copied.items():
        if component in reached or component != archive.owner or not archive.role.is_shipped:
            continue
        paths = [
            path
            for path in filter(is_library_name, sdk.contents[component].entries)
            if library_stem(basename(path)) in stems and not sdk.is_host_library(basename(path))
            if not is_covered(path, sdk.plan.usage.unused_paths)
        ]
        if paths:
            names = sorted({library_stem(basename(path)) for path in paths})
            copy = write.value({f"{dirname(paths[0])}/*.so*": sdk.plan.library_dirs[0]})
            yield XpusdkError(
                f"Python code names {abridged(names, _NAMED)}, and no library of {component} is "
                "in a library folder",
                hint=f"add a step for that component with `copy = {copy}`",
            )
