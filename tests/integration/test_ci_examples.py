"""The workflows and the hook under examples/."""

import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
import yaml

from standin.real import CACHE
from support.commands import ROOT, cli, commit_lockfile, git, need, replace_in, run

WORKFLOWS = ROOT / "examples/github-actions"
BRANCH = "sdk-bump/sdk"
# Stands in for GitHub: its pull requests are a list in a file.
GH = """
import json, os, pathlib, subprocess, sys

words, hub = sys.argv[1:], pathlib.Path(os.environ["RUNNER_TEMP"])
options = dict(zip(words, words[1:]))
requests = json.loads((hub / "requests").read_text())
if words[0] == "api":
    (hub / "status").write_text(words[-1])
elif words[1] == "list":
    found = [each for each in reversed(requests) if each["head"] == options["--head"]]
    subprocess.run(["jq", options["--jq"]], input=json.dumps(found), text=True, check=True)
else:
    if words[1] == "create":
        requests.append({"number": len(requests) + 1, "state": "OPEN", "head": options["--head"]})
    request = requests[int(options.get("edit", 0)) - 1]
    request.update(title=options["--title"], body=open(options["--body-file"]).read())
    (hub / "requests").write_text(json.dumps(requests))
"""


def workflow_of(name):
    return yaml.safe_load((WORKFLOWS / f"{name}.yml").read_text())


def run_step(name, job="review", workflow=None, **options):
    steps = workflow_of(workflow or f"sdk-{job}")["jobs"][job]["steps"]
    (script,) = (step["run"] for step in steps if step.get("name") == name)
    env = {"GITHUB_STEP_SUMMARY": "summary", "RUNNER_TEMP": "runner", **options.pop("env", {})}
    return run("bash", "-e", "-c", script, env=env, **options)


@pytest.mark.parametrize("workflow", sorted(WORKFLOWS.iterdir()), ids=lambda path: path.stem)
def test_the_workflow_passes_actionlint(workflow):
    need("actionlint")
    assert not re.search(r"\b(vars|secrets)\.\w", workflow.read_text())
    assert run("actionlint", workflow).stdout == ""


class Hub:
    """A repository whose SDK has a page of releases, with its remote and its pull requests."""

    def __init__(self, vendor):
        self.vendor, self.folder = vendor, Path("hub").absolute()
        self.source = "int v, w;"
        vendor.library(source=self.source)
        vendor.lock()
        releases = """releases = { page = "https://sdk.example.com/all", pattern = '<(.+)>' }"""
        replace_in("sdk.lock.toml", "\n\n[[steps]]", f"\n{releases}\n\n[[steps]]")
        commit_lockfile()
        git("clone", "-q", "--bare", ".", "remote")
        self.folder.mkdir()
        self.program("gh", f"#!{sys.executable}{GH}")
        (self.folder / "requests").write_text("[]")

    def program(self, name, text):
        (self.folder / name).write_text(text)
        (self.folder / name).chmod(0o755)

    def clone(self, branch):
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        git("clone", "-q", "--depth=1", "-b", branch, Path("remote").absolute().as_uri(), folder)
        return folder

    def night(self, version, source=None, **options):
        if not Path(f"mirror/sdk.example.com/{version}").exists():
            self.source = source or f"{self.source} int since_{version};"
            self.vendor.library(source=self.source)
            self.vendor.publish(version)
        Path("mirror/sdk.example.com/all").write_text(f"<{version}>")
        env = {"RUNNER_TEMP": str(self.folder), "PATH": f"{self.folder}:{os.environ['PATH']}"}
        run_step("Open the pull requests", "bump", env=env, cwd=self.clone("main"), **options)

    @property
    def requests(self):
        return json.loads((self.folder / "requests").read_text())

    @property
    def open(self):
        return {each["head"]: each["title"] for each in self.requests if each["state"] == "OPEN"}

    def edit_requests(self, **changes):
        (self.folder / "requests").write_text(json.dumps([r | changes for r in self.requests]))

    def tip(self, branch=BRANCH):
        return git("-C", "remote", "rev-parse", branch).stdout


@pytest.fixture
def hub(vendor):
    need("jq")
    hub = Hub(vendor)
    hub.night("2")
    return hub


