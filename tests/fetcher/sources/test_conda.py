"""One solve for all conda components, from channels as companies have them."""

import base64
import json
import shutil
from pathlib import Path

import pytest
import tomli
import zstandard

from standin.compiler import shared_library
from support.commands import as_json, cli, fails, replace_in, said
from support.indexes import conda_package
from support.server import scripted_server
from support.wheels import INFO, assemble, contents, make_wheel
from xpusdk.lockfile.names import file_name_of
from xpusdk.lockfile.read import load

LOCKFILE = Path("sdk.lock.toml")


@pytest.fixture(autouse=True)
def project():
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')


def release(name, version, *depends, files=(), **options):
    soname = f"lib{name}.so"
    library = shared_library(f"int {name}(void) {{ return {version}; }}", soname=soname)
    conda_package(name, version, {f"lib/{soname}": library, **dict(files)}, *depends, **options)


def add(name, *options, channel="channel"):
    return said("add", name, f"conda:{name}", "--channel", channel, *options)


def packages():
    return sorted(file_name_of(url).removesuffix(".tar.bz2") for url in load(LOCKFILE).pins)


def wheel():
    return assemble(make_wheel({"paddle/__init__.py": b""}))


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("order", [("base", "user"), ("user", "base")])
def test_the_order_of_adds_does_not_matter(order):
    for version in "123":
        release("base", version)
    release("user", "1", "base")
    release("user", "2", "base <3")
    for name in order:
        add(name)
    assert packages() == ["base-2-0", "user-2-0"]
    assert as_json("fetch")["versions"] == {"base": "2", "user": "2"}


@pytest.mark.slow
def test_a_version_that_a_person_has_named_stays_and_a_bump_reaches_every_user():
    for version in "123":
        release("base", version)
    release("user", "1", "base")
    release("greedy", "1", "base >=3")
    add("base", "--version", "1")
    add("user")
    assert packages() == ["base-1-0", "user-1-0"]
    assert "together with base" in fails("add", "greedy", "conda:greedy", "--channel", "channel")
    assert "user/base: 1 -> 2" in said("bump", "base=2")
    assert packages() == ["base-2-0", "user-1-0"]


def test_what_is_locked_moves_only_where_it_must():
    release("base", "1")
    release("first", "1", "base")
    add("first")
    release("base", "2")
    release("first", "2", "base")
    release("second", "1", "base 1")
    release("second", "1", "base 2", build="1")
    release("third", "1", "base 2")
    add("second")
    assert packages() == ["base-1-0", "first-1-0", "second-1-0"]
    add("third")
    assert packages() == ["base-2-0", "first-1-0", "second-1-1", "third-1-0"]


@pytest.mark.slow
def test_components_that_need_each_others_newest_are_bumped_together():
    release("base", "1")
    release("user", "1", "base 1")
    add("base", "--version", "1")
    add("user", "--version", "1")
    release("base", "2")
    release("user", "2", "base 2")
    assert "user 2 exists, but" in said("outdated", "user")
    cli("bump", "--latest")
    assert packages() == ["base-2-0", "user-2-0"]


@pytest.mark.slow
def test_a_bump_moves_a_drafted_version_and_then_a_named_one_no_more():
    for version in "12":
        release("base", version)
        release("user", version, f"base {version}")
    add("user")
    add("base")
    assert "base moves from 2 to 1" in said("bump", "user=1")
    assert "cannot be solved" in fails("bump", "base=2")


@pytest.mark.slow
def test_two_versions_in_an_older_lockfile_stop_wheel_and_lock_mends_them():
    for version in "12":
        release("base", version)
    release("user", "1", "base")
    add("user")
    alone = LOCKFILE.read_text()
    add("base", "--version", "1")
    head, _, solved = LOCKFILE.read_text().rpartition("[solved.user.")
    solved = solved.replace("base-1-0", "base-2-0", 1)
    pin = next(each for each in alone.split("[pins.")[1:] if "base-2-0" in each)
    LOCKFILE.write_text(f"{head}[solved.user.{solved}\n[pins.{pin}")
    cli("fetch")
    assert "two builds of base" in fails("wheel", make_wheel({"paddle/__init__.py": b""}))
    assert "two builds of base" in fails("lock", "--check")
    cli("lock")
    assert packages() == ["base-1-0", "user-1-0"]
    cli("check", wheel())


