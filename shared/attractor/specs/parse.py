"""Plain data to a typed spec, or to a refusal that names each field and its remedy."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from attractor.errors import InvalidInput
from attractor.specs.apply import Apply
from attractor.specs.base import JobSpec, ModelSpec, suggest
from attractor.specs.bound import Bound
from attractor.specs.capacity import Capacity
from attractor.specs.classify import Classify
from attractor.specs.imports import Import
from attractor.specs.models import AnyModel
from attractor.specs.recall import Recall
from attractor.specs.represent import Represent
from attractor.specs.sweep import Sweep

PublicSpec = Recall | Classify | Represent | Capacity | Bound | Apply | Sweep
AnySpec = Annotated[PublicSpec, Field(discriminator="kind")]

_MOST_ERRORS = 10


@cache
def _adapter(what: str) -> TypeAdapter[Any]:
    return TypeAdapter(AnySpec) if what == "spec" else TypeAdapter(AnyModel)


def _validate(what: str, given: Any) -> Any:
    try:
        return _adapter(what).validate_python(given)
    except ValidationError as error:
        raise refusal(error.errors(), given) from None


def parse(given: Any) -> JobSpec:
    """A spec that a user may submit."""
    spec: JobSpec = _validate("spec", given)
    return spec


def parse_stored(given: Mapping[str, Any]) -> JobSpec:
    """The spec of an accepted job, which may be of an internal kind."""
    return Import.model_validate(given) if given["kind"] == "import" else parse(given)


def parse_model(given: Any) -> ModelSpec:
    spec: ModelSpec = _validate("model", given)
    return spec


def refusal(errors: Sequence[Mapping[str, Any]], given: Any) -> InvalidInput:
    """pydantic's errors, said in the user's own terms."""
    by_field: dict[str, list[Mapping[str, Any]]] = {}
    for error in errors[:100]:
        by_field.setdefault(_field(error, given), []).append(error)
    # Each arm of a union has its own complaint. The arm that got furthest is the one that was meant.
    deepest = [field for field in by_field if not any(other.startswith(f"{field}.") for other in by_field)]
    messages = {}
    for field in deepest[:_MOST_ERRORS]:
        meant = [error for error in by_field[field] if not error["type"].endswith("_type")]
        messages[field] = " Or: ".join(dict.fromkeys(map(_message, meant or by_field[field])))
    return InvalidInput.of_fields(messages)


def _field(error: Mapping[str, Any], given: Any) -> str:
    """The error's place in what was given; pydantic also lists the union arms that it tried."""
    path: list[Any] = []
    node = given
    for part in error["loc"]:
        is_tag = isinstance(node, dict) and part in (node.get("kind"), node.get("type"))
        if is_tag and path[-1:] != [None]:
            path.append(None)
        elif (isinstance(node, dict) and part in node) or (isinstance(node, list) and isinstance(part, int)):
            path.append(part)
            node = node[part]
    context = error.get("ctx", {})
    if error["type"] == "missing":
        path.extend(error["loc"][-1:])
    elif error["type"] == "field":
        path.append(context["field"])
    elif error["type"].startswith("union_tag"):
        path.append(context["discriminator"].strip("'"))
    return ".".join(str(part) for part in path if part is not None)


def _message(error: Mapping[str, Any]) -> str:
    context = error.get("ctx", {})
    match error["type"]:
        case "missing":
            return "This is required."
        case "union_tag_invalid":
            choices = context["expected_tags"].replace("'", "").split(", ")
            return f"{context['tag'][:80]!r} is not offered here. {suggest(context['tag'], choices)}"
        case "union_tag_not_found" if "kind" in context["discriminator"]:
            return f"This is required. {suggest('', KINDS)}"
        case "union_tag_not_found":
            return "This is required."
        case "model_attributes_type" if not error["loc"]:
            return 'A spec is an object, such as {"kind": "recall"}.'
        case "model_attributes_type":
            return 'It should be an object with named fields, in the form {"field": value}.'
        case "string_pattern_mismatch":
            return "Leave out line breaks and other control characters."
    text = str(error["msg"]).removeprefix("Value error, ").replace("Input should", "It should")
    return text if text.endswith((".", "?")) else f"{text}."


KINDS: dict[str, type[JobSpec]] = {kind.model_fields["kind"].default: kind for kind in PublicSpec.__args__}
