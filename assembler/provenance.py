"""Signs that a wheel was built with another SDK than the selected one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from posixpath import basename

from xpusdk.assembler import sbom, version_module
from xpusdk.assembler.copies import Copy
from xpusdk.assembler.vendoring import vendored_libraries
from xpusdk.assembler.wheel import Wheel
from xpusdk.elf.binary import library_stem
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import WheelLayout
from xpusdk.lockfile.plan import FIELD_OFF, LOCAL_SUFFIX
from xpusdk.sdk.resolved import ResolvedSdk


class OtherSdkError(XpusdkError):
    """The caller, who knows the lockfile's other selections, adds the hint."""


def signs_of_another_sdk(
    wheel: Wheel, copies: Mapping[str, Copy], sdk: ResolvedSdk, layout: WheelLayout
) -> list[XpusdkError]:
    return [
        *_in_sbom(wheel, sdk),
        *_in_code(copies, sdk),
        *_in_features(wheel, sdk),
        *_in_version_fields(wheel, sdk, layout),
    ]


def unselected_stems(sdk: ResolvedSdk) -> set[str]:
    """The libraries that only other features put into a wheel."""
    selected = {library_stem(name) for each in vendored_libraries(sdk) for name in each.names}
    return set(map(library_stem, sdk.plan.unselected_libraries)) - selected


def _in_sbom(wheel: Wheel, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    if (recorded := sbom.of_wheel(wheel)) is None:
        return
    if recorded.selection != sdk.plan.selection:
        yield XpusdkError(
            "its SBOM names another selection",
            expected=str(sdk.plan.selection),
            found=str(recorded.selection),
        )
        return
    pinned = sbom.origins(sdk)
    for name in sorted(pinned.keys() | recorded.origins.keys()):
        if pinned.get(name) != recorded.origins.get(name):
            yield XpusdkError(
                f"its SBOM names another {name}",
                expected=str(pinned.get(name, "none")),
                found=str(recorded.origins.get(name, "none")),
            )


def _in_code(copies: Mapping[str, Copy], sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    for path, copy in copies.items():
        if copy.code == "other":
            archive = sdk.archive_of(copy.library)
            yield XpusdkError(f"{path} does not have the code of {archive.label}")


def _in_features(wheel: Wheel, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    unselected = unselected_stems(sdk)
    for path, (_, binary) in wheel.binaries.items():
        if library_stem(basename(path)) in unselected:
            yield XpusdkError(f"it holds {path}, which this selection does not use")
            continue
        for name in binary.needed:
            if library_stem(basename(name)) in unselected:
                yield XpusdkError(f"{path} needs {name}, which this selection does not use")


def _in_version_fields(
    wheel: Wheel, sdk: ResolvedSdk, layout: WheelLayout
) -> Iterator[XpusdkError]:
    found = version_module.fields_of(wheel, layout)
    for field, value in sdk.plan.version_fields.items():
        if found.get(field, FIELD_OFF) not in (FIELD_OFF, value, value.removesuffix(LOCAL_SUFFIX)):
            yield XpusdkError(
                f"its {layout.version_module}.{field}() is another version",
                expected=value,
                found=found[field],
            )
