"""What PyPI asks of a wheel's names and licence files."""

import pytest

from support.commands import cli, fails
from support.wheels import INFO, assemble, contents, make_wheel, pip_install


@pytest.mark.slow
def test_an_older_spelling_is_renamed_in_every_place(vendor):
    vendor.library()
    vendor.lock()
    files = {"paddle/ext.so": vendor.extension().read_bytes(), "Paddle-01.0.data/data/a.txt": "a"}
    files["paddle/__init__.py"] = ""
    wheel = make_wheel(files, name="Paddle", version="01.0")
    result = assemble(wheel)
    assert result.name.startswith("paddle-1.0-py3-")
    assert {f"{INFO}/WHEEL", "paddle-1.0.data/data/a.txt"} <= contents(result).keys()
    assert (pip_install(result) / "a.txt").read_text() == "a"
    cli("check", "--strict", result)


def test_check_warns_of_an_older_spelling():
    wheel = make_wheel(tag="py3-none-any", name="Pkg.Ext")
    cli("check", wheel)
    assert "pkg_ext-1.0-py3-none-any.whl" in fails("check", "--strict", wheel)


@pytest.mark.parametrize(
    ("form", "place", "code"),
    [("2.4", "licenses/LICENSE", 0), ("2.4", "LICENSE", 1), ("2.1", "LICENSE", 0)],
)
def test_a_licence_file_must_lie_where_pypi_looks(vendor, form, place, code):
    vendor.library()
    vendor.lock()
    metadata = f"Metadata-Version: {form}\nName: paddle\nVersion: 1.0\nLicense-File: LICENSE\n"
    wheel = make_wheel({f"{INFO}/METADATA": metadata, f"{INFO}/{place}": "Free"})
    assert (f"{INFO}/licenses/LICENSE" in cli("wheel", wheel, code=code).stderr) == bool(code)
    assert ("licence file" in fails("check", wheel)) == bool(code)
