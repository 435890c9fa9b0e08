"""The layers and the public API of docs/architecture.md and docs/api.md."""

import re

import pytest

import xpusdk
from support.commands import ROOT

BASE = {"errors", "events", "files", "text"}
SDK = BASE | {"lockfile", "elf", "sdk"}
MAY_IMPORT = {
    "lockfile": BASE,
    "elf": BASE,
    "sdk": SDK,
    "fetcher": SDK,
    "assembler": SDK,
    "review": SDK,
    "operations": SDK | {"fetcher", "assembler", "review"},
    "cli": BASE | {"operations", "lockfile", "review"},
}


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_each_layer_imports_only_those_below_and_names_no_vendor(package):
    sources = {path: path.read_text() for path in (ROOT / "xpusdk" / package).rglob("*.py")}
    assert sources
    for path, text in sources.items():
        assert set(re.findall(r"from xpusdk\.(\w+)", text)) <= MAY_IMPORT[package] | {package}, path
        if package != "cli" and path.parent.name != "presets":
            assert not re.search("paddle|kunlun|xhpc|libxpu", text, re.IGNORECASE), path


def test_the_public_api_is_the_documented_one():
    manual = (ROOT / "docs/api.md").read_text()
    assert len(xpusdk.__all__) == 19
    for name in xpusdk.__all__:
        assert getattr(xpusdk, name)
        assert f"`{name}" in manual


def test_the_api_reports_through_a_callback_and_prints_nothing(xre4, capfd):
    events = []
    result = xpusdk.fetch(xpusdk.Settings(distro="centos", report=events.append))
    assert result.versions == {"xre": "20231203", "xdnn": "20231203", "xccl": "1.1.7.1"}
    assert {type(event) for event in events} == {xpusdk.Note, xpusdk.Progress}
    assert capfd.readouterr() == ("", "")
