"""Makes tiny-bert and tiny-reranker beside this file, and records what Transformers computes from them.

Usage: python record_bert.py    (needs torch, transformers and tokenizers)
"""

import json
import shutil
from pathlib import Path

import torch
import transformers
from tokenizers import BertWordPieceTokenizer

HERE = Path(__file__).parent
QUERY = "How far do godwits fly?"
TEXTS = [
    "A godwit flies from Alaska to New Zealand without landing.",
    "",
    "Caf\u00e9 cre\u0300me, NA\u00cfVE \u0130stanbul\u00a0\u200b$3.50 \u9e1f\u98de \U0001f426 so\x00ft \u00abwings\u00bb",
    "x" * 101 + " the tide goes out,\r\nand birds walk over the mud.",
]


def make(name, kind, tokenizer, **fields):
    config = transformers.BertConfig(
        vocab_size=len(tokenizer), hidden_size=64, intermediate_size=96, num_hidden_layers=2, num_attention_heads=2, max_position_embeddings=128, **fields
    )
    model = kind(config).eval()
    for key, p in model.named_parameters():
        mean, spread = (0, 0.1) if key.endswith("bias") else (1, 0.2) if p.ndim == 1 else (0, 1.4 / 8)
        p.copy_(p.normal_(mean, spread).half())
    shutil.rmtree(HERE / name, ignore_errors=True)
    model.half().save_pretrained(HERE / name)
    tokenizer.save_pretrained(HERE / name)
    return model.float()


def save(path, value):
    (HERE / path).parent.mkdir(exist_ok=True)
    (HERE / path).write_text(json.dumps(value) + "\n")


def main():
    torch.set_grad_enabled(False)
    torch.manual_seed(1)
    trained = BertWordPieceTokenizer()
    trained.train_from_iterator([QUERY, "query: passage:", TEXTS[0], TEXTS[2].replace("\U0001f426", ""), TEXTS[3]], vocab_size=150, min_frequency=1, show_progress=False)
    tokenizer = transformers.BertTokenizer(vocab=trained.get_vocab())

    model = make("tiny-bert", transformers.BertModel, tokenizer)
    modules = [("", "Transformer"), ("1_Pooling", "Pooling"), ("2_Normalize", "Normalize")]
    save("tiny-bert/modules.json", [{"path": path, "type": "sentence_transformers.models." + kind} for path, kind in modules])
    save("tiny-bert/1_Pooling/config.json", {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True})
    save("tiny-bert/sentence_bert_config.json", {"max_seq_length": 64})
    save("tiny-bert/config_sentence_transformers.json", {"prompts": {"query": "query: ", "passage": "passage: "}})

    def rows(text):
        return model(**tokenizer(text, return_tensors="pt", truncation=True, max_length=64)).last_hidden_state[0]

    def rounded(vector):
        return [round(x, 6) for x in torch.nn.functional.normalize(vector, dim=0).tolist()]

    save("tiny-bert.json", {
        "texts": TEXTS,
        "tokens": [tokenizer.encode(text) for text in TEXTS],
        "embeddings": [rounded(rows("passage: " + text).mean(0)) for text in TEXTS],
        "as_query": rounded(rows("query: " + TEXTS[0]).mean(0)),
        "by_first_row": rounded(rows("passage: " + TEXTS[0])[0]),
        "truncated": rounded(rows("passage: " + TEXTS[0] * 20).mean(0)),
    })

    model = make("tiny-reranker", transformers.BertForSequenceClassification, tokenizer, num_labels=1)
    texts = [text for text in TEXTS if text]
    scores = [model(**tokenizer(QUERY, text, return_tensors="pt")).logits.item() for text in texts]
    save("tiny-reranker.json", {"query": QUERY, "texts": texts, "scores": [round(x, 6) for x in scores]})


main()
