"""The step, compiled and holding its state on the devices."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from lm_zoo.config import Config
from lm_zoo.data.batches import Batch
from lm_zoo.data.shards import TokenStream
from lm_zoo.models.build import initial_params, parameter_shapes, with_scan
from lm_zoo.models.names import Arrays, flatten, regroup, unflatten
from lm_zoo.objectives.objective import Objective, Terms
from lm_zoo.training.mesh import Mesh, on_devices
from lm_zoo.training.optimizers import make_schedule, optimizer_for
from lm_zoo.training.placement import Placement
from lm_zoo.training.step import State, Step


class Trainer:
    """Call `start` or `restore` first."""

    state: State

    def __init__(self, config: Config, objective: Objective, placement: Placement) -> None:
        self.objective, self.placement = objective, placement
        schedule = make_schedule(config.optimizer, config.timeline())
        self.step = Step(objective, optimizer_for(config, schedule), schedule, placement)
        self.train_step = placement.compile(self.step.train, donate=[0])
        self._evaluate = placement.compile(self.step.evaluate)
        self._frozen = placement.replicate(objective.frozen())
        self._init_key, dropout_key = np.asarray(jax.random.split(jax.random.PRNGKey(config.seed)))
        self._dropout_key = placement.replicate(dropout_key)

    def start(self, params: Any = None) -> None:
        """From random weights, or from `params`."""
        params = self.first_params() if params is None else params
        state = self.placement.compile(self.new_state)(self.placement.replicate(params))
        self.state = state.replace(carry=self._first_carry())

    def first_params(self) -> Any:
        return self.placement.create(lambda: initial_params(self.objective.module, self._init_key))

    def restore(self, items: dict[str, Arrays], source: str) -> None:
        like, place = self._state_shapes(self.objective.module), self.placement.place
        carry = self.objective.initial_carry(self.placement.batch_size)
        params = unflatten(items["params"], like.params, source, place)
        rest = unflatten(items["training"], like.replace(params=None, carry=carry), source, place)
        state = self.placement.replicate(rest.replace(params=params, carry=None))
        self.state = state.replace(carry=self.placement.split_rows(rest.carry))

    def snapshot(self) -> dict[str, Arrays]:
        """The state as global arrays, with its layers stacked whether or not they are scanned."""
        state: Any = self.state
        whole = self.placement.to_save(state.replace(carry=None))
        rest = whole.replace(params=None, carry=self.placement.join_rows(state.carry))
        like, place = self._stacked_shapes, self.placement.place
        return {
            "params": regroup(flatten(whole.params), flatten(like.params), place),
            "training": regroup(flatten(rest), flatten(like.replace(params=None)), place),
        }

    def unrolled(self, mesh: Mesh | None = None) -> tuple[Any, Any]:
        """The module with its layers apart, as decoding needs them, and its weights now."""
        module, place = with_scan(self.objective.module, False), self.placement.place
        arrays = flatten(self.placement.to_save(self.state.params))
        params = unflatten(arrays, parameter_shapes(module), "the run", place)
        return module, on_devices(params, mesh)

    def update(self, batch: Batch, dropout: bool = True, of: int | None = None) -> Terms:
        """Starts a step, on a whole batch or this host's rows `of` so many, and returns at once."""
        rows = self.placement.split_rows(batch, of)
        step = self.train_step if dropout else self._step_without_dropout
        self.state, metrics = step(self.state, self._frozen, rows, self._dropout_key)
        return metrics

    def abstract_arguments(self, row: Batch) -> tuple[Any, ...]:
        """The step's, for a full batch of rows like this one, without their memory."""
        placement, shapes = self.placement, self._state_shapes(self.objective.module)
        carry = jax.eval_shape(lambda: self.objective.initial_carry(placement.batch_size))
        state = placement.abstract(shapes).replace(carry=placement.abstract_rows(carry))
        rows = placement.abstract_rows(jax.eval_shape(lambda x: x, row))  # in a device's dtypes
        return state, self._frozen, rows, self._dropout_key

    def validate(self, tokens: TokenStream, batches: int | None = None) -> dict[str, float]:
        def totals() -> Iterator[tuple[Terms, Terms]]:
            carry = self._first_carry()
            every_batch = self.objective.valid_batches(tokens, self.placement.batch_size)
            for batch in itertools.islice(every_batch, batches):
                rows = self.placement.split_rows(batch)
                found, carry = self._evaluate(self.state.params, self._frozen, carry, rows)
                yield self.placement.unreplicate(found)

        return {f"valid_{name}": x for name, x in self.objective.average(totals())[0].items()}

    @functools.cached_property
    def _step_without_dropout(self) -> Any:
        module: Any = self.objective.module
        model = dataclasses.replace(module.config, dropout=0.0, attention_dropout=0.0)
        objective = dataclasses.replace(self.objective, module=module.clone(config=model))
        step = dataclasses.replace(self.step, objective=objective)
        return self.placement.compile(step.train, donate=[0])

    def new_state(self, params: Any) -> State:
        state = State(params, self.step.optimizer.init(params), jax.numpy.zeros((), int), None)
        return self.placement.as_state(state)

    def _state_shapes(self, module: Any) -> Any:
        return jax.eval_shape(self.new_state, parameter_shapes(module))

    @functools.cached_property
    def _stacked_shapes(self) -> Any:
        return self._state_shapes(with_scan(self.objective.module, True))

    def _first_carry(self) -> Any:
        return self.placement.split_rows(self.objective.initial_carry(self.placement.batch_size))
