"""Classification by recall: a row is a cue, and its label is that of the stored example it leads to."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from attractor_models.classifiers.answering import Answering, as_scores
from attractor_models.memories.nearest import Nearest
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Answers, Coding, Ending, KeepsPatterns, Memory, Recall, Report
from attractor_models.run import Cues, Run, State
from attractor_models.search import Patterns

_MEMORY = "memory."
_SAME = 1 / 255  # A continuous state only nears its pattern. Within one grey level, it has arrived.


@dataclass(kw_only=True)
class Exemplar(Answering):
    """A memory may end between its patterns, so the answer is the stored example nearest to where it ends."""

    memory: Memory

    def __post_init__(self) -> None:
        self._endings: dict[str, int] = {}  # Of the rows that were last predicted.

    @property
    def coding(self) -> Coding:
        return self.memory.coding

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.memory.store(rows, run)
        self._keep(rows, labels)

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        recall = self._recall(rows, run)
        nearest = self.examples.nearest(Cues(recall.states if recall else rows), run.part("match", 0.7, 1))
        return self._labels_of(nearest, recall)

    def answer(self, rows: Tensor, run: Run) -> Answers:
        """A class's score is minus the squared distance from where the recall ends to its nearest example."""
        recall, count = self._recall(rows, run), int(self.labels.max()) + 1
        scores = rows.new_full((len(rows), count), -torch.inf, dtype=torch.float64)
        nearest = torch.zeros_like(scores, dtype=torch.int64)
        for label in self.labels.unique().tolist():
            stage = run.part("match", 0.7 + 0.3 * label / count, 0.7 + 0.3 * (label + 1) / count)
            members = (self.labels == label).nonzero()[:, 0]
            if label not in self._of_class:
                self._of_class[label] = Patterns(self.examples.rows[members])
            halves, found = self._of_class[label].top(recall.states if recall else rows, 1, stage, members)
            scores[:, label], nearest[:, label] = 2 * halves[:, 0], found[:, 0]
        first = nearest.masked_fill_(scores < scores.amax(1, keepdim=True), len(self.labels)).amin(1)
        return Answers(self._labels_of(first, recall), as_scores(scores))

    def _keep(self, rows: Tensor, labels: Tensor) -> None:
        self.examples, self.labels = Patterns(rows), labels
        self._of_class: dict[int, Patterns] = {}

    def _recall(self, rows: Tensor, run: Run) -> Recall | None:
        if isinstance(self.memory, Nearest):  # Its recall is the same search that follows.
            return None
        return self.memory.recall(Cues(rows), run.part("recall", 0, 0.7), clamp=False)

    def _labels_of(self, nearest: Tensor, recall: Recall | None) -> Tensor:
        if recall:
            cycles = recall.endings == Ending.CYCLE
            arrived = (recall.states - self.examples.rows[nearest]).abs_().amax(1) <= _SAME
            self._endings = {"reached_example": int((arrived & ~cycles).sum()), "cycle": int(cycles.sum())}
        return self.labels[nearest]

    def state(self) -> State:
        memory = self.memory.state()
        state = {_MEMORY + name: value for name, value in memory.items()} | {"labels": self.labels}
        return state if isinstance(self.memory, KeepsPatterns) else state | packed(self.examples.rows)

    def load(self, state: State) -> None:
        memory = {
            name.removeprefix(_MEMORY): value for name, value in state.items() if name.startswith(_MEMORY)
        }
        self.memory.load(memory)
        rows = self.memory.patterns.float() if isinstance(self.memory, KeepsPatterns) else unpacked(state)
        self._keep(rows, state["labels"])

    def report(self) -> Report:
        """With the memory's own report, how many rows came to rest on a stored example, or cycled."""
        report = self.memory.report()
        return replace(report, metrics=report.metrics | self._endings)
