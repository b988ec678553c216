"""Binary files, put together from the formats' descriptions."""

import struct

import numpy as np


def idx_bytes(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def htk_bytes(frames, order=">", compressed=False):
    count, size = frames.shape
    if not compressed:
        header = struct.pack(f"{order}iiHh", count, 100000, 4 * size, 9)
        return header + frames.astype(f"{order}f4").tobytes()
    scale = np.repeat([[4.0], [8.0]], size, axis=1).astype(f"{order}f4")
    header = struct.pack(f"{order}iiHh", count + 4, 100000, 2 * size, 9 | 0x400)
    return header + scale.tobytes() + (frames * 4 - 8).astype(f"{order}i2").tobytes()


def cbf_bytes(chunks):
    """Records of `x`, dense float32 of dimension 2, and `k`, sparse float64 of dimension 3."""
    content, table = b"nib_ktnc" + struct.pack("<I", 1), b""
    for chunk in chunks:
        lengths = [len(dense) for dense, _ in chunk]
        table += struct.pack("<qII", len(content), len(chunk), sum(lengths))
        content += np.array(lengths, "<u4").tobytes()
        for dense, _ in chunk:
            content += struct.pack("<I", len(dense)) + np.array(dense, "<f4").tobytes()
        for _, sparse in chunk:
            content += struct.pack("<Ii", len(sparse), sum(map(len, sparse)))
            content += np.array([v for sample in sparse for v in sample.values()], "<f8").tobytes()
            content += np.array([i for sample in sparse for i in sample], "<i4").tobytes()
            content += np.array([len(sample) for sample in sparse], "<i4").tobytes()
    streams = struct.pack("<BI1sBIBI1sBI", 0, 1, b"x", 0, 2, 1, 1, b"k", 1, 3)
    header = b"nib_ktnc" + struct.pack("<II", len(chunks), 2) + streams + table
    return content + header + struct.pack("<q", len(content))
