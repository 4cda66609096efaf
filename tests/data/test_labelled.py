import json

import hypothesis
import pytest
from hypothesis import strategies

import lm_zoo
from lm_zoo.data.config import DataConfig
from lm_zoo.data.labelled import read_examples
from lm_zoo.data.tagged import entities, with_words
from lm_zoo.training.labelled_text import LabelledText, split_examples
from tests.helpers import DATA

ROWS = [('"Good, he said', "1"), ("", "0"), ('a 5" nail', "0"), ('it ends"', "1")]
TSV = "sentence\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in ROWS)
CSV = 'id,Review,Label\n1,"""Good, he said",1.0\n2,,0\n3,"a 5"" nail",0\n4,"it ends""",1\n'


def read(folder, name, content, task="classify", labelled=True, **reading):
    (folder / name).write_bytes(content.encode())
    return read_examples(task, str(folder / name), DataConfig(**reading), labelled)


@pytest.mark.parametrize(
    ("name", "content", "reading"),
    [
        ("glue.tsv", TSV, {}),
        ("glue.tsv", "\ufeff" + TSV.replace("\n", "\r\n") + "\t\r\n", {}),
        ("sheet.csv", CSV + "5,no label,\n", {}),
        ("sheet.csv", CSV.replace(",", ";").replace("Good;", "Good,"), {}),
        ("bare.tsv", TSV.partition("\n")[2], {"header": False, "column": "1", "label": "2"}),
        ("rows.json", json.dumps([{"text": x or None, "label": int(y)} for x, y in ROWS]), {}),
    ],
)
def test_a_table_as_people_have_it(tmp_path, name, content, reading):
    assert [(x.text, x.label) for x in read(tmp_path, name, content, **reading)] == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("good,1\nbad,0\n", "no column 'label'.*header=false"),
        ("title,body,label\na,b,1\n", "no column 'text'.*--config.data.column"),
        ("text,label\na, b,1\n", "line 2: 3 cells under a header of 2"),
        ("text,label\n", "no labelled examples"),
        ("text,label\n,1\n,0\n", "every text .* is empty"),
    ],
)
def test_a_table_in_doubt_is_refused(tmp_path, content, message):
    with pytest.raises(lm_zoo.UserError, match=message):
        read(tmp_path, "rows.csv", content)


def test_a_sorted_file_is_held_out_evenly_and_copies_stay_together(tmp_path):
    rows = "".join(f"text {n % 500},{'Yes' if n % 500 < 250 else 'no'}\n" for n in range(1000))
    (tmp_path / "rows.csv").write_text(f"text,label\n{rows}one more,YES\n")
    config = lm_zoo.load_config("finetune/classify", {"data.train": str(tmp_path / "rows.csv")})
    train, valid = split_examples(config)
    assert len(train) + len(valid) == 1001
    assert not {x.text for x in train} & {x.text for x in valid}
    assert 30 < sum(x.label == "no" for x in valid) < 70 < len(valid) <= 100
    LabelledText(config)
    assert config.model.labels == ["no", "Yes"]


@hypothesis.given(
    strategies.lists(
        strategies.tuples(strategies.sampled_from(["O", "A", "B"]), strategies.integers(1, 3)),
        min_size=1,
    )
)
def test_every_tagging_scheme_gives_the_same_entities(runs):
    wanted, schemes, before = [], ([], [], []), None
    for kind, length in runs:
        start = len(schemes[0])
        wanted += [(kind, start, start + length)] * (kind != "O")
        iob1 = "IB"[kind == before] + "I" * (length - 1)
        iobes = "S" if length == 1 else f"B{'I' * (length - 2)}E"
        for tags, prefixes in zip(schemes, (iob1, "B" + "I" * (length - 1), iobes), strict=True):
            tags += ["O" if kind == "O" else f"{prefix}-{kind}" for prefix in prefixes]
        before = kind
    assert [list(entities(tags)) for tags in schemes] == [wanted] * 3


def test_a_conll_file_becomes_iob2(tmp_path):
    text = "-DOCSTART- -X- O\r\n\r\nNew X I-LOC\r\nYork\tX\tI-LOC\r\nParis X B-LOC\r\n\r\n\r\n# X O"
    found = [(x.text, x.label) for x in read(tmp_path, "eng.train", text, "tag")]
    assert found == [("New York Paris", ["B-LOC", "I-LOC", "B-LOC"]), ("#", ["O"])]
    assert len(read(tmp_path, "eng.train", text.replace("\n", ""), "tag", labelled=False)) == 2
    with pytest.raises(lm_zoo.UserError, match="line 2 has 1 columns"):
        read(tmp_path, "eng.train", "a O\nb\n", "tag")


def test_raw_text_is_cut_into_words():
    text = "Zoe\u0301's in New-York, 北京2"
    words = [text[slice(*span)] for span in with_words(text).words]
    assert words == ["Zoe\u0301", "'", "s", "in", "New", "-", "York", ",", "北", "京", "2"]


def test_three_forms_of_squad_agree(tmp_path):
    context = "concatenate a cat"
    asked = {"question": "Who?", "answers": [{"text": "cat", "answer_start": 13}]}
    forms = {
        "a.json": {"data": [{"paragraphs": [{"context": context, "qas": [asked]}]}]},
        "b.json": [{"context": context, "qas": [{"question": "Who?", "answer": "cat"}]}],
        "c.jsonl": asked | {"context": context, "answers": {"text": ["cat"], "answer_start": [14]}},
    }
    for name, form in forms.items():
        (example,) = read(tmp_path, name, json.dumps(form), "qa")
        assert (example.second, example.label, example.answer_start) == ("Who?", ["cat"], 14)


