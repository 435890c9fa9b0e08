"""The steps from a built wheel to one that holds the SDK."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from xpusdk.assembler import sbom, version_module
from xpusdk.assembler.blueprint import Blueprint, Placed, make_blueprint
from xpusdk.assembler.copies import find_copies
from xpusdk.assembler.deflate import deflate_bytes
from xpusdk.assembler.member import Member
from xpusdk.assembler.packer import Packer
from xpusdk.assembler.proof import Verdict, prove
from xpusdk.assembler.provenance import OtherSdkError, signs_of_another_sdk
from xpusdk.assembler.record import format_record
from xpusdk.assembler.tag import require_earned
from xpusdk.assembler.wheel import Wheel, WheelName
from xpusdk.assembler.wheel_metadata import require_platform, retagged
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Progress, Report
from xpusdk.lockfile.model import WheelLayout
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry


class Options(NamedTuple):
    link: Sequence[str]
    plat: str | None
    replace_sdk: bool


class Assembly(NamedTuple):
    """A proven wheel that is ready to be written."""

    name: WheelName
    members: list[tuple[str, Member]]
    blueprint: Blueprint
    verdict: Verdict


def assemble(
    wheel: Wheel,
    sdk: ResolvedSdk,
    layout: WheelLayout,
    options: Options,
    packer: Packer,
    report: Report,
) -> Assembly:
    wheel.require_whole()
    require_platform(wheel, sdk.plan)
    copies = find_copies(wheel, sdk)
    if not options.replace_sdk and (signs := signs_of_another_sdk(wheel, copies, sdk, layout)):
        what = f"the wheel was built with another SDK than {sdk.plan.selection}"
        raise OtherSdkError(what, where=wheel.path, problems=signs)
    recorded = sbom.of_wheel(wheel)
    (scratch := packer.scratch_path()).mkdir()
    added_before = recorded.files if recorded else ()
    blueprint = make_blueprint(
        wheel, copies, sdk, layout.library_dir, options.link, added_before, scratch
    )
    verdict = _proven(wheel, blueprint, sdk, report)
    if options.plat:
        require_earned(options.plat, verdict.tag, sdk.plan.arch)
    name = wheel.name._replace(platform=options.plat or verdict.tag.platform)

    changed = dict(_binaries(wheel, blueprint, packer, report))
    sources = _other_sdk_files(wheel, sdk)
    for path, entry in sources.items():
        changed[path] = packer.sdk_file(entry, path)
        old = wheel.members.get(wheel.member_for(path))
        if old and old.sha256 != changed[path].sha256 and path not in blueprint.removed:
            report(Note(f"{path} is replaced by the one from {entry.component}"))
    added = _added_files(blueprint, sources, changed, packer)
    removed = set(blueprint.removed)
    if layout.version_module and sdk.plan.version_fields:
        path = version_module.module_path(wheel, layout.version_module)
        source = version_module.with_fields(wheel.read(path), sdk.plan.version_fields, path)
        changed[path] = deflate_bytes(source)
        folder, file = posixpath.split(path.removesuffix("py"))
        bytecode = posixpath.join(folder, "__pycache__", file)
        removed.update(other for other in wheel.installed if other.startswith(bytecode))
    changed[f"{wheel.dist_info}/WHEEL"] = deflate_bytes(retagged(wheel, name))
    changed[f"{wheel.dist_info}/{sbom.PATH}"] = deflate_bytes(sbom.write(name, sdk, added))
    return Assembly(name, _in_order(wheel, changed, removed), blueprint, verdict)


def _proven(wheel: Wheel, blueprint: Blueprint, sdk: ResolvedSdk, report: Report) -> Verdict:
    files = {path: placed.result for path, placed in blueprint.binaries.items()}
    vendored = {path for path, placed in blueprint.binaries.items() if placed.library}
    verdict = prove(files, vendored, sdk)
    for note in (*map(Note, wheel.notes), *verdict.notes):
        report(note)
    if verdict.problems:
        raise XpusdkError("the wheel would not load", where=wheel.path, problems=verdict.problems)
    return verdict


def _binaries(
    wheel: Wheel, blueprint: Blueprint, packer: Packer, report: Report
) -> Iterator[tuple[str, Member]]:
    work = {path: each for path, each in blueprint.binaries.items() if each.library or each.patch}
    sizes = {
        path: each.library.entry.size if each.library else wheel.binaries[path].file.stat().st_size
        for path, each in work.items()
        if not isinstance(each.source, bytes)
    }
    task, done, total = f"packing {wheel.name.project}", 0, sum(sizes.values())
    for path, placed in work.items():
        report(Progress(task, done, total))
        yield path, _packed(wheel, path, placed, packer)
        done += sizes.get(path, 0)
    report(Progress(task, done, total, finished=True))


def _packed(wheel: Wheel, path: str, placed: Placed, packer: Packer) -> Member:
    binary, source, library, patch = placed
    if isinstance(source, bytes):
        return deflate_bytes(source)._replace(executable=True)
    if source is None:
        assert library is not None
        return packer.sdk_file(library.entry, path, patch and (binary, patch))
    member = wheel.members[wheel.installed[source]]
    if patch is None:
        return member
    patched = packer.patched(wheel.binaries[source].file, binary, patch, path)
    return patched._replace(executable=member.executable)


def _other_sdk_files(wheel: Wheel, sdk: ResolvedSdk) -> dict[str, Entry]:
    licences = f"{wheel.dist_info}/licenses/xpusdk"
    files = sdk.wheel_files() | {f"{licences}/{path}": entry for path, entry in sdk.licences()}
    for path, entry in files.items():
        if not path.isprintable() or "\\" in path:
            raise XpusdkError(
                f"{entry.component} has a file whose name a wheel cannot hold",
                found=path,
                expected="printable UTF-8 with no backslash",
                hint="narrow `wheel-files` or `license-files`, or remove the file in a step",
            )
    return files


def _added_files(
    blueprint: Blueprint,
    sources: Mapping[str, Entry],
    members: Mapping[str, Member],
    packer: Packer,
) -> dict[str, sbom.AddedFile]:
    added = {
        path: sbom.AddedFile(entry.component, members[path].sha256, members[path].sha256)
        for path, entry in sources.items()
    }
    for path, (_, source, library, _) in blueprint.binaries.items():
        if path in sources:
            raise XpusdkError(f"`wheel-files` would overwrite the binary {path}")
        if library:
            original = None if isinstance(source, bytes) else packer.sha256(library.entry, path)
            added[path] = sbom.AddedFile(library.entry.component, members[path].sha256, original)
    return added


def _in_order(
    wheel: Wheel, changed: Mapping[str, Member], removed: set[str]
) -> list[tuple[str, Member]]:
    """By name, with .dist-info last and RECORD at the very end."""
    members = {
        name: wheel.members[name] for path, name in wheel.installed.items() if path not in removed
    }
    members.update((wheel.member_for(path), member) for path, member in changed.items())
    folders = {str(folder) for path in changed for folder in Path(wheel.member_for(path)).parents}
    if clash := sorted(folders & members.keys()):
        raise XpusdkError(f"the wheel has a file {clash[0]}, where the SDK needs a folder")
    ordered = sorted(
        members.items(), key=lambda item: (item[0].startswith(f"{wheel.dist_info}/"), item[0])
    )
    record = f"{wheel.dist_info}/RECORD"
    return [*ordered, (record, deflate_bytes(format_record(ordered, record)))]
