"""Makes the tiny Whisper checkpoint beside this file, and records what OpenAI's decoder makes of it.

Usage: python record_whisper.py WHISPER_CPP    (a built checkout; needs torch, transformers and openai-whisper)
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tiktoken
import torch
import transformers
import whisper
from tokenizers import Tokenizer, processors
from transformers.convert_slow_tokenizer import bytes_to_unicode

HERE = Path(__file__).parent
FOLDER = HERE / "tiny-whisper"
WIDTH, HEADS, LAYERS, CONTEXT, BANDS = 32, 2, 2, 160, 128
ALIGNMENT_HEADS = [[0, 1], [1, 0], [1, 1]]
PROMPT = "The godwit leaves the north in autumn and flies over the open sea for 11 days, to a café by the shore. Why is the sky blue? " * 2
CONTROLS = (
    ["<|endoftext|>", "<|startoftranscript|>"]
    + [f"<|{code}|>" for code in list(whisper.tokenizer.LANGUAGES)[:99]]
    + ["<|translate|>", "<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]
)
TIMES = [f"<|{i * 0.02:.2f}|>" for i in range(1501)]
RENAMES = [
    ("encoder.positional_embedding", "encoder.embed_positions.weight"), ("decoder.positional_embedding", "decoder.embed_positions.weight"),
    ("token_embedding", "embed_tokens"), ("blocks", "layers"), ("mlp.0", "fc1"), ("mlp.2", "fc2"), ("mlp_ln", "final_layer_norm"),
    ("cross_attn_ln", "encoder_attn_layer_norm"), (".attn_ln", ".self_attn_layer_norm"), ("cross_attn.", "encoder_attn."), (".attn.", ".self_attn."),
    ("query", "q_proj"), ("key", "k_proj"), ("value", "v_proj"), (".out.", ".out_proj."), ("ln_post", "layer_norm"), (".ln.", ".layer_norm."),
]


def make_tokenizers():
    """Returns tiny-gpt2's text tokens with Whisper's controls, for Transformers and for OpenAI."""
    file = json.loads((HERE / "tiny-gpt2/tokenizer.json").read_text())
    vocab = {text: i - 1 for text, i in file["model"]["vocab"].items() if i > 0}
    file["model"]["vocab"], file["added_tokens"], file["post_processor"] = vocab, [], None
    saved = Tokenizer.from_str(json.dumps(file))
    saved.add_special_tokens(CONTROLS)  # as in older checkpoints, the timestamps have rows and no tokens
    saved.post_processor = processors.TemplateProcessing(
        single="<|startoftranscript|> <|notimestamps|> $A <|endoftext|>", special_tokens=[(t, saved.token_to_id(t)) for t in CONTROLS[:2] + CONTROLS[-1:]]
    )
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    encoding = tiktoken.Encoding(
        "tiny",
        pat_str=r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+""",
        mergeable_ranks={bytes(byte_of[c] for c in text): i for text, i in vocab.items()},
        special_tokens={text: len(vocab) + i for i, text in enumerate(CONTROLS + TIMES)},
    )
    whisper.tokenizer.get_encoding = lambda name, num_languages: encoding
    whisper.model.Whisper.is_multilingual, whisper.model.Whisper.num_languages = True, 99
    return saved, whisper.tokenizer.get_tokenizer(True, language="es", task="transcribe")


def make_model(tokenizer, seed):
    """Draws weights under which text, timestamps and the end all turn up."""
    torch.manual_seed(seed)
    end, first_time = tokenizer.eot, tokenizer.timestamp_begin
    dims = whisper.model.ModelDimensions(BANDS, 1500, WIDTH, HEADS, LAYERS, first_time + len(TIMES), CONTEXT, WIDTH, HEADS, LAYERS)
    model = whisper.model.Whisper(dims).eval()
    for name, p in model.named_parameters():
        if name.endswith("bias"):
            p.normal_(0, 0.1)
        elif p.ndim == 1:
            p.normal_(1, 0.2)
        elif "embedding" in name:
            p.normal_(0, 8 if name == "decoder.positional_embedding" else 0.7)
        else:
            gain = 3 if any(part in name for part in ("mlp.2", "attn.out", "cross_attn.query")) else 1.4
            p.normal_(0, gain / p[0].numel() ** 0.5)
    rows, norm = model.decoder.token_embedding.weight, model.decoder.ln
    norm.weight[0], norm.bias[0] = 0, 4  # so that a row's first value is a bias of its logit
    rows[:, 0], rows[end, 0], rows[end + 1 : first_time, 0], rows[first_time:, 0] = 0, 1.1, -5, -0.8
    for i in range(end):
        if not (tokenizer.decode([i]).isascii() and tokenizer.decode([i]).isprintable()):
            rows[i, 0] = -5
    model.load_state_dict({name: p.half().float() for name, p in model.state_dict().items()})
    heads = torch.zeros(LAYERS, HEADS, dtype=torch.bool)
    heads[tuple(zip(*ALIGNMENT_HEADS))] = True
    model.register_buffer("alignment_heads", heads.to_sparse(), persistent=False)
    return model


