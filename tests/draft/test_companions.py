"""A build against a conda package finds its headers, link names, .pc files and programs."""

from pathlib import Path

import pytest
import tomli

from standin.compiler import shared_library
from support.commands import cli, need, said
from support.indexes import PREFIX, conda_package
from support.wheels import assemble, contents, make_wheel

ADD = ("add", "v", "conda:v", "--channel", "channel")


def library(name, *needs, source=""):
    below = {each: library(each) for each in needs}
    return shared_library(f"int {name[3]}; {source}", soname=name, needs=below)


def module(name, *lines):
    text = "\n".join([f"Name: {name}", "Description: none", "Version: 1", *lines, ""])
    return {f"lib/pkgconfig/{name}.pc": text}


def recipe(*host):
    lines = "".join(f"    - {name} 1 0\n" for name in host)
    return {"info/recipe/meta.yaml": f"requirements:\n  build:\n    - gcc 1 0\n  host:\n{lines}"}


def main_package(files, *depends, version="1", name="v"):
    conda_package(name, version, {"lib/libv.so": library("libv.so"), **files}, *depends)


def also():
    return tomli.loads(Path("sdk.lock.toml").read_text())["components"]["v"].get("also")


def succeeds(command):
    cli("run", "--", "sh", "-c", f"PKG_CONFIG_LIBDIR=none; export PKG_CONFIG_LIBDIR; {command}")


def test_pkg_config_finds_what_is_required_in_private_and_in_turn():
    need("pkg-config")
    main_package(module("v", "Requires.private: w-2.0 >= 1"))
    conda_package("libw-devel", "1", {"lib/pkgconfig/other.pc": ""})
    conda_package("w-2.0", "1", {**module("w-2.0", "Requires: xproto"), **recipe("a", "all-x")})
    conda_package("all-x", "1", module("xproto"))
    conda_package("a", "1", module("a"))
    assert "all-x comes with it, because a build needs xproto.pc" in said(*ADD)
    assert also() == ["w-2.0", "all-x"]
    succeeds("pkg-config --cflags v")


def test_a_dependency_gets_its_link_name():
    conda_package("libqlib", "1", {"lib/libq.so.1": library("libq.so.1")})
    conda_package("qlib", "1", {"lib/libq.so": Path("libq.so.1")}, "libqlib")
    main_package({"lib/libv.so": library("libv.so", "libq.so.1")}, "libqlib")
    cli(*ADD)
    succeeds("echo 'int main() {}' | cc -xc - -lv -lq")


@pytest.mark.parametrize(("setup", "wanted"), [("libraries = ['v', 'q']", ["qlib"]), ("", None)])
def test_a_link_name_brings_further_packages_only_if_the_build_names_it(setup, wanted):
    conda_package("big", "1", {"include/big.h": ""})
    conda_package("libqlib", "1", {"lib/libq.so.1": library("libq.so.1")})
    conda_package("qlib", "1", {"lib/libq.so": Path("libq.so.1")}, "libqlib", "big")
    main_package({"lib/libv.so": library("libv.so", "libq.so.1")}, "libqlib")
    Path("setup.py").write_text(setup)
    cli(*ADD)
    assert also() == wanted


def test_a_library_that_the_package_forgets_to_depend_on_is_found():
    conda_package("quick", "1", {"lib/libquick.so.1": library("libquick.so.1")})
    main_package({"lib/libv.so": library("libv.so", "libquick.so.1")})
    assert "add the package that has it" not in said(*ADD)
    assert also() == ["quick"]


def test_a_link_name_that_no_package_has_is_made():
    conda_package("q", "1", {"lib/libq.so.1": library("libq.so.1")})
    main_package(module("v", "Libs: -lv -lq"), "q")
    cli(*ADD)
    succeeds("echo 'int main() {}' | cc -xc - -lv -lq")


def test_a_library_with_its_version_in_its_name_is_linked_without_it():
    files = {"lib/libv-1.7.so": library("libv-1.7.so"), **module("v", "Libs: -lv-1.7")}
    conda_package("v", "1", files)
    cli(*ADD)
    succeeds("echo 'int main() {}' | cc -xc - -lv")


@pytest.mark.parametrize(("own", "wanted"), [("mine.h", ["qlib"]), ("qlib.h", None)])
def test_the_project_gets_the_headers_of_a_library_that_is_pinned_anyway(own, wanted):
    conda_package("libqlib", "1", {"lib/libq.so.1": library("libq.so.1")})
    for name in ("qlib", "other"):
        conda_package(name, "1", {f"include/{name}.h": ""}, "libqlib")
    main_package({"include/v.h": ""}, "libqlib")
    Path("ext.c").write_text("#include <other.h>\n#  include <qlib.h>")
    Path(own).touch()
    cli(*ADD)
    assert also() == wanted


