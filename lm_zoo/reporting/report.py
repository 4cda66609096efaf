"""`report`: runs, sweeps and fits as one page, with each figure beside it as PNG, PDF and CSV."""

import collections
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from lm_zoo.data.files import file_format
from lm_zoo.errors import UserError, require
from lm_zoo.laws.fit import fit
from lm_zoo.laws.sampling import Result
from lm_zoo.loading import load
from lm_zoo.reporting import charts, scores
from lm_zoo.reporting.curves import Curve, read_reference
from lm_zoo.reporting.page import MARK, Section, page
from lm_zoo.reporting.pictures import word_map
from lm_zoo.reporting.study import study_charts, timed
from lm_zoo.reporting.tables import Table, fit_tables, gap_table
from lm_zoo.scaling.costs import Costs
from lm_zoo.storage import LOCK, as_path, make_folder, names_in, read_json, write_json, write_whole
from lm_zoo.sweeps.table import SweepFolder, as_csv
from lm_zoo.training.config import ReferenceCurve
from lm_zoo.training.metrics import read_metrics
from lm_zoo.training.workdir import Workdir

Name = str | os.PathLike[str]
_INDEX = ".written.json"


def report(
    sources: Name | Sequence[Name], out: Name, *, references: Sequence[Name] = (), **fitting: Any
) -> dict[str, Any]:
    """Of workdirs, sweeps, word vectors, tables of runs, and the JSON of `fit` or `eval`.

    `fitting` goes to `fit`. Gives the paths written, and each run's gap to each reference curve.
    """
    names = [sources] if isinstance(sources, str | os.PathLike) else sources
    paths, target = list(dict.fromkeys(map(as_path, names))), as_path(out)
    require(paths, "name at least one workdir, sweep or CSV file to report on")
    require(target.suffix.lower() in (".html", ".htm"), f"--out must name an .html file, not {out}")
    require(
        not target.exists() or (target.is_file() and MARK.encode() in target.read_bytes()[:200]),
        f"{target} exists and is not a report; choose another --out",
    )
    builder, titles = _Builder(list(map(read_reference, references))), _titles(paths)
    if workdirs := [path for path in paths if _is_run(path)]:
        builder.add_runs({titles[path]: Workdir(path) for path in workdirs})
    if results := {path: found for path in paths if (found := _task_result(path))}:
        builder.add_results(list(results.values()))
    for path in (path for path in paths if path not in results):
        if _holds_vectors(path):
            builder.add_map(titles[path], path)
        elif wanted := (SweepFolder(path).record() or {}).get("charts"):
            builder.add_study(titles[path], path, wanted)
        elif path not in workdirs:
            builder.add_fit(titles[path], path, _fit_of(path, fitting))
    builder.add_frontiers()

    files, pictures = dict(builder.tables), {}
    for chart in (chart for section in builder.sections for chart in section.charts):
        made = chart.files()
        pictures[chart.name] = made.pop("svg")
        files |= {f"{chart.name}.{suffix}": content for suffix, content in made.items()}
    folder = target.with_name(f"{target.stem}_figures")
    _write_files(folder, files)
    write_whole(target, page(builder.sections, pictures).encode())
    return {"page": str(target), "figures": str(folder), "files": [*files], "gaps": builder.gaps}