def test_components_that_are_never_used_together_may_differ():
    for version in "12":
        release("base", version)
    add("base", "--version", "1")
    replace_in(LOCKFILE, "[components.base]\n", '[components.base]\nwhen = ["!new"]\n')
    replace_in(LOCKFILE, "[[uses]]\n", '[[uses]]\nwhen = ["!new"]\n')
    other = f'conda = "base 2"\nwhen = ["new"]\nchannel = "{Path("channel").absolute().as_uri()}"'
    tables = f"[features]\nnew = {{}}\n\n[components.newer]\n{other}\n\n[components.base]\n"
    replace_in(LOCKFILE, "[components.base]\n", tables)
    cli("lock")
    assert packages() == ["base-1-0", "base-2-0"]
    assert "up to date" in said("lock", "--offline")


@pytest.mark.slow
def test_a_channel_that_is_gone_or_has_dropped_a_pinned_package_stops_no_other():
    release("base", "1")
    add("base", channel=shutil.move("channel", "own"))
    shutil.rmtree("own")
    release("base", "2")
    release("user", "1", "base")
    add("user")
    release("user", "2", "base")
    states = {
        each["component"]: each["status"] for each in as_json("outdated", code=1)["components"]
    }
    assert states == {"base": "unknown", "user": "outdated"}
    assert packages() == ["base-1-0", "user-1-0"]


def test_channels_count_in_their_order():
    release("base", "1")
    release("user", "1", "base", "more")
    shutil.move("channel", "own")
    release("base", "2")
    release("more", "1")
    add("user", "--channel", "channel", channel="own")
    assert packages() == ["base-1-0", "more-1-0", "user-1-0"]


@pytest.mark.slow
def test_a_namesake_in_another_components_channel_is_not_taken():
    release("a", "1")
    release("b", "9")
    add("a", channel=shutil.move("channel", "own"))
    release("b", "1")
    add("b")
    release("c", "1")
    add("c")
    assert packages() == ["a-1-0", "b-1-0", "c-1-0"]


def test_a_named_channel_is_read_from_a_mirror_and_may_be_compressed():
    release("base", "1")
    for file in Path("channel").glob("*/repodata.json"):
        file.with_suffix(".json.zst").write_bytes(zstandard.compress(file.read_bytes()))
        file.unlink()
    Path("mirror/conda.example.com").mkdir(parents=True)
    shutil.move("channel", "mirror/conda.example.com/own")
    add("base", channel="https://conda.example.com/own")
    assert [*load(LOCKFILE).pins] == ["https://conda.example.com/own/linux-64/base-1-0.tar.bz2"]
    (part,) = json.loads(contents(wheel())[f"{INFO}/sboms/xpusdk.cdx.json"])["components"]
    assert "channel=own&repository_url=https:%2F%2Fconda.example.com&" in part["purl"]


def test_a_channel_gets_the_login_and_the_timeout_of_every_other_download():
    def answer(request):
        if request.headers.get("Authorization") != f"Basic {base64.b64encode(b'me:pw').decode()}":
            return request.reply(401)
        file = Path("." + request.path)
        return request.serve(file.read_bytes()) if file.is_file() else request.reply(404)

    release("base", "1")
    Path("logins").write_text("machine 127.0.0.1 login me password pw")
    env = {"XPUSDK_MIRRORS": "", "XPUSDK_HTTP_TIMEOUT": "1", "XPUSDK_HTTP_RETRIES": "0"}
    with scripted_server() as server:
        command = ("add", "base", "conda:base", "--channel", f"{server.url}/channel")
        server.answer = lambda request: None
        assert "nothing arrived for 1 s" in fails(*command, env=env)
        server.answer = answer
        assert "HTTP 401" in fails(*command, env=env)
        cli(*command, env={**env, "NETRC": "logins"})


@pytest.mark.parametrize("data", [b"<html>", b"\x28\xb5\x2f\xfd nonsense", b""])
def test_a_damaged_channel_gets_a_clear_error(data):
    release("base", "1")
    Path("channel/linux-64/repodata.json").write_bytes(data)
    assert "channel" in fails("add", "base", "conda:base", "--channel", "channel")


