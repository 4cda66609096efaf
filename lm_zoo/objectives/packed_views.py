"""Framed examples packed into rows of one shape, so that short texts leave no padding."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lm_zoo.data.batches import Batch, bucket, packed
from lm_zoo.data.packing import fill_rows
from lm_zoo.objectives.framing import Framed, View

ROOMY = 3  # a row of so many mean units packs tightly, and attention costs its square
LONGEST_WORTHWHILE = 256  # beyond this, attention costs more than padding


class PackedViews:
    """It stands where a token stream does in a run. `key` identifies its examples."""

    def __init__(
        self, examples: Sequence[Any], framed: Framed, length: int, most: int, key: str = ""
    ) -> None:
        """No row has more than `most` units."""
        self.examples, self.framed, self.length, self.folder = examples, framed, length, Path(key)
        sizes_N2 = np.array([(_tokens(unit), len(unit)) for unit in framed.units])
        self._tokens, views = int(sizes_N2[:, 0].sum()), int(sizes_N2[:, 1].max())
        likely = 2 * length * sizes_N2[:, 1].sum() / self._tokens
        self.slots = max(views, min(most * views, 8 * math.ceil(likely / 8)))
        self.rows = fill_rows(sizes_N2[:, 0], length, self.slots // views)

    def __len__(self) -> int:
        return self._tokens

    def row(self, index: int, read_first: bool) -> Batch:
        """Each view has a slot, which is read at its first token or else at its last."""
        units = [self.framed.units[number] for number in self.rows[index]]
        views = [view for unit in units for view in unit]
        tokens, segments = packed([view.ids for view in views], self.length)
        stops = np.cumsum([len(view.ids) for view in views])
        by_token = {
            "types": [np.arange(len(view.ids)) >= view.second_at for view in views],
            "marks": [0 * view.ids if view.marks is None else view.marks for view in views],
        }
        by_slot = {
            "places": np.append(0, stops[:-1]) if read_first else stops - 1,
            "units": np.repeat(np.arange(len(units)) + 1, list(map(len, units))),
            "targets": np.array([view.target for view in views], np.float32),
        }
        extras = {} if views[0].beats is None else {"wins": self._wins(units)}
        if letters := [view.letters for view in views if view.letters is not None]:
            extras["letters"] = np.pad(
                np.concatenate(letters), ((0, self.length - stops[-1]), (0, 0))
            )
        return {
            **extras,
            "tokens": tokens,
            "segments": segments,
            **{name: packed(parts, self.length)[0] for name, parts in by_token.items()},
            **{name: np.pad(x, (0, self.slots - len(x))) for name, x in by_slot.items()},
        }

    def _wins(self, units: list[list[View]]) -> np.ndarray:
        """[better slot, worse slot]. Each unit's pairs share a weight of 1."""
        wins, first = np.zeros((self.slots, self.slots), np.float32), 0
        for unit in units:
            pairs = [(n, worse) for n, view in enumerate(unit) for worse in view.beats or ()]
            for better, worse in pairs:
                wins[first + better, first + worse] = 1 / len(pairs)
            first += len(unit)
        return wins


def pack_to_score(examples: Sequence[Any], framed: Framed, tokens: int) -> tuple[PackedViews, int]:
    """Also the rows of a batch of about so many tokens. New texts seldom give a new shape."""
    length = step_shape(framed, [], min(64, len(framed.units)))[1]
    length = min(bucket(length, 32), length + -length % 128)
    views = PackedViews(examples, framed, length, length)
    return views, min(max(1, tokens // length), bucket(len(views.rows), 1))


def step_shape(train: Framed, others: Sequence[Framed], units_a_step: int) -> list[int]:
    """Rows and their length, to hold about so many of `train`'s units, or the longest of all."""
    mean = np.mean(list(map(_tokens, train.units)))
    longest = max(_tokens(unit) for framed in (train, *others) for unit in framed.units)
    rows = max(1, int(units_a_step * mean / max(longest, min(LONGEST_WORTHWHILE, ROOMY * mean))))
    length = 8 * math.ceil(max(longest, units_a_step * mean / rows) / 8)
    return [max(1, round(units_a_step * mean / length)), length]


def _tokens(unit: list[View]) -> int:
    return sum(len(view.ids) for view in unit)
