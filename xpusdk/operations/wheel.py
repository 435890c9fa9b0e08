"""`xpusdk wheel`"""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from xpusdk.assembler import sbom
from xpusdk.assembler.assemble import Assembler, Assembly, Options
from xpusdk.assembler.cache import DamagedSourceError, Packer
from xpusdk.assembler.identify import OtherSdkError, hint_for_other_sdk
from xpusdk.assembler.proof.tag import isa_level
from xpusdk.assembler.source_build import build_wheel
from xpusdk.assembler.wheelfile.reader import WheelReader, open_wheel, read_whole
from xpusdk.assembler.wheelfile.wheel import parse_name
from xpusdk.assembler.wheelhouse import publish
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client
from xpusdk.fetcher.install.build_folders import folder_name, separate_build
from xpusdk.lockfile.model import Lockfile
from xpusdk.lockfile.plan import Plan
from xpusdk.project import Project, building, open_project, open_tree, selected_plan
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings


@dataclass(frozen=True)
class AssembledWheel:
    """A wheel that was written."""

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
    """The wheels of one call, in the order of their inputs. Shared wheels come last."""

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
    tree: AnyPath | None = None,
    split: str | None = None,
    allow_isa: str | None = None,
) -> WheelResult:
    """Put the SDK into wheels, building project folders first. All appear, or none."""
    config, sources = Config(settings), [Path(source) for source in inputs]
    options = Options(
        link=link,
        plat=plat,
        replace_sdk=replace_sdk,
        isa_level=isa_level(allow_isa),
        split=None if split is None else _project_name(split),
    )
    if not sources:
        raise UsageError("there is no input")
    folders = [source for source in sources if source.is_dir()]
    for source in set(sources) - set(folders):
        source.stat()
        parse_name(source)
    timestamp = config.timestamp
    if tree is None:
        project = open_project(config, *folders)
        plan = selected_plan(project.lockfile, config)
    else:
        project, plan = open_tree(Path(tree), config)
    plan.require_layout()
    with open_client(config) as client, ExitStack() as stack:
        readers = {}
        for source in sources:
            built = source
            if source in folders:
                built = _built(source, project, plan, tree, config, client, build_isolation)
            if source in readers:
                raise XpusdkError("two inputs would become the same wheel", where=source)
            readers[source] = stack.enter_context(open_wheel(built))
        try:
            made = _assembled(readers, project.lockfile, plan, options, client)
        except DamagedSourceError as error:
            config.report(Note(f"{error.what}; unpacking it again", "warning"))
            client.rehash(client.resolve(plan))
            made = _assembled(readers, project.lockfile, plan, options, client)
        targets = {Path(wheel_dir) / name: assembly for name, (_, assembly) in made.items()}
        sizes = publish(Path(wheel_dir), targets, plan, readers.values(), timestamp)
    return WheelResult(
        distro=plan.selection.distro,
        features=tuple(sorted(plan.selection.features)),
        version_fields=plan.version_fields,
        wheels=tuple(
            _described(made[path.name][0], path, sizes[path], each)
            for path, each in targets.items()
        ),
    )


def _built(
    folder: Path,
    project: Project,
    plan: Plan,
    tree: AnyPath | None,
    config: Config,
    client: Client,
    isolated: bool,
) -> Path:
    """Build a project's own wheel against the SDK tree."""
    out, place = client.store.new_folder(), project.tree(tree)
    with (
        building(project, plan, place, config) as variables,
        separate_build(folder, folder_name(place, variables), variables, out) as separated,
    ):
        separated["XPUSDK_PROJECT"] = str(folder.absolute())
        isolated = isolated and not config.offline
        return build_wheel(folder, out, separated, config.report, isolated=isolated)


def _project_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.ASCII):
        raise UsageError("--split needs the name of a project", found=name)
    return canonicalize_name(name).replace("-", "_")


def _assembled(
    readers: Mapping[Path, WheelReader],
    lockfile: Lockfile,
    plan: Plan,
    options: Options,
    client: Client,
) -> dict[str, tuple[Path, Assembly]]:
    """Each output and its input, by file name."""
    made: dict[str, tuple[Path, Assembly]] = {}
    shared: dict[str, tuple[Path, Assembly]] = {}
    store = client.store
    with closing(Packer(store.cache, store.new_folder())) as packer:
        assembler = Assembler(
            client.resolve(plan), options, packer, store.new_folder(), client.report
        )
        for source, reader in readers.items():
            try:
                main, *others = _assemble_one(assembler, reader, lockfile, plan, client)
            except XpusdkError as error:
                # A project's own wheel is temporary, so its path would help no one.
                error.where = str(source) if error.where == str(reader.path) else error.where
                raise
            if str(main.name) in made:
                raise XpusdkError("two inputs would become the same wheel", where=str(main.name))
            made[str(main.name)] = source, main
            shared = {str(each.name): (source, each) for each in others} | shared
    return made | dict(sorted(shared.items()))


def _assemble_one(
    assembler: Assembler, reader: WheelReader, lockfile: Lockfile, plan: Plan, client: Client
) -> list[Assembly]:
    scratch = client.store.new_folder()
    assembler.anticipate(reader)
    built, recorded = read_whole(reader, scratch), sbom.of_wheel(reader)
    try:
        assemblies = assembler.assemble(built, recorded)
    except OtherSdkError as error:
        error.hint = hint_for_other_sdk(built, recorded, lockfile, plan, client.stored_contents)
        raise
    shutil.rmtree(scratch)
    return assemblies


def _described(source: Path, target: Path, size: int, assembly: Assembly) -> AssembledWheel:
    files = assembly.files
    return AssembledWheel(
        input=source,
        path=target,
        size=size,
        earned_tag=assembly.tag.tag,
        tag_reason=assembly.tag.reason,
        libraries=tuple(path for path, file in files.items() if file.role == "library"),
        forwarders=tuple(path for path, file in files.items() if file.role == "stub"),
        patched=tuple(path for path, file in files.items() if file.patch),
    )