def features():
    frame, band = torch.arange(3000, dtype=torch.float64), torch.arange(BANDS, dtype=torch.float64)[:, None]
    return torch.sin(frame * (band + 1) / 997 + band * band).float()


def decode(model, mel, **options):
    result = whisper.decode(model, mel, whisper.DecodingOptions(fp16=False, **options))
    return dict(tokens=result.tokens, mean_logprob=result.avg_logprob, no_speech=result.no_speech_prob,
                compression=result.compression_ratio, language=result.language)


def searches(model, mel):
    return dict(
        greedy=decode(model, mel),
        beams=decode(model, mel, language="es", beam_size=5),
        prompted=decode(model, mel, language="fr", task="translate", beam_size=3, prompt=PROMPT),
    )


def is_good_test(model, tokenizer, found):
    """The searches must be long, have several segments, and stand a nudge as large as an F16 cache gives."""
    lengths = [len(search["tokens"]) for search in found.values()]
    times = [sum(t >= tokenizer.timestamp_begin for t in search["tokens"]) for search in found.values()]
    if min(lengths) < 20 or min(lengths) == CONTEXT // 2 or min(times) < 4:
        return False
    nudged = [searches(model, features() + 0.01 * torch.randn(BANDS, 3000)) for _ in range(3)]
    return all(other[name]["tokens"] == found[name]["tokens"] for other in nudged for name in found)


def save(model, saved_tokenizer, end):
    config = transformers.WhisperConfig(
        vocab_size=model.dims.n_vocab, num_mel_bins=BANDS, d_model=WIDTH, max_target_positions=CONTEXT,
        encoder_layers=LAYERS, encoder_attention_heads=HEADS, encoder_ffn_dim=4 * WIDTH,
        decoder_layers=LAYERS, decoder_attention_heads=HEADS, decoder_ffn_dim=4 * WIDTH,
        bos_token_id=end, eos_token_id=end, pad_token_id=end, decoder_start_token_id=end + 1, begin_suppress_tokens=None,
    )
    converted, weights = transformers.WhisperForConditionalGeneration(config), {}
    for name, p in model.state_dict().items():
        for old, new in RENAMES:
            name = name.replace(old, new)
        weights[name] = p
    converted.model.load_state_dict(weights)
    converted.generation_config = transformers.GenerationConfig(eos_token_id=end, alignment_heads=ALIGNMENT_HEADS)
    shutil.rmtree(FOLDER, ignore_errors=True)
    converted.half().save_pretrained(FOLDER)
    saved_tokenizer.save(str(FOLDER / "tokenizer.json"), pretty=False)


def save_bin(saved_tokenizer, whisper_cpp):
    """Converts the checkpoint with whisper.cpp's own tools."""
    with tempfile.TemporaryDirectory() as name:
        work = Path(shutil.copytree(FOLDER, name, dirs_exist_ok=True))
        (work / "vocab.json").write_text(json.dumps(saved_tokenizer.get_vocab(with_added_tokens=False)))
        (work / "added_tokens.json").write_text("{}")
        subprocess.run([sys.executable, whisper_cpp / "models/convert-h5-to-ggml.py", work, Path(whisper.__file__).parents[1], work], check=True)
        subprocess.run([whisper_cpp / "build/bin/whisper-quantize", work / "ggml-model.bin", HERE / "tiny-whisper-q5_1.bin", "q5_1"], check=True)


def main():
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    (saved_tokenizer, tokenizer), mel = make_tokenizers(), features()
    for seed in range(200):
        model = make_model(tokenizer, seed)
        if is_good_test(model, tokenizer, reference := searches(model, mel)):
            break
    else:
        raise SystemExit("no seed makes a good test")
    save(model, saved_tokenizer, tokenizer.eot)
    save_bin(saved_tokenizer, Path(sys.argv[1]))

    text = [t for t in reference["beams"]["tokens"] if t < tokenizer.eot]
    tokenizer.split_to_word_tokens = lambda tokens: ([""] * len(tokens), [[t] for t in tokens])
    reference["token_starts"] = [round(word.start * 50) for word in whisper.timing.find_alignment(model, tokenizer, text, mel, 2400)]
    reference["encoder_rows"] = {i: [round(x, 5) for x in model.encoder(mel[None])[0, i].tolist()] for i in (0, 700, 1499)}
    reference["prompt"], reference["prompt_ids"] = PROMPT, tokenizer.encode(" " + PROMPT.strip())
    lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in reference.items()]
    (HERE / "tiny-whisper.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    print("seed", seed, [tokenizer.decode_with_timestamps(reference[name]["tokens"]) for name in ("greedy", "beams", "prompted")])


main()
