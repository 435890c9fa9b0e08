"""Wheels as files: what is accepted, and what is written."""

import hashlib
import io
import os
import random
import shutil
import zipfile
import zlib
from pathlib import Path

import pytest

import xpusdk
from support.archives import noise
from support.commands import cli, fails, need, run
from support.wheels import (
    INFO,
    assemble,
    assert_strict_zip,
    contents,
    make_wheel,
    wheel_contents,
    write_wheel,
)
from xpusdk.assembler.read.member import (
    STORED,
    Member,
    Span,
    deflate_bytes,
    deflate_file,
    inflated,
)
from xpusdk.assembler.write.writer import write_zip

RECORD = f"{INFO}/RECORD"
FILES = {"paddle/a,b.txt": b"comma", 'paddle/"库".txt': noise(300_000), "paddle/empty": b""}


class Pipe(io.BytesIO):
    """zipfile writes data descriptors where it can't seek."""

    def seek(self, *arguments):
        raise OSError


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_sound_zip_goes_in_and_a_strict_one_comes_out(xre4, method):
    files = wheel_contents(FILES, algorithm="sha512", newline="\r\n")
    files[RECORD] = b"\r\n" + files[RECORD] + b"paddle/,,\r\n\r\n"
    with zipfile.ZipFile(pipe := Pipe(), "w", method) as archive:
        archive.comment = b"a comment"
        archive.writestr("paddle/", b"")
        for name, data in {**files, f"{RECORD}.jws": b"signature"}.items():
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(data)
    Path(wheel := "paddle-1.0-7-py3-none-manylinux1_x86_64.whl").write_bytes(pipe.getvalue())
    result = assemble(wheel)
    assert_strict_zip(result)
    assert result.name.startswith("paddle-1.0-7-py3-none-")
    assert FILES.items() <= contents(result).items()
    assert list(contents(result))[-1] == RECORD
    assert f"{RECORD}.jws" not in contents(result)
    cli("check", result)
    assert "RECORD" not in fails("check", wheel)


BREAKS = {
    "hash": (lambda f: f.update({"paddle/empty": b"x"}), "paddle/empty"),
    "size": (
        lambda f: f.update({RECORD: f[RECORD].replace(b",5\n", b",6\n")}),
        "a,b.txt does not have the size",
    ),
    "unlisted": (lambda f: f.update({"paddle/extra.py": b""}), "paddle/extra.py"),
    "absent": (lambda f: f.pop("paddle/empty"), "RECORD lists paddle/empty"),
    "no RECORD": (lambda f: f.pop(RECORD), f"has no {RECORD}"),
    "bad RECORD": (lambda f: f.update({RECORD: b"one,two\n"}), "three fields"),
    "weak hash": (
        lambda f: f.update(wheel_contents(FILES, algorithm="md5")),
        "no sha256 or stronger",
    ),
    "dot dot": (lambda f: f.update({"../evil": b""}), "plain relative path"),
    "two places": (lambda f: f.update({"paddle-1.0.data/platlib/paddle/empty": b""}), "2 times"),
}


@pytest.mark.quick_cases(9)
@pytest.mark.parametrize(("harm", "message"), BREAKS.values(), ids=BREAKS)
@pytest.mark.parametrize("command", ["wheel", "check"])
def test_a_broken_wheel_names_the_member(xre4, command, harm, message):
    harm(files := wheel_contents(FILES))
    assert message in fails(command, write_wheel(files))
    assert not Path("wheelhouse").exists()


@pytest.mark.parametrize("command", ["wheel", "check"])
def test_a_damaged_or_misnamed_file_gets_a_message(xre4, command):
    wheel = make_wheel(FILES)
    data = wheel.read_bytes()
    wheel.write_bytes(data[:9000] + b"rot" + data[9003:])
    assert '"库".txt is damaged' in fails(command, wheel)
    wheel.write_bytes(data[:9000])
    assert "not a whole ZIP file" in fails(command, wheel)
    assert "not the name of a wheel" in fails(command, wheel.rename("paddle.zip"))
    assert "No such file" in fails(command, wheel)


