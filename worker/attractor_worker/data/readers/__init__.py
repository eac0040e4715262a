"""There is one module for each format. It returns the file's content, and notes each choice it made."""

from importlib import import_module

from attractor_worker.data.readers import images, npy
from attractor_worker.data.readers.base import Block, File, Folder, Reader, Sheet, Variable
from attractor_worker.data.readers.sniff import TEXT_FORMATS, binary_format, text_format
from attractor_worker.data.readers.text import Text


def read(source: File | Folder | Variable, reader: Reader) -> Block | Sheet:
    """A folder here is one of picture files, and a file of several arrays has already been taken apart."""
    if isinstance(source, Variable):
        return npy.content(source, reader)
    given = None if reader.options.format in ("npz", "matlab") else reader.options.format
    kind = "image" if isinstance(source, Folder) else given or binary_format(source)
    if isinstance(source, Folder) or kind == "image":
        reader.source = reader.source or kind
        return images.read(source if isinstance(source, Folder) else Folder.of(source), reader)
    opened = Text.of(source, reader) if kind in (None, *TEXT_FORMATS) else source
    if isinstance(opened, Text):
        kind = kind or text_format(opened, reader)
    reader.source = reader.source or kind
    # Imported on use: scikit-learn alone, which only LIBSVM text needs, takes a second.
    module = import_module(f"{__name__}.{'delimited' if kind == 'csv' else kind}")
    content: Block | Sheet = module.read(opened, reader)
    return content
