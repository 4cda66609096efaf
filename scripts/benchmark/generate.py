"""Greedy and beam generation, beside transformers' `generate`."""

import argparse
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import lm_zoo
from lm_zoo import hardware
from lm_zoo.config import Config
from lm_zoo.models.config import DType
from scripts.benchmark.harness import measured, print_header, print_row

CASES = {"batch 1": (1, 1), "batch 16": (16, 1), "4 beams": (1, 4), "8 x 4 beams": (8, 4)}
TEXT = "When the last train had gone, the station master locked the gate and counted the lamps. "

Write = Callable[[list[list[int]], int], list[list[int]]]  # from prompts and beams to new tokens
Timing = tuple[float, float, list[list[int]]]  # the first call's seconds, the best, and the tokens


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a decoder on the hub, or `random` for GPT-2 small's shape with no download"
    parser.add_argument("--model", default="openai-community/gpt2", help=about)
    parser.add_argument("--prompt_tokens", type=int, default=32)
    parser.add_argument("--new_tokens", type=int, default=100)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=2)


def run(arguments: argparse.Namespace) -> None:
    """Every text runs to its full length, and reading the prompt is timed too."""
    contestants: dict[str, tuple[Any, str]] = {"transformers, float32": (_peer, "float32")}
    if hardware.accelerator() or hardware.cpu_multiplies_bfloat16():  # or it would take hours
        contestants["transformers, bf16"] = (_peer, "bfloat16")
    if hardware.accelerator():  # with a static cache, `generate` compiles its step
        compiled = functools.partial(_peer, cache="static")
        contestants["transformers, bf16, static cache"] = (compiled, "bfloat16")
    contestants["lm-zoo"] = (_ours, "auto")
    found = {name: measured(_time, arguments, *how) for name, how in contestants.items()}
    exact = found["transformers, float32"][0]
    print_header("case", "contestant", "first call, s", "tokens/s", "as float32's", "GB", "ours is")
    for case in arguments.cases:
        for name, (timings, peak) in found.items():
            first, best, tokens = timings[case]
            # Once two texts part they stay apart, so this is the share before they do.
            agreed = np.cumprod(np.equal(tokens, exact[case][2]), axis=1).mean()
            cells = f"{first:.1f}", f"{np.size(tokens) / best:.0f}", f"{agreed:.0%}", f"{peak:.1f}"
            print_row(case, name, *cells, f"{best / found['lm-zoo'][0][case][1]:.2f}x")


def _time(arguments: argparse.Namespace, contestant: Any, dtype: str) -> dict[str, Timing]:
    (write, encode), timings = contestant(arguments, dtype), {}
    ids = encode(TEXT * (2 + arguments.prompt_tokens // 8))
    for case in arguments.cases:
        (rows, beams), seconds = CASES[case], []
        for _ in range(1 + arguments.repeats):
            started = time.perf_counter()
            tokens = write([ids[n : n + arguments.prompt_tokens] for n in range(rows)], beams)
            seconds.append(time.perf_counter() - started)
        timings[case] = (seconds[0], min(seconds), tokens)
    return timings


def _random_config() -> Config:
    return lm_zoo.load_config("gpt2/small", {"model.vocab_size": 50_257}).resolve()


def _ours(arguments: argparse.Namespace, dtype: DType) -> tuple[Write, Any]:
    if arguments.model == "random":
        import jax

        from lm_zoo.data.tokenizer import Tokenizer
        from lm_zoo.data.words import END_OF_WORDS, UNKNOWN, word_backend
        from lm_zoo.models.build import build_module, initial_params

        module = build_module((config := _random_config()).model, dtype)
        params = initial_params(module, jax.random.PRNGKey(0))
        model = lm_zoo.LanguageModel(module, params, config, None)
        words = [END_OF_WORDS, UNKNOWN, *map(str, range(config.model.vocab_size - 2))]
        model.tokenizer = Tokenizer(word_backend({word: n for n, word in enumerate(words)}))
    else:
        model = lm_zoo.load(f"hf:{arguments.model}", dtype=dtype)
    count = arguments.new_tokens

    def write(prompts: list[list[int]], beams: int) -> list[list[int]]:
        lengths = {"min_tokens": count, "max_tokens": count}
        return model.writer.write(prompts, temperature=0, beams=beams, **lengths)

    return write, model.tokenizer.encode


def _peer(arguments: argparse.Namespace, dtype: str, cache: str | None = None) -> tuple[Write, Any]:
    import torch
    import transformers

    from scripts.benchmark.peer import DEVICE, build

    transformers.logging.set_verbosity_error()
    if arguments.model == "random":
        model, encode = build(_random_config()), lambda text: list(text.encode())
    else:
        model = transformers.AutoModelForCausalLM.from_pretrained(arguments.model)
        encode = transformers.AutoTokenizer.from_pretrained(arguments.model).encode
    model, count = model.to(DEVICE, getattr(torch, dtype)).eval(), arguments.new_tokens

    def write(prompts: list[list[int]], beams: int) -> list[list[int]]:
        inputs = torch.tensor(prompts, device=DEVICE)
        settings = {"min_new_tokens": count, "max_new_tokens": count, "num_beams": beams}
        caching = {"use_cache": True, "cache_implementation": cache}
        with torch.inference_mode():
            found = model.generate(
                inputs, attention_mask=torch.ones_like(inputs), **caching, **settings
            )
        return found[:, inputs.shape[1] :].tolist()

    return write, encode
