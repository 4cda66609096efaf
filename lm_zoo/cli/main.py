"""Picks the command, parses its flags, and turns known failures into one line and a status."""

import errno
import importlib
import json
import os
import sys
from typing import NoReturn

from absl import flags

import lm_zoo
from lm_zoo.cli import process
from lm_zoo.cli.arguments import parse
from lm_zoo.errors import UserError, ZooError, suggestion

COMMANDS = (
    *("list", "plan", "prepare", "train", "eval", "generate", "predict", "embed", "chat"),
    *("export", "sweep", "fit", "report"),
)
_PASSING_FAULTS = (errno.EIO, errno.ESTALE, errno.ETIMEDOUT)  # a launcher tries again after these
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main() -> NoReturn:
    process.log_to_stderr()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    process.silence_stragglers()
    try:
        _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except ZooError as error:
        _fail(error, error.exit_status)
    except BrokenPipeError:  # whoever read the output has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except MemoryError:
        _fail("out of memory; give less input at once, or use a larger machine", 1)
    except OSError as error:
        if error.errno in _NO_ROOM:
            _fail(f"{error}; finished work is kept, so make room and run the same command", 1)
        is_mistake = error.filename and error.errno not in _PASSING_FAULTS
        _fail(error, UserError.exit_status if is_mistake else ZooError.exit_status)
    except KeyboardInterrupt:
        _fail("interrupted", 130)
    sys.exit(0)


def _dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("--help", "-h", "help"):
        print(_overview())
        return
    if name == "--version":
        print(f"lm-zoo {lm_zoo.__version__}")
        return
    if name not in COMMANDS:
        raise UserError(f"{name} is not a command; {suggestion(name, COMMANDS)}")

    command = importlib.import_module(f"lm_zoo.cli.{name}")
    values = flags.FlagValues()
    command.define_flags(values)
    flags.DEFINE_bool("json", False, "Print one JSON object.", flag_values=values)
    if "--help" in rest or "-h" in rest:
        print(command.__doc__)
        print("\n".join(f"  --{flag:<16} {_explain(values[flag])}" for flag in values))
        return
    result = command.run(values, parse(rest, values))
    if values.json:
        print(json.dumps(result))


def _explain(flag: flags.Flag) -> str:
    return flag.help + (f" Default: {flag.default}." if flag.default else "")


def _overview() -> str:
    lines = ["usage: lm-zoo COMMAND [--flag=value ...]", ""]
    for name in COMMANDS:
        summary = str(importlib.import_module(f"lm_zoo.cli.{name}").__doc__).splitlines()[0]
        lines.append(f"  {name:<9} {summary}")
    return "\n".join([*lines, "", "`lm-zoo COMMAND --help` shows a command's flags."])


def _fail(error: object, status: int) -> NoReturn:
    print(f"lm-zoo: {' '.join(str(error).splitlines())}", file=sys.stderr)
    sys.exit(status)
