"""Results and tables as a notebook shows them. A job shows its whole report, which the service makes."""

from functools import cache

from jinja2 import Template

from attractor.display import templates
from attractor.records.result import Result
from attractor.records.table import Table

_SHOWN_ROWS = 100


@cache
def _template() -> Template:
    return templates(__package__).get_template("notebook.html")


def result_html(result: Result) -> str:
    return _template().render(result=result, tables=result.tables)


def table_html(table: Table) -> str:
    return _template().render(result=None, tables={"table": table.head(_SHOWN_ROWS)})
