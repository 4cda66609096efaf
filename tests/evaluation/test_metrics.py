import json
import random

import numpy as np
import pytest

from lm_zoo.data.config import DataConfig
from lm_zoo.data.labelled import read_examples
from lm_zoo.evaluation import metrics
from lm_zoo.evaluation.predictor import best_tags
from tests.helpers import DATA

SQUAD = {
    "bert_ensemble": (86.206, 92.196),
    "rnet_plus_ensemble": (82.469, 88.478),
    "slqa_plus_ensemble": (81.949, 88.384),
    "match_lstm_ensemble": (67.635, 76.756),
    "logistic_regression": (40.142, 50.982),
}


@pytest.mark.real_data
def test_squads_official_predictions_get_their_scores():
    path = DATA / "squad" / "dev-v1.1.json"
    articles = json.loads(path.read_text())["data"]
    ids = [x["id"] for article in articles for text in article["paragraphs"] for x in text["qas"]]
    examples = dict(zip(ids, read_examples("qa", str(path), DataConfig()), strict=True))
    for name, published in SQUAD.items():
        given = json.loads((DATA / "squad" / "predictions" / f"{name}.json").read_text())
        each = [
            metrics.answer_scores(x.second, x.label, given[k])
            for k, x in examples.items()
            if k in given
        ]
        assert (
            tuple(round(100 * sum(x) / len(ids), 3) for x in zip(*each, strict=True)) == published
        )


def test_answers_by_hand():
    assert metrics.answer_scores("Who?", ["x", "The big cat."], "a big cat") == (True, 1)
    assert metrics.answer_scores("Who?", ["big black cat"], "cat cat") == (False, 0.4)
    assert metrics.answer_scores("他是谁？", ["《三国演义》"], "三国志") == (False, 4 / 7)


def test_classes_by_hand():
    found = metrics.classification([1, 1, 1, 0, 0], [1, 1, 0, 0, 1], 2)
    assert (found["accuracy"], found["f1"], found["matthews"]) == pytest.approx((0.6, 2 / 3, 1 / 6))


def test_bleu_and_rouge_by_hand():
    found = metrics.bleu(["a b c d e f"], ["a b c d x f"])
    assert found["bleu"] == pytest.approx(100 * (5 / 6 * 3 / 5 * 2 / 4 * 1 / 3) ** 0.25)
    assert "tok:13a" in found["signature"]
    assert metrics.rouge(["Cats sat. Dogs ran."], ["Dogs ran. A cat."]) == pytest.approx(
        {"rouge1": 75, "rouge2": 100 / 3, "rougeL": 75}
    )
    assert metrics.rouge(["天下大势"], ["天下"])["rouge1"] == pytest.approx(200 / 3)


@pytest.mark.peer
def test_entities_and_classes_score_as_seqeval_and_scikit_learn_do():
    from seqeval.metrics import f1_score
    from sklearn import metrics as theirs

    rng = random.Random(0)
    for prefixes in ("BI", "BIES"):
        known = ["O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("PER", "LOC"))]
        right, given = ([rng.choices(known, k=n % 9 + 1) for n in range(300)] for _ in range(2))
        assert metrics.entity_scores(right, given)["f1"] == pytest.approx(f1_score(right, given))
    right, given = (rng.choices(range(4), k=50) for _ in range(2))
    found = metrics.classification(right, given, 4)
    assert found["f1"] == pytest.approx(theirs.f1_score(right, given, average="macro"))
    assert found["matthews"] == pytest.approx(theirs.matthews_corrcoef(right, given))


def test_the_best_tags_by_hand():
    """Word by word they would be I-A, I-B, O, which has two entities that never began."""
    labels = ["O", "B-A", "I-A", "B-B", "I-B"]
    logits = np.array([[0, 2, 3, 1, 0], [0, 0, 2.5, 0, 3], [1, 0, 0, 0, 0]])
    assert [labels[n] for n in best_tags(logits, labels)] == ["B-A", "I-A", "O"]
