"""A wheel among other packages, in one environment and one process."""

import itertools
import sys
from pathlib import Path

import pytest

import xpusdk
from standin.compiler import shared_library
from standin.real import real_wheel
from support.commands import cli, fails, need, run, said
from support.vendor import CALLS_V, Vendor, compiled
from support.wheels import assemble, make_wheel, unpacked

COUNTER = (
    'inline int &count() { static int n; return n; }\nextern "C" int v() { return ++count() + %d; }'
)


def package(name, source, monkeypatch, top):
    """A wheel from a lockfile that `add` drafted. Its entry() calls the SDK's v()."""
    (top / name).mkdir()
    monkeypatch.chdir(top / name)
    Path("pyproject.toml").write_text(f'[project]\nname = "{name}"\n')
    vendor = Vendor(top / name)
    Path("v.cc").write_text(source)
    run(
        "c++",
        "-shared",
        "-fPIC",
        "-nostdlib",
        "v.cc",
        "-Wl,-soname,libv.so",
        "-o",
        vendor.lib / "libv.so",
    )
    vendor.publish()
    cli("add", "v", "mirror/sdk.example.com/1/sdk.tar.gz")
    extension = vendor.extension().read_bytes()
    return (
        xpusdk.wheel([make_wheel({f"{name}/ext.so": extension}, name=name)])
        .wheels[0]
        .path.absolute()
    )


def test_two_drafted_builds_share_neither_a_name_nor_cpp_statics(monkeypatch, tmp_path, loaders):
    need("c++")
    one, two = (
        package(n, COUNTER % base, monkeypatch, tmp_path) for n, base in (("one", 10), ("two", 20))
    )
    cli("check", "--strict", two, "--beside", one)
    files = [unpacked(one) / "one/ext.so", unpacked(two) / "two/ext.so"]
    for loader in loaders:
        assert loader.call(*files).stdout == "11 21 "
        assert loader.call(*files[::-1]).stdout == "21 11 "


def test_a_private_library_that_is_opened_by_name_still_works(vendor, loaders):
    vendor.library("libplugin.so", "int plugin(void) { return 5; }")
    opens = "void *dlopen(), *dlsym();"
    opens += 'int v(void) { return ((int (*)())dlsym(dlopen("libplugin.so", 2), "plugin"))(); }'
    vendor.library("libv.so.1", opens)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nvendor = ["libplugin.so"]\nprivate = ["*"]')
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "5 "


def test_a_private_copy_of_a_system_library_has_versions_of_its_own(vendor, loaders):
    system = compiled(
        Path("system.so").absolute(),
        "int v(void) { return 9; } int entry(void) { return 0; }",
        version="ZLIB_9",
    )
    vendor.extension(CALLS_V, vendor.library("libz.so.1", version="ZLIB_9"))
    vendor.lock('link = ["libz.so"]\nprivate = ["*"]')
    extension = vendor.installed() / "ext.so"
    for loader in loaders:
        assert loader.call(f"+{system}", extension).stdout == "0 1 "
    assert '"manylinux_2_5_x86_64"' in run("auditwheel", "show", vendor.output).stdout
    vendor.lock('link = ["libz.so"]')
    assert loaders[0].call(vendor.installed(wheel=vendor.output) / "ext.so").stdout == "1 "


def test_a_public_name_that_others_load_is_a_warning_that_wheel_mends(vendor):
    real = vendor.library("libssl.so.3")
    vendor.extension(
        "int v(void); int entry(void) { return v(); }", real, "-Wl,-rpath,$ORIGIN/libs"
    )
    vendor.lock('link = ["libssl.so"]')
    (vendor.package / "libs").mkdir()
    (vendor.package / "libs/libssl.so.3").write_bytes(real.read_bytes())
    assert "has the public name libssl.so.3" in fails("check", "--strict", vendor.wheel())
    vendor.installed()
    assert "warning" not in said("check", "--strict", vendor.output)


def with_library(name, answer, more=None):
    library = shared_library(
        f"int v(void) {{ return {answer}; }}", soname="libv.so.1", flags=["-nostdlib"]
    )
    user = shared_library(
        "int v(void); int entry(void) { return v(); }",
        needs={"libv.so.1": library},
        flags=["-Wl,-rpath,$ORIGIN"],
    )
    return make_wheel(
        {f"{name}/libv.so.1": library, f"{name}/ext.so": user, **(more or {})}, name=name
    )


def test_beside_names_each_clash_and_no_other(loaders):
    one = with_library("one", 1, {"shared.py": "a = 1"})
    cli("check", one, "--beside", with_library("same", 1, {"shared.py": "a = 1"}))
    two = with_library("two", 2, {"shared.py": "a = 2"})
    message = fails("check", one, "--beside", two)
    assert "other code under the name libv.so.1" in message
    assert "other files at shared.py" in message
    assert (
        loaders[0].call(unpacked(one) / "one/ext.so", unpacked(two) / "two/ext.so").stdout == "1 1 "
    )


@pytest.mark.pypi
def test_real_wheels_that_import_together_raise_no_alarm():
    modules = {
        "numpy==2.2.6": "numpy.linalg",
        "scipy==1.15.3": "scipy.linalg",
        "pyarrow==22.0.0": "pyarrow",
        "pillow==11.3.0": "PIL.Image",
    }
    wheels = {module: real_wheel(requirement, "3.11") for requirement, module in modules.items()}
    for one, other in itertools.combinations(wheels, 2):
        cli("check", wheels[one], "--beside", wheels[other])
    if sys.version_info[:2] == (3, 11):
        site, *_ = [unpacked(wheel) for wheel in wheels.values()]
        for one, other in itertools.permutations(wheels, 2):
            run(sys.executable, "-S", "-c", f"import {one}, {other}", env={"PYTHONPATH": str(site)})


def companion(files, requires="paddle"):
    metadata = f"Metadata-Version: 2.1\nName: more\nVersion: 1.0\nRequires-Dist: {requires}\n"
    return make_wheel({**files, "more-1.0.dist-info/METADATA": metadata}, name="more")


def test_a_companion_that_would_load_a_second_copy_gets_a_warning(vendor):
    library = vendor.library()
    extra = vendor.library("libextra.so.1", "int v(void); int extra(void) { return v(); }", library)
    vendor.library("libapart.so.1", "int apart;")
    linking = vendor.extension().read_bytes()
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    check = ("check", "--strict", assemble(vendor.wheel()), "--beside")

    def opening(name):
        return {"more/find.py": f"import ctypes.util\nctypes.util.find_library('{name}')"}

    for files in (opening("extra"), opening("v"), {"more/ext.so": linking}):
        assert "a second libv.so.1" in fails(*check, companion(files))
        cli(*check, companion(files, requires="numpy"))
    cli(*check, companion(opening("apart")))
    own = {f"more/{each.name}": each.read_bytes() for each in (extra, library)}
    cli(*check, companion({**opening("extra"), **own}))
