import gzip
import hashlib
import re
import shutil
from pathlib import Path

import pytest

from support.archives import IN_MIRROR, URL, entry, link, offer, pin, sdk_archive, tar
from support.commands import ROOT, as_json, cli, fails, replace_in
from xpusdk.lockfile.presets import preset_bytes
from xpusdk.lockfile.read import load


def test_every_archive_is_pinned_by_its_sha256_below_an_untouched_recipe(xre4):
    pins = load(xre4).pins
    assert len(pins) == 20
    assert list(pins) == sorted(pins)
    for url, found in pins.items():
        data = Path("mirror", url.removeprefix("https://")).read_bytes()
        assert found[:2] == (hashlib.sha256(data).hexdigest(), len(data))
    assert xre4.read_bytes().startswith(preset_bytes("paddle-2023.12"))
    assert "mirror" not in xre4.read_text()


def test_what_succeeded_is_kept_and_what_failed_is_listed(xre4):
    xre4.write_bytes(preset_bytes("paddle-2023.12"))
    next(Path("mirror").rglob("xpti.tar.gz")).unlink()
    next(Path("mirror").rglob("xhpc/dev/20231208/*ubuntu*")).write_bytes(sdk_archive())
    done = cli("lock", "--distro", "ubuntu", code=1)
    assert "xpti 0.0.1 for ubuntu could not be downloaded" in done.stderr
    assert "xhpc 20231208 for ubuntu lacks an expected file" in done.stderr
    assert len(load(xre4).pins) == done.stdout.count("/mirror/") == 5


def test_a_version_edited_by_hand_has_no_pin(xre4):
    replace_in(xre4, 'version = "20231208"', 'version = "20231215"')
    before = xre4.read_bytes()
    message = fails("lock", "--check")
    assert "a pin is left over" in message
    assert "xhpc 20231215 for ubuntu has no pin" in message
    assert "xpusdk lock --distro ubuntu" in fails("fetch")
    assert xre4.read_bytes() == before
    assert not Path("xpu").exists()
    result = as_json("lock")
    assert (len(result["pinned"]), len(result["dropped"])) == (2, 2)
    assert "ubuntu: 7 of 7 archives pinned" in cli("lock", "--check").stdout


def test_check_wants_all_features_of_a_pinned_distro(xre4):
    xre4.write_bytes(preset_bytes("paddle-2023.12"))
    cli("lock", "--distro", "ubuntu")
    shutil.copy(xre4, "old.toml")
    with xre4.open("a") as file:
        file.write('[features.new]\n[components.new]\nwhen = ["new"]\n')
        file.write('url = "https://klx-sdk-release-public.su.bcebos.com/new.tgz"\n')
        file.write('[[steps]]\ncomponent = "new"\ncopy = { "*" = "new" }\n')
    assert "new for ubuntu has no pin" in fails("lock", "--check")
    assert "new: has no pin" in fails("diff", "old.toml", "--fail-on", "alarm")
    cli("lock", "--check", "--without", "new")


def test_check_asks_for_no_distro_that_was_never_pinned(xre4):
    xre4.write_bytes(preset_bytes("paddle-2023.12"))
    cli("lock", "--distro", "ubuntu")
    cli("lock", "--check", "--with", "xft")
    assert "xre 20231203 for kylin has no pin" in fails("lock", "--check", "--distro", "kylin")


def test_only_refresh_gives_a_url_a_new_hash():
    old = pin(sdk_archive())
    IN_MIRROR.write_bytes(sdk_archive(b"new"))
    assert as_json("lock")["pinned"] == []
    done = cli("lock", "--refresh", "sdk")
    assert "has new bytes" in done.stderr
    assert load(Path("sdk.lock.toml")).pins[URL].sha256 != old.sha256


def test_a_bare_file_name_in_a_folder_serves_fetch_but_is_never_pinned():
    pin(sdk_archive())
    IN_MIRROR.rename("mirror/sdk.tar.gz")
    cli("fetch")
    assert "no such file" in fails("lock", "--refresh")


def test_a_file_url_needs_no_mirror():
    offer(sdk_archive(), IN_MIRROR.absolute().as_uri())
    cli("lock", env={"XPUSDK_MIRRORS": ""})
    cli("fetch", env={"XPUSDK_MIRRORS": "", "XPUSDK_STORE": "other"})
    assert Path("xpu/include/a.h").exists()


def test_edits_keep_the_bom_line_ends_comments_and_mode(xre4):
    text = re.sub(r"(\[pins.*xhpc-ubuntu)", r"# Mirrored in rack 4.\n\1", xre4.read_text())
    xre4.write_bytes(("\ufeff" + text).replace("\n", "\r\n").encode())
    xre4.chmod(0o640)
    cli("bump", "xhpc=20231215")
    data = xre4.read_bytes()
    assert data.startswith(b"\xef\xbb\xbf# The Kunlun")
    assert data.count(b"\n") == data.count(b"\r\n") == text.count("\n")
    assert re.search(rb"rack 4.\r\n\[pins.*20231215/xhpc-ubuntu", data)
    assert xre4.stat().st_mode & 0o777 == 0o640


