"""`attractor models`: use, list, save, add and delete saved models."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, Parameter

from attractor.cli.connect import connect
from attractor.cli.reading import ReadingFlags, options
from attractor.cli.show import (
    Json,
    Owner,
    err,
    follow,
    plain,
    print_job,
    print_json,
    print_owned,
    print_rows,
    say,
)
from attractor.client.models import Model
from attractor.client.upload import check_read
from attractor.errors import InvalidInput

app = App(name="models", help="Use, list, save and delete saved models.")

Paths = Annotated[
    Path, Parameter(required=True, help="New rows or images: a file, several images, or a folder.")
]
ModelName = Annotated[str, Parameter(help="A saved model's name or id.")]
# The file that an action writes when `--out` is a folder. Its stem names the array or table in the result.
_FILES = {
    "predict": "predictions.csv",
    "scores": "scores.csv",
    "probabilities": "probabilities.csv",
    "recall": "recalled.npy",
    "search": "best.csv",
    "replay": "replay.npy",
    "encode": "codes.npy",
    "sample": "samples.csv",
    "score_samples": "log_probabilities.csv",
}


@app.command
def predict(
    model: ModelName,
    /,
    *paths: Paths,
    out: Path | None = None,
    labels: Path | None = None,
    read: ReadingFlags = None,
    json: Json = False,
) -> None:
    """Predict the labels of new rows.

    Parameters
    ----------
    out
        The CSV file to write the predictions to.
    labels
        A file of true labels, to score the predictions.
    """
    _apply("predict", model, paths, out, json, labels=labels, **options(read))


@app.command
def scores(
    model: ModelName, /, *paths: Paths, out: Path | None = None, read: ReadingFlags = None, json: Json = False
) -> None:
    """Give new rows a score for each class, and write them to a .csv or .npy file."""
    _apply("scores", model, paths, out, json, **options(read))


@app.command
def probabilities(
    model: ModelName, /, *paths: Paths, out: Path | None = None, read: ReadingFlags = None, json: Json = False
) -> None:
    """Give new rows a probability for each class, and write them to a .csv or .npy file."""
    _apply("probabilities", model, paths, out, json, **options(read))


@app.command
def recall(
    model: ModelName,
    /,
    *paths: Paths,
    out: Path | None = None,
    mask: Path | None = None,
    damage: str | None = None,
    clamp: Annotated[bool, Parameter(negative="--no-clamp")] = True,
    restore: Annotated[bool, Parameter(negative="--no-restore")] = True,
    k: Annotated[int | None, Parameter(name=["--k", "-k"])] = None,
    read: ReadingFlags = None,
    json: Json = False,
) -> None:
    """Restore damaged images or rows, and say which stored pattern each one is.

    Parameters
    ----------
    out
        The folder for the restored images and matches.csv, or a .csv or .npy file for the rows alone.
    mask
        An image or array that is white where values are unknown, or a folder with one for each image.
    damage
        Damage the images first, to test the memory: mask, erase, flip, noise or downscale.
    clamp
        Keep the known values fixed while the unknown ones are filled in.
    restore
        Reframe each cue, detect covered parts and match it. Without this, the memory works alone.
    k
        Also list this many best matches of each cue, in best.csv.
    """
    given = {"mask": mask, "damage": damage, "clamp": clamp, "restore": restore, "k": k}
    _apply("recall", model, paths, out, json, **given, **options(read))


@app.command
def search(
    model: ModelName,
    /,
    *paths: Paths,
    k: Annotated[int, Parameter(name=["--k", "-k"])] = 10,
    out: Path | None = None,
    read: ReadingFlags = None,
    json: Json = False,
) -> None:
    """List the stored patterns that are most like each row, with their scores and ids.

    Parameters
    ----------
    k
        How many to list for each row.
    out
        The CSV file to write them to.
    """
    _apply("search", model, paths, out, json, k=k, **options(read))


@app.command
def replay(
    model: ModelName,
    /,
    *paths: Path,
    out: Path | None = None,
    start: int | None = None,
    length: int | None = None,
    read: ReadingFlags = None,
    json: Json = False,
) -> None:
    """Replay a stored sequence, starting from your cues or from one of its own elements.

    Parameters
    ----------
    paths
        The cues: a file, several images, or a folder.
    out
        The .npy or .csv file for the steps.
    start
        In place of cues: the element to start from. By default 0.
    length
        The number of steps. By default, up to the end.
    """
    _apply("replay", model, paths, out, json, start=start, length=length, **options(read))


@app.command
def remember(
    model: ModelName,
    /,
    *paths: Paths,
    targets: Path | None = None,
    name: str | None = None,
    read: ReadingFlags = None,
    json: Json = False,
) -> None:
    """Add patterns to a memory. This saves a new version of it.

    Parameters
    ----------
    targets
        For a memory of pairs: what each new row recalls.
    name
        A name for the new version. By default it takes over the memory's own.
    """
    _apply("add", model, paths, None, json, targets=targets, name=name, **options(read))


@app.command
def forget(
    model: ModelName,
    /,
    *rows: Annotated[str, Parameter(required=True)],
    ids: bool = False,
    name: str | None = None,
    json: Json = False,
) -> None:
    """Take patterns out of a memory. This saves a new version of it.

    Parameters
    ----------
    rows
        Row numbers, as a table of matches shows them; or ids, or names of files.
    ids
        Treat numbers as ids rather than as row numbers.
    name
        A name for the new version. By default it takes over the memory's own.
    """
    wanted = [int(row) if row.isdecimal() and not ids else row for row in rows]
    _apply("forget", model, (), None, json, forget=wanted, name=name)


@app.command
def encode(
    model: ModelName, /, *paths: Paths, out: Path, read: ReadingFlags = None, json: Json = False
) -> None:
    """Write the codes of new rows to an .npy or .csv file."""
    _apply("encode", model, paths, out, json, **options(read))


@app.command
def sample(model: ModelName, /, *, out: Path, count: int = 16, seed: int = 0, json: Json = False) -> None:
    """Draw rows from an RBM, and write them to a .csv, .npy or, for sequences, .fasta file."""
    _apply("sample", model, (), out, json, count=count, seed=seed)


@app.command
def score_samples(
    model: ModelName, /, *paths: Paths, out: Path | None = None, read: ReadingFlags = None, json: Json = False
) -> None:
    """Give each row, such as each variant of a sequence, its log-probability under an RBM.

    Parameters
    ----------
    out
        The .csv or .npy file to write them to.
    """
    _apply("score_samples", model, paths, out, json, **options(read))


@app.default
@app.command(name="list")
def list_models(*, owner: Owner = None, limit: int = 50, json: Json = False) -> None:
    """List saved models: those with names first, and the newest first."""
    with connect() as lab:
        models = sorted(lab.models.list(owner=owner), key=lambda model: not model.name)
    if json:
        print_json(models[:limit])
        return
    _print_models(models[:limit])
    if models[limit:]:
        say(f"... {len(models[limit:]):,} more; --limit shows them.", "dim")


@app.command
def show(model: ModelName, /, *, json: Json = False) -> None:
    """Show a model's settings and scores, and what its new rows must look like."""
    with connect() as lab:
        found = lab.models.get(model)
    if json:
        print_json(found)
        return
    _print_models([found])
    print_rows(["setting or score", "value"], [*found.spec.items(), *found.metrics.items()])
    data = found.data
    names = ", ".join(column.name for column in data.columns or ()) or f"{data.features:,} values a row"
    say(f"Takes: {f'images of {data.picture_size}' if data.shape else names}")
    if "predict" in found.actions:
        say(f"Answers: {', '.join(map(str, found.classes))}")


