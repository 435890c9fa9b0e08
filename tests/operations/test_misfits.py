"""First contact: archives that are not as the preset expects, from a real server."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import xpusdk
from standin.archive import Link, read_archive, write_archive
from standin.compiler import shared_library
from support.archives import IN_MIRROR, entry, offer, sdk_archive, tar
from support.commands import cli, commit_lockfile, fails, need, replace_in, run
from xpusdk.lockfile.presets import preset_bytes
from xpusdk.lockfile.read import load

LOCKFILE = Path("sdk.lock.toml")
XHPC = "xhpc-ubuntu2004_x86_64"


@pytest.fixture
def served(server, monkeypatch):
    """The folder `mirror` is the vendor's server, and no mirror is set."""

    def answer(request):
        file = Path("mirror", request.path[1:].partition("?")[0])
        if not file.is_file():
            return request.reply(404)
        data = file.read_bytes()
        return request.serve(data, {"ETag": f'"{hashlib.md5(data).hexdigest()}"'})

    server.answer = answer
    monkeypatch.delenv("XPUSDK_MIRRORS")
    return server


def from_server(text, server):
    LOCKFILE.write_text(text.replace('"https://', f'"{server.url}/'))


@pytest.fixture
def preset(sdk2026, served):
    from_server(preset_bytes("paddle-2026.01").decode(), served)
    return served


def repack(pattern, *moves, top=None, extra=None, to=None):
    """Each move is a pair of a path's start and its replacement. None drops those files."""
    archives = sorted(Path("mirror").rglob(pattern))
    assert archives
    for archive in archives:
        old_top, files = read_archive(archive)
        for old, new in moves:
            moved = {name: files.pop(name) for name in list(files) if name.startswith(old)}
            assert moved
            if new is not None:
                files |= {new + name.removeprefix(old): each for name, each in moved.items()}
        target = Path(str(archive).replace(*to)) if to else archive
        write_archive(target, top or old_top, files | (extra or {}))


def apply_patch(report):
    """With the real tool, which gets the whole report as it was printed."""
    need("git")
    run("git", "apply", input=report)


def downloads(server):
    """The paths that were asked for more than their first byte."""
    asked = [path for path, headers in server.requests if headers.get("Range") != "bytes=0-0"]
    server.requests.clear()
    return asked


def needing(name, *needs):
    stubs = {each: shared_library("", soname=each) for each in needs}
    return shared_library(f"int {name[3:].partition('.')[0]}_f;", soname=name, needs=stubs)


def test_one_report_has_every_mismatch_and_its_patch_mends_them_with_no_request(preset):
    repack("xre-ubuntu_2004*", ("so/", "lib64/"), extra={"lib64/libc.so": Link("/lib/libc.so")})
    repack(
        f"{XHPC}*",
        ("xfa/include/", "flash/inc/"),
        ("xfa/so/", "flash/so/"),
        ("xpudnn/so/libxpu_dnn.so", "xpudnn/so/libxpudnn.so"),
        extra={"NEWS": "extra\n"},
    )
    repack("3.0.7.5/xccl_Linux_x86_64*", top="output/xccl-3.0.7.5")
    repack(
        "xft_internal_ubuntu*",
        extra={
            "so/libxft.so": needing("libxft.so", "libhelp.so.1"),
            "third/libhelp.so.1": needing("libhelp.so.1", "libdeep.so"),
            "third/deep/libdeep.so": needing("libdeep.so"),
        },
    )
    repack("xpufft_ubuntu*", top="fft")
    repack("cupti-*", ("lib/libcupti.so", None), extra={"lib/libother.so": needing("libother.so")})
    report = fails("lock", "--distro", "ubuntu")
    for text in (
        "nearest: lib64/*",
        "nearest: flash/inc/*",
        "nearest: flash/inc/flash_api.h",
        "nearest: flash/so/libxpu_flash_attention.so",
        "nearest: xpudnn/so/libxpudnn.so",
        "the link `lib/libc.so` -> `/lib/libc.so` leaves the SDK tree",
        'the `root` "output/xccl-{version}"',
        'the `root` "fft"',
        'change "libxpu_dnn.so" to "libxpudnn.so"',
        "the lockfile uses libcupti.so, but",
        "xft has third/libhelp.so*",
        "xft has third/deep/libdeep.so*",
        f"This is xpusdk {xpusdk.__version__}",
        "the preset paddle-2026.01",
        hashlib.sha256(next(Path("mirror").rglob(f"{XHPC}*")).read_bytes()).hexdigest(),
        "./: LICENSE, NEWS",
        "With it, the recipe fits.",
    ):
        assert text in report, report
    asked = downloads(preset)
    assert len(asked) == len(set(asked)) == 13
    apply_patch(report)
    assert cli("lock", "--distro", "ubuntu").stderr == ""
    cli("lock", "--check", "--distro", "ubuntu")
    cli("fetch", "--with", "xft")
    assert preset.requests == []
    assert Path("xpu/include/xhpc/xfa/flash_api.h").is_file()
    assert Path("xpu/lib/libdeep.so").is_file()


