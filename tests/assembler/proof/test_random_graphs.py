"""`wheel` against the real loader, on random SDKs and packages. TEST_GRAPHS sets how many."""

import os
import random
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

import xpusdk
from support.commands import need, run
from support.vendor import announcing, compiled, search_path
from support.wheels import assemble, unpacked
from xpusdk.errors import Kind

GRAPHS = int(os.environ.get("TEST_GRAPHS", "42"))
FAULTS = ("symbol", "version", "no versions", "absent", "under-linked", "cut short", "machine")
FAULTS += ("static TLS", "no filtee")
PROVEN = {Kind.UNUSABLE_FILE, Kind.MISSING_LIBRARY, Kind.MISSING_SYMBOL}
# What a sound SDK may have. Each graph gets one in turn.
TRAITS = ("plain", "filter", "slash", "static TLS", "packed", "aligned", "listed")


def static_tls(size):
    return (
        f'static __thread char block[{size}] __attribute__((tls_model("initial-exec")));\n'
        "static __attribute__((used)) char *touch(void) { return block; }\n"
    )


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

    def __init__(self, vendor, chance, trait):
        self.vendor, self.chance, self.trait = vendor, chance, trait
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
        source += {
            "static TLS": static_tls(64),
            "packed": "static int a; static __attribute__((used)) int *both[] = {&a, &a};\n",
            "aligned": f"_Alignas(4096) char {name}_page[8];\n",
        }.get(self.trait, "")
        source += "".join(f"int {node.name}(void); extern int {node.name}_data;\n" for node in used)
        calls = "".join(f" + {node.name}() + {node.name}_data" for node in used)
        source += f"int {name}(void) {{ return 1{calls}; }}\n"
        soname = (
            None
            if file
            else chance.choice([f"lib{name}.so", *[f"lib{name}.so.1"] * 2 * (name[0] == "v"), None])
        )
        # An absent libz is no fault of the SDK: the host has one.
        if (self.trait, name, folder) == (
            "listed",
            "v0",
            self.vendor.lib,
        ) and self.fault != "absent":
            soname = "libz.so.1"
        real = file or (soname or f"lib{name}.so") + chance.choice(["", ".2.3"]) * (name[0] == "v")
        version = f"{name.upper()}_1" if not file and chance.random() < 0.4 else None
        flags = [flag for node in needs for flag in self.linking(node)]
        flags[:0] = ["-Wl,-z,pack-relative-relocs"] * (self.trait == "packed")
        if self.trait == "filter" and name == "v0":
            filtee = announcing("filtee") + "int v0(void) { return 1000; }"
            compiled(
                self.vendor.lib / "libfiltee.so.1", filtee, soname="libfiltee.so.1", version=version
            )
            flags[:0] = ["-Wl,-F,libfiltee.so.1"]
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
        elif self.trait == "slash" and not node.soname and node.name[0] == "v":
            return [str(folder / f"lib{node.name}.so")]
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
        elif self.fault == "static TLS":
            node.build(source=node.source.replace(static_tls(64), "") + static_tls(1 << 16))
        elif self.fault == "no filtee":
            node.build(flags=["-Wl,-F,libnowhere.so.1", *node.flags])
        elif self.fault == "cut short":
            node.file.write_bytes(node.file.read_bytes()[:6000])
        elif self.fault == "machine":
            data = node.file.read_bytes()
            node.file.write_bytes(data[:18] + (183).to_bytes(2, "little") + data[20:])


def loads_the_sdk(node):
    return node.name[0] == "v" or any(map(loads_the_sdk, node.needs))


def rivals_of(folder, *files):
    """Options to run where each library has a namesake that cannot be loaded."""
    (rivals := Path("rivals").absolute()).mkdir()
    for path in (*folder.rglob("lib*.so*"), *files):
        if not path.name.startswith(("libstdc++", "libgcc_s")):
            (rivals / path.name).write_text("another library")
    return {"cwd": rivals, "env": {"LD_LIBRARY_PATH": str(rivals)}}


