"""`xpusdk wheel`"""

from __future__ import annotations

import os
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from xpusdk.assembler.assemble import Assembler, Assembly
from xpusdk.assembler.generate import sbom
from xpusdk.assembler.generate.requirements import required_elsewhere
from xpusdk.assembler.plan.identify import OtherSdkError, hint_for_other_sdk
from xpusdk.assembler.plan.split import is_shared
from xpusdk.assembler.proof.tag import isa_level
from xpusdk.assembler.read.kept import KeptBinaries
from xpusdk.assembler.read.metadata import requirements_in
from xpusdk.assembler.read.reader import WheelReader, open_wheel, read_whole
from xpusdk.assembler.read.wheel import parse_name
from xpusdk.assembler.write.cache import DamagedSourceError, Packer
from xpusdk.assembler.write.wheelhouse import publish
from xpusdk.assembler.write.writer import write_zip
from xpusdk.builder.options import BuildOptions
from xpusdk.builder.requirements import require_room_for_providers
from xpusdk.builder.target import Python
from xpusdk.builder.toolchain import BIN, ready_toolchain
from xpusdk.errors import UsageError, XpusdkError, explained_os_errors
from xpusdk.events import Note
from xpusdk.fetcher.client import Client, open_client
from xpusdk.lockfile.model import AssemblyOptions
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.pythons import for_wheel, python_for
from xpusdk.lockfile.table import printable
from xpusdk.project import Project, open_tree, project_of_folders, selected_plan
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.settings import DEFAULTS, AnyPath, Config, Settings
from xpusdk.tester.conditions import TestedWheel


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
    # By component, for those whose code is in the wheel.
    licences: Mapping[str, str]
    # Only a wheel that was built from a folder is tested.
    test: TestedWheel | None = None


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
    python: AnyPath | None = None,
    config_settings: Sequence[str] = (),
    test: bool = True,
) -> WheelResult:
    """Put the SDK into wheels, and return them. Folders are built first. All appear, or none.

    `python` is a pinned version or an interpreter, and each of `config_settings` is KEY=VALUE.
    With `test`, the wheels of a folder are run before they are published.
    """
    options = AssemblyOptions(
        tuple(link),
        plat,
        split,
        allow_isa,
        config_settings=tuple(config_settings),
        replace_sdk=replace_sdk,
    )
    build = BuildOptions(os.fspath(python) if python else None, is_isolated=build_isolation)
    sources = [Path(source) for source in inputs]
    return assemble(
        sources, Config(settings), Path(wheel_dir), options, build, tree=tree, test=test
    )


def assemble(
    sources: Sequence[Path],
    config: Config,
    wheel_dir: Path,
    asked: AssemblyOptions,
    build: BuildOptions,
    *,
    tree: AnyPath | None = None,
    built_by: Python | None = None,
    test: bool = False,
) -> WheelResult:
    """Return the written wheels. `built_by` is the Python that has built the inputs, if known."""
    asked = _normalised(asked._replace(timestamp=config.timestamp))
    folders = _folders_among(sources)
    if not folders and (build.python or asked.config_settings):
        raise UsageError("--python and -C are for a project folder, and every input is a wheel")
    if tree is None:
        project = project_of_folders(config, folders)
        plan = selected_plan(project.lockfile, config)
    else:
        project, plan = open_tree(Path(tree), config)
    asked = asked._replace(requires_elsewhere=required_elsewhere(project.lockfile, plan))
    # A wheel's recipe has the flags that it was made with.
    given = {name: value for name, value in asked._asdict().items() if value}
    options = _normalised(project.lockfile.assembly._replace(**given))
    strip = ready_toolchain(plan, config) / BIN / "strip" if plan.layout.strip else None
    with open_client(config) as client, ExitStack() as stack:
        job = _Job(project, plan, options, config, client, strip)
        build = build._replace(config_settings=options.config_settings)
        inputs = [
            _Input(source, stack.enter_context(open_wheel(path)), python or built_by)
            for source in sources
            for path, python in job.wheels_of(source, build, wheel_dir)
        ]
        made = job.assembled(inputs)
        tested = job.tested(made, folders if test else (), build.python, tree)
        targets = {wheel_dir / name: assembly for name, (_, assembly) in made.items()}
        readers = [each.reader for each in inputs]
        sizes = publish(wheel_dir, targets, plan, readers, options.timestamp, config.report)
    return WheelResult(
        distro=plan.selection.distro,
        features=tuple(sorted(plan.selection.features)),
        version_fields=plan.version_fields,
        wheels=tuple(
            _described(made[path.name][0], path, sizes[path], assembly, tested.get(path.name))
            for path, assembly in targets.items()
        ),
    )


