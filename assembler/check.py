"""Judge a finished wheel, whoever made it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from posixpath import basename
from typing import NamedTuple

from xpusdk.assembler import identify, sbom, version_module
from xpusdk.assembler.assemble import require_platform
from xpusdk.assembler.inventory import File, Role, own_files
from xpusdk.assembler.proof.policy import policies
from xpusdk.assembler.proof.tag import Earned, require_earned
from xpusdk.assembler.proof.verdict import prove
from xpusdk.assembler.split import is_shared
from xpusdk.assembler.vendoring import Catalog
from xpusdk.assembler.wheelfile.metadata import declared_tags
from xpusdk.assembler.wheelfile.wheel import Wheel, glibc_arch
from xpusdk.assembler.wheelhouse import over_the_limit
from xpusdk.elf.stub import is_stub
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.lockfile.plan import FIELD_OFF, Plan, plan_without_sdk
from xpusdk.lockfile.rules import ARCHITECTURES
from xpusdk.sdk.resolved import ResolvedSdk


class Judgement(NamedTuple):
    """What `check` finds."""

    problems: list[XpusdkError]
    notes: list[Note]
    # None where loading was not proven.
    tag: Earned | None


def check_wheel(
    wheel: Wheel,
    recorded: sbom.Recorded | None,
    catalog: Catalog | None,
    *,
    shared: tuple[Wheel, sbom.Recorded | None] | None = None,
    isa_level: int = 1,
) -> Judgement:
    """With no `catalog`, all but the SDK's identity. `shared` is the other part of a split."""
    problems = [*wheel.faults, *_changed_since_recorded(wheel, recorded), *_tag_mismatch(wheel)]
    if catalog:
        require_platform(wheel.name, wheel.path, catalog.sdk.plan)
        sizes = {name: member.packed_size for name, member in wheel.members.items()}
        too_large = over_the_limit(
            wheel.path.name, wheel.path.stat().st_size, catalog.sdk.plan, sizes
        )
        problems += [too_large] if too_large else []
    platforms = {each: arch for each in wheel.name.platforms if (arch := glibc_arch(each))}
    arch = catalog.sdk.plan.arch if catalog else next(iter(platforms.values()), "")
    is_provable = arch in ARCHITECTURES or bool(policies(arch))
    notes = list(_unproven(wheel, platforms if is_provable else {}))
    if not is_provable:
        return Judgement(problems, notes, tag=None)
    if shared:
        problems += _misfits(wheel, recorded, *shared)
        wheel = _merged(wheel, shared[0])
    is_whole = not is_shared(wheel.name, recorded)
    files, known = own_files(wheel), catalog or Catalog(ResolvedSdk(plan_without_sdk(arch), {}))
    if catalog:
        copies = identify.find_copies(wheel, catalog)
        files = {path: _identified(path, file, copies, catalog) for path, file in files.items()}
        problems += identify.signs_of_another_sdk(wheel, recorded, copies, catalog)
        problems += [*_absent_libraries(copies, catalog), *_duplicates(copies)]
        problems += _absent_fields(wheel, catalog) if is_whole else ()
    notes += _exposed(wheel)
    isa_level = max(isa_level, recorded.isa_level if recorded else 1)
    verdict = prove(files, known, isa_level=isa_level, is_whole=is_whole)
    problems += verdict.problems
    for platform in platforms or wheel.name.platforms:
        try:
            require_earned(platform, verdict.tag, arch)
        except XpusdkError as problem:
            problems.append(problem)
    return Judgement(problems, [*notes, *verdict.notes], tag=verdict.tag)


def is_unrelated(wheel: Wheel, plan: Plan) -> bool:
    """Whether it is some other project's wheel, of a kind that never holds this SDK."""
    package = plan.wheel.library_dir.partition("/")[0] if plan.wheel else ""
    is_theirs = any(path.startswith(f"{package}/") for path in wheel.installed)
    has_glibc_tag = any(map(glibc_arch, wheel.name.platforms))
    return not has_glibc_tag and not (is_theirs and wheel.name.platform == "any")


def _unproven(wheel: Wheel, proven: Mapping[str, str]) -> Iterator[Note]:
    others = [platform for platform in wheel.name.platforms if platform not in proven]
    if others and (others != ["any"] or wheel.binaries):
        yield Note(
            f"its binaries are not proven to load on {', '.join(others)}: only glibc is known"
        )


def _identified(
    path: str, file: File, copies: Mapping[str, identify.Copy], catalog: Catalog
) -> File:
    """The role that the blueprint gives a file in this place."""
    copy, entry = copies.get(path), catalog.sdk.wheel_files.get(path)
    if not copy and not entry:
        is_served = basename(path) in catalog.served_by and file.binary and is_stub(file.binary)
        return file._replace(role="stub") if is_served else file
    role: Role = "extra"
    if copy and copy.code == "none":
        role = "stub"
    elif copy and (not entry or catalog.is_known(copy.library)):
        role = "library"
    return file._replace(role=role, origin=copy.library.entry if copy else entry)


def _absent_libraries(
    copies: Mapping[str, identify.Copy], catalog: Catalog
) -> Iterator[XpusdkError]:
    sdk = catalog.sdk
    for name in sdk.declared:
        library = sdk.libraries.distinct[sdk.libraries[name].name]
        vendored = catalog.declared[library.entry.value]
        path = vendored.path if vendored.is_private else f"{sdk.plan.layout.library_dir}/{name}"
        if path not in copies:
            yield XpusdkError(f"it lacks {path}", expected=f"from {sdk.archive_of(library).label}")


def _absent_fields(wheel: Wheel, catalog: Catalog) -> Iterator[XpusdkError]:
    plan = catalog.sdk.plan
    found = version_module.fields_of(wheel, plan.layout)
    for field, value in plan.version_fields.items():
        # Any other value is a sign of another SDK.
        if found.get(field, FIELD_OFF) == FIELD_OFF and found.get(field) != value:
            yield XpusdkError(
                f"its {plan.layout.version_module}.{field}() does not give the pinned version",
                expected=value,
                found=found.get(field, "no such field"),
            )


def _duplicates(copies: Mapping[str, identify.Copy]) -> Iterator[XpusdkError]:
    groups: dict[str, list[str]] = {}
    for path, copy in copies.items():
        if copy.code != "none":
            groups.setdefault(copy.library.entry.value, []).append(path)
    for paths in groups.values():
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
        if (
            len(binary.needed) == 1
            and basename(path).startswith(f"{binary.needed[0]}.")
            and is_stub(binary)
        ):
            yield Note(
                f"{path} forwards to {binary.needed[0]}, which may lead to another generation of "
                "the library: `xpusdk wheel` upgrades this wheel",
                "warning",
            )


def _changed_since_recorded(wheel: Wheel, recorded: sbom.Recorded | None) -> Iterator[XpusdkError]:
    for path, file in (recorded.files if recorded else {}).items():
        member = wheel.installed.get(path)
        if member is None or member.sha256 != file.sha256:
            yield XpusdkError(
                f"{path} is not the file that the SBOM records",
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


def _merged(wheel: Wheel, shared: Wheel) -> Wheel:
    return replace(
        wheel,
        members={**shared.members, **wheel.members},
        binaries={**shared.binaries, **wheel.binaries},
        damaged_binaries={**shared.damaged_binaries, **wheel.damaged_binaries},
    )