@pytest.mark.slow
def test_the_scheduled_workflow_keeps_one_pull_request_for_each_component(hub):
    assert hub.open == {BRANCH: "Bump sdk to `2`"}
    assert (hub.folder / "status").read_text() == "state=success"
    tip = hub.tip()
    hub.night("2")
    assert hub.tip() == tip
    hub.night("3$(touch hacked);*", "int v;")
    assert hub.open == {BRANCH: "Bump sdk to `3$(touch hacked);*`"}
    assert (hub.folder / "status").read_text() == "state=failure"
    assert "1 breaking change" in hub.requests[0]["body"]
    assert not list(Path().rglob("hacked"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "work",
    [
        "touch kernel.c; git add .; git commit -m Fix",
        "echo '# Why' >> sdk.lock.toml; git commit -am Explain",
        "touch kernel.c; git add .; git commit --amend --no-edit",
        "git merge --no-ff -m Merge $(git commit-tree -p HEAD -m Side HEAD^{tree})",
    ],
    ids=["commit", "lockfile", "amended", "merge"],
)
def test_a_branch_with_someones_work_stays_as_it_is(hub, work):
    # Not even the workflow's own address makes a commit the workflow's.
    address = git("-C", "remote", "show", "-s", "--format=%ce", BRANCH).stdout.strip()
    env = {
        f"GIT_{who}_{key}": address for who in ("AUTHOR", "COMMITTER") for key in ("NAME", "EMAIL")
    }
    run("bash", "-ec", f"{work}; git push --force", cwd=hub.clone(BRANCH), env=env)
    tip = hub.tip()
    for version in "234":
        hub.night(version)
    assert hub.tip() == tip
    assert hub.open == {BRANCH: "Bump sdk to `2`", f"{BRANCH}.2": "Bump sdk to `4`"}


@pytest.mark.slow
def test_a_push_while_the_workflow_runs_is_kept(hub):
    clone = hub.clone(BRANCH)
    git("-C", clone, "commit", "--allow-empty", "-m", "Fix")
    push = f'[ "$1" != bump ] || git -C "{clone}" push -q'
    hub.program("xpusdk", f'#!/bin/sh\n{push}\nexec "{sys.executable}" -m xpusdk "$@"')
    hub.night("3", code=1)
    assert hub.tip() == git("-C", clone, "rev-parse", "HEAD").stdout
    assert hub.open == {BRANCH: "Bump sdk to `2`"}


@pytest.mark.slow
def test_a_version_that_was_turned_down_is_not_proposed_again(hub):
    hub.edit_requests(state="CLOSED", title="Not this one")
    git("-C", "remote", "branch", "-D", BRANCH)
    hub.night("2")
    assert hub.open == {}
    hub.night("3")
    assert hub.open == {BRANCH: "Bump sdk to `3`"}


def test_the_review_can_be_a_required_check(xre4):
    workflow = workflow_of("sdk-review")
    # YAML reads the key `on` as a truth value.
    assert workflow[True]["pull_request"].keys() == {"types"}
    assert workflow[True]["merge_group"] is None
    # Where the lockfile is unchanged, xpusdk is not installed.
    for step in workflow["jobs"]["review"]["steps"][2:]:
        assert re.search(
            r"steps\.(lockfile\.outputs\.review|\w+\.outcome == 'success')", step["if"]
        )
    name = workflow["jobs"]["review"]["name"]
    assert f'context="{name}"' in (WORKFLOWS / "sdk-bump.yml").read_text()
    env = {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_OUTPUT": "output"}
    commit_lockfile()
    git("commit", "--allow-empty", "-m", "Other work")
    run_step("Look for a change", env=env)
    assert not Path("output").exists()
    replace_in(xre4, '"1.1.7.1"', '"2"')
    git("commit", "-qam", "Edit")
    run_step("Look for a change", env=env)
    assert Path("output").read_text() == "review=true\n"
    git("commit", "--allow-empty", "-m", "A later commit of the same pull request")
    env = {"GITHUB_EVENT_NAME": "merge_group", "GITHUB_OUTPUT": "queued"}
    run_step("Look for a change", env={**env, "QUEUE_BASE": "HEAD~1"})
    assert not Path("queued").exists()
    run_step("Look for a change", env={**env, "QUEUE_BASE": "HEAD~2"})
    assert Path("queued").read_text() == "review=true\n"


def test_the_review_proves_the_sdk_with_an_empty_store(vendor):
    vendor.library(source="int absent(void); int v(void) { return absent(); }")
    vendor.lock()
    assert "absent" in run_step("Check the pins", env={"XPUSDK_STORE": "empty"}, code=1).stderr


@pytest.mark.slow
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
    run_step("Review the change", env={"IS_ACCEPTED": "true"})
    run_step("Trim the cache")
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


def release_step(job, name, **options):
    return run_step(name, job, "release", **options)


def test_only_a_job_that_runs_no_code_may_publish():
    workflow = workflow_of("release")
    *others, publish = workflow["jobs"].values()
    assert workflow["permissions"] == {"contents": "read"}
    assert not any("permissions" in job for job in others)
    assert publish["permissions"] == {"id-token": "write"}
    assert {*publish["needs"], "publish"} == workflow["jobs"].keys()
    assert not any("run" in step for step in publish["steps"])


@pytest.mark.parametrize(
    ("member", "tag", "message"),
    [
        ("sdk.lock.toml", "v1.0", None),
        ("sdk.lock.toml", "v1.1", "The tag is v1.1"),
        ("docs/sdk.lock.toml", "v1.0", "does not hold sdk.lock.toml"),
    ],
)
def test_a_release_needs_the_lockfile_in_its_sdist_and_its_own_tag(member, tag, message):
    need("cmp", "tar")
    Path("dist").mkdir()
    Path("sdk.lock.toml").write_text("lock-version = 1\n")
    with tarfile.open("dist/my_pkg-1.0.tar.gz", "w:gz") as sdist:
        sdist.add("sdk.lock.toml", f"my_pkg-1.0/{member}")
    env = {"GITHUB_REF_TYPE": "tag", "GITHUB_REF_NAME": tag}
    done = release_step("sdist", "Check the sdist", env=env, code=1 if message else 0)
    assert (message or "") in done.stderr


RELEASED_PROJECT = {
    "pyproject.toml": '[build-system]\nrequires = ["setuptools"]\n'
    '[project]\nname = "zips"\nversion = "1.0"\n',
    "setup.py": "from setuptools import *\nsetup(packages=['zips'], "
    "ext_modules=[Extension('zips.ext', ['ext.c'], libraries=['bz2'])])",
    "ext.c": """
        #include <Python.h>
        #include <bzlib.h>
        static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "ext"};
        PyMODINIT_FUNC PyInit_ext(void) {
          PyObject *made = PyModule_Create(&module);
          PyModule_AddIntConstant(made, "major", atoi(BZ2_bzlibVersion()));
          return made;
        }""",
    "zips/__init__.py": "",
    "tests/test_zips.py": "from zips import ext\ndef test(): assert ext.major == 1",
    "MANIFEST.in": "include sdk.lock.toml\ngraft tests\n",
}


@pytest.mark.pypi
def test_a_release_as_the_guide_and_the_workflow_make_it(monkeypatch):
    monkeypatch.setenv("XPUSDK_MIRRORS", "direct")
    monkeypatch.setenv("XPUSDK_STORE", str(CACHE / "toolchain-store"))
    checkout, runner = Path("checkout"), Path("runner").absolute()
    for name, text in RELEASED_PROJECT.items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    guide = (ROOT / "docs/guides/release.md").read_text()
    pin, distro, test, lock, _ = re.findall(r"(?s)```\w+\n(.*?)```", guide)
    cli("add", "bzip2", "conda:bzip2", cwd=checkout)
    # The oldest and the newest stand for all.
    run("bash", "-ec", re.sub(r",[\d.,]+,", ",", pin), cwd=checkout)
    replace_in(checkout / "sdk.lock.toml", "[distros]\n", f"{test}\n[distros]\n{distro}")
    run("bash", "-ec", lock, cwd=checkout)
    assert "linux-aarch64/gcc_impl" in (checkout / "sdk.lock.toml").read_text()
    for row in workflow_of("release")["jobs"]["wheels"]["strategy"]["matrix"]["include"]:
        cli("lock", "--check", "--distro", row["distro"], cwd=checkout)

    runner.mkdir()
    env = {"RUNNER_TEMP": str(runner), "GITHUB_REF_TYPE": "tag", "GITHUB_REF_NAME": "v1.0"}
    for name in ("Build the sdist", "Check the sdist"):
        release_step("sdist", name, env=env, cwd=checkout)
    shutil.copytree(checkout / "dist", "job")
    shutil.rmtree(checkout)
    for name in ("Build and test the wheels", "Check the wheels"):
        release_step("wheels", name, env={"XPUSDK_DISTRO": "linux"}, cwd="job")
    wheels = sorted(Path("job/wheelhouse").iterdir())
    assert [each.name.split("-")[2] for each in wheels] == ["cp310", "cp314"]
    run("twine", "check", *wheels, "job/zips-1.0.tar.gz")

    Path("job/source/tests/test_zips.py").write_text("def test(): assert False")
    assert "1 failed" in cli("wheel", "source", "--python", "3.10", cwd="job", code=1).stderr
