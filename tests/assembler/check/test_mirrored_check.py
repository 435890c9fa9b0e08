"""`check` works out what `wheel` would have added, and compares every file."""

import random
import shutil
from pathlib import Path

import pytest

import xpusdk
from support.commands import cli, fails, need, run, said
from support.vendor import V, compiled
from support.wheels import INFO, contents, edited, make_wheel
from xpusdk.elf import skeleton

USES = (
    'link = ["libv.so"]\nwheel-files = { "lib/v.h" = "paddle/include", "lib/tool" = "paddle/bin" }'
)
FIELDS = 'version-module = "paddle.version"\nversion-fields = { sdk = { component = "sdk" } }'


@pytest.fixture
def output(vendor):
    compiled(
        vendor.lib / "tool",
        "int v(void); int main() { return v(); }",
        vendor.library(),
        program=True,
    )
    (vendor.lib / "v.h").write_text("int v(void);\n")
    vendor.extension("int v(void); int entry(void) { return v(); }", vendor.lib / "libv.so", "-g")
    vendor.lock(USES, FIELDS)
    vendor.installed()
    return vendor.output


def changed_by(wheel, member, *command):
    Path("member").write_bytes(contents(wheel)[member])
    run(*command, "member")
    return edited(wheel, {member: Path("member").read_bytes()})


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "member",
    [
        "paddle/libs/libv.so.1",
        "paddle/libs/libv.so",
        "paddle/bin/tool",
        "paddle/include/v.h",
        "paddle/version/__init__.py",
        f"{INFO}/xpusdk.lock.toml",
    ],
)
def test_each_added_file_is_compared(output, member):
    cli("check", edited(output, {}, "same"))
    data = contents(output)[member]
    other = (
        data.replace(b"'1'", b"'2'").replace(b'"1"', b'"2"')
        if member.endswith(("py", "toml"))
        else data + b"more"
    )
    for change in (None, other):
        assert xpusdk.check([edited(output, {member: change})]).error


def test_the_wheels_own_extension_may_be_stripped_afterwards(output):
    cli("check", changed_by(output, "paddle/ext.so", "strip"))


def test_a_stub_that_patchelf_ruined_is_caught(output, loaders):
    assert "libv.so" in fails(
        "check",
        changed_by(output, "paddle/libs/libv.so", "patchelf", "--set-rpath", "$ORIGIN/elsewhere"),
    )


def test_a_third_party_rebuilds_the_same_bytes_from_the_recipe(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock(wheel=FIELDS)
    built = vendor.wheel()
    cli("wheel", built, "--plat", "manylinux_2_28_x86_64", env={"SOURCE_DATE_EPOCH": "1700000000"})
    (released,) = Path("wheelhouse").iterdir()
    Path("sdk.lock.toml").unlink()
    shutil.rmtree("store")
    Path("recipe.toml").write_bytes(contents(released)[f"{INFO}/xpusdk.lock.toml"])
    cli("wheel", built, "--lockfile", "recipe.toml", "-w", "again")
    assert Path("again", released.name).read_bytes() == released.read_bytes()


def test_musl_is_not_judged():
    need("musl-gcc")
    Path("a.c").write_text('#include <stdio.h>\nvoid *PyInit_a(void) { puts("a"); return 0; }')
    run("musl-gcc", "-shared", "-fPIC", "a.c", "-o", "a.so")
    text = said("check", make_wheel({"paddle/a.so": Path("a.so").read_bytes()}))
    assert "musl" in text
    assert "manylinux" not in text


def test_data_behind_a_stub_keeps_its_alignment(vendor):
    vendor.library(source="char pad = 1; _Alignas(4096) char page[8] = {1}; " + V)
    vendor.extension()
    vendor.lock()
    libs = vendor.installed() / "libs"
    source = "extern char page[]; char before = 1;"
    source += "int main() { char *volatile at = page; return (long)at % 4096 != 0; }"
    run(
        compiled(
            Path("main").absolute(),
            source,
            "-no-pie",
            f"-L{libs}",
            "-lv",
            f"-Wl,-rpath,{libs}",
            program=True,
        )
    )


@pytest.mark.slow
def test_a_damaged_byte_that_stops_the_loader_fails_the_check(vendor, loaders):
    """In the headers and tables that precede the code. Damage to code is beyond any proof."""
    source = "static int n = 1, *p = &n; int v(void) { return *p; }"
    source += "int entry(void) { return v(); } void *PyInit_ext;"
    sound = compiled(Path("ext.so"), source, version="V_1").read_bytes()
    chance, missed = random.Random(0), []
    tables = len(sound[:4096].rstrip(b"\0"))
    for _ in range(300):
        data, at = bytearray(sound), chance.randrange(tables)
        data[at] ^= 1 << chance.randrange(8)
        Path("ext.so").write_bytes(data)
        opened = loaders[0].call("--open", Path("ext.so").absolute(), code=None)
        if (
            opened.returncode
            and not xpusdk.check([make_wheel({"paddle/ext.abi3.so": bytes(data)})]).error
        ):
            missed.append(at)
    assert missed == []


def test_code_that_is_too_new_gets_the_command_that_pins_a_compiler(vendor):
    newer = vendor.top / "newer/libc.so.6"
    compiled(newer, "int recent(void) { return 0; }", soname=newer.name, version="GLIBC_2.34")
    vendor.extension(
        "int recent(void); int entry(void) { return recent(); }", newer, vendor.library()
    )
    vendor.lock()
    assert "`xpusdk add toolchain gcc --glibc 2.28`" in cli("wheel", vendor.wheel()).stderr


@pytest.mark.slow
def test_a_large_library_is_patched_without_its_data_and_keeps_it(vendor, loaders):
    data = random.Random(0).randbytes(40 << 20)
    Path("data").write_bytes(data)
    source = '__asm__(".section .rodata; table: .incbin \\"data\\"; .text");'
    source += 'extern unsigned char table[] __attribute__((visibility("hidden")));'
    library = vendor.library(source=f"{source} int v(void) {{ return table[30 << 20]; }}")
    assert skeleton.cuts_of(str(library), "it")
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    package = vendor.installed()
    assert data in next(package.glob("libs/libv-*")).read_bytes()
    for loader in loaders:
        assert loader.call(package / "ext.so").stdout == f"{data[30 << 20]} "
