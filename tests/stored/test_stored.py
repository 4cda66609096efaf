"""What earlier versions stored opens and resumes. `make.py` writes the archives."""

import json
import tarfile
from pathlib import Path

import jax
import numpy as np
import pytest

import lm_zoo
from lm_zoo.training.workdir import FORMAT
from tests.forked import Forked
from tests.stored.make import last_losses
from tests.zoo import KINDS

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.tar.xz"))
MARKED = [pytest.param(x, marks=[pytest.mark.faults] * (x not in ("ngram", "gpt"))) for x in KINDS]


def test_the_present_format_has_an_archive():
    assert f"format-{FORMAT}.tar.xz" in [archive.name for archive in ARCHIVES]


@pytest.mark.parametrize("kind", MARKED)
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_stored_workdir_opens_and_resumes_to_its_recorded_loss(archive, kind, tmp_path):
    with tarfile.open(archive) as file:
        file.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())[kind]
    for record in (tmp_path / kind).rglob("config.json"):
        model = lm_zoo.load(record.parent)
        assert model.count_parameters() > 0
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(model.params))

    def cached():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/token*/*/[!.]*")}

    before, log = cached(), Forked(expected["command"], tmp_path).finish()
    assert ("has finished" if kind == "ngram" else "Resuming after step 4") in log
    assert last_losses(tmp_path / kind) == pytest.approx(expected["losses"], rel=1e-4)
    assert cached() == before != {}
