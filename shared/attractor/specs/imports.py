"""What an upload may say about how its files are to be read."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from attractor.specs.base import JobSpec, Name, Spec

Role = Literal["file", "labels", "test", "test_labels", "mask", "targets"]
Format = Literal[
    "csv", "excel", "parquet", "arff", "libsvm", "idx", "npy", "npz", "matlab", "fasta", "grid", "image"
]
Text = Annotated[str, Field(max_length=1000)]


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | int) else given


def _as_text(given: Any) -> Any:
    return str(given) if type(given) is int else given


def _as_size(given: Any) -> Any:
    return "x".join(map(str, given)) if isinstance(given, list | tuple) else given


def _size(text: str) -> str:
    sides = re.sub(r"^(\d+x\d+)x3$", r"\1", text.lower()).split("x")
    if text != "none" and not (len(sides) == 2 and all(s.isdecimal() and 0 < int(s) <= 2048 for s in sides)):
        raise ValueError(
            "Give height and width, each up to 2048, as in `28x28` or, for colour, `32x32x3`; or `none`"
        )
    return text.lower()


def _pair(given: Any) -> Any:
    return given.split(",") if isinstance(given, str) else given


def _two_levels(levels: tuple[float, float]) -> tuple[float, float]:
    if levels[0] == levels[1]:
        raise ValueError("Background and full ink must differ")
    return levels


def _factors(given: Any) -> Any:
    """`mass=1000`, or a bare number for every column."""
    if isinstance(given, dict):
        return given
    pairs = (str(each).rpartition("=") for each in (given if isinstance(given, list) else [given]))
    return {column or "*": factor for column, _, factor in pairs}


def _separator(given: Any) -> Any:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given) if isinstance(given, str) else given


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, UnicodeError):
        raise ValueError("No text encoding has this name. Try `utf-8` or `cp1252`") from None


ColumnName = Annotated[Text, BeforeValidator(_as_text)]
ColumnNames = Annotated[list[ColumnName], BeforeValidator(_listed), Field(max_length=10_000)]


class Reading(Spec):
    """The reader makes these choices itself and lists them in its notes. Each option overrides one."""

    format: Format | None = Field(
        None, description="The file's format. By default it is detected from the content."
    )
    label: ColumnName | None = Field(
        None,
        description="The label column, by name or by position (0 is the first, -1 the last), or `none`. "
        "For a folder of images, `none` ignores the class folders.",
    )
    groups: ColumnName | None = Field(
        None,
        description="The column that names each row's subject, such as a patient. Rows of one subject stay "
        "together in every split and fold. By default an obvious one is used; `none` uses none.",
    )
    time: ColumnName | None = Field(
        None,
        description="A column of dates or numbers. The latest rows are held out, in splits and in folds.",
    )
    weights: ColumnName | None = Field(
        None,
        description="The column that says how much each row counts when a classifier learns it. By default, "
        "only weights that an ARFF or Orange file declares are used; `none` uses none.",
    )
    keep: ColumnNames = Field(
        [], description="Columns to learn from although they look like row numbers or names."
    )
    drop: ColumnNames = Field([], description="Columns to leave out.")
    categories: ColumnNames = Field([], description="Columns whose values are categories, even if numbers.")
    missing: ColumnNames | None = Field(
        None,
        description="The texts that mark a missing value, in addition to an empty cell. The default is "
        "`NA`, `NaN`, `?` and similar marks.",
    )
    test_split: Literal["test", "validation"] | None = Field(
        None,
        description="Which of an upload's named splits gives the test rows. The default is `test`, if "
        "there is one.",
    )
    header: bool | None = Field(None, description="Whether the table starts with a row of column names.")
    skip_rows: int | None = Field(
        None, ge=0, le=1000, description="How many rows to skip above the table and its header."
    )
    sheet: Text | None = Field(None, description="The workbook's sheet. By default, the largest.")
    array: Text | None = Field(
        None, description="The array of an `.npz` or MATLAB file that holds the rows, where that is unclear."
    )
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-~]$"), BeforeValidator(_separator)] | None = Field(
        None, description="The character between cells, or `tab` or `space`."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = Field(
        None, description="The text encoding, such as `cp1252`."
    )
    index_base: int | None = Field(None, ge=0, le=1, description="LIBSVM text: the first feature's index.")
    features: int | None = Field(
        None, ge=1, le=2**22, description="LIBSVM text: how many features there are."
    )
    shape: Annotated[Text, BeforeValidator(_as_size), AfterValidator(_size)] | None = Field(
        None,
        description="The pictures' height and width, as in `28x28`, or `32x32x3` for colour. Picture files "
        "are scaled to this size, and flat rows are folded into it. `none` says that the rows are not "
        "pictures.",
    )
    colour: bool | None = Field(
        None, description="Keep the three channels. By default they are kept if the pictures have colour."
    )
    scale: Annotated[tuple[float, float], BeforeValidator(_pair), AfterValidator(_two_levels)] | None = Field(
        None, description="The values of background and of full ink, as `0,255`."
    )
    transpose: bool | None = Field(
        None, description="The images are stored column by column, as in EMNIST. It is saved with the data."
    )
    frame: bool | None = Field(
        None,
        description="Make new pictures look like the training pictures, by cropping, scaling and centring "
        "them and correcting their polarity, contrast and stroke width. It is on if the training pictures "
        "share a framing.",
    )
    invert: bool = Field(False, description="Swap dark and light.")
    multiply: Annotated[dict[Text, float], BeforeValidator(_factors)] = Field(
        {},
        description="Multiply values to change their units. Write `mass=1000` for one column, or just "
        "a number for all columns.",
    )
    unknown: Text | None = Field(
        None, description="Picture files: the colour of unknown pixels, as `red`, `#ff00ff` or `transparent`."
    )

    @property
    def size(self) -> tuple[int, ...] | None:
        return tuple(map(int, self.shape.split("x"))) if self.shape and "x" in self.shape else None


def for_targets(options: Reading) -> Reading:
    """The user's options describe the rows.

    The targets are another file, and all its columns are recalled.
    """
    return Reading(label="none", groups="none", frame=False, encoding=options.encoding)


class Upload(Spec):
    """What arrived in one field of a form. The files of a folder lie end to end, beside an index."""

    name: str
    size: int = Field(ge=0)
    files: int = Field(1, ge=1)
    folder: bool = False
    checksum: str | None = Field(None, description="The BLAKE3 hash of the bytes.")


def upload_key(job_id: str, part: str) -> str:
    """`part` is a role, or `ROLE_index` for a folder's list of names and sizes."""
    return f"scratch/{job_id}/{part}"


def own_name(file_name: str) -> str:
    """A name for what a file holds: its own, without folders and endings."""
    name = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", re.split(r"[/\\]", file_name)[-1])
    return re.sub(r"(?i)(\.[a-z]\w{1,10})?(\.(gz|bz2|xz))?$", "", name).strip()[:190] or "data"


class Import(JobSpec):
    """Reads an upload. Only the upload routes submit this kind."""

    kind: Literal["import"] = "import"
    name: Name | None = Field(None, description="By default, the file's own name.")
    makes: Literal["dataset", "model", "copy"] = Field("dataset", description="`copy` is of a built-in set.")
    type: Literal["rbm"] | None = Field(None, description="The model that bare weights belong to.")
    uploads: dict[Role, Upload] = {}
    keep_upload: bool = Field(
        False, description="Keep the files until this job or its data set is deleted, to be read again."
    )
    read: Reading = Field(default_factory=Reading)
