"""Instructions, conversations, preferences and prompts, from tables and JSON."""

import collections
import itertools
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lm_zoo.data.batches import common_start
from lm_zoo.data.chat import Message
from lm_zoo.data.config import DataConfig
from lm_zoo.data.labelled import as_number, read_part
from lm_zoo.data.rows import Row, is_table, parts_of, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

_CONVERSATIONS = ("messages", "conversations", "conversation")
_PROMPTS = ("instruction", "prompt", "question", "query", "input")
_CONTEXTS = ("input", "context")
_ANSWERS = ("output", "response", "completion", "answer", "gold")
_LISTS = ("responses", "answers", "completions")
_ROLES = {"system": "system", "user": "user", "human": "user"}
_ROLES |= {"assistant": "assistant", "gpt": "assistant"}
_NUMBERED = re.compile(r"(?:response|prediction|answer|output)[ _]?(\d+)")
_VERDICT = re.compile(r"preference|annotator[ _]?\d+")
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant): ?")
_HEADER = "the header is the first line"


class Exchange(NamedTuple):
    prompt: tuple[Message, ...]  # every turn before the last answer
    answers: tuple[str, ...] = ()
    wins: tuple[tuple[int, int], ...] = ()  # a better answer's number, and a worse one's

    @property
    def opening(self) -> str:
        """The user's first words, which every branch of a conversation shares."""
        first = next(message for message in self.prompt if message.role == "user")
        return " ".join(first.content.casefold().split())


def read_exchanges(objective: str, source: str | list[str], config: DataConfig) -> list[Exchange]:
    """With one answer for sft, with wins for reward and dpo, and with neither for ppo."""
    read = {"sft": _answered, "ppo": _asked}.get(objective, _compared)
    found = [exchange for part in parts_of(source, config) for exchange in read(part, config)]
    lacks = {"sft": "prompt or no answer", "ppo": "prompt"}.get(objective, "prompt, or only ties")
    kept = [x for x in found if _is_whole(x, objective)]
    require(kept, f"every row of {source} has no {lacks}" if found else f"{source} holds no rows")
    if left_out := len(found) - len(kept):
        log.warning(
            f"%d of %d rows of %s have no {lacks}, and are left out", left_out, len(found), source
        )
    return kept


def _is_whole(exchange: Exchange, objective: str) -> bool:
    is_asked = any(x.role == "user" and x.content.strip() for x in exchange.prompt)
    if objective == "sft":
        return is_asked and any(map(str.strip, exchange.answers))
    return is_asked and (objective == "ppo" or bool(exchange.wins))


def _answered(part: Part, config: DataConfig) -> Iterator[Exchange]:
    for row in _rows(part, config):
        turns = _turns(row, config)
        if not _first(row, _CONVERSATIONS):
            name = config.label or _first(row, _ANSWERS) or _ANSWERS[0]
            row.value(name, "name the answers' with --config.data.label")
            turns += _messages(row, name, "assistant")
        last = max((n for n, x in enumerate(turns) if x.role == "assistant"), default=len(turns))
        yield Exchange(tuple(turns[:last]), tuple(x.content for x in turns[last : last + 1]))


def _asked(part: Part, config: DataConfig) -> Iterator[Exchange]:
    """Any file that another stage reads, with its answers ignored; or any file of texts."""
    rows = _rows(part, config) if is_table(part) else []
    if not rows or not (_first(rows[0], (*_CONVERSATIONS, *_PROMPTS, "chosen"))):
        texts = (example.text for example in read_part("classify", part, config, labelled=False))
        yield from (Exchange((Message("user", text),)) for text in texts if text.strip())
        return
    for row in rows:
        turns = list(_chosen(row, config).prompt) if "chosen" in row else _turns(row, config)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        yield Exchange(tuple(turns))


def _compared(part: Part, config: DataConfig) -> Iterator[Exchange]:
    verdicts: set[int] = set()
    for row in _rows(part, config):
        if "chosen" in row:
            found = _chosen(row, config)
        elif _first(row, _LISTS):
            found = _ranked(row, config)
        else:
            found = _judged(row, config, verdicts)
        unlike = tuple((a, b) for a, b in found.wins if found.answers[a] != found.answers[b])
        used = sorted({number for pair in unlike for number in pair})
        wins = tuple((used.index(a), used.index(b)) for a, b in unlike)
        yield Exchange(found.prompt, tuple(found.answers[n] for n in used), wins)
    require(
        2 in verdicts or 0 not in verdicts,
        f"the verdicts of {part.name} are 0 and 1, so 0 could be a tie or the first answer; "
        "give the columns chosen and rejected",
    )


