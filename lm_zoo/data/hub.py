"""Files from the Hugging Face hub, through its client and its cache."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lm_zoo.data.files import file_format
from lm_zoo.data.tables import TABLES
from lm_zoo.errors import UserError

_DATASET = re.compile(
    r"hf://datasets/([^/]+/[^/@]+)(?:@(refs/convert/[\w.-]+|refs/pr/\d+|[^/]+))?/(.+)"
)


def fetch_dataset(source: str) -> tuple[Path, str]:
    """Downloads hf://datasets/OWNER/NAME[@REVISION]/GLOB; gives the folder and the glob."""
    match = _DATASET.fullmatch(source)
    if not match:
        raise UserError(
            f"{source} must read hf://datasets/OWNER/NAME/GLOB, with a glob such as data/*.parquet"
        )
    name, revision, pattern = match.groups()
    # The hub's * crosses folders, so a glob of files must be kept from reaching below its depth.
    wanted = pattern.replace("**/", "*").rstrip("/")
    is_shallow = "**" not in pattern and file_format(Path(pattern))[0] in {*TABLES, ".txt", ".bin"}
    with _naming_errors(source):
        folder = _download(
            name,
            repo_type="dataset",
            revision=revision and urllib.parse.unquote(revision),
            allow_patterns=[wanted, f"{wanted}/*"],
            ignore_patterns=["*/" * len(Path(pattern).parts) + "*"] if is_shallow else None,
        )
    return Path(folder), pattern


def fetch_model(source: str, filenames: list[str]) -> Path:
    """Downloads those of the files that hf:NAME[@REVISION] has; gives the folder."""
    name, _, revision = source.removeprefix("hf:").partition("@")
    with _naming_errors(source):
        return Path(_download(name, revision=revision or None, allow_patterns=filenames))


def _download(name: str, **options: Any) -> str:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import tqdm

    class LateBar(tqdm):
        """Files that are already cached show no progress bar."""

        def __init__(self, *arguments: Any, **settings: Any) -> None:
            super().__init__(*arguments, **{**settings, "delay": 2})

    return snapshot_download(name, tqdm_class=LateBar, **options)


@contextlib.contextmanager
def _naming_errors(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client lets through whatever its HTTP library raises
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"cannot fetch {what}; check its name and your access: {cause}") from None
