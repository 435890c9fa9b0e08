"""`init --from`, with real CMake and small CMake files of our own."""

from pathlib import Path

import pytest

import xpusdk
from standin.mirror import build_mirror
from support.commands import ROOT, as_json, cli, fails, need, run
from xpusdk.draft import cmake_file
from xpusdk.lockfile.plan import make_plan
from xpusdk.lockfile.presets import preset_bytes, preset_names
from xpusdk.lockfile.read import load, parse
from xpusdk.lockfile.selection import select

HOST = "https://sdk.example.com"
FILE = Path("sdk.cmake")
LOCKFILE = Path("sdk.lock.toml")
TWO_RUNTIMES = f"""
if(NOT WITH_XPU)
  return()
endif()
include(ExternalProject)
set(XPU_XHPC_BASE_DATE nightly/20240102)
set(XPU_XCCL_BASE_VERSION 1.2b)
set(system ubuntu)
if(WITH_BDCENTOS)
  set(system centos)
endif()
if(WITH_XPU_XRE5)
  set(XPU_XRE_BASE_VERSION 5.1)
  set(XPU_XRE_URL {HOST}/new/${{XPU_XRE_BASE_VERSION}}/xre-${{system}}.tar.gz CACHE STRING "")
  set(XPU_XCCL_URL {HOST}/xccl/${{XPU_XCCL_BASE_VERSION}}.2/xccl.tar.gz)
else()
  set(XPU_XRE_BASE_VERSION 4.1)
  set(XPU_XRE_URL {HOST}/old/${{XPU_XRE_BASE_VERSION}}/xre-${{system}}.tar.gz CACHE STRING "")
  set(XPU_XCCL_URL {HOST}/xccl/0.9/xccl.tar.gz)
endif()
set(XPU_XHPC_URL {HOST}/${{XPU_XHPC_BASE_DATE}}/xhpc.tar.gz)
a_function_of_the_project(xpulib)
"""
LIBRARIES = """
foreach(name xpurt xpuapi xpu_blas xpu_flash_attention xpucuda)
  target_link_libraries(xpulib /tree/lib/lib${name}.so)
endforeach()
"""


@pytest.fixture(autouse=True)
def cmake():
    need("cmake")


def init(text, **options):
    FILE.write_text(text)
    return xpusdk.init(from_cmake=FILE, **options)


def plan(distro=None, **features):
    lockfile = load(LOCKFILE)
    return make_plan(lockfile, select(lockfile, distro, features))


def archives(distro=None, **features):
    found = plan(distro, **features).archives
    return {name: (each.version, each.url.removeprefix(HOST)) for name, each in found.items()}


def test_each_distro_and_feature_gets_the_files_archive():
    init(TWO_RUNTIMES)
    assert archives() == {
        "xre": ("5.1", "/new/5.1/xre-ubuntu.tar.gz"),
        "xhpc": ("nightly/20240102", "/nightly/20240102/xhpc.tar.gz"),
        "xccl": ("1.2b", "/xccl/1.2b.2/xccl.tar.gz"),
    }
    assert archives("bdcentos", xre4=True) == {
        "xre": ("4.1", "/old/4.1/xre-centos.tar.gz"),
        "xhpc": ("nightly/20240102", "/nightly/20240102/xhpc.tar.gz"),
        "xccl": ("0.9", "/xccl/0.9/xccl.tar.gz"),
    }
    assert load(LOCKFILE).components["xhpc"].releases.dates == "nightly/%Y%m%d"


def test_a_version_that_is_typed_wins():
    init(TWO_RUNTIMES, versions={"xccl": "7"})
    assert archives()["xccl"] == ("7", "/xccl/7.2/xccl.tar.gz")


def test_two_features_together_choose_an_archive():
    init(
        TWO_RUNTIMES + f"if(WITH_XCCL_RDMA AND NOT WITH_XPU_XRE5)\n"
        f"set(XPU_XCCL_URL {HOST}/xccl/0.9/rdma.tar.gz)\nendif()"
    )
    assert archives(xre4=True, rdma=True)["xccl"][1] == "/xccl/0.9/rdma.tar.gz"
    assert archives(xre4=True)["xccl"][1] == "/xccl/0.9/xccl.tar.gz"
    assert archives(rdma=True)["xccl"][1] == "/xccl/1.2b.2/xccl.tar.gz"


