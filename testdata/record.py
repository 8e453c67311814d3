"""Makes the tiny checkpoints beside this file, and records what Transformers computes from them.

Usage: python record.py [NAME...]    (needs torch, transformers and tokenizers)
"""

import copy
import json
import shutil
import sys
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

HERE = Path(__file__).parent
PROMPT = (
    "The godwit leaves the north in autumn and flies over the open sea for 11 days. "
    "It doesn't eat, drink or rest on the way, and it lands at a café by the shore.\n"
    "Then the bird sleeps, and in the spring it"
)
CORPUS = [
    PROMPT,
    "Why is the sky blue? The air scatters the short waves of light more than the long ones.",
    "Once upon a time there was a small bird that wanted to see the other side of the world.",
    "The user asks a question, the system sets the rules, and the assistant writes an answer.",
    "When the tide goes out, the birds walk over the mud and search for worms with their long bills.",
]
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
GREEDY_STEPS = 24
LEAST_MARGIN = 0.1  # between the two likeliest logits, so that rounding can't change the greedy text


def make_tokenizer(chat):
    controls = ["<|endoftext|>"] + (["<|im_start|>", "<|im_end|>"] if chat else [])
    tokenizer = Tokenizer(models.BPE())
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=False)
    digits_first = pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level])
    tokenizer.pre_tokenizer = digits_first if chat else byte_level  # SmolLM's rule, or GPT-2's
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=340, special_tokens=controls, initial_alphabet=byte_level.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=controls[0], eos_token=controls[-1], chat_template=CHATML if chat else None
    )


def randomize(model, tokenizer, dtype, seed):
    """Draws weights under which attention is sharp and the layers outweigh the embedding."""
    torch.manual_seed(seed)
    for name, p in model.named_parameters():
        if name.endswith("A_log"):
            p.normal_(-3, 0.5)  # a state lasts some tens of tokens
        elif name.endswith("norm.weight") and model.config.model_type in ("gemma3_text", "qwen3_5_text") and "linear_attn" not in name:
            p.normal_(0, 0.2)  # these are saved less 1
        elif model.config.model_type == "gemma4_text" and "q_norm" in name:
            p.normal_(0.3, 0.05)  # its scores have no scale
        elif name.endswith("bias"):
            p.normal_(0, 0.1)
        elif p.ndim == 1:
            p.normal_(1, 0.2)
        elif any(part in name for part in ("embed_tokens", "wte", "lm_head")):
            p.normal_(0, 0.3)
        elif "wpe" in name:
            p.normal_(0, 1)
        else:
            inputs = p.shape[0] if ".c_" in name else p.shape[-1]
            gain = 1.4 if any(part in name for part in ("q_proj", "k_proj", "c_attn")) else 1
            gain *= 3 if any(part in name for part in ("mlp.c_proj", "down_proj")) else 1
            p.normal_(0, gain / inputs**0.5)
    for name, p in model.named_parameters():
        if "gemma" in model.config.model_type and name.endswith("embed_tokens.weight"):
            p *= 0.2  # it is multiplied by the root of the width
        if "gemma" in model.config.model_type and name == "model.norm.weight":
            p += 4
    for name, buffer in model.named_buffers():
        if name.endswith("layer_scalar"):
            buffer.copy_(torch.empty(1).normal_(1, 0.2).to(dtype))
    head = model.lm_head.weight
    for i in range(len(tokenizer)):
        text = tokenizer.decode([i])
        if i in tokenizer.added_tokens_decoder or not (text.isascii() and text.isprintable()):
            head[i] *= 0.3  # keeps greedy text printable and endless
    head[len(tokenizer) :] *= 2  # so that a sampler that forgets to leave these out picks one
    for p in model.parameters():
        p.copy_(p.to(dtype))


def greedy(model, prompt, vocabulary):
    """Returns the tokens, or None if they make a weak test."""
    tokens, extra_row_won = [], model.config.vocab_size == vocabulary
    for _ in range(GREEDY_STEPS):
        logits = model(torch.tensor([prompt + tokens])).logits[0, -1]
        top = logits[:vocabulary].topk(2)
        if top.values[0] - top.values[1] < LEAST_MARGIN:
            return None
        extra_row_won |= logits.argmax().item() >= vocabulary
        tokens.append(top.indices[0].item())
    return tokens if extra_row_won and len(set(tokens)) >= GREEDY_STEPS // 2 else None


