"""Each step's rows, for this host alone: from one stream or a mixture, on disk or in a bucket."""

import copy
import functools
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import jax
import numpy as np

from lm_zoo.data import mixture
from lm_zoo.data.batches import Batch
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.shards import TokenStream
from lm_zoo.objectives.denoising import Denoising
from lm_zoo.objectives.masked_lm import MaskedLM
from lm_zoo.objectives.objective import Objective
from lm_zoo.storage import is_remote
from lm_zoo.threads import count_cores
from lm_zoo.training.placement import Placement
from lm_zoo.training.workers import Worker

# A read from a bucket takes tens of milliseconds, so many are kept in flight.
REMOTE_THREADS, STEPS_AHEAD = 64, 4


class Feed:
    def __init__(
        self, objective: Objective, corpus: Corpus, placement: Placement, workers: int | None = None
    ) -> None:
        """`workers` are processes that take whole steps in turn; None is as many as help."""
        self.placement, self.timeline = placement, objective.config.timeline()
        self._build = functools.partial(_build, objective, corpus.sources)
        self._started: dict[int, list[Future[Batch]]] = {}
        self._pools, self._workers = list[ThreadPoolExecutor](), list[Worker]()
        if is_remote(corpus.train.folder):
            self._pools = [ThreadPoolExecutor(REMOTE_THREADS)]
        elif workers := _useful_workers(objective) if workers is None else workers:
            (bare := copy.copy(objective)).module = None  # type: ignore[assignment]
            build = functools.partial(_build, bare, corpus.sources)
            self._workers = [Worker(build) for _ in range(workers)]
            self._pools = [ThreadPoolExecutor(1) for _ in self._workers]

    def batch(self, step: int) -> Batch:
        if not self._pools:
            return self._build(*self._own_rows(step))
        reach = step + max(STEPS_AHEAD, 2 * len(self._workers))
        for ahead in range(step, min(reach, self.timeline.edges[-1])):
            if ahead not in self._started:
                self._started[ahead] = self._start(ahead)
        return _concatenate([future.result() for future in self._started.pop(step)])

    def close(self) -> None:
        for pool in self._pools:
            pool.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _start(self, step: int) -> list[Future[Batch]]:
        (rows, seq_len), turn = self._own_rows(step), step % len(self._pools)
        if self._workers:
            return [self._pools[turn].submit(self._workers[turn], rows, seq_len)]
        return [self._pools[turn].submit(self._build, [row], seq_len) for row in rows]

    def _own_rows(self, step: int) -> tuple[list[int], int]:
        """A host that has none of a small batch makes one row all the same, for its shapes."""
        rows, phase = self.timeline.at(step)
        return [rows[n] for n in self.placement.own_rows(len(rows)) or [0]], phase.seq_len


def _useful_workers(objective: Objective) -> int:
    """A CPU's own step is the slow part, and another process knows no objective of a user's."""
    if jax.default_backend() == "cpu" or type(objective) not in (MaskedLM, Denoising):
        return 0
    return min(jax.local_device_count(), count_cores() - 1)


def _build(
    objective: Objective, streams: Sequence[TokenStream], rows: list[int], seq_len: int
) -> Batch:
    config = objective.config
    if not config.data.weights:
        return objective.train_batch(streams[0], rows, seq_len)
    sources, numbers = mixture.assign(rows, config.data.weights, config.seed)
    parts = [
        objective.train_batch(streams[source], numbers[sources == source].tolist(), seq_len)
        for source in np.unique(sources)
    ]
    back = sources.argsort(kind="stable").argsort()
    return {name: x[back] for name, x in _concatenate(parts).items()}


def _concatenate(batches: list[Batch]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
