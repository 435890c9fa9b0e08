"""conda-forge's real GCC. One store serves all these tests."""

import json
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from standin.real import CACHE
from support.commands import as_json, cli, fails, python, replace_in, run, said
from support.projects import COMPILING, PROBE, project, two_versions
from support.wheels import INFO, assemble, contents, make_wheel, unpacked
from xpusdk.files import flocked

pytestmark = pytest.mark.pypi
STORE = CACHE / "toolchain-store"
MODERN = """
#include <filesystem>
#include <sstream>
#include <omp.h>
extern "C" int entry() {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum) num_threads(2) schedule(nonmonotonic : dynamic)
  for (int n = 0; n < 10; n++) sum += n;
  std::ostringstream text;
  text << std::filesystem::path("/a/bc").filename().string() << 1.5;
  try { throw sum; } catch (int caught) { return caught * 10 + text.str().size(); }
}
"""


@pytest.fixture(autouse=True)
def toolchain(vendor, monkeypatch):
    two_versions(vendor)
    STORE.mkdir(parents=True, exist_ok=True)
    # The made-up vendor is found in the mirror, so only conda-forge is asked directly.
    monkeypatch.setenv("XPUSDK_MIRRORS", f"{Path('mirror').absolute()},direct")
    monkeypatch.setenv("XPUSDK_STORE", str(STORE))
    with flocked(CACHE / "toolchain.lock"):
        cli("add", "toolchain", "gcc:14", "--glibc", "2.17")


def compile_with(*command):
    cli("run", "--", *command, "-shared", "-fPIC", "-o", "ext.so")
    return make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()})


def test_cpp17_and_openmp_load_on_glibc_2_17(loaders):
    Path("ext.cc").write_text(MODERN)
    wheel = assemble(
        compile_with("c++", "-std=c++17", "-fopenmp", "ext.cc", "-Wl,--no-as-needed", "-lv")
    )
    assert "manylinux_2_17" in wheel.name
    shown = json.loads(run("auditwheel", "show", "--json", wheel).stdout)
    assert shown["overall_tag"] == "manylinux_2_17_x86_64"
    assert assemble(wheel, out="again").read_bytes() == wheel.read_bytes()
    cli("check", "--strict", wheel)
    extension = unpacked(wheel) / "paddle/ext.so"
    # An old system has a libgcc_s of its own. This machine's would need a newer glibc.
    libgcc = cli("run", "--", "cc", "-print-file-name=libgcc_s.so.1").stdout.strip()
    for loader in loaders:
        assert loader.call(extension, env={"LD_PRELOAD": libgcc}).stdout == "455 "
    ours, systems = (
        f"print(ctypes.CDLL('{extension}').entry())",
        "ctypes.CDLL('libstdc++.so.6', ctypes.RTLD_GLOBAL)",
    )
    for order in ([ours, systems, ours], [systems, ours, ours]):
        assert (
            run(sys.executable, "-c", "; ".join(["import ctypes", *order])).stdout == "455\n455\n"
        )


def test_c_gets_no_runtime_and_nothing_of_the_host():
    Path("ext.c").write_text("#include <stdio.h>\nint entry(void) { return puts(__VERSION__); }")
    assert not [
        name for name in contents(assemble(compile_with("cc", "ext.c"))) if "libs/libgcc_s" in name
    ]


def test_condas_wrappers_find_the_compiler_by_the_name_that_they_were_built_with():
    for name in ("cc", "gcc", "c++", "g++"):
        version = cli("run", "--", f"x86_64-conda-linux-gnu-{name}", "-dumpversion").stdout
        assert version.startswith("14.")


def test_the_hosts_folders_are_not_searched_however_a_build_names_them():
    Path("ext.c").touch()
    Path("my headers").mkdir()
    hosts = "-I/usr/include/ -I/usr/include/linux -I /usr/include/net -isystem /usr/local/include"
    hosts += f" -isystem {sys.base_prefix}/include"
    hosts += " -idirafter/usr/include -L/usr/lib/gcc -L /usr/local/lib"
    own = ["-I", Path("my headers").absolute(), f"-I{sysconfig.get_path('include')}"]
    log = cli("run", "--", "cc", "-v", "-shared", *hosts.split(), *own, "ext.c").stderr
    searched = log.partition("search starts here")[2].partition("End of search")[0].splitlines()
    assert {f" {own[1]}", f" {own[2][2:]}"} < set(searched)
    assert not [line for line in searched if line.startswith(" /usr") and "python" not in line]
    assert f" {sys.base_prefix}/include" not in searched
    assert not re.search(r"-L ?/usr", log)


