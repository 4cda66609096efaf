"""Time to a validation loss: the modern recipe beside a tuned GPT-2 under torch.compile."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import lm_zoo
from lm_zoo.config import Config
from scripts.benchmark.harness import isolated, print_header, print_row
from scripts.benchmark.step import real_batch, time_ours

SMALL_SHAPE = {"model.width": 256, "batch_size": 8, "seq_len": 256, "tokenizer.vocab_size": 8192}
BASELINE = {
    **SMALL_SHAPE,
    "optimizer.learning_rate": 3e-3,
    "optimizer.beta2": 0.99,
    "optimizer.warmup_fraction": 0.35,
    "optimizer.final_rate_scale": 0.02,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", type=Path, help="a folder of .txt books; or the built-in text")
    parser.add_argument("--seconds", type=float, default=240.0, help="the baseline's budget")
    parser.add_argument("--speedups", type=float, nargs="+", default=[3.3, 4.2, 5.0])
    about = "validate on the books set aside for tuning, and leave the final ones unseen"
    parser.add_argument("--tuning", action="store_true", help=about)


def run(arguments: argparse.Namespace) -> None:
    """The baseline's schedule follows the clock; ours is fitted from a timing of its step."""
    data: dict[str, Any] = {
        "eval_tokens": None,
        "eval_every": 0,
        "checkpoint_every": 0,
        "log_every": 1,
    }
    if arguments.data:
        books = sorted(map(str, arguments.data.glob("*.txt")))
        tuning, final = books[5::23], books[16::23]
        data["data.train"] = [book for book in books if book not in tuning + final]
        data["data.valid"] = tuning if arguments.tuning else final
    baseline = lm_zoo.load_config("gpt2/tiny", BASELINE | data).resolve()
    modern = lm_zoo.load_config("modern/tiny", data).resolve()
    lm_zoo.prepare(baseline)  # both have the same tokenizer, and so the same cache
    names = [Path(book).stem for book in baseline.data.valid or ["a held-out slice"]]
    print("Validating on", ", ".join(names), "\n")
    print_header("recipe", "steps", "seconds", "with compilation", "validation loss", "speed-up")

    steps, seconds, cold, loss = isolated(_train_peer, baseline, arguments.seconds)
    print_row("GPT-2, transformers", steps, f"{seconds:.1f}", f"{cold:.1f}", f"{loss:.3f}", "")
    step_seconds = isolated(time_ours, modern, *isolated(real_batch, modern), 10)[1]
    for speedup in arguments.speedups:
        modern.steps = round(seconds / speedup / step_seconds)
        ours, our_cold, our_loss = isolated(_train_ours, modern)
        verdict = f"{seconds / ours:.1f}x" if our_loss <= loss else "not reached"
        times = f"{ours:.1f}", f"{our_cold:.1f}"
        print_row("modern, lm-zoo", modern.steps, *times, f"{our_loss:.3f}", verdict)


def _train_ours(config: Config) -> tuple[float, float, float]:
    from lm_zoo.training.metrics import read_metrics

    with tempfile.TemporaryDirectory() as workdir:
        lm_zoo.train(config, workdir)
        lines = read_metrics(Path(workdir))
    times = [line["elapsed_seconds"] for line in lines]
    return *_warm_and_cold(times), lines[-1]["valid_loss"]


def _train_peer(config: Config, seconds: float) -> tuple[int, float, float, float]:
    import numpy as np

    from lm_zoo.data.batches import scoring_batches, shuffled_batch
    from lm_zoo.training.optimizers import make_schedule
    from scripts.benchmark.peer import Peer

    corpus = lm_zoo.prepare(config)
    config.fit_vocabulary(corpus.tokenizer.vocab_size)
    config.steps = 1000
    rates = np.asarray(make_schedule(config.optimizer, config.timeline())(np.arange(1000))).tolist()
    peer, started = Peer(config, "compiled"), time.monotonic()
    times: list[float] = []
    while (share := (times[-1] - times[0]) / seconds if times else 0) < 1:
        rows = range(len(times) * config.batch_size, (len(times) + 1) * config.batch_size)
        batch = shuffled_batch(corpus.train, config.seq_len, rows, config.seed)
        peer.update(peer.tensors(batch), rates[int(1000 * share)])
        times.append(time.monotonic() - started)
    loss = peer.validate(scoring_batches(corpus.valid, config.seq_len, config.batch_size))
    return len(times), *_warm_and_cold(times), loss


def _warm_and_cold(times: list[float]) -> tuple[float, float]:
    """From when each step ended; the first, which compiles, counts as an average one if warm."""
    return (times[-1] - times[0]) * len(times) / (len(times) - 1), times[-1]
