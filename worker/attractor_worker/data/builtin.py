"""The built-in data sets. Each is read and checked once, then kept in the home's cache."""

import gzip
import hashlib
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from safetensors import SafetensorError

from attractor.checksums import Damaged, metadata
from attractor.errors import InvalidInput
from attractor.settings import Settings
from attractor.store.blobs import Blobs
from attractor.store.files import checked
from attractor_worker.data.arrays import Array, Arrays

_HOSTS = {
    "mnist": "https://ossci-datasets.s3.amazonaws.com/mnist",
    "fashion-mnist": "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
}
_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
# These are checksums of the unpacked files, because different tools gzip a file differently.
_SHA256 = {
    "mnist": (
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion-mnist": (
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}


def random_patterns(rows: int, features: int, seed: int) -> Arrays:
    bits = np.random.default_rng(seed).integers(0, 2, (rows, features), dtype=np.int8)
    return Arrays(2 * bits - 1)


def load(name: str, settings: Settings) -> Arrays:
    return Arrays.load(_cached(name, settings))


def content_hash(name: str, settings: Settings) -> str:
    if name in _SHA256:
        return hashlib.sha256("".join(_SHA256[name]).encode()).hexdigest()
    arrays = load(name, settings)
    return hashlib.sha256(arrays.x.tobytes() + np.asarray(arrays.y).tobytes()).hexdigest()


def _cached(name: str, settings: Settings) -> Path:
    """A copy that is missing or damaged is made again."""
    key = f"builtin/{name}.safetensors"
    path, arrays = settings.home / "cache" / key, None
    with suppress(FileNotFoundError, Damaged):
        if "checksum" in metadata(checked(path)):
            return path
        arrays = _published(name, path)
    with Blobs(settings.folder("cache")).write(key) as draft:
        (arrays or (_digits() if name == "digits" else _mnist_like(name, settings))).save(draft)
    return path


def _published(name: str, path: Path) -> Arrays | None:
    """A copy of format 1 has no checksum. If it gives the published files back, it needs no new download."""
    with suppress(SafetensorError, TypeError, ValueError, AttributeError):
        arrays, digests = Arrays.load(path), []
        for part, shape in zip(list(vars(arrays).values())[:4], 2 * [(-1, 28, 28), (-1,)], strict=True):
            values = part.astype(np.uint8).reshape(shape)
            header = np.array([0x800 + values.ndim, *values.shape], ">i4").tobytes()
            is_exact = np.array_equal(values.ravel(), part.ravel())
            digests.append(is_exact and hashlib.sha256(header + values.tobytes()).hexdigest())
        return arrays if tuple(digests) == _SHA256.get(name) else None
    return None


def _digits() -> Arrays:
    from sklearn.datasets import load_digits  # It takes a second to import, and is needed only once.

    x, y = load_digits(return_X_y=True)
    return Arrays(np.ascontiguousarray(x, np.uint8), y.astype(np.int64))


def _mnist_like(name: str, settings: Settings) -> Arrays:
    x, y, test_x, test_y = (
        _checked(name, file, digest, settings) for file, digest in zip(_FILES, _SHA256[name], strict=True)
    )
    images, labels = 16, 8  # The lengths of the IDX headers, which the checksums fix.
    return Arrays(
        x[images:].reshape(-1, 784),
        y[labels:].astype(np.int64),
        test_x[images:].reshape(-1, 784),
        test_y[labels:].astype(np.int64),
    )


def _checked(name: str, file: str, digest: str, settings: Settings) -> Array:
    source, content = _fetch(name, file, settings)
    try:
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error):
        content = b""
    if hashlib.sha256(content).hexdigest() != digest:
        message = f"{source} is not the published file; probably its download failed. Fetch it again."
        raise InvalidInput(message, field="data.name")
    return np.frombuffer(content, np.uint8)


def _fetch(name: str, file: str, settings: Settings) -> tuple[str, bytes]:
    remedy = f"Put the four IDX files in $ATTRACTOR_DATA_PATH/{name}/ on the workers."
    if settings.data_path:
        pattern = file.replace("-idx", "[-.]idx") + "*"
        for path in sorted((settings.data_path / name).glob(pattern)):
            if path.is_file():
                return path.name, path.read_bytes()
        raise InvalidInput(f"{file} is missing. {remedy}", field="data.name")
    host = f"{settings.data_mirror.rstrip('/')}/{name}" if settings.data_mirror else _HOSTS[name]
    url = f"{host}/{file}.gz"
    import httpx2  # Few workers ever download, and each would pay for it at its start.

    try:
        return url, httpx2.get(url, follow_redirects=True, timeout=30).raise_for_status().content
    except httpx2.HTTPError as error:
        raise InvalidInput(f"{url} could not be downloaded ({error}). {remedy}", field="data.name") from None
