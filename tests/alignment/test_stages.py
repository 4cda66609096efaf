import json
import math
import shutil
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.training import checkpoints, run
from lm_zoo.training.labelled_text import split_examples
from lm_zoo.training.metrics import read_metrics
from lm_zoo.training.placement import Placement
from lm_zoo.training.rollouts import Actor
from tests.alignment import stages
from tests.alignment.stages import stage
from tests.helpers import ROOT, assert_same_state, losses, start
from tests.pods.cluster import finish, start_all, wait_until


def test_no_prompt_is_on_both_sides_of_the_split(tmp_path):
    pairs = [
        {"prompt": f"{'Why' if n % 3 else 'why '} {n % 20}", "chosen": "a", "rejected": str(n)}
        for n in range(100)
    ]
    (tmp_path / "pairs.json").write_text(json.dumps(pairs))
    config = stage("reward", None, str(tmp_path / "pairs.json"), {"finetune.held_out": 0.25})
    train, valid = (
        {x.prompt[0].content.split()[1] for x in side} for side in split_examples(config)
    )
    assert (len(train), len(valid), train & valid) == (15, 5, set())


def test_dpo_starts_at_log_2_and_resumes_without_its_init(tuned, rows, tmp_path):
    init = shutil.copytree(tuned, tmp_path / "init")
    lm_zoo.train(stage("dpo", init, rows, {"stop_at": 4}), tmp_path / "run")
    shutil.rmtree(init)
    last = lm_zoo.train(stage("dpo", init, rows), tmp_path / "run")
    assert losses(tmp_path / "run")[0][1] == pytest.approx(math.log(2), abs=1e-5)

    model, reference = lm_zoo.load(tmp_path / "run"), lm_zoo.load(tuned)
    found = model.evaluate()
    assert (found["accuracy"], found["shorter_wins"]) == (1, 0.5)
    assert found["loss"] == pytest.approx(last["valid_loss"], rel=1e-4)

    def log_probability(model):
        turns = [("user", "Why?"), ("assistant", "A dog.")]
        ids, answers = model.chat().chat.conversation([lm_zoo.Message(*x) for x in turns])
        logs = jax.nn.log_softmax(jax.jit(model.module.apply)({"params": model.params}, ids[None]))
        return logs[0, np.arange(len(ids) - 1), ids[1:]][answers[1:] > 0].sum()

    wanted = 0.1 * float(log_probability(model) - log_probability(reference))
    assert model.predict("Why?", "A dog.")["value"] == pytest.approx(wanted, rel=1e-3)


def test_a_rollouts_log_probabilities_are_the_decoders_and_the_steps(
    tuned, rows, tmp_path, monkeypatch
):
    act, checked = Actor.act, []

    def act_and_check(actor, split, chosen, seed):
        batch, texts = act(actor, split, chosen, seed)
        reader, params = actor.decoder.reader, actor.trainer.unrolled()[1]
        prompt, answer = split.prompts[chosen[0]], batch["tokens"][0, -8:][batch["counted"][0] > 0]
        reading = jax.jit(reader.begin, static_argnums=3)(
            params, np.array([prompt]), np.array([len(prompt)]), 8
        )
        for token, drawn in zip(answer, batch["drawn"][0], strict=False):
            assert jax.nn.log_softmax(reading.logits_RV[0])[token] == pytest.approx(drawn, abs=1e-5)
            reading = jax.jit(reader.advance)(params, reading, np.array([token]))
        checked.append(batch)
        return batch, texts

    monkeypatch.setattr(Actor, "act", act_and_check)
    monkeypatch.setattr(run, "place", lambda config: Placement(8, None, jax.devices()[:1]))
    changes = {"steps": 2, "ppo.minibatches": 1, "ppo.passes": 1}
    lm_zoo.train(stage("ppo", tuned, rows, changes), tmp_path / "run")
    first, second = read_metrics(tmp_path / "run")
    # Whitened advantages sum to 0 just where every ratio is 1.
    assert [first["policy"], second["policy"], first["kl"]] == pytest.approx([0] * 3, abs=1e-5)
    assert second["kl"] == pytest.approx(checked[1]["kl"].sum(1).mean(), rel=1e-4)
    assert second["kl"] != 0
    sample = json.loads((tmp_path / "run" / "samples" / "1.json").read_text())["samples"][0]
    assert sample["reward"] == len(set(sample["answer"])) / 8
    lm_zoo.report([tmp_path / "run"], tmp_path / "page.html")
    assert next((tmp_path / "page_figures").glob("*kl.csv")).read_text().count("\n") > 2
    assert "value_head" not in lm_zoo.load(tmp_path / "run").params


@pytest.mark.pods
@pytest.mark.parametrize("name", ["sft", "reward", "dpo", "ppo"])
def test_losses_are_equal_on_one_device_on_four_and_on_a_mesh(
    name, tuned, rows, book, tmp_path, monkeypatch
):
    changes = {"ppo.pretraining": book, "batch_size": 6}
    lm_zoo.train(stage(name, tuned, rows, changes), tmp_path / "four")
    split = {"parallel.fsdp": 2, "parallel.tensor": 2, "model.scan": True}
    lm_zoo.train(stage(name, tuned, rows, changes | split), tmp_path / "mesh")
    monkeypatch.setattr(run, "place", lambda x: Placement(x.step_shape[0], 2, jax.devices()[:1]))
    lm_zoo.train(stage(name, tuned, rows, changes), tmp_path / "one")
    for other in ("four", "mesh"):
        np.testing.assert_allclose(losses(tmp_path / other), losses(tmp_path / "one"), atol=2e-5)


@pytest.mark.pods
def test_a_killed_ppo_run_resumes_exactly_and_two_hosts_agree(tuned, rows, book, tmp_path):
    def flags(name):
        settings = {"init": tuned, "data.train": rows, "ppo.pretraining": book, "steps": 120}
        given = [f"--config.{k}={x}" for k, x in (settings | {"checkpoint_every": 10}).items()]
        return ["train", f"--config={stages.__file__}", f"--workdir={tmp_path / name}", *given]

    finish([start(*flags("whole"))])
    finish(start_all(*flags("hosts"), "--config.stop_at=8", devices=1))
    np.testing.assert_allclose(
        losses(tmp_path / "hosts"), losses(tmp_path / "whole")[:8], atol=2e-5
    )

    killed = start(*flags("killed"))
    saved = wait_until(lambda: checkpoints.saved_steps(tmp_path / "killed" / "checkpoints"))[0]
    killed.kill()
    finish([killed], -signal.SIGKILL)
    assert saved % 4 == 0 and saved < 120
    assert "Resuming after step" in finish([start(*flags("killed"))])[0][1]
    assert losses(tmp_path / "killed") == losses(tmp_path / "whole")
    assert_same_state(tmp_path / "killed", tmp_path / "whole")
    rewards = [line["reward"] for line in read_metrics(tmp_path / "whole")]
    assert np.mean(rewards[-20:]) > np.mean(rewards[:20]) + 0.05


@pytest.mark.pods
def test_the_example_goes_from_no_model_to_a_chat(tmp_path):
    command = [sys.executable, "-m", "examples.instruct", tmp_path, "16"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(">>> What does") == 2
    assert read_metrics(tmp_path / "reward")[-1]["valid_accuracy"] > 0.6

    config = lm_zoo.load(tmp_path / "ppo").config
    shutil.rmtree(tmp_path / "ppo" / "checkpoints")
    config.ppo.reward = "letters"
    with pytest.raises(lm_zoo.UserError, match="not the reward that"):
        lm_zoo.train(config, tmp_path / "ppo")
