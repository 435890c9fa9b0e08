"""Servers that misbehave, on loopback."""

import base64
import gzip
import hashlib
import json
import re
import socket
import threading
import time
from pathlib import Path

import pytest

from support.archives import IN_MIRROR, URL, entry, noise, offer, pin, sdk_archive, tar
from support.commands import as_json, cli, fails
from support.server import scripted_server
from xpusdk.fetcher.download.partial import BLOCK
from xpusdk.lockfile.read import load

CONTENT = noise(3 * BLOCK + 12345)
LARGE = sdk_archive(CONTENT)
SMALL = sdk_archive()
NO_RETRIES = {"XPUSDK_HTTP_RETRIES": "0"}
LOGIN_PAGE = b"<!DOCTYPE html><html>Please sign in</html>"


def assert_fetched(content=CONTENT):
    assert Path("xpu/include/a.h").read_bytes() == content


def test_content_encoding_is_not_undone(server):
    offer(SMALL)
    server.answer = lambda request: request.serve(SMALL, {"Content-Encoding": "gzip"})
    (pinned,) = as_json("lock", "--mirror", server.url)["pinned"]
    assert pinned["sha256"] == hashlib.sha256(SMALL).hexdigest()
    assert server.requests[0][1]["Accept-Encoding"] == "identity"


def test_a_large_archive_comes_in_ranges_with_no_byte_twice(server):
    pin(LARGE)
    server.answer = lambda request: request.serve(LARGE)
    cli("fetch", "--mirror", server.url)
    assert_fetched()
    assert (len(server.requests), server.sent) == (4, len(LARGE))


MISBEHAVIOURS = {
    "drops often": lambda r: r.serve(LARGE, cut=1_500_000),
    "drops with no length": lambda r: r.serve(LARGE, cut=1_500_000, announce=False),
    "no ranges": lambda r: r.reply(200, LARGE),
    "no ranges, drops": lambda r: r.reply(200, LARGE, cut=99999 if r.number == 1 else None),
    "no ranges or length, drops": lambda r: r.reply(
        200, LARGE, cut=99999 if r.number == 1 else None, announce=False
    ),
    "ranges only at first": lambda r: r.serve(LARGE) if r.number == 1 else r.reply(200, LARGE),
    "206 from earlier": lambda r: r.serve(LARGE, shift=-1000),
    "206 from later": lambda r: r.serve(LARGE, shift=1000),
    "416": lambda r: r.reply(416) if "Range" in r.headers else r.reply(200, LARGE),
    "206 that lies": lambda r: r.serve(
        LARGE[:BLOCK] + LARGE[:-BLOCK] if "Range" in r.headers else LARGE
    ),
    "503 for helpers": lambda r: r.reply(503) if r.number in (2, 3) else r.serve(LARGE),
}


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("answer", MISBEHAVIOURS.values(), ids=MISBEHAVIOURS)
@pytest.mark.parametrize("pinned", [True, False], ids=["fetch", "lock"])
def test_the_right_bytes_arrive_in_the_end(server, answer, pinned):
    server.answer = answer
    if pinned:
        pin(LARGE)
    else:
        offer(LARGE)
        (result,) = as_json("lock", "--mirror", server.url)["pinned"]
        assert result["sha256"] == hashlib.sha256(LARGE).hexdigest()
    cli("fetch", "--mirror", server.url)
    assert_fetched()


def test_drops_cost_no_byte_twice(server):
    pin(LARGE)
    server.answer = MISBEHAVIOURS["drops often"]
    cli("fetch", "--mirror", server.url)
    assert server.sent == len(LARGE)


def interrupted_download(server):
    pin(LARGE)
    server.answer = lambda r: r.serve(LARGE) if r.number == 1 else r.reply(500)
    assert "HTTP 500" in fails("fetch", "--mirror", server.url, env=NO_RETRIES)
    assert not Path("xpu").exists()
    return Path("store/partial", hashlib.sha256(LARGE).hexdigest())


def test_the_next_run_resumes_from_another_mirror(server):
    partial = interrupted_download(server)
    with scripted_server() as other:
        other.answer = lambda request: request.serve(LARGE)
        cli("fetch", "--mirror", other.url)
    assert_fetched()
    assert other.sent == len(LARGE) - BLOCK
    assert not any(partial.parent.iterdir())


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    "leftover",
    [noise(BLOCK, 1), LARGE, LARGE + b"more", LARGE[:100], b""],
    ids=["wrong", "complete", "too long", "short", "empty"],
)
@pytest.mark.parametrize("ledger", [None, b"", b"\xff" * 99], ids=["ledger", "none", "garbage"])
def test_a_leftover_partial_does_no_harm(server, leftover, ledger):
    partial = interrupted_download(server)
    partial.write_bytes(leftover)
    if ledger is not None:
        partial.with_suffix(".ledger").write_bytes(ledger)
    server.answer = lambda request: request.serve(LARGE)
    cli("fetch", "--mirror", server.url)
    assert_fetched()
    cli("store", "verify")