class _Input(NamedTuple):
    """A wheel with no SDK yet."""

    # What the user has named: this wheel, or its project's folder.
    source: Path
    reader: WheelReader
    # The one that has built it, if that is known.
    python: Python | None


class _Job(NamedTuple):
    """What the inputs of one call share."""

    project: Project
    plan: Plan
    options: AssemblyOptions
    config: Config
    client: Client
    strip: Path | None

    def wheels_of(
        self, source: Path, options: BuildOptions, wheel_dir: Path
    ) -> list[tuple[Path, Python | None]]:
        """Return the input's wheels, and the Python that has built each. A folder is built."""
        if not source.is_dir():
            return [(source, None)]
        # The builder and the tester are slow to import, and only a folder needs them.
        from xpusdk.builder.clean import Workshop
        from xpusdk.builder.frontend import build_wheels

        shop = Workshop(self.project, self.config, self.client, wheel_dir)
        built = build_wheels(shop, self.plan, source, options)
        return [(each.path, each.target.python) for each in built]

    def assembled(self, inputs: Sequence[_Input]) -> dict[str, tuple[Path, Assembly]]:
        """Return each output and its input, by file name."""
        try:
            return self._assemble_all(inputs)
        except DamagedSourceError as error:
            self.config.report(Note(f"{error.what}; unpacking it again", "warning"))
            self.client.rehash(self.client.resolve(self.plan, runtimes=True))
            return self._assemble_all(inputs)

    def tested(
        self,
        made: Mapping[str, tuple[Path, Assembly]],
        folders: Sequence[Path],
        python: str | None,
        tree: AnyPath | None,
    ) -> dict[str, TestedWheel]:
        """Return the outcome for each wheel of these folders, by file name, or fail."""
        outcomes: dict[str, TestedWheel] = {}
        for folder in folders:
            from xpusdk.operations.test import require_working

            scratch = self.client.store.new_folder()
            for name, (source, assembly) in made.items():
                if source == folder or is_shared(assembly.name, assembly.recorded):
                    write_zip(scratch / name, assembly.members, self.options.timestamp)
            closed = [Path(tree)] if tree else []
            try:
                found = require_working(
                    sorted(scratch.iterdir()),
                    self.project,
                    self.config,
                    self.client,
                    python=python,
                    source=folder,
                    closed=closed,
                )
            except XpusdkError as error:
                error.hint = error.hint or "to get the wheel and look into it, give --no-test"
                raise
            outcomes |= {each.path.name: each for each in found}
        return outcomes

    def _assemble_all(self, inputs: Sequence[_Input]) -> dict[str, tuple[Path, Assembly]]:
        made: dict[str, tuple[Path, Assembly]] = {}
        shared: dict[str, tuple[Path, Assembly]] = {}
        store = self.client.store
        with closing(Packer(store.cache, store.new_folder())) as packer:
            assemblers = _Assemblers(self, packer)
            for each in inputs:
                try:
                    main, *others = self._assemble_input(assemblers, each)
                except XpusdkError as error:
                    # A project's own wheel is temporary, so its path would help no one.
                    if error.where == str(each.reader.path):
                        error.where = str(each.source)
                    raise
                if str(main.name) in made:
                    raise XpusdkError(
                        "two inputs would become the same wheel", where=str(main.name)
                    )
                made[str(main.name)] = each.source, main
                shared = {str(other.name): (each.source, other) for other in others} | shared
        return made | dict(sorted(shared.items()))

    def _assemble_input(self, assemblers: _Assemblers, given: _Input) -> list[Assembly]:
        options, plan = self.options, for_wheel(self.plan, given.reader.path.name)
        if given.python and (plan.toolchain or given.python.folder):
            options = options._replace(python=given.python.release)
        _require_installable_providers(given.reader, plan)
        assemblies = self._assemble_one(assemblers.get(plan, options), given)
        if options.split and plan != self.plan:
            # That was the proof for this Python. One shared wheel must serve them all.
            return self._assemble_one(assemblers.get(self.plan, options), given)
        return assemblies

    def _assemble_one(self, assembler: Assembler, given: _Input) -> list[Assembly]:
        reader, scratch = given.reader, self.client.store.new_folder()
        assembler.anticipate(reader)
        built = read_whole(reader, scratch, KeptBinaries(self.client.store.cache))
        recorded = sbom.of_wheel(reader)
        try:
            assemblies = assembler.assemble(built, recorded, is_our_build=bool(given.python))
        except OtherSdkError as error:
            lockfile, stored = self.project.lockfile, self.client.stored_sdk
            error.hint = hint_for_other_sdk(built, recorded, lockfile, self.plan, stored)
            raise
        shutil.rmtree(scratch)
        return assemblies


