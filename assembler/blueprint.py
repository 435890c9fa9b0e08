"""Decide every file of the output, before anything is patched or compressed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from posixpath import basename, dirname

from xpusdk.assembler.identify import Copy
from xpusdk.assembler.inventory import File, Inventory, loader_of, own_files
from xpusdk.assembler.patch import Wiring, plan_patch
from xpusdk.assembler.proof.policy import is_system
from xpusdk.assembler.vendoring import Catalog, Vendored
from xpusdk.assembler.wheelfile.wheel import Wheel, install_path, installs_outside_site
from xpusdk.elf.binary import Binary, read_binary
from xpusdk.elf.loader import route
from xpusdk.elf.stub import is_stub, make_stub
from xpusdk.errors import XpusdkError
from xpusdk.sdk.libraries import Library, library_stem
from xpusdk.sdk.tree import join


def make_blueprint(
    wheel: Wheel,
    catalog: Catalog,
    scratch: Path,
    *,
    copies: Mapping[str, Copy] | None = None,
    removed: Collection[str] = (),
    link: Sequence[str] = (),
    shared: Inventory | None = None,
) -> dict[str, File]:
    """`shared` is what a split puts into a wheel of its own. It is the same for every input."""
    draft = _Draft(wheel, catalog, scratch, copies or {}, removed)
    draft.place_sdk_files()
    draft.wire_own_binaries([install_path(member) for member in link])
    draft.files.update(shared or {})
    for path in shared or ():
        draft.wirings.pop(path, None)
    return draft.patched()


def shared_blueprint(empty: Wheel, catalog: Catalog, scratch: Path) -> dict[str, File]:
    """The SDK's files, wired so that they suit any wheel that they are installed with."""
    draft = _Draft(empty, catalog, scratch, {}, (), is_shared=True)
    draft.place_sdk_files()
    return draft.patched()


