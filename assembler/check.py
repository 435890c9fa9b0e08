"""Judge a finished wheel, whoever made it."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from wheel.wheelfile import WheelError, WheelFile

from xpusdk.assembler import sbom, version_module
from xpusdk.assembler.copies import Copy, find_copies
from xpusdk.assembler.proof import Verdict, prove
from xpusdk.assembler.provenance import signs_of_another_sdk
from xpusdk.assembler.tag import Earned, require_earned
from xpusdk.assembler.vendoring import identity
from xpusdk.assembler.wheel import Wheel
from xpusdk.assembler.wheel_metadata import declared_tags, require_platform
from xpusdk.assembler.wheel_reader import read_wheel
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.files import CHUNK
from xpusdk.lockfile.model import WheelLayout
from xpusdk.lockfile.plan import FIELD_OFF
from xpusdk.sdk.resolved import ResolvedSdk


def read_with_second_opinion(path: Path, scratch: Path) -> Wheel:
    """Through the `wheel` project's reader, so that a fault of our own ZIP code can't hide."""
    try:
        archive = WheelFile(path)
    except (WheelError, zipfile.BadZipFile, ValueError):
        # Ours explains why, or accepts what pip does, such as a blank line in RECORD.
        return read_wheel(path, scratch)

    def inflate(header: zipfile.ZipInfo) -> Iterator[bytes]:
        try:
            with archive.open(header.filename) as file:
                while chunk := file.read(CHUNK):
                    yield chunk
        except (WheelError, zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise ValueError(error) from None

    with archive:
        return read_wheel(path, scratch, inflate)


def check_wheel(wheel: Wheel, sdk: ResolvedSdk, layout: WheelLayout) -> Verdict:
    require_platform(wheel, sdk.plan)
    copies = find_copies(wheel, sdk)
    verdict = prove({path: each.binary for path, each in wheel.binaries.items()}, copies, sdk)
    problems = [
        *wheel.faults,
        *signs_of_another_sdk(wheel, copies, sdk, layout),
        *_absent(wheel, sdk, layout, copies),
        *_duplicates(copies),
        *_changed_since_recorded(wheel),
        *verdict.problems,
        *_tag_problems(wheel, verdict.tag, sdk.plan.arch),
    ]
    return verdict._replace(problems=problems, notes=[*map(Note, wheel.notes), *verdict.notes])


def _absent(
    wheel: Wheel, sdk: ResolvedSdk, layout: WheelLayout, copies: Mapping[str, Copy]
) -> Iterator[XpusdkError]:
    for name in sdk.plan.usage.libraries:
        if (path := f"{layout.library_dir}/{name}") not in copies:
            archive = sdk.archive_of(sdk.libraries[name])
            yield XpusdkError(f"it lacks {path}", expected=f"from {archive.label}")
    found = version_module.fields_of(wheel, layout)
    for field, value in sdk.plan.version_fields.items():
        # Any other value is a sign of another SDK.
        if found.get(field, FIELD_OFF) == FIELD_OFF and found.get(field) != value:
            yield XpusdkError(
                f"its {layout.version_module}.{field}() does not give the pinned version",
                expected=value,
                found=found.get(field, "no such field"),
            )


def _duplicates(copies: Mapping[str, Copy]) -> Iterator[XpusdkError]:
    groups: dict[str, list[str]] = {}
    for path, copy in copies.items():
        if copy.code != "none":
            groups.setdefault(identity(copy.library), []).append(path)
    for name, paths in groups.items():
        if len(paths) > 1:
            yield XpusdkError(
                f"it holds {len(paths)} copies of {name}, which may each be loaded and started",
                found=", ".join(paths),
                hint="`xpusdk wheel` keeps one, and forwards the other names to it",
            )


def _changed_since_recorded(wheel: Wheel) -> Iterator[XpusdkError]:
    recorded = sbom.of_wheel(wheel)
    for path, file in (recorded.files if recorded else {}).items():
        member = wheel.members.get(wheel.member_for(path))
        if member is None or member.sha256 != file.sha256:
            yield XpusdkError(
                f"{path} is not the file that the SBOM records",
                expected=f"sha256 {file.sha256}",
                found=f"sha256 {member.sha256}" if member else "no such file",
            )


def _tag_problems(wheel: Wheel, earned: Earned, arch: str) -> Iterator[XpusdkError]:
    if (declared := declared_tags(wheel)) != set(wheel.name.tags):
        yield XpusdkError(
            "the tags in its file name and in WHEEL differ",
            expected=", ".join(sorted(wheel.name.tags)),
            found=", ".join(sorted(declared)) or "none",
        )
    for platform in wheel.name.platform.split("."):
        try:
            require_earned(platform, earned, arch)
        except XpusdkError as problem:
            yield problem
