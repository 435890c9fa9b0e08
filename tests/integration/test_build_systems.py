"""Real CMake, ninja, pkg-config and pypa/build against the stand-in."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from standin.compiler import CROSS_COMPILER, shared_library
from standin.mirror import build_mirror
from standin.sources import LOADED_LINE, OPENMP
from support.commands import ROOT, as_json, cli, fails, need, python, replace_in, run
from support.paddle import ANSWERS, KERNELS, fetched
from support.wheels import assemble, contents, dynamic_section, make_wheel, unpacked

PROGRAM = """
#include <xpu/xdnn.h>
#include <cublasLt.h>
#ifndef PADDLE_WITH_XPU_XHPC
#error the define is missing
#endif
using namespace baidu::xpu;
int main() { return api::fc_batched<float16>(2) + xblas::fc_fusion<float>(5); }
"""
EXIT_CODE = 16
LIBRARIES = {
    "API": "xpuapi",
    "RT": "xpurt",
    "BKCL": "bkcl",
    "XFT": "xft",
    "XPTI": "xpti",
    "XBLAS": "xpu_blas",
    "XFA": "xpu_flash_attention",
}
PADDLE_LIKE = f"""
cmake_minimum_required(VERSION 3.18)
project(paddle NONE)
set(THIRD_PARTY_PATH "${{CMAKE_BINARY_DIR}}/third_party")
include("{ROOT}/cmake/paddle-xpu.cmake")
get_cmake_property(names VARIABLES)
list(FILTER names INCLUDE REGEX "^XPU")
file(WRITE "${{CMAKE_BINARY_DIR}}/variables" "")
foreach(name ${{names}})
  file(APPEND "${{CMAKE_BINARY_DIR}}/variables" "${{name}}=${{${{name}}}}\\n")
