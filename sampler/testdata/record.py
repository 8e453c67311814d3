"""Records the distributions that llama.cpp's sampler chain draws from.

Usage: python record.py PATH/TO/libllama.so > llamacpp.json
"""
import ctypes as c
import json
import math
import random
import sys


class Token(c.Structure):
    _fields_ = [("id", c.c_int32), ("logit", c.c_float), ("p", c.c_float)]


class Tokens(c.Structure):
    _fields_ = [("data", c.POINTER(Token)), ("size", c.c_size_t), ("selected", c.c_int64), ("sorted", c.c_bool)]


class Bias(c.Structure):
    _fields_ = [("id", c.c_int32), ("bias", c.c_float)]


lib = c.CDLL(sys.argv[1])
rng = random.Random(1)
logits = [round(rng.gauss(-3, 2), 4) for _ in range(300)]
best = sorted(range(len(logits)), key=lambda i: -logits[i])
history = [best[i] for i in (1, 1, 0, 2, 0, 30, 5, 0, 15, 15)]
DEFAULT = dict(LogitBias={}, PenaltyLastN=64, RepeatPenalty=1, FrequencyPenalty=0, PresencePenalty=0,
               TopK=40, TopP=0.95, MinP=0.05, Temperature=0.8)
CASES = {
    "default": {},
    "greedy": dict(Temperature=0),
    "greedy after penalty": dict(Temperature=0, RepeatPenalty=3),
    "hot": dict(Temperature=3),
    "top-k alone": dict(TopK=7, TopP=1, MinP=0),
    "top-p within top-k": dict(TopK=10, TopP=0.7, MinP=0),
    "top-p alone": dict(TopK=0, TopP=0.97, MinP=0, Temperature=1.5),
    "top-p zero": dict(TopP=0),
    "min-p alone": dict(TopK=0, TopP=1, MinP=0.02),
    "top-p tighter than min-p": dict(TopK=0, TopP=0.5, MinP=0.01),
    "min-p tighter than top-p": dict(TopK=0, TopP=0.99, MinP=0.2),
    "no cut": dict(TopK=0, TopP=1, MinP=0, Temperature=1),
    "no cut, cool": dict(TopK=0, TopP=1, MinP=0, Temperature=0.6, PresencePenalty=1),
    "penalties": dict(RepeatPenalty=1.3, FrequencyPenalty=0.2, PresencePenalty=0.4, MinP=0, TopP=1),
    "penalty window": dict(RepeatPenalty=1.5, FrequencyPenalty=-0.5, PenaltyLastN=7),
    "bias before penalty": dict(LogitBias={best[0]: -1.5, best[15]: 3, best[200]: 6}, RepeatPenalty=1.5),
}


def init(name, *args):
    function = getattr(lib, "llama_sampler_init_" + name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*args))


def distribution(s):
    n, f = len(logits), lambda key: c.c_float(s[key])
    biases = (Bias * len(s["LogitBias"]))(*s["LogitBias"].items())
    tokens = Tokens((Token * n)(*[(i, x, 0) for i, x in enumerate(logits)]), n, -1, False)
    for step in [
        init("logit_bias", n, len(biases), biases),
        init("penalties", n, s["PenaltyLastN"], f("RepeatPenalty"), f("FrequencyPenalty"), f("PresencePenalty")),
        init("top_k", s["TopK"]),
        init("top_p", f("TopP"), c.c_size_t(0)),
        init("min_p", f("MinP"), c.c_size_t(0)),
        init("temp", f("Temperature")),
        init("dist", 1),
    ]:
        for token in history:
            lib.llama_sampler_accept(step, token)
        lib.llama_sampler_apply(step, c.byref(tokens))
    return {t.id: float(f"{t.p:.6g}") for t in tokens.data[:tokens.size] if t.p > 0}


cases = [dict(Name=name, Changes=changes, Probabilities=distribution(DEFAULT | changes)) for name, changes in CASES.items()]
norm = math.log(math.fsum(map(math.exp, logits)))
print(json.dumps(dict(Logits=logits, History=history, Best=best[:5], LogSumExp=norm, Cases=cases), separators=(",", ":")))
