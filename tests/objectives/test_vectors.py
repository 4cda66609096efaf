"""word2vec's and GloVe's batches and losses, beside plain loops over the same words."""

import collections
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lm_zoo
from lm_zoo.data import cooccurrence
from lm_zoo.data.huffman import HuffmanTree
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from lm_zoo.training.row_updates import RowAdagrad


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("vectors") / "text.txt"
    lines = (" ".join(f"w{x}" for x in rng.zipf(1.4, rng.integers(1, 30))) for _ in range(1500))
    path.write_text("\n".join(lines))
    return path


def objective_of(name, text, changes):
    fields = {"data.train": str(text), "data.document": "line", "seq_len": 128, "model.width": 8}
    config = lm_zoo.load_config(name, fields | changes).resolve()
    corpus = lm_zoo.prepare(config)
    config.fit_vocabulary(corpus.tokenizer.vocab_size)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    objective.check(corpus)
    return objective, corpus.train


def loss_of(objective, tables, batch):
    rows = objective.needed(jax.tree.map(jax.numpy.asarray, tables), batch)
    sums, _ = objective.sums(rows, None, None, batch, None)
    return [float(*terms.values()) for terms in (sums, objective.weights(batch))]


@pytest.mark.parametrize("hierarchical", [False, True])
@pytest.mark.parametrize("name", ["cbow", "skipgram"])
def test_the_loss_is_word2vecs(name, hierarchical, text):
    changes = {"vectors.hierarchical": hierarchical, "vectors.subsample": 0.01}
    changes |= {"vectors.block": 8, "vectors.stretch": 16}
    objective, tokens = objective_of(f"word2vec/{name}", text, changes)
    batch, tree = objective.train_batch(tokens, [0], 128), objective._statistics.tree
    inputs, outputs = np.random.default_rng(0).normal(
        0, 0.5, (2, objective.tokenizer.vocab_size, 8)
    )
    words, segments, total, count = batch["words"][0], batch["segments"][0], 0.0, 0

    def loss(h, place):
        if not hierarchical:
            noise = outputs[batch["noise"][0, place // 16]] @ h
            return np.logaddexp(0, -outputs[words[place]] @ h) + 5 * np.logaddexp(0, noise).mean()
        leaf = tree.leaves[words[place]]
        path = tree.paths[leaf][tree.paths[leaf] >= 0]
        signs = np.where(leaf < tree.ranges[path, 1], 1, -1)
        return np.logaddexp(0, -signs * (outputs[path] @ h)).sum()

    for place, reach in enumerate(batch["reach"].ravel()):
        near = (x for x in range(max(0, place - reach), place + reach + 1) if x < len(words))
        seen = [inputs[words[x]] for x in near if x != place and segments[x] == segments[place]]
        for h in [np.mean(seen, 0)] if name == "cbow" and seen else seen:
            total, count = total + loss(h, place), count + 1
    tables = {"token_embedding": inputs, "context_embedding": outputs}
    assert count > 30
    assert loss_of(objective, tables, batch) == pytest.approx([total, count], rel=1e-4)


def test_words_are_kept_and_drawn_at_word2vecs_rates(text):
    objective, tokens = objective_of(
        "word2vec/cbow", text, {"seq_len": 4096, "vectors.stretch": 32}
    )
    counts = tokens.counts(objective.tokenizer.vocab_size) * 1.0
    counts[:2], batch = 0, objective.train_batch(tokens, range(200), 4096)
    t = 1e-3 * counts.sum() / counts.clip(1)
    for found, expected in (
        (batch["words"][batch["segments"] > 0], counts * np.minimum(1, np.sqrt(t) + t)),
        (batch["noise"].ravel(), counts**0.75),
    ):
        shares = np.bincount(found, minlength=len(counts)) / len(found)
        np.testing.assert_allclose(shares[:12], expected[:12] / expected.sum(), rtol=0.06)
    reaches = np.bincount(batch["reach"].ravel())[1:]
    np.testing.assert_allclose(reaches / reaches.sum(), 0.2, atol=0.01)


def test_huffmans_own_example():
    counts = np.array([20, 18, 10, 10, 10, 6, 6, 4, 4, 4, 4, 3, 1])  # from his paper of 1952
    tree = HuffmanTree(counts)
    assert counts @ (tree.paths[tree.leaves] >= 0).sum(1) == 342


@given(st.lists(st.integers(1, 1000), min_size=2, max_size=40))
def test_a_trees_leaves_share_all_of_the_probability(counts):
    tree = HuffmanTree(np.array(counts))
    lefts = np.random.default_rng(0).random(len(tree.ranges))
    chances = [
        np.where(leaf < tree.ranges[path, 1], lefts[path], 1 - lefts[path])[path >= 0].prod()
        for leaf, path in enumerate(tree.paths)
    ]
    assert sum(chances) == pytest.approx(1)


def test_gloves_counts_and_loss_are_the_papers(text, monkeypatch):
    monkeypatch.setattr(cooccurrence, "PAIRS_AT_ONCE", 3000)
    objective, tokens = objective_of("glove/base", text, {"vectors.window": 3})
    expected = collections.Counter()
    for line in text.read_text().splitlines():
        ids = [x for x in objective.tokenizer.encode(line) if x != objective.tokenizer.unknown_id]
        for (i, a), (j, b) in itertools.permutations(enumerate(ids), 2):
            expected[a, b] += (abs(i - j) <= 3) / abs(i - j)
    expected = +expected
    batch = objective.train_batch(tokens, range(objective.rows_per_epoch(tokens)), 128)
    used = batch["weights"] > 0
    cells = list(zip(batch["words"][used].tolist(), batch["contexts"][used].tolist(), strict=True))
    found = dict(zip(cells, np.exp(batch["logs"][used]), strict=True))
    assert found == pytest.approx(expected, rel=1e-5)

    w, c = np.random.default_rng(0).normal(0, 0.5, (2, objective.tokenizer.vocab_size, 9))
    tables = {"token_embedding": w[:, :8], "token_bias": w[:, 8:]}
    tables |= {"context_embedding": c[:, :8], "context_bias": c[:, 8:]}
    total = sum(
        min(1, x / 10) ** 0.75 * (w[i, :8] @ c[j, :8] + w[i, 8] + c[j, 8] - np.log(x)) ** 2
        for (i, j), x in ((cell, expected[cell]) for cell in cells)
    )
    assert loss_of(objective, tables, batch) == pytest.approx([total, len(cells)], rel=1e-4)


def test_counts_from_a_tenth_to_a_billion_train_to_finite_vectors(text, monkeypatch, tmp_path):
    partial_sums = cooccurrence._partial_sums

    def extreme(*arguments):
        for records in partial_sums(*arguments):
            records["count"] = np.geomspace(0.1, 1e9, len(records))
            yield records

    monkeypatch.setattr(cooccurrence, "_partial_sums", extreme)
    changes = {"data.train": str(text), "data.cache": str(tmp_path / "cache"), "model.width": 300}
    changes |= {"tokenizer.vocab_size": 40, "seq_len": 256, "steps": 50}
    lm_zoo.train(lm_zoo.load_config("glove/base", changes), tmp_path / "run")
    assert np.isfinite(lm_zoo.load(tmp_path / "run").vectors).all()


def test_a_repeated_row_takes_the_sum_of_its_steps():
    optimizer, tables = RowAdagrad(lambda _: 0.5, 1), {"t": jax.numpy.ones((3, 2))}
    gradient = {"t": np.array([[2, 2], [1, 1], [2, -2]], np.float32)}
    found, squares, _ = optimizer.apply(
        tables, optimizer.init(tables), {"t": np.array([0, 2, 0])}, gradient, 0, 1
    )
    np.testing.assert_allclose(squares["t"], [9, 1, 2])
    np.testing.assert_allclose(found["t"], [[1 - 2 / 3, 1], [1, 1], [1 - 0.5**1.5] * 2], rtol=1e-6)
