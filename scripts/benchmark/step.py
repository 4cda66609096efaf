"""Training throughput: the same model, batch and dropout, ours beside transformers."""

import argparse
import types
from typing import Any

import numpy as np

from lm_zoo import hardware, load_config
from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from scripts.benchmark.harness import isolated, print_header, print_row, time_steps

SMALL_SHAPE = {"model.width": 256, "batch_size": 8, "seq_len": 256, "tokenizer.vocab_size": 8192}
PEERS = {"float32": "float32", "bf16": "bf16 autocast", "compiled": "bf16, torch.compile"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shape", choices=["4x256", "gpt2"], default="4x256")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--micro_batch_size", type=int)
    parser.add_argument("--seconds", type=float, default=10.0, help="to time each contestant for")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))


def run(arguments: argparse.Namespace) -> None:
    if arguments.shape == "4x256":
        config = load_config("gpt2/tiny", SMALL_SHAPE)
    else:
        config = load_config("gpt2/small", {} if hardware.accelerator() else {"batch_size": 2})
    config.model.dropout = arguments.dropout
    config.micro_batch_size = arguments.micro_batch_size or config.micro_batch_size
    config = config.resolve()
    tokens = config.batch_size * config.seq_len

    # Turns alternate, and each contestant keeps its best, because a shared machine's speed drifts.
    timings: dict[str, list[Any]] = {name: [] for name in ("ours", *arguments.peers)}
    for _ in range(arguments.rounds):
        *timing, how = isolated(time_ours, config, arguments.seconds)
        timings["ours"].append(timing)
        for mode in arguments.peers:
            timings[mode].append(isolated(time_peer, config, mode, arguments.seconds))

    print(f"{arguments.shape}, {config.batch_size} x {config.seq_len} tokens a step, {how}\n")
    print_header("contestant", "first step, s", "tokens/s", "slowest round", "ours is")
    speeds = {name: [tokens / seconds for _, seconds in runs] for name, runs in timings.items()}
    for name, runs in timings.items():
        label = f"transformers, {PEERS[name]}" if name in PEERS else "lm-zoo"
        best, worst = max(speeds[name]), min(speeds[name])
        ratio = f"{max(speeds['ours']) / best:.2f}x" if name in PEERS else ""
        print_row(label, f"{min(runs)[0]:.1f}", f"{best:,.0f}", f"{worst:,.0f}", ratio)


def time_ours(config: Config, seconds: float) -> tuple[float, float, str]:
    import jax

    from lm_zoo.models.build import build_module, choose_dtype
    from lm_zoo.models.kernels import choose_kernel
    from lm_zoo.objectives.build import build_objective
    from lm_zoo.training.placement import Placement
    from lm_zoo.training.trainer import Trainer

    config.fit_vocabulary(config.tokenizer.vocab_size)
    config.dtype = choose_dtype(config.dtype)
    tokenizer: Any = types.SimpleNamespace(end_id=0)
    objective = build_objective(config, build_module(config.model, config.dtype), tokenizer)
    device = jax.local_devices()[0]  # as the peer has one
    placement = Placement(config.batch_size, config.micro_batch_size, [device])
    trainer, batch, model = Trainer(config, objective, placement), _batch(config), config.model
    trainer.start()
    kernel, _ = choose_kernel(config.dtype, config.seq_len, model.head_size, model.dropout)
    how = f"{device.device_kind}, jax {jax.__version__}, {config.dtype}, {kernel} attention"
    return *time_steps(lambda: trainer.update(batch), jax.block_until_ready, seconds), how


def time_peer(config: Config, mode: str, seconds: float) -> tuple[float, float]:
    from scripts.benchmark.peer import Peer

    config.fit_vocabulary(config.tokenizer.vocab_size)
    peer, batch = Peer(config, mode), _batch(config)
    return time_steps(lambda: peer.update(batch, 1e-5), float, seconds)


def _batch(config: Config) -> Batch:
    shape = (config.batch_size, config.seq_len)
    inputs, targets = np.random.default_rng(0).integers(config.model.vocab_size, size=(2, *shape))
    return {"inputs": inputs, "targets": targets, "weights": np.ones(shape, np.float32)}
