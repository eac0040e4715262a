"""A file's format, from its content. Its name is not to be trusted."""

import re
import zipfile

from attractor.errors import InvalidInput
from attractor_worker.data.readers.base import File, Reader, failed_download, unreadable

PICTURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|BM....\0\0\0\0|II[*+]\0|MM\0[*+]|RIFF....WEBP|....ftypavi[fs]"
    rb"|P[1-6]\s+(#.*?\n\s*)?\d+\s+\d+\s",
    re.DOTALL,
)
_BINARY = {
    "npy": re.compile(rb"\x93NUMPY"),
    "parquet": re.compile(rb"PAR1"),
    "idx": re.compile(rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]"),
    "excel": re.compile(rb"\xd0\xcf\x11\xe0"),
    "image": PICTURE,
}
_UNSUPPORTED = {
    "a pickle, which can run code and is never loaded": rb"\x80[\x02-\x05]",
    "an archive inside another": rb"PK\x03\x04",
    "a PDF document": rb"%PDF-",
    "an HDF5 file": rb"\x89HDF",
    "a HEIC photo": rb"....ftyp(heic|heix|mif1)",
    "an archive of a kind that is not read": rb"Rar!|7z\xbc\xaf|\x28\xb5\x2f\xfd",
    "a safetensors file (`attractor models add` takes a model)": rb"....\0\0\0\0\{",
    "JSON": rb"\s*(\{\s*\"|\[\s*[\[{])",
}
_REMEDY = "Save it as CSV, xlsx, Parquet, .npy, .npz, .mat, ARFF, LIBSVM text, IDX, PNG or JPEG."
_WEB_PAGE = re.compile(
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|\?xml|(html|head|body|meta)[\s>][^,;\t\n]*(<|$))", re.M
)
_ARFF = re.compile(rb"(?im)(^|\r)(\xef\xbb\xbf)?[ \t]*@(relation|attribute)\s")
_FASTA = re.compile(rb"(\xef\xbb\xbf)?\s*+([;#][^\r\n]*+\s++)*+>[^\r\n]*+\s++[A-Za-z.*?~ -]++([\r\n]|$)")
_LIBSVM = re.compile(
    rb"(?m)^(\xef\xbb\xbf)?[ \t]*[-+.,\deE]+([ \t]+qid:\d+)?[ \t]+\d+:[-+.\deE]+([ \t]+\d+:|[ \t]*(#|\r|$))"
)


def format_of(file: File, reader: Reader) -> str:
    head = file.head(2**16)
    refuse_placeholders(file.name, head)
    if zip_format(file) == "excel":
        return "excel"
    for kind, signature in _BINARY.items():
        if signature.match(head):
            return kind
    for what, signature_text in _UNSUPPORTED.items():
        if re.match(signature_text, head, re.DOTALL):
            raise InvalidInput(f"{file.name!r} is {what}. {_REMEDY}")
    if _FASTA.match(head):
        return "fasta"
    if _ARFF.search(head):
        return "arff"
    # A row of zeros is a bare label, so a file of new rows may show no pair at all.
    expected = reader.like and reader.like.index_base is not None
    all_bare = expected and re.fullmatch(rb"([-+.\d]+ *\r?\n)+", head)
    return "libsvm" if all_bare or _LIBSVM.search(head) else "csv"


def refuse_placeholders(name: str, head: bytes) -> None:
    if not head.strip():
        raise failed_download(name, "is empty")
    if _WEB_PAGE.match(head):
        raise failed_download(name, "is a web page, not data")
    if re.fullmatch(rb"[45]\d\d:? [A-Z][A-Za-z ]+\s*", head):
        raise failed_download(name, "holds only a web server's refusal")
    if head.startswith(b"version https://git-lfs"):
        raise failed_download(name, "is a Git LFS pointer, not the data that it stands for")


def zip_format(file: File) -> str | None:
    """`excel`, `npz`, or `archive` for any other zip. None for a file that is no zip."""
    if file.head(4) not in (b"PK\3\4", b"PK\5\6"):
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
