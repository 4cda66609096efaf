"""BERT's objective: predict hidden tokens, and whether sentence B follows sentence A.

A row packs one example for each document in its window. Shapes: B batch, T time, M predicted
places, P pairs, D model width.
"""

import logging
import math
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lm_zoo.data.batches import Batch, packed
from lm_zoo.data.corpus import Corpus
from lm_zoo.data.passages import Passage, passages
from lm_zoo.data.shards import TokenStream
from lm_zoo.errors import require
from lm_zoo.models.attention import Layout
from lm_zoo.models.bert import BERT
from lm_zoo.objectives.cross_entropy import likeliest, summed_loss
from lm_zoo.objectives.noised import Noised, share_of
from lm_zoo.objectives.objective import Terms
from lm_zoo.registry import register

log = logging.getLogger(__name__)

TOKENS_PER_PAIR = 16  # a row has room to classify one pair for every so many tokens
TRIES = 8  # to find a stranger that is long enough


@register("objective", "masked_lm")
class MaskedLM(Noised):
    def fits_model(self) -> bool:
        return isinstance(self.module, BERT)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._documented: dict[TokenStream, bool] = {}
        model, pairs = self.config.model, self.config.masking.next_sentence
        require(model.masked_head, "this model has no head that predicts masked tokens")
        require(
            not pairs or (model.sentence_head and model.segment_types > 1),
            "this model cannot compare sentences; set --config.masking.next_sentence=false",
        )

    @property
    def coefficients(self) -> Mapping[str, float]:
        pairs = self.config.masking.next_sentence
        return {"masked_lm": 1.0, **({"next_sentence": 1.0} if pairs else {})}

    def check(self, corpus: Corpus) -> None:
        sample = self.train_batch(corpus.train, range(64), self.config.seq_len)
        if not self.config.masking.next_sentence:
            return
        way_out = "or train without it by --config.masking.next_sentence=false"
        require(
            self._has_documents(corpus.train),
            "next-sentence prediction draws from other documents, and data.train is only one; "
            f"give several files, or split it by --config.data.document=paragraph, {way_out}",
        )
        require(
            sample["pair_weights"].sum() >= 0.05 * sample["segments"].max(1).sum(),
            "next-sentence prediction needs two sentences of a document within seq_len, and "
            f"data.train's documents are single sentences; join them into documents, {way_out}",
        )
        if not self._has_documents(corpus.valid):
            log.info("The validation text is one document, so valid_loss is the masked loss alone")

    def row(
        self, text: Iterator[Passage], tokens: TokenStream, seq_len: int, rng: np.random.Generator
    ) -> tuple[Batch, int]:
        opening, closing = self.tokenizer.opening, [self.tokenizer.end_id]
        slots = -(-seq_len // TOKENS_PER_PAIR)
        pairing = self.config.masking.next_sentence and self._has_documents(tokens)
        types, pairs = np.zeros(seq_len, np.int32), np.zeros((3, slots), np.int32)
        examples: list[np.ndarray] = []
        used = paired = last = 0
        for passage in text:
            room = seq_len - used - len(opening) - 1
            if room < 2:
                break
            taken = passage.first(room - 1)
            if pairing and len(taken.breaks) and paired < slots:
                cut, is_random = taken.breaks[rng.integers(len(taken.breaks))], rng.random() < 0.5
                a, b = taken.tokens[:cut], taken.tokens[cut:]
                b = self._stranger(tokens, taken, len(b), rng) if is_random else b
                examples.append(np.concatenate([opening, a, closing, b, closing]))
                types[used : used + len(examples[-1])][-len(b) - 1 :] = 1
                pairs[:, paired] = used, is_random, 1
                paired += 1
            else:  # a lone sentence is no pair: calling it random would tilt the labels
                taken = passage.first(room)
                examples.append(np.concatenate([opening, taken.tokens, closing]))
            used, last = used + len(examples[-1]), int(taken.places[-1])
            if not taken.ends_document:
                break

        original, segments = packed(examples, seq_len)
        row = {"segments": segments, "types": types, "pair_places": pairs[0], "is_random": pairs[1]}
        row["pair_weights"] = pairs[2].astype(np.float32)
        return row | self._mask(original, used, rng), last

    def weights(self, batch: Batch) -> Terms:
        pairs = jnp.sum(batch["pair_weights"])
        return {
            "masked_lm": jnp.sum(batch["weights"]),
            "mask_accuracy": jnp.sum(self._at_masks(batch)),
            "next_sentence": pairs,
            "next_sentence_accuracy": pairs,
        }

    def sums(
        self, params: Any, frozen: Any, carry: Any, batch: Batch, key: jax.Array | None
    ) -> tuple[Terms, Any]:
        pairing = self.config.masking.next_sentence

        def heads(bert: BERT, train: bool) -> Any:
            places_BM = jnp.concatenate([batch["places"], batch["pair_places"]], axis=1)
            layout = Layout.of(batch["segments"])
            x_BMD = bert.encode(batch["inputs"], layout, batch["types"], places_BM, train=train)
            x_BMD, x_BPD = jnp.split(x_BMD, [batch["places"].shape[1]], axis=1)
            return *bert.masked_features(x_BMD), bert.next_sentence(x_BPD) if pairing else None

        features_BMD, output_layer, logits_BP2 = self.apply(params, key, heads)
        targets_BM, penalties = batch["targets"], self.penalties(key)
        loss = summed_loss(output_layer, features_BMD, targets_BM, batch["weights"], penalties)
        sums = {"masked_lm": loss}
        if key is None:  # it takes the logits a second time
            right_BM = likeliest(output_layer, features_BMD) == targets_BM
            sums["mask_accuracy"] = jnp.sum(right_BM * self._at_masks(batch))
        if pairing:
            labels_BP, weights_BP = batch["is_random"], batch["pair_weights"]
            losses_BP = optax.softmax_cross_entropy_with_integer_labels(logits_BP2, labels_BP)
            right_BP = logits_BP2.argmax(-1) == labels_BP
            sums["next_sentence"] = jnp.sum(losses_BP * weights_BP)
            sums["next_sentence_accuracy"] = jnp.sum(right_BP * weights_BP)
        return sums, carry

    def _at_masks(self, batch: Batch) -> jax.Array:
        shown_BM = jnp.take_along_axis(batch["inputs"], batch["places"], axis=1)
        return batch["weights"] * (shown_BM == self.tokenizer.mask_id)

    def _has_documents(self, tokens: TokenStream) -> bool:
        if tokens not in self._documented:
            self._documented[tokens] = len(tokens.between(self.tokenizer.end_id, 0)) < len(tokens)
        return self._documented[tokens]

    def _stranger(
        self, tokens: TokenStream, own: Passage, length: int, rng: np.random.Generator
    ) -> np.ndarray:
        """From another document, but as long as the true B and ending as it does: no hint."""
        document, found = tokens.between(self.tokenizer.end_id, int(own.places[0])), []
        for _ in range(TRIES):
            start = document.stop + int(rng.integers(len(tokens) - len(document)))
            other = next(passages(tokens, self.tokenizer, start, self.config.seq_len), None)
            if other and int(other.places[0]) not in document:
                found.append(other.first(length))
                if len(other.tokens) >= length:
                    break
        fallback = passages(tokens, self.tokenizer, document.stop, self.config.seq_len)
        other = max(found, key=lambda p: len(p.tokens)) if found else next(fallback).first(length)
        whole = own.ends_document and not other.ends_document and len(other.breaks)
        return other.tokens[: other.breaks[-1]] if whole else other.tokens

    def _mask(self, text: np.ndarray, used: int, rng: np.random.Generator) -> Batch:
        masking, tokenizer = self.config.masking, self.tokenizer
        is_text = text[:used] != tokenizer.end_id
        for control in tokenizer.opening:
            is_text &= text[:used] != control
        candidates = is_text.nonzero()[0]
        count = share_of(len(candidates), masking.rate, rng)
        if masking.whole_words:
            words = np.cumsum(~tokenizer.continues_word[text])[candidates]
            places = candidates[_whole_words(words, count, rng)]
        else:
            places = np.sort(rng.permutation(candidates)[:count])

        inputs, dice = text.copy(), rng.random(len(places))
        strangers = tokenizer.ordinary_ids[
            rng.integers(len(tokenizer.ordinary_ids), size=len(dice))
        ]
        shown = np.where(dice < masking.masked + masking.random, strangers, text[places])
        inputs[places] = np.where(dice < masking.masked, tokenizer.mask_id, shown)
        slots = np.zeros((3, math.ceil(masking.rate * len(text))), np.int32)
        slots[0, : len(places)], slots[1, : len(places)] = places, text[places]
        slots[2, : len(places)] = 1
        weights = slots[2].astype(np.float32)
        return {"inputs": inputs, "places": slots[0], "targets": slots[1], "weights": weights}


def _whole_words(words: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Which tokens to take: those of words in random order, passing over any that overshoot."""
    sizes = np.bincount(words)
    taken = np.zeros(len(sizes), bool)
    for word in rng.permutation(len(sizes)).tolist():
        if sizes[word] <= count:
            taken[word], count = True, count - sizes[word]
        if not count:
            break
    return taken[words]
