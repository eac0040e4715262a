"""The size of a job, the limits on it, and the lane that follows from it."""

from dataclasses import dataclass

from attractor.errors import InvalidInput
from attractor.records.job import Lane
from attractor.specs.base import GPU_COST, ModelSpec, Sizes
from attractor.specs.registry import plugins_in, suits_gpu

QUICK_COST = 5e9  # About a tenth of a second on one core.
MOST_COST = 1e18
IDLE_BYTES = 2**29  # What a worker's process holds before any job, with torch loaded.
SMALL_BYTES = 2**27  # A job this small fits wherever a worker runs at all.


@dataclass(frozen=True)
class Work:
    cost: float = 0.0  # Rough floating-point operations.
    footprint: float = 0.0  # Bytes at the peak, beyond those of an idle worker. It is right within 2x.
    gpu: bool = True  # Whether a GPU would help.

    def __add__(self, other: "Work") -> "Work":
        return Work(self.cost + other.cost, max(self.footprint, other.footprint), self.gpu and other.gpu)

    @property
    def seconds(self) -> float:
        """A rough estimate of the running time, by which short jobs may pass long ones in the queue."""
        return 0.1 * self.cost / QUICK_COST

    def check(self) -> None:
        if self.cost > MOST_COST:
            raise InvalidInput(
                f"This takes about {self.cost:.0e} operations, and the limit is {MOST_COST:.0e}. "
                "Use fewer rows, trials or epochs, or a smaller model."
            )

    def lane(self, device: str, gpu_alive: bool) -> Lane:
        if device == "cuda" or (device == "auto" and gpu_alive and self.gpu and self.cost > GPU_COST):
            return "gpu"
        return "quick" if self.cost <= QUICK_COST else "cpu"


def check_memory(footprint: float, memory: int) -> None:
    """Refuses a job that a worker with so many bytes cannot hold."""
    if (needed := footprint + IDLE_BYTES) > memory:
        raise InvalidInput(
            f"This needs about {needed / 2**30:,.1f} GiB of memory, and the limit is the worker's "
            f"{memory / 2**30:,.1f} GiB. Use fewer rows or features, a smaller model, or a larger worker."
        )


def model_work(model: ModelSpec, sizes: Sizes, *, answers: int, field: str = "model") -> Work:
    """The work of training a model and answering this many rows.

    Refuses a model that does not fit the data.
    """
    try:
        model.check(sizes)
    except InvalidInput as refusal:
        raise refusal.within(field) from None
    cost = model.training_cost(sizes) + answers * model.answer_cost(sizes)
    if any(plugins_in(model)):  # Its cost is unknown, and it must not hold up the quick lane.
        cost = max(cost, 2 * QUICK_COST)
    data = data_footprint(sizes, sizes.rows + sizes.test_rows)
    cost += 100.0 * (sizes.rows + answers) * sizes.features
    return Work(cost, data + model.footprint(sizes), suits_gpu(model))


def data_footprint(sizes: Sizes, rows: int) -> float:
    """Rows as they are stored, selected and coded in float32, with their labels and positions."""
    return rows * ((4 + 1.5 * sizes.value_bytes) * sizes.features + 100)