@pytest.mark.quick_cases(8)
@pytest.mark.parametrize("seed", range(GRAPHS))
def test_wheel_succeeds_exactly_when_the_input_loads(vendor, loaders, seed, record_property):
    graph = Graph(vendor, random.Random(seed), TRAITS[seed % len(TRAITS)])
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
    plugins = 'wheel-files = { "lib/plugins/*" = "paddle/plugins" }' * bool(graph.plugin)
    if before.returncode:
        # Nothing is declared, so the recipe is sound and only the proof can find the fault.
        vendor.recipe(plugins)
        xpusdk.lock()
        try:
            (output,) = xpusdk.wheel([vendor.wheel()]).wheels
        except xpusdk.XpusdkError as error:
            assert {each.kind for each in (error, *error.problems)} & PROVEN, error  # noqa: PT017
        else:
            # A library that the SDK does not have may be the host's, at the cost of the tag.
            assert (graph.fault, output.earned_tag) == ("absent", "linux_x86_64")
        return
    private = graph.chance.choice(["", "", 'private = ["*"]'])
    vendor.lock(f"link = {link}\n{plugins}\n{private}")
    wheel = xpusdk.wheel([vendor.wheel()]).wheels[0].path
    assert xpusdk.check([wheel]).error is None
    vendor.lib.rename(vendor.top / "gone")
    # A linker that does not know the option leaves the relocations unpacked.
    is_packed = graph.trait == "packed" and "manylinux_2_36" in wheel.name
    assert is_packed or "manylinux_2_5" in wheel.name
    package = unpacked(wheel) / "paddle"
    # Between files that have no part in loading the SDK, a RUNPATH stays.
    pinned = (node.file for node in graph.own if loads_the_sdk(node))
    among_rivals = rivals_of(vendor.top / "gone", *pinned)
    started = sorted(line for line in before.stderr.splitlines() if " " not in line)
    assert len(started) == len(set(started))
    for loader in loaders[: 1 if is_packed else None]:
        after = loader.call(*roots(package, package / "plugins"), **among_rivals)
        assert after.stdout == before.stdout, loader.name
        assert sorted(line for line in after.stderr.splitlines() if " " not in line) == started, (
            loader.name
        )


CXX = """
#include <dlfcn.h>
#include <pthread.h>
template <int> inline int &shared() { static int n; return n; }
struct Error { int value; virtual ~Error() {} };
struct Guard { int *n; ~Guard() { ++*n; } };
static int opened(const char *file, const char *name, int how) {
  return ((int (*)(int))dlsym(dlopen(file, RTLD_NOW), name))(how);
}
"""
# With 0 a chain of calls returns, with 1 it throws, and with 2 it ends its thread.
CXX_NODE = """
{declarations}
extern "C" int {name}(int how) {{
  Guard guard{{&shared<{guarded}>()}};
  int sum = shared<{counted}>() += {step};
  {calls}
  if (how == 1) {{ Error error; error.value = sum; throw error; }}
  if (how == 2) pthread_exit(0);
  return sum;
}}
"""
CXX_ENTRY = """
static void *work(void *) { top(2); return 0; }
extern "C" int entry() {
  int sum = top(0);
  try { top(1); } catch (const Error &error) { sum += 7 * error.value; }
  pthread_t thread;
  pthread_create(&thread, 0, work, 0);
  pthread_join(thread, 0);
  return sum + 1000 * shared<0>() + 100000 * shared<1>();
}
"""


def cxx_library(chance, file, name, earlier, rest=""):
    """It calls some of the earlier ones, and links or opens each."""
    declarations, calls, linked = "", "", []
    for other, path in earlier.items():
        if chance.random() < 0.3:
            calls += f'sum += opened("{path.name}", "{other}", how);'
        elif chance.random() < 0.8:
            declarations += f'extern "C" int {other}(int);'
            calls += f"sum += {other}(how);"
            linked.append(path)
    numbers = {key: chance.randrange(2) for key in ("guarded", "counted")}
    node = CXX_NODE.format(
        declarations=declarations, name=name, step=chance.randint(1, 9), calls=calls, **numbers
    )
    flags = ["-shared", "-fPIC", "-pthread", f"-Wl,-soname,{file.name}", "-ldl"]
    run("c++", "-xc++", "-", "-xnone", "-o", file, *linked, *flags, input=CXX + node + rest)
    return file


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(max(GRAPHS // 10, 1)))
def test_cxx_gives_the_same_result_before_and_after(vendor, loaders, seed):
    """Statics, exceptions and the end of a thread, also with copies of the system's runtimes."""
    need("c++")
    chance, sdk, runtimes = random.Random(seed), {}, []
    for name in (f"v{number}" for number in range(chance.randint(2, 3))):
        sdk[name] = cxx_library(chance, vendor.lib / f"lib{name}.so", name, sdk)
    extension = cxx_library(chance, vendor.package / "ext.so", "top", sdk, CXX_ENTRY)
    before = loaders[0].call(extension, **vendor.on_library_path()).stdout
    for bit, name in enumerate(("libgcc_s.so.1", "libstdc++.so.6")):
        if seed >> bit & 1:
            shutil.copy(run("c++", f"-print-file-name={name}").stdout.strip(), vendor.lib)
            runtimes.append(name)
    private = [path.name for path in sdk.values() if chance.random() < 0.7]
    vendor.lock(f"vendor = {runtimes}\nprivate = {private}")
    extension = vendor.installed() / "ext.so"
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()
    among_rivals = rivals_of(vendor.lib)
    source, flags = "int entry(void) { return 0; }", ["-lstdc++", "-lgcc_s"]
    system = compiled(Path("system.so").absolute(), source, *flags)
    assert loaders[0].call(extension, **among_rivals).stdout == before
    for first in (system, f"+{system}"):
        assert loaders[0].call(first, extension, **among_rivals).stdout == f"0 {before}"