class _Builder:
    def __init__(self, references: list[ReferenceCurve]) -> None:
        self.references, self.sections, self.groups = (
            references,
            list[Section](),
            dict[str, Result](),
        )
        self.tables, self.gaps = dict[str, bytes](), list[Result]()
        self._prefixes = collections.Counter[str]()

    def add_runs(self, workdirs: dict[str, Workdir]) -> None:
        curves, rows, notes, gaps, references = [], [], [], [], list(self.references)
        for name, workdir in workdirs.items():
            config, curve = workdir.config(), Curve(name, read_metrics(workdir.path))
            require(curve.lines, f"{workdir.path} has logged nothing yet; report on it later")
            if config.model.kind == "ngram":  # it has no curve
                rows.append({"run": name} | curve.lines[-1])
                continue
            curves.append(curve)
            try:
                costs, tokens = Costs(config), config.timeline().tokens(config.steps or 0)
                curve.parameters, curve.flops_per_token = costs.parameters, costs.flops() / tokens
            except UserError as error:
                notes.append(f"The compute of {name} is not shown: {error}.")
            own = [config.reference] if config.reference.tokens and not self.references else []
            references += [x for x in own if x not in references]
            gaps += self._gaps(curve, [*self.references, *own])
            last = {k: x for line in curve.lines for k, x in line.items()}
            shown = [
                k
                for k in last
                if k in ("tokens", "tokens_per_second", "mfu") or k.startswith(("loss", "valid_"))
            ]
            row = {"run": name, "step": last["step"], "steps": config.steps}
            rows.append(row | {"parameters": curve.parameters} | {k: last[k] for k in shown})
        drawn = [*charts.curve_charts(curves, references)] if curves else []
        drawn += scores.training_charts(curves)
        self._add("Runs", drawn, [Table("As last logged", rows, notes), *gaps], rows)

    def add_fit(self, title: str, path: Path, found: Result) -> None:
        """A sweep's curves include those of runs that are unfinished, diverged or dropped."""
        rows, groups = SweepFolder(path).rows(), found["groups"]
        curves = {
            row["run"]: Curve(row["run"], lines, row["parameters"], row["flops"] / row["tokens"])
            for row in rows
            if (lines := read_metrics(path / row["run"]))
        }
        tables = [*fit_tables(found)]
        tables += [table for x in curves.values() for table in self._gaps(x, self.references)]
        fitted = {run["run"]: run for group in groups.values() for run in group["runs"]}
        rows = [fitted.get(row["run"], row) for row in rows] or list(fitted.values())
        tables.append(Table(f"All {len(rows)} runs", rows))

        drawn = {name: self._group_charts(group, curves) for name, group in groups.items()}
        own = (
            list(drawn.popitem()[1]) if len(groups) == 1 else list(charts.comparison_charts(found))
        )
        self._add(title, own, tables, rows)
        for name, group_charts in drawn.items():
            self._add(f"{title}: {name}", group_charts)
        if others := [curve for name, curve in curves.items() if name not in fitted]:
            self._add(f"{title}: not fitted", charts.curve_charts(others, self.references))
        self.groups |= {f"{title}: {k}" if len(groups) > 1 else title: x for k, x in groups.items()}

    def add_study(self, title: str, path: Path, wanted: list[str]) -> None:
        rows = [timed(row, path) for row in SweepFolder(path).rows()]
        self._add(title, study_charts(rows, wanted), [Table(f"All {len(rows)} runs", rows)], rows)

    def add_map(self, title: str, path: Path) -> None:
        model = load(path)
        require(hasattr(model, "lexicon"), f"{path} holds no word vectors to draw")
        self._add(title, [word_map(model.lexicon)])

    def add_results(self, results: list[Result]) -> None:
        rows = [{name: result[name] for name in scores.SHOWN} for result in results]
        self._add("Tasks", scores.shot_charts(results), [Table("Scores", rows)], rows)

    def add_frontiers(self) -> None:
        if drawn := list(charts.frontier_charts(self.groups)):
            self._add("Frontiers", drawn)

    def _group_charts(self, group: Result, curves: dict[str, Curve]) -> Iterator[charts.Chart]:
        own = [curves[run["run"]] for run in group["runs"] if run["run"] in curves]
        yield from charts.fit_charts(group, None if own else self.references)
        if own:
            yield from charts.curve_charts(own, self.references, group)
            yield from scores.training_charts(own)

    def _gaps(self, curve: Curve, references: list[ReferenceCurve]) -> list[Table]:
        found = [
            {"run": curve.name, "reference": x.name, "points": curve.gaps(x)} for x in references
        ]
        self.gaps += found
        return list(map(gap_table, found))

    def _add(
        self, title: str, drawn: Any, tables: Sequence[Table] = (), rows: Sequence[Result] = ()
    ) -> None:
        prefix = re.sub(r"[^\w.]+", "_", title.lower()).strip("_.")[:60] or "runs"
        self._prefixes[prefix] += 1
        prefix += f"~{self._prefixes[prefix]}" * (self._prefixes[prefix] > 1)
        self.sections.append(Section(title, list(drawn), list(tables)))
        for chart in self.sections[-1].charts:
            chart.name = f"{prefix}-{chart.name}"
        if rows:
            self.tables[f"{prefix}-table.csv"] = as_csv(rows)


def _is_run(path: Path) -> bool:
    return Workdir(path).record() is not None


def _holds_vectors(path: Path) -> bool:
    if not _is_run(path):
        is_named = file_format(path)[0] in (".vec", ".bin") or ".glove" in path.name.lower()
        return is_named and path.is_file()
    model = Workdir(path).config().model
    return model.is_word_vectors and bool(names_in(path / "checkpoints"))


def _task_result(path: Path) -> Result | None:
    found = read_json(path) if path.suffix.lower() == ".json" else None
    return found if isinstance(found, dict) and found.keys() >= set(scores.SHOWN) else None


def _fit_of(path: Path, fitting: dict[str, Any]) -> Result:
    if path.suffix.lower() != ".json":
        return fit(path, must_fit=False, **fitting)
    found = read_json(path)
    require(
        isinstance(found, dict) and found.keys() >= {"lm_zoo", "groups"},
        f"{path} is not what `fit --json` prints, or `eval --json` for an in-context task",
    )
    require(not fitting, f"{path} is already fitted; give {', '.join(fitting)} to `fit` instead")
    return found


def _titles(paths: list[Path]) -> dict[Path, str]:
    """As few of each path's last parts as tell them all apart."""
    for depth in range(1, max(len(path.parts) for path in paths) + 1):
        titles = {path: "/".join(path.parts[-depth:]) for path in paths}
        if len(set(titles.values())) == len(paths):
            break
    return titles


def _write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Replaces an earlier report's files, and no others."""
    earlier = [name for name in read_json(folder / _INDEX) or [] if Path(name).name == name]
    for name in files.keys() - earlier:
        require(
            not (folder / name).exists(), f"{folder / name} is not a report's; choose another --out"
        )
    make_folder(folder)
    (folder / LOCK).touch()  # so that it is never read as data
    write_json(folder / _INDEX, sorted({*earlier, *files}))
    for name, content in files.items():
        write_whole(folder / name, content)
    for name in set(earlier) - files.keys():
        with contextlib.suppress(FileNotFoundError):
            (folder / name).unlink()
    write_json(folder / _INDEX, sorted(files))
