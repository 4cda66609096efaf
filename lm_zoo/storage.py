"""Writes that a crash cannot leave half done, and where cached things go."""

import json
import os
from pathlib import Path
from typing import Any

PARTIAL = ".partial"
LOCK = ".lm-zoo.lock"


def cache_home() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "lm-zoo"
    return Path(os.environ.get("LM_ZOO_CACHE") or default).expanduser()


def write_whole(path: Path, content: bytes) -> None:
    """Afterwards `path` holds all of `content`, or what it held before. Hold its folder's lock."""
    partial = path.with_name(path.name + PARTIAL)
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    """None for a file that is missing or is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
