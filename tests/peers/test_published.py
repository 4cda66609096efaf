"""Published weights, beside transformers in float32."""

import itertools
import json

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.models.attention import Layout
from tests.helpers import DATA, run

pytestmark = pytest.mark.peer
ENGLISH = [
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, "
    "must be in want of a wife.",
    "Call me Ishmael.",
    "In 1859, at a café in Zürich, they paid $3.50 for two coffees!",
]
CHINESE = [
    "话说天下大势，分久必合，合久必分。",
    "满纸荒唐言。",
    "滚滚长江东逝水，浪花淘尽英雄。是非成败转头空。",
]


def both(name, head):
    import transformers

    theirs = getattr(transformers, head).from_pretrained(name, dtype="float32").eval()
    reader = transformers.AutoTokenizer.from_pretrained(name)
    return lm_zoo.load(f"hf:{name}", dtype="float32"), theirs.requires_grad_(False), reader


def assert_close(name, ours, theirs, mask):
    error = np.abs(np.asarray(ours) - theirs.numpy())[np.asarray(mask, bool)].max()
    print(f"{name}: logits within {error:.1e}")
    assert not mask.all()
    assert error < 1e-3


@pytest.mark.parametrize("size", ["base-uncased", "large-uncased", "base-chinese"])
def test_bert(size):
    ours, theirs, reader = both(f"google-bert/bert-{size}", "BertForPreTraining")
    texts = CHINESE if "chinese" in size else ENGLISH
    inputs = reader(texts, texts[1:] + texts[:1], padding=True, return_tensors="pt")
    tokens, types, mask = (
        inputs[k].numpy() for k in ("input_ids", "token_type_ids", "attention_mask")
    )

    def heads(bert):
        states = bert.encode(tokens, Layout.of(mask), types)
        return bert(tokens, Layout.of(mask), types), bert.next_sentence(states[:, 0])

    logits, pairs = jax.jit(lambda p: ours.module.apply({"params": p}, method=heads))(ours.params)
    expected = theirs(**inputs)
    assert_close(size, logits, expected.prediction_logits, mask)
    np.testing.assert_allclose(pairs, expected.seq_relationship_logits, atol=1e-3)

    gapped = texts[0][:10] + " [MASK]" + texts[0][13:] + "[MASK]"
    inputs = reader(gapped, return_tensors="pt")
    chances = theirs(**inputs).prediction_logits[inputs.input_ids == 103].softmax(-1).topk(5)
    masks = ours.predict([gapped, "[MASK]"])[0]["masks"]
    assert [[c["id"] for c in m] for m in masks] == chances.indices.tolist()
    np.testing.assert_allclose(
        [[c["probability"] for c in m] for m in masks], chances.values, atol=1e-4
    )


def test_bart():
    ours, theirs, reader = both("facebook/bart-base", "BartForConditionalGeneration")
    source = reader(ENGLISH, padding=True, return_tensors="pt")
    target = reader(["</s>" + text for text in ENGLISH[::-1]], padding=True, return_tensors="pt")
    layouts = (Layout.of(side.attention_mask.numpy()) for side in (source, target))
    arguments = (source.input_ids.numpy(), target.input_ids.numpy(), *layouts)
    logits = jax.jit(ours.module.apply)({"params": ours.params}, *arguments)
    expected = theirs(**source, decoder_input_ids=target.input_ids).logits
    assert_close("bart-base", logits, expected, target.attention_mask)

    gapped = "The committee said there is no <mask> in the report."
    # The settings that this checkpoint keeps in its config.json, where transformers 5 skips them.
    options = {
        "num_beams": 4,
        "no_repeat_ngram_size": 3,
        "forced_bos_token_id": 0,
        "early_stopping": True,
    }
    filled = theirs.generate(**reader(gapped, return_tensors="pt"), max_new_tokens=60, **options)
    assert ours.predict(gapped)["text"] == reader.decode(filled[0], skip_special_tokens=True)


@pytest.mark.parametrize(
    "name", ["openai-community/openai-gpt", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"]
)
def test_decoders(name):
    ours, theirs, reader = both(name, "AutoModelForCausalLM")
    reader.pad_token = reader.unk_token
    inputs = reader(ENGLISH, padding=True, padding_side="right", return_tensors="pt")
    tokens, mask = inputs.input_ids.numpy(), inputs.attention_mask.numpy()
    logits = jax.jit(ours.module.apply)({"params": ours.params}, tokens, Layout.of(mask))
    assert_close(name, logits, theirs(**inputs).logits, mask)

    prompts = ["Hello", "The history of language models begins with"]
    ids = ours.writer.encode(prompts)
    for options in ({}, {"num_beams": 3, "no_repeat_ngram_size": 2}):
        found = ours.writer.write(
            ids,
            max_tokens=40,
            temperature=0,
            beams=options.get("num_beams"),
            no_repeat_ngram=options.get("no_repeat_ngram_size"),
        )
        for prompt, row, new in zip(prompts, ids, found, strict=True):
            inputs = reader(prompt, return_tensors="pt")
            expected = theirs.generate(**inputs, max_new_tokens=40, do_sample=False, **options)
            assert row + new == expected[0].tolist()


@pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data")
def test_summaries_of_articles(tmp_path, examples):
    name = "facebook/bart-large-cnn"
    ours, theirs, reader = both(name, "BartForConditionalGeneration")
    with (DATA / "cnndm_sample" / "test.jsonl").open() as file:
        lines = list(itertools.islice(file, min(10, 2 * max(1, examples // 20))))
    articles = [json.loads(line)["article"] for line in lines]
    with pytest.raises(lm_zoo.UserError, match="--truncate"):
        ours.generate(" ".join(articles * 4))
    expected = [
        theirs.generate(**reader(text, truncation=True, max_length=1024, return_tensors="pt"))[0]
        for text in articles
    ]
    found = ours.writer.write(ours.writer.encode(articles, truncate=True), batch_size=2)
    assert [[2, *new, 2] for new in found] == [row.tolist() for row in expected]

    (tmp_path / "one.jsonl").write_text(lines[0])
    flags = (f"--data={tmp_path}/one.jsonl", "--config.data.column=article", "--truncate")
    summary, _ = run("generate", f"--model=hf:{name}", *flags)
    assert summary == reader.decode(expected[0], skip_special_tokens=True) + "\n"
