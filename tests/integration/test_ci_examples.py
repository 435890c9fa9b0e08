"""The workflow and the hook under examples/."""

import re
from pathlib import Path

import yaml

from support.commands import ROOT, cli, commit_lockfile, git, need, replace_in, run

WORKFLOW = ROOT / "examples/github-actions/sdk-review.yml"


def run_step(name, **options):
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["review"]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == name)
    env = {"GITHUB_STEP_SUMMARY": "summary", **options.pop("env", {})}
    return run("bash", "-e", "-c", script, env=env, **options)


def test_the_workflow_passes_actionlint():
    need("actionlint")
    assert not re.search(r"\b(vars|secrets)\.\w", WORKFLOW.read_text())
    assert run("actionlint", WORKFLOW).stdout == ""


def test_the_workflows_steps(xre4):
    assert "set it at the top" in run_step("Install xpusdk", code=1).stderr
    run_step("Install xpusdk", env={"XPUSDK_REQUIREMENT": "xpusdk", "PIP_NO_INDEX": "1"})
    commit_lockfile()
    run_step("Review the change")
    assert "nothing to compare" in Path("summary").read_text()
    cli("bump", "xhpc=20231215")
    git("commit", "-qam", "Bump")
    run_step("Check the pins")
    run_step("Review the change")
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
