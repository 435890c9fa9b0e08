"""Platform tags, with `auditwheel show` as the oracle."""

import json
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from standin.real import real_wheel
from support.commands import as_json, fails, replace_in, run
from support.paddle import built_wheel
from support.relocations import early_relocations
from support.vendor import compiled
from support.wheels import INFO, assemble, contents, make_wheel
from xpusdk.elf.patchelf import run_patchelf


def auditwheels_tag(wheel):
    return json.loads(run("auditwheel", "show", "--json", wheel).stdout)["overall_tag"]


def library(source, needs=None, script=None, flags=()):
    stub = "int f(void) { return 0; } int gzflags(void) { return 0; }"
    needed = needs and {needs: shared_library(stub, soname=needs, version_script=script)}
    return shared_library(source, needs=needed, flags=flags)


CALL = "int {0}(); int g(void) {{ return {0}(); }}".format
CASES = {
    "plain": (lambda: library("int x;"), None),
    "glibc 2.14": (
        lambda: library(CALL("memcpy"), flags=["-w", "-fno-builtin"]),
        "memcpy@GLIBC_2.14",
    ),
    "glibc 2.25": (lambda: library(CALL("getrandom")), "getrandom@GLIBC_2.25"),
    "glibc 2.34": (lambda: library(CALL("dlopen")), "dlopen@GLIBC_2.34"),
    "private": (lambda: library(CALL("__libc_alloca_cutoff")), "GLIBC_PRIVATE"),
    "libstdc++": (
        lambda: library(CALL("f"), "libstdc++.so.6", "GLIBCXX_3.4.26 { f; };"),
        "f@GLIBCXX",
    ),
    "listed later": (lambda: library(CALL("f"), "libexpat.so.1"), "needs libexpat.so.1"),
    "unlisted": (lambda: library(CALL("f"), "libgomp.so.1"), "needs libgomp.so.1"),
    "blacklisted": (lambda: library(CALL("gzflags"), "libz.so.1"), "uses gzflags"),
    "PyFPE": (
        lambda: library(
            CALL("PyFPE_jbuf") + "void PyInit_x(void) {}", flags=["-Wl,--no-as-needed", "-lc"]
        ),
        "PyFPE_jbuf",
    ),
    "ISA level": (lambda: library("int x;", flags=["-Wl,-z,x86-64-v3"]), "x86-64-v3"),
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("build", "reason"), CASES.values(), ids=CASES)
def test_built_cases_agree_and_name_what_sets_the_tag(xre4, build, reason):
    (result,) = as_json("wheel", built_wheel(files={"paddle/x.so": build()}))["wheels"]
    assert result["earned_tag"] == auditwheels_tag(result["path"])
    assert reason in result["tag_reason"] if reason else result["tag_reason"] is None
    platforms = result["path"].removesuffix(".whl").rpartition("-")[2].split(".")
    lines = contents(result["path"])[f"{INFO}/WHEEL"].decode().splitlines()
    assert lines[-len(platforms) :] == [f"Tag: py3-none-{platform}" for platform in platforms]


@pytest.mark.pypi
@pytest.mark.parametrize(
    "requirement", ["markupsafe==3.0.2", "pillow==11.0.0", "kiwisolver==1.4.7"]
)
def test_real_wheels_agree(xre4, requirement):
    wheel = real_wheel(requirement, "3.11")
    (result,) = as_json("check", wheel, code=1)["wheels"]
    assert result["earned_tag"] == auditwheels_tag(wheel)


def test_plat_is_used_if_it_is_earned(xre4):
    wheel = built_wheel(files={"paddle/x.so": CASES["glibc 2.25"][0]()})
    assert "getrandom@GLIBC_2.25" in fails("wheel", wheel, "--plat", "manylinux2014_x86_64")
    for wrong in ("manylinux_2_28_aarch64", "../x"):
        assert "not a platform tag" in fails("wheel", wheel, "--plat", wrong)
    result = assemble(wheel, "--plat", "manylinux_2_28_x86_64")
    assert result.name == "paddle-1.0-py3-none-manylinux_2_28_x86_64.whl"


def test_a_weak_symbol_does_not_lower_the_tag(xre4):
    source = "__attribute__((weak)) int gzflags(void); void *optional = gzflags;"
    (result,) = as_json("wheel", built_wheel(files={"paddle/x.so": library(source, "libz.so.1")}))[
        "wheels"
    ]
    assert result["tag_reason"] is None


def test_an_isa_level_can_be_accepted_and_plat_may_be_dotted(xre4):
    wheel = built_wheel(files={"paddle/x.so": library("int x;", flags=["-Wl,-z,x86-64-v2"])})
    platforms = "manylinux2014_x86_64.manylinux_2_17_x86_64"
    assert "--allow-isa" in fails("wheel", wheel, "--plat", platforms)
    assert assemble(wheel, "--plat", platforms, "--allow-isa", "x86-64-v2").name.endswith(
        f"-{platforms}.whl"
    )


def test_a_version_that_no_hosts_zlib_has_costs_the_tag():
    own = shared_library(
        "int z(void) { return 1; }", soname="libz.so.1", version_script="MINE_1 { *; };"
    )
    user = shared_library("int z(void); int f(void) { return z(); }", needs={"libz.so.1": own})
    (verdict,) = xpusdk.check([make_wheel({"paddle/ext.so": user})]).wheels
    assert verdict.earned_tag == "linux_x86_64"


@pytest.mark.parametrize("glibc", [None, "2.17"])
def test_parted_relocation_tables_are_joined_where_the_distro_needs_it(vendor, loaders, glibc):
    vendor.library()
    vendor.recipe()
    if glibc:
        replace_in("sdk.lock.toml", 'arch = "x86_64"', f'arch = "x86_64", glibc = "{glibc}"')
    assert xpusdk.lock().error is None
    built = compiled(Path("a.so"), early_relocations())
    run_patchelf(["--set-soname", "ext.so"], built, vendor.package / "ext.so", "ext.so")
    extension = vendor.installed() / "ext.so"
    assert ("manylinux_2_17" if glibc else "manylinux_2_24") in vendor.output.name
    for loader in loaders:
        assert loader.call(extension, code=None).stdout == "3 " or (
            not glibc and "2.17" in loader.name
        )
