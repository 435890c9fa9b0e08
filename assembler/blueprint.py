"""Decide what becomes of each binary of a wheel, before anything is patched or compressed."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.copies import Copy
from xpusdk.assembler.linking import Patch, plan_patch
from xpusdk.assembler.provenance import unselected_stems
from xpusdk.assembler.vendoring import Vendored, vendored_libraries
from xpusdk.assembler.wheel import Wheel, install_path
from xpusdk.elf.binary import Binary, library_stem, read_binary
from xpusdk.elf.forwarder import forwarder
from xpusdk.errors import XpusdkError
from xpusdk.sdk.resolved import Library, ResolvedSdk


class Placed(NamedTuple):
    """A binary of the output."""

    # As it is before the patch.
    binary: Binary
    # The install path of a file of the input, a forwarder's bytes, or None for the SDK's file.
    source: str | bytes | None
    # None for the wheel's own binaries.
    library: Library | None
    patch: Patch | None = None

    @property
    def result(self) -> Binary:
        return self.patch.applied_to(self.binary) if self.patch else self.binary


class Blueprint(NamedTuple):
    # By install path.
    binaries: Mapping[str, Placed]
    removed: frozenset[str]


def make_blueprint(
    wheel: Wheel,
    copies: Mapping[str, Copy],
    sdk: ResolvedSdk,
    library_dir: str,
    link: Sequence[str],
    added_before: Collection[str],
    scratch: Path,
) -> Blueprint:
    unselected = unselected_stems(sdk)
    strays = {path for path in wheel.binaries if library_stem(basename(path)) in unselected}
    removed = frozenset([*copies, *strays, *added_before])
    own = {path: each.binary for path, each in wheel.binaries.items() if path not in removed}
    own_names = set(map(basename, own))
    libraries = vendored_libraries(
        sdk,
        needed=[name for each in own.values() for name in each.needed if name not in own_names],
        present=[
            copy.library
            for path, copy in copies.items()
            if copy.code == "same" and path not in strays
        ],
    )
    shipped = {name for vendored in libraries for name in vendored.names}
    beside = {name for name in own_names if f"{library_dir}/{name}" in own}
    if clashes := sorted(shipped & beside):
        raise XpusdkError(
            f"the wheel has a {library_dir}/{clashes[0]} of its own, and needs the SDK's too",
            hint="leave its own out of the build, or choose another `library-dir`",
        )
    to_link = [install_path(member) for member in link]
    for path in to_link:
        if path not in own:
            raise XpusdkError(
                f"--link {path} names none of the wheel's own binaries",
                found=", ".join(own) or "none",
            )
    binaries = {}
    for path, binary in own.items():
        add = _missing_links(binary, sdk, libraries) if path in to_link else []
        patch = plan_patch(path, binary, library_dir, shipped, add=add)
        binaries[path] = Placed(binary, path, None, patch)
    only_dlopened = set(dict(sdk.plan.usage.dlopen)) - set(sdk.plan.usage.link)
    for name, library, forwarders in libraries:
        path = f"{library_dir}/{name}"
        kept = _copy_to_keep(path, library, copies)
        binary = wheel.binaries[kept].binary if kept else library.binary
        dlopens = bool(only_dlopened - {name}) and any(
            symbol.name == b"dlopen" for symbol in binary.symbols.imports
        )
        patch = plan_patch(path, binary, library_dir, shipped | beside, dlopens_there=dlopens)
        binaries[path] = Placed(binary, kept, library, patch)
        for alias in forwarders:
            data = forwarder(alias, name, binary.target, binary.defined_versions)
            binaries[f"{library_dir}/{alias}"] = Placed(_read(data, scratch / alias), data, library)
    return Blueprint(dict(sorted(binaries.items())), removed)


def _missing_links(binary: Binary, sdk: ResolvedSdk, libraries: Sequence[Vendored]) -> list[str]:
    needed = set(map(basename, binary.needed))
    linked = {name for each in libraries if needed & set(each.names) for name in each.names}
    return [name for name in sdk.plan.usage.link if name not in linked]


def _copy_to_keep(path: str, library: Library, copies: Mapping[str, Copy]) -> str | None:
    """The builder may have stripped it on purpose, and it is compressed already."""
    alike = [
        other
        for other, copy in copies.items()
        if copy.code == "same" and copy.library.entry.value == library.entry.value
    ]
    return path if path in alike else min(alike, default=None)


def _read(data: bytes, file: Path) -> Binary:
    file.write_bytes(data)
    binary = read_binary(str(file), file.name)
    assert binary is not None
    return binary