@pytest.mark.slow
def test_an_edit_for_one_distro_leaves_the_others_working(preset):
    repack(f"{XHPC}*", ("xblas/so/", "xblas/lib/"), ("xpudnn/so/libxpu_dnn", "xpudnn/so/libxpudnn"))
    repack("xhpc-kylin*", ("xblas/so/", "blas/"))
    repack("3.0.7.5/xccl_bdcentos*", top="a/b")
    report = fails("lock")
    assert 'to "xblas/lib/libxpu_blas.so", but only when ["ubuntu"]' in report, report
    assert 'to "blas/libxpu_blas.so", but only when ["kylin"]' in report
    downloads(preset)
    apply_patch(report)
    assert cli("lock").stderr == ""
    for distro, name in (("ubuntu", "libxpudnn.so"), ("bdcentos", "libxpu_dnn.so")):
        cli("fetch", "--distro", distro)
        assert f"/lib/{name}" in Path("xpu/cmake/xpusdk-config.cmake").read_text()
    assert preset.requests == []


@pytest.mark.slow
def test_a_failed_download_hides_no_mismatch_and_repeats_no_download(preset):
    replace_in(LOCKFILE, '/xpti.tar.gz"', '/xpti.tar.gz?token=secret"')
    (xpti,) = Path("mirror").rglob("0.2.0/xpti.tar.gz")
    xpti.rename("later")
    repack(f"{XHPC}*", ("xpudnn/so/libxpu_dnn", "xpudnn/so/libxpudnn"))
    repack("xft_internal_ubuntu*", extra={"so/libxft.so": needing("libxft.so", "libnowhere.so")})
    report = fails("lock", "--distro", "ubuntu")
    for text in (
        "xpti 0.2.0 for ubuntu could not be downloaded",
        'change "libxpu_dnn.so" to "libxpudnn.so"',
        'add to [[uses]]: host-libraries = ["libnowhere.so"]',
        "not tried on an SDK that needs xpti",
        "The other problems need your decision.",
    ):
        assert text in report, report
    assert "secret" not in report
    downloads(preset)
    done = cli("lock", "--distro", "ubuntu", "--json", code=1)
    assert "secret" not in done.stdout
    assert [path for path in downloads(preset) if "/xpti." not in path] == []
    apply_patch(json.loads(done.stdout)["error"]["patch"])
    replace_in(
        LOCKFILE, 'link = ["libxft.so"]', 'link = ["libxft.so"]\nhost-libraries = ["libnowhere.so"]'
    )
    Path("later").rename(xpti)
    assert cli("lock", "--distro", "ubuntu").stderr == ""
    assert len(preset.requests) == 1


def test_an_archive_that_the_vendor_has_mended_is_downloaded_again(served):
    offer(tar(entry("sdk/inclxde/a.h")))
    from_server(LOCKFILE.read_text(), served)
    fails("lock")
    assert len(downloads(served)) == 1
    fails("lock")
    assert downloads(served) == []
    # It has the same size.
    IN_MIRROR.write_bytes(data := tar(entry("sdk/include/a.h")))
    cli("lock")
    assert [pin.sha256 for pin in load(LOCKFILE).pins.values()] == [
        hashlib.sha256(data).hexdigest()
    ]


