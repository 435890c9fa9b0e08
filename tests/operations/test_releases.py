"""`outdated`, `bump --latest`, a review that fails, and bumps that merge."""

import datetime
import hashlib
import re
import shutil
from pathlib import Path

import pytest

from standin.mirror import build_mirror
from support.commands import as_json, cli, commit_lockfile, fails, git, replace_in
from support.vendor import V

DATES = 'releases = { dates = "%Y%m%d" }'
PAGE = """releases = { page = "https://sdk.example.com/all", pattern = '<(.+)>' }"""
ARCHIVE = bytes(1000)


def day(ago):
    return f"{datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(ago):%Y%m%d}"


def tracked(vendor, version, releases=DATES):
    vendor.library()
    vendor.lock(version=version)
    replace_in("sdk.lock.toml", "\n\n[[steps]]", f"\n{releases}\n\n[[steps]]")


def test_nightlies_with_gaps_and_a_distro_that_lags(xre4):
    for ago, distros in ((20, None), (9, None), (5, None), (2, ["ubuntu"])):
        build_mirror(Path("mirror"), distros=distros, only={"xhpc": day(ago)})
    cli("bump", f"xhpc={day(20)}")
    (found,) = as_json("outdated", "xhpc")["components"]
    assert (found["newer"], found["incomplete"]) == ([day(5), day(9)], [day(2)])
    cli("bump", "--latest", "xhpc")
    (found,) = as_json("outdated", "xhpc")["components"]
    assert (found["version"], found["status"]) == (day(5), "current")


@pytest.mark.parametrize(
    ("status", "verdict"), [(404, "current"), (500, "unknown"), (None, "unknown")]
)
def test_nothing_newer_is_told_from_could_not_ask(vendor, server, status, verdict):
    tracked(vendor, day(3))

    def answer(request):
        if status is None:
            return request.reply(403)
        return request.serve(b"data") if day(3) in request.path else request.reply(status)

    server.answer = answer
    result = as_json(
        "outdated",
        "--mirror",
        server.url,
        env={"XPUSDK_HTTP_RETRIES": "0"},
        code=int(verdict == "unknown"),
    )
    assert result["components"][0]["status"] == verdict
    assert len(server.requests) <= 6


def test_a_listing_page_is_ordered_by_number(vendor):
    tracked(
        vendor,
        "1.9",
        """releases = { page = "https://sdk.example.com/all.html", pattern = '"([0-9.]+)/"' }""",
    )
    for version in ("1.2", "1.10"):
        vendor.publish(version)
    Path("mirror/sdk.example.com/all.html").write_text(
        "".join(f'<a href="{v}/">' for v in ("1.2", "1.10", "1.9", "2.0"))
    )
    assert as_json("outdated")["components"][0]["newer"] == ["1.10"]


def served(server, present, otherwise):
    """What `outdated` finds on a server with these files, by version."""

    def answer(request):
        data = present.get(request.path.split("/")[2])
        if data is None:
            return otherwise(request)
        if isinstance(data, int):
            return request.reply(data)
        if not data and "Range" in request.headers:
            return request.reply(400, b'{"code": "InvalidRange"}')
        return request.serve(data)

    server.answer = answer
    env = {"XPUSDK_HTTP_RETRIES": "0"}
    return as_json("outdated", "--mirror", server.url, env=env, code=None)["components"][0]


def test_a_bad_nightly_is_no_version_and_hides_none(vendor, server):
    tracked(vendor, day(6))
    present = {day(6): ARCHIVE, day(5): 500, day(4): b"", day(2): ARCHIVE, day(1): b""}
    assert served(server, present, lambda request: request.reply(404))["newer"] == [day(2)]


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    "otherwise",
    [
        lambda request: request.reply(200),
        lambda request: request.reply(200, announce=False),
        lambda request: request.reply(200, ARCHIVE, {"Content-Type": "text/html"}),
        lambda request: request.reply(200, f"request {request.number**3} failed".encode()),
        lambda request: request.reply(200, b"not found", announce=False),
    ],
    ids=["empty", "empty-unannounced", "html", "text", "text-unannounced"],
)
def test_a_server_that_answers_200_to_all(vendor, server, otherwise):
    tracked(vendor, day(4))
    assert served(server, {day(4): ARCHIVE}, otherwise)["status"] == "current"
    assert served(server, {day(4): ARCHIVE, day(2): ARCHIVE}, otherwise)["newer"] == [day(2)]
    assert served(server, {}, otherwise)["status"] == "unknown"


@pytest.mark.parametrize("version", ["dev/20990602", "eb35/20240904", "release/3.1.0"])
def test_a_pin_that_is_no_nightly_stays(vendor, version):
    tracked(vendor, version, 'releases = { dates = "dev/%Y%m%d" }')
    assert "none was found" in cli("outdated").stdout
    for ago in (5, 2):
        vendor.publish(f"dev/{day(ago)}")
    (found,) = as_json("outdated")["components"]
    assert (found["status"], found["latest"]) == ("not-nightly", None)
    assert found["newest_nightly"] == f"dev/{day(2)}"
    before = Path("sdk.lock.toml").read_text()
    assert f"sdk stays at {version}, which is no nightly" in cli("bump", "--latest").stderr
    assert Path("sdk.lock.toml").read_text() == before


