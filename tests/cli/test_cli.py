"""The command line as a contract."""

import json
import os
import pty
import re
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
from typer.main import get_command

import xpusdk
from support.commands import ROOT, as_json, cli, run
from support.paddle import built_wheel
from xpusdk.cli.main import app


def commands(command=None, path=()):
    command = command or get_command(app)
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


@pytest.mark.parametrize(("path", "command"), [*commands()], ids=lambda value: str(value)[:20])
def test_each_command_has_an_example_and_is_documented(path, command):
    assert re.search(f"Example: .*xpusdk {' '.join(path)}", cli(*path, "--help").stdout)
    manual = (ROOT / "docs/reference/commands.md").read_text()
    options = (option for option in command.params if option.opts[0].startswith("-"))
    for word in (*path, *(option.opts[-1] for option in options)):
        assert word in manual


def test_version():
    assert cli("--version").stdout == f"xpusdk {xpusdk.__version__}\n"


def test_bash_completes_commands_and_flags():
    script = """eval "$(xpusdk completion bash)"
        for COMP_WORDS in "xpusdk fe" "xpusdk wheel --rep"; do
          COMP_WORDS=($COMP_WORDS); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMPREPLY=()
          _xpusdk_completion xpusdk; echo "${COMPREPLY[@]}"; unset COMP_WORDS
        done"""
    assert run("bash", "-c", script).stdout == "fetch\n--replace-sdk\n"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["fetch", "--nope"], 2),
        (["wheel"], 2),
        (["fetch", "--with", "xft", "--without", "xft"], 2),
        (["fetch", "--override", "xre"], 2),
        (["fetch", "--mirror", "s3://bucket"], 2),
        (["lock", "--online"], 2),
        (["lock", "xhpc"], 2),
        (["diff", "HEAD", "--markdown"], 2),
        (["fetch", "--distro", "nope"], 1),
        (["fetch", "--lockfile", "mirror"], 1),
        (["fetch", "--out", "sdk.lock.toml/x"], 1),
    ],
)
def test_a_failure_is_one_json_object_too(xre4, arguments, code):
    result = as_json(*arguments, code=code)
    assert (result["schema"], result["ok"]) == (1, False)
    assert set(result["error"]) == {
        "kind",
        "what",
        "where",
        "expected",
        "found",
        "hint",
        "problems",
    }
    assert (result["error"]["kind"] == "usage") == (code == 2)


def test_the_json_keys_are_the_documented_ones(xre4):
    manual = (ROOT / "docs/reference/commands.md").read_text().partition("## JSON")[2]
    assembled = as_json("wheel", built_wheel())
    wheel = assembled["wheels"][0]["path"]
    old = xre4.rename("old.toml")
    results = [assembled, as_json("init"), as_json("lock"), as_json("lock", "--check")]
    results += [as_json("fetch"), as_json("check", wheel), as_json("mirror", "export")]
    results += [as_json("bump", "xhpc=20231215"), as_json("diff", old, "--against", wheel, code=1)]
    results += [as_json("store", name) for name in ("path", "list", "verify", "gc")]
    results += [
        as_json(
            "add",
            "more",
            next(Path("mirror").rglob("xpti.tar.gz")),
            "--dry-run",
            "--mirror",
            "direct",
        )
    ]
    results += [dict.fromkeys(as_json("cmake-options")), as_json("outdated", "xccl")]
    keys = set(re.findall(r'"(\w+)": ', json.dumps(results)))
    keys -= {*results[4]["versions"], *assembled["version_fields"]}
    assert {key for key in keys if f"`{key}`" not in manual} == set()


def test_quiet_prints_nothing_on_success(xre4):
    done = cli("fetch", "-q")
    assert done.stdout + done.stderr == ""


def on_a_terminal(*arguments, **env):
    ours, theirs = pty.openpty()
    command, output = ["xpusdk", *arguments], b""
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm", **env}):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                output += chunk
    return output.decode()


def test_a_terminal_gets_progress_bars_and_a_pipe_does_not(xre4, server):
    def slowly(request):
        file = xre4.parent / "mirror" / request.path[1:]
        if not file.exists():
            return request.reply(404)
        request.reply(200, file.read_bytes(), cut=1000)
        time.sleep(0.5)
        return request.wfile.write(file.read_bytes()[1000:])

    server.answer = slowly
    assert "xhpc 20231208 for ubuntu" in on_a_terminal("fetch", "--mirror", server.url)
    assert "\x1b" not in cli("fetch", "--with", "xft", "--mirror", server.url).stderr
    assert "\x1b" not in on_a_terminal("fetch", "--distro", "nope", NO_COLOR="1")


@pytest.mark.quick_cases(3)
@pytest.mark.parametrize(
    ("script", "code", "message"),
    [
        ("xpusdk store path > /dev/full", 1, "the output cannot be written"),
        ("xpusdk fetch --nope --json > /dev/full", 2, "--nope"),
        ("xpusdk --help > /dev/full", 1, "No space left"),
        ("xpusdk fetch --distro centos 2>&-", 0, ""),
        ("xpusdk fetch --distro centos 2> /dev/full", 0, ""),
        ("xpusdk fetch >&-", 0, ""),
        (
            "mkdir gone; cd gone; rmdir ../gone; xpusdk fetch",
            1,
            "the current folder has been deleted",
        ),
        ("XPUSDK_STORE='~nosuchuser/store' xpusdk fetch", 1, "no such home folder"),
        ("xpusdk fetch --mirror '~nosuchuser/mirror'", 1, "no such home folder"),
        (
            "printf 'a = %s' $(printf '[%.0s' $(seq 5000)) > sdk.lock.toml; xpusdk fetch",
            1,
            "nested too deeply",
        ),
    ],
)
def test_a_hostile_environment_gets_no_traceback(xre4, script, code, message):
    done = run("bash", "-c", script, code=code)
    assert message in done.stderr
    assert not re.search("Traceback|Exception ignored", done.stderr)


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("megabytes", range(40, 400, 45))
def test_too_little_memory_gets_no_traceback(xre4, megabytes):
    done = cli("fetch", under=["prlimit", f"--data={megabytes << 20}"], code=None)
    assert (done.returncode, done.stderr.count("error: ")) in ((0, 0), (1, 1))


def test_a_vendors_file_name_cannot_forge_a_line(vendor):
    vendor.library()
    vendor.lock()
    (vendor.lib / "a\n::error::forged\x1b[2J ##[error]").touch()
    vendor.publish("2")
    for form in ([], ["--markdown"], ["--json"]):
        output = cli("bump", "sdk=2", "--dry-run", *form).stdout
        assert "forged" in output
        assert not re.search(r"(?m)^\s*::|\x1b|##\[", output)


def test_init_lists_the_presets():
    for output in (cli("init", "--help").stdout, cli("init").stdout):
        assert re.findall(r"(paddle-\S+)  The Kunlun", output) == [
            "paddle-2023.12",
            "paddle-2024.10",
            "paddle-2025.04",
            "paddle-2026.01",
            "paddle-2026.05",
        ]
