"""The steps from a built wheel to one that holds the SDK."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from posixpath import basename
from typing import NamedTuple

from packaging.utils import canonicalize_name

from xpusdk.assembler import identify, sbom, split
from xpusdk.assembler.blueprint import make_blueprint, shared_blueprint
from xpusdk.assembler.cache import Packer, size_of
from xpusdk.assembler.dist_info import generated_files, in_order
from xpusdk.assembler.inventory import File, Inventory
from xpusdk.assembler.proof.tag import Earned, require_earned
from xpusdk.assembler.proof.verdict import Verdict, prove
from xpusdk.assembler.vendoring import Catalog
from xpusdk.assembler.wheelfile.member import Member
from xpusdk.assembler.wheelfile.reader import WheelReader
from xpusdk.assembler.wheelfile.wheel import Wheel, WheelName, glibc_arch
from xpusdk.errors import XpusdkError
from xpusdk.events import Note, Progress, Report
from xpusdk.files import sha256_of
from xpusdk.lockfile.plan import Plan
from xpusdk.lockfile.write import recipe_of
from xpusdk.sdk.libraries import library_stem
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.text import abridged

_NAMED_IN_A_NOTE = 3


class Options(NamedTuple):
    """The flags of `xpusdk wheel` that shape its output."""

    link: Sequence[str] = ()
    plat: str | None = None
    replace_sdk: bool = False
    isa_level: int = 1
    # The project name of the wheel that takes the SDK's files.
    split: str | None = None


class Assembly(NamedTuple):
    """A proven wheel that is ready to be written."""

    name: WheelName
    members: list[tuple[str, Member]]
    files: Inventory
    tag: Earned
    recorded: sbom.Recorded


class Assembler:
    """What the wheels of one call share: the SDK's symbols, and its packed files."""

    def __init__(
        self, sdk: ResolvedSdk, options: Options, packer: Packer, scratch: Path, report: Report
    ) -> None:
        sdk.require_usable()
        self._catalog = Catalog(sdk)
        self._sdk = sdk
        self._options = options
        self._packer = packer
        self._scratch = scratch
        self._report = report

    def anticipate(self, reader: WheelReader) -> None:
        """Start on the SDK's files while the input is read. A wrong guess costs only time."""
        held = {library_stem(basename(name)) for name in reader.directory.headers}
        with suppress(XpusdkError):
            files = self._shared or make_blueprint(
                _empty(reader.name), self._catalog, self._scratch
            )
            # A copy in the input may be kept in a library's place.
            wanted = (p for p in files if self._shared or library_stem(basename(p)) not in held)
            self._packer.start({path: files[path] for path in wanted})

    def assemble(self, wheel: Wheel, recorded: sbom.Recorded | None) -> list[Assembly]:
        """The wheel with the SDK, and after a split the shared wheel too."""
        catalog, options = self._catalog, self._options
        require_platform(wheel.name, wheel.path, self._sdk.plan)
        copies = identify.find_copies(wheel, catalog)
        signs = identify.signs_of_another_sdk(wheel, recorded, copies, catalog)
        if signs and not options.replace_sdk:
            what = f"the wheel was built with another SDK than {self._sdk.plan.selection}"
            raise identify.OtherSdkError(what, where=wheel.path, problems=signs)
        outdated = identify.strays(wheel, catalog)
        if recorded and signs:
            outdated += identify.added_before(wheel, recorded, self._sdk.plan)
        files = make_blueprint(
            wheel,
            catalog,
            self._scratch,
            copies=copies,
            removed={*outdated, *identify.damaged_copies(wheel, catalog)},
            link=options.link,
            shared=self._shared,
        )
        files |= self._licences(wheel)
        self._packer.start(files)
        verdict = prove(files, catalog, gone=outdated, isa_level=options.isa_level)
        for note in (
            *_changes(wheel, files, {*outdated}),
            *verdict.notes,
            *self._caveats(files, verdict),
        ):
            self._report(note)
        if verdict.problems:
            raise XpusdkError(
                "the wheel would not load", where=wheel.path, problems=verdict.problems
            )
        if not options.split:
            return [self._packed(wheel, recorded, files, verdict.tag)]
        return self._split(wheel, recorded, files, verdict.tag, options.split)

    @cached_property
    def _shared(self) -> Inventory:
        if not self._options.split:
            return {}
        return shared_blueprint(_empty(WheelName("shared", "0")), self._catalog, self._scratch)

    def _split(
        self,
        wheel: Wheel,
        recorded: sbom.Recorded | None,
        files: Inventory,
        tag: Earned,
        project: str,
    ) -> list[Assembly]:
        if canonicalize_name(project) == canonicalize_name(wheel.name.project):
            raise XpusdkError("--split needs another name than the project's own", where=wheel.path)
        if any(".data/purelib/" in wheel.member_for(path) for path in self._shared):
            raise XpusdkError(
                "the package installs into purelib, where a shared wheel's files might not",
                where=wheel.path,
                hint="build it as a platform wheel",
            )
        identity = recipe_of(self._sdk.plan) + repr(sorted(self._origins.items()))
        shared = _empty(WheelName(project, split.shared_version(wheel.name, identity)))
        for note in split.upgrade_notes(shared.name, list(self._shared)):
            self._report(note)
        sdk_files = {**self._shared, **self._licences(shared)}
        earned = prove(sdk_files, self._catalog, isa_level=self._options.isa_level, is_whole=False)
        rest = {path: file for path, file in files.items() if path not in self._shared}
        return [
            self._packed(wheel, recorded, rest, tag, shared.name.version),
            self._packed(shared, None, sdk_files, earned.tag),
        ]

    def _licences(self, wheel: Wheel) -> dict[str, File]:
        folder = f"{wheel.dist_info}/{identify.LICENCES}"
        return {
            f"{folder}/{path}": File("extra", entry, origin=entry)
            for path, entry in self._sdk.licences()
        }

    def _packed(
        self,
        wheel: Wheel,
        old: sbom.Recorded | None,
        files: Inventory,
        tag: Earned,
        shared_version: str | None = None,
    ) -> Assembly:
        options, plan = self._options, self._sdk.plan
        for platform in options.plat.split(".") if options.plat else ():
            require_earned(platform, tag, plan.arch)
        platform = ".".join(sorted(set(options.plat.split(".")))) if options.plat else tag.platform
        name = wheel.name._replace(platform=platform)
        members = dict(self._members(name, files))
        added = {
            path: sbom.AddedFile(
                component=file.origin.component,
                sha256=members[path].sha256,
                original=self._packer.original_sha256(file, members[path]),
            )
            for path, file in files.items()
            if file.origin
        }
        new = sbom.Recorded(
            selection=plan.selection,
            origins=self._origins,
            files=added,
            shared=options.split,
            shared_version=None if shared_version == name.version else shared_version,
            isa_level=options.isa_level,
        )
        generated = generated_files(wheel, name, self._sdk, old, new)
        return Assembly(
            name=name,
            members=in_order(wheel, members, generated),
            files=files,
            tag=tag,
            recorded=new,
        )

    @cached_property
    def _origins(self) -> Mapping[str, sbom.Origin]:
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

    def _caveats(self, files: Inventory, verdict: Verdict) -> Iterator[Note]:
        licensed = {entry.component for _, entry in self._sdk.licences()}
        for name, archive in self._sdk.plan.archives.items():
            is_vendored = any(
                file.origin and file.origin.component == name for file in files.values()
            )
            if is_vendored and name not in licensed and archive.license_files is None:
                yield Note(f"{name} has no licence file that xpusdk knows: see `license-files`")
        if verdict.problems:
            return
        usage = self._sdk.usage
        if not verdict.users and usage.dlopen:
            yield Note("nothing in the wheel links the SDK, so it is used only if it is dlopen'ed")
        elif not verdict.users and not any(map(self._sdk.is_static, usage.link)):
            text = "nothing in the wheel links the SDK, and vendoring does not make a build use it"
            yield Note(text, "warning")
        if verdict.tag.tag.startswith("linux_"):
            yield Note(f"the wheel earns only {verdict.tag.tag}, which PyPI does not accept")


