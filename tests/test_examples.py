"""What a fork adds in one file gets resuming, sharding, sweeps and evaluation."""

import shutil

import numpy as np
import pytest

import lm_zoo
from tests.helpers import (
    ROOT,
    assert_same_state,
    logits_of,
    losses,
    run,
    tiny_config,
)


@pytest.mark.parametrize(
    ("name", "task"), [("alibi", "perplexity"), ("unlikelihood", "loss")], ids=lambda x: x
)
def test_an_outside_file_resumes_shards_sweeps_and_scores(name, task, book, tmp_path):
    file = shutil.copy(ROOT / "examples" / f"{name}.py", tmp_path)
    assert len((ROOT / "examples" / f"{name}.py").read_text().splitlines()) < 80

    def train(folder, changes):
        return lm_zoo.train(tiny_config(book, changes, file), tmp_path / folder)

    train("parts", {"stop_at": 5})
    last = train("parts", {})
    rows = lm_zoo.sweep(tiny_config(book, {"sweep.seeds": [0, 1]}, file), tmp_path / "sweep")[
        "runs"
    ]
    assert rows[0]["loss"] == last["valid_loss"] != rows[1]["loss"]
    assert_same_state(tmp_path / "parts", tmp_path / "sweep" / rows[0]["run"])

    train("split", {"parallel.fsdp": 2, "parallel.tensor": 2})
    np.testing.assert_allclose(losses(tmp_path / "split"), losses(tmp_path / "parts"), atol=1e-4)

    model = lm_zoo.load(tmp_path / "parts", config=file)
    assert model.evaluate(task)["loss"] == pytest.approx(last["valid_loss"], abs=1e-4)
    assert model.generate("the", max_tokens=5)
    _, refusal = run("eval", f"--model={tmp_path / 'parts'}", f"--task={task}", status=2)
    assert f"'{name}'" in refusal
    assert "--config=FILE" in refusal


def test_unlikelihood_is_its_definition(trained):
    from examples.unlikelihood import WINDOW, Unlikelihood

    model, row = lm_zoo.load(trained), np.random.default_rng(0).integers(1, 9, 25)
    batch = {"inputs": row[None, :-1], "targets": row[None, 1:], "weights": np.ones((1, 24))}
    chances = np.exp(np.array(logits_of(model.module, model.params)(batch["inputs"])[0], float))
    chances /= chances.sum(-1, keepdims=True)
    expected = sum(
        -np.log(1 - chances[t, earlier])
        for t in range(24)
        for earlier in row[: t + 1][-WINDOW:]
        if earlier != row[t + 1]
    )
    objective = Unlikelihood(model.config, model.module, model.tokenizer)
    found = objective.sums(model.params, None, None, batch, None)[0]
    assert found["repeat"] == pytest.approx(expected, rel=1e-4)
