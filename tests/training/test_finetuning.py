import json
import random

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.data.example import Example
from lm_zoo.models.names import flatten
from lm_zoo.objectives.framing import END, START, Framer
from lm_zoo.training.metrics import read_metrics
from tests.helpers import assert_same_state, backbone, losses, run

WORDS = ["the", "a", "sat", "ran", "on", "under", "mats"]


def filler(rng, most=6):
    return rng.choices(WORDS, k=rng.randint(1, most))


def rows_for(task, count=300):
    """Each is about one word, cat or dog, among others that say nothing."""
    rng, rows = random.Random(0), []
    for _ in range(count):
        pet, before, after = rng.choice(["cat", "dog"]), filler(rng), filler(rng)
        words = [*before, pet, *after]
        text, other = " ".join(words), " ".join(filler(rng))
        place = rng.randrange(3)
        rows.append(
            {
                "classify": {"text": text, "label": pet},
                "pairs": {"sentence1": other, "sentence2": text, "score": 0.5 + (pet == "cat")},
                "choose": {
                    "text": other,
                    "choices": [text if n == place else other for n in range(3)],
                    "label": place,
                },
                "tag": {"tokens": words, "tags": [f"B-{x}" if x == pet else "O" for x in words]},
                "qa": {"context": text, "question": other, "answer": pet},
            }[task]
        )
    return rows


def finetuning(init, folder, task="classify", **changes):
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows_for(task)))
    settings = {"init": str(init), "data.train": str(folder / "rows.jsonl"), "dtype": "float32"}
    settings |= {"objective": task.replace("pairs", "classify"), "optimizer.learning_rate": 0.003}
    settings |= {"epochs": 8, "batch_size": 16, "evaluations": 1, "log_every": 1}
    return lm_zoo.load_config("finetune/classify", settings | changes)


@pytest.fixture(scope="module")
def backbones(chapters, tmp_path_factory):
    return lambda family: backbone(family, chapters, tmp_path_factory.getbasetemp())


@pytest.mark.parametrize(
    ("family", "task", "changes"),
    [
        ("bert", "tag", {}),
        ("gpt1", "choose", {"finetune.lm_weight": 0.5}),
        *(
            pytest.param(*case, marks=pytest.mark.pods)
            for case in [
                ("bert", "qa", {"seq_len": 20, "epochs": 15}),
                ("bart", "classify", {}),
                ("llama", "pairs", {"model.both_orders": True, "parallel.fsdp": 2}),
            ]
        ),
    ],
)
def test_each_task_is_learned_and_no_example_sees_its_neighbours(
    backbones, tmp_path, family, task, changes
):
    last = lm_zoo.train(finetuning(backbones(family), tmp_path, task, **changes), tmp_path / "run")
    assert last["valid_score"] > 0.8
    model = lm_zoo.load(tmp_path / "run")
    assert model.evaluate()["loss"] == pytest.approx(last["valid_loss"], rel=1e-4)
    examples = model.validation_examples()[:4]
    together = model.predictor().score(model.validation_examples())["items"][:4]
    for example, packed in zip(examples, together, strict=True):
        (alone,) = model.predictor().predict([example])
        assert flatten(alone) == pytest.approx(flatten(packed), abs=1e-4)


def test_a_classifier_from_the_command_line_to_another_folder(backbones, tmp_path):
    config = finetuning(backbones("bert"), tmp_path, evaluations=2)
    lm_zoo.train(config, workdir := tmp_path / "run")
    steps = read_metrics(workdir)[-1]["step"]
    assert 0.9 < steps / (8 * 270 / 16) < 1.15  # a step takes about `batch_size` examples

    (tmp_path / "new.txt").write_text("a dog sat\n\nthe cat ran on mats\n[SEP] dog\n")
    out, _ = run("predict", f"--model={workdir}", f"--data={tmp_path / 'new.txt'}")
    assert [out.splitlines()[n] for n in (0, 2, 3)] == ["dog", "cat", "dog"]
    model = lm_zoo.load(workdir)
    assert model.export(tmp_path / "out") == "BertForSequenceClassification"
    assert lm_zoo.load(tmp_path / "out").predict("a cat") == model.predict("a cat")
    with pytest.raises(lm_zoo.UserError, match="fine-tuned; use `predict`"):
        model.generate("a")


@pytest.mark.pods
def test_fine_tuning_resumes_exactly_and_micro_batches_change_nothing(backbones, tmp_path):
    changes = {"epochs": 1, "batch_size": 64, "finetune.lm_weight": 0.5, "model.dropout": 0.0}
    config = finetuning(backbones("gpt1"), tmp_path, **changes)
    lm_zoo.train(config, tmp_path / "straight")
    lm_zoo.train(lm_zoo.load_config(config, {"stop_at": 2}), tmp_path / "resumed")
    lm_zoo.train(config, tmp_path / "resumed")
    assert_same_state(tmp_path / "straight", tmp_path / "resumed")
    lm_zoo.train(lm_zoo.load_config(config, {"micro_batch_size": 1}), tmp_path / "split")
    np.testing.assert_allclose(losses(tmp_path / "split"), losses(tmp_path / "straight"), rtol=1e-5)