@pytest.mark.parametrize(
    ("own", "expected"), [("", "20240505"), ("set(XPU_XDNN_BASE_DATE 20240404)", "20240404")]
)
def test_a_shared_version_stays_shared_only_if_the_file_shares_it(own, expected):
    text = f"""
        set(XPU_BASE_DATE 20240101)
        {own}
        set(XPU_XRE_URL {HOST}/${{XPU_BASE_DATE}}/xre.tar.gz)
        set(XPU_XDNN_URL {HOST}/${{XPU_{"XDNN_" if own else ""}BASE_DATE}}/xdnn.tar.gz)
    """
    assert init(text, versions={"xre": "20240505"}).preset == "paddle-2023.12"
    assert archives()["xdnn"] == (expected, f"/{expected}/xdnn.tar.gz")


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("more", "preset", "copied"),
    [
        ("", "paddle-2024.10", set()),
        ("libxpu_dnn.so", "paddle-2024.10", {"libxpu_dnn.so"}),
        ("libxpu_dnn.so libcudart.so", "paddle-2026.01", {"libxpu_dnn.so"}),
        ("libcudart.so libxpujitc.so", "paddle-2026.01", {"libxpujitc.so*"}),
        ("libxpujitc.so clang-15 a.enc", "paddle-2026.05", {"libxpujitc.so*", "clang*", "*.enc"}),
    ],
)
def test_the_files_libraries_choose_the_preset_and_its_steps(more, preset, copied):
    result = init(f"{TWO_RUNTIMES}{LIBRARIES}set(more {more})")
    assert (result.preset, result.unknown) == (preset, ())
    globs = {Path(glob).name for step in plan().steps for glob, _ in step.copy}
    always = {"*", "lib*", "libxpuapi.so", "libxpu_blas.so", "libxpu_flash_attention.so"}
    assert globs - always == copied
    assert ("libcudart.so" in plan().usage.link) == ("libcudart.so" in more)


def test_what_the_preset_does_not_know_is_named():
    FILE.write_text(
        f"{TWO_RUNTIMES}{LIBRARIES}set(A libnew.so.2 /tree/lib/tool {HOST}/script.sh)\n"
        f"ExternalProject_Add(more URL {HOST}/more.tar.gz)"
    )
    printed = cli("init", "--from", FILE).stdout
    assert "with the layout of paddle-2024.10" in printed
    assert f"needs:\n  {HOST}/more.tar.gz\n  libnew.so.2\n  tool\n`xpusdk lock`" in printed


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"set(XPU_XHPC_URL {HOST}/1/${{UNSET}}.tar.gz)", "a part of XPU_XHPC_URL is empty"),
        ('message(FATAL_ERROR "not " "here")', "the CMake file stops with an error: not here"),
    ],
)
@pytest.mark.parametrize(
    ("condition", "name", "fixed"),
    [
        ("WITH_BDCENTOS", "bdcentos", "WITH_BDCENTOS"),
        ("NOT WITH_XPU_XRE5", "xre4", "WITH_XPU_XRE5"),
    ],
)
def test_a_choice_without_archives_becomes_a_fixed_option(code, reason, condition, name, fixed):
    result = init(f"{TWO_RUNTIMES}if({condition})\n{code}\nendif()", preset="paddle-2024.10")
    assert result.left_out[name] == reason
    lockfile = load(LOCKFILE)
    assert name not in {*lockfile.distros, *lockfile.features}
    assert lockfile.cmake.fixed[fixed] == condition.startswith("NOT")


@pytest.mark.parametrize("name", ["xft.tar.gz", ".tar.gz"])
def test_an_optional_archive_is_offered_if_its_url_is_complete(name):
    init(f"{TWO_RUNTIMES}set(XPU_XFT_URL {HOST}/{name})")
    lockfile, is_complete = load(LOCKFILE), name == "xft.tar.gz"
    assert ("xft" in lockfile.features) == ("xft" in lockfile.components) == is_complete


def test_nothing_is_downloaded_run_or_written(server, monkeypatch):
    here, url = Path.cwd(), f"{server.url}/a.tar.gz"
    monkeypatch.setenv("LOCAL_SDK", "/local")
    Path("more.cmake").write_text(f"file(DOWNLOAD {url} {here}/made)\nset(included {HOST}/i.tgz)")
    init(f"""{TWO_RUNTIMES}
        FILE (DOWNLOAD {url} {here}/made)
        cmake_language(CALL _file DOWNLOAD {url} {here}/made)
        file(WRITE {here}/made "")
        execute_process(COMMAND touch {here}/made)
        include(FetchContent)
        FetchContent_Populate(a URL {url})
        include(${{CMAKE_CURRENT_LIST_DIR}}/more.cmake)
        set(XPU_XHPC_URL $ENV{{LOCAL_SDK}}${{included}})
    """)
    assert server.requests == []
    assert not Path("made").exists()
    assert archives()["xhpc"] == ("", "/i.tgz")


