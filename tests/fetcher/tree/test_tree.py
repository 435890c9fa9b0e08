"""The SDK tree on disk."""

import os
import re
import shutil
from pathlib import Path

import pytest

import xpusdk
from standin.mirror import build_mirror
from support.archives import snapshot
from support.commands import as_json, cli, fails, need, run
from xpusdk.fetcher.tree import update as tree_module


def test_a_second_fetch_needs_no_store_no_source_and_no_heavy_import(xre4):
    cli("fetch")
    run("rm", "-r", "store", "mirror")
    done = cli("fetch", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "up to date" in done.stdout
    assert not re.search(r"\| +(httpx|rich|auditwheel|isal|tomlkit|tarfile)$", done.stderr, re.M)
    assert not Path("store").exists()


def test_edits_are_undone_and_never_reach_the_store(xre4):
    cli("fetch")
    expected = snapshot("xpu", "include", "lib")
    header = Path("xpu/include/xpu/runtime.h")
    before = header.stat()
    header.write_bytes(header.read_bytes().upper())
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    with open("xpu/lib/libxpuapi.so", "r+b") as library:
        library.write(b"patched in place")
    Path("xpu/lib/libxpurt.so").unlink()
    Path("xpu/lib/libxpurt.so").mkdir()
    Path("xpu/lib/stray.so").touch()
    Path("xpu/lib/libbkcl.so").chmod(0o644)
    cli("store", "verify")
    assert "undid changes" in cli("fetch", "--offline").stderr
    assert snapshot("xpu", "include", "lib") == expected


def test_only_a_new_empty_or_own_folder_is_written(xre4):
    Path("mine/lib").mkdir(parents=True)
    assert "will not write there" in fails("fetch", "--out", "mine")
    assert snapshot("mine") == {"lib": ("folder", "")}
    cli("fetch", "--out", "mine/lib")


def test_a_failed_fetch_leaves_the_old_tree(xre4):
    cli("fetch")
    before = snapshot("xpu")
    next(Path("mirror").rglob("xpti.tar.gz")).write_bytes(b"junk")
    assert "xpti 0.0.1 for ubuntu does not match its pin" in fails("fetch", "--with", "xpti")
    assert snapshot("xpu") == before


def test_overwrites_and_foreign_libraries_are_pointed_out(xre4):
    message = cli("fetch", "--distro", "kylin", "--with", "xpti").stderr
    assert "lib/libxpurt.so from xre replaces xdnn's" in message
    assert "lib/libxpti.so from xpti is for x86_64, and kylin is aarch64" in message


@pytest.mark.slow
def test_ninja_rebuilds_only_the_users_of_a_changed_header(xre4):
    need("ninja")

    def change_one_header(component, files):
        files["xfa/include/flash_api.h"] += "int xfa_new(void);\n"

    build_mirror(Path("mirror"), only={"xhpc": "2"}, edit=change_one_header)
    Path("flash.c").write_text("#include <xhpc/xfa/flash_api.h>\n")
    Path("blas.c").write_text("#include <xhpc/xblas/cublasLt.h>\n")
    Path("build.ninja").write_text(
        "rule cc\n  command = cc -Ixpu/include -MD -MF $out.d -c $in -o $out\n"
        "  depfile = $out.d\n  description = made $out\n"
        "build flash.o: cc flash.c\nbuild blas.o: cc blas.c\n"
    )

    def rebuilt():
        assert as_json("fetch")["ok"]
        return set(re.findall(r"made (\S+)", run("ninja").stdout))

    assert rebuilt() == {"flash.o", "blas.o"}
    for version in ("2", "20231208"):
        cli("bump", f"xhpc={version}")
        assert rebuilt() == {"flash.o"}
        assert rebuilt() == set()


@pytest.mark.parametrize("kind", ["folder", "link", "copied record"])
def test_a_hidden_folder_alone_does_not_make_a_tree(xre4, kind):
    cli("fetch")
    Path("mine/lib").mkdir(parents=True)
    Path("mine/.gitignore").write_text("mine")
    make = {"folder": ["mkdir"], "link": ["ln", "-s", "../xpu/.xpusdk"]}
    run(*make.get(kind, ["cp", "-r", "xpu/.xpusdk"]), "mine/.xpusdk")
    before = snapshot("mine")
    assert "will not write there" in fails("fetch", "--out", "mine")
    assert snapshot("mine") == before


def test_a_file_that_xpusdk_did_not_make_is_moved_and_never_overwritten(xre4):
    cli("fetch")
    Path("xpu/lib/libxft.so").write_text("mine")
    shutil.copytree("xpu", "copy", symlinks=True)
    Path("copy/.gitignore").write_text("mine too")
    for tree, kept in (("xpu", {"mine"}), ("copy", {"mine", "mine too"})):
        assert "were moved to" in cli("fetch", "--with", "xft", "--out", tree).stderr
        strays = Path(tree).glob(".xpusdk/strays-*/**/*")
        assert {path.read_text() for path in strays if path.is_file()} == kept


def strays():
    files = Path("xpu").glob(".xpusdk/strays-*/**/*")
    return sorted(path.read_bytes() for path in files if path.is_file())


@pytest.fixture
def two_versions(vendor):
    """Version 1 is fetched. Version 2 changes the library and two headers, and drops old.h."""
    for version in ("2", "1"):
        vendor.library(source=f"int v(void) {{ return {version}; }}")
        for name in ("a.h", "b.h", *(["old.h"] if version == "1" else [])):
            (vendor.lib / name).write_text(version)
        vendor.publish(version)
    vendor.lock()
    xpusdk.fetch()


def stopped_fetch(monkeypatch):
    def change_one_file(out, sdk, staged):
        os.replace(staged["lib/a.h"], out / "lib/a.h")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tree_module, "_apply", change_one_file)
        with pytest.raises(KeyboardInterrupt):
            xpusdk.fetch()


