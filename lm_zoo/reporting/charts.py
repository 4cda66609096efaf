"""Which charts runs and fits get, and what is on each."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lm_zoo.laws.frontier import column
from lm_zoo.laws.parametric import Law
from lm_zoo.laws.sampling import Result
from lm_zoo.reporting import papers
from lm_zoo.reporting.chart import PALETTE, Chart, Series
from lm_zoo.reporting.curves import Curve
from lm_zoo.sweeps.table import brief
from lm_zoo.training.config import ReferenceCurve

FLOPS, TOKENS, SIZE, LOSS = "Training FLOPs", "Training tokens", "Parameters", "Loss"
FINAL_LOSS = "Final loss"
GREY = "#777777"
_PAPER_STYLES = ("dotted", "dash-dotted", "dashed")
_APPROACHES = {"envelope": "Envelope", "isoflop": "IsoFLOP minima", "parametric": "Parametric law"}
_AXES = {"parameters": SIZE, "non_embedding_parameters": "Parameters without embeddings"}
_AXES |= {"tokens": TOKENS}
_OF_ROLLOUTS = {"reward": "Reward", "kl": "KL, nats an answer", "length": "Tokens an answer"}
HEADROOM = 1.5  # a curve's first, high losses would flatten the rest


def curve_charts(
    curves: Sequence[Curve], references: Sequence[ReferenceCurve], group: Result | None = None
) -> Iterator[Chart]:
    """Runs are named if they are few, and otherwise shaded by size, as a sweep's `group` is."""
    by_size = (group or len(curves) > len(PALETTE)) and all(curve.parameters for curve in curves)
    shade_label = SIZE if by_size else ""
    rewarded = [curve.points("reward").size > 0 for curve in curves]  # PPO's loss says little
    lasts = [x.smoothed("loss")[1, -1] for x, y in zip(curves, rewarded, strict=True) if not y]
    top = HEADROOM * max(lasts + [x.losses[-1] for x in references], default=0)

    def series(index: int, name: str, points: np.ndarray, style: str, listed: bool) -> Series:
        shade = curves[index].parameters if by_size else None
        return Series(name, points, style, index, shade, listed and not by_size)

    def losses(scales: Sequence[float | None], key: str = "loss") -> Iterator[Series]:
        for index, (curve, scale) in enumerate(zip(curves, scales, strict=True)):
            if scale and rewarded[index] == (key != "loss"):
                training, valid = curve.smoothed(key), curve.points(f"valid_{key}")
                yield series(
                    index, f"{curve.name} (training)", training * [[scale], [1]], "faint", False
                )
                yield series(index, curve.name, valid * [[scale], [1]], "joined", True)

    about = "Thin lines are smoothed training losses, and dots are validation losses."
    if lines := [*losses([1] * len(curves)), *_overlays(references)]:
        yield Chart("loss_by_tokens", about, TOKENS, LOSS, lines, shade_label, y_top=top)
    for key, label in _OF_ROLLOUTS.items() if any(rewarded) else ():
        lines = list(losses([1] * len(curves), key))
        yield Chart(
            key,
            about.replace("losses", "means"),
            TOKENS,
            label,
            lines,
            shade_label,
            "linear",
            "linear",
        )
    if lines := list(losses([curve.flops_per_token for curve in curves])):
        lines += _frontier(group) if group else []
        yield Chart("loss_by_compute", about, FLOPS, LOSS, lines, shade_label, y_top=top)
    speeds = [
        series(index, curve.name, curve.smoothed("tokens_per_second"), "line", True)
        for index, curve in enumerate(curves)
    ]
    about = "Speed over all devices, without compilation and evaluation."
    yield Chart("throughput", about, TOKENS, "Tokens a second", speeds, shade_label)


def fit_charts(group: Result, references: Sequence[ReferenceCurve] | None) -> Iterator[Chart]:
    """Without `references`, the runs have curves, whose charts show the final losses too."""
    runs = group["runs"]
    sizes, tokens, flops, losses = (
        column(runs, k) for k in ("parameters", "tokens", "flops", "loss")
    )
    if references is not None:
        about = "Each run's final loss."
        points = Series("runs", (tokens, losses), shade=sizes, listed=False)
        yield Chart("loss_by_tokens", about, TOKENS, LOSS, [points, *_overlays(references)], SIZE)
        points = Series("runs", (flops, losses), shade=sizes, listed=False)
        yield Chart("loss_by_compute", about, FLOPS, LOSS, [points, *_frontier(group)], SIZE)
    if group["budgets"] and any(len(budget["runs"]) > 2 for budget in group["budgets"]):
        yield _isoflop(group)
    if group["approaches"]:
        yield _best_size(group)
    for name, law in group["kaplan"].items():
        if name in _AXES:
            yield _power_law(name, law, column(runs, name), losses)
    if group["E"] is not None:
        errors = Series("runs", (flops, 100 * column(runs, "residual")), shade=sizes, listed=False)
        about = "How far each run lies above the fitted law. A pattern means that its form misfits."
        yield Chart(
            "residuals", about, FLOPS, "Residual, %", [errors], SIZE, "linear", is_signed=True
        )


def comparison_charts(fit: Result) -> Iterator[Chart]:
    gaps = [
        Series(
            name,
            _columns(found["budgets"], "flops", "gap"),
            "joined",
            index,
            ends=[budget["intervals"]["gap"] for budget in found["budgets"]],
        )
        for index, (name, found) in enumerate(fit["comparisons"].items(), 1)
    ]
    if gaps:
        about = f"The mean paired gap to {next(iter(fit['groups']))}. Below 0 is a gain."
        yield Chart("gap", about, FLOPS, "Loss gap", gaps, y_scale="linear", is_signed=True)


