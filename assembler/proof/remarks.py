"""What the maker of a wheel should know, although the wheel loads."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.proof.verdict import Verdict
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.events import Note
from xpusdk.files import sha256_of
from xpusdk.lockfile.model import DEFAULT_GLIBC, grouped
from xpusdk.sdk.manylinux import policy_for
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged, dotted

_NAMED_IN_A_NOTE = 3


def changes(wheel: Wheel, files: Inventory, outdated: Collection[str]) -> Iterator[Note]:
    """Yield what the output has less of than the input."""
    if dropped := sorted(set(outdated) - files.keys()):
        yield Note(f"removed the other SDK's {abridged(dropped, _NAMED_IN_A_NOTE)}")
        yield from (Note(f"removed {path}", "detail") for path in dropped)
    yield from _replaced_files(wheel, files, outdated)
    for entry, paths in grouped(_dropped_search_paths(files)).items():
        yield Note(f"dropped {entry} from the search path of {abridged(paths, 1)}", "detail")


def caveats(sdk: ResolvedSdk, files: Inventory, verdict: Verdict) -> Iterator[Note]:
    """Yield what may keep the wheel from being used or published."""
    yield from _unlicensed(sdk, files)
    if verdict.problems:
        return
    if not sdk.plan.toolchain:
        yield from _new_compiler(files, sdk.plan.arch)
    if verdict.tag.tag.startswith("linux_"):
        yield Note(f"the wheel earns only {verdict.tag.tag}, which PyPI does not accept")


def _unlicensed(sdk: ResolvedSdk, files: Inventory) -> Iterator[Note]:
    vendored = {file.origin.component for file in files.values() if file.origin}
    unlicensed = vendored - {entry.component for _, entry in sdk.licences()}
    for name, archive in sdk.plan.archives.items():
        if name in unlicensed and archive.license_files is None:
            yield Note(f"{name} has no licence file that xpusdk knows: see `license-files`")


def _new_compiler(files: Inventory, arch: str) -> Iterator[Note]:
    """The project's own code has taken symbol versions from the machine that compiled it."""
    policy = policy_for(arch, DEFAULT_GLIBC)
    for path, file in files.items():
        if not (policy and file.binary and file.role == "own"):
            continue
        needs = (need for need in file.binary.needed_versions if need.version != "GLIBC_PRIVATE")
        if any(map(policy.is_too_new, needs)):
            yield Note(
                f"{path} was compiled for a system newer than {policy.name}. To build for older "
                f"ones, run `xpusdk add toolchain gcc --glibc {dotted(DEFAULT_GLIBC)}`"
            )
            return


def _replaced_files(wheel: Wheel, files: Inventory, outdated: Collection[str]) -> Iterator[Note]:
    for path, file in files.items():
        old = wheel.installed.get(path)
        if path in wheel.damaged_binaries and file.role != "own":
            yield Note(f"{path} is damaged, and is replaced from the SDK", "warning")
        elif not (file.origin and old) or path in wheel.binaries or path in outdated:
            continue
        elif old.sha256 != sha256_of(file.origin.source):
            yield Note(f"{path} is replaced by the one from {file.origin.component}")


def _dropped_search_paths(files: Inventory) -> Iterator[tuple[str, str]]:
    for path, file in files.items():
        if file.patch and file.binary:
            entries = filter(None, file.binary.search_path)
            yield from ((entry, path) for entry in entries if entry not in file.patch.search_path)
