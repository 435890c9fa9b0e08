import struct
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.commands import as_json, cli, fails, need, replace_in, run
from support.other_sdk import pinned_sdk
from support.paddle import KERNELS, built_wheel, fetched, kernels, setup_py_files
from support.vendor import CALLS_V, V, compiled
from support.wheels import INFO, assemble, contents, libraries, make_wheel


def calling(*names):
    return "".join(
        f"int {name}(void); int use_{name}(void) {{ return {name}(); }}\n" for name in names
    )


def stub(soname, source=""):
    return {soname: shared_library(source, soname=soname)}


def test_a_dropped_template_instance_is_shown_demangled_with_its_component(xre4):
    wheel = built_wheel()
    cli("bump", "xhpc=20231215")
    message = fails("wheel", wheel)
    assert f"{KERNELS} uses int baidu::xpu::xblas::fc_fusion<bfloat16>(int)" in message
    assert "in libxpu_blas.so of xhpc 20231215 for ubuntu" in message
    assert not Path("wheelhouse").exists()


def test_all_problems_come_at_once_and_their_hints_are_accepted():
    vendor = shared_library("int a;", needs=stub("libdriver.so.1"))
    pinned_sdk({"liba.so": vendor}, 'link = ["liba.so"]')
    own = shared_library(calling("drv_open", "drv_close"), needs={"liba.so": vendor})
    wheel = make_wheel({KERNELS: own})
    problems = as_json("wheel", wheel, code=1)["error"]["problems"]
    assert len(problems) == 3
    with open("sdk.lock.toml", "a") as lockfile:
        lockfile.writelines(f"[[uses]]\n{each['hint'].partition(': ')[2]}\n" for each in problems)
    assert "manylinux" in assemble(wheel).name


def test_a_c_function_that_looks_like_the_sdks_suggests_building_again(xre4):
    needs = {"libxpu_blas.so": (fetched() / "lib/libxpu_blas.so").read_bytes()}
    wheel = make_wheel({KERNELS: shared_library(calling("xblas_gemm_v0"), needs=needs)})
    hint = "build it again with this SDK, or pin the version that it is made for; or if the host"
    assert f"hint: {hint}" in fails("wheel", wheel)


def test_what_a_python_process_or_libz_supplies_is_no_failure(xre4):
    tree = fetched()
    source = calling("PyList_New", "_Py_Dealloc", "dlopen", "inflate")
    source += "__attribute__((weak)) int optional(void); void *p = optional;"
    needs = {"libxpurt.so": (tree / "lib/libxpurt.so").read_bytes(), **stub("libz.so.1")}

    def wheel(more=""):
        return make_wheel(
            {KERNELS: shared_library(source + more, needs=needs, flags=["-nostdlib"])}
        )

    assert "inflate" not in cli("wheel", wheel()).stderr
    newer = cli("wheel", wheel(calling("crc32_z"))).stderr
    assert "uses crc32_z, which only a system library could supply" in newer
    assert "uses xpu_gone, which nothing" in fails("wheel", wheel(calling("xpu_gone")))


def test_an_under_linked_vendor_library_fails_only_when_it_would_not_load(xre4):
    assert "warning" not in cli("wheel", built_wheel()).stderr
    wheel = make_wheel({KERNELS: kernels(fetched(), "int x;", ["libxpu_blas.so"])})
    message = fails("wheel", wheel)
    assert "paddle/libs/libxpu_blas.so uses xpu_wait from paddle/libs/libxpurt.so.1" in message
    assert "host-symbols" not in message
    assemble(wheel, "--link", KERNELS, out="linked")


def test_a_binary_that_needs_another_soname_fails(xre4):
    wheel = make_wheel({KERNELS: shared_library("int x;", needs=stub("libxpurt.so.2"))})
    message = fails("wheel", wheel)
    assert "needs libxpurt.so.2, which is not in the wheel" in message
    assert "from xre 20231203 for ubuntu" in message


def test_check_does_not_advise_leaving_the_sdk_to_the_host(xre4):
    message = fails("check", built_wheel())
    assert "needs libxpuapi.so, which is not in the wheel" in message
    assert "`xpusdk wheel` vendors it" in message
    assert "host-libraries" not in message


def test_an_absent_library_is_told_from_one_that_is_out_of_reach(xre4):
    held = stub("libomp.so")
    math = shared_library("int x;", needs=held | stub("libgone.so"))
    wheel = make_wheel({"paddle/libs/libmath.so": math, "paddle/libs/libomp.so": held["libomp.so"]})
    notes = cli("wheel", wheel).stderr
    assert "libgone.so is not in the wheel, and is needed by paddle/libs/libmath.so" in notes
    assert "paddle/libs/libomp.so must be loaded first" in cli("check", wheel, code=None).stderr
    assert "libomp.so" not in notes


