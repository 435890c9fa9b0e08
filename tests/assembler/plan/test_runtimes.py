"""One runtime of each kind in a process, and private code that stays private."""

from pathlib import Path

import pytest

from support.commands import cli, need, run
from support.vendor import CALLS_V, compiled, search_path
from support.wheels import assemble, libraries, make_wheel, unpacked

# What GCC makes of a static variable in an inline function.
STATIC = r"""
__asm__(".bss\n.globl count\n.type count, @gnu_unique_object\n.size count, 4\n"
        "count: .zero 4\n.text");
extern int count;
"""


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_static_is_one_in_each_package(vendor, loaders, style):
    extensions, flag = [], f"-Wl,--hash-style={style}"
    for build in "12":
        registers = f"__attribute__((constructor)) static void up(void) {{ count += {build}; }}"
        vendor.library("libplug.so", STATIC + registers, flag)
        source = (
            f'void *dlopen(); int v(void) {{ return dlopen("libplug.so", 2) ? count : -{build}; }}'
        )
        vendor.library("libv.so.1", STATIC + source, flag)
        vendor.extension()
        vendor.lock('link = ["libv.so"]\nprivate = ["*"]', version=build)
        extensions.append(vendor.installed() / "ext.so")
    assert loaders[0].call(*extensions).stdout == "1 2 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


def test_a_name_that_python_loads_too_becomes_private(vendor, loaders):
    pythons = compiled(Path("libssl.so.3"), "int entry(void) { return 9; }", soname="libssl.so.3")
    vendor.extension(CALLS_V, vendor.library("libssl.so.3"))
    vendor.lock('link = ["libssl.so"]')
    assert loaders[0].call(pythons.absolute(), vendor.installed() / "ext.so").stdout == "9 1 "
    cli("check", "--strict", vendor.output)


@pytest.mark.parametrize("is_looked_into", [False, True])
def test_the_interpreters_symbols_do_not_outrank_a_private_copys(vendor, loaders, is_looked_into):
    source = "int v(void) {{ return {}; }} int entry(void) {{ return v(); }}"
    pythons = compiled(Path("python.so"), source.format(9)).absolute()
    vendor.extension(CALLS_V, vendor.library("libexpat.so.1", source.format(1)))
    listed = 'dlopen = { "libexpat.so.1" = ["entry"] }' if is_looked_into else ""
    if not is_looked_into:
        vendor.extension(CALLS_V, vendor.library("libexpat.so.1"))
    vendor.lock(f'link = ["libexpat.so"]\n{listed}')
    file = vendor.installed() / ("libs/libexpat.so.1" if is_looked_into else "ext.so")
    assert loaders[0].call(f"+{pythons}", file).stdout == "9 1 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


def test_an_extension_shares_its_providers_openmp(vendor, loaders):
    source = "static int n; int omp_get_thread_num(void) { return ++n; }"
    theirs = vendor.library("libgomp-0a1b2c3d.so.1", source, version="OMP_1.0")
    calls = "int omp_get_thread_num(void), v(void); "
    real = vendor.library(
        "libv.so.1",
        calls + "int v(void) { return omp_get_thread_num(); }",
        theirs,
        search_path("RPATH", "$ORIGIN"),
    )
    files = {f"maker/lib/{each.name}": each.read_bytes() for each in (theirs, real)}
    maker = make_wheel(files, "py3-none-manylinux2014_x86_64", name="maker")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')
    cli("add", "v", maker, "--depend")
    ours = compiled(Path("libgomp.so.1"), source, soname="libgomp.so.1", version="OMP_1.0")
    vendor.extension(calls + "int entry(void) { v(); return omp_get_thread_num(); }", ours, real)
    package = vendor.installed()
    unpacked(maker, package.parent)
    assert (loaders[0].call(package / "ext.so").stdout, libraries(vendor.output)) == ("2 ", [])


@pytest.mark.slow
def test_a_static_libstdcxx_lives_beside_the_hosts(vendor, loaders):
    need("c++")
    Path("a.cc").write_text(
        '#include <sstream>\nextern "C" int entry() '
        '{ std::ostringstream o; o << 12 << 1.5; return o.str() == "121.5"; }'
    )
    run("c++", "-c", "-fPIC", "a.cc")
    run("c++", "-shared", "a.o", "-o", other := Path("other.so").absolute())
    run("c++", "-shared", "a.o", "-static-libstdc++", "-o", vendor.package / "ext.so")
    vendor.library()
    vendor.lock()
    extension = vendor.installed() / "ext.so"
    for files in ((other, extension), (extension, other), (f"+{other}", extension)):
        assert loaders[0].call(*files).stdout == "1 1 "
    assert assemble(vendor.output, out="again").read_bytes() == vendor.output.read_bytes()


@pytest.mark.parametrize("has_header", [True, False])
def test_a_needless_executable_stack_is_cleared(vendor, loaders, has_header):
    real = vendor.library("libv.so.1", "int v(void) { return 1; }", "-Wl,-z,execstack")
    if not has_header:
        data = real.read_bytes()
        real.write_bytes(data.replace((0x6474E551).to_bytes(4, "little"), bytes(4), 1))
    vendor.extension()
    vendor.lock()
    package = vendor.installed()
    rows = run("readelf", "-lW", package / "libs/libv.so.1").stdout.splitlines()
    assert [row.split()[-2] for row in rows if "GNU_STACK" in row] == ["RW"]
    assert loaders[0].call(package / "ext.so").stdout == "1 "
