from attractor.errors import InvalidInput
from attractor.plan import plan
from attractor.plan.lookup import Lookup
from attractor.plan.work import Work
from attractor.specs.base import JobSpec
from attractor.specs.dotted import with_changes
from attractor.specs.parse import parse
from attractor.specs.sweep import Sweep


def children(sweep: Sweep, lookup: Lookup) -> list[tuple[JobSpec, Work]]:
    """Every child, planned. One bad combination refuses the whole sweep."""
    base = {"seed": sweep.seed, "device": sweep.device, "timeout": sweep.timeout} | sweep.base
    planned = []
    for point in sweep.points():
        try:
            spec = parse(with_changes(base, point))
            if isinstance(spec, Sweep):
                raise InvalidInput("A sweep cannot hold a sweep. Put all fields in one grid.", field="kind")
            planned.append((spec, plan(spec, lookup)))
        except InvalidInput as refusal:
            errors = refusal.errors or {"": str(refusal)}
            raise InvalidInput.of_fields(
                {
                    f"{'grid' if field in point else 'base'}.{field}".rstrip("."): f"{text} (At {point}.)"
                    for field, text in errors.items()
                }
            ) from None
    return planned
