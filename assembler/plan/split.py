"""How a wheel and the shared wheel with its SDK name each other."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from xpusdk.assembler.generate import sbom
from xpusdk.assembler.inventory import Inventory
from xpusdk.assembler.read.wheel import WheelName, glibc_arch, parse_name
from xpusdk.errors import XpusdkError
from xpusdk.events import Note
from xpusdk.lockfile.plan import Plan
from xpusdk.sdk.install_paths import installs_outside_site, layout_of
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import join


def sdk_for_split(sdk: ResolvedSdk, project: str | None) -> ResolvedSdk:
    """Return the SDK as a split with this shared project lays it out."""
    plan = plan_for_split(sdk.plan, project)
    return sdk if plan is sdk.plan else replace(sdk, plan=plan)


def plan_for_split(plan: Plan, project: str | None) -> Plan:
    """Return the plan with the SDK in the shared project's folder. Its recipe stays the same.

    pip installs the shared wheel first. When it then removes a release that was not split, it
    deletes every path that this one had. So the shared wheel must use none of them.
    """
    if not (project and plan.wheel) or is_in_folder_of(project, plan.wheel.library_dir):
        return plan
    layout, usage = plan.wheel, plan.usage
    if not is_found_through_xpusdk(plan):
        # All files keep their places relative to each other, for libraries that look around.
        prefix = layout.prefix and join(project, layout.prefix)
        layout = layout._replace(library_dir=join(project, layout.library_dir), prefix=prefix)
        copies = (
            (pattern, join(project, folder))
            for pattern, folder in usage.wheel_files
            if not (installs_outside_site(folder) or is_in_folder_of(project, folder))
        )
        usage = usage._replace(wheel_files=(*usage.wheel_files, *copies))
    elif layout.prefix:
        layout = layout._replace(library_dir=f"{project}/lib", prefix=project)
    else:
        layout = layout._replace(library_dir=f"{project}/libs")
    return plan._replace(wheel=layout, usage=usage, stated=plan.stated or plan)


def is_in_folder_of(project: str, path: str) -> bool:
    """Return whether a path lies in `project`, or in a folder such as `project.libs`."""
    return re.split(r"[/.]", path)[0] == project


def known_library_dir(plan: Plan) -> str:
    """Return where the project's code expects the libraries. After a move, stubs lie there."""
    return layout_of(plan if is_found_through_xpusdk(plan) else plan.stated or plan).library_dir


def shared_part(project: str, files: Inventory) -> Inventory:
    """Return the SDK files that go into the shared wheel. Each other wheel has the rest."""
    return {path: file for path, file in files.items() if is_in_folder_of(project, path)}


def is_found_through_xpusdk(plan: Plan) -> bool:
    """Return whether only search paths and `library-module` lead to the SDK's files."""
    usage = plan.usage
    is_opened = bool(usage.dlopen or usage.vendor) and not plan.layout.library_module
    return not (is_opened or usage.wheel_files or usage.served_by)


def shared_version(name: WheelName, sdk_identity: str) -> str:
    """Return the project's version. A requirement cannot name a build tag, so then it is longer."""
    if not name.build:
        return name.version
    version, number = Version(name.version), hashlib.sha256(sdk_identity.encode()).hexdigest()[:8]
    rest = str(version).removeprefix(version.base_version)
    return f"{version.base_version}.{int(number, 16) + 1}{rest}"


def shared_name(name: WheelName, recorded: sbom.Recorded | None) -> WheelName | None:
    """Return the project and version of the shared wheel, if this is either half of a split."""
    if recorded is None or recorded.shared is None:
        return None
    return WheelName(recorded.shared, recorded.shared_version or name.version)


def is_shared(name: WheelName, recorded: sbom.Recorded | None) -> bool:
    """Return whether it is the wheel that holds the SDK's files for others."""
    shared = shared_name(name, recorded)
    return bool(shared and canonicalize_name(shared.project) == canonicalize_name(name.project))


def requirement(shared: WheelName) -> str:
    """Return the line for METADATA. With `==1.0`, an installer would also take 1.0+other."""
    return f"{shared.project}==={Version(shared.version)}"


def shared_wheel_of(
    path: Path, recorded: sbom.Recorded | None, others: Sequence[Path]
) -> Path | None:
    """Return the wheel with the SDK's files, from `others` or beside this one, after a split."""
    name = parse_name(path)
    if (shared := shared_name(name, recorded)) is None or is_shared(name, recorded):
        return None
    start = f"{shared.project}-{shared.version}-"
    for other in (*others, *sorted(path.parent.glob("*.whl"))):
        if other.name.startswith(start) and other.name.endswith(f"_{_arch(name)}.whl"):
            return other
    raise XpusdkError(
        f"the SDK wheel {start}py3-none-*.whl was not found",
        hint="pass it too, or put it in the same folder",
    )


def require_no_rival(
    name: WheelName, new: sbom.Recorded, staying: Mapping[Path, sbom.Recorded], *, is_changed: bool
) -> None:
    """Fail if wheels that stay in the folder use this shared wheel's name for another SDK.

    `is_changed` says that it replaces a shared wheel that has other files.
    """
    for path, old in staying.items():
        other = parse_name(path)
        if shared_name(other, old) != shared_name(name, new) or _arch(other) != _arch(name):
            continue
        has_other_files = old.files != new.files if is_shared(other, old) else is_changed
        if has_other_files or (old.selection, old.origins) != (new.selection, new.origins):
            raise XpusdkError(
                "this earlier wheel has the same version and another SDK, so they cannot be mixed",
                where=path,
                hint="give the new wheels another version or a build tag, choose another folder "
                "with -w, or remove the earlier wheels",
            )


def upgrade_notes(shared: WheelName, paths: Sequence[str]) -> Iterator[Note]:
    """Yield a warning if the shared wheel installs among the project's files, as up to 0.3.0."""
    if inside := [path for path in paths if not is_in_folder_of(shared.project, path)]:
        yield Note(
            f"if an earlier release was not split, `pip install -U` deletes {inside[0]} and the "
            "other shared files when it removes that release: `xpusdk wheel --split` avoids that",
            "warning",
        )


def require_safe_upgrade(
    main: WheelName, shared: sbom.Recorded, staying: Mapping[Path, sbom.Recorded]
) -> None:
    """Fail if the folder has an earlier release whose removal would delete shared files."""
    for path, old in staying.items():
        other = parse_name(path).normalised
        is_earlier = other.project == main.project and Version(other.version) < Version(
            main.version
        )
        if is_earlier and (both := sorted(old.files.keys() & shared.files.keys())):
            raise XpusdkError(
                f"this earlier release has {both[0]} too, so `pip install -U` would delete it",
                where=path,
                hint="give --split another name, or choose another `library-dir`",
            )


def _arch(name: WheelName) -> str | None:
    return glibc_arch(name.platforms[0])
