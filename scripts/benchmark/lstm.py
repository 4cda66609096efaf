"""The training step of Zaremba's LSTMs, beside PyTorch's `nn.LSTM`."""

import argparse
from typing import Any

import numpy as np

import lm_zoo
from lm_zoo.config import Config
from scripts.benchmark.harness import measured, print_header, print_row, time_steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--size", default="small", choices=("small", "medium", "large"))
    parser.add_argument("--seconds", type=float, default=4)


def run(arguments: argparse.Namespace) -> None:
    config = lm_zoo.load_config(f"lstm/{arguments.size}", {"steps": 10_000}).resolve()
    config.fit_vocabulary(config.tokenizer.vocab_size)
    tokens, runs = config.batch_size * config.seq_len, {}
    runs["lm-zoo"] = measured(_ours, config, arguments.seconds)
    for dtype in ("float32", "bfloat16"):
        runs[f"nn.LSTM, {dtype}"] = measured(_peer, config, dtype, arguments.seconds)
    print_header("contestant", "tokens a second", "peak GB", "lm-zoo's speed")
    for name, (seconds, peak) in runs.items():
        ratio = seconds / runs["lm-zoo"][0]
        print_row(name, f"{tokens / seconds:,.0f}", f"{peak:.1f}", f"{ratio:.2f}x")


def _ours(config: Config, seconds: float) -> float:
    import jax

    from lm_zoo.training.analysis import objective_and_row
    from lm_zoo.training.placement import place
    from lm_zoo.training.trainer import Trainer

    objective, _ = objective_and_row(config, config.seq_len)
    trainer, rows = Trainer(objective.config, objective, place(config)), _rows(config)
    batch = {"inputs": rows[:, :-1], "targets": rows[:, 1:]}
    batch["weights"] = np.ones(batch["inputs"].shape, np.float32)
    trainer.start()
    return time_steps(lambda: trainer.update(batch), jax.block_until_ready, seconds)[1]


def _peer(config: Config, dtype: str, seconds: float) -> float:
    import torch
    from torch import nn

    model, device = config.model, "cuda" if torch.cuda.is_available() else "cpu"
    embed, head = (
        nn.Embedding(model.vocab_size, model.width),
        nn.Linear(model.width, model.vocab_size),
    )
    layers = nn.LSTM(model.width, model.width, model.layers, dropout=model.dropout)
    params = list(nn.ModuleList([embed, layers, head]).to(device).parameters())
    optimizer = torch.optim.SGD(params, config.optimizer.learning_rate, fused=True)
    rows, drop = torch.tensor(_rows(config).T.copy()).long().to(device), nn.Dropout(model.dropout)
    state: Any = None

    def step() -> Any:
        nonlocal state
        with torch.autocast(device, torch.bfloat16, enabled=dtype == "bfloat16"):
            outputs, state = layers(drop(embed(rows[:-1])), state)
            loss = nn.functional.cross_entropy(
                head(drop(outputs)).flatten(0, 1), rows[1:].flatten()
            )
        state = tuple(x.detach() for x in state)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(params, config.optimizer.clip_norm or np.inf)
        optimizer.step()
        return loss

    return time_steps(step, torch.Tensor.item, seconds)[1]


def _rows(config: Config) -> np.ndarray:
    shape = (config.batch_size, config.seq_len + 1)
    return np.random.default_rng(0).integers(0, config.model.vocab_size, shape, np.int32)
