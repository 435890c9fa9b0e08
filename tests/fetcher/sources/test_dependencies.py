"""The wheels that are chosen for build requirements and for tools."""

import hashlib
from pathlib import Path
from urllib.parse import unquote

import pytest

from support.commands import said
from support.server import scripted_server
from support.wheels import make_wheel
from xpusdk.errors import XpusdkError
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.sources.dependencies import Problem, resolve
from xpusdk.fetcher.sources.index import wheels_of
from xpusdk.lockfile.model import Host
from xpusdk.settings import Config


@pytest.fixture
def index(monkeypatch):
    """It serves the folder ./index, and calls a wheel yanked if its build tag says so."""

    def link(file):
        return f'<a href="{file.name}" {"data-yanked" if "yanked" in file.name else ""}></a>'

    def answer(request):
        path = Path("index" + unquote(request.path))
        if path.is_dir():
            return request.reply(200, "".join(map(link, path.iterdir())).encode())
        return request.serve(path.read_bytes()) if path.exists() else request.reply(404)

    monkeypatch.setenv("XPUSDK_MIRRORS", "")
    with scripted_server() as server:
        server.answer = answer
        yield server.url


def publish(name, version, *requires, folder=None, build=""):
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {f"{name}-{version}.dist-info/METADATA": "\n".join(["Metadata-Version: 2.1", *lines])}
    (place := Path("index", folder or name)).mkdir(parents=True, exist_ok=True)
    return make_wheel(files, "py3-none-any", place, name, version, build)


def chosen(index, *requirements):
    with open_client(Config()) as client:
        host = Host("x86_64", (2, 17))
        problem = Problem(requirements, "3.11.0", host, lambda n: wheels_of(client, [index], n))
        return [url.removeprefix(index).partition("-py3")[0] for url in resolve(client, problem)]


def test_a_yanked_wheel_loses_to_any_other_that_fits(index):
    publish("v", "1.0")
    publish("v", "1.0+a", build="1yanked")
    assert chosen(index, "v==1.0") == ["/v/v-1.0"]


@pytest.mark.parametrize("options", [(), ("--tool",)])
def test_a_yanked_version_can_be_named_and_gets_a_warning(index, options):
    Path("pyproject.toml").write_text('[project]\nname = "paddle"\nversion = "1"\n')
    publish("v", "1.0", build="1yanked")
    output = said("add", "v", "pypi:v", "--index-url", index, "--version", "1.0", *options)
    assert output.count("v 1.0 is yanked") == 1


@pytest.mark.parametrize(
    "requirements", [["v[x] @ {}"], ["v @ {}", "v[x]"], ["v[x]", "v @ {}"], ["v[x] @ {}", "v"]]
)
def test_a_project_that_has_a_url_comes_from_there_with_its_extras(index, requirements):
    publish("more", "1")
    publish("v", "1.0")
    wheel = publish("v", "1.0", 'more; extra == "x"', folder="own")
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    url = f"{index}/own/{wheel.name}#sha256={digest}&egg=v"
    assert chosen(index, *(each.format(url) for each in requirements)) == [
        "/own/v-1.0",
        "/more/more-1",
    ]


def test_a_marker_may_compare_the_kernels_release(index):
    publish("v", "1", 'mac; sys_platform == "darwin" and platform_release >= "20"')
    assert chosen(index, "v") == ["/v/v-1"]


@pytest.mark.parametrize("marker", ['os_name ~= "x"', '"x" in extras'])
def test_a_marker_without_a_meaning_is_named(index, marker):
    publish("v", "1", f"w; {marker}")
    with pytest.raises(XpusdkError, match=r"cannot be evaluated|not valid"):
        chosen(index, "v")
