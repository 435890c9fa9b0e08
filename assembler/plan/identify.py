"""Which SDK a wheel was built with: the copies that it holds, and the signs of another."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from posixpath import basename, dirname
from typing import Literal, NamedTuple

from xpusdk.assembler.generate import sbom, version_module
from xpusdk.assembler.inventory import LICENCES
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.elf.binary import Binary
from xpusdk.elf.stub import is_stub
from xpusdk.errors import XpusdkError
from xpusdk.files import fingerprint_of, sha256_of
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import FIELD_OFF, LOCAL_SUFFIX, Plan, covering_plans
from xpusdk.lockfile.selection import Selection, flags_for
from xpusdk.sdk.install_paths import layout_of
from xpusdk.sdk.libraries import Library, library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import raw

_REPLACE = "--replace-sdk puts the selected SDK in its place"


class OtherSdkError(XpusdkError):
    """The caller, who knows the lockfile's other selections, adds the hint."""


class Copy(NamedTuple):
    """A file of the wheel that is, or was, one of the SDK's libraries."""

    library: Library
    # A stub has no code.
    code: Literal["same", "other", "none"]
    is_identical: bool = False


def find_copies(wheel: Wheel, sdk: ResolvedSdk) -> dict[str, Copy]:
    """Return the wheel's copies of the SDK's libraries, by install path."""
    found = ((path, _as_copy(path, binary, sdk)) for path, binary in _native(wheel, sdk).items())
    alike = {path: copy for path, copy in found if copy}
    own = _own_namesakes(wheel, alike, sdk)
    return {path: copy for path, copy in alike.items() if path not in own}


def _own_namesakes(wheel: Wheel, alike: Mapping[str, Copy], sdk: ResolvedSdk) -> set[str]:
    """SDKs bundle common libraries, and wheels have their own.

    So other code under a name that the lockfile has no use for is the wheel's own, unless it lies
    unused beside another SDK.
    """
    if not (other := {path for path, copy in alike.items() if copy.code == "other"}):
        return other
    if (own := _unwanted(other, alike, sdk)) == other:
        return own
    rest = (binary for path, binary in wheel.binaries.items() if path not in alike)
    needed = {name for binary in rest for name in binary.needed}
    return {path for path in own if basename(path) in needed}


def _unwanted(paths: set[str], alike: Mapping[str, Copy], sdk: ResolvedSdk) -> set[str]:
    """Under a hashed name, another build of a common library is in no one's way."""
    linked = {sdk.libraries[name].name for name in sdk.usage.link if name in sdk.libraries}
    wanted = linked.union(each.name for each in sdk.resolver.vendored())
    return {p for p in paths if alike[p].library.name not in (linked if _is_hashed(p) else wanted)}


def _is_hashed(path: str) -> bool:
    return without_hash(basename(path)) != basename(path)


def damaged_copies(wheel: Wheel, sdk: ResolvedSdk) -> list[str]:
    """Return the damaged files that have the name of one of the SDK's libraries."""
    answers = (
        (path, sdk.resolver.resolve(None, basename(path))) for path in wheel.damaged_binaries
    )
    return [path for path, answer in answers if answer.server in ("vendored", "provided")]


def strays(wheel: Wheel, sdk: ResolvedSdk) -> list[str]:
    """Return the libraries that only other features put into a wheel."""
    return [p for p in _native(wheel, sdk) if not _is_hashed(p) and sdk.resolver.is_unselected(p)]


def added_before(wheel: Wheel, recorded: sbom.Recorded, plan: Plan) -> list[str]:
    """Anyone can edit an SBOM. So a file must also be unchanged, and lie where an SDK's would."""

    folders = tuple(f"{layout_of(each).library_dir}/" for each in (plan, plan.stated or plan))

    def is_in_place(path: str) -> bool:
        if path in wheel.binaries and path.startswith(folders):
            return True
        if (prefix := layout_of(plan).prefix) and path.startswith(f"{prefix}/"):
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
    wheel: Wheel, recorded: sbom.Recorded | None, copies: Mapping[str, Copy], sdk: ResolvedSdk
) -> list[XpusdkError]:
    """Return each sign that the wheel was built with another SDK than this one."""
    return [
        *_in_sbom(recorded, sdk),
        *(
            XpusdkError(f"{path} does not have the code of {sdk.archive_of(copy.library).label}")
            for path, copy in copies.items()
            if copy.code == "other"
        ),
        *_in_wheel_files(wheel, copies, sdk),
        *_in_features(wheel, sdk),
        *_in_links(wheel, recorded, copies, sdk),
        *_in_version_fields(wheel, sdk.plan),
    ]


def hint_for_other_sdk(
    wheel: Wheel,
    recorded: sbom.Recorded | None,
    lockfile: Lockfile,
    selected: Plan,
    stored: Callable[[Plan], ResolvedSdk | None],
) -> str:
    """Return the way out. It tries the selections that are `stored`, and downloads nothing."""
    if recorded:
        if (
            recorded.selection != selected.selection
            and recorded.selection.distro in lockfile.distros
        ):
            return f"{_flags(lockfile, recorded.selection)} would match it; {_REPLACE}"
        return f"build it again with the pinned SDK; or {_REPLACE}"
    distros = [name for name, each in lockfile.distros.items() if each.arch == selected.arch]
    distros.sort(key=lambda name: name != selected.selection.distro)
    untried: dict[str, None] = {}
    for plan in covering_plans(lockfile, distros):
        with suppress(XpusdkError):
            sdk = stored(plan)
            if sdk and not signs_of_another_sdk(wheel, None, find_copies(wheel, sdk), sdk):
                return f"{_flags(lockfile, plan.selection)} would match it; {_REPLACE}"
            if sdk is None and len(flags := flags_for(lockfile, plan.selection)) == 1:
                untried[flags[0]] = None
    others = f"if it was built with other flags, give those ({', '.join(untried)}); else "
    return f"{others if untried else ''}build it again with the pinned SDK; or {_REPLACE}"


