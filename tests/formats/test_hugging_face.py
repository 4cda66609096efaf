import json
import logging
import shutil

import jax
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tokenizers

import lm_zoo
from lm_zoo.training.metrics import read_metrics
from tests.helpers import run, tiny_config


@pytest.fixture(scope="session")
def exported(chapters, tmp_path_factory):
    """By family: a model trained here, and its folder."""
    made = {}

    def get(family):
        if family not in made:
            root = tmp_path_factory.mktemp(family)
            lm_zoo.train(tiny_config(chapters, {"steps": 30}, f"{family}/tiny"), root / "run")
            made[family] = lm_zoo.load(root / "run"), root / "out"
            made[family][0].export(root / "out")
        return made[family]

    return get


def edited(folder, copy, settings=None, tensors=None):
    shutil.copytree(folder, copy)
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | (settings or {})))
    if tensors:
        found = tensors(safetensors.numpy.load_file(copy / "model.safetensors"))
        safetensors.numpy.save_file(found, copy / "model.safetensors")
    return copy


def without(*parts):
    return lambda tensors: {k: x for k, x in tensors.items() if not any(p in k for p in parts)}


@pytest.mark.parametrize("family", ["gpt1", "gpt2", "llama", "bert", "bart"])
def test_an_export_loads_back_as_the_same_model(exported, family, chapters):
    ours, folder = exported(family)
    back = lm_zoo.load(folder)
    jax.tree.map(np.testing.assert_array_equal, back.params, ours.params)
    assert back.loss(chapters, limit=20) == pytest.approx(ours.loss(chapters, limit=20))
    if family != "bert":
        options = {"max_tokens": 9, "beams": 2}
        assert back.generate("The cat", **options) == ours.generate("The cat", **options)
    with pytest.raises(lm_zoo.UserError, match="is in use"):
        ours.export(folder)
    assert sorted(path.name for path in folder.parent.iterdir()) == ["out", "run"]


@pytest.mark.parametrize(
    ("family", "settings", "tensors", "named"),
    [
        ("gpt2", {"model_type": "t5"}, None, "model_type 't5'"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, None, "inverse_layer_idx=True"),
        ("gpt2", {"activation_function": "quick_gelu"}, None, "activation_function=quick_gelu"),
        ("gpt2", {"n_layer": "one"}, None, "faulty config.json"),
        ("gpt2", {"n_inner": 64}, None, r"c_fc\.bias of \(128,\).*implies \(64,\)"),
        ("gpt2", {"tie_word_embeddings": False}, None, "lacks the tensor lm_head.weight"),
        ("gpt2", {}, without("ln_f.bias"), "lacks the tensor transformer.ln_f.bias"),
        ("gpt2", {}, lambda t: t | {"lm_head.weight": 2 * t["transformer.wte.weight"]}, "differs"),
        ("gpt2", {}, lambda t: t | {"score.weight": np.ones(3)}, "holds score.weight"),
        ("gpt2", {}, lambda t: {k: x.astype(np.int8) for k, x in t.items()}, "as I8"),
        ("llama", {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, None, "rope_type=llama3"),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 2}}, None, "rope_type=linear"),
        ("llama", {"attention_bias": True}, None, "mlp_bias=False beside attention_bias=True"),
        ("llama", {"quantization_config": {"bits": 4}}, None, "quantization_config"),
        ("bert", {"position_embedding_type": "relative_key"}, None, "relative_key"),
        ("bert", {}, without("pooler"), "lacks the tensor bert.pooler"),
        ("bart", {"encoder_ffn_dim": 7}, None, "encoder_ffn_dim=7 beside"),
        ("bart", {"decoder_start_token_id": 0}, None, "decoder_start_token_id"),
        ("bart", {}, lambda t: t | {"final_logits_bias": np.ones((1, 300))}, "final_logits_bias"),
    ],
)
def test_what_we_lack_is_refused_by_name(exported, tmp_path, family, settings, tensors, named):
    with pytest.raises(lm_zoo.UserError, match=named):
        lm_zoo.load(edited(exported(family)[1], tmp_path / "copy", settings, tensors))


def test_only_whole_safetensors_are_read(exported, tmp_path):
    weights = edited(exported("gpt2")[1], tmp_path / "copy") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    with pytest.raises(lm_zoo.UserError, match="is damaged"):
        lm_zoo.load(weights.parent)
    weights.rename(weights.with_name("pytorch_model.bin"))
    with pytest.raises(lm_zoo.UserError, match=r"no model\.safetensors"):
        lm_zoo.load(weights.parent)


