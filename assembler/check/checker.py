"""Judge a finished wheel, whoever made it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler.assemble import require_platform
from xpusdk.assembler.check.files import Comparison
from xpusdk.assembler.check.records import has_todays_wiring
from xpusdk.assembler.generate import sbom, version_module
from xpusdk.assembler.generate.paths_module import hooked_before
from xpusdk.assembler.inventory import File, Inventory, Role, own_files
from xpusdk.assembler.plan import identify
from xpusdk.assembler.plan.split import is_shared, sdk_for_split, shared_name, upgrade_notes
from xpusdk.assembler.proof.loading import Finding, system_of
from xpusdk.assembler.proof.paths import lost_data
from xpusdk.assembler.proof.reach import unreached
from xpusdk.assembler.proof.remarks import caveats
from xpusdk.assembler.proof.tag import Earned, manylinux_tag, require_earned
from xpusdk.assembler.proof.verdict import Verdict, prove
from xpusdk.assembler.read.metadata import declared_tags, missing_licences
from xpusdk.assembler.read.wheel import Wheel, glibc_arch
from xpusdk.assembler.write.wheelhouse import over_the_limit
from xpusdk.elf.stub import is_stub
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.lockfile.model import grouped
from xpusdk.lockfile.plan import FIELD_OFF, Plan
from xpusdk.lockfile.rules import ARCHITECTURES
from xpusdk.sdk.manylinux import policies
from xpusdk.sdk.resolved import ResolvedSdk, empty_sdk
from xpusdk.text import abridged


class Judgement(NamedTuple):
    """What `check` finds."""

    problems: list[XpusdkError]
    notes: list[Note]
    # None where loading was not proven.
    tag: Earned | None


class ReadWheel(NamedTuple):
    """A wheel, and what its SBOM says."""

    wheel: Wheel
    recorded: sbom.Recorded | None


def check_wheel(
    read: ReadWheel,
    sdk: ResolvedSdk | None,
    scratch: Path,
    *,
    shared: ReadWheel | None = None,
    isa_level: int = 1,
) -> Judgement:
    """Return the findings. With no `sdk`, all but its identity. `shared` is its other half."""
    wheel, recorded = read
    problems = [*wheel.faults, *_changed_since_recorded(wheel, recorded), *_tag_mismatch(wheel)]
    problems += missing_licences(wheel)
    if sdk and recorded and has_todays_wiring(recorded):
        sdk = sdk_for_split(sdk, recorded.shared)
    if sdk:
        problems += _against_the_plan(wheel, sdk.plan)
    arch = sdk.plan.arch if sdk else _provable_arch(wheel)
    notes = [*_unproven(wheel, arch), *_exposed(wheel), *_misspelled(wheel)]
    if arch is None:
        return Judgement(problems, notes, tag=None)
    if shared:
        problems += _misfits(wheel, recorded, *shared)
        wheel, recorded = _joined(read, shared)
    wheel = sbom.with_plain_texts(wheel, recorded)
    files = own_files(wheel)
    if sdk:
        copies = identify.find_copies(wheel, sdk)
        files = {path: _identified(path, file, copies, sdk) for path, file in files.items()}
        reported = {problem.subject for problem in problems if problem.subject}
        found = list(_against_the_pins(wheel, recorded, copies, sdk, scratch))
        notes += (each for each in found if isinstance(each, Note))
        errors = (each for each in found if isinstance(each, XpusdkError))
        problems += (each for each in errors if each.subject not in reported)
    verdict = prove(
        files,
        sdk or empty_sdk(arch),
        isa_level=max(isa_level, recorded.isa_level if recorded else 1),
        is_whole=not is_shared(wheel.name, recorded),
        wheel=wheel,
    )
    if sdk and not is_shared(wheel.name, recorded):
        notes += _would_not_work(wheel, sdk, files, verdict)
    if (
        recorded
        and not has_todays_wiring(recorded)
        and (other := shared_name(wheel.name, recorded))
    ):
        notes += upgrade_notes(other, [p for p in recorded.files if ".dist-info/" not in p])
    problems += [*verdict.problems, *_unearned_tags(wheel, verdict, arch, sdk)]
    return Judgement(problems, [*notes, *verdict.notes], tag=verdict.tag)


def _would_not_work(
    wheel: Wheel, sdk: ResolvedSdk, files: Inventory, verdict: Verdict
) -> Iterator[Note]:
    """What `wheel` warns of, and what it refuses. Releases up to 0.3.0 wrote such wheels."""
    for finding in (
        *caveats(sdk, files, verdict),
        *unreached(wheel, sdk, files, verdict, is_hooked=bool(hooked_before(wheel))),
        *lost_data(wheel, sdk, files),
    ):
        if isinstance(finding, XpusdkError):
            yield Note(finding.what, "warning")
        elif finding.level == "warning":
            yield finding


def _against_the_plan(wheel: Wheel, plan: Plan) -> Iterator[XpusdkError]:
    require_platform(wheel.name, wheel.path, plan)
    sizes = {name: member.packed_size for name, member in wheel.members.items()}
    if too_large := over_the_limit(wheel.path.name, wheel.path.stat().st_size, plan, sizes):
        yield too_large


def _against_the_pins(
    wheel: Wheel,
    recorded: sbom.Recorded | None,
    copies: Mapping[str, identify.Copy],
    sdk: ResolvedSdk,
    scratch: Path,
) -> Iterator[Finding]:
    signs = identify.signs_of_another_sdk(wheel, recorded, copies, sdk)
    yield from (*signs, *_duplicates(copies), *_provided_copies(copies, sdk))
    if not is_shared(wheel.name, recorded):
        yield from _absent_fields(wheel, sdk.plan)
    try:
        # Beside another SDK, nearly every file would differ.
        if not signs:
            comparison = Comparison(wheel, recorded, copies, sdk, scratch)
            yield from comparison.differences()
            yield from comparison.unmended()
    except XpusdkError as problem:
        yield problem


def _provided_copies(
    copies: Mapping[str, identify.Copy], sdk: ResolvedSdk
) -> Iterator[XpusdkError]:
    for path, copy in copies.items():
        if not sdk.archive_of(copy.library).role.is_shipped:
            yield XpusdkError(
                f"it holds {path}, which its provider installs too",
                hint="`xpusdk wheel` removes it",
            )


def _provable_arch(wheel: Wheel) -> str | None:
    """The architecture of its tags for glibc, unless all its binaries turn out to be for musl."""
    arch = next(filter(None, map(glibc_arch, wheel.name.platforms)), "")
    systems = {system_of(path, binary) for path, binary in wheel.binaries.items()}
    is_musl = (
        "musl" in systems
        and wheel.name.platform == f"linux_{arch}"
        and not any("libc.so.6" in binary.needed for binary in wheel.binaries.values())
    )
    return arch if (arch in ARCHITECTURES or policies(arch)) and not is_musl else None


def _unearned_tags(
    wheel: Wheel, verdict: Verdict, arch: str, sdk: ResolvedSdk | None
) -> Iterator[XpusdkError]:
    platforms = [each for each in wheel.name.platforms if glibc_arch(each)] or wheel.name.platforms
    if sdk and sdk.plan.glibc:
        platforms = [*platforms, manylinux_tag(sdk.plan.glibc, arch)]
    for platform in dict.fromkeys(platforms):
        try:
            require_earned(platform, verdict.tag, arch)
        except XpusdkError as problem:
            yield problem


def is_unrelated(wheel: Wheel, plan: Plan) -> bool:
    """Whether it is some other project's wheel, of a kind that never holds this SDK."""
    package = plan.wheel.library_dir.partition("/")[0] if plan.wheel else ""
    is_theirs = any(path.startswith(f"{package}/") for path in wheel.installed)
    has_glibc_tag = any(map(glibc_arch, wheel.name.platforms))
    return not has_glibc_tag and not (is_theirs and wheel.name.platform == "any")


