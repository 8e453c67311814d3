"""Writes the test files with ggml's own Python writer.

Usage: python record.py    (needs gguf and numpy)
"""

from pathlib import Path

import gguf
import numpy as np

HERE = Path(__file__).parent
T = gguf.GGUFValueType


def finish(writer):
    writer.add_tensor("matrix", np.arange(6, dtype="<f4").reshape(2, 3))
    writer.add_tensor("blocks", np.arange(68, dtype=np.uint8).reshape(2, 34), raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.add_tensor("four", np.arange(48, dtype="<f2").reshape(1, 2, 3, 8))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


writer = gguf.GGUFWriter(HERE / "values.gguf", "test")
for kind, value in [
    (T.UINT8, 200), (T.INT8, -100), (T.UINT16, 60000), (T.INT16, -30000), (T.UINT32, 4000000000), (T.INT32, -2000000000),
    (T.UINT64, 2**64 - 1), (T.INT64, -(2**62)), (T.FLOAT32, 0.1), (T.FLOAT64, 0.1), (T.BOOL, True), (T.STRING, "naïve\0"),
]:
    name = kind.name.lower()
    writer.add_key_value(name, value, kind)
    writer.add_key_value(name + "s", [value, type(value)()], T.ARRAY, sub_type=kind)
finish(writer)

finish(gguf.GGUFWriter(HERE / "set.gguf", "test", split_max_tensors=2, small_first_shard=True))
finish(gguf.GGUFWriter(HERE / "big-endian.gguf", "test", endianess=gguf.GGUFEndian.BIG))
