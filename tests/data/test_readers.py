import csv
import gzip
import io
import json
import re

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_zoo.data import documents as cutting
from lm_zoo.errors import UserError
from tests.helpers import documents

TEXTS = ["One, two; three", 'She said "no"\nand left', "天下大势，café", "007"]


def table(separator=",", header=("id", "text"), newline="\n"):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n").writerows([header, *enumerate(TEXTS)])
    return out.getvalue().replace("\n", newline)


def json_lines(key="text"):
    return "".join(json.dumps({"id": 1, key: text}) + "\n" for text in TEXTS)


def parquet():
    out = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table({"Text": [*TEXTS, None]}), out, row_group_size=2)
    return out.getvalue()


def zstd(content):
    return pyarrow.compress(content, "zstd", asbytes=True)


SAVED = {
    "clean.csv": table().encode(),
    "excel.CSV": table(";", ("ID", " Text "), "\r\n").encode("utf-8-sig"),
    "empty_rows.csv": ("\n,\n" + table() + ",\n\n9,\n").encode(),
    "typed.csv": re.sub(r"(?m)^(id|\d),", r"\1, ", table()).encode(),
    "tabs.tsv": table("\t").encode(),
    "table.csv.gz": gzip.compress(table().encode(), mtime=0),
    "clean.jsonl": json_lines().encode(),
    "windows.jsonl": json_lines("TEXT").replace("}\n", "}\r\n\r\n").encode("utf-8-sig"),
    "c4.json.gz": gzip.compress(json_lines().encode(), mtime=0),
    "two_frames.jsonl.zst": zstd(json_lines().encode()[:30]) + zstd(json_lines().encode()[30:]),
    "list.json": json.dumps([{"text": text} for text in TEXTS], indent=1).encode(),
    "rows.parquet": parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_table_gives_the_same_documents(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert documents(tmp_path / name) == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ("whole", ["a\u2028a\n天\n \n\nc\n"]),
        ("line", ["a\u2028a", "天", "c"]),
        ("paragraph", ["a\u2028a\n天", "c"]),
    ],
)
def test_text_files(tmp_path, encoding, newline, document, expected):
    (tmp_path / "a.txt").write_text("a\u2028a\n天\n \n\nc\n", encoding, newline=newline)
    told = encoding.removesuffix("-sig")
    assert documents(tmp_path, document=document, encoding=told) == expected


def test_folders_and_globs_are_sorted_and_skip_hidden_files(tmp_path, caplog):
    folder = tmp_path / "books [2]"
    for name in ("b.txt", "a/z.txt", "c.md", ".DS_Store", ".git/x.txt", "__MACOSX/b.txt"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    (folder / "empty.txt").touch()
    assert documents(folder) == ["a/z.txt", "b.txt", "c.md"]
    assert "empty.txt" in caplog.text
    assert documents(tmp_path / "books*" / "[ab]*") == ["a/z.txt", "b.txt"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "天下".encode("gb18030"), "data.encoding"),
        ("a.txt", "text".encode("utf-16"), "data.encoding"),
        ("a.txt", "text".encode("utf-16-le"), "NUL"),
        ("a.png", b"\x89PNG\r\n", "leave it out"),
        ("a.txt.gz", gzip.compress(bytes(range(32, 127)) * 99, mtime=0)[:-20], "cannot be read"),
        ("a.txt.zst", zstd(bytes(range(32, 127)) * 99)[:-5], "cannot be read"),
        ("a.csv", b"My title\nid,text\n1,a\n", "line 1 has no column 'text'.*title"),
        ("a.csv", b"id,text\n1,a\n2,b,c\n", "line 3: 3 cells"),
        ("a.csv", b'id,text\n1,"never closed\n2,b\n', "data.quoted"),
        ("a.tsv", b'id\ttext\n1\t"Go\n2\ton"\n', "line 3: a quoted cell spans rows"),
        ("a.csv", b"text,Text\na,b\n", "2 columns"),
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", b'{"body": "a"}\n', "line 1 has no column 'text'.*body"),
        ("a.jsonl", b'{"text": 3}\n', "holds int"),
        ("a.jsonl", b'{"text": "\\ud83d"}\n', "surrogate"),
        ("a.json", b'["a"]\n', "item 1 is not a JSON object"),
        ("a.json", b"[" * 100_000, "line 1 is not JSON"),
        ("a.parquet", parquet()[:-9], "not a whole Parquet"),
        ("a.bin", b"weights", "llm.c"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_in_doubt_is_refused_by_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        documents(tmp_path)


def test_a_table_with_no_header_loses_nothing_of_its_first_row(tmp_path):
    (tmp_path / "a.csv").write_text('1,"one\nline"\n2,two\n')
    assert documents(tmp_path, header=False, column="2") == ["one\nline", "two"]
    (tmp_path / "a.csv").write_text("one; two\nthree\n")
    assert documents(tmp_path, header=False, column="1") == ["one; two", "three"]


def test_quotes_can_be_ordinary_text(tmp_path):
    (tmp_path / "a.tsv").write_text('text\tid\n"Go," he said\t1\n"on\t2\n')
    assert documents(tmp_path, quoted=False) == ['"Go," he said', '"on']


@given(
    st.lists(
        st.tuples(st.sampled_from(["ab ", "x", "天，", "\n", ". "]), st.integers(1, 40_000)),
        max_size=6,
    ),
    st.integers(100, 100_000),
)
def test_cutting_loses_nothing_and_ignores_how_text_arrives(runs, block):
    text = "".join(unit * count for unit, count in runs)
    whole = list(cutting._cut([text]))
    assert "".join(whole) == text
    assert all(0 < len(piece) <= cutting.LONGEST_PIECE for piece in whole)
    assert list(cutting._cut(text[i : i + block] for i in range(0, len(text), block))) == whole