@pytest.mark.parametrize("platform", ["win_amd64", "macosx_11_0_arm64", "musllinux_1_2_x86_64"])
def test_a_wheel_for_another_system_is_refused(xre4, platform):
    assert "not a wheel for Linux with glibc" in fails(
        "wheel", make_wheel(tag=f"py3-none-{platform}")
    )


def test_an_sdk_for_another_machine_is_refused(xre4):
    message = fails("wheel", make_wheel(), "--distro", "kylin")
    assert "the wheel is for x86_64, and the SDK of kylin for aarch64" in message


@pytest.mark.parametrize("size", [0, 1, 2**20 - 1, 2**20, 2**20 + 1, 5 * 2**20])
@pytest.mark.parametrize("pattern", [b"\0", noise(20_001)], ids=["zeros", "repeats"])
def test_chunked_deflate_round_trips(size, pattern):
    Path("in").write_bytes(data := (pattern * (size // len(pattern) + 1))[:size])
    member = deflate_file("in", Path("out"))
    assert zlib.decompress(Path("out").read_bytes(), -15) == data
    assert b"".join(inflated(member.packed, member.method)) == data
    assert member[2:5] == (zlib.crc32(data), size, hashlib.sha256(data).hexdigest())


@pytest.mark.slow
def test_more_than_65535_members():
    need("unzip")
    member = deflate_bytes(b"x")
    write_zip(Path("many.zip"), ((f"f{n}", member) for n in range(70_000)), 0)
    assert_strict_zip("many.zip")
    assert len(run("unzip", "-Z1", "many.zip").stdout.split()) == 70_000


@pytest.mark.slow
def test_more_than_4_gib():
    need("unzip")
    size, crc = 4097 << 20, 0
    with open("zeros", "wb") as file:
        file.truncate(size)
    for _ in range(4097):
        crc = zlib.crc32(bytes(1 << 20), crc)
    huge = Member(Span(Path("zeros"), 0, size), STORED, crc, size, "")
    write_zip(Path("huge.zip"), [("huge", huge), ("after", deflate_bytes(b"hello"))], 0)
    assert_strict_zip("huge.zip")
    assert run("unzip", "-p", "huge.zip", "after").stdout == "hello"
    assert f"{size} " in run("unzip", "-l", "huge.zip").stdout
    Path("huge.zip").unlink()


def test_no_mutation_gives_another_exception_or_passes_with_other_contents(xre4):
    wheel = make_wheel({"paddle/a.txt": "some text " * 30}, "py3-none-any")
    xre4.unlink()
    data, expected, chance, refused = wheel.read_bytes(), contents(wheel), random.Random(0), 0
    for _ in range(400):
        spoiled = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            spoiled[chance.randrange(len(data))] = chance.choice([0, 255, chance.randrange(256)])
        wheel.write_bytes(spoiled)
        if xpusdk.check([wheel]).error:
            refused += 1
        else:
            assert contents(wheel) == expected
    assert refused > 300


@pytest.mark.parametrize("in_place", [False, True])
def test_an_input_that_changes_in_mid_run_is_not_mixed(xre4, in_place):
    other = make_wheel({"paddle/a.txt": noise(1000, 2)}, folder="other")
    wheel = make_wheel({"paddle/a.txt": noise(1000, 1)})

    def change(event):
        if isinstance(event, xpusdk.Progress) and "packing" in event.task and other.exists():
            (shutil.copy if in_place else os.replace)(other, wheel)

    settings = xpusdk.Settings(report=change)
    if in_place:
        with pytest.raises(xpusdk.XpusdkError, match="was written to while"):
            xpusdk.wheel([wheel], settings)
        assert os.listdir("wheelhouse") == []
    else:
        assert contents(xpusdk.wheel([wheel], settings).wheels[0].path)["paddle/a.txt"] == noise(
            1000, 1
        )
