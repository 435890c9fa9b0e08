"""TLS, ranges and proxies against nginx, tinyproxy and microsocks, all on loopback."""

import shutil
from pathlib import Path

import pytest
import trustme

from standin.nginx import free_port, nginx, serving
from support.archives import noise, offer, pin, sdk_archive
from support.commands import as_json, cli, fails, need, run
from support.paddle import built_wheel
from support.wheels import assemble
from xpusdk.fetcher.download.proxies import proxy_for
from xpusdk.settings import Config

LARGE = sdk_archive(noise(10 << 20))
STRICT_AS_PYTHON_3_13 = """
import ssl
def strict(lenient=ssl.create_default_context):
    context = lenient()
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context
ssl.create_default_context = strict
"""


@pytest.fixture
def https(tmp_path):
    need("nginx")
    pin(LARGE)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path("server.pem")
    with nginx(tmp_path / "mirror", tmp_path / "nginx", tls=tmp_path / "server.pem") as url:
        yield url


def test_a_private_ca_works_and_an_unknown_one_gets_a_hint(https):
    assert "set SSL_CERT_FILE" in fails("fetch", "--mirror", https)
    wrong_name = https.replace("127.0.0.1", "localhost")
    assert "not trusted" in fails("fetch", "--mirror", wrong_name, env={"SSL_CERT_FILE": "ca.pem"})
    cli("fetch", "--mirror", https, env={"SSL_CERT_FILE": "ca.pem"})
    assert Path("nginx/access.log").read_text().count("206 ") == 3


def test_a_certificate_that_only_strict_checks_refuse_gets_its_own_hint(tmp_path):
    need("nginx", "openssl")
    pin(sdk_archive())
    new = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048"]
    # As openssl makes a CA by default: with no key usage.
    run(*new, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(*new, *signed, "-subj", "/CN=server", "-keyout", "key.pem", "-out", "cert.pem")
    Path("server.pem").write_text(Path("key.pem").read_text() + Path("cert.pem").read_text())
    Path("sitecustomize.py").write_text(STRICT_AS_PYTHON_3_13)
    with nginx(tmp_path / "mirror", tmp_path / "nginx", tls=tmp_path / "server.pem") as url:
        message = fails(
            "fetch", "--mirror", url, env={"SSL_CERT_FILE": "ca.pem", "PYTHONPATH": "."}
        )
    assert "key usage" in message
    assert "RFC 5280" in message


def test_a_ca_in_the_systems_folder_works(https):
    need("openssl")
    Path("certs").mkdir()
    shutil.copy("ca.pem", "certs")
    cli(
        "fetch",
        "--mirror",
        https,
        under=["sh", "-c", 'openssl rehash certs && exec "$@"', "-"],
        env={"SSL_CERT_DIR": "certs"},
    )
    assert Path("xpu/include/a.h").exists()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("program", ["tinyproxy", "microsocks"])
def test_proxies_are_used_unless_no_proxy_says_otherwise(https, program):
    need(program)
    port = free_port()
    Path("proxy.conf").write_text(f"Listen 127.0.0.1\nPort {port}\nBasicAuth me s3cret\n")
    scheme, arguments = {
        "tinyproxy": ("http", ["-d", "-c", "proxy.conf"]),
        "microsocks": ("socks5", ["-i", "127.0.0.1", "-p", str(port), "-u", "me", "-P", "s3cret"]),
    }[program]
    env = {
        "https_proxy": f"{scheme}://me:s3cret@127.0.0.1:{port}",
        "no_proxy": "[::1],fd00::/8,.example.com",
        "SSL_CERT_FILE": "ca.pem",
        "XPUSDK_MIRRORS": https,
        "XPUSDK_HTTP_RETRIES": "0",
    }
    message = fails("fetch", env=env)
    assert f"cannot connect through the proxy {scheme}://127.0.0.1:{port}" in message
    assert "s3cret" not in message
    cli("fetch", "--out", "a", env={**env, "no_proxy": "[::1],127.0.0.0/8", "XPUSDK_STORE": "s"})
    with serving([program, *arguments], port):
        cli("fetch", env=env)


@pytest.mark.parametrize(
    ("url", "exceptions", "direct"),
    [
        ("https://[::1]:8443/x", "[::1]", True),
        ("https://[::1]:8443/x", "::1", True),
        ("https://[fd00::5]/x", "fd00::/8", True),
        ("https://a.example.com/x", "other, .example.com", True),
        ("https://a.example.com/x", "a.example.com:8443", False),
        ("https://notexample.com/x", "example.com", False),
        ("https://a.example.com/x", "*", True),
    ],
)
def test_no_proxy_forms(monkeypatch, url, exceptions, direct):
    monkeypatch.delenv("https_proxy", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("no_proxy", exceptions)
    assert proxy_for(url, Config().network.proxies) == (None if direct else "http://127.0.0.1:3128")


@pytest.mark.parametrize("directives", ["max_ranges 0;", "gzip on; gzip_types *;", "etag off;"])
def test_nginx_however_it_is_set_up(tmp_path, directives):
    need("nginx")
    expected = pin(LARGE).sha256
    offer(LARGE)
    with nginx(tmp_path / "mirror", tmp_path / "nginx", directives) as url:
        assert as_json("lock", "--mirror", url)["pinned"][0]["sha256"] == expected


def test_a_fleet_builds_the_same_wheel_after_the_origin_is_gone(xre4, tmp_path):
    need("nginx")
    wheel = built_wheel()
    first = assemble(wheel)
    with nginx(tmp_path / "mirror", tmp_path / "origin") as origin:
        assert len(as_json("mirror", "export", "--mirror", origin)["added"]) == 20
    for gone in ("mirror", "store", "xpu"):
        shutil.rmtree(gone)
    with nginx(tmp_path / "export", tmp_path / "fleet") as fleet:
        second = assemble(wheel, "--mirror", fleet, out="second")
    assert second.read_bytes() == first.read_bytes()
    assert Path("fleet/access.log").read_text().count("200 /sha256/") == 3
