"""Trains a model in a workdir; run again, it resumes.

lm-zoo train --config=quickstart --workdir=runs/quickstart --config.steps=1000
"""

import math
import os
import shlex
from typing import Any

from absl import flags

from lm_zoo.cli import process
from lm_zoo.cli.arguments import (
    Overrides,
    cluster_from,
    config_from,
    define_cluster,
    define_config,
    tokenizes_in_threads,
)
from lm_zoo.configs import shipped_names
from lm_zoo.errors import require
from lm_zoo.evaluation.config import ALIGNING
from lm_zoo.storage import names_in


def define_flags(values: flags.FlagValues) -> None:
    define_config(values)
    flags.DEFINE_string("workdir", None, "A new folder, or this run's own.", flag_values=values)
    define_cluster(values)


def run(values: flags.FlagValues, overrides: Overrides) -> dict[str, Any]:
    process.set_jax_defaults()  # first, because a user's config file may import JAX
    config = config_from(values, overrides)
    require(values.workdir, "--workdir is missing; name a new folder for the run")
    from lm_zoo.training.preparation import prepare
    from lm_zoo.training.workdir import Workdir

    workdir, cluster = Workdir(values.workdir), cluster_from(values)
    # A layout, or any folder but an empty one, may be refused, and that comes before tokenizing.
    is_plain = cluster.count == config.parallel.fsdp == config.parallel.tensor == 1
    is_counted = config.model.kind == "ngram"
    require(cluster.count == 1 or not is_counted, "n-grams are counted in one process")
    if is_plain and tokenizes_in_threads(config) and not names_in(workdir.path):
        process.restart_after(lambda: prepare(config, mend=False))
    if not is_counted:
        process.keep_freed_memory()
    process.join(cluster)
    from lm_zoo.training.start import train

    result = dict(train(config, values.workdir))
    if result["step"] != workdir.config().steps:  # as `stop_at` asked
        if not values.json:
            print(f"Saved at step {result['step']}; run again without stop_at to go on")
        return result
    if is_counted and not values.json:
        _print_orders(result)
    elif not values.json:
        kind = "Validation" if config.data.validates else "Training"
        print(f"{kind} loss after {result['step']} steps: {result['valid_loss']:.4f}")
        for name in ("accuracy", "reward", "kl") if config.objective in ALIGNING else ():
            if f"valid_{name}" in result:
                print(f"Validation {name}: {result[f'valid_{name}']:.4f}")
        if "best_step" in result:
            score, best = result["valid_score"], result["best_step"]
            print(f"Its score is {score:.4f}. The best step was {best}, which --step=best opens")
    if config.sample_tokens and not config.data.prepared and config.objective == "next_token":
        result["sample"] = _sample(values.workdir, config.sample_tokens)
        if not values.json:
            print(f"\nA sample:\n{result['sample']}\n\nWhat to try next:\n{_next_steps(values)}")
    return result


def _print_orders(result: dict[str, Any]) -> None:
    for order, size in enumerate(result["ngrams"]):
        discounts = " ".join(f"{x:.6g}" for x in (result.get("discounts") or {order: []})[order])
        print(f"{order + 1}-grams: {size:,}" + f", discounts {discounts}" * bool(discounts))
    if "valid_loss" in result:
        print(f"Validation perplexity: {math.exp(result['valid_loss']):.3f}")


def _sample(workdir: str, max_tokens: int) -> str:
    """Continues the first words of the validation text."""
    from lm_zoo.loading import load

    model = load(workdir)
    opening = next(model.validation_split().pieces()).content
    prompt = (
        opening.strip()[: min(20, model.config.seq_len // 8)] if isinstance(opening, str) else ""
    )
    prompt = prompt.rsplit(maxsplit=1)[0] if prompt else ""
    max_tokens = min(max_tokens, model.config.seq_len - len(model.writer.encode([prompt])[0]) + 1)
    return prompt + model.generate(prompt, max_tokens=max_tokens, temperature=0.8, top_k=50)


def _next_steps(values: flags.FlagValues) -> str:
    program = os.environ.get("LM_ZOO_PROGRAM", "lm-zoo")
    config = f"--config={shlex.quote(values.config)}"
    model = f"--model={shlex.quote(values.workdir)}"
    if values.config not in shipped_names():
        model += f" {config}"
    commands = (
        f"generate {model} --prompt=The",
        f"eval {model} --task=perplexity",
        f"train {config} --workdir=runs/books --config.data.train=my_books/",
        f"train {config} --workdir=runs/longer --config.steps=5000",
        "list",
    )
    return "\n".join(f"  {program} {command}" for command in commands)