def test_the_glibc_of_another_pinned_compiler_is_not_linked():
    (other := Path("tool/x86_64-conda-linux-gnu/sysroot/usr/lib64").absolute()).mkdir(parents=True)
    (other / "libm.so").write_text("GROUP ( /lib64/of-the-other-sysroot.so )")
    Path("main.c").write_text("int main(void) { return 7; }")
    cli("run", "--", "sh", "-ec", f"$CC main.c '-L{other}' -lm; ./a.out", code=7)


@pytest.mark.parametrize(
    ("name", "flags", "is_linked"),
    [
        ("ext.cpython-399-x86_64-linux-gnu.so", "", False),
        ("ext.abi3.so", "-Wl,--no-undefined-version", False),
        ("ext.abi3.so", "-Wl,-zdefs", True),
        ("libembedding.so", "", True),
    ],
)
def test_a_module_links_python_only_if_it_may_leave_nothing_undefined(name, flags, is_linked):
    Path("python.c").write_text("int Py_IsInitialized(void) { return 0; }")
    Path("ext.c").write_text("int Py_IsInitialized(); int ext(void) { return Py_IsInitialized(); }")
    script = "$CC -fPIC -c python.c; $AR rcs libpython3.99.a python.o; "
    script += f"$CC -shared -fPIC ext.c -L. -lpython3.99 {flags} -o {name}; $NM -D {name}"
    assert ("T Py_IsInitialized" in cli("run", "--", "sh", "-ec", script).stdout) == is_linked


def test_an_archive_of_lto_objects_links_among_thousands_of_words():
    Path("a.c").write_text("int a(void) { return 7; }")
    Path("main.c").write_text("int a(void); int main(void) { return a(); }")
    words = "$(seq -f -Wl,--defsym=unused%g=0 4000)"
    script = f"$CC -flto -c a.c; $AR rcs liba.a a.o; $CC -flto main.c liba.a {words}; ./a.out"
    cli("run", "--", "sh", "-ec", script, code=7)


def test_no_header_of_the_host_is_read_even_through_a_response_file():
    folder = project(COMPILING[0], module="#include <only_here.h>\nint entry;")
    (host := Path(tempfile.mkdtemp())).joinpath("only_here.h").touch()
    (folder / "flags").write_text(f"-MMD -idirafter {host}")
    replace_in(folder / "setup.py", "libraries=", "extra_compile_args=['@flags'], libraries=")
    message = fails("wheel", folder, "--offline")
    shutil.rmtree(host)
    assert f"{host}/only_here.h" in message


def test_a_file_that_is_too_new_fails_with_its_symbol():
    Path("ext.c").write_text("int getentropy(); int entry(void) { return getentropy(0, 0); }")
    run("cc", "-shared", "-fPIC", "ext.c", "-o", "ext.so")
    message = fails("wheel", make_wheel({"paddle/ext.so": Path("ext.so").read_bytes()}))
    assert "paddle/ext.so uses getentropy@GLIBC_2.25" in message


def without_compilers():
    """A PATH that has all programs but the compilers and binutils."""
    Path("bare").mkdir()
    for folder in filter(Path.is_dir, map(Path, os.environ["PATH"].split(":"))):
        for program in folder.iterdir():
            last = program.name.rstrip("0123456789-.").rpartition("-")[2].partition(".")[0]
            is_tool = last in {
                "cc",
                "gcc",
                "g++",
                "c++",
                "cpp",
                "clang",
                "ld",
                "as",
                "ar",
                "strip",
                "c",
            }
            if not is_tool and not os.path.lexists(f"bare/{program.name}"):
                Path("bare", program.name).symlink_to(program)
    return str(Path("bare").absolute())


