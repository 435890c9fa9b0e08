import re
import shutil
from pathlib import Path

import pytest

import xpusdk
from standin.archive import Link
from standin.compiler import shared_library
from standin.mirror import build_mirror
from standin.sources import FC_FUSION_BFLOAT16
from support.commands import as_json, cli, commit_lockfile, fails, git, replace_in, run
from support.other_sdk import pinned_sdk
from support.paddle import KERNELS, built_wheel, fetched, kernels
from support.wheels import assemble, make_wheel

BFLOAT16 = "int baidu::xpu::xblas::fc_fusion<bfloat16>(int)"


@pytest.fixture
def old(xre4):
    return shutil.copy(xre4, "old.toml")


def findings(*arguments):
    return {
        (each["kind"], each["subject"]): each for each in as_json("diff", *arguments)["findings"]
    }


def test_the_same_lockfile_has_no_changes_and_needs_no_archive(old):
    shutil.rmtree("mirror")
    assert cli("diff", old).stdout == "No changes.\n"


def test_a_bump_shows_symbols_headers_and_versions_once_for_all_distros(old):
    cli("bump", "xhpc=20231215")
    found = findings(old)
    assert next(iter(found)) == ("symbols-removed", "libxpu_blas.so")
    removed = found["symbols-removed", "libxpu_blas.so"]
    assert removed["symbols"] == [{"mangled": FC_FUSION_BFLOAT16, "name": BFLOAT16}]
    assert (removed["level"], removed["distros"]) == ("breaking", ["ubuntu", "bdcentos"])
    header = found["file-changed", "include/xhpc/xblas/cublasLt.h"]
    assert [line[0] for line in header["details"]] == [" ", "-", "+", " "]
    assert (
        found["version-field", "paddle.version.xpu_xhpc()"]["summary"] == "'20231208' -> '20231215'"
    )
    assert ("recipe-changed", "recipe") not in found
    assert not any("xft" in item["url"] for item in as_json("store", "list")["items"])


def test_git_revisions(xre4):
    commit_lockfile()
    cli("bump", "xhpc=20231215")
    working = cli("diff", "HEAD").stdout
    git("commit", "-qam", "Bump")
    Path("sub").mkdir()
    assert cli("diff", "HEAD~1", "main", cwd="sub").stdout == working
    assert cli("diff", "HEAD~1:sdk.lock.toml").stdout == working
    assert "neither a file nor a git revision" in fails("diff", "nope")
    assert "neither a file nor a git revision" in fails("diff", "--", "--batch")


def test_the_same_url_with_new_bytes_comes_first(old):
    cli("fetch")
    build_mirror(
        Path("mirror"),
        distros=["ubuntu"],
        only={"xhpc": "20231208"},
        edit=lambda _, f: f.update({"xfa/include/new.h": ""}),
    )
    cli("lock", "--refresh", "xhpc")
    found = findings(old)
    assert next(iter(found)) == ("bytes-changed", "xhpc")
    assert found["files-added", "files"]["details"] == ["include/xhpc/xfa/new.h"]


def test_a_new_version_with_the_old_contents(old):
    folder = next(Path("mirror").rglob("xhpc/dev"))
    shutil.copytree(folder / "20231208", folder / "2")
    cli("bump", "xhpc=2")
    assert findings(old)["contents-unchanged", "xhpc"]["level"] == "alarm"


def test_a_changed_host_lost_pins_and_the_recipe(old, xre4):
    replace_in(
        xre4,
        'url = "https://klx-sdk-release-public.su.bcebos.com/xft',
        'url = "http://example.com/xft',
    )
    replace_in(xre4, '"xfa/so/*" = "lib"\n', '"xfa/so/*" = "lib"\n"LICENSE" = "doc"\n')
    found = findings(old)
    assert found["host-changed", "xft"]["summary"].endswith("to http://example.com")
    assert found["pins-lost", "xft"]["distros"] == ["ubuntu", "bdcentos", "centos"]
    assert "+step of xhpc: copy LICENSE -> doc" in found["recipe-changed", "recipe"]["details"]
    assert found["files-added", "files"]["details"] == ["doc/LICENSE"]


