"""Compare a finished wheel with what `xpusdk wheel` would add from the pins.

The wheel's SBOM is a claim that is checked here too. It is never the reference.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname

from xpusdk.assembler.check.records import (
    has_todays_wiring,
    has_true_sbom,
    is_the_recipe,
    release_of,
)
from xpusdk.assembler.generate import dist_info, library_module, sbom
from xpusdk.assembler.inventory import LICENCES, File, Inventory, licence_files, own_files
from xpusdk.assembler.plan.blueprint import Blueprint, make_blueprint, shared_blueprint
from xpusdk.assembler.plan.identify import Copy
from xpusdk.assembler.plan.split import is_shared, shared_part
from xpusdk.assembler.read.member import Member
from xpusdk.assembler.read.metadata import requirements_in
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.elf.binary import Binary
from xpusdk.elf.image import open_image
from xpusdk.elf.loader import Loader, is_relative_to_origin
from xpusdk.elf.opened_names import texts_at
from xpusdk.elf.patchelf import patch_file
from xpusdk.elf.stub import has_code
from xpusdk.elf.symbols import definitions
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.files import fingerprint_of, sha256_of
from xpusdk.lockfile.model import RECIPE
from xpusdk.lockfile.read import decode
from xpusdk.sdk.libraries import Library, library_stem, without_hash
from xpusdk.sdk.manylinux import needs_its_name, other_users
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry, join
from xpusdk.text import abridged, raw

_HINT = "assemble the wheel again with `xpusdk wheel`"
_BEFORE_RECIPES = "0.1.0"


class Comparison:
    """One wheel, joined with its shared wheel after a split, beside its blueprint."""

    def __init__(
        self,
        wheel: Wheel,
        recorded: sbom.Recorded | None,
        copies: Mapping[str, Copy],
        sdk: ResolvedSdk,
        scratch: Path,
    ) -> None:
        self._wheel = wheel
        self._recorded = recorded
        self._copies = copies
        self._sdk = sdk
        self._scratch = scratch
        # With today's names, each file must be where and what the blueprint says, whichever tools
        # made it. Otherwise a library may lie under any of its names.
        self._has_todays_names = has_todays_wiring(recorded)
        self._loader = Loader(wheel.binaries, wheel.installed.keys() - wheel.binaries.keys())

    def differences(self) -> Iterator[XpusdkError]:
        """Yield each file that is absent, or is not what the pins give."""
        blueprint = self._blueprint
        generated = self._generated(blueprint)
        is_assembled = (
            self._recorded or f"{self._wheel.dist_info}/{RECIPE}" in self._wheel.installed
        )
        licences = licence_files(self._wheel, self._sdk) if is_assembled else {}
        added = {
            path: file
            for path, file in {**blueprint.files, **licences}.items()
            if file.role != "own" and path not in generated
        }
        if not self._has_todays_names:
            yield from self._absent_libraries(blueprint)
        if release_of(self._recorded) == "0.3.0":
            yield from self._misplaced_libraries(blueprint)
        for path, file in added.items():
            yield from self._compare(path, file)
        for path in sorted(self._copies.keys() - added.keys()):
            yield from self._compare_further_name(path, self._copies[path])
        for path, data in generated.items():
            yield from self._compare_generated(path, data, blueprint)
        if self._recorded:
            yield from self._compare_claims(self._recorded, added)
        if is_assembled:
            yield from self._compare_records()

    def unmended(self) -> Iterator[Note]:
        """Yield the package's own files that assembly would patch. The proof sees few of them."""
        own = {p: file.patch for p, file in self._blueprint.files.items() if file.role == "own"}
        if not self._recorded or not (patches := {p: each for p, each in own.items() if each}):
            return
        # An earlier release kept a RUNPATH, and had other hashes in private names.
        mends = (each.added or each.appended or each.symbols for each in patches.values())
        yield Note(
            f"{abridged(list(patches), 3)} may run with other libraries or runtimes than the "
            "pinned ones: `xpusdk wheel` mends that",
            "warning" if self._has_todays_names or any(mends) else "note",
        )

    @cached_property
    def _blueprint(self) -> Blueprint:
        is_split = self._recorded is not None and self._recorded.shared is not None
        shared = shared_blueprint(self._sdk, self._scratch) if is_split else None
        if shared and is_shared(self._wheel.name, self._recorded):
            if not self._has_todays_names:
                return shared
            return shared._replace(files=dict(shared_part(self._wheel.name.project, shared.files)))
        files = shared.files if shared else None
        return make_blueprint(
            self._wheel,
            self._sdk,
            self._scratch,
            copies=self._copies,
            shared=files,
            keeps_runtimes=True,
        )

    def _generated(self, blueprint: Blueprint) -> dict[str, bytes | None]:
        recorded = self._recorded or sbom.Recorded(self._sdk.plan.selection, {}, {})
        if not self._has_todays_names:
            # No earlier release added a module for the package's binaries.
            added = {path: file for path, file in blueprint.files.items() if file.role != "own"}
            blueprint = blueprint._replace(files=added)
        return dist_info.generated_files(self._wheel, self._sdk, blueprint, None, recorded)

    def _absent_libraries(self, blueprint: Blueprint) -> Iterator[XpusdkError]:
        """Every release gave the declared libraries these names."""
        sdk = self._sdk
        for name in sdk.declared:
            library = sdk.catalog.canonical(sdk.libraries[name])
            if each := blueprint.vendored.get(library.fingerprint):
                public = join(sdk.plan.layout.library_dir, name)
                path = each.path if each.is_private else public
                # Releases differ in the hash of a private name, and in which names have one.
                hashed = (without_hash(p) for p in self._copies if without_hash(p) != p)
                is_spared = needs_its_name(library.name, sdk.plan.arch, is_plugin=False)
                is_renamed = (each.is_private or is_spared) and without_hash(each.path) in hashed
                was_public = public in self._copies and other_users(library.name, sdk.plan.arch)
                if not (path in self._copies or is_renamed or was_public):
                    yield self._absent(path, library.entry)

    def _misplaced_libraries(self, blueprint: Blueprint) -> Iterator[XpusdkError]:
        """Release 0.3.0 had each library under its SONAME, and a stub for each promised name."""
        real = {c.library.fingerprint: p for p, c in self._copies.items() if c.code == "same"}
        opened = dict(self._sdk.usage.dlopen).keys()
        for key, each in blueprint.vendored.items():
            if (path := real.get(key)) is None:
                continue
            is_public = without_hash(basename(path)) == basename(path)
            if is_public and not each.is_private and path != each.path:
                yield self._wrong(path, None)
            promised = {*opened, *([library_stem(each.library.name)] if is_public else [])}
            for stub in each.stubs:
                if basename(stub) in promised and stub not in self._wheel.installed:
                    yield self._absent(stub, each.library.entry)

    def _compare(self, path: str, file: File) -> Iterator[XpusdkError]:
        if (member := self._wheel.installed.get(path)) is None:
            if self._has_todays_names or file.role == "extra":
                yield self._absent(path, file.origin)
        elif not self._is_right(path, file, member):
            yield self._wrong(path, None if file.role == "stub" else file.origin)

    def _compare_further_name(self, path: str, copy: Copy) -> Iterator[XpusdkError]:
        if self._recorded and not self._stands_for(path, copy.library):
            yield self._wrong(path, None if copy.code == "none" else copy.library.entry)

    def _is_right(self, path: str, file: File, member: Member) -> bool:
        binary, source = self._wheel.binaries.get(path), file.source
        if binary and not self._has_todays_names:
            if copy := self._copies.get(path):
                return self._stands_for(path, copy.library)
            if file.role == "stub" and file.binary:
                wanted = file.binary._replace(path_kind=binary.path_kind)
                return not has_code(binary) and _wiring(binary) == _wiring(wanted)
        if isinstance(source, bytes):
            return self._wheel.read(path) == source
        if isinstance(source, Member):
            # A copy that `wheel` keeps, perhaps stripped. It has the pinned code.
            return source == member and file.patch is None
        is_program = source.kind == "executable" and file.binary and file.binary.is_program
        if is_program and self._recorded and not member.executable:
            return False
        if binary and self._is_patched_by_other_tools(path, file, binary):
            return True
        return member.sha256 == self._patched_sha256(path, file, source)

    def _is_patched_by_other_tools(self, path: str, file: File, binary: Binary) -> bool:
        """Another patchelf may lay out the file otherwise. Its code and wiring must be the same."""
        library, expected = self._sdk.catalog.extras.get(path), file.result
        if not (library and expected):
            return False
        if self._recorded and not self._has_todays_names:
            if not _has_no_new_folder(binary, library.binary):
                return False
        elif self._recorded:
            is_other = self._recorded.tools != sbom.tool_versions()
            if not (is_other and file.patch and _wiring(binary) == _wiring(expected)):
                return False
        return self._sdk.libraries.is_build_of(library, binary, fingerprint_of(binary.symbols.path))

    def _stands_for(self, path: str, library: Library) -> bool:
        """Whether the file is this library, or a stub that leads to it and to nothing else."""
        binary = self._wheel.binaries[path]
        if self._copies[path].code == "same":
            sonames = (library.binary.soname or basename(path), library.name, basename(path))
            is_named = without_hash(binary.soname or library.name) in map(without_hash, sonames)
            if is_named and self._has_other_names(binary, library):
                return False
            return not self._recorded or (is_named and _has_no_new_folder(binary, library.binary))
        if has_code(binary) or len(binary.needed) != 1 or len(binary.search_path) != 1:
            return False
        target = self._loader.find(path, binary.needed[0]) or ""
        real = self._copies.get(target)
        if not real or real.code != "same" or real.library.name != library.name:
            return False
        # The stubs of release 0.1.0 lie beside their library, and define versions but no symbols.
        versions = set(map(raw, binary.defined_versions))
        may_be_early = not self._recorded or release_of(self._recorded) == _BEFORE_RECIPES
        if may_be_early and dirname(target) == dirname(path) and _defined(binary) <= versions:
            return True
        return _defined(binary) == _defined(library.binary)

    def _has_other_names(self, binary: Binary, library: Library) -> bool:
        """Whether it gives dlopen other names than the library does, as no earlier release did."""
        names = self._sdk.libraries.name_places(library.binary)
        return bool(names) and texts_at(binary, names) != names

    def _patched_sha256(self, path: str, file: File, entry: Entry) -> str:
        if not (file.patch and file.binary):
            return sha256_of(entry.source)
        patched = self._scratch / "patched"
        try:
            patch_file(entry.source, patched, file.binary, file.patch, path)
            return sha256_of(patched)
        finally:
            patched.unlink(missing_ok=True)

    def _compare_claims(self, recorded: sbom.Recorded, added: Inventory) -> Iterator[XpusdkError]:
        """The SBOM must list each file that comes from the SDK, and no other."""
        sourced = {path for path, file in added.items() if file.origin}
        for path in sorted({*recorded.files, *sourced} & self._wheel.installed.keys()):
            claim = recorded.files.get(path)
            if claim and path not in added and self._is_from_a_runtime(path, claim.component):
                continue
            if not claim or (claim.component, claim.original) != self._origin_of(path, added):
                yield XpusdkError(
                    f"the SBOM is wrong about where {path} comes from", subject=(path,), hint=_HINT
                )

    def _is_from_a_runtime(self, path: str, component: str) -> bool:
        """`check` does not download the toolchain, so it knows only where such files would lie."""
        archive = self._sdk.plan.archives.get(component)
        is_library = path in self._wheel.binaries and without_hash(path) != path
        is_licence = f".dist-info/{LICENCES}/{component}/" in path
        if archive is None or archive.role.is_copied or not archive.role.is_shipped:
            return False
        return is_library or is_licence

    def _origin_of(self, path: str, added: Inventory) -> tuple[str, str | None] | None:
        """The component that a file is from, and its hash there unless it is a stub."""
        # After a split, both wheels have the licences.
        _, is_licence, name = path.partition(f".dist-info/{LICENCES}/")
        file = added.get(f"{self._wheel.dist_info}/{LICENCES}/{name}" if is_licence else path)
        copy = self._copies.get(path)
        origin = file.origin if file else copy.library.entry if copy else None
        if origin is None:
            return None
        if copy.code == "none" if copy else file and file.role == "stub":
            return origin.component, None
        if copy and copy.is_identical:
            return origin.component, self._wheel.installed[path].sha256
        return origin.component, sha256_of(origin.source)

    def _compare_generated(
        self, path: str, data: bytes | None, blueprint: Blueprint
    ) -> Iterator[XpusdkError]:
        found = self._wheel.read(path)
        if path == f"{self._wheel.dist_info}/METADATA":
            # Release 0.2.0 required its shared wheel with `==`.
            had = {line.replace("===", "==") for line in requirements_in(found or b"")}
            for line in requirements_in(data or b""):
                if line.replace("===", "==") not in had:
                    yield XpusdkError(f"its METADATA does not require {line}", hint=_HINT)
        elif found != data and not self._is_released_module(path, found or b"", blueprint):
            yield XpusdkError(f"{path} is not as xpusdk generates it from the lockfile", hint=_HINT)

    def _is_released_module(self, path: str, source: bytes, blueprint: Blueprint) -> bool:
        module = self._sdk.plan.layout.library_module
        if not module or path != f"{module.replace('.', '/')}.py":
            return False
        places = {key: each.path for key, each in blueprint.vendored.items()}
        files: Inventory = blueprint.files
        if not self._has_todays_names:
            real = ((p, copy) for p, copy in self._copies.items() if copy.code == "same")
            places = {self._sdk.catalog.canonical(c.library).fingerprint: p for p, c in real}
            files = own_files(self._wheel)
        return library_module.is_released_source(source, module, self._sdk, places, files)

    def _compare_records(self) -> Iterator[XpusdkError]:
        info, recorded = self._wheel.dist_info, self._recorded
        if recorded is None:
            yield self._absent(f"{info}/{sbom.PATH}", None)
        elif not has_true_sbom(self._wheel, self._sdk):
            yield XpusdkError("its SBOM does not describe the pinned SDK", hint=_HINT)
        release = release_of(recorded)
        if (recipe := self._wheel.read(f"{info}/{RECIPE}")) is not None:
            if not is_the_recipe(decode(recipe, RECIPE), self._wheel, self._sdk.plan, release):
                yield XpusdkError(f"{info}/{RECIPE} is not the lockfile's recipe", hint=_HINT)
        elif release != _BEFORE_RECIPES:
            yield self._absent(f"{info}/{RECIPE}", None)

    def _wrong(self, path: str, origin: Entry | None) -> XpusdkError:
        label = origin and self._sdk.plan.archives[origin.component].label
        what = f"the file from {label}" if label else "the stub"
        return XpusdkError(
            f"{path} is not {what} as xpusdk puts it into a wheel", subject=(path,), hint=_HINT
        )

    def _absent(self, path: str, origin: Entry | None) -> XpusdkError:
        expected = origin and f"from {self._sdk.plan.archives[origin.component].label}"
        return XpusdkError(f"it lacks {path}", subject=(path,), expected=expected or None)


def _wiring(binary: Binary) -> object:
    """All that decides which files the loader takes for it."""
    return (
        binary.soname,
        binary.needed,
        binary.search_path,
        binary.path_kind,
        binary.interpreter,
    )


def _has_no_new_folder(binary: Binary, original: Binary) -> bool:
    """No release has added an entry without $ORIGIN."""
    return all(map(is_relative_to_origin, {*binary.search_path} - {*original.search_path}))


def _defined(binary: Binary) -> set[bytes]:
    """The symbols that a linker sees in it."""
    with open_image(binary.symbols.path, binary.symbols.label) as image:
        return {each.name for each in definitions(image)}
