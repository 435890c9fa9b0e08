import re
import shutil
from pathlib import Path

import pytest

import xpusdk
from standin.archive import Link
from standin.compiler import shared_library
from standin.mirror import build_mirror
from standin.sources import FC_FUSION_BFLOAT16
from support.commands import as_json, cli, commit_lockfile, fails, git, need, replace_in, run
from support.other_sdk import pinned_sdk
from support.paddle import KERNELS, built_wheel, fetched, kernels
from support.vendor import CALLS_V, V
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
    assert not any("xft" in str(item["url"]) for item in as_json("store", "list")["items"])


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
        ("liba.so", "SONAME liba.so.1 -> liba.so.2"),
        ("liba.so", "now needs libnew.so"),
        ("liba.so", "needs GLIBC_2.25, up from GLIBC_2.2.5"),
    ]
    # No wheel gets these.
    assert {("libgone.so", "is gone from sdk"), ("libv.so", "symbol version V1 -> V2")} <= {
        (f.subject, f.summary) for f in review.findings if f.level == "change"
    }
    wheel = make_wheel({KERNELS: shared_library("int x;", needs={"liba.so": before["liba.so.1"]})})
    (broken,) = xpusdk.diff("old.toml", against=wheel).breaks
    assert (broken.file, broken.libraries) == (KERNELS, ("liba.so.1",))


@pytest.mark.quick_cases(1)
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
    assert "xhpc 20231208 for ubuntu could not be downloaded" in report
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


def bumped(vendor, change, uses='link = ["libv.so"]'):
    """The review of what `change` does to the SDK."""
    vendor.lock(uses)
    shutil.copy("sdk.lock.toml", "old.toml")
    change()
    vendor.publish("2")
    return xpusdk.bump({"sdk": "2"}).review


def test_two_major_versions_are_two_libraries(vendor):
    first = vendor.library("libv.so.1")
    vendor.library("libv.so.2")
    assert breaking(bumped(vendor, first.unlink)) == [("library-removed", "libv.so.1")]


def test_a_new_soname_is_one_finding(vendor):
    def build(major):
        for old in vendor.lib.glob("libv.so.*"):
            old.unlink()
        real = vendor.library(f"libv.so.{major}")
        for name in "abc":
            vendor.library(f"lib{name}.so", CALLS_V, real)

    build(1)
    kinds = [each.kind for each in bumped(vendor, lambda: build(2)).findings]
    assert [
        kind for kind in kinds if kind not in ("sizes", "version-changed", "libraries-rebuilt")
    ] == ["soname-changed"]


def test_declared_symbols_and_shipped_libraries_come_first(vendor):
    (vendor.lib / "v.h").write_text(
        "/* aaa_inner */ int v(void), zzz_public(void), unshipped(void);"
    )
    vendor.library(source=V + "int aaa_inner, zzz_public;")
    vendor.library("liba.so", "int unshipped;")
    review = bumped(vendor, lambda: (vendor.library(), vendor.library("liba.so", "")))
    removed = [each for each in review.findings if each.kind == "symbols-removed"]
    assert [(each.subject, each.symbols, each.minor) for each in removed] == [
        ("libv.so", (b"zzz_public", b"aaa_inner"), False),
        ("liba.so", (b"unshipped",), True),
    ]


def test_the_variants_of_one_destructor_do_not_crowd_out_other_symbols(vendor):
    need("c++")
    (vendor.lib / "api.h").write_text("struct A { A(); virtual ~A(); }; struct B { void get(); };")
    source = vendor.top / "api.cc"
    source.write_text('#include "api.h"\nA::A() {} A::~A() {} void B::get() {}')
    vendor.library("libv.so.1", "", source, "-I", vendor.lib)
    (removed, *_) = bumped(vendor, vendor.library).findings
    assert removed.lines(3) == ["A::A()", "A::~A()", "B::get()"]
    assert removed.lines(None).count("A::~A()") == 3