@pytest.mark.real_data
def test_the_real_files_have_their_published_counts():
    counts = {"SST-2": 67_349, "MRPC": 3668, "RTE": 2490, "STS-B": 5749}
    for folder, count in counts.items():
        examples = read_examples(
            "classify", str(DATA / "glue" / folder / "train.tsv"), DataConfig()
        )
        assert (len(examples), examples[0].second is None) == (count, folder == "SST-2")
        lines = (DATA / "glue" / folder / "train.tsv").read_text().split("\n")[1:]
        assert all(x.text in line.split("\t") for x, line in zip(examples, lines, strict=False))
    sentences = read_examples("tag", str(DATA / "conll2003" / "eng.train"), DataConfig())
    assert (len(sentences), sum(len([*entities(x.label)]) for x in sentences)) == (14_041, 23_499)
    assert len(read_examples("classify", str(DATA / "zh_sentiment"), DataConfig())) == 7766


@pytest.mark.parametrize(
    ("name", "content", "task", "message"),
    [
        ("a.jsonl", '{"tokens": ["a"], "ner_tags": [3]}', "tag", "numbers for tags"),
        ("a.conllu", "".join(f"{n} w O\n" for n in range(1, 6)), "tag", "numbers its words"),
        ("a.csv", 'text,label\na,"1,000"', "classify", "decimals or thousands"),
        ("a.jsonl", '{"text": "", "choices": ["1", "0"], "label": "0"}', "choose", "or texts"),
        ("a.jsonl", '{"text": "", "choices": ["a", "b"], "label": 2}', "choose", "number from 0"),
        ("a.csv", "context,question,answers\na,b,{'text': ['a']}", "qa", "printed object"),
    ],
)
def test_labels_in_doubt_are_refused(tmp_path, name, content, task, message):
    with pytest.raises(lm_zoo.UserError, match=message):
        read(tmp_path, name, content, task)


def test_columns_are_found_as_a_reader_would_find_them(tmp_path):
    table = "text\thypothesis\tgold_label\na\tb\tyes\nc\td\t-\n"
    assert [x[:3] for x in read(tmp_path, "a.txt", table)] == [("a", "b", "yes")]
    assert [x[:2] for x in read(tmp_path, "a.txt", table, labelled=False)] == [
        ("a", "b"),
        ("c", "d"),
    ]
    sheet = 'text\n"a\nb"\n\nc\n\n'
    assert [x.text for x in read(tmp_path, "a.csv", sheet, labelled=False)] == ["a\nb", "", "c"]
    (asked,) = read(tmp_path, "a.csv", "context,question,answer,answer_start\na or a,b,a,5", "qa")
    assert asked.answer_start == 5
    (sentence,) = read(
        tmp_path, "a.tsv", "1 EU 1 x\n", "tag", column="2", label="3", names=["O", "I-X"]
    )
    assert (sentence.text, sentence.label) == ("EU", ["B-X"])


def test_a_folder_of_several_splits_is_not_merged(tmp_path):
    for name in ("train.tsv", "dev.tsv"):
        (tmp_path / name).write_text(TSV)
    with pytest.raises(lm_zoo.UserError, match="several splits"):
        read_examples("classify", str(tmp_path), DataConfig())


def test_a_title_is_named_as_the_cause_and_a_further_column_changes_nothing(tmp_path):
    with pytest.raises(lm_zoo.UserError, match="line 1 must be the header"):
        read(tmp_path, "a.csv", "Exported today\ntext,label\na,1\n")
    assert read(tmp_path, "a.tsv", "notes\tsentence\tlabel\nx\ta\t1\n")[0].text == "a"


def test_a_minus_is_a_label_except_among_pairs(tmp_path):
    found = read(tmp_path, "signs.csv", "text,label\na,+\nb,-\n")
    assert [example.label for example in found] == ["+", "-"]
    assert len(read(tmp_path, "snli.csv", "premise,hypothesis,label\na,b,neutral\nc,d,-\n")) == 1


TAGGED_WORDS = strategies.tuples(
    strategies.text('a\u00e9\u5929.",;1', min_size=1), strategies.sampled_from(["O", "B-A", "B-C"])
)


@hypothesis.given(
    strategies.lists(strategies.lists(TAGGED_WORDS, min_size=1, max_size=4), min_size=1),
    strategies.sampled_from([" ", "\t", " NN  "]),
    strategies.sampled_from(["\n", "\r\n", " \n"]),
    strategies.integers(0, 200),
)
def test_a_conll_file_reads_back_and_a_cut_one_opens_or_is_refused(
    tmp_path_factory, sentences, between, newline, cut
):
    folder = tmp_path_factory.mktemp("conll")
    blocks = (newline.join(map(between.join, sentence)) for sentence in sentences)
    text = "\ufeff" + (3 * newline).join(blocks)
    found = read(folder, "a.conll", text, "tag")
    assert [list(zip(x.text.split(), x.label, strict=True)) for x in found] == sentences
    try:
        assert all(len(x.words) == len(x.label) for x in read(folder, "a.conll", text[:cut], "tag"))
    except lm_zoo.UserError as error:
        assert "a.conll" in str(error)


def test_a_text_beyond_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("lm_zoo.data.files.LONGEST_TEXT", 20)
    files = {"classify": "text,label\n" + "a " * 11 + ",1\n", "tag": "a" * 21 + " O\n"}
    for task, content in files.items():
        with pytest.raises(lm_zoo.UserError, match="over 20 characters, the limit"):
            read(tmp_path, "a.csv" if task == "classify" else "a.txt", content, task)
