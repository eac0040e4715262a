from importlib import import_module

from attractor.specs.base import JobSpec
from attractor_worker.experiments.context import Context
from attractor_worker.experiments.output import Output


def run(spec: JobSpec, context: Context) -> Output:
    module = "imports" if spec.kind == "import" else spec.kind
    output: Output = import_module(f"{__package__}.{module}").run(spec, context)
    output.warnings = list(dict.fromkeys(context.warnings + output.warnings))
    return output
