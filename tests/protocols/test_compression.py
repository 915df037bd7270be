import gzip
import random
import zlib

import pytest

from tracer.model.compression import Decompressor, zstd

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("coding", PACKERS)
@pytest.mark.parametrize("size", [0, 2**16 - 1, 2**16, 2**16 + 1, 2**17, 2**20 + 5])
@pytest.mark.parametrize("read", [7, 4096, 2**22])
def test_members_of_any_size_come_out_whole_however_they_arrive(coding, size, read):
    plain = random.Random(size).randbytes(300).ljust(size, b"a")[:size]
    packed, reader = PACKERS[coding](plain) * 2, Decompressor(coding)
    pieces = [reader.feed(packed[at : at + read]) for at in range(0, len(packed), read)]
    assert b"".join(pieces) == plain * 2
