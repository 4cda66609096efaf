import json
import logging
import math
import shutil
import signal

import pytest

import lm_zoo
from lm_zoo import hardware
from lm_zoo.training.checkpoints import saved_steps
from lm_zoo.training.metrics import read_metrics
from tests.helpers import losses, prose, tiny_config


def test_what_a_workdir_holds(trained):
    record = json.loads((trained / "config.json").read_text())
    assert (record["steps"], record["model"]["hidden_width"]) == (12, 128)
    assert {"format", "commit", "libraries"} <= record["lm_zoo"].keys()
    lines = read_metrics(trained)
    assert [line["tokens"] for line in lines] == [256 * step for step in range(1, 13)]
    assert lines[0]["loss"] == pytest.approx(math.log(record["model"]["vocab_size"]), abs=0.1)
    assert lines[-1]["valid_loss"] < lines[0]["loss"] - 1.5
    always = {"step", "loss", "learning_rate", "grad_norm", "tokens", "elapsed_seconds"}
    assert lines[0].keys() == always | {"tokens_per_second"}


def test_a_finished_run_is_left_as_it_is(book, trained, tmp_path):
    workdir, handler = shutil.copytree(trained, tmp_path / "run"), signal.getsignal(signal.SIGINT)
    assert lm_zoo.train(tiny_config(book), workdir) == read_metrics(trained)[-1]
    assert read_metrics(workdir) == read_metrics(trained)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"steps": 20}, "steps is 12 there and 20 here"),
        ({"optimizer.learning_rate": 0.5}, "optimizer.learning_rate"),
        ({"tokenizer.vocab_size": 280}, "tokenizer.vocab_size"),
        ({"data.document": "line"}, "data.document"),
        ({"dtype": "bfloat16"}, "dtype"),
    ],
)
def test_another_experiment_is_refused_by_name(book, trained, changes, named):
    with pytest.raises(lm_zoo.UserError, match=named):
        lm_zoo.train(tiny_config(book, changes), trained)


def test_another_duration_or_text_is_refused(book, trained, tmp_path):
    longer = tiny_config(book)
    longer.epochs = 3
    with pytest.raises(lm_zoo.UserError, match="steps is 12 there"):
        lm_zoo.train(longer, trained)
    (edited := tmp_path / "book.txt").write_text(book.read_text().replace("cat", "bat", 1))
    with pytest.raises(lm_zoo.UserError, match=r"data\.train holds other text"):
        lm_zoo.train(tiny_config(edited), trained)


@pytest.mark.parametrize("name", ["thesis.tex", "config.json"])
def test_other_peoples_files_are_refused_and_untouched(book, tmp_path, name):
    (tmp_path / name).write_text('{"model_type": "gpt2"}')
    with pytest.raises(lm_zoo.UserError, match=name):
        lm_zoo.train(tiny_config(book), tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_clock_saves_and_milestones_outlive_a_resume(book, trained, tmp_path):
    changes = {"checkpoint_every": 0, "keep_checkpoints": 2, "checkpoint_minutes": 1e-9}
    lm_zoo.train(tiny_config(book, changes | {"milestones": [3], "stop_at": 6}), tmp_path)
    lm_zoo.train(tiny_config(book, changes | {"log_every": 5}), tmp_path)
    assert saved_steps(tmp_path / "checkpoints") == [3, 11, 12]
    assert losses(tmp_path) == [losses(trained)[step - 1] for step in (1, 2, 3, 4, 5, 6, 10, 12)]
    assert (
        lm_zoo.load(tmp_path, step=3).perplexity()["loss"]
        > read_metrics(tmp_path)[-1]["valid_loss"] + 0.5
    )


def test_init_brings_weights_and_tokenizer(trained, tmp_path):
    (text := tmp_path / "other.txt").write_text(prose(2000, seed=5) + "zebra " * 50)
    changes = {"init": trained, "seq_len": 16, "batch_size": 16, "tokenizer.vocab_size": 999}
    assert lm_zoo.train(tiny_config(text, changes | {"stop_at": 2}), tmp_path / "run")["step"] == 2
    changes["init"] = trained / ".." / trained.name
    lm_zoo.train(tiny_config(text, changes), tmp_path / "run")
    assert lm_zoo.load(tmp_path / "run").config.tokenizer.vocab_size == 300
    assert losses(tmp_path / "run")[0][1] == pytest.approx(losses(trained)[-1][1], abs=0.3)
    assert (tmp_path / "run/tokenizer.json").read_text() == (trained / "tokenizer.json").read_text()
    with pytest.raises(lm_zoo.UserError, match="heads is 2 there and 4 here"):
        lm_zoo.train(tiny_config(text, {"init": str(trained), "model.heads": 4}), tmp_path / "b")


@pytest.mark.parametrize("source", [".", "**/*"])
def test_a_workdir_and_a_cache_inside_the_data_are_not_data(
    book, trained, tmp_path, monkeypatch, source
):
    (folder := tmp_path / "project [1]").mkdir()
    shutil.copy(book, folder)
    monkeypatch.chdir(folder)
    changes = {"data.cache": "cache", "log_every": 4}
    assert lm_zoo.train(tiny_config(source, changes | {"stop_at": 3}), "runs/a")["step"] == 3
    last = lm_zoo.train(tiny_config(source, changes), "runs/a")
    assert last["loss"] == losses(trained)[-1][1]
    monkeypatch.chdir(tmp_path)
    assert lm_zoo.load(folder / "runs/a").perplexity()["loss"] == pytest.approx(last["valid_loss"])


def test_weights_that_overflow_are_never_saved(book, tmp_path):
    changes = {"optimizer.learning_rate": 1e30, "checkpoint_every": 1}
    with pytest.raises(lm_zoo.DivergedError, match=r"at step 1.*nothing was saved"):
        lm_zoo.train(tiny_config(book, changes), tmp_path)


def test_ids_beyond_the_model_are_refused(book, tmp_path):
    with pytest.raises(lm_zoo.UserError, match=r"beyond model\.vocab_size"):
        lm_zoo.train(tiny_config(book, {"model.vocab_size": 100}), tmp_path)


def test_an_unused_accelerator_and_a_plain_kernel_are_announced(
    book, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(hardware, "accelerator", lambda: "cuda")
    with caplog.at_level(logging.INFO, "lm_zoo"):
        lm_zoo.train(tiny_config(book, {"stop_at": 1}), tmp_path)
    assert {record.name.partition(".")[0] for record in caplog.records} == {"lm_zoo"}
    assert "has a GPU, but the run is on the CPU" in caplog.text
    assert "Attention: plain (a CPU has no fused kernel)" in caplog.text