def test_a_symbol_version_that_the_sdk_lacks_fails():
    def library(version):
        return shared_library(
            "int a(void) { return 0; }", soname="liba.so", version_script=f"{version} {{ a; }};"
        )

    pinned_sdk({"liba.so": library("A_1")}, 'link = ["liba.so"]')
    wheel = make_wheel({KERNELS: shared_library(calling("a"), needs={"liba.so": library("A_2")})})
    assert "needs the version A_2 of liba.so" in fails("wheel", wheel)


def test_a_vendored_library_for_another_machine_fails(xre4):
    wheel = make_wheel(tag="py3-none-linux_aarch64")
    message = fails("wheel", wheel, "--distro", "kylin", "--with", "xpti")
    assert "libxpti.so is for x86_64, and the wheel for aarch64" in message


def test_a_library_for_another_machine_needs_a_native_copy(xre4):
    def copy(arch):
        library = shared_library("int x;", needs=stub("libxpurt.so"), arch=arch)
        return {f"paddle/{arch}/lib/libown.so": library}

    text = "libown.so is for sw_64"
    assert text in fails("wheel", built_wheel(files=copy("sw_64")))
    assert text in cli("wheel", built_wheel(files=copy("sw_64") | copy("x86_64"))).stderr


def test_the_pinned_library_is_the_native_copy_of_one_for_another_machine(xre4):
    wheel = make_wheel({"paddle/sw_64/libxpurt.so": shared_library("int x;", arch="sw_64")})
    assert "libxpurt.so is for sw_64" in cli("wheel", wheel).stderr


def test_check_names_an_executable_stack():
    wheel = make_wheel({"paddle/liba.so": shared_library("int a;", flags=["-Wl,-z,execstack"])})
    assert "liba.so wants an executable stack" in cli("check", wheel).stderr


def test_other_faults_of_the_input_are_notes(xre4):
    files = {
        "paddle/cpu.so": shared_library(calling("nowhere"), needs=stub("libgomp.so.1")),
        "paddle/firmware.so": shared_library("int x;", arch="sw_64"),
        "paddle/sample.elf": b"\x7fELF\2\1" + b"junk" * 3,
    }
    notes = cli("wheel", built_wheel(files=files)).stderr
    for expected in (
        "libgomp.so.1",
        "firmware.so is for sw_64",
        "sample.elf is a damaged ELF file",
    ):
        assert expected in notes


def test_check_finds_the_faults_of_a_wheel_made_by_setup_py(xre4):
    files = setup_py_files(fetched("--with", "bkcl"), "libbkcl.so")
    del files["paddle/libs/libxpu_blas.so"]
    wheel = make_wheel(files).rename("paddle-1.0-py3-none-manylinux1_x86_64.whl")
    message = fails("check", wheel, "--with", "bkcl")
    for expected in (
        "3 copies of libxpurt.so.1",
        "libbkcl.so needs libxpurt.so.1, and its search path does not lead to",
        f"{KERNELS} needs libxpu_blas.so, which is not in the wheel",
        "it lacks paddle/libs/libxpu_blas.so",
        "xpu_xhpc() does not give the pinned version",
        "the tags in its file name and in WHEEL differ",
        "does not earn manylinux1_x86_64",
    ):
        assert expected in message


def test_check_takes_the_selection_from_the_sbom_and_judges_each_wheel(xre4):
    good = assemble(built_wheel("--distro", "bdcentos"), "--distro", "bdcentos", "--with", "xft")
    files = contents(good)
    files["paddle/include/xpu/runtime.h"] += b"/* edited */"
    del files[f"{INFO}/RECORD"]
    edited = make_wheel(files).rename(Path("dist", good.name))
    first, second = as_json("check", good, edited, code=1)["wheels"]
    assert (first["distro"], first["features"], first["problems"]) == (
        "bdcentos",
        ["xft", "xhpc"],
        [],
    )
    (problem,) = second["problems"]
    assert problem["what"] == "paddle/include/xpu/runtime.h is not the file that the SBOM records"
    assert "another selection" in fails("check", good, "--distro", "ubuntu")


@pytest.mark.parametrize("command", ["wheel", "check"])
def test_a_lockfile_with_no_wheel_table_says_so(command):
    pinned_sdk(stub("liba.so"), "")
    replace_in("sdk.lock.toml", '[wheel]\nlibrary-dir = "paddle/libs"', "")
    assert "add a [wheel] table" in fails(command, make_wheel())


def test_a_dlopened_library_may_lean_on_its_siblings(vendor):
    vendor.library()
    vendor.library("libkernel.so", "int v(void); int kernel(void) { return v(); }")
    vendor.extension()
    vendor.lock('link = ["libv.so"]\ndlopen = { "libk*.so" = ["kernel"] }')
    assert "warning" not in cli("wheel", vendor.wheel()).stderr


