"""Files in a local folder or a gs:// bucket, with writes that a crash cannot leave half done.

A bucket has no rename, append or lock, so nothing that may live in one relies on those.
"""

import contextlib
import json
import mmap
import os
import shutil
from pathlib import Path
from typing import Any, cast

from lm_zoo.errors import require

PARTIAL = ".partial"
LOCK = ".lm-zoo.lock"


def cache_home() -> Path:
    """Always local: compiled programs and remembered hashes belong to the machine."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "lm-zoo"
    chosen = os.environ.get("LM_ZOO_CACHE")
    return Path(default if not chosen or is_remote(chosen) else chosen).expanduser()


def is_remote(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).startswith("gs://")


def as_path(name: str | os.PathLike[str]) -> Path:
    """Absolute. A bucket's path has the methods of a local one that this package uses."""
    if not is_remote(name):
        require("://" not in str(name), f"{name} must be a local path or gs://BUCKET/PATH")
        return Path(name).expanduser().absolute()
    import fsspec.config
    from etils import epath

    # Other hosts write there too, so a remembered listing would be stale.
    fsspec.config.conf.setdefault("gcs", {}).setdefault("use_listings_cache", False)
    return cast(Path, epath.Path(name))


def make_folder(path: Path) -> None:
    if not is_remote(path):
        path.mkdir(parents=True, exist_ok=True)


def names_in(folder: Path) -> list[str]:
    """None, if there is no such folder."""
    with contextlib.suppress(FileNotFoundError):
        if not is_remote(folder):
            return sorted(os.listdir(folder))
        own = str(folder).removeprefix("gs://")
        found = (name.rstrip("/") for name in _bucket().ls(str(folder), refresh=True))
        return sorted({name.rpartition("/")[2] for name in found if name != own})
    return []


def read_ranges(path: Path, *ranges: tuple[int, int]) -> list[bytes]:
    """Each (start, length); shorter where the file ends first."""
    if is_remote(path):
        starts, stops = [start for start, _ in ranges], list(map(sum, ranges))
        return _bucket().cat_ranges([str(path)] * len(ranges), starts, stops, on_error="raise")
    with path.open("rb", buffering=0) as file:
        return [os.pread(file.fileno(), length, start) for start, length in ranges]


def map_file(path: Path) -> Any:
    """Its bytes; a local file's are not copied."""
    if is_remote(path) or not path.stat().st_size:
        return path.read_bytes()
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Afterwards `path` holds all of `content`, or what it held before. Hold its folder's lock."""
    if is_remote(path):
        _bucket().pipe_file(str(path), bytes(content))
        return
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    partial.replace(path)


def remove_folder(path: Path) -> None:
    if is_remote(path):
        _bucket().rm(str(path), recursive=True)
    else:
        shutil.rmtree(path)


def move_folder(path: Path, to: Path) -> None:
    """In a bucket it copies and then deletes."""
    if is_remote(path):
        _bucket().mv(str(path), str(to), recursive=True)
    else:
        path.rename(to)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(value, indent=2).encode() + b"\n")


def read_json(path: Path) -> Any:
    """None for a file that is missing or is not JSON."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def read_record(path: Path, newest_format: int) -> dict[str, Any] | None:
    """The JSON file that marks a folder as ours, if it is one."""
    record = read_json(path)
    if not isinstance(record, dict) or "lm_zoo" not in record:
        return None
    require(
        record["lm_zoo"]["format"] <= newest_format,
        f"{path.parent} was written by a newer lm-zoo; upgrade to open it",
    )
    return record


def foreign_names(record_path: Path) -> list[str]:
    """What a folder holds, but for what we leave there before its record is written."""
    ours = {LOCK, ".DS_Store", record_path.name + PARTIAL}
    return [name for name in names_in(record_path.parent) if name not in ours]


def _bucket() -> Any:
    import fsspec

    return fsspec.filesystem("gcs")
