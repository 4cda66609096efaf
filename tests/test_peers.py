"""Against transformers on PyTorch, and GPT-2's published tokenizer and weights."""

import types

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.data.documents import pieces
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.decoding.decoder import Decoder
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.models.build import build_module
from lm_zoo.objectives.next_token import NextToken
from lm_zoo.training.placement import Placement
from lm_zoo.training.trainer import Trainer
from tests.helpers import logits_of, prose, random_model, relative_error

pytestmark = pytest.mark.peer
GPT2 = "openai-community/gpt2"


def our_params(model, read=lambda weight: weight):
    theirs = {
        name: read(x).detach().numpy().copy() for name, x in model.transformer.named_parameters()
    }

    def part(name, weight="kernel"):
        return {weight: theirs[f"{name}.weight"], "bias": theirs[f"{name}.bias"]}

    decoder = {"final_norm": part("ln_f", "scale")}
    for index in range(model.config.n_layer):
        fused = part(f"h.{index}.attn.c_attn")
        attention = {
            name: {key: np.split(x, 3, axis=-1)[third] for key, x in fused.items()}
            for third, name in enumerate(("query", "key", "value"))
        }
        decoder[f"layer_{index}"] = {
            "attention_norm": part(f"h.{index}.ln_1", "scale"),
            "attention": {**attention, "out": part(f"h.{index}.attn.c_proj")},
            "mlp_norm": part(f"h.{index}.ln_2", "scale"),
            "mlp_in": part(f"h.{index}.mlp.c_fc"),
            "mlp_out": part(f"h.{index}.mlp.c_proj"),
        }
    tables = {"token_embedding": theirs["wte.weight"], "position_embedding": theirs["wpe.weight"]}
    return {**tables, "decoder": decoder}


def batch_of(seed):
    tokens = np.random.default_rng(seed).zipf(1.5, size=(4, 33)).clip(max=127)
    return {"inputs": tokens[:, :-1], "targets": tokens[:, 1:], "weights": np.ones((4, 32), "f")}


@pytest.fixture
def pair():
    import torch

    from scripts.benchmark.peer import Peer

    config, module, _ = random_model(vocab_size=128)
    config.steps = 50
    peer = Peer(config, "float32")
    for weight in peer.model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    return peer, NextToken(config, module, types.SimpleNamespace(end_id=0))


def test_logits_and_gradients_match(pair):
    import torch

    (peer, objective), batch = pair, batch_of(0)
    params = our_params(peer.model)
    logits = peer.model(torch.tensor(batch["inputs"])).logits
    ours = logits_of(objective.module, params)(batch["inputs"])
    np.testing.assert_allclose(ours, logits.detach(), atol=1e-5, rtol=0)
    other_gelu = random_model(vocab_size=128, activation="gelu")[1]
    assert np.abs(logits_of(other_gelu, params)(batch["inputs"]) - ours).max() > 1e-4

    targets = torch.tensor(batch["targets"])
    torch.nn.functional.cross_entropy(logits.mT, targets, reduction="sum").backward()
    gradient = jax.grad(lambda p: objective.sums(p, None, None, batch, None)[0]["next_token"])
    expected = our_params(peer.model, lambda weight: weight.grad)
    assert relative_error(jax.jit(gradient)(params), expected) < 1e-5


def test_fifty_steps_of_clipped_adamw_track_pytorchs(pair):
    peer, objective = pair
    trainer = Trainer(objective.config, objective, Placement(4, None))
    trainer.start(our_params(peer.model))
    for step in range(50):
        ours = trainer.placement.unreplicate(trainer.update(batch_of(step)))
        theirs = peer.update(batch_of(step), float(ours["learning_rate"]))
        assert ours["loss"] == pytest.approx(float(theirs), abs=1e-4)


def test_the_published_gpt2_gives_transformers_greedy_text():
    import transformers

    theirs = transformers.GPT2LMHeadModel.from_pretrained(GPT2)
    reader = transformers.AutoTokenizer.from_pretrained(GPT2)
    prompts = ["Hello", "The history of language models begins with"]
    expected = [
        theirs.generate(**reader(p, return_tensors="pt"), max_new_tokens=16, do_sample=False)[
            0, -16:
        ]
        for p in prompts
    ]
    config = lm_zoo.load_config("gpt2/small").resolve()
    tokenizer = Tokenizer.open(config.tokenizer.pretrained)
    decoder = Decoder(build_module(config.model, "float32"), 1024, 50_257, tokenizer.end_id)
    request = ([tokenizer.encode(p) for p in prompts], np.zeros((2, 2), np.uint32), 16, Sampling(0))
    (found,) = decoder.continuations(our_params(theirs), *request)
    assert found == [row.tolist() for row in expected]


@pytest.mark.parametrize("name", [GPT2, "google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_a_published_tokenizer_reads_a_long_document_as_transformers_does(name):
    import transformers

    text, ours = prose(5000), Tokenizer.open(f"hf:{name}")
    theirs = transformers.AutoTokenizer.from_pretrained(name)
    expected = theirs(text, add_special_tokens=False).input_ids
    end_id = theirs.sep_token_id if theirs.eos_token_id is None else theirs.eos_token_id
    assert ours.encode_pieces(list(pieces([text], "whole"))).tolist() == [end_id, *expected]
    assert end_id not in ours.encode(f"a {ours.end_token} b")


@pytest.mark.parametrize(("top_k", "top_p"), [(0, 0.9), (40, 1.0), (200, 0.5)])
def test_sampling_keeps_the_tokens_that_transformers_keeps(top_k, top_p):
    import torch
    import transformers

    logits = 3 * np.random.default_rng(0).standard_normal((8, 1000), np.float32)
    theirs = transformers.TopKLogitsWarper(top_k or 1000)(None, torch.tensor(logits) / 0.7)
    theirs = transformers.TopPLogitsWarper(top_p)(None, theirs)
    ours = Sampling(0.7, top_k, top_p).filter(jax.numpy.asarray(logits))
    np.testing.assert_array_equal(np.isfinite(ours), np.isfinite(theirs.numpy()))
