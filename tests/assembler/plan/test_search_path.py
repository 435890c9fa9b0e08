"""The pinned library runs, whatever the user's machine has."""

from pathlib import Path

import pytest

from support.commands import cli
from support.vendor import CALLS_V, V, compiled, search_path
from support.wheels import assemble, dynamic_section, libraries, make_wheel, unpacked

OPENS = """void *dlopen(), *dlsym();
int %s(void) { void *h = dlopen("%s", 2); return h ? ((int (*)(void))dlsym(h, "plug"))() : -1; }
"""


def rivals(vendor, *names):
    """A folder with other libraries of these names."""
    for name in names:
        source = "".join(f"int {f}(void) {{ return 900; }}" for f in ("v", "base", "plug"))
        compiled(vendor.top / "toolkit" / name, source, soname=name)
    return vendor.top / "toolkit"


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("kind", ["RPATH", "RUNPATH"])
@pytest.mark.parametrize("first", ["{toolkit}", ".", "", "$ORIGIN/../../../toolkit"])
def test_no_other_folder_comes_before_the_wheels_own(vendor, loaders, kind, first):
    toolkit = rivals(vendor, "libv.so.1", "libbase.so.1")
    entries = first.format(toolkit=toolkit)
    base = vendor.library("libbase.so.1", "int base(void) { return 1; }")
    source = "int base(void); int v(void) { return base(); }"
    real = vendor.library("libv.so.1", source, base, search_path(kind, f"{entries}:$ORIGIN"))
    vendor.extension(CALLS_V, real, search_path(kind, f"{entries}:$ORIGIN/libs"))
    vendor.lock()
    extension = vendor.installed() / "ext.so"
    done = loaders[0].call(extension, cwd=toolkit, env={"LD_LIBRARY_PATH": str(toolkit)})
    assert done.stdout == "1 "


@pytest.mark.parametrize("uses_the_sdk", [True, False])
def test_a_runpath_between_own_files_changes_only_on_the_way_to_the_sdk(vendor, uses_the_sdk):
    needs = [vendor.library()]
    if not uses_the_sdk:
        needs.clear()
    core = compiled(vendor.package / "libcore.so", "int core;", *needs, soname="libcore.so")
    vendor.extension("int x;", core, search_path("RUNPATH", "$ORIGIN"))
    vendor.lock()
    found = dynamic_section((vendor.installed() / "ext.so").read_bytes())
    assert found["RPATH" if uses_the_sdk else "RUNPATH"] == ["$ORIGIN"]


def test_a_stub_leads_to_its_own_library(vendor, loaders):
    vendor.library(source=V + "int entry(void) { return 1; }")
    vendor.extension()
    vendor.lock()
    env = {"LD_LIBRARY_PATH": str(rivals(vendor, "libv.so.1"))}
    assert loaders[0].call(vendor.installed() / "libs/libv.so", env=env).stdout == "1 "


@pytest.mark.parametrize("is_needed_below", [False, True])
def test_a_drivers_folder_stays_after_the_wheels_own(vendor, loaders, is_needed_below):
    toolkit = rivals(vendor, "libv.so.1", "libdriver.so")
    source, flags = "int base(void); int v(void) { return base() + 1; }", [toolkit / "libdriver.so"]
    if not is_needed_below:
        flags.append(search_path("RUNPATH", toolkit))
    real = vendor.library("libv.so.1", source, *flags)
    vendor.extension(CALLS_V, real, search_path("RPATH", toolkit if is_needed_below else "/build"))
    vendor.lock('link = ["libv.so"]\nhost-libraries = ["libdriver.so"]')
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "901 "


def test_a_build_folder_that_leads_to_nothing_of_the_hosts_is_dropped(vendor):
    vendor.extension(CALLS_V, vendor.library(), search_path("RUNPATH", "/build:$ORIGIN/libs"))
    vendor.lock(wheel='repair-search-paths = true\nkeep-search-paths = ["/opt/*"]')
    found = dynamic_section((vendor.installed() / "ext.so").read_bytes())
    assert (found["RPATH"], "RUNPATH" in found) == (["$ORIGIN/libs"], False)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("opener", ["sdk", "extension"])
