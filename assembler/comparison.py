"""Compare a finished wheel with what `xpusdk wheel` would add from the pins.

The wheel's SBOM is a claim that is checked here too. It is never the reference.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import basename

from xpusdk.assembler import dist_info, sbom
from xpusdk.assembler.blueprint import Blueprint, make_blueprint, shared_blueprint
from xpusdk.assembler.identify import Copy
from xpusdk.assembler.inventory import File, licence_files
from xpusdk.assembler.split import is_shared
from xpusdk.assembler.wheelfile.member import Member
from xpusdk.assembler.wheelfile.metadata import requirements_in
from xpusdk.assembler.wheelfile.wheel import Wheel
from xpusdk.elf.patchelf import patch_file
from xpusdk.elf.stub import has_code
from xpusdk.errors import XpusdkError
from xpusdk.files import fingerprint_of, sha256_of
from xpusdk.lockfile.model import RECIPE
from xpusdk.lockfile.plan import FIELD_OFF, Plan, make_plan
from xpusdk.lockfile.read import decode, parse
from xpusdk.lockfile.selection import select
from xpusdk.lockfile.write import recipe_of
from xpusdk.sdk.libraries import library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry, join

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
        # Another release may name and patch files otherwise, so its wheels are judged by content.
        self._is_exact = recorded is not None and recorded.tools == sbom.tool_versions()

    def differences(self) -> Iterator[XpusdkError]:
        """Yield each file that is absent, or is not what the pins give."""
        blueprint = self._blueprint()
        generated = self._generated(blueprint)
        is_assembled = (
            self._recorded or f"{self._wheel.dist_info}/{RECIPE}" in self._wheel.installed
        )
        licences = licence_files(self._wheel, self._sdk) if is_assembled else {}
        yield from self._absent_libraries(blueprint)
        for path, file in {**blueprint.files, **licences}.items():
            if file.role != "own" and path not in generated:
                yield from self._compare(path, file)
        for path, data in generated.items():
            yield from self._compare_generated(path, data)
        if is_assembled:
            yield from self._compare_records()

    def _blueprint(self) -> Blueprint:
        is_split = self._recorded is not None and self._recorded.shared is not None
        shared = shared_blueprint(self._sdk, self._scratch) if is_split else None
        if shared and is_shared(self._wheel.name, self._recorded):
            return shared
        files = shared.files if shared else None
        return make_blueprint(
            self._wheel, self._sdk, self._scratch, copies=self._copies, shared=files
        )

    def _generated(self, blueprint: Blueprint) -> dict[str, bytes | None]:
        recorded = self._recorded or sbom.Recorded(self._sdk.plan.selection, {}, {})
        return dist_info.generated_files(self._wheel, self._sdk, blueprint, None, recorded)

    def _absent_libraries(self, blueprint: Blueprint) -> Iterator[XpusdkError]:
        """Every release gave the declared libraries these names."""
        sdk = self._sdk
        for name in () if self._is_exact else sdk.declared:
            library = sdk.catalog.canonical(sdk.libraries[name])
            if each := blueprint.vendored.get(library.fingerprint):
                path = each.path if each.is_private else join(sdk.plan.layout.library_dir, name)
                # A private name's hash may differ between releases.
                hashed = (without_hash(p) for p in self._copies if without_hash(p) != p)
                if path not in self._copies and not (
                    each.is_private and without_hash(path) in hashed
                ):
                    yield self._absent(path, library.entry)

    def _compare(self, path: str, file: File) -> Iterator[XpusdkError]:
        if (member := self._wheel.installed.get(path)) is None:
            if self._is_exact or file.role == "extra":
                yield self._absent(path, file.origin)
        elif not self._is_right(path, file, member):
            label = file.origin and self._sdk.plan.archives[file.origin.component].label
            what = f"the file from {label}" if label and file.role != "stub" else "the stub"
            yield XpusdkError(
                f"{path} is not {what} as xpusdk puts it into a wheel", subject=(path,), hint=_HINT
            )
        elif self._is_exact and file.origin:
            yield from self._compare_claim(path, file, file.origin, member)

    def _is_right(self, path: str, file: File, member: Member) -> bool:
        binary, source = self._wheel.binaries.get(path), file.source
        if binary and file.binary and not self._is_exact:
            return self._has_the_code(path, file)
        if isinstance(source, bytes):
            return self._wheel.read(path) == source
        if isinstance(source, Member):
            # A copy that `wheel` keeps, perhaps stripped. It has the pinned code.
            return source == member and file.patch is None
        if (
            source.kind == "executable"
            and file.binary
            and file.binary.is_program
            and not member.executable
        ):
            return False
        return member.sha256 == self._patched_sha256(path, file, source)

    def _has_the_code(self, path: str, file: File) -> bool:
        binary, copy = self._wheel.binaries[path], self._copies.get(path)
        if copy and copy.code == "same":
            return True
        if library := self._sdk.catalog.extras.get(path) if file.role != "stub" else None:
            return self._sdk.libraries.is_build_of(
                library, binary, fingerprint_of(binary.symbols.path)
            )
        # Release 0.1.0 put the real file under the link name, and led the SONAME to it.
        leads_on = len(binary.needed) == 1 and not has_code(binary)
        return leads_on and (
            file.role == "stub" or binary.needed[0] == library_stem(basename(path))
        )

    def _patched_sha256(self, path: str, file: File, entry: Entry) -> str:
        if not (file.patch and file.binary):
            return sha256_of(entry.source)
        patched = self._scratch / "patched"
        try:
            patch_file(entry.source, patched, file.binary, file.patch, path)
            return sha256_of(patched)
        finally:
            patched.unlink(missing_ok=True)

    def _compare_claim(
        self, path: str, file: File, origin: Entry, member: Member
    ) -> Iterator[XpusdkError]:
        copy = self._copies.get(path)
        is_pristine = copy.is_identical if copy else not file.patch
        original = (
            None
            if file.role == "stub"
            else member.sha256
            if is_pristine
            else sha256_of(origin.source)
        )
        claim = self._recorded.files.get(path) if self._recorded else None
        if claim is None or (claim.component, claim.original) != (origin.component, original):
            yield XpusdkError(f"the SBOM is wrong about where {path} comes from", hint=_HINT)

    def _compare_generated(self, path: str, data: bytes | None) -> Iterator[XpusdkError]:
        found = self._wheel.read(path)
        if path == f"{self._wheel.dist_info}/METADATA":
            # Release 0.2.0 required its shared wheel with `==`.
            had = {line.replace("===", "==") for line in requirements_in(found or b"")}
            for line in requirements_in(data or b""):
                if line.replace("===", "==") not in had:
                    yield XpusdkError(f"its METADATA does not require {line}", hint=_HINT)
        elif found != data:
            yield XpusdkError(f"{path} is not as xpusdk generates it from the lockfile", hint=_HINT)

    def _compare_records(self) -> Iterator[XpusdkError]:
        info, recorded = self._wheel.dist_info, self._recorded
        if recorded is None:
            yield self._absent(f"{info}/{sbom.PATH}", None)
        elif self._is_exact and not self._has_true_sbom(recorded):
            yield XpusdkError("its SBOM does not describe the pinned SDK", hint=_HINT)
        if (recipe := self._wheel.read(f"{info}/{RECIPE}")) is not None:
            if not self._is_the_recipe(decode(recipe, RECIPE)):
                yield XpusdkError(f"{info}/{RECIPE} is not the lockfile's recipe", hint=_HINT)
        elif not recorded or recorded.tools.get("xpusdk") != _BEFORE_RECIPES:
            yield self._absent(f"{info}/{RECIPE}", None)

    def _has_true_sbom(self, recorded: sbom.Recorded) -> bool:
        found = self._wheel.read(f"{self._wheel.dist_info}/{sbom.PATH}")
        own = sbom.parse(found or b"", self._wheel.path)
        own = own._replace(requirements=tuple(self._sdk.plan.requirements))
        return found == sbom.write(self._wheel.name, self._sdk, own)

    def _is_the_recipe(self, text: str) -> bool:
        lockfile = parse(text, f"{RECIPE} in {self._wheel.path}")
        if self._is_exact:
            return text == recipe_of(self._sdk.plan, lockfile.assembly)
        plan = make_plan(lockfile, select(lockfile))
        return plan.wheel is not None and _essence(plan) == _essence(self._sdk.plan)

    def _absent(self, path: str, origin: Entry | None) -> XpusdkError:
        expected = origin and f"from {self._sdk.plan.archives[origin.component].label}"
        return XpusdkError(f"it lacks {path}", subject=(path,), expected=expected or None)


def _essence(plan: Plan) -> str:
    """Release 0.2.0 left the fields that are off out of a recipe."""
    fields = {name: text for name, text in plan.version_fields.items() if text != FIELD_OFF}
    return recipe_of((plan.stated or plan)._replace(version_fields=fields))
