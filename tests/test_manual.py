"""The manual's commands: all are well formed, and they run at a tiny size on stand-in files."""

import importlib
import json
import re
import shlex
import shutil

import pytest
from absl import flags as absl_flags

import lm_zoo
from lm_zoo.cli.arguments import parse
from tests import zoo
from tests.forked import Forked
from tests.helpers import ROOT, backbone, sentences

PAGES = {path.stem: path for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))}
PAGES["zh"] = ROOT / "README.zh-CN.md"
# The first two record long runs, the third needs a cluster, and the fourth repeats the README's.
ONLY_PARSED = ("results", "speed", "pods", "zh")
ALIGNED = {"seq_len": 64, "ppo.max_tokens": 4, "ppo.minibatches": 1}
WITH_OWN_WORDS = ("ngram", "nplm", "lstm", "word2vec", "glove", "elmo", "history")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text(), re.S)


def commands(page):
    """Each one's arguments, and any file that its output goes to."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        if line.startswith("scripts/run "):
            line, _, out = line.partition(" > ")
            yield shlex.split(line, comments=True)[1:], out


@pytest.mark.parametrize("page", PAGES)
def test_every_command_is_well_formed_and_every_link_leads_somewhere(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    for (name, *rest), _ in commands(page):
        values = absl_flags.FlagValues()
        importlib.import_module(f"lm_zoo.cli.{name}").define_flags(values)
        overrides = parse([x for x in rest if x != "--json"], values)
        if name in ("train", "prepare", "plan", "sweep"):
            lm_zoo.load_config(values.config, overrides, from_text=True).resolve()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        target = PAGES[page].parent / file if file else PAGES[page]
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def shrunk(arguments):
    """The same command, with flags after it that make it small."""
    name = next((x.removeprefix("--config=") for x in arguments if x.startswith("--config=")), "")
    if arguments[0] not in ("train", "sweep", "prepare"):
        return arguments + ["--max_tokens=4"] * (arguments[0] in ("generate", "chat"))
    config, given = lm_zoo.load_config(name), " ".join(arguments)
    settings = {"epochs" if "epochs" in given else "steps": 2, "batch_size": 2, "evaluations": 1}
    if config.init or "config.init" in given:
        settings |= ALIGNED if name.startswith("align") else {"seq_len": 48}
        settings |= {} if "config.init" in given else {"init": "bert" if "fine" in name else "gpt2"}
    elif name.startswith(WITH_OWN_WORDS):
        settings |= {"model.width": 8, "model.discount_fallback": True, "eval_tokens": 64}
        settings |= {"model.hidden_width": 8, "model.filters": [2]} if "elmo" in name else {}
        settings |= {"sweep.only": ["5-gram", "LSTM"]} if "history" in name else {}
    else:
        settings |= {"model.layers": 1, "model.width": 16, "model.heads": 2, "seq_len": 96}
        settings |= {"tokenizer.vocab_size": 300, "phases.seq_lens": [], "eval_tokens": 64}
    if name == "scaling/laptop":  # enough runs for a fit is most of an hour, so fits take a table
        settings |= {"sweep.sizes": [3000], "sweep.budgets": [2e8], "sweep.seeds": [0]}
        del settings["steps"]
    if "data.train" not in given:
        settings["data.train"] = "pairs.tsv" if config.data.target else "my_books/"
    return arguments + zoo.flags(settings)


@pytest.fixture(scope="session")
def stand_ins(book, chapters, trained, tmp_path_factory):
    folder, texts = tmp_path_factory.mktemp("manual"), [f"{x} the file" for x in sentences(80)]
    zoo.write_texts(folder)
    lines, rows = "\n".join(texts) + "\n", json.loads((folder / "rows.json").read_text())
    quiz = {"question": "cat", "options": ["sat", "ran"], "right": 0, "text": "The cat sat"}
    quiz |= {"sol1": "sat", "sol2": "ran", "label": 0}
    files = {
        **{
            f"{name}/{n}.txt": f"{n} river man king woman. {lines}" * 6
            for name in ("my_books", "web", "books")
            for n in range(3)
        },
        **{f"ptb/ptb.{x}.txt": f"{x}\n{lines}" for x in ("train", "valid", "test")},
        **{
            f"multi30k/{x}.{y}": f"{x}\n{lines}"[:400]
            for x in ("train", "val", "test_2016_flickr")
            for y in ("de", "en")
        },
        **dict.fromkeys(("book.txt", "prompts.txt", "test.de"), "The cat\nA dog\n"),
        **dict.fromkeys(
            ("reviews.csv", "new.csv", "test.csv"),
            "text,label\n" + "".join(f"{n} {x},{n % 2}\n" for n, x in enumerate(texts)),
        ),
        **dict.fromkeys(
            ("instructions.jsonl", "pairs.jsonl", "prompts.jsonl"), "\n".join(map(json.dumps, rows))
        ),
        **dict.fromkeys(
            (
                "lambada_test.jsonl",
                "piqa/valid.jsonl",
                "piqa/train.jsonl",
                "quiz.jsonl",
                "valid.jsonl",
            ),
            "\n".join(json.dumps(quiz | {"goal": f"{n}"}) for n in range(7)),
        ),
        "eng.train": "".join(f"The O\ncat B-PET\nn{n} O\n\n" for n in range(30)),
        "questions-words.txt": ": pets\ncat dog sat ran\n",
        "theirs.csv": "tokens,loss\n100,6\n10000,3\n",
        "runs.csv": "parameters,tokens,loss\n"
        + "".join(
            f"{10**n},{10**d},{2 + 400 / 2**n + 400 / 2**d}\n"
            for n in range(6, 10)
            for d in range(8, 12)
        ),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    for family in ("gpt2", "bert", "llama"):
        shutil.copytree(backbone(family, chapters, tmp_path_factory.getbasetemp()), folder / family)
    shutil.copytree(ROOT / "examples", folder / "examples")
    return folder


def with_stand_ins(argument):
    """A tiny model of its family in place of a published one."""
    family = "bert" if "bert" in argument else "llama" if "SmolLM" in argument else "gpt2"
    return re.sub(r"hf:\S+", family, argument)


@pytest.mark.manual
@pytest.mark.parametrize("page", [x for x in PAGES if x not in ONLY_PARSED and any(commands(x))])
def test_a_pages_commands_run(page, stand_ins, trained, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(stand_ins, tmp_path / "home"))
    listed = list(commands(page))
    made = {
        x.removeprefix("--workdir=")
        for arguments, _ in listed
        for x in arguments
        if "--workdir" in x
    }
    for name in {"runs/quickstart", "runs/mine", "runs/a", "runs/b"} - made:
        shutil.copytree(trained, name)
    for arguments, out in listed:
        if re.search("mnli|NER|runs/squad", str(arguments)):  # heads that tests/peers has in full
            continue
        if arguments[0] == "fit":
            arguments = ["fit", "--runs=runs.csv", *(x for x in arguments if "budget" in x)]
        log = Forked(shrunk(list(map(with_stand_ins, arguments))), folder).finish()
        if out:
            (folder / out).write_text(log.splitlines()[-1])


@pytest.mark.manual
def test_the_python_examples_run(stand_ins, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stand_ins, tmp_path / "home"))
    scope = {}
    exec("\n".join(blocks("python", "python")), scope)
    assert scope["logits"].shape[-1] == scope["model"].tokenizer.vocab_size
