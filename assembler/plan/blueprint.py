"""Decide every file of the output, before anything is patched or compressed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname
from typing import NamedTuple

from xpusdk.assembler.inventory import File, Inventory, loader_of, own_files, provided_files
from xpusdk.assembler.plan.identify import Copy
from xpusdk.assembler.plan.patch import Wiring, plan_patch
from xpusdk.assembler.plan.private_symbols import Claim, claim_in, embedded_runtime, tags_for
from xpusdk.assembler.plan.python_code import (
    asked_for_across,
    links_public_names,
    named_in,
    python_sources,
    wanted_by,
)
from xpusdk.assembler.plan.search_path import exposed_needs
from xpusdk.assembler.plan.split import known_library_dir
from xpusdk.assembler.plan.vendoring import VendoredLibrary, Vendoring
from xpusdk.assembler.read.wheel import Wheel, WheelName, empty_wheel
from xpusdk.elf.binary import JOINS_RELOCATIONS_UNTIL, Binary, read_binary
from xpusdk.elf.loader import Loader, route
from xpusdk.elf.opened_names import library_names_in
from xpusdk.elf.stub import is_stub, make_stub
from xpusdk.errors import XpusdkError
from xpusdk.lockfile.model import grouped
from xpusdk.sdk.install_paths import install_path, installs_outside_site, layout_of
from xpusdk.sdk.libraries import Library, library_stem, without_hash
from xpusdk.sdk.resolved import ResolvedSdk
from xpusdk.sdk.resolver import Resolution, WheelPackage
from xpusdk.sdk.runtimes import CXX, kind_of
from xpusdk.sdk.tree import join


class Blueprint(NamedTuple):
    """The output's files, and where each vendored library is among them, by fingerprint."""

    files: dict[str, File]
    vendored: Mapping[str, VendoredLibrary]
    # The private names for dlopen in the wheel's own binaries, and what each stands for.
    plain_texts: Mapping[str, str] = {}
    # The libraries that Python code asks for, whether or not they can ship.
    asked: Sequence[Library] = ()


def make_blueprint(
    wheel: Wheel,
    sdk: ResolvedSdk,
    scratch: Path,
    *,
    copies: Mapping[str, Copy] | None = None,
    removed: Collection[str] = (),
    link: Sequence[str] = (),
    shared: Inventory | None = None,
    keeps_runtimes: bool = False,
) -> Blueprint:
    """Return what the wheel should hold. `wheel`, `check`, `lock` and `diff` all ask here.

    `shared` is what a split puts into a wheel of its own. With `keeps_runtimes`, the runtimes
    that the wheel has from the toolchain stay as they are, so the toolchain need not be at hand.
    """
    draft = _Draft(
        wheel,
        sdk,
        scratch,
        copies or {},
        removed,
        keeps_runtimes=keeps_runtimes,
        is_split=bool(shared),
    )
    draft.place_sdk_files()
    draft.place_served_names()
    draft.wire_own_binaries([install_path(member) for member in link])
    draft.files.update(shared or {})
    for path in shared or ():
        draft.wirings.pop(path, None)
    return draft.finished()


def shared_blueprint(sdk: ResolvedSdk, scratch: Path) -> Blueprint:
    """Return the SDK's files, wired so that they suit any wheel that they are installed with."""
    draft = _Draft(empty_wheel(WheelName("shared", "0")), sdk, scratch, {}, (), is_shared=True)
    draft.place_sdk_files()
    return draft.finished()


def _found_now(loader: Loader) -> dict[tuple[str, str], str]:
    """What each needed name of each file leads to, by its own search path or an inherited one."""
    found: dict[tuple[str, str], str] = {}
    for path, binary in loader.binaries.items():
        found |= {(path, name): hit for name in binary.needed if (hit := loader.find(path, name))}
    for load in map(loader.load, loader.binaries):
        for path in load.scope:
            for name in load.found.keys() & loader.binaries[path].needed:
                found.setdefault((path, name), load.found[name])
    return found


def _has_statics(binary: Binary, names: frozenset[bytes]) -> bool:
    return names <= binary.symbols.unique | binary.symbols.tags.keys()


