"""`python -m attractor_models.plugins.describe SOURCE FILE` writes what a plug-in offers, as JSON."""

import sys
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from attractor.plugins import short_name
from attractor.records.plugin import Offered, PluginRecord
from attractor.specs.base import ACTS_AS, ClassifierSpec, Sizes
from attractor.specs.registry import Offer
from attractor_models.plugins.loading import load
from attractor_models.registry import PLUGGED_IN


class _WithAllDefaults(GenerateJsonSchema):
    def get_default_value(self, schema: core_schema.WithDefaultSchema) -> Any:
        factory: Any = schema.get("default_factory")
        return factory() if factory else super().get_default_value(schema)


def describe(source: str) -> PluginRecord:
    name = short_name(source)
    load(source)
    if failure := PLUGGED_IN.failures.get(name):
        return PluginRecord(source=name, failure=failure)
    try:
        offers = [_offered(offer) for offer in PLUGGED_IN.offers.values() if offer.source == name]
    except PydanticUserError as error:
        return PluginRecord(
            source=name, failure=f"Its fields must be plain data, as in JSON. {error.message}"
        )
    return PluginRecord(source=name, offers=offers)


def _offered(offer: Offer) -> Offered:
    spec, search = offer.fields, {}
    if issubclass(spec, ClassifierSpec):
        search = spec.model_construct(type=offer.name).search_range(Sizes(rows=1000, features=10), 1.0, False)
    return Offered(
        name=offer.name,
        role=offer.role,
        fields=spec.model_json_schema(schema_generator=_WithAllDefaults),
        acts_as=[kind for kind, base in ACTS_AS.items() if issubclass(spec, base)],
        search=search,
    )


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(describe(sys.argv[1]).model_dump_json(), "utf-8")
