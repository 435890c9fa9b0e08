"""Archives as vendors pack them."""

import bz2
import gzip
import io
import lzma
import os
import random
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
import zstandard

import xpusdk
from support.archives import entry, link, noise, offer, pin, snapshot, tar
from support.commands import AS_PLAIN_USER, as_json, cli, need, run
from xpusdk.fetcher.archives import limits

MEMBERS = [
    entry("sdk/include/a.h", noise(3000)),
    entry("sdk/include/tool", b"#!/bin/sh\n", mode=0o755),
    link("sdk/include/b.h", "a.h"),
]
PLAIN = tar(*MEMBERS)


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for header, data in MEMBERS:
            info = zipfile.ZipInfo(header.name)
            info.external_attr = (0o120777 if header.issym() else 0o100000 | header.mode) << 16
            archive.writestr(info, header.linkname or data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def renamed(old, new):
    return [
        entry(
            each.name.replace(old, new, 1), data, each.type, mode=each.mode, linkname=each.linkname
        )
        for each, data in MEMBERS
    ]


def fetched(data):
    tree_hash = pin(data).tree
    shutil.rmtree("xpu", ignore_errors=True)
    xpusdk.fetch()
    return tree_hash, snapshot("xpu", "include")


def refusal(data):
    offer(data)
    error = xpusdk.lock().error
    assert "[pins" not in Path("sdk.lock.toml").read_text()
    return str(error)


SAME = {
    "gz": gzip.compress(PLAIN),
    "bz2": bz2.compress(PLAIN),
    "xz": lzma.compress(PLAIN),
    "zst": zstandard.compress(PLAIN[:999]) + zstandard.compress(PLAIN[999:]),
    "zip": zipped(),
    "several gzip members": b"".join(
        gzip.compress(PLAIN[i : i + 700]) for i in range(0, len(PLAIN), 700)
    ),
    "trailing NULs": gzip.compress(PLAIN) + bytes(5000),
    "./ prefixes": tar(entry("./", kind=tarfile.DIRTYPE), *renamed("sdk", "./sdk")),
    "pax global header": tar(*MEMBERS, pax_headers={"comment": "abc"}),
    "macOS files": tar(entry("._sdk", b"x"), entry("sdk/include/._a.h", b"x"), *MEMBERS),
    "folder 0555": tar(entry("sdk/include", kind=tarfile.DIRTYPE, mode=0o555), *MEMBERS),
}


@pytest.mark.quick_cases(7)
@pytest.mark.parametrize("data", SAME.values(), ids=SAME)
def test_the_packing_does_not_matter(data):
    assert fetched(data) == fetched(PLAIN)


@pytest.mark.parametrize("top", ["output/", ""])
def test_the_top_folder_may_have_any_name_or_be_absent(top):
    data = tar(*renamed("sdk/", top), entry(f"{top}README", b"x"))
    assert fetched(data)[1] == fetched(PLAIN)[1]


DAMAGED = {
    "bad CRC": (SAME["gz"][:-8] + bytes(4) + SAME["gz"][-4:], "damaged"),
    "gzip cut": (SAME["gz"][:-200], "cut short"),
    "gzip trailer cut": (SAME["gz"][:-3], "cut short"),
    "xz cut": (SAME["xz"][:-20], "cut short"),
    "zst cut": (SAME["zst"][:-5], "cut short"),
    "zip cut": (SAME["zip"][:-30], "cut short"),
    "tar cut at a header": (gzip.compress(PLAIN[:3584]), "no closing block"),
    "tar cut in a file": (PLAIN[:2000], "cut short"),
    "bad header": (PLAIN[:3584] + b"x" * 512 + PLAIN[4096:], "damaged"),
    "zeroed header": (PLAIN[:3584] + bytes(512) + PLAIN[4096:], "damaged"),
    "empty": (b"", "not a tar or zip"),
    "dot dot": (tar(*MEMBERS, entry("sdk/../../evil")), "leaves the archive"),
    "absolute": (tar(*MEMBERS, entry("/evil")), "leaves the archive"),
    "below a link": (tar(*MEMBERS, link("sdk/up", "../.."), entry("sdk/up/evil")), "not a folder"),
    "copied link leaves": (tar(link("sdk/include/a", "../../x")), "leaves the SDK tree"),
    "copied absolute link": (tar(link("sdk/include/a", "/opt/x")), "leaves the SDK tree"),
    "copied device": (tar(entry("sdk/include/a", kind=tarfile.CHRTYPE)), "a device"),
    "glob matches nothing": (tar(entry("sdk/inc/a.h"), entry("sdk/b")), "sdk holds b, inc"),
    "too deep": (tar(entry("a/" * 200 + "b")), "nested folders"),
    "too many bytes": (entry("sdk/big", size=2**40)[0].tobuf(), "unpacked bytes"),
}


@pytest.mark.parametrize(("data", "message"), DAMAGED.values(), ids=DAMAGED)
def test_a_bad_archive_is_never_pinned(data, message):
    assert message in refusal(data)


def test_too_many_members_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_MEMBERS", 50)
    assert "limit of 50 members" in refusal(tar(*(entry(f"sdk/include/{n}") for n in range(51))))


def test_odd_members_outside_the_copied_part_are_no_obstacle():
    odd = [link("sdk/bin/sh", "/bin/sh"), entry("sdk/dev/xpu0", kind=tarfile.CHRTYPE)]
    assert fetched(tar(*odd, *MEMBERS))[1] == fetched(PLAIN)[1]


def as_gnu_tar(data):
    shutil.rmtree("oracle", ignore_errors=True)
    Path("oracle").mkdir()
    Path("oracle.tar").write_bytes(data)
    run("tar", "xf", "oracle.tar", "-C", "oracle")
    # An SDK tree has no link that leads to nothing.
    found = snapshot("oracle/sdk", "include").items()
    return {path: each for path, each in found if os.path.exists(f"oracle/sdk/{path}")}


def test_hard_links_and_repeated_members_are_as_gnu_tar_makes_them():
    data = tar(
        *MEMBERS,
        entry("sdk/include/hard.h", kind=tarfile.LNKTYPE, linkname="sdk/include/a.h"),
        entry("sdk/include/a.h", b"second"),
        entry("sdk/include/b.h", b"replaces the link, and is not written through it"),
    )
    assert fetched(data)[1] == as_gnu_tar(data)


@pytest.mark.parametrize("form", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_are_kept_byte_for_byte_in_any_locale(form):
    names = ["x" * 200 + "/" + "y" * 200, "昆仑.h", os.fsdecode("芯片.h".encode("gbk"))]
    pin(data := tar(*(entry(f"sdk/include/{name}", b"x") for name in names), format=form))
    cli("fetch", env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert snapshot("xpu", "include") == as_gnu_tar(data)


def test_umask_and_a_plain_user_change_nothing():
    need(*AS_PLAIN_USER[:1])
    expected = fetched(PLAIN)
    run("rm", "-r", "xpu", "store")
    offer(SAME["folder 0555"])
    options = {"under": AS_PLAIN_USER, "umask": 0o077}
    tree_hash = as_json("lock", **options)["pinned"][0]["tree"]
    cli("fetch", **options)
    assert (tree_hash, snapshot("xpu", "include")) == expected
    run(*AS_PLAIN_USER, "rm", "-r", "xpu", "store")


def grow_random_tree(root, chance):
    folders, files = [root], []
    root.mkdir(parents=True)
    for number in range(30):
        name = "".join(chance.choices("ab-. *[库", k=chance.choice([1, 5, 60])))
        path, kind = chance.choice(folders) / f"n{number}{name}", chance.randrange(7)
        if kind == 0:
            path.mkdir()
            folders.append(path)
        elif kind == 1:
            path.symlink_to(
                os.path.relpath(chance.choice([*files, root / "dangling"]), path.parent)
            )
        elif kind == 2 and files:
            os.link(chance.choice(files), path)
        else:
            with path.open("wb") as file:
                file.seek(chance.choice([0, 0, 0, 2_000_000]))
                file.write(chance.randbytes(chance.choice([0, 1, 511, 512, 70000])))
            path.chmod(chance.choice([0o644, 0o755, 0o400, 0o700]))
            files.append(path)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("seed", range(8))
def test_random_trees_equal_gnu_tars_however_they_are_packed(seed):
    grow_random_tree(Path("source/sdk/include"), random.Random(seed))
    results = []
    for flags in (
        ["-z", "--format=gnu", "--sparse"],
        ["--format=pax", "--sparse", "--sort=name"],
        ["--hard-dereference"],
    ):
        run("tar", "-cf", "packed", *flags, "-C", "source", "./sdk")
        data = Path("packed").read_bytes()
        results.append(fetched(data))
        assert results[-1] == (results[0][0], as_gnu_tar(data))
