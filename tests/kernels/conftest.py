"""Triton chooses between its compiler and its interpreter when it is imported, so these run on their own."""

import os

import pytest
import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture
def device(monkeypatch):
    """Where the Triton kernels run. In the interpreter, that is the CPU."""
    from attractor_models.accel import twins

    device = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")
    monkeypatch.setattr(twins, "PROVEN", {device})
    return device
