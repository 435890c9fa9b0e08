"""Large binaries of an input stay in the store, and that changes nothing but the time."""

import shutil
from pathlib import Path

import pytest

import xpusdk
from support.commands import fails
from support.paddle import built_wheel
from support.vendor import compiled
from support.wheels import assemble, contents, edited, wheel_contents, write_wheel
from xpusdk.assembler.read import reader

LARGE = "paddle/libs/liblarge.so"


def large_library(number=0):
    """It needs a patch, to find its sibling."""
    sibling = compiled(Path("libsibling.so"), "int sibling(void) { return 1; }")
    Path("code").write_bytes(Path(shutil.which("bash")).read_bytes() * 16)
    source = 'asm(".section .rodata; .incbin \\"code\\", 0, 9000000; .text"); int sibling(void);'
    source += f"int entry(void) {{ return sibling() + {number}; }}"
    large = compiled(Path("liblarge.so"), source, "-L.", "-lsibling")
    return {LARGE: large.read_bytes(), "paddle/libs/libsibling.so": sibling.read_bytes()}


def kept_files():
    files = Path("store/derived/v1/libraries").iterdir()
    return [file for file in files if file.stat().st_size > 9_000_000]


@pytest.fixture
def wheel(xre4):
    return edited(built_wheel(), large_library())


@pytest.mark.slow
def test_the_next_wheel_has_the_same_bytes_and_inflates_nothing_large(wheel, monkeypatch):
    first = assemble(wheel)
    assert contents(first)[LARGE] != contents(wheel)[LARGE]
    inflated = reader.inflated

    def only_small(span, method):
        assert span.size < 1_000_000
        yield from inflated(span, method)

    monkeypatch.setattr(reader, "inflated", only_small)
    assert xpusdk.wheel([wheel], wheel_dir="next").wheels[0].path.read_bytes() == first.read_bytes()


@pytest.mark.slow
def test_a_damaged_copy_never_reaches_a_wheel(wheel):
    first = assemble(wheel).read_bytes()
    (kept,) = kept_files()
    for packed in kept.parent.iterdir():
        if 1_000_000 < packed.stat().st_size < 9_000_000:
            packed.unlink()
    with kept.open("r+b") as file:
        file.seek(5_000_000)
        file.write(b"bit rot")
    assert assemble(wheel, out="next").read_bytes() == first


@pytest.mark.slow
def test_record_is_still_validated(wheel):
    assemble(wheel)
    files = {name: data for name, data in contents(wheel).items() if not name.endswith("RECORD")}
    lying = {**wheel_contents({**files, LARGE: b"another"}), LARGE: files[LARGE]}
    assert f"{LARGE} does not have the hash" in fails("wheel", write_wheel(lying, folder="lying"))


@pytest.mark.slow
def test_a_rebuilt_library_takes_the_place_of_the_earlier_one(wheel):
    assemble(wheel)
    rebuilt = large_library(1)
    assemble(edited(wheel, rebuilt, "rebuilt"), out="next")
    assert [file.read_bytes() == rebuilt[LARGE] for file in kept_files()] == [True]
    xpusdk.clean_store()
    assert not kept_files()
