"""Reads and writes captures as docs/captures.md specifies them, with none of cede's code."""

import ast
import ctypes
import json
import struct
import zlib
from dataclasses import dataclass, replace

MAGIC = b"\x89CEDE\r\n\x1a"
PIECE = 1 << 20
END, BEFORE, AFTER = 1, 2, 3

zstd = ctypes.CDLL("libzstd.so.1")
zstd.ZSTD_compress.restype = zstd.ZSTD_decompress.restype = ctypes.c_size_t


def transform(function, data, room, *more):
    out = ctypes.create_string_buffer(room)
    size = function(out, ctypes.c_size_t(room), data, ctypes.c_size_t(len(data)), *more)
    assert size <= room
    return out.raw[:size]


@dataclass(frozen=True)
class Block:
    kind: int
    blob: int
    index: int
    data: bytes

    def encode(self):
        frame = self.data and transform(zstd.ZSTD_compress, self.data, len(self.data) + 8192, 1)
        rest = struct.pack("<5I", self.kind, self.blob, self.index, len(self.data), len(frame))
        return struct.pack("<I", zlib.crc32(rest + frame)) + rest + frame


def header(version):
    start = MAGIC + struct.pack("<I", version)
    return start + struct.pack("<I", zlib.crc32(start))


class Capture:
    def __init__(self, path):
        data, at, self.blocks = path.read_bytes(), 16, []
        assert data[:at] == header(1)
        while at < len(data):
            checksum, kind, blob, index, size, stored = struct.unpack_from("<6I", data, at)
            assert checksum == zlib.crc32(data[at + 4 : at + 24 + stored])
            plain = transform(zstd.ZSTD_decompress, data[at + 24 : at + 24 + stored], size)
            self.blocks.append(Block(kind, blob, index, plain))
            at += 24 + stored
        assert self.blocks.pop() == Block(END, 0, len(self.blocks), b"")
        self.manifest = json.loads(self.blob(0))

    def blob(self, number, after=False):
        pieces = {}
        for kind in [BEFORE, AFTER] if after else [BEFORE]:
            pieces |= {b.index: b.data for b in self.blocks if (b.kind, b.blob) == (kind, number)}
        return b"".join(pieces[index] for index in range(len(pieces)))

    def code(self, key):
        return self.blob(self.manifest[key])

    def edit(self, kind, blob, change):
        """Replaces the data of a blob's first piece with change(data)."""
        (at,) = [
            i for i, b in enumerate(self.blocks) if (b.kind, b.blob, b.index) == (kind, blob, 0)
        ]
        self.blocks[at] = replace(self.blocks[at], data=change(self.blocks[at].data))

    def save(self, path, version=1):
        self.edit(BEFORE, 0, lambda _: json.dumps(self.manifest).encode())
        blocks = [*self.blocks, Block(END, 0, len(self.blocks), b"")]
        path.write_bytes(header(version) + b"".join(block.encode() for block in blocks))
        return path


def load_npy(path):
    """Returns an array's type, its shape and its values in a flat list."""
    data = path.read_bytes()
    start = 10 + int.from_bytes(data[8:10], "little")
    assert data[:8] == b"\x93NUMPY\x01\x00" and start % 64 == 0
    facts = ast.literal_eval(data[10:start].decode())
    code = {"f4": "f", "i4": "i", "u4": "I", "i8": "q", "u2": "H", "u1": "B"}[facts["descr"][1:]]
    return facts["descr"], facts["shape"], memoryview(data[start:]).cast(code).tolist()