def test_a_file_as_an_editor_saves_it_gives_the_same_lockfile():
    init(TWO_RUNTIMES)
    saved = Path("构 建 ${x};[a]", "my file.cmake")
    saved.parent.mkdir()
    saved.write_bytes(
        b"\xef\xbb\xbfadd_definitions(-DA) # \xb0\xa1" + TWO_RUNTIMES.replace("\n", "\r\n").encode()
    )
    cli("init", "--from", saved, "--lockfile", "other.toml")
    assert Path("other.toml").read_text() == LOCKFILE.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "there is no such CMake file"),
        ("if(A", "CMake cannot evaluate the file"),
        ("set(A b)".encode("utf-16"), "Byte-Order-Mark"),
        ("include(external/paddle-xpu)", "sets no URL that a preset knows"),
        ("set(XPU_XRE_URL /local/xre)", "XPU_XRE_URL is not the URL of an archive"),
        (f"file(READ v V)\nset(XPU_XRE_URL {HOST}/${{V}}/a.tgz)", "a program or a data file"),
        ("#" * (cmake_file.MAX_BYTES + 1), "over the limit"),
    ],
    ids=["missing", "syntax", "utf-16", "edited", "no URL", "computed", "large"],
)
def test_a_file_that_cannot_be_used_gives_no_lockfile(text, message):
    if text:
        FILE.write_bytes(text if isinstance(text, bytes) else text.encode())
    assert message in fails("init", "--from", FILE)
    assert not LOCKFILE.exists()


def test_an_endless_file_is_stopped(monkeypatch):
    monkeypatch.setattr(cmake_file, "MAX_SECONDS", 1)
    with pytest.raises(xpusdk.XpusdkError, match="did not finish"):
        init("while(ON)\nendwhile()")


def test_a_missing_cmake_is_named(monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(xpusdk.XpusdkError, match="`cmake` is not on PATH"):
        init(TWO_RUNTIMES)
    assert not LOCKFILE.exists()


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_can_be_compared_with_a_file(name):
    lockfile = parse(preset_bytes(name).decode(), name)
    assert lockfile.components.keys() - lockfile.cmake.urls.values() <= {"nvtx3"}


@pytest.mark.slow
def test_the_lockfile_serves_cmake_with_both_runtimes_and_can_be_bumped():
    """The file has the stand-in's URLs of October 2024."""
    FILE.write_text("""
        set(top https://klx-sdk-release-public.su.bcebos.com)
        set(XPU_XHPC_BASE_DATE eb35/20241015)
        if(WITH_XPU_XRE5)
          set(XPU_XRE_URL ${top}/xre/kl3-release/5.0.15.1/xre-ubuntu_2004-x86_64-5.0.15.1.tar.gz)
          set(XPU_XHPC_URL ${top}/xhpc/${XPU_XHPC_BASE_DATE}/xhpc-ubuntu2004_x86_64.tar.gz)
        else()
          set(XPU_XRE_URL ${top}/xre/release/4.32.0.1/xre-ubuntu_1604_x86_64.tar.gz)
          set(XPU_XHPC_URL ${top}/xhpc/${XPU_XHPC_BASE_DATE}/xhpc-ubuntu1604_x86_64.tar.gz)
        endif()
    """)
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(p NONE)
        set(THIRD_PARTY_PATH ${{CMAKE_BINARY_DIR}}/third_party)
        include("{ROOT}/cmake/paddle-xpu.cmake")
        message("has ${{XPU_XRE_BASE_VERSION}} and ${{XPU_XHPC_BASE_DATE}}")
    """)
    for versions in ({"xre": "5.0.15.1"}, {"xre": "4.32.0.1"}, {"xhpc": "eb35/20241015"}):
        build_mirror(Path("mirror"), "paddle-2024.10", ["ubuntu"], only=versions)
    build_mirror(Path("mirror"), "paddle-2024.10", ["ubuntu"], only={"xhpc": "dev/20250101"})
    assert as_json("init", "--from", FILE)["preset"] == "paddle-2024.10"
    cli("lock")
    cli("bump", "xhpc=dev/20250101")
    for option, version in (("ON", "5.0.15.1"), ("OFF", "4.32.0.1")):
        done = run("cmake", "-B", "build", "-DWITH_XPU=ON", f"-DWITH_XPU_XRE5={option}")
        assert f"has {version} and dev/20250101" in done.stderr