@app.command
def save(model: ModelName, path: Path = Path(), /) -> None:
    """Download a model as a safetensors file, which `models add` takes in any installation."""
    with connect() as lab:
        say(f"Saved {lab.models.get(model).save(path)}.")


@app.command
def add(path: Path, /, *, name: str | None = None, type: str | None = None, json: Json = False) -> None:
    """Upload a file that `models save` wrote, or an .npz of an RBM's weights and biases."""
    with connect() as lab:
        model = lab.models.add(path, type=type, name=name)
    if json:
        print_json(model)
    else:
        _print_models([model])


@app.command
def delete(*names: Annotated[str, Parameter(required=True)]) -> None:
    """Delete models by name or id. The name then refers to the previous version."""
    with connect() as lab:
        for name in names:
            lab.models.delete(name)
            say(f"Deleted {name}.")


def _apply(
    action: str, model: str, paths: tuple[Path, ...], out: Path | None, json: bool, **given: Any
) -> None:
    """Runs one action of a saved model, prints its result, and writes its answers to `out`."""
    from attractor.client.saving import FASTA_ENDINGS, save_answers, save_recall, save_table, writable_ending

    _refuse_overwriting(paths, out)
    ending = writable_ending(out) if out and not out.is_dir() else ""  # A refusal comes before the work.
    if action == "search" and ending in {".npy", *FASTA_ENDINGS}:
        raise InvalidInput("The best matches are a table. Give a name that ends in .csv.", field="out")
    with connect() as lab:
        job = check_read(follow(lab.models.get(model).submit(action, list(paths) or None, **given)))
        (print_json if json else print_job)(job)
        if out and action == "recall" and ending not in {".csv", ".npy", *FASTA_ENDINGS}:
            save_recall(job, out)
            err.print(f"Saved in {plain(out)}.")
        elif out:
            default = Path(_FILES[action])
            out = out / default if out.is_dir() else out
            if action == "search":
                save_table(job, default.stem, out)
            else:
                save_answers(job, default.stem, out, default.suffix)
            err.print(f"Saved {plain(out)}.")


def _refuse_overwriting(paths: tuple[Path, ...], out: Path | None) -> None:
    """A restored image is named after its cue, so it would replace the cue in the same folder."""
    sources = {path.resolve() for path in paths}
    images = {path.parent for path in sources if path.suffix.lower() == ".png"}
    if out and out.resolve() in sources | images:
        raise InvalidInput("This would overwrite the input. Choose another place.", field="out")


def _print_models(models: list[Model]) -> None:
    rows = [[m.name, m.type, m.data.name, m.rows, ", ".join(m.actions), m.id] for m in models]
    print_owned(["name", "type", "data", "rows", "actions", "id"], rows, models)
