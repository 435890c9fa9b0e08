"""Which SDK a wheel was built with: the copies that it holds, and the signs of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from posixpath import basename
from typing import Literal, NamedTuple

from xpusdk.assembler import sbom, version_module
from xpusdk.assembler.vendoring import Catalog
from xpusdk.assembler.wheelfile.wheel import Wheel
from xpusdk.elf.binary import Binary
from xpusdk.elf.stub import is_stub
from xpusdk.errors import XpusdkError
from xpusdk.files import fingerprint_of
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import FIELD_OFF, LOCAL_SUFFIX, Archive, Plan, covering_plans
from xpusdk.lockfile.selection import Selection, flags_for
from xpusdk.sdk.libraries import Library, library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Tree

LICENCES = "licenses/xpusdk"
_REPLACE = "--replace-sdk puts the selected SDK in its place"


class OtherSdkError(XpusdkError):
    """The caller, who knows the lockfile's other selections, adds the hint."""


class Copy(NamedTuple):
    """A file of the wheel that is, or was, one of the SDK's libraries."""

    library: Library
    # A stub has no code.
    code: Literal["same", "other", "none"]
    is_identical: bool = False


def find_copies(wheel: Wheel, catalog: Catalog) -> dict[str, Copy]:
    """By install path.

    SDKs bundle common libraries, and wheels have their own. So other code under a name that the
    lockfile has no use for is the wheel's own, unless it lies unused beside another SDK.
    """
    found = (
        (path, _as_copy(path, binary, catalog)) for path, binary in _native(wheel, catalog).items()
    )
    alike = {path: copy for path, copy in found if copy}
    sdk = catalog.sdk
    declared = {each.library.name for each in catalog.declared.values()}
    linked = {sdk.libraries[name].name for name in sdk.usage.link if name in sdk.libraries}

    def is_wanted(path: str) -> bool:
        # Under a hashed name, another build of a common library is in no one's way.
        is_hashed = without_hash(basename(path)) != basename(path)
        return alike[path].library.name in (linked if is_hashed else declared)

    other = {path for path, copy in alike.items() if copy.code == "other"}
    own = {path for path in other if not is_wanted(path)}
    if other - own:
        rest = (binary for path, binary in wheel.binaries.items() if path not in alike)
        needed = {name for binary in rest for name in binary.needed}
        own = {path for path in own if basename(path) in needed}
    return {path: copy for path, copy in alike.items() if path not in own}


def damaged_copies(wheel: Wheel, catalog: Catalog) -> list[str]:
    return [path for path in wheel.damaged_binaries if catalog.named(path)]


def strays(wheel: Wheel, catalog: Catalog) -> list[str]:
    """The libraries that only other features put into a wheel."""
    plain = (
        path for path in _native(wheel, catalog) if without_hash(basename(path)) == basename(path)
    )
    return [path for path in plain if catalog.is_unselected(path)]


def added_before(wheel: Wheel, recorded: sbom.Recorded, plan: Plan) -> list[str]:
    """Anyone can edit an SBOM. So a file must also be unchanged, and lie where an SDK's would."""

    def is_in_place(path: str) -> bool:
        if path in wheel.binaries and path.startswith(f"{plan.layout.library_dir}/"):
            return True
        return path.startswith(f"{wheel.dist_info}/{LICENCES}/") or any(
            path.startswith(f"{folder}/") and fnmatchcase(basename(path), basename(pattern))
            for pattern, folder in plan.usage.wheel_files
        )

    return [
        path
        for path, file in recorded.files.items()
        if path in wheel.installed
        and wheel.installed[path].sha256 == file.sha256
        and is_in_place(path)
    ]


def signs_of_another_sdk(
    wheel: Wheel, recorded: sbom.Recorded | None, copies: Mapping[str, Copy], catalog: Catalog
) -> list[XpusdkError]:
    return [
        *(_in_sbom(recorded, catalog.sdk) if recorded else ()),
        *(
            XpusdkError(
                f"{path} does not have the code of {catalog.sdk.archive_of(copy.library).label}"
            )
            for path, copy in copies.items()
            if copy.code == "other"
        ),
        *_in_features(wheel, catalog),
        *_in_version_fields(wheel, catalog.sdk.plan),
    ]


