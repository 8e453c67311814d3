"""Records PyTorch's results and gradients for the graphs of cases_gradients.go, in pytorch.json. Needs torch.

Both sides draw their inputs from Go's rand.NewPCG(1, 2), in the same order. PyTorch computes in float64.
"""

import json
import math
import pathlib

import torch
import torch.nn.functional as F


class Builder:
    def __init__(self):
        self.state, self.parameters = 1 << 64 | 2, []

    def uniform(self):
        self.state = (self.state * 0x2360ED051FC65DA44385DF649FCCF645 + 0x5851F42D4C957F2D14057B7EF767814F) % 2**128
        high, low = divmod(self.state, 2**64)
        high = (high ^ high >> 32) * 0xDA942042E4DD58B5 % 2**64
        return ((high ^ high >> 48) * (low | 1) >> 32) % 2**24 / 2**23 - 1

    def floats(self, *shape, dtype=torch.float32):
        return torch.tensor([self.uniform() for _ in range(math.prod(shape))]).to(dtype).double().reshape(shape)

    def p(self, *shape, **options):
        self.parameters.append(self.floats(*shape, **options).requires_grad_())
        return self.parameters[-1]


def some(x, count):
    return x[[i * 2 % len(x) for i in range(count)]]


def using(x, f):
    return f(x)


def channels_last(f):
    return lambda x, *rest, **options: f(x.permute(0, 3, 1, 2), *rest, **options).permute(0, 2, 3, 1)


def rope(x, halves):
    angles = torch.tensor([1.0, 4, 7]).double()[:, None, None] * torch.tensor([1, 0.25, 0])
    turn = torch.polar(torch.tensor([1.25, 1.25, 1]).double().expand_as(angles), angles)
    if halves:
        y = torch.complex(x[..., :2], x[..., 2:4]) * turn[..., :2]
        return torch.cat([y.real, y.imag, x[..., 4:]], -1)
    return torch.view_as_real(torch.view_as_complex(x.reshape(3, 2, 3, 2)) * turn).flatten(2)


def attention(q, k, v, mask=None):
    q, k, v = (x.transpose(0, 1) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, mask, scale=0.75, enable_gqa=True).transpose(0, 1)


def adapter(b):
    x = b.p(2, 6)
    return F.linear(x, b.floats(5, 6, dtype=torch.float16)) + F.linear(2 * F.linear(x, b.p(2, 6)), b.p(5, 2))


def experts(x, weights, ids):
    return (weights[ids] @ x[..., None]).squeeze(-1)


TWO_SEQUENCES = torch.block_diag(torch.ones(3, 3), torch.ones(1, 1)).tril().bool()
SLOPES = torch.tensor([2**-4, 2**-8, 2**-2])[:, None, None]  # of 3 heads, as the ALiBi paper's code gives them
STRIDED = dict(stride=(1, 2), padding=(1, 2), dilation=(2, 1))
OVERLAPPING = dict(kernel_size=(3, 2), stride=(2, 1), padding=(1, 0))

FUNCTIONS = {
    "neg": torch.neg,
    "abs": torch.abs,
    "sqr": torch.square,
    "relu": F.relu,
    "sqrt": lambda x: (x + 1.125).sqrt(),
    "log": lambda x: (x + 1.125).log(),
    "exp": lambda x: (4 * x).exp(),
    "sin": lambda x: (8 * x).sin(),
    "cos": lambda x: (8 * x).cos(),
    "clamp": lambda x: x.clamp(-0.5, 0.25),
    "tanh": lambda x: (4 * x).tanh(),
    "sigmoid": lambda x: (8 * x).sigmoid(),
    "leaky_relu": lambda x: F.leaky_relu(x, 0.125),
    "gelu_quick": lambda x: 4 * x * (1.702 * 4 * x).sigmoid(),
}
BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div, "swiglu": lambda x, y: F.silu(x) * y}