def test_lock_never_pins_a_blend_of_two_versions(server):
    old, new = (tar(entry("sdk/include/a.h", noise(2 * BLOCK, seed))) for seed in (1, 2))
    offer(old)
    server.answer = lambda r: r.serve(
        *((old, {"ETag": '"1"'}) if r.number == 1 else (new, {"ETag": '"2"'}))
    )
    (pinned,) = as_json("lock", "--mirror", server.url)["pinned"]
    assert pinned["sha256"] == hashlib.sha256(new).hexdigest()
    assert server.requests[1][1]["If-Match"] == '"1"'


def test_an_html_page_is_named_never_pinned_and_skipped(server):
    offer(SMALL)
    server.answer = lambda r: (
        r.reply(200, LOGIN_PAGE)
        if r.path == "/login"
        else r.reply(302, b"", {"Location": "/login"})
    )
    assert f"an HTML page (a login or error page?) from {server.url}/login" in fails(
        "lock", "--mirror", server.url
    )
    assert "[pins" not in Path("sdk.lock.toml").read_text()
    pin(SMALL)
    assert "HTML page" in cli("fetch", "--mirror", server.url, "--mirror", "mirror").stderr
    assert_fetched(b"int a;\n")


@pytest.mark.parametrize("status", [403, 404])
def test_a_refusal_is_not_retried_and_gives_the_servers_code(server, status):
    offer(SMALL, f"{server.url}/sdk.tar.gz")
    body = json.dumps({"code": "NoSuchKey", "message": "Gone\x1b[2J", "requestId": "1"}).encode()
    server.answer = lambda request: request.reply(status, body)
    message = fails("lock", env={"XPUSDK_MIRRORS": ""})
    for part in (
        "sdk 1 for linux",
        f"{server.url}/sdk.tar.gz",
        "NoSuchKey",
        "--mirror",
        "\\x1b[2J",
    ):
        assert part in message
    assert len(server.requests) == 1


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503])
def test_a_passing_fault_is_retried_a_bounded_number_of_times(server, status):
    pin(SMALL)
    server.answer = lambda r: r.reply(status) if r.number <= 3 else r.serve(SMALL)
    retry_once = {"XPUSDK_HTTP_RETRIES": "1"}
    assert f"HTTP {status}" in fails("fetch", "--mirror", server.url, env=retry_once)
    assert len(server.requests) == 2
    cli("fetch", "--mirror", server.url, env=retry_once)


def test_retry_after_is_honoured(server):
    pin(SMALL)
    times = []

    def answer(request):
        times.append(time.monotonic())
        request.reply(429, b"", {"Retry-After": "1"}) if len(times) == 1 else request.serve(SMALL)

    server.answer = answer
    cli("fetch", "--mirror", server.url)
    assert times[1] - times[0] >= 1


def test_a_stall_is_retried(server):
    pin(SMALL)
    server.answer = lambda r: r.rfile.read(1) if r.number == 1 else r.serve(SMALL)
    done = cli("fetch", "--mirror", server.url, env={"XPUSDK_HTTP_TIMEOUT": "0.5"})
    assert "nothing arrived for 0.5 s; trying again" in done.stderr


@pytest.mark.parametrize(
    ("served", "explanation"),
    [
        (SMALL[:-30], "cut short"),
        (gzip.compress(gzip.decompress(SMALL), 9), "repacked with the same contents"),
        (sdk_archive(b"int b;\n"), "with different contents"),
        (SMALL[:-6] + bytes([SMALL[-6] ^ 1]) + SMALL[-5:], "damaged"),
        (LOGIN_PAGE, "an HTML page"),
    ],
    ids=["cut", "repacked", "changed", "one bit", "html"],
)
def test_a_mismatch_is_explained_and_nothing_is_kept(served, explanation):
    pin(SMALL)
    IN_MIRROR.write_bytes(served)
    message = fails("fetch")
    assert "sdk 1 for linux does not match its pin" in message
    assert explanation in message
    assert ("lock --refresh sdk" in message) == ("contents" in explanation)
    assert not Path("xpu").exists()
    assert as_json("store", "list")["items"] == []


def test_a_mirror_with_wrong_bytes_is_named_and_skipped(server):
    pin(SMALL)
    server.answer = lambda request: request.serve(sdk_archive(b"evil"))
    done = cli("fetch", env={"XPUSDK_MIRRORS": f"{server.url},mirror"})
    assert f"skipped {server.url}/sha256/" in done.stderr
    assert_fetched(b"int a;\n")


