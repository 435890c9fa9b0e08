"""The ELF reader against readelf, on this machine's files and on odd ones."""

import random
import re
import shutil
from pathlib import Path

import pytest

from support.commands import need, run
from support.vendor import CALLS_V, V, compiled, search_path
from support.wheels import dynamic_section
from xpusdk.elf.binary import read_binary
from xpusdk.elf.image import DamagedElfError


def system_file(name, compiler="cc"):
    return Path(run(compiler, f"-print-file-name={name}").stdout.strip())


FILES = {
    "libc": lambda: system_file("libc.so.6"),
    "libstdc++": lambda: system_file("libstdc++.so.6"),
    "aarch64": lambda: (
        need("aarch64-linux-gnu-gcc") or system_file("libm.so.6", "aarch64-linux-gnu-gcc")
    ),
    "a program": lambda: Path(shutil.which("bash")),
    "32 bits": lambda: compiled(Path("a.so"), CALLS_V, "-m32", soname="a.so", version="A_1"),
    "SysV hash": lambda: compiled(
        Path("a.so"), CALLS_V, "-Wl,--hash-style=sysv", search_path("RPATH", "/a:$ORIGIN")
    ),
    "gold": lambda: compiled(
        Path("a.so"), CALLS_V, "-fuse-ld=gold", search_path("RUNPATH", "$ORIGIN")
    ),
    "lld": lambda: need("ld.lld") or compiled(Path("a.so"), CALLS_V, "-fuse-ld=lld", version="A_1"),
}


def readelf(*arguments):
    return run("readelf", "-W", *arguments, env={"LC_ALL": "C"}).stdout


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("make", FILES.values(), ids=FILES)
@pytest.mark.parametrize("has_sections", [True, False])
def test_names_paths_and_symbols_are_as_readelf_shows(make, has_sections):
    data = bytearray((path := make()).read_bytes())
    if not has_sections:
        table, count = (
            (slice(40, 48), slice(60, 64)) if data[4] == 2 else (slice(32, 36), slice(48, 52))
        )
        data[table], data[count] = bytes(len(data[table])), bytes(4)
    Path("copy").write_bytes(data)
    binary, dynamic = read_binary("copy", "copy"), dynamic_section(path.read_bytes())
    assert list(binary.needed) == dynamic.get("NEEDED", [])
    assert [binary.soname] == dynamic.get("SONAME", [None])
    assert {key: value for key, value in dynamic.items() if "PATH" in key} == (
        {binary.path_kind: [":".join(binary.search_path)]} if binary.path_kind else {}
    )
    rows = re.findall(
        r"\d+: \w+ +\w+ \w+ +(\w+) +\w+(?: \[.*\])? +(\w+) ([^@\s]+)@*(\S*)",
        readelf("--dyn-syms", path),
    )
    assert {(s.name.decode(), s.version or "", s.weak) for s in binary.symbols.imports} == {
        (name, version, binding == "WEAK")
        for binding, index, name, version in rows
        if index == "UND"
    }
    exports = binary.symbols.exports
    found = {
        (name.decode(), version) for version, names in exports.versioned.items() for name in names
    }
    assert found | {(name.decode(), "") for name in exports.unversioned} == {
        # A program's copy of a library's variable has that library's version.
        (name, version if version in binary.defined_versions else "")
        for binding, index, name, version in rows
        if index != "UND" and binding != "LOCAL" and name not in binary.defined_versions
    }
    assert all(map(binary.symbols.may_export, exports.names))
    needs = readelf("-V", path).partition("Version needs")[2]
    assert [each.version for each in binary.needed_versions] == re.findall(r"Name: (\S+)", needs)


@pytest.mark.parametrize(
    "tool", [["eu-strip", "-f", "debug", "a.so"], ["objcopy", "--only-keep-debug", "a.so", "debug"]]
)
def test_a_debug_file_is_no_binary(tool):
    need(tool[0])
    compiled(Path("a.so"), V, "-g")
    run(*tool)
    assert read_binary("debug", "debug") is None


def test_damage_is_named_and_never_another_exception():
    data, chance, refused = (
        compiled(Path("a.so"), CALLS_V, version="A_1").read_bytes(),
        random.Random(0),
        0,
    )
    for _ in range(400):
        spoiled = bytearray(
            data[: chance.choice([len(data), len(data), chance.randrange(4, len(data))])]
        )
        spoiled[chance.randrange(min(len(spoiled), 1200))] = chance.randrange(256)
        Path("b.so").write_bytes(spoiled)
        try:
            if binary := read_binary("b.so", "b.so"):
                assert len(binary.symbols.imports) + len(binary.symbols.exports.names) < 1000
        except DamagedElfError:
            refused += 1
    assert refused > 100
