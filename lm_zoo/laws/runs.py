"""Finished runs as rows, from a sweep's folder or anyone's table."""

import os
from collections.abc import Mapping

from lm_zoo.data.files import file_format
from lm_zoo.data.numbers import NumberTable
from lm_zoo.data.tables import SEPARATORS
from lm_zoo.errors import require
from lm_zoo.storage import names_in
from lm_zoo.sweeps.table import GRID, Row, SweepFolder
from lm_zoo.training.metrics import read_metrics

COLUMNS = {  # and what else people call them
    "loss": ("valid loss", "val loss", "validation loss", "final loss", "test loss"),
    "parameters": ("params", "model size", "n params", "num params", "n"),
    "tokens": ("training tokens", "num tokens", "d"),
    "flops": ("flop", "training flop", "training flops", "compute", "c"),
    "non_embedding_parameters": (),
    "budget": (),
}
_OPTIONAL = ("budget", "non_embedding_parameters")
LABELS = ("run", "status", "valid_set", "variant", "seed", "size", "length")


def read_runs(
    source: str | os.PathLike[str], columns: Mapping[str, str], by: str | None = None
) -> list[Row]:
    """Each has `parameters`, `tokens`, `flops` and a `loss`, which is None if it did not finish."""
    folder = SweepFolder(source)
    if folder.record():
        return _of_sweep(folder, columns)
    path = folder.path
    require(path.exists(), f"{path} does not exist; give a sweep's workdir or a CSV file")
    if path.is_dir():
        shown = (name for name in names_in(path) if not name.startswith((".", "~$")))
        tables = [name for name in shown if file_format(path / name)[0] in SEPARATORS]
        require(
            len(tables) == 1,
            f"{path} is not a sweep's workdir, and holds {len(tables)} CSV files; name one file",
        )
        path /= tables[0]

    names = {key: (columns[key],) if key in columns else (key, *x) for key, x in COLUMNS.items()}
    table = NumberTable(path, names["loss"], "name one with --loss_column")
    found = {key: table.find(*names[key]) for key in COLUMNS}
    for key in ("parameters", *columns, *["tokens"] * (not found["flops"])):
        table.require_column(found[key], names[key][0], f"name one with --{key}_column")
    labels = {key: table.find(key) for key in LABELS}
    labels |= {name: name for name in table.header if name.startswith(GRID)}
    if by:
        labels[by] = table.find(by, GRID + by)
    texts = {key: table.texts(name) for key, name in labels.items() if name}
    if "status" in texts:
        texts["status"] = [status.casefold() for status in texts["status"]]
    lossless = [x in ("diverged", "unfinished") for x in texts.get("status", [])]
    if "flops" in columns:  # a stated budget is in the other unit
        found["budget"] = None
    numbers = {
        key: table.numbers(name, key in _OPTIONAL, skipped=lossless * (key == "loss"))
        for key, name in found.items()
        if name
    }

    require(table.lines, f"{path} has a header and no runs")
    rows = []
    for index, line in enumerate(table.lines):
        row: Row = {key: cells[index] for key, cells in (texts | numbers).items()}
        row["run"] = f"{row['run']} (line {line})" if row.get("run") else f"line {line}"
        row.setdefault("flops", 6 * row["parameters"] * row.get("tokens", 0))
        row.setdefault("tokens", row["flops"] / (6 * row["parameters"]))
        rows.append(row)
    return rows


def _of_sweep(folder: SweepFolder, columns: Mapping[str, str]) -> list[Row]:
    rows = folder.rows()
    cells = [(name, x) for row in rows for name, x in row.items() if x is not None]
    known = dict(cells).keys() - {name for name, x in cells if isinstance(x, str) or x <= 0}
    for key, name in columns.items():
        require(name in known, f"--{key}_column must be one of {', '.join(sorted(known))}")
    for row in rows:
        row |= {key: row.get(name) for key, name in columns.items()}
        if "flops" in columns and "budget" in row:
            row["length"] = row.pop("budget")  # it still pairs runs, but is in the other unit
        if not columns.keys() & {"loss", "tokens"}:
            lines = (x for x in read_metrics(folder.path / row["run"]) if "valid_loss" in x)
            per_token = row["flops"] / row["tokens"]
            row["curve"] = [(per_token * x["tokens"], x["valid_loss"]) for x in lines]
    return rows