def test_with_mirrors_the_url_is_asked_only_if_direct_is_listed(server):
    offer(SMALL, f"{server.url}/sdk.tar.gz")
    server.answer = lambda request: request.serve(SMALL)
    assert "--mirror direct" in fails("lock")
    assert "offline" in fails("lock", "--mirror", "direct", "--offline")
    assert not server.requests
    cli("lock", "--mirror", "mirror", "--mirror", "direct")
    assert len(server.requests) == 1


@pytest.mark.parametrize("kind", ["url", "netrc"])
def test_credentials_go_only_to_their_host_and_are_never_printed(server, kind):
    pin(SMALL)
    Path("netrc").write_text("machine 127.0.0.1 login me password s3cret\n" * (kind == "netrc"))
    base = server.url.replace("//", "//me:s3cret@") if kind == "url" else server.url
    with scripted_server() as other:
        target = other.url.replace("127.0.0.1", "localhost") + "/file?token=s3cret"
        server.answer = lambda request: request.reply(307, b"", {"Location": target})
        other.answer = lambda r: r.reply(200, LOGIN_PAGE) if r.number == 1 else r.serve(SMALL)
        done = cli("fetch", "-v", "--json", "--mirror", base)
    login = "Basic " + base64.b64encode(b"me:s3cret").decode()
    assert {headers["Authorization"] for _, headers in server.requests} == {login}
    assert {headers["Authorization"] for _, headers in other.requests} == {None}
    assert "s3cret" not in done.stdout + done.stderr


def test_a_redirect_loop_ends(server):
    pin(SMALL)
    server.answer = lambda request: request.reply(302, b"", {"Location": "/again"})
    assert "redirects more than" in fails("fetch", "--mirror", server.url)


def test_an_archive_over_the_limit_is_refused_at_its_first_header(server):
    offer(SMALL)
    span = {"Content-Range": f"bytes 0-{BLOCK - 1}/{2**40}"}
    server.answer = lambda request: request.reply(206, b"", span)
    assert "larger than" in fails("lock", "--mirror", server.url)
    assert len(server.requests) == 1


@pytest.mark.parametrize("pinned", [False, True])
def test_a_second_gzip_by_the_server_is_undone(server, pinned):
    pin(SMALL) if pinned else offer(SMALL)
    server.answer = lambda request: request.reply(
        200, gzip.compress(SMALL), {"Content-Encoding": "gzip"}
    )
    cli("lock", "--mirror", server.url)
    cli("fetch", "--mirror", server.url)
    assert load(Path("sdk.lock.toml")).pins[URL].sha256 == hashlib.sha256(SMALL).hexdigest()


@pytest.mark.parametrize(
    ("text", "has_login"),
    [
        ("\n# ours\nmachine 127.0.0.1\n\n# the user\nlogin a password b\n", True),
        ("nonsense here", False),
    ],
)
def test_a_netrc_never_stops_a_download(server, text, has_login):
    pin(SMALL)
    Path("netrc").write_text(text)
    server.answer = lambda request: request.serve(SMALL)
    cli("fetch", "--mirror", server.url)
    assert ("Authorization" in server.requests[0][1]) == has_login


def test_a_mirrors_query_is_kept_and_its_refusal_is_named(server):
    pin(SMALL)
    server.answer = lambda request: request.reply(403)
    done = cli("fetch", "--mirror", f"{server.url}/@team/sdk?token=secret", "--mirror", "mirror")
    assert re.fullmatch(r"/@team/sdk/sha256/\w+\?token=secret", server.requests[0][0])
    assert re.search(rf"skipped {server.url}/@team/sdk/.*HTTP 403", done.stderr)
    assert "secret" not in done.stderr


@pytest.mark.parametrize(
    ("answer", "message"), [(b"", "nothing arrived"), (b"HTTP/1.1 400\r\n", "cannot connect")]
)
def test_a_socks_proxy_that_stalls_or_misbehaves_gets_a_message(server, answer, message):
    pin(SMALL)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        held = []

        def greet():
            held.append(proxy.accept()[0])
            held[0].sendall(answer)

        threading.Thread(target=greet, daemon=True).start()
        env = {
            "http_proxy": f"socks5://127.0.0.1:{proxy.getsockname()[1]}",
            "no_proxy": "",
            "XPUSDK_HTTP_TIMEOUT": "0.5",
        }
        assert message in fails("fetch", "--mirror", server.url, env=env | NO_RETRIES)
        held[0].close()


def test_a_servers_reply_cannot_forge_a_line(server):
    pin(SMALL)
    body = json.dumps({"code": "a\n::error::forged", "message": "\x1b[2J\r##[error]b"}).encode()
    server.answer = lambda request: request.reply(404, body)
    message = fails("fetch", "--mirror", server.url)
    assert "a\\n::error::forged" in message
    assert not re.search(r"(?m)^\s*::|\x1b|\r|##\[", message)
