"""`wheel` against the real loader, on random SDKs and packages. TEST_GRAPHS sets how many."""

import os
import random
from typing import NamedTuple

import pytest

import xpusdk
from support.vendor import announcing, compiled, search_path
from support.wheels import unpacked

FAULTS = ("symbol", "version", "no versions", "absent", "under-linked", "cut short", "machine")


class Node(NamedTuple):
    name: str
    file: object
    needs: list
    source: str
    flags: list
    soname: str | None
    version: str | None

    def build(self, **changes):
        node = self._replace(**changes)
        compiled(node.file, node.source, *node.flags, soname=node.soname, version=node.version)


class Graph:
    """Libraries are made leaves first. Each reaches what it needs, unless a fault is put in."""

    def __init__(self, vendor, chance):
        self.vendor, self.chance = vendor, chance
        self.fault = chance.choice(FAULTS) if chance.random() < 0.5 else None
        self.sdk = []
        for number in range(chance.randint(2, 4)):
            is_inner = number < 2 and chance.random() < 0.3
            self.sdk.append(
                self.node(f"v{number}", vendor.lib / ("inner" if is_inner else ""), self.sdk)
            )
        outer = [node for node in self.sdk if node.file.parent == vendor.lib]
        outer = outer or [self.node("v9", vendor.lib, self.sdk)]
        self.own = []
        for number in range(chance.randint(0, 2)):
            self.own.append(self.node(f"own{number}", vendor.package / "own", [*outer, *self.own]))
        self.extension = self.node(
            "entry", vendor.package, [*outer, *self.own], outer[-1], "ext.so"
        )
        self.plugin = None
        if chance.random() < 0.3:
            self.plugin = self.node("entry", vendor.lib / "plugins", outer, file="plugin.so")
        users = [self.extension, *self.own]
        self.link = sorted({f"lib{n.name}.so" for user in users for n in user.needs if n in outer})
        self.pass_on_search_paths()

    def node(self, name, folder, earlier, always=None, file=None):
        chance = self.chance
        needs = [node for node in earlier if node is always or chance.random() < 0.5]
        used = [*needs]
        if self.fault == "under-linked" and chance.random() < 0.5:
            used += [node for node in earlier if node.name[0] == "v" and node not in needs][:1]
        source = announcing(file or name) + f"int {name}_data = {chance.randrange(100)};\n"
        source += "".join(f"int {node.name}(void); extern int {node.name}_data;\n" for node in used)
        calls = "".join(f" + {node.name}() + {node.name}_data" for node in used)
        source += f"int {name}(void) {{ return 1{calls}; }}\n"
        soname = (
            None
            if file
            else chance.choice([f"lib{name}.so", *[f"lib{name}.so.1"] * 2 * (name[0] == "v"), None])
        )
        real = file or (soname or f"lib{name}.so") + chance.choice(["", ".2.3"]) * (name[0] == "v")
        version = f"{name.upper()}_1" if not file and chance.random() < 0.4 else None
        flags = [flag for node in needs for flag in self.linking(node)]
        routes = {
            "$ORIGIN/" + os.path.relpath(node.file.parent, folder)
            for node in needs
            if node.file.parent != self.vendor.lib
        }
        entries = [
            *sorted(routes),
            *chance.sample(["$ORIGIN", "/build/lib", "$ORIGIN/../libs"], chance.randint(0, 2)),
        ]
        flags += (
            [search_path(chance.choice(["RPATH", "RUNPATH"]), ":".join(entries))] if entries else []
        )
        node = Node(name, folder / real, needs, source, flags, soname, version)
        node.build()
        for alias in {f"lib{name}.so", soname or real} - {real} if not file else ():
            (folder / alias).symlink_to(real)
        return node

    def linking(self, node):
        """Some users were linked when the library had no SONAME, and so need its link name."""
        folder = node.file.parent
        if node.soname and self.chance.random() < 0.25:
            folder = self.vendor.top / f"unnamed-{node.name}"
            node.build(file=folder / f"lib{node.name}.so", soname=None)
        return [f"-L{folder}", f"-l{node.name}"]

    def pass_on_search_paths(self):
        """Take away some search paths where every user has an RPATH that does as well."""
        everyone = [*self.sdk, *self.own, self.extension, *filter(None, [self.plugin])]
        for node in (*self.sdk, *self.own):
            users = [user for user in everyone if node in user.needs]
            folders = {each.file.parent for each in node.needs} - {self.vendor.lib}
            is_served = all(
                user.flags[-1].startswith("-Wl,--disable")
                and folders <= {n.file.parent for n in user.needs}
                and (user.name[0] != "v" or user.file.parent == self.vendor.lib)
                for user in users
            )
            if users and folders and is_served and all(user.name[0] != "o" for user in users):
                node.build(flags=node.flags[:-1])

    def put_in_the_fault(self):
        node = self.chance.choice(self.sdk)
        if self.fault == "symbol":
            node.build(
                source=node.source.replace(f"int {node.name}(void) {{", "int renamed(void) {")
            )
        elif self.fault in ("version", "no versions"):
            node.build(version="OTHER_2" if self.fault == "version" else None)
        elif self.fault == "absent":
            for path in node.file.parent.glob(f"lib{node.name}.so*"):
                path.unlink()
        elif self.fault == "cut short":
            node.file.write_bytes(node.file.read_bytes()[:6000])
        elif self.fault == "machine":
            data = node.file.read_bytes()
            node.file.write_bytes(data[:18] + (183).to_bytes(2, "little") + data[20:])


@pytest.mark.parametrize("seed", range(int(os.environ.get("TEST_GRAPHS", "48"))))
def test_wheel_succeeds_exactly_when_the_input_loads(vendor, loaders, seed, record_property):
    graph = Graph(vendor, random.Random(seed))
    graph.put_in_the_fault()
    # What the package does not load is not declared either.
    loaded = [graph.extension]
    for node in loaded:
        loaded += node.needs
    link = [name for name in graph.link if name[3:-3] in {node.name for node in loaded}]
    for node in graph.own:
        if node not in loaded:
            node.file.unlink()

    def roots(package, plugins):
        return [f"+{package}/ext.so", *([plugins / "plugin.so"] if graph.plugin else [])]

    before = loaders[0].call(
        *roots(vendor.package, vendor.lib / "plugins"), code=None, **vendor.on_library_path()
    )
    record_property("loads", before.returncode == 0)
    uses = f"link = {link}\n" + 'wheel-files = { "lib/plugins/*" = "paddle/plugins" }' * bool(
        graph.plugin
    )

    def assembled():
        vendor.lock(uses)
        return xpusdk.wheel([vendor.wheel()]).wheels[0].path

    if before.returncode:
        with pytest.raises(xpusdk.XpusdkError):
            assembled()
        return
    wheel = assembled()
    assert xpusdk.check([wheel]).error is None
    assert "manylinux_2_5" in wheel.name
    package = unpacked(wheel) / "paddle"
    started = sorted(line for line in before.stderr.splitlines() if " " not in line)
    assert len(started) == len(set(started))
    for loader in loaders:
        after = loader.call(*roots(package, package / "plugins"))
        assert after.stdout == before.stdout, loader.name
        assert sorted(line for line in after.stderr.splitlines() if " " not in line) == started, (
            loader.name
        )
