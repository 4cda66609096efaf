"""Word vectors from raw prose to a file, beside gensim, with the scores of each."""

import argparse
import os
import re
import tempfile
import time
from pathlib import Path

import lm_zoo
from lm_zoo.data.words import PATTERNS
from scripts.benchmark.harness import measured, print_header, print_row

VARIANTS = ("skipgram", "cbow", "skipgram+tree", "cbow+tree")
TASKS = {
    "questions-words.txt": "accuracy",
    "wordsim353.tsv": "spearman",
    "simlex999.txt": "spearman",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, required=True, help="a folder of .txt files")
    parser.add_argument("--tasks", type=Path, required=True, help=f"holds {', '.join(TASKS)}")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--width", type=int, default=100)


def run(arguments: argparse.Namespace) -> None:
    print_header(
        "variant", "contestant", "seconds", "peak GB", "analogy", "WordSim-353", "SimLex-999"
    )
    for variant in arguments.variants:
        for name, train in (("lm-zoo", _ours), ("gensim", _gensim)):
            with tempfile.TemporaryDirectory() as scratch:
                out = Path(scratch, "vectors.bin")
                (seconds, peak), model = measured(train, arguments, variant, out), lm_zoo.load(out)
            scores = (
                model.evaluate(
                    "analogy" if key == "accuracy" else "similarity", arguments.tasks / x
                )[key]
                for x, key in TASKS.items()
            )
            print_row(variant, name, f"{seconds:.1f}", f"{peak:.1f}", *(f"{x:.3f}" for x in scores))


def _ours(arguments: argparse.Namespace, variant: str, out: Path) -> float:
    started, (name, _, tree) = time.perf_counter(), variant.partition("+")
    changes = {"data.train": f"{arguments.data}/*.txt", "data.cache": str(out.parent / "cache")}
    sizes = {"epochs": arguments.epochs, "model.width": arguments.width}
    config = lm_zoo.load_config(f"word2vec/{name}", {**changes, **sizes})
    config.vectors.hierarchical = bool(tree)
    lm_zoo.train(config, out.parent / "run")
    lm_zoo.load(out.parent / "run").export(out)
    return time.perf_counter() - started


def _gensim(arguments: argparse.Namespace, variant: str, out: Path) -> float:
    """From a file of ready words, its fastest input, on all cores, at word2vec's own rates."""
    started, (name, _, tree) = time.perf_counter(), variant.partition("+")
    from gensim.models import Word2Vec

    find = re.compile(PATTERNS["dropped"]).findall
    with (out.parent / "words.txt").open("w", encoding="utf-8") as file:
        for path in sorted(arguments.data.glob("*.txt")):
            text = path.read_text(encoding="utf-8-sig").lower()
            words = find(text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'"))
            file.writelines(
                " ".join(words[n : n + 1000]) + "\n" for n in range(0, len(words), 1000)
            )
    Word2Vec(
        corpus_file=file.name,
        vector_size=arguments.width,
        sg=int(name == "skipgram"),
        hs=int(bool(tree)),
        negative=0 if tree else 5,
        alpha=0.025 if name == "skipgram" else 0.05,
        epochs=arguments.epochs,
        workers=os.cpu_count() or 1,
    ).wv.save_word2vec_format(out, binary=True)
    return time.perf_counter() - started
