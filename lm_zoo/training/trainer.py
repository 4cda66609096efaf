"""The step, compiled and holding its state on the devices."""

import collections
import itertools
from typing import Any

import jax

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.shards import TokenStream
from lm_zoo.models.build import initial_params, parameter_shapes
from lm_zoo.objectives.objective import Objective, Terms
from lm_zoo.training import checkpoints
from lm_zoo.training.checkpoints import Arrays
from lm_zoo.training.optimizers import make_optimizer, make_schedule
from lm_zoo.training.placement import Placement
from lm_zoo.training.step import State, Step


class Trainer:
    """Call `start` or `restore` first."""

    state: State

    def __init__(self, config: Config, objective: Objective, placement: Placement) -> None:
        assert config.steps, "the duration is settled before a trainer is made"
        self.objective, self.placement = objective, placement
        schedule = make_schedule(config.optimizer, config.steps)
        optimizer = make_optimizer(config.optimizer, schedule, config.dtype)
        self.step = Step(objective, optimizer, schedule, placement)
        self.train_step = placement.compile(self.step.train, donate=[0])
        self._evaluate = placement.compile(self.step.evaluate)
        self._frozen = placement.replicate(objective.frozen())
        self._init_key, dropout_key = jax.random.split(jax.random.PRNGKey(config.seed))
        self._dropout_key = placement.replicate(dropout_key)

    def start(self, params: Any = None) -> None:
        """From random weights, or from `params`."""
        if params is None:
            params = initial_params(self.objective.module, self._init_key)
        state = self.placement.compile(self._new_state)(self.placement.replicate(params))
        self.state = state.replace(carry=self._first_carry())

    def restore(self, items: dict[str, Arrays], source: str) -> None:
        like = jax.eval_shape(self._new_state, parameter_shapes(self.objective.module))
        carry = self.objective.initial_carry(self.placement.batch_size)
        params = checkpoints.unflatten(items["params"], like.params, source)
        rest = checkpoints.unflatten(
            items["training"], like.replace(params=None, carry=carry), source
        )
        state = self.placement.replicate(rest.replace(params=params, carry=None))
        self.state = state.replace(carry=self.placement.split_rows(rest.carry))

    def snapshot(self) -> dict[str, Arrays]:
        """The state as global arrays on the host, whatever the devices."""
        state: Any = self.state
        host = self.placement.unreplicate(state.replace(carry=None))
        rest = host.replace(params=None, carry=self.placement.join_rows(state.carry))
        return {"params": checkpoints.flatten(host.params), "training": checkpoints.flatten(rest)}

    def update(self, batch: Batch) -> Terms:
        """Starts one step and returns at once; `Placement.unreplicate` waits for its metrics."""
        rows = self.placement.split_rows(batch)
        self.state, metrics = self.train_step(self.state, self._frozen, rows, self._dropout_key)
        return metrics

    def validate(self, tokens: TokenStream, batches: int | None = None) -> dict[str, float]:
        carry = self._first_carry()
        sums: Any = collections.defaultdict(float)
        weights: Any = collections.defaultdict(float)
        every_batch = self.objective.valid_batches(tokens, self.placement.batch_size)
        for batch in itertools.islice(every_batch, batches):
            rows = self.placement.split_rows(batch)
            totals, carry = self._evaluate(self.state.params, self._frozen, carry, rows)
            batch_sums, batch_weights = self.placement.unreplicate(totals)
            for name in batch_sums:
                sums[name] += float(batch_sums[name])
                weights[name] += float(batch_weights[name])
        return {f"valid_{name}": float(x) for name, x in self.step.means(sums, weights).items()}

    def _new_state(self, params: Any) -> State:
        return State(params, self.step.optimizer.init(params), jax.numpy.zeros((), int), None)

    def _first_carry(self) -> Any:
        return self.placement.split_rows(self.objective.initial_carry(self.placement.batch_size))
