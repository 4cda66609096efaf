"""A model's own training objective as a score: the one that suits BERT, BART and translation."""

from collections.abc import Iterator
from typing import Any

from lm_zoo.data.batches import Batch
from lm_zoo.objectives.objective import Objective, Terms
from lm_zoo.progress import progress_bar


def own_loss(
    objective: Objective, params: Any, tokens: Any, rows: int, jit: Any
) -> dict[str, float]:
    """The loss and each term's mean, with how many predictions each of its terms had."""

    @jit
    def score(params: Any, frozen: Any, carry: Any, batch: Batch) -> Any:
        sums, carry = objective.sums(params, frozen, carry, batch, None)
        return (sums, objective.weights(batch)), carry

    def totals() -> Iterator[tuple[Terms, Terms]]:
        frozen, carry = objective.frozen(), objective.initial_carry(rows)
        with progress_bar("Scoring", objective.rows_per_epoch(tokens)) as report:
            for number, batch in enumerate(objective.valid_batches(tokens, rows), 1):
                found, carry = score(params, frozen, carry, batch)
                yield found
                report(number * rows, "rows")

    means, weights = objective.average(totals())
    return means | {f"{name}_count": int(weights[name]) for name in objective.coefficients}
