"""How fast one host makes batches, with BERT's and BART's noise."""

import argparse
import contextlib
import itertools
import time

import lm_zoo
from lm_zoo.data.config import TOKENIZER_KINDS, DataConfig, TokenizerConfig
from lm_zoo.threads import count_cores
from scripts.benchmark.harness import isolated, print_header, print_row

CASES = (("gpt2/small", 1024), ("bert/base", 128), ("bert/base", 512), ("bart/base", 512))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", default=DataConfig().train)
    parser.add_argument("--seconds", type=float, default=2)


def run(arguments: argparse.Namespace) -> None:
    print_header(
        "config", "row", "tokens a second, in the loop", f"from {count_cores()} workers", "each"
    )
    for name, seq_len in CASES:
        alone, shared = isolated(_time, arguments, name, seq_len)
        print_row(name, seq_len, *(f"{x:,.0f}" for x in (alone, shared, shared / count_cores())))


def _time(arguments: argparse.Namespace, name: str, seq_len: int) -> list[float]:
    from lm_zoo.models.build import build_module
    from lm_zoo.objectives.build import build_objective
    from lm_zoo.training.feed import Feed
    from lm_zoo.training.placement import place

    rows = 2**17 // seq_len
    changes = {"seq_len": seq_len, "batch_size": rows, "steps": 10**6, "phases.seq_lens": []}
    config = lm_zoo.load_config(name, changes)
    config.data = DataConfig(train=arguments.data, sentences=config.data.sentences)
    config.tokenizer = TokenizerConfig(TOKENIZER_KINDS.get(config.objective, "bpe"), 8192)
    corpus, config = lm_zoo.prepare(config), config.resolve()
    config.fit_vocabulary(corpus.tokenizer.vocab_size)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    speeds = []
    for workers in (0, count_cores()):
        with contextlib.closing(Feed(objective, corpus, place(config), workers)) as feed:
            steps, ends = itertools.count(), list[float]()
            while len(ends) < 8 * (1 + workers) or ends[-1] - ends[4 * workers] < arguments.seconds:
                feed.batch(next(steps))
                ends.append(time.perf_counter())
        del ends[: 4 * workers]  # which were made while the last worker started
        speeds.append((len(ends) - 1) * rows * seq_len / (ends[-1] - ends[0]))
    return speeds
