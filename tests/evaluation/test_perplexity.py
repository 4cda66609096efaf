import json
import math

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.training.metrics import read_metrics
from tests.helpers import logits_of, prose

TEXTS = [prose(3 + seed, seed) for seed in range(13)]


@pytest.fixture(scope="module")
def model(trained):
    return lm_zoo.load(trained, dtype="float32")


@pytest.fixture
def rows(tmp_path):
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": t}) + "\n" for t in TEXTS))
    return tmp_path / "rows.jsonl"


def test_one_document_by_hand(model, rows):
    ids = np.array([model.tokenizer.end_id, *model.tokenizer.encode(TEXTS[0])])
    chances = jax.nn.log_softmax(logits_of(model.module, model.params)(ids[None, :-1])[0])
    total = -float(chances[np.arange(len(ids) - 1), ids[1:]].sum())
    assert model.score(TEXTS[0]) == pytest.approx(-total, rel=1e-5)
    assert model.perplexity(rows, limit=1) == pytest.approx(
        {
            "loss": total / (len(ids) - 1),
            "perplexity": math.exp(total / (len(ids) - 1)),
            "bits_per_byte": total / math.log(2) / len(TEXTS[0].encode()),
            "tokens": len(ids) - 1,
        },
        rel=1e-5,
    )


def test_batch_size_changes_nothing_and_stride_no_count(model, rows):
    tokens = sum(len(model.tokenizer.encode(text)) for text in TEXTS) + len(TEXTS) - 1
    first = model.perplexity(rows, batch_size=1)
    assert first["tokens"] == tokens
    bits = first["loss"] * tokens / math.log(2)
    assert first["bits_per_byte"] == pytest.approx(bits / len("".join(TEXTS).encode()))
    for batch_size in (4, 16):
        assert model.perplexity(rows, batch_size=batch_size) == pytest.approx(first, rel=1e-6)
    for stride in (1, 7):
        assert model.perplexity(rows, stride=stride, batch_size=4)["tokens"] == tokens


def test_without_data_it_is_the_runs_validation_loss(model, trained):
    assert model.perplexity()["loss"] == pytest.approx(
        read_metrics(trained)[-1]["valid_loss"], abs=1e-5
    )


def test_scores_of_many_texts_are_those_of_each(model):
    texts = ["", *TEXTS[:9]]
    assert model.score(texts) == pytest.approx([model.score(text) for text in texts], rel=1e-5)
    with pytest.raises(lm_zoo.UserError, match="text 2 has"):
        model.score(["short", prose(100)])
