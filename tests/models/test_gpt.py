import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.models.layers import Dropout
from lm_zoo.objectives.next_token import document_layout
from tests.helpers import ROOT, logits_of, random_model

TOKENS = np.random.default_rng(1).integers(1, 50, size=(2, 20))


def modern_by_hand(params, tokens):
    """The recipe as published, for one row, in float64, with RoPE as a complex product."""
    params = jax.tree.map(lambda x: np.asarray(x, float), params)
    length = len(tokens)

    def rms(x):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)

    def rope(x):
        turns = np.exp(1j * np.arange(length)[:, None, None] / 10_000 ** (np.arange(8) / 8))
        turned = (x[..., :8] + 1j * x[..., 8:]) * turns
        return np.concatenate([turned.real, turned.imag], -1)

    x = x0 = rms(params["token_embedding"][tokens])
    for index in range(2):
        layer = params["decoder"][f"layer_{index}"]
        attention = layer["attention"]
        x = layer["stream_mix"] * x + layer["embedding_mix"] * x0
        q, k, v = (
            (rms(x) @ attention[name]["kernel"]).reshape(length, 2, 16)
            for name in ("query", "key", "value")
        )
        if index == 0:
            v1 = v
        else:
            v = (1 - attention["value_mix"]) * v + attention["value_mix"] * v1
        weights = np.tril(np.exp(np.einsum("tnh,snh->nts", rope(rms(q)), rope(rms(k))) / 4))
        mixed = np.einsum("nts,snh->tnh", weights / weights.sum(-1, keepdims=True), v)
        x = x + mixed.reshape(length, 32) @ attention["out"]["kernel"]
        x = x + np.maximum(rms(x) @ layer["mlp_in"]["kernel"], 0) ** 2 @ layer["mlp_out"]["kernel"]
    return 30 * np.tanh(rms(x) @ params["head"] / 30)


def test_the_modern_model_is_the_published_recipe():
    _, module, params = random_model("modern/tiny")
    found = logits_of(module, params)(TOKENS)[0]
    np.testing.assert_allclose(found, modern_by_hand(params, TOKENS[0]), atol=5e-5)


@pytest.mark.parametrize(
    "fields", [{}, {"name": "modern/tiny"}, {"attention": "alibi", "positions": "none"}], ids=str
)
def test_a_packed_document_has_the_logits_that_it_has_alone(fields):
    lm_zoo.load_config(ROOT / "examples" / "alibi.py")
    _, module, params = random_model(**fields)
    logits, packed = logits_of(module, params), TOKENS.copy()
    packed[:, 7] = 0
    alone = logits(packed[:, 7:])
    np.testing.assert_allclose(
        logits(packed, document_layout(packed == 0))[:, 7:], alone, atol=1e-4
    )
    assert np.abs(logits(packed)[:, 7:] - alone).max() > 0.01


def test_a_token_reaches_only_the_window_after_it():
    _, module, params = random_model(layers=1, window=4)
    logits, changed = logits_of(module, params), TOKENS.copy()
    changed[:, 5] = 0
    moved = np.abs(logits(changed) - logits(TOKENS)).max(axis=(0, 2)) > 0
    assert np.flatnonzero(moved).tolist() == [5, 6, 7, 8]


def test_first_weights_have_the_papers_scales():
    _, module, _ = random_model(width=128, layers=2, vocab_size=500)
    params = jax.jit(module.init)(jax.random.key(0), TOKENS)["params"]
    layer = params["decoder"]["layer_1"]
    found = [params["token_embedding"], params["position_embedding"]]
    found += [layer["mlp_in"]["kernel"], layer["mlp_out"]["kernel"]]
    np.testing.assert_allclose([np.std(x) for x in found], [0.02, 0.01, 0.02, 0.01], rtol=0.05)

    _, module, _ = random_model("modern/tiny")
    params = jax.jit(module.init)(jax.random.key(0), TOKENS)["params"]
    layer = params["decoder"]["layer_1"]
    for zero in (params["head"], layer["mlp_out"]["kernel"], layer["attention"]["out"]["kernel"]):
        assert not np.any(zero)


def test_dropout_is_fair_and_independent():
    def kept(seed):
        ones, rngs = np.ones((512, 1024), np.float32), {"dropout": jax.random.key(seed)}
        dropped = np.asarray(Dropout(0.1).apply({}, ones, rngs=rngs))
        np.testing.assert_allclose(np.unique(dropped), [0, 1 / 0.9], rtol=1e-6)
        return dropped > 0

    first = kept(0)
    assert first.mean() == pytest.approx(0.9, abs=0.002)
    assert first.mean(0).std() == pytest.approx(0.3 / 512**0.5, rel=0.1)
    assert first.mean(1).std() == pytest.approx(0.3 / 1024**0.5, rel=0.1)
    for other in (kept(1), *(np.roll(first, shift) for shift in (1, 2, 64, 1024, 65_536))):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.005
