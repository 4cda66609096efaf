"""Trains the tokenizer and builds the token cache, or checks and mends it.

lm-zoo prepare --config=quickstart --config.data.train=my_books/
"""

from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, config_from, define_config


def define_flags(values: flags.FlagValues) -> None:
    define_config(values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    from lm_zoo.training.preparation import prepare

    corpus = prepare(config_from(values, overrides))
    result = {
        "vocab_size": corpus.tokenizer.vocab_size,
        "train_tokens": len(corpus.train),
        "valid_tokens": len(corpus.valid),
        "train_cache": str(corpus.train.folder),
        "valid_cache": str(corpus.valid.folder),
    }
    if not values.json:
        print("\n".join(f"{name}: {value}" for name, value in result.items()))
    return result
