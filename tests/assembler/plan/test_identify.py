"""Inputs that were built with another SDK, and outputs that must not be replaced."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

from standin.mirror import build_mirror
from support.archives import snapshot
from support.commands import as_json, cli, fails, need, replace_in, run
from support.paddle import KERNELS, built_wheel, fetched, kernels, setup_py_files
from support.vendor import CALLS_V, V, compiled
from support.wheels import (
    INFO,
    assemble,
    contents,
    dynamic_section,
    libraries,
    make_wheel,
    unpacked,
)
from xpusdk.lockfile.read import load

SBOM = f"{INFO}/sboms/xpusdk.cdx.json"


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize(
    ("flags", "copies"),
    [
        ("--distro bdcentos", []),
        ("--with bkcl", ["libbkcl.so"]),
        ("--with bkcl --with rdma", ["libbkcl.so"]),
        ("--with xpti", ["libxpti.so"]),
    ],
)
@pytest.mark.parametrize("has_sbom", [False, True])
def test_the_matching_flags_are_named(xre4, flags, copies, has_sbom):
    wheel = make_wheel(setup_py_files(fetched(*flags.split()), *copies))
    if has_sbom:
        wheel = assemble(wheel, *flags.split(), out="first")
    message = fails("wheel", wheel)
    assert "built with another SDK" in message
    assert f"`{flags}` would match it" in message
    assert not Path("wheelhouse").exists()


def test_with_an_empty_store_the_likely_flags_are_listed(xre4):
    wheel = make_wheel(setup_py_files(fetched("--distro", "bdcentos")))
    shutil.rmtree("store")
    message = fails("wheel", wheel)
    assert "libxpuapi.so does not have the code of xhpc 20231208 for ubuntu" in message
    assert "--distro bdcentos" in message


def test_linking_a_library_that_the_sdk_has_anyway_gives_a_feature_away(xre5):
    tree = fetched("--with", "bkcl")
    extension = compiled(Path("ext.so"), V, Path(tree, "lib/libbkcl.so").absolute())
    wheel = make_wheel({"paddle/base/ext.so": extension.read_bytes()})
    assert "`--with bkcl` would match it" in fails("wheel", wheel)
    assemble(wheel, "--with", "bkcl")


def test_a_version_field_gives_another_sdk_away(xre4):
    wheel = make_wheel({"paddle/version/__init__.py": "xpu_xhpc_version = '20230101'\n"})
    assert "paddle.version.xpu_xhpc() is another version" in fails("wheel", wheel)


@pytest.mark.slow
def test_after_a_bump_replace_sdk_leaves_nothing_old(xre4):
    def rename_a_header(component, files):
        files["xfa/include/flash2.h"] = files.pop("xfa/include/flash_api.h")

    build_mirror(Path("mirror"), only={"xhpc": "2"}, edit=rename_a_header)
    wheel = built_wheel()
    old = assemble(wheel, "--with", "xft", out="old")
    cli("bump", "xhpc=2")
    assert "its SBOM names another xhpc" in fails("wheel", old, "--with", "xft")
    assert "its SBOM names another xhpc" in fails("check", old)
    replaced = assemble(old, "--replace-sdk")
    assert contents(replaced) == contents(assemble(wheel, out="fresh"))


def test_replace_sdk_also_clears_copies_that_have_no_sbom(xre4):
    files = setup_py_files(fetched("--distro", "bdcentos"), "libbkcl.so")
    files["paddle/libs/libxpurt-4.29.0.so"] = files["paddle/libs/libxpurt.so"]
    replaced = assemble(make_wheel(files), "--replace-sdk")
    assert libraries(replaced) == libraries(assemble(built_wheel(), out="fresh"))
    cli("check", replaced)


def test_a_changed_byte_or_a_missing_pin_publishes_nothing(xre4):
    archive = next(Path("mirror").rglob("xre-ubuntu*"))
    data = bytearray(archive.read_bytes())
    data[5] ^= 1
    archive.write_bytes(data)
    assert "xre 20231203 for ubuntu does not match its pin" in fails("wheel", make_wheel())
    replace_in(xre4, '"20231203"', '"20231204"')
    assert "xre 20231204 for ubuntu has no pin" in fails("wheel", make_wheel())
    assert not Path("wheelhouse").exists()


def test_a_wheel_of_another_selection_or_an_input_is_never_replaced(xre4):
    wheel = built_wheel()
    first = assemble(wheel)
    before = snapshot("wheelhouse")
    assert "found     ubuntu with xhpc" in fails("wheel", wheel, "--with", "bkcl")
    assert "would replace an input" in fails("wheel", first)
    assert "two inputs would become the same wheel" in fails("wheel", wheel, wheel)
    assert snapshot("wheelhouse") == before
    first.write_bytes(b"someone's file")
    assert "xpusdk did not make" in fails("wheel", wheel)


def test_the_sbom_is_valid_and_true(xre4):
    wheel = assemble(built_wheel())
    text = contents(wheel)[SBOM].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    document, shipped, tree = json.loads(text), snapshot(unpacked(wheel)), snapshot("xpu")
    tools = {tool["name"] for tool in document["metadata"]["tools"]["components"]}
    assert tools == {"xpusdk", "auditwheel", "patchelf", "zlib-ng"}
    files = {}
    for component in document["components"]:
        url = component["externalReferences"][0]["url"]
        assert component["hashes"][0]["content"] == load(xre4).pins[url].sha256
        files |= {file["name"]: file for file in component["components"]}
    assert all(file["hashes"][0]["content"] == shipped[name][1] for name, file in files.items())
    name = "libxpu_flash_attention.so"
    original = files[f"paddle/libs/{name}"]["properties"][0]["value"]
    assert original == tree[f"lib/{name}"][1] != shipped[f"paddle/libs/{name}"][1]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("form", ["folder", "archive"])
def test_an_override_is_loud_recorded_and_fails_the_check(xre4, form):
    (archive,) = build_mirror(Path("mine"), distros=["ubuntu"], only={"xdnn": "dev"})
    run("tar", "xf", archive)
    override = f"xdnn={archive if form == 'archive' else 'xdnn-ubuntu_x86_64'}"
    flags = ("--without", "xhpc", "--override", override)
    assert "OVERRIDDEN" in cli("fetch", "-q", *flags).stderr
    assert b"ubuntu_x86_64 dev" in Path("xpu/lib/libxpuapi.so").read_bytes()
    binary = kernels(Path("xpu").absolute(), "int x;", ["libxpuapi.so"])
    result = as_json("wheel", make_wheel({KERNELS: binary}), *flags)
    assert result["version_fields"]["xpu"] == "20231203+local"
    text = contents(wheel := result["wheels"][0]["path"])[SBOM].decode()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    assert "xpusdk:override" in text
    assert "an override with contents t1:" in fails("check", wheel)
    cli("fetch", "--without", "xhpc")
    assert b"ubuntu_x86_64 dev" not in Path("xpu/lib/libxpuapi.so").read_bytes()


def test_an_override_that_would_do_nothing_is_an_error(xre4):
    assert "does not use it" in fails("fetch", "--override", "xdnn=.")
    assert "does not exist" in fails("fetch", "--override", "xre=nowhere")


@pytest.mark.parametrize(
    "change", [{"version": "V_2"}, {"soname": "libv.so.1", "version": "V_1", "needs": True}]
)
def test_the_same_code_with_other_exports_or_needs_is_another_library(vendor, change):
    (vendor.package / "libs").mkdir()
    shutil.copy(vendor.library(version="V_1"), vendor.package / "libs")
    flags = [vendor.library("libbelow.so")] if change.get("needs") else []
    real = vendor.library("libv.so.1", V, *flags, version=change["version"])
    vendor.lock()
    assert "does not have the code of" in fails("wheel", vendor.wheel())
    shipped = (vendor.installed("--replace-sdk") / "libs/libv.so.1").read_bytes()
    assert dynamic_section(shipped).get("NEEDED") == dynamic_section(real.read_bytes()).get(
        "NEEDED"
    )
    assert change["version"].encode() in shipped


def test_a_damaged_copy_is_replaced_and_a_debug_file_stays(vendor, loaders):
    need("eu-strip")
    real = vendor.library("libv.so.1", V, "-g")
    (vendor.package / "libs").mkdir()
    run("eu-strip", "-f", vendor.package / "libs/libv.so.1.debug", real)
    shutil.copy(vendor.package / "libs/libv.so.1.debug", vendor.lib)
    (vendor.package / "libs/libv.so.1").write_bytes(real.read_bytes()[:5000])
    vendor.extension()
    vendor.lock()
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "1 "
    assert libraries(vendor.output) == ["libv.so", "libv.so.1", "libv.so.1.debug"]


@pytest.mark.parametrize(
    "text", ["INPUT (libv.so.1)\n", "/* GNU ld */ GROUP ( /usr/lib/libv.so.1 )", "libv.so.1"]
)
def test_a_link_name_may_be_a_linker_script_or_text(vendor, loaders, text):
    vendor.extension(CALLS_V, vendor.library())
    (vendor.lib / "libv.so").unlink()
    (vendor.lib / "libv.so").write_text(text)
    vendor.lock()
    assert loaders[0].call(vendor.installed() / "ext.so").stdout == "1 "
    assert libraries(vendor.output) == ["libv.so", "libv.so.1"]


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("flags", [[], ["--replace-sdk", "--with", "xft"]])
def test_an_edited_sbom_cannot_drop_the_wheels_own_files(xre4, flags):
    files = contents(assemble(built_wheel(files={"paddle/mine.py": "mine"}), out="first"))
    document = json.loads(files[SBOM])
    for name in ("paddle/mine.py", KERNELS):
        hashes = [{"alg": "SHA-256", "content": hashlib.sha256(files[name]).hexdigest()}]
        document["components"][0]["components"].append(
            {"name": name, "hashes": hashes, "properties": []}
        )
    files[SBOM] = json.dumps(document)
    del files[f"{INFO}/RECORD"]
    assert {"paddle/mine.py", KERNELS} <= contents(assemble(make_wheel(files), *flags)).keys()


def test_a_component_with_no_licence_gets_a_note(vendor):
    vendor.library()
    vendor.lock()
    assert "sdk has no licence file" in cli("wheel", vendor.wheel()).stderr
    (vendor.top / "sdk/LICENSE").write_text("Yours.")
    vendor.lock(version="2")
    assert "licence" not in cli("wheel", vendor.wheel()).stderr


@pytest.mark.parametrize("text", ["None", "False", ""])
def test_a_version_that_the_build_did_not_know_is_filled_in(xre4, text):
    module = "paddle/version/__init__.py"
    source = "".join(f"{name}_version = {text!r}\n" for name in ("xpu", "xpu_xccl", "xpu_xhpc"))
    wheel = make_wheel({module: source})
    assert "xpu_xhpc() does not give the pinned version" in fails("check", wheel)
    exec(contents(assemble(wheel))[module], names := {})
    assert (names["xpu_xhpc"](), names["xpu_xccl"]()) == ("20231208", "False")


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("name", ["v.h", "tool"])
def test_a_wheel_file_of_another_sdk_is_refused(vendor, name):
    def write(folder, number):
        compiled(folder / "tool", f"int main() {{ return {number}; }}", "-g", program=True)
        (folder / "v.h").write_text(f"#define V {number}\n")

    vendor.extension(CALLS_V, vendor.library())
    write(vendor.lib, 2)
    vendor.lock('link = ["libv.so"]\nwheel-files = { "lib/v.h" = "paddle", "lib/tool" = "paddle" }')
    write(vendor.package, 2)
    run("strip", vendor.package / "tool")
    vendor.installed()
    write(Path("old"), 1)
    shutil.copy(f"old/{name}", vendor.package)
    assert f"paddle/{name} is not the file from sdk 1" in fails("wheel", vendor.wheel())
    assert (vendor.installed("--replace-sdk") / "v.h").read_text() == "#define V 2\n"
