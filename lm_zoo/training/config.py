"""The update rule and its schedule."""

import dataclasses
from typing import Literal

from lm_zoo.errors import require


@dataclasses.dataclass(slots=True)
class OptimizerConfig:
    """The schedule is in fractions of the run, so it follows any change of duration."""

    kind: Literal["adamw", "muon", "sgd"] = "adamw"  # muon: for block matrices; AdamW elsewhere
    learning_rate: float = 6e-4
    # Multiples of `learning_rate`, by a parameter's role.
    embedding_rate_scale: float = 1.0
    head_rate_scale: float = 1.0
    vector_rate_scale: float = 1.0

    beta1: float = 0.9
    beta2: float = 0.95
    epsilon: float = 1e-8
    momentum: float = 0.95  # Muon's and SGD's
    weight_decay: float = 0.1  # never on gains and biases
    clip_norm: float | None = 1.0

    schedule: Literal["cosine", "linear", "trapezoid", "constant"] = "cosine"
    warmup_fraction: float = 0.01
    cooldown_fraction: float = 0.4  # the trapezoid's falling side
    final_rate_scale: float = 0.1

    def resolve(self) -> None:
        for name in ("beta1", "beta2", "momentum"):
            require(getattr(self, name) < 1, f"optimizer.{name} must be below 1")
        for name in ("warmup_fraction", "cooldown_fraction"):
            require(getattr(self, name) <= 1, f"optimizer.{name} is a share of the run, up to 1")
        require(self.clip_norm != 0, "optimizer.clip_norm must be above 0, or None not to clip")
