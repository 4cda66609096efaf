"""Trains the tokenizer and builds the token cache, or checks and mends it.

lm-zoo prepare --config=quickstart --config.data.train=my_books/

Under srun, mpirun or a Slurm array, or with --num_processes, each process builds its share.
"""

import os
import sys
from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, cluster_from, config_from, define_cluster, define_config


def define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    about = "Only download and train the tokenizer, so that the rest needs no network."
    flags.DEFINE_bool("fetch_only", False, about, flag_values=values)
    flags.DEFINE_bool("mend", True, "Check a finished cache's every shard.", flag_values=values)
    define_cluster(values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    from lm_zoo.data.cache import Share
    from lm_zoo.training import preparation

    config, cluster = config_from(values, overrides), cluster_from(values)
    share = Share(cluster.index, cluster.count)
    if values.num_processes is None and "SLURM_ARRAY_TASK_COUNT" in os.environ:
        task, first, count = (
            int(os.environ[f"SLURM_ARRAY_TASK_{n}"]) for n in ("ID", "MIN", "COUNT")
        )
        share = Share((task - first) * share.of + share.number, count * share.of)
    if values.fetch_only:
        preparation.fetch(config)
        return {}
    corpus = preparation.prepare_share(config, share, mend=values.mend)
    if corpus is None:
        print(f"Share {share.number + 1} of {share.of} is built; others remain", file=sys.stderr)
        return {"finished": False}
    result: dict[str, Any] = {
        "vocab_size": corpus.tokenizer.vocab_size,
        "train_tokens": sum(map(len, corpus.sources)),
        "valid_tokens": len(corpus.valid),
    }
    if not config.reads_examples:
        result |= {"train_cache": str(corpus.train.folder), "valid_cache": str(corpus.valid.folder)}
    if not values.json:
        print("\n".join(f"{name}: {value}" for name, value in result.items()))
    return result