def test_shards_in_bfloat16_without_a_prefix(exported, tmp_path):
    ours, folder = exported("llama")
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    (copy := edited(folder, tmp_path / "copy")).joinpath("model.safetensors").unlink()
    files = {name.removeprefix("model."): f"{n}.safetensors" for n, name in enumerate(tensors)}
    for (name, file), tensor in zip(files.items(), tensors.values(), strict=True):
        safetensors.numpy.save_file({name: tensor.astype(ml_dtypes.bfloat16)}, copy / file)
    (copy / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    rounded = jax.tree.map(lambda x: x.astype("bfloat16").astype("float32"), ours.params)
    jax.tree.map(np.testing.assert_array_equal, lm_zoo.load(copy).params, rounded)
    (copy / "3.safetensors").unlink()
    with pytest.raises(lm_zoo.UserError, match="not every shard"):
        lm_zoo.load(copy)


@pytest.mark.parametrize("family", ["bert", "bart", "gpt2"])
def test_a_tokenizer_in_its_older_files(exported, tmp_path, family):
    ours, folder = exported(family)
    (copy := edited(folder, tmp_path / "copy")).joinpath("tokenizer.json").unlink()
    with pytest.raises(lm_zoo.UserError, match=r"no tokenizer\.json"):
        lm_zoo.load(copy).tokenizer  # noqa: B018
    ours.tokenizer.backend.model.save(str(copy))
    (copy / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    back, text = lm_zoo.load(copy).tokenizer, "The cat ran under 天下 </s>."
    assert (back.encode(text), back.special) == (
        ours.tokenizer.encode(text),
        ours.tokenizer.special,
    )


def test_a_tokenizer_that_opens_each_text_opens_each_prompt(exported, tmp_path):
    copy = edited(exported("llama")[1], tmp_path / "copy")
    backend = tokenizers.Tokenizer.from_file(str(copy / "tokenizer.json"))
    start = [("<|endoftext|>", 0)]
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "<|endoftext|> $A", None, start
    )
    backend.save(str(copy / "tokenizer.json"))
    model = lm_zoo.load(copy)
    assert model.writer.encode(["The cat"]) == [backend.encode("The cat").ids]
    model.export(tmp_path / "again")
    assert lm_zoo.load(tmp_path / "again").config.decoding == model.config.decoding


def test_a_model_that_transformers_lacks_is_refused_by_its_fields(book, tmp_path):
    lm_zoo.train(tiny_config(book, {"steps": 1}, "gpt3/tiny"), tmp_path / "run")
    _, message = run("export", f"--model={tmp_path}/run", f"--out={tmp_path}/out", status=2)
    assert "nearest, gpt2, cannot hold model.window=32" in message
    assert not (tmp_path / "out").exists()


def test_init_takes_a_folders_shape_and_resumes_without_it(exported, chapters, tmp_path):
    ours, folder = exported("llama")
    copy = edited(folder, tmp_path / "copy")
    changes = {"init": copy, "data.train": chapters, "steps": 4, "seq_len": 48, "log_every": 1}
    config = lm_zoo.load_config("gpt2/tiny", changes | {"stop_at": 2, "dtype": "float32"})
    lm_zoo.train(config, tmp_path / "run")
    shutil.rmtree(copy)
    config.stop_at = None
    assert lm_zoo.train(config, tmp_path / "run")["step"] == 4
    assert lm_zoo.load(tmp_path / "run").config.model.activation == "swiglu"
    first = read_metrics(tmp_path / "run")[0]["loss"]
    assert first == pytest.approx(ours.perplexity()["loss"], abs=0.15)
    with pytest.raises(lm_zoo.UserError, match="use a config of its family"):
        lm_zoo.train(tiny_config(chapters, {"init": folder}, "bert/tiny"), tmp_path / "other")


def test_a_bert_without_a_pooler_fills_masks_and_gains_one(exported, chapters, tmp_path, caplog):
    ours, folder = exported("bert")
    bare = edited(
        folder,
        tmp_path / "bare",
        {"architectures": ["BertForMaskedLM"]},
        without("pooler", "seq_rel"),
    )
    (tmp_path / "texts.txt").write_text("The cat [MASK] on [MASK].\n\n[MASK]\n")
    out, _ = run(
        "predict", f"--model={bare}", f"--data={tmp_path}/texts.txt", "--top_k=2", "--json"
    )
    first, second = json.loads(out)["predictions"]
    assert (len(first["masks"]), len(second["masks"][0])) == (2, 2)
    assert first["text"] == "The cat {} on {}.".format(*(m[0]["token"] for m in first["masks"]))
    ids = np.array([[*ours.tokenizer.opening, ours.tokenizer.mask_id, ours.tokenizer.end_id]])
    chances = jax.nn.softmax(ours.module.apply({"params": ours.params}, ids))[0, 1]
    assert second["masks"][0][0]["probability"] == pytest.approx(float(chances.max()), abs=1e-6)
    with pytest.raises(lm_zoo.UserError, match=r"text 2 has no \[MASK\]"):
        ours.predict(["[MASK]", "<mask>"])

    with caplog.at_level(logging.INFO, "lm_zoo"):
        lm_zoo.train(
            tiny_config(chapters, {"init": bare, "steps": 1}, "bert/tiny"), tmp_path / "run"
        )
    assert "afresh: pooler, sentence_head" in caplog.text