endforeach()
"""
EXECUTABLE = """
enable_language(CXX)
add_executable(main main.cc)
target_link_libraries(main xpusdk::sdk)
"""


@pytest.fixture(autouse=True)
def tools():
    need("cmake", "ninja", "c++", "pkg-config")
    Path("main.cc").write_text(PROGRAM)


def configure(*options, build="build"):
    run("cmake", "-G", "Ninja", "-S", ".", "-B", build, *(f"-D{option}" for option in options))
    return variables(build)


def variables(build="build"):
    return dict(line.split("=", 1) for line in Path(build, "variables").read_text().splitlines())


@pytest.mark.slow
def test_the_module_builds_cpp_and_follows_the_lockfile(xre4):
    Path("CMakeLists.txt").write_text(
        PADDLE_LIKE + EXECUTABLE + "add_dependencies(main extern_xpu)"
    )
    build = Path("构 建").absolute()
    found = configure("WITH_XPU_XHPC=ON", "WITH_XPU_BKCL=ON", build=build)
    tree = build / "third_party/install/xpu"
    assert (found["XPU_INC_DIR"], found["XPU_LIB_DIR"]) == (f"{tree}/include", f"{tree}/lib")
    for key, name in LIBRARIES.items():
        assert found[f"XPU_{key}_LIB_NAME"] == f"lib{name}.so"
        is_off = key in ("XFT", "XPTI")
        assert found.get(f"XPU_{key}_LIB") == (None if is_off else f"{tree}/lib/lib{name}.so")
    assert (found["XPU_BASE_DATE"], found["XPU_XCCL_BASE_VERSION"]) == ("20231203", "1.1.7.1")
    run("ninja", "-C", build)
    assert run(build / "main", code=EXIT_CODE).stderr == f"{LOADED_LINE}\n"
    assert "no work to do" in run("ninja", "-C", build).stdout
    cli("bump", "xhpc=20231215")
    run("ninja", "-C", build)
    assert variables(build)["XPU_XHPC_BASE_DATE"] == "20231215"
    shutil.rmtree(tree)
    run("ninja", "-C", build)
    run(build / "main", code=EXIT_CODE)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("sdk", "options", "distro", "features"),
    [
        ("xre4", "", "ubuntu", ""),
        ("xre4", "WITH_UBUNTU WITH_XPU_XFT WITH_XPTI", "ubuntu", "xft;xpti"),
        ("xre4", "WITH_BDCENTOS WITH_XCCL_RDMA WITH_XPU_XHPC", "bdcentos", "rdma;xhpc"),
        ("xre4", "WITH_CENTOS", "centos", ""),
        ("xre4", "WITH_AARCH64 WITH_UBUNTU WITH_XPU_BKCL", "kylin", "bkcl"),
        ("xre4", "WITH_SUNWAY", "deepin", ""),
        ("xre5", "WITH_XPU_XHPC WITH_XPU_BKCL", "ubuntu", "bkcl"),
    ],
)
def test_paddles_options_choose_the_selection(request, sdk, options, distro, features):
    request.getfixturevalue(sdk)
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    found = configure("WITH_XPU_XHPC=OFF", *(f"{option}=ON" for option in options.split()))
    assert (found["XPUSDK_DISTRO"], found["XPUSDK_FEATURES"]) == (distro, features)


def test_a_failed_fetch_stops_cmake_with_its_message(xre4):
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    done = run("cmake", "-B", "build", "-DWITH_CENTOS=ON", "-DWITH_XPU_XHPC=ON", code=1)
    assert "the feature xhpc does not exist for centos" in done.stderr


def test_the_cmake_package_and_pkg_config_file_survive_a_move(xre4):
    cli("fetch")
    tree = Path("xpu").rename("moved sdk").absolute()
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\nfind_package(xpusdk REQUIRED)"
        + EXECUTABLE
    )
    run("cmake", "-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={tree}")
    run("ninja", "-C", "build")
    run("build/main", code=EXIT_CODE)
    env = {"PKG_CONFIG_PATH": str(tree / "pkgconfig"), "LD_LIBRARY_PATH": str(tree / "lib")}
    run(
        "c++",
        "main.cc",
        *shlex.split(run("pkg-config", "--cflags", "--libs", "xpusdk", env=env).stdout),
    )
    run("./a.out", code=EXIT_CODE, env=env)


def test_run_puts_the_tree_on_every_search_path(xre4):
    script = "c++ $CPPFLAGS main.cc -lxpu_blas -lxpuapi -lxpurt && ./a.out"
    cli("run", "--", "sh", "-c", script, code=EXIT_CODE)
    assert cli("run", "pkg-config", "--variable=xhpc_version", "xpusdk").stdout == "20231208\n"
    nested = cli(
        "run", "--distro", "bdcentos", "--without", "xhpc", "--", "xpusdk", "fetch", "--json"
    )
    assert {"distro": "bdcentos", "features": [], "written": 0}.items() <= json.loads(
        nested.stdout
    ).items()
    assert (
        json.loads(cli("run", "--json", "--", "sh", "-c", "echo x; exit 3", code=3).stdout)[
            "exit_code"
        ]
        == 3
    )
    assert "there is no command `nope`" in fails("run", "nope")


@pytest.mark.parametrize(
    "flags", [["--offline"], pytest.param([], marks=pytest.mark.pypi, id="isolated")]
)
def test_a_project_folder_is_built_and_assembled(xre4, flags):
    project = shutil.copytree(ROOT / "examples/paddle-mini", "项 目")
    code = (
        "import paddle; k = paddle.kernels\n"
        "print(k.device_count(), k.add(2, 3), k.matmul(6, 7), k.attention(1))"
    )
    site = unpacked(assemble(project, *flags))
    assert python(code, site=site).stdout == ANSWERS
    cli("bump", "xhpc=20231215")
    assert "xblas_fc_fusion_bfloat16" in fails("wheel", project, *flags)


@pytest.mark.slow
def test_a_version_stays_text_everywhere(xre4):
    version = """1'"$HOME${x};|<a>`b`@c@#\\d"""
    build_mirror(Path("mirror"), only={"xhpc": version})
    assert quote("#") in as_json("bump", f"xhpc={version}")["pinned"][0]["url"]
    site = unpacked(assemble(make_wheel()))
    assert (
        python("from paddle.version import *; print(xpu_xhpc())", site=site).stdout
        == f"{version}\n"
    )
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    assert configure("WITH_XPU_XHPC=ON")["XPU_XHPC_BASE_DATE"] == version
    assert cli("run", "pkg-config", "--variable=xhpc_version", "xpusdk").stdout == f"{version}\n"


