"""Results and their parts as a notebook shows them. A job shows its whole report, which the service makes."""

from functools import cache

from jinja2 import Template

from attractor.display.markup import templates
from attractor.records.base import Shown
from attractor.records.result import Diagnosis, Result
from attractor.records.table import FIRST_ROWS, Table


@cache
def _template() -> Template:
    return templates(__package__).get_template("notebook.html")


def html(part: Shown) -> str:
    match part:
        case Result():
            return _template().render(result=part, diagnosis=part.diagnosis, tables=part.tables)
        case Diagnosis():
            return _template().render(result=None, diagnosis=part, tables={})
        case Table():
            return _template().render(result=None, diagnosis=None, tables={"table": part.head(FIRST_ROWS)})
    raise TypeError(type(part))
