"""What the loop adds to the bare step: batches, logging and checkpoints."""

import argparse
import tempfile
import time
from typing import Any
from unittest import mock

import lm_zoo
from scripts.benchmark.harness import isolated, print_header, print_row

STRETCH = 20  # steps


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--configs", nargs="+", default=["quickstart", "bert/tiny"])
    parser.add_argument("--steps", type=int, default=200, help="with one checkpoint among them")


def run(arguments: argparse.Namespace) -> None:
    print_header("config", "bare step, ms", "in the loop, ms", "overhead")
    for name in arguments.configs:
        bare, looped = isolated(_time, name, arguments.steps)
        print_row(name, f"{1e3 * bare:.1f}", f"{1e3 * looped:.1f}", f"{looped / bare - 1:.1%}")


def _time(name: str, steps: int) -> tuple[float, float]:
    """Stretches of a real run alternate with bare ones, because a shared machine's speed drifts."""
    import jax

    from lm_zoo.training.trainer import Trainer

    update, calls, starts, stops = Trainer.update, 0, [], []

    def interrupted(self: Trainer, batch: Any, dropout: bool, of: int) -> Any:
        nonlocal calls
        if (calls := calls + 1) % STRETCH == 0:
            rows = jax.block_until_ready((self.placement.split_rows(batch, of), self.state))[0]
            starts.append(time.perf_counter())
            for _ in range(STRETCH):
                self.state, _ = self.train_step(self.state, self._frozen, rows, self._dropout_key)
            jax.block_until_ready(self.state)
            stops.append(time.perf_counter())
        return update(self, batch, dropout, of)

    # A first save compiles, untimed. The next follows a bare stretch, so the loop bears all of it.
    changes = {"steps": steps + STRETCH, "milestones": [1, STRETCH * (steps // STRETCH // 2) + 1]}
    changes |= {"eval_every": 0, "checkpoint_every": 0, "eval_tokens": 1, "phases.seq_lens": []}
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Trainer, "update", interrupted):
        lm_zoo.train(lm_zoo.load_config(name, changes), folder)
    bare, looped = sum(stops) - sum(starts), sum(starts[1:]) - sum(stops[:-1])
    return bare / len(starts) / STRETCH, looped / (len(starts) - 1) / STRETCH
