"""Real CMake, ninja, pkg-config and pypa/build against the stand-in."""

import json
import shlex
import shutil
from pathlib import Path
from urllib.parse import quote

import pytest

from standin.mirror import build_mirror
from standin.sources import LOADED_LINE
from support.commands import ROOT, as_json, cli, fails, need, python, run
from support.paddle import ANSWERS
from support.wheels import assemble, make_wheel, unpacked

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
        assert found[f"XPU_{key}_LIB"] == f"{tree}/lib/lib{name}.so"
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
