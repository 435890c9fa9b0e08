"""Build a real wheel from a dict, and look inside one."""

import base64
import csv
import hashlib
import io
import re
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import xpusdk
from support.commands import cli, run

INFO = "paddle-1.0.dist-info"


def record_row(name, data, algorithm="sha256"):
    digest = base64.urlsafe_b64encode(hashlib.new(algorithm, data).digest()).rstrip(b"=")
    return [name, f"{algorithm}={digest.decode()}", len(data)]


def wheel_contents(
    files,
    tag="py3-none-linux_x86_64",
    algorithm="sha256",
    newline="\n",
    name="paddle",
    version="1.0",
):
    pure, info = str(tag.endswith("any")).lower(), f"{name}-{version}.dist-info"
    files = {
        f"{name}/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        "Description-Content-Type: text/plain\n\nA test.\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: {pure}\nTag: {tag}\n\n",
        **files,
    }
    files = {path: data.encode() if isinstance(data, str) else data for path, data in files.items()}
    record = io.StringIO()
    rows = [record_row(path, data, algorithm) for path, data in files.items()]
    csv.writer(record, lineterminator=newline).writerows([*rows, [f"{info}/RECORD", "", ""]])
    return {**files, f"{info}/RECORD": record.getvalue().encode()}


def write_wheel(
    contents, tag="py3-none-linux_x86_64", folder="dist", stem="paddle-1.0", modes=None
):
    Path(folder).mkdir(exist_ok=True)
    path = Path(folder, f"{stem}-{tag}.whl")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in contents.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (modes or {}).get(name, 0)
            archive.writestr(member, data, zipfile.ZIP_DEFLATED)
    return path


def make_wheel(
    files=None, tag="py3-none-linux_x86_64", folder="dist", name="paddle", version="1.0", build=""
):
    stem = "-".join(filter(None, [name, version, build]))
    return write_wheel(
        wheel_contents(files or {}, tag, name=name, version=version), tag, folder, stem
    )


def edited(wheel, changes, folder="edited"):
    """A copy with some members replaced, or removed by None, and with a right RECORD."""
    files = {**contents(wheel), **changes}
    kept = {n: data for n, data in files.items() if data is not None and not n.endswith("/RECORD")}
    name, version, tag = Path(wheel).stem.split("-", 2)
    with zipfile.ZipFile(wheel) as archive:
        modes = {member.filename: member.external_attr for member in archive.infolist()}
    files = wheel_contents(kept, tag, name=name, version=version)
    return write_wheel(files, tag, folder, f"{name}-{version}", modes)


def assemble(wheel, *flags, out="wheelhouse", **options):
    """Whatever `wheel` writes must pass `check`."""
    cli("wheel", wheel, "-w", out, *flags, **options)
    (result,) = Path(out).iterdir()
    checked = xpusdk.check([result])
    assert checked.error is None, checked.error
    return result


def contents(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def libraries(wheel):
    return sorted(
        name.split("/")[-1] for name in contents(wheel) if name.startswith("paddle/libs/")
    )


def unpacked(wheel, folder="site"):
    with zipfile.ZipFile(wheel) as archive:
        for member in archive.infolist():
            Path(archive.extract(member, folder)).chmod(member.external_attr >> 16 & 0o777 or 0o644)
    return Path(folder).absolute()


def pip_install(wheel, *flags, folder="site"):
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--target", folder]
    run(*pip, *flags, wheel)
    return Path(folder).absolute()


def dynamic_section(data):
    """As readelf sees it: {"NEEDED": [...], "RUNPATH": [...]}."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        output = run("readelf", "-dW", file.name, env={"LC_ALL": "C"}).stdout
    found = {}
    for tag, value in re.findall(r"\((\w+)\).*\[(.*)\]", output):
        found.setdefault(tag, []).append(value)
    return found


def assert_strict_zip(path):
    """PyPI's and uv's rules: headers agree, and no byte lies outside a member or the directory."""
    with zipfile.ZipFile(path) as archive, open(path, "rb") as file:
        assert not archive.comment
        assert len(set(archive.namelist())) == len(archive.infolist())
        for member in archive.infolist():
            assert file.tell() == member.header_offset
            magic, _, flags, method, _, crc, packed, size, name_size, extra_size = struct.unpack(
                "<4s3H4I2H", file.read(30)
            )
            assert (magic, method, crc) == (b"PK\3\4", member.compress_type, member.CRC)
            assert flags == member.flag_bits in (0, 0x800)
            assert file.read(name_size).decode() == member.filename
            if extra_size:
                assert (packed, size, extra_size) == (0xFFFFFFFF, 0xFFFFFFFF, 20)
                size, packed = struct.unpack("<4x2Q", file.read(20))
            assert (size, packed) == (member.file_size, member.compress_size)
            assert not member.comment
            assert not member.is_dir()
            file.seek(packed, 1)
        assert file.tell() == archive.start_dir
        file.seek(-22, 2)
        assert file.read(4) == b"PK\5\6"