def test_a_head_for_other_labels_starts_afresh_and_the_backbone_is_kept(backbones, tmp_path):
    def start(init, name, **changes):
        config = finetuning(
            init, tmp_path, **{"optimizer.learning_rate": 0.0, "epochs": 0.01}, **changes
        )
        lm_zoo.train(config, tmp_path / name)
        return lm_zoo.load(tmp_path / name).params

    before, after = lm_zoo.load(backbones("gpt1")).params, start(backbones("gpt1"), "first")
    np.testing.assert_array_equal(after["token_embedding"][:-3], before["token_embedding"])
    jax.tree.map(np.testing.assert_array_equal, after["decoder"], before["decoder"])
    same = start(tmp_path / "first", "same", seed=1)
    jax.tree.map(np.testing.assert_array_equal, same, after)
    other = start(tmp_path / "first", "other", seed=1, **{"model.labels": ["dog", "cat"]})
    assert (other["task_head"]["scores"]["kernel"] != after["task_head"]["scores"]["kernel"]).all()


def framer_of(init, task, seq_len):
    model = lm_zoo.load(init)
    model.config.model.task_head, model.config.seq_len = task, seq_len
    model.config.model.labels = ["O", "B-X"] * (task != "qa")
    return Framer(model.config, model.tokenizer)


@pytest.mark.parametrize(
    "before", ["   the ", "αβγ cafe\u0301 😀 ", "天下" * 20, "the mats\r\n" * 9]
)
def test_an_answers_tokens_map_back_to_its_text(backbones, before):
    context = before + "cat sat under the mats"
    example = Example(context, "a dog", ["cat sat"], answer_start=len(before))
    views = [view for (view,) in framer_of(backbones("bert"), "qa", 16).frame([example], "").units]
    found = {
        context[
            view.spans[(view.marks & START).argmax(), 0] : view.spans[
                (view.marks & END).argmax(), 1
            ]
        ]
        for view in views
        if not view.marks[0]
    }
    assert found == {"cat sat"}
    assert max(len(view.ids) for view in views) <= 16
    assert views[-1].spans.max() == len(context)


def test_long_texts_are_cut_and_counted_but_no_word_goes_untagged(backbones, caplog):
    long = " ".join(["cat"] * 30)
    examples = [Example(long, "dog dog", "O"), Example("cat", None, "O"), Example(long, long, "O")]
    framed = framer_of(backbones("bert"), "classify", 16).frame(examples, "my data")
    assert [(view.second_at, len(view.ids)) for (view,) in framed.units] == [
        (13, 16),
        (3, 3),
        (9, 16),
    ]
    assert "2 of 3 examples of my data were cut" in caplog.text
    words = tuple((4 * n, 4 * n + 3) for n in range(30))
    tagged = framer_of(backbones("bert"), "tag", 16).frame([Example(long, words=words)], "")
    assert sum(view.marks.sum() for (view,) in tagged.units) == 30


@pytest.mark.pods
def test_the_glue_sweep_prints_each_tasks_best_rate(backbones, tmp_path):
    tables = {
        "MRPC": (
            "Quality\t#1 String\t#2 String",
            lambda x: f'{int(x["score"])}\t"a\t{x["sentence2"]}',
        ),
        "STS-B": ("sentence1\tsentence2\tscore", lambda x: "\t".join(map(str, x.values()))),
    }
    for folder, (header, line) in tables.items():
        (tmp_path / folder).mkdir()
        rows = [line(row) for row in rows_for("pairs")]
        for name, own in {"train.tsv": rows[40:], "dev.tsv": rows[:40]}.items():
            (tmp_path / folder / name).write_text("\n".join([header, *own]))
    settings = {
        "init": backbones("bert"),
        "sweep.only": "mrpc,stsb",
        "sweep.seeds": 0,
        "epochs": 12,
    }
    settings |= {"sweep.grid": '{"optimizer.learning_rate":[1e-7,0.003]}', "evaluations": 1}
    flags = [f"--config.{name}={value}" for name, value in settings.items()]
    command = ("sweep", "--config=finetune/glue", f"--workdir={tmp_path / 'runs'}", *flags)
    out, _ = run(*command, env={"GLUE_DIR": str(tmp_path)})
    table = [line.split()[:5] for line in out.splitlines()[1:]]
    assert [row[:4] for row in table] == [
        ["mrpc", "0.003", "1", "f1"],
        ["stsb", "0.003", "1", "spearman"],
    ]
    assert all(float(row[4]) > 0.8 for row in table)
    assert run(*command, env={"GLUE_DIR": str(tmp_path)})[0] == out


@pytest.mark.pods
def test_a_summariser_learns_from_cut_articles_and_is_scored_beside_lead_3(
    backbones, tmp_path, caplog
):
    pets = ["cat", "dog"] * 40
    rows = [
        {"article": f"A {x}. " + "Mats ran. " * n, "highlights": f"The {x}."}
        for n, x in enumerate(pets)
    ]
    (data := tmp_path / "news.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    changes = {"init": str(backbones("bart")), "data.train": str(data), "data.valid": str(data)}
    changes |= {"steps": 300, "optimizer.learning_rate": 0.003, "decoding.min_tokens": 0}
    lm_zoo.train(lm_zoo.load_config("finetune/summarize", changes), workdir := tmp_path / "run")
    assert "of 80 pairs were cut to fit seq_len (64)" in caplog.text
    model = lm_zoo.load(workdir, step="best")
    found = model.evaluate("summarize", items=True)
    assert [item["text"] for item in found["items"]] == [row["highlights"] for row in rows]
    assert (found["rougeL"], found["examples"], 40 < found["cut"] < 80) == (100, 80, True)
    assert 20 < found["lead3_rouge1"] < 30
    assert "tok:13a" in model.evaluate("translate", limit=2)["signature"]
    out, _ = run("generate", f"--model={workdir}", f"--data={data}")
    assert out.splitlines() == [row["highlights"] for row in rows]
