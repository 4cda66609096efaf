"""Continues, translates or summarises a prompt, or each prompt in a file.

lm-zoo generate --model=runs/quickstart --prompt="def main(" --max_tokens=200 --top_p=0.9

A setting that is not given is the model's own.
"""

import sys
import time
from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, define_model, model_from, texts_from
from lm_zoo.errors import require

OPTIONS: dict[str, tuple[Any, str]] = {
    "max_tokens": (flags.DEFINE_integer, "The most new tokens; usually 100."),
    "min_tokens": (flags.DEFINE_integer, "The text may not end before this many."),
    "no_repeat_ngram": (flags.DEFINE_integer, "No run of N tokens comes twice."),
    "temperature": (flags.DEFINE_float, "0 is greedy; usually 1 for a decoder."),
    "top_k": (flags.DEFINE_integer, "Draw from the K likeliest tokens."),
    "top_p": (flags.DEFINE_float, "Draw from the likeliest that hold P."),
    "beams": (flags.DEFINE_integer, "Search with K beams, in place of drawing."),
    "length_penalty": (flags.DEFINE_float, "Higher favours longer texts in a search."),
}


def define_flags(values: flags.FlagValues) -> None:
    define_model(values)
    flags.DEFINE_string("prompt", None, "The text to start from.", flag_values=values)
    flags.DEFINE_string("data", None, "Prompts: a line or a row each.", flag_values=values)
    for name, (define, about) in OPTIONS.items():
        define(name, None, about, flag_values=values)
    flags.DEFINE_bool("truncate", False, "Cut prompts that are too long.", flag_values=values)
    about = "Draws where a model like Bahdanau's looked, to this .png, .pdf or .svg."
    flags.DEFINE_string("alignment", None, about, flag_values=values)
    flags.DEFINE_integer("seed", 0, "The same seed gives the same text.", flag_values=values)
    flags.DEFINE_integer("batch_size", 16, "Prompts at once.", flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    model = model_from(values, overrides)
    writer, truncate = model.writer, values.truncate or model.config.data.cut_long_pairs
    has_encoder = writer.reader.has_encoder
    prompts = texts_from(values, overrides, "prompt", has_encoder, model.config.data.source)
    require(prompts or not has_encoder, "this model rewrites a text; give --prompt or --data")
    options = {name: getattr(values, name) for name in (*OPTIONS, "seed")}
    started, ids = time.perf_counter(), writer.encode(prompts or [""], truncate)

    if values.alignment:
        require(values.prompt, "--alignment draws one translation; give --prompt")
        require(model.config.model.alignment_width, "--alignment needs a model like Bahdanau's")
    elif sys.stdout.isatty() and not values.json and not values.data:
        for text in writer.stream(ids[0], **options):
            print(text, end="", flush=True)
        print()
        return {}

    new = writer.write(ids, batch_size=values.batch_size, **options)
    speed = sum(map(len, new)) / (time.perf_counter() - started)
    texts = list(map(writer.decode, ids, new))
    if values.alignment:
        from lm_zoo.reporting.pictures import draw_alignment

        draw_alignment(model.alignment(prompts[0], texts[0]), values.alignment)
    if not values.json and has_encoder and values.data:  # a line each, as scoring tools expect
        print("\n".join(" ".join(text.splitlines()) for text in texts))
    elif not values.json:
        print("\n---\n".join(texts))
    return {"texts": texts, "tokens_per_second": speed}
