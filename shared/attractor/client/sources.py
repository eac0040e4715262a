"""Files, folders, arrays and data frames, as the bytes of an upload. Nothing is parsed here."""

import io
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from attractor.arrays import as_array
from attractor.errors import InvalidInput

if TYPE_CHECKING:
    import numpy.typing as npt

_CHUNK = 2**20


class Part(NamedTuple):
    """One file field of the form. `chunks` can be called again, since an upload may be repeated."""

    field: str
    name: str
    size: int
    chunks: Callable[[], Iterator[bytes | memoryview]]


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def are_paths(source: Any, field: str = "file") -> bool:
    """Whether the source is a path or a list of paths. A list of strings given as labels is not."""
    listed = isinstance(source, list | tuple) and bool(source) and "labels" not in field
    return is_path(source) or (listed and all(map(is_path, source)))


def parts(field: str, source: Any) -> list[Part]:
    if isinstance(source, Iterator) and not isinstance(source, io.IOBase):  # Such as `Path.glob` gives.
        source = list(source)
    if are_paths(source, field):
        paths = [source] if is_path(source) else source
        return _of_paths(field, [Path(path).expanduser() for path in paths])
    if hasattr(source, "save") and hasattr(source, "getbands"):  # A Pillow image.
        picture, kind = io.BytesIO(), "tiff" if source.mode in ("CMYK", "F", "I") else "png"
        source.save(picture, kind)
        return [_of_bytes(field, f"image.{kind}", picture.getvalue())]
    return [_of_array(field, as_array(source, field))]


def _of_array(field: str, array: "npt.NDArray[Any]") -> Part:
    import numpy as np

    if array.dtype.names:  # Only NumPy's own writer knows which version of the header these names need.
        content = io.BytesIO()
        np.lib.format.write_array(content, array, (3, 0), allow_pickle=False)
        return _of_bytes(field, "table.npy", content.getbuffer())
    array, header = np.asarray(array, order="C"), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, np.lib.format.header_data_from_array_1_0(array))
    name = "array.npy" if field == "file" else f"{field}.npy"
    return _of_bytes(field, name, header.getvalue(), array.reshape(-1).view(np.uint8).data)


def _of_bytes(field: str, name: str, *pieces: bytes | memoryview) -> Part:
    def chunks() -> Iterator[memoryview]:
        for piece in pieces:
            yield from (memoryview(piece)[start : start + _CHUNK] for start in range(0, len(piece), _CHUNK))

    return Part(field, name, sum(map(len, pieces)), chunks)


def _of_paths(field: str, paths: list[Path]) -> list[Part]:
    """Several files travel end to end beside an index, which is far quicker than a part for each."""
    for path in paths:
        if not (path.is_file() or path.is_dir()):
            raise InvalidInput(f"There is no file or folder {str(path)!r}.", field=field)
    absolute = [os.path.abspath(path) for path in paths]  # noqa: PTH100 - a link keeps its own name
    root = Path(os.path.commonpath(absolute))
    found = [entry for path in absolute for entry in _walk(path, frozenset())]
    if not found:
        raise InvalidInput(f"The folder {str(paths[0])!r} holds no file.", field=field)
    name = _printable(root.name) or "files"
    whole = Part(field, name, sum(size for _, size in found), lambda: _read(found))
    if root.is_file():
        return [whole]
    skip = len(str(root.parent).rstrip(os.sep)) + 1
    index = [(_printable(path[skip:].replace(os.sep, "/")), size) for path, size in found]
    return [whole, _of_bytes(f"{field}_index", "index.json", json.dumps(index).encode())]


def _walk(path: str, above: frozenset[str]) -> Iterator[tuple[str, int]]:
    """Files in the order of their names. Links are followed, unless they form a loop."""
    if Path(path).is_file():
        yield path, Path(path).stat().st_size
    elif (real := os.path.realpath(path)) not in above:
        for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
            hidden = entry.name.startswith(".")  # It will be listed as skipped, so only its name travels.
            if hidden or entry.is_file():
                yield entry.path, 0 if hidden else entry.stat().st_size
            elif entry.is_dir():
                yield from _walk(entry.path, above | {real})


def _read(files: list[tuple[str, int]]) -> Iterator[bytes]:
    """Small files are joined, since each chunk costs a send."""
    pieces, size = [], 0
    for path, left in files:
        if not left:
            continue
        with open(path, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path for each of many files is slow
            while left:
                if not (piece := stream.read(min(left, _CHUNK))):
                    raise InvalidInput(f"{path!r} shrank while it was being uploaded. Try again.")
                pieces.append(piece)
                left, size = left - len(piece), size + len(piece)
                if size >= _CHUNK:
                    yield b"".join(pieces)
                    pieces, size = [], 0
    yield b"".join(pieces)


def _printable(name: str) -> str:
    """Bytes that the locale could not read are taken for UTF-8, which they nearly always are."""
    return name.encode(errors="surrogateescape").decode(errors="replace")