def test_what_can_break_a_library():
    def library(soname, source="int f;", **options):
        return shared_library(source, soname=soname, **options)

    before = {
        "liba.so": Link("liba.so.1"),
        "liba.so.1": library(
            "liba.so.1", "int puts(); int f(void) { return puts(0); }", flags=["-w"]
        ),
        "libgone.so": library("libgone.so"),
        "libv.so": library("libv.so", version_script="V1 { f; };"),
    }
    newer_glibc = "int getrandom(); int f(void) { return getrandom(); }"
    after = {
        "liba.so": Link("liba.so.2"),
        "liba.so.2": library("liba.so.2", newer_glibc, needs={"libnew.so": library("libnew.so")}),
        "libnew.so": library("libnew.so"),
        "libv.so": library("libv.so", version_script="V2 { f; };"),
    }
    pinned_sdk(before, 'link = ["liba.so"]', lockfile="old.toml")
    pinned_sdk(after, 'link = ["liba.so"]', version="2")
    review = xpusdk.diff("old.toml")
    assert [
        (f.subject, f.summary, *f.symbols) for f in review.findings if f.level == "breaking"
    ] == [
        ("libgone.so", "is gone from sdk"),
        ("libv.so", "no longer exports 1 symbol", b"f@V1"),
        ("liba.so", "SONAME liba.so.1 -> liba.so.2"),
        ("liba.so", "now needs libnew.so"),
        ("liba.so", "needs GLIBC_2.25, up from GLIBC_2.2.5"),
    ]
    wheel = make_wheel({KERNELS: shared_library("int x;", needs={"liba.so": before["liba.so.1"]})})
    (broken,) = xpusdk.diff("old.toml", against=wheel).breaks
    assert (broken.file, broken.libraries) == (KERNELS, ("liba.so.1",))


@pytest.mark.parametrize("assembled", [False, True])
def test_against_names_the_function_and_the_binary_that_calls_it(old, assembled):
    bystander = kernels(fetched(), "int xblas_gemm(); int f(void) { return xblas_gemm(); }")
    wheel = built_wheel(files={"paddle/bystander.so": bystander})
    wheel = assemble(wheel) if assembled else wheel
    cli("bump", "xhpc=20231215")
    report = cli("diff", old, "--against", wheel, code=1).stdout
    assert report.startswith("Breaks 1 file of the wheel.")
    assert re.search(rf"{KERNELS}: .*\n +{re.escape(BFLOAT16)}", report)
    assert "bystander" not in report
    harmless = make_wheel({KERNELS: bystander}, folder="harmless")
    assert cli("diff", old, "--against", harmless).stdout.startswith("Removes nothing")


def test_without_the_old_archive_the_lockfiles_speak_and_say_so(old):
    shutil.rmtree(next(Path("mirror").rglob("xhpc/dev/20231208")))
    report = cli("bump", "xhpc=20231215").stdout
    assert "Some contents were not compared" in report.splitlines()[0]
    assert "xhpc 20231208 for ubuntu cannot be had" in report
    assert "xhpc: 20231208 -> 20231215" in report
    assert "libxpu_blas" not in report
    assert "cannot be shown to be safe" in fails("diff", old, "--against", make_wheel())


def test_old_contents_are_seen_through_a_renamed_top_folder(xre5):
    for archive in list(Path("mirror").rglob("xre-*.tar.gz")):
        name = archive.name.removesuffix("5.0.21.19.tar.gz")
        run("tar", "xf", archive)
        Path(f"{name}5.0.21.19").rename(f"{name}6")
        archive.parent.with_name("6").mkdir(exist_ok=True)
        run("tar", "czf", archive.parent.with_name("6") / f"{name}6.tar.gz", f"{name}6")
    first = xpusdk.bump({"xre": "6"}).review.findings[0]
    assert (first.kind, first.distros) == ("contents-unchanged", ("ubuntu", "bdcentos"))
