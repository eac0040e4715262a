"""One module a format. Each gives what its file holds, and notes every choice that it made."""

from importlib import import_module

from attractor_worker.data.readers import images
from attractor_worker.data.readers.base import Block, File, Folder, Reader, Sheet
from attractor_worker.data.readers.sniff import format_of


def read(source: File | Folder, reader: Reader) -> Block | Sheet:
    """A folder here is one of picture files, and an .npz has already been taken apart."""
    given = "npy" if reader.options.format == "npz" else reader.options.format
    kind = "image" if isinstance(source, Folder) else given or format_of(source, reader)
    reader.source = reader.source or kind
    if kind == "image":
        return images.read(source if isinstance(source, Folder) else Folder.of(source), reader)
    # Imported on use: scikit-learn alone, which only LIBSVM text needs, takes a second.
    module = import_module(f"{__name__}.{'delimited' if kind == 'csv' else kind}")
    content: Block | Sheet = module.read(source, reader)
    return content