def test_a_symbol_of_an_undeclared_sdk_library_is_not_left_to_the_host(vendor):
    vendor.library()
    vendor.library("libextra.so.3", "int extra(void) { return 0; }")
    vendor.extension(CALLS_V + calling("extra"))
    vendor.lock()
    message = fails("wheel", vendor.wheel())
    assert 'add "libextra.so" to `link`' in message
    assert "host-symbols" not in message


def test_a_library_from_outside_supplies_symbols_but_not_the_sdks(vendor):
    outside = compiled(
        Path("usr/liboutside.so.3"), "int outside(void) { return 5; }", soname="liboutside.so.3"
    )
    real = vendor.library(source=V + "int _ZN6vendor3oneEv(void) { return 1; }")
    vendor.lock()
    vendor.extension(CALLS_V + calling("outside"), real, outside)
    vendor.installed()
    assert vendor.output.name.endswith("-linux_x86_64.whl")
    vendor.extension(CALLS_V + calling("_ZN6vendor3twoEv"), real, outside)
    assert "vendor::two()" in fails("wheel", vendor.wheel())


def test_what_python_has_loaded_counts_with_the_glibc_that_brought_it(vendor):
    vendor.library()
    vendor.lock()
    vendor.extension(CALLS_V + calling("cbrt"), "-fno-builtin", vendor.lib / "libv.so")
    assert as_json("wheel", vendor.wheel())["wheels"][0]["tag_reason"] is None
    vendor.extension(CALLS_V + calling("getrandom"))
    assert as_json("wheel", vendor.wheel())["wheels"][0]["earned_tag"] == "manylinux_2_26_x86_64"


def misaligned(data):
    """The last segment's address no longer goes with its offset."""
    count = struct.unpack_from("<H", data, 56)[0]
    last = max(at for at in range(64, 64 + 56 * count, 56) if data[at : at + 4] == b"\1\0\0\0")
    return data[: last + 8] + bytes([data[last + 8] ^ 8]) + data[last + 9 :]


UNLOADABLE = {
    "cut short": (lambda data: data[:6000], "ext.so", "cut short"),
    "misaligned": (misaligned, "ext.so", "misaligned"),
    "aarch64": (lambda data: data[:18] + b"\xb7\0" + data[20:], "ext.so", "is for aarch64"),
    "musl": (lambda data: data, "ext.cpython-311-x86_64-linux-musl.so", "is for musl"),
    "text": (lambda data: b"version https://git-lfs", "ext.abi3.so", "is not a library"),
}


@pytest.mark.parametrize(("harm", "name", "message"), UNLOADABLE.values(), ids=UNLOADABLE)
def test_an_extension_that_cannot_load_is_refused(vendor, harm, name, message):
    vendor.library()
    vendor.lock()
    extension = vendor.extension(name=name)
    extension.write_bytes(harm(extension.read_bytes()))
    assert message in fails("wheel", vendor.wheel())


def test_a_module_that_musl_gcc_built_is_refused(vendor):
    need("musl-gcc")
    vendor.library()
    vendor.lock()
    source = "int puts(); int PyInit_ext(void) { return puts(0); }"
    run(
        "musl-gcc",
        "-w",
        "-shared",
        "-fPIC",
        "-xc",
        "-",
        "-o",
        vendor.package / "ext.so",
        input=source,
    )
    assert "is for musl" in fails("wheel", vendor.wheel())


def test_a_static_library_is_linked_and_never_vendored(vendor):
    run("cc", "-c", "-fPIC", "-xc", "-", "-o", "s.o", input=V)
    run("ar", "rcs", vendor.lib / "libs.a", "s.o")
    vendor.lock('link = ["*.a"]')
    Path("ext.c").write_text(CALLS_V)
    cli(
        "run",
        "--",
        "sh",
        "-c",
        f"cc -shared ext.c $(pkg-config --libs xpusdk) -o {vendor.package}/ext.so",
    )
    done = cli("wheel", vendor.wheel())
    assert "warning" not in done.stderr
    assert libraries(next(Path("wheelhouse").iterdir())) == []


def test_a_needed_library_that_the_tree_has_in_another_folder_is_not_left_to_the_host(vendor):
    vendor.library()
    vendor.extension(CALLS_V, vendor.lib / "libv.so", vendor.library("w/libw.so.1", "int w;"))
    vendor.lock()
    assert "has it in lib/w" in fails("wheel", vendor.wheel()).partition("error:")[2]
    vendor.lock('link = ["libv.so"]\nhost-libraries = ["libw.so.1"]')
    vendor.installed()
