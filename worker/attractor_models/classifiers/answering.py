"""Labels, scores and probabilities from one pass over the rows, since each pass costs as much as a label."""

from torch import Tensor

from attractor_models.protocols import Answers, Classifier, Scorer
from attractor_models.run import Run


class Answering:
    """The base of the built-in classifiers. It is inherited, so a plug-in may use these names as it likes."""

    @property
    def gives_probabilities(self) -> bool:
        return False

    def answer(self, rows: Tensor, run: Run) -> Answers:
        raise NotImplementedError

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        return self.answer(rows, run).labels

    def scores(self, rows: Tensor, run: Run) -> Tensor:
        scores = self.answer(rows, run).scores
        assert scores is not None
        return scores


def answer(model: Classifier, rows: Tensor, run: Run, classes: int) -> Answers:
    """All that any classifier can say. A plug-in has scores for two classes at most."""
    if isinstance(model, Answering):
        return model.answer(rows, run)
    labels = model.predict(rows, run.part("predict", 0, 0.5))
    if classes == 2 and isinstance(model, Scorer):
        return Answers(labels, model.scores(rows, run.part("score", 0.5, 1)))
    return Answers(labels)


def gives_probabilities(model: Classifier) -> bool:
    return isinstance(model, Answering) and model.gives_probabilities


def as_scores(of_classes: Tensor) -> Tensor:
    """(Q, K) as they are, but for two classes (Q,): the lead of the second."""
    return of_classes[:, 1] - of_classes[:, 0] if of_classes.shape[1] == 2 else of_classes


def by_label(values: Tensor, labels: Tensor, absent: float) -> Tensor:
    """From a column for each of the rising `labels`, to one for every label up to the last."""
    count = int(labels[-1]) + 1
    if values.ndim == 1 or count == len(labels):
        return values
    return values.new_full((len(values), count), absent).index_copy_(1, labels.to(values.device), values)
