import pytest

import lm_zoo
from lm_zoo import fields
from lm_zoo.configs import FOLDER, shipped_names
from lm_zoo.unread import unread_overrides


def overridden(name="gpt2/tiny", **texts):
    overrides = {field.replace("__", "."): text for field, text in texts.items()}
    return lm_zoo.load_config(name, overrides, from_text=True).resolve()


@pytest.mark.parametrize("name", shipped_names())
def test_a_shipped_config_resolves_and_opens_with_its_command(name):
    assert lm_zoo.load_config(name).resolve().model.width > 0
    command = "sweep" if name.startswith(("scaling/", "history/", "finetune/glue")) else "train"
    assert f"scripts/run {command} --config={name} " in (FOLDER / f"{name}.py").read_text()


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("tokens", "3e11", 300_000_000_000),
        ("steps", "1_000", 1000),
        ("epochs", "0.5", 0.5),
        ("optimizer.clip_norm", "None", None),
        ("model.remat", "True", True),
        ("model.positions", "none", "none"),
        ("milestones", "100,200", [100, 200]),
        ("milestones", "[7]", [7]),
        ("data.train", "2024", "2024"),
        ("data.train", '["a b", "c"]', ["a b", "c"]),
        ("data.train", "[ab]*.txt", "[ab]*.txt"),
    ],
)
def test_text_becomes_the_fields_type(field, text, value):
    found = fields.flatten(overridden(**{field: text}))[field]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"model__layer": "2"}, "did you mean model.layers"),
        ({"steps": "ten"}, "steps must be a whole number"),
        ({"steps": "-1"}, "steps must be a whole number"),
        ({"steps": "0"}, "no length"),
        ({"steps": "1", "epochs": "1"}, "give one"),
        ({"optimizer__learning_rate": "nan"}, "must be a number"),
        ({"dtype": "float16"}, "one of auto, bfloat16, float32"),
        ({"model__heads": "3"}, "multiple of model.heads"),
        ({"model__dropout": "1"}, "below 1"),
        ({"batch_size": "0"}, "at least 1"),
        ({"data__encoding": "klingon"}, "unknown"),
        ({"tokenizer__vocab_size": "100"}, "at least 257"),
        ({"name": "gpt2/small", "tokenizer__vocab_size": "900"}, "pretrained=None"),
        ({"name": "gpt2/smal"}, "did you mean gpt2/small"),
    ],
)
def test_a_mistake_is_named(texts, message):
    with pytest.raises(lm_zoo.UserError, match=message):
        overridden(**texts)


@pytest.mark.parametrize("slip", ["Config(step=3)", "Config().step = 3"])
def test_a_slip_in_a_config_file_is_named_by_line(tmp_path, slip):
    (tmp_path / "mine.py").write_text(f"from lm_zoo import Config\n{slip}\n")
    with pytest.raises(lm_zoo.UserError, match=r"mine\.py line 2: .*did you mean steps\?"):
        lm_zoo.load_config(tmp_path / "mine.py")


def test_values_are_derived_after_the_overrides():
    config = overridden("modern/small", model__layers="16", model__dropout="0.2")
    assert (config.model.width, config.model.heads) == (1024, 16)
    assert config.model.attention_dropout == 0.2
    assert (
        overridden(model__dropout="0.2", model__attention_dropout="0").model.attention_dropout == 0
    )


@pytest.mark.parametrize(
    ("field", "value", "steps"),
    [("steps", 7, 7), ("epochs", 2.5, 25), ("tokens", 4097, 3), ("tokens_per_parameter", 20, 40)],
)
def test_any_duration_replaces_the_configs_own(field, value, steps):
    config = lm_zoo.load_config("gpt2/tiny")
    setattr(config, field, value)
    assert config.resolve().fit_duration(rows_per_epoch=160, parameters=4096) == steps


@pytest.mark.parametrize(
    ("name", "read", "unread"),
    [
        ("gpt2/tiny", {"z_loss": 0.1, "optimizer.beta2": 0.9}, {"model.cell": "gru"}),
        ("lstm/tiny", {"model.cell": "gru", "model.layers": 2}, {"model.norm": "rms"}),
        ("ngram/tiny", {"model.order": 2}, {"model.layers": 2, "steps": 3}),
        ("align/dpo", {"dpo.beta": 0.2}, {"label_smoothing": 0.1, "ppo.clip": 0.1}),
        ("palm/tiny", {"optimizer.beta1": 0.5}, {"optimizer.beta2": 0.9}),
    ],
)
def test_an_override_that_the_run_never_reads_is_named(name, read, unread):
    assert unread_overrides(lm_zoo.load_config(name, read | unread)) == sorted(unread)
