"""Word vectors in other tools' files, and what is asked of them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lm_zoo
from lm_zoo.formats.vector_files import read_vectors, write_vectors
from tests.helpers import run

GLOVE = "man 1 0 0\nking 1 1 0\nwoman 0 0 1\nqueen 0 1 1\nKing 1 1 0.1\n. . . 1 0.2 0\n"
NAMES = ["a.txt", "a.bin", "a.glove.txt", "a.vec.gz", "a.bin.gz"]
words = st.lists(st.text("aé天1\xa0#<", min_size=1), min_size=1, max_size=8, unique=True)


@given(words, st.integers(2, 5), st.sampled_from(NAMES))
def test_a_file_reads_back_exactly_and_a_cut_one_is_refused(tmp_path_factory, words, width, name):
    path, rng = tmp_path_factory.mktemp("vectors") / name, np.random.default_rng(width)
    vectors = np.float32(rng.normal(size=(len(words), width)) * 10.0 ** rng.integers(-9, 9))
    write_vectors(words, vectors, path)
    found = read_vectors(path)
    assert found[0] == words
    np.testing.assert_array_equal(found[1], vectors)
    if name in ("a.txt", "a.bin"):
        whole = path.read_bytes()
        path.write_bytes(whole[: -3 if name == "a.bin" else whole.rindex(b" ")])
        with pytest.raises(lm_zoo.UserError, match=name):
            read_vectors(path)


@given(st.sampled_from(["a.txt", "a.bin"]), st.integers(0, 60), st.binary(max_size=4))
def test_a_damaged_file_opens_or_is_refused_by_name(tmp_path_factory, name, place, filler):
    path = tmp_path_factory.mktemp("damaged") / name
    write_vectors(["a", "天下", "c"], np.arange(9).reshape(3, 3) / 4, path)
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + filler + whole[place + 2 :])
    try:
        found, vectors = read_vectors(path)
        assert len(found) == len(vectors)
        assert np.isfinite(vectors).all()
    except lm_zoo.UserError as error:
        assert name in str(error)


@pytest.mark.parametrize(
    "saved",
    [
        ("6 3\n" + GLOVE.replace("\n", " \r\n\r\n")).encode("utf-8-sig"),
        GLOVE.replace(" ", "\t").replace(".\t.\t.", ". . .").encode(),
    ],
)
def test_a_file_as_people_save_it_is_the_clean_one(saved, tmp_path):
    (tmp_path / "clean.txt").write_text(GLOVE)
    (tmp_path / "saved.txt").write_bytes(saved)
    clean, found = (read_vectors(tmp_path / name) for name in ("clean.txt", "saved.txt"))
    assert found[0] == clean[0] and found[0][-1] == ". . ."
    np.testing.assert_array_equal(found[1], clean[1])


def test_neighbours_analogies_and_scores_by_hand(tmp_path):
    path, questions, ratings = (tmp_path / x for x in ("v.glove.txt", "q.txt", "r.csv"))
    path.write_text(GLOVE)
    out, _ = run("embed", f"--model={path}", "--analogy=man,king,woman", "--top_k=1", "--json")
    assert json.loads(out)["neighbours"][0]["word"] == "queen"
    model = lm_zoo.load(path)
    assert model.neighbours("QUEEN", 1) == [("woman", pytest.approx(0.5**0.5))]
    assert model.embed("woman zebra")["vectors"].tolist() == [[0, 0, 1], [0, 0, 0]]

    questions.write_text(
        ": royal\nMan King Woman Queen\nman king woman king\nman king boy prince\n"
    )
    found = model.evaluate("analogy", questions)
    assert (found["accuracy"], found["examples"], found["coverage"]) == (0.5, 2, 2 / 3)
    ratings.write_text("A;B;Rating\nman;king;9,5\nking;queen;2\n;;\nman;woman;3\nman;boy;8\n")
    found = model.evaluate("similarity", ratings)
    assert (found["spearman"], found["coverage"]) == (pytest.approx(0.5), 0.75)
    ratings.write_text(",a,b,score,sd\n0,man,king,9,1\n1,king,queen,2,1\n2,man,woman,3,1\n")
    assert model.evaluate("similarity", ratings)["spearman"] == pytest.approx(0.5)
    ratings.write_text("man,king,9,1\nking,queen,,1\n")
    with pytest.raises(lm_zoo.UserError, match="line 2"):
        model.evaluate("similarity", ratings)
    for task in ("perplexity", "classify"):
        with pytest.raises(lm_zoo.UserError, match=f"cannot do {task}"):
            model.evaluate(task, questions)
    assert "v.glove.txt-word_map.png" in lm_zoo.report(path, tmp_path / "map.html")["files"]


@pytest.mark.peer
@pytest.mark.parametrize("name", ["a.txt", "a.bin", "a.glove.txt"])
def test_gensim_opens_our_files_we_open_its_and_both_score_alike(name, tmp_path):
    from gensim.models import KeyedVectors

    rng, words = np.random.default_rng(0), [*"abcdefghijkl", "A", "B", "café", "天下"]
    vectors, is_binary = rng.standard_normal((16, 4), np.float32), name == "a.bin"
    write_vectors(words, vectors, tmp_path / name)
    theirs = KeyedVectors.load_word2vec_format(
        tmp_path / name, binary=is_binary, no_header="glove" in name
    )
    theirs.save_word2vec_format(
        tmp_path / f"their-{name}", binary=is_binary, write_header="glove" not in name
    )
    ours = lm_zoo.load(tmp_path / f"their-{name}")
    assert ours.words == words
    np.testing.assert_array_equal(ours.vectors, vectors)

    asked = [rng.choice([*words[:12], "zebra"], 4, replace=False) for _ in range(400)]
    (tmp_path / "q.txt").write_text(": all\n" + "\n".join(map(" ".join, asked)))
    (tmp_path / "r.tsv").write_text("".join(f"{a}\t{b}\t{rng.random()}\n" for a, b, *_ in asked))
    expected = theirs.evaluate_word_analogies(tmp_path / "q.txt")[0]
    assert ours.evaluate("analogy", tmp_path / "q.txt")["accuracy"] == pytest.approx(expected)
    expected = theirs.evaluate_word_pairs(tmp_path / "r.tsv")[1].statistic
    found = ours.evaluate("similarity", tmp_path / "r.tsv")["spearman"]
    assert found == pytest.approx(expected, abs=1e-3)
