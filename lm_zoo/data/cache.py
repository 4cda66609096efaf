"""Builds the token cache: in bounded memory, resumably, with the manifest written last.

Consecutive parts form a group, whose receipt lists its finished shards. An interrupted build
skips finished groups unread, and the finished shards of the next one untokenized. Several
processes may each build some of the groups.
"""

import dataclasses
import functools
import importlib.metadata
import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lm_zoo.data import sources
from lm_zoo.data.config import DataConfig
from lm_zoo.data.documents import MOST_LINES, Piece, batches
from lm_zoo.data.shards import Shard, TokenStream
from lm_zoo.data.splits import Split
from lm_zoo.data.tokenizer import Tokenizer
from lm_zoo.data.words import is_word_backend
from lm_zoo.errors import UserError, require
from lm_zoo.locks import taking_turns
from lm_zoo.progress import progress_bar
from lm_zoo.storage import read_json, write_json, write_whole
from lm_zoo.threads import ahead

FORMAT = 1
GROUP_BYTES = 2**28
BATCH_CHARACTERS = 2**19
SHARD_TOKENS = 2**22


class Share(NamedTuple):
    """One of several processes that build a cache between them."""

    number: int
    of: int


def open_tokens(split: Split, tokenizer: Tokenizer, root: Path, *, mend: bool) -> TokenStream:
    """Builds what is missing. With `mend`, checks every shard and rebuilds the damaged ones."""
    build_share(split, tokenizer, root, Share(0, 1), mend=mend)
    return read_tokens(_folder(split, tokenizer, root))


def is_built(split: Split, tokenizer: Tokenizer, root: Path) -> bool:
    return _read_manifest(_folder(split, tokenizer, root)) is not None


def read_tokens(folder: Path) -> TokenStream:
    shards = _read_manifest(folder)
    if shards is None:
        raise UserError(f"the token cache {folder} is unfinished; run `lm-zoo prepare` again")
    return TokenStream(folder, shards)


def build_share(
    split: Split, tokenizer: Tokenizer, root: Path, share: Share, *, mend: bool
) -> None:
    """Builds every so-manyth group. Whoever finishes last writes the manifest."""
    folder, groups = _folder(split, tokenizer, root), list(_groups(split))
    if not mend and _read_manifest(folder) is not None:
        return
    if mend and share.of == 1 and is_whole(folder):
        return  # without a write, because a shared cache may be read-only
    receipts, done = [folder / f"{number:05}.json" for number in range(len(groups))], 0
    with taking_turns(folder):  # which also marks the folder as ours
        pass
    with progress_bar("Tokenizing") as report:
        for indices, receipt in list(zip(groups, receipts, strict=True))[share.number :: share.of]:
            with taking_turns(folder, f".{receipt.stem}.lock"):
                for shard in _build_group(split, indices, tokenizer, receipt):
                    done += shard.tokens
                    report(0, f"{done:,} tokens, to file {indices[-1] + 1} of {len(split.parts)}")
    with taking_turns(folder):
        entries = []
        for found in map(read_json, receipts):
            if not (found and found["complete"]):
                return
            entries += found["shards"]
        require(sum(entry["tokens"] for entry in entries) > 1, f"{split.name} holds no text")
        write_manifest(folder, entries)


def is_whole(folder: Path) -> bool:
    """It reads every shard."""
    shards = _read_manifest(folder)
    return shards is not None and all(shard.is_intact(folder) for shard in shards)


def write_shard(path: Path, tokens: np.ndarray, text_bytes: int | None, pieces: int) -> Shard:
    shard = Shard(
        file=path.name,
        dtype=tokens.dtype.str,
        tokens=len(tokens),
        checksum=zlib.crc32(tokens.data),
        largest_id=int(tokens.max(initial=0)),
        text_bytes=text_bytes,
        pieces=pieces,
    )
    write_whole(path, shard.encode(tokens))
    return shard