def require_platform(name: WheelName, path: Path, plan: Plan) -> None:
    """A wheel with several tags may have musl's among them."""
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


def _empty(name: WheelName) -> Wheel:
    return Wheel(
        path=Path(str(name)), name=name, dist_info=f"{name.project}-{name.version}.dist-info"
    )


def _changes(wheel: Wheel, files: Inventory, outdated: Collection[str]) -> Iterator[Note]:
    """What the output has less of than the input."""
    if dropped := sorted(set(outdated) - files.keys()):
        yield Note(f"removed the other SDK's {abridged(dropped, _NAMED_IN_A_NOTE)}")
        yield from (Note(f"removed {path}", "detail") for path in dropped)
    lost: dict[str, list[str]] = {}
    for path, file in files.items():
        if path in wheel.damaged_binaries and file.role != "own":
            yield Note(f"{path} is damaged, and is replaced from the SDK", "warning")
        elif file.origin and (old := wheel.installed.get(path)) and path not in wheel.binaries:
            is_same = path in outdated or old.sha256 == sha256_of(file.origin.source)
            if not is_same:
                yield Note(f"{path} is replaced by the one from {file.origin.component}")
        if file.patch and file.binary:
            for entry in filter(None, file.binary.search_path):
                if entry not in file.patch.search_path:
                    lost.setdefault(entry, []).append(path)
    for entry, paths in lost.items():
        yield Note(
            f"dropped {entry} from the search path of {abridged(paths, 1)} "
            "(`keep-search-paths` under [wheel] keeps it)"
        )