def _native(wheel: Wheel, sdk: ResolvedSdk) -> dict[str, Binary]:
    arch = sdk.plan.arch
    return {path: binary for path, binary in wheel.binaries.items() if binary.target.arch == arch}


def _as_copy(path: str, binary: Binary, sdk: ResolvedSdk) -> Copy | None:
    if binary.is_program or not (namesakes := _namesakes(path, binary, sdk)):
        return None
    fingerprint = fingerprint_of(binary.symbols.path)
    for library in {each.fingerprint: each for each in namesakes}.values():
        if sdk.libraries.is_build_of(library, binary, fingerprint):
            return Copy(library, "same", is_identical=fingerprint == library.fingerprint)
    return Copy(namesakes[0], "none" if is_stub(binary) else "other")


def _namesakes(path: str, binary: Binary, sdk: ResolvedSdk) -> list[Library]:
    """By its name or SONAME, in any version, and with or without a hash in it."""
    names = [basename(path), basename(binary.soname or path)]
    if any(map(sdk.is_host_library, names)) or names[0] in dict(sdk.usage.served_by).values():
        return []
    if len(binary.needed) == 1 and _is_hashed(binary.needed[0]) and is_stub(binary):
        # A private name for dlopen says nothing of its library.
        names += binary.needed
    elif is_stub(binary) and dirname(path) != layout_of(sdk.plan).library_dir:
        # Neither does the name that an input gave to its own copy.
        names.insert(0, basename(binary.needed[0]))
    names += list(map(without_hash, names))
    found = [each for n in (*names, *map(library_stem, names)) for each in sdk.catalog.namesakes(n)]
    # Plugins in several folders may all have one name.
    if found and (plugin := sdk.catalog.extras.get(path)):
        found.insert(0, plugin)
    # Under its public name, a library that the host can serve is the wheel's own affair.
    return [
        e for e in found if _is_hashed(path) or sdk.resolver.resolve(None, e.name).server != "host"
    ]


def _in_sbom(recorded: sbom.Recorded | None, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    if recorded is None:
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


def _in_wheel_files(
    wheel: Wheel, copies: Mapping[str, Copy], sdk: ResolvedSdk
) -> Iterator[XpusdkError]:
    """The wheel's code was compiled with the headers that it holds, so new ones would not fit."""
    for path, entry in sdk.wheel_files.items():
        if path not in wheel.installed or path in copies or path in wheel.damaged_binaries:
            continue
        if not _is_pinned_file(wheel, path, sdk):
            label = sdk.plan.archives[entry.component].label
            yield XpusdkError(f"{path} is not the file from {label}", subject=(path,))


def _is_pinned_file(wheel: Wheel, path: str, sdk: ResolvedSdk) -> bool:
    entry, binary = sdk.wheel_files[path], wheel.binaries.get(path)
    if wheel.installed[path].sha256 == sha256_of(entry.source):
        return True
    if binary and (library := sdk.catalog.extras.get(path)):
        fingerprint = fingerprint_of(binary.symbols.path)
        return is_stub(binary) or sdk.libraries.is_build_of(library, binary, fingerprint)
    if (placeholder := sdk.placeholders.get(entry.value)) and placeholder.is_text:
        # A copy from an SDK tree names that tree, wherever conda's placeholder was.
        parts = Path(entry.source).read_bytes().split(raw(placeholder.prefix))
        data = wheel.read(path) or b""
        size = (len(data) - sum(map(len, parts))) // max(len(parts) - 1, 1)
        return data == data[len(parts[0]) : len(parts[0]) + size].join(parts)
    return False


def _in_features(wheel: Wheel, sdk: ResolvedSdk) -> Iterator[XpusdkError]:
    held = strays(wheel, sdk)
    names = set(map(basename, wheel.binaries.keys() - held))
    for path, binary in _native(wheel, sdk).items():
        if path in held:
            yield XpusdkError(f"it holds {path}, which this selection does not use")
            continue
        for name in binary.needed:
            if name not in names and sdk.resolver.is_unselected(name):
                yield XpusdkError(f"{path} needs {name}, which this selection does not use")


def _in_links(
    wheel: Wheel, recorded: sbom.Recorded | None, copies: Mapping[str, Copy], sdk: ResolvedSdk
) -> Iterator[XpusdkError]:
    """The SDK may have a library anyway, and then only the version module would be wrong."""
    if recorded:
        return
    libraries = filter(None, map(sdk.libraries.get, sdk.plan.linked_with_features))
    names = {each.name for each in libraries if not sdk.resolver.is_unselected(each.name)}
    for path, binary in _native(wheel, sdk).items():
        for name in binary.needed:
            if name in names and path not in copies:
                yield XpusdkError(f"{path} links {name}, as only a build with another feature does")


def _in_version_fields(wheel: Wheel, plan: Plan) -> Iterator[XpusdkError]:
    found = version_module.fields_of(wheel, plan.layout)
    for field, value in plan.version_fields.items():
        fitting = (*version_module.NO_VERSION, value, value.removesuffix(LOCAL_SUFFIX))
        if found.get(field, FIELD_OFF) not in fitting:
            yield XpusdkError(
                f"its {plan.layout.version_module}.{field}() is another version",
                expected=value,
                found=found[field],
            )


def _flags(lockfile: Lockfile, selection: Selection) -> str:
    flags = flags_for(lockfile, selection)
    return f"`{' '.join(flags)}`" if flags else f"the default selection ({selection})"
