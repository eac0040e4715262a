"""The log-probability of each new row, such as a variant of a sequence."""

import numpy as np

from attractor.display.words import counted
from attractor.specs.apply import Apply
from attractor_models.encoders.rbm.partition import is_paired, is_summable
from attractor_models.protocols import ModelError
from attractor_models.run import Run
from attractor_models.trained import Trained
from attractor_worker.data.lazy_cells import LazyCells
from attractor_worker.experiments.apply.new_rows import NewRows
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.rbm_rows import add_gaps


def run(spec: Apply, trained: Trained, rows: NewRows, run: Run) -> Output:
    coded = trained.inputs_with_gaps(rows.known_values, run)
    each = trained.log_probabilities(coded, run)
    if not np.isfinite(each).all():
        raise ModelError("The model's energies overflow. Check that these rows are in its units.")
    output = Output(
        summary=f"Scored {counted(len(each), 'row')}, with a mean log-probability of {each.mean():.2f} nats.",
        metrics={"rows": len(each), "log_likelihood": float(each.mean())},
        tables={"log_probabilities": rows.table("Log-probabilities", {"log_probability": LazyCells(each)})},
        arrays={"log_probabilities": each},
    )
    rbm = trained.model
    if not (is_summable(rbm.machine) or is_paired(rbm.machine)):
        output.notes.append(
            "Differences between whole rows are exact. The part that all rows share, log Z, is an estimate."
        )
    add_gaps(output, rbm, coded)
    return output
