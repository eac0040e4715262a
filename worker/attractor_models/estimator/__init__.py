"""The one mechanism that makes any model into a scikit-learn estimator.

The spec class gives the arguments, their defaults, the docstring and the checks. Its bases give the methods.
"""

import os
from functools import cache
from pathlib import Path
from typing import Any

from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec, ModelSpec
from attractor.specs.rbm import RBM
from attractor_models.calls import chosen_device, guarded
from attractor_models.estimator import parameters
from attractor_models.estimator.base import Estimator
from attractor_models.estimator.boltzmann import Boltzmann
from attractor_models.estimator.classifying import Classifying
from attractor_models.estimator.encoding import Encoding
from attractor_models.estimator.remembering import Remembering
from attractor_models.model_files import read_model

__all__ = ["Estimator", "estimator_class", "load"]

_ROLES: dict[type[ModelSpec], type[Estimator]] = {
    ClassifierSpec: Classifying,
    MemorySpec: Remembering,
    EncoderSpec: Encoding,
}


@cache
def estimator_class(spec: type[ModelSpec]) -> type[Any]:
    """The estimator for a spec class, whether it is built in or comes from a plug-in."""
    roles = [role for base, role in _ROLES.items() if isinstance(spec, type) and issubclass(spec, base)]
    if not roles:
        raise TypeError(f"{spec!r} is not a subclass of ClassifierSpec, MemorySpec or EncoderSpec.")

    if issubclass(spec, RBM):
        roles = [Boltzmann]

    def reduce(self: Estimator, protocol: Any) -> Any:
        """pickle finds a class by its name, and only the spec class is sure to have one."""
        if type(self) is not made:
            return object.__reduce_ex__(self, protocol)
        plugins = [] if self.__sklearn_is_fitted__() else self._nameable()
        return _blank, (spec, *plugins), self.__getstate__()

    own = {"__module__": "attractor_models", "__reduce_ex__": reduce}
    made = type(spec.__name__, tuple(roles), parameters.namespace(spec) | own)
    return made


def _blank(spec: type[ModelSpec], *plugins: Any) -> Any:
    """Unpickling `plugins` is what offers them in this process."""
    return object.__new__(estimator_class(spec))


def load(path: str | os.PathLike[str], *, device: str = "cpu") -> Any:
    """A model file as a fitted estimator, which reads new rows and answers them as the service does."""
    with guarded():
        trained = read_model(Path(path).expanduser(), chosen_device(device))
        fields = trained.spec.model_dump(exclude={"type"})
        estimator = estimator_class(parameters.declared(type(trained.spec)))(**fields, device=device)
        estimator._adopt(trained, chosen_device(device))
        return estimator
