"""The model that an estimator's `start_from` stands for."""

import os
from pathlib import Path

import torch

from attractor_models.calls import Refused
from attractor_models.estimator.base import Estimator
from attractor_models.model_files import read_model
from attractor_models.trained import Trained


def parent_of(estimator: Estimator, device: torch.device) -> Trained | None:
    parent = getattr(estimator, "start_from", None)
    if isinstance(parent, str | os.PathLike):
        return read_model(Path(parent).expanduser(), device).for_new_rows
    if parent is not None and not (isinstance(parent, Estimator) and parent.__sklearn_is_fitted__()):
        raise Refused("Give a fitted estimator, or the path of a saved model.", field="start_from")
    return None if parent is None else parent._trained.on(device).for_new_rows