# The traits of Paddle's file: it links by variable, whether or not that is set, and its programs
# have a RUNPATH and nothing else.
PADDLES_PART = """
enable_language(CXX)
include_directories(${XPU_INC_DIR} ${XPU_INC_DIR}/xhpc/xblas)
add_library(xpulib INTERFACE)
target_link_libraries(xpulib INTERFACE -Wl,--no-as-needed
  ${XPU_RT_LIB} ${XPU_API_LIB} ${XPU_BKCL_LIB} ${XPU_XFT_LIB})
add_executable(main program.cc)
target_link_libraries(main xpulib)
"""


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("sdk", "options", "xre"),
    [
        ("xre4", "", "20231203"),
        ("xre5", "WITH_XPU_XRE5=ON WITH_XPU_BKCL=ON", "5.0.21.19"),
        ("sdk2026", "WITH_XPU_XRE5=ON WITH_XPU_BKCL=ON WITH_XPU_XFT=ON WITH_XPU_FFT=ON", "5.7.0.0"),
        ("sdk2026", "WITH_XPU_XRE5=OFF WITH_XPU_BKCL=ON XPU_XRE_BASE_VERSION=4.32.0.1", "4.32.0.1"),
    ],
)
def test_a_paddle_shaped_project_links_runs_and_finds_its_headers(request, sdk, options, xre):
    request.getfixturevalue(sdk)
    Path("program.cc").write_text("#include <xpu/xdnn.h>\nint main() { return xpu_add(2, 3); }")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE + PADDLES_PART)
    assert configure(*options.split())["XPU_XRE_BASE_VERSION"] == xre
    run("ninja", "-C", "build")
    run("build/main", code=5)
    walked = os.walk("build/third_party/xpu/src/extern_xpu/xpu")
    assert any(
        folder.endswith("/xpu/include/xpu") and "xdnn.h" in files for folder, _, files in walked
    )


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("sdk", "option", "message"),
    [
        ("xre4", "WITH_XPU_XRE5=ON", "only for WITH_XPU_XRE5=OFF"),
        ("xre5", "WITH_XPU_XRE5=OFF", "only for WITH_XPU_XRE5=ON"),
        ("xre5", "WITH_XPU_FFT=ON", "only for WITH_XPU_FFT=OFF"),
        ("xre5", "WITH_ARM=ON", "ARM=OFF|no distro `kylin`"),
        ("xre4", "XPU_BASE_DATE=20240101", "xpusdk bump xre=20240101"),
        ("xre5", "WITH_CENTOS=ON", "CENTOS=OFF|no distro `centos`"),
        ("xre4", "XPU_BASE_URL=https://sdk.example.com", "XPUSDK_MIRRORS"),
    ],
)
@pytest.mark.parametrize("has_table", [True, False], ids=["cmake table", "as 0.1.0 wrote it"])
def test_no_option_is_ignored_in_silence(request, sdk, option, message, has_table):
    lockfile = request.getfixturevalue(sdk)
    if not has_table:
        lockfile.write_text(re.sub(r"(?s)\[cmake\..*?(?=\[pins)", "", lockfile.read_text()))
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    assert re.search(
        message, " ".join(run("cmake", "-B", "build", f"-D{option}", code=1).stderr.split())
    )


@pytest.mark.slow
def test_a_new_option_needs_only_the_lockfile(sdk2026):
    replace_in(sdk2026, "[cmake.features]\n", '[cmake.features]\nWITH_NEW = "xft"\n')
    replace_in(sdk2026, 'WITH_XPU_XFT = "xft"\n', "")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    assert configure("WITH_XPU_XRE5=ON", "WITH_NEW=ON")["XPUSDK_FEATURES"] == "xft"
    found = configure("WITH_XPU_XRE5=ON", "WITH_ARM=ON", "WITH_XPU_FFT=ON", build="arm")
    assert (found["XPU_XCCL_BASE_VERSION"], found["XPU_FFT_BASE_DATE"]) == ("20251104", "20251017")


