"""A new version of a saved memory, with patterns added or forgotten."""

from dataclasses import replace

import numpy as np
import torch

from attractor.display.words import counted
from attractor.records.base import Label
from attractor.specs.apply import Apply
from attractor_models import versions
from attractor_models.memories.stored_patterns import size_in_bytes
from attractor_models.run import Run, State
from attractor_models.trained import Trained
from attractor_worker.data.intake.cells import as_text
from attractor_worker.data.intake.labels import meanings
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output


def add(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    patterns = trained.for_new_rows.coder.encode(rows.known_values, run)
    targets = None if rows.targets is None else trained.answer_coder.encode(rows.targets, run)
    known = rows.origins._replace(lines=None, positions=None).state()
    trained, labels = _with_classes(trained, rows)
    version = versions.add(trained, patterns, targets, known | labels, versions.as_first_stored(trained, run))
    first = int(version.trained.extras["index"][trained.rows])
    numbers = f"row {first:,}" if len(patterns) == 1 else f"rows {first:,} to {first + len(patterns) - 1:,}"
    return _described(
        version, f"Added {counted(len(patterns), 'pattern')}, as {numbers}.", added=len(patterns)
    )


def forget(spec: Apply, trained: Trained, run: Run) -> Output:
    version = versions.forget(trained, spec.forget, versions.as_first_stored(trained, run))
    count = trained.rows - version.trained.rows
    return _described(version, f"Forgot {counted(count, 'pattern')}.", forgotten=count)


def _described(version: versions.Version, done: str, **counts: int) -> Output:
    new = version.trained
    return Output(
        summary=" ".join([done, f"The new version holds {new.rows:,}.", *version.notes]),
        metrics={"stored": new.rows, **counts, "memory_bytes": size_in_bytes(new.model)}
        | {"retrained": int(version.is_retrained)},
        warnings=version.warnings,
        notes=version.notes,
        model=new,
    )


def _with_classes(trained: Trained, rows: NewRows) -> tuple[Trained, State]:
    """Returns the memory with any new classes appended, and each new row's position among its classes."""
    if rows.block.labels is None:
        return trained, {}
    texts, record = as_text(rows.block.labels).to_list(), trained.coder.record
    spellings = sorted({text for text in texts if text is not None})
    meaning = meanings([*map(str, record.classes), *spellings])
    position: dict[Label, int] = {meaning[str(label)]: at for at, label in enumerate(record.classes)}
    new = sorted({meaning[text] for text in spellings} - set(position))
    position |= {label: at for at, label in enumerate(new, len(record.classes))}
    record = record.model_copy(update={"classes": [*record.classes, *new]})
    labels = np.array([-1 if text is None else position[meaning[text]] for text in texts])
    return replace(trained, coder=replace(trained.coder, record=record)), {
        "row_classes": torch.tensor(labels)
    }
