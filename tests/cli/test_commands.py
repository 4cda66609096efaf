import json
import os
import pty

import pytest

import lm_zoo
from lm_zoo.cli.main import COMMANDS
from tests.helpers import run, start, train_flags


def in_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with start(
        *arguments, stdout=theirs, stderr=theirs, env={"TERM": "xterm", "COLUMNS": "120"}
    ) as process:
        os.close(theirs)
        shown = b""
        try:
            while block := os.read(ours, 4096):
                shown += block
        except OSError:  # how Linux says that the terminal has closed
            pass
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode().replace("\r\n", "\n")


def test_list():
    rows = json.loads(run("list", "--json")[0])["configs"]
    assert {row["config"]: row["parameters"] for row in rows}["gpt2/small"] == 124_439_808
    assert "124,439,808" in run("list")[0]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_loads_no_jax(command):
    out, imports = run(command, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert f"lm-zoo {command}" in out
    assert "absl.flags" in imports
    assert "jax" not in imports


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean train?"),
        ("train --workdir=x", "--config is missing"),
        ("train --config=quickstart", "--workdir is missing"),
        ("train --config=quickstart --workdir=x --config.stepz=3", "did you mean steps?"),
        ("train --config=quickstart --workdir=x --steps=3", "did you mean --config.steps?"),
        ("train --config=quickstart --workdir=x --config.data.train=no/", "no file matches no/"),
        ("prepare --config=quickstart --config.data.train a.txt b.txt", "quote globs"),
        ("generate --model=nowhere", "is not a workdir"),
        ("generate --model=x --max_tokens=many", "max_tokens"),
        ("eval --model=x --config.seq_len=9", "cannot change a trained model"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(tmp_path, arguments, message):
    out, err = run(*arguments.split(), status=2, cwd=tmp_path)
    assert (out, err.count("\n")) == ("", 1)
    assert message in err
    assert not list(tmp_path.iterdir())


def test_the_quickstart_on_ones_own_text_in_a_terminal(book, tmp_path):
    shown = in_a_terminal(*train_flags(book, tmp_path, {"steps": 200}, "quickstart"))
    for part in ("tokens/s", " left", "Validation loss after 200 steps", "A sample", "try next"):
        assert part in shown


def test_eval_and_generate_agree_with_the_api(trained, book, tmp_path):
    model, flags = lm_zoo.load(trained), (f"--model={trained}", "--json")
    scores = json.loads(run("eval", *flags, "--task=perplexity", f"--data={book}")[0])
    assert scores == pytest.approx(model.perplexity(book))

    (prompts := tmp_path / "prompts.txt").write_bytes(
        "the cat sat\r\n\r\n天下\r\na".encode("utf-8-sig")
    )
    options = ("--max_tokens=9", "--top_k=20", "--top_p=0.9", "--seed=3")
    result = json.loads(run("generate", *flags, f"--data={prompts}", *options)[0])
    texts = model.generate(["the cat sat", "天下", "a"], max_tokens=9, top_k=20, top_p=0.9, seed=3)
    assert result["texts"] == texts
    assert result["tokens_per_second"] > 0


def test_a_terminal_gets_the_same_text_as_a_stream(trained):
    model = lm_zoo.load(trained)
    options = {"max_tokens": 25, "top_k": 15}
    pieces, text = list(model.stream("the", **options)), model.generate("the", **options)
    assert len(pieces) > 5
    assert "".join(pieces) == text
    flags = (f"--model={trained}", "--prompt=the", "--max_tokens=25", "--top_k=15")
    assert in_a_terminal("generate", *flags) == text + "\n"
    with pytest.raises(lm_zoo.UserError, match="the model reads 32"):
        model.generate("the " * 40)
    with pytest.raises(lm_zoo.UserError, match="not UTF-8"):
        model.generate("caf\udce9")
    with pytest.raises(lm_zoo.UserError, match="ids from 0 to"):
        model.writer.write([[9999]])


def test_plan_counts_the_largest_model_without_jax():
    out, imports = run("plan", "--config=palm/540b", "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(out)["parameters"] == 540_356_474_880
    assert json.loads(out).keys() >= {"flops_per_token", "bytes_per_chip"}
    assert "jax" not in imports


def test_options_replace_the_models_own_way_of_decoding(trained):
    model = lm_zoo.load(trained)
    model.config.decoding.beams, model.config.decoding.temperature = 4, 0.0

    def chosen(**options):
        settings = model.writer.settings(options)
        return settings.beams, settings.temperature

    assert chosen(top_k=None) == chosen(beams=4, temperature=0) == (4, 0)
    assert [chosen(temperature=0), chosen(top_p=0.9), chosen(beams=1)] == [(1, 0), (1, 1), (1, 0)]
    for options in ({"beams": 2, "top_k": 5}, {"beams": 2, "temperature": 0.7}, {"bems": 2}):
        with pytest.raises(lm_zoo.UserError, match="beams"):
            chosen(**options)
    assert "".join(model.stream("the", max_tokens=6)) == model.generate("the", max_tokens=6)
    assert model.writer.encode(["a " * 40 + "cat"], truncate=True) == [
        model.tokenizer.encode("a " * 40 + "cat")[-32:]
    ]


def test_average_is_the_mean_of_the_last_checkpoints(trained):
    each = [lm_zoo.load(trained, step=step).params["token_embedding"] for step in (4, 8, 12)]
    found = lm_zoo.load(trained, average=3).params["token_embedding"]
    assert abs(found - sum(each) / 3).max() < 1e-6
    with pytest.raises(lm_zoo.UserError, match=r"checkpoints up to that step \(2\)"):
        lm_zoo.load(trained, step=8, average=3)