def test_xpu_lib_root_becomes_overrides(xre5, monkeypatch):
    (archive,) = build_mirror(Path("mine"), "paddle-2025.04", ["ubuntu"], only={"xccl": "dev"})
    monkeypatch.setenv("XPU_LIB_ROOT", str(archive.parent.absolute()))
    monkeypatch.setenv("XPU_XCCL_DIR_NAME", "xccl_Linux_x86_64")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    assert configure("WITH_XPU_BKCL=ON")["XPU_XCCL_BASE_VERSION"] == "3.0.2.5+local"
    result = as_json("wheel", make_wheel(), "--tree", "build/third_party/install/xpu")
    assert result["version_fields"]["xpu_xccl"] == "3.0.2.5+local"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "flags",
    ["--with bkcl,xft,fft,xpti", "--with mkl", "--with xre4,bkcl", "--distro kylin --with fft"],
)
def test_the_2026_sdk_goes_into_a_wheel(sdk2026, flags):
    tree, is_arm = fetched(*flags.split()), "kylin" in flags
    if is_arm:
        need(CROSS_COMPILER)
    files = (
        {
            "paddle/libs/libiomp5.so": shared_library(
                OPENMP, soname="libiomp5.so", version_script="VERSION { *; };"
            )
        }
        if "mkl" in flags
        else {}
    )
    files |= {
        f"paddle/libs/{path.name}": path.read_bytes() for path in tree.glob("lib/libxpuToolsExt.so")
    }
    files[KERNELS] = shared_library("int x;", arch="aarch64" if is_arm else "x86_64")
    wheel = make_wheel(files, f"py3-none-linux_{'aarch64' if is_arm else 'x86_64'}")
    result = assemble(wheel, "--tree", tree, "--link", KERNELS)
    assert "manylinux" in result.name
    assert "paddle/include/xpu/kernel/simd.h" not in contents(result)
    assert ("paddle/include/xpu/half.hpp" in contents(result)) == ("xre4" not in flags)
    if not is_arm:
        call = "xpu_add(28, 2)" if "xre4" in flags else "xblas_jit()"
        done = python(
            f"import ctypes; print(ctypes.CDLL('{unpacked(result)}/{KERNELS}').{call})", site="."
        )
        assert (done.stdout, done.stderr) == ("30\n", f"{LOADED_LINE}\n")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("route", ["pkg-config", "IMPORTED_TARGET", "find_package"])
@pytest.mark.parametrize("name", ["libv.so", "libv.so.1"])
def test_defines_and_folders_reach_the_compiler_as_they_are(vendor, route, name):
    # CMake's FindPkgConfig splits at `;`, takes out backslashes and expands variables.
    text = "a b#c$d'e" + (';"\\${f}$<g>' if route != "IMPORTED_TARGET" else "")
    vendor.library()
    vendor.lock(f"link = [{name!r}]\ndefines = [{json.dumps('TEXT=' + json.dumps(text))}]")
    tree = fetched("--out", "the sdk")
    Path("main.c").write_text(
        "#include <stdio.h>\nint v(void); int main(void) { puts(TEXT); return v(); }"
    )
    env = {"PKG_CONFIG_PATH": str(tree / "pkgconfig"), "CMAKE_PREFIX_PATH": str(tree)}
    if route == "pkg-config":
        run(
            "cc",
            "main.c",
            "-o",
            "main",
            *shlex.split(run("pkg-config", "--cflags", "--libs", "xpusdk", env=env).stdout),
        )
    else:
        find, target = {
            "IMPORTED_TARGET": (
                "find_package(PkgConfig)\npkg_check_modules(X REQUIRED IMPORTED_TARGET xpusdk)",
                "PkgConfig::X",
            ),
            "find_package": ("find_package(xpusdk REQUIRED)", "xpusdk::sdk"),
        }[route]
        Path("CMakeLists.txt").write_text(
            f"cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{find}\n"
            f"add_executable(main main.c)\ntarget_link_libraries(main {target})\n"
        )
        run("sh", "-c", "cmake -G Ninja . && ninja", env=env)
    assert run("./main", code=1, env={"LD_LIBRARY_PATH": str(tree / "lib")}).stdout == f"{text}\n"


