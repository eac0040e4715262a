"""A file's format, from its content. Its name is not to be trusted."""

import re
import zipfile
from functools import lru_cache

import chardet

from attractor.errors import InvalidInput
from attractor_models.preprocessing.picture_files import is_picture
from attractor_worker.data.readers.base import File, Reader, failed_download, unreadable
from attractor_worker.data.readers.grid import is_drawn
from attractor_worker.data.readers.text import Text

TEXT_FORMATS = ("csv", "arff", "libsvm", "fasta", "grid")
_READ = {
    "application/x-numpy-data": "npy",
    "application/vnd.apache.parquet": "parquet",
    "application/x-ole-storage": "excel",
}
_NOT_READ = {
    "application/zip": "an archive inside another",
    "application/pdf": "a PDF document",
    "application/vnd.hdfgroup.hdf5": "an HDF5 file",
    "application/x-matlab-data": "a MATLAB file inside an .npz",
    "image/heic": "a HEIC photo",
    "image/heif": "a HEIC photo",
} | dict.fromkeys(
    ("application/vnd.rar", "application/x-7z-compressed", "application/zstd"),
    "an archive of a kind that is not read",
)
_ZIPPED = re.compile(r"\bzip|officedocument|opendocument|(java|package)-archive")
# These have no media type.
_IDX = re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]")
_UNREGISTERED = {
    "a pickle, which can run code and is never loaded": re.compile(rb"\x80[\x02-\x05]"),
    "a safetensors file (`attractor models add` takes a model)": re.compile(rb"(?s)....\0\0\0\0\{"),
}
_REMEDY = "Save it as CSV, xlsx, Parquet, .npy, .npz, .mat, ARFF, LIBSVM text, IDX, PNG or JPEG."

_HEAD = 2**16
_WEB_PAGE = re.compile(r"(?im)\s*<(!doctype|!--|\?xml|(html|head|body|meta)[\s>][^,;\t\n]*(<|$))")
_TEXTS_NOT_READ = {
    "JSON": re.compile(r'\s*(\{\s*"|\[\s*[\[{])'),
    "a Matrix Market file": re.compile("%%MatrixMarket"),
}
_OTHER_SEQUENCES = re.compile(r"# STOCKHOLM \d|CLUSTAL[ W]|@.*+\n[A-Za-z]++\n\+")
_FASTA = re.compile(r"\s*+([;#].*+\s++)*+>.*+\s++[A-Za-z.*?~ -]++(\n|$)")
_ARFF = re.compile(r"(?im)^[ \t]*+@(relation|attribute)\s")
_LIBSVM = re.compile(
    r"(?m)^[ \t]*+[-+.,\deE]++([ \t]+qid:\d+)?[ \t]++\d++:[-+.\deE]++([ \t]+\d+:|[ \t]*(#|$))"
)
_PAIRS = re.compile(r"\s*+([^\s:,;]++(\s++|$))?(\d++:[-+.\deE]++\s*+)*+(#.*)?\s*")
_TWO_PAIRS = re.compile(r"(?<!\d)\d++:[-+.\deE]++[ \t]++\d++:")
_NO_CLOCK_TIME = re.compile(r":(?![0-5]\d\b)")


def media_type(file: File) -> str:
    return _media_type(file.head(1024))


@lru_cache(maxsize=16)
def _media_type(head: bytes) -> str:
    """Naming one encoding spares chardet its search among the others."""
    return chardet.detect(head, include_encodings=["utf-8"], no_match_encoding=None)["mime_type"] or ""


def binary_format(file: File) -> str | None:
    """None for what may be text."""
    head, media = file.head(_HEAD), media_type(file)
    refuse_placeholders(file.name, head)
    if zip_format(file) == "excel":
        return "excel"
    if kind := _READ.get(media) or ("idx" if _IDX.match(head) else None):
        return kind
    unregistered = (what for what, signature in _UNREGISTERED.items() if signature.match(head))
    if what := _NOT_READ.get(media) or next(unregistered, None):
        raise InvalidInput(f"{file.name!r} is {what}. {_REMEDY}")
    return "image" if is_picture(head) else None


def text_format(text: Text, reader: Reader) -> str:
    lines, like = text.head(_HEAD), reader.like
    head = "".join(lines)
    for what, start in _TEXTS_NOT_READ.items():
        if start.match(head):
            raise InvalidInput(f"{text.name!r} is {what}. {_REMEDY}")
    if _OTHER_SEQUENCES.match(head):
        raise InvalidInput(
            f"{text.name!r} holds sequences as Stockholm, Clustal or FASTQ. Save them as FASTA."
        )
    if "@" in head and _ARFF.search(head):
        return "arff"
    if ":" in head and (_LIBSVM.search(head) or _are_pairs_without_numeric_labels(lines, head)):
        return "libsvm"
    # A row of zeros is a bare label, so a file of new rows may show no pair at all.
    if like and like.index_base is not None and re.fullmatch(r"([-+.\d]+ *\n)+", head):
        return "libsvm"
    if reader.of_labels or reader.options.delimiter or (like and like.features == 1):
        return "csv"
    return "fasta" if _FASTA.match(head) else "grid" if is_drawn(lines) else "csv"


def _are_pairs_without_numeric_labels(lines: list[str], head: str) -> bool:
    """A table of times, such as `Monday 9:30 17:45`, has the same form."""
    whole = lines[:-1] or lines
    return all(map(_PAIRS.fullmatch, whole)) and bool(_TWO_PAIRS.search(head) and _NO_CLOCK_TIME.search(head))


def refuse_placeholders(name: str, head: bytes) -> None:
    text = head.decode("utf-8-sig", "replace")
    if not text.strip():
        raise failed_download(name, "is empty")
    if _WEB_PAGE.match(text):
        raise failed_download(name, "is a web page, not data")
    if re.fullmatch(r"[45]\d\d:? [A-Z][A-Za-z ]+\s*", text):
        raise failed_download(name, "holds only a web server's refusal")
    if text.startswith("version https://git-lfs"):
        raise failed_download(name, "is a Git LFS pointer, not the data that it stands for")


def zip_format(file: File) -> str | None:
    """`excel`, `npz`, or `archive` for any other zip. None for a file that is no zip."""
    if not _ZIPPED.search(media_type(file)):
        return None
    try:
        with zipfile.ZipFile(file.path) as archive:
            names = archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise unreadable(file.name, "a zip", error) from None
    if any(name.endswith("/data.pkl") for name in names):
        raise InvalidInput(f"{file.name!r} is a pickle from torch.save, which is never loaded. {_REMEDY}")
    if {"mimetype", "content.xml"} <= set(names) or "xl/workbook.bin" in names:
        raise InvalidInput(f"{file.name!r} is a workbook of a kind that is not read. Save it as xlsx or CSV.")
    if "xl/workbook.xml" in names:
        return "excel"
    is_npz = names and all(name.endswith(".npy") and "/" not in name for name in names)
    return "npz" if is_npz else "archive"
