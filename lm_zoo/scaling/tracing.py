"""The parameters and products of any module, counted from its trace."""

import math
from typing import Any

import jax
from jax.extend.core import Jaxpr

from lm_zoo.config import Config
from lm_zoo.errors import require
from lm_zoo.models import hooks
from lm_zoo.models.build import build_module, parameter_shapes
from lm_zoo.models.config import ModelConfig
from lm_zoo.models.roles import roles
from lm_zoo.training.analysis import objective_and_row

_OPAQUE = ("pallas_call", "ffi_call", "dot_product_attention", "ragged_dot")


class _Counting(hooks.Hooks):
    counting = True


def count_parameters(model: ModelConfig) -> tuple[int, int]:
    """All of them, and those in tables and the output matrix. BERT's heads are left out."""
    shapes = parameter_shapes(build_module(model, "float32"))
    shapes = {
        name: x for name, x in shapes.items() if not name.startswith(("masked_", "sentence_"))
    }
    sizes = [math.prod(leaf.shape) for leaf in jax.tree.leaves(shapes)]
    outer = [role in ("embedding", "head") for role in jax.tree.leaves(roles(shapes))]
    return sum(sizes), sum(size for size, is_outer in zip(sizes, outer, strict=True) if is_outer)


def flops_per_token(config: Config, seq_len: int) -> float:
    """Three times the products of the loss, for the forward and the backward pass."""
    objective, row = objective_and_row(config, seq_len)
    frozen, carry = objective.frozen(), objective.initial_carry(1)
    with hooks.using(_Counting()):
        trace = jax.make_jaxpr(
            lambda params, row: objective.sums(params, frozen, carry, row, None)
        )(parameter_shapes(objective.module), row)
    return 3 * count_flops(trace.jaxpr) / seq_len


def count_flops(jaxpr: Jaxpr) -> float:
    """Two for each multiplication in a matrix product or a convolution."""
    return sum(map(_flops, jaxpr.eqns))


def _flops(equation: Any) -> float:
    name, settings = equation.primitive.name, equation.params
    if name == "dot_general":
        (summed, _), _ = settings["dimension_numbers"]
        left = equation.invars[0].aval.shape
        return 2 * equation.outvars[0].aval.size * math.prod(left[axis] for axis in summed)
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        outputs = kernel.shape[settings["dimension_numbers"].rhs_spec[0]]
        return 2 * equation.outvars[0].aval.size * kernel.size / outputs
    if cost := settings.get("cost_estimate"):
        return cost.flops
    inner = [getattr(x, "jaxpr", x) for x in jax.tree.leaves([*settings.values()])]
    flops = max((count_flops(x) for x in inner if isinstance(x, Jaxpr)), default=0)
    require(
        not name.startswith(_OPAQUE) and not (name == "while" and flops),
        f"the model's FLOPs cannot be counted inside its {name}; "
        "while `hooks.active().counting`, have it use plain products and `scan`",
    )
    return flops * (settings["length"] if name == "scan" else 1)