def test_a_download_is_forgotten_once_it_is_pinned_and_serves_no_other_source(served):
    offer(sdk_archive())
    from_server(recipe := LOCKFILE.read_text(), served)
    replace_in(LOCKFILE, "include/*", "gone/*")
    fails("lock")
    from_server(recipe, served)
    assert "no such file" in fails("lock", "--mirror", "empty")
    cli("lock")
    assert len(downloads(served)) == 1
    from_server(recipe.replace('= "include"', '= "other"'), served)
    cli("lock")
    assert len(downloads(served)) == 1


def test_the_wrong_archive_gets_no_edit(preset):
    shutil.copy(next(Path("mirror").rglob("nvtx3.tar.gz")), next(Path("mirror").rglob(f"{XHPC}*")))
    report = fails("lock", "--distro", "ubuntu")
    assert "xhpc dev/23260125 for ubuntu has nothing that the recipe looks for" in report
    assert "./: LICENSE, nvToolsExt.h" in report
    assert "+++" not in report


@pytest.mark.parametrize(
    "spelling",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace('"', "'"),
        lambda text: text.rstrip(),
    ],
    ids=["plain", "windows", "single-quotes", "no-last-line-end"],
)
def test_the_patch_applies_to_a_file_as_users_save_it(vendor, spelling):
    vendor.library("libvector.so.1")
    (vendor.top / "sdk/lib").rename("sdk/so")
    vendor.recipe('link = ["libvectors.so", "libgone.so"]  # Why\ninclude-dirs = ["include"]')
    uses, wheel = LOCKFILE.read_text().split("[wheel]")
    LOCKFILE.write_bytes(spelling(uses.replace("[[steps]]", f"[wheel]{wheel}[[steps]]")).encode())
    need("git")
    run("git", "apply", "--ignore-whitespace", input=fails("lock"))
    cli("lock")
    assert load(LOCKFILE).uses[0][1].link == ("libvector.so",)


def test_bump_gives_the_same_report(xre4, served):
    from_server(xre4.read_text(), served)
    cli("mirror", "warms-the-store")
    commit_lockfile()
    moves = ("xfa/include/", "xfa/inc/"), ("xblas/so/libxpu_blas", "xblas/so/libxpublas")
    repack("20231215/xhpc-*", *moves, to=("20231215", "9"))
    before = xre4.read_bytes()
    report = fails("bump", "xhpc=9")
    assert xre4.read_bytes() == before
    assert "it is also missing from xhpc 9 for bdcentos" in report, report
    assert 'change "libxpu_blas.so" to "libxpublas.so"' in report
    downloads(served)
    apply_patch(report)
    cli("bump", "xhpc=9")
    assert "libxpublas.so" in cli("diff", "HEAD").stdout
    cli("lock", "--check")
    assert served.requests == []


def test_a_library_that_only_fails_the_proof_is_reported_and_pinned(vendor):
    vendor.library(source="int absent(void); int v(void) { return absent(); }")
    vendor.recipe()
    report = cli("lock").stderr
    assert report.startswith("warning: paddle/libs/libv.so.1 uses absent")
    assert "lib/: libv.so -> libv.so.1, libv.so.1" in report
    assert len(load(LOCKFILE).pins) == 1
    assert cli("lock").stderr == report


@pytest.mark.parametrize("step", ["", '[[steps]]\nremove = ["lib/libw.so*"]'])
def test_the_patch_brings_no_second_generation_and_nothing_that_a_step_removes(vendor, step):
    vendor.library("libw.so.1", "int w;")
    vendor.library("libv.so.1", "int v;", vendor.library("../other/libw.so.2", "int w;"))
    vendor.recipe(step=step)
    report = cli("lock").stderr
    assert "libv.so.1 needs libw.so.2" in report
    assert "+++" not in report
