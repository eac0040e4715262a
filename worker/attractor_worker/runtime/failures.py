"""An exception from a job, as a reason that its user can act on."""

import os

import torch

from attractor import durable
from attractor.errors import AttractorError
from attractor.records.problem import Problem
from attractor_models.plugins.loading import blame
from attractor_models.protocols import ModelError

_DISK_FULL = [os.strerror(code) for code in durable.FULL]


def is_gpu_full(error: BaseException) -> bool:
    """Only torch's own allocator has an error for it. CUDA's libraries say it in words."""
    signs = "CUDA error: out of memory", "_STATUS_ALLOC_FAILED", "[CUDA]: out of memory"
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def explain(error: BaseException) -> Problem:
    # torch's CPU allocator and safetensors raise general errors, which only their text tells apart.
    text = str(error)
    if isinstance(error, AttractorError):
        return Problem.of(error)
    if isinstance(error, ModelError):
        return Problem.named("model-failed", 422, text)
    if is_gpu_full(error):
        advice = 'Use fewer rows, a smaller model or batch, or "device": "cpu".'
        return Problem.named("out-of-memory", 507, f"The GPU ran out of memory. {advice}")
    if isinstance(error, MemoryError) or "can't allocate memory" in text:
        advice = "Use fewer rows, or a smaller model or cache."
        return Problem.named("out-of-memory", 507, f"The worker ran out of memory. {advice}")
    if any(sign in text for sign in _DISK_FULL):
        advice = (
            "Nothing stored was harmed. Free some space, or delete old jobs and models, and run it again."
        )
        return Problem.named("disk-full", 507, f"The disk is full, so the job could not be saved. {advice}")
    if isinstance(error, OSError) and error.errno in durable.READ_ONLY and error.filename:
        detail = f"The worker may not use {error.filename} ({error.strerror}). {durable.remedy(error.errno)}"
        return Problem.named("read-only", 507, detail)
    if sentence := blame(error):
        return Problem.named("plugin-failed", 422, sentence.encode(errors="replace").decode())
    fault = f"{type(error).__name__}: {text[:500]}".encode(errors="replace").decode()
    return Problem.named(
        "internal-error",
        500,
        f"The job stopped with an unexpected error ({fault}). The worker's log has the traceback.",
    )
