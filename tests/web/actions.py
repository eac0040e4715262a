"""What the browser tests do again and again."""

import json
import re
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    """Waits until the new page's scripts have run, as `goto` does."""
    link = page.locator("main").get_by_role("link", name=name, exact=True).first
    with page.expect_event("domcontentloaded"):
        link.click()


def downloaded(page, name):
    with page.expect_download() as download:
        page.locator("main").get_by_role("link", name=name, exact=True).first.click()
    return download.value.path().read_bytes()


def drop(page, path):
    """On the heading, away from any field."""
    files = page.evaluate_handle(
        "([text, name]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }",
        [path.read_text(), path.name],
    )
    page.locator("h1").dispatch_event("drop", {"dataTransfer": files})


@contextmanager
def before_scripts(page, address):
    """Opens a page, whose modules arrive only when the block ends."""
    page.wait_for_load_state()  # The page before must have its modules, or they would be held instead.
    is_held, waiting, modules = True, [], re.compile(r"/static/(?!early)[\w-]+\.js")
    page.route(modules, lambda route: waiting.append(route) if is_held else route.continue_())
    page.goto(address, wait_until="commit")
    page.wait_for_function("() => document.readyState == 'interactive'")
    yield
    is_held = False
    for route in waiting:
        route.continue_()


def settled(page, panes=1):
    expect(page.locator(".overlaps")).to_have_count(panes)
    expect(page.locator("[aria-busy]")).to_have_count(0)


def field(page, path):
    return page.locator(f'[name="{path}"]')


def spec_shown(page):
    expect(page.locator("#spec")).not_to_be_empty()
    return json.loads(page.locator("#spec").input_value())


def job_shown(page, lab):
    page.wait_for_url("**/jobs/*")
    return lab.jobs.get(page.url.rpartition("/")[2])


def run_form(page, lab):
    press(page, "Run")
    return job_shown(page, lab)


def colours(canvas):
    values = canvas.evaluate("c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]")
    return np.reshape(values, (-1, 4))[:, :3]


def shown(canvas):
    """1 for white, 0 for black and -1 for unknown."""
    red, _, blue = colours(canvas).T
    return np.where(red == blue, red > 127, -1).tolist()
