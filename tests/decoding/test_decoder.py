import types

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.decoding.decoder import Decoder
from lm_zoo.decoding.sampling import Sampling
from tests.helpers import ROOT, logits_of, random_model

PROMPTS = [[5], [7, 8, 9], [3, 1, 4, 1, 5, 9, 2, 6, 5]]
GREEDY = Sampling(temperature=0)
KEYS = np.arange(6, dtype=np.uint32).reshape(3, 2)


def model_for(name="gpt2/tiny", **fields):
    lm_zoo.load_config(ROOT / "examples" / "alibi.py")
    config, module, params = random_model(name, **fields)
    logits, context = logits_of(module, params), config.model.context

    def continuations(prompts, count, sampling=GREEDY, keys=KEYS, end_id=-1, **options):
        decoder = Decoder(module, context, 40, end_id)
        return list(decoder.continuations(params, prompts, keys, count, sampling, **options))[-1]

    def without_cache(prompt, count):
        window, new = list(prompt), []
        for _ in range(count):
            window = window if len(window) <= context else window[-(context // 2) :]
            padded = np.pad(window, (0, context - len(window)))
            new.append(int(logits(padded[None])[0, len(window) - 1, :40].argmax()))
            window.append(new[-1])
        return new

    return types.SimpleNamespace(continuations=continuations, without_cache=without_cache)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "modern/tiny"},
        {"name": "modern/tiny", "kv_heads": 1, "window": 4},
        {"attention": "alibi", "positions": "none"},
    ],
    ids=str,
)
def test_a_cached_batch_equals_each_prompt_alone_without_a_cache(fields):
    model = model_for(**fields)
    assert model.continuations(PROMPTS, 12) == [model.without_cache(p, 12) for p in PROMPTS]


def test_rows_that_fill_the_context_carry_on_from_its_later_half():
    model = model_for("modern/tiny", context=12)
    assert model.continuations(PROMPTS, 30) == [model.without_cache(p, 30) for p in PROMPTS]


def test_a_row_stops_at_the_end_token_while_others_go_on():
    model = model_for("modern/tiny")
    free = model.continuations(PROMPTS, 12)
    end_id = free[1][4]
    expected = [row[: row.index(end_id)] if end_id in row else row for row in free]
    assert len(set(map(len, expected))) > 1
    assert model.continuations(PROMPTS, 12, end_id=end_id) == expected


def test_draws_depend_on_neither_neighbours_nor_streaming():
    model = model_for()
    together = model.continuations(PROMPTS, 12, Sampling())
    assert together != model.continuations(PROMPTS, 12)
    assert (
        model.continuations(PROMPTS[1:2], 12, Sampling(), KEYS[1:], report_every=5) == together[1:2]
    )


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(), [0.1, 0.4, 0.2, 0.3]),
        (Sampling(temperature=0.5), [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        (Sampling(top_k=2), [0, 4 / 7, 0, 3 / 7]),
        (Sampling(top_k=99), [0.1, 0.4, 0.2, 0.3]),
        (Sampling(top_p=0.71), [0, 4 / 9, 2 / 9, 3 / 9]),
        (Sampling(top_p=0.69), [0, 4 / 7, 0, 3 / 7]),
        (Sampling(top_p=1e-6), [0, 1, 0, 0]),
        (Sampling(top_k=3, top_p=0.75), [0, 4 / 7, 0, 3 / 7]),
        (Sampling(temperature=1e-30), [0, 1, 0, 0]),
        (GREEDY, [0, 1, 0, 0]),
    ],
    ids=str,
)
def test_draws_follow_the_chances_worked_by_hand(sampling, expected):
    logits = np.tile(np.log(np.float32([0.1, 0.4, 0.2, 0.3])), (20_000, 1))
    drawn = jax.jit(sampling.choose)(logits, jax.random.split(jax.random.key(0), len(logits)))
    shares = np.bincount(drawn, minlength=4) / len(logits)
    np.testing.assert_allclose(shares, expected, atol=0.012)
    assert ((shares == 0) == (np.array(expected) == 0)).all()
