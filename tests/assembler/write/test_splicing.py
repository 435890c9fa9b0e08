"""A patched library keeps most of its compressed bytes. Python's own zlib is the judge."""

import random
import zlib
from pathlib import Path

import pytest

from xpusdk.assembler.read.member import Span, deflate_file
from xpusdk.assembler.write.splicing import reusable_parts

MIB = 1 << 20


@pytest.fixture(scope="module")
def code():
    chance = random.Random(1)
    words = [chance.randbytes(chance.randrange(2, 12)) for _ in range(3000)]
    piece = b"".join(chance.choices(words, k=200_000))
    # Bytes that do not compress become stored blocks, and zeros become very long ones.
    return piece * 2 + chance.randbytes(100_000) + piece * 5 + bytes(300_000) + piece * 5


def spliced(old, new, level=1, strategy=zlib.Z_DEFAULT_STRATEGY):
    """How many bytes of `new` were not compressed again."""
    deflater = zlib.compressobj(level, wbits=-15, strategy=strategy)
    stream = deflater.compress(old) + deflater.flush()
    for name, data in (("old", old), ("new", new), ("zip", b"head" + stream + b"tail")):
        Path(name).write_bytes(data)
    parts = reusable_parts(Span(Path("zip"), 4, len(stream)), "old", Path("new"))
    member = deflate_file("new", Path("out"), reused=parts)
    inflater = zlib.decompressobj(-15)
    assert inflater.decompress(Path("out").read_bytes()) == new
    assert inflater.eof
    assert not inflater.unused_data
    assert (member.size, member.crc) == (len(new), zlib.crc32(new))
    return sum(part.end - part.start for part in parts)


@pytest.mark.quick_cases(1)
@pytest.mark.parametrize("places", [[], [100], [MIB - 1, -1], [8 * MIB], [0, 7 * MIB - 1, -1]])
def test_what_lies_between_the_changes_is_reused(code, places):
    new = bytearray(code)
    for place in places:
        new[place] ^= 1
    assert spliced(code, bytes(new) + b"a new segment") > len(code) // 3


def test_a_file_that_was_cut_short_or_shifted_is_right_too(code):
    assert spliced(code, code[: 9 * MIB]) > 4 * MIB
    assert spliced(code, b"shifted" + code) == 0


@pytest.mark.parametrize(("level", "strategy"), [(0, zlib.Z_DEFAULT_STRATEGY), (1, zlib.Z_FIXED)])
def test_a_stream_whose_joints_cannot_be_found_is_compressed_again(code, level, strategy):
    old = code[-6 * MIB :]
    assert spliced(old, old + b"more", level, strategy) == 0
