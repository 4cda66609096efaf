"""Names for the parts that a user's config file may add: models, attentions and objectives."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from lm_zoo.errors import UserError

Role = Literal["model", "attention", "objective"]
Part = TypeVar("Part")

_PARTS: dict[Role, dict[str, Any]] = {"model": {}, "attention": {}, "objective": {}}


def register(role: Role, name: str) -> Callable[[Part], Part]:
    """A class decorator that lets a config choose the class by `name`."""

    def add(part: Part) -> Part:
        _PARTS[role][name] = part
        return part

    return add


def lookup(role: Role, name: str) -> Any:
    if name not in _PARTS[role]:
        raise UserError(
            f"the {role} {name!r} is not one of {', '.join(sorted(_PARTS[role]))}; "
            "if it is your own, pass the file that registers it with --config=FILE"
        )
    return _PARTS[role][name]
