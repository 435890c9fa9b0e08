"""What goes into a wheel, judged by readelf and the real loader."""

import shutil
import sys
from pathlib import Path

import pytest

from standin.compiler import shared_library
from standin.sources import LOADED_LINE
from support.commands import cli, fails, need, python, run
from support.other_sdk import pinned_sdk
from support.paddle import (
    FOUR,
    KERNELS,
    built_wheel,
    call_all_four,
    fetched,
    kernels,
    setup_py_files,
)
from support.vendor import search_path
from support.wheels import (
    INFO,
    assemble,
    contents,
    dynamic_section,
    libraries,
    make_wheel,
    pip_install,
    unpacked,
)


def changed_bytes(data, original):
    """It takes one to make a RUNPATH an RPATH."""
    return sum(a != b for a, b in zip(data, original.read_bytes(), strict=True))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("distro", ["ubuntu", "bdcentos"])
@pytest.mark.parametrize("holds_copies", [False, True])
def test_the_installed_wheel_calls_all_four_and_starts_one_runtime(xre4, distro, holds_copies):
    flags = ("--distro", distro)
    wheel = make_wheel(setup_py_files(fetched(*flags))) if holds_copies else built_wheel(*flags)
    original = wheel.read_bytes()
    result = assemble(wheel, *flags)
    cli("check", result)
    for folder in ("store", "xpu", "mirror"):
        shutil.rmtree(folder)
    assert call_all_four(pip_install(result, "--no-index")) == [LOADED_LINE]
    assert wheel.read_bytes() == original
    assert "libxpurt-4.30.0.so" not in libraries(result)


def test_a_wheel_as_setup_py_leaves_it_does_start_the_runtime_twice(xre4):
    wheel = make_wheel(setup_py_files(fetched("--distro", "bdcentos")))
    first = "import ctypes; ctypes.CDLL('{}/paddle/libs/libxpurt.so')\n"
    site = unpacked(wheel)
    code = f"{first.format(site).replace('.so', '.so.1')}{first.format(site)}"
    assert python(code, site=site).stderr.splitlines() == [LOADED_LINE] * 2


@pytest.mark.parametrize(
    "names", [("libxpurt.so", "libxpurt.so.1"), ("libxpurt.so.1", "libxpurt.so")]
)
def test_dlopen_by_either_name_gives_one_runtime(xre4, names):
    site = unpacked(assemble(built_wheel()))
    code = f"""
import ctypes
handles = [ctypes.CDLL("{site}/paddle/libs/" + name) for name in {names}]
print(len({{ctypes.cast(handle.xpu_wait, ctypes.c_void_p).value for handle in handles}}))"""
    done = python(code, site=site)
    assert (done.stdout, done.stderr) == ("1\n", f"{LOADED_LINE}\n")


def test_only_what_needs_a_patch_gets_one(xre4):
    tree = fetched("--with", "xft,bkcl")
    kept = "$ORIGIN/../../nvidia/cublas/lib"
    files = {
        KERNELS: kernels(tree, flags=[f"-Wl,-rpath,{tree}/lib:{kept}"]),
        "paddle/ready.so": kernels(tree, flags=[search_path("RPATH", "$ORIGIN/libs/:/build")]),
        "paddle/unrelated.so": shared_library("int x;", flags=["-Wl,-rpath,/build"]),
    }
    result = contents(assemble(make_wheel(files), "--with", "xft,bkcl"))
    for name in ("paddle/ready.so", "paddle/unrelated.so"):
        assert result[name] == files[name]
    assert result["paddle/libs/libxpurt.so.1"] == (tree / "lib/libxpurt.so.1").read_bytes()
    assert changed_bytes(result["paddle/libs/libxpuapi.so"], tree / "lib/libxpuapi.so") == 1
    assert dynamic_section(result[KERNELS])["RPATH"] == [f"$ORIGIN/../libs:{kept}"]
    for name in ("xpuapi", "bkcl", "xpu_flash_attention", "xft"):
        paths = dynamic_section(result[f"paddle/libs/lib{name}.so"])
        assert {key: paths[key] for key in paths if "PATH" in key} == {"RPATH": ["$ORIGIN"]}
    assert len(result["paddle/libs/libxpurt.so"]) < 2000


