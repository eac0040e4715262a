"""The list of plug-ins."""

from attractor.cli.connect import available_plugins
from attractor.cli.show import Json, print_json, print_rows, say


def plugins(*, json: Json = False) -> None:
    records = available_plugins()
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
