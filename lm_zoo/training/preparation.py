"""Everything that a run needs before an accelerator: its config, tokenizer and token cache."""

import json
from typing import Any

import tokenizers

from lm_zoo import fields, registry
from lm_zoo.config import Config
from lm_zoo.configs import ConfigLike, load_config
from lm_zoo.data import sources
from lm_zoo.data.cache import Share, build_share, is_built, read_tokens
from lm_zoo.data.corpus import Corpus, open_tokenizer, tokenize
from lm_zoo.data.splits import cache_folder, find_splits
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.errors import require
from lm_zoo.evaluation.config import ALIGNING, LABELLED
from lm_zoo.locks import taking_turns
from lm_zoo.storage import as_path, read_json, write_json
from lm_zoo.training.dialogue_text import DialogueText, PromptText
from lm_zoo.training.labelled_text import LabelledText
from lm_zoo.training.origin import absolute, adopt, open_model
from lm_zoo.training.workdir import Workdir


def prepare(config: ConfigLike, *, mend: bool = True) -> Corpus:
    """Builds what is missing. With `mend`, also checks every shard and rebuilds damaged ones."""
    text = source_text(settle(config))
    return text.finish(text.tokenizer(), mend)


def prepare_share(config: ConfigLike, share: Share, *, mend: bool = True) -> Corpus | None:
    """One process's part of `prepare`. The last to finish gets the corpus."""
    text = source_text(settle(config))
    tokenizer = text.tokenizer()
    return text.finish(tokenizer, mend=False) if text.build(tokenizer, share, mend) else None


def fetch(config: ConfigLike) -> int:
    """Downloads, and makes the tokenizer that every share needs. Gives the text's bytes."""
    text = source_text(settle(config))
    text.tokenizer()
    fetch_init(text.config.init)
    return text.size


def fetch_init(init: str | None) -> None:
    if init and not isinstance(origin := open_model(init), Workdir):
        origin.fetch_weights()


def settle(config: ConfigLike, workdir: Workdir | None = None) -> Config:
    """Resolved, in the shape of its `init`. A started run has that shape, and needs no `init`."""
    config = load_config(config)
    fields.check(config)
    if config.init:
        origin = workdir if workdir and workdir.record() else open_model(config.init)
        adopt(config, origin.config())
    return config.resolve()


def make_paths_absolute(config: Config) -> None:
    config.data.train = sources.absolute(config.data.train)
    config.data.valid = config.data.valid and sources.absolute(config.data.valid)
    config.init = config.init and absolute(config.init)
    config.ppo.pretraining = config.ppo.pretraining and sources.absolute(config.ppo.pretraining)
    if config.objective == "ppo" and not registry.has("reward", config.ppo.reward):
        config.ppo.reward = absolute(config.ppo.reward)
    config.tokenizer.pretrained = config.tokenizer.pretrained and absolute(
        config.tokenizer.pretrained
    )


def open_text(config: Config) -> Any:
    """A run's text, which has `Text`'s keys, tokenizer, build and corpus."""
    is_prepared = config.data.prepared and not config.reads_examples
    return PreparedText(config) if is_prepared else source_text(config)


def source_text(config: Config) -> Any:
    if config.objective in ALIGNING:
        return PromptText(config) if config.objective == "ppo" else DialogueText(config)
    return LabelledText(config) if config.objective in LABELLED else Text(config)


class Text:
    """A run's text, from its sources. `keys` identifies the content of each split."""

    def __init__(self, config: Config) -> None:
        self.config, self._recipe = config, _recipe(config)
        self._train, self._valid = find_splits(config.data)
        self.keys = {"data.train": self._train.key, "data.valid": self._valid.key}
        self.size = sum(part.size for part in self._train.parts)

    def tokenizer(self) -> Tokenizer:
        """Of a new run. Weights from `init` mean nothing without their own."""
        if self.config.init:
            found = open_model(self.config.init).tokenizer()
        else:
            found = open_tokenizer(self._train, self.config.tokenizer)
        self.config.fit_vocabulary(found.vocab_size)
        return found

    def build(self, tokenizer: Tokenizer, share: Share, mend: bool = False) -> bool:
        """Whether every split is now whole."""
        root, splits = cache_folder(self.config.data), (*self._train.by_source(), self._valid)
        for turn, split in enumerate(splits):  # so that small splits do not all fall to one process
            own = Share((share.number + turn) % share.of, share.of)
            build_share(split, tokenizer, root, own, mend=mend)
        return all(is_built(split, tokenizer, root) for split in splits)

    def corpus(self, tokenizer: Tokenizer, mend: bool = False) -> Corpus:
        train, *others = (
            tokenize(split, tokenizer, mend=mend) for split in self._train.by_source()
        )
        return Corpus(tokenizer, train, tokenize(self._valid, tokenizer, mend=mend), tuple(others))

    def finish(self, tokenizer: Tokenizer, mend: bool) -> Corpus:
        corpus = self.corpus(tokenizer, mend)
        if self.config.data.prepared:
            path = as_path(self.config.data.prepared)
            require(
                not path.exists() or "recipe" in (read_json(path) or {}),
                f"{path} is some other file; choose a new name for data.prepared",
            )
            record = {
                "recipe": self._recipe,
                "text": self.keys,
                "streams": [str(stream.folder) for stream in (corpus.valid, *corpus.sources)],
                "end_token": tokenizer.end_token,
                "tokenizer": tokenizer.as_json,
            }
            with taking_turns(path.parent, f".{path.name}.lock"):
                write_json(path, record)
        return corpus


class PreparedText:
    """The same, from the file that `prepare` wrote. It looks at no source."""

    def __init__(self, config: Config) -> None:
        path = as_path(config.data.prepared or "")
        self._record = read_json(path) or {}
        require("recipe" in self._record, f"{path} is missing; run `prepare` with the same config")
        changed = [k for k, x in _recipe(config).items() if self._record["recipe"].get(k) != x]
        require(
            not changed, f"{path} was made with another {', '.join(changed)}; run `prepare` again"
        )
        self.keys: dict[str, str] = self._record["text"]

    def tokenizer(self) -> Tokenizer:
        backend = tokenizers.Tokenizer.from_str(self._record["tokenizer"])
        return Tokenizer(backend, self._record["end_token"])

    def build(self, tokenizer: Tokenizer, share: Share) -> bool:
        return True

    def corpus(self, tokenizer: Tokenizer) -> Corpus:
        require(
            json.loads(tokenizer.as_json) == json.loads(self._record["tokenizer"]),
            "data.prepared was made with another tokenizer than this run's; train without it",
        )
        valid, train, *others = (read_tokens(as_path(name)) for name in self._record["streams"])
        return Corpus(tokenizer, train, valid, tuple(others))


def _recipe(config: Config) -> dict[str, object]:
    """The fields, as given, that decide a run's tokens."""
    free = {"data.cache", "data.prepared", "data.attend_across_documents"}
    free |= {"data.skip_long_pairs", "data.cut_long_pairs"}
    deciding = ("data.", "init") if config.init else ("data.", "tokenizer.")
    recipe = {
        k: x for k, x in fields.flatten(config).items() if k.startswith(deciding) and k not in free
    }
    return recipe | {"data.weights": len(config.data.weights)}
