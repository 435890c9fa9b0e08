"""`xpusdk wheel`"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from xpusdk.assembler import sbom
from xpusdk.assembler.assemble import Assembly, Options
from xpusdk.assembler.wheel_reader import parse_name
from xpusdk.assembler.zip_writer import write_zip
from xpusdk.errors import XpusdkError, explained_os_errors
from xpusdk.events import Note, Report
from xpusdk.files import replacing
from xpusdk.lockfile.plan import Plan
from xpusdk.operations.assembling import Assembler
from xpusdk.operations.fetch import environment_for
from xpusdk.project import open_project, selected_plan, wheel_layout
from xpusdk.settings import DEFAULTS, AnyPath, Settings, is_offline, number_variable
from xpusdk.operations.source_build import build_wheel
from xpusdk.operations.supply import open_client


@dataclass(frozen=True)
class AssembledWheel:
    input: Path
    path: Path
    size: int
    earned_tag: str
    tag_reason: str | None
    # Install paths.
    libraries: tuple[str, ...]
    forwarders: tuple[str, ...]
    patched: tuple[str, ...]


@dataclass(frozen=True)
class WheelResult:
    distro: str
    features: tuple[str, ...]
    version_fields: Mapping[str, str]
    wheels: tuple[AssembledWheel, ...]


@explained_os_errors()
def wheel(
    inputs: Sequence[AnyPath],
    settings: Settings = DEFAULTS,
    *,
    wheel_dir: AnyPath = "wheelhouse",
    link: Sequence[str] = (),
    plat: str | None = None,
    replace_sdk: bool = False,
    build_isolation: bool = True,
) -> WheelResult:
    """Put the SDK into wheels, building project folders first. All appear, or none."""
    sources = [Path(source) for source in inputs]
    folders = [source for source in sources if source.is_dir()]
    for source in set(sources) - set(folders):
        source.stat()
        parse_name(source)
    timestamp = int(number_variable("SOURCE_DATE_EPOCH", 0))
    project = open_project(settings, *folders)
    wheel_layout(project.lockfile)
    plan = selected_plan(project.lockfile, settings)
    environment = environment_for(project, plan, settings, None) if folders else {}
    isolated = build_isolation and not is_offline(settings)
    results: dict[Path, AssembledWheel] = {}
    with open_client(settings) as client, ExitStack() as publishing:
        store, report = client.store, settings.report
        assembler = Assembler(project.lockfile, plan, client, Options(link, plat, replace_sdk))
        for source in sources:
            built = source
            if source in folders:
                built = build_wheel(
                    source, store.new_folder(), environment, report, isolated=isolated
                )
            try:
                assembly = assembler.run(built, report)
            except XpusdkError as error:
                # A project's own wheel is temporary, so its path would help no one.
                error.where = str(source) if error.where == str(built) else error.where
                raise
            target = Path(wheel_dir) / str(assembly.name)
            _require_free(target, sources, results, plan)
            target.parent.mkdir(parents=True, exist_ok=True)
            draft = publishing.enter_context(replacing(target))
            with explained_os_errors(target):
                write_zip(draft, assembly.members, timestamp)
            _report_caveats(assembly, plan, report)
            results[target] = _described(source, target, draft.stat().st_size, assembly)
    features = tuple(sorted(plan.selection.features))
    return WheelResult(plan.selection.distro, features, plan.version_fields, (*results.values(),))


def _require_free(
    target: Path, inputs: Sequence[Path], taken: Collection[Path], plan: Plan
) -> None:
    hint = "choose another folder with -w"
    if target in taken:
        raise XpusdkError("two inputs would become the same wheel", where=target)
    if not target.exists():
        return
    if any(target.samefile(source) for source in inputs):
        raise XpusdkError("the output would replace an input", where=target, hint=hint)
    recorded = sbom.of_file(target)
    if recorded is None or recorded.selection != plan.selection:
        raise XpusdkError(
            "a wheel of this name is there already, and is not for this selection",
            where=target,
            expected=str(plan.selection),
            found=str(recorded.selection) if recorded else "a file that xpusdk did not make",
            hint=f"{hint}, or remove it",
        )


def _report_caveats(assembly: Assembly, plan: Plan, report: Report) -> None:
    if not assembly.verdict.users and not plan.usage.dlopen:
        text = "nothing in the wheel links the SDK, and vendoring does not make a build use it"
        report(Note(text, "warning"))
    elif not assembly.verdict.users:
        report(Note("nothing in the wheel links the SDK, so it is used only if it is dlopen'ed"))
    if (tag := assembly.verdict.tag).tag.startswith("linux_"):
        report(Note(f"the wheel earns only {tag.tag}, which PyPI does not accept"))


def _described(source: Path, target: Path, size: int, assembly: Assembly) -> AssembledWheel:
    placed = assembly.blueprint.binaries
    forwarders = tuple(path for path, each in placed.items() if isinstance(each.source, bytes))
    return AssembledWheel(
        input=source,
        path=target,
        size=size,
        earned_tag=assembly.verdict.tag.tag,
        tag_reason=assembly.verdict.tag.reason,
        libraries=tuple(p for p, each in placed.items() if each.library and p not in forwarders),
        forwarders=forwarders,
        patched=tuple(path for path, each in placed.items() if each.patch),
    )
