"""Results and their parts as a notebook shows them. A job shows its whole report, which the service makes."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jinja2 import Template


@cache
def _template() -> "Template":
    from attractor.display.markup import templates  # Every command imports this module, and few need Jinja.

    return templates(__package__).get_template("notebook.html")


def html(*, result: object = None, diagnosis: object = None, tables: Mapping[str, object] = {}) -> str:
    return _template().render(result=result, diagnosis=diagnosis, tables=tables)
