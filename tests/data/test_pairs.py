import collections
import gzip
import json

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lm_zoo
from lm_zoo.data.config import DataConfig
from lm_zoo.data.packing import assign_rows
from lm_zoo.data.sources import locate
from lm_zoo.models.build import build_module
from lm_zoo.objectives.build import build_objective
from tests.helpers import run, sentences, tiny_config
from tests.objectives.numbered import examples

PAIRS = [("Ein\rHund", "A\x85dog"), ("Zwei\u2028Katzen", "Two cats"), ("Nichts", ""), ("Ja", "Yes")]
GERMAN = {"data.source": "de", "data.target": "en"}


def read(source):
    config = DataConfig(source="de", target="en")
    source = list(map(str, source)) if isinstance(source, list) else str(source)
    return [(p.content, p.target) for part in locate(source, config) for p in part.pieces(config)]


def write_aligned(folder, pairs, ending="\n", encoding="utf-8", names=("a.de", "a.en")):
    for name, lines in zip(names, zip(*pairs, strict=True), strict=True):
        content = "".join(line + ending for line in lines).encode(encoding)
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "saved",
    [
        {},
        {"ending": "\r\n", "encoding": "utf-8-sig"},
        {"names": ("a.DE.gz", "a.en")},
        {"names": ("a.de.txt", "a.en.txt")},
    ],
    ids=str,
)
def test_odd_line_ends_inside_a_sentence_keep_every_pair(tmp_path, saved):
    files = write_aligned(tmp_path, [PAIRS[0], ("", ""), *PAIRS[1:]], **saved)
    assert read(tmp_path) == read(tmp_path / "a.*") == read(files[::-1]) == PAIRS


def test_two_listed_files_are_the_source_and_the_target(tmp_path):
    assert read(write_aligned(tmp_path, PAIRS, names=("z.txt", "a.txt"))) == PAIRS
    with pytest.raises(lm_zoo.UserError, match=r"NAME\.de beside NAME\.en"):
        read(tmp_path)


@pytest.mark.parametrize("names", [("a.de", "b.de"), ("a.en", "a.fr")])
def test_an_order_that_the_names_contradict_is_refused(tmp_path, names):
    with pytest.raises(lm_zoo.UserError, match="beside NAME"):
        read(write_aligned(tmp_path, PAIRS, names=names))


def test_translations_line_up_with_their_file(tmp_path, caplog):
    files = str(write_aligned(tmp_path, PAIRS * 20)[0].with_suffix(".*"))
    changes = {**GERMAN, "data.valid": files, "steps": 1}
    lm_zoo.train(tiny_config(files, changes, "transformer/tiny"), tmp_path / "run")
    assert "20 pairs have an empty side, first pair 3" in caplog.text
    (tmp_path / "test").write_bytes(b"Ja\n\nEin\rHund\r\n")
    flags = (
        f"--model={tmp_path}/run",
        f"--data={tmp_path}/test",
        "--min_tokens=3",
        "--max_tokens=3",
    )
    assert list(map(bool, json.loads(run("generate", *flags, "--json")[0])["texts"])) == [1, 0, 1]


def test_unequal_files_are_refused_but_for_blank_lines_at_the_end(tmp_path):
    _, english = write_aligned(tmp_path, PAIRS)
    english.write_bytes(english.read_bytes() + b"\n \n")
    assert read(tmp_path) == PAIRS
    english.write_bytes(english.read_bytes() + b"More")
    with pytest.raises(lm_zoo.UserError, match=r"a\.en has a line 7, and .*a\.de ends before"):
        read(tmp_path)


def test_tables_hold_pairs_flat_or_as_the_hub_nests_them(tmp_path):
    rows = [{"en": en, "de": de} for de, en in PAIRS]
    for name, table in {"flat": rows, "nested": [{"translation": row} for row in rows]}.items():
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, table)))
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(table), tmp_path / f"{name}.parquet")
    assert read(tmp_path) == 4 * PAIRS
    (tmp_path / "sheet.csv").write_text("id;EN;DE\n1;Yes;Ja\n")
    assert read(tmp_path / "sheet.csv") == PAIRS[-1:]


@given(st.lists(st.tuples(st.integers(1, 30), st.integers(1, 20)), min_size=1, max_size=40))
def test_no_row_overflows(lengths):
    lengths = np.array(lengths * 30)
    rows = assign_rows(lengths, [30, 20])
    assert np.bincount(rows, lengths[:, 0]).max() <= 30
    assert np.bincount(rows, lengths[:, 1]).max() <= 20


def translation(folder, pairs, changes=None):
    files = str(write_aligned(folder, pairs)[0].with_suffix(".*"))
    changes = {**GERMAN, "data.valid": files, "seq_len": 128, **(changes or {})}
    config = tiny_config(files, changes, "transformer/tiny").resolve()
    corpus = lm_zoo.prepare(config)
    objective = build_objective(config, build_module(config.model, "float32"), corpus.tokenizer)
    objective.check(corpus)
    return objective, corpus


def test_an_epoch_has_every_pair_once_with_little_padding(tmp_path):
    pairs = [(" ".join(sentences(1 + n % 3, n)), sentences(1, -n)[0]) for n in range(1500)]
    objective, corpus = translation(tmp_path, pairs)
    rows, decode = objective.rows_per_epoch(corpus.train), corpus.tokenizer.decode
    epochs = [objective.train_batch(corpus.train, range(n, n + rows), 128) for n in (0, rows)]
    assert (epochs[0]["source"] != epochs[1]["source"]).any()
    for batch in (*epochs, next(objective.valid_batches(corpus.valid, rows))):
        sources = examples(batch["source"], batch["source_segments"])
        found = zip(sources, examples(batch["targets"], batch["segments"]), strict=True)
        texts = [tuple(decode(side[:-1].tolist()) for side in pair) for pair in found]
        assert collections.Counter(texts) == collections.Counter(pairs)
        assert (np.hstack([batch["source_segments"], batch["segments"]]) == 0).mean() < 0.1


def test_a_long_pair_is_refused_or_counted(tmp_path, caplog):
    pairs = [("a", "b"), ("c", "d"), ("e", " ".join(sentences(90)))]
    with pytest.raises(lm_zoo.UserError, match=r"1 of 3 pairs.*first pair 3.*skip_long_pairs"):
        translation(tmp_path, pairs)
    objective, corpus = translation(tmp_path, pairs, {"data.skip_long_pairs": True})
    assert "1 of 3 pairs are longer" in caplog.text
    objective.config.overridden.remove("data.skip_long_pairs")  # as if the config alone had set it
    with pytest.raises(lm_zoo.UserError, match="1 of 3 pairs"):
        build_objective(objective.config, objective.module, corpus.tokenizer).check(corpus)
    assert objective.train_batch(corpus.train, range(1), 128)["segments"].max() == 2
