"""Classification by recall: a row is a cue, and its label is that of the stored example it leads to."""

from dataclasses import dataclass, replace

from torch import Tensor

from attractor_models.memories.nearest import Nearest
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Coding, Ending, KeepsPatterns, Memory, Report
from attractor_models.run import Cues, Run, State
from attractor_models.search import Patterns

_MEMORY = "memory."
_SAME = 1 / 255  # A continuous state only nears its pattern. Within one grey level, it has arrived.


@dataclass(kw_only=True)
class Exemplar:
    """A memory may end between its patterns, so the answer is the stored example nearest to where it ends."""

    memory: Memory

    def __post_init__(self) -> None:
        self._endings: dict[str, int] = {}  # Of the rows that were last predicted.

    @property
    def coding(self) -> Coding:
        return self.memory.coding

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.memory.store(rows, run)
        self.examples, self.labels = Patterns(rows), labels

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        matching = run.part("match", 0.7, 1)
        if isinstance(self.memory, Nearest):  # Its recall is this same search.
            return self.labels[self.examples.nearest(Cues(rows), matching)]
        recall = self.memory.recall(Cues(rows), run.part("recall", 0, 0.7), clamp=False)
        nearest = self.examples.nearest(Cues(recall.states), matching)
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
        self.examples, self.labels = Patterns(rows), state["labels"]

    def report(self) -> Report:
        """With the memory's own report, how many rows came to rest on a stored example, or cycled."""
        report = self.memory.report()
        return replace(report, metrics=report.metrics | self._endings)
