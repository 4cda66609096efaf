"""TFDS and the hub, on this machine alone: a data set built here, and a server on loopback."""

import hashlib
import http.server
import io
import json
import threading
import urllib.parse

import pyarrow
import pyarrow.parquet
import pytest

import lm_zoo
from tests.helpers import documents, losses, prose, run, tiny_config, train_flags

TEXTS = [prose(400, seed) for seed in range(12)]
COMMIT = "a" * 40


@pytest.fixture
def files(tmp_path):
    (tmp_path / "files").mkdir()
    for index, text in enumerate(TEXTS):
        (tmp_path / "files" / f"{index:02}.txt").write_text(text)
    return tmp_path / "files"


@pytest.fixture
def local_tfds(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setattr(tfds.core.constants, "DATA_DIR", str(tmp_path / "tfds"))  # read at import
    with tfds.core.registered.skip_registration():

        class ZooProse(tfds.core.GeneratorBasedBuilder):
            VERSION = tfds.core.Version("1.0.0")

            def _info(self):
                features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
                return tfds.core.DatasetInfo(
                    builder=self, features=features, disable_shuffling=True
                )

            def _split_generators(self, _):
                return {"train": self._generate_examples()}

            def _generate_examples(self):
                yield from enumerate({"text": text} for text in TEXTS)

    ZooProse(data_dir=tmp_path / "tfds", file_format="array_record").download_and_prepare()


@pytest.fixture
def hub(tmp_path):
    """The environment that points the hub's client at a stand-in holding one data set."""
    stored = {"README.md": b"not data", "data/test.parquet": b"never to be fetched"}
    stored["data/train-old/test.parquet"] = b"below the glob, whose * crosses no folder"
    for index, texts in enumerate((TEXTS[:5], TEXTS[5:])):
        pyarrow.parquet.write_table(pyarrow.table({"text": texts}), out := io.BytesIO())
        stored[f"data/train-{index}.parquet"] = out.getvalue()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = urllib.parse.unquote(urllib.parse.urlsplit(self.path).path)
            if "/zoo/prose" not in path:
                self.send_error(404)
                return
            if "/tree/" in path:
                entry = {"type": "file", "oid": COMMIT}
                reply = [{**entry, "path": name, "size": len(x)} for name, x in stored.items()]
            else:
                siblings = [{"rfilename": name} for name in stored]
                reply = {"id": "zoo/prose", "sha": COMMIT, "siblings": siblings}
            body = stored.get(path.partition(f"/resolve/{COMMIT}/")[2], json.dumps(reply).encode())
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hf"),
        }
        server.shutdown()


def test_tfds_trains_as_files_do(files, local_tfds, tmp_path):
    lm_zoo.train(tiny_config(files), tmp_path / "from_files")
    lm_zoo.train(tiny_config("tfds:zoo_prose:train"), tmp_path / "from_tfds")
    assert losses(tmp_path / "from_tfds") == losses(tmp_path / "from_files")

    assert documents("tfds:zoo_prose:1.0.0:train[2:4]") == TEXTS[2:4]
    for source, message in {"tfds:zoo_prose": "NAME:SPLIT", "tfds:zoo_prose:test": "test"}.items():
        with pytest.raises(lm_zoo.UserError, match=message):
            documents(source)


def test_parquet_from_the_hub_trains_as_files_do(files, hub, tmp_path):
    source = "hf://datasets/zoo/prose@refs/convert/parquet/data/train-*.parquet"
    run(*train_flags(files, tmp_path / "from_files"))
    run(*train_flags(source, tmp_path / "from_hub"), env=hub)
    assert losses(tmp_path / "from_hub") == losses(tmp_path / "from_files")
    assert not list((tmp_path / "hf").rglob("test.parquet"))

    prepare = ("prepare", "--config=gpt2/tiny")
    run(*prepare, f"--config.data.train={source}", env=hub | {"HF_HUB_OFFLINE": "1"})
    _, log = run(*prepare, "--config.data.train=hf://datasets/no/such/*", env=hub, status=2)
    assert log.startswith("lm-zoo: cannot fetch hf://datasets/no/such/*")
