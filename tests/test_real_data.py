"""The commands, as a user runs them, on real books."""

import collections
import json
import math

import pytest

import lm_zoo
from tests.helpers import DATA, run

pytestmark = [
    pytest.mark.real_data,
    pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data"),
]


def unigram_loss(corpus):
    counts = collections.Counter(corpus.train.read(0, len(corpus.train)).tolist())
    total = len(corpus.train) + corpus.tokenizer.vocab_size
    valid = corpus.valid.read(1, len(corpus.valid)).tolist()
    return -sum(math.log((counts[token] + 1) / total) for token in valid) / len(valid)


@pytest.mark.parametrize(
    ("train", "prompt"), [("novels100/[A-D]*.txt", "It was"), ("zh_classics/*.txt", "宝玉")]
)
def test_train_then_eval_then_generate(tmp_path, train, prompt):
    changes = {"data.train": str(DATA / train), "steps": 200, "eval_every": 0, "eval_tokens": None}
    changes["model.layers"] = 2
    flags = [f"--config.{field}={value}" for field, value in changes.items()]
    out, _ = run("train", "--config=quickstart", f"--workdir={tmp_path}", "--json", *flags)
    valid_loss = json.loads(out)["valid_loss"]
    assert (
        valid_loss < unigram_loss(lm_zoo.prepare(lm_zoo.load_config("quickstart", changes))) - 0.7
    )

    scores = json.loads(run("eval", f"--model={tmp_path}", "--json")[0])
    assert scores["loss"] == pytest.approx(valid_loss, abs=1e-3)
    out, _ = run("generate", f"--model={tmp_path}", f"--prompt={prompt}", "--top_k=20", "--json")
    (text,) = json.loads(out)["texts"]
    chinese = sum("\u4e00" <= letter <= "\u9fff" for letter in text)
    assert chinese > len(text) / 2 if prompt == "宝玉" else text.count(" ") > 30


def test_a_novel_comes_back_from_its_tokens():
    """It has a BOM and CRLF line ends."""
    novel = DATA / "novels100" / "Burnett_Garden_1911.txt"
    changes = {"data.train": str(DATA / "tinyshakespeare"), "data.valid": str(novel)}
    corpus = lm_zoo.prepare(lm_zoo.load_config("quickstart", changes))
    text = novel.read_bytes().decode().removeprefix("\ufeff").replace("\r\n", "\n")
    assert corpus.valid.read(1, len(corpus.valid)).tolist() == corpus.tokenizer.encode(text)
    assert corpus.tokenizer.decode(corpus.tokenizer.encode(text)) == text