@pytest.mark.parametrize("backend", COMPILING)
def test_two_builds_give_one_wheel_with_no_compiler_on_the_machine(backend):
    cli("mirror", "export")
    path, wheels = without_compilers(), []
    other = {
        "XPUSDK_STORE": str(Path("second-store").absolute()),
        "XPUSDK_MIRRORS": str(Path("export").absolute()),
        "USER": "other",
        "TZ": "Asia/Tokyo",
    }
    for place, variables in (("a", {}), ("some/other/place", other)):
        folder = project(backend, place)
        shutil.copy("sdk.lock.toml", folder)
        cli("wheel", ".", "--offline", cwd=folder, env={"PATH": path, "CFLAGS": "-g", **variables})
        wheels += (folder / "wheelhouse").iterdir()
    assert wheels[0].read_bytes() == wheels[1].read_bytes()
    Path("recipe.toml").write_bytes(contents(wheels[0])[f"{INFO}/xpusdk.lock.toml"])
    flags = ["--lockfile", "recipe.toml", "--offline", "-w", "again"]
    cli("wheel", project(backend, "third"), *flags, env={"PATH": path, "CFLAGS": "-g"})
    assert Path("again", wheels[0].name).read_bytes() == wheels[0].read_bytes()
    assert python(PROBE, site=unpacked(wheels[0])).stdout == "11\n"
    facts = json.loads(contents(wheels[0])[f"{INFO}/sboms/xpusdk.cdx.json"])["metadata"]
    assert {"xpusdk:python", "xpusdk:backend"} <= {each["name"] for each in facts["properties"]}


def test_plain_cmake_takes_the_toolchain():
    Path("main.c").write_text("#include <v.h>\nint main(void) { return __GNUC__ + v(); }")
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfind_package(xpusdk REQUIRED)\n"
        "add_executable(main main.c)\ntarget_link_libraries(main xpusdk::sdk)"
    )
    cli(
        "run",
        "--",
        "sh",
        "-c",
        "cmake -G Ninja -B b && ninja -C b && b/main",
        code=15,
        env={"PATH": without_compilers()},
    )


def test_strip_spares_the_vendors_files(vendor):
    replace_in("sdk.lock.toml", "[wheel]\n", "[wheel]\nstrip = true\n")
    Path("ext.c").write_text("int v(void); int entry(void) { return v(); }")
    files = contents(assemble(compile_with("cc", "-g", "ext.c", "-lv")))
    assert b".debug_info" not in files["paddle/ext.so"]
    assert files["paddle/libs/libv.so.1"] == (vendor.lib / "libv.so.1").read_bytes()


def test_a_damaged_toolchain_is_restored_and_check_never_fetches_it(monkeypatch):
    cli("mirror", "export")
    monkeypatch.setenv("XPUSDK_STORE", str(Path("own-store").absolute()))
    monkeypatch.setenv("XPUSDK_MIRRORS", str(Path("export").absolute()))
    Path("ext.cc").write_text(MODERN)
    cli("run", "true")
    next(Path("own-store").glob("derived/*/toolchains/*/libexec/**/cc1plus")).write_text("x")
    assert "damaged" in said("run", "true")
    wheel = assemble(compile_with("c++", "-std=c++17", "-fopenmp", "ext.cc"))
    cli("check", wheel, env={"XPUSDK_STORE": "empty", "XPUSDK_MIRRORS": "mirror"})
    assert "toolchain" in {each["kind"] for each in as_json("store", "gc")["items"]}
    assert not list(Path("own-store").glob("derived/*/toolchains/*"))


def test_gc_keeps_the_toolchain_for_as_long_as_an_editable_install_needs_it(monkeypatch):
    cli("mirror", "export")
    monkeypatch.setenv("XPUSDK_STORE", str(Path("own-store").absolute()))
    monkeypatch.setenv("XPUSDK_MIRRORS", str(Path("export").absolute()))
    folder = project(COMPILING[0])
    run(sys.executable, "-c", "import xpusdk.backend as b; b.build_editable('dist')", cwd=folder)
    assert str(folder) in said("store", "gc", "--all-archives")
    assert list(Path("own-store").glob("derived/*/toolchains/*/.xpusdk/runtime/libstdc++.so.6"))
    shutil.rmtree(folder)
    assert "toolchain" in {each["kind"] for each in as_json("store", "gc")["items"]}


def test_what_does_not_exist_gets_a_clear_error():
    before = Path("sdk.lock.toml").read_text()
    assert "99" in fails("bump", "toolchain=99")
    assert "2.19" in fails(
        "add", "toolchain", "gcc:14", "--glibc", "2.19", "--lockfile", "new.toml"
    )
    assert Path("sdk.lock.toml").read_text() == before
    replace_in("sdk.lock.toml", "[distros]\n", '[distros]\narm = { arch = "aarch64" }\n')
    assert "cannot cross-compile" in fails("run", "--distro", "arm", "true")