def hint_for_other_sdk(
    wheel: Wheel,
    recorded: sbom.Recorded | None,
    lockfile: Lockfile,
    selected: Plan,
    stored: Callable[[Archive], Tree | None],
) -> str:
    """Tries the selections whose archives are `stored`; it downloads nothing for a hint."""
    if recorded:
        if (
            recorded.selection != selected.selection
            and recorded.selection.distro in lockfile.distros
        ):
            return f"{_flags(lockfile, recorded.selection)} would match it; {_REPLACE}"
        return f"build it again with the pinned SDK; or {_REPLACE}"
    distros = [name for name, arch in lockfile.distros.items() if arch == selected.arch]
    distros.sort(key=lambda name: name != selected.selection.distro)
    untried: dict[str, None] = {}
    for plan in covering_plans(lockfile, distros):
        at_hand = {name: tree for name, each in plan.archives.items() if (tree := stored(each))}
        if len(at_hand) < len(plan.archives):
            if len(flags := flags_for(lockfile, plan.selection)) == 1:
                untried[flags[0]] = None
        elif _matches(wheel, plan, at_hand):
            return f"{_flags(lockfile, plan.selection)} would match it; {_REPLACE}"
    others = f"if it was built with other flags, give those ({', '.join(untried)}); else "
    return f"{others if untried else ''}build it again with the pinned SDK; or {_REPLACE}"


def _native(wheel: Wheel, catalog: Catalog) -> dict[str, Binary]:
    arch = catalog.sdk.plan.arch
    return {path: binary for path, binary in wheel.binaries.items() if binary.target.arch == arch}


def _as_copy(path: str, binary: Binary, catalog: Catalog) -> Copy | None:
    """By its name or SONAME, in any version, and with or without a hash in it."""
    names = [basename(path), basename(binary.soname or path)]
    if binary.is_program or any(map(catalog.sdk.is_host_library, names)):
        return None
    names += [without_hash(name) for name in names]
    namesakes = [
        each for name in (*names, *map(library_stem, names)) for each in catalog.namesakes(name)
    ]
    if not namesakes:
        return None
    fingerprint = fingerprint_of(binary.symbols.path)
    for library in {each.entry.value: each for each in namesakes}.values():
        if catalog.sdk.libraries.is_build_of(library, binary, fingerprint):
            return Copy(library, "same", is_identical=fingerprint == library.entry.value)
    return Copy(namesakes[0], "none" if is_stub(binary) else "other")


def _in_sbom(recorded: sbom.Recorded, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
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


def _in_features(wheel: Wheel, catalog: Catalog) -> Iterator[XpusdkError]:
    held = strays(wheel, catalog)
    names = set(map(basename, wheel.binaries.keys() - held))
    for path, binary in _native(wheel, catalog).items():
        if path in held:
            yield XpusdkError(f"it holds {path}, which this selection does not use")
            continue
        for name in binary.needed:
            if name not in names and catalog.is_unselected(name):
                yield XpusdkError(f"{path} needs {name}, which this selection does not use")


def _in_version_fields(wheel: Wheel, plan: Plan) -> Iterator[XpusdkError]:
    found = version_module.fields_of(wheel, plan.layout)
    for field, value in plan.version_fields.items():
        if found.get(field, FIELD_OFF) not in (FIELD_OFF, value, value.removesuffix(LOCAL_SUFFIX)):
            yield XpusdkError(
                f"its {plan.layout.version_module}.{field}() is another version",
                expected=value,
                found=found[field],
            )


def _matches(wheel: Wheel, plan: Plan, contents: Mapping[str, Tree]) -> bool:
    try:
        catalog = Catalog(ResolvedSdk(plan, contents))
        return not signs_of_another_sdk(wheel, None, find_copies(wheel, catalog), catalog)
    except XpusdkError:
        return False


def _flags(lockfile: Lockfile, selection: Selection) -> str:
    flags = flags_for(lockfile, selection)
    return f"`{' '.join(flags)}`" if flags else f"the default selection ({selection})"