def test_a_header_of_a_dependency_gets_what_it_includes():
    conda_package("libgee", "1", {"include/gee-2/gee.h": "#include <geeconfig.h>"})
    conda_package("gee", "1", {"lib/gee-2/include/geeconfig.h": ""})
    main_package({"include/v.h": ""}, "libgee")
    Path("ext.c").write_text("#include <gee.h>")
    cli(*ADD)
    assert also() == ["gee"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("name", "line", "supplier", "header", "wanted"),
    [
        ("v", "#include <push/a.hpp>", "libpush-headers", "push/a.hpp", ["libpush-headers"]),
        ("v", "#include <push/a.hpp>", "libpush-headers", "push/b.hpp", None),
        ("v", "#include <windows.h>", "windows", "windows.h", None),
        ("libvee", "#include <veeconfig.h>", "vee", "veeconfig.h", ["vee"]),
        ("acme-rt", '#include "Core/a.h"', "acme-core", "Core/a.h", ["acme-core"]),
        ("a-rt_linux-64", '#include "b/a.h"', "a-b_linux-64", "b/a.h", ["a-b_{subdir}"]),
    ],
)
def test_a_header_brings_only_a_related_package_that_has_it(name, line, supplier, header, wanted):
    main_package({"include/v.h": line, **recipe("libpush-headers")}, name=name)
    conda_package(supplier, "1", {f"include/{header}": ""})
    cli("add", "v", f"conda:{name}", "--channel", "channel")
    assert also() == wanted


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("depends", "wanted"), [(["libv"], ["v"]), ([], None)])
def test_a_library_without_headers_gets_those_of_its_own_project(depends, wanted):
    main_package({}, name="libv")
    conda_package("v", "1", {"include/v.h": ""}, *depends)
    cli("add", "v", "conda:libv", "--channel", "channel")
    assert also() == wanted


@pytest.mark.slow
def test_a_companion_moves_no_version_and_brings_no_python():
    for version in "12":
        main_package(module("v", "Requires: old, w"), version=version)
    conda_package("old", "1", module("old"), "v 1")
    conda_package("w", "1", module("w"), "python")
    conda_package("python", "3", {"include/Python.h": ""})
    assert "require old.pc, which the SDK tree lacks" in said(*ADD)
    assert also() == ["w"]
    pins = tomli.loads(Path("sdk.lock.toml").read_text())["pins"]
    assert sorted(Path(url).name for url in pins) == ["v-2-0.tar.bz2", "w-1-0.tar.bz2"]
    cli("lock", "--check")


def test_the_header_folders_of_its_module_are_searched():
    main_package(
        {"include/v-1/v.h": "", **module("v", f"Cflags: -I{PREFIX}/include/v-1\nLibs: -lv")}
    )
    cli(*ADD)
    succeeds("echo '#include <v.h>' | cc -E -")


def test_the_programs_that_a_build_names_are_found():
    def programs(*names):
        return {f"bin/{name}": "#!/bin/sh\n" for name in names}

    conda_package("w", "1", programs("w-config", "x-config", "sed", "python3-config"))
    main_package({**programs("v-config", "draw", "view", "git"), "bin/paint": Path("view")}, "w")
    Path("setup.py").write_text("run('draw -V', 'paint', 'w-config', 'sed git python3-config')")
    cli(*ADD)
    cli("fetch")
    found = sorted(each.name for each in Path("xpu/bin").iterdir())
    assert found == ["draw", "paint", "v-config", "w-config"]


def test_a_package_of_headers_links_its_own_parts():
    for name in ("libveeenc", "libq"):
        conda_package(name, "1", {f"lib/{name}.so": library(f"{name}.so")})
    conda_package("vee", "1", {"include/vee.h": ""}, "libveeenc", "libq")
    assert 'link = ["libveeenc.so"]' in said("add", "v", "conda:vee", "--channel", "channel")


def test_a_package_of_plugins_links_none_of_its_dependencies():
    conda_package("q", "1", {"lib/libq.so": library("libq.so")})
    conda_package("v", "1", {"lib/v/libplugin.so": library("libplugin.so")}, "q")
    assert "libq.so" not in said(*ADD)


def test_a_library_is_linked_and_not_its_plugin():
    needs = {"libcore.so": library("libcore.so")}
    plugin = shared_library("int p;", soname="libv_plugin_faux.so", needs=needs)
    conda_package(
        "v", "1", {"lib/libcore.so": needs["libcore.so"], "lib/libv_plugin_faux.so": plugin}
    )
    assert 'link = ["libcore.so"]' in said(*ADD)


def test_a_plugin_can_be_linked():
    files = {
        "lib/libv.so": library("libv.so", source=f'char *plugins = "{PREFIX}/lib/v";'),
        "lib/v/libplugin.so.1": library("libplugin.so.1"),
        "lib/v/libplugin.so": Path("libplugin.so.1"),
    }
    main_package(files)
    cli(*ADD)
    succeeds(
        "echo 'extern int p; int main() { return p; }' | cc -xc - $LDFLAGS -lplugin && ./a.out"
    )


@pytest.mark.parametrize(
    ("script", "is_shipped"), [("dependency('q-2.0')", True), ("# We edit q-2.0", False)]
)
def test_a_dependency_that_the_build_names_gets_its_data(script, is_shipped):
    file = library("libq-2.0.so", source=f'char *table = "{PREFIX}/share/q";')
    conda_package("q", "1", {"lib/libq-2.0.so": file, "share/q/table": "1"})
    main_package({}, "q")
    Path("meson.build").write_text(script)
    assert ('prefix-files = ["share/q"]' in said(*ADD)) == is_shipped


def test_a_later_component_adds_its_files_to_a_folder_that_is_listed():
    loader = library("libv.so", source=f'char *drivers = "{PREFIX}/etc/drivers";')
    conda_package("v", "1", {"lib/libv.so": loader, "etc/drivers/keep": ""})
    conda_package("q", "1", {"lib/libq.so": library("libq.so"), "etc/drivers/q.conf": "1"})
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli(*ADD)
    cli("add", "q", "conda:q", "--channel", "channel")
    names = contents(assemble(make_wheel(tag="py3-none-any")))
    assert [name.rpartition("/")[2] for name in names if "/drivers/" in name] == ["keep", "q.conf"]
