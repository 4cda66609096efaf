import json
import subprocess

import pytest

import lm_zoo
from lm_zoo.data.chat import TURN
from lm_zoo.decoding import kept
from tests.helpers import backbone, start


def test_sft_learns_to_answer_and_to_stop(tuned):
    model = lm_zoo.load(tuned)
    found = model.evaluate(temperature=0.0, items=True)
    assert {item["answer"] for item in found["items"]} == {"A cat."}
    assert found["ended"] == 1
    logged = json.loads((tuned / "metrics.jsonl").read_text().splitlines()[-1])
    assert found["loss"] == pytest.approx(logged["valid_loss"], rel=1e-4)


def test_the_template_is_exported_and_read_back(tuned, tmp_path):
    ours = lm_zoo.load(tuned)
    ours.export(tmp_path / "out")
    back = lm_zoo.load(tmp_path / "out")
    assert TURN in back.config.chat_template
    assert back.chat(temperature=0).reply("3 A cat sat.") == "A cat."


def test_a_kept_cache_gives_the_plain_answers_and_reads_little_twice(
    book, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(kept, "SHORTEST", 64)
    model = lm_zoo.load(backbone("llama", book, tmp_path))
    model.config.model.context = 256  # which RoPE allows
    conversation = model.chat("Be brief.", temperature=0, max_tokens=5)
    lengths = set()
    for turn in range(8):
        answer = conversation.reply(f"the cat {turn}")
        assert ("no longer fit" in caplog.text) == bool(conversation._unseen)
        seen = [conversation.messages[0], *conversation.messages[1 + conversation._unseen : -1]]
        prompt = conversation.chat.prompt(seen)
        (plain,) = model.writer.write([prompt], temperature=0, max_tokens=5)
        assert answer == model.writer.decode(prompt, plain)
        assert conversation._unseen or conversation.cache.read_count < len(prompt) + 8 * turn + 1
        lengths.add(conversation.cache._length)
    assert conversation._unseen and len(lengths) > 1
    with pytest.raises(lm_zoo.UserError, match="the model reads 256; shorten it"):
        conversation.reply("word " * 300)
    assert len(conversation.messages) == 17
    fresh = model.chat().cache
    assert (fresh.ids, fresh._extend) == ([], conversation.cache._extend)  # which has compiled


def test_the_command_takes_a_line_for_each_turn(tuned):
    process = start("chat", f"--model={tuned}", "--temperature=0", "--json", stdin=subprocess.PIPE)
    out, _ = process.communicate("\ufeff3 A cat\\\r\nsat.\r\n\r\n4 The dog ran.")
    contents = [message["content"] for message in json.loads(out)["messages"]]
    assert contents[::2] == ["3 A cat\nsat.", "4 The dog ran."]
    assert contents[1] == "A cat."