def test_one_real_change_shows_among_many_harmless_ones(vendor):
    def headers(year, field="", added=""):
        for n in range(300):
            body = (
                f"struct s{n} {{\n  int size;\n{field * (n == 250)}}};\n"
                f"{added.format(n) * (n < 100)}"
            )
            (vendor.lib / f"h{n:03}.h").write_text(f"/* Copyright {year} */\n{body}")

    vendor.library()
    headers(2024)
    bumped(vendor, lambda: headers(2025, "  long stride;\n", "int f{}(void);\n"))
    short = cli("diff", "old.toml").stdout.splitlines()
    assert len(short) <= 80
    assert "lib/h250.h: changes struct s250" in next(line for line in short if "lib/h" in line)
    assert "      +  long stride;" in short
    assert any("199 changed only in comments and spacing" in line for line in short)
    for full in (cli("diff", "old.toml", "-v").stdout, cli("diff", "old.toml", "--json").stdout):
        assert full.count("Copyright 2025") == 300
        assert "int f99(void);" in full


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("loss", ["plugin_start", "below"])
def test_against_runs_the_proof_of_wheel(vendor, loss):
    below = vendor.library("libbelow.so", "int below(void) { return 1; }")
    vendor.library("libv.so.1", "int below(void); int v(void) { return below(); }", below)
    plugin = vendor.library("libplugin.so", "int plugin_start;")
    vendor.extension()
    uses = 'link = ["libv.so"]\ndlopen = { "libplugin.so" = ["plugin_start"] }'
    vendor.lock(uses)
    vendor.installed()
    shutil.copy("sdk.lock.toml", "old.toml")
    vendor.library((below if loss == "below" else plugin).name, "int other;")
    vendor.publish("2")
    assert loss in fails("bump", "sdk=2")
    vendor.recipe(uses, version="2")
    xpusdk.lock()
    (broken,) = xpusdk.diff("old.toml", against=vendor.output).breaks
    assert broken.symbols == (loss.encode(),)
    assert loss in fails("wheel", vendor.output, "--replace-sdk")


def breaking(review):
    return [(each.kind, each.subject) for each in review.findings if each.level == "breaking"]


@pytest.mark.parametrize(
    ("flag", "kind"),
    [("-Wl,-z,x86-64-v3", "floor-raised"), ("-Wl,-z,execstack", "executable-stack")],
)
@pytest.mark.parametrize("name", ["libv.so", "libv_new.so"])
def test_a_new_need_of_the_machine_is_breaking(vendor, flag, kind, name):
    vendor.library()
    review = bumped(vendor, lambda: vendor.library(f"{name}.1", V, flag), 'vendor = ["libv*.so"]')
    assert breaking(review) == [(kind, name)]
    vendor.library(f"{name}.1", f"{V} int w;", flag)
    vendor.publish("3")
    assert breaking(xpusdk.bump({"sdk": "3"}).review) == []


def test_an_sdk_that_no_longer_loads_is_breaking(vendor):
    for version, lockfile in (("1", "sound.toml"), ("2", "broken.toml"), ("3", "later.toml")):
        source = V if version == "1" else f"int absent(); int v() {{ return absent({version}); }}"
        vendor.library(source=source)
        vendor.lock(version=version)
        shutil.copy("sdk.lock.toml", lockfile)
    done = cli("diff", "sound.toml", "--fail-on", "breaking", env={"XPUSDK_STORE": "new"}, code=1)
    assert "absent" in done.stdout
    cli("diff", "broken.toml", "--fail-on", "breaking")


@pytest.mark.parametrize(
    ("script", "renames", "removed"),
    [
        ("V3 { a; b; c; };", ["symbol version V1 and 1 more -> V3"], []),
        ("V3 { global: a; c; local: *; };", ["symbol version V1 and 1 more -> V3"], [(b"b",)]),
        ("V1 { a; }; V2 { b; c; };", [], [(b"b@V1",)]),
    ],
)
def test_a_renamed_symbol_version_is_said_once(vendor, script, renames, removed):
    def build(script):
        Path("versions").write_text(script)
        vendor.library("libv.so.1", "int a, b, c;", "-Wl,--version-script,versions")

    build("V1 { a; b; }; V2 { c; };")
    found = [
        each for each in bumped(vendor, lambda: build(script)).findings if each.level == "breaking"
    ]
    assert [each.summary for each in found if each.kind == "symbol-version-changed"] == renames
    assert [each.symbols for each in found if each.kind == "symbols-removed"] == removed


def test_only_a_library_that_some_wheel_gets_can_break(vendor):
    def build(source):
        for name in ("below", "optional_below", "test"):
            vendor.library(f"lib{name}.so", source)
        vendor.library("libv.so.1", V, vendor.lib / "libbelow.so")
        vendor.library("liboptional.so", V, vendor.lib / "liboptional_below.so")

    build("int kept, gone;")
    uses = 'link = ["libv.so"]\n[features.more]\n'
    uses += '[[uses]]\nwhen = ["more"]\nlink = ["liboptional.so"]'
    review = bumped(vendor, lambda: build("int kept;"), uses)
    assert {f.subject: f.level for f in review.findings if f.kind == "symbols-removed"} == {
        "libbelow.so": "breaking",
        "liboptional_below.so": "breaking",
        "libtest.so": "change",
    }
