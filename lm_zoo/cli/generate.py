"""Continues a prompt, or each prompt in a file, and prints the new text.

lm-zoo generate --model=runs/quickstart --prompt="def main(" --max_tokens=200 --top_p=0.9
"""

import sys
import time
from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, define_model, model_from, reading_from
from lm_zoo.data.config import DataConfig
from lm_zoo.errors import require


def define_flags(values: flags.FlagValues) -> None:
    define_model(values)
    flags.DEFINE_string("prompt", None, "Text to continue; none starts afresh.", flag_values=values)
    flags.DEFINE_string("data", None, "Prompts: a line or a row each.", flag_values=values)
    flags.DEFINE_integer("max_tokens", 100, "The most new tokens.", flag_values=values)
    flags.DEFINE_float("temperature", 1.0, "0 is greedy.", flag_values=values)
    flags.DEFINE_integer("top_k", 0, "Draw from the K likeliest tokens.", flag_values=values)
    flags.DEFINE_float("top_p", 1.0, "Draw from the likeliest that hold P.", flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed gives the same text.", flag_values=values)
    flags.DEFINE_integer("batch_size", 16, "Prompts at once.", flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    require(values.prompt is None or not values.data, "give --prompt or --data, not both")
    prompts = [values.prompt or ""]
    if values.data:
        from lm_zoo.data.sources import read_texts

        prompts = read_texts(values.data, reading_from(DataConfig(), overrides))
    model = model_from(values, overrides)
    names = ("max_tokens", "temperature", "top_k", "top_p", "seed")
    options = {name: getattr(values, name) for name in names}

    if sys.stdout.isatty() and not values.json and not values.data:
        for text in model.stream(prompts[0], **options):
            print(text, end="", flush=True)
        print()
        return {}

    started = time.perf_counter()
    ids = [model.encode_prompt(prompt) for prompt in prompts]
    new = model.generate_ids(ids, batch_size=values.batch_size, **options)
    speed = sum(map(len, new)) / (time.perf_counter() - started)
    texts = list(map(model.decode_after, ids, new))
    if not values.json:
        print("\n---\n".join(texts))
    return {"texts": texts, "tokens_per_second": speed}
