import json
import random

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.data.config import DataConfig
from lm_zoo.evaluation.config import eval_config
from lm_zoo.evaluation.continuations import Continuations, Text, join
from lm_zoo.evaluation.in_context import InContext
from lm_zoo.training.metrics import read_metrics
from tests.helpers import logits_of, random_model, run, tiny_config

OWN = {"template": "Q: {Question}\nA:"}


@pytest.fixture(scope="module")
def model(trained):
    return lm_zoo.load(trained)


def jsonl(folder, rows, name="task.jsonl"):
    (folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(folder / name)


def opened(task, data, **options):
    return InContext(eval_config(task, {"data": str(data), **options}, DataConfig()))


def quiz(count):
    return [
        {"question": f"cat {n}", "choices": ["sat", "ran on a mat"], "answer": n % 2}
        for n in range(count)
    ]


@pytest.mark.parametrize("fields", [{}, {"name": "modern/tiny", "window": 5}], ids=str)
def test_sharing_a_prefix_gives_each_texts_own_score(fields):
    _, module, params = random_model(context=128, **fields)
    scorer, plain, rng = (
        Continuations(module, params, 50, jax.jit),
        logits_of(module, params),
        random.Random(0),
    )

    def ids(least, most):
        return [rng.randrange(50) for _ in range(rng.randint(least, most))]

    for common in ([], ids(70, 70)):  # a prefix for each group, and then one for all
        groups = []
        for _ in range(20):
            context, endings = common + ids(1, 30), [ids(1, 25) for _ in range(rng.randint(1, 4))]
            groups.append([Text(context + ending, len(ending)) for ending in endings])
        scores, cut = scorer.score(groups)
        texts = [text for group in groups for text in group]
        rows = np.array([text.ids + [0] * (128 - len(text.ids)) for text in texts])
        chances = np.asarray(jax.nn.log_softmax(plain(rows)))
        assert cut == 0
        for text, own, score in zip(
            texts, chances, (x for group in scores for x in group), strict=True
        ):
            places = np.arange(len(text.ids) - text.scored, len(text.ids))
            targets = np.array(text.ids)[places]
            assert score.log_probability == pytest.approx(own[places - 1, targets].sum(), rel=1e-5)
            assert score.is_greedy == (own[places - 1].argmax(-1) == targets).all()


@pytest.mark.parametrize(("context", "ending"), [("the ca", "t sat"), ("the ", "cat"), ("", "cat")])
def test_the_scored_tokens_cover_the_whole_ending(model, context, ending):
    text = join(model.tokenizer, context, ending)
    assert model.tokenizer.decode(text.ids[-text.scored :]).endswith(ending)
    assert model.tokenizer.decode(text.ids, controls=False) == context + ending
    assert len(text.ids) > text.scored
    assert -np.inf < model.continuations.score([[text]])[0][0][0].log_probability < 0
    alone = model.tokenizer.encode(context)
    assert not context or text.ids[: len(alone)] != alone  # a token does span the join


def test_no_item_is_its_own_shot_and_draws_follow_the_seed(tmp_path):
    data = jsonl(tmp_path, quiz(3) + quiz(1))
    draws = set()
    for seed in range(20):
        task = opened("multiple_choice", data, shots=2, seed=seed, **OWN)
        assert all(
            item not in shots and len(shots) == 2
            for item, shots in zip(task.items, task.shots, strict=True)
        )
        assert task.shots == opened("multiple_choice", data, shots=2, seed=seed, **OWN).shots
        draws.add(str(task.shots))
    assert len(draws) > 5
    same = opened("multiple_choice", data, shots=2, same_shots=True, **OWN)
    assert not any(item in same.shots[0] for item in same.items)


def test_each_way_to_rank_by_hand(model, tmp_path):
    rows = quiz(6)
    found = model.evaluate(
        "multiple_choice", jsonl(tmp_path, rows), items=True, unconditional="A:", **OWN
    )
    right = []
    for row, item in zip(rows, found["items"], strict=True):
        context, endings = f"Q: {row['question']}\nA:", [" " + x for x in row["choices"]]
        plain, alone = (
            np.array(
                [
                    model.continuations.score([[join(model.tokenizer, c, x)]])[0][0][0][0]
                    for x in endings
                ]
            )
            for c in (context, "A:")
        )
        assert (item["prompt"], item["log_probabilities"]) == (context, pytest.approx(plain, 1e-5))
        tokens = [len(model.tokenizer.encode(x)) for x in endings]
        merits = (plain, plain / tokens, plain / [3, 12], plain - alone)
        right.append([x.argmax() == row["answer"] for x in merits])
    names = ("", "_per_token", "_per_character", "_unconditional")
    assert [found[f"accuracy{name}"] for name in names] == list(np.mean(right, 0))
    share = found["accuracy"]
    assert found["accuracy_stderr"] == pytest.approx((share * (1 - share) / 5) ** 0.5)


def test_a_generated_answer_must_match_exactly_and_cuts_are_counted(trained, model, tmp_path):
    prompts = ["the cat", "a dog sat", "the mat " * 30]
    said = model.evaluate(
        "exact_match",
        jsonl(tmp_path, [{"q": x, "answer": "abc"} for x in prompts]),
        template="{q}",
        items=True,
    )
    assert (said["accuracy"], said["cut"]) == (0, 1)
    assert model.generate(prompts[0], temperature=0).strip().startswith(said["items"][0]["text"])


@pytest.mark.parametrize(
    "row",
    [
        {"choices": ["no", "yes"], "answer": "yes"},
        {"choices": ["no", "yes"], "answer": "B"},
        {"choices": ["no", "yes"], "answer": "1"},
        {"x": "no", "y": "yes", "answer": "y"},
    ],
)
def test_an_answer_is_a_text_a_letter_a_number_or_a_column(tmp_path, row):
    options = {} if "choices" in row else {"choices": "x,y"}
    (item,) = opened(
        "multiple_choice", jsonl(tmp_path, [{"question": "{a}", **row}]), **OWN, **options
    ).items
    assert item.solved == "Q: {a}\nA: yes"


def test_the_published_forms_of_a_task_agree(tmp_path):
    row = {
        "activity_label": "Tea",
        "ctx_a": "[header] Boil. [title] Pour.",
        "ctx_b": "he",
        "label": "2",
    }
    (tmp_path / "six.txt").write_bytes(
        b"\xef\xbb\xbfTea: Boil.. Pour. He\r\n2\r\na\r\nb\r\nc\r\nd\r\n\r\n"
    )
    theirs = opened("hellaswag", jsonl(tmp_path, [row | {"endings": list("abcd")}])).items
    assert theirs == opened("hellaswag", tmp_path / "six.txt").items

    row = {"goal": "g", "sol1": "a", "sol2": "b"}
    (tmp_path / "valid-labels.lst").write_text("1\n")
    beside = opened("piqa", jsonl(tmp_path, [row], "valid.jsonl")).items
    assert beside == opened("piqa", jsonl(tmp_path, [row | {"label": 1}])).items
    assert beside[0].solved == "Question: g\nAnswer: b"


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("helaswag", {}, "did you mean hellaswag"),
        ("multiple_choice", {}, "needs a --template"),
        ("multiple_choice", {"template": "{query}"}, "line 1 has no column 'query'"),
        ("multiple_choice", {"shots": 3, **OWN}, "3 shots need more"),
        ("lambada", OWN, "has its own prompt"),
        ("perplexity", {"shots": 1}, "--shots applies only"),
        ("classify", {}, "no column 'label'"),
    ],
)
def test_a_mistake_is_named(model, tmp_path, task, options, message):
    with pytest.raises(lm_zoo.UserError, match=message):
        model.evaluate(task, jsonl(tmp_path, quiz(3)), **options)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        pytest.param(
            {"parallel.fsdp": 2, "model.layers": 2, "model.scan": True}, marks=pytest.mark.pods
        ),
    ],
    ids=str,
)
def test_a_task_runs_during_training_and_the_best_step_is_kept(book, tmp_path, changes):
    data = jsonl(tmp_path, [{"text": "under under under zzz"}, {"text": "on on qqq"}])
    changes |= {"tasks": {"odd": {"task": "lambada", "data": data}}, "best_by": "odd_perplexity"}
    changes |= {"evaluations": 2, "keep_checkpoints": 1, "checkpoint_every": 0}
    lm_zoo.train(tiny_config(book, changes | {"stop_at": 8}), workdir := tmp_path / "run")
    last = lm_zoo.train(tiny_config(book, changes), workdir)
    scores = {
        x["step"]: x["valid_odd_perplexity"] for x in read_metrics(workdir) if "best_step" in x
    }
    assert (scores[6] < scores[12], last["best_step"]) == (True, 6)  # as it learns what never comes
    out, _ = run(
        "eval", f"--model={workdir}", "--step=best", "--task=lambada", f"--data={data}", "--json"
    )
    assert json.loads(out)["perplexity"] == pytest.approx(scores[6], rel=1e-4)
