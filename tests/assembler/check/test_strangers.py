"""Recipes and SBOMs from other people's wheels."""

import hashlib
import json
import random
import re
from pathlib import Path

import pytest

import xpusdk
from support.commands import cli, fails
from support.wheels import INFO, assemble, contents, edited

RECIPE, SBOM = f"{INFO}/xpusdk.lock.toml", f"{INFO}/sboms/xpusdk.cdx.json"
ODD_VALUES = [None, True, -1, 10**30, 1.5, "", "../x", "\0", "a\nb", "**", "x" * 9000, [], [[]], {}]


@pytest.fixture
def wheel(vendor):
    """An assembled wheel, with no lockfile at hand. Its archive has links that lead in circles."""
    vendor.library()
    vendor.extension()
    (vendor.top / "sdk/a/b/c/d/e/f/g/h").mkdir(parents=True)
    (vendor.top / "sdk/cmake").mkdir()
    (vendor.top / "sdk/cmake/extra.cmake").touch()
    (vendor.lib / "up").symlink_to("..")
    for name in "0123":
        (vendor.top / "sdk/a" / name).symlink_to(".")
    vendor.lock(wheel='version-module = "paddle.version"\nversion-fields.v.component = "sdk"')
    made = assemble(vendor.wheel())
    Path("sdk.lock.toml").unlink()
    return made


def with_more(wheel, text):
    return edited(wheel, {RECIPE: contents(wheel)[RECIPE] + text.encode()})


def step(glob, folder):
    return f'[[steps]]\ncomponent = "sdk"\ncopy = {{ "{glob}" = "{folder}" }}\n'


@pytest.mark.parametrize("size", [5, 9])
def test_nothing_is_told_about_a_local_file(wheel, size):
    secret = Path("secret").absolute()
    foreign = with_more(
        wheel,
        f'[components.x]\nurl = "file://{secret}"\nformat = "file"\n[pins."file://{secret}"]\n'
        f'sha256 = "{"0" * 64}"\nsize = {size}\ntree = "t1:{"0" * 64}"\n',
    )
    absent = fails("check", foreign, "--mirror", "direct")
    secret.write_text("pin=1234\n")
    assert fails("check", foreign, "--mirror", "direct") == absent
    assert hashlib.sha256(secret.read_bytes()).hexdigest() not in absent


def test_no_step_writes_into_our_own_folders_through_a_link(wheel):
    assert "xpusdk's own" in fails(
        "fetch", "--from-wheel", with_more(wheel, step("cmake", "lib/up"))
    )
    assert not Path("xpu").exists()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("glob", "folder", "message"),
    [
        ("**/" * 30 + "zz", "x", "lacks a match"),
        ("a/" + "*/" * 40 + "zz", "x", "too many folders and links"),
        ("lib/*", "x/" * 1000 + "y", "at most 100 folders"),
    ],
    ids=["double stars", "links in a circle", "deep"],
)
def test_a_step_that_stands_for_endless_work_is_refused(wheel, glob, folder, message):
    assert message in fails("check", with_more(wheel, step(glob, folder)))


def test_an_installed_recipe_has_the_limits_of_a_lockfile():
    (info := Path("other-1.dist-info")).mkdir()
    for data, message in ((b"#" * (2 << 20), "over the limit"), (b"\xff", "not UTF-8")):
        (info / "xpusdk.lock.toml").write_bytes(data)
        assert message in fails("fetch", "--from-wheel", info)
    (info / "xpusdk.lock.toml").unlink()
    Path("secret").write_text("pin: 1234")
    (info / "xpusdk.lock.toml").symlink_to("../secret")
    assert "1234" not in cli("fetch", "--from-wheel", info, code=1).stderr


def mutated_recipe(text, chance):
    lines = text.decode().splitlines()
    index = chance.randrange(len(lines))
    value = json.dumps(chance.choice(ODD_VALUES[1:]))
    lines[index] = chance.choice(
        [
            "",
            chance.choice(lines),
            f"{lines[index].partition('=')[0]}= {value}",
            re.sub(r'"[^"]*"', lambda _: value, lines[index], count=1),
        ]
    )
    return "\n".join(lines).encode()


def mutated_sbom(text, chance):
    document, places = json.loads(text), []

    def visit(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            if isinstance(node[key], dict | list):
                visit(node[key])

    visit(document)
    node, key = chance.choice(places)
    if chance.random() < 0.2:
        del node[key]
    else:
        node[key] = chance.choice(ODD_VALUES)
    return json.dumps(document).encode()


@pytest.mark.slow
@pytest.mark.parametrize(("member", "mutated"), [(RECIPE, mutated_recipe), (SBOM, mutated_sbom)])
def test_every_mutation_ends_in_a_result_or_a_clear_error(wheel, vendor, member, mutated):
    original, outcomes = contents(wheel)[member], set()
    Path("own.toml").write_bytes(contents(wheel)[RECIPE])
    for seed in range(100):
        foreign = edited(wheel, {member: mutated(original, random.Random(seed))})
        error = xpusdk.check([foreign]).error

        try:
            if member == RECIPE:
                xpusdk.fetch(from_wheel=foreign)
            else:
                xpusdk.wheel([foreign], xpusdk.Settings(lockfile="own.toml"), replace_sdk=True)
        except xpusdk.XpusdkError as refusal:
            error = refusal
            outcomes.add(False)
        else:
            outcomes.add(True)
        assert error is None or str(error).replace("\n", "").isprintable(), seed
    assert outcomes == {True, False}
