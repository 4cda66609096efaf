"""A Kneser-Ney model from text to a workdir and to ARPA; and scoring a file, beside `kenlm`."""

import argparse
import json
import tempfile
import time
from pathlib import Path

import lm_zoo
from scripts.benchmark.harness import measured, print_header, print_row, time_command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, help="the text to count")
    parser.add_argument("--test", type=Path, required=True, help="a file to score")
    parser.add_argument("--order", type=int, default=5)


def run(arguments: argparse.Namespace) -> None:
    """Building is whole commands, from an empty cache. Scoring is in Python, after loading."""
    with tempfile.TemporaryDirectory() as scratch:
        workdir, arpa = Path(scratch, "run"), Path(scratch, "model.arpa")
        flags = [f"--config.data.train={arguments.data}", f"--config.model.order={arguments.order}"]
        flags += [f"--config.data.cache={scratch}/cache", f"--workdir={workdir}"]
        seconds, peak, result = time_command("train", "--json", "--config=ngram/kneser_ney", *flags)
        words = json.loads(result)["tokens"] - _sentences(workdir)
        more, later_peak, _ = time_command("export", f"--model={workdir}", f"--out={arpa}")
        print_header(f"{words:,} words, to", "seconds", "words a second", "peak GB")
        for name, total, most in (
            ("a workdir", seconds, peak),
            ("ARPA", seconds + more, later_peak),
        ):
            print_row(name, f"{total:.1f}", f"{words / total:,.0f}", f"{max(peak, most):.2f}")
        print_header("contestant", "seconds to load", "to score", "perplexity", "peak GB")
        for name, score, model in (("lm-zoo", _ours, workdir), ("kenlm", _kenlm, arpa)):
            found, peak = measured(score, model, arguments.test)
            print_row(name, *(f"{x:.3f}" for x in (*found, peak)))


def _sentences(workdir: Path) -> int:
    corpus = lm_zoo.prepare(lm_zoo.load(workdir).config, mend=False)
    return len(corpus.train.find(corpus.tokenizer.end_id))


def _ours(workdir: Path, test: Path) -> tuple[float, float, float]:
    started, model = time.perf_counter(), lm_zoo.load(workdir)
    model.score("")  # which opens the tokenizer
    loaded, found = time.perf_counter(), model.perplexity(test)
    return loaded - started, time.perf_counter() - loaded, found["perplexity"]


def _kenlm(arpa: Path, test: Path) -> tuple[float, float, float]:
    import kenlm

    started, model = time.perf_counter(), kenlm.Model(str(arpa))
    loaded, total, tokens = time.perf_counter(), 0.0, 0
    with test.open(encoding="utf-8-sig") as file:
        for line in file:
            if words := line.split():
                total, tokens = total + model.score(line), tokens + len(words) + 1
    return loaded - started, time.perf_counter() - loaded, 10 ** (-total / tokens)
