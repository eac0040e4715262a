"""Classification by recall: a row is a cue, and its label is that of the stored example it leads to."""

from dataclasses import dataclass

from torch import Tensor

from attractor_worker.models.kept import packed, unpacked
from attractor_worker.models.nearest import Nearest
from attractor_worker.models.protocols import Coding, Memory, Report
from attractor_worker.models.run import Cues, Run, State
from attractor_worker.models.search import Patterns

_MEMORY = "memory."


@dataclass(kw_only=True)
class Exemplar:
    """A memory may end between its patterns, so the answer is the stored example nearest to where it ends."""

    memory: Memory

    @property
    def coding(self) -> Coding:
        return self.memory.coding

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        self.memory.store(rows, run)
        self.examples, self.labels = Patterns(rows), labels

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        if not isinstance(self.memory, Nearest):  # whose search is the one below
            rows = self.memory.recall(Cues(rows), run.part("recall", 0, 0.7), clamp=False).states
        return self.labels[self.examples.nearest(Cues(rows), run.part("match", 0.7, 1))]

    def state(self) -> State:
        memory = self.memory.state()
        state = {_MEMORY + name: value for name, value in memory.items()} | {"labels": self.labels}
        return state if hasattr(self.memory, "patterns") else state | packed(self.examples.rows)

    def load(self, state: State) -> None:
        memory = {
            name.removeprefix(_MEMORY): value for name, value in state.items() if name.startswith(_MEMORY)
        }
        self.memory.load(memory)
        own = getattr(self.memory, "patterns", None)
        rows = unpacked(state) if own is None else own.float()
        self.examples, self.labels = Patterns(rows), state["labels"]

    def report(self) -> Report:
        return self.memory.report()