@pytest.mark.parametrize(
    ("pinned", "newer"),
    [
        ("1.0", ["1.2-src", "1.1.1b"]),
        ("1.1-rc1", ["3.0.dev2", "2.1b1", "2.0-RC1", "1.2-src", "1.1.1b"]),
    ],
)
def test_only_a_pre_release_is_followed_by_pre_releases(vendor, pinned, newer):
    tracked(vendor, pinned, PAGE)
    versions = ["1.1.1b", "1.2-src", "2.0-RC1", "2.1b1", "3.0.dev2"]
    for version in versions:
        vendor.publish(version)
    Path("mirror/sdk.example.com/all").write_text("".join(f"<{each}>\n" for each in versions))
    assert as_json("outdated")["components"][0]["newer"] == newer


def test_a_source_that_cannot_be_asked_does_not_stop_the_others(vendor):
    tracked(vendor, day(3))
    vendor.publish("other-1")
    with open("sdk.lock.toml", "a") as file:
        file.write(f'[components.other]\nversion = "1"\n{PAGE}\n')
        file.write('url = "https://sdk.example.com/other-{version}/sdk.tar.gz"\n')
    cli("lock")
    vendor.publish(day(1))
    result = as_json("bump", "--latest", code=1)
    assert result["written"]
    assert "newer versions of other" in result["error"]["what"]
    assert f'version = "{day(1)}"' in Path("sdk.lock.toml").read_text()
    assert "newer versions of other" in fails("bump", "--latest")


def test_fail_on(vendor):
    vendor.library(source=f"{V} int w;")
    vendor.lock()
    shutil.copy("sdk.lock.toml", "old.toml")
    cli("diff", "old.toml", "--fail-on", "breaking")
    vendor.library()
    vendor.publish("2")
    cli("bump", "sdk=2")
    cli("diff", "old.toml", "--fail-on", "alarm")
    cli("diff", "old.toml", "--fail-on", "breaking", code=1)
    cli(
        "diff",
        "old.toml",
        "--fail-on",
        "alarm",
        "--mirror",
        "in",
        env={"XPUSDK_STORE": "empty"},
        code=1,
    )
    vendor.lock()
    for level in ("alarm", "breaking"):
        cli("diff", "old.toml", "--fail-on", level, code=1)


@pytest.mark.slow
def test_a_distro_that_was_never_pinned_does_not_fail_the_review():
    build_mirror(Path("mirror"), distros=["bdcentos"])
    build_mirror(
        Path("mirror"),
        distros=["bdcentos"],
        only={"xft": "2"},
        edit=lambda _, files: files.update(new=""),
    )
    cli("init")
    cli("lock", "--distro", "bdcentos")
    shutil.copy("sdk.lock.toml", "old.toml")
    cli("bump", "xft=2")
    cli("diff", "old.toml", "--fail-on", "breaking")


@pytest.mark.parametrize(("glibc", "code"), [("2.17", 1), ("2.28", 0)])
def test_a_need_within_the_promised_glibc_breaks_nothing(vendor, glibc, code):
    vendor.library()
    vendor.lock()
    shutil.copy("sdk.lock.toml", "old.toml")
    vendor.library(
        "libv.so.1", f"{V} int getentropy(); int w(void) {{ return getentropy(); }}", "-lc"
    )
    vendor.lock(version="2")
    replace_in("sdk.lock.toml", '"x86_64"', f'"x86_64", glibc = "{glibc}"')
    cli("diff", "old.toml", "--fail-on", "breaking", code=code)


