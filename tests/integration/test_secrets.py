"""No token, query or path of this machine goes into a lockfile, wheel, mirror or log."""

import base64
import hashlib
import json
import shutil
from pathlib import Path

import pytest

from standin.compiler import shared_library
from support.archives import IN_MIRROR, offer, sdk_archive
from support.commands import cli, fails, said
from support.indexes import conda_package, index_wheel
from support.wheels import INFO, assemble, contents, make_wheel

SECRET = "s3cr3t"


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    library = shared_library("int v(void) { return 1; }", soname="libv.so.1")
    conda_package("v", "1", {"lib/libv.so.1": library})
    index_wheel("1.0", "manylinux2014_x86_64")


def serve_with_a_secret(server):
    login = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()

    def answer(request):
        path = Path(request.path.removeprefix(f"/t/{SECRET}").partition("?")[0].strip("/"))
        path = path / "index.html" if path.is_dir() else path
        if SECRET not in request.path and request.headers["Authorization"] != login:
            request.reply(401)
        elif path.is_file():
            request.serve(path.read_bytes())
        else:
            request.reply(404)

    server.answer = answer


SOURCES = {
    "token": ["conda:v", "--channel", f"http://HOST/t/{SECRET}/channel"],
    "channel's password": ["conda:v", "--channel", f"http://me:{SECRET}@HOST/channel"],
    "index's password": ["pypi:vlib", "--index-url", f"http://me:{SECRET}@HOST/index"],
    "package with a token": [f"http://HOST/t/{SECRET}/channel/linux-64/v-1-0.tar.bz2"],
    "query": [f"http://HOST/channel/linux-64/v-1-0.tar.bz2?token={SECRET}"],
    "local channel": ["conda:v", "--channel", "channel"],
    "local index": ["pypi:vlib", "--index-url", "index"],
    "local file": ["channel/linux-64/v-1-0.tar.bz2"],
}


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("kind", SOURCES)
def test_the_source_works_and_its_wheel_tells_nothing(server, kind, monkeypatch):
    serve_with_a_secret(server)
    words = [each.replace("http://HOST", server.url) for each in SOURCES[kind]]
    words = [each.replace("HOST", server.url.removeprefix("http://")) for each in words]
    log = said("add", "v", *words, "-v")
    assert (SECRET in Path("sdk.lock.toml").read_text()) == (kind == "query")
    shutil.rmtree("store")
    if SECRET in words[-1] and kind != "query":
        assert "XPUSDK_LOGINS" in log
        assert "XPUSDK_LOGINS" in fails("fetch")
        monkeypatch.setenv("XPUSDK_LOGINS", words[-1])
    wheel = assemble(source := make_wheel())
    log += said("mirror", "kit") + said("lock", "--check") + said("store", "list")
    assert SECRET not in log + " ".join(map(str, Path("kit").rglob("*")))
    files = contents(wheel)
    assert not [
        n for n, data in files.items() for bad in (SECRET, Path.cwd().name) if bad.encode() in data
    ]

    # The hash names the archive, so a mirror gives the same wheel again.
    Path("sdk.lock.toml").write_bytes(files[f"{INFO}/xpusdk.lock.toml"])
    monkeypatch.setenv("XPUSDK_STORE", "other-store")
    cli("wheel", source, "-w", "again", "--offline", "--mirror", "kit")
    assert Path("again", wheel.name).read_bytes() == wheel.read_bytes()


def test_a_mirror_tells_urls_apart_that_differ_only_in_their_query(server):
    server.answer = lambda request: request.serve(sdk_archive(request.path.encode()))
    for name in "ab":
        cli("add", name, f"{server.url}/get?id={name}")
    cli("mirror", "kit")
    text = Path("sdk.lock.toml").read_text()
    Path("sdk.lock.toml").write_text(text.partition("[pins.")[0])
    cli("lock", "--mirror", "kit")
    assert Path("sdk.lock.toml").read_text() == text


@pytest.fixture
def far_away(server, monkeypatch):
    """A proxy on loopback answers for a host that is not this machine."""
    server.answer = lambda request: request.serve(sdk_archive())
    monkeypatch.setenv("http_proxy", server.url)
    return "http://sdk.example.com/1/sdk.tar.gz"


def test_a_first_pin_over_plain_http_needs_a_hash_or_trust(far_away, server):
    assert "--trusted-host sdk.example.com" in fails("add", "v", far_away)
    assert "plain HTTP" in fails("add", "v", "pypi:v", "--index-url", "http://sdk.example.com")
    assert "plain HTTP" in fails("add", "v", "conda:v", "--channel", "http://sdk.example.com/c")
    assert not server.requests
    cli("add", "v", far_away, "--dry-run", env={"XPUSDK_TRUSTED_HOSTS": "sdk.example.com"})
    cli("add", "v", far_away, "--sha256", hashlib.sha256(sdk_archive()).hexdigest())
    shutil.rmtree("store")
    cli("fetch")


@pytest.mark.parametrize(
    "mirror", ["direct", f"http://me:{SECRET}@sdk.example.com", f"http://sdk.example.com?{SECRET}"]
)
def test_no_password_goes_over_plain_http_unless_the_host_is_trusted(far_away, server, mirror):
    offer(sdk_archive(), far_away)
    cli("lock", "--mirror", IN_MIRROR.parts[0])
    shutil.rmtree("store")
    Path("netrc").write_text(f"machine sdk.example.com login me password {SECRET}")
    server.answer = lambda r: r.serve(sdk_archive()) if r.headers["Authorization"] else r.reply(401)
    assert "is not sent over plain HTTP" in fails("fetch", "--mirror", mirror)
    assert not [
        path for path, headers in server.requests if SECRET in path or headers["Authorization"]
    ]
    cli("fetch", "--mirror", mirror, env={"XPUSDK_TRUSTED_HOSTS": "sdk.example.com:80"})


@pytest.mark.parametrize("sha256", ["ab\0cd", "/dev/zero", "../" * 9 + "etc/passwd", ""])
def test_an_indexs_hash_must_be_a_hash(server, sha256):
    file = {"filename": (name := "v-1-py3-none-any.whl"), "url": name, "hashes": {"sha256": sha256}}
    page = json.dumps({"meta": {"api-version": "1.0"}, "name": "v", "files": [file]}).encode()
    server.answer = lambda r: r.reply(
        200, page, {"Content-Type": "application/vnd.pypi.simple.v1+json"}
    )
    assert "unusable hash" in fails("add", "v", "pypi:v", "--index-url", server.url)
