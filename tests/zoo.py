"""A run of a few steps for each kind of workdir, as commands with paths inside one folder."""

import json

from tests.helpers import sentences

STEPS = {"steps": 8, "batch_size": 4, "dtype": "float32", "log_every": 1, "checkpoint_every": 2}
STEPS |= {"evaluations": 1}
WORDS = STEPS | {"data.train": "lines.txt", "model.width": 8, "seq_len": 16}
VECTORS = WORDS | {"data.document": "line"}
SUBWORDS = STEPS | {"data.train": "chapters.jsonl", "tokenizer.vocab_size": 280, "seq_len": 48}
SUBWORDS |= {"model.layers": 1, "model.width": 8}
BLOCKS = SUBWORDS | {"model.heads": 2}
PAIRS = {"data.train": "pairs.tsv"}
TUNING = STEPS | {"data.train": "rows.json", "init": "backbone", "optimizer.learning_rate": 1e-3}
DRAWING = {"ppo.reward": "letters", "ppo.max_tokens": 4, "ppo.minibatches": 2}

KINDS = {
    "ngram": ("ngram/tiny", {"data.train": "lines.txt"}),
    "nplm": ("nplm/tiny", WORDS),
    "word2vec": (
        "word2vec/tiny",
        VECTORS | {"vectors.subsample": 0, "vectors.stretch": 8, "vectors.block": 4},
    ),
    "glove": ("glove/tiny", VECTORS),
    "lstm": ("lstm/tiny", WORDS),
    "seq2seq": ("seq2seq/tiny", SUBWORDS | PAIRS | {"model.alignment_width": 4}),
    "elmo": ("elmo/tiny", WORDS | {"model.hidden_width": 8, "model.filters": [2, 4]}),
    "transformer": ("transformer/tiny", BLOCKS | PAIRS),
    "bert": ("bert/tiny", BLOCKS | {"phases.seq_lens": []}),
    "bart": ("bart/tiny", BLOCKS),
    "gpt": ("gpt2/tiny", BLOCKS),
    "muon": ("modern/tiny", BLOCKS),
    "classify": ("finetune/classify", TUNING | {"data.column": "prompt"}),
    "sft": ("align/sft", TUNING),
    "reward": ("align/reward", TUNING),
    "dpo": ("align/dpo", TUNING),
    "ppo": ("align/ppo", TUNING | DRAWING),
    "sweep": ("gpt2/tiny", BLOCKS | {"sweep.seeds": [0, 1]}),
}


def flags(settings):
    texts = (x if isinstance(x, str) else json.dumps(x) for x in settings.values())
    return [f"--config.{name}={text}" for name, text in zip(settings, texts, strict=True)]


def command(kind, workdir="run", **changes):
    """With no workdir, it only prepares."""
    name, settings = KINDS[kind]
    verb = [("sweep" if kind == "sweep" else "train"), f"--workdir={workdir}"]
    settings = {"data.cache": "cache"} | settings | changes
    return [*(verb if workdir else ["prepare"]), f"--config={name}", *flags(settings)]


def write_texts(folder):
    texts = sentences(300)
    (folder / "lines.txt").write_text("\n".join(texts) + "\n")
    pairs = (f"{text}\t{' '.join(text.split()[::-1])}\n" for text in texts)
    (folder / "pairs.tsv").write_text("source\ttarget\n" + "".join(pairs))
    chapters = ({"text": " ".join(texts[start : start + 3])} for start in range(0, 300, 3))
    (folder / "chapters.jsonl").write_text("".join(json.dumps(x) + "\n" for x in chapters))
    answers = {"response": "A cat.", "chosen": "A cat.", "rejected": "A dog."}
    rows = [
        {"prompt": f"{n} {x}", "label": "cat" in x, **answers} for n, x in enumerate(texts[:40])
    ]
    (folder / "rows.json").write_text(json.dumps(rows))
