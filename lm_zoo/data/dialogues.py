"""Instructions, conversations, preferences and prompts, from tables and JSON."""

import collections
import contextlib
import itertools
import json
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lm_zoo.data.batches import common_start
from lm_zoo.data.chat import Message
from lm_zoo.data.config import DataConfig
from lm_zoo.data.example import as_number
from lm_zoo.data.labelled import read_part
from lm_zoo.data.rows import Row, is_table, parts_of, read_rows
from lm_zoo.data.sources import Part
from lm_zoo.errors import UserError, require

log = logging.getLogger(__name__)

_CONVERSATIONS = ("messages", "conversations", "conversation")
_PROMPTS = ("instruction", "prompt", "question", "query", "input")
_CONTEXTS = ("input", "context", "question")
_ANSWERS = ("output", "response", "completion", "answer", "gold")
_LISTS = ("responses", "answers", "completions")
_ROLES = {"system": "system", "user": "user", "human": "user"}
_ROLES |= dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model"), "assistant")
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
    lacks = {"sft": "prompt or no answer", "ppo": "prompt"}.get(
        objective, "prompt or no answer, or only ties"
    )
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
    for row in _each(read_rows(part, config), part):
        if "chosen" in row and not (config.label or _first(row, (*_CONVERSATIONS, *_ANSWERS))):
            prompt, answers, _ = _chosen(row, config)
            yield Exchange(prompt, answers[:1])
            continue
        turns = _turns(row, config)
        if not _first(row, _CONVERSATIONS):
            name = config.label or _first(row, _ANSWERS) or _ANSWERS[0]
            row.value(name, "name the answers' with --config.data.label")
            turns += _messages(row, name, "assistant")
        last = max((n for n, x in enumerate(turns) if x.role == "assistant"), default=len(turns))
        yield Exchange(tuple(turns[:last]), tuple(x.content for x in turns[last : last + 1]))


def _asked(part: Part, config: DataConfig) -> Iterator[Exchange]:
    """Any file that another stage reads, with its answers ignored; or any file of texts."""
    rows = read_rows(part, config) if is_table(part) else []
    if not rows or not (_first(rows[0], (*_CONVERSATIONS, *_PROMPTS, "chosen"))):
        texts = (example.text for example in read_part("classify", part, config, labelled=False))
        yield from (Exchange((Message("user", text),)) for text in texts if text.strip())
        return
    for row in _each(rows, part):
        turns = list(_chosen(row, config).prompt) if "chosen" in row else _turns(row, config)
        while turns and turns[-1].role == "assistant":
            turns.pop()
        yield Exchange(tuple(turns))


def _compared(part: Part, config: DataConfig) -> Iterator[Exchange]:
    verdicts: set[int] = set()
    for row in _each(read_rows(part, config), part):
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
    """Each side is an answer; or a list of messages, a transcript or a text that ends with one."""
    sides = [_cell(row, name) for name in ("chosen", "rejected")]
    are_texts = all(isinstance(x, str) for x in sides)
    shared = sides[0][: common_start(sides)] if are_texts else ""
    if not all(x.strip() if isinstance(x, str) else x is not None for x in sides):
        return Exchange(())
    if are_texts and all(map(_SPEAKER.match, sides)):
        speakers = (x for x in reversed(list(_SPEAKER.finditer(shared))) if x[1] == "Assistant")
        if (last := next(speakers, None)) is None:
            raise UserError(f"{row.where}: chosen and rejected do not answer the same prompt")
        prompt, answers = _transcript(shared[: last.start()]), [x[last.end() :] for x in sides]
    elif are_texts and " " in shared and _prompt_column(row, config) not in row:
        start = shared.rindex(" ")
        prompt, answers = [Message("user", shared[:start])], [x[start:] for x in sides]
    else:
        both = better, worse = [_messages(row, x, "assistant") for x in ("chosen", "rejected")]
        require(
            all(x and x[-1].role == "assistant" for x in both) and better[:-1] == worse[:-1],
            f"{row.where}: chosen and rejected must differ only in their last message, an answer",
        )
        prompt, answers = better[:-1] or _turns(row, config), [x[-1].content for x in both]
    return Exchange(tuple(_with_system(row, prompt)), tuple(map(str.strip, answers)), ((0, 1),))


