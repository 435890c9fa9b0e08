"""Lockfiles as people save and type them."""

import re
from pathlib import Path

import pytest

from support.commands import ROOT, as_json, cli, fails
from xpusdk import XpusdkError
from xpusdk.lockfile.presets import preset_bytes
from xpusdk.lockfile.read import load, parse

PRESET = preset_bytes("paddle-2023.12").decode()


def test_the_root_lockfile_is_the_default_preset_with_no_pins():
    assert (ROOT / "sdk.lock.toml").read_text() == PRESET
    assert not parse(PRESET, "preset").pins


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="crlf"),
        pytest.param(lambda text: "\ufeff" + text, id="bom"),
        pytest.param(lambda text: text.rstrip(), id="no final newline"),
        pytest.param(lambda text: text.replace("\n", " \t\n"), id="trailing blanks"),
        pytest.param(lambda text: text.replace('"20231208"', "20231208"), id="bare version"),
        pytest.param(lambda text: text.replace('"', "'"), id="single quotes"),
        pytest.param(
            lambda text: re.sub("[0-9a-f]{64}", lambda found: found[0].upper(), text), id="HEX"
        ),
    ],
)
def test_the_same_however_it_is_saved(xre4, save):
    clean = load(xre4)
    xre4.write_bytes(save(xre4.read_text()).encode())
    assert load(xre4) == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('version = "0.0.1"', "version = 1.10", "TOML reads it as 1.1"),
        ('version = "0.0.1"', "version = 0.0.1", "put the version in quotes"),
        ('version = "0.0.1"', "version = 2023-12-08", "needs quotes"),
        ('version = "0.0.1"', "version = \u201c0.0.1\u201d", "U+201C"),
        ('version = "0.0.1"', 'verison = "0.0.1"', "did you mean `version`?"),
        ('version = "0.0.1"', 'version = "../1"', "no `..`"),
        ("lock-version = 1", "lock-version = 2", "upgrade xpusdk"),
        ("lock-version = 1", "", "`lock-version` is missing"),
        ("[distros]", "<<<<<<< HEAD\n[distros]", "merge-conflict markers\n  where     x, line 6"),
        ('when = ["xft"]', 'when = ["xtf"]', "one of: bkcl, xft"),
        ('when = ["xft"]', 'when = "xft"', "a list in [ ]"),
        ('"xfa/so/*" = "lib"', '"xfa/so/*" = "../lib"', "no `..`"),
        ('"xfa/so/*" = "lib"', '"xfa/so/*" = "cmake"', "outside xpusdk's own"),
        ("https://klx", "https://me:secret@klx", "no credentials"),
        ("{version}/xpti", "{verison}/xpti", "placeholders"),
        ('version-of = "xre"', 'version-of = "xdnn"', "one of: xre"),
        ('arch = "sw_64"', 'arch = "sw64"', "sw_64"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    assert old in PRESET
    with pytest.raises(XpusdkError) as caught:
        parse(PRESET.replace(old, new), "x")
    assert message in str(caught.value)
    assert "secret" not in str(caught.value)


def test_all_mistakes_come_in_one_report():
    with pytest.raises(XpusdkError) as caught:
        parse(PRESET.replace("expect =", "expects ="), "x")
    assert len(caught.value.problems) == 6


@pytest.mark.parametrize(
    ("data", "message"),
    [
        pytest.param(PRESET.encode("utf-16"), "save it as UTF-8", id="utf-16"),
        pytest.param(f"# 昆仑\n{PRESET}".encode("gbk"), "line 1", id="gbk"),
        pytest.param(PRESET.replace("\n", "\r").encode(), "bare CR", id="cr"),
        pytest.param(b"#" * 2**21, "over the limit", id="huge"),
        pytest.param(b"", "`components` is missing", id="empty"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(data, message):
    Path("sdk.lock.toml").write_bytes(data)
    assert message in fails("fetch")


def test_the_nearest_lockfile_upward_is_used(xre4):
    Path("a/b").mkdir(parents=True)
    assert as_json("fetch", cwd="a/b")["tree"] == str(xre4.parent / "xpu")


def test_with_no_lockfile_init_is_suggested():
    assert "xpusdk init" in fails("fetch")


def test_init_never_overwrites():
    cli("init", "--preset", "paddle-2025.04")
    assert "already" in fails("init")
    assert Path("sdk.lock.toml").read_bytes() == preset_bytes("paddle-2025.04")
