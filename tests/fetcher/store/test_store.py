import errno
import fcntl
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import pytest

import xpusdk
from support.archives import IN_MIRROR, noise, pin, sdk_archive, snapshot
from support.commands import AS_PLAIN_USER, as_json, cli, fails, need, run
from support.paddle import built_wheel


def kinds():
    return sorted(item["kind"] for item in as_json("store", "list")["items"])


@pytest.mark.slow
def test_eight_processes_download_an_archive_once(server):
    pin(data := sdk_archive(noise(9 << 20)))
    server.answer = lambda request: request.serve(data)
    command = ["xpusdk", "fetch", "-q", "--mirror", server.url, "--out"]
    processes = [subprocess.Popen([*command, f"tree{number % 4}"]) for number in range(8)]
    assert [process.wait() for process in processes] == [0] * 8
    assert server.sent == len(data)
    assert all(Path(f"tree{n}/include/a.h").read_bytes() == noise(9 << 20) for n in range(4))


def test_a_store_on_another_file_system_with_an_odd_name(xre4):
    with tempfile.TemporaryDirectory(dir="/dev/shm", prefix="仓 库") as store:
        assert os.stat(store).st_dev != os.stat(".").st_dev
        assert cli("store", "path", env={"XPUSDK_STORE": store}).stdout == f"{store}\n"
        cli("fetch", env={"XPUSDK_STORE": store})
    assert Path("xpu/lib/libxpurt.so").read_bytes().startswith(b"\x7fELF")


def test_a_read_only_store_serves_what_it_has_and_lets_the_rest_be_fetched(xre4):
    need(*AS_PLAIN_USER[:1])
    cli("fetch", "--out", "first")
    next(Path("mirror").rglob("xre-ubuntu*")).unlink()
    before = snapshot("store")
    run("chmod", "-R", "a-w", "store")
    cli("fetch", "--with", "xft", under=AS_PLAIN_USER)
    run("chmod", "-R", "u+w", "store")
    assert snapshot("store") == before
    assert Path("xpu/lib/libxft.so").exists()


def test_without_locks_fetch_works_and_gc_refuses(xre4, monkeypatch):
    def no_locks(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    assert xpusdk.fetch().written
    with pytest.raises(xpusdk.XpusdkError, match="has no locks"):
        xpusdk.clean_store()


@pytest.mark.parametrize("harm", ["edit", "delete", "manifest"])
def test_a_damaged_tree_is_found_and_rebuilt_offline(harm):
    pin(sdk_archive())
    cli("fetch", "--out", "first")
    IN_MIRROR.unlink()
    (blob,) = Path("store").glob("derived/v1/trees/*/????????????*")
    if harm == "delete":
        blob.unlink()
    else:
        (blob if harm == "edit" else blob.with_name("manifest")).write_bytes(b"int b;\n")
    assert "the tree of https://sdk.example.com/1/sdk.tar.gz" in fails("store", "verify")
    cli("fetch", "--offline")
    assert Path("xpu/include/a.h").read_bytes() == b"int a;\n"
    cli("store", "verify")


def test_a_damaged_archive_is_fetched_again():
    pinned = pin(sdk_archive())
    cli("fetch", "--out", "first")
    Path("store/archives/sha256", pinned.sha256).write_bytes(b"rot")
    cli("store", "gc")
    assert kinds() == ["archive", "tree"], "the tree is the last copy"
    shutil.rmtree("store/derived")
    assert "is damaged" in cli("fetch").stderr
    cli("store", "verify")


def test_gc_keeps_archives_unless_told(xre4):
    cli("fetch")
    cli("bump", "xhpc=20231215", "--dry-run")
    before = kinds()
    assert "would free" in cli("store", "gc", "--all-archives", "--dry-run").stdout
    assert kinds() == before
    assert "freed" in cli("store", "gc").stdout
    assert kinds() == ["archive"] * before.count("archive")
    dropped = as_json("store", "gc", "--archives")["items"]
    assert ["/20231215/" in item["url"] for item in dropped] == [True, True]
    shutil.rmtree("mirror")
    cli("fetch", "--offline", "--out", "again")
    cli("store", "gc", "--all-archives")
    assert kinds() == []


def test_gc_waits_for_a_running_fetch(server):
    pin(data := sdk_archive())
    asked, release = threading.Event(), threading.Event()
    server.answer = lambda request: (asked.set(), release.wait(), request.serve(data))
    with subprocess.Popen(["xpusdk", "fetch", "--mirror", server.url]) as fetch:
        assert asked.wait(60)
        command = ["xpusdk", "store", "gc", "--all-archives"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as gc:
            first_line = gc.stderr.readline()
            release.set()
    assert "waiting" in first_line
    assert (fetch.returncode, gc.returncode) == (0, 0)
    assert Path("xpu/include/a.h").exists()


def test_a_mirror_is_incremental_mends_itself_and_never_forgets():
    old = pin(sdk_archive())
    assert len(as_json("mirror", "export")["added"]) == 1
    assert as_json("mirror", "export")["added"] == []
    Path("export/sha256", old.sha256).write_bytes(b"rot")
    assert len(as_json("mirror", "export")["added"]) == 1
    new = pin(sdk_archive(b"new"))
    cli("mirror", "export")
    assert {name: value for name, (kind, value) in snapshot("export").items() if value} == {
        f"sha256/{old.sha256}": old.sha256,
        f"sha256/{new.sha256}": new.sha256,
        "sdk.example.com/1/sdk.tar.gz": new.sha256,
    }


def test_what_xpusdk_did_not_make_is_never_deleted(xre4):
    folders = (
        "tmp/results",
        "tmp/0123456789abcdef",
        "partial",
        "derived/v1/trees/mine",
        "derived/v1/libraries",
        "archives/sha256",
    )
    for folder in folders:
        Path("store", folder).mkdir(parents=True, exist_ok=True)
        Path("store", folder, "notes.txt").write_text("mine")
        os.utime(Path("store", folder), (0, 0))
    (dead := Path("store/tmp/xpusdk-0123456789abcdef")).mkdir()
    (dead / "alive").touch()
    os.utime(dead, (0, 0))
    cli("fetch")
    assert not dead.exists()
    cli("store", "gc", "--all-archives")
    assert len(list(Path("store").rglob("notes.txt"))) == len(folders)


def test_gc_says_what_would_free_more(xre4):
    cli("fetch")
    cli("store", "gc")
    assert "--all-archives removes all" in cli("store", "gc").stderr


def test_verify_beside_gc_sees_no_damage(xre4):
    for _ in range(10):
        xpusdk.fetch(out=f"tree-{time.monotonic_ns()}")
        collector = threading.Thread(target=xpusdk.clean_store)
        collector.start()
        assert xpusdk.verify_store().error is None
        collector.join()


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_what_root_adds_to_a_users_store_is_that_users(xre4):
    Path("store").mkdir()
    os.chown("store", 12345, 12345)
    cli("wheel", built_wheel(), umask=0o077)
    assert {path.stat().st_uid for path in Path("store").rglob("*")} == {12345}


def test_a_groups_store_stays_open_to_the_group_whatever_the_umask(xre4):
    Path("store").mkdir()
    Path("store").chmod(0o2775)
    cli("wheel", built_wheel(), umask=0o077)
    modes = {path: path.stat().st_mode for path in Path("store").rglob("*")}
    assert [path for path, mode in modes.items() if mode & 0o060 != 0o060] == []