def test_headers_and_licences_come_along(xre4):
    names = set(contents(assemble(built_wheel())))
    headers = {f"paddle/{path.relative_to('xpu')}" for path in Path("xpu").rglob("[!.]*.h")}
    assert {name for name in names if name.startswith("paddle/include/")} == headers
    assert {name for name in names if "/licenses/" in name} == {
        f"{INFO}/licenses/xpusdk/{component}/LICENSE" for component in ("xre", "xccl", "xhpc")
    }


@pytest.mark.slow
def test_origin_is_computed_from_where_a_file_installs(xre4):
    binary = kernels(fetched())
    files = {
        f"paddle-1.0.data/platlib/{KERNELS}": binary,
        "paddle/a/b/plugin": binary,
        "top.so": binary,
    }
    result = assemble(make_wheel(files))
    assert call_all_four(pip_install(result, "--no-index")) == [LOADED_LINE]
    paths = {name: dynamic_section(contents(result)[name])["RPATH"] for name in files}
    assert [*paths.values()] == [
        ["$ORIGIN/../libs"],
        ["$ORIGIN/../../libs"],
        ["$ORIGIN/paddle/libs"],
    ]


def test_a_script_that_needs_the_sdk_is_refused(xre4):
    wheel = make_wheel({"paddle-1.0.data/scripts/tool": kernels(fetched())})
    assert "installs outside site-packages" in fails("wheel", wheel)


def test_link_adds_each_missing_name_once(xre4):
    wheel = make_wheel({KERNELS: kernels(fetched(), links=["libxpurt.so"])})
    assert f"--link {KERNELS}" in fails("wheel", wheel)
    assert "names none of the wheel's own binaries" in fails("wheel", wheel, "--link", "nope.so")
    first = assemble(wheel, "--link", KERNELS, "--link", KERNELS)
    needed = [name for name in dynamic_section(contents(first)[KERNELS])["NEEDED"] if "xpu" in name]
    assert sorted(needed) == sorted({*FOUR, "libxpurt.so.1"} - {"libxpurt.so"})
    assert call_all_four(unpacked(first)) == [LOADED_LINE]
    assert assemble(first, "--link", KERNELS, out="again").read_bytes() == first.read_bytes()


def test_of_two_files_with_one_soname_the_declared_one_is_shipped(xre4):
    tree = fetched("--with", "xpti")
    assert (tree / "lib/libxpurt-4.30.0.so").exists()
    result = contents(assemble(make_wheel(setup_py_files(tree, "libxpti.so")), "--with", "xpti"))
    assert result["paddle/libs/libxpurt.so.1"] == (tree / "lib/libxpurt.so.4.33.0").read_bytes()
    assert "paddle/libs/libxpurt-4.30.0.so" not in result


def test_a_stripped_copy_of_the_pinned_code_is_kept(xre4):
    tree = fetched()
    run("strip", *(tree / "lib" / name for name in FOUR))
    files = setup_py_files(tree)
    result = assemble(make_wheel(files))
    assert (
        changed_bytes(contents(result)["paddle/libs/libxpuapi.so"], tree / "lib/libxpuapi.so") == 1
    )
    assert call_all_four(unpacked(result)) == [LOADED_LINE]
    cli("check", result)


def test_a_needed_entry_with_a_build_path_becomes_a_name():
    pinned_sdk({"liba.so": shared_library("int a(void) { return 7; }")}, 'link = ["liba.so"]')
    source = "int a(void); int b(void) { return a(); }"
    binary = shared_library(source, flags=[str(fetched() / "lib/liba.so")])
    site = unpacked(assemble(make_wheel({"paddle/b.so": binary})))
    shutil.rmtree("xpu")
    assert (
        python(f"import ctypes; print(ctypes.CDLL('{site}/paddle/b.so').b())", site=site).stdout
        == "7\n"
    )


def test_a_pure_wheel_becomes_a_platform_wheel_with_a_warning(xre4):
    done = cli("wheel", make_wheel(tag="py3-none-any"))
    assert "nothing in the wheel links the SDK" in done.stderr
    (result,) = Path("wheelhouse").iterdir()
    assert result.name.endswith("_x86_64.whl")
    assert b"Root-Is-Purelib: false" in contents(result)[f"{INFO}/WHEEL"]


