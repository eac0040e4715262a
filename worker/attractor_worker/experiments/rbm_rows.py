"""The rows on which an RBM is judged, and the likelihood that it must beat on them."""

from dataclasses import dataclass

from torch import Tensor

from attractor.display.words import counted
from attractor.records.dataset import DatasetRecord
from attractor_models.encoders.rbm import RBM, independent
from attractor_models.encoders.rbm.units import is_discrete
from attractor_models.encoders.rbm.weighting import neighbours_among, weights_of
from attractor_models.preprocessing.sequences import are_sequences
from attractor_models.run import Run
from attractor_worker.experiments.output import Output

_ROUNDING = 0.01  # nats; a gain under this does not show in the summary


@dataclass(frozen=True)
class Scored:
    """Scorable rows in the model's coding, with their weights if the model weighs rows."""

    training: Tensor
    test: Tensor
    training_weights: Tensor | None
    test_weights: Tensor | None
    baselines: Tensor  # Each test row's log-likelihood under independent columns.

    @classmethod
    def of(cls, rbm: RBM, training: Tensor, test: Tensor, run: Run, known: Tensor | None = None) -> "Scored":
        """Weigh the rows and score the baseline. `known` has the training rows' weights, if found before."""

        def weigh(rows: Tensor) -> Tensor | None:
            if not rbm.identity:
                return None
            return weights_of(neighbours_among(units, rows, rbm.identity, run), rows)

        units = rbm.machine.visible
        weights = weigh(training) if known is None else known
        return cls(
            training, test, weights, weigh(test), independent.log_likelihoods(units, training, test, weights)
        )


def add_baseline(output: Output, each: Tensor, scored: Scored, rbm: RBM, record: DatasetRecord) -> None:
    """Add the baseline of independent columns, and the notes that a reader of the likelihood needs."""
    baseline = output.baselines.setdefault("independent", {})
    found, wanted = float(each.mean()), float(scored.baselines.mean())
    baseline["log_likelihood"] = wanted
    if scored.test_weights is not None and scored.training_weights is not None:
        shares = scored.test_weights.double() / scored.test_weights.sum()
        output.metrics["weighted_log_likelihood"] = float(shares @ each)
        baseline["weighted_log_likelihood"] = float(shares @ scored.baselines)
        effective = output.metrics["effective_rows"] = float(scored.training_weights.sum())
        output.notes.append(
            f"Each row weighs one over the number of rows that equal it in {rbm.identity:.0%} of the "
            f"{column_word(record)} or more, so the {len(scored.training):,} training rows count as "
            f"{effective:,.0f}. `log_likelihood` is the plain mean over the scored rows."
        )
    if found <= wanted + _ROUNDING:
        output.warnings.append(
            f"The model is no better than independent {column_word(record)} on these rows: its "
            f"log-likelihood is {found:.2f}, against {wanted:.2f}. It may have overfitted, or the rows may "
            "share no structure. If they form tight clusters, its chains may not move between them, and "
            "`method` set to `tempering` helps."
        )
    if rbm.kinds is None and any(column.categories for column in record.columns or ()):
        output.notes.append(
            "The model and the baseline treat each category as a column of its own. So part of the model's "
            "gain comes only from learning that a row has one category at a time. Leave `visible` out."
        )
    add_gaps(output, rbm, scored.test)
    if not is_discrete(rbm.machine.visible):
        output.notes.append(
            "Gaussian units give a density, over the rows as scaled for training. It can exceed 1, "
            "it changes with the units, and it cannot be compared with the probability of a binary row."
        )


def add_gaps(output: Output, rbm: RBM, rows: Tensor) -> None:
    """Say how gaps and unseen values were scored."""
    if gaps := int(rows.sum(1).isnan().sum()):
        output.notes.append(
            f"Gaps in {counted(gaps, 'row')} were summed over, so a row's probability is that of its known "
            "values."
        )
    if warning := rbm.unseen_warning(rows):
        output.warnings.append(warning)


def column_word(record: DatasetRecord) -> str:
    return "pixels" if record.shape else "sites" if are_sequences(record) else "columns"
