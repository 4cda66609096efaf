"""Runs that end early, in real processes, and what they resume to."""

import math
import random
import shutil
import signal
import time

import jax
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import lm_zoo
from lm_zoo.errors import ZooError
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from lm_zoo.training.checkpoints import saved_steps
from lm_zoo.training.feed import Feed
from lm_zoo.training.metrics import read_metrics
from lm_zoo.training.placement import Placement
from lm_zoo.training.trainer import Trainer
from lm_zoo.training.workdir import Workdir
from tests import helpers
from tests.helpers import assert_same_state, losses, prose, run, start, tiny_config, train_flags

DROPOUT = {"model.dropout": 0.1}


def wait_for_step(process, workdir, step):
    while not any(line["step"] >= step for line in read_metrics(workdir)[-1:]):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


@pytest.mark.pods
def test_three_fresh_processes_equal_one_across_warm_up_decay_and_epochs(tmp_path):
    (text := tmp_path / "short.txt").write_text(prose(700))
    run(*train_flags(text, tmp_path / "straight", DROPOUT))
    for stop_at in (4, 9, None):
        _, log = run(*train_flags(text, tmp_path / "parts", DROPOUT | {"stop_at": stop_at}))
    assert "Resuming after step 9" in log
    assert float(log.partition(" epochs")[0].split()[-1]) > 1.5
    assert losses(tmp_path / "parts") == losses(tmp_path / "straight")
    assert_same_state(tmp_path / "parts", tmp_path / "straight")

    warm_up = [0.002 * (step + 1) for step in range(5)]
    decay = [0.001 + 0.0045 * (1 + math.cos(math.pi * step / 7)) for step in range(7)]
    rates = [line["learning_rate"] for line in read_metrics(tmp_path / "parts")]
    assert rates == pytest.approx(warm_up + decay, rel=1e-5)


@pytest.mark.pods
def test_kills_and_signals_at_arbitrary_moments_change_no_bit(book, tmp_path):
    changes = DROPOUT | {"steps": 300, "checkpoint_every": 20, "dtype": "bfloat16"}
    run(*train_flags(book, tmp_path / "straight", changes))
    workdir, rng = tmp_path / "killed", random.Random(0)
    flags = train_flags(book, workdir, changes)

    signals = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
    for number in signals:
        step = len(read_metrics(workdir)) + rng.randrange(5, 40)
        with start(*flags) as process:
            wait_for_step(process, workdir, step)
            time.sleep(rng.random() / 20)
            process.send_signal(number)
            _, log = process.communicate()
        if number != signal.SIGKILL:
            assert process.returncode == 75, log
            assert f"saved at step {saved_steps(workdir / 'checkpoints')[-1]};" in log
    run(*flags)

    assert losses(workdir) == losses(tmp_path / "straight")
    assert_same_state(workdir, tmp_path / "straight")
    events = EventAccumulator(str(workdir / "tensorboard")).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == losses(workdir)
    assert sorted(path.name for path in (workdir / "checkpoints").iterdir()) == [
        "260",
        "280",
        "300",
    ]


@pytest.mark.pods
def test_any_number_of_devices_gives_the_same_losses(book, trained, tmp_path):
    """`trained` ran on 4. This run moves from 8 to 2 to 1, with its data and its workdir."""
    workdir = tmp_path / "run"
    run(*train_flags(book, workdir, {"stop_at": 4}), devices=8)
    config, saved = Workdir(workdir).config(), helpers.final_state(workdir)
    corpus, batches = lm_zoo.prepare(config), []
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    for devices in (2, 1):
        trainer = Trainer(config, objective, Placement(8, None, jax.devices()[:devices]))
        trainer.restore(helpers.final_state(workdir), "the run")
        jax.tree.map(np.testing.assert_array_equal, trainer.snapshot(), saved)
        batches.append(Feed(objective, corpus, trainer.placement).batch(4))
    jax.tree.map(np.testing.assert_array_equal, *batches)
    run(*train_flags(book, workdir, {"stop_at": 8, "micro_batch_size": 1}), devices=2)
    moved, renamed = workdir.rename(tmp_path / "moved"), shutil.copy(book, tmp_path / "other.txt")
    run(*train_flags(renamed, moved, {"data.cache": tmp_path / "cache", "model.remat": True}))
    np.testing.assert_allclose(losses(moved), losses(trained), atol=1e-5, rtol=0)