def test_a_wheel_from_before_the_bump_is_replaced_whatever_its_tag(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock()
    assert "warning" not in cli("wheel", vendor.wheel()).stderr
    (old,) = Path("wheelhouse").iterdir()
    vendor.library(
        "libv.so.1", f"{V} int getentropy(); int w(void) {{ return getentropy(); }}", "-lc"
    )
    vendor.lock(version="2")
    assert f"removed {old}" in cli("wheel", vendor.wheel()).stderr
    assert not old.exists()


def test_a_new_need_that_nothing_meets_fails_the_bump_and_the_check(vendor):
    vendor.library()
    vendor.lock()
    vendor.library("libv.so.1", V, gone := vendor.library("libnew.so"))
    gone.unlink()
    vendor.publish("2")
    assert "libnew.so" in fails("bump", "sdk=2")
    vendor.recipe(version="2")
    cli("lock", code=None)
    assert "libnew.so" in fails("lock", "--check")


def test_a_published_hash_must_match(vendor):
    tracked(vendor, "1")
    vendor.publish("2")
    assert "0000" in fails("bump", "sdk=2", "--sha256", f"sdk={'0' * 64}")
    digest = hashlib.sha256(Path("mirror/sdk.example.com/2/sdk.tar.gz").read_bytes()).hexdigest()
    assert as_json("bump", "sdk=2", "--sha256", f"sdk={digest.upper()}")["written"]


def test_lock_settles_a_conflict_among_the_pins(vendor):
    for name in "ab":
        for version in "12":
            (vendor.lib / f"{name}.h").write_text(version)
            vendor.publish(f"{name}-{version}.0")
    vendor.library()
    steps = "".join(
        f'\n[components.{n}]\nversion = "1.0"\nurl = "https://sdk.example.com/{n}-{{version}}/sdk.tar.gz"\n\n'
        f'[[steps]]\ncomponent = "{n}"\ncopy = {{ "lib/{n}.h" = "include" }}\n'
        for n in "ab"
    )
    vendor.lock(step=steps)
    commit_lockfile()
    for name in "ab":
        git("switch", "-qc", name, "main")
        cli("bump", f"{name}=2.0")
        git("commit", "-qam", name)
    assert git("diff", "--numstat", "main").stdout.split()[:2] in (["4", "4"], ["5", "5"])
    ours, theirs = (git("show", f"{name}:sdk.lock.toml").stdout for name in "ba")
    git("merge", "a", code=None)
    recipe = Path("sdk.lock.toml").read_text().partition("[pins")[0].removesuffix("<<<<<<< HEAD\n")
    pins = ["[pins" + text.partition("[pins")[2] for text in (ours, theirs)]
    Path("sdk.lock.toml").write_text(
        "{}<<<<<<< HEAD\n{}=======\n{}>>>>>>> a\n".format(recipe, *pins)
    )
    assert "xpusdk lock" in fails("fetch")
    assert as_json("lock", "--offline")["pinned"] == []
    assert as_json("fetch")["versions"] == {"sdk": "1", "a": "2.0", "b": "2.0"}
    cli("lock", "--check")


def test_settling_a_conflict_pins_no_further_distro(xre4):
    recipe = xre4.read_text().partition("[pins")[0]
    sides = []
    for distro in ("ubuntu", "centos"):
        xre4.write_text(recipe)
        cli("lock", "--distro", distro)
        sides.append("[pins" + xre4.read_text().partition("[pins")[2])
    cli("lock", "--distro", "ubuntu")
    both = xre4.read_text()
    xre4.write_text("{}<<<<<<< HEAD\n{}=======\n{}>>>>>>> a\n".format(recipe, *sides))
    assert as_json("lock")["pinned"] == []
    assert xre4.read_text() == both


@pytest.mark.slow
def test_a_variant_without_the_new_nightly_stays(sdk2026):
    for archive in build_mirror(Path("mirror"), "paddle-2026.01", only={"xhpc": "dev/20260301"}):
        if "ubuntu1604" in archive.name:
            archive.unlink()
    assert "ubuntu1604" in fails("bump", "xhpc=dev/20260301")
    cli("bump", "xhpc=dev/20260301", "--without", "xre4")
    assert as_json("fetch")["versions"]["xhpc"] == "dev/20260301"
    assert as_json("fetch", "--with", "xre4")["versions"]["xhpc"] == "dev/23260125"


@pytest.mark.slow
def test_a_commit_between_two_presets_takes_two_commands():
    versions = {
        "xre": "5.0.21.14",
        "xhpc": "dev/20250114",
        "xccl": "3.0.1.6",
        "xft": "20230602",
        "xpti": "0.0.1",
    }
    build_mirror(Path("mirror"), "paddle-2025.04", only=versions)
    cli(
        "init",
        "--preset",
        "paddle-2025.04",
        *(f"{name}={version}" for name, version in versions.items()),
    )
    cli("lock")
    assert as_json("fetch", "--with", "xft,xpti")["versions"] == versions


def test_versions_that_are_given_to_init_give_paddles_urls_of_january_2025():
    xft = (
        "https://klx-sdk-release-public.su.bcebos.com/xft/dev/20230602/xft_ubuntu1604_x86_64.tar.gz"
    )
    versions = ("xre=5.0.21.14", "xhpc=dev/20250114", "xccl=3.0.1.6", "xpti=0.0.1", "xft=20230602")
    cli(
        "init", "--preset", "paddle-2025.04", "--distro", "ubuntu", *versions, "--url", f"xft={xft}"
    )
    urls = re.findall(r"bcebos.com/(\S+)", fails("fetch", "--with", "xft"))
    assert sorted(urls) == [
        "xccl/release/3.0.1.6/xccl_Linux_x86_64.tar.gz",
        "xft/dev/20230602/xft_ubuntu1604_x86_64.tar.gz",
        "xhpc/dev/20250114/xhpc-ubuntu2004_x86_64.tar.gz",
        "xre/kl3-release/5.0.21.14/xre-ubuntu_2004-x86_64-5.0.21.14.tar.gz",
    ]