class _Assemblers:
    """An assembler keeps what it has found, so inputs share one wherever they can."""

    def __init__(self, job: _Job, packer: Packer) -> None:
        self._job = job
        self._packer = packer
        self._sdks: dict[object, ResolvedSdk] = {}
        self._made: dict[object, Assembler] = {}

    def get(self, plan: Plan, options: AssemblyOptions) -> Assembler:
        """Return the one for these providers' wheels and these options."""
        client, key = self._job.client, tuple(plan.archives.values())
        if key not in self._sdks:
            self._sdks[key] = client.resolve(plan, runtimes=True)
        if (key, options) not in self._made:
            scratch = client.store.new_folder()
            self._made[key, options] = Assembler(
                self._sdks[key], options, self._packer, scratch, client.report, self._job.strip
            )
        return self._made[key, options]


def _require_installable_providers(reader: WheelReader, plan: Plan) -> None:
    """No installer could satisfy both the project's own requirement and the added one."""
    if not plan.requirements:
        return
    recorded = sbom.of_wheel(reader)
    added = recorded.requirements if recorded else ()
    own = [each for each in requirements_in(reader.info("METADATA") or b"") if each not in added]
    require_room_for_providers(own, plan, python_for(reader.path.name), "the project")


def _folders_among(sources: Sequence[Path]) -> list[Path]:
    """The project folders, once every other input is known to be a wheel."""
    if not sources:
        raise UsageError("there is no input")
    for source, count in Counter(sources).items():
        if count > 1:
            raise XpusdkError("two inputs would become the same wheel", where=source)
        if not source.is_dir():
            source.stat()
            parse_name(source)
    return [source for source in sources if source.is_dir()]


def _normalised(options: AssemblyOptions) -> AssemblyOptions:
    isa_level(options.allow_isa)
    for text in options.config_settings:
        if text.startswith("=") or printable(text):
            raise UsageError("-C needs KEY=VALUE", found=repr(text))
    options = options._replace(link=tuple(sorted(set(options.link))))
    if options.split is None:
        return options
    if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", options.split, re.ASCII):
        raise UsageError("--split needs the name of a project", found=options.split)
    return options._replace(split=canonicalize_name(options.split).replace("-", "_"))


def _described(
    source: Path, target: Path, size: int, assembly: Assembly, test: TestedWheel | None
) -> AssembledWheel:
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
        licences=assembly.licences,
        test=test and replace(test, path=target),
    )