@pytest.mark.slow
def test_a_ready_tree_needs_no_xpusdk_and_must_be_the_right_one(xre4):
    cli("fetch", "--distro", "deepin")
    shutil.copytree("xpu", "copied", symlinks=True)
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    ready = ["XPUSDK_READY_TREE=copied", "XPUSDK_EXECUTABLE=/none", "WITH_SUNWAY=ON"]
    for _ in range(2):
        found = configure(*ready)
    assert (found["XPU_BASE_DATE"], found["XPUSDK_DISTRO"]) == ("20231203", "deepin")
    assert Path(found["XPU_RT_LIB"]).samefile("copied/lib/libxpurt.so")

    def refusal(*options):
        return " ".join(
            run("cmake", "-B", "b2", *(f"-D{o}" for o in options), code=1).stderr.split()
        )

    assert "xpusdk fetch --distro deepin" in refusal(*ready, "WITH_XPU_BKCL=ON")
    build_mirror(
        Path("mirror"), only={"xre": "2", "xdnn": "2"}, edit=lambda _, files: files.update(new="")
    )
    cli("bump", "xre=2")
    assert "other pins" in refusal(*ready, "WITH_XPU_BKCL=OFF")


def test_an_old_download_is_explained_and_kept(xre4):
    (old := Path("build/third_party/install/xpu/lib")).mkdir(parents=True)
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    message = " ".join(run("cmake", "-B", "build", code=1).stderr.split())
    assert "use a new build folder" in message
    assert "--out" not in message
    assert old.exists()


@pytest.mark.slow
def test_with_mkl_a_program_in_the_build_folder_has_one_openmp(sdk2026):
    iomp = OPENMP.replace("2", "7")
    Path("libiomp5.so").write_bytes(
        shared_library(iomp, soname="libiomp5.so", version_script="VERSION { *; };")
    )
    Path("program.cc").write_text("int main() {}")
    links = "-Wl,--no-as-needed ${XPU_XBLAS_LIB}"
    links += " ${XPU_LIB_DIR}/libxpujitc.so ${CMAKE_SOURCE_DIR}/libiomp5.so"
    Path("CMakeLists.txt").write_text(
        f"{PADDLE_LIKE}{PADDLES_PART}target_link_libraries(main {links})"
    )
    configure("WITH_XPU_XRE5=ON", "WITH_MKL=ON", "WITH_XPU_BKCL=ON")
    run("ninja", "-C", "build")
    tree = Path("build/third_party/install/xpu").absolute()
    loaded = run("ldd", "build/main", env={"LD_LIBRARY_PATH": f"{tree}/lib"}).stdout
    assert re.findall(r"(lib\w*omp\w*\.so) =>", loaded) == ["libiomp5.so"]
    files = {
        f"paddle/libs/{p.name}": p.read_bytes()
        for p in (Path("libiomp5.so"), tree / "lib/libxpu_blas.so")
    }
    shipped = contents(assemble(make_wheel(files), "--tree", tree))
    assert (tree / "lib/libomp.so").read_bytes() not in shipped.values()
    assert "libiomp5.so" in dynamic_section(shipped["paddle/libs/libxpu_blas.so"])["NEEDED"]


def refusal_of(*options):
    shutil.rmtree("refused", ignore_errors=True)
    done = run("cmake", "-B", "refused", *(f"-D{each}" for each in options), code=1)
    return " ".join(done.stderr.split())


def follow_the_hint(message):
    cli(*shlex.split(re.search("`xpusdk ([^`]+)`", message)[1]))