def _unproven(wheel: Wheel, arch: str | None) -> Iterator[Note]:
    others = [each for each in wheel.name.platforms if not (arch and glibc_arch(each))]
    native = [path for path, binary in wheel.binaries.items() if binary.target.is_cpu]
    if others == ["any"] and native:
        text = f"it is tagged for any platform, so {abridged(native, 3)} is not proven to load"
        yield Note(f"{text}: that is native code, which runs on one platform only", "warning")
    elif others and others != ["any"]:
        is_musl = any(system_of(path, wheel.binaries[path]) == "musl" for path in native)
        reason = "it is for musl, which is not judged" if is_musl else "only glibc is judged"
        yield Note(f"its binaries are not proven to load on {', '.join(others)}: {reason}")


def _identified(
    path: str, file: File, copies: Mapping[str, identify.Copy], sdk: ResolvedSdk
) -> File:
    """The role that the blueprint gives a file in this place."""
    copy, entry = copies.get(path), sdk.wheel_files.get(path)
    if not copy and not entry:
        is_served = (
            basename(path) in sdk.resolver.served_by and file.binary and is_stub(file.binary)
        )
        return file._replace(role="stub") if is_served else file
    role: Role = "extra"
    if copy and copy.code == "none":
        role = "stub"
    elif copy and (not entry or sdk.catalog.is_in_library_folder(copy.library)):
        role = "library"
    return file._replace(role=role, origin=copy.library.entry if copy else entry)


