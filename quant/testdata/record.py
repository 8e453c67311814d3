"""Records what ggml's reference code decodes and encodes.

Usage: python record.py PATH/TO/libggml-base.so    (needs numpy)

TYPE.blocks holds random blocks, and TYPE.values the float32 values that ggml decodes them to.
source.values holds floats, and TYPE.encoded the bytes that ggml encodes them to.
types.json gives each type id's name, values per block and bytes per block.
"""

import ctypes
import json
import sys
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
ggml = ctypes.CDLL(sys.argv[1])
ggml.ggml_type_name.restype = ctypes.c_char_p
random = np.random.default_rng(1)

types = {}
for i in range(43):
    if ggml.ggml_blck_size(i):
        types[ggml.ggml_type_name(i).decode()] = dict(id=i, values=ggml.ggml_blck_size(i), bytes=ggml.ggml_type_size(i))
(HERE / "types.json").write_text("{\n" + ",\n".join(f'"{k}": {json.dumps(v)}' for k, v in types.items()) + "\n}\n")


def call(function, source, result, values):
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (source, result)]
    getattr(ggml, function)(*pointers, ctypes.c_int64(values))
    return result


def decode(name, blocks):
    function = {"f16": "ggml_fp16_to_fp32_row", "bf16": "ggml_bf16_to_fp32_row"}.get(name, "dequantize_row_" + name)
    values = len(blocks) // types[name]["bytes"] * types[name]["values"]
    return call(function, blocks, np.empty(values, "<f4"), values)


for name in "f16 bf16 q4_0 q4_1 q5_0 q5_1 q8_0 q2_K q3_K q4_K q5_K q6_K iq4_nl iq4_xs".split():
    size, count = types[name]["bytes"], 1024 // types[name]["values"]
    blocks = [np.zeros(size, np.uint8), np.full(size, 0x80, np.uint8)]  # zero and denormal scales
    while len(blocks) < count + 2:
        block = random.integers(0, 256, size, np.uint8)
        if np.isfinite(decode(name, block)).all():  # the bits of a computed NaN depend on the CPU
            blocks.append(block)
    blocks = np.concatenate(blocks)
    blocks.tofile(HERE / f"{name.upper()}.blocks")
    decode(name, blocks).tofile(HERE / f"{name.upper()}.values")

ties = np.concatenate([[127], np.arange(-15, 14) + 0.5, [0.49999997, -0.49999997]])
edges = [0, -0.0, 65504, 65519.996, 65520, -65520, 2**-14, 2**-14 - 2**-26, 2**-24, 2**-25, 1.5 * 2**-24, 1.0001 * 2**-25]
half_ties = [1 + k * 2.0**-bits for bits in (8, 11) for k in range(10)]
scaled = [random.normal(0, 10.0**power, 64) for power in range(-10, 6)]
source = np.concatenate([ties, np.zeros(32), np.full(32, -3.0), edges, half_ties, *scaled]).astype("<f4")
source.tofile(HERE / "source.values")
for name, function in dict(f16="ggml_fp32_to_fp16_row", bf16="ggml_fp32_to_bf16_row_ref", q8_0="quantize_row_q8_0_ref").items():
    size = len(source) // types[name]["values"] * types[name]["bytes"]
    call(function, source, np.empty(size, np.uint8), len(source)).tofile(HERE / f"{name.upper()}.encoded")
