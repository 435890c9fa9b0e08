"""Real libraries of conda-forge at work in an installed wheel, with the build gone."""

import shutil
import ssl
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from standin.real import CACHE
from support.commands import cli, need, python, run
from support.wheels import assemble, make_wheel, unpacked

pytestmark = pytest.mark.pypi

CALL = "import ctypes, paddle; print(ctypes.CDLL(paddle.__path__[0] + '/ext.so').entry(%r))"
FETCHES = """#include <curl/curl.h>
int entry(char *url) {
  CURL *curl = curl_easy_init();
  curl_easy_setopt(curl, CURLOPT_URL, url);
  curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
  return curl_easy_perform(curl);
}"""
OPENS_A_PLUGIN = """#include <xmlsec/xmlsec.h>
#include <xmlsec/crypto.h>
int entry(char *name) { return xmlSecInit() || xmlSecCryptoDLLoadLibrary((xmlChar *) name); }"""
PEER_FAILED_VERIFICATION = 60


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.setenv("XPUSDK_STORE", str(CACHE / "toolchain-store"))
    monkeypatch.delenv("XPUSDK_MIRRORS")
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\n')


def installed(package, source, flags):
    cli("add", "v", f"conda:{package}")
    Path("ext.c").write_text(source)
    cli("run", "--", "sh", "-c", f"cc -shared -fPIC ext.c -o ext.so {flags}")
    files = {"paddle/__init__.py": b"", "paddle/ext.so": Path("ext.so").read_bytes()}
    site = unpacked(assemble(make_wheel(files)))
    shutil.rmtree("xpu")
    return site


@pytest.fixture
def https():
    need("openssl")
    names = ["-subj", "/CN=server", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", "key.pem", "-out", "cert.pem"]
    run("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *names, *files)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}/".encode()
        server.shutdown()


def test_libcurl_trusts_what_the_host_trusts_and_nothing_else(https, monkeypatch):
    site = installed("libcurl", FETCHES, "-lcurl")
    assert python(CALL % https, site=site).stdout == f"{PEER_FAILED_VERIFICATION}\n"
    # libcurl does not read this variable. It moves what Python's ssl calls the host's.
    monkeypatch.setenv("SSL_CERT_FILE", str(Path("cert.pem").absolute()))
    assert python(CALL % https, site=site).stdout == "0\n"


def test_libltdl_finds_the_wheels_plugin_before_a_rival(monkeypatch):
    flags = "-Ixpu/include/xmlsec1 -Ixpu/include/libxml2 -DXMLSEC_CRYPTO_DYNAMIC_LOADING -lxmlsec1"
    site = installed("libxmlsec1 1.3.7", OPENS_A_PLUGIN, flags)
    Path("rivals").mkdir()
    run("cc", "-shared", "-xc", "-", "-o", "rivals/libxmlsec1-openssl.so", input="int rival;")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(Path("rivals").absolute()))
    assert python(CALL % b"openssl", site=site).stdout == "0\n"
