import sys

from attractor.cli.show import Json, print_json, print_rows
from attractor.doctor import examine
from attractor.settings import Settings


def doctor(*, json: Json = False) -> None:
    """Exits with 3 if it finds a fault."""
    findings = list(examine(Settings()))
    if json:
        print_json(findings)
    else:
        print_rows(
            ["check", "status", "detail"], [[each.subject, each.status, each.detail] for each in findings]
        )
    if any(each.status == "fault" for each in findings):
        sys.exit(3)
