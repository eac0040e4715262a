"""The plug-ins that a command can use: the running service's, or else those that one would start with."""

from attractor.cli.connect import is_lasting
from attractor.cli.show import Json, print_json, print_rows, say
from attractor.client import Client
from attractor.plugins import describe
from attractor.records.plugin import PluginRecord


def available(patience: float = 5) -> list[PluginRecord]:
    if not is_lasting():
        return describe()
    with Client(patience=patience) as lab:
        return lab.plugins()


def plugins(*, json: Json = False) -> None:
    records = available()
    if json:
        print_json(records)
        return
    if not records:
        say("There are no plug-ins. List Python files in ATTRACTOR_PLUGINS before the service starts.")
    rows = [
        [
            each.name,
            each.role,
            ", ".join(name for name in each.fields["properties"] if name != "type"),
            record.source,
        ]
        for record in records
        for each in record.offers
    ]
    if rows:
        print_rows(["name", "role", "fields", "plug-in"], rows)
    for record in records:
        if record.failure:
            say(f"The plug-in {record.source} did not load: {record.failure}")