@pytest.mark.slow
@pytest.mark.parametrize("sdk", ["xre5", "sdk2026"])
def test_options_that_paddle_does_not_read_do_not_stop_it(request, sdk):
    # The presets of 0.3.0 had this line.
    replace_in(
        request.getfixturevalue(sdk), "WITH_CENTOS =", "WITH_XCCL_RDMA = false\nWITH_CENTOS ="
    )
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    unread = ["WITH_XCCL_RDMA=ON", "XPU_BASE_DATE=1", "XPU_XFT_BASE_VERSION=1"]
    assert configure("WITH_XPU_XRE5=ON", "WITH_XPU_BKCL=ON", *unread)["XPUSDK_FEATURES"] == "bkcl"


def test_a_fixed_option_counts_only_if_paddles_file_knows_it(xre4):
    line = f'include("{ROOT}/cmake/paddle-xpu.cmake")'
    Path("CMakeLists.txt").write_text(PADDLE_LIKE.replace(line, "include(external/xpu.cmake)"))
    Path("external").mkdir()
    Path("external/xpu.cmake").write_text(line)
    assert configure("WITH_XPU_XRE5=ON", "WITH_XPU_FFT=ON")["XPU_BASE_DATE"] == "20231203"
    Path("external/xpu.cmake").write_text(f"{line}\nif(WITH_XPU_XRE5)\nendif()")
    assert "only for WITH_XPU_XRE5=OFF" in refusal_of("WITH_XPU_XRE5=ON")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "variable", "old"),
    [
        ("WITH_XPU_XRE5=OFF", "XPU_XRE_BASE_VERSION", "4.32.0.1"),
        ("WITH_XPU_XRE5=ON WITH_ARM=ON WITH_XPU_FFT=ON", "XPU_FFT_BASE_DATE", "20251017"),
    ],
)
def test_the_hint_for_a_version_moves_the_selection_at_hand(sdk2026, options, variable, old):
    for folder in list(Path("mirror").rglob(old)):
        shutil.copytree(folder, folder.with_name("9.9"))
    sdk2026.rename("my lock.toml")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    options = [*options.split(), f"{variable}=9.9", "XPUSDK_LOCKFILE=my lock.toml"]
    follow_the_hint(refusal_of(*options))
    assert configure(*options)[variable] == "9.9"


def test_a_ready_tree_is_stale_after_any_change_that_could_shape_it(vendor):
    vendor.library()
    vendor.publish("2")
    variant = '[features]\nold = {}\n[[components.sdk.variants]]\nwhen = ["old"]\nversion = "1"'
    vendor.lock('link = ["libv.so"]\ndefines = ["A=[;${x}\\\\"]', step=variant)
    cli("fetch", "--out", "the tree")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    ready, lockfile = "XPUSDK_READY_TREE=the tree", Path("sdk.lock.toml")
    text = lockfile.read_text()
    other_pin = f'[pins."https://sdk.example.com/x"]\nsha256 = "{"0" * 64}"\n'
    lockfile.write_text(f"\ufeff# 注释\n{text}\n{other_pin}", "utf-8", newline="\r\n")
    assert configure(ready)["XPUSDK_SDK_VERSION"] == "1"
    for old, new in (("A=", "B="), ('"lib/*"', '"lib/lib*"'), ('version = "1"', 'version = "2"')):
        lockfile.write_text(text.replace(old, new, 1))
        cli("lock")
        assert "another recipe or other pins" in refusal_of(ready)
    follow_the_hint(refusal_of(ready))
    assert configure(ready)["XPUSDK_SDK_VERSION"] == "2"
    newer = lockfile.read_text()
    lockfile.write_text(text)
    cli("run", "--out", "the tree", "true")
    lockfile.write_text(newer)
    assert "not a whole SDK tree" in refusal_of(ready)


def test_a_ready_tree_of_0_3_0_is_refused_with_a_way_out():
    release = ROOT / "tests/data/released/0.3.0"
    shutil.copytree(release / "mirror", "mirror")
    shutil.copy(release / "sdk.lock.toml", ".")
    run("tar", "xf", release / "tree.tar.gz")
    Path("CMakeLists.txt").write_text(PADDLE_LIKE)
    message = refusal_of("XPUSDK_READY_TREE=xpu")
    assert "before 0.4.0" in message
    follow_the_hint(message)
    assert configure("XPUSDK_READY_TREE=xpu")["XPUSDK_SDK_VERSION"] == "1"