def flip_a_bit(step):
    largest = max(
        (p for p in (step / "params").rglob("*") if p.is_file()), key=lambda p: p.stat().st_size
    )
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)


def leave_half_written(step):
    step.rename(step.with_name("12.orbax-checkpoint-tmp"))


@pytest.mark.parametrize(
    "damage", [flip_a_bit, leave_half_written, lambda step: shutil.rmtree(step / "training")]
)
def test_resume_passes_over_a_damaged_newest_checkpoint(book, trained, tmp_path, damage):
    workdir = shutil.copytree(trained, tmp_path / "run")
    damage(workdir / "checkpoints" / "12")
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"step": 13, "lo')
    lm_zoo.train(tiny_config(book), workdir)
    assert losses(workdir) == losses(trained)
    assert_same_state(workdir, trained)
    assert saved_steps(workdir / "checkpoints") == [4, 8, 12]
    assert (
        read_metrics(workdir)[8]["elapsed_seconds"] != read_metrics(trained)[8]["elapsed_seconds"]
    )


def test_with_every_checkpoint_damaged_nothing_is_touched(book, trained, tmp_path):
    workdir = shutil.copytree(trained, tmp_path / "run")
    for step in (workdir / "checkpoints").iterdir():
        flip_a_bit(step)
    with pytest.raises(lm_zoo.UserError, match="no whole checkpoint"):
        lm_zoo.train(tiny_config(book), workdir)
    assert saved_steps(workdir / "checkpoints") == [4, 8, 12]
    assert read_metrics(workdir) == read_metrics(trained)


def test_a_failed_last_save_fails_the_run(book, trained, tmp_path):
    """A limit on file size stands in for a full disk."""
    workdir = shutil.copytree(trained, tmp_path / "run")
    shutil.rmtree(workdir / "checkpoints" / "12")
    limit = ("bash", "-c", 'ulimit -f 20 && exec "$@"', "bash")
    no_cache = {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    _, log = run(
        *train_flags(book, workdir, {"keep_checkpoints": 1}), status=1, under=limit, env=no_cache
    )
    assert "Traceback" not in log
    assert "saving a checkpoint" in log.splitlines()[-1]
    assert saved_steps(workdir / "checkpoints") == [4, 8]


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(book, tmp_path, monkeypatch):
    update, calls = Trainer.update, iter(range(1, 99))

    def poisoned(self, batch, dropout, of):
        return update(
            self, batch | {"weights": batch["weights"] * (np.nan if next(calls) == 8 else 1)}
        )

    monkeypatch.setattr(Trainer, "update", poisoned)
    with pytest.raises(ZooError, match=r"nan at step 8.*step 4 is kept") as caught:
        lm_zoo.train(tiny_config(book, {"keep_checkpoints": 1, "log_every": 5}), tmp_path)
    assert caught.value.exit_status == 3
    assert saved_steps(tmp_path / "checkpoints") == [4]
    assert all(np.isfinite(x).all() for x in helpers.final_state(tmp_path)["params"].values())


def test_a_live_run_is_refused(book, tmp_path):
    with start(*train_flags(book, tmp_path, {"steps": 10**6})) as process:
        try:
            wait_for_step(process, tmp_path, 1)
            with pytest.raises(lm_zoo.UserError, match="a live run"):
                lm_zoo.train(tiny_config(book, {"steps": 10**6}), tmp_path)
        finally:
            process.kill()


def test_a_checkpoint_that_cannot_be_read_now_is_not_taken_for_damaged(
    book, trained, tmp_path, monkeypatch
):
    def unavailable(*_):
        raise Exception("reading an array failed") from ValueError("UNAVAILABLE: 503")

    workdir = shutil.copytree(trained, tmp_path / "run")
    monkeypatch.setattr("lm_zoo.training.checkpoints._read", unavailable)
    with pytest.raises(ZooError, match="cannot be read now"):
        lm_zoo.train(tiny_config(book), workdir)
    assert sorted(path.name for path in (workdir / "checkpoints").iterdir()) == ["12", "4", "8"]
