"""Runs the manual's examples. `python -m tests.manual [PAGE...]` writes their output and pictures again.

An example is a `python` block, or a `json` block that holds a spec. The `output` block that follows shows
what it prints. If it ends in a figure, as a notebook's cell may, the picture that follows is that figure.
The command needs ATTRACTOR_DATA_PATH, for MNIST and the guide's icons.
"""

import ast
import io
import json
import os
import re
import sys
import tempfile
import textwrap
import warnings
from contextlib import ExitStack, chdir, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import pytest
from PIL import Image

import attractor
from attractor.client.job import Picture

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# The examples on these pages need a service that has loaded the plug-ins in their `py` blocks.
WITH_PLUGINS = [DOCS / "plugins.md", DOCS / "tutorials" / "own-rule.md"]
PLUGINS = {
    name: code
    for page in WITH_PLUGINS
    for name, code in re.findall(r"^```py\n# (\S+)\n(.*?)^```", page.read_text(), re.M | re.S)
}

_PART = re.compile(r"^```(?P<fence>[^\n]*)\n(?P<body>.*?)^```|^!\[[^]]*\]\((?P<picture>[^)]*)\)", re.M | re.S)
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")


@dataclass
class Example:
    language: str
    code: str
    output: re.Match | None = None
    picture: Path | None = None


def examples(page):
    found = []
    for part in _PART.finditer(page.read_text()):
        if part["fence"] in ("python", "json"):
            found.append(Example(part["fence"], part["body"]))
        elif part["fence"] in ("output", "output varies"):
            found[-1].output = part
        elif part["picture"] and found and not found[-1].picture:
            found[-1].picture = page.parent / part["picture"]
    return found


def needs_mnist(page):
    return any('"mnist"' in example.code for example in examples(page))


def run(page, lab, folder):
    """Yields each example, what it printed or warned of, and the value of its last line."""
    (folder / "examples").symlink_to(ROOT / "examples")
    names = {"attractor": attractor}
    with chdir(folder), ExitStack() as joined:
        for example in examples(page):
            names["lab"] = lab
            with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
                warnings.simplefilter("always", attractor.DataWarning)
                warnings.showwarning = _print_warning
                value = _evaluate(example, page, names)
            if names["lab"] is not lab:
                joined.callback(names["lab"].close)
            yield example, printed.getvalue(), value


def _print_warning(message, category, *_):
    print(f"{category.__name__}: {message}", file=None if category is attractor.DataWarning else sys.stderr)


def _evaluate(example, page, names):
    if example.language == "json":
        if "kind" in (spec := json.loads(example.code)):
            print(names["lab"].run(spec).result.summary)
        return None
    tree = ast.parse(example.code)
    last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
    exec(compile(tree, str(page), "exec"), names)
    return eval(compile(ast.fix_missing_locations(ast.Expression(last)), str(page), "eval"), names)


def check(page, lab, folder):
    """Every number that the page shows is printed, and nothing warns unless the page shows that too.

    Under `output varies`, the numbers come from training, whose rounding differs between processors.
    """
    shows_output = any(example.output for example in examples(page))
    for example, printed, _ in run(page, lab, folder):
        shown = example.output["body"] if example.output else ""
        if example.output:
            tolerance = 0.05 if "varies" in example.output["fence"] else 0
            assert _numbers(printed) == pytest.approx(_numbers(shown), rel=tolerance), printed
        if shows_output:
            assert printed.count("DataWarning") == shown.count("DataWarning"), printed


def _numbers(text):
    return [float(number.replace(",", "")) for number in _NUMBER.findall(text)]


def rewrite(page, lab, folder):
    text = page.read_text()
    for example, printed, value in reversed(list(run(page, lab, folder))):
        if example.output:
            lines = [textwrap.fill(line, 110, break_on_hyphens=False) for line in printed.splitlines()]
            start, end = example.output.span("body")
            text = text[:start] + "".join(f"{line}\n" for line in lines) + text[end:]
        if example.picture and isinstance(value, Picture):
            save_picture(value, example.picture)
    page.write_text(text)


def save_picture(png, path):
    """A palette makes the file about a third of the size."""
    picture = Image.open(io.BytesIO(png)).convert("RGB")
    picture.quantize(128, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)


def draw_others(lab):
    """The README's picture, and that of the guide, whose example is a shell script."""
    job = lab.run({"kind": "recall", "data": {"name": "mnist", "rows": 10}, "cued": 5})
    save_picture(job.figure("recall"), DOCS / "pictures" / "readme.png")
    icons = sorted(Path(os.environ["ATTRACTOR_DATA_PATH"]).glob("samples/icons/*/*-4x.png"))
    job = lab.run({"kind": "recall", "data": lab.datasets.add(icons).id, "cued": 5})
    save_picture(job.figure("recall"), DOCS / "pictures" / "guide.png")


def main(pages):
    with tempfile.TemporaryDirectory() as scratch:
        for name, code in PLUGINS.items():
            Path(scratch, name).write_text(code)
        os.environ["ATTRACTOR_PLUGINS"] = ",".join(str(Path(scratch, name)) for name in PLUGINS)
        os.environ["ATTRACTOR_HOME"] = str(Path(scratch, "home"))
        with attractor.local() as lab:
            for page in pages:
                print(page.relative_to(ROOT))
                rewrite(page, lab, Path(tempfile.mkdtemp(dir=scratch)))
            draw_others(lab)


if __name__ == "__main__":
    main([Path(name).resolve() for name in sys.argv[1:]] or PAGES)