@pytest.mark.parametrize("name", ["lib/a.h", "lib/old.h", "pkgconfig/xpusdk.pc"])
@pytest.mark.parametrize("is_bumped", [False, True])
def test_an_edited_file_is_kept_once(two_versions, name, is_bumped):
    Path("xpu", name).write_text("mine")
    if is_bumped:
        xpusdk.bump({"sdk": "2"})
    xpusdk.fetch()
    assert strays() == [b"mine"]
    for text in ("mine", "more"):
        Path("xpu", name).write_text(text)
        xpusdk.fetch()
    assert strays() == [b"mine", b"more"]


def test_after_a_stopped_fetch_only_edits_are_kept(two_versions, monkeypatch):
    xpusdk.bump({"sdk": "2"})
    stopped_fetch(monkeypatch)
    Path("xpu/lib/b.h").write_text("mine")
    xpusdk.bump({"sdk": "1"})
    xpusdk.fetch()
    assert strays() == [b"mine"]
    assert Path("xpu/lib/a.h").read_text() == Path("xpu/lib/b.h").read_text() == "1"


def test_a_library_is_kept_only_if_more_than_its_search_path_changed(two_versions):
    library = Path("xpu/lib/libv.so.1")
    for version in ("1", "2", "1"):
        run("patchelf", "--set-rpath", f"$ORIGIN/{version}", library)
        Path("xpu/lib/a.h").chmod(0o755)
        xpusdk.bump({"sdk": version})
        assert xpusdk.fetch().written
    assert strays() == []
    run("patchelf", "--add-needed", "libmine.so", library)
    mine = library.read_bytes()
    xpusdk.fetch()
    assert strays() == [mine]


def test_no_build_system_takes_a_tree_of_mixed_versions(two_versions, monkeypatch):
    need("pkg-config", "cmake", "ninja")
    env = {"PKG_CONFIG_PATH": "xpu/pkgconfig", "CMAKE_PREFIX_PATH": os.path.abspath("xpu")}
    Path("CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(p NONE)\nfind_package(xpusdk REQUIRED)"
    )
    run("cmake", "-G", "Ninja", "-B", "build", env=env)
    xpusdk.bump({"sdk": "2"})
    stopped_fetch(monkeypatch)
    run("pkg-config", "--exists", "xpusdk", env=env, code=1)
    assert "incomplete" in run("ninja", "-C", "build", code=1).stdout
    xpusdk.fetch()
    run("pkg-config", "--exists", "xpusdk", env=env)
    run("ninja", "-C", "build", env=env)
