"""Each task's own measure. Scores are fractions, but for BLEU and ROUGE, which go up to 100."""

import collections
import itertools
import re
import string
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from lm_zoo.data.documents import sentence_starts
from lm_zoo.data.tagged import UNSPACED, entities

Scores = dict[str, Any]


def mean_and_error(name: str, values: Sequence[float]) -> Scores:
    error = np.std(values, ddof=1) / len(values) ** 0.5 if len(values) > 1 else 0.0
    return {name: float(np.mean(values)), f"{name}_stderr": float(error)}


def clustered_error(values: np.ndarray, groups: Sequence[str]) -> float:
    """The standard error of a mean, where the values of a group may go together."""
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    sums = np.bincount([numbers[group] for group in groups], values - values.mean())
    return float(np.sqrt(np.square(sums).sum() * len(sums) / max(1, len(sums) - 1)) / len(values))


def classification(right: Sequence[int], chosen: Sequence[int], classes: int) -> Scores:
    """F1 is of the second of two classes, and the mean over more."""
    counts = np.zeros((classes, classes))
    np.add.at(counts, (right, chosen), 1)
    hits, wanted, given, total = counts.diagonal(), counts.sum(1), counts.sum(0), counts.sum()
    f1 = 2 * hits / np.maximum(1, wanted + given)
    spread = np.sqrt((total**2 - given @ given) * (total**2 - wanted @ wanted))
    return mean_and_error("accuracy", np.equal(right, chosen).tolist()) | {
        "f1": float(f1[1] if classes == 2 else f1[wanted + given > 0].mean()),
        "matthews": float((hits.sum() * total - wanted @ given) / spread) if spread else 0.0,
    }


def correlation(right: Sequence[float], given: Sequence[float]) -> Scores:
    from scipy import stats

    varies = np.ptp(right) > 0 and np.ptp(given) > 0
    measures = {"spearman": stats.spearmanr, "pearson": stats.pearsonr}
    return {
        name: float(of(right, given).statistic) if varies else 0.0 for name, of in measures.items()
    }


def entity_scores(right: Sequence[Sequence[str]], given: Sequence[Sequence[str]]) -> Scores:
    """As conlleval counts: an entity is right only with its type and both its ends."""
    wanted, found = (
        {(n, *x) for n, tags in enumerate(side) for x in entities(tags)} for side in (right, given)
    )
    hits = len(wanted & found)
    same = [a == b for pair in zip(right, given, strict=True) for a, b in zip(*pair, strict=True)]
    return {
        "f1": 2 * hits / max(1, len(wanted) + len(found)),
        "precision": hits / max(1, len(found)),
        "recall": hits / max(1, len(wanted)),
        "accuracy": float(np.mean(same)),
    }


def answer_scores(question: str, answers: Sequence[str], given: str) -> tuple[bool, float]:
    """SQuAD 1.1's exact match and F1. Where the question is Chinese, each character is a word."""

    def words(text: str) -> list[str]:
        text = "".join(x for x in text.lower() if x not in string.punctuation)
        if is_unspaced([question]):
            text = "".join(x for x in text if not unicodedata.category(x).startswith("P"))
            text = re.sub(f"[{UNSPACED}]", r" \g<0> ", text)
        return re.sub(r"\b(a|an|the)\b", " ", text).split()

    def f1(right: list[str], ours: list[str]) -> float:
        hits = sum((collections.Counter(right) & collections.Counter(ours)).values())
        return 2 * hits / max(1, len(right) + len(ours))

    ours, right = words(given), list(map(words, answers))
    return ours in right, max(f1(answer, ours) for answer in right)


def bleu(references: Sequence[str], texts: Sequence[str], lowercase: bool = False) -> Scores:
    import sacrebleu

    metric = sacrebleu.BLEU(
        lowercase, force=True, tokenize="zh" if is_unspaced(references) else "13a"
    )
    score = metric.corpus_score(texts, [references]).score
    return {"bleu": score, "signature": str(metric.get_signature())}


def rouge(references: Sequence[str], texts: Sequence[str]) -> Scores:
    """Mean F1s, with stemming. ROUGE-L is summary-level, as papers on CNN/DailyMail give it."""
    from rouge_score import rouge_scorer

    is_english = np.mean([x.isascii() for x in "".join(references) if x.isalpha()] or [True]) > 0.99
    names = {"rouge1": "rouge1", "rouge2": "rouge2", "rougeL": "rougeLsum"}
    scorer = rouge_scorer.RougeScorer(
        names.values(), True, tokenizer=None if is_english else _Words()
    )
    pairs = (
        ["\n".join(sentences(x)) for x in pair] for pair in zip(references, texts, strict=True)
    )
    scores = [scorer.score(*pair) for pair in pairs]
    return {
        k: 100 * float(np.mean([x[name].fmeasure for x in scores])) for k, name in names.items()
    }


def sentences(text: str) -> list[str]:
    starts = [0, *sentence_starts(text), len(text)]
    cut = (text[start:stop] for start, stop in itertools.pairwise(starts))
    return [line.strip() for sentence in cut for line in sentence.split("\n") if line.strip()]


def is_unspaced(texts: Sequence[str]) -> bool:
    text = "".join(texts)
    return 4 * len(re.findall(f"[{UNSPACED}]", text)) > len(text)


class _Words:
    """rouge-score's own tokenizer drops every letter but a to z."""

    def tokenize(self, text: str) -> list[str]:
        return re.findall(rf"[{UNSPACED}]|[^\W{UNSPACED}]+", text.lower())
