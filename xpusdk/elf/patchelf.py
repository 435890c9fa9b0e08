"""Change a binary's names and search path with patchelf, and read the result to see that it did."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from xpusdk.elf import edits, skeleton
from xpusdk.elf.binary import Binary, has_parted_relocations, read_binary
from xpusdk.elf.debug_data import write_without_debug_data
from xpusdk.elf.image import open_image
from xpusdk.elf.opened_names import TextPlace, write_texts
from xpusdk.elf.private_symbols import private_symbol
from xpusdk.elf.versions import rename_versions
from xpusdk.errors import XpusdkError
from xpusdk.files import clone
from xpusdk.text import raw

_LARGEST_PAGE = {"x86_64": 0x1000, "s390x": 0x1000, "riscv64": 0x1000}


class Patch(NamedTuple):
    """A change to a binary's dynamic table."""

    search_path: tuple[str, ...]
    path_kind: Literal["RPATH", "RUNPATH"] | None
    added: tuple[str, ...] = ()
    # NEEDED entries, and the names that replace them.
    renamed: tuple[tuple[str, str], ...] = ()
    # NEEDED entries that come last, and so change no symbol's definer.
    appended: tuple[str, ...] = ()
    # Names for dlopen among its constants.
    texts: tuple[tuple[TextPlace, str], ...] = ()
    soname: str | None = None
    # Symbols that it defines or uses, and the tags of their private names. An empty tag is none.
    symbols: tuple[tuple[str, str], ...] = ()
    # Whether it looks for a symbol in itself first, as after `-Bsymbolic`.
    is_symbolic: bool = False
    clears_executable_stack: bool = False
    drops_debug_data: bool = False
    # Symbol versions that it defines or needs, and their new names.
    versions: tuple[tuple[str, str], ...] = ()

    def applied_to(self, binary: Binary) -> Binary:
        """Return the binary as it will read after this patch."""
        renamed, versions = dict(self.renamed), dict(self.versions)
        needed = [renamed.get(name, name) for name in binary.needed]
        end = len(needed) - len(binary.filters)
        return binary._replace(
            search_path=self.search_path,
            path_kind=self.path_kind,
            soname=self.soname or binary.soname,
            wants_executable_stack=binary.wants_executable_stack
            and not self.clears_executable_stack,
            has_parted_relocations=False,
            # patchelf sorts the new names, and puts them first.
            needed=(*sorted(self.added), *needed[:end], *sorted(self.appended), *needed[end:]),
            filters=tuple(renamed.get(name, name) for name in binary.filters),
            optional=tuple(renamed.get(name, name) for name in binary.optional),
            defined_versions=tuple(versions.get(each, each) for each in binary.defined_versions),
            needed_versions=tuple(
                need._replace(
                    library=renamed.get(need.library, need.library),
                    version=versions.get(need.version, need.version),
                )
                for need in binary.needed_versions
            ),
            symbols=binary.symbols.renaming(renamed, versions),
        )


def patch_file(source: str, target: Path, binary: Binary, patch: Patch, label: str) -> None:
    """Write the patched file to `target`, and fail unless it reads back as intended."""
    expected = _facts(patch.applied_to(binary))
    if _only_shortens_the_path(patch, binary):
        clone(source, target)
        target.chmod(0o644)
        with open_image(str(target), label, writable=True) as image:
            edits.shorten_to_rpath(image, ":".join(patch.search_path))
    elif binary.target.arch == "sw_64":
        raise XpusdkError(
            f"{label} needs a patch, and patchelf does not work on sw_64",
            expected=expected,
            found=_facts(binary),
            hint="link it with that -rpath, and against those names",
        )
    else:
        with TemporaryDirectory(dir=target.parent) as scratch:
            _rewrite(source, target, binary, patch, label, Path(scratch))
    result = read_binary(str(target), f"the patched {label}")
    if (found := result and _facts(result)) != expected:
        raise XpusdkError(
            f"patchelf gave a wrong result for {label}", expected=expected, found=found
        )


def _only_shortens_the_path(patch: Patch, binary: Binary) -> bool:
    """That takes one entry of the dynamic table, and works on every architecture."""
    count = len(patch.search_path)
    is_tail = count > 0 and binary.search_path[-count:] == patch.search_path
    is_all = patch == Patch(patch.search_path, "RPATH") and not binary.has_parted_relocations
    return is_tail and is_all


