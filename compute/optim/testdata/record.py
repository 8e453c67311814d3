"""Records AdamW's weights after 2 and 100 steps, in pytorch.json. Needs torch and transformers."""

import json
import math
import pathlib

import torch
from transformers.optimization import get_cosine_with_min_lr_schedule_with_warmup

SETTINGS = dict(lr=0.01, betas=(0.9, 0.999), eps=1e-4, weight_decay=0.1)
SIZES = [34, 3]


class TransformersAdamW(torch.optim.Optimizer):
    """The update that Transformers 4 had as its own AdamW. Version 5 has dropped the class."""

    def __init__(self, params, correct_bias=True, **settings):
        super().__init__(params, settings)
        self.correct_bias = correct_bias

    def step(self):
        for group in self.param_groups:
            (beta1, beta2), lr = group["betas"], group["lr"]
            for p in group["params"]:
                s = self.state[p]
                s["t"] = s.get("t", 0) + 1
                s["m"] = beta1 * s.get("m", 0) + (1 - beta1) * p.grad
                s["v"] = beta2 * s.get("v", 0) + (1 - beta2) * p.grad**2
                size = lr * math.sqrt(1 - beta2 ** s["t"]) / (1 - beta1 ** s["t"]) if self.correct_bias else lr
                p.addcdiv_(s["m"], s["v"].sqrt() + group["eps"], value=-size)
                p.add_(p, alpha=-lr * group["weight_decay"])


def gradient(step, part):
    return torch.tensor([(math.sin(0.37 * step * (i + 1) + part) + 0.3) * 10 ** -(i % 5) for i in range(sum(SIZES))])


def run(kind=torch.optim.AdamW, extras=False, parts=1, narrow=None, weights=torch.float32, **settings):
    params = [p.to(weights).float().clone() for p in torch.tensor([math.cos(i) for i in range(sum(SIZES))]).split(SIZES)]
    groups = [dict(params=params[:1]), dict(params=params[1:], **(dict(weight_decay=0) if extras else {}))]
    optimizer = kind(groups, **SETTINGS | settings)
    schedule = extras and get_cosine_with_min_lr_schedule_with_warmup(optimizer, 10, 100, min_lr_rate=0.1)
    recorded = {}
    for step in range(1, 101):
        g = sum(gradient(step, part) for part in range(parts)) / parts
        if narrow:
            g = (g * 1024).to(narrow).float() / 1024
        for p, own in zip(params, g.split(SIZES)):
            p.grad = own.clone()
        if extras:
            torch.nn.utils.clip_grad_norm_(params, 3)
        if not (narrow and step % 7 == 0):  # GradScaler skips a step with an infinity
            optimizer.step()
        if extras:
            schedule.step()
        for p in params:
            p.copy_(p.to(weights))
        if step in (2, 100):
            recorded[step] = [round(w, 8) for w in torch.cat(params).tolist()]
    return recorded


runs = {
    "pytorch": run(),
    "transformers": run(TransformersAdamW),
    "transformers uncorrected": run(TransformersAdamW, correct_bias=False),
    "no momentum": run(betas=(0.0, 0.5)),
    "clipped, scheduled, matrices decay": run(extras=True),
    "accumulated": run(parts=3),
    "F16 gradients": run(narrow=torch.float16),
    "BF16 gradients": run(narrow=torch.bfloat16),
    "F16 weights": run(TransformersAdamW, narrow=torch.float16, weights=torch.float16),
}
lines = [f"{json.dumps(name)}:{json.dumps(values, separators=(',', ':'))}" for name, values in runs.items()]
pathlib.Path(__file__).with_name("pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