def _tags(path: str, binary: Binary, wiring: Wiring, claims: Sequence[Claim]) -> dict[bytes, bytes]:
    if installs_outside_site(path):
        return {}
    needed = [basename(wiring.targets.get(name, name)) for name in binary.needed]
    return tags_for(binary, [basename(path), *needed, *wiring.added], claims)


class _Draft:
    """A blueprint while it is being made."""

    def __init__(
        self,
        wheel: Wheel,
        sdk: ResolvedSdk,
        scratch: Path,
        copies: Mapping[str, Copy],
        removed: Collection[str],
        *,
        is_shared: bool = False,
        is_split: bool = False,
        keeps_runtimes: bool = False,
    ) -> None:
        self._wheel = wheel
        self._sdk = sdk
        self._layout = layout_of(sdk.plan)
        self._known_dir = known_library_dir(sdk.plan)
        self._served_by = sdk.resolver.served_by
        self._scratch = scratch
        self._copies = {path: copy for path, copy in copies.items() if copy.code == "same"}
        self._moved = self._moved_copies(copies, removed)
        self._is_shared = is_shared
        inputs, gone = own_files(wheel), {*copies, *removed, *sdk.wheel_files}
        self._before = loader_of(inputs)
        self.files = {path: file for path, file in inputs.items() if path not in gone}
        self.wirings: dict[str, Wiring] = {}
        self._own = {
            p: each for p, each in wheel.binaries.items() if p not in gone and self._is_own(p)
        }
        self._pristine_copies: set[str] = set()
        self._found = _found_now(self._before)
        held = {path: copy.library for path, copy in self._copies.items()}
        runtimes = {}
        if keeps_runtimes and sdk.plan.toolchain:
            beside = (path for path in self._own if dirname(path) == self._layout.library_dir)
            runtimes = {without_hash(basename(path)): path for path in beside}
        self._asked = self._asked_in_python()
        package = WheelPackage(self._own, held, self._found, runtimes, self._asked)
        self._resolver = sdk.resolver_for(package)
        self._vendoring = Vendoring(
            sdk, self._resolver, self._own, self._opened_by_name, is_split=is_split
        )

    def place_sdk_files(self) -> None:
        """Add the libraries, their stubs, and `wheel-files`."""
        for place, entry in self._sdk.wheel_files.items():
            damage = self._sdk.libraries.damaged.get(entry.value)
            self.files[place] = File("extra", entry, origin=entry, damage=damage)
        for place, program in self._sdk.catalog.extras.items():
            if program.binary.is_program:
                entry = self._sdk.wheel_files[place]._replace(kind="executable")
                self.files[place] = File("extra", entry, program.binary, origin=entry)
                self.wirings[place] = self._sdk_wiring(program, program.binary)
        for each in self._vendoring.libraries.values():
            self._place_library(each)

    def place_served_names(self) -> None:
        """Add a stub for each name that `served-by` gives to a library of another name."""
        for name in self._served_by:
            server, path = self._server(name), join(self._known_dir, name)
            if basename(server) != name:
                self._put(path, self._stub(path, server, self._own[server]))

    def wire_own_binaries(self, link: Sequence[str]) -> None:
        """Decide what each of the input's binaries must find. Those in `link` get the SDK too."""
        for path in link:
            if path not in self._own:
                raise XpusdkError(
                    f"--link {path} names none of the wheel's own binaries",
                    found=", ".join(self._own) or "none",
                )
        for path, binary in self._own.items():
            self.wirings[path] = self._own_wiring(path, binary, is_linked=path in link)

    def finished(self) -> Blueprint:
        """Return the blueprint, with a patch for each file that does not find what it must."""
        loader, claims = loader_of(provided_files(self._sdk) | self.files), self._claims()
        privacy = {each.path: each.is_private for each in self._vendoring.libraries.values()}
        glibc = self._sdk.plan.glibc
        unpinned = self._own.keys() - self._users_of_the_sdk()
        for path, wiring in self.wirings.items():
            file = self.files[path]
            if file.binary is None or file.binary.target.arch != self._sdk.plan.arch:
                continue
            tags = _tags(path, file.binary, wiring, claims)
            patch = plan_patch(
                path,
                wiring._replace(
                    tags=tags,
                    unpinned=unpinned if path in self._own else (),
                    keeps_executable_stack=self._sdk.keeps_executable_stack(path),
                ),
                loader,
                privacy=privacy,
                needs_the_host=self._needs_the_host,
                suits_old_glibc=bool(glibc and glibc < JOINS_RELOCATIONS_UNTIL),
            )
            # The SDK's own file may be in the cache with this patch already.
            is_pristine = path in self._pristine_copies
            source = file.origin if patch and is_pristine and file.origin else file.source
            self.files[path] = file._replace(source=source, patch=patch)
        files = dict(sorted(self.files.items()))
        return Blueprint(files, self._vendoring.libraries, self._vendoring.plain_texts, self._asked)

    def _moved_copies(
        self, copies: Mapping[str, Copy], removed: Collection[str]
    ) -> dict[str, list[str]]:
        """The input's copies in other folders, by fingerprint. Its code may open them by path."""
        folders = (self._layout.library_dir, self._known_dir)
        return grouped(
            (copy.library.fingerprint, path)
            for path, copy in copies.items()
            if dirname(path) not in folders and without_hash(path) == path
            if not (path in removed or path in self._sdk.wheel_files or installs_outside_site(path))
        )

    def _is_own(self, path: str) -> bool:
        binary = self._wheel.binaries[path]
        is_our_stub = basename(path) in self._served_by and is_stub(binary)
        return binary.target.arch == self._sdk.plan.arch and not is_our_stub

    def _opened_by_name(self) -> Iterator[tuple[str, Library]]:
        """What the wheel's own code names."""
        for binary in self._own.values():
            yield from self._sdk.catalog.opened_by(binary).items()
        for source in self._sources:
            yield from named_in(source, self._sdk).items()
        if not self._own:
            yield from asked_for_across(self._sources, self._sdk).items()

    def _asked_in_python(self) -> list[Library]:
        if links_public_names(self._own.values(), self._sdk):
            return []
        return wanted_by(self._sources, self._sdk, is_pure=not self._own)

    @cached_property
    def _sources(self) -> list[bytes]:
        """With a library module, Python code does not ask the system."""
        if self._layout.library_module:
            return []
        return [source for _, source in python_sources(self._wheel)]

    def _own_wiring(self, path: str, binary: Binary, *, is_linked: bool) -> Wiring:
        answers = {name: self._resolver.resolve(path, name) for name in binary.needed}
        targets = self._own_targets(path, answers)
        links = {n: self._resolver.resolve(None, n) for n in self._sdk.usage.link if is_linked}
        added = {self._target(*each) for each in links.items()} - {path, *targets.values()}
        return Wiring(
            targets=targets,
            added={basename(target): target for target in sorted(filter(None, added))},
            preloaded=self._preloaded(binary, {*targets.values(), *filter(None, added)}),
            texts=self._vendoring.own_opened_names(path),
            folders=() if installs_outside_site(path) else self._own_folders(binary),
        )

    def _own_folders(self, binary: Binary) -> list[str]:
        """If no binary links the SDK, any that calls dlopen may be the one that opens it."""
        folders = self._folders_opened(binary)
        if folders or not (self._sdk.usage.dlopen and binary.symbols.uses_dlopen):
            return folders
        needed = (without_hash(name) for each in self._own.values() for name in each.needed)
        return [] if any(map(self._sdk.libraries.needed_as, needed)) else [self._layout.library_dir]

    def _own_targets(self, path: str, answers: Mapping[str, Resolution]) -> dict[str, str]:
        """What its own search path must lead to."""
        targets = {}
        for name, answer in answers.items():
            if not (target := self._target(name, answer)):
                continue
            is_sibling = answer.server == "own" and not self._is_served(name, answer)
            is_found_as_path = "/" in name and self._before.find(path, name) == target
            if not is_sibling or not (is_found_as_path or installs_outside_site(path)):
                targets[name] = target
        return targets

    def _sdk_wiring(self, library: Library, binary: Binary, kept: str | None = None) -> Wiring:
        """`kept` is the input's copy of the library, which may need other names than the SDK's."""
        answers = {name: self._resolver.resolve(kept or library, name) for name in binary.needed}
        targets = {n: target for n, each in answers.items() if (target := self._target(n, each))}
        # After a split, what the SDK lacks may be in the other wheel.
        has_gap = self._is_shared and any(each.server == "missing" for each in answers.values())
        plugins = self._plugin_stems - {library_stem(library.name)}
        folders = self._folders_opened(library.binary)
        if has_gap or (plugins and binary.symbols.uses_dlopen):
            folders.insert(0, self._layout.library_dir)
        if binary.symbols.uses_dlopen:
            folders += [each for each in self._folders_opened_for_others if each not in folders]
        if has_gap and self._known_dir not in folders:
            folders.append(self._known_dir)
        return Wiring(
            targets=targets,
            folders=folders,
            accepts_stubs=True,
        )

    @cached_property
    def _plugin_stems(self) -> set[str]:
        usage = self._sdk.usage
        return {library_stem(name) for name, _ in usage.dlopen if name not in usage.link}

    @cached_property
    def _folders_opened_for_others(self) -> list[str]:
        """The loader searches the path of the library that calls dlopen, whoever asks for it."""
        shipped = (each.library.binary for each in self._vendoring.libraries.values())
        users = (each for each in (*self._own.values(), *shipped) if not each.symbols.uses_dlopen)
        return sorted({folder for each in users for folder in self._folders_opened(each)})

    def _folders_opened(self, binary: Binary) -> list[str]:
        """The folders of the libraries that a binary probably dlopens by their bare names."""
        opened = self._sdk.catalog.opened_by(binary).items()
        targets = (self._target(name, self._resolver.serving(each)) for name, each in opened)
        return sorted({dirname(target) for target in targets if target})

    def _is_served(self, name: str, answer: Resolution) -> bool:
        """Whether the answer comes from `served-by`."""
        server = self._served_by.get(basename(name))
        if not server or answer.server != "own":
            return False
        return basename(answer.path or server) == server

    def _target(self, name: str, answer: Resolution) -> str | None:
        """The install path of the file that serves a name, unless that is outside the wheels."""
        if self._is_served(name, answer):
            return self._server(basename(name))
        if answer.library and answer.server == "vendored":
            vendored = self._vendoring.libraries.get(answer.library.fingerprint)
            return vendored.path if vendored else None
        return answer.path

    def _server(self, name: str) -> str:
        server = self._served_by[name]
        if self._is_shared:
            return join(self._known_dir, server)
        if found := self._resolver.resolve(None, name).path:
            return found
        raise XpusdkError(
            f"`served-by` has the wheel's own {server} serve {name}, and the wheel has none",
            hint="select the features that it was built with",
        )

    def _place_library(self, each: VendoredLibrary) -> None:
        library, path, catalog = each.library, each.path, self._sdk.catalog
        kept = self._copy_to_keep(each)
        binary = self._wheel.binaries[kept] if kept else library.binary
        if kept and self._copies[kept].is_identical:
            self._pristine_copies.add(path)
        is_plugin = path in catalog.extras and not catalog.is_in_library_folder(library)
        source = self._wheel.installed[kept] if kept else library.entry
        self._put(
            path, File("extra" if is_plugin else "library", source, binary, origin=library.entry)
        )
        soname = basename(path) if each.is_private else library.binary.soname
        self.wirings[path] = self._sdk_wiring(library, binary, kept)._replace(
            soname=soname or (binary.soname and basename(path)),
            texts=self._vendoring.opened_names(library),
            is_symbolic=self._vendoring.is_symbolic(library),
            is_stripped=self._vendoring.is_stripped(library),
        )
        if library.binary.target.bits != 64:
            return
        former = {*self._moved.get(library.fingerprint, ())} - {path}
        for stub in sorted({*each.stubs, *self._known_places(each), *former}):
            self._put(stub, self._stub(stub, path, library.binary)._replace(origin=library.entry))

    def _known_places(self, each: VendoredLibrary) -> Iterator[str]:
        """Where code may look for a library that a split has moved."""
        moved = f"{self._layout.library_dir}/"
        for path in each.stubs if each.is_private else (each.path, *each.stubs):
            if path.startswith(moved) and self._known_dir != self._layout.library_dir:
                yield join(self._known_dir, path.removeprefix(moved))

    def _copy_to_keep(self, each: VendoredLibrary) -> str | None:
        """The builder may have stripped it on purpose, and it is compressed already."""
        alike = self._copies_by_library.get(each.library.fingerprint, [])
        # Release 0.3.0 made a private library's statics weak, which only the SDK's file undoes.
        statics = each.library.binary.symbols.unique if each.is_private else frozenset()
        alike = [
            path
            for path in alike
            if not statics or _has_statics(self._wheel.binaries[path], statics)
        ]
        return each.path if each.path in alike else min(alike, default=None)

    @cached_property
    def _copies_by_library(self) -> dict[str, list[str]]:
        return grouped((copy.library.fingerprint, path) for path, copy in self._copies.items())

    def _users_of_the_sdk(self) -> set[str]:
        """The wheel's own binaries that load or open the SDK, also through each other."""
        wirings = {path: each for path, each in self.wirings.items() if path in self._own}
        users_of = grouped((t, path) for path, w in wirings.items() for t in w.targets.values())
        pending = [
            path
            for path, each in wirings.items()
            if each.added or each.folders or {*each.targets.values()} - wirings.keys()
        ]
        users = set(pending)
        for path in pending:
            pending += (new := set(users_of.get(path, ())) - users)
            users |= new
        return users

    def _claims(self) -> list[Claim]:
        """The private symbols of finished libraries, such as a provider's, and of the others."""
        targets = {path for wiring in self.wirings.values() for path in wiring.targets.values()}
        finished = {path: each for path, each in self._own.items() if without_hash(path) != path}
        finished |= {path: each.binary for path, each in self._sdk.providers.libraries.items()}
        # A runtime defines what the others only repeat.
        paths = sorted(finished.keys() & targets, key=lambda path: (kind_of(path) != CXX, path))
        claims = [claim_in(path, finished[path]) for path in paths]
        claims += self._vendoring.claims
        claims += (embedded_runtime(self._own[path]) for path in sorted(self._own))
        return [claim for claim in claims if claim and claim.tags]

    def _preloaded(self, binary: Binary, targets: Collection[str]) -> dict[str, str]:
        """A provider's files cannot be patched. But the loader takes what it has loaded already."""
        provided = [path for path in targets if path in self._sdk.providers.libraries]
        exposed = exposed_needs(provided, self._providers) if provided else {}
        known = {*binary.needed, *map(basename, targets)}
        return {name: path for name, path in exposed.items() if name not in known}

    @cached_property
    def _providers(self) -> Loader:
        return loader_of(provided_files(self._sdk))

    def _needs_the_host(self, path: str) -> bool:
        """Whether an absolute entry may lead it to a library that not every host has in place."""
        paths = [path]
        for each in paths:
            binary, wiring = self.files[each].binary, self.wirings[each]
            if binary and self._asks_the_host(binary, wiring):
                return True
            # An RPATH also serves the libraries below.
            if (root := self.files[path].binary) and root.path_kind == "RPATH":
                paths += sorted({*wiring.targets.values()} & self.wirings.keys() - {*paths})
        return False

    def _asks_the_host(self, binary: Binary, wiring: Wiring) -> bool:
        names = {name for name in binary.needed if name not in wiring.targets}
        if binary.symbols.uses_dlopen:
            if self._sdk.plan.usage.host_libraries:
                return True
            named = library_names_in(binary)
            names |= {n for n in named if self._resolver.resolve(None, n).server == "missing"}
        return any(self._sdk.is_host_library(n) or not self._resolver.is_system(n) for n in names)

    def _put(self, path: str, file: File) -> None:
        if path in self._own:
            raise XpusdkError(
                f"the wheel has a {path} of its own, and needs the SDK's too",
                hint="leave its own out of the build, or choose another `library-dir`",
            )
        if (old := self.files.get(path)) and old.role == file.role == "library":
            raise XpusdkError(f"two different libraries of the SDK would both become {path}")
        self.files[path] = file

    def _stub(self, path: str, target: str, real: Binary) -> File:
        name, folder = basename(target), route(path, dirname(target))
        data = make_stub(real, name, folder, is_namesake=name == basename(path))
        file = self._scratch / f"stub-{os.urandom(8).hex()}"
        file.write_bytes(data)
        return File("stub", data, read_binary(str(file), path))
