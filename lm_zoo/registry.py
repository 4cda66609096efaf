"""Names for the parts that a user's config file may add: models, objectives and the like."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, get_args

from lm_zoo.errors import UserError

Role = Literal["model", "attention", "objective", "reward"]
Part = TypeVar("Part")

_PARTS: dict[Role, dict[str, Any]] = {role: {} for role in get_args(Role)}


def register(role: Role, name: str) -> Callable[[Part], Part]:
    """A decorator that lets a config choose a class, or a reward's function, by `name`."""

    def add(part: Part) -> Part:
        _PARTS[role][name] = part
        return part

    return add


def has(role: Role, name: str) -> bool:
    return name in _PARTS[role]


def lookup(role: Role, name: str) -> Any:
    if not has(role, name):
        raise UserError(
            f"the {role} {name!r} is not one of {', '.join(sorted(_PARTS[role]))}; "
            "if it is your own, pass the file that registers it with --config=FILE"
        )
    return _PARTS[role][name]