@pytest.mark.parametrize("private", ["", 'private = ["*"]'])
def test_a_library_that_is_opened_by_name_is_shipped_and_found(vendor, loaders, opener, private):
    vendor.library("libplug.so.1", "int plug(void) { return 5; }")
    if opener == "sdk":
        vendor.library(source=OPENS % ("v", "libplug.so.1"))
        vendor.extension()
    else:
        vendor.library()
        vendor.extension(OPENS % ("entry", "libplug.so.1"))
    vendor.lock(f'link = ["libv.so"]\n{private}')
    env = {"LD_LIBRARY_PATH": str(rivals(vendor, "libplug.so.1"))}
    assert loaders[0].call(vendor.installed() / "ext.so", env=env).stdout == "5 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


def test_two_packages_each_open_their_own_plugin_of_one_name(vendor, loaders):
    vendor.library(source=OPENS % ("v", "libplug.so"))
    vendor.extension()
    extensions = []
    for build in "12":
        vendor.library("libplug.so", f"int plug(void) {{ return {build}; }}")
        vendor.lock('link = ["libv.so"]\nplugins = ["libplug.so"]\nprivate = ["*"]', version=build)
        extensions.append(vendor.installed() / "ext.so")
    assert loaders[0].call(*extensions).stdout == "1 2 "
    assert "libplug.so" in libraries(vendor.output)


def test_what_a_provider_needs_of_itself_is_not_displaced(vendor, loaders):
    base = vendor.library("libbase.so.1", "int base(void) { return 1; }")
    source = "int base(void); int v(void) { return base(); }"
    real = vendor.library("libv.so.1", source, base, search_path("RUNPATH", "$ORIGIN"))
    files = {f"maker/lib/{each.name}": each.read_bytes() for each in (base, real)}
    maker = make_wheel(files, "py3-none-manylinux2014_x86_64", name="maker")
    (vendor.top / "pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", maker, "--depend")
    vendor.extension()
    package = vendor.installed()
    unpacked(maker, package.parent)
    env = {"LD_LIBRARY_PATH": str(rivals(vendor, "libv.so.1", "libbase.so.1"))}
    assert loaders[0].call(package / "ext.so", env=env).stdout == "1 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


BUILDS_A_NAME = """void *dlopen(char *, int), *dlsym(void *, char *);
int sprintf(char *, const char *, ...);
int v(void) {
    char name[99]; sprintf(name, ARGUMENTS);
    void *plugin = dlopen(name, 2);
    return plugin ? ((int (*)(void)) dlsym(plugin, "plug"))() : -1;
}"""


def test_two_packages_each_open_their_own_plugin_whose_name_a_format_gives(vendor, loaders):
    source = BUILDS_A_NAME.replace("ARGUMENTS", '"libv_%s.so", "cpu"')
    vendor.library("libv.so.1", source, "-fno-builtin", "-lc")
    vendor.extension()
    extensions = []
    for build in "12":
        vendor.library("libv_cpu.so", f"int plug(void) {{ return {build}; }}")
        vendor.lock('link = ["libv.so"]\nprivate = ["*"]', version=build)
        extensions.append(vendor.installed() / "ext.so")
    assert loaders[0].call(*extensions).stdout == "1 2 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


@pytest.mark.parametrize("arguments", ['"lib%s-%s.so", "v", "ssl"', '"%s%s", "libv-", "ssl.so"'])
def test_a_plugin_that_is_named_after_its_library_is_shipped(vendor, loaders, arguments):
    source = BUILDS_A_NAME.replace("ARGUMENTS", arguments)
    real = vendor.library("libv.so.1", source, "-fno-builtin", "-lc")
    vendor.library("libv-ssl.so.1", "int plug(void) { return 5; }", real)
    vendor.library("libv_cpp.so.1", "int cpp;", real)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "5 "
    assert not [name for name in libraries(vendor.output) if "cpp" in name]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("form", "plugin"), [("v_io_%s_driver", "v_io_tcp_driver"), ("v-thread-%s", "v-thread-tcp")]
)
def test_a_plugin_is_shipped_if_a_format_has_its_bare_name(vendor, loaders, form, plugin):
    bare = f'({{ static char bare[99]; sprintf(bare, "{form}", "tcp"); bare; }})'
    source = BUILDS_A_NAME.replace("ARGUMENTS", f'"lib%s.so", {bare}')
    real = vendor.library("libv.so.1", source, "-fno-builtin", "-lc")
    vendor.library(f"lib{plugin}.so.1", "int plug(void) { return 5; }", real)
    vendor.library("libv_io_cpp.so.1", "int cpp;", real)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "5 "
    assert not [name for name in libraries(vendor.output) if "cpp" in name]


