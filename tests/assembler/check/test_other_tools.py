"""`check` ties a wheel to the pins, whichever versions of the tools its SBOM names."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest

import xpusdk
from support.commands import ROOT, cli, fails, run
from support.vendor import compiled
from support.wheels import INFO, contents, edited
from xpusdk.assembler.generate import library_module

SBOM, RECIPE = f"{INFO}/sboms/xpusdk.cdx.json", f"{INFO}/xpusdk.lock.toml"
REAL, STUB, TOOL = "paddle/libs/libv.so.1", "paddle/libs/libv.so", "paddle/bin/tool"
LICENCE = f"{INFO}/licenses/xpusdk/sdk/LICENSE"


def forged(wheel, changes, tool, version, edit=None):
    """A copy whose SBOM names another version of a tool, and agrees with the changed files."""
    document = json.loads(contents(wheel)[SBOM])
    for each in document["metadata"]["tools"]["components"]:
        if each["name"] == tool:
            each["version"] = version
    for component in document["components"]:
        files = [each for each in component["components"] if changes.get(each["name"], True)]
        component["components"] = files
        for file in files:
            if data := changes.get(file["name"]):
                file["hashes"][0]["content"] = hashlib.sha256(data).hexdigest()
        if edit:
            edit(component)
    return edited(wheel, {**changes, SBOM: json.dumps(document, indent=1) + "\n"})


def patched(data, *arguments):
    Path("member").write_bytes(data)
    run("patchelf", *arguments, "member")
    return Path("member").read_bytes()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("tool", "version"), [("patchelf", "0.1"), ("xpusdk", "0.3.0"), ("xpusdk", "0.2.0")]
)
def test_every_change_is_found(vendor, tool, version):
    (vendor.top / "sdk/LICENSE").write_text("Yours.")
    real = vendor.library()
    compiled(vendor.lib / "tool", "int v(void); int main() { return v(); }", real, program=True)
    vendor.extension()
    vendor.lock('link = ["libv.so"]\nwheel-files = { "lib/tool" = "paddle/bin" }')
    vendor.installed()
    files = contents(vendor.output)

    def problems(changes, edit=None):
        def as_released(component):
            if version == "0.2.0":
                del component["purl"]
            if edit:
                edit(component)

        wheel = forged(vendor.output, changes, tool, version, as_released)
        return "\n".join(map(str, xpusdk.check([wheel]).wheels[0].problems))

    assert not problems({})
    # The same wiring in other bytes, as another patchelf would give.
    path = run("patchelf", "--print-rpath", vendor.installed() / "bin/tool").stdout.strip()
    moved = patched(
        patched(files[TOOL], "--set-rpath", "/long" * 99), "--force-rpath", "--set-rpath", path
    )
    assert moved != files[TOOL]
    assert not problems({TOOL: moved})
    for member, data in (
        (REAL, patched(files[REAL], "--set-soname", "libv.so.7")),
        (REAL, patched(files[REAL], "--add-needed", "libm.so.6")),
        (TOOL, patched(files[TOOL], "--set-rpath", f"/elsewhere:{path}")),
        (STUB, files[STUB].replace(b"$ORIGIN\0", b"/tmp/xy\0")),
        (STUB, files[STUB].replace(b"\0v\0", b"\0w\0")),
        (STUB, None),
        ("paddle/libs/libv.so.2", files[STUB].replace(b"libv.so.1\0", b"libm.so.6\0")),
        (LICENCE, b"Mine."),
        (LICENCE, None),
    ):
        assert member in problems({member: data})
    assert "recipe" in problems({RECIPE: files[RECIPE].replace(b"paddle/bin", b"paddle/sbin")})

    def claim_the_extension(component):
        digest = hashlib.sha256(files["paddle/ext.so"]).hexdigest()
        hashes = [{"alg": "SHA-256", "content": digest}]
        component["components"].append({"name": "paddle/ext.so", "hashes": hashes})

    for edit, message in (
        (claim_the_extension, "wrong about where paddle/ext.so"),
        (lambda each: each["components"].pop(), f"wrong about where {REAL}"),
        (lambda each: each["components"][0]["properties"][0].update(value="0" * 64), "wrong about"),
        (lambda each: each.update(licenses=[{"expression": "MIT"}]), "does not describe"),
    ):
        assert message in problems({}, edit)


def test_the_records_of_another_release_are_tied_by_hash_and_not_by_address(vendor):
    vendor.library()
    vendor.lock()
    vendor.installed()
    recipe = contents(vendor.output)[RECIPE].replace(b"sdk.tar.gz", b"sdk.tar.gz?key=1")

    def move(component):
        component["externalReferences"][0]["url"] += "?key=1"

    assert not xpusdk.check(
        [forged(vendor.output, {RECIPE: recipe}, "xpusdk", "0.3.0", move)]
    ).error
    digest = json.loads(contents(vendor.output)[SBOM])["components"][0]["hashes"][0]["content"]
    recipe = recipe.replace(digest.encode(), b"0" * 64)
    assert xpusdk.check([forged(vendor.output, {RECIPE: recipe}, "xpusdk", "0.3.0")]).error


def test_a_release_with_another_text_passes_the_library_module_of_0_3_0(monkeypatch):
    release = ROOT / "tests/data/released/0.3.0/by-name"
    shutil.copytree(release / "mirror", "mirror")
    (wheel,) = release.glob("*.whl")
    monkeypatch.setattr(library_module, "_SOURCE", f"# A later text.\n{library_module._SOURCE}")
    assert not xpusdk.check([wheel]).error
    source = contents(wheel)["paddle/_libs.py"]
    for other in (
        source + b"print()\n",
        source.replace(b"RTLD_LAZY", b"RTLD_NOW"),
        source.replace(b"paddle/libs/", b"paddle/other/"),
    ):
        (problem,) = xpusdk.check([edited(wheel, {"paddle/_libs.py": other})]).wheels[0].problems
        assert "is not as xpusdk generates it" in str(problem)


@pytest.mark.parametrize(
    ("uses", "stub"),
    [
        ('vendor = ["libv.so.1"]', STUB),
        ('dlopen = { "libv.so.1" = ["v"] }\nprivate = ["*"]', REAL),
    ],
)
def test_a_wheel_of_0_3_0_must_have_each_name_that_code_may_use(vendor, uses, stub):
    vendor.library()
    vendor.lock(uses)
    vendor.installed()
    assert not xpusdk.check([forged(vendor.output, {}, "xpusdk", "0.3.0")]).error
    lacking = forged(vendor.output, {stub: None}, "xpusdk", "0.3.0")
    assert f"it lacks {stub}" in str(xpusdk.check([lacking]).wheels[0].problems[0])


def test_an_extension_that_prefers_the_machines_library_is_reported(vendor):
    vendor.library()
    vendor.extension()
    vendor.lock()
    vendor.installed()
    weakened = patched(contents(vendor.output)["paddle/ext.so"], "--set-rpath", "$ORIGIN/libs")
    wheel = edited(vendor.output, {"paddle/ext.so": weakened})
    assert "ext.so may run with other libraries" in fails("check", "--strict", wheel)
    old = forged(wheel, {}, "xpusdk", "0.3.0")
    assert "ext.so may run with other libraries" in cli("check", "--strict", old).stderr
