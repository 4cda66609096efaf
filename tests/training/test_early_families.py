"""The neural models before the Transformer, on the one step."""

import functools
import json
import math

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.data.batches import lane_batch, scoring_lanes
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from lm_zoo.reporting.pictures import draw_alignment
from lm_zoo.training.metrics import read_metrics
from lm_zoo.training.optimizers import make_schedule
from lm_zoo.training.placement import Placement
from lm_zoo.training.trainer import Trainer
from tests.helpers import assert_same_state, losses, sentences

SMALL = {"model.width": 16, "model.layers": 1, "batch_size": 6, "seq_len": 32, "steps": 30}
SMALL |= {"dtype": "float32", "log_every": 1, "evaluations": 1, "eval_tokens": None}
FAMILIES = {
    "lstm": {"model.dropout": 0.1, "optimizer.learning_rate": 0.05},
    "nplm": {"optimizer.learning_rate": 0.05},
    "seq2seq": {"tokenizer.vocab_size": 300, "model.alignment_width": 8},
    "elmo": {"model.hidden_width": 24, "model.filters": [4, 8], "optimizer.learning_rate": 0.05},
    "word2vec": {
        "vectors.subsample": 0,
        "vectors.stretch": 8,
        "vectors.block": 4,
        "data.document": "line",
    },
    "glove": {"data.document": "line"},
}


@pytest.fixture(scope="session")
def config_of(tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("early"), sentences(600)
    (folder / "lines.txt").write_text("\n".join(texts) + "\n")
    pairs = (f"{text}\t{' '.join(text.split()[::-1])}\n" for text in texts)
    (folder / "pairs.tsv").write_text("source\ttarget\n" + "".join(pairs))

    def config(family, changes=None):
        data = {"data.train": str(folder / ("pairs.tsv" if family == "seq2seq" else "lines.txt"))}
        fields = SMALL | FAMILIES.get(family, {}) | data | (changes or {})
        return lm_zoo.load_config(f"{family}/tiny", fields)

    return config


@pytest.fixture(scope="session")
def workdir_of(config_of, tmp_path_factory):
    @functools.cache
    def workdir(family):
        lm_zoo.train(config_of(family), folder := tmp_path_factory.mktemp(family))
        return folder

    return workdir


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_learns_and_has_the_same_losses_on_one_device_as_on_four(
    family, config_of, workdir_of
):
    """Dropout's keys follow the device, so it is off. Six rows leave one device none."""
    lines = read_metrics(workdir_of(family))
    assert lines[-1]["loss"] < 0.8 * lines[0]["loss"]
    config = config_of(family, {"model.dropout": 0.0}).resolve()
    corpus = lm_zoo.prepare(config)
    config.fit_vocabulary(corpus.tokenizer.vocab_size)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)

    def first_losses(devices):
        trainer = Trainer(config, objective, Placement(6, None, devices))
        trainer.start()
        batches = (
            objective.train_batch(corpus.train, range(n, n + 6), 32) for n in range(0, 24, 6)
        )
        return [float(trainer.update(batch)["loss"][0]) for batch in batches]

    four = first_losses(jax.devices()) if family == "lstm" else [x["loss"] for x in lines[:4]]
    np.testing.assert_allclose(first_losses(jax.devices()[:1]), four, rtol=1e-4)


@pytest.mark.parametrize("family", ["lstm", "word2vec"])
def test_a_carried_state_and_sparse_updates_resume_exactly(family, config_of, workdir_of, tmp_path):
    lm_zoo.train(config_of(family, {"stop_at": 13}), tmp_path)
    lm_zoo.train(config_of(family), tmp_path)
    assert losses(tmp_path) == losses(workdir_of(family))
    assert_same_state(tmp_path, workdir_of(family))


def test_a_nan_in_glove_stops_the_run_and_keeps_its_vectors(config_of, tmp_path, monkeypatch):
    lm_zoo.train(config_of("glove", {"stop_at": 4}), tmp_path)
    good, update = lm_zoo.load(tmp_path).vectors, Trainer.update
    monkeypatch.setattr(
        Trainer, "update", lambda self, x, *_, of: update(self, x | {"logs": x["logs"] * np.nan})
    )
    with pytest.raises(lm_zoo.DivergedError, match="step 4 is kept"):
        lm_zoo.train(config_of("glove", {"checkpoint_every": 1, "keep_checkpoints": 1}), tmp_path)
    np.testing.assert_array_equal(lm_zoo.load(tmp_path).vectors, good)


def test_each_lane_goes_on_where_it_stopped_and_an_epoch_has_every_token():
    class Counting:
        def __len__(self):
            return 103

        def read(self, start, stop):
            return np.arange(start, stop) % 103

    batches = [lane_batch(Counting(), 5, range(3 * n, 3 * n + 3), 3) for n in range(20)]
    inputs = np.hstack([batch["inputs"] for batch in batches])
    assert (np.diff(inputs) % 103 == 1).all()
    assert len(np.unique(inputs[:, :35])) == 103
    for lanes in (1, 4, 200):
        scored = [x["targets"][x["weights"] > 0] for x in scoring_lanes(Counting(), 5, lanes)]
        assert sorted(np.concatenate(scored)) == list(range(1, 103))


