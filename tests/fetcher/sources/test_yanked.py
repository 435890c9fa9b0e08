"""Build requirements and the dependencies of tools follow PEP 592 too."""

import pytest

from support.wheels import make_wheel
from xpusdk.fetcher.client import open_client
from xpusdk.fetcher.sources.dependencies import Problem, resolve
from xpusdk.fetcher.sources.index import wheel_at
from xpusdk.lockfile.model import Host
from xpusdk.settings import Config


@pytest.mark.parametrize(("wanted", "version"), [("", "2.0"), ("==2.*", "2.0"), ("==2.1", "2.1")])
def test_only_its_very_version_gets_a_yanked_wheel(wanted, version):
    paths = (make_wheel(tag="py3-none-any", name="v", version=each) for each in ("2.0", "2.1"))
    sound, yanked = (wheel_at(path.absolute().as_uri()) for path in paths)
    offers = [sound, yanked._replace(is_yanked=True)]
    problem = Problem([f"v{wanted}"], "3.11.0", Host("x86_64", (2, 17)), lambda name: offers)
    with open_client(Config()) as client:
        (url,) = resolve(client, problem)
    assert f"/v-{version}-" in url
