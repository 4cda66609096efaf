"""Each fault ends in the uninterrupted result, or in a refusal from which that can be reached.

A few kinds of run stand for the rest, unless `--kills=N` asks for all, with N kills among them.
"""

import math
import random
import shutil
import signal
import time
import types

import pytest

from lm_zoo.ngram import store
from lm_zoo.training.metrics import read_metrics
from tests.forked import Forked
from tests.helpers import final_state
from tests.zoo import KINDS, command, write_texts

pytestmark = pytest.mark.faults

QUICK = ("ngram", "word2vec", "ppo", "sweep")


def pytest_generate_tests(metafunc):
    metafunc.parametrize("kind", KINDS if metafunc.config.getoption("--kills") else QUICK)


def outcome(workdir):
    """Every run's losses and final arrays, and a sweep's table."""
    found = {path.name: path.read_text() for path in workdir.glob("results.csv")}
    for run in (path.parent for path in workdir.rglob("config.json")):
        if (run / "ngrams").exists():
            arrays = store.restore(run / "ngrams").log_probabilities
        else:
            arrays = [x for item in final_state(run).values() for x in item.values()]
        lines = [(x["step"], x.get("loss"), x.get("valid_loss")) for x in read_metrics(run)]
        found[str(run.relative_to(workdir))] = (lines, [array.tobytes() for array in arrays])
    return found


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def kills(run):
    """From an empty cache each time, so that they also fall in tokenizing."""
    rng, left = random.Random(run.kind), run.kills
    while left:
        victim = run.start()
        victim.process.join(rng.uniform(0, run.seconds))
        victim.process.kill()
        victim.finish(0, -signal.SIGKILL)
        left -= bool(victim.process.exitcode)
        if not victim.process.exitcode:
            assert outcome(run.folder / "run") == run.expected
            for name in ("run", "cache"):
                shutil.rmtree(run.folder / name, ignore_errors=True)


def a_full_disk(run):
    for moment in ("start", "save"):
        last_line = run.start(full_at=moment).finish(1).splitlines()[-1]
        assert "run again" in last_line or "run the same command" in last_line


def a_damaged_newest_checkpoint(run):
    run.start().finish()
    newest = max((run.folder / "run").rglob("config.json")).parent
    (newest / "outcome.json").unlink(missing_ok=True)
    saved = newest / ("ngrams" if run.kind == "ngram" else "checkpoints/8/params")
    arrays = (x for x in saved.rglob("*") if x.name[0].isdecimal() and x.is_file())
    flip_a_bit(max(arrays, key=lambda path: path.stat().st_size))
    assert "damaged" in Forked(["generate", f"--model={newest}"], run.folder).finish(2)


def a_damaged_shard(run):
    if "init" not in KINDS[run.kind][1]:  # examples have no cache
        shutil.copytree(run.straight / "cache", run.folder / "cache")
        for shard in (run.folder / "cache").rglob("*.tokens"):
            flip_a_bit(shard)
        assert "`lm-zoo prepare`" in run.start().finish(2)
        run.start(workdir=None).finish()


def a_changed_source(run):
    run.start(stop_at=4).finish()
    source = run.folder / KINDS[run.kind][1]["data.train"]
    source.write_text(
        (text := source.read_text()).replace("dog", "cat", 1).replace("dog", "ran", 1)
    )
    assert "different" in run.start().finish(2)
    source.write_text(text)


def two_runs_on_one_workdir_and_a_third_on_their_cache(run):
    *rivals, third = run.start(), run.start(), run.start(workdir="third")
    for rival in rivals:
        log = rival.finish(0, 2)
        assert not rival.process.exitcode or "a live run" in log
    third.finish()
    assert outcome(run.folder / "third") == run.expected


def a_move_to_another_machine(run):
    """It has the text, but not the cache or the model that the run started from."""
    run.start(stop_at=4).finish()
    run.folder = run.folder.rename(run.folder.with_name("another machine [2]"))
    for name in ("cache", "backbone"):
        shutil.rmtree(run.folder / name, ignore_errors=True)


FAULTS = [
    *(kills, a_full_disk, a_damaged_newest_checkpoint, a_damaged_shard, a_changed_source),
    *(two_runs_on_one_workdir_and_a_third_on_their_cache, a_move_to_another_machine),
]


def test_no_fault_changes_the_result(kind, request, tmp_path):
    def start(full_at=None, **changes):
        return Forked(command(kind, **changes), run.folder, full_at)

    (inputs := tmp_path / "inputs").mkdir()
    write_texts(inputs)
    if "init" in KINDS[kind][1]:
        Forked(command("gpt", "backbone", **{"data.cache": "../cache"}), inputs).finish()
    run = types.SimpleNamespace(kind=kind, start=start)
    run.kills = math.ceil(request.config.getoption("--kills") / len(KINDS)) or 2
    for name in ("compiling", "straight"):
        run.folder = run.straight = shutil.copytree(inputs, tmp_path / name)
        victim, started = start(), time.monotonic()
        victim.finish()
        run.seconds, run.expected = time.monotonic() - started, outcome(run.folder / "run")
    for fault in FAULTS:
        run.folder = shutil.copytree(inputs, tmp_path / fault.__name__)
        fault(run)
        start().finish()
        assert outcome(run.folder / "run") == run.expected, fault.__name__
