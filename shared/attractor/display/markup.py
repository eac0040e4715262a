"""The templates and the stylesheet, and text made safe for them."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from attractor.display import words


def templates(package: str) -> Environment:
    """The templates in `package`, beside the shared ones. All that they print is escaped."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(__package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "number": words.number,
        "duration": words.duration,
        "spoken": words.spoken,
        "setting": words.setting,
        "pretty": words.pretty,
        "inline": inline,
        "prose": prose,
    }
    environment.policies["json.dumps_kwargs"] = {}  # Keys stay in their order, which is the form's.
    environment.globals |= {"title_of": words.title, "stylesheet": stylesheet, "offline": offline_policy}
    return environment


def prose(text: str) -> Markup:
    """Escaped text, in which `backticks` mark code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def inline(svg: bytes) -> str:
    """A figure as the source of an <img>, where nothing in it can run or restyle the page."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


@cache
def stylesheet() -> Markup:
    return Markup((files(__package__) / "static" / "document.css").read_text("utf-8"))


def offline_policy() -> str:
    """The Content-Security-Policy of a self-contained page: its own style and pictures, and nothing else."""
    digest = base64.b64encode(hashlib.sha256(stylesheet().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