def _chosen(row: Row, config: DataConfig) -> Exchange:
    """Each side is an answer, or a list of messages or a transcript that ends with one."""
    sides = [_cell(row, name) for name in ("chosen", "rejected")]
    if all(isinstance(x, str) and _SPEAKER.match(x) for x in sides):
        shared = list(_SPEAKER.finditer(sides[0][: common_start(sides)]))
        last = next((x for x in reversed(shared) if x[1] == "Assistant"), None)
        if last is None:
            raise UserError(f"{row.where}: chosen and rejected do not answer the same prompt")
        _, *said = _SPEAKER.split(sides[0][: last.start()])
        turns = (Message(_ROLES[x.lower()], y) for x, y in zip(said[::2], said[1::2], strict=True))
        return Exchange(tuple(turns), tuple(x[last.end() :].strip() for x in sides), ((0, 1),))
    better, worse = (_messages(row, name, "assistant") for name in ("chosen", "rejected"))
    require(
        better
        and worse
        and better[:-1] == worse[:-1]
        and better[-1].role == worse[-1].role == "assistant",
        f"{row.where}: chosen and rejected must differ only in their last message, an assistant's",
    )
    prompt = better[:-1] or _turns(row, config)
    return Exchange(tuple(prompt), (better[-1].content, worse[-1].content), ((0, 1),))


def _ranked(row: Row, config: DataConfig) -> Exchange:
    """A list of answers, with `scores` or `ranks`; or else the best comes first."""
    listed, by = _cell(row, _first(row, _LISTS)), _first(row, ("scores", "ranks"))
    require(
        isinstance(listed, list) and not any(isinstance(x, list | dict) for x in listed),
        f"{row.where}: {_first(row, _LISTS)!r} must be a list of texts",
    )
    others = [x for x in row.cells if re.search("score|rank|rating|label|prefer|reward", x)]
    require(
        by or not others,
        f"{row.where} may order its answers by {others[:1]}; rename that to scores (higher is "
        "better) or ranks (lower is), or remove it if the best answer comes first",
    )
    cell = _cell(row, by) if by else list(range(len(listed)))
    numbers: list[Any] = [as_number(str(x)) for x in cell] if isinstance(cell, list) else []
    require(
        len(numbers) == len(listed) and None not in numbers,
        f"{row.where}: {by!r} must be a list with a number for each answer",
    )
    merits = numbers if by == "scores" else [-x for x in numbers]
    pairs = itertools.permutations(range(len(listed)), 2)
    wins = tuple((a, b) for a, b in pairs if merits[a] > merits[b])
    return Exchange(tuple(_turns(row, config)), tuple(_text(x, row) for x in listed), wins)


def _judged(row: Row, config: DataConfig, seen: set[int]) -> Exchange:
    """Numbered answers, and verdicts on 1 against 2, 1 against 3 and so on, by majority."""
    names = sorted((int(x[1]), name) for name in row.cells if (x := _NUMBERED.fullmatch(name)))
    judges = [name for name in row.cells if _VERDICT.fullmatch(name)]
    require(
        names[1:] and judges,
        f"{row.where} has the columns {str(list(row.cells))[:200]}; preferences need chosen and "
        f"rejected, a list of responses, or response1, response2 and preference; {_HEADER}",
    )
    pairs = list(itertools.combinations(range(len(names)), 2))
    votes: list[list[int]] = []
    for judge in judges:
        cell = _cell(row, judge)
        own = [as_number(str(x)) for x in (cell if isinstance(cell, list) else [cell])]
        if cell not in (None, ""):
            require(
                len(own) == len(pairs) and set(own) <= {0, 1, 2},
                f"{row.where}: {judge!r} must be 1, 2 or 0 (a tie), for each of {len(pairs)} pairs",
            )
            votes.append([int(x or 0) for x in own])
    seen.update(*votes)
    wins = []
    for pair, *cast in zip(pairs, *votes, strict=True):
        counts = collections.Counter(cast)
        wins += [(pair, pair[::-1])[x - 1] for x in (1, 2) if 2 * counts[x] > len(cast)]
    answers = tuple(row.text(name) for _, name in names)
    return Exchange(tuple(_turns(row, config)), answers, tuple(wins))


