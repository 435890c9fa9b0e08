"""However an ELF file's records refer to each other, reading it takes little work."""

import struct
from contextlib import suppress
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.vendor import CALLS_V, compiled
from support.work import at_most, damaged
from xpusdk.elf import format as elf
from xpusdk.elf.binary import code_hash, read_binary
from xpusdk.elf.image import DamagedElfError
from xpusdk.elf.loader import Loader
from xpusdk.elf.opened_names import library_names_in
from xpusdk.elf.soundness import require_sound
from xpusdk.elf.stub import make_stub

MB = 1 << 20
DATA = 0x1000


def read_all(path):
    if binary := read_binary(path, "it"):
        symbols = binary.symbols
        _ = symbols.imports, symbols.exports, symbols.unique, symbols.is_hashed(b"v")
        code_hash(path, "it"), library_names_in(binary)
        require_sound(binary)
        make_stub(binary, "liba.so")


@pytest.mark.slow
def test_a_damaged_library_is_read_or_refused():
    data = compiled(Path("a.so"), CALLS_V, soname="a.so", version="A_1").read_bytes()
    read_all("a.so")
    for start, end in ((0, 1200), (len(data) - 2600, len(data))):
        for part in damaged(data[start:end], 100):
            Path("b.so").write_bytes(data[:start] + part + data[end:])
            with at_most(calls=500_000, memory=8 * MB), suppress(DamagedElfError):
                read_all("b.so")


def handmade(tags, data):
    """A file with one segment, in which `data` is at the address DATA and the tags follow it."""
    dynamic = b"".join(struct.pack("<QQ", *tag) for tag in [(elf.DT_STRTAB, DATA), *tags, (0, 0)])
    at, size = DATA + len(data), len(dynamic)
    head = b"\x7fELF\2\1\1".ljust(16, b"\0")
    head += struct.pack("<" + elf.HEADER[64], elf.ET_DYN, 62, 1, 0, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    head += struct.pack("<" + elf.SEGMENT[64], elf.PT_LOAD, 6, 0, 0, 0, at + size, at + size, DATA)
    head += struct.pack("<" + elf.SEGMENT[64], elf.PT_DYNAMIC, 6, at, at, at, size, size, 8)
    return head.ljust(DATA, b"\0") + data + dynamic


def shared_version_chain(count=500):
    needs = b"".join(
        struct.pack("<" + elf.VERNEED, 1, count, 0, 16 * (count - n), 16 * (n < count - 1))
        for n in range(count)
    )
    versions = struct.pack("<" + elf.VERNAUX, 0, 0, 2, 0, 16) * count
    return handmade([(elf.DT_VERNEED, DATA + 8)], bytes(8) + needs + versions)


def symbols_in_one_string(count=2000, size=100_000):
    table = b"".join(struct.pack("<IBBHQQ", n, 0x12, 0, 1, 0, 0) for n in range(count))
    tags = [(elf.DT_STRSZ, size), (elf.DT_HASH, DATA + size), (elf.DT_SYMTAB, DATA + size + 8)]
    return handmade(tags, b"a" * (size - 1) + b"\0" + struct.pack("<II", 1, count) + table)


def one_long_hash_chain(count=2000):
    table = struct.pack(f"<4IQ{count + 1}I", 1, 1, 1, 6, 2**64 - 1, 1, *[0] * (count - 1), 1)
    tags = [(elf.DT_STRSZ, 1), (elf.DT_GNU_HASH, DATA), (elf.DT_SYMTAB, DATA + len(table))]
    return handmade(tags, table + bytes(24 * (count + 1)))


COSTLY = {
    "a version chain that is shared": (shared_version_chain, "repeat too often"),
    "symbols in one string": (symbols_in_one_string, "repeat too often"),
    "one long hash chain": (one_long_hash_chain, "chain of its hash table"),
    "a name that is needed again and again": (
        lambda: handmade([(elf.DT_NEEDED, 0)] * 2000, b"a" * 100_000 + b"\0"),
        "repeat too often",
    ),
    "a long SONAME": (
        lambda: handmade([(elf.DT_SONAME, 0)], b"a" * MB + b"\0"),
        "4,096 characters",
    ),
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("make", "reason"), COSTLY.values(), ids=COSTLY)
def test_a_costly_file_is_refused_early(make, reason):
    Path("a.so").write_bytes(make())
    with at_most(calls=600_000, memory=8 * MB), pytest.raises(DamagedElfError, match=reason):
        read_all("a.so")


def test_constant_data_that_repeats_a_suffix_is_searched_once():
    source = f'const char a[] = "{".so" * 100_000}!", b[] = "libb.so.1";'
    compiled(Path("a.so"), source)
    assert library_names_in(read_binary("a.so", "it")) == {"libb.so.1"}


@pytest.mark.parametrize("start", [MB - 300, MB - 5, MB, MB + 120])
def test_a_name_is_whole_wherever_the_constants_are_cut(start):
    source = f'const struct {{ char gap[{start}], name[16]; }} a = {{"", "libplugin.so.1"}};'
    compiled(Path("a.so"), source)
    assert library_names_in(read_binary("a.so", "it")) == {"libplugin.so.1"}


def test_a_chain_of_rpaths_searches_each_folder_once():
    data = shared_library("int v;", flags=["-nostdlib"])
    (file := Path("libv.so")).write_bytes(data)
    model = read_binary(str(file), "libv.so")._replace(search_path=("$ORIGIN",), path_kind="RPATH")
    loader = Loader({f"libs/{n}.so": model._replace(needed=(f"{n + 1}.so",)) for n in range(50)})
    searched, find = [], loader.find
    loader.find = lambda path, name, folders: searched.extend(folders) or find(path, name, folders)
    assert len(loader.load("libs/0.so").scope) == 50
    assert len(searched) == 50
