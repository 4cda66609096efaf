import json

import pytest

import lm_zoo
from tests.alignment.stages import stage
from tests.helpers import backbone, sentences


@pytest.fixture(scope="session")
def rows(tmp_path_factory):
    """Instructions that are preferences too. The better answer is about a cat."""
    path = tmp_path_factory.mktemp("dialogues") / "rows.json"
    listed = [
        {
            "prompt": f"{n % 40} {text}",
            "response": "A cat.",
            "chosen": "A cat.",
            "rejected": "A dog.",
        }
        for n, text in enumerate(sentences(120))
    ]
    path.write_text(json.dumps(listed))
    return path


@pytest.fixture(scope="session")
def tuned(book, rows, tmp_path_factory):
    """A finished SFT run."""
    folder = tmp_path_factory.mktemp("tuned")
    changes = {"steps": 40, "optimizer.learning_rate": 0.01}
    lm_zoo.train(stage("sft", backbone("gpt2", book, folder), rows, changes), folder / "run")
    return folder / "run"