def _rows(part: Part, config: DataConfig) -> list[Row]:
    """Self-Instruct's `instances` are a row each."""
    rows = []
    for row in read_rows(part, config):
        instances = _cell(row, "instances") if "instances" in row else [{}]
        require(
            isinstance(instances, list) and all(isinstance(x, dict) for x in instances),
            f"{row.where}: 'instances' must be a list of objects",
        )
        rows += [Row({**row.cells, **x}, row.where) for x in instances]
    known = {*_CONVERSATIONS, *_PROMPTS, *_CONTEXTS, *_ANSWERS, *_LISTS, "instances", "system"}
    known |= {"chosen", "rejected", "scores", "ranks"}
    known |= {x.casefold() for x in (config.column, config.second, config.label) if x}
    columns = rows[0].cells if rows else {}
    unread = [x for x in columns if not (x in known or _NUMBERED.match(x) or _VERDICT.match(x))]
    if len(columns) > len(unread) > 0:
        log.info("%s: these columns are not read: %s", part.name, ", ".join(unread)[:200])
    return rows


def _turns(row: Row, config: DataConfig) -> list[Message]:
    """A conversation; or a prompt, with any context after it, as the user's turn."""
    is_named = config.column != DataConfig().column
    name = config.column if is_named else _first(row, (*_CONVERSATIONS, *_PROMPTS)) or _PROMPTS[0]
    cell = row.value(name, f"name the prompts' with --config.data.column; {_HEADER}")
    require(
        name not in _CONVERSATIONS or not cell or isinstance(_cell(row, name), list),
        f"{row.where}: {name!r} must be a list of messages, in JSON",
    )
    turns = _messages(row, name, "user")
    contexts = (
        [config.second] if config.second else [x for x in _CONTEXTS if x in row and x != name]
    )
    if turns and (more := [text for x in contexts if (text := row.text(x).strip())]):
        first = next((n for n, x in enumerate(turns) if x.role == "user"), 0)
        turns[first] = Message(turns[first].role, "\n\n".join([turns[first].content, *more]))
    system = row.text("system").strip() if "system" in row else ""
    is_new = bool(system) and all(x.role != "system" for x in turns)
    return [Message("system", system)] * is_new + turns


def _messages(row: Row, name: str, role: str) -> list[Message]:
    """A column's list of messages, or its text as one message in that role."""
    listed = _cell(row, name)
    if not isinstance(listed, list) or (
        isinstance(row.value(name), str) and not _are_objects(listed)
    ):
        return [Message(role, row.text(name).strip())]
    require(not listed or _are_objects(listed), f"{row.where}: {name!r} must be a text or messages")
    messages = []
    for cells in listed:
        message = Row(cells, f"a message of {row.where}")
        speaker = message.text("from" if "from" in message else "role").strip().casefold()
        require(
            speaker in _ROLES,
            f"{row.where} has the role {speaker!r}; the roles are system, user and assistant",
        )
        content = message.text("value" if "value" in message else "content")
        messages.append(Message(_ROLES[speaker], content))
    return messages


def _are_objects(listed: Sequence[Any]) -> bool:
    """Objects with a speaker, that is: an answer may itself be a JSON list."""
    return bool(listed) and all(
        isinstance(x, dict) and {"role", "from"} & set(map(str.casefold, x)) for x in listed
    )


def _cell(row: Row, name: str) -> Any:
    """A sheet holds a list as JSON. A text that only looks like one stays a text."""
    value = row.value(name, f"preferences need both chosen and rejected; {_HEADER}")
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith("[") and name not in (*_PROMPTS, *_ANSWERS):
        try:
            return json.loads(value)
        except json.JSONDecodeError:
            pass
    return row.text(name)


def _text(value: object, row: Row) -> str:
    return Row({"answer": value}, row.where).text("answer").strip()


def _first(row: Row, names: Sequence[str]) -> str:
    return next((name for name in names if name in row), "")
