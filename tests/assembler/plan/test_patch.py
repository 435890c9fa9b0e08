"""A patch adds routes, and takes none away. The real loader is the judge."""

import os
import re
from pathlib import Path

import pytest

from support.commands import as_json, cli, fails, run
from support.vendor import CALLS_V, V, announcing, compiled, search_path
from support.wheels import INFO, assemble, contents, libraries, make_wheel, unpacked


def loaded(loaders, *files, **options):
    (output,) = {loader.call(*files, **options).stdout for loader in loaders}
    return output.strip()


def test_an_inherited_rpath_goes_on_working_and_is_not_hidden(vendor, loaders):
    vendor.library()
    leaf = compiled(
        vendor.package / "own/libleaf.so", "int leaf(void) { return 10; }", soname="libleaf.so"
    )
    compiled(
        vendor.package / "libs/libleaf.so", "int leaf(void) { return 99; }", soname="libleaf.so"
    )
    source = "int leaf(void), v(void); int mid(void) { return leaf() + v(); }"
    mid = compiled(
        vendor.package / "own/libmid.so", source, leaf, vendor.lib / "libv.so", soname="libmid.so"
    )
    vendor.extension(
        "int mid(void); int entry(void) { return mid(); }", mid, search_path("RPATH", "$ORIGIN/own")
    )
    vendor.lock()
    assert loaded(loaders, vendor.installed() / "ext.so") == "11"


def test_an_absolute_entry_that_leads_to_the_driver_is_kept(vendor, loaders):
    driver = compiled(
        vendor.top / "opt/libdriver.so", "int driver(void) { return 20; }", soname="libdriver.so"
    )
    source = "int v(void), driver(void); int entry(void) { return v() + driver(); }"
    vendor.extension(source, vendor.library(), driver, search_path("RUNPATH", driver.parent))
    uses = 'link = ["libv.so"]\nhost-libraries = ["libdriver.so"]'
    vendor.lock(uses)
    assert loaded(loaders, vendor.installed() / "ext.so") == "21"


@pytest.mark.parametrize("route", ["$ORIGIN/gone/../libs", "$ORIGIN/../../libs", "${ORIGIN}/libs/"])
def test_a_route_counts_only_if_the_kernel_can_follow_it(vendor, loaders, route):
    before = vendor.extension(CALLS_V, vendor.library(), search_path("RPATH", route)).read_bytes()
    vendor.lock()
    extension = vendor.installed() / "ext.so"
    assert loaded(loaders, extension) == "1"
    assert (extension.read_bytes() == before) == route.startswith("${")


def test_needed_with_a_slash_is_a_path(vendor, loaders):
    vendor.library()
    helper = compiled(
        vendor.package / "own/libh.so", "int h(void) { return 4; }", soname="$ORIGIN/own/libh.so"
    )
    vendor.extension(
        "int v(void), h(void); int entry(void) { return v() + h(); }",
        helper,
        vendor.lib / "libv.so",
    )
    vendor.lock()
    assert loaded(loaders, vendor.installed() / "ext.so") == "5"
    assert "manylinux" in vendor.output.name
    helper.rename(vendor.package / "libh.so")
    assert "does not lead to paddle/libh.so" in fails("check", vendor.wheel())
    assert loaded(loaders, vendor.installed() / "ext.so") == "5"


def test_the_wheels_own_files_find_each_other(vendor, loaders):
    helper = compiled(vendor.package / "own/libh.so", "int h(void) { return 4; }", soname="libh.so")
    vendor.extension("int h(void); int entry(void) { return h(); }", helper)
    vendor.library()
    vendor.lock()
    assert loaded(loaders, vendor.installed() / "ext.so") == "4"
    assert "manylinux" in vendor.output.name


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("flags", [(), ("--split", "paddle-sdk")])
@pytest.mark.parametrize("private", ["", 'private = ["*"]'])
@pytest.mark.parametrize("name", ["libv.so", "libv.so.1", "libv.so.1.2.3", "engine.so"])
def test_a_copy_in_another_folder_still_opens_by_its_path(vendor, loaders, name, private, flags):
    real = vendor.library(source=V + "int entry(void) { return 1; }" + announcing("v"))
    (vendor.package / "bin").mkdir()
    (vendor.package / "bin" / name).write_bytes(real.read_bytes())
    vendor.extension(CALLS_V, real, search_path("RUNPATH", "$ORIGIN/bin"))
    vendor.lock(f'link = ["libv.so"]\n{private}')
    cli("wheel", vendor.wheel(), *flags)
    wheels = sorted(Path("wheelhouse").iterdir())
    cli("check", "--strict", *wheels)
    (site,) = {unpacked(each, "site") for each in wheels}
    files = [site / "paddle/bin" / name, site / "paddle/ext.so"]
    for order in (files, files[::-1]):
        assert loaders[-1].call(*order).stderr.split() == ["v"]
    if not flags:
        assert assemble(wheels[0], out="again").read_bytes() == wheels[0].read_bytes()


