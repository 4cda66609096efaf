"""Translations by BLEU, and summaries by ROUGE."""

import itertools
from typing import Any

import numpy as np

from lm_zoo.data.files import naming_errors
from lm_zoo.data.readers import Pair
from lm_zoo.data.sources import locate
from lm_zoo.data.words import lowercases
from lm_zoo.decoding.writer import Writer
from lm_zoo.errors import require
from lm_zoo.evaluation import metrics
from lm_zoo.evaluation.config import EvalConfig

LENGTH_BANDS = (8, 11, 14, 18, 30, 45, 70, 1000)  # the most words of the sources in each
FEWEST_IN_A_BAND = 30


def read_pairs(config: EvalConfig) -> list[Pair]:
    reading, pairs = config.reading, list[Any]()
    require(reading.target, "name the two sides with --config.data.source and --config.data.target")
    for part in locate(config.data or "", reading):
        with naming_errors(part.name, reading):
            wanted = None if config.limit is None else config.limit - len(pairs)
            pairs += itertools.islice((x for x in part.records(reading) if any(x)), wanted)
    require(pairs, f"{config.data} holds no pairs")
    return pairs


def score_rewriting(config: EvalConfig, pairs: list[Pair], writer: Writer) -> dict[str, Any]:
    """Decoded the model's own way. Summaries are set beside each source's first 3 sentences."""
    require(writer.reader.has_encoder, f"only an encoder-decoder can {config.task}")
    sources, references = ([pair[side] for pair in pairs] for side in (0, 1))
    ids, cut = writer.encode_within(sources, writer.reader.context)
    texts = list(map(writer.decode, ids, writer.write(ids, batch_size=config.batch_size or 16)))
    if config.task == "translate":
        lowercase = lowercases(writer.tokenizer.backend)  # such a model cannot write capitals
        found = metrics.bleu(references, texts, lowercase)
        bands = np.searchsorted(LENGTH_BANDS, [len(source.split()) for source in sources])
        for band, most in enumerate(LENGTH_BANDS):
            if len(own := np.flatnonzero(bands == band)) >= FEWEST_IN_A_BAND:
                wanted, given = ([side[index] for index in own] for side in (references, texts))
                found[f"bleu_up_to_{most}"] = metrics.bleu(wanted, given, lowercase)["bleu"]
    else:
        leads = ["\n".join(metrics.sentences(source)[:3]) for source in sources]
        found = metrics.rouge(references, texts)
        found |= {f"lead3_{name}": x for name, x in metrics.rouge(references, leads).items()}
    return found | {"examples": len(pairs), "cut": cut, "items": [{"text": text} for text in texts]}
