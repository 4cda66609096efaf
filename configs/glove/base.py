"""GloVe, which fits vectors to the logarithms of co-occurrence counts.

    scripts/run train --config=glove/base --workdir=runs/glove-base \\
      --config.data.train=my_books/

Meant for a CPU. Without text of yours, it fetches the English Wikipedia.
On 6B words, at a width of 300, the paper gets 71.7% of the analogies right.
Departures: one AdaGrad accumulator for each row, and a falling rate. 15 epochs and an x_max of 10
suit millions of words; for billions the paper has 50, and --config.vectors.full_weight_at=100.
"""

from lm_zoo.config import Config
from lm_zoo.configs._vectors import vectors


def get_config() -> Config:
    return vectors("glove")
