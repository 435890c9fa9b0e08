"""The part of the proof that finds the programs which shipped code runs by name.

Such a program is on PATH in a conda environment, and not on a user's machine.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from posixpath import basename

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.plan.python_code import (
    assigned_words_in,
    commands_in,
    opens_libraries,
    python_sources,
    starts_processes,
)
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.elf.binary import Binary
from xpusdk.elf.opened_names import places_of
from xpusdk.errors import XpusdkError
from xpusdk.sdk.conda import index_of
from xpusdk.sdk.prefix import package_in
from xpusdk.sdk.python_syntax import for_linux
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import matches

_WAYS_TO_SEARCH_PATH = (b"system", b"popen", b"execlp", b"execvp", b"execvpe", b"posix_spawnp")


def absent_programs(wheel: Wheel, sdk: ResolvedSdk, files: Inventory) -> Iterator[XpusdkError]:
    """Yield each program of a conda package that the wheel runs, and does not hold."""
    packages, shipped = sdk.prefix.packages, set(map(basename, files))
    # The folder `bin` among the unused paths is a draft's guess, and says nothing of one program.
    owners = {
        name: packages.entries[f"bin/{name}"].component
        for name in packages.names_in("bin")
        if name not in shipped and not matches(f"bin/{name}", sdk.plan.usage.unused_paths)
    }
    if not owners:
        return
    for user, name in (*_of_modules(wheel, sdk, files, owners), *_of_libraries(sdk, files, owners)):
        yield XpusdkError(
            f"{user} runs {name}, which is in a pinned package and not on a user's machine",
            subject=(f"bin/{name}",),
            hint="ship it with `wheel-files`, and run it from there or put it on PATH",
        )


def _of_modules(
    wheel: Wheel, sdk: ResolvedSdk, files: Inventory, owners: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """A project with no binary of its own may reach its library only through such a program."""
    programs = {name for name, owner in owners.items() if owner in sdk.plan.components}
    if not programs or any(file.role == "own" and file.binary for file in files.values()):
        return
    sources = dict(python_sources(wheel))
    # With no other way to the SDK, a name counts wherever the project keeps it.
    has_no_other_way = not (
        sdk.plan.layout.library_module or any(map(opens_libraries, sources.values()))
    )
    counts_variables = has_no_other_way and any(map(starts_processes, sources.values()))

    def run_by(source: bytes) -> set[str]:
        assigned = assigned_words_in(source) if counts_variables else set()
        return programs & (commands_in(source) | assigned)

    for module, source in sources.items():
        # Parsing is slow, so it is only for the modules that name a program.
        if run_by(source):
            yield from ((module, name) for name in sorted(run_by(for_linux(source))))


def _of_libraries(
    sdk: ResolvedSdk, files: Inventory, owners: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """A dependency from which the wheel takes no library is probably there for its programs."""
    binaries = {
        place: (file.binary, file.origin.component)
        for place, file in files.items()
        if file.binary and file.origin and file.role != "stub"
    }
    linked = {package_in(component) for _, component in binaries.values()}
    # A package such as curl is the usual way to depend on libcurl.
    linked |= {name.removeprefix("lib") for name in linked}
    for place, (binary, component) in binaries.items():
        if component in sdk.contents and _starts_programs(binary):
            unlinked = _dependencies(sdk, component) - linked
            programs = [name for name, owner in owners.items() if package_in(owner) in unlinked]
            # A constant is the name, or a command line that starts with it.
            named = places_of(binary, programs, end=b"\0 ")
            yield from ((place, name) for name in sorted({*named.values()}))


def _starts_programs(binary: Binary) -> bool:
    return any(each.name in _WAYS_TO_SEARCH_PATH for each in binary.symbols.imports)


def _dependencies(sdk: ResolvedSdk, component: str) -> set[str]:
    specs = index_of(sdk.contents[component]).get("depends")
    if not isinstance(specs, list):
        return set()
    return {re.split(r"[^\w.-]", str(spec))[0] for spec in specs}
