"""`conda:` and `pypi:`, with a channel and an index in a folder."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import tomli
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from standin.compiler import shared_library
from support.commands import as_json, cli, fails, need, replace_in, run, said
from support.indexes import PREFIX, conda_package, index_wheel
from support.wheels import INFO, assemble, contents, make_wheel, unpacked

ADD = ("add", "v", "conda:v", "--channel", "channel")


def release(version, *depends, build="0"):
    below = shared_library("int below(void) { return 10; }", soname="libbelow.so.1")
    source = f'char *certs = "{PREFIX}/ssl";'
    source += f"int below(void); int v(void) {{ return below() + {version}; }}"
    library = shared_library(source, soname="libv.so.1", needs={"libbelow.so.1": below})
    unused = shared_library("int unused;", soname="libunused.so.1")
    conda_package(
        "below",
        "1",
        {"lib/libbelow.so.1": below, "lib/libunused.so.1": unused, "bin/ls": "#!/bin/sh\nexit 9"},
    )
    files = {
        "lib/libv.so.1": library,
        "include/v.h": "int v(void);",
        "bin/v-config": f"#!/bin/sh\necho {PREFIX}/include",
        "lib/pkgconfig/v.pc": f"Name: v\nVersion: {version}\nLibs: -L{PREFIX}/lib -lv\n",
    }
    conda_package("v", version, files, "below", *depends, build=build)


@pytest.fixture(autouse=True)
def channel():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    Path("ext.c").write_text("#include <v.h>\nint entry(void) { return v(); }")
    release("1")


def built():
    cli("run", "--", "cc", "-shared", "-fPIC", "ext.c", "-lv", "-o", "ext.so")
    return make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()})


def test_one_command_brings_what_is_needed_and_only_that_is_vendored(loaders):
    cli(*ADD)
    cli("mirror", "mirror")
    for folder in ("channel", "store"):
        shutil.rmtree(folder)
    wheel = assemble(built())
    names = sorted(Path(name).name.split("-")[0] for name in contents(wheel) if ".so.1" in name)
    assert names == ["libbelow", "libv"]
    shutil.rmtree("xpu")
    assert loaders[0].call(unpacked(wheel) / "paddle/ext.so").stdout == "11 "
    cli("check", "--strict", wheel)
    sbom = contents(wheel)[f"{INFO}/sboms/xpusdk.cdx.json"].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(sbom) is None
    parts = json.loads(sbom)["components"]
    assert sorted(each["purl"].partition("?")[0] for each in parts) == [
        "pkg:conda/below@1",
        "pkg:conda/v@1",
    ]
    assert all("MIT" in json.dumps(each["licenses"]) for each in parts)
    cli("store", "gc", "--archives")
    assert len(list(Path("store/archives/sha256").glob("*.url"))) == 2


def release_in_a_folder_below_lib():
    files = {
        "lib/w/libw.so": shared_library("int v(void) { return 7; }", soname="libw.so"),
        "lib/w/plugin/auth.so": shared_library("int auth;", soname="auth.so"),
        "include/v.h": "int v(void);",
    }
    conda_package("w-connector", "1", files, "below")
    return ("add", "w", "conda:w-connector", "--channel", "channel")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("is_first", [True, False])
def test_libraries_in_a_folder_below_lib_are_linked_and_vendored(loaders, is_first):
    if not is_first:
        cli("add", "below", "conda:below", "--channel", "channel")
    assert 'link = ["libw.so"]' in said(*release_in_a_folder_below_lib())
    cli("run", "--", "cc", "-shared", "-fPIC", "ext.c", "-lw", "-o", "ext.so")
    wheel = assemble(make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()}))
    shutil.rmtree("xpu")
    assert loaders[0].call(unpacked(wheel) / "paddle/ext.so").stdout == "7 "
    cli("check", "--strict", wheel)


def test_a_library_outside_the_library_folders_gets_the_hint_that_helps():
    cli(*release_in_a_folder_below_lib(), "--glibc", "2.28")
    cli("run", "--", "cc", "-shared", "-fPIC", "ext.c", "-lw", "-o", "ext.so")
    replace_in("sdk.lock.toml", 'library-dirs = ["lib", "lib/w"]\n', "")
    replace_in("sdk.lock.toml", 'link = ["libw.so"]', "")
    message = fails("wheel", make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()}))
    assert "has it in lib/w. To vendor it, add that folder to `library-dirs`" in message
    assert "toolchain" not in message


def test_the_build_finds_the_tree_and_the_hosts_tools_keep_working():
    cli(*ADD)
    replace_in("sdk.lock.toml", "[[uses]]\n", '[[uses]]\nenv = { V_DIR = "{tree}/x" }\n')
    script = 'v-config; ls -d /; echo "$V_DIR [$LD_LIBRARY_PATH]";'
    script += 'tail -1 "$XPUSDK_TREE/lib/pkgconfig/v.pc"'
    for tree in (Path("xpu").absolute(), Path("other").absolute()):
        assert cli("run", "--out", tree, "--", "sh", "-c", script).stdout.splitlines() == [
            f"{tree}/include",
            "/",
            f"{tree}/x []",
            f"Libs: -L{tree}/lib -lv",
        ]


def test_pkg_config_names_the_tree_although_the_compiler_searches_it_anyway():
    need("pkg-config")
    pc = f"Name: v\nDescription: v\nVersion: 2\nCflags: -I{PREFIX}/include\nLibs: -L{PREFIX}/lib"
    conda_package("v", "2", {"lib/pkgconfig/v.pc": pc, "include/v.h": ""})
    cli(*ADD)
    flags = cli("run", "--", "pkg-config", "--cflags", "--libs", "v").stdout.split()
    assert flags == [f"-I{Path.cwd()}/xpu/include", f"-L{Path.cwd()}/xpu/lib"]


@pytest.mark.slow
def test_the_pinned_library_comes_before_a_folder_that_the_build_names():
    cli(*ADD)
    Path("host").mkdir()
    Path("host/libv.so").write_bytes(shared_library("int v(void) {}", soname="libv.so.9"))
    Path("setup.py").write_text(
        "from setuptools import *\nsetup(packages=[], ext_modules=["
        "Extension('paddle.ext', ['ext.c'], libraries=['v'], library_dirs=['host'])])"
    )
    cli("wheel", ".", "--no-build-isolation")
    (wheel,) = Path("wheelhouse").glob("*.whl")
    assert not [name for name, data in contents(wheel).items() if b"libv.so.9" in data]


def test_the_draft_names_what_pkg_config_will_miss_and_no_path_of_a_header():
    conda_package("w", "1", {"share/pkgconfig/w.pc": "Requires.private: proto>=7, v # or x\n"})
    files = {
        "lib/pkgconfig/v.pc": "Requires: w >= 1, zlib ${extra}\n",
        "lib/libv.so": shared_library(f'char *at = "{PREFIX}/include/v.h";', soname="libv.so"),
        "lib/libv++.so": shared_library("int more;", soname="libv++.so"),
    }
    conda_package("v", "2", files, "w")
    draft = said(*ADD)
    assert "its pkg-config files require proto.pc, zlib.pc, which the SDK tree lacks" in draft
    assert 'link = ["libv.so"]' in draft
    assert "PREFIX" not in draft


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("package", "files", "depends", "link"),
    [
        ("proto", {"include/proto.h": ""}, ["below"], None),
        ("libv-devel", {"include/more.h": ""}, ["v"], ["libv.so"]),
        ("zlib", {"include/z.h": "", "lib/libv.so": Path("libv.so.1")}, ["v"], ["libv.so"]),
        ("everything", {}, ["only"], ["libw.so"]),
        ("nothing", {}, [], None),
    ],
)
def test_a_package_without_libraries_links_only_what_it_stands_for(package, files, depends, link):
    for name, soname in (("libgcc", "libatomic.so"), ("only", "libw.so")):
        conda_package(name, "1", {f"lib/{soname}": shared_library("int x;", soname=soname)})
    conda_package(package, "1", files, "libgcc", *depends)
    cli("add", "x", f"conda:{package}", "--channel", "channel")
    uses = tomli.loads(Path("sdk.lock.toml").read_text()).get("uses", [{}])
    assert uses[0].get("link") == link


@pytest.mark.slow
def test_a_failed_build_shows_its_error_although_much_comes_after_it():
    cli(*ADD)
    lines = ["a.c:1:2: fatal error: w.h: No such file", *["cc -Werror " + "-Ix " * 500] * 40]
    Path("setup.py").write_text(f"print(*{lines}, sep='\\n'); raise SystemExit('it failed')")
    message = fails("wheel", ".", "--no-build-isolation")
    assert lines[0] in message
    assert "it failed" in message
    assert len(message) < 4000


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("glibc", "version"), [("2.17", "1"), ("2.28", "2")])
def test_the_build_suits_the_glibc(glibc, version):
    release("2", "__glibc >=2.28")
    cli(*ADD, "--glibc", glibc)
    assert as_json("fetch")["versions"]["v"] == version


def test_a_later_glibc_is_written_as_a_person_would():
    cli(*ADD)
    cli("add", "below", "conda:below", "--channel", "channel", "--glibc", "2.17")
    assert '\nlinux = { arch = "x86_64", glibc = "2.17" }\n' in Path("sdk.lock.toml").read_text()


@pytest.mark.slow
def test_outdated_bump_and_diff_know_the_packages(loaders):
    cli(*ADD)
    shutil.copy("sdk.lock.toml", "old.toml")
    assert as_json("outdated")["components"][0]["status"] == "current"
    conda_package("extra", "5", {"share/extra": ""})
    release("2", "extra")
    assert as_json("outdated")["components"][0]["latest"] == "2"
    cli("bump", "--latest")
    assert "extra" in cli("diff", "old.toml").stdout
    assert loaders[0].call(unpacked(assemble(built())) / "paddle/ext.so").stdout == "12 "


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("spec", "folder", "word"),
    [("nothing", "channel", "nothing"), ("v >=9", "channel", "v >=9"), ("v", "./gone", "gone")],
)
def test_what_cannot_be_solved_changes_nothing(spec, folder, word):
    cli("add", "below", "conda:below", "--channel", "channel")
    before = Path("sdk.lock.toml").read_bytes()
    assert word in fails("add", "v", f"conda:{spec}", "--channel", folder)
    assert Path("sdk.lock.toml").read_bytes() == before


@pytest.mark.slow
def test_without_the_extra_only_solving_fails():
    cli(*ADD)
    hidden = "import sys; sys.modules['rattler'] = None; from xpusdk.cli.main import main; main()"
    run(sys.executable, "-c", hidden, "wheel", built())
    done = run(
        sys.executable, "-c", hidden, "add", "b", "conda:below", "--channel", "channel", code=1
    )
    assert "xpusdk[conda]" in done.stderr


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("glibc", "file"),
    [("2.17", "1.0-py3-none-manylinux2014"), ("2.28", "2.0-py3-none-manylinux_2_28")],
)
def test_pypi_picks_the_wheel_for_the_glibc_and_each_architecture(glibc, file):
    for arch in ("x86_64", "aarch64"):
        for version, tag in (
            ("1.0", "manylinux2014"),
            ("2.0", "manylinux_2_28"),
            ("3.0", "musllinux_1_2"),
        ):
            index_wheel(version, f"{tag}_{arch}")
    added = as_json("add", "v", "pypi:vlib", "--index-url", "index", "--glibc", glibc)
    assert [Path(pin["url"]).name for pin in added["pinned"]] == [f"vlib-{file}_x86_64.whl"]
    replace_in(
        "sdk.lock.toml",
        "[distros]\n",
        f'[distros]\narm = {{ arch = "aarch64", glibc = "{glibc}" }}\n',
    )
    assert [Path(pin["url"]).name for pin in as_json("lock")["pinned"]] == [
        f"vlib-{file}_aarch64.whl"
    ]
    assert "nothing" in fails("add", "w", "pypi:nothing", "--index-url", "index")


def test_a_program_that_is_a_link_becomes_its_file_with_no_note():
    files = {"lib/libv.so": shared_library("int v;", soname="libv.so"), "bin/wrapper": "#!/bin/sh"}
    conda_package("v", "1", files | {"bin/v-config": Path("wrapper")})
    cli(*ADD)
    assert "replaces" not in said("fetch")
    assert Path("xpu/bin/v-config").read_text() == "#!/bin/sh"
