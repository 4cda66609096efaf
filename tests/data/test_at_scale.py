import contextlib
import dataclasses
import json
import tracemalloc

import numpy as np
import pytest

import lm_zoo
from lm_zoo.data import cache, mixture
from lm_zoo.data.batches import shuffled_batch
from lm_zoo.data.cache import Share, read_tokens
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from lm_zoo.training.feed import Feed
from lm_zoo.training.placement import Placement
from lm_zoo.training.preparation import prepare_share
from scripts.benchmark.open_cache import write_sparse_cache
from tests.helpers import losses, prose, run, tiny_config


@pytest.fixture
def files(tmp_path):
    (folder := tmp_path / "text").mkdir()
    for seed in range(7):
        (folder / f"{seed}.txt").write_text(prose(1500, seed))
    return folder


def test_shares_build_the_cache_that_one_process_does(files, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "GROUP_BYTES", 5000)
    alone = lm_zoo.prepare(tiny_config(files, {"data.cache": tmp_path / "alone"})).train
    config = tiny_config(files, {"data.cache": tmp_path / "shared"})
    built = []
    for number in (2, 0, 1):
        corpus = prepare_share(config, Share(number, 3))
        built.append(len(list((tmp_path / "shared/tokens" / alone.folder.name).glob("*.tokens"))))
        assert (corpus is None) == (number != 1)
    assert built == [2, 5, 7]
    assert corpus.train.shards == alone.shards


def test_a_slurm_array_names_each_tasks_share(files, tmp_path):
    flags = ("prepare", "--config=gpt2/tiny", f"--config.data.train={files}", "--json")
    env = {
        "SLURM_ARRAY_TASK_MIN": "1",
        "SLURM_ARRAY_TASK_COUNT": "2",
        "LM_ZOO_CACHE": str(tmp_path / "c"),
    }
    first, second = (json.loads(run(*flags, env=env | {"SLURM_ARRAY_TASK_ID": n})[0]) for n in "21")
    assert (first, "train_tokens" in second) == ({"finished": False}, True)


def test_a_prepared_run_needs_no_source_and_refuses_another_recipe(book, trained, tmp_path):
    (text := tmp_path / "book.txt").write_text(book.read_text())
    changes = {"data.prepared": tmp_path / "prepared.json"}
    with pytest.raises(lm_zoo.UserError, match="run `prepare`"):
        lm_zoo.train(tiny_config(text, changes), tmp_path / "run")
    with pytest.raises(lm_zoo.UserError, match="some other file"):
        lm_zoo.prepare(tiny_config(text, {"data.prepared": text}))
    lm_zoo.prepare(tiny_config(text, changes))
    text.unlink()
    lm_zoo.train(tiny_config(text, changes), tmp_path / "run")
    assert losses(tmp_path / "run") == losses(trained)
    with pytest.raises(lm_zoo.UserError, match=r"another data\.document"):
        lm_zoo.train(tiny_config(text, changes | {"data.document": "line"}), tmp_path / "other")


def test_a_mixture_has_exact_counts_and_takes_each_sources_rows_in_turn():
    sources, numbers = mixture.assign(range(30_000), [60, 22, 16, 3], seed=0)
    assert np.bincount(sources[10_000:20_000]).tolist() == [5941, 2178, 1584, 297]
    for source in range(4):
        assert numbers[sources == source].tolist() == list(range((sources == source).sum()))
    assert (
        mixture.assign([29_999, 5], [60, 22, 16, 3], 0) == [sources[[-1, 5]], numbers[[-1, 5]]]
    ).all()


@pytest.mark.parametrize("has_valid", [False, True])
def test_a_host_reads_its_own_rows_of_a_mixture(book, tmp_path, has_valid):
    (tmp_path / "a.txt").write_text("a" * 500)
    (tmp_path / "b.txt").write_text("b b\n" * 20_000)
    changes = {"data.train": [tmp_path / "a.txt", tmp_path / "b.txt"], "data.weights": [3, 1]}
    changes |= {"tokenizer.kind": "characters", "batch_size": 2000}
    (valid := tmp_path / "valid.txt").write_text("ab")
    config = tiny_config(book, changes | ({"data.valid": valid} if has_valid else {})).resolve()
    corpus, placement = lm_zoo.prepare(config), Placement(2000, None)
    assert len(corpus.train) == 501
    assert len(corpus.others[0]) + (0 if has_valid else len(corpus.valid) - 1) == 80_001
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    whole = Feed(objective, corpus, placement).batch(1)["inputs"]
    assert (whole == corpus.tokenizer.encode("a")).any(1).mean() == pytest.approx(0.75, abs=0.03)
    placement.own_shards = [1, 3]
    own = Feed(objective, corpus, placement).batch(1)["inputs"]
    np.testing.assert_array_equal(own, whole.reshape(4, 500, -1)[1::2].reshape(1000, -1))


def test_no_source_of_a_mixture_is_left_out_for_a_bad_cache(files, tmp_path):
    changes = {"data.train": [files / "0.txt", files / "1.txt"], "data.weights": [1, 1]}
    config = tiny_config(files, changes | {"data.cache": tmp_path / "cache"})
    (second,) = lm_zoo.prepare(config).others
    shard = second.folder / second.shards[0].file
    shard.write_bytes((whole := shard.read_bytes())[:-9])
    with pytest.raises(lm_zoo.UserError, match=second.folder.name):
        lm_zoo.train(config, tmp_path / "run")
    (second.folder / "manifest.json").unlink()  # as an interrupted build leaves it
    assert len(lm_zoo.prepare(config, mend=False).others[0]) == len(second)
    assert shard.read_bytes() == whole


@pytest.mark.parametrize("name", ["bert/tiny", "bart/tiny"])
def test_workers_build_the_loops_own_batches_and_pass_on_a_refusal(
    name, chapters, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lm_zoo.py").write_text("raise SystemExit")  # which no worker may import
    changes = {"data.cache": tmp_path, "phases.seq_lens": [16], "phases.seq_lens_until": [0.6]}
    config = tiny_config(chapters, changes, name).resolve()
    corpus, placement = lm_zoo.prepare(config), Placement(8, None)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    with contextlib.closing(Feed(objective, corpus, placement, workers=2)) as shared:
        for step in range(5, 12):
            expected = Feed(objective, corpus, placement).batch(step)
            np.testing.assert_equal(shared.batch(step), expected)
    corpus = dataclasses.replace(corpus, train=read_tokens(corpus.train.folder))  # as yet unread
    (corpus.train.folder / corpus.train.shards[0].file).unlink()
    with (
        contextlib.closing(Feed(objective, corpus, placement, workers=1)) as shared,
        pytest.raises(lm_zoo.UserError, match="is damaged"),
    ):
        shared.batch(0)


def test_shuffling_300b_tokens_takes_no_memory_to_speak_of(tmp_path):
    write_sparse_cache(tmp_path, 300 * 10**9, files=3)
    stream = read_tokens(tmp_path)
    assert len(stream) == pytest.approx(300e9, rel=1e-4)
    tracemalloc.start()
    batch = shuffled_batch(stream, 2048, range(10**8, 10**8 + 16), seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (batch["inputs"].shape, peak < 2**20) == ((16, 2048), True)