def write_manifest(folder: Path, entries: list[dict[str, object]]) -> None:
    manifest = {"format": FORMAT, "shards": entries, "checksum": sources.digest(entries)}
    write_json(folder / "manifest.json", manifest)


def _folder(split: Split, tokenizer: Tokenizer, root: Path) -> Path:
    key = "scratch" if split.is_scratch else _key(split.key, tokenizer)
    if split.config.structure == "sentences":
        key = sources.digest(key, "sentences", importlib.metadata.version("sentencex"))
    if split.config.document == "line":  # receipts count pieces, which here are runs of lines
        key = sources.digest(key, MOST_LINES)
    return root / "tokens" / key


@functools.lru_cache(maxsize=4)  # a vocabulary of words is megabytes to hash
def _key(text_key: str, tokenizer: Tokenizer) -> str:
    return sources.digest(FORMAT, text_key, tokenizer.as_json, tokenizer.end_id)


def _read_manifest(folder: Path) -> list[Shard] | None:
    manifest = read_json(folder / "manifest.json")
    if manifest is None or manifest.get("checksum") != sources.digest(manifest.get("shards")):
        return None
    return [Shard(**entry) for entry in manifest["shards"]]


def _groups(split: Split) -> Iterator[list[int]]:
    indices = split.indices
    sizes = (0 if split.limit else split.parts[n].size for n in indices)  # a limit spans its parts
    starts = dict(zip(indices, itertools.accumulate(sizes, initial=0), strict=False))
    for _, group in itertools.groupby(indices, lambda index: starts[index] // GROUP_BYTES):
        yield list(group)


def _build_group(
    split: Split, indices: list[int], tokenizer: Tokenizer, receipt_path: Path
) -> Iterator[Shard]:
    folder = receipt_path.parent
    receipt = read_json(receipt_path) or {"shards": [], "complete": False}
    listed = [Shard(**entry) for entry in receipt["shards"]]
    shards = list(itertools.takewhile(lambda shard: shard.is_intact(folder), listed))
    yield from shards
    if receipt["complete"] and shards == listed:
        return

    def write_receipt(complete: bool) -> None:
        split.require_unchanged(indices)
        entries = [dataclasses.asdict(shard) for shard in shards]
        write_json(receipt_path, {"shards": entries, "complete": complete})

    remaining = itertools.islice(split.pieces(indices), sum(s.pieces for s in shards), None)
    for tokens, text_bytes, pieces in _shard_contents(remaining, tokenizer, split.config):
        name = f"{receipt_path.stem}-{len(shards):05}.tokens"
        shard = write_shard(folder / name, tokens, text_bytes, pieces)
        shards.append(shard)
        write_receipt(complete=False)
        yield shard
    write_receipt(complete=True)


def _shard_contents(
    pieces: Iterable[Piece], tokenizer: Tokenizer, config: DataConfig
) -> Iterator[tuple[np.ndarray, int | None, int]]:
    """Each shard's tokens, bytes of text and number of pieces."""
    dtype = "<u2" if tokenizer.vocab_size + (config.structure != "plain") <= 2**16 else "<u4"
    encode = functools.partial(tokenizer.encode_pieces, sentences=config.structure == "sentences")
    # A batch of words costs mostly by its distinct ones, so a larger one is cheaper.
    characters = BATCH_CHARACTERS * (4 if is_word_backend(tokenizer.backend) else 1)
    encoded = ahead(lambda batch: (batch, encode(batch)), batches(pieces, characters))
    while True:
        runs, text_bytes, count, all_text = [], 0, 0, True
        for batch, tokens in encoded:
            all_text &= all(isinstance(piece.content, str) for piece in batch)
            text_bytes += sum(piece.text_bytes for piece in batch)
            count += len(batch)
            runs.append(tokens.astype(dtype))
            if sum(map(len, runs)) >= SHARD_TOKENS:
                break
        if not runs:
            return
        yield np.concatenate(runs), text_bytes if all_text else None, count
