from typing import Literal

from attractor.specs.base import JobSpec


class Import(JobSpec):
    """Reads an upload. Only the upload routes submit this kind."""

    kind: Literal["import"] = "import"
