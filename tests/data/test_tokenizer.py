import json

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from lm_zoo.data.config import DataConfig, TokenizerConfig
from lm_zoo.data.documents import pieces
from lm_zoo.data.splits import find_splits
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.data.vocabulary import _sample, train_tokenizer
from tests.helpers import prose

KINDS = ["bpe", "wordpiece", "words", "characters"]


def trained_on(path, kind, **options):
    config = TokenizerConfig(kind=kind, **options)
    config.resolve()
    return train_tokenizer(find_splits(DataConfig(train=str(path)))[0], config)


def sentencepiece_like():
    """Marks the start of a text, and lists its end token as an ordinary piece."""
    vocabulary = [("<unk>", 0.0), ("</s>", 0.0), ("▁the", -1.0), ("▁a", -1.0)]
    vocabulary += [(letter, -5.0) for letter in sorted(set("▁</s>" + prose(500)))]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(vocabulary, 0))
    steps = [tokenizers.normalizers.Prepend("▁"), tokenizers.normalizers.Replace(" ", "▁")]
    backend.normalizer = tokenizers.normalizers.Sequence(steps)
    backend.add_special_tokens(["<unk>", "</s>"])
    backend.enable_truncation(5)
    return Tokenizer(backend)


@pytest.fixture(scope="module", params=[*KINDS, "published"])
def tokenizer(request, book):
    return sentencepiece_like() if request.param == "published" else trained_on(book, request.param)


@pytest.fixture(scope="module")
def bpe(book):
    return trained_on(book, "bpe")


def test_a_document_in_pieces_has_the_tokens_of_the_whole(tokenizer):
    texts = [prose(3000, seed=1), "short", prose(900, seed=2)]
    cut = list(pieces(texts, "whole"))
    assert len(cut) > 10
    whole = [tokenizer.backend.encode(text, add_special_tokens=False).ids for text in texts]
    assert len(whole[0]) >= 3000
    expected = [token for ids in whole for token in (tokenizer.end_id, *ids)]
    assert tokenizer.encode_pieces(cut).tolist() == expected


def test_chinese_in_pieces_has_the_tokens_of_the_whole(bpe):
    text = "天下天下，天下。" * 2000
    assert bpe.encode_pieces(list(pieces([text], "whole"))).tolist()[1:] == bpe.encode(text)


def test_text_never_becomes_the_end_token(tokenizer):
    for text in (tokenizer.end_token, f"a {tokenizer.end_token} b{tokenizer.end_token}"):
        assert tokenizer.end_id not in tokenizer.encode(text)
        assert tokenizer.encode(text)


@given(st.text())
def test_bpe_gives_any_text_back(bpe, text):
    assert bpe.decode(bpe.encode(text + "<|endoftext|>")) == text + "<|endoftext|>"


def test_bpe_splits_as_gpt2_does(bpe):
    words = bpe.backend.pre_tokenizer.pre_tokenize_str("It's 42  cats!")
    assert [word for word, _ in words] == ["It", "'s", "Ġ42", "Ġ", "Ġcats", "!"]


@pytest.mark.parametrize("kind", KINDS)
def test_training_is_repeatable_and_blind_to_the_held_out_slice(tmp_path, kind):
    (tmp_path / "a.txt").write_text(prose(12_000) + " qqq" * 200)
    first, second = (trained_on(tmp_path, kind, vocab_size=5000) for _ in range(2))
    assert json.loads(first.backend.to_str()) == json.loads(second.backend.to_str())
    assert first.vocab_size < 5000
    assert not any("qq" in token for token in first.backend.get_vocab())
    assert kind == "bpe" or "q" not in first.backend.get_vocab()


def test_words_keep_the_commonest_and_treat_unk_as_a_word(tmp_path):
    (tmp_path / "a.txt").write_text("The the the <unk> <unk> rare\n" * 200)
    words = trained_on(tmp_path, "words", vocab_size=4, lowercase=True)
    assert words.encode("THE <unk> rare") == [2, 3, 1]


def test_the_sample_is_bounded_and_reaches_the_end():
    sample = _sample((f"{n:010}" for n in range(10_000)), 5000)
    assert 250 <= len(sample) <= 500
    assert int(sample[-1]) > 9900
    assert len("".join(_sample(["天下"] * 10_000, 6000))) <= 2000
