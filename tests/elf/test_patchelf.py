"""The patches that patchelf does not make itself, judged by binutils and the real loader."""

import random
from pathlib import Path

import pytest

from support.commands import run
from support.relocations import early_relocations
from support.vendor import compiled
from xpusdk.elf.binary import code_hash, read_binary
from xpusdk.elf.patchelf import Patch, patch_file, run_patchelf
from xpusdk.elf.private_symbols import plain_symbol, private_symbol, tag_of
from xpusdk.elf.symbols import gnu_hash


def patched(file, name="patched.so", **changes):
    binary, target = read_binary(str(file), "a"), Path(name).absolute()
    patch_file(str(file), target, binary, Patch(("$ORIGIN",), "RPATH", **changes), "a")
    assert code_hash(str(target), "a") == code_hash(str(file), "a")
    assert not run("readelf", "-aW", target).stderr
    return target


def test_a_private_symbol_has_the_hash_of_the_plain_one():
    chance = random.Random(0)
    for _ in range(300):
        name = b"_Z" + chance.randbytes(chance.randrange(40)).hex().encode()
        tag = chance.randbytes(4).hex().encode()
        new = private_symbol(name, tag)
        assert (gnu_hash(new), plain_symbol(new), tag_of(new)) == (gnu_hash(name), name, tag)


def test_a_symbol_can_be_renamed_again_and_back(loaders):
    file = compiled(Path("a.so"), "int try(void) { return 3; } int entry(void) { return try(); }")
    for number, tag in enumerate(("1a", "2b", "")):
        file = patched(file, f"{number}.so", symbols=(("try", tag),))
        names = sorted(run("nm", "-Dj", file).stdout.split())
        assert names == ["entry", private_symbol(b"try", tag.encode()).decode()]
        assert loaders[0].call(file).stdout == "3 "


@pytest.mark.parametrize("was_patched", [False, True])
def test_debug_data_goes_and_the_symbol_table_stays(loaders, was_patched):
    source = "".join(f"struct s{n} {{ int field_{n}; }} *p{n};" for n in range(1000))
    source += "static int inner(void) { return 3; } int entry(void) { return inner(); }"
    file = compiled(Path("a.so"), source, "-g")
    if was_patched:
        file = patched(file, "first.so", soname="libfirst.so")
    kept = patched(file, "kept.so", soname="libsecond.so")
    small = patched(file, soname="libsecond.so", drops_debug_data=True)
    assert ".debug_" not in run("readelf", "-SW", small).stdout
    assert small.stat().st_size < kept.stat().st_size - 40_000
    assert " t inner" in run("nm", small).stdout
    assert loaders[0].call(small).stdout == "3 "


@pytest.mark.parametrize("notes", [2, 3, 4, 6])
def test_the_relocation_tables_stay_together(loaders, notes):
    file = compiled(Path("a.so"), early_relocations(notes))
    run_patchelf(["--set-soname", "first.so"], file, Path("plain.so"), "a")
    assert read_binary("plain.so", "a").has_parted_relocations
    for name in ("first.so", "second.so"):
        file = patched(file, name, soname=name)
        assert {loader.call(file).stdout for loader in loaders} == {"3 "}
