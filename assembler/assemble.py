"""The steps from a built wheel to one that holds the SDK."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from packaging.utils import canonicalize_name

from xpusdk.assembler.generate import dist_info, sbom
from xpusdk.assembler.generate.provider_module import PROVIDERS_MODULE
from xpusdk.assembler.inventory import Inventory, licence_files
from xpusdk.assembler.plan import identify, split
from xpusdk.assembler.plan.blueprint import Blueprint, make_blueprint, shared_blueprint
from xpusdk.assembler.plan.ownership import require_own_folders
from xpusdk.assembler.plan.python_code import PATHS_MODULE
from xpusdk.assembler.plan.refusals import unmendable
from xpusdk.assembler.proof import remarks
from xpusdk.assembler.proof.paths import require_data
from xpusdk.assembler.proof.reach import require_use
from xpusdk.assembler.proof.tag import Earned, isa_level, platform_for
from xpusdk.assembler.proof.verdict import Verdict, prove
from xpusdk.assembler.read.member import Member
from xpusdk.assembler.read.metadata import generator_of
from xpusdk.assembler.read.reader import WheelReader
from xpusdk.assembler.read.wheel import Wheel, WheelName, empty_wheel, glibc_arch
from xpusdk.assembler.write.cache import Packer, size_of
from xpusdk.assembler.write.stripping import stripped
from xpusdk.errors import XpusdkError
from xpusdk.events import Progress, Report
from xpusdk.lockfile.model import AssemblyOptions
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.write import recipe_of
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.resolved import ResolvedSdk


class Assembly(NamedTuple):
    """A proven wheel that is ready to be written."""

    name: WheelName
    members: list[tuple[str, Member]]
    files: Inventory
    tag: Earned
    recorded: sbom.Recorded
    licences: Mapping[str, str]


class Assembler:
    """What the wheels of one call share: the SDK's symbols, and its packed files."""

    def __init__(
        self,
        sdk: ResolvedSdk,
        options: AssemblyOptions,
        packer: Packer,
        scratch: Path,
        report: Report,
        strip: Path | None = None,
    ) -> None:
        """`strip` is the program that `[wheel] strip` asks for."""
        self._strip = strip
        sdk = split.sdk_for_split(sdk, options.split)
        sdk.require_usable()
        self._sdk = sdk
        self._options = options
        self._isa_level = isa_level(options.allow_isa)
        self._packer = packer
        self._scratch = scratch
        self._report = report

    def anticipate(self, reader: WheelReader) -> None:
        """Start on the SDK's files while the input is read. A wrong guess costs only time."""
        held = {library_stem(basename(name)) for name in reader.directory.headers}
        with suppress(XpusdkError):
            files = (
                self._shared
                or make_blueprint(empty_wheel(reader.name), self._sdk, self._scratch).files
            )
            # A copy in the input may be kept in a library's place.
            wanted = (p for p in files if self._shared or library_stem(basename(p)) not in held)
            self._packer.start({path: files[path] for path in wanted})

    def assemble(
        self, wheel: Wheel, old: sbom.Recorded | None, *, is_our_build: bool
    ) -> list[Assembly]:
        """Return the wheel with the SDK, and after a split the shared wheel too."""
        require_platform(wheel.name, wheel.path, self._sdk.plan)
        copies = identify.find_copies(wheel, self._sdk)
        outdated = self._outdated(wheel, old, copies)
        if self._strip:
            scratch = Path(tempfile.mkdtemp(dir=self._scratch))
            vendors = {*copies, *outdated, *self._sdk.wheel_files}
            wheel = stripped(wheel, self._strip, self._sdk.plan.arch, vendors, scratch)
        wheel = sbom.with_plain_texts(wheel, old)
        blueprint = make_blueprint(
            wheel,
            self._sdk,
            self._scratch,
            copies=copies,
            removed={*outdated, *identify.damaged_copies(wheel, self._sdk)},
            link=self._options.link,
            shared=self._shared,
        )
        self._sdk.require_no_rival_of(f.origin for f in blueprint.files.values() if f.origin)
        if problems := unmendable(blueprint, self._sdk):
            raise XpusdkError("the wheel would not work", where=wheel.path, problems=problems)
        require_own_folders(wheel, self._sdk, blueprint.files, self._options.split)
        blueprint.files.update(licence_files(wheel, self._sdk))
        self._packer.start(blueprint.files)
        verdict = self._proven(wheel, blueprint.files, outdated)
        # A given wheel with no binary may be there only to carry the libraries.
        may_only_carry = not (is_our_build or wheel.binaries.keys() - copies.keys())
        require_use(
            wheel, self._sdk, blueprint.files, verdict, self._report, may_only_carry=may_only_carry
        )
        if self._options.split:
            return self._split(wheel, old, blueprint, verdict.tag, self._options.split)
        return [self._packed(wheel, old, blueprint, blueprint.files, verdict.tag)]

    def _outdated(
        self, wheel: Wheel, old: sbom.Recorded | None, copies: Mapping[str, identify.Copy]
    ) -> list[str]:
        """The files of another SDK, which go if that is allowed."""
        signs = identify.signs_of_another_sdk(wheel, old, copies, self._sdk)
        if signs and not self._options.replace_sdk:
            what = f"the wheel was built with another SDK than {self._sdk.plan.selection}"
            raise identify.OtherSdkError(what, where=wheel.path, problems=signs)
        outdated = identify.strays(wheel, self._sdk)
        if old and signs:
            outdated += identify.added_before(wheel, old, self._sdk.plan)
        return outdated

    def _proven(self, wheel: Wheel, files: Inventory, outdated: list[str]) -> Verdict:
        verdict = prove(files, self._sdk, gone=outdated, isa_level=self._isa_level, wheel=wheel)
        changes = remarks.changes(wheel, files, set(outdated))
        caveats = remarks.caveats(self._sdk, files, verdict)
        for note in (*changes, *verdict.notes, *caveats):
            self._report(note)
        if verdict.problems:
            raise XpusdkError(
                "the wheel would not load", where=wheel.path, problems=verdict.problems
            )
        require_data(wheel, self._sdk, files, self._report)
        return verdict

    @cached_property
    def _shared(self) -> Inventory:
        return shared_blueprint(self._sdk, self._scratch).files if self._options.split else {}

    def _split(
        self,
        wheel: Wheel,
        old: sbom.Recorded | None,
        blueprint: Blueprint,
        tag: Earned,
        project: str,
    ) -> list[Assembly]:
        if canonicalize_name(project) == canonicalize_name(wheel.name.project):
            raise XpusdkError("--split needs another name than the project's own", where=wheel.path)
        identity = recipe_of(self._sdk.plan) + repr(sorted(self._origins.items()))
        shared = empty_wheel(WheelName(project, split.shared_version(wheel.name, identity)))
        part = split.shared_part(project, self._shared)
        if any(
            ".data/purelib/" in wheel.member_for(path) for path in (*self._shared, *wheel.binaries)
        ):
            raise XpusdkError(
                "the package installs into purelib, where a shared wheel's files might not",
                where=wheel.path,
                hint="build it as a platform wheel",
            )
        sdk_files = {**part, **licence_files(shared, self._sdk)}
        earned = prove(sdk_files, self._sdk, isa_level=self._isa_level, is_whole=False).tag
        rest = {path: file for path, file in blueprint.files.items() if path not in part}
        return [
            self._packed(wheel, old, blueprint, rest, tag, shared.name.version),
            self._packed(shared, None, blueprint, sdk_files, earned),
        ]

    def _packed(
        self,
        wheel: Wheel,
        old: sbom.Recorded | None,
        blueprint: Blueprint,
        files: Inventory,
        tag: Earned,
        shared_version: str | None = None,
    ) -> Assembly:
        """`files` is the part of the blueprint that goes into this wheel."""
        sdk, is_shared = self._sdk, not wheel.members
        name = wheel.name._replace(platform=platform_for(tag, sdk.plan, self._options.plat))
        members = dict(self._members(name, files))
        new = sbom.Recorded(
            selection=sdk.plan.selection,
            origins=self._origins,
            files=dict(self._added(files, members)),
            shared=self._options.split,
            shared_version=None if shared_version == name.version else shared_version,
            isa_level=self._isa_level,
            requirements=tuple(sdk.plan.requirements),
            required_elsewhere=self._options.requires_elsewhere,
            plain_texts={} if is_shared else blueprint.plain_texts,
            tools=sbom.tool_versions(),
            build={} if is_shared or not sdk.plan.tools else self._build_facts(wheel),
        )
        generated = dist_info.generated_files(wheel, sdk, blueprint, old, new)
        name = _for_python_3(name, generated)
        generated |= dist_info.records(wheel, name, sdk, new, self._options)
        ordered = dist_info.in_order(wheel, members, generated)
        return Assembly(name, ordered, files, tag, new, sbom.shipped_licences(sdk, new))

    def _build_facts(self, wheel: Wheel) -> dict[str, str]:
        """What must also be equal, beside the toolchain, for the source to give the same bytes."""
        facts = {"python": self._options.python, "backend": generator_of(wheel)}
        return {name: value for name, value in facts.items() if value}

    def _added(
        self, files: Inventory, members: Mapping[str, Member]
    ) -> Iterator[tuple[str, sbom.AddedFile]]:
        for path, file in files.items():
            if file.origin:
                original = self._packer.original_sha256(file, members[path])
                yield path, sbom.AddedFile(file.origin.component, members[path].sha256, original)

    @cached_property
    def _origins(self) -> Mapping[str, sbom.Provenance]:
        return sbom.origins(self._sdk)

    def _members(self, name: WheelName, files: Inventory) -> Iterator[tuple[str, Member]]:
        work = {
            path: size_of(file) for path, file in files.items() if file.role != "own" or file.patch
        }
        task, done, total = f"packing {name.project}", 0, sum(work.values())
        # Small files first, while the large ones are packed in the background.
        for path in sorted(files, key=lambda path: work.get(path, 0)):
            yield path, self._packer.member(path, files[path])
            if path in work:
                self._report(Progress(task, done := done + work[path], total))
        self._report(Progress(task, done, total, finished=True))


def _for_python_3(name: WheelName, generated: Collection[str]) -> WheelName:
    """Python 2 cannot read the modules that run at import, so it must not install the wheel."""
    hooks = (f"{PATHS_MODULE}.py", f"{PROVIDERS_MODULE}.py")
    if not any(path.endswith(hooks) for path in generated):
        return name
    if not (pythons := [each for each in name.python.split(".") if each[2:3] != "2"]):
        raise XpusdkError("the wheel needs a module that works only in Python 3", found=name.python)
    return name._replace(python=".".join(pythons))


def require_platform(name: WheelName, path: Path, plan: Plan) -> None:
    """Fail unless the wheel is for the SDK's system. One with several tags may have musl's too."""
    arches = {glibc_arch(platform) for platform in name.platforms if platform != "any"}
    if arches == {None}:
        raise XpusdkError(
            "this is not a wheel for Linux with glibc", where=path, found=name.platform
        )
    for arch in sorted(filter(None, arches - {plan.arch})):
        raise XpusdkError(
            f"the wheel is for {arch}, and the SDK of {plan.selection.distro} for {plan.arch}",
            where=path,
            hint=f"choose a distro for {arch} with --distro",
        )
