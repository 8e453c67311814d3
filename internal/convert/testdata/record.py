"""Records what llama.cpp's converter makes of the tiny checkpoints.

Usage: python record.py PATH/TO/llama.cpp    (needs its converter's requirements)

MODEL.txt has a line for each of the architecture's keys, and for each tensor of each file type:
its name, type, shape, and the CRC-32 of its data.
"""

import runpy
import sys
import tempfile
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
llama_cpp = Path(sys.argv[1])
sys.path[:0] = [str(llama_cpp), str(llama_cpp / "gguf-py")]

import conversion.base
import gguf

# The converter knows a pre-tokenizer only by a hash of its vocabulary, and GPT-2's context by an old name.
conversion.base.TextModel.get_vocab_base_pre = lambda self, tokenizer: "gpt-2"
load_hparams = conversion.base.ModelBase.load_hparams


def with_n_ctx(*args, **kwargs):
    hparams = load_hparams(*args, **kwargs)
    return hparams | {"n_ctx": hparams["n_positions"]} if "n_positions" in hparams else hparams


conversion.base.ModelBase.load_hparams = staticmethod(with_n_ctx)

for config in [HERE.parents[2] / f"testdata/tiny-{name}/config.json" for name in ["gpt2", "llama", "llama3", "yarn"]]:
    lines = []
    for file_type in ["F32", "F16", "BF16", "Q8_0"]:
        with tempfile.NamedTemporaryFile(suffix=".gguf") as out:
            sys.argv = ["", str(config.parent), "--outfile", out.name, "--outtype", file_type.lower()]
            runpy.run_path(str(llama_cpp / "convert_hf_to_gguf.py"), run_name="__main__")
            reader = gguf.GGUFReader(out.name)
            prefixes = (reader.fields["general.architecture"].contents() + ".", "general.architecture", "general.file_type")
            for key, field in reader.fields.items():
                if key.startswith(prefixes) and (file_type == "F32" or key == "general.file_type"):
                    lines.append(f"{file_type} key {key} {field.types[0].name.lower()} {field.contents()}")
            for t in reader.tensors:
                shape = "x".join(str(n) for n in reversed(t.shape))
                content = ",".join(map(str, t.data)) if t.name == "rope_freqs.weight" else f"{zlib.crc32(t.data):08x}"
                lines.append(f"{file_type} tensor {t.name} {t.tensor_type.name} {shape} {content}")
    (HERE / f"{config.parent.name}.txt").write_text("\n".join(lines) + "\n")
