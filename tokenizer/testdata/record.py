"""Trains two tiny tokenizers, and records what Hugging Face's `tokenizers` does. Needs it and sentencepiece."""
import io
import json
import pathlib

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, pre_tokenizers as pre, trainers

here = pathlib.Path(__file__).parent

texts = [
    "The godwit flies over the sea, and the sea lies under the godwit.",
    " leading  double   triple \t tab\u00a0nbsp\u3000wide\u0085next\u2028line\x1cseparator\u180e\u200bzero  ",
    "one\ntwo\r\n\r\n  three \n \n\n    four!\n\n/five?/\n/ \r",
    "I'm HE'S we'Ll they'VE it'ſ o'clock 'tis ''d'",
    "camelCaseWord HTTPServer XMLs ALLCAPS'S ǅungla ʰAB 中AB中CD Éé aʰB",
    "1 22 333 4444 1234567 3.14 x2y ½⅓² ٣٤٥٦ Ⅻ  12\n34",
    "e\u0301 \u0301AB \u0301\u0301a !\u0301? A\u0301B \u212b \u1112\u1161\u11ab नमस्ते สวัสดี",
    "中文没有空格。日本語、한국어 \U0002ebf0a \ua7cbx \U00010d40",
    "👩‍👩‍👧 🇳🇿x ❤️ \ufffd\ufeff\x00\x04a\x7f $+<=>^`~| a_b-c",
    "▁mark a▁b <s>hi</s> there <|end|> \n then<think> x </think>  <|left|>y <0x41>",
    "<s> a",
    "",
]

lead, tail = r"[^\r\n\p{L}\p{N}]?", r"|\s*[\r\n]+|\s+(?!\S)|\s+"
short, up, low = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
patterns = {
    "llama-bpe": short + "|" + lead + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + tail,
    "qwen2": short + "|" + lead + r"\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + tail,
    "qwen35": short + "|" + lead + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + tail,
    "gpt-4o": f"{lead}{up}*{low}+{short}?|{lead}{up}+{low}*{short}?" + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + tail,
    "tekken": f"{lead}{up}*{low}+|{lead}{up}+{low}*" + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + tail,
}
byte_level = pre.ByteLevel(add_prefix_space=False)
splitters = {"gpt-2": byte_level, "smollm": pre.Sequence([pre.Digits(True), byte_level])}
for name, pattern in patterns.items():
    splitters[name] = pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(add_prefix_space=False, use_regex=False)])
words = {name: [[text[a:b] for _, (a, b) in s.pre_tokenize_str(text)] for text in texts] for name, s in splitters.items()}


def save(name, tokenizer):
    tokenizer.add_special_tokens(["<s>", "</s>", "<|end|>", "<|left|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    (here / name).write_text(tokenizer.to_str() + "\n")
    return json.loads(tokenizer.to_str())


# Merges run across words, so that a wrong cut shows. One byte has no token, and one token no merge.
trained = Tokenizer(models.BPE())
trained.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
trained.train_from_iterator(texts[:9], trainers.BpeTrainer(vocab_size=520, initial_alphabet=pre.ByteLevel.alphabet(), max_token_length=6))
model = json.loads(trained.to_str())["model"]
vocab = [token for token in model["vocab"] if "Ą" not in token] + ["Ġleading"]
bpe = Tokenizer(models.BPE({t: i for i, t in enumerate(vocab)}, [tuple(m) for m in model["merges"] if "Ą" not in "".join(m)]))
bpe.decoder = decoders.ByteLevel()

proto = io.BytesIO()
sentencepiece.SentencePieceTrainer.train(
    sentence_iterator=iter(texts[:6]), model_writer=proto, model_type="bpe", vocab_size=440, byte_fallback=True,
    normalization_rule_name="identity", remove_extra_whitespaces=False, minloglevel=2)
(here / "pieces.model").write_bytes(proto.getvalue())
processor = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
ids = {processor.id_to_piece(i): i for i in range(processor.vocab_size())}
merges = [(p[:i], p[i:]) for p in ids for i in range(1, len(p)) if p[:i] in ids and p[i:] in ids and ids[p] > 258]
pieces = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
bases = {"bytes.json": save("bytes.json", bpe), "pieces.json": save("pieces.json", pieces)}


def record(name, base, ignore_merges=False, **fields):
    file = {**bases[base], **fields}
    file["model"] = {**file["model"], "ignore_merges": ignore_merges}
    tokenizer = Tokenizer.from_str(json.dumps(file))
    case = {"name": name, "base": base, "fields": fields, "ignoreMerges": ignore_merges}
    case["trusted"] = [tokenizer.encode(text).ids for text in texts]
    tokenizer.encode_special_tokens = True
    case["untrusted"] = [tokenizer.encode(text, add_special_tokens=False).ids for text in texts]
    return case


def state(splitter):
    return json.loads(splitter.__getstate__())


nfc, replace = {"type": "NFC"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
stripping = [{**t, "rstrip": t["content"] == "<|end|>", "lstrip": t["content"] == "<|left|>"} for t in bases["pieces.json"]["added_tokens"]]
text_item = {"Sequence": {"id": "A", "type_id": 0}}
add_bos = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, text_item], "pair": [text_item],
           "special_tokens": {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}}
prepend = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]}
cases = [record(name, "bytes.json", name in ("llama-bpe", "gpt-4o"), pre_tokenizer=state(s), normalizer=nfc if name in ("qwen2", "gpt-2") else None)
         for name, s in splitters.items()]
cases += [record(scheme, "pieces.json", pre_tokenizer=state(pre.Metaspace(prepend_scheme=scheme, split=False))) for scheme in ("first", "always", "never")]
cases += [record("prepend", "pieces.json", normalizer=prepend, post_processor=add_bos), record("strip", "pieces.json", normalizer=replace, added_tokens=stripping)]

noise = [[ord(c) - 33 for c in "ab"] + [vocab.index(c) for c in chars] + [0] for chars in ("ä¸", "ðŁĺ", "Ģÿ", "íłĢ", "àĢ")] + [[vocab.index("ä"), vocab.index("¸")]]
broken = [{"ids": ids, "text": bpe.decode(ids)} for ids in noise]
recorded = {"texts": texts, "words": words, "cases": cases, "broken": broken}
(here / "recorded.json").write_text(json.dumps(recorded, separators=(",", ":")).replace('{"name"', '\n{"name"') + "\n")
