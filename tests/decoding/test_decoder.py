import itertools
import types

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.decoding.beams import Beams
from lm_zoo.decoding.decoder import Decoder
from lm_zoo.decoding.reading import Reader
from lm_zoo.decoding.sampling import Sampling
from lm_zoo.decoding.search import Rules
from tests.helpers import ROOT, logits_of, random_model

PROMPTS = [[5], [7, 8, 9], [3, 1, 4, 1, 5, 9, 2, 6, 5]]
GREEDY = Sampling(temperature=0)
KEYS = np.arange(6, dtype=np.uint32).reshape(3, 2)
FREE = Rules()


def model_for(name="gpt2/tiny", words=40, **fields):
    lm_zoo.load_config(ROOT / "examples" / "alibi.py")
    config, module, params = random_model(name, **fields)
    logits, context = logits_of(module, params), config.model.context
    decoder = Decoder(Reader(module, context, words, 2))

    def continuations(prompts, count, search=GREEDY, keys=KEYS, rules=FREE, **options):
        request = (prompts, keys, [count] * len(prompts), search, rules)
        return list(decoder.continuations(params, *request, **options))[-1]

    def after(prompt, texts):
        """The logits before each token of each text, with no cache and no padding."""
        if decoder.reader.has_encoder:
            return logits(np.tile(prompt, (len(texts), 1)), np.insert(texts, 0, 2, axis=1))
        rows = np.hstack([np.tile(prompt, (len(texts), 1)), texts])
        return logits(rows)[:, len(prompt) - 1 :]

    def without_cache(prompt, count):
        window, new = list(prompt), []
        for _ in range(count):
            window = window if len(window) <= context else window[-(context // 2) :]
            padded = np.pad(window, (0, context - len(window)))
            new.append(int(logits(padded[None])[0, len(window) - 1, :40].argmax()))
            window.append(new[-1])
        return new

    return types.SimpleNamespace(
        continuations=continuations, without_cache=without_cache, after=after
    )


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"name": "modern/tiny"},
        {"name": "modern/tiny", "kv_heads": 1, "window": 4},
        {"name": "gpt3/tiny", "window": 3},
        {"name": "palm/tiny"},
        {"name": "lstm/tiny"},
        {"attention": "alibi", "positions": "none"},
    ],
    ids=str,
)
def test_a_cached_batch_equals_each_prompt_alone_without_a_cache(fields):
    model = model_for(**fields)
    assert model.continuations(PROMPTS, 12) == [model.without_cache(p, 12) for p in PROMPTS]


@pytest.mark.parametrize("name", ["bart/tiny", "transformer/tiny"])
def test_an_encoder_decoders_cached_batch_equals_each_source_alone(name):
    model, rules = model_for(name), Rules(no_repeat_ngram=1)
    for prompt, new in zip(PROMPTS, model.continuations(PROMPTS, 12, rules=rules), strict=True):
        logits = np.array(model.after(prompt, np.array([new])))[0, :12, :40]
        for step in range(12):
            logits[step, [2, *new[:step]]] = -np.inf
        assert logits.argmax(-1).tolist() == new


def test_new_prompt_lengths_and_a_short_last_batch_seldom_compile():
    _, module, params = random_model(layers=1, context=64)
    decoder = Decoder(Reader(module, 64, 40, 2))
    for length in range(1, 33):
        prompts = [[5] * length] * (3 + length % 2)
        limits, keys = [1 + length % 5] * 4, np.zeros((4, 2), np.uint32)
        assert len(dict(decoder.finished(params, prompts, keys, limits, GREEDY, FREE, 4))) > 2
    assert decoder._start._cache_size() == decoder._extend._cache_size() == 2


@pytest.mark.parametrize("name", ["gpt2/tiny", "bart/tiny"])
def test_a_wide_beam_finds_the_best_of_all_texts(name):
    """Three words and an end token, four tokens long: 108 beams miss nothing."""
    model, texts = model_for(name, words=4), np.array(list(itertools.product(range(4), repeat=4)))
    lengths = np.where((texts == 3).any(1), (texts == 3).argmax(1) + 1, 4)
    answers = []
    for penalty, offset, least in [(0.0, 0, 0), (0.6, 5, 1), (0.0, 0, 4)]:
        search, rules = Beams(108, penalty, offset), Rules((3,), min_tokens=least)
        answers += (found := model.continuations(PROMPTS, 4, search, rules=rules))
        for prompt, new in zip(PROMPTS, found, strict=True):
            chances = jax.nn.log_softmax(model.after(prompt, texts)[:, :4, :4])
            each = np.take_along_axis(chances, texts[..., None], -1)[..., 0]
            scores = (each * (np.arange(4) < lengths[:, None])).sum(1) / (
                offset + lengths
            ) ** penalty
            best = np.where((texts[:, :least] == 3).any(1), -np.inf, scores).argmax()
            assert new == [token for token in texts[best, : lengths[best]] if token != 3]
    assert len(set(map(len, answers))) > 1


@pytest.mark.parametrize("search", [GREEDY, Sampling(), Beams(3)], ids=str)
def test_no_pair_of_tokens_comes_twice_even_past_the_context(search):
    model = model_for(words=10, context=12)
    found = model.continuations(PROMPTS, 30, search, rules=Rules(no_repeat_ngram=2))
    for prompt, new in zip(PROMPTS, found, strict=True):
        assert len(new) == 30
        assert len(set(itertools.pairwise(prompt + new))) == len(prompt) + 29


def test_rows_that_fill_the_context_carry_on_from_its_later_half():
    model = model_for("modern/tiny", context=12)
    assert model.continuations(PROMPTS, 30) == [model.without_cache(p, 30) for p in PROMPTS]


def test_a_row_stops_at_the_end_token_while_others_go_on():
    model = model_for("modern/tiny")
    free = model.continuations(PROMPTS, 12)
    end_id = free[1][4]
    expected = [row[: row.index(end_id)] if end_id in row else row for row in free]
    assert len(set(map(len, expected))) > 1
    assert model.continuations(PROMPTS, 12, rules=Rules((end_id,))) == expected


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