def test_a_part_of_a_longer_text_is_no_format(vendor):
    source = 'void *dlopen(); char *log = "/tmp/drv_io_%s.log"; int v(void) { return !dlopen(); }'
    vendor.library("libv_io_gui.so.1", "int gui;", vendor.library("libv.so.1", source, "-lc"))
    vendor.extension()
    vendor.lock()
    assert not list(vendor.installed().rglob("*gui*"))


OPENS_BY_FORMAT = BUILDS_A_NAME.replace("ARGUMENTS", '"libv_%s.so", "cpu"').replace(
    " v(", " entry("
)
OWN_OPENERS = {"name": OPENS % ("entry", "libv_cpu.so"), "format": OPENS_BY_FORMAT}


def with_plugin(vendor, build, uses='private = ["*"]'):
    vendor.library("libv_cpu.so", f"int plug(void) {{ return {build}; }}")
    vendor.lock(f'link = ["libv.so"]\n{uses}', version=build)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("listed", ["", 'plugins = ["libv_cpu.so"]', 'dlopen."libv_cpu.so" = []'])
@pytest.mark.parametrize("source", OWN_OPENERS.values(), ids=OWN_OPENERS)
def test_the_own_code_of_two_packages_each_opens_its_own_plugin(vendor, loaders, source, listed):
    vendor.library()
    vendor.extension(source, "-fno-builtin", "-lc")
    extensions = []
    for build in "12":
        with_plugin(vendor, build, f'private = ["*"]\n{listed}')
        extensions.append(vendor.installed() / "ext.so")
    assert loaders[0].call(*extensions).stdout == "1 2 "
    assert "libv_cpu.so" in libraries(vendor.output)
    cli("check", "--strict", vendor.output)
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("source", OWN_OPENERS.values(), ids=OWN_OPENERS)
@pytest.mark.parametrize("uses", ['private = ["*"]', ""], ids=["private", "public"])
def test_a_private_name_in_own_code_follows_the_next_sdk(vendor, loaders, source, uses):
    vendor.library()
    vendor.extension(source, "-fno-builtin", "-lc")
    with_plugin(vendor, "1")
    first = vendor.installed() / "ext.so"
    earlier = vendor.output
    with_plugin(vendor, "2", uses)
    second = vendor.installed("--replace-sdk", wheel=earlier) / "ext.so"
    assert loaders[0].call(first, second).stdout == "1 2 "
    assert libraries(vendor.output) == libraries(assemble(vendor.wheel(), out="anew"))
    assert (b"libv_" in second.read_bytes()) == (not uses)


def test_a_format_that_also_names_an_own_plugin_stays(vendor, loaders):
    vendor.library()
    vendor.extension(OPENS_BY_FORMAT.replace("cpu", "own"), "-fno-builtin", "-lc")
    vendor.extension("int plug(void) { return 7; }", "-lc", name="libs/libv_own.so")
    with_plugin(vendor, "1")
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "7 "


@pytest.mark.slow
@pytest.mark.parametrize("listed", ["", 'plugins = ["libv_cpu.so"]', 'dlopen."libv_cpu.so" = []'])
def test_own_code_opens_its_plugin_after_a_split(vendor, loaders, listed):
    vendor.library()
    vendor.extension(OWN_OPENERS["name"], "-lc")
    with_plugin(vendor, "1", f'private = ["*"]\n{listed}')
    cli("wheel", vendor.wheel(), "--split", "paddle-sdk")
    wheels = sorted(Path("wheelhouse").iterdir())
    cli("check", "--strict", *wheels)
    for wheel in wheels:
        unpacked(wheel, Path("site").absolute())
    assert loaders[0].call(Path("site/paddle/ext.so").absolute()).stdout == "1 "
