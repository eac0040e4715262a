"""`attractor data`: add, list, show and delete data sets."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from attractor.cli.connect import connect
from attractor.cli.reading import ReadingFlags, options
from attractor.cli.show import (
    Json,
    Out,
    Owner,
    follow,
    print_job,
    print_json,
    print_notes,
    print_owned,
    print_rows,
    save,
    say,
)
from attractor.client import Client
from attractor.client.datasets import Dataset
from attractor.client.job import Job
from attractor.client.upload import check_read

app = App(name="data", help="Add, list and delete data sets.")


@app.command
def add(
    *paths: Annotated[Path, Parameter(required=True)],
    name: str | None = None,
    labels: Path | None = None,
    test: Path | None = None,
    test_labels: Path | None = None,
    targets: Path | None = None,
    keep_upload: Annotated[bool, Parameter(negative=())] = False,
    read: ReadingFlags = None,
    json: Json = False,
    out: Out = None,
) -> None:
    """Upload data, and show what was read.

    Parameters
    ----------
    paths
        CSV, TSV, xlsx, Parquet, ARFF, LIBSVM text, IDX, .npy, .npz, .mat, FASTA, patterns drawn as text,
        images, or a folder or zip of images.
    name
        What specs will call it. By default, the file's own name.
    labels
        A file with one label for each row.
    test
        Test rows. Without them, a job holds some rows out.
    test_labels
        Their labels.
    targets
        What each row recalls in a memory of pairs: a file or folder with as many rows.
    keep_upload
        Keep the files on the service, for `attractor data reread`.
    """
    with connect() as lab:
        files = {"labels": labels, "test": test, "test_labels": test_labels, "targets": targets}
        job = lab.datasets.submit(list(paths), name, keep_upload=keep_upload, **files, **options(read))
        _show_import(lab, job, json, out)


@app.command
def reread(
    dataset: str,
    /,
    *,
    name: str | None = None,
    read: ReadingFlags = None,
    json: Json = False,
    out: Out = None,
) -> None:
    """Read a set's kept upload again. The flags change the choices that it was read with.

    Parameters
    ----------
    dataset
        A set that was added with --keep-upload, or on the page Data.
    name
        By default, the result is a new version under the same name.
    """
    with connect() as lab:
        _show_import(lab, lab.datasets.submit_reread(dataset, name, **options(read)), json, out)


def _show_import(lab: Client, job: Job, json: bool, out: Path | None) -> None:
    job = check_read(follow(job))
    if json:
        print_json(lab.datasets.of_job(job))
    else:
        print_job(job)
        if "preview" in job.outcome().figures and not out:
            say(f"To see the images: attractor show {job.id} --out FOLDER", "dim")
    if out:
        save(job, out)


@app.default
@app.command(name="list")
def list_sets(*, owner: Owner = None, json: Json = False) -> None:
    """List the added sets, newest first, and the built-in ones."""
    with connect() as lab:
        sets = lab.datasets.list(owner=owner)
    if json:
        print_json(sets)
    else:
        _print_sets(sets)


@app.command
def show(name: str, /, *, json: Json = False) -> None:
    """Show a set's size, classes and columns, and the choices that were made in reading it."""
    with connect() as lab:
        found = lab.datasets.get(name)
    if json:
        print_json(found)
        return
    _print_sets([found])
    if found.classes:
        print_rows(["class", "rows"], zip(found.classes, found.counts, strict=True))
    if found.columns and not found.shape:
        print_rows(
            ["column", "holds"], [[c.name, ", ".join(c.categories or ["numbers"])] for c in found.columns]
        )
    print_notes(found)


@app.command
def delete(*names: Annotated[str, Parameter(required=True)]) -> None:
    """Delete a name's newest version, or by id a set under all its names. Models keep working."""
    with connect() as lab:
        for name in names:
            lab.datasets.delete(name)
            say(f"Deleted {name}.")


def _print_sets(sets: list[Dataset]) -> None:
    rows = []
    for each in sets:
        size = each.picture_size if each.shape else each.features
        rows.append([each.name, each.rows, each.test_rows, size, len(each.classes), each.id])
    print_owned(["name", "rows", "test rows", "features", "classes", "id"], rows, sets)