def _absent_fields(wheel: Wheel, plan: Plan) -> Iterator[XpusdkError]:
    found = version_module.fields_of(wheel, plan.layout)
    for field, value in plan.version_fields.items():
        # Any other value is a sign of another SDK.
        if found.get(field, FIELD_OFF) in version_module.NO_VERSION and found.get(field) != value:
            yield XpusdkError(
                f"its {plan.layout.version_module}.{field}() does not give the pinned version",
                expected=value,
                found=found.get(field, "no such field"),
            )


def _duplicates(copies: Mapping[str, identify.Copy]) -> Iterator[XpusdkError]:
    real = ((c.library.fingerprint, path) for path, c in copies.items() if c.code != "none")
    for paths in grouped(real).values():
        if len(paths) > 1:
            yield XpusdkError(
                f"it holds {len(paths)} copies of {copies[paths[0]].library.name}, "
                "which may each be loaded and started",
                found=", ".join(paths),
                hint="`xpusdk wheel` keeps one, and makes the other names lead to it",
            )


def _exposed(wheel: Wheel) -> Iterator[Note]:
    """Release 0.1.0 led from the SONAME to the link name, which any generation can have."""
    for path, binary in wheel.binaries.items():
        if len(binary.needed) != 1 or not basename(path).startswith(f"{binary.needed[0]}."):
            continue
        target = wheel.binaries.get(path.removesuffix(basename(path)) + binary.needed[0])
        # A stub under a library's full version leads to its SONAME, which is sound.
        if is_stub(binary) and target and target.soname != binary.needed[0]:
            yield Note(
                f"{path} forwards to {binary.needed[0]}, which may lead to another version of "
                "the library: `xpusdk wheel` upgrades this wheel",
                "warning",
            )


def _misspelled(wheel: Wheel) -> Iterator[Note]:
    """Installers take older spellings, and many released wheels have one."""
    name = wheel.name.normalised
    if (wheel.name, wheel.dist_info) != (name, info := f"{name.project}-{name.version}.dist-info"):
        text = f"PyPI takes this wheel only under the name {name}, and with the folder {info}"
        yield Note(f"{text}: `xpusdk wheel` renames both", "warning")


def _changed_since_recorded(wheel: Wheel, recorded: sbom.Recorded | None) -> Iterator[XpusdkError]:
    for path, file in (recorded.files if recorded else {}).items():
        member = wheel.installed.get(path)
        if member is None or member.sha256 != file.sha256:
            yield XpusdkError(
                f"{path} is not the file that the SBOM records",
                subject=(path,),
                expected=f"sha256 {file.sha256}",
                found=f"sha256 {member.sha256}" if member else "no such file",
            )


def _tag_mismatch(wheel: Wheel) -> Iterator[XpusdkError]:
    if (declared := declared_tags(wheel)) != set(wheel.name.tags):
        yield XpusdkError(
            "the tags in its file name and in WHEEL differ",
            expected=", ".join(sorted(wheel.name.tags)),
            found=", ".join(sorted(declared)) or "none",
        )


def _misfits(
    wheel: Wheel, recorded: sbom.Recorded | None, shared: Wheel, theirs: sbom.Recorded | None
) -> Iterator[XpusdkError]:
    yield from (*shared.faults, *_changed_since_recorded(shared, theirs))

    facts = [each and (each.selection, each.origins, each.shared) for each in (recorded, theirs)]
    if facts[0] != facts[1]:
        yield XpusdkError(f"{shared.path.name} was not made with the same SDK as this wheel")
    for path in sorted(wheel.installed.keys() & shared.installed.keys()):
        yield XpusdkError(
            f"{shared.path.name} holds {path} too, so uninstalling one breaks the other"
        )


def _joined(main: ReadWheel, shared: ReadWheel) -> ReadWheel:
    """The two halves of a split as they are installed together."""
    first, second = main.wheel, shared.wheel
    wheel = replace(
        first,
        members={**second.members, **first.members},
        binaries={**second.binaries, **first.binaries},
        damaged_binaries={**second.damaged_binaries, **first.damaged_binaries},
    )
    if not (main.recorded and shared.recorded):
        return ReadWheel(wheel, main.recorded)
    return ReadWheel(
        wheel, main.recorded._replace(files={**shared.recorded.files, **main.recorded.files})
    )
