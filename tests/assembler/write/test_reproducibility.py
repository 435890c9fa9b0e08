import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import xpusdk
from standin.mirror import build_mirror
from standin.sources import Build
from support.commands import as_json, cli, fails, need, run
from support.paddle import KERNELS, built_wheel, fetched, kernels, setup_py_files
from support.wheels import assemble, make_wheel
from xpusdk.fetcher.store import manifests


@pytest.fixture
def padded(xre4):
    """Libraries of several chunks, so that threads and the cache of packed libraries take part."""
    code = Path("code").absolute()
    code.write_bytes(Path(shutil.which("bash")).read_bytes() * 3)
    filler = dict.fromkeys(["xpuapi", "xpu_flash_attention"], code)
    build_mirror(Path("mirror"), distros=["ubuntu"], only={"xhpc": "2"}, build=Build(filler=filler))
    xre4.write_text(xre4.read_text().replace('"20231208"', '"2"'))
    cli("lock", "--distro", "ubuntu")


def test_folder_time_umask_cores_locale_and_store_do_not_matter(padded):
    wheel = built_wheel()
    first = assemble(wheel, env={"PYTHONHASHSEED": "1"}).read_bytes()
    assert assemble(wheel, out="warm", env={"PYTHONHASHSEED": "2"}).read_bytes() == first
    Path(elsewhere := "别 处").mkdir()
    for file in (wheel, "sdk.lock.toml"):
        os.utime(shutil.copy(file, elsewhere), (1e9, 1e9))
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    need("faketime")
    env = {"XPUSDK_STORE": "empty", "TZ": "Asia/Shanghai", "LC_ALL": "C", "PYTHONHASHSEED": "3"}
    under = [*one_core, "faketime", "--exclude-monotonic", "-f", "+400d"]
    cli("wheel", wheel.name, under=under, cwd=elsewhere, umask=0o077, env=env)
    assert next(Path(elsewhere, "wheelhouse").iterdir()).read_bytes() == first


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["Nehalem", "Haswell"])
def test_the_cpu_does_not_matter(padded, cpu):
    need("qemu-x86_64")
    code = "from xpusdk.assembler.read.member import *; deflate_file('code', Path('packed'))"
    run(sys.executable, "-c", code)
    native = Path("packed").read_bytes()
    run("qemu-x86_64", "-cpu", cpu, sys.executable, "-c", code)
    assert Path("packed").read_bytes() == native


def test_source_date_epoch_is_the_only_time(xre4):
    wheel = built_wheel()
    for epoch, time in (("", (1980, 1, 1, 0, 0, 0)), ("1700000000", (2023, 11, 14, 22, 13, 20))):
        with zipfile.ZipFile(assemble(wheel, env={"SOURCE_DATE_EPOCH": epoch})) as archive:
            assert {member.date_time for member in archive.infolist()} == {time}
    assert (
        "must be a number" in cli("wheel", wheel, env={"SOURCE_DATE_EPOCH": "now"}, code=2).stderr
    )


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("sdk", ["padded", "xre5"])
@pytest.mark.parametrize("holds_copies", [False, True])
def test_assembling_our_own_output_changes_nothing(request, sdk, holds_copies):
    request.getfixturevalue(sdk)
    flags = ("--with", "bkcl,xpti")
    wheel = make_wheel(setup_py_files(fetched(*flags))) if holds_copies else built_wheel(*flags)
    first = assemble(wheel, *flags)
    assert assemble(first, *flags, out="again").read_bytes() == first.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("part", ["libraries", "trees"])
def test_damage_in_the_store_never_reaches_a_wheel(padded, monkeypatch, part):
    """Not even damage that leaves size and times as they were, as a failing disk does."""
    monkeypatch.setattr(manifests, "signature", lambda status: [status.st_size])
    wheel = built_wheel()
    expected = xpusdk.wheel([wheel]).wheels[0].path.read_bytes()
    large = [f for f in Path("store/derived/v1", part).rglob("*") if f.stat().st_size > 500_000]
    assert len(large) >= 2
    for file in large:
        with file.open("r+b") as opened:
            opened.seek(400_000)
            opened.write(b"bit rot")
    if part == "trees":
        shutil.rmtree("store/derived/v1/libraries")
    shutil.rmtree("mirror")
    assert xpusdk.wheel([wheel]).wheels[0].path.read_bytes() == expected


@pytest.mark.slow
def test_several_wheels_share_the_work_and_appear_together(padded):
    binary = kernels(fetched())
    wheels = [make_wheel({KERNELS: binary}, f"cp3{n}-cp3{n}-linux_x86_64") for n in (10, 11, 12)]
    broken = make_wheel({KERNELS: kernels(fetched(), "int f(void); int g(void) { return f(); }")})
    assert "would not load" in fails("wheel", *wheels, broken)
    assert not Path("wheelhouse").exists()
    results = as_json("wheel", *wheels)["wheels"]
    assert sum(not file.suffix for file in Path("store/derived/v1/libraries").iterdir()) == 2
    assert Path(results[2]["path"]).read_bytes() == assemble(wheels[2], out="alone").read_bytes()
