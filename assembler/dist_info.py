"""The files that describe an assembled wheel, and the order of its members."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from pathlib import PurePosixPath

from packaging.utils import canonicalize_name

from xpusdk.assembler import sbom, version_module
from xpusdk.assembler.recipe import RECIPE
from xpusdk.assembler.split import is_shared, requirement, shared_name
from xpusdk.assembler.wheelfile import metadata
from xpusdk.assembler.wheelfile.member import Member, deflate_bytes
from xpusdk.assembler.wheelfile.wheel import Wheel, WheelName
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.write import recipe_of
from xpusdk.sdk.resolved import ResolvedSdk


def generated_files(
    wheel: Wheel, name: WheelName, sdk: ResolvedSdk, old: sbom.Recorded | None, new: sbom.Recorded
) -> dict[str, bytes | None]:
    """By install path. None stands for a file that must go."""
    info, plan = wheel.dist_info, sdk.plan
    files: dict[str, bytes | None] = {
        f"{info}/WHEEL": metadata.retagged(wheel.read(f"{info}/WHEEL"), name),
        f"{info}/{RECIPE}": recipe_of(plan).encode(),
        f"{info}/{sbom.PATH}": sbom.write(name, sdk, new),
    }
    if is_shared(name, new):
        return files | {f"{info}/METADATA": _shared_metadata(name)}
    was, now = shared_name(name, old), shared_name(name, new)
    if was or now:
        text = wheel.read(f"{info}/METADATA") or b""
        # Release 0.2.0 wrote `==`.
        dropped = [requirement(was), f"{was.project}=={was.version}"] if was else []
        added = [requirement(now)] if now else []
        files[f"{info}/METADATA"] = metadata.with_requirements(text, dropped, added)
    if plan.layout.version_module and plan.version_fields:
        path = version_module.module_path(wheel, plan.layout.version_module)
        files[path] = version_module.with_fields(wheel.read(path), plan.version_fields, path)
        folder, file = posixpath.split(path.removesuffix("py"))
        bytecode = posixpath.join(folder, "__pycache__", file)
        files |= {other: None for other in wheel.installed if other.startswith(bytecode)}
    return files


def in_order(
    wheel: Wheel, packed: Mapping[str, Member], generated: Mapping[str, bytes | None]
) -> list[tuple[str, Member]]:
    """By name, with .dist-info last and RECORD at the very end."""
    files = {path: member for path, member in packed.items() if path not in generated}
    files |= {path: deflate_bytes(data) for path, data in generated.items() if data is not None}
    new = files.keys() - wheel.installed.keys()
    if (
        clash := {str(folder) for path in new for folder in PurePosixPath(path).parents}
        & files.keys()
    ):
        raise XpusdkError(f"the wheel has a file {min(clash)}, where the SDK needs a folder")
    if clash := new & {posixpath.dirname(path) for path in files}:
        raise XpusdkError(f"the wheel has a folder {min(clash)}, where the SDK needs a file")
    ordered = sorted(
        ((wheel.member_for(path), member) for path, member in files.items()),
        key=lambda item: (item[0].startswith(f"{wheel.dist_info}/"), item[0]),
    )
    record = f"{wheel.dist_info}/RECORD"
    return [*ordered, (record, deflate_bytes(metadata.format_record(ordered, record)))]


def _shared_metadata(name: WheelName) -> bytes:
    summary = "The binary SDK of the packages that require this one"
    return (
        f"Metadata-Version: 2.1\nName: {canonicalize_name(name.project)}\nVersion: {name.version}\n"
        f"Summary: {summary}\nDescription-Content-Type: text/plain\n\n{summary}.\n"
    ).encode()
