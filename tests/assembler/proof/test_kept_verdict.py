"""`lock --check` proves an SDK once, and again only when the lockfile changes."""

import pytest

from support.commands import cli, fails, run
from support.vendor import compiled


def loads_the_proof(seed):
    env = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONHASHSEED": seed}
    return "proof.sdk_alone" in run("xpusdk", "lock", "--check", env=env).stderr


def test_a_passed_proof_is_not_repeated(vendor):
    vendor.library()
    vendor.lock()
    # `lock` has proven it too.
    cli("store", "gc")
    assert [loads_the_proof(seed) for seed in "12"] == [True, False]


@pytest.mark.parametrize("passed_before", [False, True])
def test_a_failure_is_found_each_time(vendor, passed_before):
    driver = compiled(vendor.top / "libdriver.so", "", soname="libdriver.so")
    vendor.library("libv.so.1", "int v(void) { return 1; }", driver)
    vendor.lock('link = ["libv.so"]\nhost-libraries = ["libdriver.so"]')
    if passed_before:
        cli("lock", "--check")
    lockfile = vendor.top / "sdk.lock.toml"
    lockfile.write_text(lockfile.read_text().replace("libdriver.so", "libother.so"))
    for _ in range(2):
        assert "libdriver.so" in fails("lock", "--check")
