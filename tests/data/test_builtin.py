import gzip
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from attractor.errors import InvalidInput
from attractor.plan.builtin import BUILTIN
from attractor.settings import Settings
from attractor_worker.data import builtin


@pytest.fixture
def mirror():
    servers = []

    def serve(folder):
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def test_the_catalogue_describes_the_digits(tmp_path):
    arrays, record = builtin.load("digits", Settings(home=tmp_path)), BUILTIN["digits"]
    assert arrays.x.shape == (record.rows, record.features) and arrays.x.max() == record.scale[1]
    assert np.bincount(arrays.y).tolist() == record.counts


def test_mnist_is_downloaded_once(tmp_path, mirror, reference_data, mnist):
    settings = Settings(home=tmp_path, data_path=None, data_mirror=mirror(reference_data))
    arrays = builtin.load("mnist", settings)
    assert all(np.array_equal(getattr(arrays, name), array) for name, array in mnist.items())
    assert np.bincount(arrays.y).tolist() == BUILTIN["mnist"].counts
    emptied = settings.model_copy(update={"data_mirror": mirror(tmp_path)})
    assert len(builtin.load("mnist", emptied).x) == 60_000


def test_unpacked_files_with_dots_in_their_names_are_the_same_data(tmp_path, reference_data, mnist):
    (tmp_path / "mnist").mkdir()
    for path in (reference_data / "mnist").glob("*.gz"):
        (tmp_path / "mnist" / path.stem.replace("-idx", ".idx")).write_bytes(
            gzip.decompress(path.read_bytes())
        )
    assert np.array_equal(builtin.load("mnist", Settings(home=tmp_path, data_path=tmp_path)).x, mnist["x"])


@pytest.mark.parametrize("content", [b"<html>Not found</html>", gzip.compress(b"0" * 999)[:-9]])
@pytest.mark.parametrize("download", [False, True])
def test_a_wrong_file_is_refused_and_not_kept(tmp_path, mirror, content, download):
    (tmp_path / "fashion-mnist").mkdir()
    (tmp_path / "fashion-mnist" / "train-images-idx3-ubyte.gz").write_bytes(content)
    settings = Settings(home=tmp_path, data_path=None if download else tmp_path, data_mirror=mirror(tmp_path))
    with pytest.raises(InvalidInput, match="download failed"):
        builtin.load("fashion-mnist", settings)
    assert not list(tmp_path.glob("cache/builtin/*"))


def test_a_failed_download_names_the_way_round(tmp_path, mirror):
    with pytest.raises(InvalidInput, match="ATTRACTOR_DATA_PATH"):
        builtin.load("mnist", Settings(home=tmp_path, data_path=None, data_mirror=mirror(tmp_path)))
