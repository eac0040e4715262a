"""A stand-in for a GPU, which runs the models' device routes on CPU tensors.

Inside `SimulatedGpu()`, a tensor that is made on "cuda" or sent there says that it lies there. As on a real
card, it cannot meet a host tensor in one operation, and NumPy cannot see it. Each time that the host would
have to wait for a value is noted in `reads`, if it is `counting`.
"""

import sys
from contextlib import ExitStack, nullcontext
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map

from attractor_models.accel import twins

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
_ASKS = {Tensor.device: lambda there: CUDA if there else CPU, Tensor.is_cuda: bool}
_ASKS[Tensor.is_cpu] = lambda there: not there
_TAKE_HOST_TENSORS = {
    "__getitem__",
    "__setitem__",
    "copy_",
    "expand_as",
    "view_as",
    "index_put_",
    "index_put",
}
_WAITS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_aten, _Generator = torch.ops.aten, torch.Generator


class Read(NamedTuple):
    function: str  # the innermost one of the product's, as `module.name`
    bytes: int


def is_there(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "is_simulated", False)


def _mark(value):
    for tensor in _tensors(value):
        tensor.untyped_storage().is_simulated = True
    return value


def _tensors(value):
    if isinstance(value, tuple | list):
        return [tensor for each in value for tensor in _tensors(each)]
    return [value] if isinstance(value, Tensor) else []


def _is_cuda(value):
    return isinstance(value, torch.device | str) and str(value).startswith("cuda")


class _DeviceGenerator(_Generator):
    """It says that it is on the CPU, so no CUDA graph is recorded. `test_replay.py` stands in for those."""


class SimulatedGpu(TorchFunctionMode):
    def __init__(self, memory=2**32, *, counting=False):
        super().__init__()
        self.reads, self._memory, self._is_on_device, self._is_counting = [], memory, False, counting

    def __enter__(self):
        self._stack = stack = ExitStack()
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # A mode holds only in its own thread.
        card = SimpleNamespace(total_memory=self._memory, major=9)
        answers = {"is_available": True, "device_count": 1, "current_device": 0, "is_bf16_supported": False}
        answers |= {"get_device_properties": card, "get_device_name": "a simulated GPU"}
        answers |= {
            "synchronize": None,
            "set_device": None,
            "device": nullcontext(),
        }
        for name, answer in answers.items():
            stack.enter_context(patch.object(torch.cuda, name, lambda *_, answer=answer, **__: answer))
        stack.enter_context(patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
        stack.enter_context(patch.object(twins, "PROVEN", set()))
        stack.enter_context(patch.object(torch, "Generator", _generator_class()))
        if self._is_counting:  # It halves the speed.
            stack.enter_context(_Waits(self))
        return super().__enter__()

    def __exit__(self, *error):
        super().__exit__(*error)
        self._stack.close()

    def note(self, size):
        frame = sys._getframe()
        while frame and not frame.f_globals.get("__name__", "").startswith("attractor"):
            frame = frame.f_back
        name = f"{frame.f_globals['__name__']}.{frame.f_code.co_name}" if frame else "the test"
        self.reads.append(Read(name.removeprefix("attractor_models."), size))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ in _ASKS:
            return _ASKS[function.__self__](is_there(args[0]))
        if name in ("to", "cpu", "cuda"):
            return self._move(name, args, kwargs)
        given = _tensors((*args, *kwargs.values()))
        there = any(map(is_there, given))
        if there and name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if there and name == "tolist":
            self.note(args[0].nbytes)
        if name in ("__getitem__", "__setitem__", "copy_") and not is_there(args[0]):
            assert name == "copy_" or not any(map(is_there, _tensors(args[1]))), (
                "A device's index on the host"
            )
            self.reads += [Read("a copy to the host", each.nbytes) for each in given if is_there(each)]
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            there = _is_cuda(kwargs["device"])
            kwargs = kwargs | {"device": CPU}
            if name == "as_tensor":  # It must not share the memory of what it is given.
                return (_mark if there else lambda same: same)(function(*args, **kwargs).clone())
        elif there and name not in _TAKE_HOST_TENSORS:
            strays = [tuple(each.shape) for each in given if each.ndim and not is_there(each)]
            assert not strays, f"{name} has tensors on the device, and on the host: {strays}"
        if generator := kwargs.get("generator"):
            assert isinstance(generator, _DeviceGenerator) == there, f"{name} has another device's generator"
        if there and name == "_int_mm":
            (height, depth), width = args[0].shape, args[1].shape[1]
            assert height > 16 and depth % 8 == width % 8 == 0, "cuBLAS does not multiply int8 of this shape"
        if there and name in ("mm", "bmm", "matmul", "__matmul__", "linear", "addmm"):
            assert args[0].is_floating_point(), "CUDA does not multiply whole numbers"
        self._is_on_device = there
        try:
            result = function(*args, **kwargs)
        finally:
            self._is_on_device = False
        return _mark(result) if there else result

    def _move(self, name, args, kwargs):
        tensor, *rest = args
        there = was_there = is_there(tensor)
        for each in [*rest, *kwargs.values(), {"cpu": CPU, "cuda": CUDA}.get(name)]:
            if isinstance(each, Tensor):
                there = is_there(each)
            elif isinstance(each, torch.device | str):
                there = _is_cuda(each)
        rest, kwargs = tree_map(lambda each: CPU if _is_cuda(each) else each, (rest, kwargs))
        moved = tensor.to(*rest, **kwargs) if name == "to" else tensor
        if there != was_there:
            moved = moved.clone()
        if was_there and not there:
            self.note(moved.nbytes)
        return _mark(moved) if there else moved


class _Waits(TorchDispatchMode):
    """Notes the operations whose answer, or whose answer's shape, the host must wait for."""

    def __init__(self, gpu):
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if self.gpu._is_on_device:
            if operation.overloadpacket in (_aten.index, _aten.index_put, _aten.index_put_):
                waits = any(index is not None and index.dtype == torch.bool for index in args[1])
            else:
                waits = _WAITS & set(operation.tags) or operation is _aten._linalg_check_errors.default
            if waits:
                self.gpu.note(8)
        return operation(*args, **kwargs or {})


def _generator_class():
    class Choice(type):
        def __call__(cls, device=CPU):
            return _DeviceGenerator() if _is_cuda(device) else _Generator()

        def __instancecheck__(cls, instance):
            return isinstance(instance, _Generator)

    return Choice("Generator", (), {})