def frontier_charts(groups: Mapping[str, Result]) -> Iterator[Chart]:
    """Every group's best runs on one chart, and then beside the papers' laws."""
    ours = [
        Series(name, np.transpose(group["kaplan"]["flops"]["points"]), "joined", index)
        for index, (name, group) in enumerate(groups.items())
        if "flops" in group["kaplan"]
    ]
    if len(ours) > 1:
        yield Chart("frontiers", "The runs that no cheaper one beats.", FLOPS, FINAL_LOSS, ours)
    if ours:
        flops = np.geomspace(*papers.RANGE, 30)
        about = (
            "The runs that no cheaper one beats, and the papers' laws. A loss belongs to its text "
            "and tokenizer, so compare the slopes and not the heights."
        )
        yield Chart(
            "papers", about, FLOPS, LOSS, [*ours, *_published(flops, papers.best_losses(flops))]
        )


def _overlays(references: Sequence[ReferenceCurve]) -> list[Series]:
    styled = zip(references, itertools.cycle(reversed(_PAPER_STYLES)))
    return [Series(x.name, (x.tokens, x.losses), style, "black") for x, style in styled]


def _frontier(group: Result) -> list[Series]:
    series = []
    if law := group["kaplan"].get("flops"):
        flops = np.array(law["points"])[[0, -1], 0]
        losses = law["coefficient"] * flops ** -law["exponent"]
        name = f"Frontier: L ∝ C^{-law['exponent']:.3f}"
        series.append(Series(name, (flops, losses), "dashed", 1))
    if "parametric" in group["approaches"]:
        flops, sizes = _line(group, "parametric")
        power, log_factor = group["cost"]
        law = Law(*(group[name] for name in Law._fields))
        losses = law.loss(sizes, flops / np.exp(log_factor) / sizes**power)
        series.append(Series("The parametric law's best", (flops, losses), "line", "black"))
    return series


def _isoflop(group: Result) -> Chart:
    series, by_name = [], {run["run"]: run for run in group["runs"]}
    few = len(group["budgets"]) <= 6
    for budget in group["budgets"]:
        runs, flops = [by_name[name] for name in budget["runs"]], budget["flops"]
        name, sizes = f"{brief(flops)} FLOPs", column(runs, "parameters")
        series.append(
            Series(name, (sizes, column(runs, "loss")), "points", shade=flops, listed=few)
        )
        if "fault" not in budget:
            x = np.geomspace(sizes.min(), sizes.max(), 40)
            y = budget["loss"] + budget["bend"] * np.log(x / budget["parameters"]) ** 2
            series.append(Series(f"{name} (parabola)", (x, y), shade=flops, listed=False))
    if minima := [budget for budget in group["budgets"] if "fault" not in budget]:
        places = _columns(minima, "parameters", "loss")
        series.append(Series("Minima", places, "stars", 1))
    about = "Runs of equal compute. A budget whose minimum is at an edge gets no parabola."
    return Chart("isoflop", about, SIZE, FINAL_LOSS, series, "" if few else FLOPS)


def _best_size(group: Result) -> Chart:
    series = []
    for index, (key, name) in enumerate(_APPROACHES.items()):
        if approach := group["approaches"].get(key):
            label = f"{name}: N ∝ C^{approach['exponent']:.2f}"
            series.append(Series(label, _line(group, key), colour=(2, 1, 0)[index]))
    if minima := [budget for budget in group["budgets"] if "fault" not in budget]:
        places = _columns(minima, "flops", "parameters")
        ends = [budget["intervals"]["parameters"] for budget in minima]
        series.append(Series("Minima", places, "stars", 1, listed=False, ends=ends))
    flops = series[0].points[0]
    series += _published(flops, papers.best_sizes(flops))
    about = "The size with the lowest loss. Stars are the parabolas' minima, with their intervals."
    return Chart("best_size", about, FLOPS, SIZE, series)


def _power_law(name: str, law: Result, x: np.ndarray, losses: np.ndarray) -> Chart:
    best = np.transpose(law["points"])
    label = f"L = ({brief(law['scale'])} / x)^{law['exponent']:.3f}"
    series = [
        Series("Other runs", (x, losses), "points", "#c4c4c4", listed=len(x) > best.shape[1]),
        Series("Best runs", best, "points"),
        Series(label, (best[0], law["coefficient"] * best[0] ** -law["exponent"]), "dashed"),
    ]
    about = "Kaplan's power law. It holds only where the other resource is not the limit."
    return Chart(f"power_law_in_{name}", about, _AXES[name], FINAL_LOSS, series)


def _line(group: Result, approach: str) -> tuple[np.ndarray, np.ndarray]:
    """The best sizes, from the smallest run to the farthest budget that was asked about."""
    tried, line = column(group["runs"], "flops"), group["approaches"][approach]
    flops = np.geomspace(tried.min(), max(tried.max(), *column(group["advice"], "flops")), 30)
    return flops, line["coefficient"] * flops ** line["exponent"]


def _columns(rows: Sequence[Result], *names: str) -> list[np.ndarray]:
    return [column(rows, name) for name in names]


def _published(flops: np.ndarray, laws: Mapping[str, np.ndarray]) -> list[Series]:
    named = zip(laws.items(), _PAPER_STYLES, strict=True)
    return [Series(name, (flops, values), style, GREY) for (name, values), style in named]