def _rewrite(
    source: str, target: Path, binary: Binary, patch: Patch, label: str, scratch: Path
) -> None:
    filters = {old: new for old, new in patch.renamed if old in binary.filters}
    arguments = _arguments(patch, filters)
    if any(argument.startswith("@") for argument in arguments):
        raise XpusdkError(f"{label} cannot be patched: patchelf takes a leading @ for a file")
    symbols = {raw(name): private_symbol(raw(name), raw(tag)) for name, tag in patch.symbols}
    if symbols or patch.is_symbolic:
        # It may be too long for a command line.
        (scratch / "room").write_text(edits.room_for(symbols))
        arguments += ["--add-needed", f"@{scratch}/room"]
    if patch.drops_debug_data:
        write_without_debug_data(source, scratch / "stripped", label)
        source = str(scratch / "stripped")
    _run_on_skeleton(arguments, source, target, label)
    _keep_relocations_together(arguments, source, target, label, scratch)
    with open_image(str(target), f"the patched {label}", writable=True) as image:
        if filters:
            edits.rename_filters(image, filters)
        if patch.appended:
            edits.move_needs_last(image, patch.appended)
        if patch.texts:
            write_texts(image, dict(patch.texts))
        if patch.versions:
            rename_versions(image, dict(patch.versions))
    if symbols or patch.is_symbolic:
        with open_image(str(target), f"the patched {label}", writable=True) as image:
            edits.rename_symbols(image, symbols, is_symbolic=patch.is_symbolic)


def _keep_relocations_together(
    arguments: list[str], source: str, target: Path, label: str, scratch: Path
) -> None:
    """patchelf may move one table away from the other. It then runs again, with room for both."""
    with open_image(str(target), f"the patched {label}") as image:
        if not has_parted_relocations(image):
            return
        (scratch / "tables").write_text(edits.room_for_relocations(image))
    target.unlink()
    _run_on_skeleton([*arguments, "--add-needed", f"@{scratch}/tables"], source, target, label)
    with open_image(str(target), f"the patched {label}", writable=True) as image:
        edits.join_relocations(image)


def _arguments(patch: Patch, filters: Mapping[str, str]) -> list[str]:
    arguments = ["--force-rpath"] if patch.path_kind == "RPATH" else []
    if patch.path_kind:
        arguments += ["--set-rpath", ":".join(patch.search_path)]
    if patch.clears_executable_stack:
        arguments.append("--clear-execstack")
    if patch.soname:
        arguments += ["--set-soname", patch.soname]
    for name in (*patch.added, *patch.appended, *filters.values()):
        arguments += ["--add-needed", name]
    for old, new in patch.renamed:
        arguments += ["--replace-needed", old, new]
    return arguments


def _run_on_skeleton(arguments: list[str], source: str, target: Path, label: str) -> None:
    if not arguments:
        clone(source, target)
    elif not (cuts := skeleton.cuts_of(source, label)):
        run_patchelf(arguments, Path(source), target, label)
    else:
        thin = target.with_name(f"{target.name}.skeleton")
        try:
            skeleton.write_skeleton(source, cuts, thin)
            run_patchelf(arguments, thin, thin, label)
            skeleton.write_whole(thin, source, cuts, target)
        finally:
            thin.unlink(missing_ok=True)


def run_patchelf(arguments: list[str], source: Path, target: Path, label: str) -> None:
    """Write `source` to `target`, as patchelf changes it with these arguments."""
    # As bytes, so that the locale has no say.
    command: list[str | bytes | Path] = [
        _program(),
        *map(raw, arguments),
        "--output",
        target,
        source,
    ]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        reason = done.stderr.strip() or f"exit code {done.returncode}"
        raise XpusdkError(f"patchelf cannot patch {label}", where=target.parent, found=reason)
    target.chmod(0o644)


@cache
def patchelf_version() -> str:
    """Return the version of the installed patchelf."""
    return metadata.version("patchelf")


@cache
def _program() -> Path:
    """The pinned one that was installed with us; never another from PATH."""
    distribution = metadata.distribution("patchelf")
    # `pip install --target` moves it to bin/, and leaves the old place in RECORD.
    listed = [str(file) for file in distribution.files or () if file.name == "patchelf"]
    for place in ("bin/patchelf", *listed):
        if (program := Path(str(distribution.locate_file(place)))).is_file():
            return program
    raise XpusdkError(
        "the Python package patchelf is installed without its program", hint="install xpusdk again"
    )


def _facts(binary: Binary) -> str:
    page = min(binary.page_size, _LARGEST_PAGE.get(binary.target.arch, 0x10000))
    versioned = sorted({f"{need.library}:{need.version}" for need in binary.needed_versions})
    versioned += sorted(binary.defined_versions)
    return (
        f"SONAME {binary.soname}, NEEDED {' '.join(binary.needed)}, "
        f"versions {' '.join(versioned) or 'none'}, "
        f"{binary.path_kind or 'no search path'} {':'.join(binary.search_path)}, "
        f"pages of {page} bytes, "
        f"{'an' if binary.wants_executable_stack else 'no'} executable stack, "
        f"{'parted' if binary.has_parted_relocations else 'joined'} relocation tables"
    )
