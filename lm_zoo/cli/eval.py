"""Scores a model on a task, or on its run's validation split.

lm-zoo eval --model=runs/quickstart --task=perplexity --data=book.txt
lm-zoo eval --model=hf:openai-community/gpt2 --task=hellaswag --data=val.jsonl --shots=5
lm-zoo eval --model=runs/reviews --task=classify --data=test.csv
"""

import json
from typing import Any

from absl import flags

from lm_zoo.cli.arguments import Overrides, define_model, model_from, reading_from
from lm_zoo.evaluation.config import TASKS, default_reading, own_task

_OPTIONS: dict[str, tuple[Any, str]] = {
    "limit": (flags.DEFINE_integer, "Score only the first N documents or examples."),
    "items": (flags.DEFINE_bool, "Also give each example's result, as a line of JSON."),
    "stride": (flags.DEFINE_integer, "Tokens between windows; less gives each token more context."),
    "batch_size": (flags.DEFINE_integer, "Windows, or sources to rewrite, at once."),
    "mix": (flags.DEFINE_string, "An n-gram model to average the model's probabilities with."),
    "mix_weight": (flags.DEFINE_float, "Its share; 0.5 unless given."),
    "shots": (flags.DEFINE_integer, "Solved items before each one."),
    "shots_from": (flags.DEFINE_string, "Where they are drawn from; by default, the other items."),
    "same_shots": (flags.DEFINE_bool, "One draw for all items, which is then read only once."),
    "seed": (flags.DEFINE_integer, "Of the draws."),
    "temperature": (flags.DEFINE_float, "Of a model's answers to instructions; 0 is greedy."),
    "template": (flags.DEFINE_string, "Your own task's prompt, such as 'Q: {question}\\nA:'."),
    "choices": (flags.DEFINE_string, "Its column of choices, or several parted by commas."),
    "answer": (flags.DEFINE_string, "Its column of answers."),
    "unconditional": (flags.DEFINE_string, "Also rank choices against this prompt, such as A:."),
}


def define_flags(values: flags.FlagValues) -> None:
    define_model(values)
    about = f"{', '.join(TASKS)}. By default, what the model was trained for."
    flags.DEFINE_string("task", None, about, flag_values=values)
    flags.DEFINE_string("data", None, "A file, folder, glob or data set.", flag_values=values)
    for name, (define, about) in _OPTIONS.items():
        define(name, None, about, flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    options = {name: x for name in _OPTIONS if (x := getattr(values, name)) is not None}
    for name in options.keys() & {"template", "unconditional"}:
        options[name] = options[name].replace("\\n", "\n")  # which a shell does not do
    model = model_from(values, overrides)
    task = values.task or own_task(model.config)
    reading = reading_from(default_reading(task, model.config.data), overrides)
    result = model.evaluate(task, values.data, reading=reading, **options)
    if not values.json:
        for item in result.get("items", []):
            print(json.dumps(item, ensure_ascii=False))
        for name, value in result.items():
            if name == "sections":
                print("\n".join(f"  {section}: {x:.4f}" for section, x in value.items()))
            elif name not in ("items", "model", "task", "data", "parameters"):
                print(f"{name}: {_shown(value)}")
    return result


def _shown(value: Any) -> Any:
    if not isinstance(value, float):
        return value
    return f"{value:.3g}" if 0 < abs(value) < 1e-3 else round(value, 4)
