import math

import jax
import numpy as np
import optax
import pytest

from lm_zoo.config import Config
from lm_zoo.models.names import flatten
from lm_zoo.training.config import OptimizerConfig
from lm_zoo.training.optimizers import make_optimizer, make_schedule, scale_by_muon
from tests.helpers import random_model, relative_error


@pytest.mark.parametrize(
    ("schedule", "after_warm_up"),
    [
        ("constant", [1] * 8),
        ("linear", [1 - 0.8 * i / 8 for i in range(8)]),
        ("cosine", [0.2 + 0.4 * (1 + math.cos(math.pi * i / 8)) for i in range(8)]),
        ("trapezoid", [1, 1, 1, 1, 1, 0.8, 0.6, 0.4]),
    ],
)
def test_schedules(schedule, after_warm_up):
    config = OptimizerConfig(
        learning_rate=1.0, schedule=schedule, warmup_fraction=0.2, final_rate_scale=0.2
    )
    rates = [float(make_schedule(config, Config(steps=10).timeline())(step)) for step in range(10)]
    assert rates == pytest.approx([0.5, 1, *after_warm_up])


SPARED = ("scale", "bias", "_mix", "score")
DECAYED = ("kernel", "embedding", "head")
TRANSFORMERS = ("gpt1", "gpt2", "gpt3", "llama", "palm", "modern", "bert", "bart", "transformer")


@pytest.mark.parametrize(
    ("family", "scan", "kind"),
    [
        *((family, scan, "adamw") for family in TRANSFORMERS for scan in (False, True)),
        *((family, False, "adamw") for family in ("nplm", "rnn", "gru", "lstm", "seq2seq", "elmo")),
        *(("gpt2", True, kind) for kind in ("muon", "sgd", "adafactor")),
    ],
)
def test_decay_shrinks_kernels_and_spares_gains_and_biases(family, scan, kind):
    """By name, because a stack of gains has the rank of a matrix."""
    params = jax.tree.map(np.ones_like, random_model(f"{family}/tiny", scan=scan)[2])
    optimizer = make_optimizer(OptimizerConfig(kind=kind), lambda _: 1.0, "float32")
    zero = jax.tree.map(np.zeros_like, params)
    updates, _ = jax.jit(lambda x, y: optimizer.update(x, optimizer.init(y), y))(zero, params)
    assert scan == any("scanned" in name for name in flatten(updates))
    for name, update in flatten(updates).items():
        assert name.endswith(SPARED + DECAYED)
        np.testing.assert_allclose(update, -0.1 * name.endswith(DECAYED), err_msg=name)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-4), ("bfloat16", 5e-2)])
def test_muon_is_optaxs(dtype, tolerance):
    rng = np.random.default_rng(0)
    shapes = {"wide": (16, 64), "tall": (64, 16), "twin": (16, 64)}
    params = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    ours = optax.chain(scale_by_muon(0.95, dtype), optax.scale(-1))
    theirs = optax.contrib.muon(1.0, beta=0.95)
    our_state, their_state = ours.init(params), theirs.init(params)
    our_update, their_update = jax.jit(ours.update), jax.jit(theirs.update)
    for _ in range(150):  # Optax corrects the momentum's bias, which fades
        gradient = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        found, our_state = our_update(gradient, our_state, params)
        expected, their_state = their_update(gradient, their_state, params)
    assert relative_error(found, expected) < tolerance


def test_each_role_takes_its_own_rate_and_rule():
    params = {"token_embedding": np.ones((9, 4)), "head": np.ones((4, 9)), "bias": np.ones(4)}
    params = jax.tree.map(np.float32, params)
    config = OptimizerConfig(kind="muon", weight_decay=0, embedding_rate_scale=3, head_rate_scale=2)
    optimizer = make_optimizer(config, lambda _: 0.1, "float32")
    updates, _ = optimizer.update(params, optimizer.init(params), params)
    for name, step in {"token_embedding": -0.3, "head": -0.2, "bias": -0.1}.items():
        np.testing.assert_allclose(updates[name], step, rtol=1e-4)  # Adam's first step is its rate


def updates_of(optimizer, gradients):
    params = {"kernel": np.float32([[1, -2], [0.5, 3]])}
    state, found = optimizer.init(params), []
    for gradient in gradients:
        update, state = optimizer.update({"kernel": np.float32(gradient)}, state, params)
        params = optax.apply_updates(params, update)
        found.append(update["kernel"])
    return np.array(found)


def test_berts_adam_corrects_no_bias():
    config = OptimizerConfig(
        beta2=0.999, epsilon=1e-6, bias_correction=False, weight_decay=0, clip_norm=None
    )
    found = updates_of(make_optimizer(config, lambda _: 1.0, "float32"), np.ones((2, 2, 2)))
    expected = [-0.1 / (0.001**0.5 + 1e-6), -0.19 / (0.001999**0.5 + 1e-6)]
    np.testing.assert_allclose(found[:, 0, 0], expected, rtol=1e-4)


def test_palms_adafactor_is_optaxs_with_the_squared_rate_as_decay():
    config = OptimizerConfig(kind="adafactor", weight_decay=1.0, clip_norm=None)
    theirs = optax.adafactor(0.1, factored=False, momentum=0.9, weight_decay_rate=0.01)
    gradients = np.random.default_rng(0).standard_normal((20, 2, 2))
    found = updates_of(make_optimizer(config, lambda _: 0.1, "float32"), gradients)
    np.testing.assert_allclose(found, updates_of(theirs, gradients), atol=1e-6)
