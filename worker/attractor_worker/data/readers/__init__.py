"""One reader a format. Each gives what its file holds, and notes every choice that it made."""

from importlib import import_module

from attractor_worker.data.readers import images
from attractor_worker.data.readers.base import Block, File, Folder, Session, Sheet
from attractor_worker.data.readers.sniff import format_of

_MODULES = {"csv": "delimited", "npz": "npy"}


def read(source: File | Folder, session: Session) -> Block | Sheet:
    """A folder here is one of picture files."""
    if isinstance(source, Folder):
        return images.read(source, session)
    kind = session.format or format_of(source, session)
    session.source = session.source or kind
    if kind == "image":
        return images.read(Folder.of(source), session)
    # Imported on use: scikit-learn alone, which only LIBSVM text needs, takes a second.
    content: Block | Sheet = import_module(f"{__name__}.{_MODULES.get(kind, kind)}").read(source, session)
    return content