def test_a_kylin_wheel_made_here_loads_under_qemu(xre4):
    need("aarch64-linux-gnu-gcc", "qemu-aarch64")
    flags = ("--distro", "kylin", "--with", "bkcl")
    source = "int xpu_add(), bkcl_all_reduce(); int f() { return bkcl_all_reduce(xpu_add(2, 3)); }"
    links = ["libxpuapi.so", "libxpurt.so", "libbkcl.so"]
    binary = kernels(
        fetched(*flags), source, links, ["-s", "-Wl,-z,max-page-size=65536"], arch="aarch64"
    )
    result = assemble(make_wheel({KERNELS: binary}, "py3-none-linux_aarch64"), *flags)
    assert result.name.endswith("manylinux_2_17_aarch64.whl")
    cli("check", result)
    site = unpacked(result)
    Path("main.c").write_text(
        "#include <dlfcn.h>\nint main(int n, char **a) "
        '{ return ((int (*)(void))dlsym(dlopen(a[1], RTLD_NOW), "f"))(); }'
    )
    run("aarch64-linux-gnu-gcc", "main.c", "-ldl")
    done = run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "./a.out", site / KERNELS, code=40)
    assert done.stderr == f"{LOADED_LINE}\n"
    for library in site.rglob("*.so*"):
        rows = [line.split() for line in run("readelf", "-lW", library).stdout.splitlines()]
        for _, offset, address, *_, align in (row for row in rows if row[:1] == ["LOAD"]):
            assert (align, (int(address, 16) - int(offset, 16)) % 0x10000) == ("0x10000", 0)


def test_sw_64_is_never_patched(xre4):
    tree, flags = fetched("--distro", "deepin"), ("--distro", "deepin")

    def wheel(*link_flags):
        binary = kernels(tree, "int x;", ["libxpuapi.so"], link_flags, arch="sw_64")
        return make_wheel({KERNELS: binary}, "py3-none-linux_sw_64")

    assert "patchelf does not work on sw_64" in fails("wheel", wheel(), *flags)
    result = assemble(wheel("-Wl,-rpath,$ORIGIN/../libs"), *flags)
    assert result.name.endswith("-linux_sw_64.whl")
    cli("check", result)


def test_the_output_suits_every_installer(xre4):
    result = assemble(built_wheel(files={"paddle/a,b 库.txt": "x"}))
    run(
        "uv",
        "pip",
        "install",
        "--no-cache",
        "--offline",
        "-p",
        sys.executable,
        "--target",
        "by-uv",
        result,
    )
    run(
        sys.executable,
        "-m",
        "installer",
        "--validate-record",
        "all",
        "--prefix",
        "by-installer",
        result,
    )
    run("wheel", "unpack", result, "-d", "by-wheel")
    run("twine", "check", "--strict", result)
    for folder in ("by-uv", "by-installer", "by-wheel"):
        site = next(Path(folder).absolute().rglob("paddle")).parent
        assert call_all_four(site) == [LOADED_LINE]


def test_the_wheels_own_library_is_not_taken_for_one_that_the_sdk_also_bundles():
    sdk = {"liba.so": shared_library("int a;"), "libproto.so": shared_library("int theirs = 1;")}
    pinned_sdk(sdk, 'link = ["liba.so"]')
    ours = shared_library("int ours = 2;")
    needs = {"liba.so": sdk["liba.so"], "libproto.so": ours}
    files = {"paddle/libs/libproto.so": ours, KERNELS: shared_library("int x;", needs=needs)}
    cli("check", assemble(make_wheel(files)))
    files["paddle/libs/liba.so"] = shared_library("int old = 3;")
    result = contents(assemble(make_wheel(files), "--replace-sdk"))
    assert (result["paddle/libs/libproto.so"], result["paddle/libs/liba.so"]) == (
        ours,
        sdk["liba.so"],
    )


def test_a_vendors_library_finds_what_the_wheel_brings_for_it():
    helper = shared_library("int h(void) { return 9; }")
    vendors = shared_library("int h(); int a(void) { return h(); }", needs={"libh.so": helper})
    pinned_sdk({"liba.so": vendors}, 'link = ["liba.so"]')
    site = unpacked(assemble(make_wheel({"paddle/libs/libh.so": helper})))
    code = f"import ctypes; print(ctypes.CDLL('{site}/paddle/libs/liba.so').a())"
    assert python(code, site=site).stdout == "9\n"
