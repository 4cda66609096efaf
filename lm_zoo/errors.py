"""The ways a run ends early, each with its own exit status."""

import difflib
from collections.abc import Iterable


class ZooError(Exception):
    """A failure that one line explains, so the command prints no traceback."""

    exit_status = 1


class UserError(ZooError):
    """A mistake in a config, a file or a flag; the message names it and the way out."""

    exit_status = 2


class DivergedError(ZooError):
    """The loss, the gradient or the weights stopped being finite."""

    exit_status = 3


class StoppedError(ZooError):
    """A signal asked the run to stop, and it saved first."""

    exit_status = 75  # EX_TEMPFAIL, "try again"; 130 and 143 also mean killed without saving.


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The way out of a misspelt name: the nearest known one, or else all of them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    return f"did you mean {nearest[0]}?" if nearest else f"choose from {', '.join(choices)}"