class _Draft:
    """A blueprint while it is being made."""

    def __init__(
        self,
        wheel: Wheel,
        catalog: Catalog,
        scratch: Path,
        copies: Mapping[str, Copy],
        removed: Collection[str],
        *,
        is_shared: bool = False,
    ) -> None:
        self._wheel = wheel
        self._catalog = catalog
        self._sdk = catalog.sdk
        self._layout = catalog.sdk.plan.layout
        self._scratch = scratch
        self._copies = copies
        self._is_shared = is_shared
        inputs = own_files(wheel)
        self._before = loader_of(inputs)
        gone = {*copies, *removed, *self._sdk.wheel_files}
        self.files = {path: file for path, file in inputs.items() if path not in gone}
        self.wirings: dict[str, Wiring] = {}
        self._own = {
            path: binary
            for path, binary in wheel.binaries.items()
            if path not in gone
            and binary.target.arch == self._sdk.plan.arch
            and not (basename(path) in catalog.served_by and is_stub(binary))
        }
        self._vendored = catalog.closure(self._wanted())

    def place_sdk_files(self) -> None:
        for place, entry in self._sdk.wheel_files.items():
            damage = self._sdk.libraries.damaged.get(entry.value)
            self.files[place] = File("extra", entry, origin=entry, damage=damage)
        for place, program in self._catalog.extras.items():
            if program.binary.is_program:
                entry = self._sdk.wheel_files[place]._replace(kind="executable")
                self.files[place] = File("extra", entry, program.binary, origin=entry)
                self.wirings[place] = self._sdk_wiring(place, program, program.binary)
        for each in self._vendored.values():
            self._place_library(each)
        for name in () if self._is_shared else self._catalog.served_by:
            server = self._server(name)
            self._put(
                path := join(self._layout.library_dir, name),
                self._stub(path, server, self._own[server]),
            )

    def wire_own_binaries(self, link: Sequence[str]) -> None:
        for path in link:
            if path not in self._own:
                raise XpusdkError(
                    f"--link {path} names none of the wheel's own binaries",
                    found=", ".join(self._own) or "none",
                )
        for path, binary in self._own.items():
            targets, inherited = {}, {}
            for name in binary.needed:
                found = self._found.get((path, name))
                sibling = found if found in self._own else self._sibling(path, name)
                if sibling is None:
                    if target := self._sdk_target(name, self._meant(path, name)):
                        targets[name] = target
                elif installs_outside_site(path) or "/" in name:
                    continue
                elif self._layout.repair_search_paths or self._before.find(path, name) == sibling:
                    targets[name] = sibling
                elif found:
                    inherited[name] = sibling
            links = (
                self._sdk_target(name, self._catalog.named(name)) for name in self._sdk.usage.link
            )
            added = {
                basename(t): t
                for t in links
                if path in link and t and t not in (path, *targets.values())
            }
            self.wirings[path] = Wiring(targets=targets, inherited=inherited, added=added)

    def patched(self) -> dict[str, File]:
        loader, inheriting = loader_of(self.files), self._inheriting()
        for path, wiring in self.wirings.items():
            file = self.files[path]
            if file.binary is None or file.binary.target.arch != self._sdk.plan.arch:
                continue
            patch = plan_patch(
                path,
                wiring,
                loader,
                inherits_rpath=self._is_shared or path in inheriting,
                keep=self._layout.keep_search_paths,
            )
            # The SDK's own file may be in the cache with this patch already.
            is_pristine = path in self._pristine_copies
            source = file.origin if patch and is_pristine and file.origin else file.source
            self.files[path] = file._replace(source=source, patch=patch)
        return dict(sorted(self.files.items()))

    def _wanted(self) -> Iterator[Library]:
        """The SDK's libraries that the wheel holds or needs, whether or not they are declared."""
        for path, copy in self._copies.items():
            is_welcome = not self._catalog.is_unselected(path) and self._catalog.named(
                copy.library.name
            )
            if copy.code == "same" and is_welcome:
                yield copy.library
        for path, binary in self._own.items():
            for name in binary.needed:
                is_own = self._found.get((path, name)) in self._own or self._sibling(path, name)
                if not is_own and (library := self._meant(path, name)):
                    yield library

    def _meant(self, path: str, name: str) -> Library | None:
        copy = self._copies.get(self._found.get((path, name), ""))
        is_renamed_copy = copy and copy.code == "same" and not self._catalog.named(name)
        return self._catalog.named(copy.library.name if copy and is_renamed_copy else name)

    @cached_property
    def _found(self) -> dict[tuple[str, str], str]:
        """What each NEEDED entry of the input leads to, by its own path or an inherited one."""
        binaries = self._before.binaries
        found: dict[tuple[str, str], str] = {}
        for path, binary in binaries.items():
            found |= {(path, n): hit for n in binary.needed if (hit := self._before.find(path, n))}
        for load in (self._before.load(path) for path in binaries):
            for path in load.scope:
                for name in load.found.keys() & binaries[path].needed:
                    found.setdefault((path, name), load.found[name])
        return found

    @cached_property
    def _own_by_name(self) -> dict[str, list[str]]:
        paths: dict[str, list[str]] = {}
        for path in self._own:
            if not installs_outside_site(path):
                paths.setdefault(basename(path), []).append(path)
        return paths

    def _sibling(self, path: str, name: str) -> str | None:
        """The nearest of the wheel's own libraries that has this name."""
        others = (other for other in self._own_by_name.get(name, ()) if other != path)
        return min(others, key=lambda other: route(path, dirname(other)).count("/"), default=None)

    def _server(self, name: str) -> str:
        server, folder = self._catalog.served_by[name], self._layout.library_dir
        if self._is_shared:
            return join(folder, server)
        if found := self._sibling(join(folder, name), server):
            return found
        raise XpusdkError(
            f"`served-by` has the wheel's own {server} serve {name}, and the wheel has none",
            hint="select the features that it was built with",
        )

    def _sdk_target(self, name: str, library: Library | None) -> str | None:
        if basename(name) in self._catalog.served_by:
            return self._server(basename(name))
        vendored = self._vendored.get(library.entry.value) if library else None
        return vendored.path if vendored else None

    def _place_library(self, each: Vendored) -> None:
        library, path = each.library, each.path
        kept = self._copy_to_keep(each)
        binary = self._wheel.binaries[kept] if kept else library.binary
        is_plugin = path in self._catalog.extras and not self._catalog.is_known(library)
        source = self._wheel.installed[kept] if kept else library.entry
        self._put(
            path, File("extra" if is_plugin else "library", source, binary, origin=library.entry)
        )
        soname = basename(path) if each.is_private else library.binary.soname
        self.wirings[path] = self._sdk_wiring(path, library, binary, kept)._replace(
            soname=soname or (binary.soname and basename(path))
        )
        for stub in each.stubs if library.binary.target.bits == 64 else ():
            self._put(stub, self._stub(stub, path, library.binary)._replace(origin=library.entry))

    def _copy_to_keep(self, each: Vendored) -> str | None:
        """The builder may have stripped it on purpose, and it is compressed already."""
        alike = [
            path
            for path, copy in self._copies.items()
            if copy.code == "same" and copy.library.entry.value == each.library.entry.value
        ]
        return each.path if each.path in alike else min(alike, default=None)

    @cached_property
    def _pristine_copies(self) -> set[str]:
        kept = ((each.path, self._copy_to_keep(each)) for each in self._vendored.values())
        return {path for path, copy in kept if copy and self._copies[copy].is_identical}

    def _sdk_wiring(
        self, path: str, library: Library, binary: Binary, kept: str | None = None
    ) -> Wiring:
        needs, top = self._catalog.needs_of(library), self._layout.library_dir
        targets, folders = {}, []
        for name in binary.needed:
            found = self._found.get((kept or "", name))
            needed = needs.get(name) or self._meant(kept or "", name)
            if target := (found in self._own and found) or self._sdk_target(name, needed):
                targets[name] = target
            elif is_system(name, self._sdk.plan.arch) or self._sdk.is_host_library(name):
                continue
            elif sibling := self._sibling(path, basename(name)):
                targets[name] = sibling
            elif self._is_shared:
                folders.append(top)
        shipped = {each.library.name for each in self._vendored.values()}
        plugins = set(dict(self._sdk.usage.dlopen)).difference(self._sdk.usage.link)
        has_plugins = set(map(library_stem, plugins)) - {library_stem(library.name)}
        if binary.symbols.uses_dlopen and (
            has_plugins or shipped & self._catalog.names_inside(library)
        ):
            folders.append(top)
        return Wiring(targets=targets, folders=folders, accepts_stubs=True)

    def _inheriting(self) -> set[str]:
        """The binaries that may be loaded below one with an RPATH."""
        binaries = {path: file.binary for path, file in self.files.items() if file.binary}
        pending = [path for path, binary in binaries.items() if binary.path_kind == "RPATH"]
        # Any of the wheel's own may be dlopen'ed by another.
        pending += self._own if self._own.keys() & pending else ()
        seen = set(pending)
        for path in pending:
            wiring = self.wirings.get(path, Wiring({}))
            below = {*wiring.targets.values(), *wiring.inherited.values(), *wiring.added.values()}
            pending += below - seen
            seen |= below
        return seen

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
        data = make_stub(real, basename(target), route(path, dirname(target)))
        file = self._scratch / f"stub-{os.urandom(8).hex()}"
        file.write_bytes(data)
        return File("stub", data, read_binary(str(file), path))