def record(name, config, tokenizer, dtype, shard_size="1GB", old_rope_fields=False):
    if sys.argv[1:] and name not in sys.argv[1:]:
        return
    config.bos_token_id, config.eos_token_id = tokenizer.bos_token_id, tokenizer.eos_token_id
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    prompt = tokenizer.encode(PROMPT)
    for seed in range(200):
        randomize(model, tokenizer, dtype, seed)
        if greedy(model, prompt, len(tokenizer)):
            break
    else:
        raise SystemExit(f"no seed makes {name} a good test")

    folder = HERE / name
    shutil.rmtree(folder, ignore_errors=True)
    copy.deepcopy(model).to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer.save_pretrained(folder)
    if old_rope_fields:  # as Transformers 4 saved them
        fields = json.loads((folder / "config.json").read_text())
        rope = fields.pop("rope_parameters")
        if "sliding_attention" in rope:
            fields["rope_local_base_freq"], rope = rope["sliding_attention"]["rope_theta"], rope["full_attention"]
        fields["rope_theta"] = rope.pop("rope_theta")
        fields["rope_scaling"] = None if rope["rope_type"] == "default" else rope
        (folder / "config.json").write_text(json.dumps(fields, indent=2, sort_keys=True) + "\n")

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    logits = model(torch.tensor([prompt])).logits[0]
    tokens = greedy(model, prompt, len(tokenizer))
    positions = [0, 1, 7, 33, 70, len(prompt) - 1]
    reference = {
        "prompt": PROMPT,
        "prompt_ids": prompt,
        "positions": positions,
        "logits": [[round(x, 5) for x in logits[p].tolist()] for p in positions],
        "greedy_ids": tokens,
        "greedy_text": tokenizer.decode(tokens),
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in reference.items()]
    (HERE / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print(name, "seed", seed, len(prompt), "prompt tokens", repr(reference["greedy_text"]))


def sized(**changes):
    fields = dict(
        vocab_size=347, hidden_size=64, intermediate_size=160, num_hidden_layers=2, num_attention_heads=4,
        num_key_value_heads=2, max_position_embeddings=1024, rms_norm_eps=1e-5, tie_word_embeddings=True,
    )
    return fields | changes


def llama_config(**changes):
    return transformers.LlamaConfig(**sized(**changes))


def record_families(chat):
    def small(**changes):
        return sized(intermediate_size=64, pad_token_id=None) | changes

    t, sliding, full = transformers, "sliding_attention", "full_attention"
    long_rope = dict(
        rope_type="longrope", rope_theta=10000.0, partial_rotary_factor=0.75, original_max_position_embeddings=104,
        short_factor=[1, 1.1, 1.3, 1.5, 2, 2.5], long_factor=[1, 1.5, 2, 4, 8, 9],
    )
    local_and_global = {sliding: dict(rope_type="default", rope_theta=500.0), full: dict(rope_type="linear", factor=8.0, rope_theta=20000.0)}
    gemma4 = dict(head_dim=16, global_head_dim=32, sliding_window=20, vocab_size_per_layer_input=347, num_key_value_heads=2)
    configs = {
        "tiny-qwen2": t.Qwen2Config(**small()),
        "tiny-qwen3": t.Qwen3Config(**small(head_dim=32)),
        "tiny-qwen3moe": t.Qwen3MoeConfig(**small(head_dim=16, num_experts=5, num_experts_per_tok=2, moe_intermediate_size=32, norm_topk_prob=True)),
        "tiny-smollm3": t.SmolLM3Config(**small(num_hidden_layers=4, intermediate_size=32)),
        "tiny-phi3": t.Phi3Config(**small(rope_parameters=long_rope, original_max_position_embeddings=104, sliding_window=110)),
        "tiny-gemma3": t.Gemma3TextConfig(**small(
            num_hidden_layers=6, intermediate_size=32, num_attention_heads=2, num_key_value_heads=1, head_dim=16, query_pre_attn_scalar=16,
            sliding_window=20, rope_parameters=local_and_global,
        )),
        "tiny-gemma4": t.Gemma4TextConfig(**small(
            **gemma4, num_hidden_layers=4, intermediate_size=32, layer_types=[sliding, full] * 2, num_kv_shared_layers=2,
            use_double_wide_mlp=True, hidden_size_per_layer_input=32, final_logit_softcapping=10.0,
        )),
        "tiny-gemma4moe": t.Gemma4TextConfig(**small(
            **gemma4, intermediate_size=32, layer_types=[sliding, full], hidden_size_per_layer_input=0, attention_k_eq_v=True,
            num_global_key_value_heads=1, enable_moe_block=True, num_experts=4, top_k_experts=2, moe_intermediate_size=32,
        )),
        "tiny-qwen35": t.Qwen3_5TextConfig(**small(
            num_hidden_layers=4, intermediate_size=32, head_dim=32, num_attention_heads=2, num_key_value_heads=1,
            linear_num_key_heads=2, linear_num_value_heads=4, linear_key_head_dim=16, linear_value_head_dim=16,
        )),
    }
    for name, config in configs.items():
        record(name, config, chat, torch.bfloat16, old_rope_fields=name in ("tiny-qwen2", "tiny-gemma3"))


def main():
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    plain, chat = make_tokenizer(chat=False), make_tokenizer(chat=True)

    gpt2 = transformers.GPT2Config(
        vocab_size=len(plain), n_embd=64, n_layer=2, n_head=4, n_positions=256, bos_token_id=0, eos_token_id=0
    )
    record("tiny-gpt2", gpt2, plain, torch.float16)

    rope = dict(rope_type="default", rope_theta=5000.0)
    record("tiny-llama", llama_config(rope_parameters=rope), chat, torch.bfloat16, old_rope_fields=True)

    rope = dict(
        rope_type="llama3", rope_theta=10000.0, factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0,
        original_max_position_embeddings=64,
    )
    llama3 = llama_config(rope_parameters=rope, intermediate_size=112, num_key_value_heads=1)
    record("tiny-llama3", llama3, chat, torch.bfloat16, old_rope_fields=True)

    rope = dict(rope_type="yarn", rope_theta=10000.0, factor=4.0, original_max_position_embeddings=256, attention_factor=1.25)
    yarn = llama_config(
        rope_parameters=rope, head_dim=32, intermediate_size=96, attention_bias=True, mlp_bias=True, tie_word_embeddings=False
    )
    record("tiny-yarn", yarn, chat, torch.float16, shard_size="120KB")
    record_families(chat)


main()
