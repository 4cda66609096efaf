"""Training throughput: the same model, batch and dropout, ours beside transformers."""

import argparse
from typing import Any

import numpy as np

from lm_zoo import hardware, load_config, prepare
from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.config import TOKENIZER_KINDS, DataConfig, TokenizerConfig
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.phases import PhaseConfig
from lm_zoo.training.config import ParallelConfig
from scripts.benchmark.harness import isolated, measured, print_header, print_row, time_steps

SMALL = {"model.layers": 4, "model.width": 256, "model.vocab_size": 8192}
SHAPES: dict[str, tuple[str, dict[str, int], int, int]] = {  # and the rows on a CPU and a GPU
    "4x256": ("gpt2/tiny", {**SMALL, "seq_len": 256}, 8, 8),
    "gpt2": ("gpt2/small", {}, 2, 512),
    "bert-4x256": ("bert/tiny", {**SMALL, "seq_len": 128}, 16, 16),
    "bert": ("bert/base", {"seq_len": 128, "micro_batch_size": 256}, 16, 256),
    "bart-4x256": ("bart/tiny", {**SMALL, "seq_len": 256}, 8, 8),
    "bart": ("bart/base", {}, 4, 64),
    "bert-large": ("bert/large", {"seq_len": 512, "micro_batch_size": 64}, 1, 256),
    "bart-large": ("bart/large", {"seq_len": 1024, "micro_batch_size": 16}, 1, 64),
    "gpt3-1.3b": ("gpt3/1.3b", {"micro_batch_size": 4, "model.remat": False}, 1, 32),
}
PEERS = {"float32": "float32", "bf16": "bf16 autocast", "compiled": "bf16, torch.compile"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--shape", choices=SHAPES, default="4x256")
    parser.add_argument("--dropout", type=float, default=0.0)
    parser.add_argument("--micro_batch_size", type=int)
    parser.add_argument("--seconds", type=float, default=10.0, help="to time each contestant for")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))


def shaped(shape: str, dropout: float) -> Config:
    """On the built-in text, with a small tokenizer that leaves the model's vocabulary as it is."""
    name, changes, cpu_rows, gpu_rows = SHAPES[shape]
    config = load_config(name, changes)
    config.batch_size = gpu_rows if hardware.accelerator() else cpu_rows
    config.parallel, config.phases = ParallelConfig(), PhaseConfig()
    config.model.dropout, config.data = dropout, DataConfig(sentences=config.data.sentences)
    config.tokenizer = TokenizerConfig(TOKENIZER_KINDS.get(config.objective, "bpe"), 8192)
    config.steps, config.tokens = 100_000, None  # which only the schedule reads
    return config.resolve()


def run(arguments: argparse.Namespace) -> None:
    config = shaped(arguments.shape, arguments.dropout)
    config.micro_batch_size = arguments.micro_batch_size or config.micro_batch_size
    batch, tokenizer = isolated(real_batch, config)
    sides = [batch[name] for name in batch if name.endswith("segments")] or [batch["weights"]]
    tokens = sum(map(np.count_nonzero, sides))

    # Turns alternate, and each contestant keeps its best, because a shared machine's speed drifts.
    timings: dict[str, list[Any]] = {name: [] for name in ("ours", *arguments.peers)}
    for _ in range(arguments.rounds):
        (*timing, how), peak = measured(time_ours, config, batch, tokenizer, arguments.seconds)
        timings["ours"].append((*timing, peak))
        for mode in arguments.peers:
            timing, peak = measured(time_peer, config, batch, mode, arguments.seconds)
            timings[mode].append((*timing, peak))

    print(
        f"{arguments.shape}, {config.batch_size} x {config.seq_len}, {tokens} real tokens, {how}\n"
    )
    print_header("contestant", "first step, s", "tokens/s", "slowest round", "peak GB", "ours is")
    speeds = {name: [tokens / seconds for _, seconds, _ in runs] for name, runs in timings.items()}
    for name, runs in timings.items():
        label = f"transformers, {PEERS[name]}" if name in PEERS else "lm-zoo"
        best, worst = max(speeds[name]), min(speeds[name])
        ratio = f"{max(speeds['ours']) / best:.2f}x" if name in PEERS else ""
        print_row(
            label,
            f"{min(runs)[0]:.1f}",
            f"{best:,.0f}",
            f"{worst:,.0f}",
            f"{runs[0][2]:.1f}",
            ratio,
        )


def real_batch(config: Config) -> tuple[Batch, Tokenizer]:
    """Rows that hold one example each, so that a peer which cannot pack has no more padding."""
    from lm_zoo.models.build import build_module
    from lm_zoo.objectives.build import build_objective

    corpus = prepare(config)
    config.fit_vocabulary(corpus.tokenizer.vocab_size)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    rows = objective.train_batch(corpus.train, range(4 * config.batch_size), config.seq_len)
    single = rows["segments"].max(1) == 1 if "segments" in rows else slice(None)
    return {name: x[single][: config.batch_size] for name, x in rows.items()}, corpus.tokenizer


def time_ours(
    config: Config, batch: Batch, tokenizer: Tokenizer, seconds: float
) -> tuple[float, float, str]:
    import jax

    from lm_zoo.models.build import build_module, choose_dtype
    from lm_zoo.models.kernels import choose_kernel
    from lm_zoo.objectives.build import build_objective
    from lm_zoo.scaling.chips import utilisation
    from lm_zoo.scaling.costs import Costs
    from lm_zoo.training.placement import Placement
    from lm_zoo.training.trainer import Trainer

    config.fit_vocabulary(tokenizer.vocab_size)
    config.dtype = choose_dtype(config.dtype)
    objective = build_objective(config, build_module(config.model, config.dtype), tokenizer)
    device = jax.local_devices()[0]  # as the peer has one
    placement = Placement(config.batch_size, config.micro_batch_size, [device])
    trainer, model = Trainer(config, objective, placement), config.model
    trainer.start()
    kernel, _ = choose_kernel(config.dtype, config.seq_len, model.head_size, model.dropout)
    how = f"{device.device_kind}, jax {jax.__version__}, {config.dtype}, {kernel} attention"
    first, later = time_steps(lambda: trainer.update(batch), jax.block_until_ready, seconds)
    if per_flop := utilisation(config.batch_size * config.seq_len / later, device.device_kind, 1):
        how += f", MFU {per_flop * Costs(config).flops_per_token(config.seq_len):.1%}"
    return first, later, how


def time_peer(config: Config, batch: Batch, mode: str, seconds: float) -> tuple[float, float]:
    from scripts.benchmark.peer import Peer

    peer = Peer(config, mode)
    tensors = peer.tensors(batch)
    return time_steps(lambda: peer.update(tensors, 1e-5), float, seconds)
