"""Before a GPU is used, each kernel runs there on a small problem and must give the CPU's answer."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import torch
from torch import Tensor

from attractor_models.accel import smo, sweep, twins
from attractor_models.accel.products import product, whole_product
from attractor_models.training.cuda_graphs import replayed

Check = Callable[[torch.device], bool]
CPU = torch.device("cpu")


class Verdict(NamedTuple):
    fault: str | None = None  # Why the device must not be used.
    without_triton: str | None = None  # Why its innermost loops run as plain torch, which is slower.


@cache
def prove(device: torch.device) -> Verdict:
    """Check a GPU. A wrong answer rules it out. If Triton merely cannot run, plain torch is used instead."""
    try:
        if wrong := _first_wrong(torch_checks(), device):
            return Verdict(fault=wrong)
    except torch.OutOfMemoryError:  # This may be temporary, so it must not be cached as a verdict.
        raise
    except RuntimeError as error:
        return Verdict(fault=_first_line(error))
    try:
        if wrong := _first_wrong(triton_checks(), device):
            return Verdict(fault=wrong)
    except Exception as error:  # Triton is missing, lacks a C compiler, or does not support the card.
        try:
            torch.cuda.synchronize(device)
        except RuntimeError as lasting:
            return Verdict(fault=f"a Triton kernel crashed ({_first_line(lasting)})")
        return Verdict(without_triton=_first_line(error))
    twins.PROVEN.add(device)
    return Verdict()


def torch_checks() -> Iterator[tuple[str, Check]]:
    yield "float32 product", _multiplies
    yield "int8 product", _multiplies_whole_numbers
    yield "CUDA graph", _replays
    yield "SMO in torch", partial(solves, smo.in_torch, 37, torch.float32)
    yield "sweep in torch", partial(sweeps, sweep.in_torch, 37)


def triton_checks() -> Iterator[tuple[str, Check]]:
    """One check for each variant that can be compiled, at a size that leaves some padding."""
    solver, sweeper, drawer = (
        import_module(f"attractor_models.accel.{name}_triton") for name in ("smo", "sweep", "bernoulli")
    )
    for width in solver.WARPS:
        for dtype in torch.float32, torch.float64:
            yield f"SMO kernel ({width} rows, {dtype})", partial(solves, solver.in_triton, width - 3, dtype)
    for width in sweeper.WARPS:
        yield f"sweep kernel ({width} neurons)", partial(sweeps, sweeper.in_triton, width - 3)
    for transposed in False, True:
        yield "Gibbs kernel" + " (transposed)" * transposed, partial(draws, drawer.in_triton, transposed)


def solves(form: Callable[..., Tensor], size: int, dtype: torch.dtype, device: torch.device) -> bool:
    """Whether SMO finds the CPU's unique optimum for two SVMs of up to 24 rows, scattered among padding."""
    generator, real = _generator(size), min(size, 24)
    points = torch.randn(real, 3, generator=generator)
    table = torch.cdist(points, points).square().neg().exp().to(dtype).flatten()
    ids, target = torch.zeros(2, size, dtype=torch.long), torch.zeros(2, size, dtype=torch.float64)
    for problem in range(2):
        places = torch.randperm(size, generator=generator)[:real]
        ids[problem, places], target[problem, places] = (
            torch.arange(real),
            1 - 2 * (torch.arange(real) % 2).double(),
        )
    bounds = target * torch.tensor([[0.5], [3.0]])

    def beta_from(form: Callable[..., Tensor], device: torch.device) -> Tensor:
        start = torch.zeros_like(target), target.to(dtype), bounds.clamp(max=0), bounds.clamp(min=0)
        variables = smo.Variables(*_on(device, *start))
        goals, limits = torch.full((2,), 1e-4, dtype=torch.float64), torch.full((2,), 1000)
        form(smo.Blocks(*_on(device, table, ids * real, ids)), variables, *_on(device, goals, limits))
        return variables.beta.cpu()

    return torch.allclose(beta_from(form, device), beta_from(smo.in_numba, CPU), rtol=0, atol=5e-3)