@pytest.mark.slow
def test_builds_suit_the_baseline_cpu_and_the_distros_driver():
    release("base", "1", "__archspec 1 x86_64")
    release("base", "1", "__archspec 1 x86_64_v3", build="1")
    release("gpu", "1", "__cuda >=12")
    release("gpu", "2", "__cuda >=13")
    add("base")
    assert "cuda = " in fails("add", "gpu", "conda:gpu", "--channel", "channel")
    replace_in(LOCKFILE, "[distros]\n", '[distros]\ncuda = { arch = "x86_64", cuda = "12.4" }\n')
    add("gpu", "--distro", "cuda")
    assert packages() == ["base-1-0", "gpu-1-0"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("order", [("omp", "base"), ("base", "omp")])
def test_an_openmp_runtime_keeps_its_name_whichever_came_first(order):
    for name in order:
        release(name, "1")
        add(name)
    names = {Path(name).name for name in contents(wheel())}
    assert "libomp.so" in names
    assert "libbase.so" not in names


def test_what_was_drafted_may_be_gone_in_the_next_version():
    source = 'void *dlopen(char *, int); void *load(void) { return dlopen("libplug.so", 2); }'
    opener = shared_library(source, soname="libopener.so")
    plugin = shared_library("int plug;", soname="libplug.so")
    files = {"lib/libopener.so": opener, "lib/libplug.so": plugin}
    conda_package("opener", "1", {**files, "share/demo/a.c": "", "bin/opener-config": ""})
    add("opener")
    assert tomli.loads(LOCKFILE.read_text())["uses"][0]["plugins"] == ["libplug.so"]
    assert "paddle/libs/libplug.so" in contents(wheel())
    release("opener", "2")
    cli("bump", "--latest")


def test_files_behind_links_are_in_the_tree_and_no_link_dangles():
    library = shared_library("int v;", soname="libv.so.1")
    files = {
        "targets/x86_64-linux/include/v.h": "",
        "targets/x86_64-linux/lib/libv.so.1": library,
        "lib/libv.so": Path("../targets/x86_64-linux/lib/libv.so.1"),
        "other/table": "kept",
        "lib/table": Path("../other/table"),
        "lib/lost": Path("nowhere"),
    }
    conda_package("v", "1", files)
    add("v")
    cli("fetch")
    assert [path for path in Path("xpu").rglob("*") if not path.exists()] == []
    assert Path("xpu/include/v.h").is_file()
    assert Path("xpu/lib/table").read_text() == "kept"
    assert Path("xpu/lib/libv.so").read_bytes()[:4] == b"\x7fELF"


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(("header", "count"), [("core/types.h", 2), ("core/other.h", 1)])
def test_a_package_of_the_same_project_comes_too_if_it_has_a_missing_header(header, count):
    conda_package("acme-rt_linux-64", "1", {"include/acme.h": '#include "core/types.h"'})
    conda_package("acme-core_linux-64", "1", {f"include/{header}": ""})
    add("acme-rt_linux-64")
    assert len(packages()) == count
    cli("check", wheel())


@pytest.mark.parametrize(("needed", "names"), [([], ["v", "xml"]), (["big"], ["big", "v", "xml"])])
def test_a_build_that_does_without_a_package_is_preferred(needed, names):
    conda_package("big", "1", {"include/big.h": ""})
    conda_package("xml", "1", {"include/xml.h": ""}, "big", build="1_full")
    conda_package("xml", "1", {"include/xml.h": ""}, build="0_lean")
    conda_package("v", "1", {"include/v.h": ""}, "xml", *needed)
    listing = json.loads((file := Path("channel/linux-64/repodata.json")).read_text())
    listing["packages"]["xml-1-0_lean.tar.bz2"]["constrains"] = ["big <0.0a0"]
    file.write_text(json.dumps(listing))
    pinned = as_json("add", "v", "conda:v", "--channel", "channel")["pinned"]
    assert sorted(Path(each["url"]).name.partition("-")[0] for each in pinned) == names
