import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from lm_zoo.decoding.reading import Reader
from lm_zoo.models import recurrent, unrolling
from lm_zoo.models.attention import Layout
from lm_zoo.models.config import ModelConfig
from lm_zoo.models.recurrent import Recurrent
from tests.helpers import random_model, relative_error

MODELS = {
    "rnn": {"name": "rnn/tiny"},
    "gru": {"name": "gru/tiny"},
    "lstm": {"name": "lstm/tiny"},
    "nplm": {"name": "nplm/tiny", "direct": True},
    "bahdanau": {"name": "seq2seq/tiny"},
    "sutskever": {"name": "seq2seq/tiny", "alignment_width": 0, "cell": "lstm"},
}
EVERY_READER = MODELS | {name: {"name": f"{name}/tiny"} for name in ("gpt2", "bart")}
X = np.random.default_rng(0).standard_normal((2, 5, 3), np.float32)


def layer_and_weights(cell):
    layer = Recurrent(ModelConfig(cell=cell, width=4), jnp.float32, 4)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), X, None)["params"]
    rng = np.random.default_rng(1)
    params = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32), shapes)
    return params, layer.apply({"params": params}, X, None)[0][0]


def test_the_lstm_is_flaxs():
    params, found = layer_and_weights("lstm")
    inputs, biases, states = (
        np.split(x, 4, -1)
        for x in (params["input"]["kernel"], params["input"]["bias"], params["recurrent"]["kernel"])
    )
    theirs = {f"i{gate}": {"kernel": inputs[n]} for n, gate in enumerate("ifgo")}
    theirs |= {f"h{x}": {"kernel": states[n], "bias": biases[n]} for n, x in enumerate("ifgo")}
    expected = nn.RNN(nn.LSTMCell(4)).apply({"params": {"cell": theirs}}, X)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("cell", ["elman", "gru"])
def test_a_cell_is_its_papers_equations(cell):
    params, found = layer_and_weights(cell)
    h, u = np.zeros((2, 4)), params["recurrent"]["kernel"]
    for t in range(5):
        x = X[:, t] @ params["input"]["kernel"] + params["input"]["bias"]
        if cell == "elman":
            h = np.tanh(x + h @ u)
        else:
            z, r = np.split(1 / (1 + np.exp(-x[:, :8] - h @ u)), 2, 1)
            h = (1 - z) * h + z * np.tanh(x[:, 8:] + (r * h) @ params["candidate"]["kernel"])
        np.testing.assert_allclose(found[:, t], h, atol=1e-5)


@pytest.mark.parametrize("name", ["seq2seq/tiny", "elmo/tiny"])
def test_gradients_after_the_loop_are_autodiffs(name, monkeypatch):
    _, module, params = random_model(name, layers=1)
    tokens = np.random.default_rng(0).integers(0, 50, (2, 6, 12))
    inputs = (tokens,) if name == "elmo/tiny" else (tokens[..., 0], tokens[..., 1])

    def gradient():
        return jax.jit(jax.grad(lambda p: jnp.sin(module.apply({"params": p}, *inputs)).sum()))(
            params
        )

    found = gradient()
    monkeypatch.setattr(recurrent, "unroll", unrolling.unroll.fun)
    assert relative_error(found, gradient()) < 1e-5


@pytest.mark.parametrize("fields", EVERY_READER.values(), ids=EVERY_READER)
def test_a_text_has_the_same_logits_alone_packed_and_padded_through_the_cache(fields):
    _, module, params = random_model(**fields)
    rng, reader = np.random.default_rng(0), Reader(module, 32, 50, 0)
    texts, more = [rng.integers(1, 50, size) for size in (1, 3, 9)], rng.integers(1, 50, (3, 2))
    apply = jax.jit(lambda *inputs: module.apply({"params": params}, *inputs)[0])

    def packed(parts):
        segments = np.repeat(np.arange(len(parts)) + 1, list(map(len, parts)))
        return np.concatenate(parts)[None], Layout.of(segments[None])

    starts = [[0]] * 3 if reader.has_encoder else texts
    wholes = [np.append(start, new) for start, new in zip(starts, more, strict=True)]
    (source, source_layout), (tokens, layout) = packed(texts), packed(wholes)
    inputs = (source, tokens, source_layout, layout) if reader.has_encoder else (tokens, layout)
    together = np.split(apply(*inputs), np.cumsum(list(map(len, wholes)))[:-1])
    alone = apply(*[texts[1][None]] * reader.has_encoder, wholes[1][None])
    np.testing.assert_allclose(together[1], alone, atol=1e-4)

    @jax.jit
    def decode(padded):
        readings = [reader.begin(params, padded, jnp.array([1, 3, 9]), 4)]
        for new in more.T:
            readings.append(reader.advance(params, readings[-1], new))
        return jnp.stack([reading.logits_RV for reading in readings], 1)

    found = decode(np.array([np.pad(text, (12 - len(text), 0)) for text in texts]))
    np.testing.assert_allclose(found, [logits[-3:] for logits in together], atol=1e-4)


def test_each_of_elmos_directions_sees_only_its_own_side():
    _, module, params = random_model("elmo/tiny")
    letters = np.random.default_rng(0).integers(1, 200, (1, 7, 12)).repeat(2, 0)
    letters[1, 3] += 1
    layers = jax.jit(module.apply)({"params": params}, letters)
    changed = np.abs(layers[:, 0] - layers[:, 1]).reshape(3, 7, 2, -1).max(-1) > 1e-6
    places = np.arange(7)[:, None]
    assert (changed[0] == (places == 3)).all()
    assert (changed[1:] == np.hstack([places >= 3, places <= 3])).all()