def sweeps(form: Callable[..., Tensor], size: int, device: torch.device) -> bool:
    """Whether a sweep ends in the CPU's states, with some neurons unknown and some clamped.

    Integer weights make every field exact, so the states must be equal.
    """
    generator = _generator(size)
    # Only a few scattered neurons can change. They are all coupled, so the order of the updates matters.
    doubtful = torch.randperm(size, generator=generator)[:24]
    among = torch.randint(-3, 4, (len(doubtful),) * 2, generator=generator).float().triu(1)
    weights = torch.zeros(size, size).index_put_((doubtful[:, None], doubtful), among + among.T)
    states = torch.randint(2, (3, size), generator=generator, dtype=torch.int8) * 2 - 1
    fields = states.float()
    states[:, doubtful[::3]] = 0
    fields[:, doubtful] = states.float() @ weights[:, doubtful]
    visits = sweep.Visits.drawn(states, torch.rand(states.shape, generator=generator) < 0.8, generator)

    def states_from(form: Callable[..., Tensor], device: torch.device) -> Tensor:
        matrix, sums, spins = _on(device, weights, fields, states)
        return form(matrix, 0.5, sums, spins, sweep.Visits(*_on(device, *visits))).cpu()

    return torch.equal(states_from(form, device), states_from(sweep.in_numba, CPU))


def draws(form: Callable[..., Tensor], transposed: bool, device: torch.device) -> bool:
    """Whether a Gibbs kernel samples correctly.

    With huge weights the result is certain. With small ones, the units must be on at the right rates, and be
    uncorrelated with their neighbours and with the next draw.
    """
    generator = _generator(0)
    states = torch.randint(2, (201, 83), generator=generator).float()
    weights, bias = torch.randint(-9, 10, (83, 45), generator=generator).float(), torch.arange(45) - 22.5
    drawing = torch.Generator(device).manual_seed(0)

    def coins(scale: float) -> Tensor:
        rows, matrix, offsets = _on(device, states, scale * weights, scale * bias)
        return form(rows, matrix.T.contiguous().T if transposed else matrix, offsets, drawing).cpu()

    fields = states @ weights + bias
    if not torch.equal(coins(128), (fields > 0).float()):
        return False
    chances = (fields / 32).sigmoid()
    first, second = ((coins(1 / 32) - chances) / (chances * (1 - chances)).sqrt() for _ in range(2))
    of_pairs = first * second, first[1:] * first[:-1], first[:, 1:] * first[:, :-1]
    # The terms have mean 0 and variance 1, so a correct sum lies within six standard deviations.
    return all(
        abs(each.sum()) < 6 * each.numel() ** 0.5 for each in (first, first * fields.sign(), *of_pairs)
    )


def _multiplies(device: torch.device) -> bool:
    """The exact search relies on full float32 precision, which TF32 would not give."""
    a, b = torch.randn(2, 67, 129, generator=_generator(0))
    return torch.allclose(
        product(*_on(device, a, b)).cpu().double(), a.double() @ b.double().T, rtol=0, atol=2e-4
    )


def _multiplies_whole_numbers(device: torch.device) -> bool:
    for height, width, depth in (1, 3, 5), (37, 101, 1301), (64, 256, 784):
        a, b = torch.randint(-128, 128, (height + width, depth), generator=_generator(0)).split(
            [height, width]
        )
        if not torch.equal(whole_product(*_on(device, a.char(), b.char())).cpu().long(), a @ b.T):
            return False
    return True


def _replays(device: torch.device) -> bool:
    """Each replay must see its own input, and draw new random numbers."""
    generator, drawn = torch.Generator(device).manual_seed(0), torch.zeros(4, 8, device=device)

    def draw_row(place: Tensor) -> None:
        drawn.index_copy_(0, place, 1 + torch.rand(1, 8, generator=generator, device=device))

    with replayed(draw_row, generator) as step:
        for place in torch.arange(4, device=device).split(1):
            step(place)
    return len(drawn.cpu().unique(dim=0)) == 4 and bool(drawn.all())


def _first_wrong(checks: Iterator[tuple[str, Check]], device: torch.device) -> str | None:
    with torch.cuda.device(device):
        wrong = next((name for name, check in checks if not check(device)), None)
    return wrong and f"its {wrong} does not give the CPU's answer"


def _on(device: torch.device, *tensors: Tensor) -> list[Tensor]:
    return [tensor.to(device, copy=True) for tensor in tensors]


def _generator(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def _first_line(error: Any) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
