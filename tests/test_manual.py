"""The manual against the product."""

import ast
import os
import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from standin.real import CACHE
from support.commands import ROOT, run
from xpusdk.cli.main import app

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_those_options(page):
    text = page.read_text()
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
    for line in re.findall(r"(?m)^(?:\$ )?xpusdk ([a-z-]+ .*)", "".join(text.split("```")[1::2])):
        name, *words = shlex.split(line.removesuffix("\\").partition(" -- ")[0], comments=True)
        known = {each for option in get_command(app).commands[name].params for each in option.opts}
        assert {word for word in words if word.startswith("-")} <= known, line


def test_troubleshooting_quotes_real_messages():
    sources = (p for top in ("xpusdk", "fetcher", "assembler") for p in (ROOT / top).rglob("*.py"))
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    messages = re.findall(r"### `(.*)`", (ROOT / "docs/troubleshooting.md").read_text())
    assert messages
    assert [
        part for each in messages for part in each.split("…") if part.strip() not in texts
    ] == []


@pytest.mark.pypi
def test_the_tutorial_runs_as_it_is_written(monkeypatch):
    """TEST_XPUSDK_BIN names the folder of another installation to follow it with."""
    text = (ROOT / "docs/tutorial.md").read_text()
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    monkeypatch.setenv("XPUSDK_STORE", str(CACHE / "toolchain-store"))
    if other := os.environ.get("TEST_XPUSDK_BIN"):
        monkeypatch.setenv("PATH", other, prepend=":")
    for name, content in re.findall(r"(?s)Save this as `(\S+)`:\n\n```\w+\n(.*?)```", text):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content)
    session = "".join(re.findall(r"(?s)```console\n(.*?)```", text))
    steps = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |\Z)", session)
    assert len(steps) == session.count("$ ")
    for command, shown in steps:
        printed = run("bash", "-c", f"{command} 2>&1").stdout
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"{command}\n{printed}"
