"""Prove an SDK's libraries before there is a wheel, under a made-up extension that links them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from posixpath import basename, dirname

from xpusdk.assembler.inventory import File
from xpusdk.assembler.plan.blueprint import make_blueprint
from xpusdk.assembler.proof.verdict import prove
from xpusdk.assembler.read.wheel import WheelName, empty_wheel
from xpusdk.elf.binary import Binary, read_binary
from xpusdk.elf.loader import route
from xpusdk.elf.patchelf import Patch
from xpusdk.elf.stub import make_stub
from xpusdk.errors import XpusdkError
from xpusdk.sdk.resolved import ResolvedSdk

_EXTENSION = "an extension that links the SDK"
# A toolchain may bring these, and it is not downloaded for this proof.
_RUNTIMES = ("libgomp.so.1", "libquadmath.so.0")


def loading_problems(sdk: ResolvedSdk, scratch: Path, *, is_selected: bool) -> list[XpusdkError]:
    """Return why no wheel with this SDK would load. What `served-by` names counts as present."""
    assumed = [name for name, _ in sdk.usage.served_by]
    if sdk.plan.toolchain:
        assumed += _RUNTIMES
    if assumed:
        # A copy must derive everything again.
        sdk = replace(sdk, assumed=tuple(assumed))
    files, vendored, *_ = make_blueprint(empty_wheel(WheelName("any", "0")), sdk, scratch)
    answers = (sdk.resolver.resolve(None, name) for name in sdk.usage.link)
    linked = {
        answer.path or vendored[answer.library.fingerprint].path: answer.library.binary
        for answer in answers
        if answer.library and answer.server in ("vendored", "provided")
    }
    if linked and all(binary.target.bits == 64 for binary in linked.values()):
        files[_EXTENSION] = _extension(linked, scratch / "extension")
    # A vendor may have one archive for all machines, which matters only where it is selected.
    is_native = all(each.library.binary.target.arch == sdk.plan.arch for each in vendored.values())
    return prove(files, sdk).problems if is_native or is_selected else []


def unloadable_plugins(sdk: ResolvedSdk, scratch: Path) -> list[str]:
    """Return the paths in the tree of the binaries among `prefix-files` that fail the proof."""
    catalog = sdk.catalog
    if catalog.below_prefix.keys().isdisjoint(catalog.extras):
        return []
    problems = loading_problems(sdk, scratch, is_selected=True)
    blamed = (catalog.extras.get(str(each.subject[0])) for each in problems if each.subject)
    bad = {each.fingerprint for each in blamed if each}
    return [
        path.removeprefix(f"{sdk.plan.layout.prefix}/")
        for path in catalog.below_prefix
        if path in catalog.extras and catalog.extras[path].fingerprint in bad
    ]


def _extension(linked: Mapping[str, Binary], file: Path) -> File:
    """A file with no code and no symbols that needs these libraries."""
    path, first = next(iter(linked.items()))
    file.write_bytes(data := make_stub(first, basename(path)))
    folders = dict.fromkeys(route(_EXTENSION, dirname(each)) for each in linked)
    patch = Patch(tuple(folders), "RUNPATH", added=tuple(map(basename, linked)))
    return File("own", data, read_binary(str(file), _EXTENSION), patch)