def test_a_copy_under_auditwheels_name_becomes_the_one_runtime(vendor, loaders):
    real = vendor.library(source=V + announcing("v"), version="V_1")
    vendor.extension()
    vendor.lock()
    run(
        "auditwheel",
        "repair",
        "--plat",
        "manylinux_2_17_x86_64",
        vendor.wheel(),
        "-w",
        "repaired",
        **vendor.on_library_path(),
    )
    files = contents(next(Path("repaired").iterdir()))
    assert any(re.fullmatch(r"paddle.libs/libv-\w{8}.so.1", name) for name in files)
    del files[f"{INFO}/RECORD"], files[f"{INFO}/WHEEL"]
    files = {name: data for name, data in files.items() if not name.endswith("/")}
    files["paddle/second.so"] = compiled(Path("second.so"), CALLS_V, real).read_bytes()
    package = vendor.installed(wheel=make_wheel(files))
    done = loaders[-1].call(package / "ext.so", package / "second.so")
    assert (done.stdout, done.stderr) == ("1 1 ", "v\n")


def test_programs_and_plugins_from_wheel_files_are_patched_proven_and_tagged(vendor, loaders):
    real = vendor.library()
    compiled(vendor.lib / "plugins/libplugin.so.2", CALLS_V, real, soname="libplugin.so.2")
    (vendor.lib / "plugins/libplugin.so").symlink_to("libplugin.so.2")
    compiled(
        vendor.lib / "plugins/tool",
        "int v(void); int main(void) { return v(); }",
        real,
        program=True,
    ).chmod(0o644)
    (vendor.lib / "plugins/notes.txt").write_text("not wanted")
    uses = (
        'link = ["libv.so"]\nwheel-files = { "lib/plugins/*" = "paddle/bin" }\n'
        'wheel-files-except = ["lib/**/*.txt"]'
    )
    vendor.lock(uses)
    folder = vendor.installed() / "bin"
    assert sorted(os.listdir(folder)) == ["libplugin.so", "libplugin.so.2", "tool"]
    assert loaded(loaders, folder / "libplugin.so", folder / "libplugin.so.2") == "1 1"
    run(folder / "tool", code=1)
    assert (
        "bin/tool uses __libc_start_main"
        in as_json("check", vendor.output)["wheels"][0]["tag_reason"]
    )
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()
    vendor.library(source="int other;")
    vendor.lock(uses, version="2")
    assert "paddle/bin/tool uses v, which nothing" in fails("wheel", vendor.wheel())


def test_private_builds_of_one_soname_live_in_one_process(vendor, loaders):
    packages = []
    for build in (1, 2):
        common = vendor.library(
            "libcommon.so.1", f"int common(void) {{ return {build}; }}", version="C_1"
        )
        vendor.library("libv.so.1", "int common(void); int v(void) { return common(); }", common)
        vendor.extension()
        vendor.lock('link = ["libv.so"]\nprivate = ["lib*.so*"]', version=str(build))
        packages.append(vendor.installed() / "ext.so")
        assert all(re.fullmatch(r"lib\w+-\w{8}\.so\.1", name) for name in libraries(vendor.output))
    assert loaded(loaders, *packages) == "1 2"
    assert loaded(loaders, *packages[::-1]) == "2 1"
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


def test_a_wheel_shares_the_opengl_context_of_a_toolkit_that_was_loaded_first(vendor, loaders):
    name = "libGLdispatch.so.0"
    dispatch = vendor.library(name, "int context;")
    vendor.library("libv.so.1", "extern int context; int v(void) { return context; }", dispatch)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    hosts = compiled(vendor.top / "host" / name, "int context;", soname=name)
    source = "extern int context; int entry(void) { return context = 7; }"
    toolkit = compiled(
        hosts.with_name("toolkit.so"), source, hosts, search_path("RPATH", "$ORIGIN")
    )
    assert loaded(loaders, toolkit, vendor.installed() / "ext.so") == "7 7"


def test_the_wheels_own_library_can_serve_a_needed_name(vendor, loaders):
    theirs = vendor.library("libomp.so", "int threads(void) { return 1; }", version="OMP")
    vendor.library("libv.so.1", "int threads(void); int v(void) { return threads(); }", theirs)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nserved-by = { "libomp.so" = "libiomp5.so" }')
    assert "own libiomp5.so serve libomp.so, and the wheel has none" in fails(
        "wheel", vendor.wheel()
    )
    source = "int threads(void) { return 7; } int entry(void) { return 8; }"
    compiled(vendor.package / "own/libiomp5.so", source, soname="libiomp5.so", version="OMP")
    package = vendor.installed()
    assert loaded(loaders, package / "ext.so", package / "libs/libomp.so") == "7 8"
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()
