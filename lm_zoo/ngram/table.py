"""An n-gram model in back-off form, as sorted arrays, and the queries that it answers.

An n-gram's key is (the rank of its prefix among the order below) x vocabulary + its last word, so
each order is sorted by its words. One id is <s> where it comes first, and </s> where it comes last.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lm_zoo.threads import in_threads

CHUNK = 2**18  # items that one thread takes at once, so that its arrays stay in the cache


class Match(NamedTuple):
    """The tokens whose context of some length is known."""

    places: np.ndarray  # among the predicted tokens
    contexts: np.ndarray  # each one's rank
    ranks: np.ndarray  # of the context and its token, among the order above, or -1


@dataclasses.dataclass
class NGrams:
    """Lists are by order, and the unigrams are the whole vocabulary. Logs are to base 10."""

    end_id: int
    keys: list[np.ndarray]
    log_probabilities: list[np.ndarray]
    log_backoffs: list[np.ndarray]  # the highest order has none

    @property
    def order(self) -> int:
        return len(self.keys)

    @property
    def vocab_size(self) -> int:
        return len(self.keys[0])

    def find(self, order: int, prefixes: np.ndarray, words: np.ndarray) -> np.ndarray:
        """The ranks of those n-grams, or -1."""
        keys, wanted = self.keys[order - 1], prefixes.astype(np.int64) * self.vocab_size + words
        if not len(keys):
            return np.full(len(wanted), -1)
        ascending, ranks = wanted.argsort(), np.empty_like(wanted)
        wanted = wanted[ascending]  # or every probe misses the cache
        # `searchsorted` waits for each miss in turn. It takes the first steps, in a thinned copy;
        # the last ones go side by side, so that their misses overlap.
        step = 1 << (len(keys) // max(1, len(wanted))).bit_length()
        nearest = (keys[::step].searchsorted(wanted, "right") - 1).clip(0) * step
        while step := step // 2:
            nearest += step * (keys.take(nearest + step, mode="clip") <= wanted)
        nearest = nearest.clip(max=len(keys) - 1)
        ranks[ascending] = np.where(keys.take(nearest) == wanted, nearest, -1)
        return ranks

    def rank(self, words: Sequence[int]) -> int:
        """Of one n-gram, or -1."""
        ranks = np.array(words[:1])
        for order, word in enumerate(words[1:], 2):
            ranks = self.find(order, ranks, np.array([word]))
        return int(ranks[0])

    def matches(self, tokens: np.ndarray) -> Iterator[Match]:
        """For each token after the first: its context of one word, then of two, and so on."""
        targets, places, contexts = tokens[1:], np.arange(len(tokens) - 1), tokens[:-1]
        for order in range(2, self.order + 1):
            words = targets[places]
            ranks = self.find(order, contexts, words)
            yield Match(places, contexts, ranks)
            goes_on = (ranks >= 0) & (words != self.end_id) & (places < len(targets) - 1)
            places, contexts = places[goes_on] + 1, ranks[goes_on]

    def score(self, tokens: np.ndarray) -> np.ndarray:
        """The log-probability of each token after the first."""

        def score_from(start: int) -> np.ndarray:
            lead = min(start, self.order)
            part = tokens[start - lead : start + CHUNK + 1]
            scores = self.log_probabilities[0][part[1:]]
            for below, (places, contexts, ranks) in enumerate(self.matches(part)):
                scores[places] += self.log_backoffs[below][contexts]
                seen = ranks >= 0
                scores[places[seen]] = self.log_probabilities[below + 1][ranks[seen]]
            return scores[lead:]

        return np.concatenate(in_threads(score_from, range(0, max(1, len(tokens) - 1), CHUNK)))

    def distribution(self, history: Sequence[int]) -> np.ndarray:
        """The log-probability of every word, after that one."""
        scores, size = self.log_probabilities[0].copy(), self.vocab_size
        for length in range(1, min(self.order, len(history) + 1)):
            if (rank := self.rank(history[-length:])) >= 0:
                span = slice(*self.keys[length].searchsorted((rank + np.arange(2)) * size))
                scores += self.log_backoffs[length - 1][rank]
                scores[self.keys[length][span] % size] = self.log_probabilities[length][span]
        return scores

    def words(self, order: int, span: slice) -> list[np.ndarray]:
        """Those n-grams' first words, their second words, and so on."""
        ranks: Any = span
        columns = []
        for keys in reversed(self.keys[:order]):
            ranks, last = np.divmod(keys[ranks], self.vocab_size)
            columns.append(last)
        return columns[::-1]
