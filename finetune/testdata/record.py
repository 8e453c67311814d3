"""Records loss curves and an adapter from PyTorch and PEFT.

usage: record.py GPT2_CHECKPOINT WIKITEXT LLAMA_CPP_FOLDER
"""
import json
import math
import pathlib
import subprocess
import sys
import tempfile

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

HERE = pathlib.Path(__file__).resolve().parent
TINY = HERE.parent.parent / "testdata"
gpt2, wikitext, llama_cpp = sys.argv[1:]
STEPS, BATCH, CONTEXT = 20, 2, 64
FABLE = " ".join(f"The godwit flew {i * i % 97} miles, and rested for {i % 7} days." for i in range(150))


def load(path):
    return AutoModelForCausalLM.from_pretrained(path, dtype=torch.float32).eval()  # no dropout


def curve(model, path, text, rate):
    ids = torch.tensor(AutoTokenizer.from_pretrained(path)(text)["input_ids"])
    pieces = ids.unfold(0, CONTEXT + 1, CONTEXT)
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = [{"params": [p for p in trained if p.dim() > 1]}, {"params": [p for p in trained if p.dim() == 1], "weight_decay": 0}]
    optimizer, warmup, losses = torch.optim.AdamW(groups, lr=rate, weight_decay=0.1), STEPS // 10, []
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda s: s / warmup if s < warmup else 0.1 + 0.45 * (1 + math.cos(math.pi * (s - warmup) / (STEPS - warmup))))
    for step in range(STEPS):
        batch = pieces[step * BATCH:][:BATCH]
        loss = torch.nn.functional.cross_entropy(model(batch[:, :-1]).logits.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1)
        optimizer.step(), schedule.step(), optimizer.zero_grad()
        losses.append(round(loss.item(), 5))
    return losses


def adapted(path):
    """An adapter of rank 8 whose A, in each matrix, has sin(i*i)/8 at its place i."""
    model = get_peft_model(load(path), LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")).eval()
    for name, p in model.named_parameters():
        if "lora_A" in name:
            p.data = (torch.arange(p.numel(), dtype=torch.float64).square().sin() / 8).float().view_as(p)
    return model


curves = {"gpt2": curve(load(gpt2), gpt2, open(wikitext, "rb").read(20000).decode(), 5e-5)}
for name in ("tiny-gpt2", "tiny-llama", "tiny-yarn"):
    curves[name] = curve(load(TINY / name), TINY / name, FABLE, 2e-3)
    curves[name + " adapter"] = curve(adapted(TINY / name), TINY / name, FABLE, 5e-3)
(HERE / "curves.json").write_text(json.dumps(curves) + "\n")

# A random adapter for every matrix of a model, the embedding and the head too, as llama.cpp converts it.
torch.manual_seed(0)
targets = ["embed_tokens", "lm_head"] + [kind + "_proj" for kind in ("q", "k", "v", "o", "gate", "up", "down")]
model = get_peft_model(load(TINY / "tiny-yarn"), LoraConfig(r=3, lora_alpha=5, target_modules=targets)).eval()
for name, p in model.named_parameters():
    if "lora_" in name:
        p.data = torch.randn_like(p) / 8
with tempfile.TemporaryDirectory() as folder:
    folder += "/tiny-yarn-lora"  # the converter copies this name, and any path in the README
    model.save_pretrained(folder, save_embedding_layers=False)
    pathlib.Path(folder, "README.md").unlink()
    subprocess.run([sys.executable, llama_cpp + "/convert_lora_to_gguf.py", "--base", "tiny-yarn", "--outtype", "f32",
                    "--outfile", "tiny-yarn-lora.gguf", folder], check=True, cwd=TINY)
ids = json.loads((TINY / "tiny-yarn.json").read_text())["prompt_ids"]
(TINY / "tiny-yarn-lora.json").write_text(json.dumps([round(x, 5) for x in model(torch.tensor([ids])).logits[0, -1].tolist()]) + "\n")