def test_perplexity_carries_the_state_and_mixes_with_ngrams(config_of, workdir_of, tmp_path):
    model, text = lm_zoo.load(workdir_of("lstm")), sentences(700, seed=1)
    (tmp_path / "test.txt").write_text("\n".join(text))
    ids = np.array([id_ for line in text for id_ in (0, *model.tokenizer.encode(line))])
    logits = jax.jit(model.module.apply)({"params": model.params}, ids[None, :-1])[0]
    ours = np.asarray(jax.nn.softmax(logits))[np.arange(len(ids) - 1), ids[1:]]
    found = model.perplexity(tmp_path / "test.txt")
    assert found["tokens"] == len(ours) > 2048
    assert found["loss"] == pytest.approx(-np.log(ours).mean(), abs=1e-5)

    lm_zoo.train(config_of("ngram"), tmp_path / "ngram")
    theirs = 10 ** lm_zoo.load(tmp_path / "ngram").table.score(ids)
    mixed = model.evaluate(data=tmp_path / "test.txt", mix=tmp_path / "ngram", mix_weight=0.25)
    assert mixed["loss"] == pytest.approx(-np.log(0.75 * ours + 0.25 * theirs).mean(), abs=1e-5)


def test_zarembas_rate_halves_after_each_epoch_from_the_fourth():
    config = lm_zoo.load_config("lstm/small", {"steps": 13 * 7})
    rates = make_schedule(config.optimizer, config.timeline())(np.arange(13 * 7))
    expected = np.repeat([1, 1, 1, 1, *(0.5**n for n in range(1, 10))], 7)
    np.testing.assert_allclose(rates / 20, expected, rtol=1e-6)


def test_a_translator_searches_and_shows_its_alignment(workdir_of, tmp_path):
    model = lm_zoo.load(workdir_of("seq2seq"))
    sources = ["The cat sat.", "A dog ran under mats."]
    texts = model.generate(sources, max_tokens=12)
    assert texts[0] == model.generate(sources[0], max_tokens=12)
    found = model.alignment(sources[0], texts[0])
    assert found["weights"].shape == (len(found["target"]), len(found["source"]))
    np.testing.assert_allclose(found["weights"].sum(1), 1, rtol=1e-5)
    draw_alignment(found, tmp_path / "alignment.png")
    assert (tmp_path / "alignment.png").read_bytes().startswith(b"\x89PNG")


def test_elmos_vectors_depend_on_context_above_its_first_layer(workdir_of):
    model, texts = lm_zoo.load(workdir_of("elmo")), ["The zebra sat.", "A dog ran under zebra"]
    for layer, is_same in ((0, True), (None, False)):
        first, second = model.embed(texts, layer)
        assert first["tokens"] == ["The", "zebra", "sat", "."]
        assert np.allclose(first["vectors"][1], second["vectors"][4], atol=1e-5) == is_same


@pytest.mark.parametrize(("family", "task"), [("elmo", "tag"), ("word2vec", "classify")])
def test_a_head_learns_on_a_backbone_that_stays_frozen(family, task, workdir_of, tmp_path):
    texts = [text.rstrip(".") for text in sentences(200)]
    rows = [{"text": text, "label": "cat" in text} for text in texts]
    if task == "tag":
        tags = [["B-PET" if x == "cat" else "O" for x in text.split()] for text in texts]
        rows = [{"tokens": x.split(), "tags": y} for x, y in zip(texts, tags, strict=True)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    changes = {"init": str(workdir_of(family)), "data.train": str(tmp_path / "rows.jsonl")}
    changes |= {"steps": 60, "evaluations": 1, "model.task_width": 16, "dtype": "float32"}
    changes |= {"optimizer.learning_rate": 0.03}
    last = lm_zoo.train(lm_zoo.load_config(f"elmo/{task}", changes), tmp_path / "run")
    assert last["valid_score"] > 0.9
    before, after = (lm_zoo.load(x).params for x in (workdir_of(family), tmp_path / "run"))
    kept = [{name: x[name] for name in after.keys() - {"task_head"}} for x in (before, after)]
    jax.tree.map(np.testing.assert_array_equal, *kept)


def test_a_ladder_shares_its_vocabulary_and_draws_its_own_charts(config_of, tmp_path):
    changes = {"data.train": config_of("lstm").data.train, "sweep.only": ["5-gram", "RNN"]}
    changes |= {"model.discount_fallback": True, "model.width": 16, "evaluations": 1}
    config = lm_zoo.load_config("history/ladder", changes)
    config.sweep.variants["RNN"]["tasks"] = {"gradients": {}}
    config.sweep.charts.append("distance:valid_gradients_norm")
    rows = lm_zoo.sweep(config, tmp_path / "ladder")["runs"]
    assert [row["year"] for row in rows] == [1998, 2010]
    assert rows[1]["valid_gradients_norm_1"] > rows[1]["valid_gradients_norm_50"]
    assert len({(tmp_path / "ladder" / x["run"] / "tokenizer.json").read_text() for x in rows}) == 1
    lm_zoo.report([tmp_path / "ladder", tmp_path / "ladder" / rows[0]["run"]], tmp_path / "a.html")
    drawn = (tmp_path / "a_figures" / "ladder-perplexity_by_year.csv").read_text().splitlines()
    assert drawn[1] == f"5-gram,1998.0,{math.exp(rows[0]['loss'])},5-gram"