CASES = {f"{name}/permuted": lambda b, f=f: f(b.p(3, 6).T) for name, f in FUNCTIONS.items()}
CASES |= {f"{name}/both broadcast": lambda b, f=f: f(b.p(2, 1, 3, 1), b.p(2, 1, 4) + 2) for name, f in BINARY.items()}
CASES |= {
    "silu/rows": lambda b: F.silu(4 * b.p(2, 17)),
    "gelu_tanh/rows": lambda b: F.gelu(4 * b.p(2, 17), approximate="tanh"),
    "gelu_erf/rows": lambda b: F.gelu(4 * b.p(2, 17)),
    "scale/used three times": lambda b: using(b.p(5), lambda x: 3 * x * x - x),
    "where_positive/broadcast": lambda b: b.p(3, 1) * (b.floats(6) > 0),
    "cast/F16 parameter": lambda b: using(b.p(2, 3, dtype=torch.float16), lambda x: x + (x.bfloat16() - x).detach()),
    "copy/views": lambda b: b.p(24).reshape(2, 3, 4).permute(2, 0, 1)[1:3].reshape(4, 3),
    "copy/overlapping slices": lambda b: using(b.p(2, 6), lambda x: x[:, :4] * x[:, 2:]),
    "sum/all": lambda b: some(b.p(3, 2, 3), 4).sum(),
    "sum/middle axis": lambda b: b.p(2, 3, 4).sum(1),
    "sum_rows/permuted": lambda b: b.p(4, 3).T.sum(-1),
    "sum_squares/all": lambda b: b.p(2, 9).square().sum(),
    "mean/all": lambda b: b.p(2, 3, 4).mean(),
    "mean/a symbol's axis": lambda b: some(b.p(3, 4), 5).mean(0),
    "max/each axis": lambda b: using(b.p(4, 5), lambda x: x.amax(0, True) + x.amax(1, True)),
    "argsort/as indices": lambda b: using(b.p(9), lambda x: x[x.argsort()]),
    "top_k/as indices": lambda b: b.p(20).topk(2).values,
    "argmax/as indices": lambda b: b.p(5, 2)[b.floats(4, 5).argmax(-1)],
    "rms_norm/plain": lambda b: F.rms_norm(b.p(5, 3).T, [5], eps=0.1),
    "rms_norm/weight": lambda b: F.rms_norm(b.p(2, 18), [18], b.p(18), 1e-5),
    "norm/weight and bias": lambda b: F.layer_norm(b.p(2, 2, 6), [6], b.p(6), b.p(6), 1e-5),
    "group_norm/images": lambda b: channels_last(F.group_norm)(b.p(2, 2, 2, 4), 2, b.p(4), b.p(4), 1e-3),
    "soft_max/plain": lambda b: (2 * b.p(2, 18)).softmax(-1),
    "soft_max/ALiBi": lambda b: (2 * b.p(3, 2, 4) + SLOPES * b.p(2, 4)).softmax(-1),
    "soft_max/logarithm": lambda b: (4 * b.p(2, 7)).log_softmax(-1),
    "diag_mask_inf/softmax": lambda b: b.p(2, 3, 5).masked_fill(torch.ones(3, 5).triu(2).bool(), -math.inf).softmax(-1),
    "cross_entropy/classes": lambda b: F.cross_entropy(4 * some(b.p(3, 7), 4), torch.tensor([5, 3, 1, -100]), reduction="none"),
    "cross_entropy/probabilities": lambda b: F.cross_entropy(b.p(2, 5), b.p(2, 5).softmax(-1), reduction="none"),
    "rope/pairs": lambda b: rope(b.p(3, 2, 6), False),
    "rope/halves": lambda b: rope(b.p(3, 2, 6), True),
    "causal_attention/heads of 16": lambda b: attention(b.p(4, 2, 16), b.p(4, 1, 16), b.p(4, 1, 16), TWO_SEQUENCES),
    "causal_attention/heads of 3": lambda b: attention(b.p(4, 2, 3), b.p(4, 1, 3), b.p(4, 1, 3), TWO_SEQUENCES),
    "mutual_attention/shared keys and values": lambda b: attention(b.p(3, 1, 4), *[b.p(3, 1, 4)] * 2),
    "mul_mat/a symbol's rows": lambda b: F.linear(some(b.p(3, 17), 4), b.p(2, 17)),
    "mul_mat/batches": lambda b: b.p(2, 4, 3, 2).mT @ b.p(2, 2, 3).repeat_interleave(2, 0).mT,
    "mul_mat/adapter": adapter,
    "out_prod/batches": lambda b: b.p(2, 3, 2).mT @ b.p(3, 4),
    "mul_mat_id/1 inputs": lambda b: experts(b.p(3, 1, 4), b.p(3, 2, 4), b.floats(3, 3).topk(2).indices),
    "mul_mat_id/2 inputs": lambda b: experts(b.p(3, 2, 4), b.p(3, 2, 4), b.floats(3, 3).topk(2).indices),
    "get_rows/repeats": lambda b: using(b.p(4, 3), lambda x: some(x, 5) + x.sum()),
    "set_rows/two": lambda b: b.p(4, 3).index_copy(0, torch.tensor([3, 1]), b.p(2, 3)),
    "add_rows/repeats": lambda b: b.p(3, 2).index_add(0, torch.tensor([0, 1, 0, 1]), b.p(4, 2)),
    "concat/three": lambda b: using(b.p(2, 2, 3), lambda x: torch.cat([x, b.p(2, 1, 3), x], 1)),
    "pad/two axes": lambda b: F.pad(b.p(2, 3), (2, 1, 1, 0)),
    "acc/inside": lambda b: b.p(3, 5) + F.pad(b.p(2, 2), (2, 1, 1, 0)),
    "tile/two axes": lambda b: b.p(2, 3, 2).tile(2, 1, 3),
    "upscale/2 by 3": lambda b: channels_last(F.interpolate)(b.p(1, 2, 3, 2), scale_factor=(2, 3)),
    "im2col/1D": lambda b: F.pad(b.p(5, 2), (0, 0, 1, 1)).unfold(0, 3, 2),
    "im2col/2D": lambda b: F.unfold(b.p(1, 3, 4, 2).permute(0, 3, 1, 2), (2, 3), **STRIDED).reshape(2, 6, -1).permute(2, 1, 0),
    "conv1d/stride 2": lambda b: F.conv1d(b.p(6, 2).T, b.p(3, 2, 3), stride=2, padding=1).T,
    "conv2d/a symbol's images": lambda b: channels_last(F.conv2d)(some(b.p(1, 3, 4, 2), 2), b.p(2, 2, 2, 3), **STRIDED),
    "pool2d/max": lambda b: channels_last(F.max_pool2d)(b.p(1, 4, 4, 2), **OVERLAPPING),
    "pool2d/average": lambda b: channels_last(F.avg_pool2d)(b.p(1, 4, 4, 2), **OVERLAPPING),
}


def numbers(*tensors):
    return [float(f"{x:.7g}") for t in tensors for x in t.flatten().tolist()]


lines = []
for name, build in CASES.items():
    b = Builder()
    result = build(b)
    gradients = torch.autograd.grad((result * b.floats(*result.shape)).sum(), b.parameters)
    lines.append(json.dumps(name) + ":" + json.dumps(dict(result=numbers(result), gradients=numbers(*gradients)), separators=(",", ":")))
pathlib.Path(__file__).with_name("pytorch.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
