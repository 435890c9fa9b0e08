"""The part of the proof that finds the data which shipped files name by a path."""

from __future__ import annotations

from collections.abc import Iterator
from glob import escape

from xpusdk.assembler.inventory import File, Inventory
from xpusdk.assembler.plan.python_code import python_sources
from xpusdk.assembler.proof.loading import Finding
from xpusdk.assembler.proof.programs import absent_programs
from xpusdk.assembler.proof.verdict import errors_among
from xpusdk.assembler.read.wheel import Wheel
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Report
from xpusdk.lockfile import write
from xpusdk.sdk.install_paths import usual_prefix
from xpusdk.sdk.prefix import is_covered
from xpusdk.sdk.python_paths import data_folders, expectations
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.tree import Entry


def can_be_rewritten(file: File) -> bool:
    """Only a library is in the memory of the process that imports the package."""
    return bool(file.binary and not file.binary.is_program)


def require_data(wheel: Wheel, sdk: ResolvedSdk, files: Inventory, report: Report) -> None:
    """Fail on each path that will not be found, unless the project does without it."""
    problems = errors_among(lost_data(wheel, sdk, files), report)
    hint = None
    if lost := sorted({str(path) for each in problems for path in each.subject}):
        line = f"unused-paths = {write.value(lost)}"
        hint = f"if the project does without these paths, add `{line}` under [[uses]]"
    if problems:
        raise XpusdkError("the wheel would not find its data", problems=problems, hint=hint)


def lost_data(wheel: Wheel, sdk: ResolvedSdk, files: Inventory) -> Iterator[Finding]:
    """Yield the paths and programs that will not be found."""
    texts = sdk.texts_read_by(f.origin for f in files.values() if f.origin and can_be_rewritten(f))
    for place, file in files.items():
        if file.origin and file.role != "stub":
            can_be_told = can_be_rewritten(file) or place in texts
            yield from _lost_paths(place, file, file.origin, sdk, can_be_told=can_be_told)
            if unknown := _perhaps_elsewhere(file.origin, sdk):
                text = f"{place} names {', '.join(unknown)} by conda's build prefix"
                yield Note(f"{text}. If another package has that, add it too")
    yield from _lost_plugins(sdk, files)
    yield from absent_programs(wheel, sdk, files)
    yield from _unmet_expectations(wheel, sdk, files)


def _lost_paths(
    place: str, file: File, origin: Entry, sdk: ResolvedSdk, *, can_be_told: bool
) -> Iterator[XpusdkError]:
    known = list(sdk.plan.usage.unused_paths)
    if origin.value not in sdk.placeholders:
        named = sdk.vendor_data.paths_named_by(file.binary, origin.value) if file.binary else []
        how = "by the absolute path that the vendor's installer gives it"
        hint = "ship that with `wheel-files`, and let your code tell the library where it is"
    else:
        named, how = sdk.data_paths_of(origin), "by conda's build prefix"
        hint = "only a library and the text files that it reads can be told another prefix"
        if can_be_told:
            # Whoever fills a folder in a step also chooses which of its files ship.
            placed = filter(sdk.ships_below_prefix, sdk.prefix.placed_for(origin, sdk.tree))
            known += (*_shipped(sdk), *map(escape, placed))
            hint = _how_to_ship(sdk)
    if lost := [path for path in named if not is_covered(path, known)]:
        what = f"{place} will not find {', '.join(lost)}, which it names {how}"
        yield XpusdkError(what, subject=tuple(lost), hint=hint)


def _lost_plugins(sdk: ResolvedSdk, files: Inventory) -> Iterator[XpusdkError]:
    shipped = {file.origin.value for file in files.values() if file.origin}
    for place, file in files.items():
        if not (file.origin and file.binary) or file.role == "stub":
            continue
        for folder, plugins in sdk.prefix.unnamed_plugins(file.origin).items():
            if shipped.isdisjoint(plugins) and not is_covered(folder, sdk.plan.usage.unused_paths):
                yield XpusdkError(
                    f"{place} will not find its plugins in {folder}, whose path it puts together",
                    subject=(folder,),
                    hint="list that folder in `prefix-files`, and let your code tell the library "
                    "where it is. If your users install the whole package, list its library under "
                    "`host-libraries`",
                )


def _perhaps_elsewhere(origin: Entry, sdk: ResolvedSdk) -> list[str]:
    """A conda package from a URL comes without its dependencies, which may hold its data."""
    if origin.value not in sdk.placeholders or sdk.plan.archives[origin.component].source.is_prefix:
        return []
    named = sdk.prefix.spelled_in(origin)
    absent = (p for p in named if not (sdk.prefix.packages.locate(p) or sdk.tree.locate(p)))
    return [path for path in absent if not is_covered(path, sdk.plan.usage.unused_paths)]


def _shipped(sdk: ResolvedSdk) -> list[str]:
    """With no `prefix`, a project that ships the data tells the library itself where it is."""
    usage = sdk.plan.usage
    if sdk.plan.layout.prefix:
        return [glob for glob in usage.prefix_files if any(sdk.tree.glob(glob))]
    return [glob.removesuffix("/**").removesuffix("/*") for glob, _ in usage.wheel_files]


def _how_to_ship(sdk: ResolvedSdk) -> str:
    hint = "copy each path in a step, and list it in `prefix-files` under [[uses]]"
    if not sdk.plan.layout.prefix:
        prefix = usual_prefix(sdk.plan.layout.library_dir)
        hint += f". Add `prefix = {write.value(prefix)}` under [wheel]"
    return hint


def _unmet_expectations(wheel: Wheel, sdk: ResolvedSdk, files: Inventory) -> Iterator[XpusdkError]:
    """Python code may look for a library's data in its own package, and not ask the library."""
    if not (folders := data_folders(sdk.plan.usage.prefix_files)):
        return
    expected: dict[str, dict[str, str]] = {}
    for module, source in python_sources(wheel):
        for folder, prefix in expectations(module, source, folders):
            expected.setdefault(folder, {})[f"{prefix}/{folder}"] = module
    for folder, places in expected.items():
        if not any(path.startswith(f"{place}/") for place in places for path in files):
            place, module = min(places.items())
            line = f"wheel-files = {write.value({f'{folder}/**': place})}"
            yield XpusdkError(
                f"{module} looks for {folder} in {place}, and the wheel has it elsewhere",
                hint=f"set `prefix = {write.value(place.removesuffix(f'/{folder}'))}` under "
                f"[wheel], or add `{line}` under [[uses]]",
            )
