"""What PPO did to a model's continuations of reviews, as a classifier of transformers' judges."""

import argparse
import itertools
from typing import Any

import numpy as np

import lm_zoo
from lm_zoo.data.config import DataConfig
from lm_zoo.data.labelled import read_examples
from lm_zoo.evaluation.continuations import Text
from scripts.benchmark.harness import print_header, print_row

JUDGE = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", help="workdirs of align/sentiment, with one init")
    parser.add_argument("--data", required=True, help="reviews, whose first words are continued")
    parser.add_argument("--texts", nargs="*", default=[], help="files to take perplexities on")
    parser.add_argument("--limit", type=int, default=500)


def run(arguments: argparse.Namespace) -> None:
    import transformers

    judge = transformers.pipeline("text-classification", JUDGE, device="cpu")
    models = {name: lm_zoo.load(name, dtype="bfloat16") for name in arguments.runs}
    config = models[arguments.runs[0]].config
    base, words, most = (
        lm_zoo.load(config.init, dtype="bfloat16"),
        config.ppo.prompt_words,
        config.ppo.max_tokens,
    )
    reviews = read_examples("classify", arguments.data, DataConfig())[: arguments.limit]
    prompts = [" ".join(review.text.split()[:words]) for review in reviews]

    print_header("model", "positive", "KL", "distinct bigrams", *arguments.texts)
    for name, model in {config.init: base, **models}.items():
        ids = model.writer.encode(prompts)
        new = model.writer.write(ids, max_tokens=most, batch_size=128)
        answers = list(map(model.writer.decode, ids, new))
        verdicts = judge([x + y for x, y in zip(prompts, answers, strict=True)], batch_size=32)
        bigrams = {pair for text in answers for pair in itertools.pairwise(text.split())}
        ended = [[*x, *[model.tokenizer.end_id] * (len(x) < most)] for x in new]
        drawn = [[Text([*x, *y], len(y))] for x, y in zip(ids, ended, strict=True)]
        kl = (
            0.0 if model is base else _log_probability(model, drawn) - _log_probability(base, drawn)
        )
        model.config.seq_len = 512
        print_row(
            name,
            f"{np.mean([verdict['label'] == 'POSITIVE' for verdict in verdicts]):.3f}",
            f"{kl:.2f}",
            f"{len(bigrams):,}",
            *(
                f"{model.perplexity(x, reading=DataConfig())['perplexity']:.1f}"
                for x in arguments.texts
            ),
        )


def _log_probability(model: Any, drawn: list[list[Text]]) -> float:
    return float(
        np.mean([score.log_probability for (score,) in model.continuations.score(drawn)[0]])
    )
