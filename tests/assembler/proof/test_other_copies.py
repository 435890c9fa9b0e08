"""An extension that loads well, and still works with another copy than the pinned one."""

import pytest

from standin.compiler import shared_library
from support.commands import cli, fails
from support.wheels import assemble

EXPORTS = "int fits_%d(void) { return %d; }"
HIDDEN = '__attribute__((used)) static char *fits_%d(void) { return "the header lacks row %d"; }'


def functions(form, count):
    return "".join(form % (number, number) for number in range(count))


@pytest.mark.quick_cases(2)
@pytest.mark.parametrize("form", [EXPORTS, HIDDEN], ids=["exported", "hidden"])
@pytest.mark.parametrize(("copied", "is_refused"), [(50, True), (24, False)])
def test_a_bundled_copy_is_refused_although_another_is_linked(vendor, form, copied, is_refused):
    vendor.library()
    vendor.library("libfits.so.1", functions(form, 50))
    vendor.extension(functions(form, copied) + "int v(); int entry(void) { return v(); }")
    vendor.lock('link = ["libv.so", "libfits.so"]\nprivate = ["*"]')
    done = cli("wheel", vendor.wheel(), code=int(is_refused))
    assert ("its own copy of libfits.so.1 compiled in" in done.stderr) == is_refused
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    assemble(vendor.wheel(), out="without")


def test_a_copy_for_another_machine_is_no_rival(vendor):
    vendor.library()
    vendor.library("libfits.so.1", functions(EXPORTS, 50))
    vendor.extension()
    (vendor.package / "libfits.so").write_bytes(
        shared_library(functions(EXPORTS, 50), arch="sw_64")
    )
    vendor.lock('link = ["libv.so", "libfits.so"]\nprivate = ["*"]')
    assert (vendor.installed() / "libfits.so").exists()


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize(
    ("stem", "takes", "makes"),
    [
        ("libssl.so", "SSL_set_psk_client_callback", "SSL_CTX_new"),
        ("libsqlite3.so", "sqlite3_create_function_v2", "sqlite3_open_v2"),
    ],
)
def test_objects_of_pythons_own_library_are_refused(vendor, stem, takes, makes):
    library = vendor.library(f"{stem}.3", f"int {takes}() {{}} int {makes}() {{}}")
    calls = "int {0}(); int calls_{0}(void) {{ return {0}(); }}"
    maker = vendor.library("libv.so.1", calls.format(makes), library)
    vendor.extension(calls.format(takes), library)
    vendor.lock(f'link = ["{stem}"]\nprivate = ["*"]')
    message = fails("wheel", vendor.wheel())
    assert f"takes objects from Python's own {stem}" in message
    line = f'host-libraries = ["{stem}*"]'
    assert line in message
    vendor.lock(line)
    assemble(vendor.wheel(), out="of-the-host")

    # As with libcurl, another library of the wheel makes them.
    vendor.extension(calls.format(takes), library, maker)
    vendor.lock('link = ["libv.so"]\nprivate = ["*"]')
    assemble(vendor.wheel())