def test_pins_written_as_inline_tables_are_kept():
    old = pin(sdk_archive())
    recipe = Path("sdk.lock.toml").read_text().partition("[pins")[0]
    values = f'{{ sha256 = "{old.sha256}", size = {old.size}, tree = "{old.tree}" }}'
    pins = f'[pins]\n"{URL}" = {values}\n"https://sdk.example.com/old" = {values}\n'
    Path("sdk.lock.toml").write_text(recipe + pins)
    cli("lock")
    assert load(Path("sdk.lock.toml")).pins == {URL: old.pin}


def test_the_tree_hash_matches_the_documented_vectors():
    a, run = (hashlib.sha256(data).hexdigest() for data in (b"a\n", b"#!/bin/sh\n"))
    records = (
        f"executable\0sdk/run\0{run}\0file\0sdk/include/a.h\0{a}\0link\0sdk/b.h\0include/a.h\0"
    )
    members = [
        entry("sdk/include/a.h", b"a\n"),
        entry("sdk/run", b"#!/bin/sh\n", mode=0o755),
        link("sdk/b.h", "include/a.h"),
    ]
    documented = (ROOT / "docs/reference/lockfile.md").read_text()
    for count, text in ((3, records), (1, f"file\0sdk/include/a.h\0{a}\0")):
        expected = "t1:" + hashlib.sha256(text.encode()).hexdigest()
        assert pin(gzip.compress(tar(*members[:count]))).tree == expected
        assert expected in documented


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda request, data: request.serve(data), None),
        (lambda request, data: request.reply(200, data), None),
        (lambda request, data: request.serve(data + b"x"), "its size has changed"),
        (lambda request, data: request.reply(404), "HTTP 404"),
        (lambda request, data: request.reply(200, data, {"Content-Type": "text/html"}), "HTML"),
    ],
)
def test_the_online_check_asks_for_one_byte(server, answer, message):
    pin(data := sdk_archive())
    server.answer = lambda request: answer(request, data)
    done = cli("lock", "--check", "--online", "--mirror", server.url, code=1 if message else 0)
    assert (message or "") in done.stderr
    assert [headers["Range"] for _, headers in server.requests] == ["bytes=0-0"]
    assert as_json("store", "list")["items"] == []


@pytest.mark.parametrize(
    ("uses", "message"),
    [
        ('wheel-files = { "include/*.h" = "paddle/include" }', "include/*.h"),
        ('link = ["libgone*"]', "libgone*"),
        ('include-dirs = ["include"]', "its include folder"),
        ('link = ["libv.so"]\nhost-libraries = ["libv*"]', "both as vendored and as the host's"),
    ],
)
def test_a_recipe_that_cannot_work_fails_and_keeps_its_pins(vendor, uses, message):
    vendor.library()
    vendor.recipe(uses)
    assert message in fails("lock")
    assert len(load(Path("sdk.lock.toml")).pins) == 1
    assert message in fails("lock", "--check")


@pytest.mark.parametrize("field", ["size", "tree"])
def test_a_wrong_size_or_tree_is_found_and_corrected(field):
    true = pin(sdk_archive())
    cli("fetch")
    right = Path("sdk.lock.toml").read_text()
    old = {"size": f"size = {true.size}", "tree": true.tree}[field]
    replace_in("sdk.lock.toml", old, {"size": f"{old}0", "tree": "t1:" + "0" * 64}[field])
    assert f"a wrong {field}" in fails("lock", "--check")
    assert "now corrected" in cli("lock").stderr
    assert Path("sdk.lock.toml").read_text() == right


@pytest.mark.slow
def test_lock_never_writes_a_file_over_the_limit():
    offer(sdk_archive())
    lockfile = Path("sdk.lock.toml")
    lockfile.write_text(lockfile.read_text() + "#\n" * (((1 << 20) - 300) // 2))
    before = lockfile.read_bytes()
    assert "over the limit" in fails("lock")
    assert lockfile.read_bytes() == before


def test_many_features_are_covered_without_trying_every_combination():
    offer(sdk_archive())
    with open("sdk.lock.toml", "a") as lockfile:
        for n in range(40):
            shutil.copy(IN_MIRROR, IN_MIRROR.with_name(f"{n}.tgz"))
            when = [f"f{n}", f"f{(n + 1) % 40}", f"!f{(n + 2) % 40}"]
            lockfile.write(
                f'[features.f{n}]\n[components.c{n}]\nwhen = {when}\nurl = "https://sdk.example.com/1/{n}.tgz"\n'
            )
    assert len(as_json("lock")["pinned"]) == 41
    cli("lock", "--check", "--with", "f7,f8,f20,f21")
