import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import lm_zoo
from lm_zoo.evaluation.metrics import clustered_error
from lm_zoo.models.layers import OutputLayer
from lm_zoo.objectives import cross_entropy
from lm_zoo.objectives.config import PPOConfig
from lm_zoo.objectives.framing import Framed, View
from lm_zoo.objectives.packed_views import PackedViews
from lm_zoo.objectives.ppo import clipped_losses, estimate_advantages, gae
from lm_zoo.objectives.preference import DPO, Reward
from tests.helpers import random_model, relative_error


def softplus(x):
    return math.log1p(math.exp(x))


def ranking_loss(kind, units):
    """Of (score, reference, beats) for each answer; the score stands in its one token."""
    config, module, _ = random_model()
    objective = kind(config, module, None)
    objective.scores = lambda params, batch, key: (
        batch["tokens"][:, : batch["units"].shape[1]] * 1.0
    )
    views = [[View(np.array([x]), 0, y, beats=z) for x, y, z in unit] for unit in units]
    batch = objective.batch_of(PackedViews([], Framed(views), 16, 2), [0])
    return objective.means(
        objective.sums(None, None, None, batch, None)[0], objective.weights(batch)
    )


def test_the_ranking_loss_by_hand():
    """A prompt's pairs share one weight, and every pair counts in the accuracy."""
    found = ranking_loss(
        Reward, [[(3, 0, (1, 2)), (1, 0, (2,)), (2, 0, ())], [(5, 0, (1,)), (5, 0, ())]]
    )
    three = (softplus(-2) + softplus(-1) + softplus(1)) / 3
    assert found["loss"] == pytest.approx((three + math.log(2)) / 2)
    assert found["accuracy"] == pytest.approx(2.5 / 4)


def test_the_dpo_loss_by_hand():
    found = ranking_loss(DPO, [[(-10, -12, (1,)), (-7, -4, ())]])
    assert found["loss"] == pytest.approx(softplus(-0.1 * (2 - -3)))


def test_gae_by_hand():
    rewards, values = np.array([[1.0, 0, 2], [3, 0, 0]]), np.array([[0.5, 1, -1], [1, 0, 0]])
    # The first row's errors are 1 + 0.9 - 0.5, then -0.9 - 1, then 2 + 1.
    wanted = [[1.4 + 0.45 * (-1.9 + 0.45 * 3), -1.9 + 0.45 * 3, 3], [2, 0, 0]]
    np.testing.assert_allclose(gae(rewards, values, 0.9, 0.5), wanted)


def test_the_last_token_earns_the_reward_and_each_pays_for_its_kl():
    batch = {"counted": np.array([[1.0, 1], [1, 0]]), "values": np.zeros((2, 2))}
    batch |= {"reward": np.array([5.0, 3]), "kl": np.array([[1.0, 2], [4, 0]])}
    found = estimate_advantages(batch, PPOConfig(kl_weight=0.1, gae_lambda=1.0))
    returns = np.array([1 - 0.3, 1 - 0.2, -1 - 0.4])
    np.testing.assert_allclose(found["returns"].ravel(), [*returns, 0])
    whitened = (returns - returns.mean()) / returns.std()
    np.testing.assert_allclose(found["advantages"].ravel(), [*whitened, 0], rtol=1e-6)


def test_the_ppo_losses_by_hand():
    ratios, values = np.array([[1.5, 1.5, 0.5, 0.5, 9]]), np.array([[1.0, 1, 0.1, -1, 9]])
    batch = {
        "advantages": np.array([[2.0, -2, 2, -2, 9]]),
        "counted": np.array([[1.0, 1, 1, 1, 0]]),
    }
    batch |= {"drawn": -np.ones((1, 5)), "values": np.zeros((1, 5))}
    batch["returns"] = np.array([[1.0, -1, 1, 0, 0]])
    found = clipped_losses(jnp.log(ratios) - 1, jnp.array(values), batch, PPOConfig())
    assert found["policy"] == pytest.approx(-(1.2 * 2 - 1.5 * 2 + 0.5 * 2 - 0.8 * 2), abs=1e-6)
    assert found["value"] == pytest.approx((0.8**2 + 2**2 + 0.9**2 + 1**2) / 2)
    assert found["clipped"] == 2


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_skipping_uncounted_tokens_gives_the_plain_losses_and_gradients(monkeypatch, share):
    monkeypatch.setitem(cross_entropy.CHUNK_TOKENS, "cpu", 7)
    rng = np.random.default_rng(0)
    inputs = [np.float32(rng.normal(size=shape)) for shape in ((8, 11), (3, 10, 8))]
    targets, counted = rng.integers(11, size=(3, 10)), np.float32(rng.random((3, 10)) < share)

    def ours(kernel, features):
        given = (OutputLayer(kernel, 11, None, jnp.float32), features, targets, counted)
        each = cross_entropy.log_probabilities(*given)
        return jnp.sum(jnp.sin(each) * targets) + cross_entropy.summed_loss(*given, sparse=True)

    def plain(kernel, features):
        each = jnp.take_along_axis(jax.nn.log_softmax(features @ kernel), targets[..., None], -1)
        return jnp.sum((jnp.sin(each[..., 0]) * targets - each[..., 0]) * counted)

    found, wanted = (jax.jit(jax.value_and_grad(f, (0, 1)))(*inputs) for f in (ours, plain))
    assert relative_error([1.0, found], [1.0, wanted]) < 1e-5


def test_copies_of_a_pair_do_not_narrow_the_interval():
    right, names = np.array([1.0, 0, 1, 1]), list("abcd")
    assert clustered_error(right, names) == pytest.approx(0.25)
    assert clustered_error(np.tile(right, 9), names * 9) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("ppo", {"stop_at": 12}, "multiples of 8"),
        ("ppo", {"ppo.max_tokens": 512}, "none of seq_len"),
        ("ppo", {"ppo.reward": ""}, "ppo.reward is empty"),
        ("dpo", {"model.dropout": 0.1}, "dropout would blur"),
        ("sft", {"model.kind": "bert"}, "needs a decoder"),
    ],
)
def test_a_config_that_cannot_work_is_refused(name, changes, message):
    with pytest.raises(lm_zoo.UserError, match=message):
        lm_zoo.load_config(f"align/{name}", changes).resolve()