def _transcript(text: str) -> list[Message]:
    """Anthropic's, whose turns open with Human: and Assistant:."""
    _, *said = _SPEAKER.split(text.rstrip().removesuffix("\n\nAssistant:"))
    return [Message(_ROLES[x.lower()], y) for x, y in zip(said[::2], said[1::2], strict=True)]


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


def _each(rows: list[Row], part: Part) -> Iterator[Row]:
    """Self-Instruct's `instances` are a row each. Afterwards it names what no row's reader took."""
    unread: dict[str, None] | None = None
    for row in rows:
        instances = _cell(row, "instances") if "instances" in row else [{}]
        require(
            isinstance(instances, list) and all(isinstance(x, dict) for x in instances),
            f"{row.where}: 'instances' must be a list of objects",
        )
        for instance in instances:
            yield (own := Row({**row.cells, **instance}, row.where))
            unread = {
                x: None for x in (own.unread if unread is None else unread) if x in own.unread
            }
    if names := [name for name in unread or () if name != "instances"]:
        log.info("%s: these columns are not read: %s", part.name, ", ".join(names)[:200])


def _prompt_column(row: Row, config: DataConfig) -> str:
    if config.column != DataConfig().column:
        return config.column
    return _first(row, (*_CONVERSATIONS, *_PROMPTS, config.column)) or _PROMPTS[0]


def _turns(row: Row, config: DataConfig) -> list[Message]:
    """A conversation; or a prompt, with any context after it, as the user's turn."""
    name = _prompt_column(row, config)
    cell = row.value(name, f"name the prompts' with --config.data.column; {_HEADER}")
    require(
        name not in _CONVERSATIONS or not cell or isinstance(_cell(row, name), list),
        f"{row.where}: {name!r} must be a list of messages, in JSON",
    )
    turns = _messages(row, name, "user")
    contexts = (
        [config.second]
        if config.second
        else [x for x in _CONTEXTS if x in row and x != name and name not in _CONVERSATIONS]
    )
    if turns and (more := [text for x in contexts if (text := row.text(x).strip())]):
        first = next((n for n, x in enumerate(turns) if x.role == "user"), 0)
        turns[first] = Message(turns[first].role, "\n\n".join([turns[first].content, *more]))
    return _with_system(row, turns)


def _with_system(row: Row, turns: list[Message]) -> list[Message]:
    system = row.text("system").strip() if "system" in row else ""
    is_new = bool(system) and all(x.role != "system" for x in turns)
    return [Message("system", system)] * is_new + turns


def _messages(row: Row, name: str, role: str) -> list[Message]:
    """A column's list of messages, or its text as one message in that role."""
    listed = _cell(row, name)
    if not isinstance(listed, list) or (
        isinstance(row.value(name), str) and not _are_objects(listed)
    ):
        text = row.text(name).strip()
        require(
            not re.match(r"\[\{'(role|content|from|value)':", text),
            f"{row.where}: {name!r} is a printed Python list; give the file as JSON or Parquet",
        )
        return (
            _transcript(text) if role == "user" and _SPEAKER.match(text) else [Message(role, text)]
        )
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
    if value.lstrip().startswith("["):
        with contextlib.suppress(json.JSONDecodeError):
            listed = json.loads(value)
            if _are_objects(listed) or name not in (*_PROMPTS, *_ANSWERS, "chosen", "rejected"):
                return listed
    return row.text(name)


def _text(value: object, row: Row) -> str:
    return Row({"answer": value}, row.where).text("answer").strip()


def _first(row: Row, names: Sequence[str]) -> str:
    return next((name for name in names if name in row), "")
