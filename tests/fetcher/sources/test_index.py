"""The simple repository API, in both of its forms."""

import hashlib
import json
from pathlib import Path

import pytest

from support.commands import cli, fails
from support.server import scripted_server
from support.wheels import make_wheel
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.sources.index import wheels_of
from xpusdk.settings import Config

NAME, HASH = "v_lib-1.0+cpu-py3-none-any.whl", "ab" * 32
JSON = "application/vnd.pypi.simple.v1+json"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "")
    with scripted_server() as server:
        yield server


def listed(server, text, content_type="text/html"):
    server.answer = lambda request: request.reply(
        200, text.encode(), {"Content-Type": content_type}
    )
    with open_client(Config()) as client:
        return wheels_of(client, [server.url], "v-lib")


def json_page(version="1.1", **keys):
    file = {"filename": NAME, "url": f"../{NAME}", "hashes": {}, **keys}
    return json.dumps({"meta": {"api-version": version}, "name": "v-lib", "files": [file]})


@pytest.mark.parametrize(
    ("page", "sha256"),
    [
        (f'<a href="{NAME}">{NAME[:9]}..&gt;</a>', None),
        (f'<a href="{NAME.replace("+", "%2B")}?a=1#sha256={HASH.upper()}">get</a>', HASH),
        (f'<a href="{NAME}#sha256={HASH}&amp;egg=v">{NAME}</a>', HASH),
        (f'<a href="{NAME}#egg=v&amp;sha256={HASH}">{NAME}</a>', HASH),
        (
            f'<a href="V.Lib{NAME[5:]}"></a><a href="w{NAME}"></a><a href="v_lib-1.tar.gz"></a>',
            None,
        ),
        (f'<meta name="pypi:project-status" content="new"><a href="{NAME}">{NAME}</a>', None),
        (f'<meta name="pypi:repository-version" content="1.99"><a href="{NAME}">{NAME}</a>', None),
    ],
)
def test_a_link_names_the_wheel_and_its_hash(server, recwarn, page, sha256):
    (wheel,) = listed(server, page)
    assert (str(wheel.version), wheel.sha256) == ("1.0+cpu", sha256)
    assert "#" not in wheel.url
    assert not [each for each in recwarn if "version" in str(each.message)]


@pytest.mark.parametrize(
    ("keys", "sha256", "is_yanked"),
    [
        ({"hashes": {"md5": "0", "SHA256": HASH}}, HASH, False),
        ({"url": f"/{NAME}#sha256={HASH}"}, HASH, False),
        ({"yanked": "it is broken"}, None, True),
        ({"yanked": True}, None, True),
        ({"yanked": ""}, None, False),
        ({"yanked": None, "requires-python": None}, None, False),
        ({"upload-time": "", "provenance": "/a", "version": "1.99"}, None, False),
    ],
)
def test_only_the_keys_that_are_used_count(server, keys, sha256, is_yanked):
    (wheel,) = listed(server, json_page(**keys), JSON.upper())
    assert (wheel.url, wheel.sha256, wheel.is_yanked) == (f"{server.url}/{NAME}", sha256, is_yanked)


@pytest.mark.parametrize(
    ("page", "content_type", "message"),
    [
        ('<meta name="pypi:repository-version" content="2.0">', "text/html", "later version"),
        (json_page("2.0"), JSON, "later version"),
        (json_page(url=3), JSON, "malformed"),
        (json_page(hashes={"sha256": 3}), JSON, "malformed"),
        ("[]", JSON, "malformed"),
    ],
)
def test_a_page_that_cannot_be_understood_is_refused(server, page, content_type, message):
    with pytest.raises(XpusdkError, match=message):
        listed(server, page, content_type)


def test_a_hash_among_other_things_is_verified(server):
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    wheel = make_wheel({"v/v.h": b""}, "py3-none-any", name="v")
    data, command = wheel.read_bytes(), ("add", "v", "pypi:v", "--index-url", server.url)

    def offer(digest):
        page = f'<a href="/{wheel.name}#egg=v&sha256={digest}">v</a>'.encode()
        server.answer = lambda request: request.serve(page if request.path == "/v/" else data)

    offer(HASH)
    assert HASH in fails(*command)
    offer(hashlib.sha256(data).hexdigest())
    cli(*command)
