"""The workflow and the hook under examples/."""

import os
import re
from pathlib import Path

import pytest
import yaml

from support.commands import ROOT, cli, commit_lockfile, git, need, replace_in, run

WORKFLOWS = ROOT / "examples/github-actions"
# Stands in for GitHub: a file for each pull request, and a log of the calls.
GH = """#!/bin/bash
printf '%s\\n' "$*" >> "$HUB/calls"
case $2 in
  list) [ ! -e "$HUB/${4##*/}" ] || echo "${4##*/}" ;;
  create) cp "${@: -1}" "$HUB/${4##*/}" ;;
  edit) cp "${@: -1}" "$HUB/$3" ;;
esac
"""


def run_step(name, job="review", **options):
    steps = yaml.safe_load((WORKFLOWS / f"sdk-{job}.yml").read_text())["jobs"][job]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == name)
    env = {"GITHUB_STEP_SUMMARY": "summary", **options.pop("env", {})}
    return run("bash", "-e", "-c", script, env=env, **options)


@pytest.mark.parametrize("workflow", sorted(WORKFLOWS.iterdir()), ids=lambda path: path.stem)
def test_the_workflow_passes_actionlint(workflow):
    need("actionlint")
    assert not re.search(r"\b(vars|secrets)\.\w", workflow.read_text())
    assert run("actionlint", workflow).stdout == ""


@pytest.mark.slow
def test_the_scheduled_workflow_keeps_one_pull_request_for_each_component(vendor):
    need("jq")
    vendor.library(source="int v, w;")
    vendor.lock()
    releases = """releases = { page = "https://sdk.example.com/all", pattern = '<(.+)>' }"""
    replace_in("sdk.lock.toml", "\n\n[[steps]]", f"\n{releases}\n\n[[steps]]")
    commit_lockfile()
    git("init", "-q", "--bare", "remote")
    git("remote", "add", "origin", "remote")
    (hub := Path("hub").absolute()).mkdir()
    (hub / "gh").write_text(GH)
    (hub / "gh").chmod(0o755)
    env = {"HUB": str(hub), "RUNNER_TEMP": str(hub), "PATH": f"{hub}:{os.environ['PATH']}"}

    def night(version, source=None):
        if source:
            vendor.library(source=source)
            vendor.publish(version)
        Path("mirror/sdk.example.com/all").write_text(f"<{version}>")
        (hub / "calls").write_text("")
        run_step("Open the pull requests", "bump", env=env)
        return (hub / "calls").read_text(), git("ls-remote", "origin").stdout

    calls, branches = night("2", "int v, w, x;")
    assert "pr create --head sdk-bump/sdk --base main --title Bump sdk to `2`" in calls
    assert "state=success" in calls
    assert night("2")[1] == branches
    calls, branches = night("3$(touch hacked);*", "int v;")
    assert "pr edit sdk --title Bump sdk to `3$(touch hacked);*`" in calls
    assert "state=failure" in calls
    assert "1 breaking change" in (hub / "sdk").read_text()
    assert re.findall(r"refs/\S+", branches) == ["refs/heads/sdk-bump/sdk"]
    assert not Path("hacked").exists()


def test_the_workflows_steps(xre4):
    assert "set it at the top" in run_step("Install xpusdk", code=1).stderr
    run_step("Install xpusdk", env={"XPUSDK_REQUIREMENT": "xpusdk", "PIP_NO_INDEX": "1"})
    commit_lockfile()
    run_step("Review the change")
    assert "nothing to compare" in Path("summary").read_text()
    cli("bump", "xhpc=20231215")
    git("commit", "-qam", "Bump")
    run_step("Check the pins")
    run_step("Review the change", code=1)
    assert "## SDK review: 1 breaking change" in Path("summary").read_text()
    run_step("Fill the cache", env={"RUNNER_TEMP": "runner"})
    assert len(list(Path("store/archives/sha256").glob("*.url"))) == 20
    replace_in(xre4, '"1.1.7.1"', '"2"')
    run_step("Check the pins", code=1)


def test_the_pre_commit_hook(xre4, tmp_path):
    commit_lockfile()
    command = [
        "pre-commit",
        "run",
        "--all-files",
        "-c",
        ROOT / "examples/pre-commit/pre-commit-config.yaml",
    ]
    env = {"PRE_COMMIT_HOME": str(tmp_path / "cache")}
    assert "Passed" in run(*command, env=env).stdout
    replace_in(xre4, '"1.1.7.1"', '"2"')
    assert "xccl 2 for ubuntu has no pin" in run(*command, env=env, code=1).stdout
